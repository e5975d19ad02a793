from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudrv.arrays._array cimport ArrayCore
from cudrv.bindings._cpython cimport is_child, likely
from cudrv.bindings._driver_table cimport address_t
from cudrv.interop._foreign_array cimport ArrayLibrary, field
from cudrv.kernels._array_arguments cimport GivenArray, Packed


cdef struct Bounds:
    address_t start, end
    # If not, these are only bytes that the whole array is known to have.
    bint is_whole


cdef Bounds whole_bounds(GivenArray* given) except *
cdef list given_arrays(Packed* packed)


cdef inline Bounds quick_bounds(GivenArray* given, PyObject* library) noexcept:
    """Return as much of the whole array as can be had without a call. `library` is `Packed.library`."""
    cdef char* storage
    cdef address_t start
    if likely(is_child(given.array, <PyObject*>ArrayCore)):
        if likely((<ArrayCore>given.array).whole_end):
            return Bounds((<ArrayCore>given.array).whole_start, (<ArrayCore>given.array).whole_end, True)
    elif library != NULL and (<ArrayLibrary>library).lazy_flags and given.is_foreign:
        storage = field(field(<char*>given.array, (<ArrayLibrary>library).impl_offset),
                        (<ArrayLibrary>library).storage_offset)
        start = <uintptr_t>field(storage, (<ArrayLibrary>library).data_offset)
        return Bounds(start, start + <uintptr_t>field(storage, (<ArrayLibrary>library).size_offset), False)
    return Bounds(given.ptr, given.ptr + given.nbytes, False)
