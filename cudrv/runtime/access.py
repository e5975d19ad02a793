"""`Stream.access`: native calls as one ordered operation."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from cudrv._hot.array import ArrayCore, MirrorCore, pinned_memory_of
from cudrv._hot.foreign import is_foreign
from cudrv._hot.native import Current
from cudrv._hot.order import Record, touch
from cudrv._hot.selection import StreamCore
from cudrv.runtime.imports import Imports
from cudrv.runtime.mirrored import device_side, on_device


@contextlib.contextmanager
def access(stream: StreamCore, reads: Any, writes: Any) -> Iterator[StreamCore]:
    read, written = _arrays("reads", reads, stream), _arrays("writes", writes, stream)
    for array in written:
        if (
            array.readonly
            if isinstance(array, ArrayCore)
            else isinstance(array, np.ndarray) and not array.flags.writeable
        ):
            raise ValueError("writes has a read-only array")

    def stamp() -> None:
        with on_device(read + written, written, stream):
            for arrays, write in ((read, False), (written, True)):
                for array in arrays:
                    touch(stream._timeline, _record_of(device_side(array)), write)

    with Current(stream.context.handle):
        stamp()
        try:
            yield stream
        finally:
            stamp()


def _arrays(name: str, given: Any, stream: StreamCore) -> list[Any]:
    # An array is one item, not a sequence of rows.
    items = [given] if isinstance(given, ArrayCore | MirrorCore | np.ndarray) or is_foreign(given) else given
    imports = Imports(stream)
    arrays = [imports.take_pinned(imports.take(item), None) for item in items]
    for array in arrays:
        if not isinstance(array, ArrayCore | MirrorCore) and pinned_memory_of(array) is None:
            raise TypeError(
                f"{name} takes device, mirrored or pinned arrays, and this {type(array).__name__} is not one"
            )
        if isinstance(array, ArrayCore) and array.context is not stream.context:
            raise ValueError(f"{name} has an array on {array.context._place}, the stream is on {stream.context._place}")
    return arrays


def _record_of(array: Any) -> Record:
    memory = pinned_memory_of(array)
    record: Record = array._record if memory is None else memory.record
    return record
