"""Other libraries' memory as device arrays: `asarray`, `from_pointer`, and the imports that last for one call."""

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from cudrv._hot.any_stream import AnyStream
from cudrv._hot.array import ArrayCore, MirrorCore, checked_shape, pinned_memory_of, wrap
from cudrv._hot.element import element_of
from cudrv._hot.foreign import is_foreign, library_of
from cudrv._hot.loans import borrow_memory
from cudrv._hot.order import Peer, touch
from cudrv._hot.selection import ContextCore, StreamCore, leaves_stream_open, resolve_stream
from cudrv.driver.device import checked_handle
from cudrv.errors import Error, UnavailableError
from cudrv.runtime.protocols import Memory, Offer, locate, read_capsule, read_device, read_host, refuse_lazy
from cudrv.runtime.views import ShapeLike, packed_strides

if TYPE_CHECKING:
    from cudrv.runtime.array import DeviceArray


class ImportRefusedError(TypeError):
    """An array cannot be taken. Launches put `reason` into a message of their own."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


@contextlib.contextmanager
def refusals(value: object) -> Iterator[None]:
    """Producers refuse with exceptions of many kinds."""
    try:
        yield
    except Error:
        raise
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        reason = f"a {type(value).__name__} that cannot be used: {error}"
        raise ImportRefusedError(f"got {reason}", reason) from error


def _array(memory: Memory, context: ContextCore, peer: Peer | None, home: StreamCore | None) -> ArrayCore:
    nbytes = math.prod(memory.shape) * memory.dtype.itemsize
    loan = borrow_memory(
        context, memory.owner, min(nbytes, context.device.total_memory), peer, None if home is None else home._timeline
    )
    array = wrap(memory.ptr, memory.shape, memory.strides, memory.dtype, context, loan.record, loan)
    return array._read_only() if memory.readonly else array


def _offered(offer: Offer) -> ArrayCore:
    peer = None if offer.busy is None else Peer(offer.busy._timeline, True)
    array = _array(offer.memory, offer.context, peer, None)
    if offer.ready is not None:
        touch(offer.ready._timeline, array._record)
    return array


class Imports:
    """The arrays of one call. Once all are taken, `stream` is what the call should take as named."""

    def __init__(self, stream: AnyStream) -> None:
        self.stream = stream
        self.home: StreamCore | None = None
        """The current stream of the last array's library."""

    def take(self, value: Any) -> Any:
        """A device array for another library's. All else is returned as it is."""
        if value is None or isinstance(value, ArrayCore) or not is_foreign(value):
            return value
        library = library_of(value)
        with refusals(value):
            offer = read_device(value, self.stream if isinstance(self.stream, StreamCore) else None)
            if offer is None:
                return value
            refuse_lazy(value, library)
        if library is None or not library.has_streams:
            return _offered(offer)
        self.home = library.home(offer.context)
        if self.stream is None and leaves_stream_open(offer.context):
            self.stream = self.home
        return _array(offer.memory, offer.context, library.peer(offer.context), self.home)

    def take_pinned(self, value: Any, fallback: ContextCore | None) -> Any:
        """A device array for host memory that another library has pinned. All else is returned as it is."""
        if isinstance(value, ArrayCore | MirrorCore) or pinned_memory_of(value) is not None:
            return value
        with refusals(value):
            host = value if isinstance(value, np.ndarray) else read_host(value)
        if host is None:
            return value
        try:
            memory, _ = locate(Memory(host.ctypes.data, host.shape, host.strides, host.dtype, False, host))
        except (ValueError, UnavailableError):
            return value
        if not host.size and isinstance(value, np.ndarray):
            return value
        context, library = resolve_stream(self.stream, fallback).context, library_of(value)
        peer = library.peer(context) if library is not None and library.has_streams and context._primary else None
        with refusals(value):
            return _array(memory._replace(readonly=not host.flags.writeable), context, peer, None)


def asarray(foreign: Any) -> "DeviceArray":
    """Another library's device array as a `DeviceArray`, by DLPack or `__cuda_array_interface__`. Nothing is copied.

    It follows the work that the library has queued so far, and keeps the memory alive.
    """
    if isinstance(foreign, MirrorCore):
        foreign = cast(Any, foreign).device()
    imports = Imports(None)
    if type(foreign).__name__ == "PyCapsule":
        offer = read_capsule(foreign)
        array = None if offer is None else _offered(offer)
    else:
        array = imports.take(foreign)
    if not isinstance(array, ArrayCore):
        raise TypeError(
            f"asarray takes an array that is on a GPU and has __dlpack__ or __cuda_array_interface__, and this "
            f"{type(foreign).__name__} is not one. to_device copies a host array."
        )
    if imports.home is not None:
        # By the time of its first use, another stream may be the library's current one.
        touch(imports.home._timeline, array._record)
    return cast("DeviceArray", array)


def from_pointer(ptr: Any, shape: ShapeLike, dtype: DTypeLike, *, owner: object = None) -> "DeviceArray":
    """A C-contiguous array over device or pinned memory at a raw address, which cudrv never frees.

    `owner` is kept alive until the array and its views are gone, and their work is done.
    """
    extents, checked = checked_shape(shape), element_of(dtype).dtype
    address = checked_handle(ptr, "an address")
    memory, context = locate(Memory(address, extents, packed_strides(extents, checked.itemsize), checked, False, owner))
    return cast("DeviceArray", _array(memory, context, None, None))
