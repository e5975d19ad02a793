"""Kernels take packed arrays, so these stand in for views that are not."""

import cudrv
from cudrv import DeviceArray


def packed(array: DeviceArray) -> DeviceArray:
    return array if array.contiguous else array.copy()


def output(out: DeviceArray) -> DeviceArray:
    """`out`, or a new array that the caller must copy into it."""
    if out.readonly:
        raise ValueError("cannot write to a read-only tensor")
    return out if out.contiguous else cudrv.empty(out.shape, out.dtype)


def overlap(first: DeviceArray, second: DeviceArray) -> bool:
    """For packed arrays."""
    return first.ptr < second.ptr + second.nbytes and second.ptr < first.ptr + first.nbytes


def readable(array: DeviceArray, out: DeviceArray) -> DeviceArray:
    """`array` or a copy of it, packed, and either the very words of the packed `out` or apart from them."""
    if array.contiguous and (array is out or not overlap(array, out) or (array.ptr, array.size) == (out.ptr, out.size)):
        return array
    return array.copy()
