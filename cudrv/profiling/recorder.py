"""Timing each operation of a profile with a pair of events."""

import collections
import dataclasses
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from cudrv.bindings import driver
from cudrv.bindings._driver_table import OwnedHandle
from cudrv.interrupts import new_lock
from cudrv.memory._block import Block
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._timeline import Timeline
from cudrv.ordering.release_queue import ReleaseQueue
from cudrv.streams.context import all_contexts

# Finished operations give their events back once this many have some.
_MOST_PENDING = 512


class Operation(NamedTuple):
    """One launch, copy, fill, cuFFT execution or replay."""

    name: str
    device: int
    stream: int
    """The handle of its stream."""
    start: float
    """In seconds from the start of the profile."""
    seconds: float
    nbytes: int
    """The bytes of a copy or a fill, or of the arrays that anything else was given. It is 0 for a graph."""


class Wait(NamedTuple):
    """A wait that cudrv has put between two streams."""

    before: str
    """The name of the operation that was held up."""
    device: int
    stream: int
    awaited: int
    """The handle of the stream that had the earlier work."""
    cause: str
    """The array that both use."""
    start: float
    seconds: float
    """How long the stream stood there."""


class Span(NamedTuple):
    """The host's time in a block of `annotate`."""

    name: str
    thread: int
    start: float
    seconds: float


class _Description(NamedTuple):
    name: str
    nbytes: int
    arrays: Sequence[tuple[AccessLog, str]]
    is_work: bool = True


class _Waiting(NamedTuple):
    awaited: int
    cause: str
    event: OwnedHandle


@dataclasses.dataclass
class _Pending:
    described: _Description
    stream: int
    queue: ReleaseQueue
    waits: list[_Waiting]
    events: list[OwnedHandle]
    """The start and the end. `end` in `_operation.pyx` adds a third item once it has recorded both."""


class Recorder:
    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.waits: list[Wait] = []
        self.spans: list[Span] = []
        self.began = time.perf_counter()
        self._next = threading.local()
        self._pending: collections.deque[_Pending] = collections.deque()
        self._waiting: dict[Timeline, list[_Waiting]] = {}
        self._origins: dict[ReleaseQueue, tuple[OwnedHandle, float]] = {}
        self._lock = new_lock()

    def describe_copy(
        self, nbytes: int, target: int, written: AccessLog | None, source: int, read: AccessLog | None
    ) -> None:
        """Do `describe` for a copy between two addresses."""
        sides = (written, f"its target at {target:#x}"), (read, f"its source at {source:#x}")
        places = [
            "host" if (known := driver.describe_pointer(at)) is None or known.on_host else "device"
            for at in (source, target)
        ]
        self.describe(f"copy from {places[0]} to {places[1]}", nbytes, [(log, text) for log, text in sides if log])

    def describe(self, name: str, nbytes: int, arrays: Sequence[tuple[AccessLog, str]]) -> None:
        """Say what this thread's next operation is. `arrays` has a description for each log."""
        self._next.description = _Description(name, nbytes, arrays)

    def describe_wait(self, name: str, accesses: AccessLog, array: str) -> None:
        """Do `describe` for a step that may wait for an array, but queues no work."""
        self._next.description = _Description(name, 0, [(accesses, array)], False)

    def events_for(self, timeline: Timeline, queue: ReleaseQueue, runs_now: bool) -> list[OwnedHandle] | None:
        """Return the events to record round the operation that was described, or None if there is none to time."""
        self._next.arrays, self._next.waits = (), None
        described: _Description | None = vars(self._next).pop("description", None)
        if described is None or not runs_now:
            return None
        if len(self._pending) >= _MOST_PENDING:
            self.collect(waits=False)
        self._origin(queue)
        events = [queue.new_event(timing=True) for _ in range(2)]
        self._next.arrays, self._next.waits = described.arrays, self._waiting.pop(timeline, [])
        self._pending.append(_Pending(described, timeline.handle, queue, self._next.waits, events))
        return events

    def note_wait(self, timeline: Timeline, queue: ReleaseQueue, awaited: Timeline, accesses: AccessLog | None) -> None:
        """Note a wait that is about to be queued for a log, or for an allocation.

        Unless it is of a timed operation, it counts for the stream's next one.
        """
        waits = None if accesses is None else getattr(self._next, "waits", None)
        named = () if accesses is None or waits is None else self._next.arrays
        causes = (text for log, text in named if accesses and log.history() is accesses.history())
        cause = next(causes, _unnamed(accesses))
        self._origin(queue)
        event = queue.new_event(timing=True)
        with queue.relaxed_capture():
            driver.call("cuEventRecord", event.handle, timeline.handle)
        (self._waiting.setdefault(timeline, []) if waits is None else waits).append(
            _Waiting(awaited.handle, cause, event)
        )

    def note_span(self, name: str, thread: int, start: float) -> None:
        start = max(start, self.began)
        self.spans.append(Span(name, thread, start - self.began, time.perf_counter() - start))

    def _origin(self, queue: ReleaseQueue) -> tuple[OwnedHandle, float]:
        """Return an event of a context, and the host's time at which it happened."""
        if queue not in self._origins:
            event = queue.new_event(timing=True)
            queue.side_stream.event_done(event, queue.side_stream.record(event), True)
            self._origins.setdefault(queue, (event, time.perf_counter() - self.began))
        return self._origins[queue]

    def collect(self, *, waits: bool) -> None:
        """Read the times of the operations that are done, or with `waits` of all."""
        with self._lock:
            while self._pending:
                pending = self._pending[0]
                # Otherwise its call was refused, or is still under way on another thread.
                is_queued = len(pending.events) == 3 and pending.queue.context.exists()
                if is_queued and not pending.queue.side_stream.event_done(pending.events[1], 0, waits):
                    return
                if not is_queued and not waits and len(self._pending) < 4 * _MOST_PENDING:
                    return
                self._pending.popleft()
                if is_queued:
                    self._read(pending)

    def _read(self, pending: _Pending) -> None:
        (origin, offset), (first, last, _) = self._origins[pending.queue], pending.events
        marks, (name, nbytes, _, is_work) = [*(wait.event for wait in pending.waits), first], pending.described
        place = (
            next(each.device.index for each in all_contexts() if each._release_queue is pending.queue),
            pending.stream,
        )
        with pending.queue.relaxed_capture():
            starts = [offset + _seconds(origin, mark) for mark in marks]
            for wait, start, following in zip(pending.waits, starts, marks[1:], strict=False):
                self.waits.append(Wait(name, *place, wait.awaited, wait.cause, start, _seconds(wait.event, following)))
            if is_work:
                self.operations.append(Operation(name, *place, starts[-1], _seconds(first, last), nbytes))


def _unnamed(accesses: AccessLog | None) -> str:
    if accesses is None:
        return "the reuse of a freed block"
    return f"the array at {log.ptr:#x}" if isinstance(log := accesses.history(), Block) else "other memory"


def _seconds(start: OwnedHandle, end: OwnedHandle) -> float:
    return driver.elapsed_ms(start.handle, end.handle) / 1000
