from cudrv._hot.native cimport address_t
from cudrv._hot.order cimport Record, Timeline


cdef class Block(Record):
    cdef readonly address_t ptr
    cdef readonly Py_ssize_t size
    cdef object size_key


cdef class FreeLists:
    cdef dict lists
    cdef object refill
    cdef readonly Py_ssize_t cached
    cdef readonly Py_ssize_t reserved
    cdef Py_ssize_t peak
    cdef public Py_ssize_t limit

    cdef Allocation allocate(self, Py_ssize_t nbytes, Timeline timeline)
    cdef Block take(self, Py_ssize_t size, Timeline timeline)
    cpdef int give(self, Block block) except -1


cdef class Allocation:
    cdef Block block
    cdef FreeLists home
