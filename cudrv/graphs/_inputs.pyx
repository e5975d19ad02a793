# cython: boundscheck=False, wraparound=False
"""Checking a graph's new inputs, and putting them into the arguments of its kernel nodes."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.string cimport memcmp, memcpy, memset

from cudrv.arrays._array cimport ArrayCore
from cudrv.bindings._driver_table cimport address_t, as_pointer, check
from cudrv.kernels._prepared_launch cimport PreparedLaunch
from cudrv.ordering._access_log cimport AccessLog

from cudrv.bindings.driver import function_address
from cudrv.errors import ArgumentError
from cudrv.interrupts import new_lock
from cudrv.kernels._arguments import packed_number
from cudrv.kernels.refusal import RefusalError, describe
from cudrv.kernels.scalar import Scalar


# CUDA_KERNEL_NODE_PARAMS.
cdef struct NodeParameters:
    void* function
    unsigned grid[3]
    unsigned block[3]
    unsigned shared
    void** pointers
    void* unused[3]


cdef int (*set_in_graph)(void*, NodeParameters*) noexcept nogil
cdef int (*set_in_executable)(void*, void*, NodeParameters*) noexcept nogil


@cython.final
cdef class Slot:
    """The bytes at `offset` in a node's arguments, which have the number or an address in the input at `index`."""

    cdef readonly Py_ssize_t index, offset, alignment
    cdef readonly object rule

    def __cinit__(self, Py_ssize_t index, Py_ssize_t offset, rule, Py_ssize_t alignment):
        self.index, self.offset, self.rule, self.alignment = index, offset, rule, alignment


@cython.final
cdef class Node:
    """A kernel node that has inputs. `path` lists the child nodes round it, and then its own handle."""

    cdef readonly tuple path
    cdef readonly PreparedLaunch launch
    cdef readonly bytearray values
    cdef readonly list slots
    # Whether `values` has changed since the driver was given it.
    cdef public bint is_stale
    cdef void* handle
    cdef NodeParameters parameters

    def __cinit__(self, tuple path not None, PreparedLaunch launch not None, values, list slots not None):
        if set_in_executable == NULL:
            (<void**>&set_in_graph)[0] = as_pointer(function_address("cuGraphKernelNodeSetParams"))
            (<void**>&set_in_executable)[0] = as_pointer(function_address("cuGraphExecKernelNodeSetParams"))
        self.path, self.launch, self.values, self.slots = path, launch, bytearray(values), slots
        self.handle = as_pointer(path[len(path) - 1])
        memset(&self.parameters, 0, sizeof(NodeParameters))
        self.parameters.function, self.parameters.shared = launch.pointer, launch.extended.config.shared
        self.parameters.grid, self.parameters.block = launch.extended.config.grid, launch.extended.config.block
        self.parameters.pointers = <void**>PyMem_Malloc(launch.packer.count * sizeof(void*))
        if self.parameters.pointers == NULL:
            raise MemoryError()
        launch.point_into(PyByteArray_AS_STRING(self.values), self.parameters.pointers)

    def __dealloc__(self):
        PyMem_Free(self.parameters.pointers)

    def set_in_graph(self):
        """Give `values` to the node in its graph, which changes no executable."""
        check("cuGraphKernelNodeSetParams", set_in_graph(self.handle, &self.parameters))


@cython.final
cdef class State:
    """What the nodes have of one input now."""

    # None for a number.
    cdef ArrayCore captured
    cdef bint writes
    cdef address_t ptr, alignment
    cdef object number
    # A node and one of its slots for each place where the input is.
    cdef list nodes, slots


