"""Arrays with a host side and a device side."""

import functools
import weakref
from contextlib import AbstractContextManager
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cudrv.arrays._array import ArrayCore, empty
from cudrv.arrays._dtype import dtype_info_of
from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.pinned import pinned_empty
from cudrv.bindings._guards import Guards, Item
from cudrv.copies import dispatch
from cudrv.copies.endpoints import Endpoint, HostArray, as_host, in_native_order
from cudrv.copies.mirror_edits import Edit
from cudrv.errors import OutOfMemoryError
from cudrv.interop.operands import Location, Mirror, Operands, locks, on_device
from cudrv.interrupts import new_lock
from cudrv.memory._host_memory import await_host
from cudrv.ordering.capture_state import Capture
from cudrv.streams._selection import StreamCore, resolve_context, resolve_stream, stream_in
from cudrv.streams.stream import refuse_in_capture


class Mirrored(Mirror):
    """An array that is kept both on the host and on a device, and copied only when a stale side is read.

    Kernels, copies and FFTs take it wherever they take a device array.

    Args:
        host_array: The initial values, which are copied.

    Raises:
        TypeError: A GPU cannot hold the dtype.
    """

    def __init__(self, host_array: ArrayLike) -> None:
        values = as_host(host_array)
        self.shape: tuple[int, ...] = values.shape
        """The extent of each axis."""
        self.dtype = dtype_info_of(in_native_order(values.dtype)).dtype
        """The type of an element, in native byte order."""
        self._host = _host_side(self.shape, self.dtype)
        np.copyto(self._host, values)
        self._device = None
        self._location = "host"
        # Held from refreshing a side until its use is queued and `_location` is updated, so that no write is lost.
        self._lock = new_lock()
        self._edits: dict[Edit, None] = {}
        self._open_accesses = {}
        # The owner of the views that `device` has given out. While it lives, the device side must not change.
        self._given: weakref.ref[ArrayCore] | None = None
        # `Capture.uses_so_far` when the first of those views was given out.
        self._captured_before = 0
        self._in_graph = False

    @property
    def location(self) -> Location:
        """Where the current values are: "host", "device" or "both"."""
        return self._location

    @property
    def nbytes(self) -> int:
        """The size of one side, in bytes."""
        return self._host.nbytes

    def host(self) -> HostArray:
        """Get the values on the host, downloading them if the host side is stale.

        Returns:
            A read-only copy, which later writes do not change.

        Raises:
            CaptureError: The current stream is capturing, and the array has a device side.
        """
        with self._lock:
            self._refresh_host()
            values = self._host_values().copy()
        values.flags.writeable = False
        return values

    def device(self) -> DeviceArray:
        """Get the values on the device, queueing an upload if the device side is stale.

        Returns:
            A read-only device array, which later writes do not change. In a graph, or for `Stream.access`, it is the
                device side itself.
        """
        stream = Operands([self], None).stream()
        with on_device([self], [], stream) as ((array,), _):
            return self._give_out(array, stream)

    def edit(self) -> AbstractContextManager[HostArray]:
        """Change the values on the host, in a `with` block.

        The changes take effect together when the block ends, and not at all if it raises. Meanwhile other threads' uses
        wait, and other tasks read the old values.

        Returns:
            A context manager that yields the values, as a NumPy array that is writable only inside the block.

        Raises:
            CaptureError: The current stream is capturing, and the array has a device side.
            ValueError: Another task is editing the array, or `Stream.access` is using it.
        """
        edit = Edit()
        start, finish = functools.partial(self._start_edit, edit), functools.partial(self._finish_edit, edit)
        return Guards([self._lock, Item(self._edits, edit)], start, finish)

    def _start_edit(self, edit: Edit) -> HostArray:
        self._refresh_host()
        values = self._host_to_write()
        self._location = "host"
        # An edit inside another shares its copy, so that neither's writes are lost.
        return edit.begin(values.copy() if values is self._host else values)

    def _finish_edit(self, edit: Edit, error: BaseException | None) -> None:
        is_outermost = edit is self._open_edit()
        draft, edit.draft = edit.draft, None
        edit.end(draft)
        if error is None and is_outermost:
            await_host(self._host, True)
            self._location = "host"
            np.copyto(self._host, cast(HostArray, draft))

    def _open_edit(self) -> Edit | None:
        return next((edit for edit in self._edits if edit.draft is not None), None)

    def _host_values(self) -> HostArray:
        """Return the host side as this task sees it."""
        edit = self._open_edit()
        return edit.draft if edit and edit.is_mine() and edit.draft is not None else self._host

    def _side_to_copy(self, to_host: bool) -> Endpoint:
        """Return a side that is up to date: the nearer one, unless its context is gone."""
        if self._device is None or self._location == "host":
            return self._host_values()
        if self._location == "both" and (to_host or not self._device.context._raw.exists()):
            return self._host_values()
        return self._device

    def _host_to_write(self) -> HostArray:
        if (edit := self._open_edit()) and not edit.is_mine():
            raise ValueError("another task is inside this Mirrored's edit(), so one of the two writes would be lost")
        if self._open_accesses:
            raise ValueError(
                "a Mirrored cannot be written on the host inside Stream.access, whose calls would miss that"
            )
        return self._host_values()

    def _refresh_host(self) -> None:
        if self._device is not None:
            stream = stream_in(self._device.context, None)
            refuse_in_capture(stream, "The host's use of a Mirrored", "Do that after a replay.")
        if self._location == "device":
            assert self._device is not None
            dispatch.enqueue(self._host, self._device, None)._timeline.synchronize()
            self._location = "both"
        await_host(self._host, False)

    def _give_out(self, array: ArrayCore, stream: StreamCore) -> DeviceArray:
        """Return a read-only array with the values of `array`, which is the device side."""
        if self._open_accesses or stream._timeline.capture() is not None:
            return cast(DeviceArray, array._read_only())
        if self._in_graph:
            # A graph cannot be moved to other memory.
            return cast(DeviceArray, array).copy(stream=stream)._read_only()
        if not self._is_given_out():
            self._captured_before = Capture.uses_so_far
        owner = self._given() if self._given else None
        owner = array._read_only() if owner is None else owner
        self._given = weakref.ref(owner)
        return cast(DeviceArray, array._read_only(owner=owner))

    def _is_given_out(self) -> bool:
        # A graph keeps the memory of a view, and not its owner.
        return self._given is not None and (self._given() is not None or Capture.uses_so_far != self._captured_before)

    def _place(self, stream: StreamCore, *, anew: bool) -> ArrayCore:
        """Return the device side, first moving it to new memory if `anew` or it is not on the stream's device."""
        if anew or self._device is None or self._device.context is not stream.context:
            return self._move_to(empty(self.shape, self.dtype, stream=stream), stream)
        return self._device

    def _move_to(self, array: ArrayCore, stream: StreamCore) -> ArrayCore:
        if self._device is not array:
            if self._device is not None and self._location != "host":
                if self._location == "both" and not self._device.context._raw.exists():
                    self._location = "host"
                else:
                    dispatch.enqueue(array, self._device, stream)
            self._device, self._given = array, None
        return array

    def _refresh_device(self, stream: StreamCore) -> None:
        array = self._place(stream, anew=self._location == "host" and self._is_given_out())
        if self._location == "host":
            dispatch.enqueue(array, self._host_values(), stream)
            # During an edit the device side stays marked stale, since the editor and other tasks see different values.
            if self._open_edit() is None:
                self._location = "both"

    def _prepare_write(self, stream: StreamCore) -> None:
        if self._open_edit() is not None:
            raise ValueError("a Mirrored cannot be written inside its own edit(): one of the two writes would be lost")
        # Inside `Stream.access`, the caller writes through an address that it got from `device()`.
        self._place(stream, anew=self._is_given_out() and not self._open_accesses)

    def _side_for_graph(self, stream: StreamCore) -> ArrayCore:
        self._in_graph = True
        if self._device is not None and self._device.context is stream.context and not self._is_given_out():
            return self._device
        array = empty(self.shape, self.dtype, stream=stream)
        # Any values are moved by the first replay, since no copy can run now.
        return self._move_to(array, stream) if self._location == "host" else array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        return np.asarray(self.host(), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<cudrv.Mirrored {self.shape} {self.dtype}, current on {self._location}>"


def _host_side(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> HostArray:
    """Pin it if there is room, unless a host may destroy the context. Otherwise only uploads may make the host wait."""
    try:
        return np.asarray(pinned_empty(shape, dtype)) if resolve_context(None)._primary else np.empty(shape, dtype)
    except OutOfMemoryError:
        return np.empty(shape, dtype)


def copy_mirrored(dst: Endpoint | Mirrored, src: Endpoint | Mirrored, stream: StreamCore | None) -> StreamCore:
    """Copy from an up-to-date side of `src` to the nearer side of `dst`, and return the stream of the copy."""
    with locks((dst, src)):
        source = src._side_to_copy(isinstance(dst, np.ndarray)) if isinstance(src, Mirrored) else src
        if not isinstance(dst, Mirrored):
            return dispatch.enqueue(dst, source, stream)
        if isinstance(source, ArrayCore):
            chosen = stream_in(source.context, None) if stream is None else resolve_stream(stream, None)
            with on_device([], [dst], chosen) as (_, (target,)):
                dispatch.enqueue(target, source, chosen)
            return chosen
        target = dst._host_to_write()
        # Beforehand where that loses nothing, in case of Ctrl-C.
        dst._location = "device" if dst._location == "device" else "host"
        chosen = dispatch.enqueue(target, source, stream)
        dst._location = "host"
        return chosen
