"""The state behind the C interface: devices, contexts, streams, handles and reports."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from cudrv.sim.capture import Capture, check_legacy
from cudrv.sim.footprint import Footprint
from cudrv.sim.memory import AddressSpace, Allocation, HostCopy, Kind
from cudrv.sim.model import Model
from cudrv.sim.ordering import Access, Clock, Frontier, Stamp, Timeline, Use
from cudrv.sim.status import CallError, FaultError, Status, require

T = TypeVar("T")

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
DEFAULT_STEP_LIMIT = 10_000_000

_OPERATION_SECONDS = 2e-6


def say(text: str) -> None:
    """Write to the process's standard error, past any Python object that could run other code."""
    with contextlib.suppress(OSError):
        os.write(2, f"cudrv.sim: {text}\n".encode(errors="replace"))


@dataclass(eq=False)
class Device:
    index: int
    total: int
    used: int = 0
    primary: Context | None = None
    retains: int = 0

    def reserve(self, nbytes: int) -> None:
        require(self.used + nbytes <= self.total, Status.OUT_OF_MEMORY)
        self.used += nbytes


class Stream(Timeline):
    def __init__(self, name: str, context: Context, *, blocking: bool, priority: int = 0) -> None:
        super().__init__(name)
        self.context, self.blocking, self.priority = context, blocking, priority
        self.capture: Capture | None = None

    def join(self) -> Frontier:
        """Apply the implicit order between the legacy stream and blocking ones. Returns what new work follows."""
        if self is self.context.legacy:
            self.frontier.merge(self.context.blocking_work)
        elif self.blocking:
            self.frontier.merge(self.context.legacy.frontier)
        self.frontier.merge(self.context.barrier)
        return self.frontier

    def publish(self) -> None:
        """Count this stream's work in its context's."""
        self.context.all_work.merge(self.frontier)
        if self.blocking:
            self.context.blocking_work.merge(self.frontier)


class Context:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.handle = 0
        self.alive = True
        self.lives = 0
        self.limits: dict[str, int] = {}
        self.legacy = Stream(f"the legacy stream of device {device.index}", self, blocking=True)
        self.peers: set[Context] = set()
        """The contexts whose `cuMemAlloc` memory this one's kernels may use."""
        self.per_thread: dict[int, Stream] = {}
        self.all_work, self.blocking_work = Frontier(), Frontier()
        # What cuCtxWaitEvent has put before all later work.
        self.barrier = Frontier()
        self.fault: int | None = None
        self.fault_text = ""
        self.fault_seen = False

    def reaches(self, allocation: Allocation) -> bool:
        """Return True if this context's kernels may use an allocation."""
        # Mapped memory is closed until `cuMemSetAccess`.
        if not getattr(allocation.owner, "accessible", True):
            return False
        if allocation.device == self.device.index or allocation.kind is Kind.PINNED:
            return True
        # A pool keeps its own list of devices, and ignores `cuCtxEnablePeerAccess`.
        return allocation.owner in self.peers or self.device.index in getattr(allocation.owner, "open_to", ())

    def check(self) -> None:
        require(self.alive, Status.CONTEXT_IS_DESTROYED)
        if self.fault is not None and self.fault_seen:
            raise CallError(self.fault)


@dataclass
class Operation:
    """One piece of work on a stream, and the memory that it turned out to touch."""

    name: str
    stamp: Stamp
    start: float
    seconds: float = _OPERATION_SECONDS
    touched: list[tuple[Allocation, Use, Footprint]] = field(default_factory=list)
    host_copies: list[tuple[Allocation, HostCopy]] = field(default_factory=list)

    def touch(self, allocation: Allocation, use: Use, address: int, nbytes: int) -> None:
        start = address - allocation.base
        self.touched.append((allocation, use, Footprint(start, start + nbytes)))


