"""Other libraries' array types: how each is read, and which stream its library is working on."""

cimport cython
from cpython.object cimport Py_TYPE
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t

from cudrv.interop._dlpack cimport COMPLEX_CODE, CUDA_MANAGED, MAJOR, Legacy, Versioned, dtype_info_for, take_versioned
from cudrv.ordering._access_log cimport ForeignStream
from cudrv.ordering._timeline cimport Timeline
from cudrv.streams._selection cimport hosts_context, resolve_context
from cudrv.streams._torch_watch cimport watch

from cudrv.interop._dlpack import take_capsule

cdef enum:
    MOST_TYPES = 256
    MOST_STREAMS = 1024

cdef dict libraries = {}
cdef list every_library = []
cdef object classify_type = None
cdef object last_type = None
cdef ArrayLibrary last_library = None
# The references that keep the contents of `last_type_seen` alive.
cdef object last_table_type = None
cdef ArrayLibrary last_table_library = None
cdef ArrayLibrary watched_library = None


def install_classifier(function):
    """Set the function that gives a type's `ArrayLibrary`, or None if the type is no array of another library."""
    global classify_type
    classify_type = function


def forget_context(ContextCore context not None):
    """Drop what the libraries remember of a context that has been closed."""
    cdef ArrayLibrary library
    for library in every_library:
        # With no dtype cached, `read_tensor` does not look at the context.
        library.dtypes = [0, 0, 0, 0, 0, 0, 0, 0]
        library.context, library.last_pooled, library.pooled = None, None, {}
        for writes in (False, True):
            library.foreign_streams.pop((context, writes), None)


cpdef ArrayLibrary library_of(object value):
    global last_type, last_library
    if <PyObject*>Py_TYPE(value) == <PyObject*>last_type:
        return last_library
    kind = type(value)
    library = libraries.get(kind, False)
    if library is False:
        if len(libraries) >= MOST_TYPES:
            libraries.clear()
        library = libraries[kind] = classify_type(kind)
    last_type, last_library = kind, library
    return library


cpdef bint is_foreign(object value) except -1:
    """Return True if `value` has DLPack or `__cuda_array_interface__`. Its memory may still be on the host."""
    return library_of(value) is not None or "__cuda_array_interface__" in getattr(value, "__dict__", ())


cpdef bint says_readonly(object value) except -1:
    """cuda.core's views have this attribute, and leave it out of their DLPack exports."""
    return getattr(value, "readonly", False) is True


