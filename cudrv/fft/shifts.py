"""The frequencies of a transform's bins, and moving the zero frequency to the middle."""

import itertools
import numbers
import operator
from typing import SupportsIndex

from numpy.lib.array_utils import normalize_axis_index

from cudrv.arrays._array import empty
from cudrv.arrays.device_array import DeviceArray
from cudrv.copies import strided
from cudrv.fft.planning.dispatch import with_device_arrays
from cudrv.fft.scipy_arguments import Integers, as_integers
from cudrv.fft.transforms import Input
from cudrv.kernels.module import bundled_module
from cudrv.streams._selection import StreamCore
from cudrv.streams.stream import AnyStream


def fftshift(x: Input, axes: Integers = None, *, stream: AnyStream = None) -> DeviceArray:
    """Move the zero frequency to the middle, as `numpy.fft.fftshift` does.

    Args:
        x: A device, mirrored or host array, or another library's, of any dtype.
        axes: The axes to shift; by default all.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        A new C-contiguous device array.

    Raises:
        ValueError: An axis is out of range.
    """
    return _rolled(x, as_integers(axes, "axes"), 1, stream)


def ifftshift(x: Input, axes: Integers = None, *, stream: AnyStream = None) -> DeviceArray:
    """Undo `fftshift`, as `numpy.fft.ifftshift` does. The two differ for an odd length.

    Args:
        x: A device, mirrored or host array, or another library's, of any dtype.
        axes: The axes to shift; by default all.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        A new C-contiguous device array.

    Raises:
        ValueError: An axis is out of range.
    """
    return _rolled(x, as_integers(axes, "axes"), -1, stream)


def _rolled(given: Input, axes: tuple[int, ...] | None, sign: int, named: AnyStream) -> DeviceArray:
    def run(stream: StreamCore, _: None, x: DeviceArray) -> DeviceArray:
        listed = range(x.ndim) if axes is None else [normalize_axis_index(axis, x.ndim) for axis in axes]
        result, pieces = empty(x.shape, x.dtype, stream=stream), []
        for axis, extent in enumerate(x.shape):
            shift = listed.count(axis) * sign * (extent // 2) % max(extent, 1)
            halves = (slice(shift, None), slice(extent - shift)), (slice(shift), slice(extent - shift, None))
            pieces.append(halves[: 1 + bool(shift)])
        for corner in itertools.product(*pieces):
            strided.copy(result[tuple(to for to, _ in corner)], x[tuple(of for _, of in corner)], stream)
        return result

    return with_device_arrays(run, None, [given], named)


def fftfreq(n: SupportsIndex, d: float = 1.0, *, stream: AnyStream = None) -> DeviceArray:
    """Compute the frequency of each bin of `fft`, as `numpy.fft.fftfreq` does.

    Args:
        n: The length of the transform.
        d: The spacing of the samples.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        A new device array of `n` float64 values.

    Raises:
        ValueError: `n` is not a positive integer.
        ZeroDivisionError: `d` is zero.
    """
    length = _checked_length(n)
    return _frequencies(length, (length + 1) // 2, length, d, stream)


def rfftfreq(n: SupportsIndex, d: float = 1.0, *, stream: AnyStream = None) -> DeviceArray:
    """Compute the frequency of each bin of `rfft`, as `numpy.fft.rfftfreq` does.

    Args:
        n: The length of the real signal.
        d: The spacing of the samples.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        A new device array of `n // 2 + 1` float64 values.

    Raises:
        ValueError: `n` is not a positive integer.
        ZeroDivisionError: `d` is zero.
    """
    length = _checked_length(n)
    return _frequencies(length // 2 + 1, length, length, d, stream)


def _checked_length(n: SupportsIndex) -> int:
    if not isinstance(n, numbers.Integral) or operator.index(n) < 1:
        raise ValueError(f"n must be a positive integer, got {n!r}")
    return operator.index(n)


def _frequencies(count: int, first_negative: int, n: int, d: float, stream: AnyStream) -> DeviceArray:
    spacing, out = 1 / (n * float(d)), empty(count, "f8", stream=stream)
    kernel = bundled_module("fft_signals.cu").kernel("frequencies")
    kernel(out, count, first_negative, n, spacing, threads=count, stream=stream)
    return out
