"""Copies and fills on one device, for arrays with any strides."""

import ctypes
import math
import struct
from collections.abc import Sequence

from cudrv._hot import transfer
from cudrv._hot.array import ArrayCore, empty
from cudrv._hot.selection import StreamCore
from cudrv.runtime.module import shipped_module
from cudrv.runtime.views import Dims, merged

# As in kernels_cu/layout.cuh.
_MAX_AXES = 33
_WIDEST = 16
# The kernels loop, so any size fits the grid.
MAX_THREADS = 1 << 30


def layout(axes: Sequence[Dims]) -> bytes:
    """A `Layout` from axes given as (extent, target stride, source stride), outermost first."""
    axes = axes or [(1, 0, 0)]
    fields = [field for axis in axes for field in axis]
    return struct.pack(f"<{1 + len(fields)}q{24 * (_MAX_AXES - len(axes))}x", len(axes), *fields)


def _span(array: ArrayCore) -> tuple[int, int]:
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return array.ptr + low, array.ptr + high + array.itemsize


def may_overlap(first: ArrayCore, second: ArrayCore) -> bool:
    if first._record is not second._record:
        return False
    (first_low, first_high), (second_low, second_high) = _span(first), _span(second)
    return first_low < second_high and second_low < first_high


def _widest_word(*arrays: ArrayCore) -> int:
    return math.gcd(_WIDEST, *(number for array in arrays for number in (array.ptr, array.itemsize, *array.strides)))


def copy(target: ArrayCore, source: ArrayCore, stream: StreamCore) -> None:
    """Queue a copy between arrays of one shape and dtype. Where they overlap, the source's old values arrive."""
    if not target.size:
        return
    if may_overlap(target, source):
        source = packed(source, stream)
    if target.contiguous and source.contiguous:
        transfer.copy(stream._timeline, target.ptr, target._record, source.ptr, source._record, target.nbytes)
        return
    width = _widest_word(target, source)
    axes = merged((*target.shape, target.itemsize // width), (*target.strides, width), (*source.strides, width))
    count = target.nbytes // width
    shipped_module("strided.cu").kernel("strided_copy")(
        ctypes.c_void_p(target.ptr),
        ctypes.c_void_p(source.ptr),
        layout(axes),
        count,
        width,
        threads=min(count, MAX_THREADS),
        stream=stream,
        reads=[source],
        writes=[target],
    )


def packed(source: ArrayCore, stream: StreamCore) -> ArrayCore:
    """A C-contiguous copy."""
    target = empty(source.shape, source.dtype, stream=stream)
    copy(target, source, stream)
    return target


def fill(target: ArrayCore, element: bytes, stream: StreamCore) -> None:
    """Queue the writing of `element` to every place of `target`."""
    if not target.size:
        return
    for width in (4, 2, 1) if target.contiguous else ():
        # Repeated, so that an element narrower than the word shows its period too.
        pattern = element * 4
        if target.ptr % width == 0 and target.nbytes % width == 0 and pattern[width:] == pattern[:-width]:
            word = int.from_bytes(pattern[:width], "little")
            transfer.memset(stream._timeline, target.ptr, target._record, word, width, target.nbytes // width)
            return
    width = _widest_word(target)
    places = layout(merged(target.shape, target.strides, (0,) * target.ndim))
    for offset in range(0, len(element), width):
        shipped_module("strided.cu").kernel("strided_fill")(
            ctypes.c_void_p(target.ptr + offset),
            element[offset : offset + width].ljust(_WIDEST, b"\0"),
            places,
            target.size,
            width,
            threads=min(target.size, MAX_THREADS),
            stream=stream,
            writes=[target],
        )
