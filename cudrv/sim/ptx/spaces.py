"""A kernel's loads and stores: where an address leads, whether it may be used, and the record of its use."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cudrv.sim.footprint import Array, Footprint
from cudrv.sim.ordering import Use
from cudrv.sim.ptx.threads import SHARED_START, Batch, Group
from cudrv.sim.status import Status

# The top byte of a generic address names its space. "kernel" is that of a kernel's parameters.
WINDOW_SHIFT = 56
WINDOWS = {"global": 0, "const": 0, "shared": 1 << 56, "local": 2 << 56, "kernel": 3 << 56, "code": 4 << 56}
IN_WINDOW = (1 << WINDOW_SHIFT) - 1

_SPACE_OF_WINDOW = {1: "shared", 2: "local", 3: "kernel"}


class Region(NamedTuple):
    """The accesses of an instruction that fall in one buffer."""

    space: str
    data: Array
    offsets: Array
    chosen: Array | None
    """The positions of their threads in the group; None for all."""

    def pick(self, values: Array) -> Array:
        return values if self.chosen is None or len(values) == 1 else values[self.chosen]


class _Request(NamedTuple):
    batch: Batch
    lanes: Array
    size: int
    use: Use

    def fault(self, position: int, what: str, status: Status = Status.ILLEGAL_ADDRESS) -> Exception:
        return self.batch.fault(status, self.lanes[position], f"{self.use.value} {self.size} bytes {what}")


def locate(group: Group, space: str, addresses: Array, size: int, use: Use) -> list[Region]:
    """Check accesses of `size` bytes at `addresses`, which hold one element for each thread or one for all."""
    request = _Request(group.batch, group.lanes, size, use)
    if size > 1 and int(np.bitwise_or.reduce(addresses)) & (size - 1):
        position = int((addresses & (size - 1) != 0).argmax())
        where = f"at {int(addresses[position]) % (1 << 64):#x}, which is misaligned"
        raise request.fault(position, where, Status.MISALIGNED_ADDRESS)
    if space != "generic":
        return _locate(request, space, addresses, None)
    windows = addresses >> WINDOW_SHIFT
    uniform = len(windows) == 1 or windows.min() == windows.max()
    regions = []
    for window in [int(windows[0])] if uniform else np.unique(windows).tolist():
        space = _SPACE_OF_WINDOW.get(window, "global")
        within = addresses if space == "global" else addresses & IN_WINDOW
        if uniform:
            return _locate(request, space, within, None)
        chosen = np.flatnonzero(windows == window)
        regions += _locate(request._replace(lanes=group.lanes[chosen]), space, within[chosen], chosen)
    return regions


def _locate(request: _Request, space: str, addresses: Array, chosen: Array | None) -> list[Region]:
    batch = request.batch
    if space in ("global", "const"):
        return _locate_global(request, addresses, chosen)
    if space == "shared":
        _check_bounds(request, "shared memory", addresses - SHARED_START, batch.launch.shared_bytes)
        offsets = request.lanes // batch.block_lanes * batch.shared_stride + (addresses - SHARED_START)
        return [Region(space, batch.shared, offsets, chosen)]
    if space == "local":
        stride = batch.local.shape[1]
        _check_bounds(request, "local memory", addresses, stride)
        return [Region(space, batch.local.reshape(-1), request.lanes * stride + addresses, chosen)]
    if request.use is not Use.READ:
        raise request.fault(0, "among the kernel's parameters, which are read-only")
    _check_bounds(request, "the kernel's parameters", addresses, len(batch.launch.parameters))
    return [Region(space, batch.launch.parameters, addresses, chosen)]


def _check_bounds(request: _Request, what: str, offsets: Array, limit: int) -> None:
    # Seen as unsigned, a negative offset is too large.
    if int(offsets.view(np.uint64).max()) + request.size > limit:
        position = int(((offsets < 0) | (offsets > limit - request.size)).argmax())
        raise request.fault(position, f"out of bounds, at offset {offsets[position]} of the {limit} bytes of {what}")


def _locate_global(request: _Request, addresses: Array, chosen: Array | None) -> list[Region]:
    launch, size = request.batch.launch, request.size
    regions: list[Region] = []
    while True:
        low, high = (int(addresses[0]),) * 2 if len(addresses) == 1 else (int(addresses.min()), int(addresses.max()))
        allocation = launch.memory.find(low)
        if allocation is None or low + size > allocation.base + allocation.size:
            raise request.fault(int(addresses.argmin()), f"at {low % (1 << 64):#x}, {launch.memory.describe(low)}")
        if not launch.reaches(allocation):
            raise request.fault(int(addresses.argmin()), f"in {allocation}, which is on device {allocation.device}")
        last = allocation.base + allocation.size - size
        inside = None if high <= last else addresses <= last
        offsets = (addresses if inside is None else addresses[inside]) - allocation.base
        start, end = low - allocation.base, (high - allocation.base if inside is None else int(offsets.max())) + size
        allocation.touch(start, end)
        key = (allocation, request.use)
        if key not in launch.footprints:
            launch.footprints[key] = Footprint(start, end, solid=False)
        launch.footprints[key].add(offsets, size, start, end)
        if inside is None:
            return [*regions, Region("global", allocation.data, offsets, chosen)]
        chosen = np.arange(len(addresses)) if chosen is None else chosen
        regions.append(Region("global", allocation.data, offsets, chosen[inside]))
        addresses, chosen, request = addresses[~inside], chosen[~inside], request._replace(lanes=request.lanes[~inside])


def load(group: Group, space: str, addresses: Array, size: int, count: int, *, atomic: bool = False) -> list[Array]:
    """`count` consecutive values of `size` bytes from each address, as unsigned integers."""
    regions = locate(group, space, addresses, size * count, Use.READ)
    parts = []
    for region in regions:
        if region.space == "shared" and not group.batch.launch.shared_race_found:
            race = group.batch.races.read(region.pick(group.lanes), region.offsets, size * count, atomic=atomic)
            _report_race(group, region, race, "reads", "wrote")
        cells, index = elements(region, size)
        parts.append([cells[k:].take(index) for k in range(count)])
    return [join(group, regions, [part[k] for part in parts]) for k in range(count)]


def store(group: Group, space: str, addresses: Array, values: list[Array], *, atomic: bool = False) -> None:
    size = values[0].itemsize
    for region in locate(group, space, group.spread(addresses), size * len(values), Use.WRITE):
        cells, index = elements(region, size)
        picked = [region.pick(value.view(cells.dtype)) for value in values]
        watched = region.space == "shared" and not group.batch.launch.shared_race_found
        if watched:
            watch_write(group, region, size * len(values), atomic=atomic, changes=_differs(cells, index, picked))
        for k, value in enumerate(picked):
            cells[k:][index] = value
        if watched and not atomic and (lost := _differs(cells, index, picked)).any():
            position = int(lost.argmax())
            winner = group.batch.races.last_writer(region.offsets[position])
            _report_race(group, region, (position, winner), "writes", "also writes")


def watch_write(group: Group, region: Region, size: int, *, atomic: bool, changes: Array | None = None) -> None:
    race = group.batch.races.write(region.pick(group.lanes), region.offsets, size, atomic=atomic, changes=changes)
    _report_race(group, region, race, "writes", "used")


def elements(region: Region, size: int) -> tuple[Array, Array]:
    """The region's buffer as integers of `size` bytes, and the index of each access in it."""
    whole = len(region.data) - len(region.data) % size
    return region.data[:whole].view(f"u{size}"), region.offsets >> (size.bit_length() - 1)


def join(group: Group, regions: list[Region], parts: list[Array]) -> Array:
    if regions[0].chosen is None:
        return parts[0]
    whole = np.empty(len(group.lanes), parts[0].dtype)
    for region, part in zip(regions, parts, strict=True):
        whole[region.chosen] = part
    return whole


def _differs(cells: Array, index: Array, values: list[Array]) -> Array:
    differs: Array = np.logical_or.reduce([cells[k:].take(index) != value for k, value in enumerate(values)])
    return differs


def _report_race(group: Group, region: Region, race: tuple[int, int] | None, verb: str, other_verb: str) -> None:
    batch = group.batch
    if race is None or batch.launch.shared_race_found:
        return
    position, other = race
    batch.launch.shared_race_found = True
    batch.launch.report(
        f"race at byte {region.offsets[position] % batch.shared_stride} of shared memory: "
        f"{batch.name(region.pick(group.lanes)[position])} {verb} what thread {batch.position(other)[1]} {other_verb}, "
        "with no __syncthreads() or __syncwarp() between them"
    )
