# cython: boundscheck=False, wraparound=False, cdivision=True
"""Turning a native caller's tensors, numbers and options into those of a launch from Python."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t, uintptr_t

import ctypes
import sys

from cudrv.arrays._array cimport MAX_DIMS, exported_address, wrap
from cudrv.arrays._dtype cimport DTypeInfo
from cudrv.bindings._cpython cimport likely, unlikely
from cudrv.bindings._driver_table cimport address_t
from cudrv.interop._dlpack cimport CUDA, CUDA_HOST, CUDA_MANAGED, Tensor, dtype_info_for
from cudrv.memory._block cimport Block
from cudrv.memory._host_memory cimport pinned_regions
from cudrv.memory._regions cimport overlaps_any, own_regions
from cudrv.native._header cimport (
    CUDRV_ARGUMENT_ADDRESS,
    CUDRV_ARGUMENT_ARRAY,
    CUDRV_ARGUMENT_BYTES,
    CUDRV_ARGUMENT_CONST_ARRAY,
    CUDRV_ARGUMENT_INT,
    CUDRV_ARGUMENT_REAL,
    CUDRV_ARGUMENT_UINT,
)
from cudrv.ordering._access_log cimport AccessLog

from cudrv.errors import ArgumentError
from cudrv.interop._dlpack import code_of
from cudrv.interop._pointers import wrap_pointer

cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject** arguments, size_t count, PyObject* names)
    PyObject** items_of "PySequence_Fast_ITEMS"(object items) noexcept

cdef enum:
    SLOTS = 256
    # A kernel's parameters cannot have more bytes than this.
    MOST_BYTES = 32764


# Wrapping a tensor takes a third as long as a launch, so the arrays of recent tensors are kept, by their addresses.
cdef struct Slot:
    address_t start, end
    unsigned dtype
    int device

cdef Slot slots[SLOTS]
cdef list arrays = [None] * SLOTS
cdef tuple USUAL_OPTIONS = tuple([sys.intern(name) for name in ("threads", "grid", "block", "stream", "shared")])


def forget_arrays(ContextCore context not None):
    for index in range(SLOTS):
        if arrays[index] is not None and (<ArrayCore>arrays[index]).context is context:
            arrays[index] = None


cdef ArrayCore array_of(const cudrv_tensor* given, bint readonly, ContextCore context):
    """Return an array for a tensor. It does not keep the memory alive. `context` is where it will be used."""
    cdef const Tensor* tensor = <const Tensor*>given
    if unlikely(tensor == NULL):
        raise ValueError("the tensor is NULL")
    if unlikely(not 0 <= tensor.ndim <= MAX_DIMS or (tensor.ndim and tensor.shape == NULL)):
        raise ValueError(f"a tensor has a shape of 0 to {MAX_DIMS} axes, and this one has {tensor.ndim} or no shape")
    cdef address_t ptr = <uintptr_t>tensor.data + tensor.byte_offset
    cdef size_t index = ((ptr + readonly) * 0x9e3779b97f4a7c15ULL >> 40) % SLOTS
    cdef ArrayCore array = <ArrayCore>arrays[index]
    if likely(array is not None and array.ptr == ptr and array.readonly == readonly and array.context is context):
        if likely(has_layout(array, &slots[index], tensor) and has_same_history(array, &slots[index])):
            return array
    return remember(index, tensor, wrapped(tensor, ptr, readonly))


cdef inline bint has_layout(ArrayCore array, Slot* slot, const Tensor* tensor) noexcept:
    cdef int axis
    if slot.dtype != (<const unsigned*>&tensor.dtype)[0] or array.ndim != tensor.ndim:
        return False
    if tensor.device_type != CUDA or tensor.device_id != slot.device:
        return False
    for axis in range(tensor.ndim):
        if array.dims[axis] != tensor.shape[axis]:
            return False
        if tensor.strides != NULL and array.dims[array.ndim + axis] != tensor.strides[axis] * array.element.size:
            return False
    return tensor.strides != NULL or array.contiguous


cdef inline bint has_same_history(ArrayCore array, Slot* slot) noexcept:
    """Return False if cudrv's allocator has since freed the memory, or has come to own it."""
    if type(array._accesses) is not Block:
        return not overlaps_any(own_regions, slot.start, slot.end)
    cdef PyObject* block = <PyObject*>array._accesses
    # An arena may have cut the block to another size.
    return (<Block>block).keeper != NULL and array.whole_end == (<Block>block).ptr + (<Block>block).size


