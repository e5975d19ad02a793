"""Turning cached blocks into blocks of another size, with `cuMemFreeAsync` and `cuMemAllocFromPoolAsync`.

The driver gives freed memory out at once only on the stream that freed it. For any other stream it grows the pool until
the free has run. So all these calls go on one stream, which waits on the GPU for each block's last work. The host never
waits.
"""

cimport cython
from cpython.object cimport PyObject

from cudrv.bindings._driver_table cimport address_t, as_pointer, check, driver, relax_capture_mode, restore_capture_mode
from cudrv.memory._regions cimport publish
from cudrv.ordering._operation cimport Use, begin_bookkeeping, end

cdef enum:
    OUT_OF_MEMORY = 2


@cython.final
@cython.no_gc
cdef class Recycler:
    def __cinit__(self, pool, Py_ssize_t device_bytes, Timeline timeline not None):
        self.pool = as_pointer(pool)
        self.device_bytes = device_bytes
        self.timeline = timeline

    cdef bint may_be_busy(self) noexcept:
        return self.timeline.issued > self.timeline.completed

    cdef int free(self, Block block) except -1:
        """Free a block after its last work. Even after an error, it is gone if it has no `region`."""
        cdef Timeline timeline = self.timeline
        cdef Use use = Use(<PyObject*>block, True)
        cdef int status, mode, pushed = begin_bookkeeping(timeline, &use, 1)
        with nogil:
            status = relax_capture_mode(&mode)
            if not status:
                status = driver.cuMemFreeAsync(block.ptr, timeline.stream)
                restore_capture_mode(mode)
        if not status:
            block.region = None
        end(timeline, pushed)
        return check("cuMemFreeAsync", status)

    cdef int allocate(self, Block block) except -1:
        """Give a new block memory and a `region`, unless the device is full. Its first use will follow the frees."""
        cdef Timeline timeline = self.timeline
        cdef address_t ptr = 0
        cdef Use use = Use(<PyObject*>block, True)
        cdef int status, mode, pushed = begin_bookkeeping(timeline, &use, 1)
        with nogil:
            status = relax_capture_mode(&mode)
            if not status:
                status = driver.cuMemAllocFromPoolAsync(&ptr, block.size, self.pool, timeline.stream)
                restore_capture_mode(mode)
        try:
            end(timeline, pushed)
        finally:
            if not status:
                block.ptr, block.region = ptr, publish(block, timeline.context, ptr, block.size)
        return 0 if status == OUT_OF_MEMORY else check("cuMemAllocFromPoolAsync", status)
