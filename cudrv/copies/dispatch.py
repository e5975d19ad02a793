"""Choosing how to copy between two arrays of the same shape and dtype, by where each one is."""

import numpy as np

from cudrv.arrays._array import ArrayCore, empty
from cudrv.copies import _memcpy, host_device, strided
from cudrv.copies.endpoints import Endpoint
from cudrv.memory._host_memory import await_host
from cudrv.ordering._capturing import refuse_beside_capture
from cudrv.streams._selection import StreamCore, resolve_stream, stream_in


def enqueue(dst: Endpoint, src: Endpoint, stream: StreamCore | None) -> StreamCore:
    """Queue a copy, or do it at once, and return the stream to synchronise for its result."""
    if isinstance(dst, ArrayCore):
        if isinstance(src, ArrayCore) and src.context is not dst.context:
            return _between_devices(dst, src, stream)
        chosen = stream_in(dst.context, stream)
        if isinstance(src, ArrayCore):
            strided.copy(dst, src, chosen)
        else:
            host_device.transfer(dst, src, True, chosen)
    elif isinstance(src, ArrayCore):
        chosen = stream_in(src.context, stream)
        host_device.transfer(src, dst, False, chosen)
    else:
        chosen = resolve_stream(stream, None)
        refuse_beside_capture()
        await_host(src, reads=False)
        await_host(dst, reads=True)
        np.copyto(dst, src)
    return chosen


def _between_devices(dst: ArrayCore, src: ArrayCore, stream: StreamCore | None) -> StreamCore:
    """Copy between devices. A kernel may not reach the other device, so strided sides go through local temporaries."""
    # Only one side's stream may be used, and a closed context's addresses may be another array's by now.
    for side in (dst, src):
        side.context._raw.check()
    on_source = isinstance(stream, StreamCore) and stream.context is src.context
    sending = stream_in(src.context, stream if on_source else None)
    receiving = stream_in(dst.context, None if on_source else stream)
    if dst.size:
        source = src if src.contiguous else strided.packed(src, sending)
        target = dst if dst.contiguous else empty(dst.shape, dst.dtype, stream=receiving)
        _memcpy.copy_to_peer((sending if on_source else receiving)._timeline, target, source)
        if target is not dst:
            strided.copy(dst, target, receiving)
    return sending if on_source and dst.contiguous else receiving
