cdef tuple borrowed(object value)
