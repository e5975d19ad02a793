"""The driver for compiled code: its functions as C pointers, the current context, owned handles and callback flags."""

cimport cython
from libc.stdlib cimport calloc, free

cdef enum:
    # CU_POINTER_ATTRIBUTE_BUFFER_ID.
    BUFFER_ID = 7
    # Statuses.
    OUT_OF_MEMORY = 2
    OPERATING_SYSTEM = 304
    UNKNOWN = 999

cdef object raise_status = None
# The id of a closed `RawContext`, which the driver never gives.
cdef unsigned long long CLOSED = ~0ULL


def bind(address_of, on_error):
    """Look up the driver's functions with `address_of(name)`. `on_error(call, status)` must raise for a failed call."""
    global raise_status
    cdef Driver found
    (<void**>&found.cuCtxGetCurrent)[0] = as_pointer(address_of("cuCtxGetCurrent"))
    (<void**>&found.cuCtxGetId)[0] = as_pointer(address_of("cuCtxGetId"))
    (<void**>&found.cuCtxPushCurrent)[0] = as_pointer(address_of("cuCtxPushCurrent"))
    (<void**>&found.cuCtxPopCurrent)[0] = as_pointer(address_of("cuCtxPopCurrent"))
    (<void**>&found.cuEventCreate)[0] = as_pointer(address_of("cuEventCreate"))
    (<void**>&found.cuEventDestroy)[0] = as_pointer(address_of("cuEventDestroy"))
    (<void**>&found.cuEventRecord)[0] = as_pointer(address_of("cuEventRecord"))
    (<void**>&found.cuEventQuery)[0] = as_pointer(address_of("cuEventQuery"))
    (<void**>&found.cuEventSynchronize)[0] = as_pointer(address_of("cuEventSynchronize"))
    (<void**>&found.cuStreamWaitEvent)[0] = as_pointer(address_of("cuStreamWaitEvent"))
    (<void**>&found.cuStreamQuery)[0] = as_pointer(address_of("cuStreamQuery"))
    (<void**>&found.cuStreamSynchronize)[0] = as_pointer(address_of("cuStreamSynchronize"))
    (<void**>&found.cuStreamIsCapturing)[0] = as_pointer(address_of("cuStreamIsCapturing"))
    (<void**>&found.cuStreamGetId)[0] = as_pointer(address_of("cuStreamGetId"))
    (<void**>&found.cuStreamEndCapture)[0] = as_pointer(address_of("cuStreamEndCapture"))
    (<void**>&found.cuGraphLaunch)[0] = as_pointer(address_of("cuGraphLaunch"))
    (<void**>&found.cuMemcpyAsync)[0] = as_pointer(address_of("cuMemcpyAsync"))
    (<void**>&found.cuMemcpyPeerAsync)[0] = as_pointer(address_of("cuMemcpyPeerAsync"))
    (<void**>&found.cuMemcpy3DAsync)[0] = as_pointer(address_of("cuMemcpy3DAsync"))
    (<void**>&found.cuPointerGetAttributes)[0] = as_pointer(address_of("cuPointerGetAttributes"))
    (<void**>&found.cuMemAlloc)[0] = as_pointer(address_of("cuMemAlloc"))
    (<void**>&found.cuMemFree)[0] = as_pointer(address_of("cuMemFree"))
    (<void**>&found.cuMemHostAlloc)[0] = as_pointer(address_of("cuMemHostAlloc"))
    (<void**>&found.cuMemFreeHost)[0] = as_pointer(address_of("cuMemFreeHost"))
    (<void**>&found.cuMemAllocFromPoolAsync)[0] = as_pointer(address_of("cuMemAllocFromPoolAsync"))
    (<void**>&found.cuMemFreeAsync)[0] = as_pointer(address_of("cuMemFreeAsync"))
    (<void**>&found.cuThreadExchangeStreamCaptureMode)[0] = as_pointer(address_of("cuThreadExchangeStreamCaptureMode"))
    (<void**>&found.cuMemsetD8Async)[0] = as_pointer(address_of("cuMemsetD8Async"))
    (<void**>&found.cuMemsetD16Async)[0] = as_pointer(address_of("cuMemsetD16Async"))
    (<void**>&found.cuMemsetD32Async)[0] = as_pointer(address_of("cuMemsetD32Async"))
    (<void**>&found.cuLaunchKernel)[0] = as_pointer(address_of("cuLaunchKernel"))
    (<void**>&found.cuLaunchKernelEx)[0] = as_pointer(address_of("cuLaunchKernelEx"))
    raise_status = on_error
    (&driver)[0] = found


