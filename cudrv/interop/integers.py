"""Accepting integers as a list, a host array or a device array."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cudrv.arrays._array import MirrorCore
from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.masks import refuse_masked
from cudrv.arrays.pinned_array import plain
from cudrv.compiler.types.ctype_table import INTEGER_TYPES
from cudrv.interop.imports import asarray, import_array
from cudrv.memory._host_memory import await_host

Integers = DeviceArray | NDArray[Any]


def integers(values: Any, name: str) -> Integers:
    """Return `values` as a device array if they are on a GPU, and otherwise as a host array.

    The dtype is an integer one, or `object` for Python integers that no such dtype holds.
    """
    array: Integers
    if isinstance(values, MirrorCore) or isinstance(import_array(values), DeviceArray):
        array = asarray(values)
    else:
        refuse_masked(values)
        await_host(array := np.asarray(plain(values)), False)
        # NumPy makes floats of an empty list, and of one with both small integers and ones from 2^63 on.
        if array.dtype.kind == "O" or (array.dtype.kind == "f" and not hasattr(values, "dtype")):
            return _exact(np.asarray(values, object), name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, got {array.dtype}")
    return array


def _exact(objects: NDArray[Any], name: str) -> NDArray[Any]:
    for value in objects.flat:
        if not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be integers, got the {type(value).__name__} {value!r}")
    least, most = min(objects.flat, default=0), max(objects.flat, default=0)
    return objects.astype("u8") if least >= 0 and most < 1 << 64 else objects


def c_type(dtype: np.dtype[Any]) -> str:
    """Return the C++ name of an integer dtype."""
    return INTEGER_TYPES[dtype.name]


def element_at(array: Integers, flat_index: int) -> str:
    """Format one element of `array` and its index, for an error message."""
    place = tuple(map(int, np.unravel_index(flat_index, array.shape)))
    value = array[place].to_host() if isinstance(array, DeviceArray) else array[place]
    return f"{value} at index {place[0] if len(place) == 1 else place}" if place else str(value)
