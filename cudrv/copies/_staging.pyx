# cython: cdivision=True
"""Large copies of pageable memory, staged in pieces through pinned buffers.

One thread's memcpy is several times slower than the bus, so several threads share the pieces. Each has a lane of two
pinned buffers, and fills or empties one while the GPU transfers the other. A strided host array is gathered into the
buffers, or scattered from them, on the way.

A download that fits in one buffer is one transfer, which takes about as long as the threads need to wake. They then
empty that buffer together.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport SIZE_MAX, uintptr_t
from libc.string cimport memcpy

from cudrv.bindings._driver_table cimport RELAXED_CAPTURE, OwnedHandle, address_t, as_pointer, check, driver
from cudrv.bindings._thread_pool cimport ThreadPool
from cudrv.memory._host_memory cimport HostMemory
from cudrv.ordering._operation cimport Use, begin, end
from cudrv.ordering._profiling cimport is_profiling, recorder

cdef extern from *:
    """
    #define cudrv_fetch_add(place, amount) __atomic_fetch_add(place, amount, __ATOMIC_RELAXED)
    #define cudrv_store(place, value) __atomic_store_n(place, value, __ATOMIC_RELAXED)
    """
    size_t fetch_add "cudrv_fetch_add"(size_t* place, size_t amount) noexcept nogil
    void store "cudrv_store"(size_t* place, size_t value) noexcept nogil

cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>
    #ifdef __SSE2__
    #include <emmintrin.h>
    static void cudrv_copy_nontemporal(char* target, const char* source, size_t nbytes) {
        size_t done = -(uintptr_t)target & 63;
        memcpy(target, source, done);
        for (; done + 64 <= nbytes; done += 64) {
            const __m128i* from = (const __m128i*)(source + done);
            __m128i* to = (__m128i*)(target + done);
            __m128i a = _mm_loadu_si128(from), b = _mm_loadu_si128(from + 1);
            __m128i c = _mm_loadu_si128(from + 2), d = _mm_loadu_si128(from + 3);
            __builtin_prefetch(source + done + 2048, 0, 2);
            _mm_stream_si128(to, a), _mm_stream_si128(to + 1, b);
            _mm_stream_si128(to + 2, c), _mm_stream_si128(to + 3, d);
        }
        memcpy(target + done, source + done, nbytes - done);
        _mm_sfence();
    }
    #else
    #define cudrv_copy_nontemporal memcpy
    #endif
    """
    # A memcpy of at least 64 bytes, with stores that do not first read the target into the cache.
    void copy_nontemporal "cudrv_copy_nontemporal"(char* target, const char* source, size_t nbytes) noexcept nogil

cdef enum:
    LANES = 32
    MAX_HOST_DIMS = 64
    BUFFER = 4 << 20
    SMALLEST_PIECE = 256 << 10
    PIECES = 16
    # Taking a piece of a buffer that has arrived whole costs no driver call, so it can be small.
    SHARED_PIECE = 32 << 10
    # A smaller piece is still in the CPU's cache when the thread has finished copying it.
    UNCACHED_PIECE = 2 << 20
    # The calling thread looks for Ctrl-C after this many pieces.
    PIECES_BETWEEN_SIGNALS = 16
    # Shorter runs are copied with ordinary stores.
    SHORTEST_NONTEMPORAL = 16 << 10

LANE_BYTES = 2 * BUFFER
MAX_LANES = LANES
# Their threads never end, so contexts share them: a host may make and destroy many.
cdef list idle_pools = []


# A host array as runs of adjacent bytes. Its axes step from run to run, innermost first.
cdef struct Runs:
    char* base
    size_t length
    int rank
    size_t extents[MAX_HOST_DIMS]
    Py_ssize_t strides[MAX_HOST_DIMS]


cdef struct Worker:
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
    bint upload, nontemporal
    # Whether it is a download that arrives whole in the first lane's first buffer.
    bint whole
    void* context
    void* stream
    Worker workers[LANES]


@cython.final
cdef class Lane:
    """Two pinned buffers, each with the event of its last transfer."""

    cdef Worker worker
    cdef tuple owners

    def __cinit__(self, HostMemory memory not None, OwnedHandle first not None, OwnedHandle second not None):
        self.owners = memory, first, second
        self.worker.buffers = <char*>as_pointer(memory.accesses.ptr)
        self.worker.events[0], self.worker.events[1] = first.pointer, second.pointer


cdef inline bint failed(Job* job, Worker* worker, const char* call, int status) noexcept nogil:
    if status and not worker.status:
        worker.call, worker.status = call, status
        store(&job.next, job.nbytes)
    return status != 0


cdef inline char* buffer_of(Job* job, Worker* worker, size_t turn) noexcept nogil:
    return worker.buffers + (turn & 1) * job.piece


cdef inline size_t length_at(Job* job, size_t offset) noexcept nogil:
    return min(job.piece, job.nbytes - offset)


