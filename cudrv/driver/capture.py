"""What has been recorded into each open capture, cudrv's own or another library's."""

import threading
from typing import Any

from cudrv._api import driver
from cudrv._hot.native import Current
from cudrv._hot.order import Record
from cudrv._hot.retention import Flag, Spares
from cudrv._hot.selection import StreamCore
from cudrv._hot.timeline import Timeline, set_capture_source
from cudrv.errors import CaptureError


class Capture:
    """Captured work stamps nothing. It is noted here, and what it uses is kept for the graph."""

    foreign = False

    def __init__(self, number: int) -> None:
        self.number = number
        self.written: dict[Record, bool] = {}
        """Each record that the graph uses, and whether it writes."""
        self.kept: list[object] = []
        self.titles: dict[str, None] = {}
        """Its kernels and transforms, in order and once each."""
        self.spares = Spares()
        self.locks: set[threading.Lock] = set()
        """To be held while a replay is queued."""
        self.mirrors: dict[Any, Any] = {}
        self.forks: list[StreamCore] = []
        """The streams that `Stream.wait` has drawn into the capture."""
        self._writers: dict[Record, int] = {}
        self._readers: dict[Record, set[int]] = {}

    def note(self, timeline: Timeline, record: Record, write: bool) -> None:
        if record not in self.written:
            self.kept.append(record.holder())
        self.written[record] = write or self.written.get(record, False)
        stream, readers = timeline.handle, self._readers.setdefault(record, set())
        earlier = {self._writers.get(record, stream)}
        if write:
            earlier |= readers
            readers.clear()
            self._writers[record] = stream
        elif stream in readers:
            return
        readers.add(stream)
        for other in earlier - {stream}:
            join(timeline, other)


def join(timeline: Timeline, other: int) -> None:
    """Put a captured stream's later work after that of another stream of its capture."""
    with Current(timeline.context_handle):
        event = driver.query("cuEventCreate", driver.DISABLE_TIMING)
        try:
            driver.call("cuEventRecord", event, other)
            driver.call("cuStreamWaitEvent", timeline.handle, event, 0)
        finally:
            driver.call("cuEventDestroy", event)


class ForeignCapture(Capture):
    """Another library's. cudrv sees none of its replays, so earlier work is waited for now, on the host."""

    foreign = True

    def __init__(self, number: int, graph: int) -> None:
        super().__init__(number)
        self._graph = graph
        self._watched = False

    def note(self, timeline: Timeline, record: Record, write: bool) -> None:
        # Not when it is made, which a poll on any thread may cause: graphs are not thread-safe.
        if not self._watched and self._graph:
            release_destroyed()
            flag = Flag()
            with Current(timeline.context_handle):
                driver.call_when_destroyed(self._graph, flag.function, flag.address)
            self._watched, _foreign[self] = True, flag
            open_captures.setdefault(self.number, self)
        record.wait_outside(write)
        super().note(timeline, record, write)


open_captures: dict[int, Capture] = {}
"""By the driver's number. Nothing says when another library's ends, so that stays until its graph is destroyed."""
_foreign: dict[Capture, Flag] = {}


def release_destroyed() -> None:
    """Let go of what other libraries' graphs used, where those are gone."""
    for capture, flag in _foreign.copy().items():
        if flag.raised:
            capture.spares.close()
            open_captures.pop(capture.number, None)
            _foreign.pop(capture, None)


def _capture_on(timeline: Timeline) -> Capture | None:
    info = driver.capture_info(timeline.handle)
    return None if info is None else open_captures.get(info[0]) or ForeignCapture(*info)


set_capture_source(_capture_on)


def refuse_in_capture(stream: StreamCore, what: str) -> None:
    """Raise if the stream is being captured. Call it before anything is queued, so that the capture stays good."""
    if stream._timeline.capture() is not None:
        raise CaptureError(f"{what} has to wait, which a graph cannot. Run it once before the capture.")


def outside(stream: StreamCore) -> StreamCore:
    """A stream on which work runs now: this one, unless it is being captured."""
    return stream if stream._timeline.capture() is None else stream.context.default_stream
