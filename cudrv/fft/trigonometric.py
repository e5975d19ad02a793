"""The cosine and sine transforms of `scipy.fft`. The two parts of complex numbers are transformed apart."""

from operator import index

from cudrv.arrays.device_array import DeviceArray
from cudrv.fft.planning.cosines import build_cosines
from cudrv.fft.planning.dispatch import transform
from cudrv.fft.scipy_arguments import Integers, as_integers, one_length
from cudrv.fft.transforms import Input, Norm, Out
from cudrv.streams.stream import AnyStream


def _run(
    function: str,
    inverse: bool,
    x: Input,
    type: int,
    s: tuple[int, ...] | None,
    axes: tuple[int, ...] | None,
    norm: Norm,
    orthogonalize: bool | None,
    out: Out,
    stream: AnyStream,
) -> DeviceArray:
    is_orthogonal = None if orthogonalize is None else bool(orthogonalize)
    request = build_cosines, False, function, inverse, index(type), s, axes, norm, is_orthogonal
    return transform(request, x, out, None, stream)


def dct(
    x: Input,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the discrete cosine transform, as `scipy.fft.dct` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        type: 1, 2, 3 or 4.
        n: The length to which the axis is cut or zero-padded; by default its own.
        axis: The axis to transform.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        orthogonalize: True to weight the ends so that the transform is orthogonal; by default, if `norm` is `"ortho"`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is real if `x` is.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `type`, a length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    return _run("cos", False, x, type, one_length(n), (index(axis),), norm, orthogonalize, out, stream)


def idct(
    x: Input,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the inverse of `dct`, as `scipy.fft.idct` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        type: 1, 2, 3 or 4.
        n: The length to which the axis is cut or zero-padded; by default its own.
        axis: The axis to transform.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        orthogonalize: True to weight the ends so that the transform is orthogonal; by default, if `norm` is `"ortho"`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is real if `x` is.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `type`, a length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    return _run("cos", True, x, type, one_length(n), (index(axis),), norm, orthogonalize, out, stream)


def dst(
    x: Input,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the discrete sine transform, as `scipy.fft.dst` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        type: 1, 2, 3 or 4.
        n: The length to which the axis is cut or zero-padded; by default its own.
        axis: The axis to transform.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        orthogonalize: True to weight the ends so that the transform is orthogonal; by default, if `norm` is `"ortho"`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is real if `x` is.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `type`, a length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    return _run("sin", False, x, type, one_length(n), (index(axis),), norm, orthogonalize, out, stream)


def idst(
    x: Input,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the inverse of `dst`, as `scipy.fft.idst` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        type: 1, 2, 3 or 4.
        n: The length to which the axis is cut or zero-padded; by default its own.
        axis: The axis to transform.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        orthogonalize: True to weight the ends so that the transform is orthogonal; by default, if `norm` is `"ortho"`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is real if `x` is.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `type`, a length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    return _run("sin", True, x, type, one_length(n), (index(axis),), norm, orthogonalize, out, stream)


def dctn(
    x: Input,
    type: int = 2,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the N-D discrete cosine transform, as `scipy.fft.dctn` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        type: 1, 2, 3 or 4.
        s: The length to which each of `axes` is cut or zero-padded; by default its own.
        axes: The axes to transform; by default the last `len(s)`, or all.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        orthogonalize: True to weight the ends so that the transform is orthogonal; by default, if `norm` is `"ortho"`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is real if `x` is.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `type`, a length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    return _run("cos", False, x, type, as_integers(s, "s"), as_integers(axes, "axes"), norm, orthogonalize, out, stream)


def idctn(
    x: Input,
    type: int = 2,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the inverse of `dctn`, as `scipy.fft.idctn` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        type: 1, 2, 3 or 4.
        s: The length to which each of `axes` is cut or zero-padded; by default its own.
        axes: The axes to transform; by default the last `len(s)`, or all.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        orthogonalize: True to weight the ends so that the transform is orthogonal; by default, if `norm` is `"ortho"`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is real if `x` is.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `type`, a length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    return _run("cos", True, x, type, as_integers(s, "s"), as_integers(axes, "axes"), norm, orthogonalize, out, stream)


def dstn(
    x: Input,
    type: int = 2,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the N-D discrete sine transform, as `scipy.fft.dstn` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        type: 1, 2, 3 or 4.
        s: The length to which each of `axes` is cut or zero-padded; by default its own.
        axes: The axes to transform; by default the last `len(s)`, or all.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        orthogonalize: True to weight the ends so that the transform is orthogonal; by default, if `norm` is `"ortho"`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is real if `x` is.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `type`, a length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    return _run("sin", False, x, type, as_integers(s, "s"), as_integers(axes, "axes"), norm, orthogonalize, out, stream)


def idstn(
    x: Input,
    type: int = 2,
    s: Integers = None,
    axes: Integers = None,
    norm: Norm = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
    *,
    out: Out = None,
    stream: AnyStream = None,
) -> DeviceArray:
    """Compute the inverse of `dstn`, as `scipy.fft.idstn` does.

    Args:
        x: A device, mirrored or host array, or another library's.
        type: 1, 2, 3 or 4.
        s: The length to which each of `axes` is cut or zero-padded; by default its own.
        axes: The axes to transform; by default the last `len(s)`, or all.
        norm: `"backward"` (the default), `"ortho"` or `"forward"`, as in SciPy.
        overwrite_x: Ignored: the input is never changed.
        workers: Ignored.
        orthogonalize: True to weight the ends so that the transform is orthogonal; by default, if `norm` is `"ortho"`.
        out: A device or mirrored array of exactly the result's shape and dtype. It may overlap the input.
        stream: The stream to queue the work on; by default the selected one.

    Returns:
        `out`, or a new C-contiguous device array. It is real if `x` is.

    Raises:
        TypeError: `x` has an unsupported dtype, or `out` has the wrong dtype.
        ValueError: `type`, a length, an axis or `norm` is invalid, or `out` has the wrong shape or is read-only.
    """
    return _run("sin", True, x, type, as_integers(s, "s"), as_integers(axes, "axes"), norm, orthogonalize, out, stream)
