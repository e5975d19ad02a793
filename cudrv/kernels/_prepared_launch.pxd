cimport cython

from cudrv.kernels._arguments cimport Packer
from cudrv.kernels._array_arguments cimport Packed
from cudrv.kernels._launch_config cimport ExtendedLaunch


@cython.final
cdef class PreparedLaunch:
    cdef readonly object function
    cdef void* pointer
    cdef readonly Packer packer
    cdef readonly bytes values
    cdef readonly list uses, places, arrays
    cdef readonly bint declares
    cdef ExtendedLaunch extended

    cdef void point_into(self, char* values, void** pointers) noexcept


cdef PreparedLaunch prepared_launch(object function, Packer packer, Packed* packed, ExtendedLaunch* extended)
