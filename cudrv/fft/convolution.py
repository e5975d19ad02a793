"""Convolution and correlation along the last axis."""

import math
from typing import Literal, NamedTuple

import numpy as np

from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import broadcast_shapes
from cudrv.fft.dtypes import DType, is_complex, working_precision
from cudrv.fft.native import rows
from cudrv.fft.operands import After, stage
from cudrv.fft.planning._route import Route
from cudrv.fft.planning.dispatch import transform, with_device_arrays
from cudrv.fft.planning.planner import Planner
from cudrv.fft.transforms import Input, Out
from cudrv.streams._selection import StreamCore
from cudrv.streams.stream import AnyStream

Mode = Literal["full", "same", "valid"]


def convolve(x: Input, taps: Input, mode: Mode = "full", *, out: Out = None, stream: AnyStream = None) -> DeviceArray:
    """Convolve each row of `x` with `taps`, as `scipy.signal.fftconvolve` does along the last axis.

    Args:
        x: The signals, of `n` samples each. A device, mirrored or host array, or another library's.
        taps: `k` taps. Their other axes, if any, are broadcast with those of `x`.
        mode: "full" for all `n + k - 1` results, "same" for the middle `n`, or "valid" for the `abs(n - k) + 1` that
            need no padding.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the inputs.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is complex if either input is, and single precision if both are.

    Raises:
        TypeError: An input has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `mode` is unknown, an input has no samples, the two do not broadcast, or `out` has the wrong shape.
    """
    return _convolve(x, taps, mode, False, out, stream)


def correlate(x: Input, taps: Input, mode: Mode = "full", *, out: Out = None, stream: AnyStream = None) -> DeviceArray:
    """Correlate each row of `x` with `taps`, as `scipy.signal.correlate` does along the last axis.

    Args:
        x: The signals, as for `convolve`.
        taps: The taps, as for `convolve`.
        mode: "full", "same" or "valid", as for `convolve`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the inputs.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is complex if either input is, and single precision if both are.

    Raises:
        TypeError: An input has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `mode` is unknown, an input has no samples, the two do not broadcast, or `out` has the wrong shape.
    """
    return _convolve(x, taps, mode, True, out, stream)


class _Convolution(NamedTuple):
    real: DType
    is_real: bool
    taps: int
    first: int
    """The result's first index in the full convolution."""
    shape: tuple[int, ...]
    """The result's."""
    length: int
    """That of the transforms."""
    in_blocks: bool


def _convolve(signals: Input, given: Input, mode: str, correlates: bool, to: Out, named: AnyStream) -> DeviceArray:
    def run(stream: StreamCore, out: DeviceArray | None, x: DeviceArray, taps: DeviceArray) -> DeviceArray:
        work = _describe(x, taps, mode)
        taps = taps[..., ::-1] if correlates else taps
        request = _build_response, False, work.real, work.is_real, work.length, correlates and is_complex(taps.dtype)
        return transform((_build, False, work), x, out, transform(request, taps, None, None, stream), stream)

    return with_device_arrays(run, to, [signals, given], named)


def _describe(x: DeviceArray, taps: DeviceArray, mode: str) -> _Convolution:
    real = np.promote_types(working_precision(x.dtype), working_precision(taps.dtype))
    if not (x.ndim and taps.ndim and x.shape[-1] and taps.shape[-1]):
        raise ValueError(f"a convolution needs a last axis with samples, got shapes {x.shape} and {taps.shape}")
    try:
        others = broadcast_shapes(x.shape[:-1], taps.shape[:-1])
    except ValueError:
        raise ValueError(f"taps of shape {taps.shape} do not broadcast with signals of shape {x.shape}") from None
    n, k = x.shape[-1], taps.shape[-1]
    spans = {"full": (0, n + k - 1), "same": ((k - 1) // 2, n), "valid": (min(n, k) - 1, abs(n - k) + 1)}
    if not isinstance(mode, str) or mode not in spans:
        raise ValueError(f'mode must be "full", "same" or "valid", got {mode!r}')
    (first, count), is_real = spans[mode], not (is_complex(x.dtype) or is_complex(taps.dtype))
    nbytes = math.prod(others) * count * real.itemsize * (1 if is_real else 2)
    block = rows.block_length(x.context.device, real, is_real, k, count, nbytes)
    return _Convolution(real, is_real, k, first, (*others, count), block or _fast_length(n + k - 1), block is not None)


def _fast_length(least: int) -> int:
    """Choose among few lengths, so that signals of nearly one length share their plans."""
    return min(odd << max(1, (math.ceil(least / odd) - 1).bit_length()) for odd in (1, 3, 5))


def _build_response(planner: Planner, real: DType, is_real: bool, length: int, conjugates: bool) -> Route:
    shape = (*planner.current.shape[:-1], length)
    forward = stage("r2c" if is_real else "c2c", False, [len(shape) - 1], shape, real)
    planner.set_result(*forward.target, real)
    if conjugates:
        planner.conjugate()
    planner.transform(forward)
    return planner.finish()


def _build(planner: Planner, work: _Convolution) -> Route:
    x, last = planner.current, len(work.shape) - 1
    forward = stage(
        "r2c" if work.is_real else "c2c", False, [len(x.shape) - 1], (*x.shape[:-1], work.length), work.real
    )
    back = stage("c2r" if work.is_real else "c2c", True, [last], (*work.shape[:-1], work.length), work.real)
    planner.set_result(work.shape, back.target[1], work.real, 1 / work.length)
    after = After(planner.factor, back)
    if work.in_blocks:
        planner.filter_in_blocks(forward, after, rows.Blocks(work.first - work.taps + 1, work.taps - 1))
    elif math.prod(work.shape):
        planner.transform(forward, after)
        planner.current = planner.current.skip(work.first)
    return planner.finish()
