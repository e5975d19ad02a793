from cudrv._hot.order cimport Timeline
from cudrv._hot.pool cimport FreeLists


cdef class ContextCore:
    cdef void* pointer
    cdef readonly object handle
    cdef readonly object device
    cdef public StreamCore default_stream
    cdef public FreeLists _free_lists
    cdef public object _limiter
    cdef public object _gate


cdef class StreamCore:
    cdef readonly ContextCore context
    cdef readonly Timeline _timeline


cdef class Scope:
    cdef Scope parent
    cdef object owner
    cdef ContextCore context
    cdef StreamCore stream
    cdef object slot
    cdef bint ended


cdef Scope innermost()
cdef Scope push(object owner, ContextCore context, StreamCore stream)
cdef int pop(Scope scope) except -1
cpdef ContextCore resolve_context(object device)
cpdef StreamCore resolve_stream(object stream, ContextCore fallback)
cpdef StreamCore stream_in(ContextCore context, object stream)
