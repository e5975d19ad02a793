"""Flat copies and memsets, ordered like any other operation."""

from cpython.object cimport PyObject

from cudrv._hot.native cimport address_t, check, driver
from cudrv._hot.order cimport Record, Timeline, Use, begin, end


def copy(Timeline timeline not None, address_t target, Record written, address_t source, Record read, size_t nbytes):
    """Enqueue a copy between any two kinds of memory. An end that cudrv does not track has None for its record."""
    cdef Use uses[2]
    cdef int status, count = 0
    if read is not None:
        uses[count] = Use(<PyObject*>read, False)
        count += 1
    if written is not None:
        uses[count] = Use(<PyObject*>written, True)
        count += 1
    cdef int pushed = begin(timeline, uses, count)
    with nogil:
        status = driver.cuMemcpyAsync(target, source, nbytes, timeline.stream)
    end(timeline, pushed)
    check("cuMemcpyAsync", status)


def memset(Timeline timeline not None, address_t target, Record written not None, unsigned value, int width,
           size_t count):
    """Enqueue a fill of `count` words of 1, 2 or 4 bytes."""
    cdef Use use = Use(<PyObject*>written, True)
    cdef int status, pushed = begin(timeline, &use, 1)
    with nogil:
        if width == 1:
            status = driver.cuMemsetD8Async(target, <unsigned char>value, count, timeline.stream)
        elif width == 2:
            status = driver.cuMemsetD16Async(target, <unsigned short>value, count, timeline.stream)
        else:
            status = driver.cuMemsetD32Async(target, value, count, timeline.stream)
    end(timeline, pushed)
    check("cuMemsetD8Async" if width == 1 else "cuMemsetD16Async" if width == 2 else "cuMemsetD32Async", status)
