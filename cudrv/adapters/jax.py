"""Kernels as functions of JAX's arrays, which XLA launches by its foreign function interface."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import cudrv
from cudrv.adapters import _xla, identity
from cudrv.adapters.nesting import replaced
from cudrv.arrays._array import ArrayCore, wrap
from cudrv.arrays.views import packed_strides
from cudrv.errors import ArgumentError, UnavailableError
from cudrv.kernels._array_arguments import Preparation
from cudrv.kernels._launch import Function
from cudrv.kernels._prepared_launch import PreparedLaunch
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.parameter_names import LAUNCH_OPTIONS
from cudrv.memory.reclaimers import Stage
from cudrv.ordering._access_log import AccessLog, ForeignStream
from cudrv.streams.context_barrier import whole_context
from cudrv.streams.stream import foreign_stream

__all__ = ["function"]

# By whether debug mode checks the launch.
_TARGETS = {False: "cudrv_launch", True: "cudrv_checked_launch"}
_OLDEST_INTERFACE, _NEWEST_INTERFACE = 1, 4
# Where the arrays seem to be while a launch is checked. It is aligned for any type.
_ANY_ADDRESS = 1 << 20

# XLA may run a program at any later time, so its kernels are never unloaded.
_loaded: dict[tuple[int, int], Function] = {}


def function(kernel: Kernel) -> Callable[..., tuple[Any, ...]]:
    """Make a function of JAX's arrays that launches a kernel, also under `jit`, `vmap`, `scan` and `custom_vjp`.

    It is called like the kernel, with no `stream`, `reads` or `writes`. Numbers are fixed when it is traced. Arrays
    are not changed: it returns a tuple with the new value of each that is not `const`, in the parameters' order. A
    `jax.ShapeDtypeStruct` in such an array's place is a pure output, which starts uninitialised.

    Args:
        kernel: A kernel, a template or a set of overloads.

    Returns:
        The function. It raises `ArgumentError` as a launch does, and `UnavailableError` if JAX has no CUDA device or
            its interface is not one that cudrv knows.
    """
    identity.digest(kernel)

    def call(*args: Any, **named: Any) -> tuple[Any, ...]:
        options = {name: named.pop(name) for name in LAUNCH_OPTIONS if name in named}
        if refused := [name for name in ("stream", "reads", "writes") if options.get(name) is not None]:
            raise ArgumentError(f"{kernel.name}: under JAX a launch takes no {refused[0]}=")
        return _call(kernel, list(args), named, options)

    call.__name__, call.__doc__ = kernel.name, kernel.__doc__
    return call


@dataclasses.dataclass
class _Arrays:
    """Device arrays with no memory that stand for JAX's, so that a launch can be checked and packed."""

    context: cudrv.Context
    originals: dict[int, tuple[ArrayCore, Any]] = dataclasses.field(default_factory=dict)

    def stand_in(self, value: Any) -> Any:
        if not isinstance(value, jax.Array | jax.ShapeDtypeStruct):
            return value
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            raise ArgumentError("a kernel cannot take JAX's typed random keys. Pass jax.random.key_data(key).")
        shape, dtype = tuple(value.shape), jax.dtypes.canonicalize_dtype(value.dtype)
        array = wrap(_ANY_ADDRESS, shape, packed_strides(shape, dtype.itemsize), dtype, self.context, AccessLog(), None)
        array._set_whole(array.ptr, array.ptr + array.nbytes)
        self.originals[id(array)] = array, value
        return array


def _call(kernel: Kernel, args: list[Any], named: dict[str, Any], options: dict[str, Any]) -> tuple[Any, ...]:
    devices = _devices()
    arrays = _Arrays(devices[0])
    args, named = replaced((args, named), arrays.stand_in)
    kernel = kernel.resolve(*args, **named)
    args = kernel._packer.names.bind(kernel._packer.display_name, args, named) if named else args
    options["stream"] = devices[0].default_stream
    preparation = Preparation()
    _pack(kernel, args, options, preparation)
    if any(id(array) not in arrays.originals for array, _ in preparation.found):
        raise ArgumentError(f"{kernel.name}: under JAX a pointer takes only JAX's arrays, and no list or texture")
    found = [(arrays.originals[id(array)][1], writes) for array, writes in preparation.found]
    if not any(writes for _, writes in found):
        raise ArgumentError(f"{kernel.name} writes no array, so JAX would drop the launch")
    if any(isinstance(value, jax.ShapeDtypeStruct) and not writes for value, writes in found):
        raise ArgumentError(f"{kernel.name}: a ShapeDtypeStruct is an output, and cannot be given to a const pointer")
    preparation.replace([array for array, _ in preparation.found], bytes, queues=False)  # type: ignore[arg-type]
    _pack(kernel, args, options, preparation)
    if preparation.launch is None:
        return tuple(_unwritten(value) for value, writes in found if writes)
    occupancy = preparation.launch.function.occupancy
    if occupancy.image.binary.may_write_variables(occupancy.symbol):
        raise ArgumentError(
            f"{kernel.name} may write a variable of its module, and JAX would move, merge or drop its launches with no "
            "regard to that. Keep that state in an array."
        )
    return _bind(_load(kernel, devices, preparation.launch.shared), preparation.launch, found)


