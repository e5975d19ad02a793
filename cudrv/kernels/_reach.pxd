cimport cython
from libc.stdint cimport int64_t, uint64_t

from cudrv.bindings._driver_table cimport address_t
from cudrv.kernels._array_arguments cimport GivenArray, Packed
from cudrv.kernels._launch_config cimport Dims

cdef enum:
    REMEMBERED = 32


# An integer or an address among the packed arguments.
cdef struct Input:
    int offset, size, is_signed, is_factor


# `operation` on three registers.
cdef struct Step:
    int operation, first, second, third


# One end of an access, as compiler/reach/stored.py describes it.
cdef struct Site:
    int pointer, is_upward, wraps, enabled
    int limits[4]


# How many bytes a kernel may reach before and from a pointer. `given` is set while the whole array may have more.
cdef struct Room:
    int64_t sides[2]
    GivenArray* given


@cython.final
cdef class ReachCheck:
    cdef int input_count, pointer_count, site_count, first_result, quick_step_count, step_count
    cdef const Input* inputs
    # The offset of each pointer in the packed arguments, or -1 for dynamic shared memory.
    cdef const int* pointers
    cdef const Step* steps
    cdef const Site* sites
    # They are used only while no Python runs, so one set serves all threads.
    cdef int64_t* registers
    # Hashes of the values of launches that have passed.
    cdef uint64_t passed[REMEMBERED]
    cdef list buffers, systems
    cdef Py_ssize_t nbytes
    cdef object refuse

    cdef const void* keep(self, numbers) except? NULL
    cdef int check(self, Packed* packed, const Dims* grid, const Dims* block, Py_ssize_t shared) except -1
    cdef int check_rooms(self, const char* values, const Dims* grid, const Dims* block, Py_ssize_t shared,
                         Room* rooms) except -1
    cdef uint64_t load(self, const char* values, const Dims* grid, const Dims* block, Py_ssize_t shared) noexcept
    cdef void run(self, int first, int last) noexcept
    cdef bint is_within_limits(self, const Site* site, const Room* rooms) noexcept
    cdef bint has_negative_factor(self) noexcept
    cdef list search(self, const Room* rooms, bint trusts_limits)
