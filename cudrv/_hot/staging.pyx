# cython: cdivision=True
"""Large copies of pageable memory, in pieces through pinned buffers.

One thread's memcpy is several times slower than the bus. So each of several threads takes the next piece in turn, and
fills or empties one buffer of its lane while the GPU moves the other.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport SIZE_MAX, uintptr_t

from cudrv._hot.array cimport HostMemory
from cudrv._hot.native cimport RELAXED_CAPTURE, Owned, address_t, as_pointer, check, driver
from cudrv._hot.order cimport Use, begin, end
from cudrv._hot.packing cimport Runs, find_runs, pack, unpack

cdef extern from *:
    """
    #define cudrv_fetch_add(place, amount) __atomic_fetch_add(place, amount, __ATOMIC_RELAXED)
    #define cudrv_store(place, value) __atomic_store_n(place, value, __ATOMIC_RELAXED)
    """
    size_t fetch_add "cudrv_fetch_add"(size_t* place, size_t amount) noexcept nogil
    void store "cudrv_store"(size_t* place, size_t value) noexcept nogil

cdef enum:
    LANES = 32
    BUFFER = 4 << 20
    SMALLEST_PIECE = 256 << 10
    PIECES = 16
    # A smaller piece is still in a CPU's cache when its turn ends.
    UNCACHED_PIECE = 2 << 20
    # The calling thread looks for Ctrl-C after this many pieces.
    PIECES_BETWEEN_SIGNALS = 16

LANE_BYTES = 2 * BUFFER
MAX_LANES = LANES


cdef struct Seat:
    char* buffers
    void* events[2]
    size_t turns
    # The first call that failed.
    const char* call
    int status


cdef struct Job:
    Runs host
    address_t device
    size_t nbytes, piece, next
    bint upload, streaming
    void* context
    void* stream
    Seat seats[LANES]


@cython.final
cdef class Lane:
    """Two pinned buffers, each with the event of its last transfer."""

    cdef Seat seat
    cdef tuple owners

    def __cinit__(self, HostMemory memory not None, Owned first not None, Owned second not None):
        self.owners = memory, first, second
        self.seat.buffers = <char*>as_pointer(memory.record.ptr)
        self.seat.events[0], self.seat.events[1] = first.pointer, second.pointer


cdef inline bint failed(Job* job, Seat* seat, const char* call, int status) noexcept nogil:
    if status and not seat.status:
        seat.call, seat.status = call, status
        store(&job.next, job.nbytes)
    return status != 0


cdef inline char* buffer_of(Job* job, Seat* seat, size_t turn) noexcept nogil:
    return seat.buffers + (turn & 1) * job.piece


cdef inline size_t length_at(Job* job, size_t offset) noexcept nogil:
    return min(job.piece, job.nbytes - offset)


cdef bint send(Job* job, Seat* seat, size_t offset) noexcept nogil:
    """Queue the transfer between the device and the buffer whose turn it is."""
    cdef address_t buffer = <uintptr_t>buffer_of(job, seat, seat.turns), device = job.device + offset
    cdef void* event = seat.events[seat.turns & 1]
    cdef int status = driver.cuMemcpyAsync(
        device if job.upload else buffer, buffer if job.upload else device, length_at(job, offset), job.stream
    )
    seat.turns += 1
    if failed(job, seat, "cuMemcpyAsync", status):
        return False
    return not failed(job, seat, "cuEventRecord", driver.cuEventRecord(event, job.stream))


cdef inline bint await_buffer(Job* job, Seat* seat, size_t turn) noexcept nogil:
    return not failed(job, seat, "cuEventSynchronize", driver.cuEventSynchronize(seat.events[turn & 1]))


# These two move at most `pieces`, and return whether any may be left.

cdef bint upload_pieces(Job* job, Seat* seat, size_t pieces) noexcept nogil:
    cdef size_t offset
    while pieces:
        pieces -= 1
        offset = fetch_add(&job.next, job.piece)
        if offset >= job.nbytes or (seat.turns >= 2 and not await_buffer(job, seat, seat.turns)):
            return False
        pack(&job.host, offset, buffer_of(job, seat, seat.turns), length_at(job, offset), job.streaming)
        if not send(job, seat, offset):
            return False
    return True


cdef bint download_pieces(Job* job, Seat* seat, size_t pieces) noexcept nogil:
    cdef size_t turn, following, offset = fetch_add(&job.next, job.piece)
    if offset >= job.nbytes or not send(job, seat, offset):
        return False
    while offset < job.nbytes:
        pieces -= 1
        turn = seat.turns - 1
        following = fetch_add(&job.next, job.piece) if pieces else job.nbytes
        if (following < job.nbytes and not send(job, seat, following)) or not await_buffer(job, seat, turn):
            return False
        unpack(&job.host, offset, buffer_of(job, seat, turn), length_at(job, offset), job.streaming)
        offset = following
    return pieces == 0


cdef inline bint move_pieces(Job* job, Seat* seat, size_t pieces) noexcept nogil:
    return upload_pieces(job, seat, pieces) if job.upload else download_pieces(job, seat, pieces)


cdef inline bint relax(Job* job, Seat* seat, int* mode) noexcept nogil:
    """In any other mode, waiting for a buffer would end a capture that another thread has begun in global mode."""
    return not failed(job, seat, "cuThreadExchangeStreamCaptureMode", driver.cuThreadExchangeStreamCaptureMode(mode))


cdef void assist(void* given, int index) noexcept nogil:
    cdef Job* job = <Job*>given
    cdef Seat* seat = &job.seats[index]
    cdef void* popped
    cdef int mode = RELAXED_CAPTURE
    if relax(job, seat, &mode) and not failed(job, seat, "cuCtxPushCurrent", driver.cuCtxPushCurrent(job.context)):
        move_pieces(job, seat, SIZE_MAX)
        failed(job, seat, "cuCtxPopCurrent", driver.cuCtxPopCurrent(&popped))


cdef int lead(Job* job, Crew crew, int lanes) except -1:
    """Do the job. However this ends, no thread and no transfer is left at work."""
    cdef bint more = True
    cdef int mode = RELAXED_CAPTURE
    if not relax(job, &job.seats[0], &mode):
        return 0
    try:
        with nogil:
            crew.start(assist, job, lanes - 1)
            more = move_pieces(job, &job.seats[0], PIECES_BETWEEN_SIGNALS)
        while more:
            PyErr_CheckSignals()
            with nogil:
                more = move_pieces(job, &job.seats[0], PIECES_BETWEEN_SIGNALS)
    finally:
        with nogil:
            store(&job.next, job.nbytes)
            crew.finish()
            failed(job, &job.seats[0], "cuStreamSynchronize", driver.cuStreamSynchronize(job.stream))
            relax(job, &job.seats[0], &mode)
    return 0


cdef class StagerCore:
    """One context's staged copies. `_provide(count)` sets `_timeline`, and adds to `_lanes` as far as it can."""

    def __cinit__(self):
        self.crew = Crew()
        self._lanes = ()
        self._threads = 1

    cdef bint copy(self, ArrayCore array, Py_buffer* host, bint upload) except -1:
        """Copy between a contiguous array and the host, to the end. False if no buffers can be had."""
        cdef Job job
        cdef Py_ssize_t nbytes = host.len
        cdef int i, count = <int>max(1, min(self._threads, nbytes // SMALLEST_PIECE))
        if len(self._lanes) < count:
            self._provide(count)
        # A reference of our own, since trimming drops the lanes.
        cdef tuple lanes = self._lanes
        count = min(count, len(lanes))
        if not count:
            return False
        cdef Timeline timeline = self._timeline
        find_runs(&job.host, host)
        job.device, job.nbytes, job.next, job.upload = array.ptr, nbytes, 0, upload
        job.piece = min(<Py_ssize_t>BUFFER, max(1, nbytes // (PIECES * SMALLEST_PIECE)) * SMALLEST_PIECE)
        # The GPU is slow to read what a cache holds, and only a large download is too large for the caches.
        job.streaming = upload == (job.piece < <size_t>UNCACHED_PIECE)
        job.context, job.stream = timeline.context, timeline.stream
        for i in range(count):
            job.seats[i] = (<Lane?>lanes[i]).seat

        # The stream's lock gives the lanes to one copy at a time, and makes that copy one operation.
        cdef Use use = Use(<PyObject*>array._record, upload)
        cdef int pushed = begin(timeline, &use, 1)
        cdef unsigned long long ticket = timeline.issued
        # So that a signal handler that needs this lock gets an error, not a deadlock.
        timeline.holder = PyThread_get_thread_ident()
        try:
            lead(&job, self.crew, count)
        finally:
            end(timeline, pushed)
        for i in range(count):
            check(job.seats[i].call, job.seats[i].status)
        timeline.advance(ticket)
        return True
