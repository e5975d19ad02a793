"""From a kernel's accesses to the few ends of them that a launch must be checked against."""

from collections.abc import Iterator
from typing import NamedTuple

from cudrv.compiler.reach import operations as op
from cudrv.compiler.reach import polynomials as poly
from cudrv.compiler.reach.accesses import Access
from cudrv.compiler.reach.expressions import Node
from cudrv.compiler.reach.limits import Limits
from cudrv.compiler.reach.linear import Inequalities, Linear
from cudrv.compiler.reach.polynomials import Polynomial
from cudrv.compiler.reach.stored import MOST_ROWS, MOST_VARIABLES, SHARED_MEMORY
from cudrv.compiler.reach.symbols import Symbols

Place = tuple[int, int]
"""A parameter's index and an offset in it."""

# An expression that uses its parts twice has twice as many paths at each level.
_MOST_DEPTH = 10


class End(NamedTuple):
    """What becomes a `stored.Site`."""

    pointer: Place
    is_upward: bool
    wraps: bool
    needed: Polynomial
    """The bytes that the access needs on that side of the pointer."""
    limits: list[Polynomial]
    inequalities: Inequalities
    """With those that define its variables."""
    variables: list[int]
    access: Access


class _Kind(NamedTuple):
    """What ends have in common that differ only by a constant, and of which the outermost stands for the rest."""

    pointer: Place
    is_upward: bool
    wraps: bool
    way: Inequalities
    varying: Polynomial


def ends(symbols: Symbols, accesses: list[Access], pointers: set[Place] | None) -> Iterator[End]:
    """Yield the ends, those of writes first. With no `pointers`, any input of eight bytes may be one."""
    outermost: dict[_Kind, tuple[int, Access]] = {}
    linear = Linear(symbols)
    # Of two that reach as far, the one with the stricter bound is kept.
    for access in sorted(accesses, key=lambda access: (not access.writes, access.may_be_widened)):
        for kind, needed in _needs(symbols, linear, access, pointers):
            if kind not in outermost or needed > outermost[kind][0]:
                outermost[kind] = needed, access
    found: dict[tuple[Inequalities, Polynomial], list[Polynomial]] = {}
    for kind in sorted(outermost, key=lambda kind: kind.wraps):
        (pointer, is_upward, wraps, way, varying), (offset, access) = kind, outermost[kind]
        needs = poly.plus(varying, poly.constant(offset))
        if not is_upward and poly.is_plainly_not_negative(poly.scaled(needs, -1)):
            continue
        variables, inequalities = _closed(symbols, varying, way)
        if len(variables) > MOST_VARIABLES or len(inequalities) >= MOST_ROWS:
            continue
        if (way, varying) not in found:
            found[way, varying] = Limits(symbols, way).of(varying, -offset)
        limits = [poly.plus(limit, poly.constant(offset)) for limit in found[way, varying]]
        if limits and not (wraps and any(poly.is_plainly_not_negative(poly.scaled(each, -1)) for each in limits)):
            yield End(pointer, is_upward, wraps, needs, limits, inequalities, variables, access)


def _needs(
    symbols: Symbols, linear: Linear, access: Access, pointers: set[Place] | None
) -> Iterator[tuple[_Kind, int]]:
    """Yield an access's ends, each with the constant part of what it needs."""
    for given, address in linear.cases(access.address):
        if (split := _split(symbols, address, pointers)) is None:
            continue
        offset, rest = poly.split_constant(split[1])
        # Shared memory has nothing before it, and addresses of 32 bits.
        indices = [] if split[0] == SHARED_MEMORY else list(_unsigned_indices(access.address, 1))
        for way in linear.combined(linear.ways(access.condition), [given]):
            yield _Kind(split[0], True, False, way, rest), offset + access.size
            yield _Kind(split[0], False, False, way, poly.scaled(rest, -1)), -offset
            for index, scale in indices:
                for also, value in linear.cases(index):
                    below, varying = poly.split_constant(poly.scaled(value, -scale))
                    for both in linear.combined([way], [also]):
                        yield _Kind(split[0], False, True, both, varying), below


def _unsigned_indices(node: Node, scale: int, depth: int = 0) -> Iterator[tuple[Node, int]]:
    """Yield the numbers of 32 bits that an address takes without their sign, each with about its factor."""
    if node.operation == op.FIT and node.data[0] < 64:
        if node.data == (32, 0):
            yield node, scale
        return
    parts = node.operands
    if node.operation in (op.MULTIPLY, op.SHIFT_LEFT):
        if number := parts[1].constant:
            scale *= abs(number) if node.operation == op.MULTIPLY else 1 << min(number, 64)
        # A stride is no index.
        parts = tuple(each for each in parts if each.depends or not node.depends)
    elif node.operation in (op.SELECT, op.FIRST_OR):
        parts = parts[1:]
    elif node.operation not in (op.ADD, op.FIT):
        return
    for part in parts if depth < _MOST_DEPTH else ():
        yield from _unsigned_indices(part, scale, depth + 1)


def _split(symbols: Symbols, address: Polynomial, pointers: set[Place] | None) -> tuple[Place, Polynomial] | None:
    """Return the one pointer that an address is made from, and the offset."""
    found = []
    for monomial, value in address:
        place = symbols.inputs.get(monomial[0], ()) if len(monomial) == 1 and value == 1 else ()
        if place == SHARED_MEMORY or (place[2:] == (8,) and (pointers is None or place[:2] in pointers)):
            found.append(((place[0], place[1]), poly.plus(address, poly.symbol(monomial[0]), -1)))
    return found[0] if len(found) == 1 else None


def _closed(symbols: Symbols, value: Polynomial, way: Inequalities) -> tuple[list[int], Inequalities]:
    """Return the variables that a sum and its inequalities have, and those with the variables' own added."""
    variables: set[int] = set()
    sums = [value, *way]
    for each in sums:
        for variable in poly.by_variable(each).keys() - variables - {0}:
            variables.add(variable)
            sums += symbols.variables[variable].bounds
    return sorted(variables), tuple(dict.fromkeys(sums[1:]))
