"""Deferred release of handles, and the guard round driver calls that would invalidate a graph capture.

A finalizer only queues its handle here, because it may run on any thread, inside any lock, or during a capture.
"""

import collections
import functools
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from cudrv.bindings import driver
from cudrv.bindings._driver_table import CurrentContext, OwnedHandle, RawContext
from cudrv.bindings._guards import Guards, Item
from cudrv.bindings._waits import handles_signals
from cudrv.errors import CaptureError
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._timeline import Timeline, timelines_in
from cudrv.ordering.capture_state import Capture, LibraryStreams, capture_on

_NON_BLOCKING = 1
_BACKLOG = 64
_PATIENCE_SECONDS = 30
# Captures and the calls that exclude them poll for each other: Ctrl-C could leave a lock held, or a finalizer want it.
_POLL_SECONDS = 0.0005

_probes: list[Callable[[], bool]] = []


def add_capture_probe(probe: Callable[[], bool]) -> None:
    """Register `probe()`, which says whether another library has a capture open. No driver call lists captures."""
    _probes.append(probe)


class _Release(NamedTuple):
    action: Callable[[int], None]
    handle: int
    accesses: AccessLog | None = None
    outlives_context: bool = False


class ReleaseQueue:
    """One context's handles that await release, and its open captures, during which nothing is released."""

    library_streams: LibraryStreams
    """Set by the wiring."""

    def __init__(self, context: RawContext) -> None:
        self.context = context
        # Streams and events are quick to release. Releasing any other handle synchronizes the device.
        self._quick: collections.deque[_Release] = collections.deque()
        self._synchronizing: collections.deque[_Release] = collections.deque()
        # Every handle that has not been released, dropped or not, by the id of its entry.
        self._unreleased: dict[int, _Release] = {}
        self.captures: dict[Timeline, int] = {}
        """cudrv's own open captures, each with the thread that began it."""
        self._capture_blockers: dict[object, None] = {}

    def capture_on(self, timeline: Timeline) -> Capture | None:
        return capture_on(timeline, self.library_streams)

    def relaxed_capture(self) -> CurrentContext:
        """Make the context current, in relaxed capture mode."""
        return CurrentContext(self.context, True)

    def prepare_to_stall(self) -> None:
        """Call this before a driver call that waits for the whole device, which Ctrl-C could not end.

        It first waits, in a way that Ctrl-C does end, for the work that cudrv knows of.
        """
        if handles_signals() and self.is_free():
            for timeline in timelines_in(self.context):
                timeline.finish_if_safe()

    def is_free(self) -> bool:
        """Return True if no capture is known to be open."""
        return not self.captures and not any(probe() for probe in _probes)

    def begin_capture(self, timeline: Timeline) -> None:
        """Count a capture as open, after waiting for any call that would invalidate it."""
        while True:
            self.captures[timeline] = threading.get_ident()
            if not self._capture_blockers:
                return
            del self.captures[timeline]
            time.sleep(_POLL_SECONDS)

    def block_new_captures(self) -> AbstractContextManager[bool]:
        """Keep new captures from beginning. Yield True if none is open, so that a context-wide call is safe."""
        return Guards([Item(self._capture_blockers, object())], self.is_free)

    def between_captures(self, what: str) -> AbstractContextManager[None]:
        """Enter `relaxed_capture` once no capture is open, and keep new ones from beginning.

        This is for a call that would invalidate any capture in the context, in any mode and on any thread.
        """

        def wait() -> None:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not self.is_free():
                if threading.get_ident() in list(self.captures.values()):
                    raise CaptureError(f"{what} would end a capture that is open. Run it once before the capture.")
                if time.monotonic() > deadline:
                    raise CaptureError(
                        f"{what} would end a capture that is open, and has waited {_PATIENCE_SECONDS} s for that to "
                        "end. Run it once before the capture."
                    )
                time.sleep(_POLL_SECONDS)

        return Guards([Item(self._capture_blockers, object()), self.relaxed_capture()], wait)

    def create(self, create: str, destroy: str, *args: int) -> OwnedHandle:
        """Create a stream or event with the driver function `create`. Dropping the result queues `destroy`."""
        if len(self._quick) >= _BACKLOG:
            self._run(self._quick)
        with CurrentContext(self.context):
            handle = driver.query(create, *args)
            return self._adopt(_Release(functools.partial(driver.call, destroy), handle), self._quick)

    def _adopt(self, release: _Release, queue: collections.deque[_Release]) -> OwnedHandle:
        self._unreleased[id(release)] = release
        return OwnedHandle(release.handle, queue, release)

    def new_event(self, *, timing: bool = False) -> OwnedHandle:
        return self.create("cuEventCreate", "cuEventDestroy", 0 if timing else driver.DISABLE_TIMING)

    def new_timeline(self, priority: int = 0) -> Timeline:
        """Create a non-blocking stream."""
        return Timeline(self, self.create("cuStreamCreateWithPriority", "cuStreamDestroy", _NON_BLOCKING, priority))

    @functools.cached_property
    def side_stream(self) -> Timeline:
        """A stream for short steps that are waited for at once."""
        return self.new_timeline()

    def own(
        self, handle: int, release: Callable[[int], None], accesses: AccessLog, *, outlives_context: bool = False
    ) -> OwnedHandle:
        """Take ownership of a handle whose release synchronizes the device, and must follow the work in `accesses`.

        With `outlives_context`, it belongs to the device, and a reset does not release it.
        """
        owned = self._adopt(_Release(release, handle, accesses, outlives_context), self._synchronizing)
        accesses.kept_by(owned)
        return owned

    def bound_backlog(self) -> None:
        """Run the queued releases if too many are waiting."""
        if len(self._synchronizing) >= _BACKLOG:
            self.drain()

    def drain(self) -> None:
        """Run every queued release, unless a capture is open."""
        if self._synchronizing:
            self.prepare_to_stall()
        self._run(self._synchronizing)
        self._run(self._quick)

    def abandon(self, was_reset: bool) -> list[Callable[[], None]]:
        """Return a call that releases each handle that is left, whether it has been dropped or not, oldest first."""
        releases, self._unreleased = self._unreleased.values(), {}
        # These all lead back here through timelines, which the garbage collector cannot see into.
        self._quick, self._synchronizing = collections.deque(), collections.deque()
        self.library_streams = lambda handle, writes: []
        vars(self).pop("side_stream", None)
        return [
            functools.partial(each.action, each.handle) for each in releases if each.outlives_context or not was_reset
        ]

    def _run(self, queue: collections.deque[_Release]) -> None:
        if not queue or self.captures:
            return
        with self.relaxed_capture():
            while True:
                try:
                    release = queue.popleft()
                except IndexError:
                    return
                try:
                    if release.accesses is not None:
                        release.accesses.wait()
                    self._unreleased.pop(id(release), None)
                    release.action(release.handle)
                except CaptureError:
                    # Its work is on a stream that another library is capturing.
                    queue.append(release)
                    return
                except Exception:
                    self._unreleased[id(release)] = release
                    # Do not queue it again on Ctrl-C, which may come after the release: a second release could hit a
                    # reused handle.
                    queue.append(release)
                    raise
