from cudrv.bindings._cpython cimport unlikely
from cudrv.ordering._capturing cimport observer_count

# The `Recorder` of the open profile, or None.
cdef object recorder


cdef inline bint is_profiling() noexcept:
    return unlikely(observer_count) and recorder is not None
