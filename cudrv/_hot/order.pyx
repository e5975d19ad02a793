"""Program order across streams.

Each stream numbers its operations with tickets. A `Record` holds the tickets of an allocation's last write and of
each stream's last read. An operation waits for those that it conflicts with and has not already been put after.

A stream's lock is held from stamping to enqueueing, so whoever holds it sees every ticket on the real stream.
No thread holds two of these locks, or synchronizes while it holds one; only the enqueueing call itself may block.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_get_thread_ident,
    PyThread_release_lock,
)
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from cudrv._hot.native cimport as_pointer, check, driver, enter_context, leave_context

cdef enum:
    NOT_READY = 600
    MAX_MARKS = 16

# The address of each live timeline by its serial number: a weak reference whose end runs no Python code.
cdef dict addresses = {}
cdef uint64_t last_serial = 0


cdef Timeline timeline_numbered(object serial):
    address = addresses.get(serial)
    return None if address is None else <Timeline><PyObject*><uintptr_t>address


def timelines_in(context):
    """Every live timeline of the context with this handle."""
    cdef Timeline timeline
    cdef list found = []
    for serial in addresses.copy():
        timeline = timeline_numbered(serial)
        if timeline is not None and timeline.context == as_pointer(context):
            found.append(timeline)
    return found


@cython.final
@cython.no_gc
cdef class Timeline:
    """One stream's place in the order. Stamps keep it, and so the raw stream, alive after its `Stream` is gone.

    Releasing one runs no Python code, which keeps stamping atomic.
    """

    def __cinit__(self, context, Owned stream not None, Owned spare_event not None):
        global last_serial
        self.context = as_pointer(context)
        self.stream = stream.pointer
        self.owned_stream = stream
        self.spare_event = spare_event
        # By each other stream's serial number, the newest of its tickets that this one has waited for.
        self.followed = {}
        # (ticket, event) of recent records: waiting for one of these spares the work queued since.
        self.marks = []
        self.handover = PyThread_allocate_lock()
        if self.handover == NULL:
            raise MemoryError()
        PyThread_acquire_lock(self.handover, NOWAIT_LOCK)
        last_serial += 1
        self.serial = last_serial
        addresses[self.serial] = <uintptr_t><PyObject*>self

    def __dealloc__(self):
        if self.handover != NULL:
            addresses.pop(self.serial, None)
            PyThread_free_lock(self.handover)

    @property
    def handle(self):
        return self.owned_stream.handle

    cdef int acquire(self) except -1:
        """Take the stream's lock. The GIL guards `holder`, so only a thread that must wait pays for a real one."""
        cdef unsigned long thread = PyThread_get_thread_ident()
        if self.holder == thread:
            raise RuntimeError("a finalizer or signal handler used a stream in the middle of a call on it")
        if self.holder != NOBODY:
            self.waiters += 1
            with nogil:
                PyThread_acquire_lock(self.handover, WAIT_LOCK)
        self.holder = thread
        return 0

    cdef void release(self) noexcept:
        self.submitted = self.issued
        if self.waiters:
            # Straight to a waiter: it could never win the lock back from a thread that has the GIL.
            self.waiters -= 1
            self.holder = SOMEBODY
            PyThread_release_lock(self.handover)
        else:
            self.holder = NOBODY

    cdef bint is_after(self, Timeline other, uint64_t ticket) except -1:
        if other is self or ticket <= other.completed:
            return True
        return ticket <= <uint64_t>self.followed.get(other.serial, 0)

    cdef tuple mark_for(self, uint64_t ticket):
        cdef tuple mark
        for mark in self.marks:
            if <uint64_t>mark[0] >= ticket:
                return mark
        return None

    cdef int note_followed(self, Timeline other, uint64_t ticket) except -1:
        if not self.is_after(other, ticket):
            self.followed[other.serial] = ticket
        return 0

    cdef int follow(self, Timeline other, uint64_t ticket) except -1:
        """Put this stream's later work after `other`'s `ticket`. The caller holds no lock."""
        cdef tuple mark = other.mark_for(ticket)
        if mark is not None:
            wait_for_event(self, mark[1])
            return self.note_followed(other, mark[0])
        other.acquire()
        try:
            ticket = other.issued
            record_event(other, other.spare_event)
            wait_for_event(self, other.spare_event)
        finally:
            other.release()
        return self.note_followed(other, ticket)

    cdef int advance(self, uint64_t ticket) except -1:
        if ticket > self.completed:
            self.completed = ticket
            while self.marks and <uint64_t>self.marks[0][0] <= ticket:
                del self.marks[0]
        return 0

    cdef bint observe(self, bint block) except -1:
        """Wait for the stream or ask after it, and note what that shows to be done."""
        cdef uint64_t ticket = self.submitted
        cdef dict followed = self.followed.copy() if self.followed else None
        cdef Timeline other
        if not ask(self.context, self.stream, block, False):
            return False
        self.advance(ticket)
        if followed is not None:
            for serial, waited in followed.items():
                other = timeline_numbered(serial)
                if other is not None:
                    other.advance(waited)
                if self.followed.get(serial) == waited:
                    del self.followed[serial]
        return True

    cdef bint poll(self, uint64_t ticket) except -1:
        """Whether `ticket` is done. With no mark to ask after, that shows only once the whole stream is."""
        cdef tuple mark = self.mark_for(ticket)
        if mark is not None:
            return self.event_done(mark[1], mark[0], False)
        return self.observe(False) and ticket <= self.completed

    cdef int finish(self, uint64_t ticket) except -1:
        """Wait on the host for `ticket`."""
        cdef tuple mark
        if ticket <= self.completed:
            return 0
        mark = self.mark_for(ticket)
        if mark is not None:
            self.event_done(mark[1], mark[0], True)
            return 0
        if ticket > self.submitted:
            # Another thread is enqueueing it now.
            self.acquire()
            self.release()
        self.observe(True)
        return 0

    def synchronize(self):
        self.observe(True)

    def done(self):
        return self.observe(False)

    def note_completed(self, uint64_t ticket):
        """The host has learnt by other means that `ticket` is done."""
        self.advance(ticket)

    def record(self, Owned event not None):
        """Record `event`, which is never recorded again, and return the newest ticket that it covers."""
        self.acquire()
        try:
            record_event(self, event)
            ticket = self.issued
            if self.issued > self.completed:
                self.marks.append((ticket, event))
                if len(self.marks) > MAX_MARKS:
                    del self.marks[0]
        finally:
            self.release()
        return ticket

    def wait(self, Owned event not None, Timeline source not None, uint64_t ticket):
        """Put later work after an event that `source.record` returned `ticket` for."""
        wait_for_event(self, event)
        self.note_followed(source, ticket)

    def event_done(self, Owned event not None, uint64_t ticket, bint block):
        """Wait for or ask after an event that `record` returned `ticket` for."""
        # The driver is asked even so: work queued through the raw handle has no ticket.
        if not ask(self.context, event.pointer, block, True):
            return False
        self.advance(ticket)
        return True


