"""Device arrays that `multiprocessing` passes to other processes without a copy."""

import copyreg
import functools
import math
import os
import weakref
from collections.abc import Callable
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any, cast

from numpy.typing import DTypeLike

from cudrv.arrays._array import checked_shape, empty, wrap
from cudrv.arrays._dtype import dtype_info_of
from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import Dims, ShapeLike, packed_strides
from cudrv.bindings import virtual_memory
from cudrv.devices.device import visible_devices
from cudrv.errors import UnavailableError
from cudrv.interrupts import new_lock
from cudrv.memory._regions import publish
from cudrv.memory.allocator import Allocator
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._operation import mark_access
from cudrv.streams._selection import ContextCore, hosts_context, resolve_context, selected_context

_Create = Callable[[int], tuple[int, int]]

# An allocation is mapped once in a process, so that all its arrays there are ordered with one another.
_mappings: dict[bytes, "weakref.ref[_Mapping]"] = {}
_receiving = new_lock()


class _Mapping:
    """Shared memory as this process sees it. `token` names it in every process.

    `nbytes` is the size of its array. `create(size)` maps that, rounded up, and returns the address and a file
    descriptor, which this object then owns.
    """

    def __init__(self, context: ContextCore, token: bytes, nbytes: int, create: _Create) -> None:
        self.context, self.token, self.nbytes = context, token, nbytes
        size = nbytes + -nbytes % virtual_memory.granularity(context.device.handle)

        def attempt() -> int:
            address, self.descriptor = create(size)
            return address

        self.address = context.allocator._allocate_outside(size, attempt, "a shared array")
        self.accesses = AccessLog()
        release = functools.partial(_release, context.allocator, token, size, self.descriptor)
        self._owned = context._release_queue.own(self.address, release, self.accesses, outlives_context=True)
        self.accesses.kept_by(self)
        self._region = publish(self.accesses, context._raw, self.address, nbytes)
        _mappings[token] = weakref.ref(self)
        ForkingPickler.register(DeviceArray, _send)

    def array(self, offset: int, shape: Dims, strides: Dims, dtype: DTypeLike) -> DeviceArray:
        array = wrap(self.address + offset, shape, strides, dtype, self.context, self.accesses, self)
        array._set_whole(self.address, self.address + self.nbytes)
        return array


def _release(allocator: Allocator, token: bytes, nbytes: int, descriptor: int, address: int) -> None:
    virtual_memory.unmap(address, nbytes)
    os.close(descriptor)
    allocator._note_freed_outside(nbytes)
    if _mapped(token) is None:
        _mappings.pop(token, None)


def _mapped(token: bytes) -> _Mapping | None:
    mapping = reference() if (reference := _mappings.get(token)) else None
    return None if mapping is None or mapping.context._raw.closed else mapping


def allocate(shape: ShapeLike, dtype: DTypeLike) -> DeviceArray:
    """Implement `shared_empty`."""
    extents, checked, context = checked_shape(shape), dtype_info_of(dtype).dtype, resolve_context(None)
    nbytes, device = math.prod(extents) * checked.itemsize, context.device
    if not 0 < nbytes <= device.total_memory:
        # An empty array has no memory to share, and for a huge one this raises.
        return empty(extents, checked)
    if not device.attribute("handle_type_posix_file_descriptor_supported"):
        raise UnavailableError(f"device {device.index} ({device.name}) cannot share memory between processes")
    mapping = _Mapping(context, os.urandom(16), nbytes, functools.partial(virtual_memory.create, device.handle))
    return mapping.array(0, extents, packed_strides(extents, checked.itemsize), checked)


def _send(array: DeviceArray) -> Any:
    mapping = array._accesses.history().holder()
    if not isinstance(mapping, _Mapping) or not array.size:
        return cast(Any, copyreg.dispatch_table[DeviceArray])(array)
    # This also takes in the work of the libraries that the array has been exported to.
    mark_access((stream := array.context._release_queue.side_stream), mapping.accesses)
    stream.synchronize()
    memory = DupFd(mapping.descriptor), mapping.token, mapping.nbytes
    layout = array.ptr - mapping.address, array.shape, array.strides, array.dtype
    return _receive, (*memory, virtual_memory.device_uuid(array.context.device.handle), layout, array.readonly)


def _receive(sent: Any, token: bytes, nbytes: int, uuid: bytes, layout: Any, readonly: bool) -> DeviceArray:
    try:
        descriptor = sent.detach()
    except (OSError, EOFError) as error:
        raise UnavailableError(
            "a shared array did not arrive, because its sender has exited, or it has been received already. Keep the "
            "sender running until the array has been received."
        ) from error
    try:
        with _receiving:
            mapping = _mapped(token) or _open(descriptor, token, nbytes, _context_on(uuid))
    finally:
        os.close(descriptor)
    array = mapping.array(*layout)
    return array._read_only() if readonly else array


def _open(descriptor: int, token: bytes, nbytes: int, context: ContextCore) -> _Mapping:
    def create(size: int) -> tuple[int, int]:
        return virtual_memory.open_descriptor(descriptor, context.device.handle, size), os.dup(descriptor)

    return _Mapping(context, token, nbytes, create)


def _context_on(uuid: bytes) -> ContextCore:
    """Return `cudrv.context()` if it is on the device with this UUID, and otherwise that device's primary context."""
    for index in range(visible_devices()):
        if virtual_memory.device_uuid(index) == uuid:
            current = selected_context() or hosts_context()
            return current if current is not None and current.device.index == index else resolve_context(index)
    raise UnavailableError("a shared array is on a GPU that this process cannot see. Check CUDA_VISIBLE_DEVICES.")
