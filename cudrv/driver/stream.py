"""Streams, cudrv's own and borrowed."""

import operator
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self, cast

from cudrv._api import driver
from cudrv._hot.borrowed import stream_at
from cudrv._hot.native import Owned
from cudrv._hot.selection import ContextCore, StreamCore, resolve_context, set_stream_source
from cudrv._hot.timeline import Timeline, own_timeline, set_per_thread_watcher
from cudrv.driver import per_thread
from cudrv.driver.device import ContextHandle, Device, checked_handle
from cudrv.driver.event import Event
from cudrv.errors import CaptureError

if TYPE_CHECKING:
    from cudrv.runtime.context import Context

_NON_BLOCKING = 1


class Stream(StreamCore):
    """A non-blocking CUDA stream. `with stream:` selects it for this thread's or task's cudrv calls.

    A lower `priority` runs first, and is clamped to what the device offers. `device` resolves as in `cudrv.context`.
    """

    context: "Context"
    """The context that it runs in."""

    _lender: object = None

    def __init__(self, priority: int = 0, *, device: int | Device | ContextCore | None = None) -> None:
        priority = max(-(2**31), min(operator.index(priority), 2**31 - 1))
        context = resolve_context(device)
        context._poll_abandoned()
        owned = context._gate.create("cuStreamCreateWithPriority", "cuStreamDestroy", _NON_BLOCKING, priority)
        super().__init__(context, Timeline(context.handle, owned, context._gate.new_event()))

    @classmethod
    def from_handle(cls, stream: Any, *, device: int | Device | ContextCore | None = None) -> Self:
        """Borrow a raw `CUstream`, or that of an object with `__cuda_stream__`, which is then kept alive.

        cudrv never destroys it, and touches it only during calls that name or select it. `device` says whose default
        stream 0, 1 or 2 is.
        """
        if isinstance(stream, cls):
            return stream
        handle = _handle_of(stream) if hasattr(stream, "__cuda_stream__") else checked_stream_handle(stream)
        context = _context_of(handle, device)
        known = stream_at(context, handle)
        if known is context.default_stream:
            return cast(Self, known)
        # During a capture, nothing can tell whether the known one is a dead stream that had this handle.
        borrowed = (
            cls._on(context, known._timeline) if known._timeline.capture() is None else cls._over(context, handle)
        )
        borrowed._lender = stream
        return borrowed

    @classmethod
    def _over(cls, context: ContextCore, handle: int) -> Self:
        context._poll_abandoned()
        timeline = own_timeline(handle) or Timeline(
            context.handle, Owned(handle, None, None), context._gate.new_event(), handle != driver.LEGACY_STREAM
        )
        return cls._on(context, timeline)

    @classmethod
    def _on(cls, context: ContextCore, timeline: Timeline) -> Self:
        stream = cls.__new__(cls)
        StreamCore.__init__(stream, context, timeline)
        return stream

    @property
    def handle(self) -> int:
        """The raw `CUstream`, which lives at least as long as this object. The default stream's is 1."""
        return self._timeline.expose()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def record(self, timing: bool = False) -> Event:
        """An event after the work queued so far. With `timing`, it serves `Event.elapsed_ms`."""
        return Event(self, timing=timing)

    def wait(self, event_or_stream: "Event | Stream") -> None:
        """Put this stream's later work after an event, or after what another stream has queued so far.

        Waiting for a point of an open capture draws this stream into that capture.
        """
        event = event_or_stream.record() if isinstance(event_or_stream, Stream) else event_or_stream
        if not isinstance(event, Event):
            raise TypeError(f"a stream waits for a cudrv.Event or a cudrv.Stream, got {type(event).__name__}")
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
        # Its last chance of an event, by which others can still follow its earlier work.
        self.record()
        self._timeline.expose()
        capture.forks.append(self)

    def access(self, reads: Iterable[Any] = (), writes: Iterable[Any] = ()) -> AbstractContextManager[Self]:
        """For a `with` block of native calls that use these arrays on this stream.

        The context is current inside. The block's work follows earlier work on the arrays, and later work follows it.
        """
        return cast(AbstractContextManager[Self], self.context._access(self, reads, writes))

    def synchronize(self) -> None:
        """Wait until the queued work is done."""
        self._timeline.synchronize()

    def done(self) -> bool:
        """Whether the queued work is done. It does not wait."""
        return self._timeline.done()

    def __repr__(self) -> str:
        return f"<cudrv.Stream {self._timeline.handle:#x} on device {self.context.device.index}>"


def checked_stream_handle(given: object) -> int:
    handle = checked_handle(given, "a stream's handle")
    if driver.PER_THREAD_STREAM < handle < driver.LOWEST_ADDRESS:
        raise ValueError(f"a stream's handle is 0, 1, 2 or an address, got {handle}")
    return handle


def _handle_of(stream: Any) -> int:
    offer = stream.__cuda_stream__
    version, handle = offer() if callable(offer) else offer
    if version != 0:
        raise ValueError(f"cudrv reads version 0 of __cuda_stream__, and was given {version!r}")
    return checked_stream_handle(handle)


def _context_of(handle: int, device: object) -> ContextCore:
    if handle <= driver.PER_THREAD_STREAM:
        return resolve_context(device)
    return resolve_context(ContextHandle(driver.query("cuStreamGetCtx", handle)))


def peer_stream(handle: int, context: ContextCore) -> StreamCore:
    """The stream to order with, where another library names `handle` for an array of `context`."""
    # The legacy stream is in order with every thread's own default stream.
    if handle <= driver.PER_THREAD_STREAM:
        return context.default_stream
    return stream_at(_context_of(handle, context), handle)


def _named(stream: Any, fallback: ContextCore | None) -> StreamCore:
    if not hasattr(stream, "__cuda_stream__"):
        raise TypeError(
            f"stream must be a cudrv.Stream or None, or have __cuda_stream__, got {type(stream).__name__}. "
            "Stream.from_handle borrows a raw handle."
        )
    handle = _handle_of(stream)
    return stream_at(_context_of(handle, fallback), handle)


set_stream_source(_named)
set_per_thread_watcher(per_thread.note_use)
