"""Reading another library's array by DLPack or `__cuda_array_interface__`."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype

from cudrv.arrays._array import checked_shape
from cudrv.arrays._dtype import dtype_info_of
from cudrv.arrays.views import Dims, packed_strides
from cudrv.bindings import driver
from cudrv.bindings._driver_table import CurrentContext
from cudrv.bindings.dlpack import CPU, CUDA, CUDA_HOST, CUDA_MANAGED
from cudrv.devices.handles import ContextHandle, checked_stream_handle
from cudrv.interop._dlpack import ManagedTensor, take_capsule
from cudrv.interop._foreign_array import ArrayLibrary, library_of, says_readonly
from cudrv.interop.libraries.classify import speaks_dlpack
from cudrv.interop.storage import Storage
from cudrv.streams._selection import (
    ContextCore,
    StreamCore,
    hosts_context,
    resolve_context,
    selected_context,
    stream_in,
)
from cudrv.streams.stream import foreign_stream, outside

_VERSION = (1, 3)
_TRACING_ADVICE = "make the kernel an operator with cudrv.adapters.torch.op"


class Memory(NamedTuple):
    """An array's layout, with what keeps it alive."""

    ptr: int
    shape: Dims
    strides: Dims
    dtype: np.dtype[Any]
    readonly: bool
    owner: object
    storage: Storage | None = None

    @classmethod
    def of(cls, managed_tensor: ManagedTensor, library: ArrayLibrary | None, value: Any = None) -> "Memory":
        """Describe a DLPack tensor, which `library` has made of `value`."""
        ptr, shape, strides, dtype = managed_tensor.layout()
        if not ptr and all(shape):
            raise TypeError("it has no memory of its own")
        if library is not None and library.rounds_strides:
            strides = tuple(value.strides)
        readonly = managed_tensor.readonly or says_readonly(value) or (library is not None and library.immutable)
        strides = strides or packed_strides(shape, dtype.itemsize)
        storage = storage_of(value, library)
        if not ptr and storage is not None:
            ptr = storage.address_of_empty()
        return cls(ptr, shape, strides, dtype, readonly, managed_tensor, storage)

    def span(self) -> tuple[int, int]:
        """Return the address of the first byte, and of the one after the last."""
        if not all(self.shape):
            return 0, 0
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        before, after = sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0)
        return self.ptr + before, self.ptr + after + self.dtype.itemsize


def storage_of(value: object, library: ArrayLibrary | None) -> Storage | None:
    return None if library is None or library.storage_of is None else library.storage_of(value)


class ForeignArray(NamedTuple):
    """Another library's device memory.

    Its values are ready in the order of the stream `ready`, and its library may go on using it on the stream `busy`.
    """

    memory: Memory
    context: ContextCore
    ready: StreamCore | None = None
    busy: StreamCore | None = None


def read_device(value: Any, stream: StreamCore | None) -> ForeignArray | None:
    """Describe a device array, or return None if `value` is not on a GPU. `stream` is the likely stream of its use."""
    library = library_of(value)
    if library is not None and library.can_take:
        _refuse_traced(value, library)
        managed_tensor = library.take(value)
        if managed_tensor.device[0] not in (CUDA, CUDA_MANAGED):
            return None
        return ForeignArray(Memory.of(managed_tensor, library, value), libraries_context(managed_tensor.device[1]))
    if library is None or not speaks_dlpack(type(value)):
        return _read_interface(value)
    try:
        kind, index = value.__dlpack_device__()
    except Exception:
        # Such as an array with nulls, or one that is spread over several devices. NumPy may still read it.
        return None
    if kind not in (CUDA, CUDA_MANAGED):
        return None
    if not library.has_streams:
        context = context_on(int(index), stream)
        ready = outside(stream if stream is not None and stream.context is context else stream_in(context, None))
        memory = Memory.of(_take(value, stream=ready._timeline.expose()), library)
        _require_known(memory)
        # DLPack does not say where the producer will queue its later work. CUDA's default stream is the likeliest.
        return ForeignArray(memory, context, ready, None if memory.readonly else context.default_stream)
    try:
        managed_tensor = _take(value, stream=-1)
    except (BufferError, ValueError):
        # DLPack has no structured dtypes, but the CUDA Array Interface does.
        if not hasattr(type(value), "__cuda_array_interface__"):
            raise
        return ForeignArray(_memory_of(value, value.__cuda_array_interface__), libraries_context(int(index)))
    return ForeignArray(Memory.of(managed_tensor, library, value), libraries_context(int(index)))


def libraries_context(index: int) -> ContextCore:
    """Return the context in which the CUDA runtime, and so PyTorch and CuPy, now works on a device."""
    context = hosts_context()
    return context if context is not None and context.device.index == index else resolve_context(index)


def read_capsule(capsule: object) -> ForeignArray | None:
    """Describe the array in a DLPack capsule. A capsule names no stream, so the default stream is assumed."""
    managed_tensor = take_capsule(capsule)
    if managed_tensor.device[0] not in (CUDA, CUDA_MANAGED):
        return None
    context, memory = context_on(managed_tensor.device[1], None), Memory.of(managed_tensor, None)
    _require_known(memory)
    return ForeignArray(memory, context, busy=context.default_stream)


