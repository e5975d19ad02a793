"""The functions of `cudrv.h`. Those in `entry.h` call them with the GIL, and turn their exceptions into statuses."""

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uintptr_t

import atexit
import contextlib
import os
import time

from cudrv.arrays._array cimport ArrayCore
from cudrv.bindings._cpython cimport unlikely
from cudrv.bindings._driver_table cimport check, driver, is_capturing
from cudrv.kernels._launch cimport KernelCore
from cudrv.memory._free_lists cimport Allocation, origin_of
from cudrv.native cimport _header as header
from cudrv.native._header cimport (
    cudrv_argument,
    cudrv_handle,
    cudrv_lease,
    cudrv_options,
    cudrv_stream,
    cudrv_tensor,
    cudrv_uses,
    cudrv_view,
)
from cudrv.native._tensors cimport array_of, arrays_of, describe, launch_with
from cudrv.ordering._operation cimport mark_access
from cudrv.ordering._timeline cimport LEGACY, PER_THREAD, Timeline
from cudrv.streams._selection cimport ContextCore, StreamCore, context_of_stream, resolve_context, stream_at

import cudrv
from cudrv.compiler.source.link_inputs import MOST_IMAGE_BYTES
from cudrv.devices.handles import checked_stream_handle
from cudrv.memory.reclaimers import Stage
from cudrv.native import calls
from cudrv.native._tensors import forget_arrays
from cudrv.streams._selection import known_stream

cdef extern from "entry.h":
    ctypedef struct cudrv_api:
        void* allocate
        void* deallocate
        void* keep_stream
        void* drop_stream
        void* synchronize
        void* lease
        void* begin_access
        void* compile
        void* load
        void* load_file
        void* kernel
        void* launch
        void* fft
        void* from_python
        void* view
        void* release
        void* close_context
    cudrv_api inner, outer
    int (*report_exception)() noexcept
    int start_entries() noexcept
    # Turns later calls away, and returns how many are under way.
    int stop_entries() noexcept
    void set_message(const char* message) noexcept

cdef tuple STATUSES = (
    (MemoryError, header.CUDRV_OUT_OF_MEMORY),
    (cudrv.CompileError, header.CUDRV_COMPILE_FAILED),
    ((cudrv.DriverError, cudrv.CufftError), header.CUDRV_DRIVER_FAILED),
    (cudrv.CaptureError, header.CUDRV_CAPTURE_FAILED),
    (cudrv.UnavailableError, header.CUDRV_UNAVAILABLE),
    (TimeoutError, header.CUDRV_TIMED_OUT),
    (KeyboardInterrupt, header.CUDRV_INTERRUPTED),
    ((TypeError, ValueError, IndexError, OverflowError), header.CUDRV_INVALID),
)
cdef size_t MAX_BYTES = <size_t>1 << 62

# What each handle names. A number is safe to check, where a pointer that had been released would not be.
cdef dict held = {}
cdef cudrv_handle last_handle = 0
# The `Allocation` of each address from `allocate`, and the stream of each handle given to `keep_stream`.
cdef dict allocations = {}
cdef dict kept_streams = {}
# The contexts that have a `Closing`, and the last one that was used.
cdef set watched = set()
cdef ContextCore last_context = None
# The last stream that was named by its address, and the last kernel. Using them again needs no look-up.
cdef StreamCore last_stream = None
cdef cudrv_handle last_kernel_handle = 0
cdef object last_kernel = None


cdef inline int rethrow() except -1:
    """Make Cython raise the exception that is set."""
    return -1


cdef int report() noexcept:
    try:
        rethrow()
    except BaseException as error:
        set_message(f"{type(error).__name__}: {error}".replace("\0", "\\0").encode("utf-8", "backslashreplace"))
        for kinds, status in STATUSES:
            if isinstance(error, kinds):
                return status
    return header.CUDRV_FAILED


cdef inline int require(const void* pointer, str name) except -1:
    if unlikely(pointer == NULL):
        raise ValueError(f"{name} is NULL")
    return 0


cdef object text_of(const char* text):
    return None if text == NULL else os.fsdecode(<bytes>text)


cdef int hold(object item, cudrv_handle* handle) except -1:
    global last_handle
    last_handle += 1
    handle[0] = last_handle
    held[handle[0]] = item
    return 0


cdef inline object held_as(cudrv_handle handle, object kind, str what):
    item = held.get(handle)
    if unlikely(not isinstance(item, kind)):
        raise ValueError(f"{handle} is not the handle of a {what}, or has been released")
    return item


cdef inline bint is_still(StreamCore stream, cudrv_stream handle) except -1:
    """Return True if a handle names this stream. A borrowed one may have been destroyed, and its handle reused."""
    cdef unsigned long long identity = 0
    if stream is None or stream._timeline.stream != handle:
        return False
    if not stream._timeline.borrowed:
        return True
    # `cuStreamGetId` would invalidate a capture.
    if not stream.identity or is_capturing(handle):
        return False
    check("cuStreamGetId", driver.cuStreamGetId(handle, &identity))
    return identity == stream.identity


