"""Pinned memory that NumPy arrays view, and the GPU's work on each part of it, which the host must wait for."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from libc.stdint cimport uint64_t, uintptr_t

import weakref
from types import SimpleNamespace

import numpy

from cudrv.bindings._driver_table cimport RawContext, check_exists
from cudrv.memory._busy_views cimport Fields, as_ndarray
from cudrv.memory._free_lists cimport Allocation
from cudrv.ordering._access_log cimport THEN_MARK, THEN_WAIT, ForeignStream, ForwardingLog
from cudrv.ordering._timeline cimport Timeline

from cudrv.errors import UnavailableError

cdef extern from "Python.h":
    """
    #define cudrv_buffer_getter(kind) (&((PyTypeObject*)(kind))->tp_as_buffer->bf_getbuffer)
    """
    ctypedef int (*BufferGetter "getbufferproc")(object, Py_buffer*, int) except -1
    BufferGetter* buffer_getter "cudrv_buffer_getter"(object kind)
    Py_ssize_t references "Py_REFCNT"(PyObject* value) noexcept

cdef enum:
    FEWEST_SPANS = 16
    # NumPy gives up on proving that two strided arrays are disjoint after this many steps.
    MOST_OVERLAP_STEPS = 10_000

cdef object ndarray = numpy.ndarray, asarray = numpy.asarray
cdef BufferGetter plain_buffer = buffer_getter(ndarray)[0]
pinned_regions = RegionMap()


@cython.final
@cython.no_gc
cdef class Span(ForwardingLog):
    """The log of a view of pinned memory. The GPU orders work by the whole block, and the host by `on_bytes`."""

    cdef address_t start, end
    # For a view with gaps, its array interface.
    cdef object layout
    cdef AccessLog on_bytes
    # The `PinnedArray`s that have any of its bytes.
    cdef Views views

    cdef int prepare(self) except -1:
        for view in self.views.items:
            if (<View>view).is_plain and (<View>view).array() is not None:
                return THEN_WAIT
        return THEN_MARK

    cdef int add_tracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        self.on_bytes.add_tracked(timeline, ticket, write)
        self.tell_views(timeline, ticket)
        return self.base.add_tracked(timeline, ticket, write)

    cdef int add_untracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        self.on_bytes.add_untracked(timeline, ticket, write)
        self.tell_views(timeline, ticket)
        return self.base.add_untracked(timeline, ticket, write)

    cdef int tell_views(self, Timeline timeline, uint64_t ticket) except -1:
        for view in self.views.items:
            (<View>view).note_work(timeline, ticket)
        return 0

    cdef int link(self, View view, bint reads) except -1:
        """If the view has any of these bytes, tell it of all work on them. Without `reads`, only of the writes."""
        cdef int i
        if self.overlaps(view.start, view.end, view.layout):
            self.views.add(view)
            for i in range(self.on_bytes.count if reads else self.on_bytes.written):
                view.note_work(<Timeline>self.on_bytes.entries[i].timeline, self.on_bytes.entries[i].ticket)
        return 0

    cdef bint overlaps(self, address_t start, address_t end, object layout) except -1:
        if self.end <= start or end <= self.start:
            return False
        if self.layout is None and (layout is None or self.start <= start and end <= self.end):
            return True
        if layout is None and start <= self.start and self.end <= end:
            return True
        try:
            return numpy.shares_memory(
                as_array(self.start, self.end, self.layout), as_array(start, end, layout), max_work=MOST_OVERLAP_STEPS
            )
        except numpy.exceptions.TooHardError:
            return True


cdef object as_array(address_t start, address_t end, object layout):
    if layout is None:
        layout = {"version": 3, "shape": (end - start,), "typestr": "|u1", "data": (start, True)}
    return numpy.asarray(SimpleNamespace(__array_interface__=layout))


cdef object extent_of(object array, address_t* start, address_t* end):
    """Store the range of an array's bytes. Return an array interface for it if it has gaps, and otherwise None."""
    cdef Fields* fields = <Fields*><PyObject*>array
    cdef Py_ssize_t reach, nbytes = array.itemsize
    cdef int axis
    start[0], end[0] = <uintptr_t>fields.data, <uintptr_t>fields.data + nbytes
    for axis in range(fields.ndim):
        reach = (fields.shape[axis] - 1) * fields.strides[axis]
        start[0], end[0], nbytes = start[0] + min(reach, 0), end[0] + max(reach, 0), nbytes * fields.shape[axis]
    if not nbytes:
        start[0] = end[0] = 0
    if end[0] - start[0] <= <address_t>nbytes:
        return None
    data, kind = (<uintptr_t>fields.data, True), f"|V{array.itemsize}"
    return {"version": 3, "shape": array.shape, "strides": array.strides, "typestr": kind, "data": data}


