from cudrv.ordering._timeline cimport Timeline

# How many of cudrv's captures and profiles are open, in all threads. While there is one, `begin` takes its slow path.
cdef int observer_count

cdef object open_capture(Timeline timeline)
cdef int close_capture(Timeline timeline, object outer) except -1
cpdef refuse_beside_capture()
cdef bint is_in_capture() except -1
cdef int note_scalar(object scalar) except -1
