"""Copies between a contiguous device array and the host: straight through the driver, or staged."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uintptr_t
from libc.string cimport memcmp

import numpy

from cudrv._hot.array cimport ArrayCore, HostMemory, pinned_memory_of
from cudrv._hot.native cimport address_t, check, driver, enter_context, leave_context
from cudrv._hot.order cimport Record
from cudrv._hot.selection cimport StreamCore, stream_in
from cudrv._hot.staging cimport StagerCore
from cudrv._hot.timeline cimport Timeline
from cudrv._hot.transfer cimport copy

cdef enum:
    # The driver takes pageable uploads up to this size into its own buffer, without waiting for the stream.
    BUFFERED_UPLOAD = 64 << 10
    SMALLEST_STAGED = 512 << 10
    MEMORY_TYPE = 2

cdef object ndarray = numpy.ndarray


cdef bint is_registered(Timeline timeline, Py_buffer* host) except -1:
    """Whether another library has pinned this memory."""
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


cdef bint move(ArrayCore array, object host, Py_buffer* view, bint upload, Timeline timeline) except -1:
    cdef HostMemory pinned = pinned_memory_of(host)
    cdef Record record = None if pinned is None else pinned.record
    cdef StagerCore stager = array.context._stager
    cdef bint flat = PyBuffer_IsContiguous(view, b"C")
    if record is not None and not flat:
        return False
    if record is None and not (flat and (upload if view.len <= BUFFERED_UPLOAD else is_registered(timeline, view))):
        # Waiting is done here, since the driver and the stager would do it with a stream's lock held.
        array._record.wait(upload)
        if view.len >= SMALLEST_STAGED:
            # Always, because work queued through the raw handle has no ticket.
            timeline.observe(True)
            if stager.copy(array, view, upload):
                return True
        elif timeline.completed < timeline.submitted:
            timeline.observe(True)
    if not flat:
        return False
    if upload:
        copy(timeline, array.ptr, array._record, <uintptr_t>view.buf, record, view.len)
    else:
        copy(timeline, <uintptr_t>view.buf, record, array.ptr, array._record, view.len)
    return True


def copy_host(ArrayCore array not None, host, bint upload, StreamCore stream not None):
    """Queue or do a copy between arrays of one shape and dtype. False for a strided `host` that cannot be staged."""
    cdef Py_buffer view
    PyObject_GetBuffer(host, &view, PyBUF_STRIDES)
    try:
        return move(array, host, &view, upload, stream._timeline)
    finally:
        PyBuffer_Release(&view)


def copy_usual(dst, src, stream, bint wait):
    """Copy between a contiguous device array and a contiguous NumPy array that match, and return the stream.

    For all else it does nothing, and returns None.
    """
    cdef bint upload = type(src) is ndarray
    device, host = (dst, src) if upload else (src, dst)
    if type(host) is not ndarray or not isinstance(device, ArrayCore):
        return None
    cdef ArrayCore array = <ArrayCore>device
    dtype = host.dtype
    if not array.contiguous or not array.size or (dtype is not array.element.dtype and dtype != array.element.dtype):
        return None
    cdef StreamCore chosen
    cdef Py_buffer view
    PyObject_GetBuffer(host, &view, PyBUF_STRIDES)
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
        move(array, host, &view, upload, chosen._timeline)
        if wait:
            chosen._timeline.observe(True)
        return chosen
    finally:
        PyBuffer_Release(&view)
