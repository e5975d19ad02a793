"""The gate for calls that stall the device or break a graph capture, and the releases that wait for it.

A finalizer only queues its handle here. It may run on any thread, inside any lock, or during someone's capture.
"""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cudrv._api import driver
from cudrv._hot.native import Current, Owned
from cudrv._hot.order import Record

_BACKLOG = 64


class _Release(NamedTuple):
    action: Callable[[int], None]
    handle: int
    record: Record | None = None


class Gate:
    """One context's gate."""

    def __init__(self, context: int) -> None:
        self.context = context
        self._light: collections.deque[_Release] = collections.deque()
        self._heavy: collections.deque[_Release] = collections.deque()

    @contextlib.contextmanager
    def passage(self) -> Iterator[None]:
        """Make the context current, in relaxed capture mode."""
        with Current(self.context), driver.relaxed_capture_mode():
            yield

    def create(self, create: str, destroy: str, *args: int) -> Owned:
        """Make a stream or event, whose release neither stalls nor has to wait."""
        if len(self._light) >= _BACKLOG:
            self._run(self._light)
        with Current(self.context):
            handle = driver.query(create, *args)
            return Owned(handle, self._light, _Release(functools.partial(driver.call, destroy), handle))

    def own(self, handle: int, release: Callable[[int], None], record: Record) -> Owned:
        """Own a handle whose release stalls the device, and must follow the work in `record`."""
        return Owned(handle, self._heavy, _Release(release, handle, record))

    def drain(self) -> None:
        """Run every queued release."""
        self._run(self._heavy)
        self._run(self._light)

    def _run(self, queue: collections.deque[_Release]) -> None:
        if not queue:
            return
        with self.passage():
            while True:
                try:
                    release = queue.popleft()
                except IndexError:
                    return
                try:
                    if release.record is not None:
                        release.record.wait()
                    release.action(release.handle)
                except Exception:
                    # Not on Ctrl-C, which may come after the release: a second one could hit a recycled handle.
                    queue.append(release)
                    raise
