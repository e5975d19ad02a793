"""A context's allocator: its kind and source, and what happens when the free lists have no block."""

import contextlib
import dataclasses
import gc
from collections.abc import Callable
from typing import NamedTuple

from cudrv.devices.device import Device
from cudrv.errors import OutOfMemoryError
from cudrv.memory._block import Block
from cudrv.memory._free_lists import Allocation
from cudrv.memory.block_cache import BlockCache
from cudrv.memory.out_of_memory import out_of_memory_error
from cudrv.memory.pinned import PinnedPool
from cudrv.memory.reclaimers import Reclaimers, Stage, reclaiming, retry
from cudrv.memory.sources import BlockSource, PlainSource, PoolSource, Source, UserSource
from cudrv.ordering._keep_alive import wait_for_kept
from cudrv.ordering.release_queue import ReleaseQueue
from cudrv.settings import Settings
from cudrv.sizes import format_size, resolve_size

# How many freed blocks, and bytes, a direct allocator lets wait for `cuMemFree`, which synchronizes the device.
_BACKLOG = 64
_BACKLOG_BYTES = 256 << 20
_ARENA_STEP = 512


@dataclasses.dataclass(frozen=True)
class MemoryStats:
    """A snapshot of an allocator's memory, in bytes, from `Allocator.stats`. Blocks count at their rounded size."""

    live: int
    """In use by arrays."""
    cached: int
    """Reserved but not in use: freed blocks, or the free part of an arena."""
    reserved: int
    """Live and cached together: what `limit` bounds."""
    peak: int
    """The most that was ever reserved."""
    limit: int | None
    """`memory_limit`, if it is set."""
    pinned: int
    """Page-locked host memory: in use, cached, and the buffers of staged copies."""


class _Mode(NamedTuple):
    kind: str = "pool"
    arena_bytes: int = 0
    own_source: UserSource | None = None


