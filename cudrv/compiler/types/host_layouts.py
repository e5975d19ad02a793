"""Finding out whether the macros of nvcc's host compiler, which NVRTC lacks, decide how a type is laid out."""

import collections
import re

from cudrv.compiler import toolchain
from cudrv.compiler.request import CompileRequest
from cudrv.compiler.scan import heads, lexer, local_classes, predefined
from cudrv.compiler.scan.heads import Declaration, Kind
from cudrv.compiler.scan.program import Role, ScannedProgram
from cudrv.compiler.types import attributes, pack_pragmas
from cudrv.errors import CompileError

_ALIGNS = re.compile(r"align|packed")


def differ(request: CompileRequest, arch: str, program: ScannedProgram) -> bool:
    """Scan the source again as NVRTC sees it, and compare what both scans define.

    What only one has does not count: sources for NVRTC hide host code by these macros, and declare what it lacks.
    """
    tested = {name for group in program.conditionals for name in group.tested}
    tested.update(lexer.WORD.findall(" ".join(b for m in program.macros_in(tested) for b in program.macros.bodies(m))))
    if tested.isdisjoint(predefined.host_names()):
        return False
    try:
        written = _layouts(ScannedProgram(request, arch, toolchain.loaded(), {}, as_nvcc=False))
    except CompileError:
        return False
    return any(written.get(name, layout) != layout for name, layout in _layouts(program).items())


def _layouts(program: ScannedProgram) -> dict[str, list[object]]:
    """Return all that bears on a layout, by the name of the type, variable or function that has it."""
    found: dict[str, list[object]] = collections.defaultdict(list)
    pragmas = pack_pragmas.find(program, program.flat)
    sizing = []
    for each in program.declarations:
        role = program.roles[each]
        if each.kind is Kind.CLASS and each.body is not None:
            limit = pack_pragmas.limit_at(pragmas, each.end)
            fields = [member for member in program.members.get(each, ()) if _takes_room(member)]
            found[_name(each)] += [limit, *map(_as_laid_out, [each, *fields])]
            sizing += [each, *fields]
        elif each.kind is Kind.ALIAS and (each.body is not None or not {"typedef", "="}.isdisjoint(each.tokens)):
            found[_name(each)].append(_as_laid_out(each))
            sizing.append(each)
        elif role is Role.DEVICE_VARIABLE:
            found[_name(each)] += _attributes(each.tokens)
        elif role in (Role.KERNEL, Role.DEVICE_FUNCTION):
            found[_name(each)] += _in_function(program, each, pragmas)
    for constant, tokens in _constants(program, {word for each in sizing for word in each.tokens}):
        found[_name(constant)].append(tokens)
    return found


def _constants(program: ScannedProgram, words: set[str]) -> list[tuple[Declaration, list[str]]]:
    """Return the constants and enums that `words` name at any depth, since one may be an array's length."""
    found: dict[Declaration, list[str]] = {}
    while named := {each for word in words for each in program.named.get(word, ())} - found.keys():
        for each in named:
            is_enum = each.kind is Kind.ALIAS and each.body is not None
            has_value = is_enum or program.roles[each] is Role.CONSTANT
            found[each] = lexer.TOKEN.findall(program.own_code(each)) if has_value else []
        words = {word for each in named for word in found[each]}
    return [(each, found[each]) for each in program.declarations if found.get(each)]


def _as_laid_out(declaration: Declaration) -> object:
    """Return its tokens without what moves nothing, such as the attribute `visibility`."""
    plain = [token for token in heads.without_attributes(declaration.tokens) if not token.startswith("__restrict")]
    return plain, attributes.read(declaration.tokens)


def _attributes(tokens: list[str]) -> list[object]:
    return [written] if any(written := attributes.read(tokens)) else []


def _takes_room(member: Declaration) -> bool:
    is_anonymous = member.kind is Kind.CLASS and not member.names
    return is_anonymous or "virtual" in member.specifiers or any(attributes.declarators(member))


def _in_function(program: ScannedProgram, function: Declaration, pragmas: list[pack_pragmas.Pragma]) -> list[object]:
    """Return its classes, and the alignments of its variables."""
    found: list[object] = []
    code = program.own_code(function)
    if _ALIGNS.search(program.with_macros(code, function.start, function.end)):
        found += _attributes(lexer.TOKEN.findall(program.expanded(code, function.start, function.end)))
    for body in local_classes.bodies(program, [function]):
        for each in (each for each in body.declarations if each.kind is not Kind.FUNCTION):
            inner = pack_pragmas.limit_at(pack_pragmas.find(program, body.flat), each.end)
            found += [_as_laid_out(each), pack_pragmas.limit_at(pragmas, body.start), inner]
    return found


def _name(declaration: Declaration) -> str:
    return f"{_name(declaration.owner)}::{declaration.name}" if declaration.owner else declaration.qualified_name
