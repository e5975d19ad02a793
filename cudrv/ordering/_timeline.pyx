"""The progress of each stream: what has been queued on it, what has finished, and what it has waited for.

A stream's lock is held from taking a ticket to enqueueing the work, so whoever holds it knows that every ticket is on
the real stream. No thread holds two of these locks, or synchronizes while it holds one; only the enqueueing call itself
may block.

cudrv records an event on one of its own streams only when something has to wait for it. A borrowed stream, one that
other code owns, may be destroyed or captured as soon as a call returns. So each operation on it ends with an event, and
later waits use only that event.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudrv.bindings._driver_table cimport check, check_exists, driver, enter_context, is_capturing, leave_context
from cudrv.bindings._waits cimport driver_says_done
from cudrv.ordering._stream_lock cimport NOBODY

from cudrv.errors import CaptureError
from cudrv.ordering.per_thread_stream import note_use

cdef extern from "Python.h":
    Py_ssize_t references "Py_REFCNT"(PyObject* value) noexcept

cdef enum:
    CAPTURE_IMPLICIT = 906
    MAX_MARKS = 256
    FOLLOWED_STEP = 64

# The address of each live timeline, by serial number. These are weak references that run no Python code when they die.
cdef dict addresses = {}
cdef uint64_t last_serial = 0
# The serial numbers of cudrv's own streams, by their handles.
cdef dict serials = {}
cdef OwnedHandle NO_STREAM = OwnedHandle(LEGACY, None, None)
kept_alive, listeners = [], []


@cython.no_gc
cdef class KeptAlive:
    """An item of `kept_alive`, which is dropped once the host learns that its work is done. See `_keep_alive`."""

    cdef bint is_done(self) noexcept:
        return True


cdef void release_finished() noexcept:
    """Drop the items of `kept_alive` whose work is done."""
    cdef Py_ssize_t i, kept = 0
    # This list is made first and dropped last, because either step can run finalizers that add to `kept_alive`.
    cdef list finished = []
    for i in range(len(kept_alive)):
        if (<KeptAlive>kept_alive[i]).is_done():
            finished.append(kept_alive[i])
        else:
            kept_alive[kept] = kept_alive[i]
            kept += 1
    del kept_alive[kept:]


@cython.no_gc
cdef class ProgressListener:
    """An item of `listeners`. See memory/_busy_views.pyx."""

    cdef int note_progress(self) except -1:
        """A timeline's `completed` has risen."""
        return 0

    cdef int note_wait(self) except -1:
        """The program has learnt that some work is done, and may conclude the same of any work before it."""
        return 0


cpdef int note_wait() except -1:
    for listener in listeners:
        (<ProgressListener>listener).note_wait()
    return 0


cdef Timeline timeline_numbered(object serial):
    address = addresses.get(serial)
    return None if address is None else <Timeline><PyObject*><uintptr_t>address


def own_timeline(handle):
    """Return the timeline of the stream with this handle if cudrv created it, else None."""
    return timeline_numbered(serials.get(handle))


def timelines_in(RawContext context not None):
    """Return every live timeline of a context."""
    cdef Timeline timeline
    cdef list found = []
    for serial in addresses.copy():
        timeline = timeline_numbered(serial)
        if timeline is not None and timeline.context is context:
            found.append(timeline)
    return found


