"""Lifetimes of imported and exported memory, which neither library may reuse while the other has work queued on it.

Dropping an import or an export makes no driver call. Memory that cannot be released at once is queued for later.
"""

cimport cython

from cudrv.arrays._array cimport ArrayCore
from cudrv.bindings._driver_table cimport address_t
from cudrv.interop._histories cimport history_of
from cudrv.ordering._access_log cimport THEN_WAIT, AccessLog, ForeignStream, ForwardingLog
from cudrv.ordering._keep_alive cimport bound_kept, keep_alive, poll_oldest
from cudrv.ordering._timeline cimport Timeline
from cudrv.streams._selection cimport ContextCore

cdef enum:
    # How many ended exports, and how many bytes, may accumulate before they are worth a context-wide barrier.
    BACKLOG = 64
    BACKLOG_BYTES = 256 << 20

# Exports that their consumers have dropped, but whose queued work is not in the access log yet.
cdef list ended_exports = []
# How many `LentMemory` objects each context has.
cdef dict lent_counts = {}


@cython.final
@cython.no_gc
cdef class ImportedMemory(ForwardingLog):
    """The log of one import. It keeps `owner` alive, also afterwards until cudrv's work on the memory is done.

    Args:
        storage: The `Storage` that the memory is part of, if its library has one.
        foreign: The stream that each use waits for, and that then waits for the use.
        own_stream: The stream in whose order the library reuses memory. Work on it need not keep `owner`.
        host_may_touch: It is host memory, which its library will use with no regard to cudrv's streams.
    """

    cdef object owner, storage
    # If the memory is cudrv's own, what keeps it.
    cdef object allocation
    cdef ContextCore context
    cdef ForeignStream foreign
    cdef Timeline own_stream
    cdef Py_ssize_t nbytes, device_bytes
    cdef bint must_wait

    def __cinit__(self, ContextCore context not None, address_t start, address_t end, owner, storage,
                  ForeignStream foreign, Timeline own_stream, bint host_may_touch):
        self.context, self.owner, self.storage, self.own_stream = context, owner, storage, own_stream
        self.nbytes = 0 if owner is None else max(end - start, 0 if storage is None else storage.nbytes)
        self.device_bytes = context.device.total_memory
        self.must_wait = host_may_touch
        self.forward_to(history_of(context._raw, start, end) if start < end else AccessLog())
        self.allocation = None if self.base.keeper == NULL else <object>self.base.keeper
        # Memory with no owner that is in use already will add nothing to what is kept alive.
        if owner is not None or not self.base.count:
            poll_oldest(context._raw)
        if foreign is not None:
            self.follow(foreign)
            self.foreign = foreign
        bound_kept(context._raw, self.device_bytes, self.root())

    def __dealloc__(self):
        if self.foreign is not None:
            self.unfollow(self.foreign)
        if self.base is not None:
            kept = None if self.owner is None and self.storage is None else (self.owner, self.storage)
            keep_alive(kept, self.root(), self.context._raw, self.own_stream, self.nbytes)

    def for_foreign_graph(self, Timeline timeline):
        is_its_own = self.foreign is not None and self.foreign.timeline().stream == timeline.stream
        if is_its_own and self.storage is not None and self.storage.has_graph_pools and not self.must_wait:
            return self.root()
        return self

    cdef int prepare(self) except -1:
        if self.storage is not None:
            self.storage.check()
        bound_kept(self.context._raw, self.device_bytes, self.root())
        return THEN_WAIT if self.must_wait else self.base.prepare()

    cdef int note_change(self) except -1:
        if self.storage is not None:
            self.storage.note_change()
        return 0


@cython.final
@cython.no_gc
cdef class Consumer(ForeignStream):
    """A stream that an array was exported to. `stream` keeps it from being destroyed."""

    cdef object stream


