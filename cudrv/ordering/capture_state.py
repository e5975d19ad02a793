"""What has been recorded into each open capture, cudrv's own or another library's."""

import threading
from collections.abc import Callable
from typing import Any

from cudrv.bindings import driver
from cudrv.bindings._driver_table import CurrentContext, Flag
from cudrv.errors import CaptureError
from cudrv.ordering._access_log import AccessLog, ForeignStream
from cudrv.ordering._timeline import Timeline
from cudrv.ordering.spares import Spares

LibraryStreams = Callable[[int, bool], list[ForeignStream]]
"""Takes a stream's handle and `writes`, and gives the current streams of the libraries that are now on that stream."""


class Capture:
    """One graph capture. Captured work is noted here instead of in access logs, and what it uses is kept alive."""

    foreign = False
    uses_so_far = 0
    """The accesses that all captures have noted. While it stays the same, no graph has taken hold of any memory."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.written: dict[AccessLog, bool] = {}
        """Each access log that the graph uses, and whether the graph writes."""
        self.kept: list[object] = []
        self.display_names: dict[str, None] = {}
        """The names of its kernels and transforms, in order and once each."""
        self.spares = Spares([])
        self.inputs: list[AccessLog] = []
        """The logs of the arrays that a call of the graph can replace."""
        self.scalars: set[object] = set()
        """Each `Scalar` that its launches have, whether an input or not."""
        self.recorder: Any = None
        """The `Recorder` that takes its launches, if it has inputs."""
        self.checked: dict[Any, Any] = {}
        """In debug mode, each `CheckedLaunch`, with its `Node` if it has inputs."""
        self.has_conditions = False
        self.unfinished_bodies = 0
        self.is_suspended = False
        """Whether its stream has left one graph for a condition's, or the reverse, and is not capturing yet."""
        self.changed: set[AccessLog] = set()
        """What the innermost body of a condition has written."""
        self.locks: set[threading.Lock] = set()
        """The locks to hold while a replay is queued."""
        self.mirrors: dict[Any, Any] = {}
        self.forks: dict[Timeline, object] = {}
        """The streams that `Stream.wait` has joined to the capture, each with the `Stream` that keeps it alive."""
        self._writers: dict[AccessLog, int] = {}
        self._readers: dict[AccessLog, set[int]] = {}

    def note(self, timeline: Timeline, accesses: AccessLog, write: bool) -> None:
        """Note a captured access to memory that is the same in every replay."""
        if self.is_input(accesses):
            raise CaptureError(
                "this call uses an input of the graph in a way that could not be given another array: by its address "
                "in stream.access, reads= or writes=, through a texture, tensor map or FFT callback, or in a graph of "
                "which it is no input. Copy the input to another array inside the capture, and use that."
            )
        Capture.uses_so_far += 1
        if accesses not in self.written:
            self.kept.append(accesses.holder())
        self.written[accesses] = write or self.written.get(accesses, False)
        self.order(timeline, accesses, write)

    def is_input(self, accesses: AccessLog) -> bool:
        """Return True if a log is of the same buffer as one of the inputs."""
        return accesses.history() in map(AccessLog.history, self.inputs)

    def order(self, timeline: Timeline, accesses: AccessLog, write: bool) -> None:
        """Make a captured access depend on conflicting ones on the capture's other streams."""
        accesses = accesses.history()
        stream, readers = timeline.handle, self._readers.setdefault(accesses, set())
        earlier = {self._writers.get(accesses, stream)}
        if write:
            earlier |= readers
            readers.clear()
            self._writers[accesses] = stream
            self.changed.add(accesses)
        elif stream in readers:
            return
        readers.add(stream)
        for other in earlier - {stream}:
            join(timeline, other)

    def join_forks(self, timeline: Timeline) -> None:
        """Join the streams that were forked from the capture, since CUDA refuses to end it otherwise."""
        for fork in self.forks:
            join(timeline, fork.handle)

    def continue_as(self, number: int) -> None:
        """Go on under another id, after all the work so far, and on the first stream alone."""
        open_captures.pop(self.number, None)
        self.number, self.forks, self._writers, self._readers = number, {}, {}, {}
        open_captures[number] = self

    def close(self) -> None:
        """Stop reusing memory within the graph, and stop counting the capture as open."""
        self.spares.allocations = None
        open_captures.pop(self.number, None)


def is_graph_input(timeline: Timeline, *logs: AccessLog) -> bool:
    """Return True if the stream is in a capture that has an input in one of these buffers."""
    capture = timeline.capture() if open_captures else None
    return capture is not None and any(map(capture.is_input, logs))


def join(timeline: Timeline, other: int) -> None:
    """Make a captured stream's later work wait for that of another stream of its capture."""
    with CurrentContext(timeline.context):
        event = driver.query("cuEventCreate", driver.DISABLE_TIMING)
        try:
            driver.call("cuEventRecord", event, other)
            driver.call("cuStreamWaitEvent", timeline.handle, event, 0)
        finally:
            driver.call("cuEventDestroy", event)


class ForeignCapture(Capture):
    """Another library's capture. cudrv sees none of its replays.

    So the host waits for earlier work at capture time, and later work is ordered with the library's current stream,
    which is where it replays.
    """

    foreign = True

    def __init__(self, number: int, graph: int, library_streams: LibraryStreams) -> None:
        super().__init__(number)
        self._library_streams = library_streams
        self._followed: list[tuple[AccessLog, ForeignStream]] = []
        self._graph = graph
        self._watched = False

    def note(self, timeline: Timeline, accesses: AccessLog, write: bool) -> None:
        # Not done in `__init__`, which a poll on any thread may reach, because CUDA graphs are not thread-safe.
        if not self._watched and self._graph:
            release_destroyed()
            flag = Flag()
            with CurrentContext(timeline.context):
                driver.call_when_destroyed(self._graph, flag.function, flag.address)
            self._watched, _foreign[self] = True, flag
            open_captures.setdefault(self.number, self)
        accesses = accesses.for_foreign_graph(timeline)
        accesses.wait_outside_captures(write)
        if self._watched and self.written.get(accesses) not in (True, write):
            for foreign in self._library_streams(timeline.handle, write):
                accesses.follow(foreign)
                self._followed.append((accesses, foreign))
        super().note(timeline, accesses, write)

    def close(self) -> None:
        super().close()
        while self._followed:
            accesses, foreign = self._followed.pop()
            accesses.unfollow(foreign)


open_captures: dict[int, Capture] = {}
"""By capture id. Nothing reports the end of another library's capture, so it stays until its graph is destroyed."""
_foreign: dict[Capture, Flag] = {}


def release_destroyed() -> None:
    """Release what was kept for other libraries' graphs that have since been destroyed."""
    for capture, flag in _foreign.copy().items() if _foreign else ():
        if flag.raised:
            capture.close()
            _foreign.pop(capture, None)


def capture_on(timeline: Timeline, library_streams: LibraryStreams) -> Capture | None:
    """Return the capture that a stream is in. Its context must be current."""
    info = driver.capture_info(timeline.handle)
    return None if info is None else open_captures.get(info[0]) or ForeignCapture(*info, library_streams)
