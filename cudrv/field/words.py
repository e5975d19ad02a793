"""Preparing launches of the field kernels, which take only contiguous arrays."""

import cudrv
from cudrv import DeviceArray
from cudrv.streams._selection import stream_in


def capturing(context: cudrv.Context) -> bool:
    """Return True if work in `context` is now being recorded in a graph, cudrv's or another library's."""
    return stream_in(context, None)._timeline.capture() is not None


def is_graph_input(array: DeviceArray) -> bool:
    """Return True if the open capture's calls may have another array in this one's place."""
    capture = stream_in(array.context, None)._timeline.capture()
    return capture is not None and capture.is_input(array._accesses)


def packed(array: DeviceArray) -> DeviceArray:
    return array if array.contiguous else array.copy()


def output(out: DeviceArray) -> DeviceArray:
    """Return `out` if it is contiguous, or else a new array that the caller must copy into it."""
    if out.readonly:
        raise ValueError("cannot write to a read-only tensor")
    return out if out.contiguous else cudrv.empty(out.shape, out.dtype)


def overlap(first: DeviceArray, second: DeviceArray) -> bool:
    """Return True if two contiguous arrays share memory."""
    return max(first.ptr, second.ptr) < min(first.ptr + first.nbytes, second.ptr + second.nbytes)


def readable(array: DeviceArray, out: DeviceArray) -> DeviceArray:
    """Return `array` if it is contiguous and either coincides with `out` or is disjoint from it, or else a copy."""
    if array.contiguous and (array is out or not overlap(array, out) or (array.ptr, array.size) == (out.ptr, out.size)):
        return array
    return array.copy()
