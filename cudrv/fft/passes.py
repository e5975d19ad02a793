"""Bringing any array into the packed form that cuFFT reads."""

from typing import Any

import numpy as np

from cudrv._hot.array import anchor
from cudrv._hot.selection import StreamCore
from cudrv.runtime.array import DeviceArray
from cudrv.runtime.module import shipped_module
from cudrv.runtime.walks import Axis, Walk, layout

_C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
    "float16": "Half",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
}


def working_precision(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The real dtype in which `dtype` is transformed: as in NumPy, integers take double precision."""
    if dtype.name not in _C_TYPES:
        raise TypeError(f"an FFT takes booleans, integers, and floats up to double precision, got {dtype}")
    return np.dtype(np.float32 if dtype.name in ("float16", "float32", "complex64") else np.float64)


def gather(target: DeviceArray, source: DeviceArray, scale: float, real_length: int, stream: StreamCore) -> None:
    """Fill the packed `target` from `source`: converted, scaled, and with the last axis cut or padded with zeros.

    With `real_length`, the rows are half spectra of signals that long, and bins that must be real are made so.
    """
    part = 2 if source.dtype.kind == "c" else 1
    if any(number % (source.itemsize // part) for number in (source.ptr, *source.strides)):
        source = source.copy(stream=stream)
    real = working_precision(target.dtype)
    types = ", ".join(_C_TYPES[dtype.name] for dtype in (real, target.dtype, source.dtype))
    axes = list(map(Axis, target.shape, target.strides, source.strides))
    axes[-1] = axes[-1]._replace(padding=max(0, target.shape[-1] - source.shape[-1]))
    Walk("fft_passes.cu", f"Convert<{types}, NoFactor>", real.type(scale).tobytes(), axes)(
        target, anchor(source), stream
    )
    if real_length:
        bins, rows = Axis(2 - real_length % 2, real_length // 2 * target.itemsize), target.size // target.shape[-1]
        capacity, places = layout([bins, Axis(rows, target.shape[-1] * target.itemsize)])
        instance = f"make_hermitian<{_C_TYPES[target.dtype.name]}, {capacity}>"
        kernel = shipped_module("fft_passes.cu", instance).kernel(instance)
        kernel(target, places, threads=bins.extent * rows, stream=stream)
