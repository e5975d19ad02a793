"""Upper limits for a sum over all threads and rounds, in terms of the geometry and the arguments alone."""

import itertools
from collections.abc import Iterator

from cudrv.compiler.reach import polynomials as poly
from cudrv.compiler.reach.linear import Inequalities
from cudrv.compiler.reach.polynomials import Polynomial
from cudrv.compiler.reach.stored import MOST_LIMITS
from cudrv.compiler.reach.symbols import Symbols

_MOST_STEPS = 30


class Limits:
    """Takes the variables out of a sum, the highest first, each by one of the inequalities in which it is highest."""

    def __init__(self, symbols: Symbols, inequalities: Inequalities) -> None:
        self._symbols, self._steps = symbols, 0
        self._bounds: dict[int, list[Polynomial]] = {}
        # The test that is nearest to the access is the likeliest to be the one that guards it.
        for each in reversed(inequalities):
            self._bounds.setdefault(poly.last_variable(each), []).append(self._tightened(each))

    def of(self, value: Polynomial, enough: int) -> list[Polynomial]:
        """Return a few limits. Which is the lowest depends on the launch, so only a constant can be `enough`."""
        self._steps = _MOST_STEPS
        # Of those that differ by a constant, only the lowest is of use.
        lowest: dict[Polynomial, int] = {}
        for offset, rest in map(poly.split_constant, self._limits(value)):
            lowest[rest] = min(offset, lowest.get(rest, offset))
            if len(lowest) == MOST_LIMITS or (not rest and offset <= enough):
                break
        return [poly.plus(rest, poly.constant(offset)) for rest, offset in lowest.items()]

    def _tightened(self, inequality: Polynomial) -> Polynomial:
        """Divide by the variables' common factor, so that `4 * i < n` gives a whole number of fours."""
        parts = dict(poly.by_variable(inequality))
        rest = parts.pop(0)
        if (factor := poly.common_factor(parts.values())) <= 1:
            return inequality
        varying = tuple((monomial, value // factor) for monomial, value in poly.plus(inequality, rest, -1))
        return poly.plus(varying, self._symbols.uniform_quotient(rest, poly.constant(factor)))

    def _limits(self, value: Polynomial) -> Iterator[Polynomial]:
        if not (variable := poly.last_variable(value)):
            yield value
            return
        factor = poly.by_variable(value)[variable]
        rises = poly.seems_positive(factor)
        # No variable is negative.
        bounds = [*self._bounds.get(variable, ()), *self._symbols.variables[variable].bounds, poly.symbol(variable)]
        for bound in bounds:
            own = poly.by_variable(bound)[variable]
            if poly.seems_positive(own) != rises and self._steps > 0:
                self._steps -= 1
                for without in self._without(variable, value, factor, bound, own):
                    yield from self._limits(without)

    def _without(
        self, variable: int, value: Polynomial, factor: Polynomial, bound: Polynomial, own: Polynomial
    ) -> Iterator[Polynomial]:
        """Yield sums that are at least `value` and lack a variable, whose factors there and in `bound` are given."""
        rest = tuple(term for term in bound if variable not in term[0])
        ratio = poly.exact_quotient(factor, own)
        is_whole = poly.as_constant(own) in (1, -1)
        if ratio is not None and (product := poly.times(ratio, bound)) is not None:
            yield poly.plus(value, product, -1)
            if is_whole or poly.last_variable(rest):
                return
        # The variable's own extreme is a whole number, which may be well short of what the inequality allows.
        sign = -1 if poly.seems_positive(own) else 1
        for most in itertools.islice(self._limits(rest), 2):
            extreme = poly.scaled(self._symbols.uniform_quotient(most, poly.scaled(own, -sign)), sign)
            if (product := poly.times(factor, extreme)) is not None:
                yield poly.plus(tuple(term for term in value if variable not in term[0]), product)
