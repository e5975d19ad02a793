"""`zeros`, `full`, `to_device` and `shared_empty`: the functions that make new device arrays, beside `empty`."""

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from cudrv.arrays._array import empty, empty_result
from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import ShapeLike
from cudrv.copies import strided
from cudrv.copies.endpoints import as_host, in_native_order
from cudrv.copies.memcpy import memcpy
from cudrv.streams._selection import stream_in
from cudrv.streams.stream import AnyStream


def zeros(shape: ShapeLike, dtype: DTypeLike, *, stream: AnyStream = None) -> DeviceArray:
    """Allocate a C-contiguous device array, and queue a fill with zeros.

    Args:
        shape: An integer, or a sequence of integers.
        dtype: The dtype, as for `empty`.
        stream: The stream to fill on, which also decides the device. Defaults to the current one.

    Returns:
        The new array.

    Raises:
        OutOfMemoryError: The device is full, or the allocation would pass `memory_limit`.
    """
    array = empty_result(shape, dtype, stream)
    strided.fill(array, bytes(array.itemsize), stream_in(array.context, stream))
    return array


def full(shape: ShapeLike, value: Any, dtype: DTypeLike, *, stream: AnyStream = None) -> DeviceArray:
    """Allocate a C-contiguous device array, and queue a fill with one value.

    Args:
        shape: An integer, or a sequence of integers.
        value: The value, which is converted to `dtype` as NumPy would.
        dtype: The dtype, as for `empty`.
        stream: The stream to fill on, which also decides the device. Defaults to the current one.

    Returns:
        The new array.

    Raises:
        ValueError: The value is outside the range of an integer dtype.
        OutOfMemoryError: The device is full, or the allocation would pass `memory_limit`.
    """
    array = empty_result(shape, dtype, stream)
    array.fill(value, stream=stream)
    return array


def to_device(host_array: ArrayLike, *, stream: AnyStream = None) -> DeviceArray:
    """Copy a host array into a new device array, and wait for the copy.

    Args:
        host_array: A NumPy array with any strides, or anything that `numpy.asarray` accepts. It may be reused as soon
            as the call returns.
        stream: The stream to copy on, which also decides the device. Defaults to the current one.

    Returns:
        A C-contiguous array with the same shape and dtype, in native byte order.

    Raises:
        TypeError: The array is on a device already, or a GPU cannot hold its dtype.
        OutOfMemoryError: The device is full, or the allocation would pass `memory_limit`.
        CaptureError: The stream is capturing.
    """
    if isinstance(host_array, DeviceArray):
        raise TypeError("to_device takes a host array, got a device array; use its .copy()")
    host = as_host(host_array)
    array = empty(host.shape, in_native_order(host.dtype), stream=stream)
    memcpy(array, host, stream=stream)
    return array


def shared_empty(shape: ShapeLike, dtype: DTypeLike) -> DeviceArray:
    """Allocate a device array that `multiprocessing` passes without a copy, and leave its elements uninitialised.

    Sending it, or a view of it, waits for the work that is queued on it. The memory then lasts until every process has
    dropped it. It counts under the `memory_limit` of each. Any other pickle of it is a copy.

    Args:
        shape: An integer, or a sequence of integers.
        dtype: The dtype, as for `empty`.

    Returns:
        A C-contiguous array in `cudrv.context()`. Its memory is rounded up, on most GPUs to a multiple of 2 MiB.

    Raises:
        OutOfMemoryError: The device is full, or the allocation would pass `memory_limit`.
        UnavailableError: The device cannot share its memory.
        ValueError: The shape is negative or too large, or the allocator is an arena.
    """
    # Imported here, since `multiprocessing` would be a large part of the time that importing cudrv takes.
    from cudrv.arrays import shared

    return shared.allocate(shape, dtype)
