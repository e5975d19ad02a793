"""Leaving a context manager whose `with` block Ctrl-C has kept from starting.

From 3.14 on, Python handles signals after a compiled `__enter__` has returned and before the block has begun, and then
never calls `__exit__` (CPython's issue 148874). It does look `__exit__` up just before `__enter__`, and drops it as the
exception leaves the statement. So here that bound method runs when it is dropped, if it was due and was never called.
"""

cimport cython
from cpython.object cimport PyObject, PyTypeObject
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.type cimport PyType_Modified

# A borrowed reference to the `BoundExit` that was made last, until an `__enter__` takes it.
cdef PyObject* newest = NULL


@cython.final
@cython.no_gc
cdef class BoundExit:
    cdef object method, manager
    # The thread that has entered the manager and not left it, or 0.
    cdef long due_on

    def __call__(self, kind, error, traceback):
        self.due_on = 0
        return self.method(self.manager, kind, error, traceback)

    def __dealloc__(self):
        global newest
        if newest == <PyObject*>self:
            newest = NULL
        if self.due_on == <long>PyThread_get_thread_ident():
            self.method(self.manager, KeyboardInterrupt, KeyboardInterrupt(), None)


@cython.final
@cython.no_gc
cdef class BoundEnter:
    cdef object method
    cdef BoundExit exit

    def __call__(self):
        result = self.method(self.exit.manager)
        self.exit.due_on = <long>PyThread_get_thread_ident()
        return result


@cython.final
cdef class ExitDescriptor:
    cdef object method

    def __cinit__(self, method):
        self.method = method

    def __get__(self, manager, kind):
        global newest
        if manager is None:
            return self.method
        cdef BoundExit bound = BoundExit.__new__(BoundExit)
        bound.method, bound.manager = self.method, manager
        newest = <PyObject*>bound
        return bound


@cython.final
cdef class EnterDescriptor:
    cdef object method

    def __cinit__(self, method):
        self.method = method

    def __get__(self, manager, kind):
        global newest
        if manager is None:
            return self.method
        if newest == NULL or (<BoundExit>newest).manager is not manager:
            return self.method.__get__(manager, kind)
        cdef BoundEnter bound = BoundEnter.__new__(BoundEnter)
        bound.method, bound.exit = self.method, <BoundExit>newest
        newest = NULL
        return bound


def replace_methods(type kind not None):
    """Give a class the `__enter__` and `__exit__` of this module, which call its own."""
    enter, exit = EnterDescriptor(kind.__enter__), ExitDescriptor(kind.__exit__)
    # A compiled class refuses to have attributes set.
    (<dict>(<PyTypeObject*>kind).tp_dict).update(__enter__=enter, __exit__=exit)
    PyType_Modified(kind)
