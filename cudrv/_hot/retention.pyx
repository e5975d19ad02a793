"""The parts of a capture that are reached from where no Python code may run."""

cimport cython
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free

from cudrv._hot.pool cimport Allocation


@cython.final
@cython.no_gc
cdef class Spares:
    """Allocations of a capture whose arrays have been dropped. A finalizer calls `append`."""

    cdef list allocations

    def __cinit__(self):
        self.allocations = []

    def append(self, allocation):
        if self.allocations is not None:
            self.allocations.append(allocation)

    def take(self, Py_ssize_t nbytes):
        """The smallest of `nbytes` to twice as many, or None."""
        cdef Allocation allocation, best = None
        for allocation in self.allocations or ():
            if nbytes <= allocation.block.size <= max(2 * nbytes, 512):
                if best is None or allocation.block.size < best.block.size:
                    best = allocation
        if best is not None:
            self.allocations.remove(best)
        return best

    def close(self):
        self.allocations = None


cdef void raise_flag(void* flag) noexcept nogil:
    (<int*>flag)[0] = 1


@cython.final
@cython.no_gc
cdef class Flag:
    """`function(address)` raises it. The driver may call that on any thread, and after Python has ended."""

    cdef int* flag

    def __cinit__(self):
        self.flag = <int*>calloc(1, sizeof(int))
        if self.flag == NULL:
            raise MemoryError()

    def __dealloc__(self):
        if self.flag != NULL and self.flag[0]:
            free(self.flag)

    @property
    def address(self):
        return <uintptr_t>self.flag

    @property
    def function(self):
        return <uintptr_t><void*>raise_flag

    @property
    def raised(self):
        return self.flag[0] != 0
