"""The driver's copies and memsets, ordered like any other operation, and copies between host and device.

The latter choose between one `cuMemcpyAsync` and a staged copy, by the host array's size, layout and pinning.
"""

from cpython.buffer cimport PyBuffer_IsContiguous, PyBuffer_Release
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t
from libc.string cimport memcmp, memcpy, memset as memset_bytes

import numpy

from cudrv.arrays._array cimport ArrayCore
from cudrv.bindings._driver_table cimport address_t, check, check_exists, driver, enter_context, leave_context
from cudrv.bindings._waits cimport handles_signals
from cudrv.copies._staging cimport StagerCore
from cudrv.memory._free_lists cimport Allocation, FreeLists
from cudrv.memory._host_memory cimport HostMemory, get_buffer, pinned_memory_of
from cudrv.ordering._access_log cimport THEN_MARK, AccessLog
from cudrv.ordering._capturing cimport refuse_beside_capture
from cudrv.ordering._operation cimport Use, begin, end, mark_access
from cudrv.ordering._profiling cimport is_profiling, recorder
from cudrv.ordering._timeline cimport Timeline
from cudrv.streams._selection cimport StreamCore, stream_in

from cudrv.arrays.busy_array import BusyArray
from cudrv.arrays.pinned_array import PinnedArray

cdef enum:
    # CUDA_ERROR_INVALID_VALUE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE and CU_MEMORYTYPE_UNIFIED.
    INVALID_VALUE = 1
    MEMORY_TYPE = 2
    UNIFIED = 4
    # The driver takes pageable uploads up to this size into its own buffer, without waiting for the stream.
    SMALL_COPY = 64 << 10
    SMALLEST_STAGED = 512 << 10

cdef object ndarray = numpy.ndarray, pinned_array = PinnedArray, busy_array = BusyArray


cdef struct PitchedSide:
    size_t x, y, z, level
    int memory_type
    void* host
    address_t address
    void* array
    void* reserved
    size_t pitch, height


# CUDA_MEMCPY3D.
cdef struct Pitched:
    PitchedSide source, target
    size_t width, height, depth


def copy(Timeline timeline not None, address_t target, AccessLog written, address_t source, AccessLog read,
         size_t nbytes):
    """Queue a copy between any two kinds of memory. The access log is None for a side that cudrv does not track."""
    check("cuMemcpyAsync", try_copy(timeline, target, written, source, read, nbytes, True))


cdef int try_copy(Timeline timeline, address_t target, AccessLog written, address_t source, AccessLog read,
                  size_t nbytes, bint marks=False) except -1:
    """Do `copy`, but return the driver's status. Without `marks`, the caller waits or records an event itself."""
    cdef Use uses[2]
    cdef int status, count = 0
    if read is not None:
        uses[count] = Use(<PyObject*>read, False)
        count += 1
    if written is not None:
        uses[count] = Use(<PyObject*>written, True)
        count += 1
    if is_profiling():
        recorder.describe_copy(nbytes, target, written, source, read)
    cdef int state = begin(timeline, uses, count)
    with nogil:
        status = driver.cuMemcpyAsync(target, source, nbytes, timeline.stream)
    end(timeline, state if marks else state & ~THEN_MARK)
    return status


def memset(Timeline timeline not None, address_t target, AccessLog written not None, unsigned value, int width,
           size_t count):
    """Queue a fill of `count` words of 1, 2 or 4 bytes."""
    cdef Use use = Use(<PyObject*>written, True)
    if is_profiling():
        recorder.describe("fill", width * count, [(written, f"its target at {target:#x}")])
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
    """Queue a copy between contiguous arrays on two devices."""
    cdef Use uses[2]
    uses[0] = Use(<PyObject*>source._accesses, False)
    uses[1] = Use(<PyObject*>target._accesses, True)
    if is_profiling():
        recorder.describe_copy(source.nbytes, target.ptr, target._accesses, source.ptr, source._accesses)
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
    """Queue a `cuMemcpy3DAsync`, and return False if the driver refuses the pitches.

    `extents` is (bytes, rows, layers), and each side's pitches are (bytes per row, rows per layer).
    """
    cdef Pitched copy
    cdef Use uses[2]
    memset_bytes(&copy, 0, sizeof(copy))
    copy.width, copy.height, copy.depth = extents
    copy.target.pitch, copy.target.height = target_pitches
    copy.source.pitch, copy.source.height = source_pitches
    copy.target.address, copy.source.address = target.ptr, source.ptr
    copy.target.memory_type = copy.source.memory_type = UNIFIED
    uses[0] = Use(<PyObject*>source._accesses, False)
    uses[1] = Use(<PyObject*>target._accesses, True)
    if is_profiling():
        nbytes = copy.width * copy.height * copy.depth
        recorder.describe_copy(nbytes, target.ptr, target._accesses, source.ptr, source._accesses)
    cdef int status, pushed = begin(timeline, uses, 2)
    with nogil:
        status = driver.cuMemcpy3DAsync(&copy, timeline.stream)
    end(timeline, pushed)
    # The driver guarantees to accept only pitches that come from cuMemAllocPitch.
    if status == INVALID_VALUE:
        return False
    check("cuMemcpy3DAsync", status)
    return True


