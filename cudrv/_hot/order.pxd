from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport uint64_t

from cudrv._hot.native cimport Owned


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
    cdef int finish(self, uint64_t ticket) except -1


cdef struct Stamp:
    PyObject* timeline
    uint64_t ticket


cdef class Record:
    # The last write comes first, where `written` is 1; the rest are each stream's last read since.
    cdef Stamp* stamps
    cdef Stamp inline_stamps[3]
    cdef int count
    cdef int capacity
    cdef int written

    cdef Stamp* conflict(self, Timeline timeline, bint write) except? NULL
    cdef int stamp(self, Timeline timeline, uint64_t ticket, bint write) except -1
    cdef int make_room(self) except -1
    cdef int order_before(self, Timeline timeline) except -1


cdef struct Use:
    PyObject* record
    bint write


cdef int begin(Timeline timeline, Use* uses, Py_ssize_t count) except -1
cdef int end(Timeline timeline, int pushed) except -1
