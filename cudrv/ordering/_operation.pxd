from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudrv.bindings._cpython cimport likely, unlikely
from cudrv.bindings._driver_table cimport driver, enter_context, leave_context
from cudrv.ordering._access_log cimport Access, AccessLog
from cudrv.ordering._capturing cimport observer_count
from cudrv.ordering._stream_lock cimport NOBODY, SOMEBODY
from cudrv.ordering._timeline cimport PER_THREAD, Timeline

# The flags that `begin` returns for `end`, with THEN_MARK and THEN_WAIT of `_access_log.pxd`.
cdef enum:
    # It pushed the context; the stream is capturing; `end_slowly` has work to do.
    PUSHED = 1
    CAPTURED = 2
    UNUSUAL = 4
    # A profile is timing it.
    TIMED = 32


# What an operation is about to do to one `AccessLog`.
cdef struct Use:
    PyObject* accesses
    bint write


cpdef mark_access(Timeline timeline, AccessLog accesses, bint write=*)
cdef int order_after(Timeline timeline, AccessLog accesses) except -1
cdef int begin_bookkeeping(Timeline timeline, Use* uses, Py_ssize_t count) except -1
cdef int begin_slowly(Timeline timeline, Use* uses, Py_ssize_t count, int pushed, bint is_work) except -1
cdef int end_slowly(Timeline timeline, int state) except -1
cdef int start_timing(Timeline timeline, int state) except -1
cdef int add_access(Timeline timeline, Use* use, int state) except -1


cdef inline bint busy_elsewhere(Timeline timeline, Use* uses, Py_ssize_t count) noexcept:
    """Return True if another stream or library may have unfinished work that conflicts with `uses`."""
    cdef Access* access
    cdef Py_ssize_t i
    cdef int j
    for i in range(count):
        if (<AccessLog>uses[i].accesses).foreign_streams is not None:
            return True
        if likely((<AccessLog>uses[i].accesses).only_stream == <PyObject*>timeline):
            continue
        for j in range((<AccessLog>uses[i].accesses).count if uses[i].write else (<AccessLog>uses[i].accesses).written):
            access = &(<AccessLog>uses[i].accesses).entries[j]
            if access.timeline != <PyObject*>timeline and access.ticket > (<Timeline>access.timeline).completed:
                return True
    return False


cdef inline bint update_last_access(Timeline timeline, Use* use) noexcept:
    """Give the log's last entry the current ticket, if it has the same stream and kind. Return True if so."""
    cdef int count = (<AccessLog>use.accesses).count
    cdef bint was_write = count == (<AccessLog>use.accesses).written
    if count == 0 or was_write != use.write:
        return False
    cdef Access* newest = &(<AccessLog>use.accesses).entries[count - 1]
    if newest.timeline != <PyObject*>timeline or newest.untracked:
        return False
    newest.ticket = timeline.issued
    return True


cdef inline bint may_be_captured(Timeline timeline) noexcept:
    """Return True if the driver fails too, so that the slow path asks again and raises."""
    cdef int capturing = 0
    return driver.cuStreamIsCapturing(timeline.stream, &capturing) != 0 or capturing != 0


cdef inline int begin(Timeline timeline, Use* uses, Py_ssize_t count) except -1:
    """Start an operation: make the context current, wait for conflicting accesses, lock the stream and log `uses`.

    Enqueue the work, then pass the result to `end`.
    """
    return begin_watching(timeline, uses, count, timeline.watched)


cdef inline int begin_watching(Timeline timeline, Use* uses, Py_ssize_t count, bint watched) except -1:
    """Do `begin`. Pass a false `watched` only for one of cudrv's own streams that is known not to be capturing."""
    cdef int state = enter_context(timeline.context)
    # A per-thread default stream and a whole context's timeline always need the slow path.
    watched = observer_count or (watched and (<uintptr_t>timeline.stream <= PER_THREAD or may_be_captured(timeline)))
    if likely(timeline.holder == NOBODY and not watched and not busy_elsewhere(timeline, uses, count)):
        timeline.holder = SOMEBODY
        if unlikely(timeline.borrowed):
            state |= UNUSUAL
    else:
        state = begin_slowly(timeline, uses, count, state, True)
    return log_uses(timeline, uses, count, state)


cdef inline int log_uses(Timeline timeline, Use* uses, Py_ssize_t count, int state) except -1:
    cdef Py_ssize_t i
    if unlikely(state & CAPTURED):
        return state
    # The GIL has been held since the last check, so no other thread has logged an access in between.
    timeline.issued += 1
    for i in range(count):
        if not update_last_access(timeline, &uses[i]):
            add_access(timeline, &uses[i], state)
    return start_timing(timeline, state) if unlikely(state & TIMED) else state


cdef inline int end(Timeline timeline, int state) except -1:
    """Finish the operation that `begin` started: unlock the stream and restore the thread's context."""
    if unlikely(timeline.waiters or state > PUSHED):
        return end_slowly(timeline, state)
    timeline.submitted = timeline.issued
    timeline.holder = NOBODY
    return leave_context(state)
