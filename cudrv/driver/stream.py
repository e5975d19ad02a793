"""Streams."""

import operator
from typing import Self

from cudrv._api import driver
from cudrv._hot.native import Owned
from cudrv._hot.order import Timeline
from cudrv._hot.selection import ContextCore, StreamCore, resolve_context
from cudrv.driver.device import Device
from cudrv.driver.event import Event, new_event

_NON_BLOCKING = 1


class Stream(StreamCore):
    """A non-blocking CUDA stream. `with stream:` selects it for this thread's or task's cudrv calls.

    A lower `priority` runs first, and is clamped to what the device offers. `device` resolves as in `cudrv.context`.
    """

    def __init__(self, priority: int = 0, *, device: int | Device | ContextCore | None = None) -> None:
        priority = max(-(2**31), min(operator.index(priority), 2**31 - 1))
        context = resolve_context(device)
        self._adopt(
            context, context._gate.create("cuStreamCreateWithPriority", "cuStreamDestroy", _NON_BLOCKING, priority)
        )

    @classmethod
    def _legacy(cls, context: ContextCore) -> Self:
        stream = cls.__new__(cls)
        stream._adopt(context, Owned(driver.LEGACY_STREAM, None, None))
        return stream

    def _adopt(self, context: ContextCore, owned: Owned) -> None:
        super().__init__(context, Timeline(context.handle, owned, new_event(context)))

    @property
    def handle(self) -> int:
        """The raw `CUstream`, which lives at least as long as this object. The default stream's is 1."""
        return self._timeline.handle

    def record(self, timing: bool = False) -> Event:
        """An event after the work queued so far. With `timing`, it serves `Event.elapsed_ms`."""
        return Event(self, timing=timing)

    def wait(self, event_or_stream: "Event | Stream") -> None:
        """Put this stream's later work after an event, or after what another stream has queued so far."""
        event = event_or_stream.record() if isinstance(event_or_stream, Stream) else event_or_stream
        if not isinstance(event, Event):
            raise TypeError(f"a stream waits for a cudrv.Event or a cudrv.Stream, got {type(event).__name__}")
        self._timeline.wait(event._owned, event._timeline, event._ticket)

    def synchronize(self) -> None:
        """Wait until the queued work is done."""
        self._timeline.synchronize()

    def done(self) -> bool:
        """Whether the queued work is done. It does not wait."""
        return self._timeline.done()

    def __repr__(self) -> str:
        return f"<cudrv.Stream {self.handle:#x} on device {self.context.device.index}>"
