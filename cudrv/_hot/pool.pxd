from cpython.object cimport PyObject

from cudrv._hot.native cimport address_t
from cudrv._hot.order cimport Record, Timeline

cdef enum:
    SHORTCUTS = 64


cdef class Block(Record):
    cdef readonly address_t ptr
    cdef readonly Py_ssize_t size
    # Its neighbours while it is cached.
    cdef PyObject* older
    cdef PyObject* newer
    cdef bint cached


cdef class Shelf:
    cdef Py_ssize_t size
    cdef PyObject* oldest
    cdef PyObject* newest

    cdef void append(self, Block block) noexcept
    cdef Block remove(self, PyObject* member)


cdef class FreeLists:
    cdef dict shelves
    cdef PyObject* shortcuts[SHORTCUTS]
    cdef object refill
    cdef readonly Py_ssize_t cached
    cdef readonly Py_ssize_t reserved
    cdef Py_ssize_t peak
    cdef public Py_ssize_t limit

    cdef Shelf shelf(self, Py_ssize_t size)
    cdef Allocation allocate(self, Py_ssize_t nbytes, Timeline timeline)
    cdef Block take(self, Shelf shelf, Timeline timeline)
    cpdef int give(self, Block block) except -1


cdef class Allocation:
    cdef Block block
    cdef FreeLists home
