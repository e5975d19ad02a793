"""CUDA from Python at driver level: checked launches, ordered streams and governed memory, at the cost of C."""

import importlib
import os
from typing import TYPE_CHECKING

from cudrv.arrays._array import empty
from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.pinned import pinned_empty
from cudrv.copies.chunks import chunks
from cudrv.copies.creation import full, shared_empty, to_device, zeros
from cudrv.copies.memcpy import memcpy, memcpy_async
from cudrv.copies.mirrored import Mirrored
from cudrv.descriptors.tensor_map import TensorMap
from cudrv.descriptors.texture import Texture
from cudrv.devices.device import Device, device_count
from cudrv.devices.profile import Profile
from cudrv.errors import (
    ArgumentError,
    CaptureError,
    CompileError,
    CufftError,
    DriverError,
    Error,
    OutOfMemoryError,
    UnavailableError,
)
from cudrv.graphs.graph import Graph, capture
from cudrv.interop.imports import asarray, from_pointer
from cudrv.interop.libraries.torch_source import TorchSource
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.kernel_family import KernelFamily
from cudrv.kernels.module import Module, compile, compile_file, load
from cudrv.kernels.scalar import Scalar
from cudrv.memory.allocator import Allocator, MemoryStats
from cudrv.profiling.profile import Timings, annotate, profile
from cudrv.runtime import wiring as _wiring
from cudrv.settings import Settings, configure
from cudrv.streams._lease import Lease, lease
from cudrv.streams.context import Context, context, current_stream
from cudrv.streams.event import Event
from cudrv.streams.lease import run
from cudrv.streams.stream import Stream
from cudrv.tuning.tune import tune
from cudrv.tuning.tuned import Tuned

# `fft` is a quarter of the package, so it is imported with the first context, or when it is asked for.
_FFT_CLASSES = ("CacheStats", "Callback", "Plan")


def _import_fft() -> None:
    fft = importlib.import_module("cudrv.fft")
    globals().update({name: getattr(fft, name) for name in _FFT_CLASSES}, fft=fft)
    # While a module has __getattr__, Python looks up all of its names the slow way.
    globals().pop("__getattr__", None)


if TYPE_CHECKING:
    from cudrv import fft
    from cudrv.fft import CacheStats, Callback, Plan
else:

    def __getattr__(name: str) -> object:
        if name not in ("fft", *_FFT_CLASSES):
            raise AttributeError(f"module 'cudrv' has no attribute {name!r}")
        _import_fft()
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def get_include() -> str:
    """Find `cudrv.h`, the header for C and C++ code that calls cudrv.

    Returns:
        Its folder, for a compiler's `-I`.
    """
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "native", "include")


_wiring.install(on_new_context=_import_fft)

__version__ = "0.1.0"

__all__ = [
    "Allocator",
    "ArgumentError",
    "CacheStats",
    "Callback",
    "CaptureError",
    "CompileError",
    "Context",
    "CufftError",
    "Device",
    "DeviceArray",
    "DriverError",
    "Error",
    "Event",
    "Graph",
    "Kernel",
    "KernelFamily",
    "Lease",
    "MemoryStats",
    "Mirrored",
    "Module",
    "OutOfMemoryError",
    "Plan",
    "Profile",
    "Scalar",
    "Settings",
    "Stream",
    "TensorMap",
    "Texture",
    "Timings",
    "TorchSource",
    "Tuned",
    "UnavailableError",
    "annotate",
    "asarray",
    "capture",
    "chunks",
    "compile",
    "compile_file",
    "configure",
    "context",
    "current_stream",
    "device_count",
    "empty",
    "fft",
    "from_pointer",
    "full",
    "get_include",
    "lease",
    "load",
    "memcpy",
    "memcpy_async",
    "pinned_empty",
    "profile",
    "run",
    "shared_empty",
    "to_device",
    "tune",
    "zeros",
]
