"""Refusing PyTorch's and CuPy's work inside `capture()`, where it would run once and never be replayed.

Recording it is not safe, since a graph of cudrv's could not keep those libraries' arrays alive. So for the block, each
library's current stream is replaced by a *trap*: a stream in a capture of its own, on which nothing runs and whose
graph shows whether anything was queued. PyTorch's own operations are also refused at once, on any stream.
"""

import collections
import functools
import sys
from collections.abc import Callable
from typing import Any

from cudrv.bindings import driver
from cudrv.errors import CaptureError
from cudrv.interop.libraries.classify import started_libraries
from cudrv.interop.libraries.torch import started_library
from cudrv.streams._selection import ContextCore, StreamCore, note_replacement
from cudrv.streams.stream import Stream

_ADVICE = "Do that before or after the capture, or capture everything with that library's own graph."
_WITHOUT_WORK = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "is_pinned"}

# Traps are never destroyed, because the libraries' caches keep the blocks that were allocated on them.
_idle_traps: dict[ContextCore, list[Stream]] = collections.defaultdict(list)


class CaptureGuard:
    """The guard of one capture. Each step of `close` can be repeated, in case Ctrl-C interrupts it."""

    def __init__(self, context: ContextCore) -> None:
        self._context = context
        self._undo: list[Callable[[], object]] = []
        self._traps: set[int] = set()
        self._caught: list[str] = []

    def open(self) -> None:
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        if hasattr(getattr(torch, "utils", None), "_python_dispatch"):
            self._refuse_operations(torch)
        for library in started_libraries():
            outer = library.own_stream(self._context)
            # Selecting a stream of another device would change the thread's context.
            if library is started_library():
                if torch and torch.cuda.current_device() == self._context.device.index:
                    self._trap_torch(torch, self._new_trap("PyTorch", outer))
            elif cupy and cupy.cuda.runtime.getDevice() == self._context.device.index:
                self._trap_cupy(cupy, self._new_trap("CuPy", outer))

    def close(self) -> None:
        while self._undo:
            self._undo[-1]()
            self._undo.pop()

    def raise_if_caught(self) -> None:
        if self._caught:
            raise CaptureError(
                f"work was queued on {self._caught[0]}'s current stream inside capture(), which cannot record it. "
                f"It has not run. {_ADVICE}"
            )

    def _new_trap(self, name: str, outer: StreamCore) -> Stream:
        idle = _idle_traps[self._context]
        trap = idle.pop() if idle else Stream(device=self._context)
        self._traps.add(trap.handle)
        self._undo.append(functools.partial(self._end_trap, name, trap))
        note_replacement(trap.handle, outer)
        with self._context._release_queue.relaxed_capture():
            driver.begin_capture(trap.handle)
        return trap

    def _end_trap(self, name: str, trap: Stream) -> None:
        note_replacement(trap.handle, None)
        with self._context._release_queue.relaxed_capture():
            if driver.is_capturing(trap.handle) and not driver.discard_capture(trap.handle):
                self._caught.append(name)
        if trap.handle in self._traps:
            self._traps.remove(trap.handle)
            _idle_traps[self._context].append(trap)

    def _trap_torch(self, torch: Any, trap: Stream) -> None:
        outer, inner = torch.cuda.current_stream(), torch.cuda.ExternalStream(trap.handle)
        self._undo.append(lambda: torch.cuda.current_stream() == inner and torch.cuda.set_stream(outer))
        torch.cuda.set_stream(inner)

    def _trap_cupy(self, cupy: Any, trap: Stream) -> None:
        wrap = getattr(cupy.cuda.Stream, "from_external", None)
        inner = wrap(trap) if wrap else cupy.cuda.ExternalStream(trap.handle)
        self._undo.append(lambda: cupy.cuda.get_current_stream() is inner and inner.__exit__(None, None, None))
        inner.__enter__()

    def _refuse_operations(self, torch: Any) -> None:
        dispatch, mode = torch.utils._python_dispatch, _mode_type()(self._check)
        self._undo.append(lambda: dispatch._get_current_dispatch_mode() is mode and dispatch._pop_mode())
        dispatch._push_mode(mode)

    def _check(self, operation: Any, arguments: list[Any]) -> None:
        """Raise for an operation that queues work, unless the caller has put PyTorch on a stream of the capture."""
        torch = sys.modules["torch"]
        makes_view = operation.is_view or torch.Tag.inplace_view in operation.tags
        if operation.namespace != "aten" or makes_view or operation.overloadpacket.__name__ in _WITHOUT_WORK:
            return
        devices = (item.device if isinstance(item, torch.Tensor) else item for item in arguments)
        if self._undo and any(isinstance(device, torch.device) and device.type == "cuda" for device in devices):
            handle = torch.cuda.current_stream().cuda_stream
            if not handle or handle in self._traps or not driver.is_capturing(handle):
                raise CaptureError(f"capture() cannot record PyTorch's {operation}. {_ADVICE}")


@functools.cache
def _mode_type() -> Callable[..., Any]:
    utils = sys.modules["torch"].utils

    class CheckingMode(utils._python_dispatch.TorchDispatchMode):  # type: ignore[name-defined,misc]
        def __init__(self, check: Callable[[Any, list[Any]], None]) -> None:
            super().__init__()
            self._check = check

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            # Otherwise the first operation imports Dynamo, which takes seconds.
            return False

        def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            self._check(operation, utils._pytree.tree_leaves((args, kwargs)))
            return operation(*args, **(kwargs or {}))

    return CheckingMode


def forget_context(context: ContextCore) -> None:
    _idle_traps.pop(context, None)
