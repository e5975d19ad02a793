from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uintptr_t

from cudrv._hot.borrowed cimport stream_at
from cudrv._hot.dlpack cimport COMPLEX_CODE, CUDA, Exchange, Tensor
from cudrv._hot.element cimport Element
from cudrv._hot.native cimport address_t
from cudrv._hot.peek cimport likely
from cudrv._hot.selection cimport ContextCore, StreamCore
from cudrv._hot.timeline cimport PER_THREAD


# What a launch needs to know of an array.
cdef struct Sight:
    address_t ptr
    Py_ssize_t nbytes
    bint contiguous
    PyObject* element
    PyObject* context


cdef class Library:
    cdef Exchange* exchange
    cdef object table
    cdef object current_stream
    cdef readonly bint lazy
    cdef readonly bint immutable
    cdef dict peers
    # What was seen last, and so needs no look-up: an element for each size class, and a context.
    cdef unsigned dtypes[8]
    cdef PyObject* elements[8]
    cdef ContextCore context

    cdef bint glance(self, object value, Sight* sight) except -1
    cdef bint learn(self, Tensor* tensor) except -1


# The last type that had an exchange table with a view.
cdef struct Usual:
    PyObject* kind
    PyObject* library

cdef Usual usual

cpdef Library library_of(object value)
cpdef bint is_foreign(object value) except -1


cdef extern from "Python.h":
    """
    static inline int cudrv_asks_true(PyObject* value, PyObject* name) {
        PyObject* answer = PyObject_CallMethodNoArgs(value, name);
        Py_XDECREF(answer);
        return answer ? answer != Py_False : -1;
    }
    """
    bint asks_true "cudrv_asks_true"(PyObject* value, object name) except -1
    void PyErr_Clear()


cdef inline bint read_tensor(Library library, PyObject* value, Tensor* tensor, Sight* sight) except -1:
    """False for all but plain device memory."""
    cdef unsigned dtype = (<unsigned*>&tensor.dtype)[0], slot = dtype_slot(tensor)
    cdef int64_t count = 1
    cdef int i
    if not likely(library.dtypes[slot] == dtype and dtype != 0 and tensor.device_type == CUDA
                  and tensor.device_id == library.context.index) and not library.learn(tensor):
        return False
    sight.context, sight.element, sight.contiguous = <PyObject*>library.context, library.elements[slot], True
    for i in range(tensor.ndim - 1, -1, -1):
        if tensor.strides != NULL and tensor.shape[i] != 1 and tensor.strides[i] != count:
            sight.contiguous = False
        count *= tensor.shape[i]
    sight.contiguous = sight.contiguous or count == 0
    sight.nbytes = count * (<Element>sight.element).size
    sight.ptr = <uintptr_t>tensor.data + tensor.byte_offset if count else 0
    if library.lazy and (
        asks_true(value, "is_neg") or (tensor.dtype.code == COMPLEX_CODE and asks_true(value, "is_conj"))
    ):
        return False
    return sight.ptr != 0 or count == 0


cdef inline unsigned dtype_slot(Tensor* tensor) noexcept:
    return (tensor.dtype.code + (tensor.dtype.bits >> 4) * 3) & 7


cdef inline bint glance_by_table(Library library, PyObject* value, Sight* sight) except -1:
    cdef Tensor tensor
    if library.exchange.view(value, &tensor):
        PyErr_Clear()
        return False
    return read_tensor(library, value, &tensor, sight)


cdef inline StreamCore home_of(Library library, ContextCore context):
    """The library's current stream."""
    cdef void* handle = NULL
    if library.exchange != NULL:
        library.exchange.current_stream(CUDA, context.index, &handle)
    else:
        handle = <void*><uintptr_t>library.current_stream(context.index).ptr
    # The legacy stream is in order with every thread's own default stream.
    return context.default_stream if <uintptr_t>handle <= PER_THREAD else stream_at(context, <uintptr_t>handle)