cdef bint queue_transfer(Job* job, Worker* worker, size_t offset, size_t nbytes) noexcept nogil:
    """Queue the transfer between the device and the worker's next buffer."""
    cdef address_t buffer = <uintptr_t>buffer_of(job, worker, worker.turns), device = job.device + offset
    cdef void* event = worker.events[worker.turns & 1]
    cdef int status = driver.cuMemcpyAsync(
        device if job.upload else buffer, buffer if job.upload else device, nbytes, job.stream
    )
    worker.turns += 1
    if failed(job, worker, "cuMemcpyAsync", status):
        return False
    return not failed(job, worker, "cuEventRecord", driver.cuEventRecord(event, job.stream))


cdef inline bint await_buffer(Job* job, Worker* worker, size_t turn) noexcept nogil:
    return not failed(job, worker, "cuEventSynchronize", driver.cuEventSynchronize(worker.events[turn & 1]))


# These two move at most `pieces`, and return whether any may be left.

cdef bint upload_pieces(Job* job, Worker* worker, size_t pieces) noexcept nogil:
    cdef size_t offset
    while pieces:
        pieces -= 1
        offset = fetch_add(&job.next, job.piece)
        if offset >= job.nbytes or (worker.turns >= 2 and not await_buffer(job, worker, worker.turns)):
            return False
        gather(&job.host, offset, buffer_of(job, worker, worker.turns), length_at(job, offset), job.nontemporal)
        if not queue_transfer(job, worker, offset, length_at(job, offset)):
            return False
    return True


cdef bint download_pieces(Job* job, Worker* worker, size_t pieces) noexcept nogil:
    cdef size_t turn, following, offset = fetch_add(&job.next, job.piece)
    if offset >= job.nbytes or not queue_transfer(job, worker, offset, length_at(job, offset)):
        return False
    while offset < job.nbytes:
        pieces -= 1
        turn = worker.turns - 1
        following = fetch_add(&job.next, job.piece) if pieces else job.nbytes
        if following < job.nbytes and not queue_transfer(job, worker, following, length_at(job, following)):
            return False
        if not await_buffer(job, worker, turn):
            return False
        scatter(&job.host, offset, buffer_of(job, worker, turn), length_at(job, offset), job.nontemporal)
        offset = following
    return pieces == 0


cdef void empty_shared_buffer(Job* job, Worker* worker) noexcept nogil:
    cdef size_t offset
    if failed(job, worker, "cuEventSynchronize", driver.cuEventSynchronize(job.workers[0].events[0])):
        return
    while (offset := fetch_add(&job.next, job.piece)) < job.nbytes:
        scatter(&job.host, offset, job.workers[0].buffers + offset, length_at(job, offset), job.nontemporal)


cdef inline bint move_pieces(Job* job, Worker* worker, size_t pieces) noexcept nogil:
    if job.whole:
        empty_shared_buffer(job, worker)
        return False
    return upload_pieces(job, worker, pieces) if job.upload else download_pieces(job, worker, pieces)


cdef inline bint exchange_capture_mode(Job* job, Worker* worker, int* mode) noexcept nogil:
    """Exchange the thread's capture mode with `mode`.

    Unless the mode is relaxed, waiting for a buffer would invalidate another thread's capture in global mode.
    """
    return not failed(job, worker, "cuThreadExchangeStreamCaptureMode", driver.cuThreadExchangeStreamCaptureMode(mode))


cdef void run_worker(void* given, int index) noexcept nogil:
    cdef Job* job = <Job*>given
    cdef Worker* worker = &job.workers[index]
    cdef void* popped
    cdef int mode = RELAXED_CAPTURE
    if not exchange_capture_mode(job, worker, &mode):
        return
    if not failed(job, worker, "cuCtxPushCurrent", driver.cuCtxPushCurrent(job.context)):
        move_pieces(job, worker, SIZE_MAX)
        failed(job, worker, "cuCtxPopCurrent", driver.cuCtxPopCurrent(&popped))


cdef int run_job(Job* job, ThreadPool pool, int lanes) except -1:
    """Run the job on this thread and `lanes - 1` others. Even after an error, all threads and transfers have stopped.
    """
    cdef bint more = True
    cdef int mode = RELAXED_CAPTURE
    if not exchange_capture_mode(job, &job.workers[0], &mode):
        return 0
    try:
        with nogil:
            if job.whole:
                queue_transfer(job, &job.workers[0], 0, job.nbytes)
            pool.start(run_worker, job, lanes - 1)
            more = move_pieces(job, &job.workers[0], PIECES_BETWEEN_SIGNALS)
        while more:
            PyErr_CheckSignals()
            with nogil:
                more = move_pieces(job, &job.workers[0], PIECES_BETWEEN_SIGNALS)
    finally:
        with nogil:
            store(&job.next, job.nbytes)
            pool.finish()
            failed(job, &job.workers[0], "cuStreamSynchronize", driver.cuStreamSynchronize(job.stream))
            exchange_capture_mode(job, &job.workers[0], &mode)
    return 0


