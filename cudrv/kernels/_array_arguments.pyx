# cython: cdivision=True
"""Packing an array as a pointer, a span or an mdspan, and noting its use."""

cimport cython
from cpython.buffer cimport PyBuffer_IsContiguous, PyBuffer_Release
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset

import ctypes
import numbers

import numpy

from cudrv.arrays._array cimport MirrorCore
from cudrv.arrays._dtype cimport dtype_info_of
from cudrv.interop._foreign_array cimport is_foreign, library_of
from cudrv.interop._histories cimport existing_history
from cudrv.kernels._rules cimport DYNAMIC, LAYOUT_LEFT, LAYOUT_STRIDE, MOST_AXES, SPAN, VIEW, ViewRule
from cudrv.memory._host_memory cimport HostMemory, get_buffer, pinned_memory_of
from cudrv.ordering._access_log cimport AccessLog
from cudrv.streams._selection cimport ContextCore

from cudrv.arrays.masks import is_masked
from cudrv.arrays.pinned_array import PinnedArray
from cudrv.bindings.driver import pointer_type
from cudrv.kernels._rules import Place
from cudrv.kernels.refusal import RefusalError, bare_address, describe

cdef object ndarray = numpy.ndarray, pinned_array = PinnedArray
cdef object c_void_p = ctypes.c_void_p
cdef object driver_pointer = None


# An array of any library. Its strides count `stride_unit` bytes, and may be NULL if it is contiguous.
cdef struct Elements:
    address_t ptr
    Py_ssize_t nbytes
    bint contiguous, readonly
    int ndim
    const Py_ssize_t* shape
    const Py_ssize_t* strides
    Py_ssize_t stride_unit


@cython.final
cdef class Preparation:
    """The arrays of a launch on the slow path, which packs its arguments twice.

    The first pass lists in `found` each array, however deep in an argument, and whether it is written; None stands for
    a list's table. The second takes the items of `prepared` in their places, and has `upload(bytes)` make the tables.
    Unless it `queues` the launch, it leaves a `PreparedLaunch` in `launch`, or None if the grid is empty.
    """

    def __cinit__(self):
        self.found = []

    def replace(self, list prepared not None, upload, bint queues=True):
        self.prepared, self.upload, self.places = iter(prepared), upload, None if queues else []

    cdef int note(self, Packed* packed, Rule rule, object value, char* target) except -1:
        """Note where an array's address or a `Scalar` is about to be packed."""
        if self.places is not None:
            offset = None if self.depth or rule.bits else target - packed.values
            self.places.append(Place(offset, value, rule, packed.use_count if isinstance(value, ArrayCore) else None))
        return 0

    cdef object take(self, object array, bint writes):
        """Return what to pack in place of `array`, or None on the first pass."""
        if self.prepared is None:
            self.found.append((array, writes))
            return None
        array = next(self.prepared, RefusalError("a value that changed during the launch"))
        if isinstance(array, RefusalError):
            raise array
        return array


cdef bint is_driver_pointer(object value) except -1:
    global driver_pointer
    # Importing the bindings is slow, so that waits for the first launch that needs it.
    if driver_pointer is None:
        driver_pointer = pointer_type()
    return type(value) is driver_pointer


cdef bint is_array(object value) except -1:
    return isinstance(value, (ArrayCore, MirrorCore)) or isinstance(value, ndarray) or is_foreign(value)


cdef int use_held(Packed* packed, AccessLog accesses, bint write) except -1:
    if packed.held == NULL:
        packed.slow_path_flags |= TO_HOLD
    else:
        (<list>packed.held).append(accesses)
        use(packed, <PyObject*>accesses, write)
    return 0


cdef int use_history(Packed* packed, ArrayInfo* info, bint write) except -1:
    """Order a launch on another library's array with cudrv's other work on that memory, if it has any."""
    cdef AccessLog history = None
    if info.nbytes:
        history = existing_history((<ContextCore>info.context)._raw, info.ptr, info.ptr + info.nbytes)
    return 0 if history is None else use_held(packed, history, write)


