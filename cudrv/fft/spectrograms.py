"""`spectrogram`, and `istft`, which undoes `stft`."""

import math
from collections.abc import Callable
from operator import index
from typing import SupportsIndex

import numpy as np

from cudrv.arrays._array import ArrayCore, empty
from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import framed
from cudrv.copies import strided
from cudrv.copies.strided import WIDEST
from cudrv.fft.dtypes import DType, c_type, complex_of, is_complex, working_precision
from cudrv.fft.onnx_ops import fold_last_axis
from cudrv.fft.operands import After, Operand, stage
from cudrv.fft.planning._route import Route
from cudrv.fft.planning.dispatch import transform, with_device_arrays
from cudrv.fft.planning.planner import Planner
from cudrv.fft.planning.stages import check_length
from cudrv.fft.transforms import Input, Out
from cudrv.kernels.module import bundled_module
from cudrv.streams._selection import StreamCore
from cudrv.streams.stream import AnyStream


def spectrogram(
    x: Input,
    window: Input,
    hop: SupportsIndex,
    *,
    power: float = 2,
    center: bool = False,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute `abs(stft) ** power` along the last axis, in the precision of `x`, with no scaling.

    Args:
        x: The signals. A device, mirrored or host array, or another library's.
        window: One axis of `n` real values, by which each frame is multiplied.
        hop: The number of samples from the start of one frame to the next.
        power: A positive number: 2 for powers, or 1 for magnitudes.
        center: True to put the middle of frame `i` at sample `i * hop`. Each signal is then extended at both ends by
            `n // 2` reflected samples, as by `torch.stft`.
        out: A device or mirrored array of exactly the result's shape and dtype.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new real device array of shape (..., frames, bins). A real signal has `n // 2 + 1` bins, and a
            complex one `n`. Samples at the end that do not fill a frame are left out.

    Raises:
        TypeError: An input has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `hop` or `power` is not positive, the signal is too short for the window, or a shape is wrong.
    """
    if power is None or not 0 < power < math.inf:
        raise ValueError(f"power must be a positive number, got {power!r}")
    request = _build_spectrogram, False, index(hop), float(power)

    def centred(stream: StreamCore, out: DeviceArray | None, x: DeviceArray, window: DeviceArray) -> DeviceArray:
        return transform(request, _reflected(x, window.size // 2, stream), out, window, stream)

    if center and window is not None:
        return with_device_arrays(centred, out, [x, window], stream)
    return transform(request, x, out, window, stream)


def _reflected(x: DeviceArray, count: int, stream: StreamCore) -> DeviceArray:
    if not x.ndim or x.shape[-1] <= count:
        raise ValueError(f"center=True reflects {count} samples, which a signal of shape {x.shape} is too short for")
    length = x.shape[-1]
    extended = empty((*x.shape[:-1], length + 2 * count), x.dtype, stream=stream)
    strided.copy(extended[..., :count], x[..., count:0:-1], stream)
    strided.copy(extended[..., count : count + length], x, stream)
    strided.copy(extended[..., count + length :], x[..., ::-1][..., 1 : count + 1], stream)
    return extended


def _window_length(window: Operand) -> int:
    working_precision(window.dtype)
    if is_complex(window.dtype):
        raise TypeError(f"a window must be real, got {window.dtype}")
    if len(window.shape) != 1:
        raise ValueError(f"a window has one axis, got shape {window.shape}")
    return check_length(window.shape[0])


def _build_spectrogram(planner: Planner, hop: int, power: float) -> Route:
    x, window, real = planner.current, planner.factor, working_precision(planner.current.dtype)
    if window is None:
        raise TypeError("window must be an array, got None")
    shape, strides = framed(x.shape, x.strides, _window_length(window), hop)
    planned = stage("c2c" if is_complex(x.dtype) else "r2c", False, [len(shape) - 1], shape, real)
    planner.set_result(planned.target[0], real, real)
    planner.current = x._replace(shape=shape, strides=strides)
    planner.multiply(window)
    planner.transform(planned, After(result=(planned.target[0], real), power=power))
    return planner.finish()


def istft(
    spectrum: Input,
    frame_step: SupportsIndex,
    window: Input | None = None,
    frame_length: SupportsIndex | None = None,
    *,
    onesided: bool = True,
    stream: AnyStream = None,
) -> DeviceArray:
    """Undo `stft`: transform each frame back, and add the frames up with the window's least-squares weights.

    Args:
        spectrum: Floats of shape (batch, frames, bins, 2), as `stft` gives; or complex numbers of (..., frames, bins).
        frame_step: The number of samples from the start of one frame to the next.
        window: The window that `stft` was given.
        frame_length: The samples in a frame; by default the length of `window`, else `2 * (bins - 1)`, or `bins` if not
            `onesided`.
        onesided: True if there are only the first `frame_length // 2 + 1` bins, of a real signal.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        A new device array with `(frames - 1) * frame_step + frame_length` samples, which are real if `onesided`. For
            floats it has their dtype, and a last axis of 1 or 2. A sample is zero where no frame's window is
            above rounding error.

    Raises:
        TypeError: An input has an unsupported dtype.
        ValueError: A shape, `frame_step` or `frame_length` is invalid.
    """
    length = None if frame_length is None else index(frame_length)
    return transform((_build_istft, False, index(frame_step), length, bool(onesided)), spectrum, None, window, stream)


def _build_istft(planner: Planner, step: int, length: int | None, onesided: bool) -> Route:
    part, window = planner.current.dtype, planner.factor
    real, has_pairs = working_precision(part), not is_complex(part)
    if has_pairs and planner.current.shape[-1:] != (2,):
        raise ValueError(f"a spectrum of {part} needs a last axis of 2, got shape {planner.current.shape}")
    x = fold_last_axis(planner) if has_pairs else planner.current
    if len(x.shape) < 2 or not x.shape[-2] or step < 1:
        raise ValueError(f"istft needs at least one frame and a positive frame_step, got shape {x.shape} and {step}")
    *others, count, bins = x.shape
    if window is not None and length not in (None, _window_length(window)):
        raise ValueError(f"the window has {window.shape[0]} values, and frame_length is {length}")
    if length is None:
        length = _window_length(window) if window else 2 * (bins - 1) if onesided else bins
    if bins != (expected := check_length(length) // 2 + 1 if onesided else check_length(length)):
        raise ValueError(f"frames of {length} samples have {expected} bins, got {bins}")
    back = stage("c2r" if onesided else "c2c", True, [len(others) + 1], (*others, count, length), real)
    shape, part = (*others, (count - 1) * step + length), part if has_pairs else real
    dtype = part if onesided else complex_of(part)
    planner.set_result(shape, dtype, real)
    planner.transform(back)
    planner.write_result(_overlap_adder(Operand.packed(0, shape, dtype), back.target[1], window, count, length, step))
    return planner.finish((*shape, 1 if onesided else 2), part) if has_pairs else planner.finish()


def _overlap_adder(
    target: Operand, frame: DType, window: Operand | None, count: int, length: int, step: int
) -> Callable[..., None]:
    real = working_precision(frame)
    window_type = c_type(window.dtype, window.element_alignment) if window else "float"
    types = ", ".join([*(c_type(dtype, WIDEST) for dtype in (real, target.dtype, frame)), window_type])
    kernel = bundled_module("fft_signals.cu", f"overlap_add<{types}>").kernel(f"overlap_add<{types}>")
    total, window_step = math.prod(target.shape), window.strides[0] if window else 0
    numbers = window_step, total, target.shape[-1], count, length, step, 1 / length, float(np.finfo(real).eps)

    def launch(signals: ArrayCore, frames: ArrayCore, stream: StreamCore, window: ArrayCore | None = None) -> None:
        kernel(signals, frames, window, *numbers, threads=total, stream=stream)

    return launch
