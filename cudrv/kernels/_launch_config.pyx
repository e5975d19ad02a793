# cython: cdivision=True
"""A launch's grid and block, from its keywords, and the `CUlaunchConfig` of a launch with attributes."""

from cpython.number cimport PyIndex_Check
from libc.string cimport memset

import numpy

cdef extern from "Python.h":
    Py_ssize_t clipped_index "PyNumber_AsSsize_t"(object number, void* overflow_error) except? -1


cdef enum:
    # CUlaunchAttributeID.
    COOPERATIVE = 2
    CLUSTER_DIMENSION = 4
    PROGRAMMATIC_STREAM_SERIALIZATION = 6
    # Far above any device's limit, and small enough to multiply.
    MOST_CLUSTER_EXTENT = 1024


cdef inline long long parse_extent(str keyword, object extent, object value, long long least) except -1:
    if type(extent) is not int and not PyIndex_Check(extent):
        raise TypeError(f"{keyword} takes an integer or a tuple of up to three, got {value!r}")
    # Huge values are clipped here and refused by their limits.
    cdef long long number = clipped_index(extent, NULL)
    if number < least:
        raise ValueError(f"{keyword} must be at least {least} on each axis, got {value!r}")
    return number


cdef int parse_any_dims(str keyword, object value, long long least, Dims* dims) except -1:
    cdef tuple extents
    dims.y = dims.z = 1
    if type(value) is int or not isinstance(value, (tuple, list)):
        dims.x = parse_extent(keyword, value, value, least)
        return 0
    extents = tuple(value)
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"{keyword} takes one to three axes, got {value!r}")
    dims.x = parse_extent(keyword, extents[0], value, least)
    if len(extents) > 1:
        dims.y = parse_extent(keyword, extents[1], value, least)
    if len(extents) > 2:
        dims.z = parse_extent(keyword, extents[2], value, least)
    return 0


cdef inline long long power_of_two(long long wanted, long long most) noexcept:
    """Return the first power of two that reaches `wanted`, or the last within `most` if that is less."""
    cdef long long power = 1
    while power < wanted and 2 * power <= most:
        power *= 2
    return power


