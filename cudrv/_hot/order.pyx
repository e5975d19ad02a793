"""Program order across streams.

Each stream numbers its operations with tickets. A `Record` holds the tickets of an allocation's last write and of
each stream's last read. An operation waits for those that it conflicts with and has not already been put after.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from cudrv._hot.timeline cimport PER_THREAD, wait_for_event


@cython.no_gc
cdef class Peer:
    """Another library's stream, on which it may read, and with `writes` change, memory that cudrv uses too."""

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
cdef class Record:
    """The work that last used an allocation, a module or a plan."""

    def __cinit__(self):
        self.stamps = self.inline_stamps
        self.capacity = sizeof(self.inline_stamps) // sizeof(Stamp)

    def __dealloc__(self):
        cdef int i
        for i in range(self.count):
            Py_XDECREF(self.stamps[i].timeline)
        if self.stamps != self.inline_stamps:
            PyMem_Free(self.stamps)

    def kept_by(self, keeper):
        """Name what a graph must hold to go on using this. It lives at least as long as any use."""
        self.keeper = <PyObject*>keeper

    def holder(self):
        return None if self.keeper == NULL else <object>self.keeper

    # `UntrackedRecord` overrides these four.

    cdef Record root(self):
        return self

    cdef Stamp* conflict(self, Timeline timeline, bint write) except? NULL:
        """A stamp that a read or write on `timeline` has yet to wait for."""
        return self.find_conflict(timeline, write, False)

    cdef Stamp* unfinished(self, bint reads) noexcept:
        """A write, or with `reads` any use, that is not known to be done."""
        return self.find_unfinished(reads, False)

    cdef int stamp(self, Timeline timeline, uint64_t ticket, bint write) except -1:
        cdef int i
        if write:
            # The write comes after every earlier use, so its stamp stands for them all.
            for i in range(self.count):
                Py_XDECREF(self.stamps[i].timeline)
            self.count = self.written = 0
        return self.add(timeline, ticket, write, False)

    cdef Stamp* find_conflict(self, Timeline timeline, bint write, bint loose) except? NULL:
        cdef Stamp* stamp
        cdef int i, count = self.count if write else self.written
        for i in range(count):
            stamp = &self.stamps[i]
            if stamp.timeline == <PyObject*>timeline or (loose and stamp.loose):
                continue
            if not timeline.is_after(<Timeline>stamp.timeline, stamp.ticket):
                return stamp
        return NULL

    cdef Stamp* find_unfinished(self, bint reads, bint loose) noexcept:
        cdef int i
        for i in range(self.count if reads else self.written):
            if not is_finished(&self.stamps[i]) and not (loose and self.stamps[i].loose):
                return &self.stamps[i]
        return NULL

    cdef int add(self, Timeline timeline, uint64_t ticket, bint write, bint loose) except -1:
        """Note a use beside the others."""
        cdef int i
        for i in range(0 if write else self.written, self.written if write else self.count):
            if self.stamps[i].timeline == <PyObject*>timeline and self.stamps[i].loose == loose:
                self.stamps[i].ticket = max(ticket, self.stamps[i].ticket)
                return 0
        # Not only once it is full: a stamp keeps its timeline and that one's events alive.
        if self.count == self.capacity or self.stamps != self.inline_stamps:
            self.make_room()
        self.sole = <PyObject*>timeline if self.count == 0 or self.sole == <PyObject*>timeline else NULL
        i = self.count
        self.count += 1
        if write:
            self.stamps[i] = self.stamps[self.written]
            i = self.written
            self.written += 1
        Py_INCREF(timeline)
        self.stamps[i] = Stamp(<PyObject*>timeline, ticket, loose)
        return 0

    cdef void forget_finished(self) noexcept:
        cdef int i, kept = 0, written = self.written
        for i in range(self.count):
            if is_finished(&self.stamps[i]):
                Py_XDECREF(self.stamps[i].timeline)
                self.written -= i < written
            else:
                self.stamps[kept] = self.stamps[i]
                kept += 1
        self.count = kept

    cdef int make_room(self) except -1:
        self.forget_finished()
        if self.count < self.capacity:
            return 0
        cdef Stamp* larger = <Stamp*>PyMem_Malloc(2 * self.count * sizeof(Stamp))
        if larger == NULL:
            raise MemoryError()
        memcpy(larger, self.stamps, self.count * sizeof(Stamp))
        if self.stamps != self.inline_stamps:
            PyMem_Free(self.stamps)
        self.stamps = larger
        self.capacity = 2 * self.count
        return 0

    cdef int absorb(self, Record other) except -1:
        """Have the next write follow `other`'s uses too."""
        cdef int i
        for i in range(other.count):
            if not is_finished(&other.stamps[i]):
                self.add(<Timeline>other.stamps[i].timeline, other.stamps[i].ticket, False, False)
        return 0

    cdef int order_before(self, Timeline timeline) except -1:
        """Put `timeline`'s later work after every use so far."""
        cdef Stamp* stamp = self.conflict(timeline, True)
        while stamp != NULL:
            follow_stamp(timeline, stamp[0])
            stamp = self.conflict(timeline, True)
        return 0

    cdef Timeline catch_up(self, Peer peer):
        """Count all that `peer` has queued as a use, and return its stream."""
        cdef Timeline timeline = peer.timeline()
        self.add(timeline, timeline.checkpoint(), peer.writes, False)
        return timeline

    # Other threads may stamp while one of these two calls the driver, so each searches again after it.

    cpdef bint is_idle(self) except -1:
        """Whether every use is done. It does not wait."""
        cdef Timeline timeline
        cdef Stamp* stamp = self.unfinished(True)
        while stamp != NULL:
            timeline = <Timeline>stamp.timeline
            if not timeline.reach(stamp.ticket, False):
                return False
            stamp = self.unfinished(True)
        return True

    def wait(self, bint reads=True):
        """Wait on the host for the last write, and with `reads` for every use."""
        cdef Timeline timeline
        cdef Stamp* stamp = self.unfinished(reads)
        while stamp != NULL:
            timeline = <Timeline>stamp.timeline
            timeline.reach(stamp.ticket, True)
            stamp = self.unfinished(reads)

    def wait_outside(self, bint reads):
        """`wait`, but not for a stream that cannot be asked during a capture."""
        cdef Timeline timeline
        cdef Record earlier = Record.__new__(Record)
        cdef int i
        for i in range(self.count if reads else self.written):
            earlier.add(<Timeline>self.stamps[i].timeline, self.stamps[i].ticket, False, False)
        for i in range(earlier.count):
            timeline = <Timeline>earlier.stamps[i].timeline
            if not is_finished(&earlier.stamps[i]) and (timeline.borrowed or not timeline.is_barred()):
                timeline.reach(earlier.stamps[i].ticket, True)


