"""The driver's copies and memsets, ordered like any other operation."""

from cpython.object cimport PyObject
from libc.string cimport memset as memset_bytes

from cudrv._hot.array cimport ArrayCore
from cudrv._hot.native cimport address_t, check, driver
from cudrv._hot.order cimport Record, Use, begin, end
from cudrv._hot.timeline cimport Timeline

cdef enum:
    INVALID_VALUE = 1
    UNIFIED = 4


cdef struct PitchedEnd:
    size_t x, y, z, level
    int memory_type
    void* host
    address_t address
    void* array
    void* reserved
    size_t pitch, height


# CUDA_MEMCPY3D.
cdef struct Pitched:
    PitchedEnd source, target
    size_t width, height, depth


cpdef copy(Timeline timeline, address_t target, Record written, address_t source, Record read, size_t nbytes):
    """Enqueue a copy between any two kinds of memory. An end that cudrv does not track has None for its record."""
    cdef Use uses[2]
    cdef int status, count = 0
    if read is not None:
        uses[count] = Use(<PyObject*>read, False)
        count += 1
    if written is not None:
        uses[count] = Use(<PyObject*>written, True)
        count += 1
    cdef int pushed = begin(timeline, uses, count)
    with nogil:
        status = driver.cuMemcpyAsync(target, source, nbytes, timeline.stream)
    end(timeline, pushed)
    check("cuMemcpyAsync", status)


def memset(Timeline timeline not None, address_t target, Record written not None, unsigned value, int width,
           size_t count):
    """Enqueue a fill of `count` words of 1, 2 or 4 bytes."""
    cdef Use use = Use(<PyObject*>written, True)
    cdef int status, pushed = begin(timeline, &use, 1)
    with nogil:
        if width == 1:
            status = driver.cuMemsetD8Async(target, <unsigned char>value, count, timeline.stream)
        elif width == 2:
            status = driver.cuMemsetD16Async(target, <unsigned short>value, count, timeline.stream)
        else:
            status = driver.cuMemsetD32Async(target, value, count, timeline.stream)
    end(timeline, pushed)
    check("cuMemsetD8Async" if width == 1 else "cuMemsetD16Async" if width == 2 else "cuMemsetD32Async", status)


def copy_to_peer(Timeline timeline not None, ArrayCore target not None, ArrayCore source not None):
    """Enqueue a copy between contiguous arrays of two devices."""
    cdef Use uses[2]
    uses[0] = Use(<PyObject*>source._record, False)
    uses[1] = Use(<PyObject*>target._record, True)
    cdef int status, pushed = begin(timeline, uses, 2)
    with nogil:
        status = driver.cuMemcpyPeerAsync(
            target.ptr, target.context.pointer, source.ptr, source.context.pointer,
            source.size * source.element.size, timeline.stream,
        )
    end(timeline, pushed)
    check("cuMemcpyPeerAsync", status)


def copy_pitched(Timeline timeline not None, ArrayCore target not None, ArrayCore source not None, extents,
                 target_pitches, source_pitches):
    """Enqueue a copy of (bytes, rows, layers). Pitches are (bytes a row, rows a layer). False if the driver refuses."""
    cdef Pitched copy
    cdef Use uses[2]
    memset_bytes(&copy, 0, sizeof(copy))
    copy.width, copy.height, copy.depth = extents
    copy.target.pitch, copy.target.height = target_pitches
    copy.source.pitch, copy.source.height = source_pitches
    copy.target.address, copy.source.address = target.ptr, source.ptr
    copy.target.memory_type = copy.source.memory_type = UNIFIED
    uses[0] = Use(<PyObject*>source._record, False)
    uses[1] = Use(<PyObject*>target._record, True)
    cdef int status, pushed = begin(timeline, uses, 2)
    with nogil:
        status = driver.cuMemcpy3DAsync(&copy, timeline.stream)
    end(timeline, pushed)
    # It promises to take only the pitches of cuMemAllocPitch.
    if status == INVALID_VALUE:
        return False
    check("cuMemcpy3DAsync", status)
    return True
