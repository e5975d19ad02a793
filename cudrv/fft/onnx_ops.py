"""ONNX's DFT and STFT. Their arrays hold real or complex numbers in a last axis of 1 or 2."""

from operator import index
from typing import SupportsIndex

from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import framed
from cudrv.fft.dtypes import FLOATS, DType, complex_of, is_complex, working_precision
from cudrv.fft.operands import After, Kind, Operand, stage
from cudrv.fft.planning._route import Route
from cudrv.fft.planning.dispatch import transform
from cudrv.fft.planning.planner import Planner
from cudrv.fft.planning.stages import check_length
from cudrv.fft.transforms import Input
from cudrv.streams.stream import AnyStream


def dft(
    x: Input,
    dft_length: SupportsIndex | None = None,
    axis: SupportsIndex = -2,
    *,
    inverse: bool = False,
    onesided: bool = False,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute ONNX's DFT operator.

    Args:
        x: Floats, with a last axis of 1 for real values or 2 for complex ones.
        dft_length: The signal's length; by default that of `axis`, or `2 * (bins - 1)` for a one-sided inverse.
        axis: The axis to transform. As in opset 20, the count includes the last axis.
        inverse: Compute the inverse transform, scaled by `1 / dft_length`.
        onesided: Return only the first `dft_length // 2 + 1` bins. With `inverse`, take those bins and return a real
            signal.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        A new device array with the dtype of `x`. Its last axis is 1 for a one-sided inverse, and otherwise 2.

    Raises:
        TypeError: `x` does not hold floats.
        ValueError: The last axis is not 1 or 2, or `axis` or `dft_length` is invalid.
    """
    length = None if dft_length is None else index(dft_length)
    return transform((_build_dft, False, length, index(axis), bool(inverse), bool(onesided)), x, None, None, stream)


def stft(
    signal: Input,
    frame_step: SupportsIndex,
    window: Input | None = None,
    frame_length: SupportsIndex | None = None,
    *,
    onesided: bool = True,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute ONNX's STFT operator, the short-time Fourier transform.

    Args:
        signal: Floats of shape (batch, samples, 1) if real, or (batch, samples, 2) if complex.
        frame_step: The number of samples from the start of one frame to the next.
        window: One axis of `frame_length` floats, by which each frame is multiplied.
        frame_length: The samples in a frame; by default the length of `window`, else of the signal.
        onesided: Return only the first `frame_length // 2 + 1` bins.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        A new device array of shape (batch, frames, bins, 2), with the dtype of `signal`.

    Raises:
        TypeError: `signal` or `window` does not hold floats.
        ValueError: A shape, `frame_step` or `frame_length` is invalid.
    """
    length = None if frame_length is None else index(frame_length)
    return transform((_build_stft, False, index(frame_step), length, bool(onesided)), signal, None, window, stream)


def _build_dft(planner: Planner, length: int | None, axis: int, inverse: bool, onesided: bool) -> Route:
    part, rank = planner.current.dtype, len(planner.current.shape)
    fold_last_axis(planner)
    if not (-rank <= axis <= -2 or 0 <= axis <= rank - 2):
        raise ValueError(f"axis must be one of the {rank - 1} axes before the last, got {axis}")
    return _route_along(planner, part, axis % rank, length, inverse, onesided)


def _build_stft(planner: Planner, step: int, length: int | None, onesided: bool) -> Route:
    part, window = planner.current.dtype, planner.factor
    signal = fold_last_axis(planner)
    if window is not None:
        if window.dtype.name not in FLOATS:
            raise TypeError(f"a window must hold floats, got {window.dtype}")
        if len(window.shape) != 1 or length not in (None, window.shape[0]):
            raise ValueError(f"a window has one axis of frame_length ({length}) values, got shape {window.shape}")
    if length is None:
        length = (window or signal).shape[-1]
    shape, strides = framed(signal.shape, signal.strides, length, step)
    planner.current = signal._replace(shape=shape, strides=strides)
    return _route_along(planner, part, len(shape) - 1, length, False, onesided)


def fold_last_axis(planner: Planner) -> Operand:
    """Drop the last axis of the planner's input, viewing a pair of floats as one complex number."""
    x = planner.current
    if x.dtype.name not in FLOATS:
        raise TypeError(f"ONNX's transforms take floats, with complex values as a last axis of 2, got {x.dtype}")
    if len(x.shape) < 2 or x.shape[-1] not in (1, 2):
        raise ValueError(f"expected at least two axes, the last of 1 (real) or 2 (complex), got shape {x.shape}")
    paired = x.shape[-1] == 2
    if paired and x.strides[-1] != x.dtype.itemsize:
        planner.pack()
        x = planner.current
    planner.current = x._replace(
        shape=x.shape[:-1], strides=x.strides[:-1], dtype=complex_of(x.dtype) if paired else x.dtype
    )
    return planner.current


def _route_along(planner: Planner, part: DType, axis: int, length: int | None, inverse: bool, onesided: bool) -> Route:
    x, real = planner.current, working_precision(part)
    kind: Kind = "c2c"
    if onesided and (inverse or not is_complex(x.dtype)):
        kind = "c2r" if inverse else "r2c"
    if length is None:
        length = 2 * (x.shape[axis] - 1) if kind == "c2r" else x.shape[axis]
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    shape = (*before, check_length(length) // 2 + 1 if onesided and not inverse else check_length(length), *after)
    dtype = part if kind == "c2r" else complex_of(part)
    planner.set_result(shape, dtype, real, 1 / length if inverse else 1)
    if planner.factor:
        planner.multiply(planner.factor)
    planner.transform(stage(kind, inverse, [axis], (*before, length, *after), real), After(result=(shape, dtype)))
    return planner.finish((*shape, 1 if kind == "c2r" else 2), part)
