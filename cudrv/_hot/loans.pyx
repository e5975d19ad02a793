"""Memory that two libraries share, and that neither may reuse while the other has work queued on it.

Dropping either side calls no driver: what cannot be let go at once waits here for a later call.
"""

cimport cython
from cpython.object cimport PyObject

from operator import attrgetter

from cudrv._hot cimport timeline as timelines
from cudrv._hot.array cimport ArrayCore
from cudrv._hot.order cimport Stamp

cdef enum:
    # How much may await a barrier across the whole context.
    BACKLOG = 64
    BACKLOG_BYTES = 256 << 20
    # The host waits once it holds this fraction of a device for more loans than a few calls make.
    HELD_SHARE = 16
    FEW_HELD = 8

# Dropped loans whose work is not known to be done, and ended exports whose consumers' work has no ticket yet.
cdef list held = []
cdef list parted = []
cdef Py_ssize_t held_bytes = 0
cdef unsigned long long holds = 0


@cython.final
@cython.no_gc
cdef class Loan:
    """cudrv's use of the memory of `owner`. Work on `home`, the owner's own stream, needs no hold."""

    def __dealloc__(self):
        global held_bytes, holds
        cdef Held kept
        if self.owner is not None and busy_on(self.record, self.home) != NULL:
            kept = Held.__new__(Held)
            kept.record, kept.owner, kept.context, kept.home = self.record, self.owner, self.context, self.home
            kept.nbytes, kept.number = self.nbytes, holds
            holds += 1
            held_bytes += self.nbytes
            held.append(kept)


@cython.final
@cython.no_gc
cdef class Held:
    cdef Record record
    cdef object owner
    cdef void* context
    cdef Timeline home
    cdef Py_ssize_t nbytes
    cdef readonly unsigned long long number

    def __dealloc__(self):
        global held_bytes
        held_bytes -= self.nbytes


cdef Stamp* busy_on(Record record, Timeline home) noexcept:
    cdef Stamp* stamp
    cdef int i
    for i in range(record.count):
        stamp = &record.stamps[i]
        if stamp.timeline != <PyObject*>home and stamp.ticket > (<Timeline>stamp.timeline).completed:
            return stamp
    return NULL


cpdef Loan borrow_memory(ContextCore context, object owner, Py_ssize_t nbytes, Peer peer, Timeline home):
    """A loan with a new record, whose every use is ordered both ways with `peer`."""
    if held:
        advance_oldest(context)
        bound_held(context)
    cdef Loan loan = Loan.__new__(Loan)
    loan.record = Record.__new__(Record)
    loan.record.keeper = <PyObject*>loan
    loan.record.peers = None if peer is None else [peer]
    loan.owner, loan.context, loan.home, loan.nbytes = owner, context.pointer, home, nbytes
    return loan


cdef int advance_oldest(ContextCore context) except -1:
    """Each new loan asks after one old one, which keeps their number near that of those in flight."""
    cdef Held oldest = held.pop(0)
    cdef Stamp* stamp = busy_on(oldest.record, oldest.home)
    cdef Timeline timeline
    if stamp == NULL:
        return 0
    held.append(oldest)
    timeline = <Timeline>stamp.timeline
    # A borrowed context may be gone, unless it is the one in use.
    if timeline.context == context.pointer:
        timeline.keep_up(context._gate.new_event)
    return 0


cdef int bound_held(ContextCore context) except -1:
    """Keep a host that runs far ahead of the GPU from filling the device with what its library has dropped."""
    cdef Held kept
    cdef Py_ssize_t limit = context.device.total_memory // HELD_SHARE
    if held_bytes > limit:
        records = [kept.record for kept in sorted(held, key=attrgetter("number")) if kept.context == context.pointer]
        for record in records[:-FEW_HELD]:
            if held_bytes > limit:
                record.wait_outside(True)
    return 0


cdef void release_finished() noexcept:
    cdef Py_ssize_t i, kept = 0
    if not held:
        return
    # Made first, and dropped last: either can run finalizers, which may drop more loans.
    cdef list finished = []
    for i in range(len(held)):
        if busy_on((<Held>held[i]).record, (<Held>held[i]).home) == NULL:
            finished.append(held[i])
        else:
            held[kept] = held[i]
            kept += 1
    del held[kept:]


timelines.on_progress = release_finished


@cython.final
@cython.no_gc
cdef class Consumer(Peer):
    """A stream that one array was exported to. `stream` keeps it from being destroyed."""


@cython.final
@cython.no_gc
cdef class Export:
    """Another library's use of `array` on `timeline`, with which cudrv's own uses are ordered both ways."""

    def __cinit__(self, ArrayCore array not None, Timeline timeline not None, stream):
        cdef Record record = array._record.root()
        cdef Consumer new = Consumer(timeline, not array.readonly)
        cdef list peers = [new]
        new.stream = stream
        self.record, self.owner, self.nbytes = record, array._owner, array.size * array.element.size
        for peer in record.peers or ():
            if type(peer) is Consumer and (<Peer>peer).fixed is timeline and (<Peer>peer).writes == new.writes:
                self.consumer = peer
        if self.consumer is None:
            self.consumer = new
            record.peers = peers if record.peers is None else record.peers + peers
        self.consumer.exports += 1

    def __dealloc__(self):
        cdef Parted parting
        if self.consumer is None:
            return
        if self.consumer.fixed.borrowed:
            parting = Parted.__new__(Parted)
            parting.record, parting.owner, parting.consumer = self.record, self.owner, self.consumer
            parting.nbytes = self.nbytes
            parted.append(parting)
        else:
            self.record.add(self.consumer.fixed, self.consumer.fixed.take_ticket(), self.consumer.writes, False)
            dismiss(self.record, self.consumer)


@cython.final
@cython.no_gc
cdef class Parted:
    cdef Record record
    cdef object owner
    cdef Consumer consumer
    cdef Py_ssize_t nbytes


cdef int dismiss(Record record, Consumer consumer) except -1:
    consumer.exports -= 1
    if not consumer.exports:
        record.peers.remove(consumer)
        if not record.peers:
            record.peers = None
    return 0


def settle_exports(ContextCore context not None, bint all_of_them):
    """Give a ticket to what consumers queued before they let go, after which the memory can be reused in order.

    Without `all_of_them`, those that need a barrier wait until there are enough of them.
    """
    cdef Parted parting
    cdef Py_ssize_t nbytes = 0
    if not parted or not context._gate.is_free():
        return
    cdef list due = [parting for parting in parted.copy() if parting.consumer.fixed.context == context.pointer]
    for parting in due:
        nbytes += parting.nbytes
    all_of_them = all_of_them or len(due) >= BACKLOG or nbytes >= BACKLOG_BYTES
    for parting in due:
        if (all_of_them or parting.consumer.fixed.barrier is None) and parting.consumer.fixed.capture() is None:
            parting.record.catch_up(parting.consumer)
            # Another thread may have settled it meanwhile.
            if parting in parted:
                parted.remove(parting)
                dismiss(parting.record, parting.consumer)


def finish_loans(ContextCore context not None):
    """Wait for the work on dropped loans, which lets go of their owners."""
    cdef Held kept
    for kept in held.copy():
        if kept.context == context.pointer:
            kept.record.wait()
