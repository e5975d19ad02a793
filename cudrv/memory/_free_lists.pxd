cimport cython
from cpython.object cimport PyObject

from cudrv.memory._arena cimport Heap
from cudrv.memory._block cimport Block, FreeList
from cudrv.memory._driver_pool cimport Recycler
from cudrv.ordering._timeline cimport Timeline

cdef enum:
    SHORTCUTS = 64


@cython.final
cdef class SizeClass:
    cdef Py_ssize_t size
    cdef FreeList free_list


@cython.final
cdef class FreeLists:
    cdef dict classes
    cdef list ascending
    # A direct-mapped cache in front of `classes`.
    cdef PyObject* shortcuts[SHORTCUTS]
    cdef object refill
    cdef Heap heap
    cdef public Recycler recycler
    cdef public bint reuses
    cdef public bint frozen
    cdef public bint context_may_be_lost
    # How many calls of `refill` are under way for streams that are being captured.
    cdef readonly int capturing
    cdef readonly Py_ssize_t cached
    cdef readonly Py_ssize_t reserved
    cdef Py_ssize_t peak
    # The most bytes that were live at once, which bounds the cache. See `surplus`.
    cdef Py_ssize_t most_live
    cdef public Py_ssize_t limit

    cdef FreeList* free_list(self, Py_ssize_t size) except NULL
    cdef Py_ssize_t class_index(self, Py_ssize_t size) noexcept
    cpdef Py_ssize_t block_size(self, Py_ssize_t nbytes) noexcept
    cdef Allocation allocate(self, Py_ssize_t nbytes, Timeline timeline)
    cdef Allocation allocate_captured(self, Py_ssize_t nbytes, Timeline timeline, object capture)
    cdef Allocation allocate_for_graph(self, Py_ssize_t nbytes)
    cpdef Allocation allocate_idle(self, Py_ssize_t nbytes)
    cdef Block take(self, Py_ssize_t size, Timeline timeline)
    cdef Block take_busy(self, Block block, Timeline timeline)
    cdef Block take_from_arena(self, Py_ssize_t size)
    cdef Block recycle(self, Py_ssize_t size)
    cdef int free_to_pool(self, Block block, Recycler recycler) except -1
    cpdef list surplus(self, Py_ssize_t size)
    cdef list blocks_of(self, Py_ssize_t first, Py_ssize_t last)
    cdef bint withdraw(self, Block block) except -1
    cpdef int free(self, Block block) except -1
    cpdef bint claim(self, Py_ssize_t size) noexcept


@cython.final
cdef class Allocation:
    cdef readonly Block block
    cdef FreeLists free_lists
    # During a capture: the graph's own allocation of the block, the `Spares` that get it back, and whether it has
    # come from them.
    cdef Allocation lender
    cdef object spares
    cdef bint is_reused


cdef inline FreeLists origin_of(Allocation allocation):
    return (allocation if allocation.lender is None else allocation.lender).free_lists