cdef bint is_registered(Timeline timeline, Py_buffer* host) except -1:
    """Return True if another library has pinned both ends of this memory."""
    cdef int attribute = MEMORY_TYPE, kind = 0
    cdef void* answer = &kind
    cdef address_t first = <uintptr_t>host.buf
    cdef int pushed = enter_context(timeline.context)
    cdef int status = driver.cuPointerGetAttributes(1, &attribute, &answer, first)
    if kind and not status:
        status = driver.cuPointerGetAttributes(1, &attribute, &answer, first + host.len - 1)
    leave_context(pushed)
    check("cuPointerGetAttributes", status)
    return kind != 0


cdef bint copy_flat(ArrayCore array, address_t host, AccessLog accesses, Py_ssize_t nbytes, bint upload,
                    Timeline timeline) except -1:
    """Queue one `cuMemcpyAsync`. Return False if the driver refuses, as it does memory that is pinned in pieces."""
    cdef int status
    if upload:
        status = try_copy(timeline, array.ptr, array._accesses, host, accesses, nbytes)
    else:
        status = try_copy(timeline, host, accesses, array.ptr, array._accesses, nbytes)
    if status == INVALID_VALUE and accesses is None:
        return False
    return check("cuMemcpyAsync", status) == 0


cdef bint download_small(ArrayCore array, Py_buffer* view, Timeline timeline) except -1:
    """Download through a pinned block, which unlike the driver's pageable copy leaves the wait to cudrv."""
    cdef FreeLists pinned = (<StagerCore>array.context._stager)._pinned_lists
    if pinned.reserved - pinned.cached + SMALL_COPY > pinned.limit:
        return False
    cdef Allocation buffer = pinned.allocate_idle(SMALL_COPY)
    copy_flat(array, buffer.block.ptr, buffer.block, view.len, False, timeline)
    timeline.sync_or_query(True)
    memcpy(view.buf, <void*><uintptr_t>buffer.block.ptr, view.len)
    return True


cdef bint copy_buffer(ArrayCore array, object host, Py_buffer* view, bint upload, Timeline timeline,
                      bint wait) except -1:
    """Do `copy_host`. Only cudrv's pinned arrays guard themselves, so the GPU is done with any other on return."""
    cdef HostMemory pinned = pinned_memory_of(host)
    cdef AccessLog accesses = None
    cdef bint flat = PyBuffer_IsContiguous(view, b"C")
    if pinned is not None:
        if not flat:
            return False
        check_exists(pinned.context)
        accesses = pinned.log_of(<uintptr_t>view.buf, <uintptr_t>view.buf + view.len)
    elif flat and view.len <= SMALL_COPY and upload:
        wait = wait or is_registered(timeline, view)
    elif flat and view.len <= SMALL_COPY and handles_signals() and download_small(array, view, timeline):
        return True
    else:
        wait = True
        if not (flat and is_registered(timeline, view)):
            refuse_beside_capture()
            # Wait here, since the driver and the stager would do so with a stream's lock held, and deaf to Ctrl-C.
            # Synchronise even if the stream looks idle: cudrv does not see work queued through its raw handle.
            mark_access(timeline, array._accesses, upload)
            timeline.sync_or_query(True)
            if view.len >= SMALLEST_STAGED and (<StagerCore>array.context._stager).copy(array, view, upload):
                return True
    if not flat or not copy_flat(array, <uintptr_t>view.buf, accesses, view.len, upload, timeline):
        return False
    if wait:
        timeline.sync_or_query(True)
    return True


def copy_host(ArrayCore array not None, host, bint upload, StreamCore stream not None):
    """Copy between a contiguous device array and a host array of the same shape and dtype.

    The copy may only be queued on return. Return False, without copying, if `host` needs a temporary.
    """
    cdef Py_buffer view
    get_buffer(host, &view)
    try:
        return copy_buffer(array, host, &view, upload, stream._timeline, False)
    finally:
        PyBuffer_Release(&view)


def copy_contiguous(dst, src, stream, bint wait):
    """Copy between a contiguous device array and a matching contiguous NumPy array, and return the stream.

    This is the fast path of `memcpy`. For any other arguments it does nothing, and returns None.
    """
    cdef bint upload = isinstance(dst, ArrayCore)
    device, host = (dst, src) if upload else (src, dst)
    kind = type(host)
    if not (kind is ndarray or kind is pinned_array or kind is busy_array) or not isinstance(device, ArrayCore):
        return None
    cdef ArrayCore array = <ArrayCore>device
    dtype = host.dtype
    if not array.contiguous or not array.size or (dtype is not array.element.dtype and dtype != array.element.dtype):
        return None
    cdef StreamCore chosen
    cdef Py_buffer view
    get_buffer(host, &view)
    try:
        if (
            (array.readonly if upload else view.readonly)
            or view.ndim != array.ndim
            or memcmp(view.shape, array.dims, array.ndim * sizeof(Py_ssize_t))
            or not PyBuffer_IsContiguous(&view, b"C")
        ):
            return None
        chosen = stream_in(array.context, stream)
        if chosen._timeline.watched and chosen._timeline.capture() is not None:
            return None
        return chosen if copy_buffer(array, host, &view, upload, chosen._timeline, wait) else None
    finally:
        PyBuffer_Release(&view)
