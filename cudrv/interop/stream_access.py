"""`Stream.access`: ordering the caller's own CUDA calls on a stream as one operation on some arrays."""

import functools
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from cudrv.arrays._array import ArrayCore, MirrorCore
from cudrv.bindings._driver_table import CurrentContext
from cudrv.bindings._guards import Guards, Item, complete
from cudrv.interop._foreign_array import is_foreign
from cudrv.interop.operands import Operands, mirrors, on_device
from cudrv.memory._host_memory import pinned_memory_of
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._operation import mark_work
from cudrv.ordering._profiling import open_recorder
from cudrv.streams._selection import StreamCore


def access(stream: StreamCore, reads: Any, writes: Any) -> AbstractContextManager[StreamCore]:
    read, written = _arrays("reads", reads, stream), _arrays("writes", writes, stream)
    if any(map(_is_read_only, written)):
        raise ValueError("writes has a read-only array")

    def mark_all(is_start: bool) -> StreamCore:
        with on_device(read + written, written, stream) as (arrays, _):
            for position, array in enumerate(arrays):
                accesses = _accesses_of(array, is_start)
                if recorder := open_recorder():
                    recorder.describe_wait("stream.access", accesses, f"{array.dtype} {array.shape}")
                mark_work(stream._timeline, accesses, position >= len(read))
        return stream

    in_use = [Item(mirror._open_accesses, object()) for mirror in mirrors(read + written)]
    start, finish = functools.partial(mark_all, True), functools.partial(mark_all, False)
    return Guards([CurrentContext(stream.context._raw), *in_use], start, lambda error: complete(finish))


def _is_read_only(array: Any) -> bool:
    return (
        array.readonly if isinstance(array, ArrayCore) else isinstance(array, np.ndarray) and not array.flags.writeable
    )


def _arrays(name: str, given: Any, stream: StreamCore) -> list[Any]:
    # An array is one item, not a sequence of rows.
    items = [given] if isinstance(given, ArrayCore | MirrorCore | np.ndarray) or is_foreign(given) else given
    arrays = Operands(items, stream, takes_pinned=True).arrays
    for array in arrays:
        if not isinstance(array, ArrayCore | MirrorCore) and pinned_memory_of(array) is None:
            raise TypeError(
                f"{name} takes device, mirrored or pinned arrays, and this {type(array).__name__} is not one"
            )
        if isinstance(array, ArrayCore) and array.context is not stream.context:
            raise ValueError(
                f"{name} has an array on {array.context._description}, the stream is on {stream.context._description}"
            )
    return arrays


def _accesses_of(array: Any, is_start: bool) -> AccessLog:
    if memory := pinned_memory_of(array):
        # The block may give the array to C code, which refuses a busy one.
        return memory.accesses if is_start else memory.log_for(array)
    accesses: AccessLog = array._accesses
    return accesses
