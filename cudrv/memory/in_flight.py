"""Keeping host arrays alive while asynchronous copies use them."""

import collections

from cudrv.driver.event import Event


class InFlight:
    """The events of unfinished copies, each holding its host array, in case the caller drops both."""

    def __init__(self) -> None:
        self._events: collections.deque[Event] = collections.deque()

    def hold(self, event: Event, host: object) -> None:
        event._held = host
        self._events.append(event)
        # Two for each one added keeps the queue short, at a fixed cost per copy.
        self.sweep(2)

    def sweep(self, most: int | None = None) -> None:
        """Let go of the finished copies among the `most` that were checked longest ago."""
        for _ in range(len(self._events) if most is None else min(most, len(self._events))):
            try:
                event = self._events.popleft()
            except IndexError:
                return
            try:
                if event._held is not None:
                    event.done()
            finally:
                if event._held is not None:
                    self._events.append(event)
