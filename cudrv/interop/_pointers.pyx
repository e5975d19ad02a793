"""Wrapping a raw address in a device array, which a native host may do anew for each launch."""

from cpython.number cimport PyNumber_AsSsize_t
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudrv.arrays._array cimport ArrayCore, wrap
from cudrv.arrays._dtype cimport DTypeInfo, dtype_info_of
from cudrv.bindings._cpython cimport small_int
from cudrv.bindings._driver_table cimport address_t, check, driver
from cudrv.interop._foreign_array cimport ArrayLibrary, current_handle, stream_or_default
from cudrv.ordering._timeline cimport Timeline
from cudrv.streams._selection cimport ContextCore

from cudrv.arrays._array import checked_shape
from cudrv.arrays.views import packed_strides
from cudrv.devices.handles import checked_handle
from cudrv.interop._lifetimes import ImportedMemory
from cudrv.interop.protocols import Memory, context_on, locate
from cudrv.streams._selection import known_context

cdef extern from *:
    bint add_overflows "__builtin_add_overflow"(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* total) noexcept
    bint multiply_overflows "__builtin_mul_overflow"(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* product) noexcept

cdef enum:
    # CUpointer_attribute, and CU_MEMORYTYPE_DEVICE.
    CONTEXT = 1
    MEMORY_TYPE = 2
    DEVICE_ORDINAL = 9
    DEVICE_MEMORY = 2


def wrap_pointer(ptr, shape, dtype, strides, bint readonly, owner):
    """Do `from_pointer`, without regard to the work that other libraries have queued."""
    cdef long long length
    cdef tuple extents = (shape,) if small_int(<PyObject*>shape, &length) and length >= 0 else checked_shape(shape)
    cdef DTypeInfo element = dtype_info_of(dtype)
    cdef address_t address = ptr if type(ptr) is int and not ptr >> 64 else checked_handle(ptr, "an address")
    cdef tuple steps = None if strides is None else checked_strides(strides, extents)
    cdef Py_ssize_t before = 0, after = 0
    find_reach(extents, steps, element.size, &before, &after)
    cdef ContextCore context = context_of(address + before, address + after)
    if context is None:
        layout = extents, packed_strides(extents, element.size) if steps is None else steps, element.dtype
        memory, context = locate(Memory(address, *layout, False, None))
        address = memory.ptr
    imported = ImportedMemory(context, address + before, address + after, owner, None, None, None, False)
    cdef ArrayCore array = wrap(address, extents, steps, dtype, context, imported, imported)
    array.readonly = readonly
    return array


def follow_libraries(ArrayCore array not None, list libraries not None):
    """Log all that the libraries have queued on their current streams as a write of the array."""
    cdef ArrayLibrary library
    cdef Timeline timeline, last = None
    for library in libraries:
        timeline = stream_or_default(array.context, current_handle(library, array.context))._timeline
        if timeline is not last and timeline.capture() is None:
            array._accesses.root().add(timeline, timeline.checkpoint(), True, False)
        last = timeline


cdef tuple checked_strides(object strides, tuple extents):
    try:
        steps = tuple([PyNumber_AsSsize_t(stride, ValueError) for stride in strides])
    except TypeError:
        raise TypeError(f"strides is a sequence of integers, in bytes, got {strides!r}") from None
    if len(steps) != len(extents):
        raise ValueError(f"shape {extents} needs {len(extents)} strides, got {steps}")
    return steps


cdef int find_reach(tuple extents, tuple steps, Py_ssize_t itemsize, Py_ssize_t* before, Py_ssize_t* after) except -1:
    """Store the offsets of the lowest byte and of the one after the highest. Leave them 0 for an empty array."""
    cdef Py_ssize_t axis, extent, step, reach
    cdef Py_ssize_t* side
    cdef bint overflows = False
    after[0] = itemsize
    for axis in reversed(range(len(extents))):
        extent = extents[axis]
        if not extent:
            before[0] = after[0] = 0
            return 0
        step = after[0] if steps is None else steps[axis]
        side = before if step < 0 else after
        overflows |= multiply_overflows(extent - 1, step, &reach) or add_overflows(side[0], reach, side)
    if overflows:
        raise ValueError(f"shape {extents} with {steps or 'packed'} strides is too large for any array")
    return 0


cdef ContextCore context_of(address_t start, address_t end):
    """Return the context of a range of device memory. Return None for all else, which `locate` explains or opens."""
    cdef int[3] attributes = [MEMORY_TYPE, DEVICE_ORDINAL, CONTEXT]
    cdef int kind = 0, device = 0
    cdef void* handle = NULL
    cdef void* answers[3]
    answers[0], answers[1], answers[2] = &kind, &device, &handle
    # The driver's functions are bound when the first context is opened.
    if not 0 < start < end or driver.cuPointerGetAttributes == NULL:
        return None
    check("cuPointerGetAttributes", driver.cuPointerGetAttributes(1, attributes, answers, end - 1))
    if kind != DEVICE_MEMORY:
        return None
    check("cuPointerGetAttributes", driver.cuPointerGetAttributes(3, attributes, answers, start))
    if kind != DEVICE_MEMORY:
        return None
    # A pool's memory has no context.
    return context_on(device, None) if handle == NULL else known_context(<uintptr_t>handle)
