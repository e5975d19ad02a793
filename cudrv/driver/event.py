"""Events."""

from cudrv._api import driver
from cudrv._hot.native import Current, Owned
from cudrv._hot.selection import ContextCore, StreamCore

_DISABLE_TIMING = 2


def new_event(context: ContextCore, *, timing: bool = False) -> Owned:
    owned: Owned = context._gate.create("cuEventCreate", "cuEventDestroy", 0 if timing else _DISABLE_TIMING)
    return owned


class Event:
    """A point in a stream's work. `Stream.record` and `memcpy_async` make them."""

    __slots__ = ("__weakref__", "_context", "_held", "_owned", "_ticket", "_timeline", "_timing")

    def __init__(self, stream: StreamCore, *, timing: bool = False) -> None:
        self._context = stream.context
        self._timeline = stream._timeline
        self._timing = timing
        self._owned = new_event(stream.context, timing=timing)
        self._ticket = self._timeline.record(self._owned)
        # What the work before this event still needs alive.
        self._held: object = None

    @property
    def handle(self) -> int:
        """The raw `CUevent`. It lives as long as this object, and must not be recorded again."""
        return self._owned.handle

    def synchronize(self) -> None:
        """Wait until the work before this event is done."""
        self._timeline.event_done(self._owned, self._ticket, True)
        self._held = None

    def done(self) -> bool:
        """Whether the work before this event is done. It does not wait."""
        if not self._timeline.event_done(self._owned, self._ticket, False):
            return False
        self._held = None
        return True

    def elapsed_ms(self, start: "Event") -> float:
        """The GPU's time from `start` to this event. It waits for both."""
        if not (self._timing and start._timing):
            raise ValueError("elapsed_ms needs two events made by stream.record(timing=True)")
        if start._context is not self._context:
            raise ValueError("elapsed_ms needs two events of one device")
        start.synchronize()
        self.synchronize()
        with Current(self._context.handle):
            return driver.elapsed_ms(start.handle, self.handle)

    def __repr__(self) -> str:
        return f"<cudrv.Event {self.handle:#x} on device {self._context.device.index}>"
