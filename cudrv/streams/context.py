"""`Context`, and the pool of them: one per device and any that are borrowed, kept until they are closed."""

import contextlib
import functools
import gc
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import ArrayLike

from cudrv import settings
from cudrv.bindings import _driver_table, driver
from cudrv.bindings._driver_table import CurrentContext, RawContext
from cudrv.bindings._guards import complete
from cudrv.bindings._waits import handles_signals, wait_for_event
from cudrv.devices.device import Device, checked_index
from cudrv.devices.handles import ContextHandle, checked_handle
from cudrv.errors import CaptureError, DriverError, UnavailableError
from cudrv.interrupts import new_lock
from cudrv.memory.allocator import Allocator
from cudrv.memory.reclaimers import Stage
from cudrv.ordering import _launch_log
from cudrv.ordering._timeline import timelines_in
from cudrv.ordering.release_queue import ReleaseQueue
from cudrv.streams import _selection
from cudrv.streams._lease import Limiter
from cudrv.streams.stream import Stream

if TYPE_CHECKING:
    from cudrv.arrays.device_array import DeviceArray


class Context(_selection.ContextCore):
    """A CUDA context, from `cudrv.context` or `Context.from_handle`. `with context:` selects it for cudrv calls."""

    device: Device
    """The GPU that it is on."""
    default_stream: Stream
    """CUDA's legacy stream, as in PyTorch and CuPy."""
    allocator: Allocator
    """Where all of its device memory comes from."""

    _tables: Any
    _late_errors: Callable[[], None] | None = None
    """In debug mode, this raises for a bad access in a replay of another library's graph."""

    def __init__(self, release_queue: ReleaseQueue, device: Device) -> None:
        super().__init__(release_queue.context, device)
        self._release_queue = release_queue
        self.default_stream = self._borrow(driver.LEGACY_STREAM)
        self.allocator = Allocator(device, release_queue, self._primary)
        self._free_lists = self.allocator._lists
        self.allocator._reclaimers.add(Stage.TRIM, self._borrowed.clear)
        self.allocator._reclaimers.add(Stage.PINNED_TRIM, _release_unviewed)
        self._last_work = release_queue.new_event()
        self._limiter = Limiter(functools.partial(Stream, device=self))
        self._services.equip(self)

    @staticmethod
    def from_handle(handle: Any) -> "Context":
        """Borrow a raw `CUcontext`, which cudrv never destroys.

        A context that is current needs no such call. Once its owner has destroyed it, its arrays and streams raise.

        Args:
            handle: The `CUcontext`, as an int, a `ctypes.c_void_p` or a handle of `cuda.bindings`.

        Returns:
            The context. For a primary context, it is the same object that `cudrv.context` returns.

        Raises:
            TypeError: `handle` has none of those types.
            ValueError: `handle` cannot be an address.
        """
        return cast(Context, _selection.resolve_context(ContextHandle(checked_handle(handle, "a context's handle"))))

    def _borrow(self, handle: int) -> Stream:
        return Stream._wrap_handle(self, handle)

    def _apply(self, current: settings.Settings) -> None:
        if driver.is_forked():
            return
        _launch_log.set_debug(current.debug)
        self.allocator._apply(current)
        self._stager.set_threads(current.copy_threads)
        self._limiter.resize(current.max_leases)

    def synchronize(self) -> None:
        """Wait for all work in this context, then release the handles of dropped objects.

        While a capture is open on another stream, this waits only for the work that cudrv knows of.

        Raises:
            CaptureError: The selected stream is being captured.
            ArgumentError: In debug mode, a kernel in another library's graph has made a bad access.
        """
        if _selection.stream_in(self, None)._timeline.capture() is not None:
            raise CaptureError("a context cannot be waited for inside a capture")
        self.allocator._reclaimers.run(Stage.EXPORTS)
        tickets = [(timeline, timeline.submitted) for timeline in timelines_in(self._raw)]
        with self._release_queue.block_new_captures() as free:
            if free:
                self._wait_for_all()
        if free:
            for timeline, ticket in tickets:
                timeline.note_completed(ticket)
        else:
            # `cuCtxSynchronize` would invalidate another thread's capture, so wait only for the work that cudrv knows
            # of.
            self.default_stream.synchronize()
            for timeline, _ in tickets:
                with contextlib.suppress(CaptureError):
                    timeline.finish()
        self.allocator._release_dropped()
        self._release_queue.drain()
        if self._late_errors is not None:
            self._late_errors()

    def _wait_for_all(self) -> None:
        with CurrentContext(self._raw):
            # Ctrl-C cannot end `cuCtxSynchronize`. A driver older than CUDA 12.5 has no other way to wait for all.
            if handles_signals():
                try:
                    driver.call("cuCtxRecordEvent", self.handle, self._last_work.handle)
                    return wait_for_event(self._raw, self._last_work)
                except UnavailableError:
                    self._release_queue.prepare_to_stall()
            driver.call("cuCtxSynchronize")

    def close(self) -> None:
        """Wait for all work in this context, and give back all of cudrv's memory and handles there.

        Afterwards this object, and the arrays, streams, events, plans and graphs made in it, raise `DriverError`. The
        next call opens a new `Context`, into which modules load again. That also works after other code has reset the
        CUDA context, which cudrv itself never resets or destroys. Closing twice does nothing. No other thread may be
        using the context.

        Raises:
            RuntimeError: A lease is held, or another library can still use the memory or the kernels. Nothing has
                been closed.
            CaptureError: A capture is open. Nothing has been closed.
        """
        from cudrv.memory import closing

        with _opening:
            if self._raw.closed:
                return
            was_reset, marker = not _exists(self._raw), self._raw.marker_address
            if not was_reset:
                self._wait_until_unused()
                remaining: RawContext | None = RawContext(self.handle, marker)
            else:
                # A memory pool belongs to the device, and freeing its blocks takes a live context.
                remaining = _retain(self.device) if self._primary else None
            complete(self._forget)
            closing.give_back(self.allocator, remaining, was_reset)

    def _wait_until_unused(self) -> None:
        from cudrv.memory import closing

        if not self._release_queue.is_free():
            raise CaptureError("a context cannot be closed while a capture is open")
        if leases := self._limiter.active:
            raise RuntimeError(f"{self._description} cannot be closed while leases are held; it has {leases}")
        self.synchronize()
        try:
            self.allocator._reclaimers.run(Stage.BEFORE_CLOSE)
        except RuntimeError:
            # What holds the memory may be garbage.
            gc.collect()
            self.synchronize()
            self.allocator._reclaimers.run(Stage.BEFORE_CLOSE)
        closing.wait_for_other_contexts(self.allocator)

    def _forget(self) -> None:
        """Make every use of this context raise, and remove it from the pool. Each step can be repeated."""
        self._raw.close()
        settings.unfollow(self._apply)
        _selection.remove_context(self)
        for pool in (_primaries, _borrowed, _built):
            for key in [key for key, each in pool.items() if each is self]:
                del pool[key]
        if self._primary:
            _queues.pop(self.device.index, None)
        self._borrowed.clear()
        for timeline in timelines_in(self._raw):
            timeline.note_completed(timeline.issued)

    def limit(self, name: str, value: int | None = None) -> int:
        """Read or set one of the CUDA context's limits, which all code in that context shares.

        Setting one waits for the context's work. The driver takes the memory for it, outside `memory_limit`.

        Args:
            name: "stack_size" for each thread's stack, "malloc_heap_size" for `malloc` and `new` in kernels, or
                "printf_fifo_size" for their `printf`. Set the last two before any kernel has used them.
            value: The new size in bytes. None only reads it.

        Returns:
            The size in bytes as it now is. The driver may have rounded it.

        Raises:
            ValueError: There is no such limit, or the driver refuses the value.
            OutOfMemoryError: The device has no room for stacks of that size.
        """
        from cudrv.streams import limits

        return limits.exchange(self._release_queue, name, value)

    def table(self, key: Hashable, build: "Callable[[], ArrayLike | DeviceArray]") -> "DeviceArray":
        """Return a cached read-only array, building it once per context and key, even when threads race.

        A table that nothing refers to is dropped by `trim()` or when memory is short, and built again on its next use.

        Args:
            key: Any hashable value that identifies the table.
            build: A function of no arguments that returns a host or device array. It may ask for other tables.

        Returns:
            A read-only device copy of what `build` returned.

        Raises:
            TypeError: `build` returned no array.
            CaptureError: The table has to be built, and the stream is capturing.
        """
        return cast("DeviceArray", self._tables.get(key, build))

    def constant(self, array: "ArrayLike | DeviceArray") -> "DeviceArray":
        """Return a read-only device copy of an array, cached as `table` caches it.

        Args:
            array: A host or device array.

        Returns:
            The copy, which all arrays of the same dtype, shape and content share.
        """
        return cast("DeviceArray", self._tables.constant(array))

    def __repr__(self) -> str:
        return f"<cudrv.Context {self.handle:#x} on device {self.device.index}>"


