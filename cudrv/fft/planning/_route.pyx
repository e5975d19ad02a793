"""Running and caching routes. A route is the list of cuFFT executions and kernel launches that make up one transform.

A step names its arrays by slot. The slots from `TEMPORARY` on lie in one scratch array, before cuFFT's work area.
`RouteCache` finds the route of a repeated call from its arguments and its arrays' layouts, without the planner.
"""

cimport cython
from cpython.object cimport PyObject
from libc.string cimport memcmp, memcpy

from cudrv.arrays._array cimport MAX_DIMS, ArrayCore, allocate, element_view_at, first_element_view, may_overlap
from cudrv.arrays._dtype cimport dtype_info_of
from cudrv.bindings._cpython cimport unlikely
from cudrv.fft.cufft._plan cimport PLAN_USES, Call, Entry, PlanCore, PlanTable
from cudrv.interop._borrowing cimport borrowed
from cudrv.ordering._capturing cimport observer_count
from cudrv.ordering._operation cimport Use
from cudrv.ordering._profiling cimport is_profiling, recorder
from cudrv.streams._selection cimport StreamCore, stream_in

from cudrv.fft.planning.graph_inputs import run_on_copies
from cudrv.ordering.capture_state import is_graph_input

cdef enum:
    INPUT_SLOT, OUTPUT_SLOT, FACTOR_SLOT, TEMPORARY_SLOT

cdef enum:
    ALIGNMENT = 256

INPUT, OUTPUT, FACTOR, TEMPORARY = INPUT_SLOT, OUTPUT_SLOT, FACTOR_SLOT, TEMPORARY_SLOT
SCRATCH_ALIGNMENT = ALIGNMENT

cdef DTypeInfo BYTE = dtype_info_of("u1")


@cython.final
cdef class Pass:
    """A step that launches a kernel with `action(target, source, stream)`, plus `factor` if that slot is given."""

    cdef object action
    cdef int target, source, factor

    def __cinit__(self, action, int target, int source, factor=None):
        self.action, self.target, self.source = action, target, source
        self.factor = -1 if factor is None else factor


@cython.final
cdef class Execution:
    """A step that executes the cuFFT plan of `key`.

    `loop` is (repeats, source step, target step). `refill`, if given, first fills the table of the plan's callback.
    `nbytes` is what it reads and writes.
    """

    cdef readonly object key
    cdef int target, source
    cdef bint destroys
    cdef Call call
    cdef Pass refill
    cdef Entry entry
    cdef Py_ssize_t nbytes

    def __cinit__(self, key, int target, int source, bint inverse, bint destroys, loop, Pass refill, Py_ssize_t nbytes):
        self.nbytes = nbytes
        self.key, self.target, self.source, self.destroys, self.refill = key, target, source, destroys, refill
        self.call.inverse = inverse
        self.call.repeats, self.call.source_step, self.call.target_step = loop

    cdef inline int run(self, PlanCore plan, ArrayCore target, ArrayCore source, ArrayCore scratch,
                        Py_ssize_t work_offset, StreamCore stream) except -1:
        cdef Call call = self.call
        cdef Use uses[3 + PLAN_USES]
        call.source, call.target = source.ptr, target.ptr
        uses[0] = Use(<PyObject*>source._accesses, self.destroys)
        uses[1] = Use(<PyObject*>target._accesses, True)
        if plan.work_bytes:
            call.work_area = scratch.ptr + work_offset
            uses[2] = Use(<PyObject*>scratch._accesses, True)
        if is_profiling():
            sides = {"input": source, "output": target}.items()
            arrays = [(array._accesses, f"its {side} at {array.ptr:#x}") for side, array in sides]
            recorder.describe(plan.display_name, self.nbytes, arrays)
        return plan.execute(&call, uses, 3 if plan.work_bytes else 2, stream._timeline)


