from cpython.object cimport PyObject

from cudrv._hot.dlpack cimport Exchange
from cudrv._hot.native cimport address_t
from cudrv._hot.selection cimport ContextCore, StreamCore


# What a launch needs to know of an array.
cdef struct Sight:
    address_t ptr
    Py_ssize_t nbytes
    bint contiguous
    PyObject* element
    PyObject* context


cdef class Library:
    cdef Exchange* exchange
    cdef object table
    cdef object current_stream
    cdef readonly bint lazy
    cdef readonly bint immutable
    cdef dict peers

    cdef bint glance(self, object value, Sight* sight) except -1
    cpdef StreamCore home(self, ContextCore context)


cpdef Library library_of(object value)
cpdef bint is_foreign(object value) except -1
