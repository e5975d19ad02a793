"""Consuming and producing DLPack capsules, and converting between its data types and NumPy's."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uintptr_t

import atexit
import functools
import importlib
import os
import time

from cudrv.arrays._array cimport ArrayCore, exported_address
from cudrv.arrays._dtype cimport dtype_info_of

cdef extern from *:
    """
    #define cudrv_add(place, amount) __atomic_add_fetch(place, amount, __ATOMIC_SEQ_CST)
    """
    int atomic_add "cudrv_add"(int* place, int amount) noexcept nogil

# (code, bits) by NumPy's or ml_dtypes' name.
cdef dict CODES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (5, bits) for bits in (32, 64, 128)},
    "bfloat16": (4, 16),
    "bool": (6, 8),
    **{
        f"float8_{kind}": (code, 8)
        for code, kind in enumerate("e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu".split(), 7)
    },
}
cdef dict NAMES = {code << 8 | bits: name for name, (code, bits) in CODES.items()}
cdef dict elements = {}


cdef DTypeInfo dtype_info_for(DataType dtype):
    key = dtype.code << 8 | dtype.bits
    element = elements.get(key)
    if element is not None and dtype.lanes == 1:
        return element
    name = NAMES.get(key)
    if name is None or dtype.lanes != 1:
        raise TypeError(f"NumPy has no dtype for DLPack's code {dtype.code} of {dtype.lanes} x {dtype.bits} bits")
    try:
        element = dtype_info_of(name)
    except TypeError:
        try:
            element = dtype_info_of(getattr(importlib.import_module("ml_dtypes"), name))
        except (ImportError, AttributeError):
            # Keep the raw bits in a structured dtype whose one field has the type's name, so that an export can restore
            # the type.
            element = dtype_info_of([(name, f"u{dtype.bits // 8}")])
    elements[key] = element
    return element


def dtype_named(str name):
    """Return the dtype that other libraries' arrays of a type such as "bfloat16" get."""
    cdef DataType dtype
    if name not in CODES:
        raise TypeError(f"cudrv has no dtype for {name}")
    dtype.code, dtype.bits = CODES[name]
    dtype.lanes = 1
    return dtype_info_for(dtype).dtype


@functools.lru_cache(64)
def code_of(dtype):
    """Return DLPack's (code, bits) for a dtype, or None if it has none."""
    code = CODES.get(dtype.names[0] if dtype.names and len(dtype.names) == 1 else dtype.name)
    return code if code is not None and code[1] == 8 * dtype.itemsize else None


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class ManagedTensor:
    """Owns a consumed DLPack tensor, and calls the producer's deleter when it is dropped."""

    def __dealloc__(self):
        if self.legacy != NULL and self.legacy.deleter != NULL:
            self.legacy.deleter(self.legacy)
        if self.versioned != NULL and self.versioned.deleter != NULL:
            self.versioned.deleter(self.versioned)

    @property
    def device(self):
        return self.tensor.device_type, self.tensor.device_id

    def layout(self):
        """Return (address, shape, strides in bytes or None for C order, dtype)."""
        cdef Tensor* tensor = self.tensor
        cdef DTypeInfo element = dtype_info_for(tensor.dtype)
        cdef int i
        shape, strides = tuple([tensor.shape[i] for i in range(tensor.ndim)]), None
        if tensor.strides != NULL:
            strides = tuple([tensor.strides[i] * element.size for i in range(tensor.ndim)])
        return 0 if tensor.data == NULL else <uintptr_t>tensor.data + tensor.byte_offset, shape, strides, element.dtype


cdef ManagedTensor take_versioned(Versioned* managed):
    cdef ManagedTensor managed_tensor = ManagedTensor.__new__(ManagedTensor)
    managed_tensor.versioned = managed
    if managed.major != MAJOR:
        raise BufferError(f"cudrv reads DLPack {MAJOR}.x, and was given {managed.major}.{managed.minor}")
    managed_tensor.tensor = &managed.tensor
    managed_tensor.readonly = managed.flags & READ_ONLY_FLAG
    return managed_tensor


