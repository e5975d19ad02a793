"""Making a kernel's `ReachCheck`, and wording its refusals."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cudrv.compiler.binaries.binary import Binary
from cudrv.compiler.reach import stored
from cudrv.compiler.types.ctype import INTEGER_KINDS, Kind, pointer_offsets
from cudrv.errors import ArgumentError, Error
from cudrv.kernels._reach import ReachCheck
from cudrv.kernels.packed_parameters import PackedParameters, thread_name
from cudrv.kernels.program import Program

if TYPE_CHECKING:
    from cudrv.compiler.reach.witness import Witness
    from cudrv.kernels._reach import Candidate


def reach_check(program: Program, binary: Binary, symbol: str, parameters: PackedParameters) -> ReachCheck | None:
    """Return the check of a kernel's launches, or None if nothing is known of its reach."""
    reach = _reach(binary, symbol, parameters)
    return reach and _Refusals(reach, parameters, (program, binary, symbol)).check()


def known_pointers(binary: Binary, symbol: str, parameters: PackedParameters) -> tuple[str, ...]:
    """Return the value of the attribute `known_reach`."""
    reach = _reach(binary, symbol, parameters)
    places = sorted(reach.pointers if reach else (), key=lambda place: (place == stored.SHARED_MEMORY, place))
    return tuple("shared=" if place == stored.SHARED_MEMORY else parameters.at(*place, 8)[0] for place in places)


def _reach(binary: Binary, symbol: str, parameters: PackedParameters) -> stored.Reach | None:
    reach = stored.from_bytes(binary.reach[symbol]) if symbol in binary.reach else None
    # A `signature=` may have fewer bytes than the code reads.
    places = [*reach.inputs, *((*each, 8) for each in reach.pointers if each != stored.SHARED_MEMORY)] if reach else []
    return reach if all(parameters.has(*place) for place in places) else None


class _Refusals:
    """`origin` is the kernel's program, binary and symbol, from which source lines can be had later."""

    def __init__(
        self, reach: stored.Reach, parameters: PackedParameters, origin: tuple[Program, Binary, str] | None
    ) -> None:
        self._reach, self._parameters, self._origin = reach, parameters, origin

    def check(self) -> ReachCheck:
        offsets, at = self._parameters.offsets, self._parameters.at
        inputs = [
            (offsets[index] + offset, size, at(index, offset, size)[1].kind not in (Kind.UNSIGNED, Kind.SIZE))
            for index, offset, size in self._reach.inputs
        ]
        pointers = [-1 if index < 0 else offsets[index] + offset for index, offset in self._reach.pointers]
        nbytes = offsets[-1] + self._parameters.types[-1].size if offsets else 0
        return ReachCheck(self._reach, nbytes, inputs, pointers, self._refuse)

    def _refuse(self, values: bytes, geometry: tuple[int, ...], candidates: "list[Candidate]") -> None:
        from cudrv.compiler.reach.witness import confirmed

        def read(index: int, offset: int, size: int) -> int:
            return int.from_bytes(values[self._parameters.offsets[index] + offset :][:size], "little")

        types = enumerate(self._parameters.types)
        pointers = [(index, offset) for index, ctype in types for offset in pointer_offsets(ctype)]
        found = []
        for at, solution, before, after in candidates:
            site = self._reach.sites[at]
            access = self._reach.accesses[site.access]
            witness = confirmed(self._reach, site, solution, geometry, read, pointers)
            if witness is None:
                continue
            place, slack = self._reach.pointers[site.pointer], 0
            if access.may_be_widened and place != stored.SHARED_MEMORY and (read(*place, 8) + witness.offset) % 4 == 0:
                # One byte of the word in the array is enough.
                slack = 3
            if not -before - slack <= witness.offset <= after - access.size + slack:
                found.append((site.pointer, access, witness, before, after))
        if not found:
            return
        # The farthest access says best how large the array must be.
        pointer, access, witness, before, after = max(
            (each for each in found if each[0] == found[0][0]), key=lambda each: abs(each[2].offset)
        )
        if not access.line:
            self._refuse_with_line(values, geometry, self._reach.pointers[pointer], before, after)
        given = ", ".join(self._given(values))
        raise ArgumentError(
            self._message(self._reach.pointers[pointer], given, geometry, access, witness, before, after)
        )

    def _refuse_with_line(
        self, values: bytes, geometry: Sequence[int], pointer: tuple[int, int], before: int, after: int
    ) -> None:
        """Check the launch against the same source as compiled with line information, which only a refusal needs."""
        if self._origin is None:
            return
        program, binary, symbol = self._origin
        reach = None
        with contextlib.suppress(Error, OSError):
            if with_lines := program.with_line_information(binary, symbol):
                reach = _reach(*with_lines, self._parameters)
        if reach is not None:
            bounds = {}
            if pointer != stored.SHARED_MEMORY:
                offset = self._parameters.offsets[pointer[0]] + pointer[1]
                address = int.from_bytes(values[offset : offset + 8], "little")
                bounds[offset] = address - before, address + after
            check = _Refusals(reach, self._parameters, None).check()
            check.check_packed(values, geometry[3:6], geometry[:3], geometry[6], bounds)

    def _given(self, values: bytes) -> list[str]:
        """Return such as "n=256" for each integer on which the kernel's reach depends."""
        found = []
        for index, offset, size in sorted(self._reach.inputs):
            label, ctype = self._parameters.at(index, offset, size)
            if ctype.kind in (Kind.BOOL, *INTEGER_KINDS):
                data = values[self._parameters.offsets[index] + offset :][:size]
                value = int.from_bytes(data, "little", signed=ctype.kind in (Kind.SIGNED, Kind.CHAR))
                found.append(f"argument {label} = {value}" if label[0].isdigit() else f"{label}={value}")
        return found

    def _message(
        self,
        pointer: tuple[int, int],
        given: str,
        geometry: Sequence[int],
        access: stored.Access,
        witness: "Witness",
        before: int,
        after: int,
    ) -> str:
        name, verb = self._parameters.kernel_name, "writes" if access.writes else "reads"
        who = f"{f'with {given}, ' * bool(given)}{thread_name(witness.indices, geometry)} {verb}"
        line = f" ({access.line})" * bool(access.line)
        if pointer == stored.SHARED_MEMORY:
            what = f"{access.size} bytes at offset {witness.offset}"
            return f"{name}, dynamic shared memory: {who} {what}{line}, but the launch has shared={after}"
        label, ctype = self._parameters.at(*pointer, 8)
        size = ctype.element.size if ctype.kind is Kind.POINTER else 0
        unit, size = ("element", size) if size else ("byte", 1)
        element = (witness.offset if witness.offset < -before else witness.offset + access.size - 1) // size
        if before:
            has = f"the array that it was cut from has only {unit}s {-(before // size)} to {after // size - 1}"
        else:
            has = "the array starts at 0" if element < 0 else f"the array has {after // size}"
        return f"{name}, argument {label}: {who} {unit} {element}{line}, but {has}"
