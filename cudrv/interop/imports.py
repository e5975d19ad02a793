"""Wrapping other libraries' memory in device arrays: `asarray`, `from_pointer`, and imports for one call."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from cudrv.arrays._array import ArrayCore, MirrorCore, wrap
from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import ShapeLike
from cudrv.errors import Error, UnavailableError
from cudrv.interop._foreign_array import is_foreign, library_of
from cudrv.interop._lifetimes import ImportedMemory
from cudrv.interop._pointers import follow_libraries, wrap_pointer
from cudrv.interop.libraries.classify import started_libraries
from cudrv.interop.protocols import (
    ForeignArray,
    Memory,
    locate,
    read_capsule,
    read_device,
    read_host,
    refuse_lazy,
    storage_of,
)
from cudrv.memory._host_memory import pinned_memory_of
from cudrv.ordering._access_log import ForeignStream
from cudrv.ordering._operation import mark_access
from cudrv.streams._selection import ContextCore, StreamCore, leaves_stream_open, resolve_stream, selected_context
from cudrv.streams.stream import AnyStream


class ImportRefusedError(TypeError):
    """An array cannot be imported. Launches put `reason` into a message of their own."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.position = 0
        """The array's index among the call's `Operands`."""


@contextlib.contextmanager
def refusals(value: object) -> Iterator[None]:
    """Turn the various exceptions with which libraries refuse to export `value` into `ImportRefusedError`."""
    try:
        yield
    except Error:
        raise
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        # PyTorch appends its C++ stack.
        cause = str(error).partition("\n")[0]
        reason = f"a {type(value).__name__} that cannot be used: {cause}"
        raise ImportRefusedError(f"got {reason}", reason) from error


def _array(
    memory: Memory,
    context: ContextCore,
    foreign: ForeignStream | None = None,
    own_stream: StreamCore | None = None,
    *,
    host_may_touch: bool = False,
) -> DeviceArray:
    own = None if own_stream is None else own_stream._timeline
    imported = ImportedMemory(context, *memory.span(), memory.owner, memory.storage, foreign, own, host_may_touch)
    array = wrap(memory.ptr, memory.shape, memory.strides, memory.dtype, context, imported, imported)
    if memory.storage is not None and (bounds := memory.storage.bounds(memory.ptr)):
        array._set_whole(*bounds)
    return array._read_only() if memory.readonly else array


def _imported(described: ForeignArray) -> DeviceArray:
    foreign = None if described.busy is None else ForeignStream(described.busy._timeline, True)
    array = _array(described.memory, described.context, foreign)
    if described.ready is not None:
        mark_access(described.ready._timeline, array._accesses)
    return array


class Imports:
    """Imports the arrays of one call.

    Afterwards, `stream` is the stream that the call named, or else the current one of the arrays' library if that
    applies, or None.
    """

    def __init__(self, stream: AnyStream, context: ContextCore | None = None) -> None:
        """`context` is that of the call's other arrays. It matters where a device has several contexts."""
        self.stream = stream
        self._context = stream.context if isinstance(stream, StreamCore) else context or selected_context()
        self.own_stream: StreamCore | None = None
        """The current stream of the last array's library."""

    def take(self, value: Any) -> Any:
        """Import another library's device array. Return anything else as it is."""
        if value is None or isinstance(value, ArrayCore) or not is_foreign(value):
            return value
        library = library_of(value)
        with refusals(value):
            described = read_device(value, self.stream if isinstance(self.stream, StreamCore) else None)
            if described is None:
                return value
            refuse_lazy(value, library)
        if library is None or not library.has_streams:
            return _imported(described)
        self.own_stream = library.own_stream(described.context)
        context = self.own_stream.context
        if self._context is not None and self._context.device.index == described.context.device.index:
            context = self._context
        if self.stream is None and context is self.own_stream.context and leaves_stream_open(context):
            self.stream = self.own_stream
        return _array(described.memory, context, library.foreign(described.context), self.own_stream)

    def take_pinned(self, value: Any, fallback: ContextCore | None) -> Any:
        """Import host memory that another library has pinned, as a device array. Return anything else as it is."""
        if isinstance(value, ArrayCore | MirrorCore | None) or pinned_memory_of(value) is not None:
            return value
        with refusals(value):
            host = value if isinstance(value, np.ndarray) else read_host(value)
        if host is None:
            return value
        try:
            # Nothing shows that an empty array's address is pinned.
            ptr = host.ctypes.data if host.size else 0
            memory, _ = locate(Memory(ptr, host.shape, host.strides, host.dtype, False, host))
        except (ValueError, UnavailableError):
            return value
        if not host.size and isinstance(value, np.ndarray):
            return value
        context, library = resolve_stream(self.stream, fallback).context, library_of(value)
        foreign = library.foreign(context) if library is not None and library.has_streams and context._primary else None
        with refusals(value):
            memory = memory._replace(readonly=not host.flags.writeable, storage=storage_of(value, library))
            return _array(memory, context, foreign, host_may_touch=True)


def import_array(value: Any) -> Any:
    """Import another library's device array. Return anything else as it is."""
    return Imports(None).take(value)


def asarray(foreign: Any) -> DeviceArray:
    """Wrap another library's device array in a `DeviceArray`, without copying it.

    Work on the result waits for the work that the library has queued so far.

    Args:
        foreign: An array on a GPU that has `__dlpack__` or `__cuda_array_interface__`, or a DLPack capsule. A
            `DeviceArray` is returned as it is, and a `Mirrored` gives its `device()`.

    Returns:
        An array that shares the memory and keeps it alive.

    Raises:
        TypeError: The object is not on a GPU, or its library cannot export it.
    """
    if isinstance(foreign, MirrorCore):
        foreign = cast(Any, foreign).device()
    imports = Imports(None)
    if type(foreign).__name__ == "PyCapsule":
        described = read_capsule(foreign)
        array = None if described is None else _imported(described)
    else:
        array = imports.take(foreign)
    if not isinstance(array, DeviceArray):
        raise TypeError(
            f"asarray takes an array that is on a GPU and has __dlpack__ or __cuda_array_interface__, and this "
            f"{type(foreign).__name__} is not one. to_device copies a host array."
        )
    if imports.own_stream is not None:
        # Log the library's queued work now: by the array's first use, its current stream may have changed.
        mark_access(imports.own_stream._timeline, array._accesses)
    return array


def from_pointer(
    ptr: Any,
    shape: ShapeLike,
    dtype: DTypeLike,
    *,
    strides: Sequence[int] | None = None,
    readonly: bool = False,
    owner: object = None,
) -> DeviceArray:
    """Wrap device or pinned memory at a raw address in a `DeviceArray`. cudrv never frees that memory.

    Args:
        ptr: The address of the first element.
        shape: An integer, or a sequence of integers.
        dtype: The dtype, as for `empty`.
        strides: The step along each axis, in bytes. By default the array is C-contiguous.
        readonly: Whether to refuse writes through the array.
        owner: An object to keep alive until the array and its views are gone and their work is done.

    Returns:
        The array. Work on it is ordered with the work on every other array that overlaps it.

    Raises:
        ValueError: The driver does not know the first or the last byte as device or pinned memory. Or the memory
            is cudrv's own, and is not all in one live array.
    """
    array = wrap_pointer(ptr, shape, dtype, strides, readonly, owner)
    if ("torch" in sys.modules or "cupy" in sys.modules) and array._accesses.history().holder() is None:
        # It may be a library's memory, with work queued on it of which cudrv has no record.
        follow_libraries(array, started_libraries())
    return array
