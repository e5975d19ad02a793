"""Choosing how each array type is read. cudrv finds libraries among the imported modules, and never imports one."""

import functools
import sys
from typing import Any

import numpy as np

from cudrv.arrays._array import ArrayCore
from cudrv.arrays.busy_array import BusyArray
from cudrv.bindings.driver import PER_THREAD_STREAM
from cudrv.interop._foreign_array import ArrayLibrary
from cudrv.interop.libraries import torch
from cudrv.interop.storage import Storage
from cudrv.ordering._access_log import ForeignStream
from cudrv.streams._selection import ContextCore

_CUPY_ALLOCATIONS = ("PooledMemory", "Memory", "MemoryAsync", "ManagedMemory")
_PLAIN = ArrayLibrary()
_JAX = ArrayLibrary(immutable=True)
_by_table = functools.cache(functools.partial(ArrayLibrary, may_be_readonly=True))
_started: list[ArrayLibrary | None] = [None, None]
"""PyTorch's and CuPy's."""


def classify_type(kind: type) -> ArrayLibrary | None:
    """Return the library whose array type this is, or None if it is no array of another library."""
    if issubclass(kind, ArrayCore | np.ndarray | np.generic | BusyArray):
        return None
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    table = getattr(kind, "__dlpack_c_exchange_api__", None)
    has_table = type(table).__name__ == "PyCapsule"
    if has_table and "torch" not in packages and _by_table(table).has_table:
        return _by_table(table)
    if "torch" in packages and (has_table or speaks_dlpack(kind)):
        return torch.library(kind)
    if not (speaks_dlpack(kind) or hasattr(kind, "__cuda_array_interface__")):
        return None
    if "cupy" in packages:
        return _cupy()
    # JAX's arrays are immutable, but its capsules are of a DLPack version that cannot say so.
    return _JAX if packages & {"jax", "jaxlib"} else _PLAIN


def speaks_dlpack(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") and hasattr(kind, "__dlpack_device__")


@functools.cache
def _cupy() -> ArrayLibrary:
    current = sys.modules["cupy"].cuda.get_current_stream
    return ArrayLibrary(None, current, rounds_strides=True, storage_of=_cupy_storage)


def _cupy_storage(array: Any) -> Storage:
    memory = array.data.mem
    return Storage(memory.size, memory.ptr if type(memory).__name__ in _CUPY_ALLOCATIONS else 0)


def started_libraries() -> list[ArrayLibrary]:
    """Return those of PyTorch and CuPy that may be queueing work."""
    # One that has started never stops.
    if _started[0] is None:
        _started[0] = torch.started_library()
    # Another thread may be halfway through importing it.
    if _started[1] is None and hasattr(sys.modules.get("cupy"), "asarray"):
        _started[1] = _cupy()
    return [*filter(None, _started)]


def library_streams(context: ContextCore, handle: int, writes: bool) -> list[ForeignStream]:
    """Return the current streams of the libraries that are now on the stream with this handle."""
    handle = 0 if handle <= PER_THREAD_STREAM else handle
    return [each.foreign(context, writes) for each in started_libraries() if each.current_handle(context) == handle]


def stream_keeper(context: ContextCore, handle: int) -> object:
    """Return an object that keeps the stream `handle` alive, if that is a library's current stream; otherwise None."""
    if torch.is_pooled(context, handle):
        return sys.modules["torch"]
    cupy = sys.modules.get("cupy")
    if cupy is None or not context._primary:
        return None
    current = cupy.cuda.get_current_stream(context.device.index)
    return current if current.ptr == handle and type(current) is cupy.cuda.Stream else None
