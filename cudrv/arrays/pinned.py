"""Pinned NumPy arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cudrv.arrays._array import checked_shape
from cudrv.arrays._dtype import dtype_info_of
from cudrv.arrays.pinned_array import PinnedArray
from cudrv.arrays.views import ShapeLike
from cudrv.streams._selection import resolve_context


def pinned_empty(shape: ShapeLike, dtype: DTypeLike) -> NDArray[Any]:
    """Allocate a NumPy array in page-locked memory, without initialising its elements.

    Copies to and from it are asynchronous, and kernels can take it as an argument. Indexing, assigning, methods and
    NumPy's functions wait for the queued work on the bytes that they touch. Until that work has been waited for, code
    that takes only an ndarray or a buffer refuses the array, and takes `array[...]`. `array.view(numpy.ndarray)` gives
    a plain view, which does not wait.

    Args:
        shape: An integer, or a sequence of integers.
        dtype: The dtype, as for `empty`.

    Returns:
        A C-contiguous NumPy array.

    Raises:
        OutOfMemoryError: The driver cannot pin that much, or the allocation would pass `pinned_limit`.
    """
    extents, checked = checked_shape(shape), dtype_info_of(dtype).dtype
    nbytes = math.prod(extents) * checked.itemsize
    if nbytes >= 2**62:
        raise ValueError(f"shape {extents} is too large for any array")
    memory = resolve_context(None).allocator._pinned.allocate(nbytes)
    memory.is_array = True
    return np.asarray(memory).view(checked).reshape(extents).view(PinnedArray)
