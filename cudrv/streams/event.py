"""CUDA events."""

from collections.abc import Generator
from typing import Any, Self

from cudrv.bindings import driver
from cudrv.bindings._driver_table import CurrentContext, OwnedHandle
from cudrv.devices.device import Device
from cudrv.devices.handles import checked_handle
from cudrv.errors import CaptureError
from cudrv.ordering._timeline import note_wait
from cudrv.streams._selection import ContextCore, StreamCore, resolve_context
from cudrv.streams.async_wait import until


class Event:
    """A CUDA event: a point in a stream's work. `Stream.record` and `memcpy_async` return one. A task can `await` it.

    Args:
        stream: The stream on which to record the event now.
        timing: Whether `elapsed_ms` can use the event.
    """

    __slots__ = ("__weakref__", "_capture", "_context", "_owned", "_ticket", "_timeline", "_timing")

    def __init__(self, stream: StreamCore, *, timing: bool = False) -> None:
        self._context = stream.context
        self._timeline = stream._timeline
        self._timing = timing
        self._owned: OwnedHandle = stream.context._release_queue.new_event(timing=timing)
        capture = self._timeline.capture()
        # The id of the capture in which it was recorded, if any.
        self._capture: int | None = None if capture is None else capture.number
        self._ticket = self._timeline.record(self._owned, capture is not None)

    @classmethod
    def from_handle(cls, handle: Any, *, device: int | Device | ContextCore | None = None) -> Self:
        """Borrow a raw `CUevent`, which cudrv never records or destroys.

        Each wait or query is for the work that its owner has last recorded it after. That must be outside a capture.

        Args:
            handle: The `CUevent`, as an int, a `ctypes.c_void_p` or a handle of `cuda.bindings`.
            device: The device or context that it was created in. Defaults to `cudrv.context()`.

        Returns:
            An `Event`, which can be used for as long as the handle is valid.

        Raises:
            TypeError: `handle` has none of those types.
            ValueError: `handle` cannot be an address.
        """
        address = checked_handle(handle, "an event's handle")
        if address < driver.LOWEST_ADDRESS:
            raise ValueError(f"an event's handle cannot be {address}")
        event = cls.__new__(cls)
        event._context, event._owned = resolve_context(device), OwnedHandle(address, None, None)
        # Ticket 0 is always done, so a wait for this event says nothing about that stream.
        event._timeline, event._ticket = event._context.default_stream._timeline, 0
        # Only the driver knows whether it has timing.
        event._timing, event._capture = True, None
        return event

    @property
    def handle(self) -> int:
        """The raw `CUevent`. It lives as long as this object, and must not be recorded again."""
        return self._owned.handle

    def synchronize(self) -> None:
        """Wait until the work before this event is done.

        Raises:
            CaptureError: The event was recorded during a capture.
        """
        self._sync_or_query(True)

    def done(self) -> bool:
        """Query the event without waiting.

        Returns:
            True if the work before this event is done.

        Raises:
            CaptureError: The event was recorded during a capture.
        """
        if is_done := self._sync_or_query(False):
            note_wait()
        return is_done

    def __await__(self) -> Generator[Any, None, None]:
        """Wait for the event without blocking the event loop."""
        return until(self.done).__await__()

    def _sync_or_query(self, block: bool) -> bool:
        if self._capture is not None:
            raise CaptureError("this event was recorded in a capture: only streams of that capture can wait for it")
        return self._timeline.event_done(self._owned, self._ticket, block)

    def elapsed_ms(self, start: "Event") -> float:
        """Wait for `start` and for this event, and measure the GPU's time between them.

        Args:
            start: The earlier event.

        Returns:
            The time in milliseconds.

        Raises:
            ValueError: An event was recorded without `timing=True`, or the two are in different contexts.
        """
        if not isinstance(start, Event):
            raise TypeError(f"elapsed_ms takes a cudrv.Event, got {type(start).__name__}")
        if not (self._timing and start._timing):
            raise ValueError("elapsed_ms needs two events made by stream.record(timing=True)")
        if start._context is not self._context:
            raise ValueError("elapsed_ms needs two events of one device")
        start.synchronize()
        self.synchronize()
        with CurrentContext(self._context._raw):
            return driver.elapsed_ms(start.handle, self.handle)

    def __repr__(self) -> str:
        return f"<cudrv.Event {self.handle:#x} on device {self._context.device.index}>"
