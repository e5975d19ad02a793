"""A launch that has been checked and packed, but not queued. Graphs and JAX put other addresses into one."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject

from cudrv.bindings._driver_table cimport as_pointer, check, driver
from cudrv.kernels._array_arguments cimport Preparation
from cudrv.kernels._launch_config cimport Attribute, Config
from cudrv.ordering._launch_log cimport note_launch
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

    def enqueue(self, Timeline timeline not None, list uses not None, then):
        cdef Config config = self.extended.config
        cdef int status, pushed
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
                status = driver.cuLaunchKernelEx(&config, self.pointer, pointers, NULL)
            try:
                result = None if status else then()
            finally:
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
    launch.places = (<Preparation>packed.preparation).places
    return launch
