cimport cython
from libc.stdint cimport uint64_t

from cudrv.bindings._driver_table cimport address_t
from cudrv.ordering._access_log cimport AccessLog
from cudrv.ordering._timeline cimport Timeline

cdef extern from "Python.h":
    """
    /* The start of NumPy's PyArrayObject, which is part of its stable ABI. */
    typedef struct {
        PyObject_HEAD char* data; int ndim; Py_ssize_t *shape, *strides; PyObject *base, *dtype; int flags;
    } cudrv_ndarray;
    """
    ctypedef struct Fields "cudrv_ndarray":
        char* data
        int ndim
        Py_ssize_t* shape
        Py_ssize_t* strides
        void* base
        int flags


@cython.final
cdef class View(AccessLog):
    # A weak reference to the array. A `PinnedArray` holds this object.
    cdef object array
    cdef address_t start, end
    # For a view with gaps, its array interface.
    cdef object layout
    cdef bint is_busy
    # Whether the array is no `PinnedArray`, and so cannot be made busy.
    cdef bint is_plain
    # NumPy's WRITEABLE bit, as it was when the array became busy.
    cdef int writeable

    cdef int note_work(self, Timeline timeline, uint64_t ticket) except -1
    cdef int forget_work(self) except -1
    cdef int update_type(self) except -1


@cython.final
cdef class Views:
    cdef list items
    cdef Py_ssize_t pruning_at

    cdef int add(self, View view) except -1


cpdef object as_ndarray(object function, object array)
