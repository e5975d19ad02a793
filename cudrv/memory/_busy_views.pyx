"""Giving a `PinnedArray` the type `BusyArray` while the GPU may be using its bytes. arrays/busy_array.py says why.

Operations are logged with a stream's lock held, so nothing on that path runs Python code or gives up the GIL.
"""

cimport cython
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject

from cudrv.ordering._access_log cimport Access
from cudrv.ordering._timeline cimport ProgressListener, listeners

from cudrv.errors import DriverError

cdef extern from "Python.h":
    """
    static inline void cudrv_set_type(PyObject* value, PyObject* kind) {
        PyTypeObject* old = Py_TYPE(value);
        Py_SET_TYPE(value, (PyTypeObject*)Py_NewRef(kind));
        Py_DECREF(old);
    }
    static int cudrv_refuse_buffer(PyObject* array, Py_buffer* view, int flags) {
        PyErr_SetString(PyExc_TypeError, Py_TYPE(array)->tp_name);
        return -1;
    }
    static inline void cudrv_drop_protocols(PyObject* kind) {
        ((PyTypeObject*)kind)->tp_as_buffer->bf_getbuffer = cudrv_refuse_buffer;
        ((PyTypeObject*)kind)->tp_as_sequence->sq_length = NULL;
    }
    """
    void set_type "cudrv_set_type"(object value, object kind) noexcept
    void drop_protocols "cudrv_drop_protocols"(object kind) noexcept

cdef enum:
    WRITEABLE = 0x400
    FEWEST_VIEWS = 16

cdef object idle_type = None, busy_type = None
cdef Views busy = Views()


def use_types(idle, busy):
    """Name the two types, which have one layout. arrays/busy_array.py says why the second loses two slots."""
    global idle_type, busy_type
    idle_type, busy_type = idle, busy
    drop_protocols(busy)


@cython.final
@cython.no_gc
cdef class View(AccessLog):
    """The bytes of one `PinnedArray`, and the GPU's work on any of them; or the bytes of a plain array."""

    cdef int note_work(self, Timeline timeline, uint64_t ticket) except -1:
        if self.is_plain or ticket <= timeline.completed or (array := self.array()) is None:
            return 0
        self.add(timeline, ticket, False, False)
        if not self.is_busy:
            busy.add(self)
            self.is_busy = True
        set_busy(array, self, True)
        return 0

    cdef int forget_work(self) except -1:
        cdef int i
        for i in range(self.count):
            self.entries[i].ticket = 0
        return listener.note_progress()

    cdef int update_type(self) except -1:
        array = self.array()
        if array is not None:
            set_busy(array, self, self.is_busy)
        return 0


cdef void set_busy(object array, View view, bint is_busy) noexcept:
    cdef Fields* fields = <Fields*><PyObject*>array
    if is_busy == (Py_TYPE(array) == <PyTypeObject*>busy_type):
        return
    set_type(array, busy_type if is_busy else idle_type)
    # NumPy's generators check the flags of their `out`, and not its type.
    if is_busy:
        view.writeable = fields.flags & WRITEABLE
        fields.flags &= ~WRITEABLE
    else:
        fields.flags |= view.writeable


cpdef object as_ndarray(object function, object array):
    """Return `function(array)`, during which a busy array is an ndarray. So `function` is to be written in C."""
    if Py_TYPE(array) != <PyTypeObject*>busy_type:
        return function(array)
    cdef View view = <View?>array._view
    set_busy(array, view, False)
    try:
        return function(array)
    finally:
        view.update_type()


@cython.final
@cython.no_gc
cdef class Views:
    """A list of `View`s, from which those whose arrays are gone are dropped as it grows."""

    def __cinit__(self):
        self.items, self.pruning_at = [], FEWEST_VIEWS

    cdef int add(self, View view) except -1:
        cdef Py_ssize_t kept = 0
        if len(self.items) >= self.pruning_at:
            for item in self.items:
                if (<View>item).array() is not None:
                    self.items[kept] = item
                    kept += 1
            del self.items[kept:]
            self.pruning_at = max(2 * kept, FEWEST_VIEWS)
        self.items.append(view)
        return 0


@cython.final
@cython.no_gc
cdef class BusyListener(ProgressListener):
    cdef int note_progress(self) except -1:
        cdef Py_ssize_t kept = 0
        cdef View view
        if not busy.items:
            return 0
        for view in busy.items:
            view.forget_finished()
            if view.count:
                busy.items[kept] = view
                kept += 1
            else:
                view.is_busy = False
                view.update_type()
        del busy.items[kept:]
        return 0

    cdef int note_wait(self) except -1:
        """Ask the driver about each busy array, since the work that was waited for may have followed the array's."""
        cdef View view
        cdef Access* access
        cdef Timeline timeline
        cdef uint64_t ticket
        if not busy.items:
            return 0
        # The oldest ticket of each timeline that is still running.
        cdef dict running = {}
        for view in busy.items.copy():
            access = NULL if view.array() is None else view.unfinished(True)
            while access != NULL:
                timeline, ticket = <Timeline>access.timeline, access.ticket
                if ticket >= running.get(timeline, ticket + 1) or not is_done(timeline, ticket):
                    running[timeline] = min(ticket, running.get(timeline, ticket))
                    break
                access = view.unfinished(True)
        return 0


cdef bint is_done(Timeline timeline, uint64_t ticket) except -1:
    try:
        return timeline.is_done_through(ticket, False)
    except DriverError:
        # The wait may have been for another device. The array stays busy, so its next use raises the error.
        return False


cdef BusyListener listener = BusyListener()
listeners.append(listener)
