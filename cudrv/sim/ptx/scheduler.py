"""Runs the threads of a batch.

The group that is furthest behind goes first, so that threads which a branch parted come together again. That alone
would let threads pass a barrier before those in a cold block at the function's end had reached it. So threads park at
meetings, and are released only when nothing else can run.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ptx.code import Branch, Call, Code, Meeting, Party, Return, Switch
from cudrv.sim.ptx.syntax import Function, Register, Variable
from cudrv.sim.ptx.threads import LOCAL_LIMIT, WARP, Batch, Frame, Group
from cudrv.sim.ptx.types import U32
from cudrv.sim.status import Status

_MAX_DEPTH = 256
# An instruction counts as one more step for each so many threads, which keeps the step limit a bound on time.
_LANES_PER_STEP = 512
_CALLER = Register(U32, kept=True)


class _Parked(NamedTuple):
    group: Group
    meeting: Meeting
    values: list[Array]
    """The member mask if there is one, then the inputs."""


class Scheduler:
    def __init__(self, batch: Batch, codes: dict[Function, Code]) -> None:
        self._batch, self._codes = batch, codes
        self._ready: dict[tuple[tuple[int, int], int], Group] = {}
        self._polling: list[Group] = []
        self._parked: dict[str, list[_Parked]] = {}
        self._frames: dict[tuple[Function, int], Frame] = {}
        self._callers: dict[tuple[Frame, int, Call], int] = {}
        self._steps = 0

    def run(self, kernel: Function) -> None:
        self._add(Group(self._frame(kernel, 0), np.flatnonzero(self._batch.alive), 0))
        while self._ready:
            self._advance(self._ready.pop(min(self._ready)))
            if not self._ready:
                self._resume_waiting()
        for kind, parked in self._parked.items():
            what = f"waits at `{kind}` for threads that wait elsewhere"
            raise self._batch.fault(Status.LAUNCH_TIMEOUT, parked[0].group.lanes[0], what)

    def _advance(self, group: Group) -> None:
        """Run one basic block."""
        block = group.frame.code.blocks[group.index]
        self._steps += (len(block.steps) + 2) * (1 + len(group.lanes) // _LANES_PER_STEP)
        if self._steps > self._batch.launch.step_limit:
            what = f"is still running after {self._batch.launch.step_limit} steps (see cudrv.sim.set_step_limit)"
            raise self._batch.fault(Status.LAUNCH_TIMEOUT, group.lanes[0], what)
        for step in block.steps:
            step(group)
        group.index += 1
        match block.transfer:
            case Branch() as branch:
                self._branch(group, branch)
            case None:
                self._add(group)
            case Return(ends_thread=True):
                self._batch.alive[group.lanes] = False
            case Return():
                self._return(group)
            case Meeting() as meeting:
                readers = [meeting.members, *meeting.inputs] if meeting.members else meeting.inputs
                values = [group.spread(read(group)) for read in readers]
                self._parked.setdefault(meeting.kind, []).append(_Parked(group, meeting, values))
            case Call() as call:
                self._call(group, call)
            case Switch() as switch:
                for choice, part in _split(group, switch.selector(group)):
                    if choice >= len(switch.targets):
                        raise self._batch.fault(Status.INVALID_PC, part.lanes[0], "jumps past the end of a jump table")
                    self._jump(part, part.frame.code.labels[switch.targets[choice]])

    def _add(self, group: Group) -> None:
        key = (group.frame.rank, group.index)
        other = self._ready.get(key)
        if other is not None:
            group.save()
            other.save()
            group = Group(group.frame, np.sort(np.concatenate([other.lanes, group.lanes]), kind="stable"), group.index)
        self._ready[key] = group

    def _branch(self, group: Group, branch: Branch) -> None:
        target = group.frame.code.labels[branch.target]
        if branch.condition is not None:
            taken = branch.condition(group)
            count = np.count_nonzero(taken)
            if count == 0:
                self._add(group)
                return
            if count < len(taken):
                group.save()
                self._add(group.subset(~taken, group.index))
                group = group.subset(taken, group.index)
        self._jump(group, target)

    def _jump(self, group: Group, target: int) -> None:
        backward, group.index = target < group.index, target
        if backward and self._batch.polled:
            # The loop may be waiting for a thread that is further ahead, which must get its turn.
            self._batch.polled = False
            self._polling.append(group)
        else:
            self._add(group)

    def _resume_waiting(self) -> None:
        for kind in list(self._parked):
            self._release(kind)
        polling, self._polling = self._polling, []
        for group in polling:
            self._add(group)

    def _release(self, kind: str) -> None:
        parked = self._parked.pop(kind)
        meeting = parked[0].meeting
        lanes = np.concatenate([entry.group.lanes for entry in parked])
        values = [np.concatenate(column) for column in zip(*(entry.values for entry in parked), strict=True)]
        team, expected = self._warp_teams(lanes, values.pop(0)) if meeting.members else self._block_teams(lanes)
        complete = np.bincount(team)[team] == expected
        if not complete.all():
            lanes, team, values = lanes[complete], team[complete], [value[complete] for value in values]
        outputs = meeting.compute(Party(self._batch, lanes, team), *values) if len(lanes) else ()
        seen = released = 0
        for group, own_meeting, own_values in parked:
            going = complete[seen : seen + len(group.lanes)]
            seen += len(going)
            count = int(np.count_nonzero(going))
            if count < len(going):
                group.save()
                staying = _Parked(group.subset(~going, group.index), own_meeting, [v[~going] for v in own_values])
                self._parked.setdefault(kind, []).append(staying)
                group = group.subset(going, group.index)
            if count:
                for write, output in zip(own_meeting.outputs, outputs, strict=False):
                    write(group, output[released : released + count])
                released += count
                self._add(group)

    def _block_teams(self, lanes: Array) -> tuple[Array, Array]:
        """Each thread's team and that team's size, in which exited threads do not count."""
        team = lanes // self._batch.block_lanes
        return team, np.count_nonzero(self._batch.alive.reshape(self._batch.blocks, -1), axis=1)[team]

    def _warp_teams(self, lanes: Array, masks: Array) -> tuple[Array, Array]:
        outside = (masks >> (lanes % WARP)) & 1 == 0
        if outside.any():
            position = outside.argmax()
            what = f"is not in the mask {masks[position]:#x} of its own warp operation"
            raise self._batch.fault(Status.ILLEGAL_INSTRUCTION, lanes[position], what)
        warps = lanes // WARP
        team = warps if masks.min() == masks.max() else np.unique(warps << 32 | masks, return_inverse=True)[1]
        alive = np.packbits(self._batch.alive, bitorder="little").view("<u4")
        return team, np.bitwise_count(masks & alive[warps])

    def _frame(self, function: Function, depth: int) -> Frame:
        if (function, depth) not in self._frames:
            self._frames[function, depth] = Frame(self._batch, self._codes[function], depth, len(self._frames))
        return self._frames[function, depth]

    def _call(self, group: Group, call: Call) -> None:
        caller = self._callers.setdefault((group.frame, group.index, call), len(self._callers))
        for callee, part in self._callees(group, call):
            frame = self._frame(callee, group.frame.depth + 1)
            if frame.depth > _MAX_DEPTH or self._batch.local.shape[1] > LOCAL_LIMIT:
                raise self._batch.fault(Status.ILLEGAL_ADDRESS, part.lanes[0], f"overflows its stack in {callee.name}")
            part.save()
            self._pass(part.lanes, part.frame, call.arguments, frame, callee.parameters)
            entering = Group(frame, part.lanes, 0)
            entering[_CALLER] = np.array([caller], np.uint32)
            self._add(entering)

    def _callees(self, group: Group, call: Call) -> Iterator[tuple[Function, Group]]:
        if isinstance(call.callee, Function):
            yield call.callee, group
            return
        functions = {self._batch.launch.addresses[function]: function for function in self._codes}
        for address, part in _split(group, call.callee(group)):
            callee = functions.get(address)
            if callee is None or callee.is_kernel or len(callee.parameters) != len(call.arguments):
                raise self._batch.fault(
                    Status.INVALID_PC, part.lanes[0], f"calls {address:#x}, no function of its type"
                )
            yield callee, part

    def _return(self, group: Group) -> None:
        callers = list(self._callers)
        for caller, part in _split(group, group[_CALLER]):
            frame, index, call = callers[caller]
            self._pass(part.lanes, part.frame, part.frame.code.function.results, frame, call.results)
            self._add(Group(frame, part.lanes, index))

    def _pass(self, lanes: Array, source: Frame, given: list[Variable], target: Frame, taken: list[Variable]) -> None:
        local = self._batch.local
        for old, new in zip(given, taken, strict=False):
            start, place, size = source.local_base + old.offset, target.local_base + new.offset, min(old.size, new.size)
            local[lanes, place : place + size] = local[lanes, start : start + size]


def _split(group: Group, values: Array) -> list[tuple[int, Group]]:
    """The group's threads, by the value that each holds."""
    if values.min() == values.max():
        return [(int(values[0]), group)]
    group.save()
    return [(value, group.subset(values == value, group.index)) for value in np.unique(values).tolist()]
