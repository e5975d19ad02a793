"""A PyTorch memory pool whose memory comes from cudrv."""

import ctypes
import functools
import os
import weakref
from typing import Any

import torch

from cudrv.adapters import _torch_hooks
from cudrv.interop._lifetimes import LentMemory
from cudrv.interop.exports import release_finished_exports
from cudrv.interop.lending import lend_on_stream
from cudrv.interop.libraries.torch_source import TorchSource
from cudrv.interop.protocols import libraries_context
from cudrv.memory.reclaimers import Stage
from cudrv.streams._selection import ContextCore

_UNLOCK = "release_lock_on_cudamalloc"

_watched: weakref.WeakSet[ContextCore] = weakref.WeakSet()


def _lend(nbytes: int, device: int, stream: int) -> LentMemory:
    context = libraries_context(device)
    source = context.allocator._mode.own_source
    if source is not None and isinstance(source.given, TorchSource):
        raise ValueError("cudrv takes its memory from PyTorch, by TorchSource, and so cannot also give PyTorch memory")
    if context not in _watched:
        _watched.add(context)
        for stage in (Stage.EVERY_MISS, Stage.EXPORTS):
            context.allocator._reclaimers.add(stage, functools.partial(_take_back, context, stage is Stage.EXPORTS))
    return lend_on_stream(nbytes, context, stream)


def _take_back(context: ContextCore, everything: bool) -> None:
    """Only the main thread is told of what PyTorch frees, and it may be asleep."""
    _torch_hooks.drop_freed()
    release_finished_exports(context, everything=everything)


def _allocate_without_lock() -> None:
    """Have PyTorch release its allocator's lock while it asks for memory, unless the program has chosen either way.

    cudrv's allocator needs the GIL, and a thread that has the GIL may be waiting for that lock.
    """
    change = getattr(torch._C, "_accelerator_setAllocatorSettings", None) or torch.cuda.memory._set_allocator_settings
    # A change resets the settings that it does not name.
    current = torch.cuda.memory._snapshot().get("allocator_settings", {}).get("PYTORCH_CUDA_ALLOC_CONF")
    current = current or os.environ.get("PYTORCH_CUDA_ALLOC_CONF") or os.environ.get("PYTORCH_ALLOC_CONF", "")
    if _UNLOCK not in current:
        change(",".join(filter(None, [current.strip(", "), f"{_UNLOCK}:True"])))


@functools.cache
def _allocator() -> Any:
    """Return the one allocator of all these pools."""
    torch.cuda.init()
    _allocate_without_lock()
    _torch_hooks.install(_lend)
    hooks = _torch_hooks.__file__, _torch_hooks.ALLOCATE, _torch_hooks.FREE
    allocator = torch.cuda.memory.CUDAPluggableAllocator(*hooks).allocator()
    # A pool need not keep its allocator alive, and may be destroyed after this module is.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(allocator))
    return allocator


def mem_pool() -> Any:
    """Make a PyTorch memory pool that takes its memory from cudrv's allocator, and counts under `memory_limit`.

    Tensors that are made inside `with torch.cuda.use_mem_pool(pool):` come from it. PyTorch caches that memory, and
    gives it back once the pool and its tensors have been dropped and `torch.cuda.empty_cache()` has run.

    The first call turns on PyTorch's setting `release_lock_on_cudamalloc`, without which threads could deadlock.

    Returns:
        A `torch.cuda.MemPool`.
    """
    return torch.cuda.MemPool(_allocator())