@cython.final
cdef class Inputs:
    """A graph's inputs. Hold `lock` from `bind` until the graph is queued.

    `check_overlaps(values)` is called if `are_tied`, or if two arrays have one buffer or that of a log in `shared`.
    """

    def __cinit__(self, tuple captured not None, list written not None, alignments, list nodes not None,
                  list shared not None, bint are_tied, check_overlaps):
        cdef State state
        cdef Node node
        cdef Slot slot
        self.captured, self.written, self.nodes, self.shared, self.states = captured, written, nodes, shared, []
        self.are_tied, self.check_overlaps, self.lock = are_tied, check_overlaps, new_lock()
        for value, writes, alignment in zip(captured, written, alignments):
            state = State.__new__(State)
            state.writes, state.alignment, state.nodes, state.slots = writes, alignment, [], []
            if isinstance(value, ArrayCore):
                state.captured, state.ptr = value, value.ptr
            else:
                state.number = value.value
            self.states.append(state)
        for node in nodes:
            for slot in node.slots:
                state = self.states[slot.index]
                state.nodes.append(node)
                state.slots.append(slot)

    cdef bint are_plain(self, tuple values) except -1:
        """Return False if something other than a device array is in an array's place."""
        cdef Py_ssize_t i
        if len(values) != len(self.states):
            raise ArgumentError(f"graph: expected {len(self.states)} inputs, got {len(values)}")
        for i in range(len(values)):
            if (<State>self.states[i]).captured is not None and not isinstance(values[i], ArrayCore):
                return False
        return True

    cpdef int bind(self, tuple values) except -1:
        """Check `values`, and write them into the nodes' arguments."""
        cdef Py_ssize_t i
        cdef State state
        cdef bint moved = False
        self.are_plain(values)
        for i in range(len(values)):
            state = <State>self.states[i]
            if state.captured is not None:
                check_array(state, i, values[i])
                moved |= (<ArrayCore>values[i]).ptr != state.ptr
        if moved and (self.are_tied or self.may_overlap(values)):
            self.check_overlaps(values)
        for i in range(len(values)):
            state = <State>self.states[i]
            if state.captured is None:
                number = values[i].value if isinstance(values[i], Scalar) else values[i]
                # Other kinds of number, such as those of ctypes, can change.
                if number is not state.number or type(number) not in (int, float):
                    self.is_stale = True
                    bind_number(state, i, number)
        # Nothing can be refused any more, so the addresses are always a set that has passed the checks.
        for i in range(len(values) if moved else 0):
            state = <State>self.states[i]
            if state.captured is not None and (<ArrayCore>values[i]).ptr != state.ptr:
                self.is_stale = True
                bind_address(state, (<ArrayCore>values[i]).ptr)
        return 0

    cdef bint may_overlap(self, tuple values) except -1:
        cdef set buffers = set()
        cdef Py_ssize_t i, count = 0
        for i in range(len(values)):
            if (<State>self.states[i]).captured is not None:
                buffers.add((<ArrayCore>values[i])._accesses.root())
                count += 1
        for accesses in self.shared:
            if (<AccessLog>accesses).root() in buffers:
                return True
        return len(buffers) < count

    cdef Py_ssize_t list_uses(self, tuple values, Use* uses) noexcept:
        cdef Py_ssize_t i, count = 0
        for i in range(len(values)):
            if (<State>self.states[i]).captured is not None:
                uses[count] = Use(<PyObject*>(<ArrayCore>values[i])._accesses, (<State>self.states[i]).writes)
                count += 1
        return count

    def set_in_executable(self, executable):
        """Give the stale nodes' arguments to an executable. Replays that are queued already keep the old ones."""
        cdef void* handle = as_pointer(executable)
        cdef Node node
        for node in self.nodes:
            if node.is_stale:
                check("cuGraphExecKernelNodeSetParams", set_in_executable(handle, node.handle, &node.parameters))
                node.is_stale = False


cdef int check_array(State state, Py_ssize_t index, object value) except -1:
    cdef ArrayCore old = state.captured, new = <ArrayCore>value
    if not isinstance(value, ArrayCore):
        expected, got = "a device array", describe(value)
    elif new.element is not old.element and new.element.dtype != old.element.dtype:
        expected, got = old.dtype, new.dtype
    elif new.ndim != old.ndim or memcmp(new.dims, old.dims, old.ndim * sizeof(Py_ssize_t)):
        expected, got = f"shape {old.shape}", new.shape
    elif not has_strides_of(new, old):
        expected, got = f"strides {old.strides}", new.strides
    elif new.context is not old.context:
        expected, got = f"an array on {old.context._description}", f"one on {new.context._description}"
    elif new.readonly and state.writes:
        expected, got = "an array that it can write", "a read-only one"
    elif (new.ptr - old.ptr) & (state.alignment - 1):
        expected = f"an address of {old.ptr % state.alignment} modulo {state.alignment}, as when captured"
        got = new.ptr % state.alignment
    else:
        return 0
    raise ArgumentError(f"graph, input {index + 1}: expected {expected}, got {got}")


cdef inline bint has_strides_of(ArrayCore new, ArrayCore old) noexcept:
    cdef int axis
    for axis in range(0 if new.contiguous and old.contiguous else old.ndim):
        if old.dims[axis] > 1 and new.dims[old.ndim + axis] != old.dims[old.ndim + axis]:
            return False
    return True


cdef inline char* place_of(State state, Py_ssize_t i) noexcept:
    """Return where an input's `i`th place is, and mark its node as stale."""
    (<Node>state.nodes[i]).is_stale = True
    return PyByteArray_AS_STRING((<Node>state.nodes[i]).values) + (<Slot>state.slots[i]).offset


cdef void bind_address(State state, address_t ptr) noexcept:
    cdef Py_ssize_t i
    cdef address_t address
    cdef char* place
    for i in range(len(state.slots)):
        # A view's address moves as far as its input's. In a packed struct it may be misaligned.
        place = place_of(state, i)
        memcpy(&address, place, sizeof(address))
        address += ptr - state.ptr
        memcpy(place, &address, sizeof(address))
    state.ptr = ptr


cdef int bind_number(State state, Py_ssize_t index, object number) except -1:
    cdef Py_ssize_t i
    cdef bytes data = None
    state.number = rule = None
    for i in range(len(state.slots)):
        if (<Slot>state.slots[i]).rule is not rule:
            rule = (<Slot>state.slots[i]).rule
            try:
                data = packed_number(rule, number)
            except RefusalError as refusal:
                kernel = (<Node>state.nodes[i]).launch.packer.display_name
                problem = f"expected {rule.expected} for {kernel}, got {refusal.got}"
                raise ArgumentError(f"graph, input {index + 1}: {problem}") from None
        memcpy(place_of(state, i), <char*>data, len(data))
    state.number = number
    return 0
