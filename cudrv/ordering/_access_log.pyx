"""The access logs that keep work in program order across streams.

An operation waits for the earlier accesses that it conflicts with: a read for the last write, and a write for the reads
since then too. `begin` and `end` in the .pxd file bracket every operation. `_timeline.pyx` defines timelines and
tickets.

Two rules hold in all of cudrv's compiled modules:

 * The usual cases are inline functions in .pxd files. The driver's code evicts ours from the CPU's caches between
   launches, so a launch pays for each cache line that it touches. Inlining keeps its path in one piece, and leaves
   the rare cases out of line.
 * Shared state is guarded by the GIL. A check and the update that rests on it are atomic only if nothing between them
   releases the GIL or runs Python code, as a finalizer does.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy

from cudrv.bindings._driver_table cimport OwnedHandle, check, driver
from cudrv.ordering._capturing cimport refuse_beside_capture
from cudrv.ordering._profiling cimport is_profiling, recorder
from cudrv.ordering._timeline cimport PER_THREAD, Timeline, wait_for_event


@cython.no_gc
cdef class ForeignStream:
    """Another library's stream, which may read memory that cudrv uses too, and with `writes` may change it."""

    def __init__(self, Timeline timeline, bint writes):
        self.fixed = timeline
        self.writes = writes
        if timeline is not None:
            timeline.users += 1

    def __dealloc__(self):
        if self.fixed is not None:
            self.fixed.lose_user()

    cdef Timeline timeline(self):
        return self.fixed


