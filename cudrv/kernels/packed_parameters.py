"""Naming the parts of a kernel's packed arguments, and its threads, in errors."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from cudrv.compiler.types.ctype import CType, Kind
from cudrv.kernels.parameter_names import ParameterNames


class PackedParameters(NamedTuple):
    kernel_name: str
    types: Sequence[CType]
    names: ParameterNames
    offsets: Sequence[int]
    """Where each parameter starts in the packed arguments."""

    def has(self, index: int, offset: int, size: int) -> bool:
        return index < len(self.types) and offset + size <= self.types[index].size

    def at(self, index: int, offset: int, size: int) -> tuple[str, CType]:
        """Return the name, such as "bodies.n", and the type of the innermost part of a parameter with these bytes."""
        label, ctype = self.names.label(index), self.types[index]
        while True:
            if ctype.kind is Kind.ARRAY and size <= ctype.element.size:
                at, offset = divmod(offset, ctype.element.size)
                label, ctype = f"{label}[{at}]", ctype.element
                continue
            fields = [each for each in ctype.fields or () if 0 <= offset - each.offset <= each.type.size - size]
            if not fields or fields[0].bits:
                return label, ctype
            # A view's pointer goes by the name of the view.
            is_named = fields[0].name and not (ctype.kind is Kind.VIEW and offset == 0)
            label += f".{fields[0].name}" if is_named else ""
            offset, ctype = offset - fields[0].offset, fields[0].type

    def pointer_at(self, offset: int) -> tuple[str, CType]:
        """Do `at` for the address at an offset in the packed arguments."""
        index = bisect.bisect_right(self.offsets, offset) - 1
        return self.at(index, offset - self.offsets[index], 8)


def thread_name(indices: Sequence[int], geometry: Sequence[int]) -> str:
    """Name a thread by its indices, then its block's. `geometry` has the extents of a block, then of the grid."""
    thread, block = (
        str(indices[at])
        if geometry[at + 1] == geometry[at + 2] == 1
        else str(tuple(indices[at : at + 2 + (geometry[at + 2] > 1)]))
        for at in (0, 3)
    )
    return f"thread {thread}" + f" of block {block}" * (max(geometry[3:6]) > 1)