@cython.final
@cython.no_gc
cdef class Timeline(StreamLock):
    """The numbering of one stream's operations, and what is known of their progress.

    Each operation gets a ticket: the next integer, from 1. A stream runs in order, so a ticket that is done implies all
    earlier ones, and a (timeline, ticket) pair names a point in the GPU's work without a CUDA event.

    Access logs keep a timeline alive after its `Stream` is gone. Deallocating one runs no Python code, which keeps an
    update of a log atomic.
    """

    def __cinit__(self, release_queue, OwnedHandle stream not None, bint borrowed=False, barrier=None):
        """`release_queue` is that of the stream's context. It is None for a stream that is never used."""
        global last_serial
        if release_queue is not None:
            self.release_queue = release_queue
            self.context = release_queue.context
            self.spare_event = release_queue.new_event()
        self.borrowed = self.watched = borrowed
        self.barrier = barrier
        self.stream = stream.pointer
        self.owned_stream = stream
        self.followed = {}
        self.marks, self.mark_events = [], []
        last_serial += 1
        self.serial = last_serial
        addresses[self.serial] = <uintptr_t><PyObject*>self
        if stream.queue is not None:
            serials[stream.handle] = self.serial

    def __dealloc__(self):
        if self.serial is not None:
            addresses.pop(self.serial, None)
            if self.owned_stream.queue is not None:
                serials.pop(<uintptr_t>self.stream, None)

    @property
    def handle(self):
        return self.owned_stream.handle

    def expose(self):
        """Return the handle for use by other code, and from now on check the stream for captures."""
        self.watched = <uintptr_t>self.stream != LEGACY
        return self.owned_stream.handle

    cdef bint has_ended(self) except -1:
        """Return True if the host has destroyed this stream's context. All its work then counts as done."""
        if not self.context.marker or self.context.exists():
            return False
        self.advance(self.issued)
        return True

    cdef int lose_user(self) except -1:
        self.users -= 1
        if not self.users and self.abandoned is not None:
            self.abandoned.append(self.serial)
        return 0

    cdef bint release_if_idle(self) except -1:
        """Release a stream that has no users, if its work is done. Return False if it must be polled again."""
        if not self.users and not self.is_done_through(self.submitted, False):
            return False
        if self.users or self.owned_stream.queue is None:
            return True
        if self.issued > self.completed:
            return False
        serials.pop(<uintptr_t>self.stream, None)
        # Another thread may be about to query the stream for a ticket that it saw unfinished. Leave it a valid handle.
        self.stream, self.watched = <void*>LEGACY, False
        self.owned_stream = NO_STREAM
        return True

    cpdef object capture(self):
        """Return the stream's open `Capture`, or None. The stream must be known to exist."""
        if self.watched:
            check_exists(self.context)
        return self.capture_in_context()

    cdef object capture_in_context(self):
        """Do `capture` for a caller that has just entered the context, and so knows that it has not been reset."""
        if not self.watched:
            return None
        if self.barrier is not None:
            return self.barrier.capture()
        if <uintptr_t>self.stream != PER_THREAD and not is_capturing(self.stream):
            return None
        cdef int pushed = enter_context(self.context)
        try:
            return self.release_queue.capture_on(self)
        finally:
            leave_context(pushed)

    cdef bint query_breaks_capture(self) except -1:
        """Return True if `cuStreamQuery` on this stream, which is not borrowed, would invalidate a graph capture.

        That is so if it is capturing, or if it is the legacy stream and a blocking stream is capturing.
        """
        if <uintptr_t>self.stream != LEGACY:
            return self.capture() is not None
        cdef int capturing, pushed = enter_context(self.context)
        cdef int status = driver.cuStreamIsCapturing(self.stream, &capturing)
        leave_context(pushed)
        return status == CAPTURE_IMPLICIT or check("cuStreamIsCapturing", status)

    cdef int raise_if_capturing(self) except -1:
        if self.capture() is not None:
            raise CaptureError(
                "this call has to follow earlier work on a stream that is now being captured, which CUDA cannot "
                "arrange. Make it before or after the capture, or on that stream."
            )
        return 0

    cdef void release(self) noexcept:
        self.submitted = self.issued
        StreamLock.release(self)

    cdef uint64_t take_ticket(self) noexcept:
        """Return a ticket for what other code has queued on one of cudrv's own streams, with no lock or driver call."""
        self.issued += 1
        if self.holder == NOBODY:
            self.submitted = self.issued
        return self.issued

    cdef uint64_t checkpoint(self) except 0:
        """Return a ticket for what other code has queued so far. The stream must be known to exist."""
        self.raise_if_capturing()
        if not self.borrowed:
            return self.take_ticket()
        self.acquire()
        try:
            record_event(self, self.spare_event)
            self.issued += 1
            return self.issued
        finally:
            self.release()

    cdef int record_end_event(self) except -1:
        """Record the event that ends an operation on a borrowed stream. Call it with the lock, in the context."""
        try:
            return record_event(self, self.spare_event)
        except BaseException:
            # No event covers this ticket, so nothing could wait for it later. Wait for it now.
            with nogil:
                driver.cuStreamSynchronize(self.stream)
            raise

    cdef bint is_after(self, Timeline other, uint64_t ticket) except -1:
        """Return True if this stream's next operation is already certain to follow `other`'s `ticket`."""
        if other is self or ticket <= other.completed:
            return True
        return ticket <= <uint64_t>self.followed.get(other.serial, 0)

    cdef tuple mark_for(self, uint64_t ticket):
        """Return the oldest (ticket, event) of `marks` that covers `ticket`, or None."""
        cdef Py_ssize_t middle, low = 0, high = len(self.marks)
        while low < high:
            middle = (low + high) >> 1
            if <uint64_t>(<tuple>self.marks[middle])[0] < ticket:
                low = middle + 1
            else:
                high = middle
        return self.marks[low] if low < len(self.marks) else None

    cdef int note_followed(self, Timeline other, uint64_t ticket) except -1:
        if not self.is_after(other, ticket):
            # Only `sync_or_query` empties `followed`, and a borrowed stream may never get that call. So drop the
            # entries of dead timelines from time to time.
            if other.serial not in self.followed and len(self.followed) % FOLLOWED_STEP == FOLLOWED_STEP - 1:
                for serial in list(self.followed):
                    if serial not in addresses:
                        self.followed.pop(serial, None)
            self.followed[other.serial] = ticket
        return 0

    cdef int wait_for_ticket(self, Timeline other, uint64_t ticket) except -1:
        """Make this stream's later work wait for `other`'s `ticket`. The caller must hold no stream's lock."""
        if other.has_ended():
            return 0
        cdef tuple mark = other.mark_for(ticket)
        if mark is not None:
            wait_for_event(self, mark[1], True)
            return self.note_followed(other, mark[0])
        if not other.borrowed:
            other.raise_if_capturing()
        other.acquire()
        try:
            ticket = other.issued
            if not other.borrowed:
                record_event(other, other.spare_event)
            # `poll_progress` may have moved a borrowed stream's last event into `marks` meanwhile.
            mark = other.mark_for(ticket) if other.borrowed else None
            wait_for_event(self, other.spare_event if mark is None else mark[1], True)
        finally:
            other.release()
        return self.note_followed(other, ticket)

    cdef int add_mark(self, uint64_t ticket, OwnedHandle event) except -1:
        if ticket > self.completed and self.mark_for(ticket) is None:
            self.marks.append((ticket, event))
            if len(self.marks) > MAX_MARKS:
                del self.marks[0]
        return 0

    cdef int advance(self, uint64_t ticket) except -1:
        """Note that `ticket` is done, and drop what was kept until then."""
        if ticket > self.completed:
            self.completed = ticket
            while self.marks and <uint64_t>self.marks[0][0] <= ticket:
                del self.marks[0]
            for listener in listeners:
                (<ProgressListener>listener).note_progress()
            if kept_alive:
                release_finished()
        return 0

    cdef bint sync_or_query(self, bint block) except -1:
        """Synchronize the stream, or without `block` query it. Return True if it is idle, and note what is then done.

        The stream must be known to exist.
        """
        if self.capture() is not None:
            raise CaptureError("a stream cannot be waited for or queried while it is being captured")
        cdef uint64_t ticket = self.submitted
        cdef dict followed = self.followed.copy() if self.followed else None
        cdef Timeline other
        # Hold a reference, here and below, or another thread could release the stream while the driver uses it.
        cdef OwnedHandle stream = self.owned_stream
        if not driver_says_done(self.context, stream.pointer, False, block):
            return False
        if <uintptr_t>self.stream == PER_THREAD:
            # Its last operation may have been another thread's.
            return self.is_done_through(ticket, block)
        self.advance(ticket)
        if followed is not None:
            for serial, waited in followed.items():
                other = timeline_numbered(serial)
                if other is not None:
                    other.advance(waited)
                if self.followed.get(serial) == waited:
                    del self.followed[serial]
        if block:
            note_wait()
        return True

    cdef bint is_done_through(self, uint64_t ticket, bint block) except -1:
        """Return True if `ticket` is done; with `block`, wait for it.

        If no event covers the ticket, it counts as done only once the whole stream is.
        """
        cdef tuple mark
        if ticket <= self.completed or self.has_ended():
            return True
        if ticket > self.submitted:
            # Another thread is enqueueing it now.
            if not block:
                return False
            self.acquire()
            self.release()
        mark = self.mark_for(ticket)
        if mark is not None:
            return self.event_done(mark[1], mark[0], block)
        if self.borrowed:
            return self.event_done(self.spare_event, self.submitted, block)
        if not block and self.query_breaks_capture():
            return False
        return self.sync_or_query(block)

    cdef int mark_progress(self) except -1:
        """Record an event after the work so far, so that a wait for it need not cover what is queued later."""
        is_free = self.mark_events and references(PyList_GET_ITEM(self.mark_events, 0)) == 1
        event = self.mark_events.pop(0) if is_free else self.release_queue.new_event()
        self.mark_events.append(event)
        self.record(event)
        return 0

    cdef int poll_progress(self) except -1:
        """Update `completed` without waiting. A busy stream gets an event, so that a later poll can see progress."""
        cdef OwnedHandle event
        if self.marks:
            while self.marks and self.is_done_through(self.marks[0][0], False):
                pass
            return 0
        if self.is_done_through(self.submitted, False):
            return 0
        event = self.release_queue.new_event()
        if not self.borrowed:
            if not self.query_breaks_capture():
                self.record(event)
            return 0
        self.acquire()
        try:
            if self.mark_for(self.issued) is None:
                self.add_mark(self.issued, self.spare_event)
                self.spare_event = event
        finally:
            self.release()
        return 0

    def synchronize(self):
        self.sync_or_query(True)

    def done(self):
        is_done = self.sync_or_query(False)
        if is_done:
            note_wait()
        return is_done

    def finish(self):
        """Wait for cudrv's own operations. A borrowed stream may be gone by now."""
        self.is_done_through(self.submitted, True)

    def finish_if_safe(self):
        """Do `finish`, unless that could invalidate a capture. The default stream's other work is waited for too."""
        if self.borrowed:
            self.finish()
        elif <uintptr_t>self.stream == LEGACY or (self.owned_stream.queue is not None and self.issued > self.completed):
            if not self.query_breaks_capture():
                self.sync_or_query(True)

    def note_completed(self, uint64_t ticket):
        """Note that `ticket` is done, which the host has learnt by other means."""
        self.advance(ticket)

    def record(self, OwnedHandle event not None, bint captured=False):
        """Record `event`, which is never recorded again, and return the newest ticket that it covers."""
        cdef uint64_t ticket
        self.acquire()
        try:
            if captured:
                return record_event(self, event)
            ticket = self.issued
            if <uintptr_t>self.stream == PER_THREAD:
                wait_for_event(self, self.spare_event)
            record_event(self, event)
            self.add_mark(ticket, event)
        finally:
            self.release()
        return ticket

    def wait(self, OwnedHandle event not None, Timeline source not None, uint64_t ticket):
        """Make later work wait for an event. `ticket` is what `source.record` returned for it."""
        wait_for_event(self, event)
        if <uintptr_t>self.stream != PER_THREAD:
            self.note_followed(source, ticket)

    def event_done(self, OwnedHandle event not None, uint64_t ticket, bint block):
        """Synchronize an event, or without `block` query it. `ticket` is what `record` returned for it."""
        # Ask the driver even if the ticket is done: work queued through the raw handle has no ticket.
        if not driver_says_done(self.context, event.pointer, True, block):
            return False
        self.advance(ticket)
        if block:
            note_wait()
        return True


