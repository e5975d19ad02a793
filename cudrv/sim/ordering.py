"""Which operations are ordered before which, and when each is due.

Work is computed as soon as it is enqueued, but counts as unfinished until the host learns otherwise. Vector clocks
carry the order, so a race is found from the program's waits alone, whatever the timing.
"""

from __future__ import annotations

import itertools
import time
from collections import deque
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from cudrv.sim.footprint import Footprint


class Clock:
    """Device time in seconds. It runs with the host's, and jumps ahead in place of sleeping."""

    def __init__(self) -> None:
        self._skew = -time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._skew

    def set(self, moment: float) -> None:
        self._skew = moment - time.monotonic()

    def advance_to(self, moment: float) -> None:
        if moment > self.now():
            self.set(moment)


class Stamp(NamedTuple):
    """One operation: the `tick`th of its timeline."""

    timeline: Timeline
    tick: int

    @property
    def known_done(self) -> bool:
        return self.tick <= self.timeline.known


@dataclass
class Frontier:
    """The work that precedes some point: the last tick of each timeline, and when all of it is due."""

    ticks: dict[Timeline, int] = field(default_factory=dict)
    due: float = 0.0

    def merge(self, other: Frontier) -> None:
        for timeline, tick in other.ticks.items():
            if not self.covers(timeline, tick):
                self.ticks[timeline] = tick
        self.due = max(self.due, other.due)

    def covers(self, timeline: Timeline, tick: int) -> bool:
        return tick <= timeline.known or tick <= self.ticks.get(timeline, 0)

    def copy(self) -> Frontier:
        return Frontier(dict(self.ticks), self.due)

    def forget_known(self) -> None:
        self.ticks = {timeline: tick for timeline, tick in self.ticks.items() if tick > timeline.known}

    def learn(self) -> None:
        """The host has seen this work end, which orders it before everything enqueued from now on."""
        for timeline, tick in self.ticks.items():
            timeline.known = max(timeline.known, tick)
        self.ticks.clear()


class Timeline:
    """The operations of one stream."""

    _serials = itertools.count(1)

    def __init__(self, name: str) -> None:
        self.name = name
        self.serial = next(self._serials)
        self.frontier = Frontier()
        self.known = 0
        self._count = 0

    def next_stamp(self) -> Stamp:
        self._count += 1
        self.frontier.ticks[self] = self._count
        return Stamp(self, self._count)


class Use(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC = "updates"
    ALLOCATE = "allocates"
    FREE = "frees"


class Access(NamedTuple):
    stamp: Stamp
    operation: str
    use: Use
    footprint: Footprint

    def __str__(self) -> str:
        return f"{self.operation} on {self.stamp.timeline.name} {self.use.value}"


class History:
    """The accesses to one allocation that the host does not know to be over."""

    def __init__(self) -> None:
        self._accesses: dict[Timeline, deque[Access]] = {}

    def add(self, access: Access) -> None:
        self._accesses.setdefault(access.stamp.timeline, deque()).append(access)

    def conflict(self, frontier: Frontier, use: Use, footprint: Footprint) -> tuple[Access, int] | None:
        """An access that races with a new one made after `frontier`, and the first byte that both touch."""
        self._forget_finished()
        for timeline, accesses in self._accesses.items():
            for earlier in reversed(accesses):
                if frontier.covers(timeline, earlier.stamp.tick):
                    break
                if use is earlier.use and use in (Use.READ, Use.ATOMIC):
                    continue
                offset = footprint.first_shared_byte(earlier.footprint)
                if offset is not None:
                    return earlier, offset
        return None

    def _forget_finished(self) -> None:
        for timeline, accesses in list(self._accesses.items()):
            while accesses and accesses[0].stamp.known_done:
                accesses.popleft()
            if not accesses:
                del self._accesses[timeline]
