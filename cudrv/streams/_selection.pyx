"""The compiled bases of `Context` and `Stream`, and the choice of which ones a call uses.

A call uses the stream that it names, else what the `with` blocks of its thread or task select, else a default. Other
libraries' streams are borrowed here too.
"""

cimport cython
from cpython.contextvars cimport PyContextVar_New, PyContextVar_Set, get_value
from libc.stdint cimport uintptr_t

from collections import deque

from cudrv.bindings._driver_table cimport check, driver, get_context, is_capturing
from cudrv.ordering._timeline cimport LEGACY, PER_THREAD, timeline_numbered
from cudrv.streams._torch_watch cimport torch_stream

from cudrv.bindings.driver import query
from cudrv.devices.handles import ContextHandle, is_stream_object, stream_handle_of
from cudrv.errors import CaptureError

cdef enum:
    POLLS_AT_ONCE = 8
    # How many borrowed streams are remembered: twice the streams in PyTorch's pools.
    MAX_BORROWED = 256

selected = PyContextVar_New("cudrv.selected", NULL)
cdef dict by_handle = {}
cdef dict by_index = {}
# While a `capture()` is open, the stream that each of its traps has replaced as a library's current one, by handle.
cdef dict replaced = {}
cdef object services = None
cdef void* last_handle = NULL
cdef ContextCore last_context = None


def install_services(given):
    """Set the `Services` that every context is given. See `services.py`."""
    global services
    services = given


def forget_contexts():
    """Forget every context. This is for a forked child, where none of them can be used."""
    global last_context
    by_handle.clear()
    by_index.clear()
    last_context = None


def add_context(ContextCore context not None):
    """Register a fully built context, so that calls find it without `Services.open_context`."""
    by_handle[context.handle] = context
    if context._primary:
        by_index[context.device.index] = context


def remove_context(ContextCore context not None):
    """Undo `add_context`, so that the next call opens a new context in its place."""
    global last_context
    # The handle of a destroyed context may be another's by now.
    if by_handle.get(context.handle) is context:
        del by_handle[context.handle]
    if by_index.get(context.index) is context:
        del by_index[context.index]
    last_context = None


def note_replacement(handle, StreamCore stream):
    """Make `stream_at(handle)` give `stream`. None undoes that."""
    if stream is None:
        replaced.pop(handle, None)
    else:
        replaced[handle] = stream


def open_contexts():
    """Return the primary contexts that have been opened, by device index."""
    return by_index.copy()


cdef class ContextCore:
    def __init__(self, RawContext raw not None, device):
        self.index = device.index
        self._raw = raw
        self._primary = not raw.marker
        self._services = services
        self._borrowed = {}
        self.abandoned = deque()
        self.pointer = raw.pointer
        self.handle = raw.handle
        self.device = device

    @property
    def _description(self):
        """The context's name in error messages."""
        if self._raw.closed:
            return f"a closed context of device {self.index}"
        return f"device {self.index}" if self._primary else f"device {self.index} (context {self.handle:#x})"

    def _poll_dropped_streams(self):
        """Poll a few streams that the user has dropped, and release the idle ones.

        Access logs still refer to them and nothing else would poll them, so their handles would otherwise leak.
        """
        cdef Timeline timeline
        for _ in range(min(len(self.abandoned), POLLS_AT_ONCE)):
            timeline = timeline_numbered(self.abandoned.popleft()) if self.abandoned else None
            if timeline is not None and not timeline.release_if_idle():
                self.abandoned.append(timeline.serial)

    def __enter__(self):
        """Select this context for this thread's or task's cudrv calls. The current CUDA context does not change."""
        push(self, self, None)
        return self

    def __exit__(self, kind, error, traceback):
        """Restore the previous selection, without waiting for any work."""
        leave(self)


