"""What `#pragma pack` allows at each place of a program, and refusing it where cudrv cannot give it nvcc's meaning."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cudrv.compiler.scan import lexer
from cudrv.compiler.scan.flat_text import DIRECTIVE, FlatText, Place
from cudrv.compiler.scan.preprocessor import Include
from cudrv.compiler.scan.program import ScannedProgram
from cudrv.errors import CompileError

NO_LIMIT = 1 << 30
PRAGMA = re.compile(r'(?:#pragma |_Pragma\s*\(\s*")\s*pack\s*\(([^)]*)\)')

_C_HEADER = r"(?!curand).*\.h|c(?:std\w+|assert|ctype|errno|float|inttypes|limits|math|string|time)"
# Each is a word in the names of the headers that have the classes.
_LIBRARY_CLASS = (
    r"\b(?:make_)?(tuple|optional|array|complex)\s*[<(]|\b(cuda|cub|thrust)\s*::|\busing namespace (cuda|cub|thrust)\b"
    r"|\b(curand)State"
)


class Pragma(NamedTuple):
    start: int
    written: str
    """Its arguments as nvcc reads them."""
    expanded: str
    """The same as NVRTC reads them, with macros expanded."""
    place: Place


def find(program: ScannedProgram, flat: FlatText) -> list[Pragma]:
    """Return each `#pragma pack` of `flat`, but for those in comments and strings."""
    found = []
    for each in PRAGMA.finditer(flat.text) if "pack" in flat.text else ():
        if flat.code[start := each.start()] in (DIRECTIVE, "_"):
            at = start if flat is program.flat else program.flat.length
            found.append(Pragma(start, each[1], program.expanded(each[1], at, at), flat.place(start)))
    return found


def limit_at(pragmas: Sequence[Pragma], offset: int) -> int:
    """Return the largest alignment that NVRTC allows there."""
    return _limit(each.expanded for each in pragmas if each.start < offset)


def refuse_macros(pragmas: Sequence[Pragma], offset: int) -> None:
    """Raise if the limit there comes from a macro."""
    before = [each for each in pragmas if each.start < offset]
    if _limit(each.written for each in before) != limit_at(before, offset):
        last = [each for each in before if each.written.split() != each.expanded.split()][-1]
        message = f"{last.place}: error: nvcc expands no macro in #pragma pack, and NVRTC does. Write the number."
        raise CompileError(message, message)


def packed_includes(program: ScannedProgram) -> list[Include]:
    """Return the includes of libraries with classes that are under a limit."""
    pragmas = find(program, program.flat)
    includes = (*program.left_out, *program.device_includes) if pragmas else ()
    packed = [each for each in includes if limit_at(pragmas, each.position) != NO_LIMIT]
    return [each for each in packed if not re.fullmatch(_C_HEADER, each.name)]


def refuse_packed_libraries(program: ScannedProgram, code: str) -> None:
    """Raise if device code has a library's class that nvcc may pack. cudrv reads such headers before the source."""
    for header in packed_includes(program):
        earlier = [each for each in (*program.left_out, *program.device_includes) if each.position < header.position]
        for word in set(map("".join, re.findall(_LIBRARY_CLASS, code))) - program.named.keys():
            # One header may include another, so only an earlier include of the class's own settles it.
            if not any(re.match(rf"{word}\b|{word}_kernel", each.name) for each in earlier if word != "cuda"):
                message = (
                    f"{header.place}: error: {header.name} is included under #pragma pack, so nvcc would pack its "
                    "classes. Include it before the pragma."
                )
                raise CompileError(message, message)


def _limit(pragmas: Iterable[str]) -> int:
    limit, pushed = NO_LIMIT, []
    for words in map(lexer.TOKEN.findall, pragmas):
        label = next(filter(lexer.is_name, words[1:]), "")
        if "push" in words:
            pushed.append((label, limit))
        elif not words:
            limit = NO_LIMIT
        while "pop" in words and pushed:
            popped, limit = pushed.pop()
            if not label or popped == label:
                break
        limit = next((int(word) or NO_LIMIT for word in words if word.isdigit()), limit)
    return limit
