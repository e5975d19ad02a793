"""Moving blocks between a source and the free lists, with the counts kept right whatever fails."""

import sys
from collections.abc import Callable, Iterable

from cudrv._api import driver
from cudrv._hot.block import Block
from cudrv._hot.pool import FreeLists
from cudrv.driver.gate import Gate
from cudrv.memory.sources import Source


class Stock:
    """One source's blocks. `refill` is as for `FreeLists`."""

    def __init__(self, gate: Gate, source: Source, refill: Callable[[int], Block]) -> None:
        self.source = source
        self.lists = FreeLists(refill)
        self._gate = gate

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

    def clear_suspicion(self) -> None:
        """Raise if the lists are suspect and the context is indeed lost."""
        if self.lists.suspect:
            with self._gate.passage():
                driver.check_context()
            self.lists.suspect = False

    def reserve(self, size: int) -> Block | None:
        """A new block, or None where the limit or the source has no room."""
        if not self.lists.claim(size):
            return None
        block = None
        try:
            with self._gate.passage():
                block = Block(self.source.allocate(size), size)
        except BaseException as error:
            if block is None:
                self.lists.unclaim(size)
            else:
                self.lists.give(block)
            if not isinstance(error, MemoryError):
                raise
            return None
        self.lists.note_peak()
        return block

    def release(self, blocks: Iterable[Block]) -> None:
        """Give back those of `blocks` that are still cached. It waits for their last work."""
        if blocks := list(blocks):
            with self._gate.passage():
                for block in blocks:
                    self.lists.evict(block, lambda idle: self.source.free(idle.ptr, idle.size))

    def release_cached(self) -> None:
        self.release(self.lists.cached_blocks())

    def release_surplus(self, size: int) -> None:
        """Give back the idle blocks that `size` more bytes would make too many."""
        self.release(block for block in self.lists.surplus(size) if block.is_idle())
