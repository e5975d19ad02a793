"""Streams and events."""

from dataclasses import dataclass

from cudrv.sim.abi import Int, Pointer, UInt, load, serves, store, store_if_wanted
from cudrv.sim.capture import Capture, Node, check_context, check_legacy, check_stream, invalidate
from cudrv.sim.machine import Context, Stream, Thread
from cudrv.sim.ordering import Frontier
from cudrv.sim.specification import GREATEST_PRIORITY, LEAST_PRIORITY
from cudrv.sim.status import CallError, Status, require

_NON_BLOCKING = 1
_DISABLE_TIMING, _INTERPROCESS = 2, 4


@dataclass(eq=False)
class Event:
    context: Context
    timed: bool
    recorded: Frontier | None = None
    captured: tuple[Capture, frozenset[Node]] | None = None


def _event(thread: Thread, handle: int) -> Event:
    event = thread.machine.lookup(handle, Event)
    event.context.check()
    return event


def _real_event(thread: Thread, handle: int) -> Event:
    """One that the host can ask after."""
    event = _event(thread, handle)
    if event.captured is not None:
        invalidate([event.captured[0]], Status.CAPTURED_EVENT, "the event was recorded in a capture")
    return event


def _real_stream(thread: Thread, handle: int) -> Stream:
    stream = thread.stream(handle)
    check_stream(thread, stream)
    return stream


@serves("cuStreamCreateWithPriority")
def _create_stream_with_priority(thread: Thread, out: Pointer, flags: UInt, priority: Int) -> None:
    require(out and flags <= _NON_BLOCKING)
    priority = min(max(priority, GREATEST_PRIORITY), LEAST_PRIORITY)
    stream = Stream("", thread.context(), blocking=not flags, priority=priority)
    handle = thread.machine.register(stream)
    stream.name = f"stream {handle:#x}"
    store("Q", out, handle)


@serves("cuStreamCreate")
def _create_stream(thread: Thread, out: Pointer, flags: UInt) -> None:
    _create_stream_with_priority(thread, out, flags, 0)


@serves("cuStreamDestroy")
def _destroy_stream(thread: Thread, handle: Pointer) -> None:
    context = thread.machine.lookup(handle, Stream).context
    context.check()
    del thread.machine.handles[handle]
    # Else these would keep every stream until a wait for the whole context.
    context.all_work.forget_known()
    context.blocking_work.forget_known()


def _pending(stream: Stream) -> Frontier:
    """What the host waits for on a stream. An idle blocking stream does not wait for the legacy one."""
    return stream.join() if stream is stream.context.legacy else stream.frontier


@serves("cuStreamQuery")
def _query_stream(thread: Thread, handle: Pointer) -> None:
    stream = _real_stream(thread, handle)
    thread.machine.query(stream.context, _pending(stream))


@serves("cuStreamSynchronize")
def _synchronize_stream(thread: Thread, handle: Pointer) -> None:
    stream = _real_stream(thread, handle)
    thread.machine.wait(stream.context, _pending(stream))


@serves("cuStreamWaitEvent")
def _wait_for_event(thread: Thread, handle: Pointer, event_handle: Pointer, flags: UInt) -> None:
    require(flags == 0)
    stream, event = thread.stream(handle), _event(thread, event_handle)
    check_legacy(thread.machine.captures, stream)
    if event.captured is not None:
        _join_capture(thread, stream, *event.captured)
    elif event.recorded is not None:
        if stream.capture is not None:
            invalidate([stream.capture], Status.STREAM_CAPTURE_ISOLATION, "the event is outside the stream's capture")
        stream.join().merge(event.recorded)
        stream.publish()


