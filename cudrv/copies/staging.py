"""The threads and buffers of staged copies."""

import contextlib
import math
import os
from pathlib import Path

from cudrv.copies._staging import LANE_BYTES, MAX_LANES, Lane, StagerCore
from cudrv.errors import OutOfMemoryError
from cudrv.memory.pinned import PinnedPool
from cudrv.memory.reclaimers import Reclaimers, Stage, reclaiming
from cudrv.streams._selection import ContextCore

# More threads than this do not make a copy faster: the bus is full.
_DEFAULT_THREADS = 12


def usable_cpus(root: Path = Path("/sys/fs/cgroup")) -> int:
    """Count the CPUs that the process may run on, or return its container's quota if that is less."""
    cpus = len(os.sched_getaffinity(0))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        # With no quota, the file is missing or says "max" or -1.
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in (root / file).read_text().split())
            if quota > 0:
                return min(cpus, math.ceil(quota / period))
    return cpus


class Stager(StagerCore):
    """Allocates staging lanes from the pinned pool when a copy first needs them, and frees them when it is trimmed."""

    def __init__(self, context: ContextCore, pinned: PinnedPool, reclaimers: Reclaimers) -> None:
        self._context = context
        self._pinned, self._pinned_lists = pinned, pinned._cache.lists
        reclaimers.add(Stage.PINNED_TRIM, self._drop_lanes)
        reclaimers.add(Stage.CLOSE, self._drop_lanes)

    def set_threads(self, count: int | None) -> None:
        self._threads = min(count or min(usable_cpus(), _DEFAULT_THREADS), MAX_LANES)
        self._lanes = self._lanes[: self._threads]

    def _drop_lanes(self) -> None:
        self._lanes = ()

    def _provide(self, count: int) -> None:
        if not self._pinned.has_room(LANE_BYTES):
            return
        # With fewer lanes, or none, the copy is only slower.
        with reclaiming, contextlib.suppress(OutOfMemoryError):
            if self._timeline is None:
                self._timeline = self._context._release_queue.new_timeline()
            lanes = list(self._lanes)
            try:
                while len(lanes) < count and self._pinned.has_room(LANE_BYTES):
                    memory = self._pinned.allocate(LANE_BYTES)
                    lanes.append(
                        Lane(memory, self._context._release_queue.new_event(), self._context._release_queue.new_event())
                    )
            finally:
                self._lanes = tuple(lanes)
