cdef class DTypeInfo:
    cdef readonly object dtype
    cdef Py_ssize_t size
    cdef readonly unsigned bit


cpdef DTypeInfo dtype_info_of(object spec)
