from collections.abc import Sequence
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from cudrv.arrays.device_array import DeviceArray
from cudrv.ordering._access_log import AccessLog
from cudrv.streams._selection import ContextCore
from cudrv.streams.stream import AnyStream

class ArrayCore:
    ptr: int
    """The address of the first element."""
    size: int
    """The number of elements."""
    ndim: int
    """The number of axes."""
    contiguous: bool
    """Whether it is C-contiguous, as a kernel needs."""
    readonly: bool
    """Whether writes are refused."""
    context: Any
    _accesses: AccessLog
    _export: Any
    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
    @property
    def strides(self) -> tuple[int, ...]:
        """The step along each axis, in bytes."""
    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the elements."""
    @property
    def itemsize(self) -> int:
        """The size of one element, in bytes."""
    @property
    def nbytes(self) -> int:
        """The size of all elements together, in bytes."""
    def _view(
        self,
        offset: int,
        shape: Sequence[int],
        strides: Sequence[int],
        dtype: DTypeLike,
        *,
        readonly: bool = False,
        owner: object = None,
    ) -> Self: ...
    def _set_whole(self, start: int, end: int) -> None: ...
    @property
    def _why_read_only(self) -> str: ...
    def _read_only(self, *, owner: object = None) -> Self: ...
    def _untracked(self) -> Self: ...

class MirrorCore: ...

class DescriptorCore:
    _array: ArrayCore
    _writes: bool
    _accesses: AccessLog | None
    def __init__(self, size: int, array: ArrayCore, writes: bool, accesses: AccessLog | None) -> None: ...

def empty(shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike, *, stream: AnyStream = None) -> DeviceArray:
    """Allocate a C-contiguous device array, without initialising its elements.

    Args:
        shape: An integer, or a sequence of up to 32.
        dtype: Anything that `numpy.dtype` accepts, with a fixed size, native byte order and no Python objects.
        stream: The stream that will use the array first, which also decides the device. Defaults to the current one.

    Returns:
        The new array.

    Raises:
        TypeError: The shape is not made of integers, or a GPU cannot hold the dtype.
        ValueError: The shape is negative or too large.
        OutOfMemoryError: The device is full, or the allocation would pass `memory_limit`.
    """

class WhyReadOnly:
    def __init__(self, owner: object, reason: str) -> None: ...

def wrap(
    ptr: int,
    shape: Sequence[int],
    strides: Sequence[int] | None,
    dtype: DTypeLike,
    context: ContextCore,
    accesses: AccessLog,
    owner: object,
) -> DeviceArray: ...
def first_element_view(array: ArrayCore) -> ArrayCore: ...
def may_overlap(first: ArrayCore, second: ArrayCore) -> bool: ...
def checked_shape(shape: SupportsIndex | Sequence[SupportsIndex]) -> tuple[int, ...]: ...
def element_view_at(array: ArrayCore, offset: int) -> ArrayCore: ...
def whole_of(array: ArrayCore) -> ArrayCore: ...
def empty_result(
    shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike, stream: AnyStream
) -> DeviceArray: ...