cdef StreamCore stream_of(cudrv_stream handle):
    global last_context, last_stream
    cdef StreamCore stream = last_stream
    if <uintptr_t>handle <= LEGACY:
        stream = resolve_context(None).default_stream
    elif not is_still(stream, handle):
        number = <uintptr_t>handle
        stream = kept_streams.get(number)
        if stream is None:
            stream = known_stream(number)
        if stream is None:
            stream = stream_at(context_of_stream(checked_stream_handle(number), None), number)
        last_stream = stream
    if unlikely(stream.context is not last_context):
        stream.context._raw.check()
        watch(stream.context)
        last_context = stream.context
    return stream


cdef int watch(ContextCore context) except -1:
    if context not in watched:
        watched.add(context)
        closing = Closing(context)
        context.allocator._reclaimers.add(Stage.BEFORE_CLOSE, closing.refuse_while_viewed)
        context.allocator._reclaimers.add(Stage.CLOSE, closing.forget)
    return 0


@cython.final
cdef class Closing:
    """The table's part in closing a context."""

    cdef ContextCore context

    def __cinit__(self, ContextCore context):
        self.context = context

    def refuse_while_viewed(self):
        """Native code has a view's address, and nothing could tell it that the memory is gone."""
        views = [item for item in held.copy().values() if type(item) is calls.OpenView]
        if any(each.array.context is self.context for each in views):
            raise RuntimeError(f"{self.context._description} cannot be closed until native code releases its views")

    def forget(self):
        global last_context, last_stream
        last_context = last_stream = None
        watched.discard(self.context)
        forget_arrays(self.context)
        for ptr, allocation in allocations.copy().items():
            if origin_of(allocation) is self.context._free_lists:
                del allocations[ptr]
        for handle, stream in kept_streams.copy().items():
            if stream.context is self.context:
                del kept_streams[handle]


cdef int allocate(size_t nbytes, cudrv_stream handle, void** ptr) except -1:
    require(ptr, "ptr")
    ptr[0] = NULL
    if not nbytes:
        return 0
    if nbytes > MAX_BYTES:
        raise cudrv.OutOfMemoryError(f"{nbytes} bytes are more than any device has")
    cdef StreamCore stream = stream_of(handle)
    cdef Allocation allocation = stream.context._free_lists.allocate(nbytes, stream._timeline)
    allocations[allocation.block.ptr] = allocation
    ptr[0] = <void*><uintptr_t>allocation.block.ptr
    return 0


cdef int deallocate(void* ptr, cudrv_stream handle) except -1:
    if ptr == NULL:
        return 0
    cdef StreamCore stream = stream_of(handle)
    cdef Timeline timeline = stream._timeline
    address = <uintptr_t>ptr
    cdef Allocation allocation = allocations.pop(address, None)
    if allocation is None:
        raise ValueError(f"{address:#x} is not from allocate, or has been freed, perhaps by closing its context")
    try:
        if origin_of(allocation) is not stream.context._free_lists:
            raise ValueError(f"{address:#x} was not allocated on {stream.context._description}, where the stream is")
        if timeline.borrowed or timeline.capture() is not None:
            mark_access(timeline, allocation.block, True)
        else:
            allocation.block.add(timeline, timeline.take_ticket(), True, False)
    except BaseException:
        allocations[address] = allocation
        raise
    return 0


cdef int keep_stream(cudrv_stream handle) except -1:
    global last_stream
    cdef StreamCore stream = stream_of(handle)
    if stream._timeline.borrowed and <uintptr_t>handle > PER_THREAD:
        kept_streams.setdefault(<uintptr_t>handle, calls.lasting_stream(stream))
        last_stream = None
    return 0


cdef int drop_stream(cudrv_stream handle) except -1:
    global last_stream
    # Once all its work is known to be done, nothing touches the handle.
    synchronize(handle)
    kept_streams.pop(<uintptr_t>handle, None)
    last_stream = None
    return 0


cdef int synchronize(cudrv_stream handle) except -1:
    stream_of(handle)._timeline.sync_or_query(True)
    return 0


cdef int lease(int device, double timeout, cudrv_lease* result) except -1:
    require(result, "lease")
    chosen = {header.CUDRV_CURRENT_DEVICE: None, header.CUDRV_ANY_DEVICE: "any"}.get(device, device)
    taken = calls.HeldLease(chosen, None if timeout < 0 else timeout)
    cdef StreamCore stream = taken.stream
    result.stream = <cudrv_stream><uintptr_t>stream._timeline.expose()
    result.context, result.device = stream.context.pointer, stream.context.index
    return hold(taken, &result.handle)


cdef int begin_access(cudrv_stream handle, const cudrv_uses* uses, cudrv_handle* access) except -1:
    require(access, "access")
    cdef StreamCore stream = stream_of(handle)
    return hold(calls.OpenAccess(stream, *arrays_of(uses, stream.context)), access)


