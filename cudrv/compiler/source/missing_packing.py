"""Refusing a class that a header which was left out may pack or align."""

import os
import re

from cudrv.compiler.scan import heads, lexer
from cudrv.compiler.scan.heads import Kind
from cudrv.compiler.scan.preprocessor import Include
from cudrv.compiler.scan.program import ScannedProgram
from cudrv.compiler.scan.reachability import Reachable
from cudrv.compiler.source import header_kinds
from cudrv.errors import CompileError

_LIKE_A_MACRO = r"_\w+|[A-Z][A-Z\d_]+|(?i:\w*(pack|align)\w*)"
_STARTS_PACKING = r"(?i)(pu?sh|begin|start)[_-]?pack\d*|pack(ed)?[_-]?(push|begin|start|on|\d)[_-]?\d*"
_ENDS_PACKING = r"(?i)(pop|end)[_-]?pack|pack(ed)?[_-]?(pop|end|stop|off)"


def check(program: ScannedProgram, reachable: Reachable) -> None:
    missing = [each for each in program.left_out if _may_pack(each.name)]
    if not missing:
        return
    types = [each for each in program.declarations if each.kind in (Kind.CLASS, Kind.ALIAS) and each.body is not None]
    after_body = {each: "".join(heads.without_attributes(each.suffix)[:1]) for each in types}
    for each in (each for each in types if each in reachable.needed):
        before = [header for header in missing if header.position <= each.start]
        if each.kind is Kind.CLASS and (header := _packing_header(before)):
            raise _error(program, each.start, f"this class may be packed by {header.name}", header)
        word = after_body[each]
        # A name that is never used is hardly meant as a variable.
        if before and not each.is_on_device and re.fullmatch(_LIKE_A_MACRO, word):
            uses = lexer.WORD.findall(program.with_macros(program.flat.code, 0, program.flat.length)).count(word)
            if uses <= list(after_body.values()).count(word):
                problem = f"{word} may be a macro for an attribute, from a header such as {before[-1].name}"
                raise _error(program, each.end - 1, problem, before[-1])


def _may_pack(header: str) -> bool:
    is_known = header_kinds.is_standard(header) or header_kinds.host_library(header)
    return not is_known or header.startswith(("linux/", "asm/"))


def _packing_header(headers: list[Include]) -> Include | None:
    """Return one that, going by its name, changes `#pragma pack` and is not undone by another."""
    started: list[Include] = []
    for header in headers:
        name = os.path.splitext(os.path.basename(header.name))[0]
        if re.fullmatch(_ENDS_PACKING, name):
            started = started[:-1] if started else [header]
        elif re.fullmatch(_STARTS_PACKING, name):
            started.append(header)
    return started[-1] if started else None


def _error(program: ScannedProgram, offset: int, problem: str, header: Include) -> CompileError:
    return CompileError(
        f"{program.flat.place(offset)}: error: {problem}, which {header.place} includes. cudrv has not read that "
        "header. Give its folder in include_dirs=."
    )
