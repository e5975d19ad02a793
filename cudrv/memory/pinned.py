"""The pool of page-locked host memory."""

import gc

from cudrv.errors import OutOfMemoryError
from cudrv.memory._free_lists import Allocation
from cudrv.memory._host_memory import HostMemory
from cudrv.memory.block_cache import BlockCache
from cudrv.memory.reclaimers import Reclaimers, Stage, reclaiming, retry
from cudrv.memory.sources import PinnedSource
from cudrv.ordering.release_queue import ReleaseQueue
from cudrv.sizes import format_size


class PinnedPool:
    """One context's pinned memory. A block is reused only once it is idle, since the host may write to it at once."""

    def __init__(self, release_queue: ReleaseQueue, reclaimers: Reclaimers) -> None:
        self._context = release_queue.context
        self._cache = BlockCache(release_queue, PinnedSource(), self._refill)
        self._reclaimers = reclaimers

    @property
    def nbytes(self) -> int:
        return self._cache.lists.reserved

    def has_room(self, nbytes: int) -> bool:
        """Return True if `nbytes` more would fit under the limit, beside what is in use."""
        return self._cache.live + self._cache.lists.block_size(nbytes) <= self._cache.lists.limit

    def allocate(self, nbytes: int) -> HostMemory:
        # A reset unmaps the cached blocks, and reusing one makes no driver call that would notice.
        self._context.check()
        return HostMemory(self._cache.lists.allocate_idle(max(nbytes, 1)), nbytes, self._context)

    def set_limit(self, limit: int | None) -> None:
        self._cache.limit = limit
        if self.nbytes > self._cache.lists.limit:
            self.trim()

    def trim(self) -> None:
        with reclaiming:
            self._reclaimers.run(Stage.PINNED_TRIM)
            self._cache.release_cached()
            self._cache.lists.forget_demand()

    def _collect_and_trim(self) -> None:
        gc.collect()
        self.trim()

    def _refill(self, nbytes: int) -> Allocation:
        self._cache.raise_if_context_lost()
        size = self._cache.lists.block_size(nbytes)
        self._cache.release_surplus(size)
        if allocation := self._cache.reserve(size):
            return allocation
        if allocation := retry(lambda: self._cache.reserve(size), self.trim, self._collect_and_trim):
            return allocation
        held = f"{format_size(self._cache.live)} in use"
        if self.has_room(nbytes):
            raise OutOfMemoryError(f"{format_size(nbytes)} of host memory could not be pinned ({held})")
        raise OutOfMemoryError(
            f"{format_size(nbytes)} of pinned memory would pass the {format_size(self._cache.lists.limit)} limit "
            f"({held}). Raise pinned_limit or free pinned arrays."
        )
