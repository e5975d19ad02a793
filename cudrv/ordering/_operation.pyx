"""Beginning and ending an operation, which keeps work in program order across streams.

An operation waits for the earlier accesses that it conflicts with: a read for the last write, and a write for the reads
since then too. `begin` and `end` in the .pxd file bracket every operation.

Two rules hold in all of cudrv's compiled modules:

 * The usual cases are inline functions in .pxd files. The driver's code evicts ours from the CPU's caches between
   launches, so a launch pays for each cache line that it touches. Inlining keeps its path in one piece, and leaves
   the rare cases out of line.
 * Shared state is guarded by the GIL. A check and the update that rests on it are atomic only if nothing between them
   releases the GIL or runs Python code, as a finalizer does.
"""

from libc.stdint cimport uint64_t, uintptr_t

from cudrv.bindings._driver_table cimport OwnedHandle, check, driver
from cudrv.ordering._access_log cimport THEN_MARK, THEN_WAIT, ForeignStream
from cudrv.ordering._capturing cimport refuse_beside_capture
from cudrv.ordering._profiling cimport is_profiling, recorder
from cudrv.ordering._timeline cimport wait_for_event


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


cdef int order_after(Timeline timeline, AccessLog accesses) except -1:
    """Make `timeline`'s later work wait for every access so far."""
    if <uintptr_t>timeline.stream == PER_THREAD:
        # Accesses on this timeline may be another thread's.
        mark_access(timeline, accesses)
    cdef Access* access = accesses.conflict(timeline, True)
    while access != NULL:
        wait_for_access(timeline, access[0], None)
        access = accesses.conflict(timeline, True)
    return 0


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