cdef int pack_array(Rule rule, object value, char* target, Packed* packed) except -1:
    cdef ArrayCore array
    cdef Elements elements
    if packed.preparation != NULL and is_array(value):
        value = (<Preparation>packed.preparation).take(value, rule.check.writes)
        if value is None:
            return 0
    if isinstance(value, ArrayCore):
        array = <ArrayCore>value
        if array.readonly and rule.check.writes and array._why_read_only:
            raise RefusalError(f"a read-only array{array._why_read_only}")
        elements = Elements(
            array.ptr, array.size * array.element.size, array.contiguous, array.readonly, array.ndim, array.dims,
            array.dims + array.ndim, 1,
        )
        if packed.preparation != NULL:
            (<Preparation>packed.preparation).note(packed, rule, array, target)
        note_own_array(packed, <PyObject*>array, target)
        use_array(packed, <PyObject*>array, rule.check.writes)
        return store(rule, &elements, array.element, target, packed)
    if isinstance(value, ndarray):
        return pack_pinned(rule, value, target, packed)
    cdef ArrayLibrary library = None if value is None else library_of(value)
    if library is not None:
        return pack_foreign(rule, library, value, target, packed)
    if not pack_address(rule, value, target, packed):
        if not is_array(value):
            raise RefusalError(describe(value))
        packed.slow_path_flags |= TO_PREPARE
    return 0


def check_only(Rule pointer not None, ArrayCore array not None, bint allows_addresses):
    """Raise `RefusalError` unless a launch would take the array."""
    cdef Packed packed
    cdef Use use
    cdef GivenArray given
    cdef address_t address
    memset(&packed, 0, sizeof(packed))
    packed.uses, packed.arrays, packed.declares = &use, &given, allows_addresses
    pack_array(pointer, array, <char*>&address, &packed)


cdef bint pack_address(Rule rule, object value, char* target, Packed* packed) except -1:
    """Return False if the value is no address."""
    cdef address_t address
    if rule.check.form == VIEW:
        # With a dynamic extent, it can be empty.
        memset(target, 0, rule.check.size)
        return value is None and (<ViewRule>rule).extents_offset != 0
    if value is None:
        address = 0
    elif isinstance(value, c_void_p):
        address = value.value or 0
    elif is_driver_pointer(value):
        address = int(value)
    elif not isinstance(value, numbers.Integral) or isinstance(value, bool):
        return False
    elif not rule.is_nested or not 0 <= value < 2 ** 64:
        raise RefusalError(f"{describe(value)}; wrap a raw address in ctypes.c_void_p")
    elif value and not packed.declares:
        raise bare_address(f"the address {value:#x}")
    else:
        address = value
    memcpy(target, &address, sizeof(address))
    return True


cdef int pack_pinned(Rule rule, object value, char* target, Packed* packed) except -1:
    cdef HostMemory memory = pinned_memory_of(value)
    cdef Py_buffer view
    cdef Elements elements
    if type(value) is not ndarray and not isinstance(value, pinned_array) and is_masked(value):
        raise RefusalError(describe(value))
    if memory is None:
        # Another library may have pinned it.
        packed.slow_path_flags |= TO_PREPARE
        return 0
    if not value.dtype.isnative:
        raise RefusalError(str(value.dtype))
    get_buffer(value, &view)
    try:
        elements = Elements(
            <uintptr_t>view.buf, view.len, PyBuffer_IsContiguous(&view, b"C"), view.readonly, view.ndim, view.shape,
            view.strides, 1,
        )
        note_array(packed, <PyObject*>value, target, elements.ptr, elements.nbytes, False)
        use_held(packed, memory.log_for(value), rule.check.writes)
        return store(rule, &elements, dtype_info_of(value.dtype), target, packed)
    finally:
        PyBuffer_Release(&view)


cdef int pack_foreign(Rule rule, ArrayLibrary library, object value, char* target, Packed* packed) except -1:
    cdef ArrayInfo info
    if not library.read_metadata(value, &info) or (
        info.shape == NULL and (rule.check.form == VIEW or not (<DTypeInfo>info.element).bit & rule.check.mask)
    ):
        packed.slow_path_flags |= TO_PREPARE
        return 0
    cdef DTypeInfo element = <DTypeInfo>info.element
    cdef Elements elements = Elements(
        info.ptr, info.nbytes, info.contiguous, False, info.ndim, <Py_ssize_t*>info.shape, <Py_ssize_t*>info.strides,
        element.size,
    )
    store(rule, &elements, element, target, packed)
    note_array(packed, <PyObject*>value, target, info.ptr, info.nbytes, True)
    return use_foreign(packed, <PyObject*>library, <PyObject*>value, &info, rule.check.writes)


