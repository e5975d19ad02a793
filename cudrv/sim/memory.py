"""Allocations, and the one address space that holds those of every device and the host's pinned ones."""

from __future__ import annotations

import itertools
import mmap
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ordering import History, Stamp

# Above every host address, so that the host cannot follow a device pointer by luck.
DEVICE_BASE = 1 << 49
# A NaN in every floating-point format, and no valid address.
POISON = 0x7FFD

_POISON_CHUNK = 1 << 18
_GUARD_BYTES = 1 << 20


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def poisoned(nbytes: int) -> Array:
    return np.full(round_up(nbytes, 16) // 2, POISON, np.uint16).view(np.uint8)


class Kind(Enum):
    DEVICE = "device allocation"
    POOL = "pool allocation"
    MAPPED = "mapped allocation"
    PINNED = "pinned allocation"
    VARIABLE = "module variable"


class HostCopy(NamedTuple):
    """A copy to or from pinned memory that the host has not yet waited for."""

    stamp: Stamp
    operation: str
    start: int
    content: Array
    arriving: bool

    def overlaps(self, start: int, end: int) -> bool:
        return self.start < end and start < self.start + len(self.content)


class Allocation:
    _serials = itertools.count(1)

    def __init__(self, kind: Kind, size: int, device: int, owner: object) -> None:
        self.kind, self.size, self.device, self.owner = kind, size, device, owner
        self.serial = next(self._serials)
        self.base = 0
        self.freed = False
        self.history = History()
        self.host_copies: list[HostCopy] = []
        self._mapping: mmap.mmap | None = None
        self._untouched: set[int] = set()
        if size <= _POISON_CHUNK and kind is not Kind.PINNED:
            self.data = poisoned(size)
            return
        self._mapping = mmap.mmap(
            -1, round_up(size, 16), flags=mmap.MAP_SHARED if kind is Kind.PINNED else mmap.MAP_PRIVATE
        )
        self.data = np.frombuffer(self._mapping, np.uint8)
        # Poisoning on first touch keeps large buffers that are never used free of cost.
        self._untouched = set(range(-(-size // _POISON_CHUNK)))
        if kind is Kind.PINNED:
            self.touch(0, size)

    def __str__(self) -> str:
        return f"the {self.size}-byte {self.kind.value} at {self.base:#x}"

    def share(self, descriptor: int) -> None:
        """Keep the contents in a file, which other processes may map too."""
        self._mapping, self._untouched = mmap.mmap(descriptor, self.size), set()
        self.data = np.frombuffer(self._mapping, np.uint8)

    def touch(self, start: int, end: int) -> None:
        """Make `data[start:end]` what the device would find there."""
        if self._untouched:
            for chunk in self._untouched.intersection(range(start // _POISON_CHUNK, -(-end // _POISON_CHUNK))):
                self.data[chunk * _POISON_CHUNK : (chunk + 1) * _POISON_CHUNK].view(np.uint16).fill(POISON)
                self._untouched.remove(chunk)
        if self.host_copies:
            self.finish_copies(lambda copy: copy.arriving and copy.overlaps(start, end))

    def bytes_at(self, address: int, nbytes: int) -> Array:
        start = address - self.base
        self.touch(start, start + nbytes)
        return self.data[start : start + nbytes]

    def finish_copies(self, is_due: Callable[[HostCopy], bool]) -> list[HostCopy]:
        """Complete the copies that are due, and return those whose source the host changed meanwhile."""
        copies, self.host_copies, changed = self.host_copies, [], []
        for copy in copies:
            if not is_due(copy):
                self.host_copies.append(copy)
                continue
            place = self.data[copy.start : copy.start + len(copy.content)]
            if copy.arriving:
                place[:] = copy.content
            elif not np.array_equal(place, copy.content):
                changed.append(copy)
        return changed

    def excuse_sources(self, start: int, end: int) -> None:
        """The device wrote here, so a change is no longer proof that the host did."""
        self.host_copies = [copy for copy in self.host_copies if copy.arriving or not copy.overlaps(start, end)]

    def discard(self) -> None:
        self.history, self.host_copies, self.freed = History(), [], True
        if self.kind is Kind.PINNED and self._mapping is not None:
            # The mapping stays, so that its address is not reused while it is remembered as freed.
            self._mapping.madvise(mmap.MADV_REMOVE)
        else:
            self.data, self._mapping = np.empty(0, np.uint8), None


class AddressSpace:
    """Device addresses are never reused, so a stale pointer cannot land in a newer allocation."""

    def __init__(self) -> None:
        self.live: dict[int, Allocation] = {}
        self.registered: dict[int, int] = {}
        """The sizes of the ranges that `cuMemHostRegister` has pinned. Copies treat them as pageable."""
        self.reserved: dict[int, int] = {}
        """The sizes of the ranges from `cuMemAddressReserve`."""
        self._bases: list[int] = []
        self._freed: deque[Allocation] = deque(maxlen=1024)
        self._next = DEVICE_BASE + _GUARD_BYTES

    def allocate(self, kind: Kind, size: int, device: int, owner: object) -> Allocation:
        allocation = Allocation(kind, size, device, owner)
        allocation.base = allocation.data.ctypes.data if kind is Kind.PINNED else self.reserve(size)
        return self.add(allocation)

    def reserve(self, size: int) -> int:
        base = self._next
        self._next += round_up(size, _GUARD_BYTES) + _GUARD_BYTES
        return base

    def add(self, allocation: Allocation) -> Allocation:
        self.live[allocation.base] = allocation
        insort(self._bases, allocation.base)
        return allocation

    def free(self, allocation: Allocation) -> None:
        del self.live[allocation.base]
        del self._bases[bisect_right(self._bases, allocation.base) - 1]
        allocation.discard()
        self._freed.append(allocation)

    def find(self, address: int) -> Allocation | None:
        below = self._below(address)
        return below if below is not None and address < below.base + below.size else None

    def registered_end(self, address: int) -> int:
        """Return the end of the registered range at `address`, or 0."""
        return next((base + size for base, size in self.registered.items() if base <= address < base + size), 0)

    def find_freed(self, address: int) -> Allocation | None:
        return next((old for old in self._freed if old.base <= address < old.base + old.size), None)

    def describe(self, address: int) -> str:
        """Say where a bad access at `address` fell."""
        if freed := self.find_freed(address):
            return f"in {freed}, which was freed"
        near = self._below(address + _GUARD_BYTES // 2) if address >= DEVICE_BASE else self._below(address)
        if near is not None and address < near.base + near.size + _GUARD_BYTES // 2:
            return f"out of bounds, at offset {address - near.base} of {near}"
        return "outside every device and pinned allocation"

    def _below(self, address: int) -> Allocation | None:
        index = bisect_right(self._bases, address)
        return self.live[self._bases[index - 1]] if index else None
