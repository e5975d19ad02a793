from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from cudrv._hot.native cimport enter_context, leave_context
from cudrv._hot.peek cimport likely, unlikely
from cudrv._hot.timeline cimport NOBODY, SOMEBODY, Timeline

# What `begin` tells `end`.
cdef enum:
    PUSHED = 1
    CAPTURED = 2
    UNUSUAL = 4


cdef struct Stamp:
    PyObject* timeline
    uint64_t ticket
    # Made through an untracked view.
    bint loose


cdef class Peer:
    cdef Timeline fixed
    cdef bint writes

    cdef Timeline timeline(self)


cdef class Record:
    # The first `written` are writes: the last tracked one, and each stream's last loose one since. The rest are each
    # stream's last reads.
    cdef Stamp* stamps
    cdef int count
    cdef int written
    # The stream of every stamp, or NULL. It is only ever compared.
    cdef PyObject* sole
    # Other libraries that have this memory too, or None.
    cdef list peers
    cdef Stamp inline_stamps[3]
    cdef int capacity
    # What keeps the memory or the handle from being released. It is borrowed, and valid only during a use.
    cdef PyObject* keeper

    cdef Record root(self)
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
    cdef Timeline catch_up(self, Peer peer)
    cpdef bint is_idle(self) except -1


cdef class ModuleRecord(Record):
    # Whether a launch may change a variable that has been fetched.
    cdef public bint launches_write


cdef struct Use:
    PyObject* record
    bint write


cpdef touch(Timeline timeline, Record record, bint write=*)
cdef int begin_slowly(Timeline timeline, Use* uses, Py_ssize_t count, int pushed) except -1
cdef int end_slowly(Timeline timeline, int state) except -1
cdef int stamp_anew(Timeline timeline, Use* use, int state) except -1


cdef inline bint busy_elsewhere(Timeline timeline, Use* uses, Py_ssize_t count) noexcept:
    """Whether another stream or library may have unfinished work on `uses` that they have to follow."""
    cdef Stamp* stamp
    cdef Py_ssize_t i
    cdef int j
    for i in range(count):
        if (<Record>uses[i].record).peers is not None:
            return True
        if likely((<Record>uses[i].record).sole == <PyObject*>timeline):
            continue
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
    return begin_watching(timeline, uses, count, timeline.watched)


cdef inline int begin_watching(Timeline timeline, Use* uses, Py_ssize_t count, bint watched) except -1:
    """`begin`. One of cudrv's own streams need not be `watched` by a caller that has just found no capture on it."""
    cdef Py_ssize_t i
    cdef int state = enter_context(timeline.context)
    if likely(timeline.holder == NOBODY and not watched and not busy_elsewhere(timeline, uses, count)):
        timeline.holder = SOMEBODY
    else:
        state = begin_slowly(timeline, uses, count, state)
        if state & CAPTURED:
            return state
    # The GIL has been held since the last check, so no other thread has stamped in between.
    timeline.issued += 1
    for i in range(count):
        if not renew(timeline, &uses[i]):
            stamp_anew(timeline, &uses[i], state)
    return state


cdef inline int end(Timeline timeline, int state) except -1:
    if unlikely(timeline.waiters or state > PUSHED):
        return end_slowly(timeline, state)
    timeline.submitted = timeline.issued
    timeline.holder = NOBODY
    return leave_context(state)