cdef class StagerCore:
    """Runs one context's staged copies.

    The subclass's `_provide(count)` sets `_timeline`, and grows `_lanes` towards `count` as far as memory allows.
    """

    def __cinit__(self):
        self._lanes = ()
        self._threads = 1

    cdef bint copy(self, ArrayCore array, Py_buffer* host, bint upload) except -1:
        """Copy between a contiguous device array and the host, and wait. Return False if there are no staging buffers.
        """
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
        job.whole = not upload and nbytes <= BUFFER
        if job.whole:
            job.piece = SHARED_PIECE
        # Non-temporal stores serve small uploads, since the GPU is slow to read what a CPU's cache holds, and large
        # downloads, which would not fit in the caches.
        job.nontemporal = upload == (job.piece < <size_t>UNCACHED_PIECE)
        job.context, job.stream = timeline.context.pointer, timeline.stream
        for i in range(count):
            job.workers[i] = (<Lane?>lanes[i]).worker

        if is_profiling():
            recorder.describe("copy from host to device" if upload else "copy from device to host", nbytes, ())
        # The stream's lock gives the lanes to one copy at a time, and makes that copy one operation.
        cdef Use use = Use(<PyObject*>array._accesses, upload)
        cdef int pushed = begin(timeline, &use, 1)
        cdef unsigned long long ticket = timeline.issued
        # So that a signal handler that needs this lock gets an error, not a deadlock.
        timeline.holder = PyThread_get_thread_ident()
        cdef ThreadPool pool = None
        try:
            pool = idle_pools.pop() if idle_pools else ThreadPool()
            run_job(&job, pool, count)
        finally:
            if pool is not None:
                idle_pools.append(pool)
            end(timeline, pushed)
        for i in range(count):
            check(job.workers[i].call, job.workers[i].status)
        timeline.advance(ticket)
        return True


cdef void find_runs(Runs* runs, Py_buffer* view) noexcept:
    cdef int axis, last
    runs.base, runs.length, runs.rank = <char*>view.buf, view.itemsize, 0
    for axis in range(view.ndim - 1, -1, -1):
        last = runs.rank - 1
        if view.shape[axis] == 1:
            continue
        if runs.rank == 0 and view.strides[axis] == <Py_ssize_t>runs.length:
            runs.length *= view.shape[axis]
        elif runs.rank and view.strides[axis] == runs.strides[last] * <Py_ssize_t>runs.extents[last]:
            runs.extents[last] *= view.shape[axis]
        else:
            runs.extents[runs.rank], runs.strides[runs.rank] = view.shape[axis], view.strides[axis]
            runs.rank += 1


cdef inline void copy_each(char* target, Py_ssize_t target_step, const char* source, Py_ssize_t source_step,
                           size_t length, size_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>count):
        memcpy(target + i * target_step, source + i * source_step, length)


cdef void copy_runs(char* target, Py_ssize_t target_step, const char* source, Py_ssize_t source_step, size_t length,
                    size_t count, bint nontemporal) noexcept nogil:
    cdef Py_ssize_t i
    if nontemporal and length >= SHORTEST_NONTEMPORAL:
        for i in range(<Py_ssize_t>count):
            copy_nontemporal(target + i * target_step, source + i * source_step, length)
    # With a constant length, the compiler makes each memcpy one move.
    elif length == 1:
        copy_each(target, target_step, source, source_step, 1, count)
    elif length == 2:
        copy_each(target, target_step, source, source_step, 2, count)
    elif length == 4:
        copy_each(target, target_step, source, source_step, 4, count)
    elif length == 8:
        copy_each(target, target_step, source, source_step, 8, count)
    else:
        copy_each(target, target_step, source, source_step, length, count)


cdef void copy_range(const Runs* runs, size_t offset, char* packed, size_t nbytes, bint gathers,
                     bint nontemporal) noexcept nogil:
    """Copy bytes `offset` to `offset + nbytes` of the host array, in C order, to `packed` or from it."""
    cdef size_t index, within, length, count
    cdef Py_ssize_t step = runs.strides[0] if runs.rank else 0
    cdef char* place
    cdef int axis
    while nbytes:
        index, within = offset // runs.length, offset % runs.length
        length, count = min(runs.length - within, nbytes), 1
        if length == runs.length and runs.rank:
            count = min(nbytes // length, runs.extents[0] - index % runs.extents[0])
        place = runs.base + within
        for axis in range(runs.rank):
            place += <Py_ssize_t>(index % runs.extents[axis]) * runs.strides[axis]
            index //= runs.extents[axis]
        if gathers:
            copy_runs(packed, length, place, step, length, count, nontemporal)
        else:
            copy_runs(place, step, packed, length, length, count, nontemporal)
        offset += length * count
        packed += length * count
        nbytes -= length * count


cdef void gather(const Runs* runs, size_t offset, char* packed, size_t nbytes, bint nontemporal) noexcept nogil:
    copy_range(runs, offset, packed, nbytes, True, nontemporal)


cdef void scatter(const Runs* runs, size_t offset, char* packed, size_t nbytes, bint nontemporal) noexcept nogil:
    copy_range(runs, offset, packed, nbytes, False, nontemporal)
