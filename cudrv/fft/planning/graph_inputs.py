"""Giving cuFFT copies of a graph's inputs, since the addresses in its kernels' arguments cannot be replaced."""

from collections.abc import Callable

from cudrv.arrays._array import ArrayCore, empty_result
from cudrv.copies import strided
from cudrv.streams._selection import StreamCore


def run_on_copies(
    run: Callable[[ArrayCore, ArrayCore], object],
    x: ArrayCore,
    out: ArrayCore,
    copies_x: bool,
    copies_out: bool,
    keeps_some: bool,
    stream: StreamCore,
) -> None:
    """Call `run(x, out)`. With `keeps_some`, a callback may leave some of `out` as it was."""
    is_in_place = (x.ptr, x.shape, x.strides, x.dtype) == (out.ptr, out.shape, out.strides, out.dtype)
    source = _stand_in(x, stream) if copies_x else x
    target = out if not copies_out else source if is_in_place and copies_x else _stand_in(out, stream)
    if copies_x:
        strided.copy(source, x, stream)
    if copies_out and keeps_some and target is not source:
        strided.copy(target, out, stream)
    run(source, target)
    if copies_out:
        strided.copy(out, target, stream)


def _stand_in(array: ArrayCore, stream: StreamCore) -> ArrayCore:
    """Return a new array with the strides and the alignment that the route was planned for."""
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    before = -sum(min(reach, 0) for reach in reaches)
    start = before + (array.ptr - before) % strided.WIDEST
    memory = empty_result(start + sum(max(reach, 0) for reach in reaches) + array.itemsize, "u1", stream)
    return memory._view(start, array.shape, array.strides, array.dtype)
