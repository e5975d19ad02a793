from cpython.object cimport PyObject

from cudrv.arrays._array cimport ArrayCore
from cudrv.bindings._cpython cimport float_value, is_child, is_float, likely, small_int, unlikely
from cudrv.bindings._driver_table cimport address_t
from cudrv.kernels._array_arguments cimport Packed, array_fault, note_own_array, pack_tensor, use_array
from cudrv.kernels._numbers cimport store_integer
from cudrv.kernels._rules cimport POINTER, REAL, Check


cdef class Packer:
    # The `Check` of each rule, side by side.
    cdef Check* checks
    cdef Py_ssize_t count
    cdef Py_ssize_t nbytes
    cdef Py_ssize_t most_uses
    # Whether a struct among the parameters can have arrays in it.
    cdef bint has_nested_arrays
    cdef dict texture_reads
    cdef readonly str display_name
    cdef readonly tuple rules
    cdef readonly object names
    # For the keywords and the count of each call so far, where its arguments and options are among its values.
    cdef dict orders

    cdef int refuse_count(self, Py_ssize_t count) except -1
    cdef int pack_any(self, Py_ssize_t index, object value, Packed* packed) except -1
    cdef int declare_all(self, str keyword, tuple arrays, bint write, Packed* packed) except -1


cdef inline bint pack_common(Check* check, PyObject* value, char* target, Packed* packed) noexcept:
    """Pack a valid device array, float or small int, into eight bytes. Return False for anything else."""
    cdef long long number
    if check.form == POINTER:
        if not is_child(value, <PyObject*>ArrayCore) or array_fault(
            check, (<ArrayCore>value).element.bit, (<ArrayCore>value).ptr,
            (<ArrayCore>value).size * (<ArrayCore>value).element.size,
            (<ArrayCore>value).contiguous, (<ArrayCore>value).readonly,
        ):
            return False
        (<address_t*>target)[0] = (<ArrayCore>value).ptr
        note_own_array(packed, value, target)
        use_array(packed, value, check.writes)
        return True
    if check.form == REAL and is_float(value):
        if check.size == 4:
            (<float*>target)[0] = <float>float_value(value)
        else:
            (<double*>target)[0] = float_value(value)
        return check.size >= 4
    return small_int(value, &number) and store_integer(check, number, target)


cdef inline bint pack_usual(Check* check, PyObject* value, char* target, Packed* packed) except -1:
    return likely(packed.preparation == NULL) and (
        likely(pack_common(check, value, target, packed)) or pack_tensor(check, value, target, packed)
    )


cdef inline int pack(Packer packer, PyObject** arguments, Py_ssize_t count, Packed* packed) except -1:
    cdef Py_ssize_t i
    cdef char* target
    if unlikely(count != packer.count):
        packer.refuse_count(count)
    for i in range(count):
        target = packed.values + packer.checks[i].offset
        packed.pointers[i] = target
        if not pack_usual(&packer.checks[i], arguments[i], target, packed):
            packer.pack_any(i, <object>arguments[i], packed)
    return 0