cdef ArrayCore wrapped(const Tensor* tensor, address_t ptr, bint readonly):
    cdef int axis
    if tensor.device_type not in (CUDA, CUDA_HOST, CUDA_MANAGED):
        raise ValueError(f"a tensor must be in device or pinned memory, and has the device type {tensor.device_type}")
    cdef DTypeInfo element = dtype_info_for(tensor.dtype)
    shape, strides = tuple([tensor.shape[axis] for axis in range(tensor.ndim)]), None
    if tensor.strides != NULL:
        strides = tuple([<object>tensor.strides[axis] * element.size for axis in range(tensor.ndim)])
    cdef ArrayCore array = wrap_pointer(ptr, shape, element.dtype, strides, readonly, None)
    if tensor.device_type == CUDA and array.size and array.context.index != tensor.device_id:
        raise ValueError(f"a tensor names device {tensor.device_id}, and its memory is on device {array.context.index}")
    return array


cdef ArrayCore remember(size_t index, const Tensor* tensor, ArrayCore array):
    cdef Slot slot = Slot(array.ptr, array.ptr + array.element.size, (<unsigned*>&tensor.dtype)[0], tensor.device_id)
    cdef Py_ssize_t axis, reach
    for axis in range(array.ndim):
        reach = (array.dims[axis] - 1) * array.dims[array.ndim + axis]
        slot.start += min(reach, 0)
        slot.end += max(reach, 0)
    if not array.size or tensor.device_type != CUDA or overlaps_any(pinned_regions, slot.start, slot.end):
        return array
    # Using the history itself keeps a launch on its inline path. For other code's memory, the import is what keeps
    # that history afterwards. For cudrv's own, it would keep the memory from being freed.
    cdef AccessLog history = array._accesses.root()
    if type(history) is not Block and history.keeper != NULL:
        return array
    owner = None if type(history) is Block else array
    cdef ArrayCore kept = wrap(array.ptr, array.shape, array.strides, array.dtype, array.context, history, owner)
    kept.readonly = array.readonly
    if type(history) is Block:
        kept.whole_start, kept.whole_end = (<Block>history).ptr, (<Block>history).ptr + (<Block>history).size
    slots[index] = slot
    arrays[index] = kept
    return kept


cdef tuple arrays_of(const cudrv_uses* uses, ContextCore context):
    """Return a list of the arrays that are read, and one of those that are written."""
    cdef size_t i
    if uses == NULL or (uses.read_count and uses.reads == NULL) or (uses.write_count and uses.writes == NULL):
        raise ValueError("uses is NULL, or has a count for a list that is NULL")
    reads = [array_of(&uses.reads[i], False, context) for i in range(uses.read_count)]
    return reads, [array_of(&uses.writes[i], False, context) for i in range(uses.write_count)]


cdef object describe(ArrayCore array, cudrv_tensor* result):
    """Fill in a tensor for an array, and return the object that holds its shape and strides."""
    cdef Tensor* tensor = <Tensor*>result
    cdef int axis, ndim = array.ndim
    if (code := code_of(array.dtype)) is None:
        raise ValueError(f"DLPack has no type for {array.dtype}; give a .view() of its bytes")
    cdef bytearray dims = bytearray(2 * ndim * sizeof(int64_t))
    tensor.shape = <int64_t*><char*>dims
    tensor.strides = tensor.shape + ndim
    for axis in range(ndim):
        if array.dims[axis] > 1 and array.dims[ndim + axis] % array.element.size:
            raise ValueError(f"DLPack counts strides in elements, and {array.strides} are not whole; give its .copy()")
        tensor.shape[axis], tensor.strides[axis] = array.dims[axis], array.dims[ndim + axis] // array.element.size
    tensor.dtype.code, tensor.dtype.bits = code
    tensor.dtype.lanes, tensor.byte_offset, tensor.ndim = 1, 0, ndim
    tensor.data = <void*><uintptr_t>exported_address(array)
    tensor.device_type, tensor.device_id = CUDA, array.context.index
    return dims


