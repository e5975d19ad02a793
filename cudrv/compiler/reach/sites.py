"""From a kernel's accesses to the few ends of them that a launch must be checked against."""

from collections.abc import Iterator
from typing import NamedTuple

from cudrv.compiler.reach import polynomials as poly
from cudrv.compiler.reach.accesses import Access
from cudrv.compiler.reach.limits import Limits
from cudrv.compiler.reach.linear import Inequalities, Linear
from cudrv.compiler.reach.polynomials import Polynomial
from cudrv.compiler.reach.stored import MOST_ROWS, MOST_VARIABLES, SHARED_MEMORY
from cudrv.compiler.reach.symbols import Symbols

Place = tuple[int, int]
"""A parameter's index and an offset in it."""


class End(NamedTuple):
    """What becomes a `stored.Site`."""

    pointer: Place
    is_upward: bool
    needed: Polynomial
    """The bytes that the access needs on that side of the pointer."""
    limits: list[Polynomial]
    inequalities: Inequalities
    """With those that define its variables."""
    variables: list[int]
    access: Access


def ends(symbols: Symbols, accesses: list[Access], pointers: set[Place] | None) -> Iterator[End]:
    """Yield the ends, those of writes first. With no `pointers`, any input of eight bytes may be one."""
    # Of accesses that differ only by a constant offset, the outermost stand for the rest.
    outermost: dict[tuple[Place, bool, Inequalities, Polynomial], tuple[int, Access]] = {}
    linear = Linear(symbols)
    for access in sorted(accesses, key=lambda access: not access.writes):
        for given, address in linear.cases(access.address):
            if (split := _split(symbols, address, pointers)) is None:
                continue
            offset, rest = poly.split_constant(split[1])
            for way in linear.combined(linear.ways(access.condition), [given]):
                for is_upward, needed in ((True, offset + access.size), (False, -offset)):
                    key = split[0], is_upward, way, rest
                    if key not in outermost or needed > outermost[key][0]:
                        outermost[key] = needed, access
    found: dict[tuple[Inequalities, Polynomial], list[Polynomial]] = {}
    for (pointer, is_upward, way, rest), (offset, access) in outermost.items():
        varying = rest if is_upward else poly.scaled(rest, -1)
        if not is_upward and symbols.is_plainly_not_negative(poly.plus(rest, poly.constant(-offset))):
            continue
        variables, inequalities = _closed(symbols, varying, way)
        if len(variables) > MOST_VARIABLES or len(inequalities) >= MOST_ROWS:
            continue
        if (way, varying) not in found:
            found[way, varying] = Limits(symbols, way).of(varying, -offset)
        if limits := [poly.plus(limit, poly.constant(offset)) for limit in found[way, varying]]:
            yield End(
                pointer, is_upward, poly.plus(varying, poly.constant(offset)), limits, inequalities, variables, access
            )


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