cpdef ManagedTensor take_capsule(object capsule):
    """Consume a capsule. Its name tells its kind: a producer may return either, whichever was asked for."""
    cdef ManagedTensor managed_tensor
    cdef void* managed
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        managed = PyCapsule_GetPointer(capsule, "dltensor_versioned")
        PyCapsule_SetName(capsule, "used_dltensor_versioned")
        return take_versioned(<Versioned*>managed)
    if not PyCapsule_IsValid(capsule, "dltensor"):
        raise BufferError(f"expected a DLPack capsule that has not been consumed, got {capsule!r}")
    managed_tensor = ManagedTensor.__new__(ManagedTensor)
    managed_tensor.legacy = <Legacy*>PyCapsule_GetPointer(capsule, "dltensor")
    managed_tensor.tensor = &managed_tensor.legacy.tensor
    PyCapsule_SetName(capsule, "used_dltensor")
    return managed_tensor


def set_dtype(capsule, str name):
    """Change the type of the elements in an unversioned capsule that has not been consumed."""
    cdef Legacy* managed = <Legacy*>PyCapsule_GetPointer(capsule, "dltensor")
    managed.tensor.dtype.code, managed.tensor.dtype.bits = CODES[name]


# A consumer may call a deleter on any thread, and after Python has ended.
cdef int exiting = 0
cdef int deleting = 0


cdef void delete(void* managed, void* manager) noexcept nogil:
    atomic_add(&deleting, 1)
    if not atomic_add(&exiting, 0):
        release(managed, manager)
    atomic_add(&deleting, -1)


cdef void release(void* managed, void* manager) noexcept with gil:
    PyMem_Free(managed)
    Py_DECREF(<object>manager)


@atexit.register
def _stop_deleting():
    """Turn the deleters into no-ops at exit, and wait for those that are running.

    Python ends a thread that asks for the GIL during finalisation, which aborts the process if it is inside C++.
    """
    atomic_add(&exiting, 1)
    while atomic_add(&deleting, 0) > 0:
        time.sleep(0.001)


def _forget_other_threads():
    global deleting
    deleting = 0


os.register_at_fork(after_in_child=_forget_other_threads)


cdef void delete_legacy(Legacy* managed) noexcept nogil:
    delete(managed, managed.manager)


cdef void delete_versioned(Versioned* managed) noexcept nogil:
    delete(managed, managed.manager)


cdef void drop_capsule(object capsule) noexcept:
    # A capsule with any other name has been consumed, and its consumer calls the deleter.
    if PyCapsule_IsValid(capsule, "dltensor"):
        delete_legacy(<Legacy*>PyCapsule_GetPointer(capsule, "dltensor"))
    elif PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(<Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned"))


def make_capsule(ArrayCore array not None, manager, bint versioned, bint readonly, bint copied):
    """Export `array` as a capsule that keeps `manager` alive.

    The caller has checked that DLPack has a code for the dtype, and that the strides are whole elements.
    """
    cdef Tensor tensor
    cdef int i, ndim = array.ndim
    tensor.dtype.code, tensor.dtype.bits = code_of(array.dtype)
    tensor.dtype.lanes, tensor.byte_offset, tensor.ndim = 1, 0, ndim
    tensor.data = <void*><uintptr_t>exported_address(array)
    tensor.device_type, tensor.device_id = CUDA, array.context.index
    cdef void* managed = PyMem_Malloc(sizeof(Versioned) + 2 * ndim * sizeof(int64_t))
    if managed == NULL:
        raise MemoryError()
    tensor.shape = <int64_t*>(<Versioned*>managed + 1)
    tensor.strides = tensor.shape + ndim
    for i in range(ndim):
        tensor.shape[i], tensor.strides[i] = array.dims[i], array.dims[ndim + i] // array.element.size
    cdef uint64_t flags = READ_ONLY_FLAG * readonly + COPIED_FLAG * copied
    if versioned:
        (<Versioned*>managed)[0] = Versioned(MAJOR, MINOR, <void*>manager, delete_versioned, flags, tensor)
    else:
        (<Legacy*>managed)[0] = Legacy(tensor, <void*>manager, delete_legacy)
    cdef const char* name = "dltensor"
    if versioned:
        name = "dltensor_versioned"
    try:
        capsule = PyCapsule_New(managed, name, drop_capsule)
    except BaseException:
        PyMem_Free(managed)
        raise
    Py_INCREF(manager)
    return capsule
