"""Reading the classes that are defined inside functions, whose bodies are otherwise not scanned."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cudrv.compiler.scan import declarations
from cudrv.compiler.scan.flat_text import DIRECTIVE, PRAGMA, Block, FlatText
from cudrv.compiler.scan.heads import Declaration, Kind
from cudrv.compiler.scan.macros import Macros
from cudrv.compiler.scan.program import ScannedProgram

_KEYWORD = re.compile(r"\b(?:struct|class|union)\b")
_PIECE = re.compile(f"{DIRECTIVE}+|{PRAGMA}+|[^{DIRECTIVE}{PRAGMA}]+")


class Body(NamedTuple):
    """A function's body, which is from `start` to `end` in the program."""

    start: int
    end: int
    flat: FlatText
    """Its text, with all macros expanded."""
    declarations: list[Declaration]
    """Its classes and their members, with offsets in `flat`."""


def bodies(program: ScannedProgram, functions: Iterable[Declaration]) -> Iterator[Body]:
    """Read the bodies that may define a class."""
    flat = program.flat
    for function in functions:
        start = flat.code.find("{", function.start, function.end) if function.kind is not Kind.CLASS else -1
        while start in flat.blocks:
            end = flat.blocks[start][1] + 1
            if _KEYWORD.search(program.with_macros(flat.code[start:end], start, end)):
                expanded = _expanded(program, start, end)
                yield Body(start, end, expanded, _classes(expanded))
            start = flat.code.find("{", end, function.end)


def _expanded(program: ScannedProgram, start: int, end: int) -> FlatText:
    flat = FlatText(Macros(), skips_bodies=False)
    for piece in _PIECE.finditer(program.flat.code, start, end):
        text, code = program.flat.text[slice(*piece.span())], piece[0]
        if code[0] in (DIRECTIVE, PRAGMA):
            flat.add_directive(text, code[0])
        else:
            flat.macros.current = program.macros.at(piece.start())
            flat.move_to(program.flat.place(piece.start()))
            flat.add_code(text, code)
    flat.finish()
    return flat


def _classes(flat: FlatText) -> list[Declaration]:
    found: list[Declaration] = []
    for opening in sorted(at for at, (kind, _) in flat.blocks.items() if kind is Block.CLASS):
        if all(each.body != opening for each in found):
            statement = max(flat.code.rfind(mark, 0, opening) for mark in ";{}") + 1
            keyword = _KEYWORD.search(flat.code, statement, opening)
            found += declarations.one_at(flat, keyword.start() if keyword else statement)
    return found
