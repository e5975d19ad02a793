"""`BusyArray`: the type that a `PinnedArray` has while the GPU may be using its bytes.

C code reads and writes a subclass of ndarray without asking it, as in `np.array(pinned)` or `other[:] = pinned`. So a
busy array is no ndarray to C code. What converts its arguments then calls `__array__`, which waits, and the rest
refuses it. The object and its layout stay the same, and memory/_busy_views.pyx changes its type.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cudrv.arrays.pinned_array import PinnedArray, plain, ready
from cudrv.memory._busy_views import as_ndarray, use_types
from cudrv.memory._host_memory import await_host

_DESCRIBING = "__array_priority__ device dtype flags itemsize nbytes ndim shape size strides"
_BINARY = "add and divmod floordiv lshift matmul mod mul or pow rshift sub truediv xor"
_OTHER_OPERATORS = "abs dlpack_device ge gt invert le lt neg pos sizeof"
# NumPy prefers these to `__array__`, and they do not carry every dtype.
_WITHHELD = {"__array_interface__", "__array_struct__", "__buffer__", "__release_buffer__"}


class _WithoutNdarray(type):
    def mro(cls) -> list[type]:
        return [cls, PinnedArray, object]


class BusyArray(PinnedArray, metaclass=_WithoutNdarray):
    __slots__ = ()
    # Python's `isinstance` asks for this, and C's does not.
    __class__ = PinnedArray  # type: ignore[assignment]

    def __array__(self, dtype: Any = None, *, copy: bool | None = None) -> Any:
        # What is not a copy may be written.
        values = ready(self, not copy)
        return np.array(values if type(self) is BusyArray or copy else self, dtype, copy=copy, subok=True)

    def __len__(self) -> int:
        # `rng.shuffle` starts with this. It swaps the items of what is no ndarray, and so loses those that are views.
        if self.ndim > 1 or self.dtype.names:
            await_host(self, True)
        return len(plain(self))

    def __reversed__(self) -> Iterator[Any]:
        return map(self.__getitem__, reversed(range(len(plain(self)))))

    def __bytes__(self) -> bytes:
        return bytes(ready(self, False))

    def __index__(self) -> int:
        # NumPy would take it for an integer, with which indexing gives a view and not a copy. It converts it instead.
        raise TypeError(BusyArray.__name__)


def _operator(method: Callable[..., Any], is_in_place: bool) -> Callable[..., Any]:
    def operate(self: BusyArray, /, *others: Any) -> Any:
        result = method(values := ready(self, is_in_place), *ready(others, False))
        return self if result is values else result

    return operate


def _once_idle(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: BusyArray, /, *args: Any, **keywords: Any) -> Any:
        await_host(self, True)
        # Another thread may queue more work, and a view that C code has made counts as all of its parent.
        while type(self) is BusyArray:
            self._view.wait()
        return method(self, *args, **keywords)

    return call


def _counterpart(name: str, member: Any) -> Any:
    """Return what stands for a member of ndarray that `PinnedArray` only inherits."""
    word = name.strip("_")
    if hasattr(member, "__set__"):
        getter = functools.partial(as_ndarray, member.__get__)
        return property(getter if name in _DESCRIBING.split() else _once_idle(getter), _once_idle(member.__set__))
    if word in (*_BINARY.split(), *_OTHER_OPERATORS.split()) or (word[0] in "ri" and word[1:] in _BINARY.split()):
        return _operator(member, word[0] == "i" and word[1:] in _BINARY.split())
    return _once_idle(member) if callable(member) else member


for _name, _member in vars(np.ndarray).items():
    if _name not in {*vars(BusyArray), *vars(PinnedArray), *_WITHHELD, "__new__", "__class_getitem__"}:
        setattr(BusyArray, _name, _counterpart(_name, _member))
# Code that refuses the array puts this in its error.
BusyArray.__name__ = "pinned array in use by the GPU; pass array[...]"
# This makes it refuse its buffer, which `torch.asarray` would read as floats, and its length as a C sequence, with
# which `torch.as_tensor` would copy it. It stays a sequence, or pandas would take it for a number.
use_types(PinnedArray, BusyArray)
