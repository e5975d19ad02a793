from cpython.exc cimport PyErr_Clear
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t

from cudrv.arrays._dtype cimport DTypeInfo
from cudrv.bindings._cpython cimport likely
from cudrv.bindings._driver_table cimport address_t
from cudrv.interop._dlpack cimport CUDA, Exchange, Tensor
from cudrv.ordering._timeline cimport PER_THREAD
from cudrv.streams._selection cimport ContextCore, StreamCore, context_of_stream, stream_at

cdef extern from *:
    """
    #define cudrv_increment(place) __atomic_fetch_add(place, 1, __ATOMIC_RELAXED)
    """
    void increment "cudrv_increment"(uint32_t* place) noexcept


# What a launch needs to know of an array.
cdef struct ArrayInfo:
    address_t ptr
    # From the first element to the end of the last.
    Py_ssize_t nbytes
    bint contiguous
    PyObject* element
    PyObject* context
    # The strides count elements, and may be NULL. Both belong to the array, and are NULL where they would not last.
    int ndim
    int64_t* shape
    int64_t* strides


cdef class ArrayLibrary:
    cdef Exchange* exchange
    cdef object table
    cdef object current_stream, export
    cdef readonly bint lazy
    cdef readonly bint immutable
    cdef bint may_be_readonly
    # Its DLPack export rounds strides to whole elements.
    cdef readonly bint rounds_strides
    cdef readonly object storage_of
    cdef object note_changes
    cdef dict foreign_streams
    # Caches that save a look-up on each launch: the last dtype in each `dtype_slot`, and the last context.
    cdef unsigned dtypes[8]
    cdef PyObject* elements[8]
    cdef ContextCore context
    # Where PyTorch keeps a tensor's lazy conjugation and negation bits, its storage's address and size, and its
    # version, once `find_fields` has located them.
    cdef object find_fields
    cdef Py_ssize_t impl_offset, flags_offset, storage_offset, data_offset, size_offset, counter_offset, version_offset
    cdef readonly uint64_t lazy_flags
    # The library's streams that are never destroyed, by handle, and the last one used.
    cdef object find_pooled
    cdef dict pooled
    cdef StreamCore last_pooled
    # See `watch_tracers`.
    cdef object is_tracing
    cdef unsigned char (*has_key)(int) noexcept
    cdef int tracer_keys[3]

    cdef bint read_metadata(self, object value, ArrayInfo* info) except -1
    cdef bint is_readonly(self, object value) except -1
    cdef bint is_plain(self, object value, Tensor* tensor) except -1
    cdef StreamCore pooled_stream_at(self, ContextCore context, uintptr_t handle)
    cdef bint cache_type(self, Tensor* tensor) except -1


# The last array type that was read through an exchange table's `view`, and its library. Both are borrowed references.
cdef struct LastType:
    PyObject* kind
    PyObject* library

cdef LastType last_type_seen

cpdef ArrayLibrary library_of(object value)
cpdef bint is_foreign(object value) except -1
cpdef bint says_readonly(object value) except -1


cdef inline bint read_tensor(ArrayLibrary library, PyObject* value, Tensor* tensor, ArrayInfo* info) except -1:
    """Fill `info` from a DLPack tensor. Return False for anything but plain device memory."""
    cdef unsigned dtype = (<unsigned*>&tensor.dtype)[0], slot = dtype_slot(tensor)
    cdef int64_t count = 1
    cdef int i
    if not likely(library.dtypes[slot] == dtype and dtype != 0 and tensor.device_type == CUDA
                  and tensor.device_id == library.context.index) and not library.cache_type(tensor):
        return False
    info.context, info.element, info.contiguous = <PyObject*>library.context, library.elements[slot], True
    for i in range(tensor.ndim - 1, -1, -1):
        if tensor.strides != NULL and tensor.shape[i] != 1 and tensor.strides[i] != count:
            info.contiguous = False
        count *= tensor.shape[i]
    info.contiguous = info.contiguous or count == 0
    info.ndim, info.shape, info.strides = tensor.ndim, tensor.shape, tensor.strides
    if not likely(info.contiguous):
        count = 1
        for i in range(tensor.ndim):
            if tensor.strides[i] < 0:
                return False
            count += (tensor.shape[i] - 1) * tensor.strides[i]
    info.nbytes = count * (<DTypeInfo>info.element).size
    info.ptr = <uintptr_t>tensor.data + tensor.byte_offset
    # PyTorch gives null for an empty view too. An import finds its address.
    if tensor.data == NULL:
        return False
    if likely(library.lazy_flags):
        return fields_are_plain(library, field(<char*>value, library.impl_offset), info)
    return not library.lazy or library.is_plain(<object>value, tensor)


cdef inline char* field(char* record, Py_ssize_t offset) noexcept:
    return (<char**>(record + offset))[0]


cdef inline bint fields_are_plain(ArrayLibrary library, char* impl, ArrayInfo* info) noexcept:
    """Return True if a PyTorch tensor is not lazily changed, and its storage still holds it."""
    cdef char* storage = field(impl, library.storage_offset)
    if storage == NULL or <uint64_t>field(impl, library.flags_offset) & library.lazy_flags:
        return False
    cdef address_t start = <uintptr_t>field(storage, library.data_offset)
    return info.ptr + info.nbytes <= start + <uintptr_t>field(storage, library.size_offset) and start != 0


cdef inline int note_change(ArrayLibrary library, PyObject* value) except -1:
    """Tell the library that one of its arrays is about to be written."""
    cdef char* counter
    if likely(library.lazy_flags):
        counter = field(field(<char*>value, library.impl_offset), library.counter_offset)
        # A tensor that was made in inference mode has none.
        if counter != NULL:
            increment(<uint32_t*>(counter + library.version_offset))
    elif library.note_changes is not None:
        library.note_changes((<object>value,))
    return 0


cdef inline bint is_traced(ArrayLibrary library) except -1:
    """Return True if the library is recording this thread's operations, of which cudrv's calls are none."""
    cdef int* keys = library.tracer_keys
    if library.has_key != NULL:
        if not (library.has_key(keys[0]) or library.has_key(keys[1]) or library.has_key(keys[2])):
            return False
    return library.is_tracing is not None and library.is_tracing()


cdef inline unsigned dtype_slot(Tensor* tensor) noexcept:
    return (tensor.dtype.code + (tensor.dtype.bits >> 4) * 3) & 7


cdef inline bint read_metadata_by_table(ArrayLibrary library, PyObject* value, ArrayInfo* info) except -1:
    cdef Tensor tensor
    if library.exchange.view(value, &tensor):
        PyErr_Clear()
        return False
    return read_tensor(library, value, &tensor, info)


cdef inline void* ask_for_stream(ArrayLibrary library, int device) except? NULL:
    stream = library.current_stream(device)
    return <void*><uintptr_t>(stream if type(stream) is int else stream.ptr)


cdef inline uintptr_t current_handle(ArrayLibrary library, ContextCore context) except 1:
    """Return the library's current stream, or 0 for any default stream: the legacy one synchronises with them all."""
    cdef void* handle = NULL
    if library.exchange != NULL:
        library.exchange.current_stream(CUDA, context.index, &handle)
    else:
        handle = ask_for_stream(library, context.index)
    return 0 if <uintptr_t>handle <= PER_THREAD else <uintptr_t>handle


cdef inline StreamCore stream_or_default(ContextCore context, uintptr_t handle):
    if handle == 0:
        return context.default_stream
    return stream_at(context if context._primary else context_of_stream(handle, context), handle)
