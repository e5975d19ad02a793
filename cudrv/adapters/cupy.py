"""Making CuPy take its device memory from cudrv."""

from typing import Any

import cupy

from cudrv.errors import OutOfMemoryError
from cudrv.interop.lending import lend_on_stream
from cudrv.interop.protocols import libraries_context

__all__ = ["use_allocator"]


class _OutOfMemoryError(OutOfMemoryError, cupy.cuda.memory.OutOfMemoryError):  # type: ignore[misc]
    """cudrv's error, which code that catches CuPy's catches too."""

    __init__ = MemoryError.__init__
    __reduce__ = MemoryError.__reduce__


def _allocate(nbytes: int) -> Any:
    device = cupy.cuda.runtime.getDevice()
    try:
        memory = lend_on_stream(nbytes, libraries_context(device), cupy.cuda.get_current_stream(device).ptr)
    except OutOfMemoryError as error:
        raise _OutOfMemoryError(*error.args) from None
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(memory.ptr, nbytes, memory, device), 0)


def use_allocator() -> None:
    """Make CuPy's new arrays take their memory from cudrv's allocator, and count under `memory_limit`.

    As in CuPy's own pool, memory is reused in the order of the stream that was current when it was allocated. Arrays
    that CuPy has already made are not affected. `cupy.cuda.set_allocator` undoes this.
    """
    cupy.cuda.set_allocator(_allocate)
