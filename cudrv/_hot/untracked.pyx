"""The ordering of untracked views."""

cimport cython
from libc.stdint cimport uint64_t

from cudrv._hot.native cimport Owned
from cudrv._hot.order cimport Stamp
from cudrv._hot.timeline cimport Timeline

# A stream that never finishes anything.
cdef Timeline NEVER = Timeline(0, Owned(0, None, None), Owned(0, None, None))


@cython.final
@cython.no_gc
cdef class UntrackedRecord(Record):
    """Passes uses on to `base` as loose stamps, which do not wait for one another."""

    def __cinit__(self, Record base not None):
        self.base = base
        # This keeps `begin` off its inline path, which would not call the methods below.
        self.add(NEVER, 1, True, False)

    cdef Record root(self):
        return self.base

    cdef Stamp* conflict(self, Timeline timeline, bint write) except? NULL:
        return self.base.find_conflict(timeline, write, True)

    cdef Stamp* unfinished(self, bint reads) noexcept:
        return self.base.find_unfinished(reads, True)

    cdef int stamp(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        return self.base.add(timeline, ticket, write, True)
