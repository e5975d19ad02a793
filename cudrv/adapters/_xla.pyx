"""The handler that XLA calls to launch a kernel. It runs on XLA's threads, without the GIL.

In debug mode another handler hands the launch to Python, which checks its accesses and waits for it.

A call has one attribute: an array of 64-bit words that starts with a `Description`. That is followed by the offset of
each parameter, a `Pointer` for each array, the launch's attributes, and the packed arguments.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from libc.stdio cimport snprintf
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from cudrv.bindings._driver_table cimport as_pointer, driver
from cudrv.kernels._launch_config cimport Attribute, Config

cdef extern from *:
    """
    #define cudrv_publish(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
    #define cudrv_published(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    """
    void publish "cudrv_publish"(void** place, void* value) noexcept nogil
    void* published "cudrv_published"(void** place) noexcept nogil

# From XLA's foreign function interface. Each of its structs starts with a `Header`.
cdef enum:
    METADATA = 1
    MAY_BE_CAPTURED = 1
    INTERNAL_ERROR = 13
    # Positions among the functions of `Api`.
    CREATE_ERROR = 0
    GET_STREAM = 4
    GET_DEVICE_ORDINAL = 17

cdef struct Header:
    size_t size
    void* extension

cdef struct Version:
    Header header
    int major, minor

cdef struct Metadata:
    size_t size
    Version version
    uint32_t traits

cdef struct Extension:
    size_t size
    int kind
    void* following
    Metadata* metadata

ctypedef void* (*ApiFunction)(void*) noexcept nogil

cdef struct Api:
    Header header
    Version version
    void* internal
    ApiFunction functions[GET_DEVICE_ORDINAL + 1]

cdef struct Buffer:
    Header header
    int dtype
    void* data

cdef struct Buffers:
    Header header
    int64_t count
    void* kinds
    Buffer** items

cdef struct Array:
    int dtype
    size_t count
    void* data

cdef struct Attributes:
    Header header
    int64_t count
    void* kinds
    void* names
    Array** items

cdef struct Frame:
    Header header
    Api* api
    void* call
    int stage
    Buffers arguments, results
    Attributes attributes

cdef struct Question:
    Header header
    void* call
    uint64_t answer

cdef struct Error:
    Header header
    const char* message
    int code


cdef struct Description:
    uint64_t key
    # What tells the launch from the kernel's others, if it is checked.
    uint64_t checked_key
    uint64_t grid[3]
    uint64_t block[3]
    uint64_t shared, parameter_count, pointer_count, attribute_count, nbytes

cdef struct Pointer:
    uint64_t offset, is_result, index, alignment

cdef struct Loaded:
    uint64_t key
    int ordinal
    void* context
    void* function
    Loaded* following

cdef enum:
    BUCKETS = 1024

# Lists of `Loaded`, by key. They only grow, and at the front, so the handler reads them with no lock.
cdef void* buckets[BUCKETS]
cdef int minor = 0
checked_launches = {}


def handler_address(int minor_version, bint is_checked):
    global minor
    minor = minor_version
    return <uintptr_t>(<void*>handle_checked if is_checked else <void*>handle_plain)


def add_function(uint64_t key, int ordinal, context, function):
    cdef Loaded described = Loaded(key, ordinal, as_pointer(context), as_pointer(function), NULL)
    cdef Loaded* loaded = <Loaded*>malloc(sizeof(Loaded))
    if loaded == NULL:
        raise MemoryError()
    described.following = <Loaded*>buckets[key % BUCKETS]
    loaded[0] = described
    publish(&buckets[key % BUCKETS], loaded)


cdef void* handle_plain(Frame* frame) noexcept nogil:
    return handle(frame, MAY_BE_CAPTURED)


cdef void* handle_checked(Frame* frame) noexcept nogil:
    return handle(frame, 0)


