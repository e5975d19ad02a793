"""The cached-plan path of an FFT: look up the plan, allocate, and execute."""

cimport cython
from cpython.object cimport PyObject
from libc.string cimport memcmp, memcpy

from collections import OrderedDict

from cudrv._hot.array cimport MAX_DIMS, ArrayCore, allocate
from cudrv._hot.element cimport Element, element_of
from cudrv._hot.native cimport address_t, as_pointer
from cudrv._hot.order cimport Record, Timeline, Use, begin, end
from cudrv._hot.pool cimport Allocation
from cudrv._hot.selection cimport StreamCore, stream_in

cdef int (*cufftSetStream)(int, void*) noexcept nogil
cdef int (*cufftSetWorkArea)(int, address_t) noexcept nogil
cdef int (*cufftXtExec)(int, address_t, address_t, int) noexcept nogil
cdef object raise_status = None
cdef object open_cache = None
cdef dict caches = {}

cdef Element FLOAT32 = element_of("float32"), FLOAT64 = element_of("float64")
cdef Element COMPLEX64 = element_of("complex64"), COMPLEX128 = element_of("complex128")


def bind(address_of, on_error):
    """Take cuFFT's functions from `address_of(name)`. `on_error(call, status)` raises."""
    global raise_status
    (<void**>&cufftSetStream)[0] = as_pointer(address_of("cufftSetStream"))
    (<void**>&cufftSetWorkArea)[0] = as_pointer(address_of("cufftSetWorkArea"))
    (<void**>&cufftXtExec)[0] = as_pointer(address_of("cufftXtExec"))
    raise_status = on_error


def set_cache_source(source):
    """`source(context)` gives a context's `PlanTable`."""
    global open_cache
    open_cache = source


@cython.final
cdef class PlanCore:
    """A cuFFT plan with no work area of its own.

    Each execution counts as a write of `record`. That keeps two threads from setting its stream and work area at
    once, and keeps it from being in flight on two streams, which cuFFT does not promise to allow.
    """

    cdef int handle
    cdef object owned
    cdef Record record
    cdef Py_ssize_t work_bytes
    cdef Timeline bound

    def __cinit__(self, owned, Record record not None, Py_ssize_t work_bytes):
        self.handle = owned.handle
        self.owned = owned
        self.record = record
        self.work_bytes = work_bytes

    cdef int execute(self, ArrayCore source, ArrayCore target, bint inverse, bint destroys,
                     StreamCore stream) except -1:
        cdef Timeline timeline = stream._timeline
        cdef Allocation work = None
        cdef address_t work_area = 0
        cdef const char* name = NULL
        cdef Use uses[4]
        cdef int status = 0
        uses[0] = Use(<PyObject*>source._record, destroys)
        uses[1] = Use(<PyObject*>target._record, True)
        uses[2] = Use(<PyObject*>self.record, True)
        if self.work_bytes:
            work = stream.context._free_lists.allocate(self.work_bytes, timeline)
            work_area = work.block.ptr
            uses[3] = Use(<PyObject*>work.block, True)
        cdef int pushed = begin(timeline, uses, 3 if work is None else 4)
        cdef bint moved = self.bound is not timeline
        with nogil:
            if moved:
                name, status = "cufftSetStream", cufftSetStream(self.handle, timeline.stream)
            if work_area and not status:
                name, status = "cufftSetWorkArea", cufftSetWorkArea(self.handle, work_area)
            if not status:
                name, status = "cufftXtExec", cufftXtExec(self.handle, source.ptr, target.ptr, 1 if inverse else -1)
        self.bound = None if status else timeline
        end(timeline, pushed)
        if status:
            raise_status(name.decode("ascii"), status)
        return 0


cdef struct Problem:
    unsigned source
    unsigned target
    Py_ssize_t length
    Py_ssize_t batch


cdef class PlanTable:
    """Plans by (source dtype, target dtype, length, batch), least recently used first. A miss calls `_make(key)`."""

    cdef readonly object _plans
    # The last hit, which needs neither hashing nor moving if it comes again.
    cdef PlanCore newest
    cdef Problem newest_problem
    cdef readonly Py_ssize_t _hits
    cdef readonly Py_ssize_t _evictions

    def __cinit__(self):
        self._plans = OrderedDict()

    cdef PlanCore plan_for(self, Element source, Element target, Py_ssize_t length, Py_ssize_t batch):
        cdef Problem problem = Problem(source.bit, target.bit, length, batch)
        if self.newest is not None and memcmp(&problem, &self.newest_problem, sizeof(Problem)) == 0:
            self._hits += 1
            return self.newest
        key = (source.dtype, target.dtype, length, batch)
        cdef PlanCore plan = self._find(key)
        if plan is None:
            return self._make(key)
        self.newest, self.newest_problem = plan, problem
        return plan

    cpdef PlanCore _find(self, tuple key):
        cdef PlanCore plan = (<dict>self._plans).get(key)
        if plan is not None:
            self.newest = None
            self._plans.move_to_end(key)
            self._hits += 1
        return plan

    def _add(self, tuple key, PlanCore plan not None):
        self.newest = None
        self._plans[key] = plan

    def _shrink(self, Py_ssize_t size):
        """Drop the least recently used plans beyond `size`."""
        self.newest = None
        while len(self._plans) > size:
            self._plans.popitem(False)
            self._evictions += 1


def is_ready(ArrayCore x not None, bint real):
    """Whether cuFFT can read `x` as it lies, as the input of a real or a complex transform."""
    cdef unsigned mask = FLOAT32.bit | FLOAT64.bit if real else COMPLEX64.bit | COMPLEX128.bit
    # cuFFT wants even a real pointer aligned to a complex element.
    cdef address_t alignment = x.element.size * (2 if real else 1)
    return x.element.bit & mask != 0 and x.contiguous and x.ndim > 0 and x.size > 0 and x.ptr & (alignment - 1) == 0


def transform(ArrayCore x not None, bint inverse, Py_ssize_t real_length, ArrayCore out, stream):
    """The unscaled transform of the last axis of an array that `is_ready`, into `out` or a new array.

    With `real_length` it is complex to real, and destroys `x`.
    """
    cdef StreamCore chosen = stream_in(x.context, stream)
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t width = x.dims[x.ndim - 1], length = real_length or width
    cdef bint single = x.element.bit & (FLOAT32.bit | COMPLEX64.bit)
    cdef Element result = COMPLEX64 if single else COMPLEX128
    memcpy(shape, x.dims, x.ndim * sizeof(Py_ssize_t))
    if real_length:
        result = FLOAT32 if single else FLOAT64
        shape[x.ndim - 1] = real_length
    elif x.element.bit & (FLOAT32.bit | FLOAT64.bit):
        shape[x.ndim - 1] = width // 2 + 1

    cdef PlanTable table = caches.get(x.context)
    if table is None:
        table = caches[x.context] = open_cache(x.context)
    cdef PlanCore plan = table.plan_for(x.element, result, length, x.size // width)
    if out is None:
        out = allocate(shape, x.ndim, result, chosen)
    plan.execute(x, out, inverse, real_length != 0, chosen)
    return out
