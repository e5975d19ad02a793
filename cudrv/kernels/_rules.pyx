"""The compiled form of what a C++ type accepts. `parameters.py` makes the rules, and `_arguments` applies them."""

from libc.limits cimport LLONG_MAX

import collections
import sys

ABSENT = object()
"""In place of the value of a union's member that is not the one given."""

Place = collections.namedtuple("Place", "offset value rule use")

cdef dict FORMS = {
    "POINTER": POINTER, "TABLE": TABLE, "VIEW": VIEW, "SIGNED": SIGNED, "UNSIGNED": UNSIGNED, "HANDLE": HANDLE,
    "REAL": REAL, "BFLOAT": BFLOAT, "COMPLEX": COMPLEX, "STRUCT": STRUCT, "BY_NAME": BY_NAME, "UNION": UNION,
    "ARRAY": ARRAY, "TENSOR_MAP": TENSOR_MAP, "RAW": RAW,
}
cdef dict LAYOUTS = {
    "span": SPAN, "layout_right": LAYOUT_RIGHT, "layout_left": LAYOUT_LEFT, "layout_stride": LAYOUT_STRIDE,
}


cdef class Rule:
    """How to check and pack a value of one type. The .pyi file describes the arguments."""

    def __init__(self, str form, Py_ssize_t size, str expected, *, bint writes=False, unsigned mask=0,
                 Py_ssize_t alignment=1, Py_ssize_t multiple=1, values=range(0), Py_ssize_t item_size=0,
                 bint has_pointers=False, check_dtype=None, make_element=None, tuple fields=None, Rule element=None,
                 unfold=None):
        cdef Rule field
        self.check = Check(FORMS[form], writes, size, 0, mask, alignment, multiple, 1, 0)
        if values and size <= 8:
            self.check.low, self.check.high = values[0], min(values[-1], LLONG_MAX)
        self.expected, self.item_size, self.has_pointers = expected, item_size, has_pointers
        self.check_dtype, self.make_element, self.unfold = check_dtype, make_element, unfold
        self.fields, self.element, self.same_layouts = fields, element, set()
        if self.check.form in (POINTER, TABLE, VIEW, HANDLE, TENSOR_MAP, RAW):
            # A texture has a log of its own, beside its array's.
            self.most_uses = 2 if self.check.form in (HANDLE, RAW) else 1
        elif element is not None:
            self.most_uses = element.most_uses * (size // element.check.size)
        for field in fields or ():
            self.most_uses += field.most_uses

    def place(self, str name, Py_ssize_t offset, int bits, int shift):
        self.is_nested, self.name = True, sys.intern(name)
        self.check.offset, self.bits, self.shift = offset, bits, shift

    @property
    def form(self):
        return list(FORMS)[self.check.form]

    @property
    def writes(self):
        return self.check.writes

    @property
    def alignment(self):
        return self.check.alignment

    @property
    def mask(self):
        return self.check.mask


cdef class ViewRule(Rule):
    def describe(self, str layout, tuple extents, Py_ssize_t index_size, Py_ssize_t largest_index,
                 Py_ssize_t extents_offset, Py_ssize_t strides_offset):
        self.layout, self.rank = LAYOUTS[layout], len(extents)
        for axis, extent in enumerate(extents[:MOST_AXES]):
            self.extents[axis] = DYNAMIC if extent is None else extent
        self.index_size, self.largest_index = index_size, largest_index
        self.extents_offset, self.strides_offset = extents_offset, strides_offset
