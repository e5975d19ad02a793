from cudrv.arrays._array cimport MAX_DIMS, ArrayCore
from cudrv.arrays._dtype cimport DTypeInfo
from cudrv.fft.cufft._plan cimport PlanTable
from cudrv.streams._selection cimport StreamCore


cdef class Route:
    cdef tuple steps
    cdef tuple executions
    # The execution from the input to the output, where that is the only step.
    cdef object alone
    cdef tuple offsets
    cdef Py_ssize_t temporary_bytes
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef int ndim
    cdef DTypeInfo element

    cpdef list plans(self, PlanTable table, StreamCore stream)
    cpdef Py_ssize_t scratch_bytes(self, list plans) except -1
    cpdef ArrayCore run(self, list plans, ArrayCore x, ArrayCore out, ArrayCore factor, ArrayCore scratch,
                        StreamCore stream)
    cdef bint runs_on_copies(self, list plans, ArrayCore x, ArrayCore out, ArrayCore factor, ArrayCore scratch,
                             StreamCore stream) except -1
    cdef ArrayCore run_steps(self, list plans, ArrayCore x, ArrayCore out, ArrayCore factor, ArrayCore scratch,
                             StreamCore stream)
