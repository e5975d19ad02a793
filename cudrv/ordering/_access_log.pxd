from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from cudrv.ordering._timeline cimport Timeline

# What `prepare` asks for after an operation on host memory: an event must follow it; or the host must wait for it.
cdef enum:
    THEN_MARK = 8
    THEN_WAIT = 16


# One stream's read or write: the stream's timeline, to which it holds a reference, and the operation's ticket.
cdef struct Access:
    PyObject* timeline
    uint64_t ticket
    # Whether it was made through an untracked view.
    bint untracked


cdef class ForeignStream:
    cdef Timeline fixed
    cdef bint writes

    cdef Timeline timeline(self)


cdef class AccessLog:
    # The first `written` entries are writes: the last tracked one, and each stream's last untracked one since. The rest
    # are each stream's last reads.
    cdef Access* entries
    cdef int count
    cdef int written
    # The timeline that all entries share, or NULL. It is only compared, never dereferenced.
    cdef PyObject* only_stream
    # The `ForeignStream`s of other libraries that share this memory, each with its number of reasons; or None.
    cdef dict foreign_streams
    cdef Access inline_entries[3]
    cdef int capacity
    # The object that keeps the memory or handle from being released. A borrowed reference, valid only during a use.
    cdef PyObject* keeper

    cdef AccessLog root(self)
    cdef AccessLog tracked(self)
    cdef int prepare(self) except -1
    cdef int note_change(self) except -1
    cdef Access* conflict(self, Timeline timeline, bint write) except? NULL
    cdef int add_tracked(self, Timeline timeline, uint64_t ticket, bint write) except -1
    cdef int add_untracked(self, Timeline timeline, uint64_t ticket, bint write) except -1
    cdef Access* unfinished(self, bint reads) noexcept
    cdef Access* find_conflict(self, Timeline timeline, bint write, bint untracked) except? NULL
    cdef Access* find_unfinished(self, bint reads, bint untracked) noexcept
    cdef int add(self, Timeline timeline, uint64_t ticket, bint write, bint untracked) except -1
    cdef int make_room(self) except -1
    cdef void forget_finished(self) noexcept
    cdef int merge_from(self, AccessLog other) except -1
    cdef Timeline note_work_of(self, ForeignStream foreign)
    cpdef int follow(self, ForeignStream foreign, int count=*) except -1
    cpdef int unfollow(self, ForeignStream foreign) except -1
    cpdef bint is_idle(self) except -1
    cpdef int wait(self, bint reads=*) except -1


cdef class ForwardingLog(AccessLog):
    cdef AccessLog base

    cdef int forward_to(self, AccessLog base) except -1


cdef class UntrackedAccessLog(ForwardingLog):
    pass
