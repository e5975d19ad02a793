"""Deciding exactly, with every wrap-around, whether one thread makes an access, and where."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from cudrv.compiler.reach import operations as op
from cudrv.compiler.reach.stored import SHARED_MEMORY, Reach, Site

_SHARED_ADDRESS, _MOVE = 1 << 24, 1 << 20
_FOREVER = 1 << 64


class Witness(NamedTuple):
    indices: tuple[int, ...]
    """The thread's index on each axis, and then the block's."""
    offset: int
    """The bytes from the pointer to the access."""


class _Line(NamedTuple):
    """A value that is `start + step * round` in a loop's rounds up to `valid_to`."""

    start: int
    step: int
    valid_to: int = _FOREVER


def confirmed(
    reach: Reach,
    site: Site,
    solution: Sequence[int],
    geometry: Sequence[int],
    read: Callable[[int, int, int], int],
    pointers: Iterable[tuple[int, int]],
) -> Witness | None:
    """Return the access that a solution of a site's inequalities stands for, if its thread is certain to make it.

    `read` takes a parameter's index, an offset in it and a size, and returns the bytes there as an integer.
    `pointers` has the places of those among the kernel's parameters.
    """
    access, pointer = reach.accesses[site.access], reach.pointers[site.pointer]
    chosen = dict(zip(site.variables, solution, strict=True))
    indices = tuple(chosen.get(at, 0) for at in range(6))
    if not all(0 <= index < extent for index, extent in zip(indices, geometry, strict=False)):
        return None
    thread = _Thread(reach, chosen, geometry, read, None)
    # An address that does not move with the pointer is made from another one.
    addresses = [each.value(access.address) for each in (thread, _Thread(reach, chosen, geometry, read, pointer))]
    if addresses[0] is None or addresses[1] is None or thread.value(access.condition) != 1:
        return None
    if op.fit(addresses[1] - addresses[0], 64, True) != _MOVE:
        return None
    # One that is made from two pointers, as `p[y - x]` is, may be meant for any array.
    for other in pointers:
        if (
            pointer not in (other, SHARED_MEMORY)
            and _Thread(reach, chosen, geometry, read, other).value(access.address) != addresses[0]
        ):
            return None
    if pointer == SHARED_MEMORY:
        return Witness(indices, op.fit(addresses[0] - _SHARED_ADDRESS, 32, True))
    return Witness(indices, op.fit(addresses[0] - read(*pointer, 8), 64, True))


class _Thread:
    """The values of the nodes for one thread, or None where they are not certain. `moved` is a pointer to shift."""

    def __init__(
        self,
        reach: Reach,
        chosen: Mapping[int, int],
        geometry: Sequence[int],
        read: Callable[[int, int, int], int],
        moved: tuple[int, int] | None,
    ) -> None:
        self._nodes, self._chosen, self._geometry, self._read, self._moved = reach.nodes, chosen, geometry, read, moved
        self._values: dict[int, int | None] = {}
        self._loops: list[frozenset[int]] = []
        """The loops whose counters each node depends on."""
        for operation, operands, data in reach.nodes:
            own = frozenset(data if operation == op.COUNTER else ()).union(*(self._loops[each] for each in operands))
            self._loops.append(own - set(data) if operation == op.LAST else own)

    def value(self, node: int) -> int | None:
        if node not in self._values:
            self._values[node] = self._computed(*self._nodes[node])
        return self._values[node]

    def _computed(self, operation: str, operands: tuple[int, ...], data: tuple[int, ...]) -> int | None:
        if operation == op.HELD:
            loop = self._nodes[operands[1]][2][0]
            return 1 if self._chosen.get(6 + loop, 0) <= self._rounds(operands[0], True, loop)[0] else None
        if operation == op.LAST:
            rounds, fails_then = self._rounds(operands[0], True, data[0])
            return rounds if fails_then else None
        if operation in (op.SELECT, op.FIRST_OR):
            first = self.value(operands[0])
            return None if first is None else self.value(op.EXACT[operation](first, *operands[1:]) or 0)
        if operation in op.EXACT:
            values = [self.value(each) for each in operands]
            return None if None in values else op.EXACT[operation](*values, *data)
        if operation == op.INPUT:
            return self._read(*data) + _MOVE * (data[:2] == self._moved)
        if operation == op.SHARED:
            return _SHARED_ADDRESS + _MOVE * (self._moved == SHARED_MEMORY)
        if operation in (op.INDEX, op.COUNTER):
            return self._chosen.get(data[0] + 6 * (operation == op.COUNTER), 0)
        if operation == op.GEOMETRY:
            return self._geometry[data[0]]
        return data[0] if operation == op.CONSTANT else None

    def _rounds(self, condition: int, outcome: bool, loop: int) -> tuple[int, bool]:
        """Count a loop's first rounds in which a condition certainly has an outcome, and say if it then has not."""
        operation, operands, _ = self._nodes[condition]
        if loop not in self._loops[condition]:
            value = self.value(condition)
            return (_FOREVER, False) if value == outcome else (0, value is not None)
        if operation == op.NOT:
            return self._rounds(operands[0], not outcome, loop)
        if operation == op.BOTH and outcome:
            counts = [self._rounds(each, True, loop) for each in operands]
            return min(counts, key=lambda count: (count[0], not count[1]))
        lines = [self._line(each, loop) for each in operands] if operation in (op.LESS, op.EQUAL) else [None, None]
        if lines[0] is None or lines[1] is None:
            return 0, False
        start, step = lines[0].start - lines[1].start, lines[0].step - lines[1].step
        if operation == op.EQUAL and outcome:
            rounds = 0 if start else 1 if step else _FOREVER
        elif operation == op.EQUAL:
            meets = step != 0 and start % step == 0 and -start // step >= 0
            rounds = 0 if start == 0 else -start // step if meets else _FOREVER
        else:
            start, step = (-start - 1, -step) if outcome else (start, step)
            rounds = 0 if start < 0 else start // -step + 1 if step < 0 else _FOREVER
        valid_to = min(lines[0].valid_to, lines[1].valid_to)
        return (rounds, rounds < _FOREVER) if rounds <= valid_to else (valid_to + 1, False)

    def _line(self, node: int, loop: int) -> _Line | None:
        operation, operands, data = self._nodes[node]
        if loop not in self._loops[node]:
            value = self.value(node)
            return None if value is None else _Line(value, 0)
        if operation == op.COUNTER:
            return _Line(0, 1)
        lines = [line for each in operands if (line := self._line(each, loop)) is not None]
        if len(lines) < len(operands):
            return None
        first, last, valid_to = lines[0], lines[-1], min(line.valid_to for line in lines)
        if operation == op.ADD:
            return _Line(first.start + last.start, first.step + last.step, valid_to)
        if operation == op.MULTIPLY and not (first.step and last.step):
            return _Line(first.start * last.start, first.start * last.step + first.step * last.start, valid_to)
        if operation == op.SHIFT_LEFT and not last.step:
            return _Line(first.start << min(last.start, 64), first.step << min(last.start, 64), valid_to)
        if operation == op.FIRST_OR and first == _Line(0, 1) and lines[1].start == last.start:
            return last._replace(valid_to=valid_to)
        if operation == op.FIT:
            bits, is_signed = data
            start, step = op.fit(first.start, bits, is_signed), op.fit(first.step, bits, True)
            low = -(1 << (bits - 1)) if is_signed else 0
            room = low + (1 << bits) - 1 - start if step > 0 else start - low
            return _Line(start, step, min(valid_to, room // abs(step)) if step else valid_to)
        return None