_opening = new_lock()
_primaries: dict[int, Context] = {}
# By `cuCtxGetId`, since a destroyed context's handle is reused.
_borrowed: dict[int, Context] = {}
# By device index. These outlast a failed attempt to open a context, so that what it has made is not lost.
_queues: dict[int, ReleaseQueue] = {}
_built: dict[int, Context] = {}


def _retain(device: Device) -> RawContext:
    # Never released: the last release would reset the context under every library that shares it.
    return RawContext(driver.query("cuDevicePrimaryCtxRetain", device.handle))


def _release_unviewed() -> None:
    from cudrv.memory import closing

    closing.release_unviewed()


def _exists(raw: RawContext) -> bool:
    """Do `RawContext.exists`, but raise if the driver fails for another reason."""
    try:
        raw.check()
    except DriverError as error:
        if error.code != driver.DESTROYED:
            raise
        return False
    return True


def _primary_queue(device: Device) -> ReleaseQueue:
    if device.index not in _queues:
        _queues[device.index] = ReleaseQueue(_retain(device))
    return _queues[device.index]


def _primary_context(device: Device) -> Context:
    if device.index not in _built:
        _built[device.index] = Context(_primary_queue(device), device)
    return _built[device.index]


def open_context(device: int | Device | ContextHandle | None) -> _selection.ContextCore:
    """Implement `Services.open_context`."""
    if isinstance(device, ContextHandle):
        return _by_handle(device.handle)
    if device is None:
        if current := driver.query("cuCtxGetCurrent"):
            return _by_handle(current)
        device = 0
    index = device.index if isinstance(device, Device) else checked_index(device)
    primary = Device(index)
    with _opening:
        contexts = _selection.open_contexts()
        if index in contexts:
            return contexts[index]
        _bind()
        opened = _primary_context(primary)
        settings.follow(opened._apply)
        _primaries[opened.handle] = opened
        _selection.add_context(opened)
        return opened