@cython.no_gc
cdef class AccessLog:
    """The last write of a block of memory, a module or a plan, and each stream's last read since then.

    These are all that a new operation on it can have to wait for. Each is an `Access`.
    """

    def __cinit__(self):
        self.entries = self.inline_entries
        self.capacity = sizeof(self.inline_entries) // sizeof(Access)

    def __dealloc__(self):
        cdef int i
        for i in range(self.count):
            Py_XDECREF(self.entries[i].timeline)
        if self.entries != self.inline_entries:
            PyMem_Free(self.entries)

    def kept_by(self, keeper):
        """Name the object that a graph must hold to keep the memory or handle valid. It must outlive every use."""
        self.keeper = <PyObject*>keeper

    def history(self):
        """Return the log that all ways to this memory share."""
        return self.root()

    def holder(self):
        """Return the object given to `kept_by`, or None."""
        return None if self.keeper == NULL else <object>self.keeper

    def is_followed(self):
        """Return True if another library shares the memory."""
        return self.root().foreign_streams is not None

    def for_foreign_graph(self, Timeline timeline):
        """Return the log that another library's capture on `timeline` must keep, to keep this memory."""
        return self

    # `ForwardingLog` and its subclasses override the methods down to `add_tracked`.

    cdef AccessLog root(self):
        """Return the log that has the entries and the foreign streams."""
        return self

    cdef AccessLog tracked(self):
        """Return the log by which a graph's replays use the memory."""
        return self

    cdef int prepare(self) except -1:
        """Raise if the memory cannot be used. Return THEN_MARK or THEN_WAIT if an operation on it needs that."""
        return 0

    cdef int note_change(self) except -1:
        """Tell the memory's owner that cudrv is about to write it."""
        return 0

    cdef Access* conflict(self, Timeline timeline, bint write) except? NULL:
        """Return an access that a read or write on `timeline` has yet to wait for, or NULL."""
        return self.find_conflict(timeline, write, False)

    cdef Access* unfinished(self, bint reads) noexcept:
        """Return a write, or with `reads` any access, that is not known to be done; else NULL."""
        return self.find_unfinished(reads, False)

    cdef int add_tracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        cdef int i
        if write:
            # The write follows every earlier access, so its entry replaces them all.
            for i in range(self.count):
                Py_XDECREF(self.entries[i].timeline)
            self.count = self.written = 0
        return self.add(timeline, ticket, write, False)

    cdef Access* find_conflict(self, Timeline timeline, bint write, bint untracked) except? NULL:
        cdef Access* access
        cdef int i, count = self.count if write else self.written
        for i in range(count):
            access = &self.entries[i]
            if access.timeline == <PyObject*>timeline or (untracked and access.untracked):
                continue
            if not timeline.is_after(<Timeline>access.timeline, access.ticket):
                return access
        return NULL

    cdef Access* find_unfinished(self, bint reads, bint untracked) noexcept:
        cdef int i
        for i in range(self.count if reads else self.written):
            if not is_finished(&self.entries[i]) and not (untracked and self.entries[i].untracked):
                return &self.entries[i]
        return NULL

    cdef int add(self, Timeline timeline, uint64_t ticket, bint write, bint untracked) except -1:
        """Log an access and keep the others. An earlier one of the same stream and kind is updated instead."""
        cdef int i
        for i in range(0 if write else self.written, self.written if write else self.count):
            if self.entries[i].timeline == <PyObject*>timeline and self.entries[i].untracked == untracked:
                self.entries[i].ticket = max(ticket, self.entries[i].ticket)
                return 0
        # A log that has outgrown its inline entries is pruned at every addition, because each entry keeps a timeline
        # and its events alive.
        if self.count == self.capacity or self.entries != self.inline_entries:
            self.make_room()
        self.only_stream = <PyObject*>timeline if self.count == 0 or self.only_stream == <PyObject*>timeline else NULL
        i = self.count
        self.count += 1
        if write:
            self.entries[i] = self.entries[self.written]
            i = self.written
            self.written += 1
        Py_INCREF(timeline)
        self.entries[i] = Access(<PyObject*>timeline, ticket, untracked)
        return 0

    cdef void forget_finished(self) noexcept:
        cdef int i, kept = 0, written = self.written
        for i in range(self.count):
            if is_finished(&self.entries[i]):
                Py_XDECREF(self.entries[i].timeline)
                self.written -= i < written
            else:
                self.entries[kept] = self.entries[i]
                kept += 1
        self.count = kept

    cdef int make_room(self) except -1:
        self.forget_finished()
        if self.count < self.capacity:
            return 0
        cdef Access* larger = <Access*>PyMem_Malloc(2 * self.count * sizeof(Access))
        if larger == NULL:
            raise MemoryError()
        memcpy(larger, self.entries, self.count * sizeof(Access))
        if self.entries != self.inline_entries:
            PyMem_Free(self.entries)
        self.entries = larger
        self.capacity = 2 * self.count
        return 0

    cdef int merge_from(self, AccessLog other) except -1:
        """Make the next write wait for `other`'s unfinished accesses too."""
        cdef int i
        for i in range(other.count):
            if not is_finished(&other.entries[i]):
                self.add(<Timeline>other.entries[i].timeline, other.entries[i].ticket, False, False)
        return 0

    cdef int order_before(self, Timeline timeline) except -1:
        """Make `timeline`'s later work wait for every access so far."""
        if <uintptr_t>timeline.stream == PER_THREAD:
            # Accesses on this timeline may be another thread's.
            mark_access(timeline, self)
        cdef Access* access = self.conflict(timeline, True)
        while access != NULL:
            wait_for_access(timeline, access[0], None)
            access = self.conflict(timeline, True)
        return 0

    cdef Timeline note_work_of(self, ForeignStream foreign):
        """Log all the work that `foreign` has queued as one access, and return its timeline."""
        cdef Timeline timeline = foreign.timeline()
        cdef uint64_t ticket = timeline.checkpoint()
        self.root().add(timeline, ticket, foreign.writes, False)
        return timeline

    cpdef int follow(self, ForeignStream foreign, int count=1) except -1:
        """Order each use of the memory both ways with another library's stream, until `unfollow` is called as often."""
        cdef dict made = {}
        cdef AccessLog root = self.root()
        if root.foreign_streams is None:
            root.foreign_streams = made
        root.foreign_streams[foreign] = root.foreign_streams.get(foreign, 0) + count
        return 0

    cpdef int unfollow(self, ForeignStream foreign) except -1:
        cdef AccessLog root = self.root()
        root.foreign_streams[foreign] -= 1
        if not root.foreign_streams[foreign]:
            del root.foreign_streams[foreign]
            root.foreign_streams = root.foreign_streams or None
        return 0

    # Other threads may change the log while these two methods call the driver, so each searches again afterwards.

    cpdef bint is_idle(self) except -1:
        """Return True if every access is done, without waiting."""
        cdef Timeline timeline
        cdef Access* access = self.unfinished(True)
        while access != NULL:
            timeline = <Timeline>access.timeline
            if not timeline.is_done_through(access.ticket, False):
                return False
            access = self.unfinished(True)
        return True

    cpdef int wait(self, bint reads=True) except -1:
        """Wait on the host for the last write, and with `reads` for every access."""
        cdef Timeline timeline
        cdef Access* access = self.unfinished(reads)
        while access != NULL:
            timeline = <Timeline>access.timeline
            timeline.is_done_through(access.ticket, True)
            access = self.unfinished(reads)
        return 0

    def wait_outside_captures(self, bint reads):
        """Wait as `wait` does, but skip any stream whose synchronization would invalidate a graph capture."""
        cdef Timeline timeline
        cdef AccessLog earlier = AccessLog.__new__(AccessLog), root = self.root()
        cdef int i
        for i in range(root.count if reads else root.written):
            earlier.add(<Timeline>root.entries[i].timeline, root.entries[i].ticket, False, False)
        for i in range(earlier.count):
            timeline = <Timeline>earlier.entries[i].timeline
            if not is_finished(&earlier.entries[i]) and (timeline.borrowed or not timeline.query_breaks_capture()):
                timeline.is_done_through(earlier.entries[i].ticket, True)


