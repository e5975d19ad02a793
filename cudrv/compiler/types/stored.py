"""Types as plain data, for the disk cache and for pickles: a table with a row for each, which names others by index."""

from collections.abc import Sequence
from typing import Any

from cudrv.compiler.types import library_types
from cudrv.compiler.types.ctype import CType, Field, Kind, pointer_to

Row = tuple[Any, ...]


class Table:
    def __init__(self) -> None:
        self._types: list[CType] = []
        self._indices: dict[CType, int] = {}

    def index(self, ctype: CType) -> int:
        if ctype not in self._indices:
            self._indices[ctype] = len(self._types)
            self._types.append(ctype)
        return self._indices[ctype]

    def rows(self) -> list[Row]:
        # Making a row adds the types that it names to the list that is being walked.
        return [self._row(ctype) for ctype in self._types]

    def _row(self, ctype: CType) -> Row:
        target = None if ctype.target is None else self.index(ctype.target)
        listed = tuple((name, at, self.index(inner), *bits) for name, at, inner, *bits in ctype.fields or ())
        fields = None if ctype.fields is None else listed
        sizes = ctype.size, ctype.alignment
        return ctype.kind.name, *sizes, ctype.name, target, ctype.const, fields, ctype.extents, ctype.layout


def from_rows(rows: Sequence[Row]) -> list[CType]:
    types = [CType(Kind[kind], *rest) for kind, *rest in rows]
    for ctype, (_, _, _, _, target, _, fields, _, _) in zip(types, rows, strict=True):
        ctype.target = None if target is None else types[target]
        ctype.fields = fields and tuple(Field(name, at, types[inner], *bits) for name, at, inner, *bits in fields)
    return types


def from_format_2(row: Row) -> CType:
    """Read a parameter of a pickle of format 2, which has neither a struct's fields nor what a `T**` points to."""
    passing, const, kind, size, alignment, name = row
    if kind == "ADDRESS":
        ctype = pointer_to(CType(Kind.OPAQUE, 0, 1, "void"))
    else:
        ctype = library_types.recognised(CType(Kind[kind], size, alignment, name))
    return ctype if passing == "VALUE" else CType(Kind[passing], 8, 8, target=ctype, const=const)
