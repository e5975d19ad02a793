# cython: boundscheck=False, wraparound=False, cdivision=True
"""Checking a launch's arguments against the kernel's parameters, field by field, and packing them for the driver."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.dict cimport PyDict_GetItem
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy, memset

import ctypes
import numbers

import numpy

from cudrv.arrays._array cimport DescriptorCore
from cudrv.kernels._array_arguments cimport TO_PREPARE, Preparation, declare, pack_array, pack_descriptor
from cudrv.kernels._numbers cimport pack_complex, pack_integer, pack_real
from cudrv.kernels._rules cimport (
    ARRAY,
    BFLOAT,
    BY_NAME,
    COMPLEX,
    HANDLE,
    RAW,
    SIGNED,
    TABLE,
    TENSOR_MAP,
    UNION,
    UNSIGNED,
    VIEW,
    Rule,
)
from cudrv.ordering._capturing cimport note_scalar

from cudrv.errors import ArgumentError
from cudrv.kernels import _rules
from cudrv.kernels.refusal import RefusalError, describe
from cudrv.kernels.scalar import Scalar

cdef enum:
    TENSOR_MAP_BYTES = 128
    MOST_NESTED_LISTS = 64

cdef object ABSENT = _rules.ABSENT
cdef object numpy_void = numpy.void, scalar_type = Scalar
cdef tuple RAW_STRUCTS = (bytes, bytearray, numpy.void, ctypes.Structure, ctypes.Union, ctypes.Array)
cdef tuple SIZED_SCALARS = (numpy.number, numpy.bool_, ctypes._SimpleCData)


cdef int pack_value(Rule rule, object value, char* target, Packed* packed) except -1:
    """Pack any value, or raise `RefusalError`. The target of an integer must have room for eight bytes."""
    cdef int form = rule.check.form
    if form == VIEW:
        return pack_array(rule, value, target, packed)
    if form == POINTER or form == TABLE:
        return pack_table(rule, value, target, packed)
    value = number_of(rule, value, target, packed)
    if is_descriptor_for(rule, value):
        return pack_descriptor(<DescriptorCore>value, target, packed)
    if form in (SIGNED, UNSIGNED, HANDLE):
        return pack_integer(rule, value, target)
    if form == REAL or form == BFLOAT:
        return pack_real(rule, value, target)
    if form == RAW:
        return pack_raw(rule, value, target, packed)
    if form == COMPLEX and pack_complex(rule, value, target):
        return 0
    return pack_struct(rule, value, target, packed)


cdef inline object number_of(Rule rule, object value, char* target, Packed* packed):
    """Return a `Scalar`'s number, and any other value as it is."""
    if type(value) is not scalar_type or rule.check.form not in (SIGNED, UNSIGNED, HANDLE, REAL, BFLOAT, COMPLEX, RAW):
        return value
    note_scalar(value)
    if packed.preparation != NULL:
        (<Preparation>packed.preparation).note(packed, rule, value, target)
    return value.value


def packed_number(Rule rule not None, value):
    """Return the bytes of a number that takes the place of a `Scalar`, or raise `RefusalError`."""
    cdef uint64_t number[2]
    cdef Packed packed
    if type(value) not in (float, int) and not isinstance(value, (numbers.Number, numpy.generic, ctypes._SimpleCData)):
        raise RefusalError(describe(value))
    memset(&packed, 0, sizeof(packed))
    pack_value(rule, value, <char*>number, &packed)
    return (<char*>number)[:rule.check.size]


cdef inline bint is_descriptor_for(Rule rule, object value) except -1:
    return rule.check.form in (HANDLE, TENSOR_MAP, RAW) and isinstance(value, DescriptorCore) and (
        (<DescriptorCore>value)._size == rule.check.size
    )


cdef int pack_field(Rule rule, object value, char* target, Packed* packed) except -1:
    """Do `pack_value` for a part of a struct, whose bytes are zeros, and write no byte that is not its own."""
    cdef uint64_t number[2]
    cdef int form = rule.check.form
    if rule.most_uses and not small_int(<PyObject*>value, <long long*>number):
        # Another thread could take the array out of its dict or list while the launch waits.
        (<list>packed.held).append(value)
        if form != HANDLE or is_descriptor_for(rule, value):
            if form == POINTER and pack_usual(&rule.check, <PyObject*>value, target, packed):
                return 0
            return pack_value(rule, value, target, packed)
    if form not in (SIGNED, UNSIGNED, HANDLE, REAL, BFLOAT):
        return pack_value(rule, value, target, packed)
    if not pack_common(&rule.check, <PyObject*>value, <char*>number, packed):
        pack_value(rule, number_of(rule, value, target, packed), <char*>number, packed)
    if rule.bits:
        store_bits(rule, <unsigned char*>number, <unsigned char*>target)
    elif rule.check.size == 4:
        # A size that the compiler knows makes a move, where any other makes a call.
        memcpy(target, number, 4)
    else:
        memcpy(target, number, rule.check.size)
    return 0


