"""Exporting device arrays by DLPack and `__cuda_array_interface__`."""

import math
import operator
import sys
from typing import Any

from cudrv.arrays._array import ArrayCore
from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import packed_strides
from cudrv.bindings import driver
from cudrv.devices.handles import checked_stream_handle, is_stream_object
from cudrv.interop._dlpack import code_of, make_capsule
from cudrv.interop._foreign_array import ArrayLibrary
from cudrv.interop._lifetimes import ExportedMemory, count_lent, forget_exports, release_ended_exports
from cudrv.interop.libraries.classify import library_streams, started_libraries, stream_keeper
from cudrv.ordering._access_log import ForeignStream
from cudrv.ordering._operation import mark_access
from cudrv.ordering._timeline import Timeline
from cudrv.ordering.capture_state import release_destroyed
from cudrv.streams._selection import ContextCore, StreamCore, resolve_stream
from cudrv.streams.context_barrier import whole_context
from cudrv.streams.stream import foreign_stream

_UNORDERED = -1
_WIDEST = 16
_MOST_INTERFACE_STREAMS = 8
_barriers: dict[ContextCore, Timeline] = {}


def capsule(array: DeviceArray, stream: Any, max_version: tuple[int, int] | None, copy: bool | None) -> object:
    consumer = _consumer(array, stream)
    handle = driver.LEGACY_STREAM if consumer is None else consumer._timeline.handle
    is_versioned = max_version is not None and max_version[0] >= 1
    return _capsule(array, consumer, library_streams(array.context, handle, True), is_versioned, copy)


def capsule_for(array: DeviceArray, library: ArrayLibrary) -> object:
    """Export to a known library's current stream, which saves finding out whose stream that is."""
    context = array.context
    return _capsule(array, library.own_stream(context), [library.foreign(context)], False, None)


def _capsule(
    array: DeviceArray,
    consumer: StreamCore | None,
    current_streams: list[ForeignStream],
    is_versioned: bool,
    copy: bool | None,
) -> object:
    if code_of(array.dtype) is None:
        raise BufferError(f"DLPack has no type for {array.dtype}; export a .view() of its bytes")
    readonly = array.readonly and not copy
    if readonly and copy is not None:
        raise BufferError("a read-only array is exported only as a copy, since consumers ignore DLPack's flag for that")
    copied = bool(copy) or readonly
    array = array.copy() if copied else array
    if not array.contiguous or array.ptr % _WIDEST or min(array.strides, default=1) <= 0:
        if any(step % array.itemsize for step, extent in zip(array.strides, array.shape, strict=True) if extent > 1):
            raise BufferError(
                f"DLPack counts strides in elements, and {array.strides} are not whole; export its .copy()"
            )
        array = _safe_to_export(array)
    release_finished_exports(array.context, everything=False)
    if consumer is not None:
        mark_access(consumer._timeline, array._accesses)
    return make_capsule(array, _export(array, consumer, current_streams), is_versioned, readonly, copied)


def _safe_to_export(array: DeviceArray) -> DeviceArray:
    """Refuse what would end a consumer's process or context. Return the array with plain strides where any would do."""
    strides = [
        stride if extent > 1 and array.size else plain
        for stride, extent, plain in zip(
            array.strides, array.shape, packed_strides(array.shape, array.itemsize), strict=True
        )
    ]
    if min(strides, default=0) < 0 and "torch" in sys.modules:
        raise BufferError("PyTorch ends the process when it is given a negative stride; export this view's .copy()")
    alignment = math.gcd(array.itemsize, _WIDEST) if array.dtype.kind in "iufc" else array.dtype.alignment
    if array.size and math.gcd(array.ptr, *strides) % alignment:
        raise BufferError(f"kernels fault on elements that are not aligned to {alignment} bytes; export its .copy()")
    return array if tuple(strides) == array.strides else array._view(0, array.shape, strides, array.dtype)


