"""Support for PyTorch beyond DLPack. Each use of a private name has a fallback for releases that lack it."""

import functools
import gc
import operator
import sys
from typing import Any

from cudrv.bindings import driver
from cudrv.bindings._driver_table import OwnedHandle, RawContext
from cudrv.interop._dlpack import set_dtype
from cudrv.interop._foreign_array import ArrayLibrary
from cudrv.interop.libraries import torch_tracers
from cudrv.interop.libraries.torch_fields import find_fields
from cudrv.interop.storage import Storage
from cudrv.ordering._timeline import Timeline
from cudrv.ordering.release_queue import add_capture_probe
from cudrv.streams import _torch_watch
from cudrv.streams._selection import ContextCore, StreamCore

_pooled: set[tuple[RawContext, int]] = set()


class TensorStorage(Storage):
    """Holds a tensor's storage, which `set_` could drop, and notices that `resize_` has moved its memory."""

    has_graph_pools = True

    def __init__(self, tensor: Any) -> None:
        self._tensor, self._storage = tensor, tensor.untyped_storage()
        self._address, self.nbytes = self._storage.data_ptr(), self._storage.nbytes()
        if tensor.numel():
            last = (
                tensor.storage_offset() + sum(map(operator.mul, tensor.shape, tensor.stride())) - sum(tensor.stride())
            )
            needed = (last + 1) * tensor.element_size()
            if not self._address or needed > self.nbytes:
                held = self.nbytes if self._address else 0
                raise ValueError(f"its storage has {held} bytes, and its elements need {needed}")

    def bounds(self, ptr: int) -> tuple[int, int] | None:
        # A storage that cannot be resized wraps other code's memory.
        return super().bounds(ptr) if getattr(self._storage, "resizable", bool)() else None

    def address_of_empty(self) -> int:
        return int(self._address and self._address + self._tensor.storage_offset() * self._tensor.element_size())

    def check(self) -> None:
        if self._storage.data_ptr() != self._address or self._storage.nbytes() < self.nbytes:
            raise ValueError(
                "a PyTorch tensor's storage has been resized since cudrv took its address, so that memory is no longer "
                "the tensor's. Call asarray, or capture the graph, again."
            )

    def note_change(self) -> None:
        _version_raiser()((self._tensor,))


def _version_raiser() -> Any:
    """Return the function that tells autograd of a write to some tensors."""
    torch = sys.modules["torch"]
    return getattr(torch._C, "_increment_version", None) or torch.autograd.graph.increment_version


def library(kind: type) -> ArrayLibrary:
    """Return the `ArrayLibrary` of one of PyTorch's array types."""
    return _library(getattr(kind, "__dlpack_c_exchange_api__", None), hasattr(kind, "untyped_storage"))


@functools.cache
def _library(table: object, has_storage: bool) -> ArrayLibrary:
    hooks: dict[str, Any] = {"lazy": True, "find_fields": find_fields, "find_pooled": _pooled_stream}
    if has_storage:
        hooks |= {"storage_of": TensorStorage, "note_changes": _version_raiser()}
    if type(table).__name__ != "PyCapsule" or not (found := ArrayLibrary(table, **hooks)).has_table:
        # Before 2.10 there is no exchange table.
        found = ArrayLibrary(None, _stream_getter(sys.modules["torch"]), export=_export, **hooks)
    if hasattr(sys.modules.get("torch"), "jit"):
        found.watch_tracers(torch_tracers.is_tracing, torch_tracers.quick_test())
    return found


def _export(tensor: Any) -> object:
    """Export as the table does. `__dlpack__` refuses a tensor that requires a gradient or is on another device."""
    torch = sys.modules["torch"]
    try:
        return torch.utils.dlpack.to_dlpack(tensor)
    except (BufferError, RuntimeError):
        # These releases have no DLPack codes for 8-bit floats.
        if not (name := str(tensor.dtype).removeprefix("torch.")).startswith("float8_"):
            raise
    capsule = torch.utils.dlpack.to_dlpack(tensor.view(torch.uint8))
    set_dtype(capsule, name)
    return capsule


def _stream_getter(torch: Any) -> Any:
    """Return a function from a device's index to the handle of PyTorch's current stream there."""
    raw = getattr(getattr(torch, "_C", None), "_cuda_getCurrentRawStream", None)
    return raw or (lambda device: torch.cuda.current_stream(device).cuda_stream)


def started_library() -> ArrayLibrary | None:
    """Return the library of tensors if PyTorch has started CUDA. Asking for its stream any earlier would start it."""
    is_initialized = getattr(sys.modules.get("torch.cuda"), "is_initialized", None)
    return library(sys.modules["torch"].Tensor) if is_initialized and is_initialized() else None


def is_pooled(context: ContextCore, handle: int) -> bool:
    """Return True if `handle` is or was PyTorch's current stream and is from its pool, which is never destroyed."""
    if (context._raw, handle) in _pooled:
        return True
    torch = sys.modules.get("torch")
    if torch is None or not context._primary or not torch.cuda.is_initialized():
        return False
    current = torch.cuda.current_stream(context.device.index)
    # The id of a `torch.cuda.ExternalStream` is its handle.
    if current.cuda_stream == handle != current.stream_id:
        _pooled.add((context._raw, handle))
    return (context._raw, handle) in _pooled


def _pooled_stream(context: ContextCore, handle: int) -> StreamCore | None:
    if not is_pooled(context, handle):
        return None
    timeline = Timeline(context._release_queue, OwnedHandle(handle, None, None))
    timeline.expose()
    return StreamCore(context, timeline)


def _graph_type() -> type | None:
    """Return `torch.cuda.CUDAGraph`, or None while PyTorch is still being imported."""
    torch = sys.modules["torch"]
    return getattr(getattr(torch, "cuda", None), "CUDAGraph", None) if hasattr(torch, "Tensor") else None


def _has_no_instances(kind: type) -> bool:
    return not kind.__subclasses__() and not any(type(referrer) is kind for referrer in gc.get_referrers(kind))


def _share_captures() -> None:
    torch = sys.modules["torch"]
    share = library(torch.Tensor).share_captures
    # Asking for its current stream before it has started CUDA would make it do so.
    getattr(torch.cuda, "_lazy_call", operator.call)(share)


def _is_capturing() -> bool:
    """Return True if any thread is inside `torch.cuda.graph` with its default capture stream."""
    graph = getattr(sys.modules.get("torch.cuda"), "graph", None)
    stream = getattr(graph, "default_capture_stream", None)
    return stream is not None and driver.is_capturing(stream.cuda_stream)


def watch_for_captures() -> None:
    """Start noticing PyTorch's graph captures, so that cudrv joins them and does not break them."""
    add_capture_probe(_is_capturing)
    _torch_watch.start(_graph_type, _has_no_instances, _share_captures)
