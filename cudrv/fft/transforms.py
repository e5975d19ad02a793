"""One-dimensional transforms."""

import math
import operator
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from cudrv._hot.array import may_overlap
from cudrv._hot.fft import is_ready, transform
from cudrv._hot.selection import StreamCore, stream_in
from cudrv.fft.gather import gather, working_precision
from cudrv.runtime import strided
from cudrv.runtime.array import DeviceArray, empty
from cudrv.runtime.creation import to_device

Norm = Literal["backward", "ortho", "forward"] | None


class _Kind(NamedTuple):
    inverse: bool = False
    real_input: bool = False
    real_output: bool = False


def fft(
    a: DeviceArray | ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    out: DeviceArray | None = None,
    *,
    stream: StreamCore | None = None,
) -> DeviceArray:
    """Queue the discrete Fourier transform along `axis`, as `numpy.fft.fft`. `a` is not changed unless it is `out`."""
    if n is None and axis == -1 and norm is None and out is None and isinstance(a, DeviceArray) and is_ready(a, False):
        return transform(a, False, 0, None, stream)
    return _transform(_Kind(), a, n, axis, norm, out, stream)


def ifft(
    a: DeviceArray | ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    out: DeviceArray | None = None,
    *,
    stream: StreamCore | None = None,
) -> DeviceArray:
    """Queue the inverse of `fft`, as `numpy.fft.ifft`."""
    return _transform(_Kind(inverse=True), a, n, axis, norm, out, stream)


def rfft(
    a: DeviceArray | ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    out: DeviceArray | None = None,
    *,
    stream: StreamCore | None = None,
) -> DeviceArray:
    """Queue the transform of real values into `n // 2 + 1` bins, as `numpy.fft.rfft`."""
    if n is None and axis == -1 and norm is None and out is None and isinstance(a, DeviceArray) and is_ready(a, True):
        return transform(a, False, 0, None, stream)
    return _transform(_Kind(real_input=True), a, n, axis, norm, out, stream)


def irfft(
    a: DeviceArray | ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    out: DeviceArray | None = None,
    *,
    stream: StreamCore | None = None,
) -> DeviceArray:
    """Queue the inverse of `rfft`, as `numpy.fft.irfft`. `n` is the signal's length, by default `2 * (bins - 1)`."""
    return _transform(_Kind(inverse=True, real_output=True), a, n, axis, norm, out, stream)


def _scale(norm: Norm, length: int, inverse: bool) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'norm must be "backward", "ortho" or "forward", got {norm!r}')
    if norm == "ortho":
        return 1 / math.sqrt(length)
    return 1 / length if inverse != (norm == "forward") else 1.0


def _swapped(array: DeviceArray, axis: int) -> DeviceArray:
    """A view with `axis` and the last axis exchanged."""
    if axis == array.ndim - 1:
        return array
    order = list(range(array.ndim))
    order[axis], order[-1] = order[-1], order[axis]
    return array._view(0, [array.shape[i] for i in order], [array.strides[i] for i in order], array.dtype)


def _check_out(out: DeviceArray, x: DeviceArray, shape: tuple[int, ...], dtype: object) -> None:
    if not isinstance(out, DeviceArray):
        raise TypeError(f"out must be a device array, got {type(out).__name__}")
    if out.dtype != dtype:
        raise TypeError(f"out must have the result's dtype, {dtype}, got {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have the result's shape, {shape}, got {out.shape}")
    if out.readonly:
        raise ValueError("out is read-only")
    if out.context is not x.context:
        raise ValueError(f"out is on device {out.context.device.index}, the input on device {x.context.device.index}")


def _transform(
    kind: _Kind,
    a: DeviceArray | ArrayLike,
    n: int | None,
    axis: int,
    norm: Norm,
    out: DeviceArray | None,
    stream: StreamCore | None,
) -> DeviceArray:
    if isinstance(a, DeviceArray):
        x = a
    else:
        x = to_device(a, stream=stream_in(out.context, stream) if isinstance(out, DeviceArray) else stream)
    stream = stream_in(x.context, stream)
    axis = normalize_axis_index(axis, x.ndim)
    real = working_precision(x.dtype)
    if kind.real_input and x.dtype.kind == "c":
        raise TypeError(f"rfft takes real values, got {x.dtype}; use fft")
    given = x.shape[axis]
    length = (2 * (given - 1) if kind.real_output else given) if n is None else operator.index(n)
    if length < 1:
        raise ValueError(f"an FFT needs at least one point, got {length}")
    scale = _scale(norm, length, kind.inverse)

    spectral = np.result_type(real, np.complex64)
    bins = length // 2 + 1 if kind.real_input or kind.real_output else length
    in_dtype, in_width = (real, length) if kind.real_input else (spectral, bins)
    out_dtype, out_width = (real, length) if kind.real_output else (spectral, bins)
    shape = (*x.shape[:axis], out_width, *x.shape[axis + 1 :])
    if out is None:
        out = empty(shape, out_dtype, stream=stream)
    else:
        _check_out(out, x, shape, out_dtype)
    if not out.size:
        return out

    source, final = _swapped(x, axis), _swapped(out, axis)
    usable = is_ready(source, kind.real_input) and given == in_width and scale == 1 and not kind.real_output
    in_place = in_dtype == out_dtype and (source.ptr, source.shape, source.strides, source.dtype) == (
        final.ptr,
        final.shape,
        final.strides,
        final.dtype,
    )
    direct = is_ready(final, kind.real_output) and (in_place or not may_overlap(source, final))
    target = final if direct else empty(final.shape, out_dtype, stream=stream)
    if not usable:
        # A complex transform then runs in place. The others get a copy, which complex to real destroys.
        staged = target if in_dtype == out_dtype else empty((*source.shape[:-1], in_width), in_dtype, stream=stream)
        gather(staged, source, scale, length if kind.real_output else 0, stream)
        source = staged
    transform(source, kind.inverse, length if kind.real_output else 0, target, stream)
    if target is not final:
        strided.copy(final, target, stream)
    return out
