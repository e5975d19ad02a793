"""The CUDA driver through `cuda.bindings`. Handles go in and come out as ints."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from cudrv.bindings import libraries
from cudrv.errors import DriverError, OutOfMemoryError, UnavailableError

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
DISABLE_TIMING = 2
# No valid handle points into the first page, and the driver would crash on one that did.
LOWEST_ADDRESS = 4096
NO_GPU = "No GPU is visible. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
DESTROYED = 709

_INVALID_VALUE, _OUT_OF_MEMORY, _NOT_INITIALIZED, _TOO_OLD, _NOT_READY = 1, 2, 3, 35, 600
_CAPTURE_ACTIVE = 1
# After one of these, the context is lost.
_STICKY = frozenset({214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911})
_FORKED = (
    "CUDA cannot be used in a process that was forked after its parent had started the driver. Start workers with "
    'the "spawn" or "forkserver" method, or fork before the first use of a GPU.'
)
_RESET = (
    "the context has been closed, or other code has reset or destroyed it, as cudaDeviceReset does. cudrv's arrays, "
    "streams and graphs there are gone. After a reset, call cudrv.context().close() to start afresh"
)
_ABI_VERSION = 12000
_UPDATE = "Update the NVIDIA driver, and reboot if it has just been updated."
_ADVICE = {
    _NOT_INITIALIZED: f"The NVIDIA driver did not start. {_FORKED}",
    34: "The libcuda that was found is the toolkit's stub. Take its folder off the library path.",
    _TOO_OLD: f"The NVIDIA driver is too old: cudrv needs release 525 or later. {_UPDATE}",
    100: NO_GPU,
    803: f"The NVIDIA driver's library and kernel module do not match. {_UPDATE}",
    804: f"This GPU does not support the forward-compatible driver. {_UPDATE}",
}

_Dims = tuple[int, int, int]

_forked = False
_explain_fault: Callable[[DriverError], DriverError] | None = None


@functools.cache
def _cuda() -> Any:
    """Return `cuda.bindings.driver`, initialised. A failure is not cached, so a later call tries again."""
    if _forked:
        raise UnavailableError(_FORKED)
    cuda = libraries.bindings("driver")
    try:
        (status,) = cuda.cuInit(0)
    except RuntimeError as error:
        # A driver from before CUDA 12 lacks the function by which the bindings find the others.
        if libraries.loaded_path("libcuda.so.1"):
            raise UnavailableError(_ADVICE[_TOO_OLD]) from error
        raise UnavailableError(
            "The NVIDIA driver (libcuda.so.1) was not found. Install it, or try a program with no GPU under "
            "`python -m cudrv.sim`."
        ) from error
    if status:
        raise UnavailableError(_ADVICE.get(status, f"The NVIDIA driver did not start: cuInit gave {status.name}."))
    return cuda


def is_started() -> bool:
    """Return True if any code in this process has initialised the driver. This does not initialise it."""
    if _forked or _cuda.cache_info().currsize:
        return True
    # Check this first to avoid importing the bindings, which takes longer than a hit in the disk cache.
    if not libraries.loaded_path("libcuda.so.1"):
        return False
    try:
        return bool(libraries.bindings("driver").cuCtxGetCurrent()[0] != _NOT_INITIALIZED)
    except RuntimeError:
        return False


def note_fork() -> bool:
    """Refuse all later calls in this forked child if cudrv had initialised the driver. Return True if it had."""
    global _forked
    _forked = _forked or _cuda.cache_info().currsize > 0
    _cuda.cache_clear()
    return _forked


def is_forked() -> bool:
    return _forked


def set_fault_explainer(explain: Callable[[DriverError], DriverError]) -> None:
    """Register `explain(error)`, which returns the exception to raise for an error that leaves the context unusable."""
    global _explain_fault
    _explain_fault = explain


def raise_status(call: str, code: int) -> NoReturn:
    """Raise the exception for a driver status. No other code makes that conversion."""
    # A variable for it here would make a cycle, which would keep the callers' frames and arrays until a collection.
    raise _error_of(call, code)


def _error_of(call: str, code: int) -> Exception:
    cuda = _cuda()
    if code == _OUT_OF_MEMORY:
        return OutOfMemoryError(f"{call} found no free memory")
    try:
        status = cuda.CUresult(code)
    except ValueError:
        return DriverError(call, "an unknown status", code)
    text = cuda.cuGetErrorString(status)[1] or b""
    error = DriverError(call, status.name, code, _RESET if code == DESTROYED else text.decode(errors="replace"))
    return _explain_fault(error) if _explain_fault and code in _STICKY else error


def _missing(name: str) -> UnavailableError:
    if (installed := installed_version()) and installed[0] < _ABI_VERSION // 1000:
        return UnavailableError(_ADVICE[_TOO_OLD])
    return UnavailableError(f"The NVIDIA driver has no {name}. {_UPDATE}")


def _results(name: str, *args: Any) -> list[Any]:
    try:
        status, *results = getattr(_cuda(), name)(*args)
    except RuntimeError as error:
        # That is how the bindings report a symbol that the driver lacks.
        if "not found" not in str(error):
            raise
        raise _missing(name) from error
    if status:
        raise_status(name, int(status))
    return list(results)


def call(name: str, *args: Any) -> None:
    """Make a checked call that has no result."""
    _results(name, *args)


def result(name: str, *args: Any) -> Any:
    """Make a checked call, and return its first result as the bindings give it."""
    return _results(name, *args)[0]


def query(name: str, *args: Any) -> int:
    """Make a checked call whose first result is a number or a handle."""
    return int(_results(name, *args)[0])


def function_address(name: str, version: int = _ABI_VERSION) -> int:
    """Return the address of a driver function, for compiled code. It takes stream 0 as the legacy stream."""
    try:
        status, address, _ = _cuda().cuGetProcAddress(name.encode(), version, 0)
    except RuntimeError as error:
        raise _missing(name) from error
    if status or not address:
        raise _missing(name)
    return int(address)


def call_as_in_cuda_12(name: str, *args: Any, version: int = _ABI_VERSION) -> None:
    """Make a checked call with ctypes arguments. cuda.bindings 13 asks for a later form, which old drivers lack."""
    _cuda()
    if status := _function(name, version)(*args):
        raise_status(name, status)


@functools.cache
def _function(name: str, version: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int)(function_address(name, version))


def pointer_type() -> type:
    """Return the class `CUdeviceptr`."""
    kind: type = _cuda().CUdeviceptr
    return kind


def version() -> tuple[int, int]:
    """Return the newest CUDA version that the driver supports."""
    return _split_version(query("cuDriverGetVersion"))


def installed_version() -> tuple[int, int] | None:
    """Return `version()` without initialising the driver, or None if there is no usable driver."""
    try:
        status, number = libraries.bindings("driver").cuDriverGetVersion()
    except RuntimeError:
        return None
    return None if status else _split_version(number)


def _split_version(number: int) -> tuple[int, int]:
    return number // 1000, number % 1000 // 10


def compute_capabilities() -> frozenset[tuple[int, int]]:
    """Return the compute capabilities of the visible GPUs."""
    return frozenset(
        (device_attribute(index, "compute_capability_major"), device_attribute(index, "compute_capability_minor"))
        for index in range(query("cuDeviceGetCount"))
    )


def device_name(index: int) -> str:
    name: bytes = _results("cuDeviceGetName", 256, index)[0]
    return name.split(b"\0")[0].decode(errors="replace").strip()


def device_attribute(index: int, name: str) -> int:
    """Return an attribute. `name` is a `CU_DEVICE_ATTRIBUTE_` constant, with or without that prefix, in any case."""
    prefix = "CU_DEVICE_ATTRIBUTE_"
    attribute = getattr(_cuda().CUdevice_attribute, prefix + str(name).upper().removeprefix(prefix), None)
    if attribute is None:
        raise ValueError(f"no device attribute is named {name!r}; names are like 'multiprocessor_count'")
    try:
        return query("cuDeviceGetAttribute", attribute, index)
    except DriverError as error:
        if error.code != _INVALID_VALUE:
            raise
        raise _missing(f"device attribute {name}") from error


def function_attribute(function: int, name: str) -> int:
    return query("cuFuncGetAttribute", _function_attribute(name), function)


def set_function_attribute(function: int, name: str, value: int) -> None:
    call("cuFuncSetAttribute", function, _function_attribute(name), value)


def _function_attribute(name: str) -> Any:
    return getattr(_cuda().CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name.upper()}")


def best_block_size(function: int, shared: int) -> int:
    """Return the block size that gives `function` the highest occupancy."""
    return int(_results("cuOccupancyMaxPotentialBlockSize", function, 0, shared, 0)[1])


def parameter_sizes(function: int) -> list[int]:
    sizes: list[int] = []
    while True:
        try:
            sizes.append(int(_results("cuFuncGetParamInfo", function, len(sizes))[1]))
        except DriverError as error:
            # The driver gives no count of parameters, so read until it refuses the index.
            if error.code != _INVALID_VALUE:
                raise
            return sizes


def largest_cluster(function: int, block: _Dims, shared: int) -> int:
    """Return the largest cluster, in blocks, that `function` can be launched with."""
    return query("cuOccupancyMaxPotentialClusterSize", function, _launch_config((1, 1, 1), block, shared))


def resident_clusters(function: int, block: _Dims, shared: int, cluster: _Dims) -> int:
    attribute, config = _cuda().CUlaunchAttribute(), _launch_config(cluster, block, shared)
    attribute.id = _cuda().CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    shape = attribute.value.clusterDim
    shape.x, shape.y, shape.z = cluster
    config.attrs, config.numAttrs = [attribute], 1
    return query("cuOccupancyMaxActiveClusters", function, config)


def _launch_config(grid: _Dims, block: _Dims, shared: int) -> Any:
    config = _cuda().CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = grid
    config.blockDimX, config.blockDimY, config.blockDimZ = block
    config.sharedMemBytes = shared
    return config


def module_variable(module: int, symbol: str) -> tuple[int, int]:
    """Return the address and the size in bytes of a module's variable."""
    address, nbytes = _results("cuModuleGetGlobal", module, symbol.encode())
    return int(address), int(nbytes)


