"""Virtual memory, as far as sharing it between processes needs. Each allocation is a file in the host's memory."""

import os
from dataclasses import dataclass

from cudrv.sim.abi import Int, Pointer, Size, load, serves, store
from cudrv.sim.api.pools import reserve_plain
from cudrv.sim.machine import Device, Thread
from cudrv.sim.memory import Allocation, Kind, poisoned
from cudrv.sim.status import CallError, NotModelledError, Status, require

_GRANULE = 2 << 20
_PINNED_TYPE = _DEVICE_LOCATION = _FILE_DESCRIPTOR = 1
_READ_WRITE = 3
_NAME = "cudrv.sim-device-"


@dataclass(eq=False)
class Physical:
    """An allocation's memory. It counts against this process's device until its handle and mappings are gone."""

    descriptor: int
    size: int
    device: Device
    exportable: bool
    users: int = 1
    accessible: bool = False

    def lose_user(self) -> None:
        self.users -= 1
        if not self.users:
            os.close(self.descriptor)
            self.device.used -= self.size


def _read_properties(thread: Thread, properties: int) -> tuple[Device, bool]:
    kind, handle_types, location, ordinal = load("iiii", properties)
    require(kind == _PINNED_TYPE)
    if handle_types not in (0, _FILE_DESCRIPTOR) or location != _DEVICE_LOCATION:
        raise NotModelledError("memory that is not on a device, or is shared by anything but a file descriptor")
    return thread.machine.device(ordinal), bool(handle_types)


def _physical(thread: Thread, handle: int) -> Physical:
    return thread.machine.lookup(handle, Physical, Status.INVALID_VALUE)


@serves("cuMemGetAllocationGranularity")
def _granularity(thread: Thread, out: Pointer, properties: Pointer, option: Int) -> None:
    _read_properties(thread, properties)
    store("Q", out, _GRANULE)


@serves("cuMemCreate")
def _create(thread: Thread, out: Pointer, nbytes: Size, properties: Pointer, flags: Size) -> None:
    device, exportable = _read_properties(thread, properties)
    require(out and nbytes and nbytes % _GRANULE == 0 and not flags)
    reserve_plain(thread.machine, device, nbytes)
    descriptor, poison = os.memfd_create(f"{_NAME}{device.index}"), poisoned(_GRANULE).tobytes()
    for offset in range(0, nbytes, _GRANULE):
        os.pwrite(descriptor, poison, offset)
    store("Q", out, thread.machine.register(Physical(descriptor, nbytes, device, exportable)))


@serves("cuMemRelease")
def _release(thread: Thread, handle: Size) -> None:
    _physical(thread, handle).lose_user()
    del thread.machine.handles[handle]


@serves("cuMemExportToShareableHandle")
def _export(thread: Thread, out: Pointer, handle: Size, kind: Int, flags: Size) -> None:
    physical = _physical(thread, handle)
    require(out and physical.exportable and kind == _FILE_DESCRIPTOR and not flags)
    store("i", out, os.dup(physical.descriptor))


@serves("cuMemImportFromShareableHandle")
def _import(thread: Thread, out: Pointer, descriptor: Pointer, kind: Int) -> None:
    require(out and kind == _FILE_DESCRIPTOR)
    try:
        index = int(os.readlink(f"/proc/self/fd/{descriptor}").removeprefix(f"/memfd:{_NAME}").split()[0])
    except (OSError, ValueError):
        raise CallError(Status.INVALID_VALUE, "the descriptor is not from cuMemExportToShareableHandle") from None
    device, nbytes = thread.machine.device(index), os.fstat(descriptor).st_size
    reserve_plain(thread.machine, device, nbytes)
    store("Q", out, thread.machine.register(Physical(os.dup(descriptor), nbytes, device, True)))


@serves("cuMemAddressReserve")
def _reserve(thread: Thread, out: Pointer, nbytes: Size, alignment: Size, wanted: Pointer, flags: Size) -> None:
    require(out and nbytes and nbytes % _GRANULE == 0 and not flags)
    memory, alignment = thread.machine.memory, max(alignment, _GRANULE)
    base = memory.reserve(nbytes + alignment)
    base += -base % alignment
    memory.reserved[base] = nbytes
    store("Q", out, base)


@serves("cuMemAddressFree")
def _free_addresses(thread: Thread, address: Pointer, nbytes: Size) -> None:
    memory = thread.machine.memory
    require(memory.reserved.get(address) == nbytes and address not in memory.live)
    del memory.reserved[address]


@serves("cuMemMap")
def _map(thread: Thread, address: Pointer, nbytes: Size, offset: Size, handle: Size, flags: Size) -> None:
    memory, physical = thread.machine.memory, _physical(thread, handle)
    require(not offset and not flags and address not in memory.live)
    if not memory.reserved.get(address) == nbytes == physical.size:
        raise NotModelledError("a mapping that is not of a whole allocation onto a whole reserved range")
    allocation = Allocation(Kind.MAPPED, nbytes, physical.device.index, physical)
    allocation.base = address
    allocation.share(physical.descriptor)
    physical.users += 1
    memory.add(allocation)


@serves("cuMemSetAccess")
def _set_access(thread: Thread, address: Pointer, nbytes: Size, descriptions: Pointer, count: Size) -> None:
    allocation = thread.machine.memory.find(address)
    if allocation is None or not isinstance(allocation.owner, Physical):
        raise CallError(Status.INVALID_VALUE)
    if count != 1 or load("iii", descriptions) != (_DEVICE_LOCATION, allocation.device, _READ_WRITE):
        raise NotModelledError("any access but that of the memory's own device, to read and write")
    allocation.owner.accessible = True


@serves("cuMemUnmap")
def _unmap(thread: Thread, address: Pointer, nbytes: Size) -> None:
    allocation = thread.allocation_to_free(address, Kind.MAPPED)
    require(nbytes == allocation.size)
    thread.machine.free_now(allocation, thread.call)
    if isinstance(allocation.owner, Physical):
        allocation.owner.lose_user()