@functools.cache
def _bind() -> None:
    _driver_table.bind(driver.function_address, driver.raise_status)


def _by_handle(handle: int) -> _selection.ContextCore:
    if handle in _primaries:
        return _primaries[handle]
    if handle < driver.LOWEST_ADDRESS:
        raise ValueError(f"a context's handle cannot be {handle}")
    identity = driver.query("cuCtxGetId", handle)
    with _opening:
        if identity not in _borrowed:
            _bind()
            with CurrentContext(RawContext(handle), relaxed=True):
                device = Device(driver.query("cuCtxGetDevice"))
                # Check first, because retaining an inactive primary context would create it.
                is_primary = driver.is_primary_active(device.handle) and _primary_queue(device).context.handle == handle
                marker = 0 if is_primary else driver.query("cuMemHostAlloc", 1, 0)
            if is_primary:
                return open_context(device)
            _forget_destroyed()
            borrowed = Context(ReleaseQueue(RawContext(handle, marker)), device)
            settings.follow(borrowed._apply)
            _borrowed[identity] = borrowed
            _selection.add_context(borrowed)
        return _borrowed[identity]


def _forget_destroyed() -> None:
    """Let go of what borrowed contexts held before their owners destroyed them."""
    for borrowed in _borrowed.copy().values():
        if not borrowed._raw.exists():
            borrowed.close()


def all_contexts() -> list[Context]:
    """Return every context. The borrowed ones may have been destroyed by their owners."""
    return [*_primaries.copy().values(), *_borrowed.copy().values()]


def context(device: int | Device | None = None) -> Context:
    """Return the context that cudrv would work in, or a device's primary context, which PyTorch and CuPy share.

    Args:
        device: A device or its index. None means the context of the innermost `with` block, else the thread's current
            CUDA context, primary or not, else device 0.

    Returns:
        The context, which is the same object on every call until it is closed.

    Raises:
        ValueError: There is no such device.
        UnavailableError: There is no driver or no GPU.
    """
    return cast(Context, _selection.resolve_context(device))


def current_stream() -> Stream:
    """Return the stream that this thread or task has selected.

    Returns:
        The selected stream, else the default stream of `cudrv.context()`. While PyTorch's current stream is being
            captured, it is that stream.
    """
    return cast(Stream, _selection.resolve_stream(None, None))