@cython.final
cdef class Route:
    """Steps that make an array of `shape` and `dtype`, with temporaries of `sizes` bytes. It holds no device memory."""

    def __cinit__(self, steps, sizes, shape, dtype):
        if len(shape) > MAX_DIMS:
            raise ValueError(f"an array has at most {MAX_DIMS} axes, and the result would have {len(shape)}")
        self.steps = tuple(steps)
        self.executions = tuple([step for step in self.steps if type(step) is Execution])
        cdef Execution only = self.executions[0] if len(self.steps) == len(self.executions) == 1 else None
        if only is not None and only.target == OUTPUT_SLOT and only.source == INPUT_SLOT and only.refill is None:
            self.alone = only
        offsets = [0]
        for size in sizes:
            offsets.append(offsets[-1] + -(-size // SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT)
        if offsets[-1] >= 1 << 62:
            raise ValueError(f"a transform into shape {shape} is too large for any device")
        self.temporary_bytes = offsets.pop()
        self.offsets = tuple(offsets)
        self.ndim, self.element = len(shape), dtype_info_of(dtype)
        for i, extent in enumerate(shape):
            self.shape[i] = extent

    cpdef list plans(self, PlanTable table, StreamCore stream):
        """Return the plan of each execution. Holding them means that no eviction can stop the route halfway."""
        cdef list plans = []
        cdef Execution execution
        for execution in self.executions:
            plan = table._use(execution.entry)
            if plan is None:
                execution.entry, plan = table._find(execution.key, stream)
            plans.append(plan)
        return plans

    cpdef Py_ssize_t scratch_bytes(self, list plans) except -1:
        cdef Py_ssize_t work_bytes = 0
        cdef PlanCore plan
        for plan in plans:
            work_bytes = max(work_bytes, plan.work_bytes)
        return self.temporary_bytes + work_bytes

    cpdef ArrayCore run(self, list plans, ArrayCore x, ArrayCore out, ArrayCore factor, ArrayCore scratch,
                        StreamCore stream):
        """Queue the steps, and return `out`. Allocate `out` and `scratch` first if they are None."""
        cdef Py_ssize_t nbytes
        if out is None:
            out = allocate(self.shape, self.ndim, self.element, stream)
        if scratch is None:
            nbytes = self.scratch_bytes(plans)
            if nbytes:
                scratch = allocate(&nbytes, 1, BYTE, stream)
        if unlikely(observer_count) and self.runs_on_copies(plans, x, out, factor, scratch, stream):
            return out
        return self.run_steps(plans, x, out, factor, scratch, stream)

    cdef bint runs_on_copies(self, list plans, ArrayCore x, ArrayCore out, ArrayCore factor, ArrayCore scratch,
                             StreamCore stream) except -1:
        """Do `run_steps` if cuFFT would touch an input of the stream's capture, and return whether it would."""
        cdef Execution execution
        touched = {slot for execution in self.executions for slot in (execution.source, execution.target)}
        copies_x = INPUT in touched and is_graph_input(stream._timeline, x._accesses)
        copies_out = OUTPUT in touched and is_graph_input(stream._timeline, out._accesses)
        if copies_x or copies_out:
            def run(source, target):
                self.run_steps(plans, source, target, factor, scratch, stream)

            keeps_some = any([execution.key.store is not None for execution in self.executions])
            run_on_copies(run, x, out, copies_x, copies_out, keeps_some, stream)
        return copies_x or copies_out

    cdef ArrayCore run_steps(self, list plans, ArrayCore x, ArrayCore out, ArrayCore factor, ArrayCore scratch,
                             StreamCore stream):
        cdef Py_ssize_t executed = 0
        cdef Pass step
        cdef Execution execution
        if self.alone is not None:
            (<Execution>self.alone).run(plans[0], out, x, scratch, self.temporary_bytes, stream)
            return out
        cdef list slots = [x, out, factor]
        for offset in self.offsets:
            slots.append(element_view_at(scratch, offset))
        for item in self.steps:
            if type(item) is Pass:
                step = <Pass>item
                apply(step, slots[step.target], slots, stream)
                continue
            execution = <Execution>item
            plan = plans[executed]
            executed += 1
            target, source = slots[execution.target], slots[execution.source]
            if execution.refill is None:
                execution.run(plan, target, source, scratch, self.temporary_bytes, stream)
                continue
            # Hold the lock from filling the table to queueing the FFT, or another thread could overwrite the table.
            capture = stream._timeline.capture()
            if capture is not None:
                capture.locks.add(plan.table_lock)
            with plan.table_lock:
                apply(execution.refill, plan.arrays[0], slots, stream)
                execution.run(plan, target, source, scratch, self.temporary_bytes, stream)
        return out


cdef int apply(Pass step, ArrayCore target, list slots, StreamCore stream) except -1:
    if step.factor < 0:
        step.action(first_element_view(target), first_element_view(slots[step.source]), stream)
    else:
        step.action(first_element_view(target), first_element_view(slots[step.source]), stream,
                    first_element_view(slots[step.factor]))
    return 0


cdef enum:
    # No kernel loads more bytes at once, so a route depends on an address only modulo this.
    WIDEST = 16
    MAX_ROUTES = 512
    MAX_WORDS = 3 * (3 + 2 * MAX_DIMS) + 1


@cython.final
cdef class ContextRoutes:
    """One context's routes, keyed by the request and by the arrays' layouts, dtypes, alignments and overlaps."""

    cdef PlanTable table
    cdef dict routes
    # The last route found. Repeating that call builds and hashes no key.
    cdef Route route
    cdef tuple request
    cdef bytes layouts

    def __cinit__(self, PlanTable table not None):
        self.table = table
        self.routes = {}

    cdef inline Route find(self, tuple request, Py_ssize_t* words, Py_ssize_t nbytes):
        if self.route is not None and len(self.layouts) == nbytes and not memcmp(<char*>self.layouts, words, nbytes):
            route = self.route
            if self.request == request:
                return route
        layouts = (<char*>words)[:nbytes]
        try:
            route = self.routes.get((request, layouts))
        except TypeError:
            # An argument is unhashable. The planner will raise an error that names it.
            return None
        self.route, self.request, self.layouts = route, request, layouts
        return route


cdef inline Py_ssize_t* describe(Py_ssize_t* words, ArrayCore array) noexcept:
    if array is None:
        words[0] = -1
        return words + 1
    words[0], words[1], words[2] = array.ndim, array.element.bit, array.ptr & (WIDEST - 1)
    memcpy(words + 3, array.dims, 2 * array.ndim * sizeof(Py_ssize_t))
    return words + 3 + 2 * array.ndim


cdef inline Py_ssize_t describe_all(Py_ssize_t* words, ArrayCore x, ArrayCore out, ArrayCore factor) noexcept:
    """Write the arrays' part of a route's key into `words`, and return its size in bytes."""
    cdef Py_ssize_t* last = describe(describe(describe(words, x), out), factor)
    last[0] = 0
    if out is not None:
        last[0] = may_overlap(x, out) + 2 * (x.ptr == out.ptr) + 4 * (factor is not None and may_overlap(factor, out))
    return (last + 1 - words) * sizeof(Py_ssize_t)


cdef inline bint is_none_or_same_context(object other, ArrayCore x) noexcept:
    return other is None or (isinstance(other, ArrayCore) and (<ArrayCore>other).context is x.context)


@cython.final
cdef class RouteCache:
    """The routes of earlier requests. For any other request, `transform` passes its arguments to `on_miss`."""

    cdef object on_miss
    cdef dict by_context

    def __cinit__(self, on_miss):
        self.on_miss = on_miss
        self.by_context = {}

    def transform(self, tuple request, x, out, factor, stream):
        """Queue the route of `request`, and return its result."""
        if not isinstance(x, ArrayCore) and out is None and factor is None and stream is None:
            x, stream = borrowed(x) or (x, None)
        if not (isinstance(x, ArrayCore) and is_none_or_same_context(out, <ArrayCore>x)
                and is_none_or_same_context(factor, <ArrayCore>x)):
            return self.on_miss(request, x, out, factor, stream)
        cdef Py_ssize_t words[MAX_WORDS]
        cdef Py_ssize_t nbytes = describe_all(words, <ArrayCore>x, <ArrayCore>out, <ArrayCore>factor)
        cdef ContextRoutes known = self.by_context.get((<ArrayCore>x).context)
        cdef Route route = None if known is None else known.find(request, words, nbytes)
        if route is None or (out is not None and (<ArrayCore>out).readonly):
            return self.on_miss(request, x, out, factor, stream)
        cdef StreamCore chosen = stream_in((<ArrayCore>x).context, stream)
        cdef list plans = route.plans(known.table, chosen)
        return route.run(plans, <ArrayCore>x, <ArrayCore>out, <ArrayCore>factor, None, chosen)

    def remember(self, Route route not None, PlanTable table, tuple request, ArrayCore x not None, ArrayCore out,
                 ArrayCore factor):
        """Cache `route` for this request and these layouts. Its plans will come from `table`."""
        cdef Py_ssize_t words[MAX_WORDS]
        cdef Py_ssize_t nbytes = describe_all(words, x, out, factor)
        for closed in [context for context in self.by_context.copy() if context._raw.closed]:
            self.forget(closed)
        cdef ContextRoutes known = self.by_context.setdefault(x.context, ContextRoutes(table))
        if len(known.routes) >= MAX_ROUTES:
            known.routes.pop(next(iter(known.routes)), None)
        known.routes[request, (<char*>words)[:nbytes]] = route

    def forget(self, context):
        self.by_context.pop(context, None)
