"""Packing numbers."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.math cimport fabs, frexp, isfinite, ldexp, rint
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memcpy

import ctypes
import numbers

import numpy

from cudrv.kernels._rules cimport BFLOAT, SIGNED

from cudrv.kernels.refusal import RefusalError, describe

cdef extern from "Python.h":
    int PyFloat_Pack2(double value, char* target, int little_endian) except -1

cdef object ndarray = numpy.ndarray
cdef object numpy_bool = numpy.bool_
cdef object ctypes_number = ctypes._SimpleCData
# Concrete classes are tried before the abstract ones of `numbers`, whose checks run Python code.
cdef tuple REALS = (float, int, numpy.floating, numpy.integer, numpy.bool_)
cdef tuple COMPLEXES = (complex, numpy.complexfloating)


cdef int pack_integer(Rule rule, object value, char* target) except -1:
    cdef int overflow
    cdef long long small
    cdef bytes wide
    number = value
    if type(value) is not int:
        if isinstance(value, ctypes_number):
            return pack_integer(rule, value.value, target)
        if isinstance(value, numpy_bool):
            number = int(value)
        elif PyIndex_Check(value) and not isinstance(value, ndarray):
            number = PyNumber_Index(value)
        elif isinstance(value, bytes) and len(value) == rule.check.size == 1:
            number = int.from_bytes(value, "little", signed=rule.check.form == SIGNED)
        else:
            raise RefusalError(describe(value))
    small = PyLong_AsLongLongAndOverflow(number, &overflow)
    if overflow == 0 and store_integer(&rule.check, small, target):
        return 0
    cdef object bits = rule.bits or 8 * rule.check.size
    low = -(1 << (bits - 1)) if rule.check.form == SIGNED else 0
    if bits < 64 or not low <= number < low + (1 << bits):
        raise RefusalError(describe(value))
    wide = number.to_bytes(rule.check.size, "little", signed=rule.check.form == SIGNED)
    memcpy(target, <char*>wide, rule.check.size)
    return 0


cdef uint16_t to_bfloat16(double value) noexcept:
    """Round once, to nearest even: going through float first would round twice."""
    cdef int exponent
    cdef float rounded
    cdef uint32_t bits
    if isfinite(value):
        frexp(value, &exponent)
        exponent = max(exponent, -125) - 8
        value = ldexp(rint(ldexp(value, -exponent)), exponent)
    rounded = <float>value
    memcpy(&bits, &rounded, 4)
    return bits >> 16


cdef int store_real(double value, Py_ssize_t size, char* target) except -1:
    if size == 8:
        (<double*>target)[0] = value
    elif size == 4:
        (<float*>target)[0] = <float>value
    elif fabs(value) >= 65520:
        # Too large for a half: infinity, as for the other widths, where Python would raise.
        (<uint16_t*>target)[0] = 0xfc00 if value < 0 else 0x7c00
    else:
        PyFloat_Pack2(value, target, 1)
    return 0


cdef double real_of(object value) except? -1:
    if isinstance(value, ctypes_number):
        value = value.value
    # ml_dtypes' scalars are no `numbers.Real`.
    if isinstance(value, REALS) or isinstance(value, numbers.Real) or type(value).__name__ == "bfloat16":
        try:
            return value
        except (OverflowError, TypeError):
            pass
    raise RefusalError(describe(value))


cdef int pack_real(Rule rule, object value, char* target) except -1:
    if rule.check.form != BFLOAT:
        return store_real(real_of(value), rule.check.size, target)
    (<uint16_t*>target)[0] = to_bfloat16(real_of(value))
    return 0


cdef bint pack_complex(Rule rule, object value, char* target) except -1:
    """Return False if the value is no number."""
    cdef Py_ssize_t half = rule.check.size // 2
    cdef bint is_complex = isinstance(value, COMPLEXES)
    if not (is_complex or isinstance(value, REALS) or (type(value) is not tuple and isinstance(value, numbers.Real))):
        return False
    store_real(value.real if is_complex else real_of(value), half, target)
    store_real(value.imag if is_complex else 0, half, target + half)
    return True
