"""CUDA graphs."""

import contextlib
import functools
import threading

from cudrv._api import driver
from cudrv._hot.graph import GraphCore
from cudrv._hot.native import Current
from cudrv._hot.order import Record
from cudrv._hot.selection import StreamCore, stream_in
from cudrv.driver.capture import Capture, join, open_captures
from cudrv.driver.device import Device
from cudrv.driver.stream import Stream
from cudrv.errors import CaptureError, DriverError
from cudrv.runtime.context import Context, context
from cudrv.runtime.mirrored import Mirrored, MirrorUse, replaying

_CAPTURE_STATUSES = range(900, 909)
_MOST_TITLES = 6


class Graph(GraphCore):
    """Recorded work, from `cudrv.capture`. It owns every array, module and plan that it uses."""

    context: Context
    """The context that it replays in."""

    def __init__(self, owner: Context) -> None:
        super().__init__(owner)
        self._stream: Stream | None = None
        self._capture: Capture | None = None
        self._kept: list[object] = []
        self._locks: list[threading.Lock] = []
        self._mirrors: dict[Mirrored, MirrorUse] = {}

    @property
    def handle(self) -> int:
        """The raw `CUgraphExec`. It lives as long as this object."""
        if self._executable is None:
            raise CaptureError("this graph has no handle: its capture has not ended, or has failed")
        return self._executable.handle

    def _prepare(self) -> Stream:
        if stream_in(self.context, None)._timeline.capture() is not None:
            raise CaptureError("a capture cannot begin inside another")
        self.context._gate.bound_backlog()
        self._stream = Stream(device=self.context)
        return self._stream

    def _begin(self) -> None:
        assert self._stream is not None
        self.context._gate.admit(self._stream._timeline)
        with Current(self.context.handle):
            driver.begin_capture(self._stream.handle)
            number, _ = driver.capture_info(self._stream.handle) or (0, 0)
        self._capture = open_captures[number] = Capture(number)

    def _join(self) -> None:
        """CUDA refuses a capture with a loose end."""
        if self._stream and self._capture and self._stream._timeline.capture() is self._capture:
            for fork in self._capture.forks:
                join(self._stream._timeline, fork._timeline.handle)

    def _finish(self, graph: int, status: int, keep: bool) -> None:
        capture, self._capture, self._stream = self._capture, None, None
        if capture is not None:
            del open_captures[capture.number]
            capture.spares.close()
        if status and keep:
            _refuse(status)
        if not graph:
            return
        with self.context._gate.passage():
            try:
                if keep and capture is not None:
                    self._instantiate(graph, capture)
            finally:
                driver.call("cuGraphDestroy", graph)

    def _instantiate(self, graph: int, capture: Capture) -> None:
        record, destroy = Record(), functools.partial(driver.call, "cuGraphExecDestroy")
        executable = self.context._gate.own(driver.query("cuGraphInstantiate", graph, 0), destroy, record)
        # The locks are taken in one order by all threads.
        self._kept, self._locks, self._mirrors = capture.kept, sorted(capture.locks, key=id), capture.mirrors
        titles = list(capture.titles) or ["copies and native calls"]
        title = f"a graph of {'; '.join(titles[:_MOST_TITLES])}{'; ...' if len(titles) > _MOST_TITLES else ''}"
        self._ready(title, executable, {**capture.written, record: True}, bool(self._locks or self._mirrors))

    def _launch_guarded(self, stream: StreamCore) -> None:
        with replaying(self._mirrors, stream), contextlib.ExitStack() as held:
            for lock in self._locks:
                held.enter_context(lock)
            self._enqueue(stream)

    def __repr__(self) -> str:
        state = "not ready" if self._executable is None else f"{self.handle:#x}"
        return f"<cudrv.Graph {state} on device {self.context.device.index}>"


def _refuse(status: int) -> None:
    try:
        driver.raise_status("cuStreamEndCapture", status)
    except DriverError as error:
        if status not in _CAPTURE_STATUSES:
            raise
        raise CaptureError(
            f"the capture failed with {error.name}. Code outside cudrv has waited for the stream or the whole device, "
            "or has left a stream unjoined."
        ) from error


def capture(device: int | Device | None = None) -> Graph:
    """`with cudrv.capture() as graph:` selects a private stream, whose work is recorded and not run.

    Afterwards, `graph.launch()` replays it. `device` resolves as in `cudrv.context`.
    """
    return Graph(context(device))
