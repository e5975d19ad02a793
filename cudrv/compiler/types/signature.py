"""Kernels' parameter types, which `signature.cuh` makes NVRTC encode in a lowered name.

That costs next to nothing, but cannot show a struct's fields. `dwarf.py` reads those.
"""

import functools
import itertools
import re
from collections.abc import Iterator

from cudrv.compiler.types import library_types
from cudrv.compiler.types.ctype import CType, Kind
from cudrv.compiler.types.symbols import without_hidden_namespaces

HEADER = "signature.cuh"


def expression(pointer: str) -> str:
    """Return a name expression whose lowered name encodes the parameters of the kernel at `pointer`."""
    return f"&__cudrv_tag<__cudrv_describe<decltype({pointer})>::__type>"


# Kernels with one signature share its types, which then are stored once.
@functools.lru_cache(256)
def parse(lowered: str) -> tuple[CType, ...]:
    """Decode the parameters from the lowered name of an `expression`."""
    numbers = map(int, re.findall(r"Li(\d+)E", lowered))
    return tuple(_type(Kind(kind), numbers) for kind in numbers)


def _type(kind: Kind, numbers: Iterator[int]) -> CType:
    if kind in (Kind.POINTER, Kind.REFERENCE):
        const, inner = itertools.islice(numbers, 2)
        return CType(kind, 8, 8, target=_type(Kind(inner), numbers), const=bool(const))
    size, alignment, length = itertools.islice(numbers, 3)
    name = without_hidden_namespaces(bytes(itertools.islice(numbers, length)).decode(errors="replace"))
    return library_types.recognised(CType(kind, size, alignment, name))
