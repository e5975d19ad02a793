from cudrv.arrays._array cimport ArrayCore
from cudrv.native._header cimport cudrv_argument, cudrv_options, cudrv_tensor, cudrv_uses
from cudrv.streams._selection cimport ContextCore, StreamCore


cdef ArrayCore array_of(const cudrv_tensor* given, bint readonly, ContextCore context)
cdef tuple arrays_of(const cudrv_uses* uses, ContextCore context)
cdef object describe(ArrayCore array, cudrv_tensor* result)
cdef int launch_with(object kernel, const cudrv_options* options, const cudrv_argument* arguments, size_t count,
                     StreamCore stream) except -1
