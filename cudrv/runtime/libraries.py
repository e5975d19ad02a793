"""What cudrv knows of PyTorch, CuPy and JAX. It finds them among the imported modules, and never imports one."""

import functools
import gc
import operator
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from cudrv._api import driver
from cudrv._hot import torch_watch
from cudrv._hot.array import ArrayCore
from cudrv._hot.foreign import Library, set_library_source
from cudrv._hot.selection import ContextCore
from cudrv.driver.gate import add_capture_probe

_PLAIN = Library()
_JAX = Library(immutable=True)


def _study(kind: type) -> Library | None:
    if issubclass(kind, ArrayCore | np.ndarray | np.generic):
        return None
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    table = getattr(kind, "__dlpack_c_exchange_api__", None)
    if type(table).__name__ == "PyCapsule" and (library := _by_table(table, "torch" in packages)).has_table:
        return library
    if not (speaks_dlpack(kind) or hasattr(kind, "__cuda_array_interface__")):
        return None
    if "torch" in packages:
        return _torch_without_table()
    if "cupy" in packages:
        return _cupy()
    # Its capsules are too old to say that they are read-only.
    return _JAX if packages & {"jax", "jaxlib"} else _PLAIN


def speaks_dlpack(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") and hasattr(kind, "__dlpack_device__")


@functools.cache
def _by_table(table: object, lazy: bool) -> Library:
    return Library(table, lazy=lazy)


@functools.cache
def _torch_without_table() -> Library:
    current = sys.modules["torch"].cuda.current_stream
    return Library(current_stream=lambda device: SimpleNamespace(ptr=current(device).cuda_stream), lazy=True)


@functools.cache
def _cupy() -> Library:
    return Library(current_stream=sys.modules["cupy"].cuda.get_current_stream)


def _graph_type() -> type | None:
    """None until PyTorch's import has got far enough."""
    torch = sys.modules["torch"]
    return getattr(getattr(torch, "cuda", None), "CUDAGraph", None) if hasattr(torch, "Tensor") else None


def _has_no_instances(kind: type) -> bool:
    return not kind.__subclasses__() and not any(type(referrer) is kind for referrer in gc.get_referrers(kind))


def _join_torch_captures() -> None:
    torch = sys.modules["torch"]
    if library := _study(torch.Tensor):
        # Asking for its current stream before it has started CUDA would make it do so.
        getattr(torch.cuda, "_lazy_call", operator.call)(library.share_captures)


def _torch_is_capturing() -> bool:
    """On any thread, if by `torch.cuda.graph` with its usual stream."""
    graph = getattr(sys.modules.get("torch.cuda"), "graph", None)
    stream = getattr(graph, "default_capture_stream", None)
    return stream is not None and driver.is_capturing(stream.cuda_stream)


add_capture_probe(_torch_is_capturing)
set_library_source(_study)
torch_watch.start(_graph_type, _has_no_instances, _join_torch_captures)


def lasting_stream(context: ContextCore, handle: int) -> Any:
    """An object that keeps the stream with this handle from being destroyed, if it is a library's current one."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if not context._primary:
        return None
    if torch and torch.cuda.is_initialized():
        current = torch.cuda.current_stream(context.device.index)
        # PyTorch's own streams last for good. A borrowed one has its handle for an id.
        if current.cuda_stream == handle != current.stream_id:
            return current
    if cupy:
        current = cupy.cuda.get_current_stream(context.device.index)
        if current.ptr == handle and type(current) is cupy.cuda.Stream:
            return current
    return None
