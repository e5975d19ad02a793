"""Making Numba take its device memory from cudrv."""

import ctypes
import weakref
from typing import Any, NoReturn

from numba import cuda

from cudrv.bindings import driver
from cudrv.errors import UnavailableError
from cudrv.interop.lending import lend_to_any_stream
from cudrv.streams.context import Context, context

__all__ = ["use_allocator"]


class _MemoryManager(cuda.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """Numba makes one of these for each device's primary context. Its base class serves pinned memory."""

    interface_version = 1

    def _own_context(self) -> Context:
        return context(int(self.context.device.id))

    def initialize(self) -> None:
        # Numba lets a share of this much pinned memory wait to be freed.
        self.deallocations.memory_capacity = self._own_context().device.total_memory

    def memalloc(self, size: int) -> Any:
        held = [lend_to_any_stream(size, self._own_context())]
        address = ctypes.c_void_p(held[0].ptr)
        return cuda.MemoryPointer(weakref.proxy(self.context), address, size, finalizer=held.clear)

    def get_memory_info(self) -> Any:
        own = self._own_context()
        stats, total = own.allocator.stats(), own.device.total_memory
        with own._release_queue.relaxed_capture():
            free = driver.free_memory() + stats.cached
        if stats.limit is not None:
            free, total = min(free, max(stats.limit - stats.live, 0)), min(total, stats.limit)
        return cuda.MemoryInfo(free=free, total=total)

    def get_ipc_handle(self, memory: object) -> NoReturn:
        raise UnavailableError("memory from cudrv's allocator has no IPC handle; use cudrv.shared_empty")


def use_allocator() -> None:
    """Make Numba's device arrays take their memory from cudrv's allocator, and count under `memory_limit`.

    Numba names no stream when it allocates or frees. So a new block has no work left on it, and the reuse of a freed
    one follows the work of every stream.

    Raises:
        RuntimeError: Numba has already used a GPU, and so has chosen its allocator.
    """
    opened = (device.primary_context for device in cuda.cudadrv.driver.driver.devices.values())
    if any(each is not None and not isinstance(each.memory_manager, _MemoryManager) for each in opened):
        raise RuntimeError("Numba has already chosen its allocator. Call use_allocator() before it first uses a GPU.")
    cuda.set_memory_manager(_MemoryManager)
