"""Contexts, and each thread's stack of them."""

from cuda.bindings import driver

from cudrv.sim import specification
from cudrv.sim.abi import Int, Pointer, Size, UInt, enum_name, load, serves, store, store_if_wanted
from cudrv.sim.capture import check_context
from cudrv.sim.machine import Context, Device, Machine, Thread
from cudrv.sim.memory import Kind
from cudrv.sim.status import NotModelledError, Status, require


def _new_context(machine: Machine, device: Device) -> Context:
    context = Context(device)
    context.handle = machine.register(context)
    return context


def _named(thread: Thread, handle: int) -> Context:
    """The context with this handle; for null, the current one."""
    return thread.machine.lookup(handle, Context, Status.INVALID_CONTEXT) if handle else thread.current()


def _tear_down(machine: Machine, context: Context) -> None:
    """Destroy all that the context owns. Pool memory belongs to the device, and stays."""
    machine.stall(context)
    context.all_work.learn()
    for allocation in machine.allocations(Kind.DEVICE, Kind.PINNED, Kind.VARIABLE):
        if allocation.owner is context:
            context.device.used -= allocation.size if allocation.kind is Kind.DEVICE else 0
            machine.memory.free(allocation)
    machine.handles = {h: item for h, item in machine.handles.items() if getattr(item, "context", None) is not context}
    context.alive, context.fault, context.fault_seen = False, None, False
    context.peers.clear()
    context.limits.clear()
    context.lives += 1


@serves("cuDevicePrimaryCtxRetain")
def _retain(thread: Thread, out: Pointer, ordinal: Int) -> None:
    require(out)
    device = thread.machine.device(ordinal)
    device.primary = device.primary or _new_context(thread.machine, device)
    device.primary.alive = True
    device.retains += 1
    store("Q", out, device.primary.handle)


@serves("cuDevicePrimaryCtxRelease")
def _release(thread: Thread, ordinal: Int) -> None:
    device = thread.machine.device(ordinal)
    require(device.retains, Status.INVALID_CONTEXT)
    device.retains -= 1
    if device.primary and not device.retains:
        _tear_down(thread.machine, device.primary)


@serves("cuDevicePrimaryCtxReset")
def _reset(thread: Thread, ordinal: Int) -> None:
    if primary := thread.machine.device(ordinal).primary:
        _tear_down(thread.machine, primary)


@serves("cuDevicePrimaryCtxGetState")
def _primary_state(thread: Thread, ordinal: Int, flags: Pointer, active: Pointer) -> None:
    store("i", active, thread.machine.device(ordinal).retains > 0)
    store("I", flags, 0)


@serves("cuCtxCreate")
def _create(thread: Thread, out: Pointer, flags: UInt, ordinal: Int) -> None:
    require(out)
    thread.stack.append(_new_context(thread.machine, thread.machine.device(ordinal)))
    store("Q", out, thread.stack[-1].handle)


@serves("cuCtxCreate", since=11040)
def _create_v3(thread: Thread, out: Pointer, affinities: Pointer, count: Int, flags: UInt, ordinal: Int) -> None:
    if count:
        raise NotModelledError("execution affinity")
    _create(thread, out, flags, ordinal)


@serves("cuCtxCreate", since=12050)
def _create_v4(thread: Thread, out: Pointer, parameters: Pointer, flags: UInt, ordinal: Int) -> None:
    if parameters and any(load("QiQ", parameters)):
        raise NotModelledError("context creation parameters")
    _create(thread, out, flags, ordinal)


@serves("cuCtxDestroy")
def _destroy(thread: Thread, handle: Pointer) -> None:
    require(handle)
    context = _named(thread, handle)
    require(
        context is not context.device.primary, Status.INVALID_CONTEXT, "a primary context is released, not destroyed"
    )
    _tear_down(thread.machine, context)
    del thread.machine.handles[handle]
    if thread.stack and thread.stack[-1] is context:
        thread.stack.pop()


@serves("cuCtxGetCurrent")
def _get_current(thread: Thread, out: Pointer) -> None:
    store("Q", out, thread.stack[-1].handle if thread.stack else 0)


@serves("cuCtxSetCurrent")
def _set_current(thread: Thread, handle: Pointer) -> None:
    thread.stack[-1:] = [_named(thread, handle)] if handle else []


@serves("cuCtxPushCurrent")
def _push(thread: Thread, handle: Pointer) -> None:
    require(handle)
    thread.stack.append(_named(thread, handle))


@serves("cuCtxPopCurrent")
def _pop(thread: Thread, out: Pointer) -> None:
    store_if_wanted("Q", out, thread.current().handle)
    thread.stack.pop()


@serves("cuCtxGetDevice", since=13000)
def _device_of(thread: Thread, out: Pointer, handle: Pointer) -> None:
    context = _named(thread, handle)
    require(context.alive, Status.CONTEXT_IS_DESTROYED)
    store("i", out, context.device.index)


@serves("cuCtxGetDevice")
def _current_device(thread: Thread, out: Pointer) -> None:
    _device_of(thread, out, 0)


@serves("cuCtxGetId")
def _identity(thread: Thread, handle: Pointer, out: Pointer) -> None:
    context = _named(thread, handle)
    require(context.alive, Status.CONTEXT_IS_DESTROYED)
    # Handles lie further apart than a context has lives.
    store("Q", out, context.handle + context.lives)


@serves("cuCtxSynchronize", since=13000)
def _synchronize(thread: Thread, handle: Pointer) -> None:
    context = _named(thread, handle)
    check_context(thread, context)
    thread.machine.wait(context, context.all_work)


@serves("cuCtxSynchronize")
def _synchronize_current(thread: Thread) -> None:
    _synchronize(thread, 0)


@serves("cuCtxEnablePeerAccess")
def _enable_peer_access(thread: Thread, handle: Pointer, flags: UInt) -> None:
    context, peer = thread.context(), thread.machine.lookup(handle, Context, Status.INVALID_CONTEXT)
    require(flags == 0)
    require(thread.machine.model.peer_access and peer.device is not context.device, Status.PEER_ACCESS_UNSUPPORTED)
    require(peer not in context.peers, Status.PEER_ACCESS_ALREADY_ENABLED)
    context.peers.add(peer)


@serves("cuCtxGetStreamPriorityRange")
def _priority_range(thread: Thread, least: Pointer, greatest: Pointer) -> None:
    thread.context()
    store_if_wanted("i", least, specification.LEAST_PRIORITY)
    store_if_wanted("i", greatest, specification.GREATEST_PRIORITY)


def _limit_name(limit: int) -> str:
    name = enum_name(driver.CUlimit, limit).removeprefix("CU_LIMIT_")
    if name not in specification.LIMITS:
        raise NotModelledError(f"the limit {name}")
    return name


@serves("cuCtxGetLimit")
def _get_limit(thread: Thread, out: Pointer, limit: Int) -> None:
    name = _limit_name(limit)
    store("Q", out, thread.context().limits.get(name, specification.LIMITS[name][0]))


@serves("cuCtxSetLimit")
def _set_limit(thread: Thread, limit: Int, value: Size) -> None:
    """The value is only remembered. No kernel is held to it."""
    name, context = _limit_name(limit), thread.context()
    require(value <= specification.LIMITS[name][1])
    thread.machine.stall(context)
    context.limits[name] = value
