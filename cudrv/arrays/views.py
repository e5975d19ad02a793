"""The shapes and strides of views, by NumPy's rules."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

Dims = tuple[int, ...]
ShapeLike = SupportsIndex | Sequence[SupportsIndex]


def packed_strides(shape: Dims, itemsize: int) -> Dims:
    """Return the byte strides of a C-contiguous array."""
    steps = itertools.accumulate((max(extent, 1) for extent in reversed(shape)), operator.mul, initial=itemsize)
    return tuple(steps)[: len(shape)][::-1]


def indexed(shape: Dims, strides: Dims, key: Any) -> tuple[int, Dims, Dims]:
    """Return the byte offset, shape and strides of `array[key]`."""
    items = key if isinstance(key, tuple) else (key,)
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    unnamed = len(shape) - sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if unnamed < 0:
        raise IndexError(f"too many indices for an array of shape {shape}")
    gap = ellipses[0] if ellipses else len(items)

    offset, axis = 0, 0
    axes: list[tuple[int, int]] = []
    for item in (*items[:gap], *[slice(None)] * unnamed, *items[gap + 1 :]):
        if item is None:
            axes.append((1, 0))
            continue
        if isinstance(item, slice):
            picked = range(shape[axis])[item]
            offset += picked.start * strides[axis]
            # With fewer than two elements the step is unused, and it may be too large for a stride.
            axes.append((len(picked), strides[axis] * (picked.step if len(picked) > 1 else 1)))
        else:
            offset += _position(item, axis, shape[axis]) * strides[axis]
        axis += 1
    return offset, tuple(extent for extent, _ in axes), tuple(stride for _, stride in axes)


def _position(item: Any, axis: int, extent: int) -> int:
    if isinstance(item, bool | np.bool_ | np.ndarray) or not hasattr(item, "__index__"):
        raise TypeError(f"a device array is indexed by integers, slices, None and ..., got {type(item).__name__}")
    position = operator.index(item)
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is out of bounds for axis {axis} of size {extent}")
    return position % extent


def framed(shape: Dims, strides: Dims, length: int, step: int) -> tuple[Dims, Dims]:
    """Return the shape and strides of the last axis cut into whole frames of `length`, `step` apart."""
    if not shape:
        raise ValueError("a 0-d array has no axis to cut into frames")
    if length < 1 or step < 1:
        raise ValueError(f"a frame's length and step must be positive, got {length} and {step}")
    if length > shape[-1]:
        raise ValueError(f"a frame of {length} does not fit in an axis of {shape[-1]}")
    count = (shape[-1] - length) // step + 1
    return (*shape[:-1], count, length), (*strides[:-1], strides[-1] * min(step, shape[-1]), strides[-1])


def broadcast_shapes(first: Dims, second: Dims) -> Dims:
    """NumPy's function takes only 32 axes."""
    pairs = list(itertools.zip_longest(first[::-1], second[::-1], fillvalue=1))[::-1]
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(f"the shapes {first} and {second} cannot be broadcast")
    return tuple(b if a == 1 else a for a, b in pairs)


def resolved(wanted: Dims, size: int) -> Dims:
    """Return the shape `wanted` with its -1 filled in. Raise ValueError unless it has `size` elements."""
    known = math.prod(extent for extent in wanted if extent != -1)
    shape = wanted
    if wanted.count(-1) == 1 and known > 0:
        shape = tuple(size // known if extent == -1 else extent for extent in wanted)
    if math.prod(shape) != size or any(extent < 0 for extent in shape):
        raise ValueError(f"cannot reshape {size} elements into {wanted}")
    return shape


def reshaped_strides(shape: Dims, strides: Dims, itemsize: int, wanted: Dims) -> Dims:
    """Return the strides that view the same elements with the shape `wanted`, which must have as many."""
    if 0 in shape:
        return packed_strides(wanted, itemsize)
    axes = [(extent, stride) for extent, stride in zip(shape, strides, strict=True) if extent != 1]
    # Innermost first, each new axis is cut from a run of `left` elements that are `step` bytes apart.
    left, step = 1, itemsize
    steps = []
    for extent in reversed(wanted):
        if left == 1 and extent > 1:
            left, step = axes.pop()
        while left % extent and axes and axes[-1][1] == left * step:
            left *= axes.pop()[0]
        if left % extent:
            raise ValueError(f"a view of shape {shape} and strides {strides} cannot be {wanted}; reshape its .copy()")
        steps.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(steps))


def reinterpreted(shape: Dims, strides: Dims, itemsize: int, new_itemsize: int) -> tuple[Dims, Dims]:
    """Return the shape and strides that view the same bytes as elements of another size."""
    if new_itemsize == itemsize:
        return shape, strides
    if not shape or (shape[-1] != 1 and 0 not in shape and strides[-1] != itemsize):
        raise ValueError("to view elements of another size, the array needs a contiguous last axis")
    extent, rest = divmod(shape[-1] * itemsize, new_itemsize)
    if rest:
        raise ValueError(f"a last axis of {shape[-1] * itemsize} bytes is no whole number of {new_itemsize}-byte items")
    return (*shape[:-1], extent), (*strides[:-1], new_itemsize)
