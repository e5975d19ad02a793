"""Executing a cuFFT plan, and the fast path of the plan cache."""

cimport cython
from cpython.object cimport PyObject

from cudrv.arrays._array cimport ArrayCore
from cudrv.bindings._driver_table cimport as_pointer
from cudrv.ordering._launch_log cimport note_launch
from cudrv.ordering._operation cimport begin, end

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef int (*cufftSetStream)(int, void*) noexcept nogil
cdef int (*cufftSetWorkArea)(int, address_t) noexcept nogil
cdef int (*cufftXtExec)(int, address_t, address_t, int) noexcept nogil
cdef object raise_status = None


def bind(address_of, on_error):
    """Look up cuFFT's functions with `address_of(name)`. `on_error(call, status)` must raise."""
    global raise_status
    (<void**>&cufftSetStream)[0] = as_pointer(address_of("cufftSetStream"))
    (<void**>&cufftSetWorkArea)[0] = as_pointer(address_of("cufftSetWorkArea"))
    (<void**>&cufftXtExec)[0] = as_pointer(address_of("cufftXtExec"))
    raise_status = on_error


cdef class PlanCore:
    """A cuFFT plan with no work area of its own. `arrays` are those that its two callbacks use.

    Each execution counts as a write of `accesses`. That stops the plan from running on two streams at once, which
    cuFFT does not promise to allow.
    """

    def __init__(self, str display_name, owned, AccessLog accesses not None, Py_ssize_t work_bytes,
                 tuple arrays not None):
        if len(arrays) > MOST_ARRAYS:
            raise ValueError(f"a plan's callbacks use at most {MOST_ARRAYS} arrays")
        self.handle = owned.handle
        self.owned = owned
        self.display_name = display_name
        self.accesses = accesses
        accesses.keeper = <PyObject*>self
        self.work_bytes = work_bytes
        self.arrays = arrays

    cdef int execute(self, Call* call, Use* uses, int count, Timeline timeline) except -1:
        """Queue the plan on a stream. `uses` must have room for `count + PLAN_USES` items."""
        cdef const char* name = NULL
        cdef int status = 0
        cdef Py_ssize_t i = 0
        uses[count] = Use(<PyObject*>self.accesses, True)
        count += 1
        for array in self.arrays:
            uses[count] = Use(<PyObject*>(<ArrayCore?>array)._accesses, not (<ArrayCore>array).readonly)
            count += 1
        cdef int pushed = begin(timeline, uses, count)
        # The access log stops two threads from setting the stream and work area at once, unless one is capturing.
        while self.busy:
            with nogil:
                sched_yield()
        self.busy = True
        # A user who has taken `Plan.handle` may have set another stream.
        cdef bint moved = self.bound is not timeline or self.exposed
        with nogil:
            if moved:
                name, status = "cufftSetStream", cufftSetStream(self.handle, timeline.stream)
            if self.work_bytes and not status:
                name, status = "cufftSetWorkArea", cufftSetWorkArea(self.handle, call.work_area)
            while i < call.repeats and not status:
                name = "cufftXtExec"
                status = cufftXtExec(self.handle, call.source + i * call.source_step,
                                     call.target + i * call.target_step, 1 if call.inverse else -1)
                i += 1
        self.bound = None if status else timeline
        self.busy = False
        end(timeline, pushed)
        if status:
            # cuFFT has no status for an earlier kernel's fault. If there was one, this query raises it.
            if not timeline.query_breaks_capture():
                timeline.sync_or_query(False)
            raise_status(name.decode("ascii"), status)
        return note_launch(timeline, self.display_name, pushed)


@cython.final
cdef class Entry:
    """A plan's slot in a cache, emptied on eviction. Keeping the entry finds the plan again without hashing a key."""


cdef class PlanTable:
    """The base of the plan cache, which counts hits and tracks the order of use.

    The subclass's `_find(key, stream)` returns `(entry, plan)`, and creates the plan if needed.
    """

    cpdef PlanCore _use(self, Entry entry):
        """Return the entry's plan and count a hit, or return None if there is no plan."""
        if entry is None or entry.plan is None:
            return None
        self.clock += 1
        entry.last_use = self.clock
        self._hits += 1
        return entry.plan

    def _new_entry(self, PlanCore plan not None):
        cdef Entry entry = Entry()
        self.clock += 1
        entry.plan, entry.last_use = plan, self.clock
        return entry