cdef inline bint is_finished(Access* access) noexcept:
    return access.ticket <= (<Timeline>access.timeline).completed


cpdef mark_access(Timeline timeline, AccessLog accesses, bint write=True):
    """Log all the work on the stream so far as an access, and make its later work wait for conflicting ones."""
    cdef Use use = Use(<PyObject*>accesses, write)
    end(timeline, begin_bookkeeping(timeline, &use, 1))


def mark_work(Timeline timeline not None, AccessLog accesses not None, bint write):
    """Do `mark_access` for work that the caller queues, and that counts as cudrv's own."""
    cdef Use use = Use(<PyObject*>accesses, write)
    end(timeline, begin(timeline, &use, 1))


def queue_as_one(Timeline timeline not None, AccessLog accesses not None, bint write, queue):
    """Call `queue()`, whose driver calls on the stream count as one operation, so that none comes between them."""
    cdef Use use = Use(<PyObject*>accesses, write)
    cdef int state = begin(timeline, &use, 1)
    try:
        queue()
    finally:
        end(timeline, state)


cdef int begin_bookkeeping(Timeline timeline, Use* uses, Py_ssize_t count) except -1:
    """Do `begin` for a step that is ordered like an operation, but reads and changes no values."""
    return log_uses(timeline, uses, count, begin_slowly(timeline, uses, count, enter_context(timeline.context), False))


cdef int wait_for_access(Timeline timeline, Access access, AccessLog cause) except -1:
    """`cause` is the log of an operation's array, or None for a block that has just been allocated."""
    # Take a reference: another thread may replace the entry while the GIL is released.
    cdef Timeline other = <Timeline>access.timeline
    if is_profiling():
        recorder.note_wait(timeline, timeline.release_queue, other, cause)
    return timeline.wait_for_ticket(other, access.ticket)


cdef Access* first_conflict(Timeline timeline, Use* uses, Py_ssize_t count, PyObject** cause) except? NULL:
    cdef Access* access
    cdef Py_ssize_t i
    for i in range(count):
        cause[0] = uses[i].accesses
        access = (<AccessLog>uses[i].accesses).conflict(timeline, uses[i].write)
        if access != NULL:
            return access
    return NULL


cdef int lock_in_order(Timeline timeline, Use* uses, Py_ssize_t count) except -1:
    """Queue waits for the accesses that conflict with `uses`, and return with the stream locked and none left."""
    cdef PyObject* cause
    cdef Access* access
    while True:
        timeline.acquire()
        try:
            if <uintptr_t>timeline.stream == PER_THREAD:
                # One timeline covers every thread's per-thread default stream, so wait for its last operation, which
                # may have been another thread's.
                wait_for_event(timeline, timeline.spare_event)
            access = first_conflict(timeline, uses, count, &cause)
        except BaseException:
            timeline.release()
            raise
        if access == NULL:
            return 0
        timeline.release()
        wait_for_access(timeline, access[0], <AccessLog>cause)


cdef list note_foreign_work(Timeline timeline, Use* uses, Py_ssize_t count):
    """Log the work that other libraries have queued on `uses`. Return their streams that must wait, or None."""
    cdef list waiting_streams = None
    cdef AccessLog accesses
    cdef ForeignStream foreign
    cdef Py_ssize_t i
    for i in range(count):
        accesses = (<AccessLog>uses[i].accesses).root()
        if accesses.foreign_streams is None:
            continue
        for foreign in list(accesses.foreign_streams or ()):
            if (foreign.writes or uses[i].write) and foreign.timeline() is not timeline:
                waiting_streams = waiting_streams or []
                waiting_streams.append(accesses.note_work_of(foreign))
    return waiting_streams


