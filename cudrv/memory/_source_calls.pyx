"""The driver's calls that give a block its memory and take that back. Each sets `block.ptr`, which is 0 with none.

Python would raise a Ctrl-C that came during such a call as soon as it returned, before the address could be stored.
"""

from libc.stdint cimport uintptr_t

from cudrv.bindings._driver_table cimport address_t, as_pointer, check, driver
from cudrv.memory._block cimport Block
from cudrv.ordering._timeline cimport Timeline

cdef enum:
    PORTABLE_AND_MAPPED = 1 | 2


cdef int store(Block block, address_t ptr, const char* call, int status) except -1:
    check(call, status)
    block.ptr = ptr
    return 0


def allocate_plain(Block block not None):
    cdef address_t ptr = 0
    with nogil:
        status = driver.cuMemAlloc(&ptr, block.size)
    store(block, ptr, "cuMemAlloc", status)


def free_plain(Block block not None):
    with nogil:
        status = driver.cuMemFree(block.ptr)
    store(block, 0, "cuMemFree", status)


def allocate_pinned(Block block not None):
    cdef void* ptr = NULL
    with nogil:
        status = driver.cuMemHostAlloc(&ptr, block.size, PORTABLE_AND_MAPPED)
    store(block, <uintptr_t>ptr, "cuMemHostAlloc", status)


def free_pinned(Block block not None):
    with nogil:
        status = driver.cuMemFreeHost(<void*><uintptr_t>block.ptr)
    store(block, 0, "cuMemFreeHost", status)


def allocate_pooled(Block block not None, pool, Timeline timeline not None):
    """Allocate on a stream and wait for that, so that any stream may use the block."""
    cdef address_t ptr = 0
    cdef void* handle = as_pointer(pool)
    with nogil:
        status = driver.cuMemAllocFromPoolAsync(&ptr, block.size, handle, timeline.stream)
    store(block, ptr, "cuMemAllocFromPoolAsync", status)
    try:
        timeline.sync_or_query(True)
    except BaseException:
        free_pooled(block, timeline)
        raise


cpdef int free_pooled(Block block, Timeline timeline) except -1:
    with nogil:
        status = driver.cuMemFreeAsync(block.ptr, timeline.stream)
    return store(block, 0, "cuMemFreeAsync", status)
