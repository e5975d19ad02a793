"""`memcpy` and `memcpy_async`."""

import mmap
from typing import Any, Protocol

import numpy as np

from cudrv._hot.any_stream import AnyStream
from cudrv._hot.array import ArrayCore, pinned_memory_of
from cudrv._hot.host_copy import copy_usual
from cudrv._hot.selection import StreamCore, resolve_stream
from cudrv.driver.capture import refuse_in_capture
from cudrv.driver.event import Event
from cudrv.errors import CaptureError
from cudrv.runtime import routes
from cudrv.runtime.ends import End, as_end, check_match
from cudrv.runtime.imports import Imports
from cudrv.runtime.mirrored import Mirrored, copy_mirrored, device_side, first_context, on_device, stream_for


class Foreign(Protocol):
    """Another library's array."""

    def __dlpack_device__(self) -> Any: ...


Target = End | Mirrored | Foreign | bytearray | memoryview | mmap.mmap
Source = Target | bytes | np.generic
_OWN = (ArrayCore, Mirrored)


def memcpy(dst: Target, src: Source, *, stream: AnyStream = None) -> None:
    """Copy between device, mirrored and host arrays of one shape and dtype, with any strides. It is done on return."""
    if copy_usual(dst, src, stream, True) is None:
        _enqueue(*_ends(dst, src, stream), waits=True)._timeline.synchronize()


def memcpy_async(dst: Target, src: Source, *, stream: AnyStream = None) -> Event:
    """Queue a `memcpy`, and return its event. Both ends are kept alive until it is done.

    Only pinned host arrays are copied while the host goes on; with others the call may wait.
    """
    chosen = copy_usual(dst, src, stream, False)
    if chosen is None:
        dst, src, stream = _ends(dst, src, stream)
        chosen = _enqueue(dst, src, stream, waits=False)
    try:
        event = Event(chosen)
    except BaseException:
        # With no event to hold the host array, its copy must be over before it can be dropped.
        if chosen._timeline.capture() is None:
            chosen._timeline.synchronize()
        raise
    for end in (dst, src):
        # cudrv's own memory is not reused before its work is done.
        if not isinstance(end, _OWN) and pinned_memory_of(end) is None:
            chosen.context._in_flight.hold(event, end)
            break
    return event


def _ends(dst: Target, src: Source, stream: AnyStream) -> tuple[Any, Any, StreamCore | None]:
    imports = Imports(stream)
    target, source = as_end("dst", imports.take(dst)), as_end("src", imports.take(src))
    check_match(target, source)
    if imports.stream is None:
        return target, source, None
    return target, source, resolve_stream(imports.stream, first_context((target, source)))


def _enqueue(target: Any, source: Any, stream: StreamCore | None, *, waits: bool) -> StreamCore:
    chosen = stream_for((target, source), stream)
    if chosen._timeline.capture() is not None:
        if waits:
            refuse_in_capture(chosen, "Unlike memcpy_async, a call of memcpy, to_host or to_device")
        _capture(target, source, chosen)
        return chosen
    if isinstance(target, Mirrored) or isinstance(source, Mirrored):
        return copy_mirrored(target, source, stream)
    return routes.enqueue(target, source, stream)


def _capture(target: Any, source: Any, stream: StreamCore) -> None:
    hosts = [end for end in (target, source) if not isinstance(end, _OWN)]
    if len(hosts) > 1 or any(pinned_memory_of(host) is None or not host.dtype.isnative for host in hosts):
        raise CaptureError(
            "a graph can copy between device arrays, or between one and an array from cudrv.pinned_empty. "
            "Make other copies before or after the capture."
        )
    if any(isinstance(end, ArrayCore) and end.context is not stream.context for end in (target, source)):
        raise CaptureError(f"a graph of {stream.context._place} cannot copy arrays that are elsewhere")
    with on_device([source], [target], stream):
        routes.enqueue(device_side(target), device_side(source), stream)