cdef inline object value_of(const cudrv_argument* argument, ContextCore context):
    cdef int kind = argument.kind
    cdef const void* pointer = argument.value.pointer
    if kind == CUDRV_ARGUMENT_ARRAY or kind == CUDRV_ARGUMENT_CONST_ARRAY:
        if pointer == NULL:
            return None
        return array_of(<const cudrv_tensor*>pointer, kind == CUDRV_ARGUMENT_CONST_ARRAY, context)
    if kind == CUDRV_ARGUMENT_INT:
        return argument.value.integer
    if kind == CUDRV_ARGUMENT_REAL:
        return argument.value.real
    if kind == CUDRV_ARGUMENT_UINT:
        return argument.value.natural
    if kind == CUDRV_ARGUMENT_ADDRESS:
        return ctypes.c_void_p(<uintptr_t>pointer)
    if kind != CUDRV_ARGUMENT_BYTES:
        raise ValueError(f"no argument is of kind {kind}; make it with cudrv_int, cudrv_array or their like")
    if pointer == NULL or argument.size > MOST_BYTES:
        raise ValueError(f"its bytes are NULL, or are more than the {MOST_BYTES} that a kernel can take")
    return (<const char*>pointer)[:argument.size]


cdef inline object dims_of(str name, const int64_t* dims, int axes):
    """Return one of a launch's options, or None if it is all zeros."""
    cdef int axis
    if likely(dims[1] == 0 and dims[2] == 0 and (axes == 1 or dims[0] == 0)):
        return <object>dims[0] if dims[0] else None
    if axes < 3 and (dims[axes] or dims[2]):
        raise ValueError(f"{name} is {(dims[0], dims[1], dims[2])}, but axes says that only {axes} of those count")
    return tuple([dims[axis] for axis in range(axes)])


cdef inline void put(tuple values, Py_ssize_t index, object value) noexcept:
    Py_INCREF(value)
    PyTuple_SET_ITEM(values, index, value)


cdef int launch_with(object kernel, const cudrv_options* options, const cudrv_argument* arguments, size_t count,
                     StreamCore stream) except -1:
    if unlikely(options == NULL or (count and arguments == NULL) or count > MOST_BYTES):
        raise ValueError("a launch's options or arguments are NULL, or it has more arguments than a kernel can")
    cdef int axes = options.axes or 1
    if unlikely(not 1 <= axes <= 3):
        raise ValueError(f"a launch has one to three axes, got {axes}")
    cdef tuple values = PyTuple_New(count + len(USUAL_OPTIONS))
    cdef size_t i = 0
    try:
        for i in range(count):
            put(values, i, value_of(&arguments[i], stream.context))
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{kernel.name}, argument {i + 1}: {error}") from None
    threads, grid = dims_of("threads", options.threads, axes), dims_of("grid", options.grid, axes)
    put(values, count, 0 if threads is None and grid is None else threads)
    put(values, count + 1, grid)
    put(values, count + 2, dims_of("block", options.block, axes))
    put(values, count + 3, stream)
    put(values, count + 4, <object>options.shared if options.shared else None)
    cluster = dims_of("cluster", options.cluster, axes)
    if likely(cluster is None and not options.cooperative and options.uses == NULL):
        PyObject_Vectorcall(kernel, items_of(values), count, <PyObject*>USUAL_OPTIONS)
        return 0
    named = dict(zip(USUAL_OPTIONS, values[count:]), cluster=cluster, cooperative=options.cooperative != 0 or None)
    if options.uses != NULL:
        named["reads"], named["writes"] = arrays_of(options.uses, stream.context)
    kernel(*values[:count], **named)
    return 0
