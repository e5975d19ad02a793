"""Preparing the arrays of a call: importing them, choosing the stream, and bringing `Mirrored` ones up to date.

Launches, copies, FFTs and `Stream.access` all do that here, unless they have only cudrv's device arrays.
"""

import abc
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple

from cudrv.arrays._array import ArrayCore, MirrorCore
from cudrv.bindings._guards import AllLocks, Guards
from cudrv.errors import CaptureError, SkippedAccessError
from cudrv.interop.imports import ImportRefusedError, Imports
from cudrv.ordering._capturing import refuse_beside_capture
from cudrv.ordering.capture_state import Capture
from cudrv.streams._selection import ContextCore, StreamCore, resolve_stream
from cudrv.streams.stream import AnyStream, outside

Location = Literal["host", "device", "both"]


class Operands:
    """The arrays of one call. An imported one keeps its owner alive until the call's work is done."""

    def __init__(self, given: Iterable[Any], stream: AnyStream, *, takes_pinned: bool = False) -> None:
        """Import other libraries' device arrays, and with `takes_pinned` their pinned ones. The rest stay as given."""
        self.arrays = list(given)
        imports = Imports(stream, self.context)
        self._replace(imports.take)
        if takes_pinned:
            context = self.context
            self._replace(lambda array: imports.take_pinned(array, context))
        self.named_stream = imports.stream
        """The stream that the call named, or else the current stream of the arrays' library, or None."""

    def _replace(self, take: Callable[[Any], Any]) -> None:
        for position, array in enumerate(self.arrays):
            try:
                self.arrays[position] = take(array)
            except ImportRefusedError as error:
                error.position = position
                raise

    @property
    def context(self) -> ContextCore | None:
        """The context of the first device array."""
        return _first_context(self.arrays)

    def stream(self) -> StreamCore:
        """Return the call's stream. By default it is in the context of the first device array, or else of a mirror."""
        sides = (
            side
            for mirror in mirrors(self.arrays)
            if (side := mirror._device) is not None and side.context._raw.exists()
        )
        return resolve_stream(self.named_stream, _first_context((*self.arrays, *sides)))


def _first_context(arrays: Iterable[object]) -> ContextCore | None:
    return next((array.context for array in arrays if isinstance(array, ArrayCore)), None)


class Mirror(MirrorCore):
    """What `on_device` needs of a `Mirrored`."""

    _device: ArrayCore | None
    _location: Location
    _lock: threading.RLock
    _open_accesses: dict[object, None]
    """The `Stream.access` blocks that are using the device side by its address."""

    @abc.abstractmethod
    def _refresh_device(self, stream: StreamCore) -> None:
        """Put the device side on the stream's device, and queue an upload if it is stale."""

    @abc.abstractmethod
    def _prepare_write(self, stream: StreamCore) -> None:
        """Put the device side on the stream's device, in memory that nobody has been given."""

    @abc.abstractmethod
    def _side_for_graph(self, stream: StreamCore) -> ArrayCore:
        """Return the array that a graph's replays will use as the device side."""


class MirrorUse(NamedTuple):
    """How a graph uses a mirror, and the array that it has as the mirror's device side."""

    array: ArrayCore
    read: bool
    written: bool


def mirrors(arrays: Iterable[object]) -> list[Mirror]:
    return [array for array in arrays if isinstance(array, Mirror)]


def locks(arrays: Iterable[object]) -> AllLocks:
    """Return a context manager that locks the mirrors among `arrays`. A thread that edits one may use the others."""
    return AllLocks(mirror._lock for mirror in mirrors(arrays))


def on_device(
    read: Sequence[Any], written: Sequence[Any], stream: StreamCore
) -> AbstractContextManager[tuple[list[Any], list[Any]]]:
    """Yield both lists with each mirror replaced by its device side, for a block that queues one operation on them.

    A mirror that is written and not read must be overwritten whole.
    """
    sources, targets = mirrors(read), mirrors(written)
    # Where each target's values were before the block, if that is not captured.
    locations: dict[Mirror, Location] = {}

    def start() -> tuple[list[Any], list[Any]]:
        capture = stream._timeline.capture() if sources or targets else None
        if capture is not None:
            _add_to_capture(capture, sources, targets, stream)
        elif sources or targets:
            refuse_beside_capture()
            for mirror in targets:
                mirror._prepare_write(stream)
            for mirror in sources:
                mirror._refresh_device(stream)
            locations.update({mirror: mirror._location for mirror in targets})
            # Mark the host sides stale beforehand: Ctrl-C may come after the work is queued and before `finish`.
            for mirror in targets:
                mirror._location = "host" if mirror._location == "host" else "device"
        return _device_sides(read, capture), _device_sides(written, capture)

    def finish(error: BaseException | None) -> None:
        for mirror, location in locations.items():
            if error is None or isinstance(error, SkippedAccessError):
                mirror._location = "device"
            elif isinstance(error, TypeError | ValueError):
                # The call refused its arguments, which happens before anything is queued.
                mirror._location = location

    return Guards([locks(sources + targets)], start, finish)


def _device_sides(arrays: Iterable[Any], capture: Capture | None) -> list[Any]:
    def side(mirror: Mirror) -> Any:
        return mirror._device if capture is None else capture.mirrors[mirror].array

    return [side(array) if isinstance(array, Mirror) else array for array in arrays]


def _add_to_capture(capture: Capture, sources: list[Mirror], targets: list[Mirror], stream: StreamCore) -> None:
    if capture.foreign:
        raise CaptureError(
            "a Mirrored cannot be part of another library's graph, whose replays cudrv does not see. "
            "Use a device array, or cudrv.capture."
        )
    for mirror in sources + targets:
        use = capture.mirrors.get(mirror) or MirrorUse(mirror._side_for_graph(outside(stream)), False, False)
        # A condition's body may not run, which must leave the values as they were.
        is_read = use.read or mirror in sources or capture.unfinished_bodies > 0
        capture.mirrors[mirror] = MirrorUse(use.array, is_read, use.written or mirror in targets)