cdef bint ask(void* context, void* handle, bint block, bint is_event) except -1:
    """Whether a stream or event is done; with `block`, wait until it is."""
    cdef int (*function)(void*) noexcept nogil
    cdef const char* name
    cdef int status
    if is_event:
        function = driver.cuEventSynchronize if block else driver.cuEventQuery
        name = "cuEventSynchronize" if block else "cuEventQuery"
    else:
        function = driver.cuStreamSynchronize if block else driver.cuStreamQuery
        name = "cuStreamSynchronize" if block else "cuStreamQuery"
    cdef int pushed = enter_context(context)
    with nogil:
        status = function(handle)
    leave_context(pushed)
    if status == NOT_READY and not block:
        return False
    check(name, status)
    return True


cdef int record_event(Timeline timeline, Owned event) except -1:
    cdef int status, pushed = enter_context(timeline.context)
    with nogil:
        status = driver.cuEventRecord(event.pointer, timeline.stream)
    leave_context(pushed)
    return check("cuEventRecord", status)


cdef int wait_for_event(Timeline timeline, Owned event) except -1:
    cdef int status, pushed = enter_context(timeline.context)
    with nogil:
        status = driver.cuStreamWaitEvent(timeline.stream, event.pointer, 0)
    leave_context(pushed)
    return check("cuStreamWaitEvent", status)