cdef void store_bits(Rule rule, unsigned char* number, unsigned char* target) noexcept:
    cdef int bit
    for bit in range(min(rule.bits, 8 * rule.check.size)):
        target[(rule.shift + bit) // 8] |= (number[bit // 8] >> bit % 8 & 1) << (rule.shift + bit) % 8


cdef int pack_struct(Rule rule, object value, char* target, Packed* packed) except -1:
    """Pack a struct, a union or a fixed array."""
    cdef bint has_every_field = rule.fields is not None and rule.check.form != UNION
    if has_every_field and rule.check.form != BY_NAME and type(value) is tuple:
        if len(<tuple>value) == len(rule.fields):
            return pack_fields(rule, <tuple>value, target, packed)
    cdef tuple values = in_order(rule, <dict>value) if has_every_field and type(value) is dict else None
    if values is not None:
        return pack_fields(rule, values, target, packed)
    if packed.declares or not rule.has_pointers:
        if isinstance(value, numpy_void) and value.dtype in rule.same_layouts:
            value = value.tobytes()
        elif type(value) is not bytes and type(value) in rule.same_layouts:
            value = bytes(value)
        elif rule.check.size == TENSOR_MAP_BYTES and is_raw_tensor_map(value):
            value = (<char*><uintptr_t>value.getPtr())[:TENSOR_MAP_BYTES]
    if type(value) is not bytes or len(<bytes>value) != rule.check.size or (rule.has_pointers and not packed.declares):
        value = rule.unfold(value, rule.same_layouts, packed.declares)
    if type(value) is bytes:
        memcpy(target, <char*><bytes>value, rule.check.size)
        return 0
    if rule.check.form == ARRAY:
        memset(target, 0, rule.check.size)
        return pack_elements(rule.element, tuple(value), target, packed)
    return pack_fields(rule, tuple(value), target, packed)


cdef bint is_raw_tensor_map(object value) except -1:
    return type(value).__name__.startswith("CUtensorMap") and type(value).__module__.startswith("cuda.bindings")


cdef tuple in_order(Rule rule, dict given):
    """Return a dict's values in the order of the fields, or None unless it has exactly their names."""
    cdef Py_ssize_t i
    cdef PyObject* value
    if len(given) != len(rule.fields):
        return None
    cdef tuple values = PyTuple_New(len(given))
    for i in range(len(values)):
        value = PyDict_GetItem(given, (<Rule>rule.fields[i]).name)
        if value == NULL:
            return None
        Py_INCREF(<object>value)
        PyTuple_SET_ITEM(values, i, <object>value)
    return values


cdef int pack_fields(Rule rule, tuple values, char* target, Packed* packed) except -1:
    cdef Rule field = None
    cdef Py_ssize_t i
    memset(target, 0, rule.check.size)
    try:
        for i in range(len(rule.fields)):
            field = <Rule>rule.fields[i]
            if values[i] is not ABSENT:
                pack_field(field, values[i], target + field.check.offset, packed)
    except RefusalError as refusal:
        raise inside(refusal, field, f".{field.name}" if field.name else "")
    return 0


cdef int pack_elements(Rule element, tuple values, char* target, Packed* packed) except -1:
    cdef Py_ssize_t i = 0
    try:
        for i in range(len(values)):
            pack_field(element, values[i], target + i * element.check.size, packed)
    except RefusalError as refusal:
        raise inside(refusal, element, f"[{i}]")
    return 0


cdef object inside(object refusal, Rule rule, str step):
    refusal.path, refusal.expected = step + refusal.path, refusal.expected or rule.expected
    return refusal


cdef int pack_table(Rule rule, object value, char* target, Packed* packed) except -1:
    """Pack a list into a new device array, and pass that. Anything else is for `pack_array`."""
    if rule.make_element is not None and rule.item_size == TENSOR_MAP_BYTES and isinstance(value, DescriptorCore):
        value = [value]
    if rule.make_element is None or not isinstance(value, (list, tuple)):
        return pack_array(rule, value, target, packed)
    if packed.preparation == NULL:
        packed.slow_path_flags |= TO_PREPARE
        return 0
    cdef Preparation preparation = <Preparation>packed.preparation
    cdef tuple items = tuple(value)
    cdef bytearray data = bytearray(len(items) * rule.item_size)
    if rule.element is None:
        rule.element = rule.make_element()
    # A struct can point to its own kind, and so a list can contain itself.
    if preparation.depth == MOST_NESTED_LISTS:
        raise RefusalError(f"lists that are nested more than {MOST_NESTED_LISTS} deep")
    preparation.depth += 1
    pack_elements(rule.element, items, PyByteArray_AS_STRING(data), packed)
    preparation.depth -= 1
    preparation.take(None, False)
    if preparation.upload is None:
        return 0
    cdef ArrayCore table = preparation.upload(bytes(data))
    (<list>packed.held).append(table)
    note_own_array(packed, <PyObject*>table, target)
    use_array(packed, <PyObject*>table, rule.check.writes)
    memcpy(target, &table.ptr, sizeof(address_t))
    return 0


cdef int pack_raw(Rule rule, object value, char* target, Packed* packed) except -1:
    """Pack a value for a parameter of which only the size is known."""
    if isinstance(value, SIZED_SCALARS):
        data = value.tobytes() if isinstance(value, numpy.generic) else bytes(value)
        if len(data) != rule.check.size:
            raise RefusalError(f"a {type(value).__name__} of {len(data)} bytes")
        return pack_struct(rule, data, target, packed)
    if isinstance(value, RAW_STRUCTS) or is_raw_tensor_map(value):
        return pack_struct(rule, value, target, packed)
    if rule.check.size != sizeof(address_t) or isinstance(value, numbers.Number):
        raise RefusalError(describe(value))
    return pack_array(rule, value, target, packed)


@cython.final
cdef class Packer:
    """Checks and packs one kernel's arguments. `display_name` names the kernel and its signature in errors.

    `texture_reads` has the ways in which the kernel reads each texture, by its parameter's index and its offset there.
    Those under None are for any other texture.
    """

    def __cinit__(self, str display_name, rules, names, dict texture_reads not None):
        cdef Rule rule
        self.display_name, self.rules, self.names, self.count = display_name, tuple(rules), names, len(rules)
        self.orders = {}
        self.checks = <Check*>PyMem_Calloc(max(self.count, 1), sizeof(Check))
        if self.checks == NULL:
            raise MemoryError()
        for i, rule in enumerate(rules):
            self.checks[<Py_ssize_t>i] = rule.check
            self.checks[<Py_ssize_t>i].offset = self.nbytes
            self.nbytes += (rule.check.size + 7) & -8
            self.most_uses += rule.most_uses
            self.has_nested_arrays |= rule.most_uses > 0 and (rule.fields is not None or rule.element is not None)
        self.texture_reads = {
            place and self.checks[<Py_ssize_t>place[0]].offset + place[1]: ways for place, ways in texture_reads.items()
        }

    def __dealloc__(self):
        PyMem_Free(self.checks)

    @property
    def offsets(self):
        """Where each parameter starts in the packed arguments."""
        return [self.checks[i].offset for i in range(self.count)]

    cdef int refuse_count(self, Py_ssize_t count) except -1:
        raise ArgumentError(f"{self.display_name}: expected {self.count} arguments{self.names.listed()}, got {count}")

    cdef int pack_any(self, Py_ssize_t index, object value, Packed* packed) except -1:
        cdef Rule rule = <Rule>self.rules[index]
        try:
            return pack_value(rule, value, packed.values + self.checks[index].offset, packed)
        except RefusalError as refusal:
            place = f"argument {self.names.label(index)}{refusal.path}"
            message = f"{self.display_name}, {place}: expected {refusal.expected or rule.expected}, got {refusal.got}"
        raise ArgumentError(message)

    cdef int declare_all(self, str keyword, tuple arrays, bint write, Packed* packed) except -1:
        try:
            for value in arrays:
                declare(value, write, packed)
            return 0
        except RefusalError as refusal:
            problem = f"expected {refusal.expected or 'device or pinned arrays'}, got {refusal.got}"
        raise ArgumentError(f"{self.display_name}, {keyword}: {problem}")
