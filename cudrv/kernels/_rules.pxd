# The values of `Check.form`. A HANDLE is an integer that may be a texture, and a TABLE points to more pointers.
# BY_NAME is a struct that takes no tuple.
cdef enum:
    POINTER, TABLE, VIEW, SIGNED, UNSIGNED, HANDLE, REAL, BFLOAT, COMPLEX, STRUCT, BY_NAME, UNION, ARRAY
    TENSOR_MAP, RAW

cdef enum:
    SPAN, LAYOUT_RIGHT, LAYOUT_LEFT, LAYOUT_STRIDE
    MOST_AXES = 32
    DYNAMIC = -1


# What the usual launch needs of a rule. It fills one cache line.
cdef struct Check:
    int form
    bint writes
    # Bytes of the value, and where they go in the packed arguments or in their struct.
    Py_ssize_t size
    Py_ssize_t offset
    # An array's dtype must be in `mask`, its address a multiple of `alignment`, and its bytes of `multiple`.
    unsigned mask
    Py_ssize_t alignment
    Py_ssize_t multiple
    # The accepted integers, as far as a long long holds them. The range is empty for other forms.
    long long low, high


cdef class Rule:
    cdef Check check
    cdef readonly str expected
    # How many access logs a value can bring to a launch, those in lists aside.
    cdef Py_ssize_t most_uses
    cdef bint has_pointers
    # The dtypes and ctypes classes that have been found to have the type's layout.
    cdef set same_layouts

    # For a struct's field or an array's element.
    cdef bint is_nested
    cdef str name
    cdef int bits, shift

    # For a pointer or a view.
    cdef Py_ssize_t item_size
    cdef object check_dtype
    cdef object make_element

    # For a struct or an array.
    cdef tuple fields
    cdef Rule element
    cdef object unfold


cdef class ViewRule(Rule):
    cdef int layout, rank
    cdef Py_ssize_t extents[MOST_AXES]
    cdef Py_ssize_t index_size, largest_index, extents_offset, strides_offset