cdef void spread_block(const Dims* threads, long long size, Dims* block) noexcept:
    # A warp's width along x keeps memory accesses together; x then takes what the other axes leave.
    block.x = power_of_two(threads.x, min(size, WARP))
    block.y = power_of_two(threads.y, size // block.x)
    block.z = power_of_two(threads.z, min(size // (block.x * block.y), MAX_BLOCK_Z))
    block.x = power_of_two(threads.x, size // (block.y * block.z))


cdef int check_grid(object occupancy, const Dims* grid) except -1:
    if grid.x > MAX_GRID_X or grid.y > MAX_GRID_YZ or grid.z > MAX_GRID_YZ:
        raise ValueError(
            f"{occupancy.display_name}: a grid of {(grid.x, grid.y, grid.z)} blocks passes the limit of "
            f"({MAX_GRID_X}, {MAX_GRID_YZ}, {MAX_GRID_YZ})"
        )
    return 0


cdef inline int parse_dims(str keyword, PyObject* value, long long least, Dims* dims) except -1:
    if likely(small_int(value, &dims.x) and dims.x >= least):
        dims.y = dims.z = 1
        return 0
    return parse_any_dims(keyword, <object>value, least, dims)


cdef inline void shape_block(const Dims* threads, long long size, Dims* block) noexcept:
    """Lay a block of at most `size` threads over the axes of `threads`."""
    if threads.y == 1 and threads.z == 1:
        block.x = row_size(threads.x, size)
        block.y = block.z = 1
    else:
        spread_block(threads, size, block)


cdef inline void cover(const Dims* threads, const Dims* block, Dims* grid) noexcept:
    grid[0] = Dims(blocks(threads.x, block.x), blocks(threads.y, block.y), blocks(threads.z, block.z))


cdef inline bint block_fits(const Dims* block, long long max_threads) noexcept:
    # Each axis first, so that the product cannot overflow.
    if block.x > max_threads or block.y > max_threads or block.z > MAX_BLOCK_Z:
        return False
    return block.x * block.y * block.z <= max_threads


cdef bint choose_any(object occupancy, PyObject* threads, PyObject* grid_given, PyObject* block_given,
                     long long best_size, long long max_threads, Dims* grid, Dims* block) except -1:
    cdef Dims wanted
    if block_given != NULL:
        parse_dims("block", block_given, 1, block)
    if threads != NULL and grid_given == NULL:
        parse_dims("threads", threads, 0, &wanted)
        if block_given == NULL:
            shape_block(&wanted, best_size, block)
        cover(&wanted, block, grid)
    elif threads == NULL and grid_given != NULL and block_given != NULL:
        parse_dims("grid", grid_given, 0, grid)
    else:
        raise TypeError(
            f"{occupancy.display_name}: give either threads= (with block=, if you wish) or both grid= and block="
        )
    if not block_fits(block, max_threads):
        raise ValueError(
            f"{occupancy.display_name}: a block of {(block.x, block.y, block.z)} passes this kernel's limit of "
            f"{max_threads} threads, at most {MAX_BLOCK_Z} of them along z{occupancy.why_few_threads()}"
        )
    check_grid(occupancy, grid)
    return grid.x != 0 and grid.y != 0 and grid.z != 0


cdef int configure_extended(ExtendedLaunch* launch, object occupancy, dict known, Dims* grid, const Dims* block,
                            Py_ssize_t shared, PyObject* cluster, PyObject* cooperative, PyObject* overlap,
                            bint rounds_up) except -1:
    """Fill all of `launch` but its stream. `known` caches the results of `occupancy.most_blocks`."""
    cdef bint together = parse_flag("cooperative", cooperative), overlaps = parse_flag("overlap", overlap)
    if overlaps and not occupancy.waits_for_previous_grid:
        raise ValueError(
            f"{occupancy.display_name}: with overlap=True it would race with the previous kernel, since cudrv sees no "
            "cudaGridDependencySynchronize() in it. That needs compute capability 9.0, and a source or PTX"
        )
    cdef Dims size = Dims(1, 1, 1)
    shape = occupancy.cluster if cluster == NULL else <object>cluster
    if shape is not None:
        parse_any_dims("cluster", shape, 1, &size)
        if max(size.x, size.y, size.z) > MOST_CLUSTER_EXTENT:
            raise ValueError(f"{occupancy.display_name}: a cluster of {shape!r} passes the limit of any device")
        shape = size.x, size.y, size.z
    key = (block.x, block.y, block.z), shared, shape, together
    most = known.get(key, known)
    if most is known:
        most = known[key] = occupancy.most_blocks(*key)

    if rounds_up:
        grid[0] = Dims(round_up(grid.x, size.x), round_up(grid.y, size.y), round_up(grid.z, size.z))
        check_grid(occupancy, grid)
    elif grid.x % size.x or grid.y % size.y or grid.z % size.z:
        raise ValueError(
            f"{occupancy.display_name}: a grid of {(grid.x, grid.y, grid.z)} is not whole clusters of {shape}"
        )
    if most is not None and grid.x * grid.y * grid.z > <long long>most:
        raise ValueError(
            f"{occupancy.display_name}: a cooperative launch of {grid.x * grid.y * grid.z} blocks passes the limit of "
            f"{most}, which is what the device holds at a time of blocks of {block.x * block.y * block.z} threads"
        )

    memset(launch, 0, sizeof(ExtendedLaunch))
    store_dims(launch.config.grid, grid)
    store_dims(launch.config.block, block)
    launch.config.shared = <unsigned>shared
    launch.config.attributes = launch.attributes
    if together:
        add_attribute(launch, COOPERATIVE)[0] = 1
    if overlaps:
        add_attribute(launch, PROGRAMMATIC_STREAM_SERIALIZATION)[0] = 1
    # A device with no clusters can still run clusters of one.
    if cluster != NULL and (size.x * size.y * size.z > 1 or occupancy.needs_cluster):
        store_dims(add_attribute(launch, CLUSTER_DIMENSION), &size)
    return 0


cdef bint parse_flag(str keyword, PyObject* value) except -1:
    if value != NULL and not isinstance(<object>value, (int, numpy.bool_)):
        raise TypeError(f"{keyword} is True or False, got {<object>value!r}")
    return value != NULL and <object>value


cdef inline long long round_up(long long count, long long size) noexcept:
    return blocks(count, size) * size


cdef inline void store_dims(unsigned* target, const Dims* dims) noexcept:
    target[0], target[1], target[2] = <unsigned>dims.x, <unsigned>dims.y, <unsigned>dims.z


cdef inline unsigned* add_attribute(ExtendedLaunch* launch, int kind) noexcept:
    cdef Attribute* attribute = &launch.attributes[launch.config.count]
    launch.config.count += 1
    attribute.kind = kind
    return attribute.values
