cimport cython

from cudrv.ordering._operation cimport Use


@cython.final
cdef class Inputs:
    cdef readonly tuple captured
    cdef readonly list nodes, written
    cdef readonly object lock
    cdef list states, shared
    # Whether some node is.
    cdef bint is_stale
    # Whether an integer has changed, or an array has less room round it, since the kernels' reach was checked.
    cdef bint may_overrun
    cdef bint are_tied
    cdef object check_overlaps

    cdef bint are_plain(self, tuple values) except -1
    cpdef int bind(self, tuple values) except -1
    cdef Py_ssize_t list_uses(self, tuple values, Use* uses) noexcept
    cdef bint may_overlap(self, tuple values) except -1
