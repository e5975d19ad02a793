from libc.stdint cimport int32_t

cdef enum:
    # As DLPack numbers it.
    CUDA_DEVICE = 2

cdef struct Watch:
    # PyTorch's, once it may be capturing.
    int (*current_stream)(int32_t, int32_t, void**) except -1
    # Until then, a count that must change first, and its last value.
    Py_ssize_t* count
    Py_ssize_t seen

cdef Watch watch

cdef int look_again() except -1


cdef inline void* torch_stream(int device) except? NULL:
    """This thread's current stream in PyTorch, if that may be capturing; else NULL."""
    cdef void* stream = NULL
    if watch.count[0] != watch.seen:
        look_again()
    if watch.current_stream != NULL:
        watch.current_stream(CUDA_DEVICE, device, &stream)
    return stream