@cython.no_gc
cdef class Record:
    """The work that last used an allocation, a module or a plan."""

    def __cinit__(self):
        self.stamps = self.inline_stamps
        self.capacity = sizeof(self.inline_stamps) // sizeof(Stamp)

    def __dealloc__(self):
        cdef int i
        for i in range(self.count):
            Py_XDECREF(self.stamps[i].timeline)
        if self.stamps != self.inline_stamps:
            PyMem_Free(self.stamps)

    # `UntrackedRecord` overrides these three.

    cdef Stamp* conflict(self, Timeline timeline, bint write) except? NULL:
        """A stamp that a read or write on `timeline` has yet to wait for."""
        return self.find_conflict(timeline, write, False)

    cdef Stamp* unfinished(self, bint reads) noexcept:
        """A write, or with `reads` any use, that is not known to be done."""
        return self.find_unfinished(reads, False)

    cdef int stamp(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        cdef int i
        if write:
            # The write comes after every earlier use, so its stamp stands for them all.
            for i in range(self.count):
                Py_XDECREF(self.stamps[i].timeline)
            self.count = self.written = 0
        return self.add(timeline, ticket, write, False)

    cdef Stamp* find_conflict(self, Timeline timeline, bint write, bint loose) except? NULL:
        cdef Stamp* stamp
        cdef int i, count = self.count if write else self.written
        for i in range(count):
            stamp = &self.stamps[i]
            if stamp.timeline == <PyObject*>timeline or (loose and stamp.loose):
                continue
            if not timeline.is_after(<Timeline>stamp.timeline, stamp.ticket):
                return stamp
        return NULL

    cdef Stamp* find_unfinished(self, bint reads, bint loose) noexcept:
        cdef int i
        for i in range(self.count if reads else self.written):
            if not is_finished(&self.stamps[i]) and not (loose and self.stamps[i].loose):
                return &self.stamps[i]
        return NULL

    cdef int add(self, Timeline timeline, uint64_t ticket, bint write, bint loose) except -1:
        """Note a use beside the others."""
        cdef int i
        for i in range(0 if write else self.written, self.written if write else self.count):
            if self.stamps[i].timeline == <PyObject*>timeline and self.stamps[i].loose == loose:
                self.stamps[i].ticket = max(ticket, self.stamps[i].ticket)
                return 0
        if self.count == self.capacity:
            self.make_room()
        i = self.count
        self.count += 1
        if write:
            self.stamps[i] = self.stamps[self.written]
            i = self.written
            self.written += 1
        Py_INCREF(timeline)
        self.stamps[i] = Stamp(<PyObject*>timeline, ticket, loose)
        return 0

    cdef void forget_finished(self) noexcept:
        cdef int i, kept = 0, written = self.written
        for i in range(self.count):
            if is_finished(&self.stamps[i]):
                Py_XDECREF(self.stamps[i].timeline)
                self.written -= i < written
            else:
                self.stamps[kept] = self.stamps[i]
                kept += 1
        self.count = kept

    cdef int make_room(self) except -1:
        self.forget_finished()
        if self.count < self.capacity:
            return 0
        cdef Stamp* larger = <Stamp*>PyMem_Malloc(2 * self.count * sizeof(Stamp))
        if larger == NULL:
            raise MemoryError()
        memcpy(larger, self.stamps, self.count * sizeof(Stamp))
        if self.stamps != self.inline_stamps:
            PyMem_Free(self.stamps)
        self.stamps = larger
        self.capacity = 2 * self.count
        return 0

    cdef int absorb(self, Record other) except -1:
        """Have the next write follow `other`'s uses too."""
        cdef int i
        for i in range(other.count):
            if not is_finished(&other.stamps[i]):
                self.add(<Timeline>other.stamps[i].timeline, other.stamps[i].ticket, False, False)
        return 0

    cdef int order_before(self, Timeline timeline) except -1:
        """Put `timeline`'s later work after every use so far."""
        cdef Stamp* stamp = self.conflict(timeline, True)
        while stamp != NULL:
            follow_stamp(timeline, stamp[0])
            stamp = self.conflict(timeline, True)
        return 0

    # Other threads may stamp while one of these two calls the driver, so each searches again after it.

    cpdef bint is_idle(self) except -1:
        """Whether every use is done. It does not wait."""
        cdef Timeline timeline
        cdef Stamp* stamp = self.unfinished(True)
        while stamp != NULL:
            timeline = <Timeline>stamp.timeline
            if not timeline.poll(stamp.ticket):
                return False
            stamp = self.unfinished(True)
        return True

    def wait(self, bint reads=True):
        """Wait on the host for the last write, and with `reads` for every use."""
        cdef Timeline timeline
        cdef Stamp* stamp = self.unfinished(reads)
        while stamp != NULL:
            timeline = <Timeline>stamp.timeline
            timeline.finish(stamp.ticket)
            stamp = self.unfinished(reads)


cdef inline bint is_finished(Stamp* stamp) noexcept:
    return stamp.ticket <= (<Timeline>stamp.timeline).completed


def touch(Timeline timeline not None, Record record not None):
    """Count as a write of `record`, with no work: its later uses follow all its earlier ones."""
    cdef Use use = Use(<PyObject*>record, True)
    end(timeline, begin(timeline, &use, 1))


cdef int follow_stamp(Timeline timeline, Stamp stamp) except -1:
    # A reference of our own: the stamp may be replaced while the GIL is released.
    cdef Timeline other = <Timeline>stamp.timeline
    return timeline.follow(other, stamp.ticket)


cdef Stamp* first_conflict(Timeline timeline, Use* uses, Py_ssize_t count) except? NULL:
    cdef Stamp* stamp
    cdef Py_ssize_t i
    for i in range(count):
        stamp = (<Record>uses[i].record).conflict(timeline, uses[i].write)
        if stamp != NULL:
            return stamp
    return NULL


cdef int lock_in_order(Timeline timeline, Use* uses, Py_ssize_t count, int pushed) except -1:
    """Take the stream's lock, at a moment when `uses` have nothing left to wait for."""
    cdef Stamp* stamp
    try:
        while True:
            timeline.acquire()
            try:
                stamp = first_conflict(timeline, uses, count)
            except BaseException:
                timeline.release()
                raise
            if stamp == NULL:
                return 0
            timeline.release()
            follow_stamp(timeline, stamp[0])
    except BaseException:
        leave_context(pushed)
        raise


cdef int stamp_anew(Timeline timeline, Use* use, int pushed) except -1:
    try:
        return (<Record>use.record).stamp(timeline, timeline.issued, use.write)
    except BaseException:
        end(timeline, pushed)
        raise
