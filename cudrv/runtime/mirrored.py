"""Arrays with a host side and a device side, and how launches, copies and FFTs take them."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cudrv._hot.any_stream import AnyStream
from cudrv._hot.array import ArrayCore, MirrorCore, empty
from cudrv._hot.element import element_of
from cudrv._hot.selection import ContextCore, StreamCore, resolve_stream, stream_in
from cudrv.driver.capture import Capture, outside, refuse_in_capture
from cudrv.errors import CaptureError, OutOfMemoryError
from cudrv.runtime import routes
from cudrv.runtime.ends import End, HostArray, as_host, native
from cudrv.runtime.host_copies import await_host
from cudrv.runtime.pinned import pinned_empty

if TYPE_CHECKING:
    from cudrv.runtime.array import DeviceArray

Location = Literal["host", "device", "both"]


class Mirrored(MirrorCore):
    """A copy of `host_array` that is kept on the host and on a device, and moved only when a stale side is read."""

    def __init__(self, host_array: ArrayLike) -> None:
        values = as_host(host_array)
        self.shape: tuple[int, ...] = values.shape
        """The extent of each axis."""
        self.dtype = element_of(native(values.dtype)).dtype
        """The type of an element, in native byte order."""
        try:
            self._host = pinned_empty(self.shape, self.dtype)
        except OutOfMemoryError:
            # Uploads may then make the host wait, and nothing else changes.
            self._host = np.empty(self.shape, self.dtype)
        await_host(values, reads=False)
        np.copyto(self._host, values)
        self._device: ArrayCore | None = None
        self._location: Location = "host"
        # Held from refreshing a side until its use is queued and noted, so that no thread's write is lost.
        self._lock = threading.RLock()
        self._editors = 0

    @property
    def location(self) -> Location:
        """Where the current values are."""
        return self._location

    @property
    def nbytes(self) -> int:
        """The bytes of one side."""
        return self._host.nbytes

    def host(self) -> HostArray:
        """The current values as a read-only NumPy array. After a later write, ask again."""
        with self._lock:
            self._refresh_host()
            view = self._host.view()
        view.flags.writeable = False
        return view

    def device(self) -> "DeviceArray":
        """The current values as a read-only device array. After a later write, ask again."""
        with on_device([self], [], stream_for([self], None)):
            array = device_side(self)
        return cast("DeviceArray", array._read_only())

    @contextlib.contextmanager
    def edit(self) -> Iterator[HostArray]:
        """The current values as a NumPy array that is writable inside the block. Other threads' uses wait for it."""
        with self._lock:
            self._refresh_host()
            await_host(self._host, reads=True)
            self._location = "host"
            view = self._host.view()
            self._editors += 1
            try:
                yield view
            finally:
                self._editors -= 1
                view.flags.writeable = False

    def _refresh_host(self) -> None:
        if self._device is not None:
            refuse_in_capture(stream_in(self._device.context, None), "The host's use of a Mirrored")
        if self._location == "device":
            assert self._device is not None
            routes.enqueue(self._host, self._device, None)._timeline.synchronize()
            self._location = "both"
        await_host(self._host, reads=False)

    def _device_side(self, stream: StreamCore) -> ArrayCore:
        """The array on the stream's device, to which the device side moves if it is on another."""
        old = self._device
        if old is not None and old.context is stream.context:
            return old
        return self._move_to(empty(self.shape, self.dtype, stream=stream), stream)

    def _move_to(self, array: ArrayCore, stream: StreamCore) -> ArrayCore:
        if self._device is not None and self._device is not array and self._location != "host":
            routes.enqueue(array, self._device, stream)
        self._device = array
        return array

    def _refresh_device(self, stream: StreamCore) -> ArrayCore:
        array = self._device_side(stream)
        if self._location == "host":
            routes.enqueue(array, self._host, stream)
            if self._editors:
                # The edit goes on, so the upload must be over, and is soon stale.
                await_host(self._host, reads=True)
            else:
                self._location = "both"
        return array

    def _refuse_write_during_edit(self) -> None:
        if self._editors:
            raise ValueError("a Mirrored cannot be written inside its own edit(): one of the two writes would be lost")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        return np.asarray(self.host(), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<cudrv.Mirrored {self.shape} {self.dtype}, current on {self._location}>"


def first_context(operands: Iterable[object]) -> ContextCore | None:
    """That of the first device array."""
    return next((operand.context for operand in operands if isinstance(operand, ArrayCore)), None)


def stream_for(operands: Sequence[object], stream: AnyStream) -> StreamCore:
    """The stream of a call: by default that of its first device array, else of its first mirror's device side."""
    sides = (operand._device for operand in operands if isinstance(operand, Mirrored))
    return resolve_stream(stream, first_context((*operands, *sides)))


def _mirrors(operands: Iterable[object]) -> list[Mirrored]:
    return [operand for operand in operands if isinstance(operand, Mirrored)]


@contextlib.contextmanager
def _locked(mirrors: Iterable[Mirrored]) -> Iterator[None]:
    with contextlib.ExitStack() as locks:
        # In one order for all threads.
        for mirror in sorted(mirrors, key=id):
            locks.enter_context(mirror._lock)
        yield


@contextlib.contextmanager
def on_device(read: Sequence[object], written: Sequence[object], stream: StreamCore) -> Iterator[None]:
    """Ready the mirrors among an operation's operands, for a block that queues it on their `device_side`.

    One that is written and not read must be overwritten whole.
    """
    sources, targets = _mirrors(read), _mirrors(written)
    with _locked(sources + targets):
        if (sources or targets) and (capture := stream._timeline.capture()) is not None:
            _note(capture, sources, targets, stream)
            yield
            return
        for mirror in targets:
            mirror._refuse_write_during_edit()
            mirror._device_side(stream)
        for mirror in sources:
            mirror._refresh_device(stream)
        # Marked beforehand, since Ctrl-C may come between the queueing and the end of the block.
        agreed = [mirror for mirror in targets if mirror._location == "both"]
        for mirror in agreed:
            mirror._location = "device"
        try:
            yield
        except (TypeError, ValueError):
            # A refusal, which comes before anything is queued.
            for mirror in agreed:
                mirror._location = "both"
            raise
        for mirror in targets:
            mirror._location = "device"


class MirrorUse(NamedTuple):
    """How a graph uses a mirror, whose device side was then `array`."""

    array: ArrayCore
    read: bool
    written: bool


def _note(capture: Capture, sources: list[Mirrored], targets: list[Mirrored], stream: StreamCore) -> None:
    if capture.foreign:
        raise CaptureError(
            "a Mirrored cannot be part of another library's graph, whose replays cudrv does not see. "
            "Use a device array, or cudrv.capture."
        )
    for mirror in sources + targets:
        use = capture.mirrors.get(mirror) or MirrorUse(mirror._device_side(outside(stream)), False, False)
        capture.mirrors[mirror] = MirrorUse(use.array, use.read or mirror in sources, use.written or mirror in targets)


@contextlib.contextmanager
def replaying(uses: dict[Mirrored, MirrorUse], stream: StreamCore) -> Iterator[None]:
    """`on_device`, for a block that launches a graph."""
    with _locked(uses):
        for mirror, use in uses.items():
            mirror._move_to(use.array, stream)
        read, written = ([mirror for mirror, use in uses.items() if getattr(use, how)] for how in ("read", "written"))
        with on_device(read, written, stream):
            yield


def device_side(operand: Any) -> Any:
    """Inside `on_device`, what stands for an operand."""
    return operand._device if isinstance(operand, Mirrored) else operand


def copy_mirrored(dst: End | Mirrored, src: End | Mirrored, stream: StreamCore | None) -> StreamCore:
    """Queue or do a copy from a current side of `src` to the nearer side of `dst`, and return its stream."""
    with _locked(_mirrors((dst, src))):
        if isinstance(src, Mirrored):
            from_host = src._location == "host" or (src._location == "both" and isinstance(dst, np.ndarray))
            source = src._host if from_host else device_side(src)
        else:
            source = src
        if not isinstance(dst, Mirrored):
            chosen = routes.enqueue(dst, source, stream)
        elif isinstance(source, ArrayCore):
            chosen = stream_in(source.context, None) if stream is None else resolve_stream(stream, None)
            with on_device([], [dst], chosen):
                routes.enqueue(device_side(dst), source, chosen)
        else:
            chosen = routes.enqueue(dst._host, source, stream)
            dst._location = "host"
        if isinstance(src, Mirrored) and src._editors:
            await_host(src._host, reads=True)
        return chosen
