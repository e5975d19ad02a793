"""Debug mode's checks on the GPU: what a launch may reach, and the error for its first bad access."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from cudrv.bindings import driver
from cudrv.bindings._driver_table import CurrentContext
from cudrv.compiler.binaries.checked_ptx import HEADER, RANGE, RECORD, VARIABLE, CheckedPtx, CheckSite
from cudrv.compiler.binaries.pointer_origins import Origin, Place
from cudrv.compiler.reach.operations import fit
from cudrv.compiler.types.ctype import Kind, pointer_offsets
from cudrv.errors import DriverError, SkippedAccessError
from cudrv.kernels._bounds import block_at, own_memory
from cudrv.kernels.loaded_module import LoadedModule
from cudrv.kernels.packed_parameters import PackedParameters, thread_name
from cudrv.streams._selection import ContextCore

_Range = tuple[int, int]
_EVERYTHING = (0, 2**64 - 1)
# No byte is in it, and unlike zeros it does not stand for an unknown range.
_NOTHING = (2**64 - 1, 1)
_LOWEST_ADDRESS = 1 << 32


class Given(NamedTuple):
    """An array of a launch, as `_bounds.given_arrays` describes it."""

    offset: int | None
    ptr: int
    nbytes: int
    start: int
    end: int
    is_whole: bool


class AccessChecks:
    """The checks of one kernel in a module that was loaded with them."""

    record_end = HEADER.size + RECORD.size

    def __init__(self, image: LoadedModule, checked: CheckedPtx, parameters: PackedParameters) -> None:
        self._checked, self._parameters = checked, parameters
        self.address, self.nbytes = image.locate(VARIABLE)
        self._variables: dict[str, Given] = {}
        for variable in image.binary.variables:
            # The driver's compiler may have dropped it.
            with contextlib.suppress(DriverError):
                if not variable.constant:
                    ptr, nbytes = image.locate(variable.symbol)
                    self._variables[f"variable {variable.name}"] = Given(None, ptr, nbytes, ptr, ptr + nbytes, True)
        self._pointers = {
            start + offset
            for start, ctype in zip(parameters.offsets, parameters.types, strict=True)
            for offset in pointer_offsets(ctype)
        }
        self._words = [
            start + offset
            for start, ctype in zip(parameters.offsets, parameters.types, strict=True)
            for offset in range(0, ctype.size - 7, 8)
            if ctype.kind is not Kind.TENSOR_MAP
        ]

    def ranges(
        self, values: bytes, given: list[Given], declares: bool, context: ContextCore, is_lasting: bool
    ) -> tuple[bytes, list[bytes]]:
        """Return the ranges that end the checks' variable for a launch, and the forbidden ones.

        `declares` says whether it has `reads=` or `writes=`. With `is_lasting` they must hold however long it is put
        off, by when an address of cudrv's may be another library's.
        """
        by_offset = {each.offset: each for each in given}
        words = {at: int.from_bytes(values[at : at + 8], "little") for at in self._words if at not in by_offset}
        with CurrentContext(context._raw):
            raw = [word for at, word in words.items() if word and (at in self._pointers or _is_address(word))]
        raw += [each.ptr for each in given if not each.is_whole]
        allowed = [*((each.start, each.end) for each in given), *filter(None, map(block_at, raw))]
        is_open = raw or declares or self._checked.uses_drivers_memory
        forbidden = _without([_EVERYTHING] if not is_open else [] if is_lasting else own_memory(), allowed)

        def own_range(origin: Origin | None) -> _Range:
            if (at := self._only_pointer(origin)) is None:
                return 0, 0
            if (array := by_offset.get(at)) is not None and array.is_whole:
                return (array.start, array.end) if array.end else _NOTHING
            return _NOTHING if at in self._pointers and words.get(at) == 0 else (0, 0)

        own = itertools.starmap(RANGE.pack, map(own_range, self._checked.pointers))
        return b"".join(own), list(itertools.starmap(RANGE.pack, forbidden))

    def error_for(self, record: bytes, given: list[Given], geometry: Sequence[int]) -> SkippedAccessError:
        """Describe the bad access in a launch's record."""
        _, number, address, *indices, size = RECORD.unpack(record)
        site = self._checked.sites[number]
        label, where = self._place_of(address, size, site, given)
        who = f"{thread_name(indices, geometry)} {'writes' if site.writes else 'reads'}"
        what = f"{size} bytes at {address:#x}" + f" ({site.line})" * bool(site.line)
        where += f" and no multiple of {site.alignment}" * bool(address % site.alignment)
        advice = " If it is meant for another array, name that in reads= or writes=." * (
            self._only_pointer(site.origin) is None
        )
        return SkippedAccessError(
            f"{self._parameters.kernel_name}{label}: {who} {what}, {where}. The access was skipped.{advice}"
        )

    def _only_pointer(self, origin: Origin | None) -> int | None:
        """Return where an address's pointer is in the packed arguments, unless a second one has a part in it."""
        if origin is None or any(self._offset_of(other) in self._pointers for other in origin.others):
            return None
        return self._offset_of(origin.pointer)

    def _offset_of(self, place: Place) -> int | None:
        return self._parameters.offsets[place[0]] + place[1] if self._parameters.has(*place, 8) else None

    def _place_of(self, address: int, size: int, site: CheckSite, given: list[Given]) -> tuple[str, str]:
        """Return the words for the array that a bad access was meant for, and for where it is towards that."""
        if (at := self._only_pointer(site.origin)) is not None:
            own = next((each for each in given if each.offset == at and each.is_whole), None)
            if own is not None:
                return f", {self._name_of(at)}", _offset_in(own, address)
            if address < _LOWEST_ADDRESS:
                return f", {self._name_of(at)}", "but it has no array"
        named = [*((self._name_of(each.offset), each) for each in given if each.end), *self._variables.items()]
        if not named:
            return "", "but the launch has no array"
        name, nearest = min(named, key=lambda each: max(each[1].start - address, address + size - each[1].end))
        return f", nearest to {name}", _offset_in(nearest, address)

    def _name_of(self, offset: int | None) -> str:
        if offset is None:
            return "an array in a list, reads= or writes="
        return f"argument {self._parameters.pointer_at(offset)[0]}"


def _offset_in(array: Given, address: int) -> str:
    where = f"which is offset {fit(address - array.ptr, 64, True)} of"
    if (array.start, array.end) == (array.ptr, array.ptr + array.nbytes):
        return f"{where} an array of {array.nbytes} bytes"
    whole = f"cut from offset {array.ptr - array.start} of an array of {array.end - array.start} bytes"
    return f"{where} a view of {array.nbytes} bytes, {whole}"


def _is_address(word: int) -> bool:
    return word >= _LOWEST_ADDRESS and driver.describe_pointer(word) is not None


def _without(ranges: list[_Range], holes: list[_Range]) -> list[_Range]:
    """Return what is left of ranges that are in order and do not overlap."""
    left, waiting = [], sorted((hole for hole in holes if hole[0] < hole[1]), reverse=True)
    covered_to = 0
    for start, end in ranges:
        while waiting and waiting[-1][0] < end:
            hole = waiting.pop()
            left.append((max(start, covered_to), hole[0]))
            covered_to = max(covered_to, hole[1])
        left.append((max(start, covered_to), end))
    return [(start, end) for start, end in left if start < end]
