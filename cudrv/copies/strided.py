"""Copies and fills on one device, for arrays with any strides."""

import functools
import math
from collections.abc import Callable, Sequence

from cudrv.arrays._array import ArrayCore, element_view_at, empty_result, first_element_view, may_overlap
from cudrv.arrays.views import Dims
from cudrv.compiler.types.ctype_table import WORD_TYPES
from cudrv.copies import _memcpy
from cudrv.copies.elementwise import Axis, StridedLaunch, simplified
from cudrv.ordering.capture_state import is_graph_input
from cudrv.streams._selection import StreamCore

Move = Callable[[ArrayCore, ArrayCore, StreamCore], None]

WIDEST = max(WORD_TYPES)
_MAX_PITCH = 2**31 - 1
# A pitched copy pays for each row, so it is slower than the kernel on many narrow ones.
_WIDE_ROW = 256
_FEW_ROWS = 4096


def copy(target: ArrayCore, source: ArrayCore, stream: StreamCore) -> None:
    """Queue a copy between arrays of one shape and dtype. If they overlap, the result is as if through a temporary."""
    if not target.size:
        return
    if may_overlap(target, source):
        source = packed(source, stream)
    if target.contiguous and source.contiguous and not _needs_kernel(target, source, stream):
        _copy_flat(target.nbytes, target, source, stream)
        return
    alignment = math.gcd(WIDEST, target.ptr, source.ptr)
    move = mover(target.shape, target.strides, source.strides, target.itemsize, alignment)
    move(first_element_view(target), first_element_view(source), stream)


def packed(source: ArrayCore, stream: StreamCore) -> ArrayCore:
    """Queue a copy of `source` into a new C-contiguous array, and return that."""
    target = empty_result(source.shape, source.dtype, stream)
    copy(target, source, stream)
    return target


@functools.lru_cache(256)
def mover(shape: Dims, target_strides: Dims, source_strides: Dims, itemsize: int, alignment: int) -> Move:
    """Return the cheapest copy for these layouts: a flat memcpy, else a pitched one, else a kernel.

    The returned function takes the `first_element_view` of each array.
    """
    axes = simplified(map(Axis, shape, target_strides, source_strides))
    width = itemsize
    if axes[0].extent == 1 or axes[0].target == axes[0].source == itemsize:
        width *= axes.pop(0).extent
    word = math.gcd(alignment, width, *(stride for axis in axes for stride in (axis.target, axis.source)))

    @functools.cache
    def kernel() -> StridedLaunch:
        return StridedLaunch("strided.cu", f"Move<{WORD_TYPES[word]}>", b"\0", [Axis(width // word, word, word), *axes])

    def flat(target: ArrayCore, source: ArrayCore, stream: StreamCore) -> None:
        (kernel() if _needs_kernel(target, source, stream) else flat_copy)(target, source, stream)

    if not axes:
        flat_copy = functools.partial(_copy_flat, width)
        return flat
    target_pitches = _pitches(width, axes, [axis.target for axis in axes])
    source_pitches = _pitches(width, axes, [axis.source for axis in axes])
    rows = math.prod(axis.extent for axis in axes)
    if not (target_pitches and source_pitches and (width >= _WIDE_ROW or rows <= _FEW_ROWS)):
        return kernel()
    extents = width, axes[0].extent, rows // axes[0].extent

    def pitched(target: ArrayCore, source: ArrayCore, stream: StreamCore) -> None:
        if _needs_kernel(target, source, stream) or not _memcpy.copy_pitched(
            stream._timeline, target, source, extents, target_pitches, source_pitches
        ):
            kernel()(target, source, stream)

    return pitched


def _needs_kernel(target: ArrayCore, source: ArrayCore, stream: StreamCore) -> bool:
    """A graph can replace its inputs only in kernels."""
    return is_graph_input(stream._timeline, target._accesses, source._accesses)


def _copy_flat(nbytes: int, target: ArrayCore, source: ArrayCore, stream: StreamCore) -> None:
    _memcpy.copy(stream._timeline, target.ptr, target._accesses, source.ptr, source._accesses, nbytes)


def _pitches(width: int, axes: Sequence[Axis], strides: Sequence[int]) -> tuple[int, int] | None:
    """Return one side's (bytes per row, rows per layer), or None if a pitched copy cannot describe it."""
    if len(axes) > 2 or not width <= strides[0] <= _MAX_PITCH:
        return None
    rows, rest = divmod(strides[1], strides[0]) if len(axes) == 2 else (axes[0].extent, 0)
    return (strides[0], rows) if not rest and axes[0].extent <= rows <= _MAX_PITCH else None


def fill(target: ArrayCore, element: bytes, stream: StreamCore) -> None:
    """Queue a write of the bytes `element` to every element of `target`."""
    if not target.size:
        return
    for width in (4, 2, 1) if target.contiguous and not is_graph_input(stream._timeline, target._accesses) else ():
        # A memset serves if the bytes repeat every `width`. Four copies test that for elements narrower than a word
        # too.
        pattern = element * 4
        if target.ptr % width == 0 and target.nbytes % width == 0 and pattern[width:] == pattern[:-width]:
            word = int.from_bytes(pattern[:width], "little")
            _memcpy.memset(stream._timeline, target.ptr, target._accesses, word, width, target.nbytes // width)
            return
    width = math.gcd(WIDEST, target.ptr, target.itemsize, *target.strides)
    axes = list(map(Axis, target.shape, target.strides))
    for offset in range(0, len(element), width):
        launch = StridedLaunch("strided.cu", f"Fill<{WORD_TYPES[width]}>", element[offset : offset + width], axes)
        launch(element_view_at(target, offset), None, stream)
