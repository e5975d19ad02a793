# cython: boundscheck=False, wraparound=False, cdivision=True
"""The launch path: from a call of a `Kernel` to `cuLaunchKernel`."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.number cimport PyIndex_Check, PyNumber_AsSsize_t
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

import sys

import numpy

from cudrv.arrays._array cimport ArrayCore, DescriptorCore, MirrorCore
from cudrv.bindings._cpython cimport likely, unlikely
from cudrv.bindings._driver_table cimport as_pointer, check, driver, get_context, is_capturing
from cudrv.interop._foreign_array cimport (
    ArrayLibrary,
    current_handle,
    is_foreign,
    is_traced,
    note_change,
    stream_or_default,
)
from cudrv.kernels._arguments cimport Packer, pack
from cudrv.kernels._array_arguments cimport FOREIGN_IN_PLACE, TO_HOLD, GivenArray, Packed, Preparation, use
from cudrv.kernels._launch_config cimport Dims, ExtendedLaunch, choose_geometry, configure_extended
from cudrv.kernels._prepared_launch cimport prepared_launch
from cudrv.ordering._access_log cimport AccessLog
from cudrv.ordering._capturing cimport observer_count
from cudrv.ordering._launch_log cimport launch_log, note_launch
from cudrv.ordering._operation cimport Use, begin, begin_watching, end
from cudrv.ordering._profiling cimport is_profiling, recorder
from cudrv.ordering._timeline cimport Timeline
from cudrv.streams._selection cimport (
    ContextCore,
    StreamCore,
    hosts_context,
    launch_stream,
    leaves_stream_open,
    resolve_stream,
    selects_nothing,
)

from cudrv.arrays._array import whole_of
from cudrv.kernels.parameter_names import LAUNCH_OPTIONS

cdef extern from "Python.h":
    """
    static void cudrv_use_vectorcall(PyObject* kind, Py_ssize_t offset) {
        ((PyTypeObject*)kind)->tp_vectorcall_offset = offset;
        ((PyTypeObject*)kind)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
    """
    void cudrv_use_vectorcall(object kind, Py_ssize_t offset)
    PyObject** items_of "PySequence_Fast_ITEMS"(object items) noexcept
    object PyVectorcall_Call(object function, object arguments, object keywords)

cdef enum:
    STACK_WORDS = 256

KEYWORDS = tuple([sys.intern(word) for word in LAUNCH_OPTIONS])
cdef object ndarray = numpy.ndarray


@cython.final
cdef class Function:
    """A kernel's `CUfunction` in one context, with the limits from its `KernelOccupancy` cached for launches."""

    def __cinit__(self, ContextCore context not None, occupancy, bint writes_variables):
        self.pointer = as_pointer(occupancy.handle)
        self.handle = occupancy.handle
        self.context = context
        self.occupancy = occupancy
        self.accesses = <AccessLog?>occupancy.image.accesses
        self.writes_variables = writes_variables
        self.max_threads = occupancy.max_threads
        self.needs_cluster = occupancy.needs_cluster
        self.block_sizes = {}
        self.most_blocks = {}
        self.last_shared = -1

    cdef int use_shared(self, Py_ssize_t shared) except -1:
        size = self.block_sizes.get(shared)
        if size is None:
            size = self.block_sizes[shared] = self.occupancy.fit(shared)
        self.last_shared, self.last_block_size = shared, size
        return 0


cdef class KernelCore:
    """The compiled base of `Kernel`. `load(context)` returns the kernel's `Function` in that context."""

    def __init__(self, Packer packer not None, load):
        self._packer = packer
        self.load = load
        self.functions = {}
        self.vectorcall = call

    def __call__(self, *args, **keywords):
        return PyVectorcall_Call(self, args, keywords)

    cpdef Function _function(self, ContextCore context):
        function = self.functions.get(context)
        if function is None:
            for closed in [each for each in self.functions.copy() if each._raw.closed]:
                self.functions.pop(closed, None)
            function = self.functions.setdefault(context, self.load(context))
        self.last = function
        return function

    def _launch_prepared(self, list args not None, dict keywords not None, Preparation preparation not None):
        """Do one of the two passes that `Preparation` describes."""
        cdef PyObject* options[KEYWORD_COUNT]
        read_options(keywords, options)
        launch_from_heap(self, items_of(args), len(args), options, preparation)


def use_vectorcall(type subclass):
    """Have calls of `subclass` skip the tuple and dict of `__call__`, which Cython does not arrange for a class."""
    cdef KernelCore sample = KernelCore.__new__(KernelCore)
    cudrv_use_vectorcall(subclass, <char*>&sample.vectorcall - <char*><PyObject*>sample)
    return subclass


cdef int read_options(dict keywords, PyObject** options) except -1:
    """Fill `options` with references that are borrowed from `keywords`."""
    for i in range(KEYWORD_COUNT):
        value = keywords.get(KEYWORDS[i])
        options[i] = NULL if value is None else <PyObject*>value
    return 0


cdef tuple as_arrays(PyObject* given):
    if given == NULL:
        return ()
    arrays = <object>given
    if type(arrays) in (tuple, list):
        return tuple(arrays)
    is_one = isinstance(arrays, (ArrayCore, ndarray, MirrorCore, DescriptorCore)) or is_foreign(arrays)
    return (arrays,) if is_one else tuple(arrays)


cdef Py_ssize_t parse_shared(object given) except -1:
    if not PyIndex_Check(given):
        raise TypeError(f"shared is a number of bytes, got {given!r}")
    cdef Py_ssize_t shared = PyNumber_AsSsize_t(given, ValueError)
    if shared < 0:
        raise ValueError(f"shared cannot be negative, got {shared}")
    return shared


cdef inline size_t scratch_size(Packer packer, Py_ssize_t most_uses) noexcept:
    # The module's use is one more than the arguments can have.
    cdef size_t lists = most_uses * (sizeof(void*) + sizeof(GivenArray)) + (most_uses + 1) * sizeof(Use)
    return packer.nbytes + packer.count * sizeof(void*) + lists


cdef inline void start_packing(Packed* packed, Packer packer, char* scratch, Py_ssize_t most_uses,
                               PyObject* held) noexcept:
    cdef void** pointers = <void**>(scratch + packer.nbytes)
    cdef PyObject** written = <PyObject**>(pointers + packer.count)
    cdef GivenArray* arrays = <GivenArray*>(written + most_uses)
    packed[0] = Packed(
        scratch, pointers, <Use*>(arrays + most_uses), 0, NULL, 0, False, NULL, written, 0, held, NULL,
        <PyObject*>packer.texture_reads, arrays, 0,
    )


cdef object call(PyObject* kernel, PyObject** arguments, size_t flagged_count, PyObject* names):
    cdef Py_ssize_t i, known, count = PyVectorcall_NARGS(flagged_count)
    cdef PyObject* options[KEYWORD_COUNT]
    for i in range(KEYWORD_COUNT):
        options[i] = NULL
    for i in range(0 if names == NULL else tuple_size(names)):
        known = option_index(tuple_item(names, i))
        if unlikely(known == KEYWORD_COUNT):
            return call_by_name(<KernelCore>kernel, arguments, count, <tuple>names)
        options[known] = NULL if arguments[count + i] == <PyObject*>None else arguments[count + i]
    launch_from_stack(<KernelCore>kernel, arguments, count, options)


cdef object call_by_name(KernelCore kernel, PyObject** arguments, Py_ssize_t count, tuple names):
    cdef PyObject* options[KEYWORD_COUNT]
    cdef Packer packer = kernel._packer
    cdef Py_ssize_t i, place
    cdef tuple order = packer.orders.get((count, names))
    if order is None:
        places = {names[i]: count + i for i in range(len(names))}
        of_options = tuple([places.pop(name, -1) for name in KEYWORDS])
        order = (*of_options, *packer.names.bind(packer.display_name, range(count), places))
        packer.orders[count, names] = order
    for i in range(KEYWORD_COUNT):
        place = order[i]
        options[i] = NULL if place < 0 or arguments[place] == <PyObject*>None else arguments[place]
    cdef list args = [<object>arguments[<Py_ssize_t>order[i]] for i in range(KEYWORD_COUNT, len(order))]
    launch_from_stack(kernel, items_of(args), len(args), options)


cdef inline int launch_from_stack(KernelCore kernel, PyObject** arguments, Py_ssize_t count,
                                  PyObject** options) except -1:
    cdef double stack[STACK_WORDS]
    cdef Packed packed
    cdef bint declares = options[READS] != NULL or options[WRITES] != NULL
    if unlikely(declares or scratch_size(kernel._packer, kernel._packer.most_uses) > sizeof(stack)):
        return launch_from_heap(kernel, arguments, count, options, None)
    start_packing(&packed, kernel._packer, <char*>stack, kernel._packer.most_uses, NULL)
    if unlikely(kernel._packer.has_nested_arrays):
        held = []
        packed.held = <PyObject*>held
    return launch(kernel, arguments, count, options, &packed, None, None)


cdef int launch_from_heap(KernelCore kernel, PyObject** arguments, Py_ssize_t count, PyObject** options,
                          Preparation preparation) except -1:
    cdef tuple reads = as_arrays(options[READS]), writes = as_arrays(options[WRITES])
    cdef Py_ssize_t most_arrays = len(reads) + len(writes) + (0 if preparation is None else len(preparation.found))
    cdef Py_ssize_t most_uses = kernel._packer.most_uses + 2 * most_arrays
    cdef list held = []
    cdef Packed packed
    cdef char* scratch = <char*>PyMem_Malloc(scratch_size(kernel._packer, most_uses))
    if scratch == NULL:
        raise MemoryError()
    try:
        start_packing(&packed, kernel._packer, scratch, most_uses, <PyObject*>held)
        packed.declares = options[READS] != NULL or options[WRITES] != NULL
        packed.preparation = NULL if preparation is None else <PyObject*>preparation
        return launch(kernel, arguments, count, options, &packed, reads, writes)
    finally:
        PyMem_Free(scratch)


cdef int launch(KernelCore kernel, PyObject** arguments, Py_ssize_t count, PyObject** options, Packed* packed,
                tuple reads, tuple writes) except -1:
    cdef Packer packer = kernel._packer
    pack(packer, arguments, count, packed)
    if unlikely(reads is not None):
        packer.declare_all("reads", reads, False, packed)
        packer.declare_all("writes", writes, True, packed)
        # The first pass of a preparation only finds the arrays.
        if packed.preparation != NULL and (<Preparation>packed.preparation).upload is None:
            return 0

    cdef StreamCore stream = None
    if likely(packed.slow_path_flags == 0):
        stream = launch_stream(options[STREAM], packed.context)
    elif packed.slow_path_flags == FOREIGN_IN_PLACE:
        stream = library_stream(packed, options[STREAM])
    elif packed.slow_path_flags & TO_HOLD:
        return launch_from_heap(kernel, arguments, count, options, None)
    if unlikely(stream is None or (packed.context != NULL and packed.context != <PyObject*>stream.context)):
        return launch_slowly(kernel, arguments, options, reads if packed.declares else None, writes)
    if unlikely(observer_count) and packed.preparation == NULL and has_inputs(stream._timeline):
        return launch_slowly(kernel, arguments, options, reads if packed.declares else None, writes)
    cdef Function function = kernel.last
    if unlikely(function is None or function.context is not stream.context):
        function = kernel._function(stream.context)

    cdef Dims grid, block
    cdef Py_ssize_t shared = 0 if likely(options[SHARED] == NULL) else parse_shared(<object>options[SHARED])
    if unlikely(shared != function.last_shared):
        function.use_shared(shared)
    if not choose_geometry(
        <PyObject*>function.occupancy, options[THREADS], options[GRID], options[BLOCK], function.last_block_size,
        function.max_threads, &grid, &block,
    ):
        return 0

    cdef uintptr_t is_extended = <uintptr_t>options[CLUSTER] | <uintptr_t>options[COOPERATIVE] | function.needs_cluster
    is_extended |= <uintptr_t>options[OVERLAP]
    if unlikely(is_extended or function.access_checks is not None or is_only_prepared(packed)):
        return launch_extended(function, packer, options, packed, stream, &grid, &block, shared)
    accept(function, packed, &grid, &block, shared)
    cdef Timeline timeline = stream._timeline
    # `library_stream` has already asked the driver whether the stream is capturing.
    cdef bint watched = timeline.watched and (timeline.borrowed or packed.slow_path_flags != FOREIGN_IN_PLACE)
    cdef int status, pushed = begin_watching(timeline, packed.uses, packed.use_count, watched)
    # A launch blocks once the stream's queue is full.
    with nogil:
        status = driver.cuLaunchKernel(
            function.pointer, <unsigned>grid.x, <unsigned>grid.y, <unsigned>grid.z,
            <unsigned>block.x, <unsigned>block.y, <unsigned>block.z,
            <unsigned>shared, timeline.stream, packed.pointers, NULL,
        )
    end(timeline, pushed)
    check("cuLaunchKernel", status)
    return note_launch(timeline, packer.display_name, pushed)


cdef inline bint is_only_prepared(Packed* packed) noexcept:
    return packed.preparation != NULL and (<Preparation>packed.preparation).places is not None


cdef inline int accept(Function function, Packed* packed, Dims* grid, Dims* block, Py_ssize_t shared) except -1:
    """Refuse a launch that would run past an array, or else note what it changes."""
    cdef Py_ssize_t i
    if function.reach is not None:
        function.reach.check(packed, grid, block, shared)
    for i in range(packed.written_count):
        note_change(<ArrayLibrary>packed.library, packed.written[i])
    # Logging this access orders the module's variables, and keeps it loaded until the launch is done.
    use(packed, <PyObject*>function.accesses, function.writes_variables)
    if is_profiling() and not is_only_prepared(packed):
        describe(function, packed)
    return 0


cdef int describe(Function function, Packed* packed) except -1:
    """Tell the open profile of a launch."""
    cdef Py_ssize_t i, nbytes = 0
    cdef GivenArray* given
    arrays = [(function.accesses, "its module's variables")]
    for i in range(packed.array_count):
        given = &packed.arrays[i]
        if not isinstance(<object>given.array, ArrayCore):
            nbytes += given.nbytes
        else:
            is_packed = packed.values <= given.target < <char*>packed.pointers
            name = function.parameters.pointer_at(given.target - packed.values)[0] if is_packed else "a list"
            array = <ArrayCore>whole_of(<object>given.array)
            nbytes += array.nbytes
            arrays.append((array._accesses, f"{name}: {array.dtype} {array.shape} at {array.ptr:#x}"))
    recorder.describe(function.occupancy.display_name, nbytes, arrays)
    return 0


cdef int launch_extended(Function function, Packer packer, PyObject** options, Packed* packed, StreamCore stream,
                         Dims* grid, Dims* block, Py_ssize_t shared) except -1:
    cdef Timeline timeline = stream._timeline
    cdef ExtendedLaunch extended
    configure_extended(
        &extended, function.occupancy, function.most_blocks, grid, block, shared, options[CLUSTER],
        options[COOPERATIVE], options[OVERLAP], options[THREADS] != NULL,
    )
    accept(function, packed, grid, block, shared)
    if is_only_prepared(packed):
        (<Preparation>packed.preparation).launch = prepared_launch(function, packer, packed, &extended)
        return 0
    extended.config.stream = timeline.stream
    if function.access_checks is not None and launch_log.debug:
        from cudrv.kernels.checked_launch import launch_checked

        launch_checked(prepared_launch(function, packer, packed, &extended), stream)
        return 0
    cdef int status, pushed = begin(timeline, packed.uses, packed.use_count)
    with nogil:
        status = driver.cuLaunchKernelEx(&extended.config, function.pointer, packed.pointers, NULL)
    end(timeline, pushed)
    check("cuLaunchKernelEx", status)
    return note_launch(timeline, packer.display_name, pushed)


cdef bint has_inputs(Timeline timeline) except -1:
    capture = timeline.capture()
    return capture is not None and capture.recorder is not None


cdef StreamCore library_stream(Packed* packed, PyObject* named):
    """Return the current stream of the arrays' library if the launch is to run on it, and otherwise None.

    That stream already orders the work and the reuse of the memory, so cudrv need not import or track the arrays.
    """
    cdef ContextCore context = <ContextCore>packed.context
    cdef void* current
    get_context(&current)
    if unlikely(current != context.pointer and current != NULL and hosts_context() is not None):
        return None
    # The import refuses it.
    if unlikely(is_traced(<ArrayLibrary>packed.library)):
        return None
    cdef uintptr_t handle = current_handle(<ArrayLibrary>packed.library, context)
    cdef bint may_choose = named == NULL and (selects_nothing() or leaves_stream_open(context))
    cdef StreamCore own_stream = None
    if handle and may_choose and packed.use_count == 0:
        # Only the module's access is logged, and its unloading can wait until a capture is over. So the launch needs no
        # event after it.
        own_stream = (<ArrayLibrary>packed.library).pooled_stream_at(context, handle)
    if own_stream is None:
        own_stream = stream_or_default(context, handle)
    if not may_choose:
        if resolve_stream(None if named == NULL else <object>named, context)._timeline is not own_stream._timeline:
            return None
    return None if handle and is_capturing(<void*>handle) else own_stream


cdef int launch_slowly(KernelCore kernel, PyObject** arguments, PyObject** options, tuple reads,
                       tuple writes) except -1:
    cdef Py_ssize_t i
    keywords = {KEYWORDS[i]: <object>options[i] for i in range(KEYWORD_COUNT) if options[i] != NULL}
    if reads is not None:
        # They may have been iterators.
        keywords.update(reads=reads, writes=writes)
    kernel._launch_slowly([<object>arguments[i] for i in range(kernel._packer.count)], keywords)
    return 0
