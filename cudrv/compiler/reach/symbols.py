"""The symbols of the polynomials: what each uniform one stands for, and what each variable's range is."""

from typing import NamedTuple

from cudrv.compiler.reach import polynomials as poly
from cudrv.compiler.reach.polynomials import FIRST_VARIABLE, ONE, ZERO, Polynomial
from cudrv.compiler.reach.stored import GEOMETRY_COUNT, Operation

Definition = tuple[Operation, Polynomial, Polynomial, Polynomial]
# A compiler divides by a constant by multiplying with a number of at least this size, and shifting.
_LEAST_RECIPROCAL = 1 << 14


class Variable(NamedTuple):
    role: int
    """As in `Site.variables`."""
    bounds: tuple[Polynomial, ...]
    """Sums that are not negative, which define it in terms of lower variables."""


class Symbols:
    """Variables are ordered: the indices first, then each loop's counter, each followed by what is derived from it."""

    def __init__(self) -> None:
        self.inputs: dict[int, tuple[int, ...]] = {}
        """As in `Reach.inputs`. The symbols below these are the geometry."""
        self.definitions: dict[int, Definition] = {}
        self.variables = {
            FIRST_VARIABLE + at: Variable(at, (_below(poly.symbol(FIRST_VARIABLE + at), poly.symbol(at)),))
            for at in range(6)
        }
        self.divisions: dict[int, tuple[Polynomial, Polynomial]] = {}
        """The dividend and divisor of each variable that is a quotient."""
        self.remainders: dict[int, tuple[Polynomial, Polynomial]] = {}
        self.as_remainder: dict[Polynomial, tuple[Polynomial, Polynomial]] = {}
        """The same, by the remainder as it is written with its quotient."""
        self._known: dict[object, Polynomial] = {}

    def input(self, place: tuple[int, ...]) -> Polynomial:
        if place not in self._known:
            self.inputs[number := GEOMETRY_COUNT + len(self._known)] = place
            self._known[place] = poly.symbol(number)
        return self._known[place]

    def uniform(
        self, operation: Operation, first: Polynomial, second: Polynomial = ZERO, third: Polynomial = ZERO
    ) -> Polynomial:
        """Return a symbol for a value that is no polynomial."""
        if (definition := (operation, first, second, third)) not in self._known:
            self.definitions[number := GEOMETRY_COUNT + len(self._known)] = definition
            self._known[definition] = poly.symbol(number)
        return self._known[definition]

    def counter(self, loop: int) -> int:
        self.variables.setdefault(number := FIRST_VARIABLE * (1 + loop), Variable(6 + loop, ()))
        return number

    def quotient(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
        if not divisor or poly.last_variable(divisor):
            return None
        if (exact := poly.exact_quotient(dividend, divisor)) is not None:
            return exact
        if not poly.last_variable(dividend):
            return self.uniform_quotient(dividend, divisor)
        if (by := poly.as_constant(divisor)) is not None:
            inner = self.divisions.get(poly.last_variable(dividend))
            if inner is not None and dividend == poly.symbol(poly.last_variable(dividend)):
                return self.quotient(inner[0], poly.scaled(inner[1], by))
            factor = poly.common_factor([dividend])
            if factor > _LEAST_RECIPROCAL and (true := round(by / factor)) > 0 and 0 <= factor * true - by < true:
                return self.quotient(tuple((each, value // factor) for each, value in dividend), poly.constant(true))
        if (key := ("quotient", dividend, divisor)) not in self._known:
            number = self._next_variable(dividend)
            if (product := poly.times(poly.symbol(number), divisor)) is None:
                return None
            rest = poly.plus(dividend, product, -1)
            self.variables[number] = Variable(-1, (rest, _below(rest, divisor)))
            self.divisions[number] = self.as_remainder[rest] = dividend, divisor
            self._known[key] = poly.symbol(number)
        return self._known[key]

    def uniform_quotient(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial:
        numbers = poly.as_constant(dividend), poly.as_constant(divisor)
        if numbers[0] is not None and numbers[1]:
            return poly.constant(numbers[0] // numbers[1])
        # With the constant set apart, (16 * n - 1) / 16 is seen to be n - 1.
        offset, rest = poly.split_constant(dividend)
        if (exact := poly.exact_quotient(rest, divisor)) is not None and numbers[1]:
            return poly.plus(exact, poly.constant(offset // numbers[1]))
        return self.uniform(Operation.DIVIDE, dividend, divisor)

    def remainder(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
        if not poly.last_variable(dividend) and not poly.last_variable(divisor):
            return self.uniform(Operation.REMAINDER, dividend, divisor)
        if (key := ("remainder", dividend, divisor)) not in self._known:
            quotient = self.quotient(dividend, divisor)
            if quotient is None or (product := poly.times(quotient, divisor)) is None:
                return None
            if not (rest := poly.plus(dividend, product, -1)):
                return ZERO
            value = poly.symbol(number := self._next_variable(rest))
            # Only the last two are needed. The others are there as simple limits.
            bounds = _below(value, divisor), poly.plus(dividend, value, -1), poly.plus(rest, value, -1)
            self.variables[number] = Variable(-1, (*bounds, poly.plus(value, rest, -1)))
            self.remainders[number], self._known[key] = (dividend, divisor), value
        return self._known[key]

    def _next_variable(self, derived_from: Polynomial) -> int:
        return poly.last_variable(derived_from) // FIRST_VARIABLE * FIRST_VARIABLE + len(self.variables)


def _below(value: Polynomial, limit: Polynomial) -> Polynomial:
    return poly.plus(poly.plus(limit, value, -1), ONE, -1)
