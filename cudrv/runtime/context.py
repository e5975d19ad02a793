"""The pool of contexts: one per device, kept for the life of the process."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import cast

from numpy.typing import ArrayLike

from cudrv import settings
from cudrv._api import driver
from cudrv._hot import arguments, native, order, selection
from cudrv._hot.lease import Limiter
from cudrv.driver.device import Device, checked_index, thread_device
from cudrv.driver.gate import Gate
from cudrv.driver.stream import Stream
from cudrv.memory.allocator import Allocator
from cudrv.memory.in_flight import InFlight
from cudrv.memory.staging import Stager
from cudrv.runtime.array import DeviceArray
from cudrv.runtime.tables import Tables


class Context(selection.ContextCore):
    """A device's primary context, from `cudrv.context`. `with context:` selects it for cudrv calls."""

    device: Device
    default_stream: Stream
    allocator: Allocator

    def __init__(self, gate: Gate, device: Device) -> None:
        super().__init__(gate.context, device)
        self._gate = gate
        self._in_flight = InFlight()
        self.default_stream = Stream._legacy(self)
        self.allocator = Allocator(self)
        self._free_lists = self.allocator._lists
        self._stager = Stager(self, self.allocator._pinned)
        self._limiter = Limiter(functools.partial(Stream, device=self))
        self._tables = Tables(self)
        self.allocator.on_pressure(self._tables.release_unreferenced)

    def _apply(self, current: settings.Settings) -> None:
        self.allocator._apply(current)
        self._stager.set_threads(current.copy_threads)
        self._limiter.resize(current.max_leases)

    def synchronize(self) -> None:
        """Wait for all work in this context, then release what has been dropped."""
        tickets = [(timeline, timeline.submitted) for timeline in order.timelines_in(self.handle)]
        with native.Current(self.handle):
            driver.call("cuCtxSynchronize")
        for timeline, ticket in tickets:
            timeline.note_completed(ticket)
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


_opening = threading.RLock()


@functools.cache
def _primary_gate(device: Device) -> Gate:
    """Kept apart from the Context, so that what a failed attempt to make one has dropped is still released."""
    # Never released: the last release would reset the context under every library that shares it.
    return Gate(driver.query("cuDevicePrimaryCtxRetain", device.handle))


@functools.cache
def _primary_context(device: Device) -> Context:
    """Kept even if the settings then fail to apply, as an arena can: a Context is never collected."""
    return Context(_primary_gate(device), device)


def _open(device: int | Device | None) -> selection.ContextCore:
    if device is None:
        device = thread_device()
    index = device.index if isinstance(device, Device) else checked_index(device)
    with _opening:
        contexts = selection.open_contexts()
        if index in contexts:
            return contexts[index]
        if not contexts:
            native.bind(driver.function_address, driver.raise_status)
            arguments.set_pointer_type(driver.pointer_type())
        opened = _primary_context(Device(index))
        settings.follow(opened._apply)
        selection.add_context(opened)
        return opened


selection.set_context_source(_open)


def context(device: int | Device | None = None) -> Context:
    """The pooled primary context of a device.

    With None: that of the innermost `with`, else of the thread's current CUDA context, else of device 0.
    """
    return cast(Context, selection.resolve_context(device))


def current_stream() -> Stream:
    """The selected stream, else the default stream of `cudrv.context()`."""
    return cast(Stream, selection.resolve_stream(None, None))
