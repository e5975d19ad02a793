"""Running a launch with debug mode's checks on: now, in each replay of a graph, or in another library's graph."""

import atexit
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from cudrv.arrays._array import ArrayCore
from cudrv.arrays.pinned import pinned_empty
from cudrv.arrays.pinned_array import plain
from cudrv.compiler.binaries.checked_ptx import HEADER, RECORD
from cudrv.errors import DriverError
from cudrv.kernels._prepared_launch import PreparedLaunch
from cudrv.kernels.access_checks import AccessChecks, Given
from cudrv.kernels.uploads import upload
from cudrv.memory._host_memory import pinned_memory_of
from cudrv.memory.reclaimers import Stage
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._operation import mark_access
from cudrv.ordering._timeline import Timeline
from cudrv.ordering.capture_state import Capture, open_captures
from cudrv.streams._selection import StreamCore

_T = TypeVar("_T")


class CheckedLaunch:
    """One launch's `table`, which is copied into the checks' variable before it, and gets the record back after it.

    The table is pinned, so the host can fill it during a capture and between replays. As zeros it checks nothing.
    """

    def __init__(
        self, checks: AccessChecks, values: bytes, given: list[Given], declares: bool, geometry: Sequence[int]
    ) -> None:
        self._checks, self._values, self._given = checks, values, given
        self._declares, self._geometry = declares, geometry
        self.table = pinned_empty(checks.nbytes, "u1")
        self.record = self.table[HEADER.size : HEADER.size + RECORD.size]
        """Its first byte is set once an access has been skipped."""
        self.forbidden: ArrayCore | None = None
        """The ranges that the table points to."""
        self.clear()

    @classmethod
    def of(cls, launch: PreparedLaunch) -> "CheckedLaunch":
        given = list(map(Given._make, launch.arrays or ()))
        return cls(launch.function.access_checks, launch.values, given, launch.declares, launch.block + launch.grid)

    def copy(self) -> "CheckedLaunch":
        """Return the same launch with a table of its own."""
        return CheckedLaunch(self._checks, self._values, self._given, self._declares, self._geometry)

    def move(self, values: bytes, bounds: Mapping[int, tuple[int, int] | None]) -> None:
        """Take new arguments. `bounds` has the whole array behind each address that may have moved, by its offset."""

        def moved(array: Given) -> Given:
            if (at := array.offset) is None or at not in bounds:
                return array
            ptr = int.from_bytes(values[at : at + 8], "little")
            start, end = bounds[at] or (ptr, ptr + array.nbytes)
            return Given(at, ptr, array.nbytes, start, end, bounds[at] is not None)

        self._values, self._given = values, list(map(moved, self._given))

    def enqueue(
        self, launch: PreparedLaunch, timeline: Timeline, uses: list[tuple[AccessLog, bool]], then: Callable[[], _T]
    ) -> _T:
        memory = pinned_memory_of(self.table)
        assert memory is not None
        # As a write of the module's variables, this runs beside no other launch, which the checks would apply to too.
        more = [(launch.function.occupancy.image.accesses, True), (memory.log_for(self.table), True)]
        return launch.enqueue(timeline, uses + more, then, plain(self.table).ctypes.data)

    def fill(self, stream: StreamCore, is_lasting: bool = False) -> None:
        """Switch the checks on for the stream's next work. With `is_lasting`, arrays may come and go meanwhile."""
        ranges, forbidden = self._checks.ranges(self._values, self._given, self._declares, stream.context, is_lasting)
        self.clear()
        self.forbidden = upload(stream, b"".join(forbidden) or b"\0")
        self.table[len(self.table) - len(ranges) :] = np.frombuffer(ranges, np.uint8)
        self.table[: HEADER.size] = np.frombuffer(HEADER.pack(self.forbidden.ptr, len(forbidden)), np.uint8)

    def clear(self) -> None:
        self.table[:] = 0
        self.forbidden = None

    def raise_recorded(self) -> None:
        """Wait for the launch, and raise `ArgumentError` if it has made a bad access since the last call."""
        record = self.record.tobytes()
        if any(record):
            self.record[:] = 0
            raise self._checks.error_for(record, self._given, self._geometry)


@contextlib.contextmanager
def checking(launches: Sequence[CheckedLaunch], stream: StreamCore) -> Iterator[None]:
    """Check the launches that the block queues, wait for them, and raise for the first bad access."""
    for launch in launches:
        launch.fill(stream)
    try:
        yield
    finally:
        for forbidden in [launch.forbidden for launch in launches if launch.forbidden is not None]:
            mark_access(stream._timeline, forbidden._accesses, False)
    try:
        for launch in launches:
            launch.raise_recorded()
    finally:
        for launch in launches:
            launch.clear()


def launch_checked(launch: PreparedLaunch, stream: StreamCore, checked: CheckedLaunch | None = None) -> None:
    checked, timeline = checked or CheckedLaunch.of(launch), stream._timeline
    if (capture := timeline.capture()) is None:
        with checking([checked], stream):
            checked.enqueue(launch, timeline, launch.uses, lambda: None)
    else:
        add_to_capture(capture, checked, stream)
        checked.enqueue(launch, timeline, launch.uses, lambda: None)


def add_to_capture(capture: Capture, checked: CheckedLaunch, stream: StreamCore) -> None:
    """Have the replays check a launch that is about to be captured."""
    if not capture.foreign:
        capture.checked[checked] = None
        return
    checked.fill(stream, is_lasting=True)
    context: Any = stream.context
    context._late_errors = context._late_errors or _ForeignGraphs(context)
    context._late_errors.add(capture, checked)


class _ForeignGraphs:
    """The checked launches in other libraries' graphs, whose replays cudrv does not see. Calling it raises for them."""

    def __init__(self, context: Any) -> None:
        self._by_capture: dict[int, list[CheckedLaunch]] = {}
        context.allocator._reclaimers.add(Stage.CLOSE, self._by_capture.clear)
        for stage in (Stage.EVERY_MISS, Stage.EXPORTS):
            context.allocator._reclaimers.add(stage, self._forget_destroyed)
        atexit.register(self._at_exit)

    def add(self, capture: Capture, checked: CheckedLaunch) -> None:
        self._by_capture.setdefault(capture.number, []).append(checked)

    def __call__(self) -> None:
        for launches in self._by_capture.copy().values():
            for launch in launches:
                launch.raise_recorded()

    def _forget_destroyed(self) -> None:
        """Free the tables of destroyed graphs, unless one has a bad access to raise. Such a graph's work is done."""
        for number, launches in self._by_capture.copy().items():
            if number not in open_captures and not any(plain(launch.record).any() for launch in launches):
                self._by_capture.pop(number, None)

    def _at_exit(self) -> None:
        # The context may be gone.
        with contextlib.suppress(DriverError):
            self()
