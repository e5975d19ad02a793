"""`memcpy` and `memcpy_async`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cudrv._hot import transfer
from cudrv._hot.array import ArrayCore, empty, pinned_memory_of
from cudrv._hot.order import Record
from cudrv._hot.selection import StreamCore, resolve_stream, stream_in
from cudrv.driver.event import Event
from cudrv.runtime import strided

HostArray = NDArray[Any]
End = ArrayCore | HostArray

# The driver takes pageable uploads up to this size into its own buffer, without waiting for the stream.
_BUFFERED_UPLOAD = 64 << 10


def memcpy(dst: End, src: End, *, stream: StreamCore | None = None) -> None:
    """Copy between device and NumPy arrays of one shape and dtype, in any direction. It is done on return."""
    chosen, _held = _enqueue(dst, src, stream)
    chosen._timeline.synchronize()


def memcpy_async(dst: End, src: End, *, stream: StreamCore | None = None) -> Event:
    """Queue a `memcpy`, and return its event. Both ends are kept alive until it is done.

    Only contiguous pinned arrays are copied while the host goes on; with other host arrays the call may wait.
    """
    chosen, host = _enqueue(dst, src, stream)
    try:
        event = Event(chosen)
    except BaseException:
        # With no event to hold the host array, its copy must be over before it can be dropped.
        chosen._timeline.synchronize()
        raise
    if host is not None and pinned_memory_of(host) is None:
        chosen.context._in_flight.hold(event, host)
    return event


def _enqueue(dst: End, src: End, stream: StreamCore | None) -> tuple[StreamCore, HostArray | None]:
    """Queue a copy. Returns its stream, and the host array that it may still be using."""
    _check(dst, src)
    if isinstance(dst, ArrayCore):
        chosen = stream_in(dst.context, stream)
        if isinstance(src, ArrayCore):
            if src.context is dst.context:
                strided.copy(dst, src, chosen)
                return chosen, None
            bounce = np.empty(src.shape, src.dtype)
            memcpy(bounce, src)
            src = bounce
        return chosen, _upload(dst, src, chosen)
    if isinstance(src, ArrayCore):
        chosen = stream_in(src.context, stream)
        return chosen, _download(dst, src, chosen)
    chosen = resolve_stream(stream, None)
    _await_host(src, reads=False)
    _await_host(dst, reads=True)
    np.copyto(dst, src)
    return chosen, None


def _check(dst: End, src: End) -> None:
    for name, end in (("dst", dst), ("src", src)):
        if not isinstance(end, ArrayCore | np.ndarray):
            raise TypeError(f"{name} must be a device array or a NumPy array, got {type(end).__name__}")
    if dst.shape != src.shape:
        raise ValueError(f"cannot copy shape {src.shape} into shape {dst.shape}")
    if dst.dtype != src.dtype and dst.dtype.newbyteorder("=") != src.dtype.newbyteorder("="):
        raise TypeError(f"cannot copy {src.dtype} into {dst.dtype}: a copy does not convert")
    if dst.readonly if isinstance(dst, ArrayCore) else not dst.flags.writeable:
        raise ValueError("cannot copy into a read-only array")


def _record_of(host: HostArray) -> Record | None:
    memory = pinned_memory_of(host)
    return None if memory is None else memory.record


def _await_host(host: HostArray, *, reads: bool) -> None:
    """Wait for the GPU's writes, and with `reads` its reads too, before the CPU touches a pinned array."""
    if record := _record_of(host):
        record.wait(reads)


def _await_stream(stream: StreamCore, record: Record, *, reads: bool) -> None:
    """Do the waiting that a pageable copy would otherwise do in the driver, while holding the stream's lock."""
    record.wait(reads)
    if stream._timeline.completed < stream._timeline.submitted:
        stream._timeline.synchronize()


def _is_flat(host: HostArray) -> bool:
    return host.flags.c_contiguous and host.dtype.isnative


def _upload(dst: ArrayCore, src: HostArray, stream: StreamCore) -> HostArray | None:
    if not dst.size:
        return None
    if not _is_flat(src):
        _await_host(src, reads=False)
        src = np.array(src, dst.dtype, order="C")
    target = dst if dst.contiguous else empty(dst.shape, dst.dtype, stream=stream)
    record = _record_of(src)
    if record is None and dst.nbytes > _BUFFERED_UPLOAD:
        _await_stream(stream, target._record, reads=True)
    transfer.copy(stream._timeline, target.ptr, target._record, src.ctypes.data, record, dst.nbytes)
    if target is not dst:
        strided.copy(dst, target, stream)
    return src


def _download(dst: HostArray, src: ArrayCore, stream: StreamCore) -> HostArray | None:
    if not src.size:
        return None
    source = src if src.contiguous else strided.packed(src, stream)
    target = dst if _is_flat(dst) else np.empty(src.shape, src.dtype)
    record = _record_of(target)
    if record is None:
        _await_stream(stream, source._record, reads=False)
    transfer.copy(stream._timeline, target.ctypes.data, record, source.ptr, source._record, src.nbytes)
    if target is dst:
        return dst
    stream._timeline.synchronize()
    _await_host(dst, reads=True)
    np.copyto(dst, target)
    return None
