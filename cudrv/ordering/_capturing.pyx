"""Knowing whether this thread or task is inside `capture()`."""

from contextvars import ContextVar

from cudrv.errors import CaptureError

# The stream of the `capture()` block that this thread or task is in.
cdef object capturing = ContextVar("cudrv.capturing", default=None)


cdef object open_capture(Timeline timeline):
    """Refuse this thread's or task's work on streams that are not capturing. Pass the result to `close_capture`."""
    global observer_count
    outer = capturing.get()
    capturing.set(timeline)
    observer_count += 1
    return outer


cdef int close_capture(Timeline timeline, object outer) except -1:
    global observer_count
    observer_count -= 1
    if capturing.get() is timeline:
        capturing.set(outer)
    return 0


cdef bint is_in_capture() except -1:
    return observer_count and capturing.get() is not None


cdef int note_scalar(object scalar) except -1:
    """Tell this thread's or task's capture, if it has one, that a launch has a `Scalar`."""
    cdef Timeline captured = capturing.get() if observer_count else None
    if captured is not None and (capture := captured.capture()) is not None:
        capture.scalars.add(scalar)
    return 0


cpdef refuse_beside_capture():
    """Raise inside `capture()`. Call it for work that would run now, and so be missing from the replays."""
    cdef Timeline captured = capturing.get() if observer_count else None
    if captured is not None and captured in captured.release_queue.captures:
        raise CaptureError(
            "this call is inside capture(), but its stream is not being captured, so it would run once and never be "
            "replayed. Name no stream, or first join yours to the capture with stream.wait(cudrv.current_stream())."
        )
