"""The pool of contexts: one per device and any that are borrowed, kept for the life of the process."""

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, cast

from numpy.typing import ArrayLike

from cudrv import settings
from cudrv._api import driver
from cudrv._hot import arguments, history, native, selection
from cudrv._hot.lease import Limiter
from cudrv._hot.timeline import timelines_in
from cudrv.driver.device import ContextHandle, Device, checked_handle, checked_index
from cudrv.driver.gate import Gate
from cudrv.driver.stream import Stream
from cudrv.errors import CaptureError
from cudrv.memory.allocator import Allocator
from cudrv.memory.in_flight import InFlight
from cudrv.memory.shared import settle
from cudrv.memory.staging import Stager
from cudrv.runtime.access import access
from cudrv.runtime.array import DeviceArray
from cudrv.runtime.tables import Tables


class Context(selection.ContextCore):
    """A CUDA context, from `cudrv.context` or `from_handle`. `with context:` selects it for cudrv calls."""

    device: Device
    """The GPU that it is on."""
    default_stream: Stream
    """CUDA's legacy stream, as in PyTorch and CuPy."""
    allocator: Allocator
    """Where all of its device memory comes from."""

    _access = staticmethod(access)

    def __init__(self, gate: Gate, device: Device, primary: bool = True) -> None:
        super().__init__(gate.context, device, primary)
        self._gate = gate
        self._in_flight = InFlight()
        self.default_stream = self._borrow(driver.LEGACY_STREAM)
        self.allocator = Allocator(self)
        self._free_lists = self.allocator._lists
        self._stager = Stager(self, self.allocator._pinned)
        self._limiter = Limiter(functools.partial(Stream, device=self))
        self._tables = Tables(self)
        self.allocator.on_pressure(self._tables.release_unreferenced)

    @staticmethod
    def from_handle(handle: Any) -> "Context":
        """Borrow a raw `CUcontext`, which cudrv never destroys. A primary one gives that of `cudrv.context`.

        Before its owner destroys it, drop its arrays and call `synchronize()`.
        """
        return cast(Context, selection.resolve_context(ContextHandle(checked_handle(handle, "a context's handle"))))

    def _borrow(self, handle: int) -> Stream:
        return Stream._over(self, handle)

    def _apply(self, current: settings.Settings) -> None:
        if driver.is_forked():
            return
        history.set_debug(current.debug)
        self.allocator._apply(current)
        self._stager.set_threads(current.copy_threads)
        self._limiter.resize(current.max_leases)

    def synchronize(self) -> None:
        """Wait for all work in this context, then release what has been dropped."""
        if selection.stream_in(self, None)._timeline.capture() is not None:
            raise CaptureError("a context cannot be waited for inside a capture")
        settle(self, everything=True)
        tickets = [(timeline, timeline.submitted) for timeline in timelines_in(self.handle)]
        with self._gate.stall() as free, native.Current(self.handle):
            if free:
                driver.call("cuCtxSynchronize")
        if free:
            for timeline, ticket in tickets:
                timeline.note_completed(ticket)
        else:
            # That call would end another thread's capture, so only the work that cudrv knows of is waited for.
            self.default_stream.synchronize()
            for timeline, _ in tickets:
                with contextlib.suppress(CaptureError):
                    timeline.finish()
        self._in_flight.sweep()
        self.allocator._release_dropped()
        self._gate.drain()

    def table(self, key: Hashable, build: Callable[[], ArrayLike | DeviceArray]) -> DeviceArray:
        """The read-only array for `key`, which `build()` makes once per context, even when threads race.

        `build` returns a host or device array, and may ask for other tables. A table that nothing refers to is
        dropped when memory is short, and built again on its next use.
        """
        return self._tables.get(key, build)

    def constant(self, array: ArrayLike | DeviceArray) -> DeviceArray:
        """A read-only device copy of `array`. Arrays of one dtype, shape and content share it, as a table."""
        return self._tables.constant(array)

    def __repr__(self) -> str:
        return f"<cudrv.Context {self.handle:#x} on device {self.device.index}>"


before_first_context: list[Callable[[], None]] = []
_opening = threading.RLock()
_primaries: dict[int, Context] = {}
# By the driver's number, since a destroyed context's handle is used again.
_borrowed: dict[int, Context] = {}


@functools.cache
def _primary_gate(device: Device) -> Gate:
    """Kept apart from the Context, so that what a failed attempt to make one has dropped is still released."""
    # Never released: the last release would reset the context under every library that shares it.
    return Gate(driver.query("cuDevicePrimaryCtxRetain", device.handle))


@functools.cache
def _primary_context(device: Device) -> Context:
    """Kept even if the settings then fail to apply, as an arena can: a Context is never collected."""
    gate = _primary_gate(device)
    native.watch_primary(gate.context, driver.query("cuCtxGetId", gate.context))
    return Context(gate, device)


def _open(device: int | Device | ContextHandle | None) -> selection.ContextCore:
    if isinstance(device, ContextHandle):
        return _by_handle(device.handle)
    if device is None:
        current = driver.query("cuCtxGetCurrent")
        if current and _borrowed and (borrowed := _borrowed.get(driver.query("cuCtxGetId", current))):
            return borrowed
        device = driver.query("cuCtxGetDevice") if current else 0
    index = device.index if isinstance(device, Device) else checked_index(device)
    primary = Device(index)
    with _opening:
        contexts = selection.open_contexts()
        if index in contexts:
            return contexts[index]
        _bind()
        opened = _primary_context(primary)
        settings.follow(opened._apply)
        _primaries[opened.handle] = opened
        selection.add_context(opened)
        return opened


@functools.cache
def _bind() -> None:
    for action in before_first_context:
        action()
    native.bind(driver.function_address, driver.raise_status)
    arguments.set_pointer_type(driver.pointer_type())


def _by_handle(handle: int) -> selection.ContextCore:
    if handle in _primaries:
        return _primaries[handle]
    if handle < driver.LOWEST_ADDRESS:
        raise ValueError(f"a context's handle cannot be {handle}")
    identity = driver.query("cuCtxGetId", handle)
    with _opening:
        if identity not in _borrowed:
            _bind()
            with native.Current(handle):
                device = Device(driver.query("cuCtxGetDevice"))
            # Retaining one that is not active would make it.
            if driver.is_primary_active(device.handle) and _primary_gate(device).context == handle:
                return _open(device)
            borrowed = Context(Gate(handle), device, primary=False)
            settings.follow(borrowed._apply)
            _borrowed[identity] = borrowed
        return _borrowed[identity]


def all_contexts() -> list[Context]:
    """The borrowed ones among them may have been destroyed."""
    return [*_primaries.copy().values(), *_borrowed.copy().values()]


selection.set_context_source(_open)


def context(device: int | Device | None = None) -> Context:
    """The pooled primary context of a device.

    With None: that of the innermost `with`, else of the thread's current CUDA context, else of device 0. A current
    context that is not a primary one stands for its device, unless it has been borrowed with `Context.from_handle`.
    """
    return cast(Context, selection.resolve_context(device))


def current_stream() -> Stream:
    """The selected stream, else the default stream of `cudrv.context()`."""
    return cast(Stream, selection.resolve_stream(None, None))
