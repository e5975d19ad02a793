from cudrv.arrays._dtype cimport DTypeInfo
from cudrv.bindings._driver_table cimport address_t
from cudrv.ordering._access_log cimport AccessLog
from cudrv.streams._selection cimport ContextCore, StreamCore

cdef enum:
    MAX_DIMS = 32
    INLINE_DIMS = 4


cdef class ArrayCore:
    cdef readonly address_t ptr
    """The address of the first element. An empty view has that of the place where it was cut."""
    cdef readonly Py_ssize_t size
    """The number of elements."""
    cdef readonly int ndim
    """The number of axes."""
    cdef readonly bint contiguous
    """Whether it is C-contiguous, as a kernel needs."""
    cdef readonly bint readonly
    """Whether writes are refused."""
    cdef readonly ContextCore context
    """The context that its memory belongs to."""
    cdef readonly AccessLog _accesses
    cdef object _owner
    # The bytes of the whole array that it was cut from. Both are 0 if that is not known.
    cdef address_t whole_start, whole_end
    # The export made by `__cuda_array_interface__`. It lasts as long as the array, which is what consumers hold.
    cdef public object _export
    cdef DTypeInfo element
    # The extents, then the strides in bytes.
    cdef Py_ssize_t* dims
    cdef Py_ssize_t inline_dims[2 * INLINE_DIMS]


cdef class MirrorCore:
    pass


cdef class DescriptorCore:
    cdef readonly ArrayCore _array
    cdef readonly bint _writes
    cdef readonly AccessLog _accesses
    cdef Py_ssize_t _size


cdef inline address_t exported_address(ArrayCore array) noexcept:
    """DLPack and the array interface want null for an array with no elements."""
    return array.ptr if array.size else 0


cdef ArrayCore allocate(const Py_ssize_t* shape, int ndim, DTypeInfo element, StreamCore stream)
cpdef ArrayCore wrap(address_t ptr, shape, strides, dtype, ContextCore context, AccessLog accesses, owner)
cpdef ArrayCore element_view_at(ArrayCore array, Py_ssize_t offset)
cpdef ArrayCore first_element_view(ArrayCore array)
cpdef bint may_overlap(ArrayCore first, ArrayCore second) noexcept
