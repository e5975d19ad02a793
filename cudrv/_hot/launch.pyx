# cython: boundscheck=False, wraparound=False
"""Calling a kernel."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.number cimport PyIndex_Check, PyNumber_AsSsize_t
from cpython.object cimport PyObject

import sys

import numpy

from cudrv._hot.arguments cimport Packed, Packer
from cudrv._hot.array cimport ArrayCore
from cudrv._hot.geometry cimport Dims, check_limits, cover, parse_dims, shape_block
from cudrv._hot.native cimport as_pointer, check, driver
from cudrv._hot.order cimport Record, Timeline, Use, begin, end
from cudrv._hot.selection cimport ContextCore, StreamCore, resolve_stream

cdef extern from "Python.h":
    """
    static void cudrv_use_vectorcall(PyObject* kind, Py_ssize_t offset) {
        ((PyTypeObject*)kind)->tp_vectorcall_offset = offset;
        ((PyTypeObject*)kind)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
    """
    void cudrv_use_vectorcall(object kind, Py_ssize_t offset)
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    object PyVectorcall_Call(object function, object arguments, object keywords)

ctypedef object (*Vectorcall)(PyObject*, PyObject**, size_t, PyObject*)

cdef enum:
    GRID, BLOCK, THREADS, SHARED, STREAM, READS, WRITES, KEYWORD_COUNT

cdef enum:
    STACK_WORDS = 256

cdef tuple KEYWORDS = tuple([
    sys.intern(word) for word in ("grid", "block", "threads", "shared", "stream", "reads", "writes")
])
cdef object ndarray = numpy.ndarray


@cython.final
cdef class Function:
    """A kernel as loaded into one context.

    `fit(shared)` readies it for that much dynamic shared memory, and returns its best block size there.
    """

    cdef void* pointer
    cdef readonly object handle
    cdef ContextCore context
    cdef object image
    cdef Record record
    cdef long long max_threads
    cdef object fit
    cdef dict block_sizes
    cdef Py_ssize_t last_shared
    cdef long long last_block_size

    def __cinit__(self, handle, ContextCore context not None, image, long long max_threads, fit):
        self.pointer = as_pointer(handle)
        self.handle = handle
        self.context = context
        self.image = image
        self.record = <Record?>image.record
        self.max_threads = max_threads
        self.fit = fit
        self.block_sizes = {}
        self.last_shared = -1

    cdef inline long long block_size(self, Py_ssize_t shared) except -1:
        if shared != self.last_shared:
            size = self.block_sizes.get(shared)
            if size is None:
                size = self.block_sizes[shared] = self.fit(shared)
            self.last_shared, self.last_block_size = shared, size
        return self.last_block_size


cdef class KernelCore:
    """The call of a kernel. `load(context)` gives its `Function` there."""

    cdef Vectorcall vectorcall
    cdef Packer packer
    cdef object load
    cdef dict functions
    cdef Function last

    def __init__(self, Packer packer not None, load):
        self.packer = packer
        self.load = load
        self.functions = {}
        self.vectorcall = call

    def __call__(self, *args, **keywords):
        return PyVectorcall_Call(self, args, keywords)

    def _function(self, ContextCore context not None):
        return self.function_in(context)

    @cython.final
    cdef inline Function function_in(self, ContextCore context):
        cdef Function function = self.last
        if function is None or function.context is not context:
            function = self.functions.get(context)
            if function is None:
                function = self.functions.setdefault(context, self.load(context))
            self.last = function
        return function


def use_vectorcall(type subclass):
    """Have calls of `subclass` skip the tuple and dict of `__call__`, which Cython does not arrange for a class."""
    cdef KernelCore sample = KernelCore.__new__(KernelCore)
    cudrv_use_vectorcall(subclass, <char*>&sample.vectorcall - <char*><PyObject*>sample)
    return subclass


cdef int read_keywords(tuple names, PyObject** values, PyObject** options) except -1:
    cdef Py_ssize_t i, known
    for i in range(len(names)):
        name = names[i]
        for known in range(KEYWORD_COUNT):
            if name is KEYWORDS[known]:
                break
        else:
            if name not in KEYWORDS:
                raise TypeError(f"a launch has no keyword {name!r}; it takes {', '.join(KEYWORDS)}")
            known = KEYWORDS.index(name)
        options[known] = values[i]
    return 0


cdef inline tuple as_arrays(object given):
    if given is None:
        return ()
    return (given,) if isinstance(given, (ArrayCore, ndarray)) else tuple(given)


cdef inline Py_ssize_t parse_shared(object given) except -1:
    if given is None:
        return 0
    if not PyIndex_Check(given):
        raise TypeError(f"shared is a number of bytes, got {given!r}")
    cdef Py_ssize_t shared = PyNumber_AsSsize_t(given, ValueError)
    if shared < 0:
        raise ValueError(f"shared cannot be negative, got {shared}")
    return shared


cdef object call(PyObject* callee, PyObject** arguments, size_t flagged_count, PyObject* names):
    cdef KernelCore kernel = <KernelCore>callee
    cdef Packer packer = kernel.packer
    cdef Py_ssize_t i, count = PyVectorcall_NARGS(flagged_count)
    cdef PyObject* options[KEYWORD_COUNT]
    cdef double stack[STACK_WORDS]
    cdef char* memory = <char*>stack
    cdef Packed packed
    for i in range(KEYWORD_COUNT):
        options[i] = <PyObject*>None
    if names != NULL:
        read_keywords(<tuple>names, arguments + count, options)
    cdef tuple reads = as_arrays(<object>options[READS]), writes = as_arrays(<object>options[WRITES])

    # One more use than there are arrays: the module's.
    cdef size_t uses_at = packer.nbytes + packer.count * sizeof(void*)
    cdef size_t nbytes = uses_at + (packer.count + len(reads) + len(writes) + 1) * sizeof(Use)
    if nbytes > sizeof(stack):
        memory = <char*>PyMem_Malloc(nbytes)
        if memory == NULL:
            raise MemoryError()
    try:
        packed = Packed(memory, <void**>(memory + packer.nbytes), <Use*>(memory + uses_at), 0, NULL, False)
        packer.pack(arguments, count, &packed)
        if reads:
            packer.declare("reads", reads, False, &packed)
        if writes:
            packer.declare("writes", writes, True, &packed)
        home = None if packed.context == NULL else <ContextCore>packed.context
        stream = resolve_stream(<object>options[STREAM], home)
        if packed.mixed or (packed.context != NULL and packed.context != <PyObject*>stream.context):
            packer.refuse_device(arguments, reads + writes, stream.context)
        launch(packer.title, kernel.function_in(stream.context), stream, options, &packed)
    finally:
        if memory != <char*>stack:
            PyMem_Free(memory)


cdef int launch(str title, Function function, StreamCore stream, PyObject** options, Packed* packed) except -1:
    cdef Dims grid, block, threads
    cdef PyObject* nothing = <PyObject*>None
    cdef Py_ssize_t shared = parse_shared(<object>options[SHARED])
    cdef long long best_size = function.block_size(shared)
    if options[BLOCK] != nothing:
        parse_dims("block", <object>options[BLOCK], 1, &block)
    if options[THREADS] != nothing and options[GRID] == nothing:
        parse_dims("threads", <object>options[THREADS], 0, &threads)
        if options[BLOCK] == nothing:
            shape_block(&threads, best_size, &block)
        cover(&threads, &block, &grid)
    elif options[THREADS] == nothing and options[GRID] != nothing and options[BLOCK] != nothing:
        parse_dims("grid", <object>options[GRID], 0, &grid)
    else:
        raise TypeError(f"{title}: give either threads= (with block=, if you wish) or both grid= and block=")
    check_limits(title, &grid, &block, function.max_threads)
    if grid.x == 0 or grid.y == 0 or grid.z == 0:
        return 0

    # The stamp keeps the module loaded until this launch is done.
    packed.uses[packed.use_count] = Use(<PyObject*>function.record, False)
    cdef Timeline timeline = stream._timeline
    cdef int status, pushed = begin(timeline, packed.uses, packed.use_count + 1)
    # A launch blocks once the stream's queue is full.
    with nogil:
        status = driver.cuLaunchKernel(
            function.pointer, <unsigned>grid.x, <unsigned>grid.y, <unsigned>grid.z,
            <unsigned>block.x, <unsigned>block.y, <unsigned>block.z,
            <unsigned>shared, timeline.stream, packed.pointers, NULL,
        )
    end(timeline, pushed)
    return check("cuLaunchKernel", status)