@cython.final
@cython.no_gc
cdef class HostMemory(Region):
    """Pinned bytes: the `base` of the NumPy arrays that view them."""

    def __cinit__(self, Allocation allocation not None, Py_ssize_t nbytes, RawContext context not None):
        self.allocation, self.accesses = allocation, allocation.block
        self.spans, self.pruning_at, self.views = [], FEWEST_SPANS, Views()
        data = (allocation.block.ptr, False)
        self.__array_interface__ = {"version": 3, "shape": (nbytes,), "typestr": "|u1", "data": data}
        pinned_regions.add(self, context, allocation.block.ptr, allocation.block.ptr + max(nbytes, 1))

    cpdef AccessLog log_for(self, object array):
        """Return the log for the GPU's use of `array`, which views this memory."""
        cdef address_t start, end
        check_exists(self.context)
        layout = extent_of(array, &start, &end)
        return self.span_of(start, end, layout)

    cdef AccessLog log_of(self, address_t start, address_t end):
        return self.span_of(start, end, None)

    cdef AccessLog span_of(self, address_t start, address_t end, object layout):
        cdef Span span
        for span in self.spans:
            if span.start == start and span.end == end and span.layout == layout:
                return span
        if len(self.spans) >= self.pruning_at:
            self.prune()
        span = Span.__new__(Span)
        span.start, span.end, span.layout, span.on_bytes = start, end, layout, AccessLog.__new__(AccessLog)
        span.keeper, span.views = <PyObject*>self, Views()
        span.forward_to(self.accesses)
        self.spans.append(span)
        try:
            for view in self.views.items.copy():
                if (<View>view).array() is not None:
                    span.link(<View>view, True)
        except BaseException:
            self.spans.remove(span)
            raise
        return span

    cdef int add_view(self, View view, object holder, object array) except -1:
        """List a view of the bytes of `array`, which lasts as long as `holder`."""
        view.array, view.layout = weakref.ref(holder), extent_of(array, &view.start, &view.end)
        self.views.add(view)
        for span in self.spans.copy():
            (<Span>span).link(view, not self.is_copy)
        return 0

    cdef int prune(self) except -1:
        """Drop the spans that have no unfinished work, unless a call, a graph or an import still holds them."""
        cdef Py_ssize_t i
        for on_bytes in [(<Span>span).on_bytes for span in self.spans]:
            if not on_bytes.is_idle():
                break
        span = None
        for i in reversed(range(len(self.spans))):
            is_unused = references(PyList_GET_ITEM(self.spans, i)) == 1
            if is_unused and (<Span>self.spans[i]).on_bytes.unfinished(True) == NULL:
                del self.spans[i]
        self.pruning_at = max(2 * len(self.spans), FEWEST_SPANS)
        return 0

    cpdef int wait(self, object array, bint reads) except -1:
        """Wait for the GPU's writes to the bytes of `array`, and with `reads` for its reads too."""
        cdef address_t start, end
        cdef ForeignStream foreign
        cdef Timeline timeline
        cdef Span span
        if not self.is_copy:
            # A reset unmaps the memory.
            check_exists(self.context)
            for foreign in list(self.accesses.foreign_streams or ()):
                timeline = foreign.timeline()
                if (reads or foreign.writes) and timeline.capture() is None:
                    timeline.is_done_through(timeline.checkpoint(), True)
        layout = extent_of(array, &start, &end)
        for span in self.spans.copy():
            if span.on_bytes.unfinished(reads) != NULL and span.overlaps(start, end, layout):
                if not self.is_copy:
                    span.on_bytes.wait(reads)
                elif span.on_bytes.unfinished(False) != NULL:
                    raise UnavailableError("the GPU was still writing this pinned array when the process was forked")
        return 0

    cdef bint is_mapped(self) except -1:
        return self.is_copy or self.context.exists()

    def note_fork(self):
        """In the child, which cannot wait, leave only those arrays busy that the GPU was writing."""
        cdef View view
        self.is_copy = True
        for view in self.views.items.copy():
            view.forget_work()
            for span in self.spans:
                (<Span>span).link(view, False)


