cimport cython

from cudrv.bindings._driver_table cimport address_t
from cudrv.memory._block cimport Block
from cudrv.memory._busy_views cimport View, Views
from cudrv.memory._regions cimport Region, RegionMap
from cudrv.ordering._access_log cimport AccessLog


@cython.final
cdef class HostMemory(Region):
    cdef readonly Block accesses
    cdef object allocation
    cdef list spans
    cdef Views views
    cdef Py_ssize_t pruning_at
    # Whether it has values, as a staging buffer has not.
    cdef public bint is_array
    # In a forked child, which has a copy of the bytes and no driver.
    cdef bint is_copy
    cdef readonly dict __array_interface__
    cdef object __weakref__

    cpdef AccessLog log_for(self, object array)
    cdef AccessLog span_of(self, address_t start, address_t end, object layout)
    cdef int add_view(self, View view, object holder, object array) except -1
    cdef int prune(self) except -1
    cdef bint is_mapped(self) except -1
    cpdef int wait(self, object array, bint reads) except -1


cdef RegionMap pinned_regions

cpdef HostMemory pinned_memory_of(object array)
cdef int get_buffer(object array, Py_buffer* view) except -1
