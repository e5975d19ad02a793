"""Memory pools, whose allocations and frees are operations on a stream."""

from cuda.bindings import driver

from cudrv.sim.abi import Int, Pointer, Size, enum_name, load, serves, store
from cudrv.sim.capture import check_stream
from cudrv.sim.machine import Device, Machine, Stream, Thread
from cudrv.sim.memory import Kind, round_up
from cudrv.sim.ordering import Stamp, Use
from cudrv.sim.status import CallError, NotModelledError, Status, require

_GRANULE = 2 << 20
_PINNED_TYPE = _DEVICE_LOCATION = 1
_NO_ACCESS, _READ_WRITE = 0, 3


def _pool_stream(thread: Thread, handle: int) -> Stream:
    stream = thread.work_stream(handle)
    if stream.capture is not None:
        raise NotModelledError("memory that belongs to a graph")
    check_stream(thread, stream)
    return stream


class Pool:
    """Only the accounts of a pool: each allocation has fresh addresses, so that a stale pointer is caught."""

    def __init__(self, machine: Machine, device: Device, limit: int = 0) -> None:
        require(machine.model.pools, Status.NOT_SUPPORTED)
        self.machine, self.device, self.limit = machine, device, limit
        self.open_to: set[int] = set()
        """The other devices whose kernels may use its memory."""
        self.handle = machine.register(self)
        self.used = self.reserved = 0
        self.destroyed = False
        self.settings = {
            "RELEASE_THRESHOLD": 0,
            "USED_MEM_HIGH": 0,
            "RESERVED_MEM_HIGH": 0,
            "REUSE_FOLLOW_EVENT_DEPENDENCIES": 1,
            "REUSE_ALLOW_OPPORTUNISTIC": 1,
            "REUSE_ALLOW_INTERNAL_DEPENDENCIES": 1,
        }
        self._frees: list[tuple[Stamp, int]] = []

    def take(self, nbytes: int) -> None:
        wanted = max(self.reserved, round_up(self.used + nbytes, _GRANULE))
        require(not self.limit or wanted <= round_up(self.limit, _GRANULE), Status.OUT_OF_MEMORY)
        free = self.device.total - self.device.used
        if wanted - self.reserved > free:
            # The driver grows the pool until the device is full, and keeps that when it refuses.
            kept = free // _GRANULE * _GRANULE
            self.device.reserve(kept)
            self.reserved += kept
            self.machine.after_wait.add(self.release)
            raise CallError(Status.OUT_OF_MEMORY)
        self.device.reserve(wanted - self.reserved)
        self.used, self.reserved = self.used + nbytes, wanted
        for name, value in (("USED_MEM_HIGH", self.used), ("RESERVED_MEM_HIGH", self.reserved)):
            self.settings[name] = max(self.settings[name], value)

    def give_back(self, nbytes: int, stamp: Stamp | None) -> None:
        self.used -= nbytes
        if stamp is not None:
            self._frees.append((stamp, nbytes))
        self.machine.after_wait.add(self.release)

    def release(self) -> None:
        self.trim(0 if self.destroyed else self.settings["RELEASE_THRESHOLD"])
        if not self._frees:
            self.machine.after_wait.discard(self.release)

    def trim(self, keep: int) -> None:
        """A free that the host has not seen happen holds on to its memory."""
        self._frees = [(stamp, nbytes) for stamp, nbytes in self._frees if not stamp.known_done]
        held = self.used + sum(nbytes for _, nbytes in self._frees)
        reserved = min(self.reserved, round_up(max(held, keep), _GRANULE))
        self.device.used -= self.reserved - reserved
        self.reserved = reserved


def reserve_plain(machine: Machine, device: Device, nbytes: int) -> None:
    """Before it refuses a plain allocation, the driver takes back what this process's pools have spare."""
    if device.used + nbytes > device.total:
        for pool in machine.handles.values():
            if isinstance(pool, Pool) and pool.device is device:
                pool.trim(0)
    device.reserve(nbytes)


def _pool(thread: Thread, handle: int) -> Pool:
    return thread.machine.lookup(handle, Pool, Status.INVALID_VALUE)


def _default_pool(machine: Machine, device: Device) -> int:
    if device.index not in machine.default_pools:
        machine.default_pools[device.index] = Pool(machine, device).handle
    return machine.default_pools[device.index]


