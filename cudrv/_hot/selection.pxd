from cpython.contextvars cimport PyContextVar_Get
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport int32_t

from cudrv._hot.peek cimport dict_size, is_child, unlikely
from cudrv._hot.pool cimport FreeLists
from cudrv._hot.timeline cimport Timeline

cdef enum:
    # As DLPack numbers it.
    CUDA_DEVICE = 2

ctypedef int (*CurrentStream)(int32_t, int32_t, void**) except -1


cdef class ContextCore:
    cdef void* pointer
    cdef int index
    cdef readonly bint _primary
    cdef readonly dict _borrowed
    cdef readonly object handle
    cdef readonly object device
    cdef public StreamCore default_stream
    cdef public FreeLists _free_lists
    cdef public object _limiter
    cdef public object _gate
    cdef public object _stager


cdef class StreamCore:
    cdef readonly ContextCore context
    cdef readonly Timeline _timeline
    # The driver's number for a borrowed stream, which unlike its handle is never used again.
    cdef unsigned long long identity


cdef class Scope:
    cdef Scope parent
    cdef object owner
    cdef ContextCore context
    cdef StreamCore stream
    cdef object slot
    cdef bint ended


# PyTorch, if it is in the process.
cdef struct Host:
    CurrentStream current_stream
    # `sys.modules`, and its size when it was last searched.
    PyObject* modules
    Py_ssize_t module_count

cdef Host host

# A context variable that holds the innermost Scope.
cdef object selected

cdef Scope innermost()
cdef Scope push(object owner, ContextCore context, StreamCore stream)
cdef int pop(Scope scope) except -1
cpdef ContextCore resolve_context(object device)
cpdef StreamCore resolve_stream(object stream, ContextCore fallback)
cpdef StreamCore stream_in(ContextCore context, object stream)
cpdef bint leaves_stream_open(ContextCore context) except -1
cdef StreamCore unless_captured(StreamCore usual)


cdef inline bint host_may_capture(int device) except -1:
    cdef void* stream = NULL
    if host.current_stream == NULL:
        return dict_size(host.modules) != host.module_count
    host.current_stream(CUDA_DEVICE, device, &stream)
    return stream != NULL


cdef inline StreamCore implied(StreamCore usual):
    """The stream of a call that names none: `usual`, unless this thread is recording a PyTorch graph."""
    return unless_captured(usual) if unlikely(host_may_capture(usual.context.index)) else usual


cdef inline StreamCore launch_stream(PyObject* stream, PyObject* fallback):
    """`resolve_stream`, with NULL for None."""
    cdef PyObject* scope = NULL
    if stream == NULL:
        PyContextVar_Get(selected, NULL, &scope)
        # The variable has a reference of its own.
        Py_XDECREF(scope)
        if scope == NULL or scope == <PyObject*>None:
            if fallback != NULL:
                return implied((<ContextCore>fallback).default_stream)
        elif not (<Scope>scope).ended and (<Scope>scope).stream is not None:
            return implied((<Scope>scope).stream)
    elif is_child(stream, <PyObject*>StreamCore):
        return <StreamCore>stream
    return resolve_stream(None if stream == NULL else <object>stream,
                          None if fallback == NULL else <ContextCore>fallback)
