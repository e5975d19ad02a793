"""Making device arrays."""

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from cudrv._hot.any_stream import AnyStream
from cudrv._hot.selection import stream_in
from cudrv.runtime import strided
from cudrv.runtime.array import DeviceArray, empty
from cudrv.runtime.copies import memcpy
from cudrv.runtime.ends import as_host, native
from cudrv.runtime.views import ShapeLike


def zeros(shape: ShapeLike, dtype: DTypeLike, *, stream: AnyStream = None) -> DeviceArray:
    """A new device array of zeros."""
    array = empty(shape, dtype, stream=stream)
    strided.fill(array, bytes(array.itemsize), stream_in(array.context, stream))
    return array


def full(shape: ShapeLike, value: Any, dtype: DTypeLike, *, stream: AnyStream = None) -> DeviceArray:
    """A new device array with `value` in every element."""
    array = empty(shape, dtype, stream=stream)
    array.fill(value, stream=stream)
    return array


def to_device(host_array: ArrayLike, *, stream: AnyStream = None) -> DeviceArray:
    """A new C-contiguous device array with the values of a host array, which is free for reuse on return."""
    if isinstance(host_array, DeviceArray):
        raise TypeError("to_device takes a host array, got a device array; use its .copy()")
    host = as_host(host_array)
    array = empty(host.shape, native(host.dtype), stream=stream)
    memcpy(array, host, stream=stream)
    return array