def _take(value: Any, **keywords: object) -> ManagedTensor:
    try:
        capsule = value.__dlpack__(max_version=_VERSION, **keywords)
    except TypeError:
        # A producer from before version 1.
        capsule = value.__dlpack__(**keywords)
    return take_capsule(capsule)


def _memory_of(value: object, interface: dict[str, Any]) -> Memory:
    if missing := [key for key in ("shape", "typestr", "data") if key not in interface]:
        raise TypeError(f"its __cuda_array_interface__ has no {' or '.join(missing)}")
    if interface.get("mask") is not None:
        raise TypeError("it has a mask, which cudrv would ignore")
    dtype, fields = np.dtype(interface["typestr"]), interface.get("descr") or ()
    if dtype.kind == "V" and any(field[0] for field in fields):
        dtype = descr_to_dtype(list(fields))
    shape, dtype = checked_shape(interface["shape"]), dtype_info_of(dtype).dtype
    strides = tuple(interface.get("strides") or packed_strides(shape, dtype.itemsize))
    if len(strides) != len(shape):
        raise TypeError(f"its __cuda_array_interface__ has strides {strides} for shape {shape}")
    ptr, readonly = interface["data"]
    return Memory(ptr or 0, shape, strides, dtype, bool(readonly), value)


def _read_interface(value: Any) -> ForeignArray | None:
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is None:
        return None
    memory, context = locate(_memory_of(value, interface))
    # Before version 3 it named no stream, and work was on the default one.
    handle = interface.get("stream", driver.LEGACY_STREAM if interface.get("version", 0) < 3 else None)
    if handle == 0:
        raise TypeError("its __cuda_array_interface__ names stream 0, which the protocol forbids as ambiguous")
    if handle is None:
        return ForeignArray(memory, context)
    return ForeignArray(memory, context, busy=foreign_stream(checked_stream_handle(handle), context))


def context_on(index: int, stream: StreamCore | None) -> ContextCore:
    """Choose a context for memory on device `index`.

    That is the context of `stream`, or else the selected one, if it is on that device; otherwise the one that
    other libraries use.
    """
    context = selected_context() if stream is None else stream.context
    return context if context is not None and context.device.index == index else libraries_context(index)


def locate(memory: Memory) -> tuple[Memory, ContextCore]:
    """Return the memory with the address that kernels use for it, and its context.

    Raise ValueError unless the driver knows both its first and its last byte.
    """
    first = _require_known(memory)
    if first is None:
        return memory, resolve_context(None)
    if first.on_host:
        context = resolve_context(None)
        with CurrentContext(context._raw):
            return memory._replace(ptr=driver.query("cuMemHostGetDevicePointer", memory.ptr, 0)), context
    return memory, resolve_context(ContextHandle(first.context)) if first.context else context_on(first.device, None)


def _require_known(memory: Memory) -> driver.Pointer | None:
    """Return the attributes of the first byte, or None if there is none."""
    start, end = memory.span()
    first = driver.describe_pointer(start) if 0 < start < end <= 2**64 else None
    if start != end and (first is None or driver.describe_pointer(end - 1) is None):
        raise ValueError(f"the {end - start} bytes at {start:#x} are not device memory or pinned memory")
    return first


def read_host(value: Any) -> np.ndarray[Any, Any] | None:
    """Return a NumPy view of another library's host array, or None if `value` is not one."""
    library = library_of(value)
    if library is not None and library.can_take:
        _refuse_traced(value, library)
        managed_tensor = library.take(value)
    elif library is not None and speaks_dlpack(type(value)) and value.__dlpack_device__()[0] in (CPU, CUDA_HOST):
        managed_tensor = _take(value)
    else:
        return None
    if managed_tensor.device[0] not in (CPU, CUDA_HOST):
        return None
    refuse_lazy(value, library)
    memory = Memory.of(managed_tensor, library, value)
    if not all(memory.shape):
        return np.empty(memory.shape, memory.dtype)
    interface = {
        "version": 3,
        "shape": memory.shape,
        "strides": memory.strides,
        "typestr": f"|V{memory.dtype.itemsize}",
    }
    holder = SimpleNamespace(
        __array_interface__={**interface, "data": (memory.ptr, memory.readonly)}, managed_tensor=managed_tensor
    )
    return np.asarray(holder).view(memory.dtype)


def _refuse_traced(value: Any, library: ArrayLibrary) -> None:
    if library.is_traced():
        raise TypeError(f"PyTorch is tracing, and would leave this call out; {_TRACING_ADVICE}")
    if library.lazy and (getattr(value, "is_meta", False) or hasattr(value, "fake_device")):
        raise TypeError(f"it is a meta or fake tensor, which has no memory; to trace a launch, {_TRACING_ADVICE}")


def refuse_lazy(value: Any, library: ArrayLibrary | None) -> None:
    """Raise TypeError for a lazily conjugated or negated tensor, which DLPack would export without that operation."""
    if library is not None and library.lazy:
        if value.is_conj():
            raise TypeError("it is lazily conjugated; pass its .resolve_conj()")
        if value.is_neg():
            raise TypeError("it is lazily negated; pass its .resolve_neg()")
