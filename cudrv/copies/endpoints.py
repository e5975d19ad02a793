"""Checking and converting the source and the destination of a copy."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cudrv.arrays._array import ArrayCore, MirrorCore
from cudrv.arrays.masks import refuse_masked
from cudrv.arrays.pinned_array import plain
from cudrv.interop.imports import refusals
from cudrv.interop.protocols import read_host
from cudrv.memory._host_memory import await_host

HostArray = NDArray[Any]
Endpoint = ArrayCore | HostArray


def in_native_order(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return `dtype` in native byte order, which is the GPU's."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def as_host(values: ArrayLike) -> HostArray:
    """Return `values` as a plain NumPy array, without a copy where possible, once the GPU has written it."""
    refuse_masked(values)
    _await_all(values)
    host = np.asarray(memoryview(values) if isinstance(values, bytes) else plain(values))
    await_host(host, False)
    return host


def _await_all(values: object) -> None:
    """NumPy copies the arrays in a list without asking them."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], list | tuple | np.ndarray):
        for item in values:
            refuse_masked(item)
            await_host(item, False)
            _await_all(item)


def as_endpoint(name: str, given: Any) -> Any:
    """Return the argument `name` of a copy as a device, mirrored or plain NumPy array."""
    if isinstance(given, ArrayCore | MirrorCore):
        return given
    refuse_masked(given)
    if isinstance(given, np.ndarray) or (isinstance(given, np.generic) and name == "src"):
        return np.asarray(plain(given))
    with contextlib.suppress(TypeError, BufferError):
        return np.asarray(memoryview(given))
    with refusals(given):
        host = read_host(given)
    if host is None:
        raise TypeError(
            f"{name} must be a device, mirrored or NumPy array, or a buffer such as bytes, got {type(given).__name__}"
        )
    return host


def check_match(dst: Any, src: Any) -> None:
    if dst.shape != src.shape:
        raise ValueError(f"cannot copy shape {src.shape} into shape {dst.shape}")
    if in_native_order(dst.dtype) != in_native_order(src.dtype):
        raise TypeError(f"cannot copy {src.dtype} into {dst.dtype}: a copy does not convert")
    if (isinstance(dst, ArrayCore) and dst.readonly) or (isinstance(dst, np.ndarray) and not dst.flags.writeable):
        raise ValueError(f"cannot copy into a read-only array{getattr(dst, '_why_read_only', '')}")
