"""Small device arrays that one launch needs."""

import numpy as np

from cudrv.arrays._array import ArrayCore, empty
from cudrv.arrays.pinned import pinned_empty
from cudrv.streams._selection import StreamCore


def upload(stream: StreamCore, data: bytes, target: ArrayCore | None = None) -> ArrayCore:
    """Queue a copy to `target`, or to a new array. From pinned memory it does not wait, and a graph can have it."""
    staged = pinned_empty(len(data), "u1")
    staged[:] = np.frombuffer(data, np.uint8)
    table = empty(len(data), "u1", stream=stream) if target is None else target
    stream.context._services.memcpy_async(table, staged, stream=stream)
    return table
