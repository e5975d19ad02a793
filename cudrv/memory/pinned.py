"""The pool of page-locked host memory."""

import gc
from collections.abc import Callable

from cudrv._hot.array import HostMemory
from cudrv._hot.block import Block
from cudrv._hot.native import refuse_if_reset
from cudrv.driver.gate import Gate
from cudrv.errors import OutOfMemoryError
from cudrv.memory.lock import reclaiming
from cudrv.memory.sources import PinnedSource
from cudrv.memory.stock import Stock
from cudrv.sizes import format_size


class PinnedPool:
    """One context's pinned memory. A block is handed out again only once it is idle, since the host writes at once."""

    def __init__(self, gate: Gate) -> None:
        self._context = gate.context
        self._stock = Stock(gate, PinnedSource(), self._refill)
        self.before_trim: list[Callable[[], None]] = []

    @property
    def nbytes(self) -> int:
        return self._stock.lists.reserved

    def has_room(self, nbytes: int) -> bool:
        """Whether the limit leaves `nbytes` beside what is in use."""
        return self._stock.live + self._stock.lists.block_size(nbytes) <= self._stock.lists.limit

    def allocate(self, nbytes: int) -> HostMemory:
        # A cached block needs no driver call, and would by then be unmapped.
        refuse_if_reset(self._context)
        return HostMemory(self._stock.lists.allocate_idle(max(nbytes, 1)), nbytes)

    def set_limit(self, limit: int | None) -> None:
        self._stock.limit = limit
        if self.nbytes > self._stock.lists.limit:
            self.trim()

    def trim(self) -> None:
        with reclaiming:
            for release in self.before_trim:
                release()
            self._stock.release_cached()
            self._stock.lists.forget_demand()

    def _refill(self, nbytes: int) -> Block:
        self._stock.clear_suspicion()
        size = self._stock.lists.block_size(nbytes)
        self._stock.release_surplus(size)
        if block := self._stock.reserve(size):
            return block
        with reclaiming:
            self.trim()
            if block := self._stock.reserve(size):
                return block
            gc.collect()
            self.trim()
            if block := self._stock.reserve(size):
                return block
        held = f"{format_size(self._stock.live)} in use"
        if self.has_room(nbytes):
            raise OutOfMemoryError(f"{format_size(nbytes)} of host memory could not be pinned ({held})")
        raise OutOfMemoryError(
            f"{format_size(nbytes)} of pinned memory would pass the {format_size(self._stock.lists.limit)} limit "
            f"({held}). Raise pinned_limit or free pinned arrays."
        )