@cython.no_gc_clear
cdef class StreamCore:
    def __init__(self, ContextCore context not None, Timeline timeline not None):
        self.context = context
        self._timeline = timeline
        timeline.users += 1
        # A stream of PyTorch's pool is neither borrowed nor owned, and is never polled: it is never destroyed, and a
        # query could race with the start of a capture on it.
        if timeline.borrowed or timeline.owned_stream.queue is not None:
            timeline.abandoned = context.abandoned

    def __dealloc__(self):
        if self._timeline is not None:
            self._timeline.lose_user()

    def __enter__(self):
        """Select this stream and its context for this thread's or task's cudrv calls."""
        push(self, self.context, self)
        return self

    def __exit__(self, kind, error, traceback):
        """Restore the previous selection, without waiting for any work."""
        leave(self)


@cython.final
cdef class Scope:
    """One `with` block's selection. Tasks inherit scopes, and so may see one that has `ended`; it selects nothing."""

    def __cinit__(self):
        global live_scopes
        live_scopes += 1

    def __dealloc__(self):
        global live_scopes
        live_scopes -= 1


cdef Scope innermost():
    cdef Scope scope = get_value(selected) if live_scopes else None
    while scope is not None and scope.ended:
        scope = scope.parent
    return scope


cdef Scope push(object owner, ContextCore context, StreamCore stream):
    cdef Scope scope = Scope.__new__(Scope)
    scope.parent = innermost()
    scope.owner = owner
    scope.context = context
    scope.stream = stream
    PyContextVar_Set(selected, scope)
    return scope


cdef int pop(Scope scope) except -1:
    if get_value(selected) is scope or innermost() is scope:
        PyContextVar_Set(selected, scope.parent)
    else:
        # Generators can leave their blocks out of order.
        scope.ended = True
    return 0


cdef int leave(object owner) except -1:
    cdef Scope scope = innermost()
    while scope is not None:
        if scope.owner is owner and not scope.ended:
            return pop(scope)
        scope = scope.parent
    return 0


def selected_context():
    """Return the context of the innermost `with` block, or None."""
    cdef Scope scope = innermost()
    return None if scope is None else scope.context


cdef ContextCore thread_context():
    global last_handle, last_context
    # The driver's functions are bound by the time that a context exists.
    if not by_handle:
        return services.open_context(None)
    cdef void* handle
    get_context(&handle)
    if handle != last_handle or last_context is None:
        context = by_index.get(0) if handle == NULL else by_handle.get(<uintptr_t>handle)
        if context is None:
            return services.open_context(None)
        last_handle, last_context = handle, context
    if last_context._primary or last_context._raw.exists():
        return last_context
    # A new context has a destroyed one's handle.
    last_context = None
    return services.open_context(None)


cpdef ContextCore hosts_context():
    """Return the thread's current CUDA context if it is not a primary one, and otherwise None."""
    cdef void* handle = NULL
    if by_handle:
        get_context(&handle)
    else:
        handle = <void*><uintptr_t>query("cuCtxGetCurrent")
    cdef ContextCore context = None if handle == NULL else thread_context()
    return None if context is None or context._primary else context


cpdef ContextCore resolve_context(object device):
    """Return a device's context. For None, return the selected one, else the thread's, else device 0's."""
    cdef Scope scope
    if device is None:
        scope = innermost()
        return thread_context() if scope is None else scope.context
    if isinstance(device, ContextCore):
        return device
    context = by_index.get(device) if type(device) is int else None
    return services.open_context(device) if context is None else context


cdef StreamCore innermost_in(ContextCore context, Scope scope):
    while scope is not None:
        if scope.context is context and scope.stream is not None and not scope.ended:
            return scope.stream
        scope = scope.parent
    return None


cdef StreamCore selected_in(ContextCore context, Scope scope):
    cdef StreamCore stream = innermost_in(context, scope)
    return implied_stream(context.default_stream if stream is None else stream)


cpdef bint leaves_stream_open(ContextCore context) except -1:
    """Return True if the `with` blocks select neither a stream of `context` nor another context."""
    cdef Scope scope = innermost()
    return scope is None or (scope.context is context and innermost_in(context, scope) is None)


