"""Keeping another library's array alive until the GPU has finished with its memory."""

cimport cython
from cpython.object cimport PyObject

from operator import attrgetter

from cudrv.ordering._access_log cimport Access
from cudrv.ordering._timeline cimport KeptAlive, kept_alive

cdef enum:
    # The host waits once the kept arrays fill 1/KEPT_SHARE of a device.
    KEPT_SHARE = 16

cdef Py_ssize_t kept_bytes = 0
cdef unsigned long long last_number = 0
# The `KeptBuffer` of each history, so that a buffer counts once however many calls have used it.
cdef dict buffers = {}


@cython.final
@cython.no_gc
cdef class KeptBuffer:
    cdef Py_ssize_t nbytes, uses
    # Whether a `PendingUse` with no owner keeps the history until all its work is done, later work included.
    cdef bint is_watched


@cython.final
@cython.no_gc
cdef class PendingUse(KeptAlive):
    """An object that is kept alive, and the accesses that it is waiting for."""

    cdef object owner
    cdef AccessLog accesses
    # Holding this lets a later import of the memory find the unfinished work.
    cdef AccessLog history
    cdef KeptBuffer buffer
    cdef bint watches
    cdef RawContext context
    cdef readonly unsigned long long number

    def __dealloc__(self):
        global kept_bytes
        if self.buffer is not None:
            self.stop_watching()
            self.buffer.uses -= 1
            if not self.buffer.uses:
                kept_bytes -= self.buffer.nbytes
                del buffers[self.history]

    cdef bint is_done(self) noexcept:
        if self.accesses.unfinished(True) != NULL:
            return False
        self.stop_watching()
        return True

    cdef void stop_watching(self) noexcept:
        if self.watches:
            self.watches = self.buffer.is_watched = False


cdef int keep_alive(object owner, AccessLog history, RawContext context, Timeline own_stream,
                    Py_ssize_t nbytes) except -1:
    """Keep `owner` until the work now in `history` is done. It calls no driver, so a finalizer may use it.

    Work on `own_stream` does not count: the owner's library reuses memory in that stream's order. `nbytes` is the
    memory that `owner` holds. With no owner only the history is kept, once however often it is used.
    """
    global kept_bytes, last_number
    cdef AccessLog accesses = None
    cdef Access* access
    cdef int i
    cdef KeptBuffer buffer = buffers.get(history) if owner is None else None
    if buffer is not None and buffer.is_watched:
        return 0
    for i in range(history.count):
        access = &history.entries[i]
        if access.timeline != <PyObject*>own_stream and access.ticket > (<Timeline>access.timeline).completed:
            if accesses is None:
                accesses = AccessLog.__new__(AccessLog)
            accesses.add(<Timeline>access.timeline, access.ticket, False, False)
    if accesses is None:
        return 0
    cdef PendingUse pending = PendingUse.__new__(PendingUse)
    buffer = buffers.setdefault(history, KeptBuffer.__new__(KeptBuffer))
    if owner is None:
        accesses, pending.watches, buffer.is_watched = history, True, True
    last_number += 1
    kept_bytes += max(nbytes - buffer.nbytes, 0)
    buffer.nbytes, buffer.uses = max(nbytes, buffer.nbytes), buffer.uses + 1
    pending.owner, pending.accesses, pending.history, pending.buffer = owner, accesses, history, buffer
    pending.context, pending.number = context, last_number
    kept_alive.append(pending)
    return 0


cdef int bound_kept(RawContext context, Py_ssize_t device_bytes, AccessLog in_use) except -1:
    """Wait for the oldest kept objects while they hold too much. The buffer `in_use` would stay anyway."""
    cdef PendingUse pending
    cdef Py_ssize_t limit = device_bytes // KEPT_SHARE
    if kept_bytes <= limit or bytes_beside(in_use) <= limit:
        return 0
    ordered = sorted(kept_alive, key=attrgetter("number"))
    logs = [pending.accesses for pending in ordered if pending.context is context and pending.history is not in_use]
    ordered = pending = None
    for accesses in logs:
        if bytes_beside(in_use) > limit:
            accesses.wait_outside_captures(True)
    return 0


cdef Py_ssize_t bytes_beside(AccessLog history) except -1:
    cdef KeptBuffer buffer = buffers.get(history)
    return kept_bytes - (0 if buffer is None else buffer.nbytes)


cdef int poll_oldest(RawContext context) except -1:
    """Poll the oldest kept object. One poll for each new import stops finished ones from piling up."""
    if not kept_alive:
        return 0
    cdef PendingUse oldest = kept_alive.pop(0)
    cdef Access* access = oldest.accesses.unfinished(True)
    if access == NULL:
        return 0
    cdef Timeline timeline = <Timeline>access.timeline
    kept_alive.append(oldest)
    # Any other context may have been destroyed, and then nothing else would release the object.
    return timeline.poll_progress() if timeline.context is context else timeline.has_ended()


def wait_for_kept(RawContext context not None):
    """Wait for the work on every object that is kept in a context, which releases them."""
    cdef PendingUse pending
    logs = [pending.accesses for pending in kept_alive.copy() if pending.context is context]
    pending = None
    for accesses in logs:
        accesses.wait_outside_captures(True)
