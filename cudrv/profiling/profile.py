"""`profile`, its result, and `annotate`."""

import collections
import contextlib
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from cudrv.bindings._guards import Guards
from cudrv.compiler.source.paths import StrPath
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
        """Each launch, copy, fill, transform and replay, with its `name`, `stream`, `start`, `seconds` and `nbytes`."""
        return self._recorder.operations

    @property
    def waits(self) -> list[Wait]:
        """Each wait between streams, with `before`, `stream`, `awaited`, `cause`, `start` and `seconds`."""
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
        """Write a trace that Perfetto and Chrome open, with a track for each stream and each annotated thread.

        Args:
            path: The JSON file. An existing one is replaced atomically.

        Raises:
            OSError: The file cannot be written.
        """
        import json

        # The viewers take only small numbers for tracks.
        tracks: dict[tuple[int, str], int] = {}

        def event(name: str, process: int, track: str, start: float, seconds: float, **details: object) -> object:
            place = {"pid": process, "tid": tracks.setdefault((process, track), len(tracks) + 1)}
            return {"ph": "X", "name": name, **place, "ts": start * 1e6, "dur": seconds * 1e6, "args": details}

        events = [
            *(
                event(op.name, _GPU, f"stream {op.stream:#x}", op.start, op.seconds, bytes=op.nbytes)
                for op in self.operations
            ),
            *(
                event(f"wait for {awaited:#x}", _GPU, f"stream {stream:#x}, waits", start, seconds, cause=cause)
                for _, stream, awaited, cause, start, seconds in self.waits
            ),
            *(event(name, _HOST, f"thread {thread}", *times) for name, thread, *times in self._recorder.spans),
        ]
        names = [("process_name", process, 0, name) for process, name in ((_GPU, "GPU"), (_HOST, "host"))]
        names += [("thread_name", process, number, track) for (process, track), number in tracks.items()]
        events += [
            {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}} for kind, pid, tid, name in names
        ]
        replace_contents(path, json.dumps({"traceEvents": events}).encode())


def _total(items: list[Any]) -> float:
    return float(sum(item.seconds for item in items))


def profile() -> AbstractContextManager[Timings]:
    """Time on the GPU all that cudrv queues during a `with` block, on every thread and stream.

    Leaving the block waits for that work.

    Returns:
        A context manager that gives the `Timings`.

    Raises:
        RuntimeError: On entering the block, if another profile is open.
    """
    recorder = Recorder()

    def close(error: BaseException | None) -> None:
        if error is None:
            recorder.collect(waits=True)

    return Guards([Recording(recorder)], lambda: Timings(recorder), close)


@contextlib.contextmanager
def annotate(name: str) -> Iterator[None]:
    """Mark a `with` block, or as a decorator a function, as an NVTX range and in the trace of an open `profile`.

    Args:
        name: The range's name.
    """
    import nvtx

    if not isinstance(name, str):
        raise TypeError(f"a range's name is a string, got {type(name).__name__}")
    # Unlike a pushed range, this kind may overlap those of other tasks on the same thread.
    opened, start = nvtx.start_range(name), time.perf_counter()
    try:
        yield
    finally:
        nvtx.end_range(opened)
        if recorder := open_recorder():
            recorder.note_span(name, threading.get_native_id(), start)
