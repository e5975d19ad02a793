"""Finding all the blocks of some free lists, those in use too, so that a context can close."""

from cpython.object cimport PyObject

from cudrv.memory._block cimport Block
from cudrv.memory._free_lists cimport Allocation, FreeLists, origin_of
from cudrv.memory._regions cimport Region, own_regions

from cudrv.memory._free_lists import refuse_request


def arena_blocks(FreeLists lists not None):
    """List the blocks of an arena, free or not."""
    cdef list found = []
    cdef PyObject* block = NULL if lists.heap is None else <PyObject*>lists.heap.lowest
    while block != NULL:
        found.append(<Block>block)
        block = (<Block>block).above
    return found


def live_blocks(FreeLists lists not None):
    """List the blocks that have an owner."""
    if lists.heap is not None:
        return [each for each in arena_blocks(lists) if not each.cached]
    cdef list found = []
    cdef PyObject* block
    cdef Py_ssize_t i
    for i in range(own_regions.count):
        block = (<Region>own_regions.listings[i].region).log
        if type(<object>block) is Block and (<Block>block).keeper != NULL:
            if origin_of(<Allocation>(<Block>block).keeper) is lists:
                found.append(<Block>block)
    return found


def abandon(FreeLists lists not None):
    """Refuse all later requests, and return every block that came from the source, for the caller to release."""
    cdef Block block
    cdef list blocks = live_blocks(lists)
    lists.refill, lists.recycler, lists.frozen, lists.context_may_be_lost = refuse_request, None, True, True
    if lists.heap is not None:
        while blocks:
            lists.heap.free(blocks.pop())
        lists.close_arena()
    blocks += lists.cached_blocks()
    for block in blocks:
        lists.withdraw(block)
        block.region = None
    lists.reserved = lists.cached = 0
    return blocks
