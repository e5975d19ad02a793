"""What cudrv knows of PyTorch, CuPy and JAX. It finds them among the imported modules, and never imports one."""

import functools
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from cudrv._hot.array import ArrayCore
from cudrv._hot.foreign import Library, set_library_source
from cudrv._hot.selection import ContextCore, set_host_greeter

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


def _greet(torch: Any) -> bool:
    when_started = getattr(getattr(torch, "cuda", None), "_lazy_call", None)
    if when_started is None or not hasattr(torch, "Tensor"):
        return False
    if library := _study(torch.Tensor):
        # Asking for its current stream any sooner would make it start CUDA.
        when_started(library.become_host)
    return True


set_library_source(_study)
set_host_greeter(_greet)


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
