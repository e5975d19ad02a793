"""The functions that free memory when the allocator asks, and the lock under which they run."""

import collections
import enum
from collections.abc import Callable
from typing import TypeVar

from cudrv.bindings._guards import Item
from cudrv.interrupts import new_lock

_Result = TypeVar("_Result")

reclaiming = new_lock()
"""Held while memory is given back, so that no thread sees an empty cache whose bytes another still counts.

One lock serves every pool and device. A garbage collection can run any finalizer inside it, and with two locks two such
finalizers could wait for each other.
"""


class Stage(enum.Enum):
    """The occasions on which the allocator calls a reclaimer."""

    EVERY_MISS = enum.auto()
    """Whenever the free lists have no block. It must not wait."""
    EXPORTS = enum.auto()
    """To take back all memory that other libraries have dropped."""
    TABLES = enum.auto()
    """At `Allocator.trim`, for tables that nothing refers to."""
    TRIM = enum.auto()
    """Before cached device blocks go back to their source."""
    PINNED_TRIM = enum.auto()
    """Before cached pinned blocks are freed."""
    CHEAP = enum.auto()
    """When trimming has not made room, for what costs little to make again."""
    PRESSURE = enum.auto()
    """After that, for the rest. `Allocator.on_pressure` adds to these."""
    OTHER_LIBRARIES = enum.auto()
    """Last, to empty other libraries' caches."""
    BEFORE_CLOSE = enum.auto()
    """Before `Context.close` changes anything. It may refuse by raising."""
    CLOSE = enum.auto()
    """Once the context is closed, to forget it. It must make no driver call."""


class Reclaimers:
    def __init__(self) -> None:
        self._functions: dict[Stage, list[Callable[[], object]]] = collections.defaultdict(list)
        self._running: dict[Stage, None] = {}

    def add(self, stage: Stage, function: Callable[[], object]) -> None:
        self._functions[stage].append(function)

    def clear(self) -> None:
        self._functions.clear()

    def run(self, stage: Stage) -> None:
        for function in self._functions[stage].copy():
            function()

    def run_unless_running(self, stage: Stage) -> None:
        """Do `run` for functions that may allocate, which could call them again without end. Hold `reclaiming`."""
        if stage not in self._running:
            with Item(self._running, stage):
                self.run(stage)


def retry(attempt: Callable[[], _Result | None], *remedies: Callable[[], object]) -> _Result | None:
    """Call each remedy in turn, and `attempt` after each. Return the first true result, or None."""
    with reclaiming:
        for remedy in remedies:
            remedy()
            if result := attempt():
                return result
    return None
