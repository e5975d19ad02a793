from cudrv._hot.element cimport Element
from cudrv._hot.native cimport address_t
from cudrv._hot.order cimport Record
from cudrv._hot.selection cimport ContextCore, StreamCore

cdef enum:
    MAX_DIMS = 32
    INLINE_DIMS = 4


cdef class ArrayCore:
    cdef readonly address_t ptr
    cdef readonly Py_ssize_t size
    cdef readonly int ndim
    cdef readonly bint contiguous
    cdef readonly bint readonly
    cdef readonly ContextCore context
    cdef readonly Record _record
    cdef object _owner
    # The export by `__cuda_array_interface__`, whose consumers hold the array itself.
    cdef public object _export
    cdef Element element
    # The extents, then the strides in bytes.
    cdef Py_ssize_t* dims
    cdef Py_ssize_t inline_dims[2 * INLINE_DIMS]


cdef class MirrorCore:
    pass


cdef class HostMemory:
    cdef readonly Record record
    cdef object allocation
    cdef readonly dict __array_interface__
    cdef object __weakref__


cdef ArrayCore allocate(const Py_ssize_t* shape, int ndim, Element element, StreamCore stream)
cdef ArrayCore allocate_result(const Py_ssize_t* shape, int ndim, Element element, StreamCore stream)
cpdef ArrayCore wrap(address_t ptr, shape, strides, dtype, ContextCore context, Record record, owner)
cdef ArrayCore anchor_at(ArrayCore array, Py_ssize_t offset)
cpdef ArrayCore anchor(ArrayCore array)
cpdef bint may_overlap(ArrayCore first, ArrayCore second) noexcept
cpdef HostMemory pinned_memory_of(object array)
