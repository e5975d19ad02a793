cdef struct Dims:
    long long x, y, z


cdef int parse_dims(str keyword, object value, long long least, Dims* dims) except -1
cdef void shape_block(const Dims* threads, long long size, Dims* block) noexcept
cdef void cover(const Dims* threads, const Dims* block, Dims* grid) noexcept
cdef int check_limits(str title, const Dims* grid, const Dims* block, long long max_threads) except -1