class Machine:
    def __init__(self, devices: int, memory: int, model: Model, on_reports: Callable[[int], None]) -> None:
        self.model = model
        self.devices = [Device(index, memory) for index in range(devices)]
        self.memory = AddressSpace()
        self.clock = Clock()
        self.skips_spinning = False
        self.repeated_call = False
        """Whether the call being served has the name of its thread's previous one."""
        self.initialized = False
        self.step_limit = DEFAULT_STEP_LIMIT
        self.handles: dict[int, object] = {}
        self.plans: dict[int, object] = {}
        self.default_pools: dict[int, int] = {}
        self.captures: list[Capture] = []
        self.copying: set[Allocation] = set()
        self.after_wait: set[Callable[[], None]] = set()
        self._numbers = itertools.count(0x51_0000_0000, 0x100)
        self._reports: list[str] = []
        self._on_reports = on_reports

    def configure(self, devices: int, memory: int, model: Model) -> None:
        if [device.total for device in self.devices] == [memory] * devices and model == self.model:
            return
        if self.initialized:
            raise RuntimeError(
                f"The simulator is already in use, with {len(self.devices)} device(s) of {self.devices[0].total} bytes."
            )
        self.model = model
        self.devices = [Device(index, memory) for index in range(devices)]

    def report(self, text: str) -> None:
        say(text)
        self._reports.append(text)
        self._on_reports(len(self._reports))

    def take_reports(self) -> list[str]:
        reports, self._reports = self._reports, []
        self._on_reports(0)
        return reports

    def clear_faults(self) -> None:
        for context in self.contexts():
            context.fault, context.fault_seen = None, False

    def contexts(self) -> list[Context]:
        return [item for item in self.handles.values() if isinstance(item, Context)]

    def device(self, index: int) -> Device:
        require(0 <= index < len(self.devices), Status.INVALID_DEVICE)
        return self.devices[index]

    def register(self, item: object) -> int:
        handle = next(self._numbers)
        self.handles[handle] = item
        return handle

    def lookup(self, handle: int, kind: type[T], status: Status = Status.INVALID_HANDLE) -> T:
        item = self.handles.get(handle)
        if not isinstance(item, kind):
            raise CallError(status, f"{handle:#x} is not a live {kind.__name__.lower()}")
        return item

    def submit(self, stream: Stream, name: str, work: Callable[[Operation], None]) -> None:
        """`run`, or add a node where the stream is being captured."""
        if stream.capture is not None:
            stream.capture.add(stream, name, work)
        else:
            check_legacy(self.captures, stream)
            self.run(stream, name, work)

    def run(self, stream: Stream, name: str, work: Callable[[Operation], None]) -> Stamp:
        """Enqueue `work`, which is computed at once and then checked against all that it is not ordered after."""
        frontier, context, now = stream.join(), stream.context, self.clock.now()
        operation = Operation(name, stream.next_stamp(), max(now, frontier.due))
        try:
            if context.fault is None:
                work(operation)
        except FaultError as fault:
            context.fault, context.fault_text = fault.status, f"{name}: {fault}"
            self.report(context.fault_text)
        finally:
            frontier.due = operation.start + operation.seconds
            stream.publish()
        self._check_races(operation, frontier)
        for allocation, copy in operation.host_copies:
            allocation.host_copies.append(copy)
            self.copying.add(allocation)
        # The time spent simulating is not the device's: a slow kernel must still be in flight afterwards.
        self.clock.set(now)
        return operation.stamp

    def _check_races(self, operation: Operation, frontier: Frontier) -> None:
        reported = set()
        for allocation, use, footprint in operation.touched:
            access = Access(operation.stamp, operation.name, use, footprint)
            conflict = allocation.history.conflict(frontier, use, footprint)
            if conflict and allocation not in reported:
                reported.add(allocation)
                earlier, offset = conflict
                self.report(f"race at byte {offset} of {allocation}: {earlier} it and {access} it, in no order")
            allocation.history.add(access)
            if allocation.host_copies and use is not Use.READ:
                allocation.excuse_sources(footprint.start, footprint.end)

    def wait(self, context: Context, frontier: Frontier) -> None:
        """The host waits for `frontier`. This is where a fault comes to light."""
        self.clock.advance_to(frontier.due)
        frontier.learn()
        self._finish_host_copies()
        for action in list(self.after_wait):
            action()
        context.fault_seen = context.fault is not None
        context.check()

    def query(self, context: Context, frontier: Frontier) -> None:
        if self.skips_spinning and self.repeated_call:
            self.clock.advance_to(frontier.due)
        require(frontier.due <= self.clock.now(), Status.NOT_READY)
        self.wait(context, frontier)

    def stall(self, context: Context) -> None:
        """Pass the time that a real driver blocks for. Nothing promises that it does, so this orders nothing."""
        self.clock.advance_to(context.all_work.due)

    def _finish_host_copies(self) -> None:
        for allocation in list(self.copying):
            for copy in allocation.finish_copies(lambda copy: copy.stamp.known_done):
                self.report(
                    f"race in {allocation}: the host wrote to it before waiting for "
                    f"{copy.operation} on {copy.stamp.timeline.name}, which reads it"
                )
            if not allocation.host_copies:
                self.copying.remove(allocation)

    def free_now(self, allocation: Allocation, call: str) -> None:
        """Free from the host, which must know that every use has ended."""
        if conflict := allocation.history.conflict(Frontier(), Use.FREE, Footprint(0, allocation.size)):
            self.report(f"race in {allocation}: {call} frees it while {conflict[0]} it")
        self.memory.free(allocation)

    def allocations(self, *kinds: Kind) -> Iterator[Allocation]:
        return (allocation for allocation in list(self.memory.live.values()) if allocation.kind in kinds)


