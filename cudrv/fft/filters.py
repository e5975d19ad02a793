"""Filtering in the frequency domain."""

from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import broadcast_shapes
from cudrv.fft.dtypes import is_complex, working_precision
from cudrv.fft.operands import After, stage
from cudrv.fft.planning._route import Route
from cudrv.fft.planning.dispatch import transform
from cudrv.fft.planning.planner import Planner
from cudrv.fft.planning.stages import check_length
from cudrv.fft.transforms import Input, Out
from cudrv.streams.stream import AnyStream


def apply_filter(
    x: Input, response: Input, *, out: Out = None, stream: AnyStream = None, fuse: bool = False
) -> DeviceArray:
    """Compute `ifft(fft(x) * response)` along the last axis, in the precision of `x`.

    Args:
        x: The signals. A device, mirrored or host array, or another library's.
        response: The frequency response: `n` bins for a complex `x` of `n` points, and `n // 2 + 1` for a real one. Its
            other axes are broadcast with those of `x`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.
        fuse: Where cuFFT does the transforms, multiply inside its kernel, if all rows share one response.

    Returns:
        `out`, or a new C-contiguous device array. It is real if `x` is.

    Raises:
        TypeError: An input has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `response` has the wrong number of bins or does not broadcast, or `out` has the wrong shape.
    """
    return transform((_build, fuse), x, out, response, stream)


def _build(planner: Planner) -> Route:
    x, response = planner.current, planner.factor
    if response is None:
        raise TypeError("response must be an array, got None")
    real, last = working_precision(x.dtype), len(x.shape) - 1
    working_precision(response.dtype)
    if not x.shape:
        raise ValueError("a 0-d array has no axis to filter")
    length = check_length(x.shape[-1])
    forward = stage("c2c" if is_complex(x.dtype) else "r2c", False, [last], x.shape, real)
    spectra = forward.target[0]
    if response.shape[-1:] != spectra[-1:]:
        kind = "complex" if is_complex(x.dtype) else "real"
        raise ValueError(f"{length} {kind} points need a response of {spectra[-1]} bins, got shape {response.shape}")
    try:
        rows = broadcast_shapes(x.shape[:-1], response.shape[:-1])
    except ValueError:
        raise ValueError(f"a response of shape {response.shape} does not broadcast with spectra of {spectra}") from None
    back = stage("c2c" if is_complex(x.dtype) else "c2r", True, [len(rows)], (*rows, length), real)
    planner.set_result(*back.target, real, 1 / length)
    planner.transform(forward, After(response, back))
    return planner.finish()
