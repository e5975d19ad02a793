"""The transforms of `scipy.fft` for signals with Hermitian symmetry, whose spectra are real."""

from operator import index

from cudrv.arrays.device_array import DeviceArray
from cudrv.fft.planning.dispatch import transform
from cudrv.fft.planning.stages import build_hermitian
from cudrv.fft.scipy_arguments import Integers, as_integers, one_length
from cudrv.fft.transforms import Input, Norm, Out
from cudrv.streams.stream import AnyStream


def hfft(
    x: Input,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the real spectrum of a signal of which `x` is one half, as `scipy.fft.hfft` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        n: The length of the result; by default `2 * (m - 1)` for `m` values.
        axis: The axis to transform.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: A length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    request = build_hermitian, False, "c2r", one_length(n), (index(axis),), norm
    return transform(request, x, out, None, stream)


def ihfft(
    x: Input,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the inverse of `hfft`, as `scipy.fft.ihfft` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        n: The length to which the axis is cut or zero-padded; by default its own.
        axis: The axis to transform.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array.

    Raises:
        TypeError: `x` is complex or has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: A length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    request = build_hermitian, False, "r2c", one_length(n), (index(axis),), norm
    return transform(request, x, out, None, stream)


def hfft2(
    x: Input,
    s: Integers = None,
    axes: Integers = (-2, -1),
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the real 2-D spectrum of a signal of which `x` is one half, as `scipy.fft.hfft2` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        s: The result's length along each of `axes`. By default the last is `2 * (m - 1)` for `m` values, and the others
            are those of `x`.
        axes: The axes to transform.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: A length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    request = build_hermitian, False, "c2r", as_integers(s, "s"), as_integers(axes, "axes"), norm
    return transform(request, x, out, None, stream)


def ihfft2(
    x: Input,
    s: Integers = None,
    axes: Integers = (-2, -1),
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the inverse of `hfft2`, as `scipy.fft.ihfft2` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        s: The length to which each of `axes` is cut or zero-padded; by default its own.
        axes: The axes to transform.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array.

    Raises:
        TypeError: `x` is complex or has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: A length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    request = build_hermitian, False, "r2c", as_integers(s, "s"), as_integers(axes, "axes"), norm
    return transform(request, x, out, None, stream)


def hfftn(
    x: Input,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the real N-D spectrum of a signal of which `x` is one half, as `scipy.fft.hfftn` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        s: The result's length along each of `axes`. By default the last is `2 * (m - 1)` for `m` values, and the others
            are those of `x`.
        axes: The axes to transform; by default the last `len(s)`, or all.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: A length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    request = build_hermitian, False, "c2r", as_integers(s, "s"), as_integers(axes, "axes"), norm
    return transform(request, x, out, None, stream)


def ihfftn(
    x: Input,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the inverse of `hfftn`, as `scipy.fft.ihfftn` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        s: The length to which each of `axes` is cut or zero-padded; by default its own.
        axes: The axes to transform; by default the last `len(s)`, or all.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array.

    Raises:
        TypeError: `x` is complex or has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: A length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    request = build_hermitian, False, "r2c", as_integers(s, "s"), as_integers(axes, "axes"), norm
    return transform(request, x, out, None, stream)
