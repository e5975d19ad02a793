"""How the elements of two arrays lie towards each other."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from cudrv.arrays._array import ArrayCore, may_overlap
from cudrv.copies.elementwise import Axis, simplified

_MOST_WORK = 10_000


def shares_memory(first: ArrayCore, second: ArrayCore) -> bool:
    """Return True if some byte is in both, or if that is too hard to tell."""
    if not may_overlap(first, second):
        return False
    try:
        return bool(np.shares_memory(_layout(first), _layout(second), max_work=_MOST_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _layout(array: ArrayCore) -> np.ndarray[Any, Any]:
    """Return a NumPy array at the device's address, which must never be read."""
    described = {"shape": array.shape, "strides": array.strides, "typestr": f"|V{array.itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__={"version": 3, "data": (array.ptr, True), **described}))


def contains(whole: ArrayCore, part: ArrayCore) -> bool:
    """Return True if every byte of `part` is in `whole`, in the way that those of a view of it are."""
    (start, axes), (first, steps) = _bytes_of(whole), _bytes_of(part)
    if (origin := _indices(first - start, axes)) is None:
        return False
    low, high = list(origin), list(origin)
    for step in steps:
        if (following := _indices(first - start + step.target, axes)) is None:
            return False
        for axis, (before, after) in enumerate(zip(origin, following, strict=True)):
            (low if after < before else high)[axis] += (after - before) * (step.extent - 1)
    return all(least >= 0 and most < axis.extent for least, most, axis in zip(low, high, axes, strict=True))


def borders(array: ArrayCore, empty: ArrayCore) -> bool:
    """Return True if an empty view's address is from the first byte of `array` to just after its last."""
    start, axes = _bytes_of(array)
    return 0 <= empty.ptr - start <= 1 + sum((axis.extent - 1) * axis.target for axis in axes)


def _bytes_of(array: ArrayCore) -> tuple[int, list[Axis]]:
    """Return the lowest address, and axes with positive strides that reach every byte from there, the widest first."""
    axes = [(extent, stride) for extent, stride in zip(array.shape, array.strides, strict=True) if stride]
    lowest = array.ptr + sum((extent - 1) * min(stride, 0) for extent, stride in axes)
    merged = simplified([Axis(array.itemsize, 1), *(Axis(extent, abs(stride)) for extent, stride in axes)])
    return lowest, [axis for axis in reversed(merged) if axis.extent > 1]


def _indices(offset: int, axes: list[Axis]) -> list[int] | None:
    """Return the index on each axis of the byte at `offset`, or None if that is in a gap or outside."""
    found = []
    for axis in axes:
        found.append(min(offset // axis.target, axis.extent - 1))
        offset -= found[-1] * axis.target
    return None if offset or min(found, default=0) < 0 else found