cdef int begin_slowly(Timeline timeline, Use* uses, Py_ssize_t count, int pushed, bint is_work) except -1:
    cdef list waiting_streams
    cdef Py_ssize_t i
    cdef int after = 0
    cdef list events = None
    try:
        capture = timeline.capture_in_context()
        if is_profiling():
            events = recorder.events_for(timeline, timeline.release_queue, is_work and capture is None)
        if capture is None and is_work:
            refuse_beside_capture()
        for i in range(count):
            after |= (<AccessLog>uses[i].accesses).prepare()
        for i in range(count if is_work else 0):
            if uses[i].write:
                (<AccessLog>uses[i].accesses).note_change()
        if capture is not None:
            # Captured work does not run now, so the capture notes it and the logs stay as they are.
            for i in range(count):
                capture.note(timeline, (<AccessLog>uses[i].accesses).tracked(), uses[i].write)
            timeline.acquire()
            return pushed | CAPTURED
        waiting_streams = note_foreign_work(timeline, uses, count)
        lock_in_order(timeline, uses, count)
    except BaseException:
        leave_context(pushed)
        raise
    timeline.waiting_streams, timeline.timing_events = waiting_streams, events
    pushed |= 0 if events is None else TIMED
    return pushed | (after if is_work else 0) | (UNUSUAL if timeline.borrowed or waiting_streams is not None else 0)


cdef int start_timing(Timeline timeline, int state) except -1:
    cdef int status = record(timeline, timeline.timing_events[0])
    if status:
        end(timeline, state & ~TIMED)
        check("cuEventRecord", status)
    return state


cdef int record(Timeline timeline, OwnedHandle event) noexcept:
    cdef int status
    with nogil:
        status = driver.cuEventRecord(event.pointer, timeline.stream)
    return status


cdef int end_slowly(Timeline timeline, int state) except -1:
    cdef list waiting_streams = timeline.waiting_streams
    cdef uint64_t ticket = timeline.issued
    cdef Timeline waiting
    timeline.waiting_streams = None
    try:
        try:
            if state & TIMED:
                events, timeline.timing_events = timeline.timing_events, None
                check("cuEventRecord", record(timeline, events[1]))
                events.append(None)
            if timeline.borrowed and not state & CAPTURED:
                timeline.record_end_event()
        finally:
            timeline.release()
        if waiting_streams is not None:
            for waiting in waiting_streams:
                if not waiting.is_after(timeline, ticket):
                    waiting.wait_for_ticket(timeline, ticket)
        if state & THEN_WAIT:
            timeline.is_done_through(ticket, True)
        elif state & THEN_MARK:
            timeline.mark_progress()
    finally:
        leave_context(state & PUSHED)
    return 0


cdef int add_access(Timeline timeline, Use* use, int state) except -1:
    try:
        return (<AccessLog>use.accesses).add_tracked(timeline, timeline.issued, use.write)
    except BaseException:
        end(timeline, state)
        raise


# A timeline whose tickets never complete.
cdef Timeline NEVER = Timeline(None, OwnedHandle(0, None, None))


@cython.no_gc
cdef class ForwardingLog(AccessLog):
    """The log of one way to reach some memory. Once `forward_to` has been called, its accesses go into another log."""

    cdef int forward_to(self, AccessLog base) except -1:
        self.base = base
        # This keeps `begin` off its inline path, which would not call the methods below.
        return AccessLog.add_tracked(self, NEVER, 1, True)

    cdef AccessLog root(self):
        return self if self.base is None else self.base.root()

    cdef int prepare(self) except -1:
        return 0 if self.base is None else self.base.prepare()

    cdef int note_change(self) except -1:
        return 0 if self.base is None else self.base.note_change()

    cdef Access* conflict(self, Timeline timeline, bint write) except? NULL:
        return self.root().find_conflict(timeline, write, False)

    cdef Access* unfinished(self, bint reads) noexcept:
        return self.root().find_unfinished(reads, False)

    cdef int add_tracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        if self.base is None:
            return AccessLog.add_tracked(self, timeline, ticket, write)
        return self.base.add_tracked(timeline, ticket, write)


@cython.final
@cython.no_gc
cdef class UntrackedAccessLog(ForwardingLog):
    """The log of an untracked view. Its accesses are marked so that they do not wait for one another."""

    def __cinit__(self, AccessLog base not None):
        self.forward_to(base)

    cdef AccessLog tracked(self):
        return self.base

    cdef Access* conflict(self, Timeline timeline, bint write) except? NULL:
        return self.root().find_conflict(timeline, write, True)

    cdef Access* unfinished(self, bint reads) noexcept:
        return self.root().find_unfinished(reads, True)

    cdef int add_tracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        return self.root().add(timeline, ticket, write, True)
