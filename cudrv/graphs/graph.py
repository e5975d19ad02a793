"""`Graph` and `capture`: beginning a stream capture, and instantiating its graph."""

import functools
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from cudrv.arrays._array import ArrayCore
from cudrv.bindings import driver, graphs
from cudrv.bindings._driver_table import CurrentContext, OwnedHandle
from cudrv.bindings._guards import Guards
from cudrv.copies.mirrored import Mirrored
from cudrv.devices.device import Device
from cudrv.errors import ArgumentError, CaptureError, DriverError
from cudrv.graphs import nesting
from cudrv.graphs._graph import GraphCore
from cudrv.graphs._inputs import Node
from cudrv.graphs.conditions import Body
from cudrv.graphs.recorder import Recorder, checked_inputs
from cudrv.interop.imports import ImportRefusedError
from cudrv.interop.libraries.capture_guards import CaptureGuard
from cudrv.interop.operands import MirrorUse, Operands, locks, on_device
from cudrv.kernels.scalar import Scalar
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._operation import mark_work
from cudrv.ordering.capture_state import Capture, open_captures
from cudrv.streams._selection import StreamCore, stream_in
from cudrv.streams.context import Context, context
from cudrv.streams.stream import AnyStream, Stream

_CAPTURE_STATUSES = range(900, 909)
_MOST_NAMES = 6


