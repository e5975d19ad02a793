"""The access logs, which hold the earlier work that a new operation on some memory can have to wait for.

`_timeline.pyx` defines timelines and tickets, and `_operation.pyx` queues the waits.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from cudrv.bindings._driver_table cimport OwnedHandle
from cudrv.ordering._timeline cimport Timeline


@cython.no_gc
cdef class ForeignStream:
    """Another library's stream, which may read memory that cudrv uses too, and with `writes` may change it."""

    def __init__(self, Timeline timeline, bint writes):
        self.fixed = timeline
        self.writes = writes
        if timeline is not None:
            timeline.users += 1

    def __dealloc__(self):
        if self.fixed is not None:
            self.fixed.lose_user()

    cdef Timeline timeline(self):
        return self.fixed


@cython.no_gc
cdef class AccessLog:
    """The last write of a block of memory, a module or a plan, and each stream's last read since then.

    These are all that a new operation on it can have to wait for. Each is an `Access`.
    """

    def __cinit__(self):
        self.entries = self.inline_entries
        self.capacity = sizeof(self.inline_entries) // sizeof(Access)

    def __dealloc__(self):
        cdef int i
        for i in range(self.count):
            Py_XDECREF(self.entries[i].timeline)
        if self.entries != self.inline_entries:
            PyMem_Free(self.entries)

    def kept_by(self, keeper):
        """Name the object that a graph must hold to keep the memory or handle valid. It must outlive every use."""
        self.keeper = <PyObject*>keeper

    def history(self):
        """Return the log that all ways to this memory share."""
        return self.root()

    def holder(self):
        """Return the object given to `kept_by`, or None."""
        return None if self.keeper == NULL else <object>self.keeper

    def is_followed(self):
        """Return True if another library shares the memory."""
        return self.root().foreign_streams is not None

    def for_foreign_graph(self, Timeline timeline):
        """Return the log that another library's capture on `timeline` must keep, to keep this memory."""
        return self

    # `ForwardingLog` and its subclasses override the methods down to `add_untracked`.

    cdef AccessLog root(self):
        """Return the log that has the entries and the foreign streams."""
        return self

    cdef AccessLog tracked(self):
        """Return the log by which a graph's replays use the memory."""
        return self

    cdef int prepare(self) except -1:
        """Raise if the memory cannot be used. Return THEN_MARK or THEN_WAIT if an operation on it needs that."""
        return 0

    cdef int note_change(self) except -1:
        """Tell the memory's owner that cudrv is about to write it."""
        return 0

    cdef Access* conflict(self, Timeline timeline, bint write) except? NULL:
        """Return an access that a read or write on `timeline` has yet to wait for, or NULL."""
        return self.find_conflict(timeline, write, False)

    cdef Access* unfinished(self, bint reads) noexcept:
        """Return a write, or with `reads` any access, that is not known to be done; else NULL."""
        return self.find_unfinished(reads, False)

    cdef int add_tracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        cdef int i
        if write:
            # The write follows every earlier access, so its entry replaces them all.
            for i in range(self.count):
                Py_XDECREF(self.entries[i].timeline)
            self.count = self.written = 0
        return self.add(timeline, ticket, write, False)

    cdef int add_untracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        return self.add(timeline, ticket, write, True)

    cdef Access* find_conflict(self, Timeline timeline, bint write, bint untracked) except? NULL:
        cdef Access* access
        cdef int i, count = self.count if write else self.written
        for i in range(count):
            access = &self.entries[i]
            if access.timeline == <PyObject*>timeline or (untracked and access.untracked):
                continue
            if not timeline.is_after(<Timeline>access.timeline, access.ticket):
                return access
        return NULL

    cdef Access* find_unfinished(self, bint reads, bint untracked) noexcept:
        cdef int i
        for i in range(self.count if reads else self.written):
            if not is_finished(&self.entries[i]) and not (untracked and self.entries[i].untracked):
                return &self.entries[i]
        return NULL

    cdef int add(self, Timeline timeline, uint64_t ticket, bint write, bint untracked) except -1:
        """Log an access and keep the others. An earlier one of the same stream and kind is updated instead."""
        cdef int i
        for i in range(0 if write else self.written, self.written if write else self.count):
            if self.entries[i].timeline == <PyObject*>timeline and self.entries[i].untracked == untracked:
                self.entries[i].ticket = max(ticket, self.entries[i].ticket)
                return 0
        # A log that has outgrown its inline entries is pruned at every addition, because each entry keeps a timeline
        # and its events alive.
        if self.count == self.capacity or self.entries != self.inline_entries:
            self.make_room()
        self.only_stream = <PyObject*>timeline if self.count == 0 or self.only_stream == <PyObject*>timeline else NULL
        i = self.count
        self.count += 1
        if write:
            self.entries[i] = self.entries[self.written]
            i = self.written
            self.written += 1
        Py_INCREF(timeline)
        self.entries[i] = Access(<PyObject*>timeline, ticket, untracked)
        return 0

    cdef void forget_finished(self) noexcept:
        cdef int i, kept = 0, written = self.written
        for i in range(self.count):
            if is_finished(&self.entries[i]):
                Py_XDECREF(self.entries[i].timeline)
                self.written -= i < written
            else:
                self.entries[kept] = self.entries[i]
                kept += 1
        self.count = kept

    cdef int make_room(self) except -1:
        self.forget_finished()
        if self.count < self.capacity:
            return 0
        cdef Access* larger = <Access*>PyMem_Malloc(2 * self.count * sizeof(Access))
        if larger == NULL:
            raise MemoryError()
        memcpy(larger, self.entries, self.count * sizeof(Access))
        if self.entries != self.inline_entries:
            PyMem_Free(self.entries)
        self.entries = larger
        self.capacity = 2 * self.count
        return 0

    cdef int merge_from(self, AccessLog other) except -1:
        """Make the next write wait for `other`'s unfinished accesses too."""
        cdef int i
        for i in range(other.count):
            if not is_finished(&other.entries[i]):
                self.add(<Timeline>other.entries[i].timeline, other.entries[i].ticket, False, False)
        return 0

    cdef Timeline note_work_of(self, ForeignStream foreign):
        """Log all the work that `foreign` has queued as one access, and return its timeline."""
        cdef Timeline timeline = foreign.timeline()
        cdef uint64_t ticket = timeline.checkpoint()
        self.root().add(timeline, ticket, foreign.writes, False)
        return timeline

    cpdef int follow(self, ForeignStream foreign, int count=1) except -1:
        """Order each use of the memory both ways with another library's stream, until `unfollow` is called as often."""
        cdef dict made = {}
        cdef AccessLog root = self.root()
        if root.foreign_streams is None:
            root.foreign_streams = made
        root.foreign_streams[foreign] = root.foreign_streams.get(foreign, 0) + count
        return 0

    cpdef int unfollow(self, ForeignStream foreign) except -1:
        cdef AccessLog root = self.root()
        root.foreign_streams[foreign] -= 1
        if not root.foreign_streams[foreign]:
            del root.foreign_streams[foreign]
            root.foreign_streams = root.foreign_streams or None
        return 0

    # Other threads may change the log while these two methods call the driver, so each searches again afterwards.

    cpdef bint is_idle(self) except -1:
        """Return True if every access is done, without waiting."""
        cdef Timeline timeline
        cdef Access* access = self.unfinished(True)
        while access != NULL:
            timeline = <Timeline>access.timeline
            if not timeline.is_done_through(access.ticket, False):
                return False
            access = self.unfinished(True)
        return True

    cpdef int wait(self, bint reads=True) except -1:
        """Wait on the host for the last write, and with `reads` for every access."""
        cdef Timeline timeline
        cdef Access* access = self.unfinished(reads)
        while access != NULL:
            timeline = <Timeline>access.timeline
            timeline.is_done_through(access.ticket, True)
            access = self.unfinished(reads)
        return 0

    def wait_outside_captures(self, bint reads):
        """Wait as `wait` does, but skip any stream whose synchronization would invalidate a graph capture."""
        cdef Timeline timeline
        cdef AccessLog earlier = AccessLog.__new__(AccessLog), root = self.root()
        cdef int i
        for i in range(root.count if reads else root.written):
            earlier.add(<Timeline>root.entries[i].timeline, root.entries[i].ticket, False, False)
        for i in range(earlier.count):
            timeline = <Timeline>earlier.entries[i].timeline
            if not is_finished(&earlier.entries[i]) and (timeline.borrowed or not timeline.query_breaks_capture()):
                timeline.is_done_through(earlier.entries[i].ticket, True)


