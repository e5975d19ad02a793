"""The exact set of bytes that an operation touched in one allocation."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Runs = tuple[Array, Array]  # starts and ends of sorted, disjoint byte ranges

_SMALL = 2048


class Footprint:
    """Offsets are kept as they come and merged into runs only when they grow large or a comparison needs them."""

    __slots__ = ("_loose", "_loose_count", "_runs", "end", "start")

    def __init__(self, start: int, end: int, *, solid: bool = True) -> None:
        self.start, self.end = start, end
        self._runs: Runs | None = (np.array([start]), np.array([end])) if solid else None
        self._loose: list[tuple[Array, int]] = []
        self._loose_count = 0

    @classmethod
    def of(cls, offsets: Array, size: int) -> Footprint:
        """`size` bytes at each of `offsets`."""
        start, end = int(offsets.min()), int(offsets.max()) + size
        footprint = cls(start, end, solid=False)
        footprint.add(offsets, size, start, end)
        return footprint

    def add(self, offsets: Array, size: int, start: int, end: int) -> None:
        """Add `size` bytes at each of `offsets`, all of which lie between `start` and `end`."""
        self.start, self.end = min(self.start, start), max(self.end, end)
        self._loose.append((offsets, size))
        self._loose_count += len(offsets) + 16
        # Waiting until the loose part outgrows the merged one keeps scattered access from costing quadratic time.
        if self._loose_count > _SMALL + (0 if self._runs is None else len(self._runs[0])):
            self.runs()

    def runs(self) -> Runs:
        if self._loose:
            parts = [_runs_of(offsets, size) for offsets, size in self._loose]
            self._runs = _union(parts if self._runs is None else [self._runs, *parts])
            self._loose, self._loose_count = [], 0
        assert self._runs is not None
        return self._runs

    def first_shared_byte(self, other: Footprint) -> int | None:
        if self.end <= other.start or other.end <= self.start:
            return None
        (starts, ends), (other_starts, other_ends) = self.runs(), other.runs()
        following = np.searchsorted(other_ends, starts, side="right")
        candidates = np.append(other_starts, self.end)[following]
        hits = np.flatnonzero(candidates < ends)
        return int(max(starts[hits[0]], candidates[hits[0]])) if len(hits) else None


def _runs_of(offsets: Array, size: int) -> Runs:
    if len(offsets) > 64:
        gaps = offsets[1:] - offsets[:-1]
        if gaps.min() >= 0 and gaps.max() <= size:
            return offsets[:1], offsets[-1:] + size
    return offsets, offsets + size


def _union(parts: list[Runs]) -> Runs:
    # Starts and ends may be sorted apart: a gap lies wherever as many ranges have ended as have begun.
    starts = np.sort(np.concatenate([part[0] for part in parts]))
    ends = np.sort(np.concatenate([part[1] for part in parts]))
    gaps = starts[1:] > ends[:-1]
    return starts[np.append(True, gaps)], ends[np.append(gaps, True)]
