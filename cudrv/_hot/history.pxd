from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from cudrv._hot.order cimport CAPTURED
from cudrv._hot.peek cimport unlikely
from cudrv._hot.timeline cimport Timeline

cdef enum:
    LENGTH = 32

cdef struct Launch:
    PyObject* title
    void* context
    void* stream

cdef struct History:
    unsigned long long count
    bint debug
    Launch launches[LENGTH]

cdef History history

cdef int wait_for_fault(Timeline timeline, str title) except -1
cdef int note_captured(Timeline timeline, str title) except -1


cdef inline void remember(Timeline timeline, str title) noexcept:
    cdef Launch* launch = &history.launches[history.count & (LENGTH - 1)]
    history.count += 1
    Py_INCREF(title)
    Py_XDECREF(launch.title)
    launch[0] = Launch(<PyObject*>title, timeline.context, timeline.stream)


cdef inline int note_launch(Timeline timeline, str title, int state) except -1:
    """Remember work that the driver has accepted, and with `debug` wait for it. `state` is that of `begin`."""
    if unlikely(state & CAPTURED):
        return note_captured(timeline, title)
    remember(timeline, title)
    return wait_for_fault(timeline, title) if unlikely(history.debug) else 0