cdef inline bint is_finished(Access* access) noexcept:
    return access.ticket <= (<Timeline>access.timeline).completed


# A timeline whose tickets never complete.
cdef Timeline NEVER = Timeline(None, OwnedHandle(0, None, None))


@cython.no_gc
cdef class ForwardingLog(AccessLog):
    """The log of one way to reach some memory. Once `forward_to` has been called, its accesses go into another log."""

    cdef int forward_to(self, AccessLog base) except -1:
        self.base = base
        # This keeps `begin` off its inline path, which would not call the methods below.
        return AccessLog.add_tracked(self, NEVER, 1, True)

    cdef AccessLog root(self):
        return self if self.base is None else self.base.root()

    cdef int prepare(self) except -1:
        return 0 if self.base is None else self.base.prepare()

    cdef int note_change(self) except -1:
        return 0 if self.base is None else self.base.note_change()

    cdef Access* conflict(self, Timeline timeline, bint write) except? NULL:
        return self.root().find_conflict(timeline, write, False)

    cdef Access* unfinished(self, bint reads) noexcept:
        return self.root().find_unfinished(reads, False)

    cdef int add_tracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        if self.base is None:
            return AccessLog.add_tracked(self, timeline, ticket, write)
        return self.base.add_tracked(timeline, ticket, write)

    cdef int add_untracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        if self.base is None:
            return AccessLog.add_untracked(self, timeline, ticket, write)
        return self.base.add_untracked(timeline, ticket, write)


@cython.final
@cython.no_gc
cdef class UntrackedAccessLog(ForwardingLog):
    """The log of an untracked view. Its accesses are marked so that they do not wait for one another."""

    def __cinit__(self, AccessLog base not None):
        self.forward_to(base)

    cdef AccessLog tracked(self):
        return self.base

    cdef Access* conflict(self, Timeline timeline, bint write) except? NULL:
        return self.root().find_conflict(timeline, write, True)

    cdef Access* unfinished(self, bint reads) noexcept:
        return self.root().find_unfinished(reads, True)

    cdef int add_tracked(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        return self.base.add_untracked(timeline, ticket, write)
