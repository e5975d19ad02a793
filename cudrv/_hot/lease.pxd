from cudrv._hot.selection cimport Scope, StreamCore


cdef Scope push_shared(StreamCore stream)
