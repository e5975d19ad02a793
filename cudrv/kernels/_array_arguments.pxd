from cpython.object cimport Py_TYPE, PyObject

from cudrv.arrays._array cimport ArrayCore, DescriptorCore
from cudrv.arrays._dtype cimport DTypeInfo
from cudrv.bindings._cpython cimport unlikely
from cudrv.bindings._driver_table cimport address_t
from cudrv.interop._foreign_array cimport ArrayInfo, ArrayLibrary, last_type_seen, read_metadata_by_table
from cudrv.interop._histories cimport may_have_history
from cudrv.kernels._rules cimport POINTER, Check, Rule
from cudrv.ordering._operation cimport Use

# The results of `array_fault`.
cdef enum:
    NO_FAULT, WRONG_DTYPE, STRIDED, READ_ONLY, MISALIGNED, NOT_WHOLE

# The bits of `Packed.slow_path_flags`.
cdef enum:
    # Something needs `slow_launch.py`: an import, a mirror, a list, or arrays of several devices.
    TO_PREPARE = 1
    # Another library's array was packed without an import.
    FOREIGN_IN_PLACE = 2
    # An access log was found that no argument keeps alive, so the launch must start again with `Packed.held`.
    TO_HOLD = 4


# An array among a launch's arguments. `target` is where its address was packed, or NULL.
cdef struct GivenArray:
    PyObject* array
    char* target
    address_t ptr
    Py_ssize_t nbytes
    # Whether it is of `Packed.library`.
    bint is_foreign


# A launch's arguments, as far as they have been packed.
cdef struct Packed:
    char* values
    void** pointers
    Use* uses
    Py_ssize_t use_count
    # The context of the first device array.
    PyObject* context
    int slow_path_flags
    # Whether `reads=` or `writes=` was given, which allows bare addresses.
    bint declares
    # The `ArrayLibrary` of the arrays that were packed without an import, and those of them that may be written.
    PyObject* library
    PyObject** written
    Py_ssize_t written_count
    # A list that keeps access logs and arrays alive, or NULL.
    PyObject* held
    # On the slow path a `Preparation`, and otherwise NULL.
    PyObject* preparation
    # `Packer.texture_reads`.
    PyObject* texture_reads
    GivenArray* arrays
    Py_ssize_t array_count


cdef class Preparation:
    cdef readonly list found
    cdef object prepared
    cdef object upload
    cdef int depth
    # For a second pass that is not to queue the launch. Otherwise `places` is None.
    cdef list places
    cdef readonly object launch

    cdef object take(self, object array, bint writes)
    cdef int note(self, Packed* packed, Rule rule, object value, char* target) except -1


cdef int use_history(Packed* packed, ArrayInfo* info, bint write) except -1
cdef int pack_array(Rule rule, object value, char* target, Packed* packed) except -1
cdef int pack_descriptor(DescriptorCore descriptor, char* target, Packed* packed) except -1
cdef int declare(object value, bint write, Packed* packed) except -1


cdef inline int array_fault(Check* check, unsigned dtype_bit, address_t ptr, Py_ssize_t nbytes, bint contiguous,
                            bint readonly) noexcept:
    if unlikely(not dtype_bit & check.mask):
        return WRONG_DTYPE
    if unlikely(not contiguous):
        return STRIDED
    if unlikely(readonly and check.writes):
        return READ_ONLY
    if unlikely(ptr & (check.alignment - 1) != 0):
        return MISALIGNED
    if unlikely(check.multiple > 1 and nbytes % check.multiple != 0):
        return NOT_WHOLE
    return NO_FAULT


cdef inline void use(Packed* packed, PyObject* accesses, bint write) noexcept:
    packed.uses[packed.use_count] = Use(accesses, write)
    packed.use_count += 1


cdef inline void note_array(Packed* packed, PyObject* array, char* target, address_t ptr, Py_ssize_t nbytes,
                            bint is_foreign) noexcept:
    packed.arrays[packed.array_count] = GivenArray(array, target, ptr, nbytes, is_foreign)
    packed.array_count += 1


cdef inline void note_own_array(Packed* packed, PyObject* array, char* target) noexcept:
    cdef Py_ssize_t nbytes = (<ArrayCore>array).size * (<ArrayCore>array).element.size
    note_array(packed, array, target, (<ArrayCore>array).ptr, nbytes, False)


cdef inline void use_context(Packed* packed, PyObject* context) noexcept:
    if packed.context == NULL:
        packed.context = context
    elif packed.context != context:
        packed.slow_path_flags |= TO_PREPARE


cdef inline void use_array(Packed* packed, PyObject* array, bint write) noexcept:
    use(packed, <PyObject*>(<ArrayCore>array)._accesses, write)
    use_context(packed, <PyObject*>(<ArrayCore>array).context)


cdef inline int use_foreign(Packed* packed, PyObject* library, PyObject* value, ArrayInfo* info, bint write) except -1:
    packed.slow_path_flags |= FOREIGN_IN_PLACE if packed.library == NULL or packed.library == library else TO_PREPARE
    packed.library = library
    if write:
        if unlikely((<ArrayLibrary>library).may_be_readonly) and (<ArrayLibrary>library).is_readonly(<object>value):
            packed.slow_path_flags |= TO_PREPARE
        packed.written[packed.written_count] = value
        packed.written_count += 1
    use_context(packed, info.context)
    return use_history(packed, info, write) if unlikely(may_have_history(info.ptr, info.ptr + info.nbytes)) else 0


cdef inline bint pack_tensor(Check* check, PyObject* value, char* target, Packed* packed) except -1:
    """Pack a valid array of the type in `last_type_seen`, such as a PyTorch tensor. Return False for anything else."""
    cdef PyObject* library = last_type_seen.library
    cdef ArrayInfo info
    if check.form != POINTER or <PyObject*>Py_TYPE(<object>value) != last_type_seen.kind:
        return False
    if not read_metadata_by_table(<ArrayLibrary>library, value, &info) or array_fault(
        check, (<DTypeInfo>info.element).bit, info.ptr, info.nbytes, info.contiguous, False
    ):
        return False
    (<address_t*>target)[0] = info.ptr
    note_array(packed, value, target, info.ptr, info.nbytes, True)
    use_foreign(packed, library, value, &info, check.writes)
    return True