def _consumer(array: ArrayCore, stream: Any) -> StreamCore | None:
    """Return the stream that must wait for the array, or None if the consumer asked for no synchronisation."""
    if is_stream_object(stream):
        return resolve_stream(stream, array.context)
    if stream is not None and operator.index(stream) == _UNORDERED:
        return None
    handle = driver.LEGACY_STREAM if stream is None else checked_stream_handle(stream)
    if handle == 0:
        raise ValueError("DLPack forbids stream 0 as ambiguous: 1 is the legacy stream, and 2 the per-thread one")
    return foreign_stream(handle, array.context)


def _export(array: ArrayCore, consumer: StreamCore | None, current_streams: list[ForeignStream]) -> ExportedMemory:
    # A graph is not replayed on the stream that it was captured from.
    if consumer is None or consumer._timeline.capture() is not None:
        consumer = array.context.default_stream
    return ExportedMemory(array, *lasting_timeline(consumer), current_streams)


def lasting_timeline(consumer: StreamCore) -> tuple[Timeline, object]:
    """Return a timeline that covers a stream's work even after this call, and what keeps that stream alive."""
    timeline = consumer._timeline
    keeper = stream_keeper(consumer.context, timeline.handle) if timeline.borrowed else None
    return barrier_of(consumer.context) if timeline.borrowed and keeper is None else timeline, keeper


def barrier_of(context: ContextCore) -> Timeline:
    return _barriers.get(context) or _barriers.setdefault(context, whole_context(context))


class _Interfaces:
    """What an array keeps for the consumers of its `__cuda_array_interface__`, which hold only the array."""

    def __init__(self) -> None:
        self.copy: DeviceArray | None = None
        self.exports: dict[Timeline, ExportedMemory] = {}


def interface(given: DeviceArray) -> dict[str, Any]:
    """Build `__cuda_array_interface__`. It names the legacy stream, since the named stream must outlive the array.

    The protocol does not say who is asking, so the export is to the current stream of every library.
    """
    context, kept = given.context, given._export or _Interfaces()
    given._export = kept
    if given.readonly:
        # Copy each time, so that no consumer sees what an earlier one has written.
        if kept.copy is None:
            kept.copy = given.copy()
        else:
            context._services.memcpy_async(kept.copy, given)
    array = _safe_to_export(given if kept.copy is None else kept.copy)
    libraries = started_libraries()
    current_streams = [library.foreign(context) for library in libraries]
    for consumer in dict.fromkeys([context.default_stream, *(library.own_stream(context) for library in libraries)]):
        mark_access(consumer._timeline, array._accesses)
        kept.exports.pop(consumer._timeline, None)
        kept.exports[consumer._timeline] = _export(array, consumer, current_streams)
    while len(kept.exports) > _MOST_INTERFACE_STREAMS:
        del kept.exports[next(iter(kept.exports))]
    described = {
        "version": 3,
        "shape": array.shape,
        "typestr": array.dtype.str,
        "data": (array.ptr if array.size else 0, given.readonly),
        "strides": None if array.contiguous else array.strides,
        "stream": driver.LEGACY_STREAM,
    }
    return described if array.dtype.names is None else {**described, "descr": array.dtype.descr}


def release_finished_exports(context: ContextCore, *, everything: bool) -> None:
    """Free what dropped exports and other libraries' destroyed graphs have held. It does not wait for the GPU."""
    release_destroyed()
    release_ended_exports(context, everything)


def refuse_close_while_shared(context: ContextCore) -> None:
    """Raise if another library could still use the context's memory. Nothing could tell it that the memory is gone."""
    from cudrv.memory._all_blocks import live_blocks

    release_finished_exports(context, everything=True)
    if count := count_lent(context) + sum(block.is_followed() for block in live_blocks(context._free_lists)):
        raise RuntimeError(
            f"{context._description} cannot be closed while other libraries hold {count} of its allocations. Drop the "
            "arrays that were exported to them or that they allocated from cudrv, and their graphs and pools."
        )


def forget_context(context: ContextCore) -> None:
    _barriers.pop(context, None)
    forget_exports(context)
