from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from cudrv._hot.order cimport CAPTURED
from cudrv._hot.peek cimport likely
from cudrv._hot.timeline cimport Timeline

cdef enum:
    LENGTH = 16

# Launches of one thing on one stream, with none between them.
cdef struct Run:
    PyObject* title
    void* stream
    unsigned long long count

cdef struct History:
    Run newest
    bint debug
    unsigned long long runs
    Run older[LENGTH]

cdef History history

cdef int note_slowly(Timeline timeline, str title, int state) except -1


cdef inline int note_launch(Timeline timeline, str title, int state) except -1:
    """Remember work that the driver has accepted, and with `debug` wait for it. `state` is that of `begin`."""
    if likely(not state & CAPTURED and not history.debug):
        if history.newest.title == <PyObject*>title and history.newest.stream == timeline.stream:
            history.newest.count += 1
        else:
            start_run(timeline, title)
        return 0
    return note_slowly(timeline, title, state)


cdef inline void start_run(Timeline timeline, str title) noexcept:
    cdef Run* oldest = &history.older[history.runs & (LENGTH - 1)]
    Py_INCREF(title)
    Py_XDECREF(oldest.title)
    oldest[0] = history.newest
    history.newest = Run(<PyObject*>title, timeline.stream, 1)
    history.runs += 1
