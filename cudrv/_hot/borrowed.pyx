"""Finding a borrowed stream again, so that work on it needs no waits for its own earlier work."""

from cudrv._hot.native cimport check, driver, is_capturing
from cudrv._hot.timeline cimport LEGACY, PER_THREAD

cdef enum:
    # Twice PyTorch's pools of streams.
    MOST_KNOWN = 256


cpdef StreamCore stream_at(ContextCore context, uintptr_t handle):
    """The stream of `context` that has this handle now."""
    if handle <= LEGACY:
        return context.default_stream
    cdef unsigned long long identity = 0
    # Asking for the identity would end a capture. There it is not needed, since nothing is stamped.
    if handle != PER_THREAD and not is_capturing(<void*>handle):
        check("cuStreamGetId", driver.cuStreamGetId(<void*>handle, &identity))
    cdef StreamCore stream = context._borrowed.get(handle)
    if stream is not None and identity in (0, stream.identity):
        return stream
    stream = context._borrow(handle)
    stream.identity = identity
    if len(context._borrowed) >= MOST_KNOWN:
        context._borrowed.clear()
    context._borrowed[handle] = stream
    return stream