def elapsed_ms(start: int, end: int) -> float:
    elapsed = ctypes.c_float()
    call_as_in_cuda_12("cuEventElapsedTime", ctypes.byref(elapsed), ctypes.c_void_p(start), ctypes.c_void_p(end))
    return elapsed.value


def free_memory() -> int:
    """Return the free bytes on the current context's device."""
    return query("cuMemGetInfo")


def create_pool(device: int) -> int:
    cuda = _cuda()
    properties = cuda.CUmemPoolProps()
    properties.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id = device
    return query("cuMemPoolCreate", properties)


def open_pool_to(pool: int, device: int) -> None:
    """Let kernels on another device read and write a pool's memory."""
    cuda = _cuda()
    access = cuda.CUmemAccessDesc()
    access.location.type, access.location.id = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, device
    access.flags = cuda.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    call("cuMemPoolSetAccess", pool, [access], 1)


def set_release_threshold(pool: int, nbytes: int) -> None:
    cuda = _cuda()
    attribute = cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    call("cuMemPoolSetAttribute", pool, attribute, cuda.cuuint64_t(nbytes))


class Pointer(NamedTuple):
    """What the driver knows of an address. A pool's memory has no context."""

    on_host: bool
    device: int
    context: int


def describe_pointer(address: int) -> Pointer | None:
    """Return an address's attributes, or None if it is pageable host memory or is not mapped."""
    cuda = _cuda()
    names = ("MEMORY_TYPE", "DEVICE_ORDINAL", "CONTEXT")
    attributes = [getattr(cuda.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}") for name in names]
    kind, device, context = map(int, _results("cuPointerGetAttributes", len(names), attributes, address)[0])
    return Pointer(kind == cuda.CUmemorytype.CU_MEMORYTYPE_HOST, device, context) if kind else None


def check_context() -> None:
    """Raise if the current context has had a fault. It does not wait."""
    (status,) = _cuda().cuStreamQuery(LEGACY_STREAM)
    if status not in (0, _NOT_READY):
        raise_status("cuStreamQuery", int(status))


def context_limit(name: str) -> Any:
    return getattr(_cuda().CUlimit, f"CU_LIMIT_{name.upper()}")


def is_primary_active(device: int) -> bool:
    return bool(_results("cuDevicePrimaryCtxGetState", device)[1])


def begin_capture(stream: int) -> None:
    """Begin a capture in relaxed mode, which restricts no thread and lets any thread end the capture."""
    call("cuStreamBeginCapture", stream, _cuda().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)


def is_capturing(stream: int) -> bool:
    return bool(query("cuStreamIsCapturing", stream))


def capture_info(stream: int) -> tuple[int, int] | None:
    """Return the id and graph of a stream's capture: (0, 0) if it is invalidated, and None if there is no capture."""
    status, number, graph = ctypes.c_int(), ctypes.c_uint64(), ctypes.c_uint64()
    results = map(ctypes.byref, (status, number, graph))
    call_as_in_cuda_12("cuStreamGetCaptureInfo", ctypes.c_void_p(stream), *results, None, None)
    if status.value == _CAPTURE_ACTIVE:
        return number.value, graph.value
    return (0, 0) if status else None


def call_when_destroyed(graph: int, function: int, argument: int) -> None:
    """Have the driver call a C function once a graph, its clones and its executables are destroyed and idle."""
    no_destructor_sync = move = 1
    watcher = query("cuUserObjectCreate", argument, _cuda().CUhostFn(function), 1, no_destructor_sync)
    try:
        call("cuGraphRetainUserObject", graph, watcher, 1, move)
    except DriverError:
        call("cuUserObjectRelease", watcher, 1)
        raise


def discard_capture(stream: int) -> bool:
    """End a capture and destroy its graph. Return True if it was valid and had nothing in it."""
    status, graph = _cuda().cuStreamEndCapture(stream)
    if status:
        return False
    try:
        return not _results("cuGraphGetNodes", graph)[1]
    finally:
        call("cuGraphDestroy", graph)
