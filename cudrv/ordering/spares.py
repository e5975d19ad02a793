"""The memory that one capture's dropped arrays leave for its later ones."""

from collections.abc import Callable
from typing import Any

_SMALLEST_BLOCK = 512


class Spares:
    """The spare allocations of a capture, or of the body of one of its conditions.

    A body has its own, since the next round of a loop may still need an outer array that was dropped in it.
    """

    def __init__(self, unreplayed: list[Callable[[], object]]) -> None:
        self.allocations: list[Any] | None = []
        """A finalizer appends to it. It is None once the capture or the body has ended."""
        self.unreplayed = unreplayed
        """Has a weak reference to the graph, from the end of its capture to its first replay."""

    def take(self, nbytes: int) -> Any:
        """Take the smallest allocation of between `nbytes` and twice that, or return None."""
        spare, largest = self.allocations or [], max(2 * nbytes, _SMALLEST_BLOCK)
        for allocation in sorted(spare.copy(), key=lambda each: each.block.size):
            if nbytes <= allocation.block.size <= largest:
                try:
                    spare.remove(allocation)
                except ValueError:
                    # Another thread has taken it.
                    continue
                return allocation
        return None

    def awaits_replay(self) -> bool:
        return any(reference() is not None for reference in self.unreplayed)