@cython.final
cdef class ArrayLibrary:
    """How to read one library's arrays and find its current stream.

    Args:
        table: The capsule of its DLPack exchange table, if it has one.
        current_stream: Without a table, a function from a device index to the stream's handle, or to an object whose
            `ptr` is that.
        export: Without a table, a function from an array to an unversioned capsule, which synchronises no stream. By
            default that is `__dlpack__`.
        lazy: Its arrays may be lazily conjugated or negated, and have `is_conj` and `is_neg`.
        immutable: Its arrays must not be written.
        may_be_readonly: Some of its arrays must not be written, which the `view` of its table does not show.
        rounds_strides: Its arrays have `strides` in bytes and `flags`, which must be trusted over DLPack.
        storage_of: A function from an array to its `Storage`. It raises ValueError if that does not hold the array.
        note_changes: A function to call with a tuple of arrays that cudrv is about to write.
        find_fields: A function that, given an array, may locate what a launch checks, which is faster read from memory.
        find_pooled: A function of a context and a handle. For a stream that is never destroyed, it returns a stream
            that cudrv treats as its own.
    """

    def __cinit__(self, table=None, current_stream=None, bint lazy=False, bint immutable=False,
                  bint rounds_strides=False, storage_of=None, note_changes=None, find_fields=None, find_pooled=None,
                  export=None, bint may_be_readonly=False):
        self.export, self.may_be_readonly = export, may_be_readonly
        self.rounds_strides, self.storage_of, self.note_changes = rounds_strides, storage_of, note_changes
        self.find_fields, self.find_pooled, self.pooled = find_fields, find_pooled, {}
        self.table, self.current_stream, self.lazy, self.immutable = table, current_stream, lazy, immutable
        self.foreign_streams = {}
        every_library.append(self)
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

    def watch_tracers(self, is_tracing, quick_test):
        """`is_tracing()` is asked unless `quick_test`, the address of a C function and three keys, says no for each."""
        self.is_tracing = is_tracing
        if quick_test is not None:
            self.tracer_keys = quick_test[1]
            (<void**>&self.has_key)[0] = <void*><uintptr_t>quick_test[0]

    def is_traced(self):
        return is_traced(self)

    def share_captures(self):
        """Make calls that name no stream join this library's graph captures."""
        global watched_library
        watched_library = self
        watch.current_stream = ask_watched_library if self.exchange == NULL else self.exchange.current_stream

    @property
    def can_take(self):
        return self.exchange != NULL or self.export is not None

    def take(self, value):
        """Export `value` through the exchange table or `export`, which do not synchronise any stream."""
        cdef Versioned* managed
        if self.exchange == NULL:
            return take_capsule(self.export(value))
        self.exchange.take(<PyObject*>value, &managed)
        return take_versioned(managed)

    cdef bint read_metadata(self, object value, ArrayInfo* info) except -1:
        """Fill `info` for a plain device array, without keeping the array alive.

        Return False for anything else. The caller then imports it, which reports what is wrong.
        """
        if self.exchange != NULL:
            if self.exchange.view == NULL:
                return False
            remember_last_type(type(value), self)
            return read_metadata_by_table(self, <PyObject*>value, info)
        if self.current_stream is None:
            return False
        cdef Legacy* managed
        try:
            capsule = value.__dlpack__(stream=-1) if self.export is None else self.export(value)
            managed = <Legacy*>PyCapsule_GetPointer(capsule, "dltensor")
        except Exception:
            return False
        if self.rounds_strides and not value.flags.c_contiguous:
            return False
        cdef bint is_read = read_tensor(self, <PyObject*>value, &managed.tensor, info)
        info.shape = info.strides = NULL
        return is_read

    cdef bint is_readonly(self, object value) except -1:
        return says_readonly(value) or self.take(value).readonly

    cdef bint is_plain(self, object value, Tensor* tensor) except -1:
        """Do `fields_are_plain` through Python."""
        find, self.find_fields = self.find_fields, None
        found = None if find is None else find(value)
        if found is not None:
            self.impl_offset, self.flags_offset, self.storage_offset = found.impl, found.keys, found.storage
            self.data_offset, self.size_offset = found.address, found.size
            self.counter_offset, self.version_offset = found.counter, found.version
            self.lazy_flags = found.lazy_keys
        if value.is_neg() or (tensor.dtype.code == COMPLEX_CODE and value.is_conj()):
            return False
        try:
            return self.storage_of is None or self.storage_of(value) is not None
        except ValueError:
            return False

    cdef StreamCore pooled_stream_at(self, ContextCore context, uintptr_t handle):
        if self.last_pooled is not None and self.last_pooled._timeline.stream == <void*>handle:
            return self.last_pooled
        if self.find_pooled is None:
            return None
        stream = self.pooled.get(handle, False)
        if stream is False:
            if len(self.pooled) >= MOST_STREAMS:
                self.pooled.clear()
            stream = self.pooled[handle] = self.find_pooled(context, handle)
        self.last_pooled = stream
        return stream

    cdef bint cache_type(self, Tensor* tensor) except -1:
        if tensor.device_type != CUDA and tensor.device_type != CUDA_MANAGED:
            return False
        try:
            element = dtype_info_for(tensor.dtype)
        except TypeError:
            return False
        # Do not open the primary context beside the host's own. The import chooses between them.
        if hosts_context() is not None:
            return False
        self.context = resolve_context(tensor.device_id)
        # A borrowed reference is safe: the context stays until it is closed, and `dtype_info_for` keeps its results.
        self.dtypes[dtype_slot(tensor)] = (<unsigned*>&tensor.dtype)[0]
        self.elements[dtype_slot(tensor)] = <PyObject*>element
        return True

    def current_handle(self, ContextCore context not None):
        """Return the handle of the library's current stream, or 0 for a default stream."""
        return current_handle(self, context)

    def own_stream(self, ContextCore context not None):
        """Return the library's current stream."""
        return stream_or_default(context, current_handle(self, context))

    def foreign(self, ContextCore context not None, bint writes=True):
        """Return a `ForeignStream` that stands for the library's current stream at the time of each use."""
        cdef CurrentStream foreign = self.foreign_streams.get((context, writes))
        if foreign is None:
            foreign = CurrentStream(None, writes)
            foreign.library, foreign.context = self, context
            self.foreign_streams[context, writes] = foreign
        return foreign


cdef int ask_watched_library(int32_t device_type, int32_t device, void** stream) except -1:
    """Do what an exchange table's `current_stream` does, for a library that has none."""
    stream[0] = ask_for_stream(watched_library, device)
    return 0


cdef int remember_last_type(object kind, ArrayLibrary library) except -1:
    global last_table_type, last_table_library
    last_type_seen.kind, last_type_seen.library = <PyObject*>kind, <PyObject*>library
    last_table_type, last_table_library = kind, library
    return 0


@cython.final
@cython.no_gc
cdef class CurrentStream(ForeignStream):
    cdef ArrayLibrary library
    cdef ContextCore context

    cdef Timeline timeline(self):
        return stream_or_default(self.context, current_handle(self.library, self.context))._timeline