class Allocator:
    """The allocator of all the device memory that cudrv uses in one context. Get it from `Context.allocator`."""

    def __init__(self, device: Device, release_queue: ReleaseQueue, primary: bool) -> None:
        self._device, self._release_queue, self._primary = device, release_queue, primary
        self._reclaimers = Reclaimers()
        self._mode = _Mode()
        self._pool = PoolSource(device, release_queue)
        # A pool belongs to the device, and would outlive a borrowed context. Some devices, such as vGPUs, have none.
        uses_pool = primary and device.attribute("memory_pools_supported")
        self._default_source: BlockSource = self._pool if uses_pool else PlainSource()
        self._cache = BlockCache(release_queue, self._default_source, self._refill)
        self._lists = self._cache.lists
        self._pinned = PinnedPool(release_queue, self._reclaimers)

    def stats(self) -> MemoryStats:
        """Report how much memory is in use and cached.

        Returns:
            The current figures.
        """
        reserved, cached, peak = self._lists.counts()
        return MemoryStats(reserved - cached, cached, reserved, peak, self._cache.limit, self._pinned.nbytes)

    def trim(self) -> None:
        """Release cached device and pinned blocks, tables that nothing refers to, and the handles of dropped objects.

        This waits for the last work on each. An arena stays reserved.
        """
        self._release_kept()
        self._reclaimers.run(Stage.TABLES)
        self._pinned.trim()
        self._trim_device()
        self._lists.forget_demand()

    def on_pressure(self, release: Callable[[], object]) -> None:
        """Register a function to call when trimming the cache does not make enough room for a request.

        Args:
            release: A function of no arguments. It should drop arrays that can be made again.

        Raises:
            TypeError: `release` is not callable.
        """
        if not callable(release):
            raise TypeError(f"on_pressure takes a function of no arguments, got {type(release).__name__}")
        self._reclaimers.add(Stage.PRESSURE, release)

    def set_source(self, source: Source | None) -> None:
        """Take device memory from your own source instead of the driver. The allocator still does the caching.

        Args:
            source: An object with two methods, or None to use the driver again. `allocate(nbytes)` returns an address
                that is a multiple of 256, or raises `MemoryError`. `free(ptr, nbytes)` gets a block back once no work
                is left on it.

        Raises:
            TypeError: `source` lacks one of the methods.
            ValueError: Arrays are live.
        """
        with reclaiming:
            self._switch(self._mode._replace(own_source=None if source is None else UserSource(source)))

    def _capacity(self) -> int:
        """Return the most bytes that could ever be live."""
        if self._mode.kind == "arena":
            return min(self._lists.limit, self._lists.reserved)
        return min(self._lists.limit, int(self._device.total_memory))

    def _apply(self, settings: Settings) -> None:
        device = self._device
        limit = resolve_size(settings.memory_limit, device.total_memory)
        if not self._primary:
            # A borrowed context may have been destroyed, so make no driver call.
            self._cache.limit, self._pinned._cache.limit = limit, settings.pinned_limit
            return
        arena_bytes = 0
        if settings.allocator == "arena":
            asked = resolve_size(settings.arena_bytes, device.total_memory)
            arena_bytes = device.profile.static_blocks * device.profile.block_bytes if asked is None else asked
        with reclaiming:
            wanted = self._mode._replace(kind=settings.allocator, arena_bytes=arena_bytes)
            before, self._cache.limit = self._cache.limit, limit
            # An empty arena is resized to fit the limit. In one that is in use, the limit bounds what is live.
            resized = wanted.kind == "arena" and limit != before and not self._cache.live
            if wanted != self._mode or (resized and self._arena_size(wanted) != self._lists.reserved):
                self._switch(wanted)
            # When a limit is first set, the driver's pool may hold freed memory that `reserved` does not count.
            if limit is not None and (self._lists.reserved > limit or (before is None and self._lists.recycler)):
                self._trim_device()
        self._pinned.set_limit(settings.pinned_limit)

    def _switch(self, mode: _Mode) -> None:
        if self._cache.live:
            self._reclaim()
        # Other threads' requests now miss, and wait in `_refill`.
        self._lists.frozen = True
        try:
            if live := self._cache.live:
                raise ValueError(
                    f"the allocator of device {self._device.index} cannot change while {format_size(live)} "
                    "of arrays are live; drop them, or change it before making any"
                )
            before = self._mode
            try:
                self._set_mode(mode)
            except BaseException:
                self._set_mode(before)
                raise
        finally:
            self._lists.frozen = False

    def _set_mode(self, mode: _Mode) -> None:
        self._lists.recycler = None
        self._lists.close_arena()
        self._trim_device()
        self._mode = mode
        self._cache.source = mode.own_source or (self._default_source if mode.kind == "pool" else PlainSource())
        self._lists.reuses = mode.kind != "direct"
        if mode.kind == "arena":
            self._lists.open_arena(self._reserve_arena(self._arena_size(mode)), self._release_queue.context)

    def _arena_size(self, mode: _Mode) -> int:
        return min(mode.arena_bytes + _ARENA_STEP - 1, self._lists.limit) // _ARENA_STEP * _ARENA_STEP

    def _reserve_arena(self, size: int) -> Block:
        if not size:
            raise ValueError("an arena cannot be empty; raise arena_bytes or memory_limit")
        whole, source = Block(0, size), self._cache.source
        with self._release_queue.relaxed_capture():
            try:
                with contextlib.suppress(MemoryError):
                    source.allocate(whole)
                if not whole.ptr:
                    self._reclaimers.run(Stage.OTHER_LIBRARIES)
                    source.allocate(whole)
            except MemoryError as error:
                reason = out_of_memory_error(self._device, self._release_queue, self._cache, size)
                raise OutOfMemoryError(f"The arena could not be reserved; lower arena_bytes. {reason}") from error
            except KeyboardInterrupt:
                if whole.ptr:
                    source.free(whole)
                raise
        return whole

    def _trim_device(self) -> None:
        with reclaiming:
            self._reclaimers.run(Stage.TRIM)
            self._cache.release_cached()
            with self._release_queue.relaxed_capture():
                self._pool.trim()
            # Last, because the blocks' access logs may have held the only references to some streams.
            self._release_queue.drain()

    def _release_dropped(self) -> None:
        if not self._lists.reuses:
            self._trim_device()

    def _release_kept(self) -> None:
        """Let go of other libraries' arrays, after waiting for their work, and take back what they have dropped."""
        wait_for_kept(self._release_queue.context)
        self._reclaimers.run(Stage.EXPORTS)

    def _release_cheap(self) -> None:
        self._release_kept()
        self._reclaimers.run(Stage.CHEAP)

    def _release_all(self) -> None:
        self._reclaimers.run(Stage.CHEAP)
        self._reclaimers.run_unless_running(Stage.PRESSURE)
        # Arrays in reference cycles hold their blocks until a collection.
        gc.collect()
        self._release_kept()

    def _reclaim(self) -> None:
        """Free all that can be freed."""
        with reclaiming:
            self._release_all()
            self._trim_device()

    def _mark_maybe_lost(self) -> None:
        """Make the next request check the context, so that after a fault or a fork it fails at once."""
        self._lists.context_may_be_lost = self._pinned._cache.lists.context_may_be_lost = True

    def _refill(self, nbytes: int) -> Allocation:
        """Return a new block when the free lists have none, freeing memory step by step if it is short."""
        self._cache.raise_if_context_lost()
        # Taking back an export may record an event of the whole context, which would invalidate a capture.
        if not self._lists.capturing:
            self._reclaimers.run(Stage.EVERY_MISS)
        size = self._lists.block_size(nbytes)
        if size <= min(self._lists.limit, self._device.total_memory):
            self._bound_cache(nbytes)
            if allocation := self._new_block(nbytes):
                return allocation

            def release_others() -> None:
                if self._mode.kind != "arena" and self._cache.live + size <= self._lists.limit:
                    self._reclaimers.run(Stage.OTHER_LIBRARIES)

            # Each attempt trims the cache first, so the first remedy does nothing more.
            remedies = lambda: None, self._release_cheap, self._release_all, release_others
            if allocation := retry(lambda: self._new_block_after_trim(nbytes), *remedies):
                return allocation
        # The failed request has raised `most_live`, which would let the cache grow.
        self._lists.forget_demand()
        raise out_of_memory_error(self._device, self._release_queue, self._cache, nbytes)

    def _allocate_outside(self, nbytes: int, create: Callable[[], int], what: str = "a CUDA array") -> int:
        """Return `create()`, the handle of memory that only the driver can lay out, and count that as live."""

        def attempt() -> int | None:
            self._release_queue.drain()
            if not self._lists.claim(nbytes):
                return None
            try:
                with self._release_queue.relaxed_capture():
                    handle = create()
            except BaseException as error:
                self._lists.unclaim(nbytes)
                if not isinstance(error, MemoryError):
                    raise
                return None
            self._lists.note_peak()
            return handle

        if self._mode.kind == "arena":
            raise ValueError(f'{what} cannot be part of an arena; use allocator="pool"')
        if handle := attempt() or retry(attempt, self._trim_device, self._reclaim):
            return handle
        raise out_of_memory_error(self._device, self._release_queue, self._cache, nbytes)

    def _note_freed_outside(self, nbytes: int) -> None:
        self._lists.unclaim(nbytes)

    def _bound_cache(self, nbytes: int) -> None:
        lists = self._lists
        if not lists.reuses:
            if lists.cached >= _BACKLOG_BYTES or len(lists.cached_blocks()) >= _BACKLOG:
                self._trim_device()
        elif self._cache.source is not self._pool and self._mode.kind == "pool":
            # The driver's pool is left out: `FreeLists.recycle` has already freed its surplus in stream order.
            with reclaiming:
                self._cache.release_surplus(lists.block_size(nbytes))

    def _new_block(self, nbytes: int) -> Allocation | None:
        size = self._lists.block_size(nbytes)
        allocation = self._lists.allocate_in_arena(size) or self._cache.reserve(size)
        # With a block live, the source cannot change.
        if allocation and self._cache.source is self._pool:
            self._lists.recycler = self._pool.recycler
        return allocation

    def _new_block_after_trim(self, nbytes: int) -> Allocation | None:
        if self._mode.kind == "arena":
            return self._new_block(nbytes)
        self._trim_device()
        # Other threads may go on freeing into the cache.
        while not (allocation := self._new_block(nbytes)) and self._lists.cached and not self._lists.frozen:
            self._trim_device()
        return allocation
