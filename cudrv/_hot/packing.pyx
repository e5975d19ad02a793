# cython: cdivision=True
"""Moving any range of a strided host array's bytes, in C order, to or from a packed buffer."""

from libc.string cimport memcpy

cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>
    #ifdef __SSE2__
    #include <emmintrin.h>
    static void cudrv_stream(char* target, const char* source, size_t nbytes) {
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
    #define cudrv_stream memcpy
    #endif
    """
    # A memcpy of at least 64 bytes, with stores that do not first read the target into the cache.
    void stream "cudrv_stream"(char* target, const char* source, size_t nbytes) noexcept nogil

cdef enum:
    SHORTEST_STREAM = 16 << 10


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
                    size_t count, bint streaming) noexcept nogil:
    cdef Py_ssize_t i
    if streaming and length >= SHORTEST_STREAM:
        for i in range(<Py_ssize_t>count):
            stream(target + i * target_step, source + i * source_step, length)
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


cdef void move(const Runs* runs, size_t offset, char* packed, size_t nbytes, bint packs, bint streaming) noexcept nogil:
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
        if packs:
            copy_runs(packed, length, place, step, length, count, streaming)
        else:
            copy_runs(place, step, packed, length, length, count, streaming)
        offset += length * count
        packed += length * count
        nbytes -= length * count


cdef void pack(const Runs* runs, size_t offset, char* packed, size_t nbytes, bint streaming) noexcept nogil:
    move(runs, offset, packed, nbytes, True, streaming)


cdef void unpack(const Runs* runs, size_t offset, char* packed, size_t nbytes, bint streaming) noexcept nogil:
    move(runs, offset, packed, nbytes, False, streaming)
