cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudrv.kernels._arguments cimport Packer
from cudrv.kernels._reach cimport ReachCheck
from cudrv.ordering._access_log cimport AccessLog
from cudrv.streams._selection cimport ContextCore

cdef extern from "Python.h":
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    Py_ssize_t tuple_size "PyTuple_GET_SIZE"(PyObject* items) noexcept
    PyObject* tuple_item "PyTuple_GET_ITEM"(PyObject* items, Py_ssize_t index) noexcept

cdef enum:
    THREADS, GRID, BLOCK, STREAM, SHARED, READS, WRITES, CLUSTER, COOPERATIVE, OVERLAP, KEYWORD_COUNT

cdef tuple KEYWORDS

ctypedef object (*Vectorcall)(PyObject*, PyObject**, size_t, PyObject*)


@cython.final
cdef class Function:
    cdef void* pointer
    cdef readonly object handle
    cdef ContextCore context
    cdef readonly object occupancy
    cdef AccessLog accesses
    cdef bint writes_variables
    cdef long long max_threads
    cdef uintptr_t needs_cluster
    cdef dict block_sizes
    cdef dict most_blocks
    cdef Py_ssize_t last_shared
    cdef long long last_block_size
    cdef public ReachCheck reach
    # An `AccessChecks`, if the module was loaded in debug mode.
    cdef public object access_checks
    cdef public object parameters

    cdef int use_shared(self, Py_ssize_t shared) except -1


cdef class KernelCore:
    cdef Vectorcall vectorcall
    cdef readonly Packer _packer
    cdef object load
    cdef dict functions
    cdef Function last

    cpdef Function _function(self, ContextCore context)


cdef inline Py_ssize_t option_index(PyObject* name) noexcept:
    """Return KEYWORD_COUNT for a name that is no launch option, or is not interned as those written in a call are."""
    cdef Py_ssize_t known
    for known in range(KEYWORD_COUNT):
        if name == tuple_item(<PyObject*>KEYWORDS, known):
            return known
    return KEYWORD_COUNT