def _join_capture(thread: Thread, stream: Stream, capture: Capture, tips: frozenset[Node]) -> None:
    require(capture in thread.machine.captures, Status.CAPTURED_EVENT, "the event's capture has ended")
    if stream is stream.context.legacy:
        invalidate([capture], Status.STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot be captured")
    if stream.capture is not None and stream.capture is not capture:
        invalidate([capture, stream.capture], Status.STREAM_CAPTURE_MERGE, "the stream is in another capture")
    stream.capture = capture
    capture.tips[stream] = capture.tips.get(stream, frozenset()) | tips


@serves("cuStreamGetCtx")
def _stream_context(thread: Thread, handle: Pointer, out: Pointer) -> None:
    store("Q", out, thread.stream(handle).context.handle)


@serves("cuStreamGetCtx", since=12050)
def _stream_contexts(thread: Thread, handle: Pointer, out: Pointer, green: Pointer) -> None:
    _stream_context(thread, handle, out)
    store_if_wanted("Q", green, 0)


@serves("cuStreamGetDevice")
def _stream_device(thread: Thread, handle: Pointer, out: Pointer) -> None:
    store("i", out, thread.stream(handle).context.device.index)


@serves("cuStreamGetId")
def _stream_identity(thread: Thread, handle: Pointer, out: Pointer) -> None:
    store("Q", out, _real_stream(thread, handle).serial)


@serves("cuStreamGetPriority")
def _stream_priority(thread: Thread, handle: Pointer, out: Pointer) -> None:
    store("i", out, thread.stream(handle).priority)


@serves("cuStreamGetFlags")
def _stream_flags(thread: Thread, handle: Pointer, out: Pointer) -> None:
    store("I", out, 0 if _real_stream(thread, handle).blocking else _NON_BLOCKING)


@serves("cuThreadExchangeStreamCaptureMode")
def _exchange_capture_mode(thread: Thread, mode: Pointer) -> None:
    (new,) = load("i", mode)
    require(0 <= new <= 2)
    store("i", mode, thread.capture_mode)
    thread.capture_mode = new


@serves("cuEventCreate")
def _create_event(thread: Thread, out: Pointer, flags: UInt) -> None:
    require(out and flags < 8 and (flags & _DISABLE_TIMING or not flags & _INTERPROCESS))
    store("Q", out, thread.machine.register(Event(thread.context(), timed=not flags & _DISABLE_TIMING)))


@serves("cuEventDestroy")
def _destroy_event(thread: Thread, handle: Pointer) -> None:
    _event(thread, handle)
    del thread.machine.handles[handle]


@serves("cuEventRecord")
def _record(thread: Thread, handle: Pointer, stream_handle: Pointer) -> None:
    event, stream = _event(thread, handle), thread.stream(stream_handle)
    require(
        event.context is stream.context, Status.INVALID_HANDLE, "the event and the stream are of different contexts"
    )
    if stream.capture is not None:
        require(stream.capture.valid, Status.STREAM_CAPTURE_INVALIDATED)
        event.recorded, event.captured = None, (stream.capture, stream.capture.tips[stream])
        return
    check_legacy(thread.machine.captures, stream)
    frontier = stream.join()
    frontier.due = max(frontier.due, thread.machine.clock.now())
    stream.publish()
    event.recorded, event.captured = frontier.copy(), None


@serves("cuCtxRecordEvent")
def _record_context(thread: Thread, context_handle: Pointer, handle: Pointer) -> None:
    context, event = thread.machine.lookup(context_handle, Context, Status.INVALID_CONTEXT), _event(thread, handle)
    check_context(thread, context)
    require(event.context is context, Status.INVALID_HANDLE, "the event is of another context")
    event.recorded, event.captured = context.all_work.copy(), None


@serves("cuCtxWaitEvent")
def _hold_context(thread: Thread, context_handle: Pointer, handle: Pointer) -> None:
    context = thread.machine.lookup(context_handle, Context, Status.INVALID_CONTEXT)
    check_context(thread, context)
    context.barrier.merge(_real_event(thread, handle).recorded or Frontier())
    context.barrier.forget_known()


@serves("cuEventQuery")
def _query_event(thread: Thread, handle: Pointer) -> None:
    event = _real_event(thread, handle)
    thread.machine.query(event.context, event.recorded or Frontier())


@serves("cuEventSynchronize")
def _synchronize_event(thread: Thread, handle: Pointer) -> None:
    event = _real_event(thread, handle)
    thread.machine.wait(event.context, event.recorded or Frontier())


@serves("cuEventElapsedTime")
def _elapsed_time(thread: Thread, out: Pointer, start: Pointer, end: Pointer) -> None:
    times = []
    for event in (_event(thread, start), _event(thread, end)):
        if event.recorded is None or not event.timed:
            raise CallError(Status.INVALID_HANDLE)
        times.append(event.recorded.due)
    require(max(times) <= thread.machine.clock.now(), Status.NOT_READY)
    store("f", out, 1000 * (times[1] - times[0]))
