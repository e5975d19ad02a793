from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from cudrv.bindings._cpython cimport likely
from cudrv.ordering._operation cimport CAPTURED
from cudrv.ordering._timeline cimport Timeline

cdef enum:
    LENGTH = 16

# Consecutive launches of one kernel, transform or graph on one stream.
cdef struct Run:
    PyObject* display_name
    void* stream
    unsigned long long count

cdef struct LaunchLog:
    Run newest
    bint debug
    unsigned long long runs
    Run older[LENGTH]

cdef LaunchLog launch_log

cdef int note_slowly(Timeline timeline, str display_name, int state) except -1


cdef inline int note_launch(Timeline timeline, str display_name, int state) except -1:
    """Log a launch that the driver has accepted, and in debug mode wait for it. `state` is what `begin` returned."""
    if likely(not state & CAPTURED and not launch_log.debug):
        if launch_log.newest.display_name == <PyObject*>display_name and launch_log.newest.stream == timeline.stream:
            launch_log.newest.count += 1
        else:
            start_run(timeline, display_name)
        return 0
    return note_slowly(timeline, display_name, state)


cdef inline void start_run(Timeline timeline, str display_name) noexcept:
    cdef Run* oldest = &launch_log.older[launch_log.runs & (LENGTH - 1)]
    Py_INCREF(display_name)
    Py_XDECREF(oldest.display_name)
    oldest[0] = launch_log.newest
    launch_log.newest = Run(<PyObject*>display_name, timeline.stream, 1)
    launch_log.runs += 1