@cython.no_gc
cdef class ModuleRecord(Record):
    """The record of a module's launches and variables."""


cdef inline bint is_finished(Stamp* stamp) noexcept:
    return stamp.ticket <= (<Timeline>stamp.timeline).completed


cpdef touch(Timeline timeline, Record record, bint write=True):
    """Count all that is on the stream so far as a use of `record`, and put its later work in order."""
    cdef Use use = Use(<PyObject*>record, write)
    end(timeline, begin(timeline, &use, 1))


cdef int follow_stamp(Timeline timeline, Stamp stamp) except -1:
    # A reference of our own: the stamp may be replaced while the GIL is released.
    cdef Timeline other = <Timeline>stamp.timeline
    return timeline.follow(other, stamp.ticket)


cdef Stamp* first_conflict(Timeline timeline, Use* uses, Py_ssize_t count) except? NULL:
    cdef Stamp* stamp
    cdef Py_ssize_t i
    for i in range(count):
        stamp = (<Record>uses[i].record).conflict(timeline, uses[i].write)
        if stamp != NULL:
            return stamp
    return NULL


cdef int lock_in_order(Timeline timeline, Use* uses, Py_ssize_t count) except -1:
    """Take the stream's lock, at a moment when `uses` have nothing left to wait for."""
    cdef Stamp* stamp
    while True:
        timeline.acquire()
        try:
            if <uintptr_t>timeline.stream == PER_THREAD:
                # Each thread has a stream of its own by this name, and one timeline stands for them all.
                wait_for_event(timeline, timeline.spare_event)
            stamp = first_conflict(timeline, uses, count)
        except BaseException:
            timeline.release()
            raise
        if stamp == NULL:
            return 0
        timeline.release()
        follow_stamp(timeline, stamp[0])


cdef list meet_peers(Timeline timeline, Use* uses, Py_ssize_t count):
    """Stamp what other libraries have queued on `uses`. Returns those of their streams that must wait in turn."""
    cdef list followers = None
    cdef Record record
    cdef Peer peer
    cdef Py_ssize_t i
    for i in range(count):
        record = (<Record>uses[i].record).root()
        if record.peers is None:
            continue
        for peer in record.peers.copy():
            if (peer.writes or uses[i].write) and peer.timeline() is not timeline:
                followers = followers or []
                followers.append(record.catch_up(peer))
    return followers


cdef int begin_slowly(Timeline timeline, Use* uses, Py_ssize_t count, int pushed) except -1:
    cdef Record record
    cdef list followers
    cdef Py_ssize_t i
    try:
        capture = timeline.capture_in_context()
        if capture is not None:
            # Nothing runs now, so nothing is stamped.
            for i in range(count):
                record = <Record>uses[i].record
                capture.note(timeline, record.root(), uses[i].write)
            timeline.acquire()
            return pushed | CAPTURED
        followers = meet_peers(timeline, uses, count)
        lock_in_order(timeline, uses, count)
    except BaseException:
        leave_context(pushed)
        raise
    timeline.followers = followers
    return pushed | UNUSUAL if timeline.borrowed or followers is not None else pushed


cdef int end_slowly(Timeline timeline, int state) except -1:
    cdef list followers = timeline.followers
    cdef uint64_t ticket = timeline.issued
    cdef Timeline follower
    timeline.followers = None
    try:
        try:
            if timeline.borrowed and not state & CAPTURED:
                timeline.seal()
        finally:
            timeline.release()
        if followers is not None:
            for follower in followers:
                if not follower.is_after(timeline, ticket):
                    follower.follow(timeline, ticket)
    finally:
        leave_context(state & PUSHED)
    return 0


cdef int stamp_anew(Timeline timeline, Use* use, int state) except -1:
    try:
        return (<Record>use.record).stamp(timeline, timeline.issued, use.write)
    except BaseException:
        end(timeline, state)
        raise
