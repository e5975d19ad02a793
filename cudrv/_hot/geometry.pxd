from cpython.object cimport PyObject

from cudrv._hot.peek cimport likely, small_int

# The same on every GPU that NVRTC 12 and later compile for.
cdef enum:
    WARP = 32
    MAX_BLOCK_Z = 64
    MAX_GRID_X = 0x7fffffff
    MAX_GRID_YZ = 65535


cdef struct Dims:
    long long x, y, z


cdef int parse_any_dims(str keyword, object value, long long least, Dims* dims) except -1
cdef void spread_block(const Dims* threads, long long size, Dims* block) noexcept
cdef int refuse_size(str title, const Dims* grid, const Dims* block, long long max_threads) except -1


cdef inline int parse_dims(str keyword, PyObject* value, long long least, Dims* dims) except -1:
    if likely(small_int(value, &dims.x) and dims.x >= least):
        dims.y = dims.z = 1
        return 0
    return parse_any_dims(keyword, <object>value, least, dims)


cdef inline void shape_block(const Dims* threads, long long size, Dims* block) noexcept:
    """Lay a block of at most `size` threads over the axes of `threads`."""
    if threads.y == 1 and threads.z == 1:
        block.x = size if threads.x >= size else min(size, max(WARP, (threads.x + WARP - 1) & -WARP))
        block.y = block.z = 1
    else:
        spread_block(threads, size, block)


cdef inline long long blocks(unsigned long long threads, unsigned long long block) noexcept:
    # Most axes need no division, which is slow.
    return threads > 0 if threads <= block else (threads - 1) // block + 1


cdef inline void cover(const Dims* threads, const Dims* block, Dims* grid) noexcept:
    grid[0] = Dims(blocks(threads.x, block.x), blocks(threads.y, block.y), blocks(threads.z, block.z))


cdef inline bint block_fits(const Dims* block, long long max_threads) noexcept:
    # Each axis first, so that the product cannot overflow.
    if block.x > max_threads or block.y > max_threads or block.z > MAX_BLOCK_Z:
        return False
    return block.x * block.y * block.z <= max_threads


cdef inline bint grid_fits(const Dims* grid) noexcept:
    return grid.x <= MAX_GRID_X and grid.y <= MAX_GRID_YZ and grid.z <= MAX_GRID_YZ
