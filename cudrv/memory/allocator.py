"""One context's allocator: what happens when the free lists miss."""

import dataclasses
import gc
import sys
import threading
from collections.abc import Callable

from cudrv._api import driver
from cudrv._hot.pool import Block, FreeLists
from cudrv._hot.selection import ContextCore
from cudrv.errors import OutOfMemoryError
from cudrv.memory.pinned import PinnedMemory
from cudrv.memory.pool_source import PoolSource
from cudrv.sizes import format_size, parse_size


@dataclasses.dataclass(frozen=True)
class MemoryStats:
    """An allocator's figures, in bytes. Blocks count at their rounded size."""

    live: int
    """In use by arrays."""
    cached: int
    """Freed, and kept for reuse."""
    reserved: int
    """Live and cached together: what `limit` bounds."""
    peak: int
    """The most that was ever reserved."""
    limit: int | None
    pinned: int
    """Page-locked host memory."""


class Allocator:
    """The source of every device byte that cudrv asks for in one context."""

    def __init__(self, context: ContextCore) -> None:
        self._context = context
        self._source = PoolSource(context)
        self._lists = FreeLists(self._refill)
        self._pinned = PinnedMemory(context)
        self._releasers: list[Callable[[], object]] = []
        # One thread reclaims at a time, lest another see an empty cache whose bytes are still counted.
        self._reclaiming = threading.RLock()

    def stats(self) -> MemoryStats:
        """The current figures."""
        reserved, cached, peak = self._lists.counts()
        limit = None if self._lists.limit == sys.maxsize else self._lists.limit
        return MemoryStats(reserved - cached, cached, reserved, peak, limit, self._pinned.nbytes)

    def trim(self) -> None:
        """Give the cached blocks back to the device and run the queued releases. It waits for their last work."""
        with self._reclaiming:
            with self._context._gate.passage():
                for block in self._lists.cached_blocks():
                    self._lists.evict(block, self._release)
                self._source.trim()
            # Last, because the blocks' records may have been all that kept some streams.
            self._context._gate.drain()

    def on_pressure(self, release: Callable[[], object]) -> None:
        """Have `release()` called when trimming does not make enough room. It should drop what can be made again."""
        self._releasers.append(release)

    def _reclaim(self) -> None:
        """Free all that can be freed."""
        with self._reclaiming:
            for release in self._releasers.copy():
                release()
            # Arrays in reference cycles hold their blocks until a collection.
            gc.collect()
            self.trim()

    def _set_limit(self, limit: int | str | None) -> None:
        if isinstance(limit, str):
            limit = parse_size(limit, self._context.device.total_memory)
        self._lists.limit = sys.maxsize if limit is None else limit
        if self._lists.reserved > self._lists.limit:
            self.trim()

    def _release(self, block: Block) -> None:
        self._source.free(block.ptr, block.size)

    def _refill(self, size: int, nbytes: int) -> Block:
        if size <= min(self._lists.limit, self._context.device.total_memory):
            if block := self._reserve(size):
                return block
            with self._reclaiming:
                for make_room in (self.trim, self._reclaim):
                    if block := self._reserve_after(make_room, size):
                        return block
        raise self._out_of_memory(size, nbytes)

    def _reserve_after(self, make_room: Callable[[], None], size: int) -> Block | None:
        make_room()
        # Other threads may go on freeing into the cache.
        while not (block := self._reserve(size)) and self._lists.cached:
            self.trim()
        return block

    def _reserve(self, size: int) -> Block | None:
        if not self._lists.claim(size):
            return None
        block = None
        try:
            with self._context._gate.passage():
                block = Block(self._source.allocate(size), size)
        except BaseException as error:
            if block is None:
                self._lists.unclaim(size)
            else:
                self._lists.give(block)
            if not isinstance(error, OutOfMemoryError):
                raise
            return None
        self._lists.note_peak()
        return block

    def _out_of_memory(self, size: int, nbytes: int) -> OutOfMemoryError:
        stats, device = self.stats(), self._context.device
        request = format_size(nbytes)
        if format_size(size) != request:
            request += f" (a block of {format_size(size)})"
        held = f"{format_size(stats.live)} live, {format_size(stats.cached)} cached"
        if stats.limit is not None and stats.live + size > stats.limit:
            return OutOfMemoryError(
                f"{request} on device {device.index} would pass the {format_size(stats.limit)} limit ({held}). "
                "Raise memory_limit or free arrays."
            )
        with self._context._gate.passage():
            free = driver.free_memory()
        return OutOfMemoryError(
            f"{request} does not fit on device {device.index}, which has {format_size(free)} free of "
            f"{format_size(device.total_memory)} (cudrv holds {held}). Free arrays, or other libraries' caches."
        )