def _pack(kernel: Kernel, args: list[Any], options: dict[str, Any], preparation: Preparation) -> None:
    try:
        kernel._launch_prepared(args, options, preparation)
    except ArgumentError as error:
        if not re.search(r"expected (a real|an integer|a bool|a complex).*, got a device array", str(error)):
            raise
        advice = "Under JAX a number is fixed when traced: pass a Python number, or take a const pointer."
        raise ArgumentError(f"{error}. {advice}") from None


def _unwritten(value: Any) -> Any:
    return jax.numpy.zeros(value.shape, value.dtype) if isinstance(value, jax.ShapeDtypeStruct) else value


def _bind(key: int, launch: PreparedLaunch, found: list[tuple[Any, bool]]) -> tuple[Any, ...]:
    """Make the call, with the description that `_xla.pyx` reads."""
    operands: list[Any] = []
    results: list[Any] = []
    pointers: list[int | None] = []
    aliases = {}
    places = [place for place in launch.places if isinstance(place.value, ArrayCore)]
    for place, (value, writes) in zip(places, found, strict=True):
        if place.value.size:
            pointers += [place.offset, writes, len(results if writes else operands), place.rule.alignment]
        if not isinstance(value, jax.ShapeDtypeStruct):
            if writes:
                aliases[len(operands)] = len(results)
            operands.append(value)
        if writes:
            results.append(jax.ShapeDtypeStruct(place.value.shape, place.value.dtype))
    counts = len(launch.offsets), len(pointers) // 4, launch.attribute_count, len(launch.values)
    words = [key, 0, *launch.grid, *launch.block, launch.shared, *counts, *launch.offsets, *pointers]
    described = np.concatenate(
        [np.array(words, np.uint64), np.frombuffer(launch.attributes + launch.values, np.uint64)]
    )
    if is_checked := launch.arrays is not None:
        digest = hashlib.blake2b(described.tobytes() + repr(launch.arrays).encode(), digest_size=8).digest()
        described[1] = checked_key = int.from_bytes(digest, "little")
        _xla.checked_launches[checked_key] = functools.partial(_launch_checked, key, launch)
    call = jax.ffi.ffi_call(_TARGETS[is_checked], results, input_output_aliases=aliases, vmap_method="sequential")
    return tuple(call(*operands, launch=described))


def _launch_checked(key: int, traced: PreparedLaunch, index: int, handle: int, values: bytes) -> None:
    """Launch with debug mode's checks, on XLA's thread and stream. `values` has the addresses of its buffers."""
    from cudrv.kernels.checked_launch import CheckedLaunch, launch_checked

    launch, bounds = traced.moved(_loaded[key, index], values), {}
    for offset, _, nbytes, *_ in launch.arrays or ():
        ptr = int.from_bytes(values[offset : offset + 8], "little")
        bounds[offset] = ptr, ptr + nbytes
    with cudrv.context(index) as context:
        checked = CheckedLaunch.of(launch)
        checked.move(values, bounds)
        launch_checked(launch, foreign_stream(handle, context), checked)


def _load(kernel: Kernel, devices: list[cudrv.Context], shared: int) -> int:
    """Load the kernel on each device, since the handler cannot. Return the key by which it finds the kernel."""
    key = int.from_bytes(identity.digest(kernel), "little")
    for context in devices:
        index = context.device.index
        if (key, index) not in _loaded:
            context.allocator._reclaimers.add(Stage.BEFORE_CLOSE, _refuse_close)
            function = _loaded[key, index] = kernel._function(context)
            _xla.add_function(key, index, context.handle, function.handle)
            if (image := function.occupancy.image).has_variables():
                # cudrv does not see XLA's launches, so its work on the variables follows and precedes all streams.
                image.accesses.wait()
                image.accesses.follow(ForeignStream(whole_context(context), True))
        _loaded[key, index].occupancy.fit(shared)
    return key


def _refuse_close() -> None:
    raise RuntimeError("a context cannot be closed once JAX has kernels there, since XLA may run them at any time")


def _devices() -> list[cudrv.Context]:
    return list(map(cudrv.context, _device_indices()))


@functools.cache
def _device_indices() -> list[int]:
    """Register the handlers, and return the indices of JAX's devices.

    That starts JAX first: a handler that XLA refuses while it starts would leave the process with no GPU.
    """
    minor = _interface_version()
    try:
        devices = jax.local_devices(backend="cuda")
    except RuntimeError as error:
        raise UnavailableError(f"JAX has no CUDA device: {error}") from None
    try:
        for is_checked, target in _TARGETS.items():
            capsule = jax.ffi.pycapsule(_xla.handler_address(minor, is_checked))
            jax.ffi.register_ffi_target(target, capsule, platform="CUDA")
    except RuntimeError as error:
        raise UnavailableError(f"JAX {jax.__version__} has refused cudrv's handler. Update cudrv. {error}") from None
    return [device.local_hardware_id for device in devices]


def _interface_version() -> int:
    """Return the minor version of XLA's interface to speak, from the header that jaxlib comes with."""
    try:
        header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    except (AttributeError, OSError):
        header = ""
    version = [int(number) for number in re.findall(r"#define XLA_FFI_API_M[AJINOR]+ (\d+)", header)]
    if len(version) != 2 or version[0] or version[1] < _OLDEST_INTERFACE or "DeviceOrdinal_Get" not in header:
        raise UnavailableError(f"cudrv does not know the foreign function interface of JAX {jax.__version__}.")
    return min(version[1], _NEWEST_INTERFACE)