def _attribute_name(attribute: int) -> str:
    return enum_name(driver.CUmemPool_attribute, attribute).removeprefix("CU_MEMPOOL_ATTR_")


def _layout(name: str) -> str:
    return "i" if name.startswith("REUSE") else "Q"


@serves("cuMemPoolCreate")
def _create(thread: Thread, out: Pointer, properties: Pointer) -> None:
    kind, handle_types, location, ordinal, _, limit = load("iiiiQQ", properties)
    require(out and kind == _PINNED_TYPE and location)
    if handle_types or location != _DEVICE_LOCATION:
        raise NotModelledError("pools that can be exported or are not on a device")
    store("Q", out, Pool(thread.machine, thread.machine.device(ordinal), limit).handle)


@serves("cuMemPoolDestroy")
def _destroy(thread: Thread, handle: Pointer) -> None:
    pool = _pool(thread, handle)
    require(handle not in thread.machine.default_pools.values())
    del thread.machine.handles[handle]
    pool.destroyed = True
    pool.release()


@serves("cuDeviceGetDefaultMemPool", "cuDeviceGetMemPool")
def _get_default(thread: Thread, out: Pointer, ordinal: Int) -> None:
    store("Q", out, _default_pool(thread.machine, thread.machine.device(ordinal)))


@serves("cuMemPoolSetAttribute")
def _set_attribute(thread: Thread, handle: Pointer, attribute: Int, address: Pointer) -> None:
    pool, name = _pool(thread, handle), _attribute_name(attribute)
    (value,) = load(_layout(name), address)
    require(name in pool.settings and not (name.endswith("HIGH") and value))
    pool.settings[name] = value


@serves("cuMemPoolGetAttribute")
def _get_attribute(thread: Thread, handle: Pointer, attribute: Int, out: Pointer) -> None:
    pool, name = _pool(thread, handle), _attribute_name(attribute)
    values = pool.settings | {"USED_MEM_CURRENT": pool.used, "RESERVED_MEM_CURRENT": pool.reserved}
    if name not in values:
        raise NotModelledError(f"the pool attribute {name}")
    store(_layout(name), out, values[name])


@serves("cuMemPoolSetAccess")
def _set_access(thread: Thread, handle: Pointer, descriptions: Pointer, count: Size) -> None:
    machine, pool = thread.machine, _pool(thread, handle)
    for index in range(count):
        location, ordinal, flags = load("iii", descriptions + 12 * index)
        require(location == _DEVICE_LOCATION and flags in (_NO_ACCESS, _READ_WRITE))
        is_own = machine.device(ordinal) is pool.device
        require(flags == _READ_WRITE if is_own else machine.model.peer_access, Status.INVALID_DEVICE)
        (pool.open_to.add if flags else pool.open_to.discard)(ordinal)


@serves("cuMemPoolTrimTo")
def _trim(thread: Thread, handle: Pointer, keep: Size) -> None:
    _pool(thread, handle).trim(keep)


@serves("cuMemAllocFromPoolAsync")
def _allocate_from(thread: Thread, out: Pointer, nbytes: Size, handle: Pointer, stream_handle: Pointer) -> None:
    pool, stream = _pool(thread, handle), _pool_stream(thread, stream_handle)
    store("Q", out, 0)
    if nbytes:
        pool.take(nbytes)
        block = thread.machine.memory.allocate(Kind.POOL, nbytes, pool.device.index, pool)
        thread.machine.run(stream, thread.call, lambda op: op.touch(block, Use.ALLOCATE, block.base, nbytes))
        store("Q", out, block.base)


@serves("cuMemAllocAsync")
def _allocate(thread: Thread, out: Pointer, nbytes: Size, stream_handle: Pointer) -> None:
    pool = _default_pool(thread.machine, thread.work_stream(stream_handle).context.device)
    _allocate_from(thread, out, nbytes, pool, stream_handle)


@serves("cuMemFreeAsync")
def _free(thread: Thread, address: Pointer, stream_handle: Pointer) -> None:
    machine, stream = thread.machine, _pool_stream(thread, stream_handle)
    if not address:
        return
    block = thread.allocation_to_free(address, Kind.POOL, Kind.DEVICE)
    stamp = machine.run(stream, thread.call, lambda op: op.touch(block, Use.FREE, address, block.size))
    if isinstance(block.owner, Pool):
        block.owner.give_back(block.size, stamp)
    else:
        machine.devices[block.device].used -= block.size
    machine.memory.free(block)
