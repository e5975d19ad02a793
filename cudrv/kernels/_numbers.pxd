from cudrv.kernels._rules cimport Check, Rule


cdef int pack_integer(Rule rule, object value, char* target) except -1
cdef int pack_real(Rule rule, object value, char* target) except -1
cdef bint pack_complex(Rule rule, object value, char* target) except -1


cdef inline bint store_integer(Check* check, long long number, char* target) noexcept:
    # GPUs and their hosts are little-endian, and the target has room for eight bytes.
    (<long long*>target)[0] = number
    return check.low <= number <= check.high
