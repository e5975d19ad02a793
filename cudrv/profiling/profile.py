"""`profile`, its result, and `annotate`."""

import collections
import contextlib
import functools
import inspect
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from cudrv.bindings._guards import Guards
from cudrv.compiler.source.paths import StrPath
from cudrv.errors import Error
from cudrv.files import replace_contents
from cudrv.ordering._profiling import Recording, open_recorder
from cudrv.profiling.recorder import Operation, Recorder, Wait
from cudrv.sizes import format_seconds, format_size
from cudrv.text import table

_GPU, _HOST = 1, 2


class Timings:
    """What `profile` has measured, complete once its block has ended. `print` shows the totals, the longest first."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    @property
    def operations(self) -> list[Operation]:
        """Each launch, copy, fill, transform and replay: `name`, `device`, `stream`, `start`, `seconds`, `nbytes`."""
        return self._recorder.operations

    @property
    def waits(self) -> list[Wait]:
        """Each wait between streams, with `before`, `device`, `stream`, `awaited`, `cause`, `start` and `seconds`."""
        return self._recorder.waits

    def __str__(self) -> str:
        by_name, by_cause = collections.defaultdict(list), collections.defaultdict(list)
        for operation in self.operations:
            by_name[operation.name].append(operation)
        for wait in self.waits:
            by_cause[wait.before, wait.cause].append(wait)
        work = [
            (
                name,
                str(len(each)),
                format_seconds(_total(each)),
                format_size(sum(operation.nbytes for operation in each)),
            )
            for name, each in sorted(by_name.items(), key=lambda item: -_total(item[1]))
        ]
        waits = [
            (before, cause, str(len(each)), format_seconds(_total(each)))
            for (before, cause), each in sorted(by_cause.items(), key=lambda item: -_total(item[1]))
        ]
        tables = [table(("work", "calls", "GPU time", "bytes"), work)]
        return "\n\n".join(tables + [table(("waited before", "because of", "waits", "time"), waits)] * bool(waits))

    def save(self, path: StrPath) -> None:
        """Write a trace that Perfetto and Chrome open, with a track for each stream, and the annotated ranges.

        Args:
            path: The JSON file. An existing one is replaced atomically.

        Raises:
            OSError: The file cannot be written.
        """
        import json

        # The viewers take only small numbers for tracks.
        tracks: dict[str, int] = {}

        def slice_of(name: str, item: Operation | Wait, suffix: str = "", **details: object) -> dict[str, object]:
            track = tracks.setdefault(f"device {item.device}, stream {item.stream:#x}{suffix}", len(tracks) + 1)
            times = {"ts": item.start * 1e6, "dur": item.seconds * 1e6}
            return {"ph": "X", "name": name, "pid": _GPU, "tid": track, **times, "args": details}

        events = [slice_of(each.name, each, bytes=each.nbytes) for each in self.operations]
        events += [slice_of(f"wait for {each.awaited:#x}", each, ", waits", cause=each.cause) for each in self.waits]
        # Tasks' ranges may overlap on one thread, which only a pair of asynchronous events can show.
        for number, (name, thread, start, seconds) in enumerate(self._recorder.spans):
            span = {"name": name, "cat": "annotate", "id": number, "pid": _HOST, "tid": thread}
            events += [{**span, "ph": "b", "ts": start * 1e6}, {**span, "ph": "e", "ts": (start + seconds) * 1e6}]
        names = [("process_name", _GPU, 0, "GPU"), ("process_name", _HOST, 0, "host")]
        names += [("thread_name", _GPU, number, track) for track, number in tracks.items()]
        events += [
            {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}} for kind, pid, tid, name in names
        ]
        replace_contents(path, json.dumps({"traceEvents": events}).encode())


def _total(items: list[Any]) -> float:
    return float(sum(item.seconds for item in items))


def profile() -> AbstractContextManager[Timings]:
    """Time on the GPU all that cudrv queues during a `with` block, on every thread and stream.

    Leaving the block waits for that work. After an exception it does not, and has only what was done by then.

    Returns:
        A context manager that gives the `Timings`.

    Raises:
        RuntimeError: On entering the block, if another profile is open.
    """
    recorder = Recorder()

    def close(error: BaseException | None) -> None:
        # After a fault or Ctrl-C, the block's own error matters more, and nobody wants to wait.
        with contextlib.suppress(*[Error] * (error is not None)):
            recorder.collect(waits=error is None)

    return Guards([Recording(recorder)], lambda: Timings(recorder), close)


def annotate(name: str) -> "Range":
    """Mark a `with` block, or as a decorator a function, as an NVTX range and in the trace of an open `profile`.

    Args:
        name: The range's name.

    Returns:
        A context manager that is also a decorator.

    Raises:
        TypeError: `name` is not a string, or a generator is decorated.
    """
    if not isinstance(name, str):
        raise TypeError(f'annotate takes a name, as in @annotate("phase"), got {type(name).__name__}')
    return Range(name)


class Range:
    def __init__(self, name: str) -> None:
        self._name = name
        self._open: list[tuple[object, float]] = []

    def __enter__(self) -> None:
        import nvtx

        # Unlike a pushed range, this kind may overlap those of other tasks on the same thread.
        self._open.append((nvtx.start_range(self._name), time.perf_counter()))

    def __exit__(self, *error: object) -> None:
        import nvtx

        opened, start = self._open.pop()
        nvtx.end_range(opened)
        if recorder := open_recorder():
            recorder.note_span(self._name, threading.get_native_id(), start)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator runs after its call has returned; use `with annotate(...)` inside it")

        def call(*args: Any, **named: Any) -> Any:
            with Range(self._name):
                return function(*args, **named)

        async def call_async(*args: Any, **named: Any) -> Any:
            with Range(self._name):
                return await function(*args, **named)

        return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
