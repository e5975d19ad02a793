cdef class Element:
    cdef readonly object dtype
    cdef Py_ssize_t size
    cdef unsigned bit


cpdef Element element_of(object spec)
