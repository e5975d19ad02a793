"""Other libraries' array types: how each is read, and which stream its library is working on."""

cimport cython
from cpython.object cimport Py_TYPE
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uintptr_t

from cudrv._hot cimport selection
from cudrv._hot.borrowed cimport stream_at
from cudrv._hot.dlpack cimport (
    COMPLEX_CODE,
    CUDA,
    CUDA_MANAGED,
    MAJOR,
    Legacy,
    Tensor,
    Versioned,
    element_for,
    take_versioned,
)
from cudrv._hot.element cimport Element
from cudrv._hot.order cimport Peer
from cudrv._hot.timeline cimport PER_THREAD, Timeline

cdef enum:
    MOST_TYPES = 256

cdef dict libraries = {}
cdef object study = None
cdef object last_type = None
cdef Library last_library = None


def set_library_source(source):
    """`source(kind)` gives the `Library` of a type, or None if that is no array of another library."""
    global study
    study = source


cpdef Library library_of(object value):
    global last_type, last_library
    if <PyObject*>Py_TYPE(value) == <PyObject*>last_type:
        return last_library
    kind = type(value)
    library = libraries.get(kind, False)
    if library is False:
        if len(libraries) >= MOST_TYPES:
            libraries.clear()
        library = libraries[kind] = study(kind)
    last_type, last_library = kind, library
    return library


cpdef bint is_foreign(object value) except -1:
    """Whether it offers its memory by one of the protocols. That may still be the host's."""
    return library_of(value) is not None or "__cuda_array_interface__" in getattr(value, "__dict__", ())


@cython.final
cdef class Library:
    """`table` is the capsule of a DLPack exchange table. Without one, `current_stream(device).ptr` may be known.

    A `lazy` library's arrays have `is_conj` and `is_neg`. An `immutable` one's must not be written.
    """

    def __cinit__(self, table=None, current_stream=None, bint lazy=False, bint immutable=False):
        self.table, self.current_stream, self.lazy, self.immutable = table, current_stream, lazy, immutable
        self.peers = {}
        if table is not None:
            self.exchange = <Exchange*>PyCapsule_GetPointer(table, "dlpack_exchange_api")
            while self.exchange != NULL and self.exchange.major != MAJOR:
                self.exchange = self.exchange.older

    @property
    def has_table(self):
        return self.exchange != NULL

    @property
    def has_streams(self):
        return self.exchange != NULL or self.current_stream is not None

    def become_host(self):
        """Have calls that name no stream join this library's captures."""
        if self.exchange != NULL:
            selection.host.current_stream = self.exchange.current_stream

    def take(self, value):
        """By the table, which orders nothing."""
        cdef Versioned* managed
        self.exchange.take(<PyObject*>value, &managed)
        return take_versioned(managed)

    cdef bint glance(self, object value, Sight* sight) except -1:
        """Look at a plain device array, with no hold on it. All else is left to an import, which explains."""
        cdef Tensor viewed
        cdef Tensor* tensor = &viewed
        cdef Element element
        try:
            if self.exchange != NULL and self.exchange.view != NULL:
                self.exchange.view(<PyObject*>value, &viewed)
            elif self.current_stream is not None:
                capsule = value.__dlpack__(stream=-1)
                tensor = &(<Legacy*>PyCapsule_GetPointer(capsule, "dltensor")).tensor
            else:
                return False
            element = element_for(tensor.dtype)
        except Exception:
            return False
        if tensor.device_type != CUDA and tensor.device_type != CUDA_MANAGED:
            return False
        measure(tensor, element, sight)
        # A context is never collected, nor is an element of DLPack's.
        context = selection.resolve_context(tensor.device_id)
        sight.context, sight.element = <PyObject*>context, <PyObject*>element
        if self.lazy and (value.is_neg() or (tensor.dtype.code == COMPLEX_CODE and value.is_conj())):
            return False
        return sight.ptr != 0 or sight.nbytes == 0

    cpdef StreamCore home(self, ContextCore context):
        """The library's current stream."""
        cdef void* handle = NULL
        if self.exchange != NULL:
            self.exchange.current_stream(CUDA, context.index, &handle)
        else:
            handle = <void*><uintptr_t>self.current_stream(context.index).ptr
        # The legacy stream is in order with every thread's own default stream.
        return context.default_stream if <uintptr_t>handle <= PER_THREAD else stream_at(context, <uintptr_t>handle)

    def peer(self, ContextCore context not None):
        """Whichever stream is the library's current one when an array is used."""
        cdef CurrentStream peer = self.peers.get(context)
        if peer is None:
            peer = CurrentStream(None, True)
            peer.library, peer.context = self, context
            self.peers[context] = peer
        return peer


cdef inline void measure(Tensor* tensor, Element element, Sight* sight) noexcept:
    cdef int64_t count = 1
    cdef int i
    sight.contiguous = True
    for i in range(tensor.ndim - 1, -1, -1):
        if tensor.strides != NULL and tensor.shape[i] != 1 and tensor.strides[i] != count:
            sight.contiguous = False
        count *= tensor.shape[i]
    sight.contiguous = sight.contiguous or count == 0
    sight.nbytes = count * element.size
    sight.ptr = <uintptr_t>tensor.data + tensor.byte_offset if count else 0


@cython.final
@cython.no_gc
cdef class CurrentStream(Peer):
    cdef Library library
    cdef ContextCore context

    cdef Timeline timeline(self):
        return self.library.home(self.context)._timeline
