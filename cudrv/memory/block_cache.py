"""Moving blocks between a source and the free lists, with the counts kept right whatever fails."""

import sys
from collections.abc import Callable, Iterable

from cudrv.bindings import driver
from cudrv.memory._block import Block
from cudrv.memory._free_lists import Allocation, FreeLists
from cudrv.memory.sources import BlockSource, PinnedSource, PlainSource
from cudrv.ordering.release_queue import ReleaseQueue


class BlockCache:
    """The free lists of one source's blocks. `refill` is passed to `FreeLists`."""

    def __init__(self, release_queue: ReleaseQueue, source: BlockSource, refill: Callable[[int], Allocation]) -> None:
        self.source = source
        self.lists = FreeLists(refill)
        self._release_queue = release_queue

    @property
    def limit(self) -> int | None:
        return None if self.lists.limit == sys.maxsize else self.lists.limit

    @limit.setter
    def limit(self, nbytes: int | None) -> None:
        self.lists.limit = sys.maxsize if nbytes is None else nbytes

    @property
    def live(self) -> int:
        reserved, cached, _ = self.lists.counts()
        return reserved - cached

    def raise_if_context_lost(self) -> None:
        """Raise if the context is unusable. The driver is asked only after a fault or a fork."""
        if self.lists.context_may_be_lost:
            with self._release_queue.relaxed_capture():
                driver.check_context()
            self.lists.context_may_be_lost = False

    def reserve(self, size: int) -> Allocation | None:
        """Take a new block from the source. Return None if the limit or the source has no room."""
        try:
            with self._release_queue.relaxed_capture():
                # The source can change until the size has been claimed.
                return self.lists.reserve(size, self._release_queue.context, lambda block: self.source.allocate(block))
        except MemoryError:
            return None

    def release(self, blocks: Iterable[Block]) -> None:
        """Return those of `blocks` that are still cached to the source, after waiting for their last work."""
        if blocks := list(blocks):
            if isinstance(self.source, PlainSource | PinnedSource):
                self._release_queue.prepare_to_stall()
            with self._release_queue.relaxed_capture():
                for block in blocks:
                    self.lists.evict(block, self.source.free)

    def release_cached(self) -> None:
        self.release(self.lists.cached_blocks())

    def release_surplus(self, size: int) -> None:
        """Release the idle blocks that would put the cache over its bound once `size` more bytes are reserved."""
        self.release(block for block in self.lists.surplus(size) if block.is_idle())
