"""A launch that has been checked and packed, but not queued. Graphs and JAX put other addresses into one."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject

from cudrv.bindings._driver_table cimport address_t, as_pointer, check, driver
from cudrv.kernels._array_arguments cimport Preparation
from cudrv.kernels._bounds cimport given_arrays
from cudrv.kernels._launch_config cimport Attribute, Config
from cudrv.ordering._launch_log cimport launch_log, note_launch
from cudrv.ordering._operation cimport Use, begin, end
from cudrv.ordering._timeline cimport Timeline


@cython.final
cdef class PreparedLaunch:
    """The .pyi file describes its attributes."""

    @property
    def offsets(self):
        return self.packer.offsets

    @property
    def grid(self):
        return tuple(self.extended.config.grid)

    @property
    def block(self):
        return tuple(self.extended.config.block)

    @property
    def shared(self):
        return self.extended.config.shared

    @property
    def attribute_count(self):
        return self.extended.config.count

    @property
    def attributes(self):
        return (<char*>self.extended.attributes)[:self.extended.config.count * sizeof(Attribute)]

    cdef void point_into(self, char* values, void** pointers) noexcept:
        cdef Py_ssize_t i
        for i in range(self.packer.count):
            pointers[i] = values + self.packer.checks[i].offset

    def moved(self, function, bytes values not None):
        cdef PreparedLaunch other = PreparedLaunch.__new__(PreparedLaunch)
        other.function, other.pointer, other.packer = function, as_pointer(function.handle), self.packer
        other.values, other.extended, other.uses = values, self.extended, []
        other.arrays, other.declares = self.arrays, self.declares
        return other

    def enqueue(self, Timeline timeline not None, list uses not None, then, address_t table=0):
        cdef Config config = self.extended.config
        cdef int status = 0, pushed
        cdef address_t variable = 0
        cdef size_t nbytes = 0, record_end = 0
        if table:
            checks = self.function.access_checks
            variable, nbytes, record_end = checks.address, checks.nbytes, checks.record_end
        cdef Use* listed = <Use*>PyMem_Malloc(len(uses) * sizeof(Use) + self.packer.count * sizeof(void*))
        if listed == NULL:
            raise MemoryError()
        cdef void** pointers = <void**>(listed + len(uses))
        try:
            for i, (accesses, write) in enumerate(uses):
                listed[<Py_ssize_t>i] = Use(<PyObject*>accesses, write)
            self.point_into(self.values, pointers)
            config.stream, config.attributes = timeline.stream, self.extended.attributes
            pushed = begin(timeline, listed, len(uses))
            with nogil:
                if table:
                    status = driver.cuMemcpyAsync(variable, table, nbytes, timeline.stream)
                status = status or driver.cuLaunchKernelEx(&config, self.pointer, pointers, NULL)
            try:
                result = None if status else then()
            finally:
                if table:
                    with nogil:
                        status = status or driver.cuMemcpyAsync(table, variable, record_end, timeline.stream)
                        status = driver.cuMemsetD8Async(variable, 0, nbytes, timeline.stream) or status
                end(timeline, pushed)
        finally:
            PyMem_Free(listed)
        check("cuLaunchKernelEx", status)
        note_launch(timeline, self.packer.display_name, pushed)
        return result


cdef PreparedLaunch prepared_launch(object function, Packer packer, Packed* packed, ExtendedLaunch* extended):
    cdef PreparedLaunch launch = PreparedLaunch.__new__(PreparedLaunch)
    launch.function, launch.pointer, launch.packer = function, as_pointer(function.handle), packer
    launch.values, launch.extended = packed.values[:packer.nbytes], extended[0]
    launch.uses = [(<object>packed.uses[i].accesses, packed.uses[i].write) for i in range(packed.use_count)]
    launch.places = None if packed.preparation == NULL else (<Preparation>packed.preparation).places
    if launch_log.debug and function.access_checks is not None:
        launch.arrays, launch.declares = given_arrays(packed), packed.declares
    return launch
