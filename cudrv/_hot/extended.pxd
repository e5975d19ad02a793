from cpython.object cimport PyObject

from cudrv._hot.geometry cimport Dims


# CUlaunchAttribute and CUlaunchConfig.
cdef struct Attribute:
    int kind
    int padding
    unsigned values[16]


cdef struct Config:
    unsigned grid[3]
    unsigned block[3]
    unsigned shared
    void* stream
    Attribute* attributes
    unsigned count


cdef struct Extended:
    Config config
    Attribute attributes[2]


cdef int configure(Extended* launch, object limits, dict known, Dims* grid, const Dims* block, Py_ssize_t shared,
                   PyObject* cluster, PyObject* cooperative, bint rounds_up) except -1