cdef int record_event(Timeline timeline, OwnedHandle event) except -1:
    if timeline.barrier is not None:
        timeline.barrier.record(event.handle)
        return 0
    cdef OwnedHandle stream = timeline.owned_stream
    cdef int status, pushed = enter_context(timeline.context)
    with nogil:
        status = driver.cuEventRecord(event.pointer, stream.pointer)
    leave_context(pushed)
    return check("cuEventRecord", status)


cdef int wait_for_event(Timeline timeline, OwnedHandle event, bint all_threads=False) except -1:
    if timeline.barrier is not None:
        timeline.barrier.wait(event.handle)
        return 0
    # Every per-thread default stream waits for the legacy stream, so one wait there holds up all of them.
    cdef OwnedHandle owned = timeline.owned_stream
    cdef void* stream = <void*>LEGACY if all_threads and <uintptr_t>owned.pointer == PER_THREAD else owned.pointer
    # Every operation on a per-thread default stream starts with a wait, so this sees each thread that uses one.
    if <uintptr_t>stream == PER_THREAD:
        note_use(timeline.context)
    cdef int status, pushed = enter_context(timeline.context)
    with nogil:
        status = driver.cuStreamWaitEvent(stream, event.pointer, 0)
    leave_context(pushed)
    return check("cuStreamWaitEvent", status)
