"""A decoded function: basic blocks of steps, each block ending in a transfer of control."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cudrv.sim.footprint import Array
from cudrv.sim.ptx.syntax import Function, Label, Variable
from cudrv.sim.ptx.threads import Batch, Group

Step = Callable[[Group], None]
Reader = Callable[[Group], Array]
Writer = Callable[[Group, Array], None]


@dataclass
class Branch:
    target: Label
    condition: Reader | None = None


@dataclass
class Switch:
    targets: list[Label]
    selector: Reader


@dataclass(eq=False)
class Call:
    callee: Function | Reader
    arguments: list[Variable]
    results: list[Variable]


@dataclass
class Return:
    ends_thread: bool


@dataclass
class Party:
    """The threads that a meeting releases. Those with the same `team` number waited for each other."""

    batch: Batch
    lanes: Array
    team: Array


@dataclass
class Meeting:
    """An instruction that threads execute together. Those of one `kind` meet, wherever they are in the code."""

    kind: str
    members: Reader | None
    """The mask of the warp's lanes that take part; None for the whole block."""
    compute: Callable[..., Sequence[Array]]
    """Takes a Party and the inputs, and gives the outputs."""
    inputs: Sequence[Reader] = ()
    outputs: Sequence[Writer] = ()


Transfer = Branch | Switch | Call | Return | Meeting


@dataclass
class Block:
    steps: list[Step] = field(default_factory=list)
    transfer: Transfer | None = None


@dataclass(eq=False)
class Code:
    function: Function
    blocks: list[Block]
    labels: dict[Label, int]
