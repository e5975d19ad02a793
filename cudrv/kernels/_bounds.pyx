"""The bytes that a kernel may reach through an array: those of the whole array or storage that it was cut from."""

import numpy

from cudrv.interop._foreign_array cimport library_of
from cudrv.memory._block cimport Block
from cudrv.memory._host_memory cimport HostMemory, pinned_memory_of
from cudrv.memory._regions cimport Region, own_regions


def bounds_of(array, address_t ptr):
    """Return the addresses at which the whole of an array starts and ends, or None if they are not known.

    It may be of any library. `ptr` is the address that a kernel is given for it.
    """
    cdef HostMemory memory
    cdef ArrayLibrary library
    if ptr == 0:
        return 0, 0
    if isinstance(array, ArrayCore):
        return ((<ArrayCore>array).whole_start, (<ArrayCore>array).whole_end) if (<ArrayCore>array).whole_end else None
    if isinstance(array, numpy.ndarray):
        memory = pinned_memory_of(array)
        return None if memory is None else (memory.start, memory.end)
    library = library_of(array)
    return None if library is None or library.storage_of is None else library.storage_of(array).bounds(ptr)


cdef Bounds whole_bounds(GivenArray* given) except *:
    found = bounds_of(<object>given.array, given.ptr)
    return Bounds(given.ptr, given.ptr + given.nbytes, False) if found is None else Bounds(found[0], found[1], True)


cdef list given_arrays(Packed* packed):
    """Return for each array its offset in the packed arguments, its address and size, and its `Bounds`' fields."""
    cdef list found = []
    cdef GivenArray* given
    cdef Bounds bounds
    cdef Py_ssize_t i
    for i in range(packed.array_count):
        given = &packed.arrays[i]
        bounds = whole_bounds(given)
        is_packed = packed.values <= given.target < <char*>packed.pointers
        offset = given.target - packed.values if is_packed else None
        found.append((offset, given.ptr, given.nbytes, bounds.start, bounds.end, bounds.is_whole))
    return found


def own_memory():
    """Return the start and end of each of cudrv's device blocks, arenas and fetched variables."""
    cdef list found = []
    cdef Py_ssize_t i = 0
    # Making a tuple can start a garbage collection, which drops regions.
    while i < own_regions.count:
        found.append((own_regions.listings[i].start, own_regions.listings[i].end))
        i += 1
    return found


def block_at(address_t address):
    """Return the start and end of cudrv's device block or fetched variable at an address, or None."""
    cdef Region region = own_regions.find(address, address + 1)
    if region is None:
        return None
    log = region.log_of(address, address + 1)
    if type(log) is Block:
        return (<Block>log).ptr, (<Block>log).ptr + (<Block>log).size
    return region.start, region.end