cdef int compile_source(const char* source, const char* name, const char** options, size_t count,
                        cudrv_handle* module) except -1:
    cdef size_t i
    require(source, "source")
    require(module, "module")
    if count:
        require(options, "options")
    return hold(
        cudrv.compile(<bytes>source, name=text_of(name), options=[text_of(options[i]) for i in range(count)]), module
    )


cdef int load(const char* image, size_t nbytes, cudrv_handle* module) except -1:
    require(image, "image")
    require(module, "module")
    if nbytes > MOST_IMAGE_BYTES:
        raise ValueError(f"the image passes the limit of {MOST_IMAGE_BYTES >> 20} MiB")
    return hold(cudrv.load(image[:nbytes]), module)


cdef int load_file(const char* path, cudrv_handle* module) except -1:
    require(path, "path")
    require(module, "module")
    return hold(calls.load_file(text_of(path)), module)


cdef int find_kernel(cudrv_handle module, const char* name, const char* signature, cudrv_handle* kernel) except -1:
    require(name, "name")
    require(kernel, "kernel")
    return hold(held_as(module, cudrv.Module, "module").kernel(text_of(name), text_of(signature)), kernel)


cdef int launch(cudrv_handle kernel, const cudrv_options* options, const cudrv_argument* arguments, size_t count,
                cudrv_stream handle) except -1:
    global last_kernel, last_kernel_handle
    found = last_kernel
    if unlikely(kernel != last_kernel_handle or found is None):
        found = held_as(kernel, KernelCore, "kernel")
        last_kernel_handle, last_kernel = kernel, found
    return launch_with(found, options, arguments, count, stream_of(handle))


cdef int fft(int transform, const cudrv_tensor* source, const cudrv_tensor* target, const int* axes, size_t count,
             const char* norm, cudrv_stream handle) except -1:
    cdef StreamCore stream = stream_of(handle)
    cdef ArrayCore x = array_of(source, False, stream.context), out = array_of(target, False, stream.context)
    cdef Py_ssize_t i
    if not 0 < count <= <size_t>x.ndim:
        raise ValueError(f"axis_count must be from 1 to the source's {x.ndim} axes, got {count}")
    listed = tuple([i - <Py_ssize_t>count if axes == NULL else axes[i] for i in range(<Py_ssize_t>count)])
    calls.transform(transform, x, out, listed, text_of(norm), stream)
    return 0


cdef int from_python(PyObject* given, cudrv_handle* handle) except -1:
    require(given, "object")
    require(handle, "handle")
    if not isinstance(<object>given, (cudrv.Module, cudrv.Kernel)):
        raise TypeError(f"from_python takes a cudrv.Module or a cudrv.Kernel, got {type(<object>given).__name__}")
    return hold(<object>given, handle)


cdef int view(PyObject* given, cudrv_view* result) except -1:
    require(given, "object")
    require(result, "view")
    cdef ArrayCore array = cudrv.asarray(<object>given)
    # A closed array's address may be another's by now.
    array.context._raw.check()
    result.readonly = array.readonly
    # A tensor has no such flag, so nothing could refuse a launch that writes to a shared constant through it.
    if array.readonly:
        array = array.copy()
    watch(array.context)
    return hold(calls.OpenView(array, describe(array, &result.tensor)), &result.handle)


cdef int release(cudrv_handle handle) except -1:
    global last_kernel
    item = held.get(handle)
    if item is None:
        raise ValueError(f"{handle} is not a handle, or has been released")
    if item is last_kernel:
        last_kernel = None
    if type(item) is calls.OpenAccess:
        item.check_thread()
    if held.pop(handle, None) is not None and isinstance(item, (calls.OpenAccess, calls.HeldLease)):
        item.end()
    return 0


cdef int close_context(void* handle) except -1:
    calls.close_context(<uintptr_t>handle)
    return 0


@atexit.register
def _stop():
    """Turn later calls away, and wait for those that are under way."""
    while stop_entries() > 0:
        # A call may be waiting for a lease, whose holder can no longer return it.
        for handle, item in held.copy().items():
            if type(item) is calls.HeldLease:
                with contextlib.suppress(cudrv.Error, ValueError):
                    release(handle)
        time.sleep(0.001)


inner.allocate, inner.deallocate = <void*>allocate, <void*>deallocate
inner.keep_stream, inner.drop_stream, inner.synchronize = <void*>keep_stream, <void*>drop_stream, <void*>synchronize
inner.lease, inner.begin_access, inner.release = <void*>lease, <void*>begin_access, <void*>release
inner.compile, inner.load, inner.load_file = <void*>compile_source, <void*>load, <void*>load_file
inner.kernel, inner.launch, inner.fft = <void*>find_kernel, <void*>launch, <void*>fft
inner.from_python, inner.view, inner.close_context = <void*>from_python, <void*>view, <void*>close_context
report_exception = report
if start_entries():
    raise MemoryError("the process has no room for another thread-local value")
table = PyCapsule_New(&outer, "cudrv.native.table", NULL)
