"""`memcpy` and `memcpy_async`."""

import mmap

import numpy as np

from cudrv._hot.array import ArrayCore, pinned_memory_of
from cudrv._hot.host_copy import copy_usual
from cudrv._hot.selection import StreamCore
from cudrv.driver.event import Event
from cudrv.runtime import routes
from cudrv.runtime.ends import End, as_end, check_match
from cudrv.runtime.mirrored import Mirrored, copy_mirrored

Target = End | Mirrored | bytearray | memoryview | mmap.mmap
Source = Target | bytes | np.generic
_OWN = (ArrayCore, Mirrored)


def memcpy(dst: Target, src: Source, *, stream: StreamCore | None = None) -> None:
    """Copy between device, mirrored and host arrays of one shape and dtype, with any strides. It is done on return."""
    if copy_usual(dst, src, stream, True) is None:
        _enqueue(dst, src, stream)._timeline.synchronize()


def memcpy_async(dst: Target, src: Source, *, stream: StreamCore | None = None) -> Event:
    """Queue a `memcpy`, and return its event. Both ends are kept alive until it is done.

    Only pinned host arrays are copied while the host goes on; with others the call may wait.
    """
    chosen = copy_usual(dst, src, stream, False) or _enqueue(dst, src, stream)
    try:
        event = Event(chosen)
    except BaseException:
        # With no event to hold the host array, its copy must be over before it can be dropped.
        chosen._timeline.synchronize()
        raise
    for end in (dst, src):
        # cudrv's own memory is not reused before its work is done.
        if not isinstance(end, _OWN) and pinned_memory_of(end) is None:
            chosen.context._in_flight.hold(event, end)
            break
    return event


def _enqueue(dst: Target, src: Source, stream: StreamCore | None) -> StreamCore:
    target, source = as_end("dst", dst), as_end("src", src)
    check_match(target, source)
    if isinstance(target, Mirrored) or isinstance(source, Mirrored):
        return copy_mirrored(target, source, stream)
    return routes.enqueue(target, source, stream)
