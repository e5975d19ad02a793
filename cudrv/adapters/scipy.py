"""A backend for `scipy.fft`: `with scipy.fft.set_backend(cudrv.adapters.scipy.backend): ...`."""

import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import cudrv
from cudrv.fft.planning.stages import scipy_axes
from cudrv.fft.scipy_arguments import as_integers
from cudrv.interop.imports import import_array

__all__ = ["backend"]

_NAMES = [f"{prefix}{kind}fft{rank}" for prefix in ("", "i") for kind in ("", "r", "h") for rank in ("", "2", "n")]
_NAMES += [f"{prefix}{kind}{rank}" for prefix in ("", "i") for kind in ("dct", "dst") for rank in ("", "n")]


class _Backend:
    __ua_domain__ = "numpy.scipy.fft"

    def __ua_function__(self, method: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if method.__name__ not in _NAMES:
            return NotImplemented
        bound = inspect.signature(method).bind(*args, **kwargs)
        bound.apply_defaults()
        given = dict(bound.arguments)
        _check_workers(given.pop("workers"))
        x, _ = given.pop("x"), given.pop("overwrite_x")
        is_on_gpu = isinstance(x, cudrv.Mirrored) or isinstance(import_array(x), cudrv.DeviceArray)
        values = x if is_on_gpu else _on_host(x)
        if given.pop("plan", None) is not None or (not is_on_gpu and values.dtype in (np.longdouble, np.clongdouble)):
            return NotImplemented
        if "fft" in method.__name__ and "h" not in method.__name__ and "s" in given:
            given |= _numpys_axes(tuple(values.shape), given["s"], given["axes"], method.__name__)
        return _like(x, is_on_gpu, getattr(cudrv.fft, method.__name__)(values, **given))

    def __repr__(self) -> str:
        return "<cudrv's backend for scipy.fft>"


backend = _Backend()
"""Computes the transforms of `scipy.fft` on the GPU, and gives back the caller's kind of array.

It passes on to SciPy's own backend the Hankel transform, long doubles, and calls with a `plan`.
"""


def _check_workers(workers: int | None) -> None:
    if workers is not None and (workers == 0 or workers < -(os.cpu_count() or 1)):
        raise ValueError(f"workers must not be zero, or count back past the number of CPUs, got {workers}")


def _on_host(x: Any) -> np.ndarray[Any, Any]:
    host = np.asarray(x)
    return host.astype(np.float64) if host.dtype.kind == "O" else host


def _numpys_axes(shape: tuple[int, ...], s: Any, axes: Any, name: str) -> dict[str, Any]:
    """SciPy takes lone integers, and refuses repeated axes."""
    lengths = scipy_axes(shape, as_integers(s, "s"), as_integers(axes, "axes"))
    if not lengths and "rfft" in name:
        raise ValueError("a real transform needs at least one axis")
    return {"s": None if s is None else list(lengths.values()), "axes": list(lengths)}


def _like(x: Any, is_on_gpu: bool, result: cudrv.DeviceArray) -> Any:
    """Return the result as an array of the library of `x`, in the same kind of memory."""
    if isinstance(x, cudrv.Mirrored):
        mirror = cudrv.Mirrored(np.empty(result.shape, result.dtype))
        cudrv.memcpy_async(mirror, result)
        return mirror
    packages = {base.__module__.partition(".")[0] for base in type(x).__mro__}
    # These two have no __array_namespace__.
    library = next((sys.modules[name] for name in ("torch", "cupy") if name in packages), None)
    if library is None and hasattr(x, "__array_namespace__"):
        library = x.__array_namespace__()
    if is_on_gpu:
        return result if library is None else library.from_dlpack(result)
    return (library or np).asarray(result.to_host())