@cython.final
@cython.no_gc
cdef class RawContext:
    """One life of a `CUcontext`. A reset keeps the handle, and a new context may get a destroyed one's.

    A destroyed context's handle must not reach the driver, not even to ask about it. So any but a primary context comes
    with `marker`, an allocation in it, whose address is always safe to ask about.
    """

    def __cinit__(self, handle, address_t marker=0):
        self.pointer, self.handle, self.marker = as_pointer(handle), handle, marker
        if marker:
            self.id = buffer_id(marker)
        else:
            check("cuCtxGetId", driver.cuCtxGetId(self.pointer, &self.id))

    cpdef bint exists(self) except -1:
        cdef unsigned long long id = 0
        if self.marker:
            return buffer_id(self.marker) == self.id
        cdef int status = driver.cuCtxGetId(self.pointer, &id)
        # These say nothing about the context, and taking it for destroyed would drop the order of its work.
        if status in (OUT_OF_MEMORY, OPERATING_SYSTEM, UNKNOWN):
            fail("cuCtxGetId", status)
        return id == self.id

    def check(self):
        check_exists(self)

    @property
    def closed(self):
        return self.id == CLOSED

    @property
    def marker_address(self):
        return self.marker

    def close(self):
        """From now on count as destroyed, so that all that was made in this life of the context raises."""
        self.id = CLOSED


cdef unsigned long long buffer_id(address_t address) except? 0:
    cdef unsigned long long id = 0
    cdef int attribute = BUFFER_ID
    cdef void* answer = &id
    check("cuPointerGetAttributes", driver.cuPointerGetAttributes(1, &attribute, &answer, address))
    return id


cdef int not_initialized() noexcept nogil:
    return 3


def disable():
    """Make every call fail without reaching the driver, whose locks a forked child may have inherited."""
    cdef size_t i
    for i in range(sizeof(Driver) // sizeof(void*)):
        (<void**>&driver)[i] = <void*>not_initialized


cdef int fail(const char* call, int status) except -1:
    return raise_status(call.decode("ascii"), status)


cdef int push_context(void* context) except -1:
    check("cuCtxPushCurrent", driver.cuCtxPushCurrent(context))
    return 1


cdef int pop_context() except -1:
    cdef void* popped
    return check("cuCtxPopCurrent", driver.cuCtxPopCurrent(&popped))


cdef class CurrentContext:
    """Makes a context current for a `with` block, and then restores the thread's previous one.

    With `relaxed`, the thread is also in relaxed capture mode, in which its calls invalidate no other thread's capture.
    """

    cdef RawContext context
    cdef bint relaxed
    cdef int pushed, mode

    def __cinit__(self, RawContext context not None, bint relaxed=False):
        self.context, self.relaxed = context, relaxed

    def __enter__(self):
        self.pushed = enter_context(self.context)
        cdef int status = relax_capture_mode(&self.mode) if self.relaxed else 0
        if status:
            leave_context(self.pushed)
            fail("cuThreadExchangeStreamCaptureMode", status)

    def __exit__(self, kind, error, traceback):
        cdef int status = restore_capture_mode(self.mode) if self.relaxed else 0
        leave_context(self.pushed)
        check("cuThreadExchangeStreamCaptureMode", status)


@cython.final
@cython.no_gc
cdef class OwnedHandle:
    """A raw handle. Dropping it only appends `entry` to `queue`, if there is one, so it can be dropped anywhere."""

    def __cinit__(self, handle, queue, entry):
        self.pointer = as_pointer(handle)
        self.queue = queue
        self.entry = entry

    def __dealloc__(self):
        if self.queue is not None:
            self.queue.append(self.entry)

    @property
    def handle(self):
        return <uintptr_t>self.pointer


cdef void raise_flag(void* flag) noexcept nogil:
    (<int*>flag)[0] = 1


@cython.final
@cython.no_gc
cdef class Flag:
    """A flag that the C call `function(address)` sets. The driver may call it on any thread, even after Python ends."""

    cdef int* flag

    def __cinit__(self):
        self.flag = <int*>calloc(1, sizeof(int))
        if self.flag == NULL:
            raise MemoryError()

    def __dealloc__(self):
        # A flag that is not set yet is leaked, because the driver may still write to it.
        if self.flag != NULL and self.flag[0]:
            free(self.flag)

    @property
    def address(self):
        return <uintptr_t>self.flag

    @property
    def function(self):
        return <uintptr_t><void*>raise_flag

    @property
    def raised(self):
        return self.flag[0] != 0
