# cython: boundscheck=False, wraparound=False
"""Choosing a template's instance or an overload by the types of a call's arguments."""

from cpython.object cimport Py_TYPE, PyObject
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

import numpy

from cudrv.arrays._array cimport ArrayCore
from cudrv.arrays._dtype cimport DTypeInfo
from cudrv.bindings._cpython cimport is_child, likely, small_int
from cudrv.interop._foreign_array cimport ArrayInfo, ArrayLibrary, library_of
from cudrv.kernels._launch cimport KEYWORD_COUNT, KernelCore, PyVectorcall_NARGS, option_index, tuple_item, tuple_size

from cudrv.arrays._dtype import mask_of
from cudrv.kernels.parameter_names import LAUNCH_OPTIONS

cdef enum:
    MOST_ARGUMENTS = 64
    # A scalar's code is the address of its Python type, and an array's is odd, so these collide with neither.
    UNKNOWN = 0
    SMALL_INT = 2
    LARGE_INT = 4

cdef unsigned RECORD = mask_of(["record"])
cdef frozenset SCALAR_TYPES = frozenset(
    [bool, complex, type(None), *(numpy.dtype(code).type for code in "?bBhHiIlLqQefdFD")]
)


cdef inline uint64_t array_code(DTypeInfo element, int ndim, bint contiguous, bint readonly) except? 0:
    cdef uint64_t kind = <Py_hash_t>hash(element.dtype) if element.bit == RECORD else element.size
    return kind << 32 | ndim << 24 | contiguous << 23 | element.bit << 2 | readonly << 1 | 1


cdef inline uint64_t type_code(PyObject* value) except? 0:
    """Return a number that is the same only for arguments that `argument_types.type_of` takes as the same."""
    cdef long long number
    cdef ArrayLibrary library
    cdef ArrayInfo info
    if is_child(value, <PyObject*>ArrayCore):
        return array_code(
            (<ArrayCore>value).element, (<ArrayCore>value).ndim, (<ArrayCore>value).contiguous,
            (<ArrayCore>value).readonly,
        )
    kind = <object>Py_TYPE(<object>value)
    if kind is int:
        if not small_int(value, &number):
            return SMALL_INT if -2147483648 <= <object>value <= 2147483647 else LARGE_INT
        return SMALL_INT if -2147483648LL <= number <= 2147483647 else LARGE_INT
    if kind is float or kind in SCALAR_TYPES:
        return <uintptr_t><PyObject*>kind
    library = library_of(<object>value)
    if library is not None and library.read_metadata(<object>value, &info):
        return array_code(<DTypeInfo>info.element, info.ndim, info.contiguous, library.immutable)
    return UNKNOWN


cdef class FamilyCore(KernelCore):
    """The compiled base of `KernelFamily`. It calls `resolve` only for argument types that it has not cached."""

    cdef dict kernels
    cdef KernelCore chosen
    cdef Py_ssize_t last_count
    cdef uint64_t last_codes[MOST_ARGUMENTS]

    def __cinit__(self):
        self.vectorcall = call
        self.kernels = {}
        self.last_count = -1

    cdef KernelCore find(self, PyObject** arguments, Py_ssize_t count):
        cdef uint64_t codes[MOST_ARGUMENTS]
        cdef Py_ssize_t i
        cdef bint known = count <= MOST_ARGUMENTS
        for i in range(count if known else 0):
            codes[i] = type_code(arguments[i])
            known &= codes[i] != UNKNOWN
        if likely(known and count == self.last_count and not memcmp(codes, self.last_codes, count * sizeof(uint64_t))):
            return self.chosen
        key = (<char*>codes)[:count * sizeof(uint64_t)] if known else None
        cdef KernelCore kernel = self.kernels.get(key)
        if kernel is None:
            kernel = self.resolve(*[<object>arguments[i] for i in range(count)])
        if known:
            self.kernels[key] = kernel
            self.chosen, self.last_count = kernel, count
            memcpy(self.last_codes, codes, count * sizeof(uint64_t))
        return kernel


cdef object call(PyObject* family, PyObject** arguments, size_t flagged_count, PyObject* names):
    cdef Py_ssize_t i, count = PyVectorcall_NARGS(flagged_count)
    cdef KernelCore kernel = None
    for i in range(0 if names == NULL else tuple_size(names)):
        if option_index(tuple_item(names, i)) == KEYWORD_COUNT:
            kernel = resolve_by_name(<object>family, arguments, count, <tuple>names)
            break
    else:
        kernel = (<FamilyCore>family).find(arguments, count)
    return kernel.vectorcall(<PyObject*>kernel, arguments, flagged_count, names)


cdef KernelCore resolve_by_name(object family, PyObject** arguments, Py_ssize_t count, tuple names):
    cdef Py_ssize_t i
    named = {names[i]: <object>arguments[count + i] for i in range(len(names)) if names[i] not in LAUNCH_OPTIONS}
    return family.resolve(*[<object>arguments[i] for i in range(count)], **named)
