from cpython.object cimport PyObject

from cudrv.bindings._cpython cimport likely, small_int

# The same on every GPU that NVRTC 12 and later compile for.
cdef enum:
    WARP = 32
    MAX_BLOCK_Z = 64
    MAX_GRID_X = 0x7fffffff
    MAX_GRID_YZ = 65535


cdef struct Dims:
    long long x, y, z


# CUlaunchAttribute and CUlaunchConfig.
cdef struct Attribute:
    int kind
    int padding
    unsigned values[16]


cdef struct Config:
    unsigned grid[3]
    unsigned block[3]
    unsigned shared
    void* stream
    Attribute* attributes
    unsigned count


cdef struct ExtendedLaunch:
    Config config
    Attribute attributes[3]


cdef int parse_any_dims(str keyword, object value, long long least, Dims* dims) except -1
cdef int check_grid(object occupancy, const Dims* grid) except -1
cdef bint choose_any(object occupancy, PyObject* threads, PyObject* grid_given, PyObject* block_given,
                     long long best_size, long long max_threads, Dims* grid, Dims* block) except -1
cdef int configure_extended(ExtendedLaunch* launch, object occupancy, dict known, Dims* grid, const Dims* block,
                            Py_ssize_t shared, PyObject* cluster, PyObject* cooperative, PyObject* overlap,
                            bint rounds_up) except -1


cdef inline long long row_size(long long threads, long long size) noexcept:
    """Return the block size for a 1-d launch of `threads`: whole warps, and at most `size`."""
    return size if threads >= size else min(size, max(WARP, (threads + WARP - 1) & -WARP))


cdef inline long long blocks(unsigned long long threads, unsigned long long block) noexcept:
    # Most axes need no division, which is slow.
    return threads > 0 if threads <= block else (threads - 1) // block + 1


cdef inline bint choose_geometry(PyObject* occupancy, PyObject* threads, PyObject* grid_given, PyObject* block_given,
                                 long long best_size, long long max_threads, Dims* grid, Dims* block) except -1:
    """Set `grid` and `block` from a launch's keywords, which are NULL if not given. Return False for an empty grid."""
    cdef long long count
    grid.y = grid.z = block.y = block.z = 1
    # A small int is below every limit on a grid.
    if block_given == NULL:
        if likely(threads != NULL and grid_given == NULL and small_int(threads, &count) and count > 0):
            block.x = row_size(count, best_size)
            grid.x = blocks(count, block.x)
            return True
    elif small_int(block_given, &block.x) and 0 < block.x <= max_threads:
        if threads == NULL and grid_given != NULL and small_int(grid_given, &grid.x) and grid.x > 0:
            return True
        if threads != NULL and grid_given == NULL and small_int(threads, &count) and count > 0:
            grid.x = blocks(count, block.x)
            return True
    return choose_any(<object>occupancy, threads, grid_given, block_given, best_size, max_threads, grid, block)
