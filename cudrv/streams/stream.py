"""CUDA streams, both those that cudrv creates and those that it borrows from other code."""

import operator
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, Self, cast

from cudrv.bindings import driver
from cudrv.bindings._driver_table import OwnedHandle
from cudrv.devices.device import Device
from cudrv.devices.handles import checked_stream_handle, is_stream_object, stream_handle_of
from cudrv.errors import CaptureError
from cudrv.ordering._timeline import Timeline, own_timeline
from cudrv.streams._selection import (
    ContextCore,
    StreamCore,
    context_of_stream,
    known_stream,
    resolve_context,
    stream_at,
)
from cudrv.streams.event import Event

if TYPE_CHECKING:
    from cudrv.streams.context import Context


class OtherStream(Protocol):
    """Another library's stream, such as PyTorch's or CuPy's."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


AnyStream = StreamCore | OtherStream | None
"""The type of a `stream=` argument."""


class Stream(StreamCore):
    """A non-blocking CUDA stream. `with stream:` selects it for this thread's or task's cudrv calls.

    Args:
        priority: The stream's priority. A lower number runs first. It is clamped to the device's range.
        device: A device, as for `cudrv.context`, or a context.
    """

    context: "Context"
    """The context that it runs in."""

    _owner: object = None

    def __init__(self, priority: int = 0, *, device: int | Device | ContextCore | None = None) -> None:
        priority = max(-(2**31), min(operator.index(priority), 2**31 - 1))
        context = resolve_context(device)
        context._poll_dropped_streams()
        super().__init__(context, context._release_queue.new_timeline(priority))

    @classmethod
    def from_handle(cls, stream: Any, *, device: int | Device | ContextCore | None = None) -> Self:
        """Borrow a stream that other code owns.

        cudrv never destroys it, and touches it only during calls that name or select it.

        Args:
            stream: A raw `CUstream`, or an object with `__cuda_stream__`, which is then kept alive.
            device: The device whose default stream is meant, if the handle is 0, 1 or 2.

        Returns:
            A `Stream` that queues its work on that handle.

        Raises:
            TypeError: `stream` is not a handle and has no `__cuda_stream__`.
            ValueError: The handle is not 0, 1, 2 or an address.
        """
        if isinstance(found := known_stream(stream) or stream, cls):
            return found
        handle = stream_handle_of(stream) if is_stream_object(stream) else checked_stream_handle(stream)
        context = context_of_stream(handle, device)
        known = stream_at(context, handle)
        if known is context.default_stream:
            return cast(Self, known)
        # A capturing stream's id cannot be read, so `known` may be a destroyed stream that had this handle.
        borrowed = (
            cls._wrap_timeline(context, known._timeline)
            if known._timeline.capture() is None
            else cls._wrap_handle(context, handle)
        )
        borrowed._owner = stream
        return borrowed

    @classmethod
    def _wrap_handle(cls, context: ContextCore, handle: int) -> Self:
        context._poll_dropped_streams()
        timeline = own_timeline(handle) or Timeline(
            context._release_queue, OwnedHandle(handle, None, None), handle != driver.LEGACY_STREAM
        )
        return cls._wrap_timeline(context, timeline)

    @classmethod
    def _wrap_timeline(cls, context: ContextCore, timeline: Timeline) -> Self:
        stream = cls.__new__(cls)
        StreamCore.__init__(stream, context, timeline)
        return stream

    @property
    def handle(self) -> int:
        """The raw `CUstream`, which lives at least as long as this object. The default stream's is 1."""
        return self._timeline.expose()

    def __cuda_stream__(self) -> tuple[int, int]:
        """Return (0, handle), by which other libraries can use this stream."""
        return 0, self.handle

    def record(self, timing: bool = False) -> Event:
        """Record an event after the work queued so far.

        Args:
            timing: Whether `Event.elapsed_ms` can use the event.

        Returns:
            A new event.
        """
        return Event(self, timing=timing)

    def wait(self, event_or_stream: "Event | Stream") -> None:
        """Make this stream's later work wait, on the GPU, for an event or another stream.

        Waiting for an event of an open capture joins this stream to that capture. If this stream is capturing and the
        event was recorded outside any capture, the host waits for it instead.

        Args:
            event_or_stream: An event, or a stream, which stands for the work that it has queued so far.

        Raises:
            TypeError: The argument is not an `Event` or a `Stream` of cudrv.
            CaptureError: The event's capture has ended, or this stream cannot join it, because it is the default stream
                or is in another capture.
        """
        event = event_or_stream.record() if isinstance(event_or_stream, Stream) else event_or_stream
        if not isinstance(event, Event):
            raise TypeError(f"a stream waits for a cudrv.Event or a cudrv.Stream, got {type(event).__name__}")
        if event._context is not self.context:
            event._context._raw.check()
        capture = self._timeline.capture()
        if event._capture is None and capture is not None:
            # A graph cannot depend on work outside it.
            event.synchronize()
            return
        if event._capture != (None if capture is None else capture.number):
            self._enter_capture(event, capture is not None)
        self._timeline.wait(event._owned, event._timeline, event._ticket)

    def _enter_capture(self, event: Event, in_another: bool) -> None:
        capture = event._timeline.capture()
        if capture is None or capture.number != event._capture:
            raise CaptureError("this event was recorded in a capture that has ended")
        if in_another or self._timeline.handle == driver.LEGACY_STREAM:
            raise CaptureError("neither the default stream nor one of another capture can wait for captured work")
        # Record an event before the stream joins the capture, so that others can still wait for its earlier work.
        self.record()
        self._timeline.expose()
        capture.forks[self._timeline] = self

    def access(self, reads: Iterable[Any] = (), writes: Iterable[Any] = ()) -> AbstractContextManager[Self]:
        """Order a `with` block of native calls on this stream as one operation on some arrays.

        The context is current inside the block. Its work follows earlier work on the arrays, and later work follows it.

        Args:
            reads: The device, mirrored or pinned arrays that the block reads.
            writes: Those that it writes.

        Returns:
            A context manager that yields this stream.

        Raises:
            TypeError: An item is not a device, mirrored or pinned array.
            ValueError: An array is in another context, or one in `writes` is read-only.
        """
        return self.context._services.access(self, reads, writes)

    def synchronize(self) -> None:
        """Wait until the queued work is done.

        Raises:
            CaptureError: The stream is being captured.
        """
        self._timeline.synchronize()

    def done(self) -> bool:
        """Query the stream without waiting.

        Returns:
            True if the queued work is done.

        Raises:
            CaptureError: The stream is being captured.
        """
        return self._timeline.done()

    def __repr__(self) -> str:
        return f"<cudrv.Stream {self._timeline.handle:#x} on device {self.context.device.index}>"


def foreign_stream(handle: int, context: ContextCore) -> StreamCore:
    """Return the stream to order against when another library names `handle` for an array of `context`."""
    # The legacy stream synchronizes with every per-thread default stream, so it stands in for them.
    if handle <= driver.PER_THREAD_STREAM:
        return context.default_stream
    return stream_at(context_of_stream(handle, context), handle)


def refuse_in_capture(stream: StreamCore, what: str, advice: str = "Run it once before the capture.") -> None:
    """Raise if the stream is being captured. Call it before anything is queued, so that the capture stays valid."""
    if stream._timeline.capture() is not None:
        raise CaptureError(f"{what} has to wait, which a graph cannot. {advice}")


def outside(stream: StreamCore) -> StreamCore:
    """Return a stream whose work runs now: `stream`, or the default stream if that is being captured."""
    return stream if stream._timeline.capture() is None else stream.context.default_stream
