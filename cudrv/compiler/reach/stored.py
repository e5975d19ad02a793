"""A kernel's reach in its stored form, which `kernels/_reach.pyx` evaluates at a launch.

That has a row of 64-bit registers: the block's extents, the grid's, the bytes of dynamic shared memory, then the
inputs, the constants, and the result of each step. Most numbers here are indices of those registers.
"""

import enum
import marshal
from itertools import starmap
from typing import Any, NamedTuple

# Another version is ignored, which leaves its kernel unchecked.
_VERSION = 1
_MARSHAL_VERSION = 4
GEOMETRY_COUNT, MOST_POINTERS, MOST_LIMITS, MOST_VARIABLES, MOST_ROWS = 7, 64, 4, 16, 48
SHARED_MEMORY = (-1, 0)
"""In place of a pointer's parameter and offset."""


class Operation(enum.IntEnum):
    """What a step does with its three registers. Quotients are rounded down, and BELOW compares without sign."""

    MULTIPLY_ADD = 0
    DIVIDE = 1
    REMAINDER = 2
    AND = 3
    OR = 4
    XOR = 5
    MINIMUM = 6
    MAXIMUM = 7
    POWER_OF_TWO = 8
    LESS = 9
    BELOW = 10
    EQUAL = 11
    SELECT = 12


class Site(NamedTuple):
    """One end of an access: how many bytes it needs from its pointer on, or before it."""

    pointer: int
    is_upward: bool
    enabled: int
    """The access is not made if this is 0."""
    limits: tuple[int, ...]
    """It needs no more bytes than any one of these."""
    variables: tuple[int, ...]
    """For each, 0 to 5 for an index of the thread or block, 6 plus a loop's number for its counter, or else -1."""
    rows: tuple[int, ...]
    """A constant and a factor for each variable: first for the bytes needed, then for sums that are not negative."""
    access: int
    wraps: bool = False
    """If so, what it needs is how far an unsigned index falls below zero, for which no array has room."""


class Access(NamedTuple):
    """The exact form of an access. Its condition and address are indices of `Reach.nodes`."""

    condition: int
    address: int
    size: int
    writes: bool
    line: str
    may_be_widened: bool = False
    """As in `statements.AccessKind`."""


class Reach(NamedTuple):
    inputs: tuple[tuple[int, ...], ...]
    """Each has a parameter's index, an offset in it and a size."""
    factors: tuple[int, ...]
    """The inputs that multiply a variable."""
    constants: tuple[int, ...]
    steps: tuple[int, ...]
    """An `Operation` and three registers for each."""
    quick_step_count: int
    """How many steps give the sites' `enabled` and `limits`."""
    pointers: tuple[tuple[int, int], ...]
    """Each has a parameter's index and an offset in it."""
    sites: tuple[Site, ...]
    accesses: tuple[Access, ...]
    nodes: tuple[tuple[str, tuple[int, ...], tuple[int, ...]], ...]
    """Each has one of `operations.py`, its operands, which come before it, and its data."""


def to_bytes(reach: Reach) -> bytes:
    *head, sites, accesses, nodes = reach
    fields: Any = _VERSION, *head, tuple(map(tuple, sites)), tuple(map(tuple, accesses)), nodes
    return marshal.dumps(fields, _MARSHAL_VERSION)


def from_bytes(data: bytes) -> Reach | None:
    version, *fields = marshal.loads(data)
    if version != _VERSION:
        return None
    reach = Reach(*fields)
    return reach._replace(sites=tuple(starmap(Site, reach.sites)), accesses=tuple(starmap(Access, reach.accesses)))
