"""The statements in the body of a PTX function, with the source line of each."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_STATEMENT = re.compile(
    r"""\s*(?:
        (?:@\s*(?P<guard>!?\s*[%\w$]+)\s+)?(?P<opcode>[a-z]\w*(?:\.\w+(?:::\w+)*)*)(?![\w$]|\s*:)\s*(?P<operands>[^;]*);
      | //[^\n]* | /\*.*?\*/
      | \.loc\s+(?P<file>\d+)\s+(?P<line>\d+)(?P<inlined>[^\n]*)
      | (?P<label>[\w$%]+)\s*:
      | (?P<directive>\.\w+)\s*(?P<declared>[^;]*);
      | (?P<other>\S)
    )""",
    re.VERBOSE | re.DOTALL,
)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,])+")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FILE = re.compile(rb'(?m)^\s*\.file\s+(\d+)\s+"(.*)"')
_INTEGER = r"(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[0-7]*|[1-9]\d*)U?"
_TERM = re.compile(rf"(?:\+-?|-){_INTEGER}")
_ADDRESS = re.compile(rf"\[([%\w$]+)((?:{_TERM.pattern})*)\]")
_TYPE_BITS = re.compile(r"(?:[bsuf]|bf)(\d+)(x2)?")
_FEWEST_OPERANDS = {"ld": 2, "ldu": 2, "atom": 3, "mov": 2, "cvta": 2, "add": 3, "sub": 3, "mad": 4, "selp": 4}
_ACCESSES = {"ld": False, "ldu": False, "st": True, "atom": True, "red": True}
_SPACES = (
    "global",
    "shared",
    "shared::cta",
    "shared::cluster",
    "local",
    "const",
    "param",
    "param::entry",
    "param::func",
)
_PARAMETER = re.compile(r"\.param\b[^,]*?([\w$]+)(?:\[\d*\])?\s*[,)]")
NAME = re.compile(r"(?<![\w$.])[%A-Za-z_$][\w$]*")
LABEL, OPEN, CLOSE = ":", "{", "}"
GENERIC = "generic"


class UnreadableError(Exception):
    """The PTX has a form that cudrv does not read."""


class Statement(NamedTuple):
    opcode: str
    """With its suffixes. Or a directive, `LABEL`, `OPEN` or `CLOSE`."""
    operands: list[str]
    """With no white space. For a label, its name; for a directive, the rest of its text."""
    guard: str
    """Such as "!%p1", or empty."""
    place: tuple[int, int]
    """The file's number and the line, or zeros."""
    start: int
    end: int


class AccessKind(NamedTuple):
    """What an opcode does to memory."""

    space: str
    size: int
    writes: bool
    address: int
    """Which operand is the address."""
    may_be_widened: bool = False
    """Whether it is a load or an atomic of one word. Atomics on smaller types use those on the word round them."""


def statements(body: str) -> Iterator[Statement]:
    place, own_file = (0, 0), None
    for match in _STATEMENT.finditer(body):
        guard, opcode, operands, file, line, inlined, label, directive, declared, other = match.groups("")
        if opcode:
            text = "".join((_COMMENT.sub("", operands) if "/" in operands else operands).split())
            parts = _OPERAND.findall(text) if "{" in text or "(" in text else text.split(",")
            if len(parts) < _FEWEST_OPERANDS.get(opcode.partition(".")[0], 0):
                raise UnreadableError(match[0].strip())
            yield Statement(opcode, parts, guard.replace(" ", ""), place, *match.span())
        elif file:
            own_file = own_file or file
            # The line that calls atomicAdd says more than the line in NVIDIA's header.
            if line != "0" and (file == own_file or "inlined_at" not in inlined):
                place = int(file), int(line)
        elif label or directive:
            yield Statement(directive or LABEL, [label or declared], "", place, *match.span())
        elif other in (OPEN, CLOSE):
            yield Statement(other, [], "", place, *match.span())
        elif other and other != ";":
            raise UnreadableError(body[match.start() :][:80])


def file_names(ptx: bytes) -> dict[int, str]:
    """Return the names of the source files, without their folders, by their numbers."""
    found = _FILE.findall(ptx, max(ptx.find(b".file"), 1) - 1) if b".file" in ptx else ()
    return {int(number): os.path.basename(name.decode(errors="replace")) for number, name in found}


def source_line(place: tuple[int, int], files: dict[int, str]) -> str:
    """Return such as "axpy.cu:3", or "" for code that was compiled without line information."""
    return f"{files[place[0]]}:{place[1]}" if place[0] in files else ""


def destinations(instruction: Statement) -> list[str]:
    """Return the registers that an instruction may write."""
    first = instruction.operands[0] if instruction.operands else "["
    if first[1:].isalnum():
        return [first]
    return [] if first.startswith("[") else NAME.findall(first)


def parameter_names(head: str) -> list[str]:
    """Return the names in a function's list of parameters."""
    return _PARAMETER.findall(head)


def split_address(operand: str) -> tuple[str, int] | None:
    """Return the register or symbol, and the offset, of such as "[%rd1+4]"."""
    match = _ADDRESS.fullmatch(operand)
    return (match[1], sum(map(integer, _TERM.findall(match[2])))) if match else None


def integer(literal: str) -> int:
    """Return the value of one of PTX's integers, with any sign. As in C, one that starts with 0 is octal."""
    digits = literal.lstrip("+-").removesuffix("U")
    value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
    return -value if "-" in literal else value


def access_kind(opcode: str) -> AccessKind | None:
    """Describe a load, a store or an atomic. Return None for any other opcode."""
    name, *suffixes = opcode.split(".")
    if name not in _ACCESSES or not suffixes or not (bits := _TYPE_BITS.fullmatch(_type_among(suffixes))):
        return None
    if "async" in suffixes or "bulk" in suffixes:
        return None
    count = next((int(each[1]) for each in suffixes if each in ("v2", "v4", "v8")), 1) * (2 if bits[2] else 1)
    space = next((each for each in suffixes if each in _SPACES), GENERIC).removesuffix("::cta")
    may_be_widened = name != "st" and (count, bits[1]) == (1, "32")
    return AccessKind(space, count * int(bits[1]) // 8, _ACCESSES[name], int(name not in ("st", "red")), may_be_widened)


def _type_among(suffixes: list[str]) -> str:
    return next(filter(_TYPE_BITS.fullmatch, reversed(suffixes)), "")
