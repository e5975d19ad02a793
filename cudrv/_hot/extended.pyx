# cython: cdivision=True
"""The configuration of a launch in clusters, or a cooperative one."""

from libc.string cimport memset

import numpy

from cudrv._hot.geometry cimport blocks, check_grid, parse_any_dims

cdef enum:
    COOPERATIVE = 2
    CLUSTER_DIMENSION = 4
    # Far above any device's limit, and small enough to multiply.
    MOST_CLUSTER_EXTENT = 1024


cdef int configure(Extended* launch, object limits, dict known, Dims* grid, const Dims* block, Py_ssize_t shared,
                   PyObject* cluster, PyObject* cooperative, bint rounds_up) except -1:
    """Fill all of `launch` but its stream. `known` keeps the answers of `limits.most_blocks`."""
    if cooperative != NULL and not isinstance(<object>cooperative, (int, numpy.bool_)):
        raise TypeError(f"cooperative is True or False, got {<object>cooperative!r}")
    cdef bint together = cooperative != NULL and <object>cooperative
    cdef Dims size = Dims(1, 1, 1)
    shape = limits.cluster if cluster == NULL else <object>cluster
    if shape is not None:
        parse_any_dims("cluster", shape, 1, &size)
        if max(size.x, size.y, size.z) > MOST_CLUSTER_EXTENT:
            raise ValueError(f"{limits.title}: a cluster of {shape!r} passes the limit of any device")
        shape = size.x, size.y, size.z
    key = (block.x, block.y, block.z), shared, shape, together
    most = known.get(key, known)
    if most is known:
        most = known[key] = limits.most_blocks(*key)

    if rounds_up:
        grid[0] = Dims(whole(grid.x, size.x), whole(grid.y, size.y), whole(grid.z, size.z))
        check_grid(limits, grid)
    elif grid.x % size.x or grid.y % size.y or grid.z % size.z:
        raise ValueError(f"{limits.title}: a grid of {(grid.x, grid.y, grid.z)} is not whole clusters of {shape}")
    if most is not None and grid.x * grid.y * grid.z > <long long>most:
        raise ValueError(
            f"{limits.title}: a cooperative launch of {grid.x * grid.y * grid.z} blocks passes the limit of {most}, "
            f"which is what the device holds at a time of blocks of {block.x * block.y * block.z} threads"
        )

    memset(launch, 0, sizeof(Extended))
    store(launch.config.grid, grid)
    store(launch.config.block, block)
    launch.config.shared = <unsigned>shared
    launch.config.attributes = launch.attributes
    if together:
        add(launch, COOPERATIVE)[0] = 1
    # A device with no clusters can still run clusters of one.
    if cluster != NULL and (size.x * size.y * size.z > 1 or limits.needs_cluster):
        store(add(launch, CLUSTER_DIMENSION), &size)
    return 0


cdef inline long long whole(long long count, long long size) noexcept:
    return blocks(count, size) * size


cdef inline void store(unsigned* target, const Dims* dims) noexcept:
    target[0], target[1], target[2] = <unsigned>dims.x, <unsigned>dims.y, <unsigned>dims.z


cdef inline unsigned* add(Extended* launch, int kind) noexcept:
    cdef Attribute* attribute = &launch.attributes[launch.config.count]
    launch.config.count += 1
    attribute.kind = kind
    return attribute.values
