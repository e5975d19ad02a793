"""PTX's special registers, such as %tid.x."""

import math
from collections.abc import Callable

from cudrv.sim.footprint import Array
from cudrv.sim.ptx.threads import SHARED_START, WARP, Dim3, Group
from cudrv.sim.specification import MULTIPROCESSORS

Special = Callable[[Group], Array | int]

# The address of the shared memory that cooperative groups use for tiles of several warps.
SCRATCH_REGISTER = "%reserved_smem_offset_1"


def _thread(group: Group) -> Array:
    lanes, count = group.lanes, group.batch.block_lanes
    return lanes & (count - 1) if count & (count - 1) == 0 else lanes % count


def _block(group: Group) -> Array | int:
    batch = group.batch
    return batch.first_block if batch.blocks == 1 else batch.first_block + group.lanes // batch.block_lanes


def _coordinate(index: Array | int, extent: Dim3, axis: int) -> Array | int:
    if extent[axis] == 1:
        return 0
    below = math.prod(extent[:axis])
    index = index if below == 1 else index // below
    return index if math.prod(extent[axis + 1 :]) == 1 else index % extent[axis]


def _dimensions(axis: int) -> dict[str, Special]:
    letter = "xyz"[axis]
    return {
        f"%tid.{letter}": lambda group: _coordinate(_thread(group), group.batch.launch.block, axis),
        f"%ctaid.{letter}": lambda group: _coordinate(_block(group), group.batch.launch.grid, axis),
        f"%ntid.{letter}": lambda group: group.batch.launch.block[axis],
        f"%nctaid.{letter}": lambda group: group.batch.launch.grid[axis],
    }


def _lane_bit(group: Group) -> Array:
    bit: Array = 1 << (group.lanes & (WARP - 1))
    return bit


def _time(group: Group) -> int:
    return group.batch.pass_time(32)


SPECIAL_REGISTERS: dict[str, Special] = {
    **_dimensions(0),
    **_dimensions(1),
    **_dimensions(2),
    "%laneid": lambda group: group.lanes & (WARP - 1),
    "%warpid": lambda group: _thread(group) // WARP,
    "%nwarpid": lambda group: 64,
    "%smid": lambda group: _block(group) % MULTIPROCESSORS,
    "%nsmid": lambda group: MULTIPROCESSORS,
    "%lanemask_eq": _lane_bit,
    "%lanemask_lt": lambda group: _lane_bit(group) - 1,
    "%lanemask_le": lambda group: 2 * _lane_bit(group) - 1,
    "%lanemask_ge": lambda group: -_lane_bit(group),
    "%lanemask_gt": lambda group: -2 * _lane_bit(group),
    "%dynamic_smem_size": lambda group: group.batch.launch.dynamic_shared_bytes,
    "%total_smem_size": lambda group: group.batch.launch.shared_bytes,
    SCRATCH_REGISTER: lambda group: SHARED_START,
    "%envreg1": lambda group: group.batch.launch.grid_workspace >> 32,
    "%envreg2": lambda group: group.batch.launch.grid_workspace,
    # The simulated clock ticks once a nanosecond.
    "%clock": _time,
    "%clock64": _time,
    "%globaltimer": _time,
    "%globaltimer_lo": _time,
    "%globaltimer_hi": lambda group: _time(group) >> 32,
}