@cython.final
@cython.no_gc
cdef class ExportedMemory:
    """An export of `array` to a consumer on `timeline`. Each use by cudrv waits for that stream, which then waits too.

    The same goes for `current_streams`, which follow the consumer's library as it changes streams.
    """

    cdef AccessLog accesses
    cdef object owner
    cdef Consumer consumer
    cdef tuple current_streams
    cdef Py_ssize_t nbytes

    def __cinit__(self, ArrayCore array not None, Timeline timeline not None, stream, current_streams):
        cdef Consumer consumer = Consumer(timeline, True)
        consumer.stream = stream
        self.accesses, self.owner, self.nbytes = array._accesses.root(), array._owner, array.size * array.element.size
        self.current_streams = tuple(current_streams)
        for other in self.accesses.foreign_streams or ():
            if type(other) is Consumer and (<Consumer>other).fixed is timeline:
                consumer = other
        for other in (consumer, *self.current_streams):
            self.accesses.follow(other)
        self.consumer = consumer

    def __dealloc__(self):
        cdef EndedExport ended
        if self.consumer is None:
            return
        for foreign in self.current_streams:
            self.accesses.unfollow(foreign)
        if self.consumer.fixed.borrowed:
            ended = EndedExport.__new__(EndedExport)
            ended.accesses, ended.owner, ended.consumer = self.accesses, self.owner, self.consumer
            ended.nbytes = self.nbytes
            ended_exports.append(ended)
        else:
            self.accesses.root().add(self.consumer.fixed, self.consumer.fixed.take_ticket(), True, False)
            self.accesses.unfollow(self.consumer)


@cython.final
@cython.no_gc
cdef class LentMemory:
    """Memory that another library has taken from cudrv's allocator. That library orders its own work on it.

    Once it is dropped, any reuse follows the work on `timeline`. `stream` keeps that from being destroyed.
    """

    cdef ArrayCore array
    cdef Timeline timeline
    cdef object stream

    def __cinit__(self, ArrayCore array not None, Timeline timeline not None, stream):
        lent_counts[array.context] = lent_counts.get(array.context, 0) + 1
        self.array, self.timeline, self.stream = array, timeline, stream

    def __dealloc__(self):
        if self.array is not None and self.array.context in lent_counts:
            lent_counts[self.array.context] -= 1
            ExportedMemory(self.array, self.timeline, self.stream, ())

    @property
    def ptr(self):
        return self.array.ptr


def count_lent(ContextCore context not None):
    return lent_counts.get(context, 0)


def forget_exports(ContextCore context not None):
    """Drop the records of a context that has been closed."""
    cdef EndedExport ended
    lent_counts.pop(context, None)
    ended_exports[:] = [ended for ended in ended_exports.copy() if ended.consumer.fixed.context is not context._raw]


@cython.final
@cython.no_gc
cdef class EndedExport:
    cdef AccessLog accesses
    cdef object owner
    cdef Consumer consumer
    cdef Py_ssize_t nbytes


def release_ended_exports(ContextCore context not None, bint all_of_them):
    """Log the work that consumers queued before dropping their exports, so that the memory can be reused in order.

    Unless `all_of_them` is set, exports that need a context-wide barrier are left until enough have accumulated.
    """
    cdef EndedExport ended
    cdef Py_ssize_t nbytes = 0
    if not ended_exports or not context._release_queue.is_free():
        return
    cdef list due = [ended for ended in ended_exports.copy() if ended.consumer.fixed.context is context._raw]
    for ended in due:
        nbytes += ended.nbytes
    all_of_them = all_of_them or len(due) >= BACKLOG or nbytes >= BACKLOG_BYTES
    for ended in due:
        if (all_of_them or ended.consumer.fixed.barrier is None) and ended.consumer.fixed.capture() is None:
            ended.accesses.note_work_of(ended.consumer)
            # Another thread may have released it meanwhile.
            if ended in ended_exports:
                ended_exports.remove(ended)
                ended.accesses.unfollow(ended.consumer)
