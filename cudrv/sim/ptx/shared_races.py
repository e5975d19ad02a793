"""Finds accesses to shared memory by two threads with no barrier between them."""

import numpy as np

from cudrv.sim.footprint import Array

_WRITER, _WRITTEN, _ATOMIC, _FIRST_READER, _LAST_READER, _READ = range(6)


class SharedRaces:
    """Remembers, for each cell of shared memory, its last write and the range of threads that have read it since.

    Time counts barriers. Two accesses are ordered if their block, or the warp of both, met in between.
    """

    def __init__(self, nbytes: int, blocks: int, block_lanes: int) -> None:
        self._block_lanes = block_lanes
        self._now = 1
        self._block_met = np.ones(blocks, np.int32)
        self._warp_met = np.ones(blocks * block_lanes // 32, np.int32)
        self._signalled = False
        self._cell_bytes = 4
        self._cells = np.zeros((6, nbytes // 4), np.int32)

    def blocks_met(self, lanes: Array) -> None:
        self._now += 1
        self._block_met[lanes // self._block_lanes] = self._now

    def warps_met(self, lanes: Array) -> None:
        self._now += 1
        self._warp_met[lanes >> 5] = self._now

    def acquired(self, lanes: Array) -> None:
        """After an atomic write, a fence may be part of a lock or a flag. It is given the benefit of the doubt."""
        if self._signalled:
            self.blocks_met(lanes)

    def read(self, lanes: Array, offsets: Array, size: int, *, atomic: bool) -> tuple[int, int] | None:
        """Note a read. If it races, return its position among `lanes`, and the lane that wrote."""
        lanes, cells, width = self._spread(lanes, offsets, size)
        met = self._block_met[lanes // self._block_lanes]
        racing = self._unordered_write(lanes, cells, met, atomic)
        if racing.any():
            return self._culprits(racing, width, self._cells[_WRITER][cells])
        if not atomic:
            first, last, read = self._cells[_FIRST_READER:]
            over = read[cells] < met
            if not over.all():
                over |= self._warp_ordered(lanes, first[cells], read[cells]) & (last[cells] >> 5 == lanes >> 5)
            first[cells[over]] = last[cells[over]] = lanes[over]
            np.minimum.at(first, cells, lanes)
            np.maximum.at(last, cells, lanes)
            read[cells] = self._now
        return None

    def write(
        self, lanes: Array, offsets: Array, size: int, *, atomic: bool, changes: Array | None
    ) -> tuple[int, int] | None:
        """Note a write. Threads may all store the same value, so only those that `changes` marks race with a write."""
        lanes, cells, width = self._spread(lanes, offsets, size)
        met = self._block_met[lanes // self._block_lanes]
        racing = self._unordered_write(lanes, cells, met, atomic)
        if changes is not None:
            racing &= changes.repeat(width)
        if racing.any():
            return self._culprits(racing, width, self._cells[_WRITER][cells])
        read = self._cells[_READ][cells]
        recent = read >= met
        if recent.any():
            for readers in (self._cells[_FIRST_READER][cells], self._cells[_LAST_READER][cells]):
                racing = recent & (readers != lanes) & ~self._warp_ordered(lanes, readers, read)
                if racing.any():
                    return self._culprits(racing, width, readers)
        self._cells[_WRITER][cells] = lanes
        self._cells[_WRITTEN][cells] = self._now
        self._cells[_ATOMIC][cells] = atomic
        self._signalled |= atomic
        return None

    def last_writer(self, offset: int) -> int:
        return int(self._cells[_WRITER][offset // self._cell_bytes])

    def _unordered_write(self, lanes: Array, cells: Array, met: Array, atomic: bool) -> Array:
        written = self._cells[_WRITTEN][cells]
        racing: Array = written >= met
        if racing.any():
            writers = self._cells[_WRITER][cells]
            racing &= (writers != lanes) & ~self._warp_ordered(lanes, writers, written)
            if atomic:
                racing &= self._cells[_ATOMIC][cells] == 0
        return racing

    def _warp_ordered(self, lanes: Array, others: Array, times: Array) -> Array:
        ordered: Array = (others >> 5 == lanes >> 5) & (times < self._warp_met[lanes >> 5])
        return ordered

    def _spread(self, lanes: Array, offsets: Array, size: int) -> tuple[Array, Array, int]:
        """One entry for each cell of each access, and how many cells an access has."""
        if size < self._cell_bytes:
            self._cells = self._cells.repeat(self._cell_bytes // size, axis=1)
            self._cell_bytes = size
        width = size // self._cell_bytes
        lanes, cells = lanes.astype(np.int32), offsets // self._cell_bytes
        if width > 1:
            lanes, cells = lanes.repeat(width), (cells[:, None] + np.arange(width)).ravel()
        return lanes, cells, width

    @staticmethod
    def _culprits(racing: Array, width: int, others: Array) -> tuple[int, int]:
        index = int(racing.argmax())
        return index // width, int(others[index])