class Graph(GraphCore):
    """A CUDA graph, from `cudrv.capture`. It keeps alive every array, module and plan that was captured.

    Its `with` block captures the work, once, and `launch` replays it. `graph(*inputs, stream=None)` replays it with
    other arrays and numbers in the places of its inputs, and raises `ArgumentError` for any that do not fit.
    """

    context: Context
    """The context that it replays in."""

    def __init__(self, owner: Context, recorder: Recorder | None = None) -> None:
        super().__init__(owner)
        self._stream: Stream | None = None
        self._capture: Capture | None = None
        self._guard, self._recorder = CaptureGuard(owner), recorder
        self._graph = 0
        """The `CUgraph`, which other captures copy."""
        self._has_conditions = self._is_flat = False
        self._kept: list[object] = []
        self._fixed: dict[AccessLog, bool] = {}
        self._fixed_scalars: set[object] = set()
        self._neighbours: list[tuple[ArrayCore, bool]] = []
        self._display_names: dict[str, None] = {}
        self._locks: list[threading.Lock] = []
        self._mirrors: dict[Mirrored, MirrorUse] = {}
        self._unreplayed: list[Callable[[], object]] = []
        self._checked: dict[Any, Any] = {}

    @property
    def handle(self) -> int:
        """The raw `CUgraphExec`, with the inputs of the last call. It lives as long as this object."""
        if self._executable is None:
            raise CaptureError("this graph has no handle: its capture has not ended, or has failed")
        self._unreplayed.clear()
        return self._executable.handle

    def when(self, flag: Any) -> AbstractContextManager[None]:
        """Inside the capture, make a `with` block whose work runs only if `flag` is not zero at that point of a replay.

        Args:
            flag: A device array of one integer or bool.

        Raises:
            CaptureError: The graph is not being captured.
            UnavailableError: The driver is older than 550.
        """
        return self._body(flag, False)

    def repeat_while(self, flag: Any) -> AbstractContextManager[None]:
        """Inside the capture, make a `with` block whose work repeats as long as `flag` is not zero.

        Args:
            flag: A device array of one integer or bool. The GPU tests it before each round, the first too.

        Raises:
            CaptureError: The graph is not being captured, or nothing in the block writes `flag`.
            UnavailableError: The driver is older than 550.
        """
        return self._body(flag, True)

    def _body(self, flag: Any, is_loop: bool) -> AbstractContextManager[None]:
        if self._capture is None or self._stream is None:
            raise CaptureError("when and repeat_while belong inside the `with` block of their graph's capture")
        body = Body(self._capture, self._stream, flag, is_loop)
        return Guards([], body.open, body.close)

    def _prepare(self) -> Stream:
        if stream_in(self.context, None)._timeline.capture() is not None:
            raise CaptureError("a capture cannot begin inside another")
        self.context._release_queue.bound_backlog()
        self._stream = Stream(device=self.context)
        return self._stream

    def _begin(self) -> None:
        assert self._stream is not None
        self.context._release_queue.begin_capture(self._stream._timeline)
        with CurrentContext(self.context._raw):
            driver.begin_capture(self._stream.handle)
            number, self._graph = driver.capture_info(self._stream.handle) or (0, 0)
        capture = self._capture = open_captures[number] = Capture(number)
        if self._recorder is not None:
            capture.recorder = self._recorder
            capture.inputs = [array._accesses for array in self._recorder.arrays.values()]
        self._guard.open()

    def _join(self) -> None:
        if self._capture and self._capture.unfinished_bodies:
            raise CaptureError("the capture has failed, because the block of a when or repeat_while did not finish")
        if self._stream and self._capture and self._stream._timeline.capture() is self._capture:
            self._capture.join_forks(self._stream._timeline)

    def _unguard(self) -> None:
        """Undo what `_begin` did beside the capture itself."""
        if self._capture is not None:
            self._capture.close()
        self._guard.close()

    def _finish(self, graph: int, status: int, keep: bool) -> None:
        capture, self._capture, self._stream, self._recorder = self._capture, None, None, None
        # After an error inside a condition, `graph` is only that one's body, or the capture has ended already.
        is_ours = graph or (capture is not None and capture.is_suspended)
        self._graph, queue = self._graph or graph, self.context._release_queue
        destroy = functools.partial(driver.call, "cuGraphDestroy")
        source = queue.own(self._graph, destroy, AccessLog()) if is_ours else None
        if status and keep:
            _refuse(status)
        if keep and capture is not None and source is not None:
            with queue.relaxed_capture():
                self._guard.raise_if_caught()
                self._adopt(capture, driver.query("cuGraphInstantiate", self._graph, 0), source)

    def _adopt(self, capture: Capture, executable: int, source: OwnedHandle) -> None:
        accesses, queue, recorder = AccessLog(), self.context._release_queue, capture.recorder
        owned = queue.own(executable, functools.partial(driver.call, "cuGraphExecDestroy"), accesses)
        self._checked = capture.checked
        if self._checked:
            # One replay at a time fills the checks' tables and reads them.
            capture.locks.add(threading.Lock())
        # The locks are taken in one order by all threads.
        self._kept, self._locks, self._mirrors = [*capture.kept, source], sorted(capture.locks, key=id), capture.mirrors
        self._fixed, self._display_names = capture.written, capture.display_names
        self._has_conditions, self._unreplayed = capture.has_conditions, capture.spares.unreplayed
        self._unreplayed.append(weakref.ref(self))
        written = {**capture.written, accesses: True}
        self._fixed_scalars = capture.scalars
        if recorder is not None:
            self._fixed_scalars -= recorder.scalars
            self._neighbours = recorder.neighbours
            self._is_flat = not capture.has_conditions and all(len(node.path) == 1 for node in recorder.nodes)
        for array, writes in self._neighbours:
            written[array._accesses] = writes or written.get(array._accesses, False)
        names = list(capture.display_names) or ["copies and native calls"]
        display_name = f"a graph of {'; '.join(names[:_MOST_NAMES])}{'; ...' if len(names) > _MOST_NAMES else ''}"
        self._ready(display_name, owned, written, recorder and recorder.finish(capture.written))

    def _update(self) -> None:
        """Give the executable its nodes' new arguments."""
        assert self._inputs is not None
        assert self._executable is not None
        with CurrentContext(self.context._raw):
            if self._is_flat:
                return self._inputs.set_in_executable(self._executable.handle)
            # CUDA promises to change a node inside a body or a child only in this way.
            for node in self._inputs.nodes:
                if node.is_stale:
                    node.set_in_graph()
                    node.is_stale = False
            graphs.update(self._executable.handle, self._graph)

    def _launch_slowly(self, given: tuple[Any, ...], stream: AnyStream) -> None:
        """Replay for the first time, or with mirrors, locks or other libraries' arrays, or inside a capture."""
        try:
            operands = Operands(given, stream)
        except ImportRefusedError as error:
            raise ArgumentError(f"graph, input {error.position + 1}: got {error.reason}") from None
        chosen, values = stream_in(self.context, operands.named_stream), operands.arrays
        capture, uses = chosen._timeline.capture(), self._mirrors.items()
        read = [*values, *(mirror for mirror, use in uses if use.read)]
        written = [mirror for mirror, use in uses if use.written]
        written += [
            value for value, writes in zip(values, self._inputs.written if self._inputs else (), strict=True) if writes
        ]
        with locks([*values, *self._mirrors]):
            for mirror, use in uses:
                if capture is None:
                    mirror._move_to(use.array, chosen)
                elif not capture.foreign:
                    nesting.add_mirror(capture, mirror, use)
            with on_device(read, written, chosen) as (arrays, _):
                if capture is not None:
                    self._add_to(capture, tuple(arrays[: len(values)]), chosen)
                else:
                    self._replay(tuple(arrays[: len(values)]), chosen)
        self._unreplayed.clear()
        self._guarded = bool(self._locks or self._mirrors)

    def _replay(self, values: tuple[Any, ...], stream: StreamCore) -> None:
        with Guards(self._locks):
            if not self._checked:
                return self._enqueue(values, stream)
            from cudrv.graphs import checked_replays

            with checked_replays.replaying(self._checked, self._inputs, values, stream):
                self._enqueue(values, stream)
                # It has run, even if the block then raises for a bad access.
                self._unreplayed.clear()

    def _add_to(self, capture: Capture, values: tuple[Any, ...], stream: StreamCore) -> None:
        if self._has_conditions:
            raise CaptureError(
                "CUDA cannot copy a graph with when or repeat_while into a capture; make its calls there"
            )
        if capture.recorder is not None and self._fixed_scalars & capture.recorder.scalars:
            raise CaptureError(
                "this graph uses a Scalar that is an input of the capture, but not of the graph itself, so it would "
                "keep its first value. Capture the graph with that Scalar among its inputs."
            )
        capture.scalars |= self._fixed_scalars | {value for value in values if isinstance(value, Scalar)}
        timeline = stream._timeline

        def add(uses: nesting.Uses) -> int:
            for accesses, writes in (*self._fixed.items(), *uses):
                mark_work(timeline, accesses, writes)
            for array, writes in self._neighbours:
                mark_work(timeline, array._accesses, writes)
            capture.kept += self._kept
            capture.locks.update(self._locks)
            capture.display_names.update(self._display_names)
            return graphs.add_child(timeline.handle, self._graph)

        def add_copy() -> dict[Node, Node]:
            with self.context._release_queue.relaxed_capture():
                if self._inputs is not None:
                    return nesting.add_with_inputs(capture, timeline, self._inputs, values, add)
                add([])
                return {}

        if not self._checked:
            add_copy()
            return
        from cudrv.graphs import checked_replays

        with Guards(self._locks):
            checked_replays.add_copy(self._checked, self._inputs, values, capture, stream, add_copy)

    def __repr__(self) -> str:
        state = "not ready" if self._executable is None else f"{self._executable.handle:#x}"
        return f"<cudrv.Graph {state} on device {self.context.device.index}>"


def _refuse(status: int) -> None:
    try:
        driver.raise_status("cuStreamEndCapture", status)
    except DriverError as error:
        if status not in _CAPTURE_STATUSES:
            raise
        raise CaptureError(
            f"the capture failed with {error.name}. Code outside cudrv has waited for the stream or the whole device, "
            "or has left a stream unjoined."
        ) from error


def capture(device: int | Device | None = None, *, inputs: Iterable[Any] = ()) -> Graph:
    """Make a graph that captures the work of a `with` block.

    `with cudrv.capture() as graph:` selects a private stream, whose work is captured and not run. Afterwards,
    `graph.launch()` replays it.

    Args:
        device: The device, as for `cudrv.context`.
        inputs: The device arrays, cudrv's or another library's, and the `Scalar`s that each call of the graph replaces.
            Views of an input follow it.

    Returns:
        The graph, to be used as a context manager.

    Raises:
        TypeError: An input is neither a device array nor a `Scalar`.
        CaptureError: On entering the block, if a capture is open already; inside it, for work that it
            cannot record; on leaving it, if the capture has failed.
    """
    owner = context(device)
    checked = checked_inputs(inputs, owner)
    return Graph(owner, Recorder(checked) if checked else None)
