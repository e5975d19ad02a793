"""What a choice rests on in a kernel's arguments, beside their types."""

import ctypes
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cudrv.arrays._array import ArrayCore
from cudrv.interop.imports import import_array
from cudrv.kernels.scalar import Scalar
from cudrv.kernels.struct_values import fields_of

# A host array of up to this many integers is taken for a struct's field.
_MOST_ITEMS = 64


def _parts(value: Any) -> Mapping[Any, Any] | None:
    """Return the fields or items of any form of a struct or a list, and None for any other value."""
    if isinstance(value, ctypes.Structure | ctypes.Union):
        return {name: getattr(value, name) for name, *_ in value._fields_}
    if type(value) is np.ndarray and value.dtype.names and value.size == 1:
        value = value.reshape(())[()]
    if isinstance(value, np.void) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    is_field = type(value) is np.ndarray and value.dtype.kind in "biu" and value.size <= _MOST_ITEMS
    if is_field or (isinstance(value, Sequence | ctypes.Array) and not isinstance(value, str)):
        return dict(enumerate(value.ravel() if is_field else value))
    return fields_of(value)


def sizes_of(value: Any) -> object:
    """Return the shapes and integers in some arguments, with None for each other value."""
    if isinstance(value, Scalar | ctypes._SimpleCData) and not isinstance(value, ctypes.c_void_p):
        value = value.value
    if isinstance(value, numbers.Number | np.bool_):
        return int(value) if isinstance(value, numbers.Integral | np.bool_) else None
    if (parts := _parts(value)) is None:
        return tuple(value.shape) if hasattr(value, "shape") else None
    sizes = {key: sizes_of(item) for key, item in parts.items()}
    return list(sizes.values()) if 0 in sizes else sizes


def leaves_of(value: Any) -> Iterator[Any]:
    if (parts := _parts(value)) is None:
        yield value
    for item in (parts or {}).values():
        yield from leaves_of(item)


def sharing_of(args: Sequence[Any]) -> list[int]:
    """Return for each array the position of the first that is in its buffer. A variant may be wrong only in place."""
    arrays = [import_array(value) for value in leaves_of(args)]
    buffers = [array._accesses.history() for array in arrays if isinstance(array, ArrayCore)]
    return [buffers.index(buffer) for buffer in buffers]
