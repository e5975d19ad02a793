"""cuFFT through ctypes."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import POINTER, byref, c_int, c_longlong, c_size_t, c_void_p
from typing import Any, NoReturn

from cudrv._api import libraries
from cudrv.errors import CufftError, UnavailableError

# cuFFT 11 and 12 each lack some of these, but no number has changed its meaning.
STATUS_NAMES = {
    0: "CUFFT_SUCCESS",
    1: "CUFFT_INVALID_PLAN",
    2: "CUFFT_ALLOC_FAILED",
    3: "CUFFT_INVALID_TYPE",
    4: "CUFFT_INVALID_VALUE",
    5: "CUFFT_INTERNAL_ERROR",
    6: "CUFFT_EXEC_FAILED",
    7: "CUFFT_SETUP_FAILED",
    8: "CUFFT_INVALID_SIZE",
    9: "CUFFT_UNALIGNED_DATA",
    10: "CUFFT_INCOMPLETE_PARAMETER_LIST",
    11: "CUFFT_INVALID_DEVICE",
    12: "CUFFT_PARSE_ERROR",
    13: "CUFFT_NO_WORKSPACE",
    14: "CUFFT_NOT_IMPLEMENTED",
    15: "CUFFT_LICENSE_ERROR",
    16: "CUFFT_NOT_SUPPORTED",
    17: "CUFFT_MISSING_DEPENDENCY",
    18: "CUFFT_NVRTC_FAILURE",
    19: "CUFFT_NVJITLINK_FAILURE",
    20: "CUFFT_NVSHMEM_FAILURE",
}

# Embedding, stride, distance and cudaDataType of one side of a transform.
_SIDE = (POINTER(c_longlong), c_longlong, c_longlong, c_int)
SYMBOLS: dict[str, tuple[Any, ...]] = {
    "cufftGetVersion": (POINTER(c_int),),
    "cufftCreate": (POINTER(c_int),),
    "cufftDestroy": (c_int,),
    "cufftSetAutoAllocation": (c_int, c_int),
    "cufftXtMakePlanMany": (c_int, c_int, POINTER(c_longlong), *_SIDE, *_SIDE, c_longlong, POINTER(c_size_t), c_int),
    "cufftSetStream": (c_int, c_void_p),
    "cufftSetWorkArea": (c_int, c_void_p),
    "cufftXtExec": (c_int, c_void_p, c_void_p, c_int),
}

_DATA_TYPES = {"float32": 0, "float64": 1, "complex64": 4, "complex128": 5}


@functools.cache
def path() -> str:
    """Load cuFFT and return its path."""
    return libraries.load("cufft")


def resolve(library_path: str) -> dict[str, Any]:
    """Every function of `SYMBOLS` from one library, typed."""
    library = ctypes.CDLL(library_path)
    if missing := [name for name in SYMBOLS if not hasattr(library, name)]:
        raise UnavailableError(f"cuFFT ({library_path}) has no {', '.join(missing)}. {libraries.INSTALL}.")
    functions = {name: getattr(library, name) for name in SYMBOLS}
    for name, function in functions.items():
        function.argtypes, function.restype = SYMBOLS[name], c_int
    return functions


@functools.cache
def _functions() -> dict[str, Any]:
    return resolve(path())


def raise_status(call: str, code: int) -> NoReturn:
    """The one place where a cuFFT status becomes an exception."""
    raise CufftError(call, STATUS_NAMES.get(code, "an unknown status"), code)


def _call(name: str, *args: Any) -> None:
    if status := _functions()[name](*args):
        raise_status(name, status)


def function_address(name: str) -> int:
    """The address of a cuFFT function, for compiled code."""
    return ctypes.cast(_functions()[name], c_void_p).value or 0


def version() -> tuple[int, int, int]:
    number = c_int()
    _call("cufftGetVersion", byref(number))
    return number.value // 1000, number.value % 1000 // 100, number.value % 100


def create() -> int:
    handle = c_int()
    _call("cufftCreate", byref(handle))
    return handle.value


def destroy(handle: int) -> None:
    _call("cufftDestroy", handle)


def make_plan(handle: int, lengths: Sequence[int], batch: int, source: str, target: str) -> int:
    """Plan packed transforms between two dtypes, with no work area of cuFFT's own. Returns the work area's size."""
    # ctypes would wrap a larger number without a word.
    if not all(0 < size < 2**63 for size in (*lengths, batch)):
        raise ValueError(f"cuFFT cannot plan {batch} transforms of size {tuple(lengths)}")
    execution = source if source.startswith("complex") else target
    work_bytes = c_size_t()
    _call("cufftSetAutoAllocation", handle, 0)
    _call(
        "cufftXtMakePlanMany",
        handle,
        len(lengths),
        (c_longlong * len(lengths))(*lengths),
        *(None, 1, 0, _DATA_TYPES[source]),
        *(None, 1, 0, _DATA_TYPES[target]),
        batch,
        byref(work_bytes),
        _DATA_TYPES[execution],
    )
    return work_bytes.value