cdef inline StreamCore implied_stream(StreamCore ordinary):
    """Return the stream for a call that names none: `ordinary`, unless this thread is capturing a PyTorch graph."""
    cdef void* stream = NULL
    if may_be_capturing():
        torch_stream(ordinary.context.index, &stream)
    if not ordinary.context._primary or <uintptr_t>stream <= PER_THREAD or <uintptr_t>stream in replaced:
        return ordinary
    if not is_capturing(stream) or ordinary._timeline.capture() is not None:
        return ordinary
    return ordinary.context._borrow(<uintptr_t>stream)


cpdef StreamCore resolve_stream(object stream, ContextCore fallback):
    """Return the named stream, else the selected one, else the default stream of `fallback` or the thread's context."""
    cdef Scope scope
    cdef StreamCore named
    if stream is not None:
        named = <StreamCore>stream if isinstance(stream, StreamCore) else stream_of(stream, fallback)
        if may_be_capturing() and implied_stream(named) is not named:
            raise CaptureError(
                "PyTorch is capturing a graph, but this call names a stream that is not being captured, so it would "
                "run once and never be replayed. Name no stream."
            )
        return named
    scope = innermost()
    if scope is not None:
        return selected_in(scope.context, scope)
    return implied_stream((thread_context() if fallback is None else fallback).default_stream)


cpdef StreamCore stream_in(ContextCore context, object stream):
    """Return the stream for work that can only run in `context`, even if another device is selected."""
    cdef StreamCore named
    if stream is None:
        return selected_in(context, innermost())
    named = resolve_stream(stream, context)
    if named.context is not context:
        raise ValueError(f"the array is on {context._description}, but the stream is on {named.context._description}")
    return named


cpdef StreamCore stream_at(ContextCore context, uintptr_t handle):
    """Return the stream of `context` that has this handle now, borrowing it if it is new."""
    if handle <= LEGACY:
        return context.default_stream
    if replaced and handle in replaced:
        return replaced[handle]
    cdef unsigned long long identity = 0
    # `cuStreamGetId` would invalidate a capture. The id is not needed then, since captured work is not logged.
    if handle != PER_THREAD and not is_capturing(<void*>handle):
        check("cuStreamGetId", driver.cuStreamGetId(<void*>handle, &identity))
    cdef StreamCore stream = context._borrowed.get(handle)
    if stream is not None and identity in (0, stream.identity):
        return stream
    stream = context._borrow(handle)
    stream.identity = identity
    if len(context._borrowed) >= MAX_BORROWED:
        context._borrowed.clear()
    context._borrowed[handle] = stream
    return stream


def known_context(handle):
    """Return the context with this handle if it is open, and otherwise None."""
    cdef ContextCore context = by_handle.get(handle)
    return context if context is None or context._primary or context._raw.exists() else None


def known_stream(handle):
    """Return what `stream_at` has given for a handle, in any context, if that still names the stream. Else None."""
    cdef StreamCore stream = None
    cdef unsigned long long identity = 0
    if type(handle) is not int or replaced:
        return None
    for context in by_handle.values():
        stream = (<ContextCore>context)._borrowed.get(handle)
        if stream is not None:
            break
    # Ids are unique in the process, so the same id means the same context too.
    if stream is None or not stream.identity or is_capturing(<void*><uintptr_t>handle):
        return None
    check("cuStreamGetId", driver.cuStreamGetId(<void*><uintptr_t>handle, &identity))
    return stream if identity == stream.identity else None


cpdef ContextCore context_of_stream(uintptr_t handle, object device):
    """Return the context of a raw stream. For the default streams 0, 1 and 2, that is the context of `device`."""
    return resolve_context(device if handle <= PER_THREAD else ContextHandle(query("cuStreamGetCtx", handle)))


cdef StreamCore stream_of(object stream, ContextCore fallback):
    """Borrow another library's stream."""
    if not is_stream_object(stream):
        raise TypeError(
            f"stream must be a cudrv.Stream or None, or have __cuda_stream__, got {type(stream).__name__}. "
            "Stream.from_handle borrows a raw handle."
        )
    handle = stream_handle_of(stream)
    return stream_at(context_of_stream(handle, fallback), handle)
