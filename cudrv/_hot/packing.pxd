cdef enum:
    MAX_HOST_DIMS = 64


# A host array as runs of adjacent bytes. Its axes step from run to run, innermost first.
cdef struct Runs:
    char* base
    size_t length
    int rank
    size_t extents[MAX_HOST_DIMS]
    Py_ssize_t strides[MAX_HOST_DIMS]


cdef void find_runs(Runs* runs, Py_buffer* view) noexcept
cdef void pack(const Runs* runs, size_t offset, char* packed, size_t nbytes, bint streaming) noexcept nogil
cdef void unpack(const Runs* runs, size_t offset, char* packed, size_t nbytes, bint streaming) noexcept nogil
