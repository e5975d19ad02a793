from cudrv.bindings._driver_table cimport address_t
from cudrv.ordering._access_log cimport AccessLog
from cudrv.ordering._operation cimport Use
from cudrv.ordering._timeline cimport Timeline

cdef enum:
    # Each of two callbacks has its data, and three arrays each in `reads` and `writes`.
    MOST_ARRAYS = 14
    PLAN_USES = MOST_ARRAYS + 1


cdef struct Call:
    address_t source, target, work_area
    bint inverse
    # The plan runs `repeats` times, and each pointer advances by its step, in bytes, every time.
    Py_ssize_t repeats, source_step, target_step


cdef class PlanCore:
    cdef readonly int handle
    cdef readonly AccessLog accesses
    cdef readonly Py_ssize_t work_bytes
    cdef public bint exposed
    cdef object owned
    cdef readonly tuple arrays
    cdef Timeline bound
    cdef bint busy
    cdef str display_name

    cdef int execute(self, Call* call, Use* uses, int count, Timeline timeline) except -1


cdef class Entry:
    cdef public PlanCore plan
    cdef readonly unsigned long long last_use


cdef class PlanTable:
    cdef readonly Py_ssize_t _hits
    cdef unsigned long long clock

    cpdef PlanCore _use(self, Entry entry)
