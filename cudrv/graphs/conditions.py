"""The bodies of `Graph.when` and `Graph.repeat_while`.

A body is a graph of its own. The captured stream is switched to it for the `with` block, and back afterwards.
"""

from typing import Any

from cudrv.arrays._array import ArrayCore
from cudrv.bindings import driver, graphs
from cudrv.errors import CaptureError
from cudrv.interop.imports import import_array
from cudrv.kernels.module import bundled_module
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering.capture_state import Capture
from cudrv.ordering.spares import Spares
from cudrv.streams.stream import Stream


class Body:
    def __init__(self, capture: Capture, stream: Stream, flag: Any, is_loop: bool) -> None:
        self._capture, self._stream, self._flag, self._is_loop = capture, stream, _checked(flag), is_loop
        self._relaxed = stream.context._release_queue.relaxed_capture

    def open(self) -> None:
        capture, handle, context = self._capture, self._stream.handle, self._stream.context.handle
        with self._relaxed():
            self._condition = graphs.create_condition(handle, context)
        self._set_condition()
        capture.has_conditions = True
        capture.unfinished_bodies += 1
        capture.join_forks(self._stream._timeline)
        with self._relaxed():
            self._outer, self._node, body = graphs.add_conditional(handle, context, self._condition, self._is_loop)
        self._outer_state, self._checked_before = (capture.spares, capture.changed), len(capture.checked)
        capture.spares, capture.changed = Spares(capture.spares.unreplayed), set()
        self._switch(body, [])

    def close(self, error: BaseException | None) -> None:
        """After an error the body stays unfinished, which fails the capture: half of a loop might never end."""
        capture = self._capture
        changed: set[AccessLog] = capture.changed
        capture.spares.allocations = None
        capture.spares, capture.changed = self._outer_state
        capture.changed |= changed
        if error is not None:
            return
        if self._is_loop and self._flag._accesses.history() not in {each.history() for each in changed}:
            raise CaptureError("nothing in this repeat_while writes its flag, so the loop would never end")
        if self._is_loop:
            self._set_condition()
            for checked in list(capture.checked)[self._checked_before :]:
                end_loop_if = bundled_module("conditions.cu").kernel("end_loop_if")
                end_loop_if(self._condition, checked.record, threads=1, block=1, stream=self._stream)
        capture.join_forks(self._stream._timeline)
        self._switch(self._outer, [self._node])
        capture.unfinished_bodies -= 1

    def _set_condition(self) -> None:
        kernel = bundled_module("conditions.cu").kernel("set_condition")
        kernel(self._condition, self._flag, self._flag.itemsize, threads=1, block=1, stream=self._stream)

    def _switch(self, graph: int, after: list[int]) -> None:
        with self._relaxed():
            driver.call("cuStreamEndCapture", self._stream.handle)
            self._capture.is_suspended = True
            graphs.resume_capture(self._stream.handle, graph, after)
            self._capture.is_suspended = False
            number, _ = driver.capture_info(self._stream.handle) or (0, 0)
        self._capture.continue_as(number)


def _checked(given: Any) -> ArrayCore:
    flag = import_array(given)
    if not isinstance(flag, ArrayCore):
        raise TypeError(f"a flag is a device array of one integer or bool, got {type(given).__name__}")
    if flag.dtype.kind not in "biu":
        raise TypeError(f"a flag is a device array of one integer or bool, got {flag.dtype}")
    if flag.size != 1:
        raise ValueError(f"a flag has one element, got shape {flag.shape}")
    return flag
