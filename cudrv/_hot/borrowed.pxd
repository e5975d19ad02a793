from libc.stdint cimport uintptr_t

from cudrv._hot.selection cimport ContextCore, StreamCore


cpdef StreamCore stream_at(ContextCore context, uintptr_t handle)
