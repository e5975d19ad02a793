from collections.abc import Sequence
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from cudrv._hot.any_stream import AnyStream
from cudrv._hot.order import Record
from cudrv._hot.pool import Allocation
from cudrv._hot.selection import ContextCore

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
    _record: Record
    _export: object
    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis."""
    @property
    def strides(self) -> tuple[int, ...]:
        """The step along each axis, in bytes."""
    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of an element."""
    @property
    def itemsize(self) -> int:
        """The bytes of an element."""
    @property
    def nbytes(self) -> int:
        """The bytes of all elements."""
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
    def _read_only(self, *, owner: object = None) -> Self: ...
    def _untracked(self) -> Self: ...

class MirrorCore: ...

class HostMemory:
    record: Record
    def __init__(self, allocation: Allocation, nbytes: int) -> None: ...

def set_array_type(subclass: type[ArrayCore]) -> None: ...
def empty(
    shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike, *, stream: AnyStream = None
) -> ArrayCore: ...
def wrap(
    ptr: int,
    shape: Sequence[int],
    strides: Sequence[int],
    dtype: DTypeLike,
    context: ContextCore,
    record: Record,
    owner: object,
) -> ArrayCore: ...
def anchor(array: ArrayCore) -> ArrayCore: ...
def may_overlap(first: ArrayCore, second: ArrayCore) -> bool: ...
def checked_shape(shape: SupportsIndex | Sequence[SupportsIndex]) -> tuple[int, ...]: ...
def pinned_memory_of(array: object) -> HostMemory | None: ...
