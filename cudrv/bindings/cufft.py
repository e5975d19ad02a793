"""cuFFT through ctypes."""

import ctypes
import functools
from ctypes import POINTER, byref, c_char_p, c_int, c_longlong, c_size_t, c_void_p
from typing import Any, NamedTuple, NoReturn

from cudrv.bindings import installations, toolkit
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

_DATA_TYPES = {
    "float16": 2,
    "bfloat16": 14,
    "float32": 0,
    "float64": 1,
    "complex float16": 6,
    "complex bfloat16": 15,
    "complex64": 4,
    "complex128": 5,
}
# In the order of cufftXtCallbackType, which lists the loads and then the stores.
_CALLBACK_TYPES = ("complex64", "complex128", "float32", "float64")


class Side(NamedTuple):
    """The advanced layout of a plan's input or output, in elements."""

    embedding: tuple[int, ...]
    stride: int
    distance: int


_PACKED = Side((), 1, 0)


class Request(NamedTuple):
    """The arguments of `cufftXtMakePlanMany`. The types are values of `cudaDataType`."""

    lengths: tuple[int, ...]
    batch: int
    sides: tuple[Side, Side]
    source_type: int
    target_type: int
    execution_type: int


def path() -> str:
    """Load cuFFT and return its path."""
    return toolkit.load(installations.CUFFT)


def resolve(library_path: str) -> dict[str, Any]:
    """Load every function of `SYMBOLS` from one library, and set its argument types."""
    library = ctypes.CDLL(library_path)
    if missing := [name for name in SYMBOLS if not hasattr(library, name)]:
        raise UnavailableError(f"cuFFT ({library_path}) has no {', '.join(missing)}. {toolkit.advice(newer=True)}")
    functions = {name: getattr(library, name) for name in SYMBOLS}
    for name, function in functions.items():
        function.argtypes, function.restype = SYMBOLS[name], c_int
    return functions


@functools.cache
def _functions() -> dict[str, Any]:
    return resolve(path())


def raise_status(call: str, code: int) -> NoReturn:
    """Raise the exception for a cuFFT status. No other code makes that conversion."""
    raise CufftError(call, STATUS_NAMES.get(code, "an unknown status"), code)


def _call(name: str, *args: Any) -> None:
    if status := _functions()[name](*args):
        raise_status(name, status)


def function_address(name: str) -> int:
    """Return the address of a cuFFT function, for compiled code."""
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


def callback_setter(library_path: str) -> Any:
    """Return `cufftXtSetJITCallback` with its argument types set.

    cuFFT 11 has an older signature under that name, and exports this one under a versioned name.
    """
    library = ctypes.CDLL(library_path)
    for name in ("__cufftXtSetJITCallback_12_7", "cufftXtSetJITCallback"):
        if function := getattr(library, name, None):
            function.argtypes, function.restype = (c_int, c_char_p, c_char_p, c_size_t, c_int, POINTER(c_void_p)), c_int
            return function
    raise UnavailableError(f"cuFFT ({library_path}) has no cufftXtSetJITCallback. {toolkit.advice(newer=True)}")


def set_callback(handle: int, code: bytes, symbol: str, dtype: str, stores: bool, address: int) -> object:
    """Attach an LTO-IR callback to a plan before it is made. Keep the result alive: cuFFT holds pointers into it."""
    name, caller_info = symbol.encode(), c_void_p(address)
    kind = _CALLBACK_TYPES.index(dtype) + stores * len(_CALLBACK_TYPES)
    if status := callback_setter(path())(handle, name, code, len(code), kind, byref(caller_info)):
        raise_status("cufftXtSetJITCallback", status)
    return name, code, caller_info


def request(
    lengths: tuple[int, ...], batch: int, source: str, target: str, sides: tuple[Side, Side] | None = None
) -> Request:
    """Describe a batch of transforms from dtype `source` to `target`. Without `sides`, both layouts are packed."""
    if not all(0 < size < 2**63 for size in (*lengths, batch)):
        raise ValueError(f"cuFFT cannot plan {batch} transforms of size {lengths}")
    execution = source if source.startswith("complex") else target
    types = (_DATA_TYPES[dtype] for dtype in (source, target, execution))
    return Request(lengths, batch, sides or (_PACKED, _PACKED), *types)


def forgo_work_area(handle: int) -> None:
    """Stop a plan from allocating its own work area. Call it before the plan is made."""
    _call("cufftSetAutoAllocation", handle, 0)
