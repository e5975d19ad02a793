"""Pitched copies, in two and three dimensions."""

from typing import NamedTuple

import numpy as np

from cudrv.sim import specification
from cudrv.sim.abi import Pointer, load, serves
from cudrv.sim.api.copies import End, find_end, move, run_copy
from cudrv.sim.footprint import Array, Footprint
from cudrv.sim.machine import Operation, Thread
from cudrv.sim.ordering import Use
from cudrv.sim.status import NotModelledError, require
from cudrv.sim.textures import CudaArray

# By CUmemorytype, as `find_end` names them.
_SIDES = {1: "H", 2: "D", 4: ""}
_DEVICE, _ARRAY = 2, 3


class _Side(NamedTuple):
    x: int
    y: int
    z: int
    memory_type: int
    host: int
    device: int
    pitch: int
    height: int

    def rows(self, thread: Thread, extents: tuple[int, ...], use: Use) -> tuple[End, Array]:
        """The end at the first byte, and each row's offset from it."""
        width, height, depth = extents
        if self.memory_type == _ARRAY:
            raise NotModelledError("CUDA arrays")
        require(self.memory_type in _SIDES)
        require(
            self.x + width <= self.pitch <= specification.ATTRIBUTES["MAX_PITCH"], reason="a pitch cannot hold a row"
        )
        require(depth == 1 or self.y + height <= self.height, reason="a height cannot hold a layer")
        side, layer = _SIDES[self.memory_type], self.pitch * self.height
        start = (self.host if side == "H" else self.device) + self.x + self.y * self.pitch + self.z * layer
        offsets = (np.arange(depth)[:, None] * layer + np.arange(height) * self.pitch).ravel()
        return find_end(thread, start, int(offsets[-1]) + width, use, side), offsets


def _copy(thread: Thread, handle: int, source_side: _Side, target_side: _Side, extents: tuple[int, ...]) -> None:
    stream, width = thread.work_stream(handle), extents[0]
    if not all(extents):
        return
    source, read = source_side.rows(thread, extents, Use.READ)
    target, written = target_side.rows(thread, extents, Use.WRITE)

    def work(operation: Operation) -> None:
        for to, of in zip(written.tolist(), read.tolist(), strict=True):
            move(
                operation,
                target._replace(address=target.address + to),
                source._replace(address=source.address + of),
                width,
            )
        # One footprint for each end, rather than one for each row.
        operation.touched = [
            (end.allocation, use, Footprint.of(offsets + (end.address - end.allocation.base), width))
            for end, use, offsets in ((source, Use.READ, read), (target, Use.WRITE, written))
            if end.allocation is not None
        ]
        if target.allocation is source.allocation is not None:
            (_, _, first), (_, _, second) = operation.touched
            if first.first_shared_byte(second) is not None:
                thread.machine.report(
                    f"race in {target.allocation}: the source and the target of {thread.call} overlap"
                )

    run_copy(thread, stream, target, source, work)


@serves("cuMemcpy2DAsync")
def _copy_2d(thread: Thread, description: Pointer, handle: Pointer) -> None:
    fields = load("QQiQQ8xQ" * 2 + "QQ", description)
    source, target = (
        _Side(x, y, 0, kind, host, device, pitch, 0) for x, y, kind, host, device, pitch in (fields[:6], fields[6:12])
    )
    _copy(thread, handle, source, target, (*fields[12:], 1))


@serves("cuMemcpy3DAsync")
def _copy_3d(thread: Thread, description: Pointer, handle: Pointer) -> None:
    fields = load("QQQ8xiQQQ8xQQ" * 2 + "QQQ", description)
    _copy(thread, handle, _side_3d(thread, *fields[:9]), _side_3d(thread, *fields[9:18]), fields[18:])


def _side_3d(
    thread: Thread, x: int, y: int, z: int, kind: int, host: int, device: int, array: int, *pitches: int
) -> _Side:
    if kind != _ARRAY:
        return _Side(x, y, z, kind, host, device, *pitches)
    texels = thread.machine.lookup(array, CudaArray).texels
    return _Side(x, y, z, _DEVICE, 0, texels.address, texels.strides[1], texels.shape[1])