@dataclass
class Thread:
    """A host thread, as the first argument of every served function."""

    machine: Machine
    number: int
    stack: list[Context] = field(default_factory=list)
    capture_mode: int = 0
    call: str = ""

    def current(self) -> Context:
        require(self.stack, Status.INVALID_CONTEXT)
        return self.stack[-1]

    def context(self) -> Context:
        """The current context, which must be usable."""
        context = self.current()
        context.check()
        return context

    def stream(self, handle: int) -> Stream:
        if handle <= LEGACY_STREAM:
            return self.context().legacy
        if handle == PER_THREAD_STREAM:
            context = self.context()
            if self.number not in context.per_thread:
                context.per_thread[self.number] = Stream(f"the stream of thread {self.number}", context, blocking=True)
            return context.per_thread[self.number]
        stream = self.machine.lookup(handle, Stream)
        stream.context.check()
        return stream

    def allocation_holding(self, address: int, nbytes: int, use: Use) -> Allocation:
        """The allocation that a call names a range of. The driver refuses a bad range, so this is no fault."""
        memory = self.machine.memory
        allocation = memory.find(address)
        if allocation is None or address + nbytes > allocation.base + allocation.size:
            where = f"past the end of {allocation}" if allocation else memory.describe(address)
            self.machine.report(f"{self.call} {use.value} {nbytes} bytes at {address:#x}, {where}")
            raise CallError(Status.INVALID_VALUE)
        return allocation

    def allocation_to_free(self, address: int, *kinds: Kind) -> Allocation:
        memory = self.machine.memory
        allocation = memory.find(address)
        if allocation is None or allocation.base != address or allocation.kind not in kinds:
            where = f"at offset {address - allocation.base} of {allocation}" if allocation else memory.describe(address)
            self.machine.report(f"{self.call} cannot free {address:#x}, {where}")
            raise CallError(Status.INVALID_VALUE)
        return allocation

    def work_stream(self, handle: int) -> Stream:
        """A stream to enqueue work on, which takes a current context."""
        self.context()
        return self.stream(handle)
