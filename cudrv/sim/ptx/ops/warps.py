"""Barriers, and the shuffles, votes and reductions of a warp."""

from collections.abc import Callable

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.memory import POISON
from cudrv.sim.ptx.code import Meeting, Party, Reader, Step, Writer
from cudrv.sim.ptx.operands import Site, decodes
from cudrv.sim.ptx.ops.atomics import COMBINING
from cudrv.sim.ptx.threads import WARP
from cudrv.sim.ptx.types import PRED, U32
from cudrv.sim.status import Status

Compute = Callable[..., list[Array]]


def _reduced(operation: np.ufunc, team: Array, values: Array) -> Array:
    """For each thread, the reduction of `values` over its team."""
    order = np.argsort(team, kind="stable")
    first = np.append(True, team[order][1:] != team[order][:-1])
    totals = operation.reduceat(values[order], np.flatnonzero(first), dtype=values.dtype)
    result = np.empty_like(values)
    result[order] = totals[np.cumsum(first) - 1]
    return result


def _lane_bits(lanes: Array) -> Array:
    bits: Array = (1 << lanes % WARP).astype(np.uint32)
    return bits


def _warp_meeting(site: Site, compute: Compute, inputs: list[Reader], outputs: list[Writer]) -> Meeting:
    site.need("sync")
    return Meeting(site.instruction.opcode, site.reader(site.operands[-1], U32), compute, inputs, outputs)


@decodes("bar", "barrier")
def _barrier(site: Site) -> Meeting:
    if site.take("warp"):

        def meet_in_warp(party: Party) -> list[Array]:
            party.batch.races.warps_met(party.lanes)
            return []

        return _warp_meeting(site, meet_in_warp, [], [])
    site.take("cta")
    site.take("aligned")
    reduction = site.need("popc", "and", "or") if site.need("sync", "red") == "red" else None
    number, *count = site.operands[1:-1] if reduction else site.operands
    if count:
        raise site.refuse("a barrier for part of a block")
    operation = np.add if reduction == "popc" else COMBINING.get(reduction or "")

    def meet(party: Party, numbers: Array, *votes: Array) -> list[Array]:
        if numbers.any() and (apart := numbers != _reduced(np.minimum, party.team, numbers)).any():
            what = f"waits at barrier {numbers[apart.argmax()]} for threads that wait elsewhere"
            raise party.batch.fault(Status.LAUNCH_TIMEOUT, party.lanes[apart.argmax()], what)
        party.batch.races.blocks_met(party.lanes)
        return [_reduced(operation, party.team, votes[0].astype(np.uint32))] if operation else []

    if reduction is None:
        return Meeting("bar.sync", None, meet, [site.reader(number, U32)])
    inputs = [site.reader(number, U32), site.reader(site.operands[-1], PRED)]
    return Meeting(f"bar.red.{reduction}", None, meet, inputs, [site.writer(site.operands[0], site.take_type())])


@decodes("shfl")
def _shuffle(site: Site) -> Meeting:
    mode, kind = site.need("up", "down", "bfly", "idx"), site.take_type("b32")

    def shuffle(party: Party, values: Array, amount: Array, control: Array) -> list[Array]:
        lane, amount, segment = party.lanes % WARP, amount & 31, control >> 8 & 31
        first = lane & segment
        bound = first | control & 31 & ~segment
        if mode == "idx":
            source = first | amount & ~segment
        else:
            source = lane - amount if mode == "up" else lane + amount if mode == "down" else lane ^ amount
        in_range = source >= bound if mode == "up" else source <= bound
        position = np.full(party.batch.size, -1)
        position[party.lanes] = np.arange(len(lane))
        partner = position[np.where(in_range, party.lanes - lane + source, party.lanes)]
        # What comes from a lane that takes no part is undefined.
        present = (partner >= 0) & (party.team[partner] == party.team)
        return [np.where(present, values[partner], POISON * 0x10001), in_range]

    inputs = [site.reader(text, kind) for text in site.operands[1:4]]
    outputs = [site.writer(name, of) for name, of in zip(site.operands[0].split("|"), (kind, PRED), strict=False)]
    return _warp_meeting(site, shuffle, inputs, outputs)


@decodes("vote")
def _vote(site: Site) -> Meeting:
    mode, kind = site.need("all", "any", "uni", "ballot"), site.take_type("pred", "b32")

    def vote(party: Party, votes: Array) -> list[Array]:
        ayes = _reduced(np.bitwise_or, party.team, _lane_bits(party.lanes) * votes)
        if mode in ("ballot", "any"):
            return [ayes]
        unanimous = _reduced(np.bitwise_and, party.team, votes)
        return [unanimous if mode == "all" else unanimous | (ayes == 0)]

    return _warp_meeting(site, vote, [site.reader(site.operands[1], PRED)], [site.writer(site.operands[0], kind)])


@decodes("match")
def _match(site: Site) -> Meeting:
    mode, kind = site.need("any", "all"), site.take_type("b32", "b64")

    def match(party: Party, values: Array) -> list[Array]:
        bits, rank = _lane_bits(party.lanes), np.unique(values, return_inverse=True)[1]
        alike = _reduced(np.bitwise_or, party.team * len(values) + rank, bits)
        if mode == "any":
            return [alike]
        unanimous = alike == _reduced(np.bitwise_or, party.team, bits)
        return [alike * unanimous, unanimous]

    outputs = [site.writer(name, of) for name, of in zip(site.operands[0].split("|"), (U32, PRED), strict=False)]
    return _warp_meeting(site, match, [site.reader(site.operands[1], kind)], outputs)


@decodes("redux")
def _reduce(site: Site) -> Meeting:
    operation, kind = COMBINING[site.need(*COMBINING)], site.take_type("u32", "s32", "b32")
    inputs, outputs = [site.reader(site.operands[1], kind)], [site.writer(site.operands[0], kind)]
    return _warp_meeting(site, lambda party, values: [_reduced(operation, party.team, values)], inputs, outputs)


@decodes("activemask")
def _active_mask(site: Site) -> Step:
    write = site.writer(site.operands[0], site.take_type("b32"))
    return lambda group: write(group, _reduced(np.bitwise_or, group.lanes // WARP, _lane_bits(group.lanes)))
