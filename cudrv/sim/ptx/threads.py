"""The state of running threads: a launch, the batch of its blocks in progress, and the groups that move together."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from cudrv.sim.footprint import Array, Footprint
from cudrv.sim.memory import AddressSpace, Allocation, poisoned, round_up
from cudrv.sim.ordering import Use
from cudrv.sim.ptx.shared_races import SharedRaces
from cudrv.sim.ptx.syntax import Function, Register, Variable
from cudrv.sim.status import FaultError, Status

if TYPE_CHECKING:
    from cudrv.sim.ptx.code import Code

Dim3 = tuple[int, int, int]

WARP = 32
# As on hardware, the first kibibyte of shared memory is the system's, so a null pointer faults.
SHARED_START = 1024
LOCAL_LIMIT = 512 * 1024


@dataclass
class Launch:
    grid: Dim3
    block: Dim3
    parameters: Array
    shared_bytes: int
    dynamic_shared_bytes: int
    addresses: dict[Variable | Function, int]
    memory: AddressSpace
    device: int
    reaches: Callable[[Allocation], bool]
    start_ns: int
    step_limit: int
    report: Callable[[str], None]
    handles: dict[int, object]
    grid_workspace: int = 0
    """The address that cooperative groups use for a grid-wide barrier; zero unless the launch is cooperative."""
    duration_ns: int = 0
    shared_race_found: bool = False
    footprints: dict[tuple[Allocation, Use], Footprint] = field(default_factory=dict)


class Batch:
    """Consecutive blocks that run together. A thread's lane is its index here, with blocks padded to whole warps."""

    def __init__(self, launch: Launch, first_block: int, blocks: int) -> None:
        self.launch, self.first_block, self.blocks = launch, first_block, blocks
        threads = math.prod(launch.block)
        self.block_lanes = round_up(threads, WARP)
        self.size = blocks * self.block_lanes
        self.alive = np.tile(np.arange(self.block_lanes) < threads, blocks)
        self.shared_stride = round_up(launch.shared_bytes, 16)
        self.shared = poisoned(blocks * self.shared_stride)
        self.races = SharedRaces(len(self.shared), blocks, self.block_lanes)
        self.local = np.empty((self.size, 0), np.uint8)
        self.elapsed_ns = 0
        self.polled = False
        """Set by instructions that could be waiting for another thread."""

    def reserve_local(self, nbytes: int) -> int:
        """Give every thread more local memory, and return its address."""
        start = self.local.shape[1]
        if nbytes:
            extra = poisoned(self.size * round_up(nbytes, 16)).reshape(self.size, -1)
            self.local = np.concatenate([self.local, extra], axis=1)
        return start

    def pass_time(self, nanoseconds: int) -> int:
        """Advance the kernel's clock. Steps grow with the time spent, so a long wait takes few turns of its loop."""
        self.elapsed_ns += max(nanoseconds, min(self.elapsed_ns // 16, 50_000_000))
        self.launch.duration_ns = max(self.launch.duration_ns, self.elapsed_ns)
        self.polled = True
        return self.launch.start_ns + self.elapsed_ns

    def position(self, lane: int) -> tuple[Dim3, Dim3]:
        block, thread = divmod(int(lane), self.block_lanes)
        return _coordinates(self.first_block + block, self.launch.grid), _coordinates(thread, self.launch.block)

    def name(self, lane: int) -> str:
        block, thread = self.position(lane)
        return f"block {block}, thread {thread}"

    def fault(self, status: Status, lane: int, what: str) -> FaultError:
        return FaultError(status, f"{self.name(lane)} {what}")


def _coordinates(index: int, extent: Dim3) -> Dim3:
    return index % extent[0], index // extent[0] % extent[1], index // (extent[0] * extent[1])


class Frame:
    """The registers and local memory of one function at one depth of calls, for all threads."""

    def __init__(self, batch: Batch, code: Code, depth: int, serial: int) -> None:
        self.batch, self.code, self.depth = batch, code, depth
        self.rank = (-depth, serial)
        self.local_base = batch.reserve_local(code.function.body.frame_bytes)
        self.registers: dict[Register, Array] = {}
        self.private: set[Register] = set()
        """Registers whose arrays are shared with nothing, and so may be changed in place."""


class Group(dict[Register, Array]):
    """Threads at the same instruction. It maps registers to their values, one per thread or one for all.

    Values are fetched from the frame on first use, and go back only when the group splits or merges.
    """

    __slots__ = ("_fetched", "batch", "frame", "index", "lanes")

    def __init__(self, frame: Frame, lanes: Array, index: int) -> None:
        self.frame, self.batch, self.lanes, self.index = frame, frame.batch, lanes, index
        self._fetched: dict[Register, Array] = {}

    def __missing__(self, register: Register) -> Array:
        value = self.frame.registers.get(register)
        if value is None:
            value = poisoned(8)[: register.type.size].view(f"u{register.type.size}")
            value = value != 0 if register.type.name == "pred" else value
        elif len(value) > 1 and len(self.lanes) < self.batch.size:
            value = value[self.lanes]
        self[register] = self._fetched[register] = value
        return value

    def save(self) -> None:
        frame, size = self.frame, self.batch.size
        changed = [(r, value) for r, value in self.items() if r.kept and value is not self._fetched.get(r)]
        if len(self.lanes) == size:
            frame.registers.update(changed)
            frame.private.clear()
        else:
            for register, value in changed:
                if register not in frame.private:
                    old = frame.registers.get(register)
                    frame.registers[register] = np.empty(size, value.dtype)
                    frame.registers[register][:] = 0 if old is None else old.view(value.dtype)
                    frame.private.add(register)
                frame.registers[register].view(value.dtype)[self.lanes] = value
        self.clear()
        self._fetched.clear()

    def subset(self, chosen: Array, index: int) -> Group:
        """Some of the threads, at block `index`. The group must have been saved."""
        return Group(self.frame, self.lanes[chosen], index)

    def spread(self, value: Array) -> Array:
        """One element for each thread."""
        return value if len(value) == len(self.lanes) else value.repeat(len(self.lanes))
