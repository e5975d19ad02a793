cimport cython

from cudrv.memory._block cimport Block
from cudrv.ordering._timeline cimport Timeline


@cython.final
cdef class Recycler:
    cdef void* pool
    cdef Py_ssize_t device_bytes
    cdef readonly Timeline timeline

    cdef bint may_be_busy(self) noexcept
    cdef int free(self, Block block) except -1
    cdef int allocate(self, Block block) except -1
