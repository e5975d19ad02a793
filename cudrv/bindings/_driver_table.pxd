cimport cython
from libc.stdint cimport uintptr_t

from cudrv.bindings._cpython cimport unlikely

ctypedef unsigned long long address_t

cdef enum:
    RELAXED_CAPTURE = 2
    CONTEXT_IS_DESTROYED = 709

cdef struct Driver:
    int (*cuCtxGetCurrent)(void**) noexcept nogil
    int (*cuCtxGetId)(void*, unsigned long long*) noexcept nogil
    int (*cuCtxPushCurrent)(void*) noexcept nogil
    int (*cuCtxPopCurrent)(void**) noexcept nogil
    int (*cuEventCreate)(void**, unsigned) noexcept nogil
    int (*cuEventDestroy)(void*) noexcept nogil
    int (*cuEventRecord)(void*, void*) noexcept nogil
    int (*cuEventQuery)(void*) noexcept nogil
    int (*cuEventSynchronize)(void*) noexcept nogil
    int (*cuStreamWaitEvent)(void*, void*, unsigned) noexcept nogil
    int (*cuStreamQuery)(void*) noexcept nogil
    int (*cuStreamSynchronize)(void*) noexcept nogil
    int (*cuStreamIsCapturing)(void*, int*) noexcept nogil
    int (*cuStreamGetId)(void*, unsigned long long*) noexcept nogil
    int (*cuStreamEndCapture)(void*, void**) noexcept nogil
    int (*cuGraphLaunch)(void*, void*) noexcept nogil
    int (*cuMemcpyAsync)(address_t, address_t, size_t, void*) noexcept nogil
    int (*cuMemcpyPeerAsync)(address_t, void*, address_t, void*, size_t, void*) noexcept nogil
    int (*cuMemcpy3DAsync)(const void*, void*) noexcept nogil
    int (*cuPointerGetAttributes)(unsigned, int*, void**, address_t) noexcept nogil
    int (*cuMemAlloc)(address_t*, size_t) noexcept nogil
    int (*cuMemFree)(address_t) noexcept nogil
    int (*cuMemHostAlloc)(void**, size_t, unsigned) noexcept nogil
    int (*cuMemFreeHost)(void*) noexcept nogil
    int (*cuMemAllocFromPoolAsync)(address_t*, size_t, void*, void*) noexcept nogil
    int (*cuMemFreeAsync)(address_t, void*) noexcept nogil
    int (*cuThreadExchangeStreamCaptureMode)(int*) noexcept nogil
    int (*cuMemsetD8Async)(address_t, unsigned char, size_t, void*) noexcept nogil
    int (*cuMemsetD16Async)(address_t, unsigned short, size_t, void*) noexcept nogil
    int (*cuMemsetD32Async)(address_t, unsigned, size_t, void*) noexcept nogil
    int (*cuLaunchKernel)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          void*, void**, void**) noexcept nogil
    int (*cuLaunchKernelEx)(const void*, void*, void**, void**) noexcept nogil

cdef Driver driver

cdef int fail(const char* call, int status) except -1
cdef int push_context(void* context) except -1
cdef int pop_context() except -1


@cython.final
cdef class RawContext:
    cdef void* pointer
    # What `cuCtxGetId` gave for a primary context, or else the buffer id of `marker`.
    cdef unsigned long long id
    cdef address_t marker
    cdef readonly object handle
    # Whether a module that can call printf has been loaded.
    cdef public bint prints

    cpdef bint exists(self) except -1


cdef class OwnedHandle:
    cdef void* pointer
    cdef object queue
    cdef object entry


cdef inline void* as_pointer(object handle) except? NULL:
    return <void*><uintptr_t>handle


cdef inline int check(const char* call, int status) except -1:
    return fail(call, status) if unlikely(status) else 0


cdef inline int get_context(void** context) except -1:
    return check("cuCtxGetCurrent", driver.cuCtxGetCurrent(context))


cdef inline bint is_capturing(void* stream) except -1:
    cdef int status = 0
    check("cuStreamIsCapturing", driver.cuStreamIsCapturing(stream, &status))
    return status != 0


cdef inline int check_exists(RawContext context) except -1:
    """Raise if other code has reset or destroyed the context. The driver crashes on some of the handles that it had."""
    cdef unsigned long long id
    if unlikely(context.marker):
        return 0 if context.exists() else fail("cuCtxPushCurrent", CONTEXT_IS_DESTROYED)
    check("cuCtxGetId", driver.cuCtxGetId(context.pointer, &id))
    return 0 if id == context.id else fail("cuCtxGetId", CONTEXT_IS_DESTROYED)


cdef inline int enter_context(RawContext context) except -1:
    """Make `context` current. Pass the result to `leave_context`."""
    cdef void* current
    check_exists(context)
    get_context(&current)
    return 0 if current == context.pointer else push_context(context.pointer)


cdef inline int leave_context(int pushed) except -1:
    return pop_context() if pushed else 0


cdef inline int relax_capture_mode(int* previous) noexcept nogil:
    """Put the thread in relaxed capture mode, store its previous mode, and return the driver's status.

    In any other mode, even a query invalidates a capture that another thread has begun in global mode.
    """
    previous[0] = RELAXED_CAPTURE
    return driver.cuThreadExchangeStreamCaptureMode(previous)


cdef inline int restore_capture_mode(int previous) noexcept nogil:
    return driver.cuThreadExchangeStreamCaptureMode(&previous)
