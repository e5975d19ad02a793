from cpython.object cimport PyObject

from cudrv._hot.order cimport Use


cdef struct Rule:
    int form
    bint writes
    # Bytes of the value, and where they go in the packed arguments.
    Py_ssize_t size
    Py_ssize_t offset
    # What a pointer asks of an array: its dtype in `mask`, and its address and byte count multiples of the others.
    unsigned mask
    Py_ssize_t alignment
    Py_ssize_t multiple


cdef struct Packed:
    char* values
    void** pointers
    Use* uses
    Py_ssize_t use_count
    # The context of the first device array, and whether another array has a different one.
    PyObject* context
    bint mixed


cdef class Packer:
    cdef Rule* rules
    cdef Py_ssize_t count
    cdef Py_ssize_t nbytes
    cdef str title
    cdef tuple expectations

    cdef int pack(self, PyObject** arguments, Py_ssize_t count, Packed* packed) except -1
    cdef int declare(self, str keyword, tuple arrays, bint write, Packed* packed) except -1
    cdef int refuse_device(self, PyObject** arguments, tuple declared, object context) except -1
