from libc.stdint cimport uint64_t

from cudrv.bindings._driver_table cimport OwnedHandle, RawContext
from cudrv.ordering._stream_lock cimport StreamLock

# CU_STREAM_LEGACY and CU_STREAM_PER_THREAD.
cdef enum:
    LEGACY = 1
    PER_THREAD = 2

cdef list kept_alive, listeners


cdef class KeptAlive:
    cdef bint is_done(self) noexcept


cdef class ProgressListener:
    cdef int note_progress(self) except -1
    cdef int note_wait(self) except -1


cdef class Timeline(StreamLock):
    # A number that identifies this timeline and, unlike a stream's handle, is never reused.
    cdef object serial
    cdef object release_queue
    cdef readonly RawContext context
    cdef void* stream
    cdef OwnedHandle owned_stream
    cdef OwnedHandle spare_event
    # Whether the stream belongs to other code, which may destroy it between calls.
    cdef readonly bint borrowed
    # Whether other code has the handle, and so may be capturing on the stream.
    cdef bint watched
    # The newest ticket that has been given out; that the driver has been given; that the host knows to be done.
    cdef readonly uint64_t issued
    cdef readonly uint64_t submitted
    cdef readonly uint64_t completed
    # The newest ticket of each other timeline, by serial number, that this stream has waited for.
    cdef dict followed
    # (ticket, event) for recently recorded events. A wait for one of these does not cover the work queued since.
    cdef list marks
    # The events that `mark_progress` has made, the oldest first. It reuses those that `marks` has let go of.
    cdef list mark_events
    # The streams that are to wait for the operation under way.
    cdef list waiting_streams
    # The events that a profile has round it.
    cdef list timing_events
    # For a timeline of a whole context, the object that records and waits for events. See streams/context_barrier.py.
    cdef object barrier
    # How many `Stream`s and `ForeignStream`s can still queue work. The last to go appends `serial` to `abandoned`,
    # unless that is None.
    cdef Py_ssize_t users
    cdef object abandoned

    cdef bint has_ended(self) except -1
    cdef int lose_user(self) except -1
    cdef bint release_if_idle(self) except -1
    cdef void release(self) noexcept
    cpdef object capture(self)
    cdef object capture_in_context(self)
    cdef bint query_breaks_capture(self) except -1
    cdef int raise_if_capturing(self) except -1
    cdef uint64_t take_ticket(self) noexcept
    cdef uint64_t checkpoint(self) except 0
    cdef int record_end_event(self) except -1
    cdef bint is_after(self, Timeline other, uint64_t ticket) except -1
    cdef int wait_for_ticket(self, Timeline other, uint64_t ticket) except -1
    cdef int note_followed(self, Timeline other, uint64_t ticket) except -1
    cdef tuple mark_for(self, uint64_t ticket)
    cdef int add_mark(self, uint64_t ticket, OwnedHandle event) except -1
    cdef int advance(self, uint64_t ticket) except -1
    cdef bint sync_or_query(self, bint block) except -1
    cdef bint is_done_through(self, uint64_t ticket, bint block) except -1
    cdef int mark_progress(self) except -1
    cdef int poll_progress(self) except -1


cdef Timeline timeline_numbered(object serial)
cdef int wait_for_event(Timeline timeline, OwnedHandle event, bint all_threads=*) except -1
