from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport uint64_t

from cudrv._hot.native cimport Owned, enter_context, leave_context
from cudrv._hot.peek cimport likely, unlikely

# Holders of a stream's lock, besides a thread by its identity.
cdef enum:
    NOBODY = 0
    SOMEBODY = 1


cdef class Timeline:
    cdef object serial
    cdef void* context
    cdef void* stream
    cdef Owned owned_stream
    cdef Owned spare_event
    cdef PyThread_type_lock handover
    cdef int waiters
    cdef unsigned long holder
    cdef readonly uint64_t issued
    cdef readonly uint64_t submitted
    cdef readonly uint64_t completed
    cdef dict followed
    cdef list marks

    cdef int acquire(self) except -1
    cdef void release(self) noexcept
    cdef bint is_after(self, Timeline other, uint64_t ticket) except -1
    cdef int follow(self, Timeline other, uint64_t ticket) except -1
    cdef int note_followed(self, Timeline other, uint64_t ticket) except -1
    cdef tuple mark_for(self, uint64_t ticket)
    cdef int advance(self, uint64_t ticket) except -1
    cdef bint observe(self, bint block) except -1
    cdef bint poll(self, uint64_t ticket) except -1
    cdef int finish(self, uint64_t ticket) except -1


cdef struct Stamp:
    PyObject* timeline
    uint64_t ticket
    # Made through an untracked view.
    bint loose


cdef class Record:
    # The first `written` are writes: the last tracked one, and each stream's last loose one since. The rest are each
    # stream's last reads.
    cdef Stamp* stamps
    cdef Stamp inline_stamps[3]
    cdef int count
    cdef int capacity
    cdef int written

    cdef Stamp* conflict(self, Timeline timeline, bint write) except? NULL
    cdef int stamp(self, Timeline timeline, uint64_t ticket, bint write) except -1
    cdef Stamp* unfinished(self, bint reads) noexcept
    cdef Stamp* find_conflict(self, Timeline timeline, bint write, bint loose) except? NULL
    cdef Stamp* find_unfinished(self, bint reads, bint loose) noexcept
    cdef int add(self, Timeline timeline, uint64_t ticket, bint write, bint loose) except -1
    cdef int make_room(self) except -1
    cdef void forget_finished(self) noexcept
    cdef int absorb(self, Record other) except -1
    cdef int order_before(self, Timeline timeline) except -1
    cpdef bint is_idle(self) except -1


cdef struct Use:
    PyObject* record
    bint write


cdef int lock_in_order(Timeline timeline, Use* uses, Py_ssize_t count, int pushed) except -1
cdef int stamp_anew(Timeline timeline, Use* use, int pushed) except -1


cdef inline bint busy_elsewhere(Timeline timeline, Use* uses, Py_ssize_t count) noexcept:
    """Whether another stream has work on `uses` that is not known to be done, and that they may have to follow."""
    cdef Stamp* stamp
    cdef Py_ssize_t i
    cdef int j
    for i in range(count):
        for j in range((<Record>uses[i].record).count if uses[i].write else (<Record>uses[i].record).written):
            stamp = &(<Record>uses[i].record).stamps[j]
            if stamp.timeline != <PyObject*>timeline and stamp.ticket > (<Timeline>stamp.timeline).completed:
                return True
    return False


cdef inline bint renew(Timeline timeline, Use* use) noexcept:
    """Move a record's newest stamp on, if the same stream made it by the same kind of use."""
    cdef int count = (<Record>use.record).count
    cdef bint was_write = count == (<Record>use.record).written
    if count == 0 or was_write != use.write:
        return False
    cdef Stamp* newest = &(<Record>use.record).stamps[count - 1]
    if newest.timeline != <PyObject*>timeline or newest.loose:
        return False
    newest.ticket = timeline.issued
    return True


cdef inline int begin(Timeline timeline, Use* uses, Py_ssize_t count) except -1:
    """Order and stamp one operation, and make its context current. Enqueue it, then pass the result to `end`."""
    cdef Py_ssize_t i
    cdef int pushed = enter_context(timeline.context)
    if likely(timeline.holder == NOBODY and not busy_elsewhere(timeline, uses, count)):
        timeline.holder = SOMEBODY
    else:
        lock_in_order(timeline, uses, count, pushed)
    # The GIL has been held since the last check, so no other thread has stamped in between.
    timeline.issued += 1
    for i in range(count):
        if not renew(timeline, &uses[i]):
            stamp_anew(timeline, &uses[i], pushed)
    return pushed


cdef inline int end(Timeline timeline, int pushed) except -1:
    if unlikely(timeline.waiters):
        timeline.release()
    else:
        timeline.submitted = timeline.issued
        timeline.holder = NOBODY
    return leave_context(pushed)
