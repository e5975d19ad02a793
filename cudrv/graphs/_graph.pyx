"""Launching a graph, and entering and leaving its capture, in compiled code so that no signal leaves one open."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t

from cudrv.bindings._cpython cimport unlikely
from cudrv.bindings._driver_table cimport OwnedHandle, check, driver, enter_context, leave_context
from cudrv.graphs._inputs cimport Inputs
from cudrv.ordering._access_log cimport AccessLog
from cudrv.ordering._capturing cimport close_capture, open_capture
from cudrv.ordering._launch_log cimport note_launch
from cudrv.ordering._operation cimport Use, begin, end
from cudrv.ordering._profiling cimport is_profiling, recorder
from cudrv.ordering._timeline cimport Timeline
from cudrv.streams._lease cimport push_shared
from cudrv.streams._selection cimport ContextCore, Scope, StreamCore, launch_stream, pop, stream_in

from cudrv.bindings._guards import complete
from cudrv.errors import ArgumentError, CaptureError, DriverError


cdef int end_capture(Timeline timeline, void** graph) except -1:
    cdef int status, pushed = enter_context(timeline.context)
    with nogil:
        status = driver.cuStreamEndCapture(timeline.stream, graph)
    leave_context(pushed)
    return status


cdef class GraphCore:
    """The compiled base of `Graph`.

    The subclass provides `_prepare()`, which returns the private stream, `_begin()`, `_join()`, `_unguard()`,
    `_finish(graph, status, keep)`, `_update()` and `_launch_slowly(values, stream)`.
    """

    cdef readonly ContextCore context
    """The context that it replays in."""
    cdef StreamCore stream
    cdef Scope scope
    cdef object outer_capture
    cdef bint entered
    cdef readonly OwnedHandle _executable
    cdef str display_name
    cdef public bint _guarded
    cdef readonly Inputs _inputs
    cdef list logs
    # What every replay reads and writes, and room for the inputs.
    cdef Use* uses
    cdef Py_ssize_t count
    cdef object __weakref__

    def __init__(self, ContextCore context not None):
        self.context = context

    def __dealloc__(self):
        PyMem_Free(self.uses)

    def __enter__(self):
        if self.entered:
            raise CaptureError("a graph is captured once; call cudrv.capture() for each `with` block")
        self.entered = True
        self.stream = self._prepare()
        self.outer_capture = open_capture(self.stream._timeline)
        try:
            self._begin()
            self.scope = push_shared(self.stream)
        except BaseException:
            self.close(False)
            raise
        return self

    def __exit__(self, kind, error, traceback):
        cdef Scope scope = self.scope
        cdef bint keep = False
        if scope is None:
            raise CaptureError("this capture was not entered")
        self.scope = scope.slot = None
        scope.ended = True
        try:
            pop(scope)
            if kind is None:
                self._join()
                keep = True
        finally:
            self.close(keep)

    cdef int close(self, bint keep) except -1:
        cdef Timeline timeline = self.stream._timeline
        cdef void* graph = NULL
        cdef int status
        close_capture(timeline, self.outer_capture)
        self.stream = self.outer_capture = None
        try:
            try:
                status = end_capture(timeline, &graph)
            except DriverError as error:
                status = error.code
            # The failure may have left the capture open, which would block the whole context.
            if status and graph == NULL:
                end_capture(timeline, &graph)
        finally:
            try:
                complete(self._unguard)
            finally:
                self.context._release_queue.captures.pop(timeline, None)
        self._finish(<uintptr_t>graph, status, keep)
        return 0

    def _ready(self, str display_name, OwnedHandle executable not None, dict written not None, Inputs inputs):
        """Make the graph launchable. `written` maps each log that every replay uses to whether the replay writes."""
        cdef Py_ssize_t i
        cdef AccessLog accesses
        self.logs = list(written)
        self.uses = <Use*>PyMem_Malloc((len(self.logs) + (0 if inputs is None else len(inputs.captured))) * sizeof(Use))
        if self.uses == NULL:
            raise MemoryError()
        for i, accesses in enumerate(self.logs):
            self.uses[i] = Use(<PyObject*>accesses, written[accesses])
        self.count, self.display_name, self._inputs, self._guarded = len(self.logs), display_name, inputs, True
        self._executable = executable

    def launch(self, stream=None):
        """Queue a replay with the captured inputs. It is ordered as one operation on the graph's arrays.

        Args:
            stream: The stream to replay on. Defaults to the current one.

        Raises:
            CaptureError: The graph's capture has not ended or has failed, or the stream's capture cannot take it.
        """
        replay(self, () if self._inputs is None else self._inputs.captured, stream)

    def __call__(self, *inputs, stream=None):
        replay(self, inputs, stream)

    def _enqueue(self, tuple values not None, StreamCore stream not None):
        enqueue_with(self, values, stream._timeline)


cdef inline int replay(GraphCore graph, tuple values, object stream) except -1:
    if unlikely(graph._executable is None):
        raise CaptureError("this graph cannot be launched: its capture has not ended, or has failed")
    if graph._inputs is not None and not graph._inputs.are_plain(values):
        return graph._launch_slowly(values, stream) or 0
    if unlikely(graph._inputs is None and len(values)):
        raise ArgumentError(f"graph: expected no inputs, got {len(values)}. They are named by capture(inputs=...)")
    cdef StreamCore chosen = launch_stream(NULL if stream is None else <PyObject*>stream, <PyObject*>graph.context)
    if unlikely(chosen.context is not graph.context):
        chosen = stream_in(graph.context, stream)
    if unlikely(graph._guarded or (chosen._timeline.watched and chosen._timeline.capture() is not None)):
        return graph._launch_slowly(values, chosen) or 0
    return enqueue_with(graph, values, chosen._timeline)


cdef inline int enqueue_with(GraphCore graph, tuple values, Timeline timeline) except -1:
    cdef Inputs inputs = graph._inputs
    if inputs is None:
        return enqueue(graph, graph.count, timeline)
    with inputs.lock:
        inputs.bind(values)
        if inputs.is_stale:
            graph._update()
            inputs.is_stale = False
        return enqueue(graph, graph.count + inputs.list_uses(values, graph.uses + graph.count), timeline)


cdef inline int enqueue(GraphCore graph, Py_ssize_t count, Timeline timeline) except -1:
    if is_profiling():
        recorder.describe(graph.display_name, 0, ())
    cdef int status, pushed = begin(timeline, graph.uses, count)
    with nogil:
        status = driver.cuGraphLaunch(graph._executable.pointer, timeline.stream)
    end(timeline, pushed)
    check("cuGraphLaunch", status)
    return note_launch(timeline, graph.display_name, pushed)
