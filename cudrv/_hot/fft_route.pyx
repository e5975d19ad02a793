"""Running a route: the cuFFT executions and other passes that make up one transform.

A step names its arrays by slot. The slots from `TEMPORARY` on lie in one scratch array, before cuFFT's work area.
"""

cimport cython
from cpython.object cimport PyObject

from cudrv._hot.array cimport allocate_result, anchor, anchor_at
from cudrv._hot.element cimport element_of
from cudrv._hot.fft_plan cimport PLAN_USES, Call, Entry, PlanCore
from cudrv._hot.order cimport Use

cdef enum:
    INPUT_SLOT, OUTPUT_SLOT, FACTOR_SLOT, TEMPORARY_SLOT

cdef enum:
    ALIGNMENT = 256

INPUT, OUTPUT, FACTOR, TEMPORARY = INPUT_SLOT, OUTPUT_SLOT, FACTOR_SLOT, TEMPORARY_SLOT
SCRATCH_ALIGNMENT = ALIGNMENT

cdef Element BYTE = element_of("u1")


@cython.final
cdef class Pass:
    """`action(target, source, stream)`, or with a factor's slot `action(target, source, stream, factor)`."""

    cdef object action
    cdef int target, source, factor

    def __cinit__(self, action, int target, int source, factor=None):
        self.action, self.target, self.source = action, target, source
        self.factor = -1 if factor is None else factor


@cython.final
cdef class Execution:
    """The plan of `key`. `loop` is (repeats, source step, target step). `refill` first writes the plan's table."""

    cdef readonly object key
    cdef int target, source
    cdef bint destroys
    cdef Call call
    cdef Pass refill
    cdef Entry entry

    def __cinit__(self, key, int target, int source, bint inverse, bint destroys, loop, Pass refill):
        self.key, self.target, self.source, self.destroys, self.refill = key, target, source, destroys, refill
        self.call.inverse = inverse
        self.call.repeats, self.call.source_step, self.call.target_step = loop

    cdef inline int run(self, PlanCore plan, ArrayCore target, ArrayCore source, ArrayCore scratch,
                        Py_ssize_t work_offset, StreamCore stream) except -1:
        cdef Call call = self.call
        cdef Use uses[3 + PLAN_USES]
        call.source, call.target = source.ptr, target.ptr
        uses[0] = Use(<PyObject*>source._record, self.destroys)
        uses[1] = Use(<PyObject*>target._record, True)
        if plan.work_bytes:
            call.work_area = scratch.ptr + work_offset
            uses[2] = Use(<PyObject*>scratch._record, True)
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
        self.ndim, self.element = len(shape), element_of(dtype)
        for i, extent in enumerate(shape):
            self.shape[i] = extent

    cpdef list plans(self, PlanTable table, StreamCore stream):
        """The plan of each execution. With these in hand, no eviction can stop the route halfway."""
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
        """Queue the steps, and return `out`. That and `scratch` are allocated first if they are None."""
        cdef Py_ssize_t nbytes, executed = 0
        cdef Pass step
        cdef Execution execution
        if out is None:
            out = allocate_result(self.shape, self.ndim, self.element, stream)
        if scratch is None:
            nbytes = self.scratch_bytes(plans)
            if nbytes:
                scratch = allocate_result(&nbytes, 1, BYTE, stream)
        if self.alone is not None:
            (<Execution>self.alone).run(plans[0], out, x, scratch, self.temporary_bytes, stream)
            return out
        cdef list slots = [x, out, factor]
        for offset in self.offsets:
            slots.append(anchor_at(scratch, offset))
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
            # Lest another thread's values get into the table before this execution is queued.
            capture = stream._timeline.capture()
            if capture is not None:
                capture.locks.add(plan.table_lock)
            with plan.table_lock:
                apply(execution.refill, plan.arrays[0], slots, stream)
                execution.run(plan, target, source, scratch, self.temporary_bytes, stream)
        return out


cdef int apply(Pass step, ArrayCore target, list slots, StreamCore stream) except -1:
    if step.factor < 0:
        step.action(anchor(target), anchor(slots[step.source]), stream)
    else:
        step.action(anchor(target), anchor(slots[step.source]), stream, anchor(slots[step.factor]))
    return 0
