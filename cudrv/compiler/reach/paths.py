"""The ways by which a thread comes to a block, and what its registers hold there."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from cudrv.compiler.reach import operations as op
from cudrv.compiler.reach.expressions import Expressions, Node
from cudrv.compiler.reach.instructions import Registers

Turn = tuple[object, bool]
"""A condition and its outcome. The condition is a `Node`, or any other object for one that depends on data."""
Path = tuple[Turn, ...]


class State(NamedTuple):
    paths: list[Path]
    """A thread that takes all the turns of one of them is certain to come here."""
    registers: Registers


def turned(state: State, condition: object, outcome: bool) -> State:
    """Return the state of the threads for which a condition has this outcome. It shares the registers."""
    if isinstance(condition, Node):
        if condition.operation == op.NOT:
            condition, outcome = condition.operands[0], not outcome
        if condition.constant is not None:
            return State(state.paths if condition.constant == outcome else [], state.registers)
    turn = condition, outcome
    possible = [path for path in state.paths if (condition, not outcome) not in path]
    return State([path if turn in path else (*path, turn) for path in possible], state.registers)


def condition_of(expressions: Expressions, path: Path) -> Node | None:
    condition: Node | None = expressions.one
    for tested, outcome in path:
        if not isinstance(tested, Node):
            return None
        condition = expressions.make(op.BOTH, condition, tested if outcome else expressions.make(op.NOT, tested))
    return condition


def joined(expressions: Expressions, states: Sequence[State]) -> State:
    """Return the state where several edges meet, with registers of its own."""
    *others, last = states
    paths, registers = list(last.paths), last.registers.copy()
    for other in reversed(others):
        if differing := {name for name, _ in registers.items() - other.registers.items()}:
            is_other = _telling_apart(expressions, other.paths, paths)
            is_last = None if is_other else _telling_apart(expressions, paths, other.paths)
            for name in differing:
                ours, theirs = registers.pop(name), other.registers.get(name)
                choice = (is_other, theirs, ours) if is_other else (is_last, ours, theirs)
                if value := expressions.make(op.SELECT, *choice):
                    registers[name] = value
        paths = _merged([*other.paths, *paths])
    return State(paths, registers)


def _telling_apart(expressions: Expressions, paths: list[Path], others: list[Path]) -> Node | None:
    """Return a condition that holds on `paths` and fails on `others`."""
    common = set(paths[0]).intersection(*paths[1:])
    for tested, outcome in paths[0]:
        if (tested, outcome) in common and all((tested, not outcome) in other for other in others):
            return condition_of(expressions, ((tested, outcome),))
    common.intersection_update(*others)
    rests = (condition_of(expressions, tuple(turn for turn in path if turn not in common)) for path in paths)
    return functools.reduce(expressions.either, rests)


def _merged(paths: list[Path]) -> list[Path]:
    """Join the paths that differ only in their last turn, since a thread comes here whichever way that goes."""
    found: dict[Path, None] = {}
    for path in paths:
        while path and (sibling := (*path[:-1], (path[-1][0], not path[-1][1]))) in found:
            del found[sibling]
            path = path[:-1]
        found[path] = None
    return list(found)