cpdef HostMemory pinned_memory_of(object array):
    """Return the `HostMemory` that a NumPy array views, by whatever way; or None if cudrv did not pin its memory."""
    if not isinstance(array, ndarray):
        return None
    cdef PyObject* base = <PyObject*>array
    while base != NULL and isinstance(<object>base, ndarray):
        base = <PyObject*>(<Fields*>base).base
    if base != NULL and type(<object>base) is HostMemory:
        return <HostMemory>base
    cdef address_t address = <uintptr_t>(<Fields*><PyObject*>array).data
    cdef HostMemory memory = <HostMemory>pinned_regions.find(address, address + 1)
    # The addresses of a destroyed context's memory may be another array's by now.
    return memory if memory is not None and memory.is_mapped() else None


def watch(array, parent):
    """Make a new `PinnedArray` busy whenever the GPU has work on its bytes. It may be a view of `parent`."""
    cdef HostMemory memory = pinned_memory_of(array)
    if memory is not None:
        array._view = view = View.__new__(View)
        # NumPy sets the strides of some views only after this call.
        memory.add_view(view, array, parent if pinned_memory_of(parent) is memory else array)


def wait_in_calls(holder, array):
    """Make each call that queues work on the bytes of `array` wait for it, for as long as `holder` lives."""
    cdef HostMemory memory = pinned_memory_of(array)
    cdef View view = View.__new__(View)
    view.is_plain = True
    if memory is not None:
        memory.add_view(view, holder, array)
        memory.wait(array, True)


def shared_arrays():
    """Return the memory of the arrays that a forked child would share with this process."""
    cdef list memories = []
    cdef HostMemory memory
    cdef Py_ssize_t i
    for i in range(pinned_regions.count):
        if references(pinned_regions.listings[i].region):
            memories.append(<HostMemory>pinned_regions.listings[i].region)
    return [memory for memory in memories if memory.is_array and not memory.is_copy and memory.is_mapped()]


def await_host(array, bint reads):
    """Wait for the GPU's writes, and with `reads` its reads too, before the CPU touches an array that may be pinned."""
    cdef HostMemory memory = pinned_memory_of(array)
    if memory is not None:
        memory.wait(array, reads)


cdef int get_buffer(object array, Py_buffer* view) except -1:
    """Get the buffer of a NumPy array, with no wait even if it is a `PinnedArray`."""
    is_busy = not PyObject_TypeCheck(array, <PyTypeObject*>ndarray)
    return plain_buffer(as_ndarray(asarray, array) if is_busy else array, view, PyBUF_STRIDES)


cdef int waiting_buffer(object array, Py_buffer* view, int flags) except -1:
    await_host(array, True)
    return plain_buffer(array, view, flags)


def wait_before_buffers(type kind):
    """Make a subclass of ndarray wait before it gives out a buffer. Python 3.11 has no `__buffer__` to override."""
    buffer_getter(kind)[0] = waiting_buffer
