"""The body of an operator, without the Python frame that would cost a tenth of a launch."""

cimport cython
from cpython.object cimport PyObject

cdef extern from "Python.h":
    PyObject** items_of "PySequence_Fast_ITEMS"(object items) noexcept
    object PyObject_Vectorcall(object function, PyObject** arguments, size_t count, object names)


@cython.final
cdef class DirectCall:
    """Calls `kernel`, and gives it the last of its own arguments under the keywords `options`."""

    cdef object kernel
    cdef tuple options

    def __cinit__(self, kernel, *options):
        self.kernel, self.options = kernel, options

    def __call__(self, *values):
        if len(values) < len(self.options):
            raise TypeError(f"expected values for {self.options}")
        PyObject_Vectorcall(self.kernel, items_of(values), len(values) - len(self.options), self.options)