cdef void* handle(Frame* frame, uint32_t traits) noexcept nogil:
    cdef Extension* extension = <Extension*>frame.header.extension
    if extension != NULL and extension.kind == METADATA:
        extension.metadata.version = Version(Header(sizeof(Version), NULL), 0, minor)
        extension.metadata.traits = traits
        return NULL
    cdef Question stream = Question(Header(sizeof(Question), NULL), frame.call, 0), device = stream
    device.header.size -= sizeof(uint64_t) - sizeof(int32_t)
    cdef void* error = frame.api.functions[<int>GET_STREAM](&stream)
    if error == NULL:
        error = frame.api.functions[<int>GET_DEVICE_ORDINAL](&device)
    if error != NULL:
        return error
    cdef Description* described = <Description*>frame.attributes.items[0].data
    cdef Loaded* loaded = <Loaded*>published(&buckets[described.key % BUCKETS])
    while loaded != NULL and (loaded.key != described.key or loaded.ordinal != <int32_t>device.answer):
        loaded = loaded.following
    if loaded == NULL:
        return failure(frame, "cudrv: this process has not traced the kernel, or not for device %d", <int>device.answer)
    cdef void** scratch = <void**>malloc(described.parameter_count * sizeof(void*) + described.nbytes)
    if scratch == NULL:
        return failure(frame, "cudrv: no host memory for %d bytes of arguments", <int>described.nbytes)
    error = launch(frame, described, loaded, <void*>stream.answer, scratch)
    free(scratch)
    return error


cdef void* launch(Frame* frame, Description* described, Loaded* loaded, void* stream, void** parameters) noexcept nogil:
    cdef uint64_t* offsets = <uint64_t*>(described + 1)
    cdef Pointer* pointers = <Pointer*>(offsets + described.parameter_count)
    cdef char* values = <char*>(parameters + described.parameter_count)
    cdef Config config
    cdef void* address
    cdef uint64_t i
    config.attributes, config.count = <Attribute*>(pointers + described.pointer_count), described.attribute_count
    config.shared, config.stream = described.shared, stream
    for i in range(3):
        config.grid[i], config.block[i] = described.grid[i], described.block[i]
    memcpy(values, config.attributes + config.count, described.nbytes)
    for i in range(described.parameter_count):
        parameters[i] = values + offsets[i]
    for i in range(described.pointer_count):
        address = (frame.results.items if pointers[i].is_result else frame.arguments.items)[pointers[i].index].data
        if <uintptr_t>address & (pointers[i].alignment - 1):
            return failure(frame, "cudrv: XLA's buffer is not aligned to %d bytes", <int>pointers[i].alignment)
        memcpy(values + pointers[i].offset, &address, sizeof(address))
    if described.checked_key:
        return launch_checked(frame, described, loaded.ordinal, stream, values)
    cdef int status = driver.cuCtxPushCurrent(loaded.context)
    if not status:
        status = driver.cuLaunchKernelEx(&config, loaded.function, parameters, NULL)
        driver.cuCtxPopCurrent(&address)
    return failure(frame, "cudrv: the launch failed with CUDA error %d", status) if status else NULL


cdef void* launch_checked(Frame* frame, Description* described, int ordinal, void* stream,
                          char* values) noexcept with gil:
    if described.checked_key not in checked_launches:
        return failure(frame, "cudrv: this process has not traced the launch on device %d", ordinal)
    try:
        checked_launches[described.checked_key](ordinal, <uintptr_t>stream, values[:described.nbytes])
    except BaseException as error:
        message = f"cudrv: {error}".encode(errors="replace")
        return error_with(frame, message)
    return NULL


cdef void* failure(Frame* frame, const char* text, int number) noexcept nogil:
    cdef char message[128]
    snprintf(message, sizeof(message), text, number)
    return error_with(frame, message)


cdef void* error_with(Frame* frame, const char* message) noexcept nogil:
    cdef Error error = Error(Header(sizeof(Error), NULL), message, INTERNAL_ERROR)
    return frame.api.functions[<int>CREATE_ERROR](&error)
