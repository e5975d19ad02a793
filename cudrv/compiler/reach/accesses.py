"""Following a kernel's blocks once, to find the accesses that a thread is certain to make and their addresses.

A loop is taken to end, as C++ allows, so what follows it is reached even if its length depends on data.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cudrv.compiler.binaries import statements
from cudrv.compiler.binaries.statements import GENERIC, Statement, destinations
from cudrv.compiler.reach import operations as op
from cudrv.compiler.reach.expressions import FIRST_LOOP, ON_SHARED, Expressions, Node, Substitution
from cudrv.compiler.reach.flow import Block
from cudrv.compiler.reach.instructions import Arithmetic
from cudrv.compiler.reach.loops import Loop
from cudrv.compiler.reach.paths import State, condition_of, joined, turned

_MOST_ACCESSES, _MOST_NESTED_LOOPS, _MOST_PATHS, _MOST_TURNS = 256, 8, 6, 64
_access_kind = functools.cache(statements.access_kind)
_Edges = dict[Block, list[State]]


class Access(NamedTuple):
    condition: Node
    """A thread for which this holds is certain to make the access."""
    address: Node
    size: int
    writes: bool
    may_be_widened: bool
    place: tuple[int, int]


def certain_accesses(expressions: Expressions, blocks: list[Block], names: Mapping[str, Node]) -> list[Access]:
    """Return the accesses to global and dynamic shared memory. `names` has special registers and symbols."""
    found: list[Access] = []
    _Walk(expressions, Arithmetic(expressions, names)).region(blocks, State([()], {}), found, 0)
    return list({access[:-1]: access for access in reversed(found)}.values())[::-1]


class _Walk:
    def __init__(self, expressions: Expressions, arithmetic: Arithmetic) -> None:
        self._expressions, self._arithmetic, self._next_loop = expressions, arithmetic, FIRST_LOOP
        self._paths_dropped = 0

    def region(self, blocks: list[Block], start: State, found: list[Access], depth: int) -> _Edges:
        """Follow the kernel or one round of a loop. Return the edges that leave it, or go back to its first block."""
        edges: _Edges = {blocks[0]: [start]}
        for block in blocks:
            if len(found) >= _MOST_ACCESSES and not depth:
                break
            if block not in edges:
                continue
            state = joined(self._expressions, edges.pop(block))
            # Leaving a path out only makes the analysis say less.
            kept = [path for path in state.paths if len(path) <= _MOST_TURNS][:_MOST_PATHS]
            self._paths_dropped += len(state.paths) - len(kept)
            state = State(kept, state.registers)
            is_inner_loop = block.loop and block is not blocks[0]
            ways = self._loop(block, state, found, depth) if is_inner_loop else self._block(block, state, found)
            for target, leaving in ways:
                if leaving.paths:
                    edges.setdefault(target, []).append(leaving)
        return edges

    def _block(self, block: Block, state: State, found: list[Access]) -> Iterator[tuple[Block, State]]:
        for instruction in block.instructions:
            if (kind := _access_kind(instruction.opcode)) and kind.space in ("global", "shared", GENERIC):
                found += self._accesses(instruction, kind, state) if len(found) < _MOST_ACCESSES else ()
            self._arithmetic.apply(instruction, state.registers)
        if block.guard:
            condition = self._arithmetic.value(block.guard, state.registers) or object()
            yield block.successors[0], turned(state, condition, True)
            yield block.successors[1], turned(state, condition, False)
        elif block.successors:
            yield block.successors[0], state

    def _accesses(self, instruction: Statement, kind: statements.AccessKind, state: State) -> list[Access]:
        address = self._arithmetic.address(instruction.operands[kind.address], state.registers)
        if address is None:
            return []
        if kind.space == "shared":
            address = self._expressions.fit(address, 32, False)
        if instruction.guard:
            state = turned(state, self._arithmetic.value(instruction.guard, state.registers) or object(), True)
        conditions = (condition_of(self._expressions, path) for path in state.paths)
        # Inside a loop, the address may still be a placeholder.
        if address is None or (kind.space == "global" and address.depends & ON_SHARED):
            return []
        described = kind.size, kind.writes, kind.may_be_widened, instruction.place
        return [Access(each, address, *described) for each in conditions if each]

    def _loop(self, header: Block, state: State, found: list[Access], depth: int) -> Iterator[tuple[Block, State]]:
        if depth == _MOST_NESTED_LOOPS:
            raise statements.UnreadableError("loops that are nested too deep")
        x, blocks = self._expressions, sorted(header.loop, key=lambda block: block.rank)
        changed = {name for block in blocks for each in block.instructions for name in destinations(each)}
        loop = Loop(x, self._next_loop, state.registers, changed)
        self._next_loop += 1
        inside: list[Access] = []
        dropped_before = self._paths_dropped
        edges = self.region(blocks, State([()], loop.at_top), inside, depth + 1)
        if header in edges:
            loop.close(joined(x, edges.pop(header)))
        for entered in filter(None, (condition_of(x, path) for path in state.paths)):
            for access in inside[: max(_MOST_ACCESSES - len(found), 0)]:
                certain = self._in_round(access, x.make(op.BOTH, entered, loop.round_is_reached), loop.in_any_round)
                found += certain or self._in_round(access, entered, loop.in_first_round)
        # Which exit a thread takes is left unknown. That is forgotten again where the exits meet.
        exits = {target for block in blocks for target in block.successors} - header.loop
        for at, target in enumerate(sorted(exits, key=lambda block: block.rank), 1):
            choice = object()
            paths = (state if at == len(exits) else turned(state, choice, True)).paths
            state = turned(state, choice, False)
            if self._paths_dropped > dropped_before:
                # A thread may have gone round, or left, by one of those paths.
                yield (
                    target,
                    State(paths, {name: value for name, value in state.registers.items() if name not in changed}),
                )
            elif target in edges:
                yield target, State(paths, loop.on_leaving(self._agreed(edges[target])))

    def _in_round(self, access: Access, reached: Node | None, in_round: Substitution) -> list[Access]:
        condition = reached and self._expressions.make(op.BOTH, reached, in_round(access.condition))
        address = condition and in_round(access.address)
        return [access._replace(condition=condition, address=address)] if condition and address else []

    @staticmethod
    def _agreed(states: list[State]) -> dict[str, Node]:
        first, *others = (state.registers for state in states)
        return dict(set(first.items()).intersection(*(other.items() for other in others))) if others else first