cdef int store(Rule rule, Elements* array, DTypeInfo element, char* target, Packed* packed) except -1:
    cdef bint is_mdspan = rule.check.form == VIEW and (<ViewRule>rule).layout != SPAN
    cdef bint in_mask = element.bit & rule.check.mask
    cdef Py_ssize_t item_size = rule.item_size or element.size
    cdef int ndim = array.ndim
    if not in_mask and element.dtype not in rule.same_layouts:
        # A struct of one byte, such as an 8-bit float, has a multiple of 1 too.
        is_vector = rule.check.multiple == 1 and item_size > 1
        if rule.check_dtype is None or (is_vector and element.dtype.names is None):
            raise RefusalError(str(element.dtype))
        rule.check_dtype(element.dtype)
        rule.same_layouts.add(element.dtype)
    if item_size != element.size and (is_mdspan or not in_mask):
        ndim = axes_outside_items(array, element, item_size)
    if array.readonly and rule.check.writes:
        raise RefusalError("a read-only array, which only a const pointer takes")
    if array.ptr & (rule.check.alignment - 1):
        raise RefusalError(f"one whose address is not a multiple of {rule.check.alignment}")
    if rule.has_pointers and array.nbytes and not packed.declares:
        raise bare_address(f"an array of {element.dtype} with addresses in it")
    memcpy(target, &array.ptr, sizeof(address_t))
    if is_mdspan:
        return store_mdspan(<ViewRule>rule, array, ndim, item_size, target)
    if not array.contiguous:
        raise RefusalError("a strided view; pass its .copy(), or declare an mdspan with layout_stride")
    cdef Py_ssize_t multiple = item_size if rule.check.form == VIEW else rule.check.multiple
    if array.nbytes % multiple:
        raise RefusalError(f"{array.nbytes} bytes of {element.dtype}, which is not a multiple of {multiple}")
    if rule.check.form == VIEW:
        store_span(<ViewRule>rule, array.nbytes // item_size, target)
    return 0


cdef inline Py_ssize_t stride_of(Elements* array, int axis) noexcept:
    """Return a stride in bytes."""
    cdef Py_ssize_t stride = array.stride_unit
    cdef int later
    if array.strides != NULL:
        return stride * array.strides[axis]
    for later in range(axis + 1, array.ndim):
        stride *= array.shape[later]
    return stride


cdef int axes_outside_items(Elements* array, DTypeInfo element, Py_ssize_t item_size) except -1:
    """Return how many axes are left of an array of numbers when the last ones make up a struct."""
    cdef Py_ssize_t size = element.size
    cdef int ndim = array.ndim
    while ndim and 0 < size < item_size:
        ndim -= 1
        if array.nbytes and array.shape[ndim] > 1 and stride_of(array, ndim) != size:
            raise RefusalError(f"a strided view with {shape_and_strides(array)}; pass its .copy()")
        size *= array.shape[ndim]
    if size != item_size:
        needed = f"whose last axis is not {item_size // element.size}" if item_size % element.size == 0 else ""
        raise RefusalError(f"{element.dtype} of shape {shape_of(array)}, {needed or 'which has another size'}")
    return ndim


cdef tuple shape_of(Elements* array):
    return tuple([array.shape[axis] for axis in range(array.ndim)])


cdef str shape_and_strides(Elements* array):
    return f"shape {shape_of(array)} and byte strides {tuple([stride_of(array, axis) for axis in range(array.ndim)])}"


cdef int store_span(ViewRule rule, Py_ssize_t count, char* target) except -1:
    if rule.extents[0] == DYNAMIC:
        memcpy(target + rule.extents_offset, &count, sizeof(count))
    elif rule.extents[0] != count:
        raise RefusalError(f"one of {count}", f"an array of {rule.extents[0]} elements")
    return 0


cdef inline void store_index(char* target, Py_ssize_t value, Py_ssize_t size) noexcept:
    # A size that the compiler knows makes a move, where any other makes a call.
    if size == 4:
        memcpy(target, &value, 4)
    else:
        memcpy(target, &value, min(size, 8))


cdef int store_mdspan(ViewRule rule, Elements* array, int ndim, Py_ssize_t item_size, char* target) except -1:
    cdef char* extents = target + rule.extents_offset
    cdef Py_ssize_t extent, stride, count = 1, reach = 1, largest = 0
    cdef int axis, step
    if ndim != rule.rank or ndim > MOST_AXES:
        raise RefusalError(f"shape {shape_of(array)}", f"an array with {rule.rank} axes of its elements")
    memset(target + sizeof(address_t), 0, rule.check.size - sizeof(address_t))
    for axis in range(ndim):
        extent = array.shape[axis]
        if rule.extents[axis] == DYNAMIC:
            store_index(extents, extent, rule.index_size)
            extents += rule.index_size
        elif rule.extents[axis] != extent:
            raise RefusalError(f"shape {shape_of(array)}", f"an extent of {rule.extents[axis]} on axis {axis}")
        largest = max(largest, extent)
    # From the axis that is innermost if the array is packed, where `count` is then the stride.
    for step in range(ndim):
        axis = step if rule.layout == LAYOUT_LEFT else ndim - 1 - step
        extent, stride = array.shape[axis], 1
        if extent > 1 and array.nbytes:
            stride = stride_in_items(rule, array, axis, item_size, count)
            reach += (extent - 1) * stride
        if rule.layout == LAYOUT_STRIDE:
            store_index(target + rule.strides_offset + axis * rule.index_size, stride, rule.index_size)
        count *= extent
    if max(largest, reach, count) > rule.largest_index:
        raise RefusalError(
            f"{shape_and_strides(array)}; declare a wider index type",
            f"an array that indices up to {rule.largest_index} can span",
        )
    return 0


cdef inline Py_ssize_t stride_in_items(ViewRule rule, Elements* array, int axis, Py_ssize_t item_size,
                                       Py_ssize_t if_packed) except -1:
    cdef Py_ssize_t stride = stride_of(array, axis)
    if stride == if_packed * item_size:
        return if_packed
    if rule.layout != LAYOUT_STRIDE:
        expected = "a column-major array" if rule.layout == LAYOUT_LEFT else "a C-contiguous array"
        raise RefusalError(f"{shape_and_strides(array)}; copy it, or declare layout_stride", expected)
    # Threads that write along a stride of 0 would race.
    if stride < 0 or stride % item_size or (stride == 0 and rule.check.writes):
        raise RefusalError(
            f"{shape_and_strides(array)}; pass its .copy()", f"strides that are positive multiples of {item_size} bytes"
        )
    return stride // item_size


cdef int pack_descriptor(DescriptorCore descriptor, char* target, Packed* packed) except -1:
    cdef dict reads = <dict>packed.texture_reads
    cdef tuple own = reads.get(target - packed.values)
    cdef bytes data = descriptor._bytes_for(own or reads.get(None, ()), own is not None)
    memcpy(target, <char*>data, descriptor._size)
    return use_descriptor(descriptor, False, packed)


cdef int use_descriptor(DescriptorCore descriptor, bint write, Packed* packed) except -1:
    write = write or descriptor._writes
    if packed.preparation == NULL or (<Preparation>packed.preparation).take(descriptor._array, write) is not None:
        use_array(packed, <PyObject*>descriptor._array, write)
        if descriptor._accesses is not None:
            use(packed, <PyObject*>descriptor._accesses, False)
    return 0


cdef int declare(object value, bint write, Packed* packed) except -1:
    """Add an item of `reads=` or `writes=`, which the kernel reaches in a way that its signature hides."""
    cdef HostMemory memory
    if isinstance(value, DescriptorCore):
        return use_descriptor(<DescriptorCore>value, write, packed)
    if not is_array(value):
        raise RefusalError(describe(value))
    if packed.preparation != NULL:
        value = (<Preparation>packed.preparation).take(value, write)
        if value is None:
            return 0
    if isinstance(value, ArrayCore):
        note_own_array(packed, <PyObject*>value, NULL)
        use_array(packed, <PyObject*>value, write)
        readonly = (<ArrayCore>value).readonly
    else:
        memory = pinned_memory_of(value)
        if memory is None:
            packed.slow_path_flags |= TO_PREPARE
            return 0
        note_array(packed, <PyObject*>value, NULL, memory.start, memory.end - memory.start, False)
        use_held(packed, memory.log_for(value), write)
        readonly = not value.flags.writeable
    if write and readonly:
        raise RefusalError("a read-only one", "writable arrays")
    return 0
