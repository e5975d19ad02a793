"""Polynomials with integer factors, which are linear in their variables.

A symbol is a number. Those below `FIRST_VARIABLE` are uniform: the same for all threads of a launch. The others are
variables, such as a thread's index or a loop's counter. All are taken not to be negative.
"""

import functools
import math
from collections.abc import Iterable, Mapping

from cudrv.compiler.reach.stored import GEOMETRY_COUNT

Monomial = tuple[int, ...]
"""Symbols in ascending order, so any variable is the last."""
Polynomial = tuple[tuple[Monomial, int], ...]
"""Monomials in ascending order, with their factors."""

FIRST_VARIABLE = 1 << 20
ZERO: Polynomial = ()
ONE: Polynomial = (((), 1),)
_MOST_TERMS, _MOST_DEGREE = 32, 8


def constant(value: int) -> Polynomial:
    return (((), value),) if value else ZERO


def symbol(number: int) -> Polynomial:
    return (((number,), 1),)


def as_constant(polynomial: Polynomial) -> int | None:
    if not polynomial:
        return 0
    return polynomial[0][1] if len(polynomial) == 1 and not polynomial[0][0] else None


def split_constant(polynomial: Polynomial) -> tuple[int, Polynomial]:
    return (polynomial[0][1], polynomial[1:]) if polynomial and not polynomial[0][0] else (0, polynomial)


@functools.cache
def plus(first: Polynomial, second: Polynomial, factor: int = 1) -> Polynomial:
    """Return `first + factor * second`."""
    terms = dict(first)
    for monomial, value in second:
        if total := terms.pop(monomial, 0) + factor * value:
            terms[monomial] = total
    return tuple(sorted(terms.items()))


def scaled(polynomial: Polynomial, factor: int) -> Polynomial:
    return tuple([(monomial, value * factor) for monomial, value in polynomial]) if factor else ZERO


@functools.cache
def times(first: Polynomial, second: Polynomial) -> Polynomial | None:
    """Return None if the product is not linear, or is too large to be of use."""
    if len(first) * len(second) > _MOST_TERMS:
        return None
    terms: dict[Monomial, int] = {}
    for left, left_value in first:
        for right, right_value in second:
            monomial = tuple(sorted(left + right))
            if len(monomial) > _MOST_DEGREE or (len(monomial) > 1 and monomial[-2] >= FIRST_VARIABLE):
                return None
            terms[monomial] = terms.get(monomial, 0) + left_value * right_value
    return tuple(sorted(term for term in terms.items() if term[1]))


@functools.cache
def exact_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """Return the polynomial whose product with `divisor` is `dividend`, or None."""
    quotient, (leading, leading_value) = ZERO, max(divisor, key=_order)
    while dividend:
        monomial, value = max(dividend, key=_order)
        rest = list(monomial)
        for each in leading:
            if each not in rest:
                return None
            rest.remove(each)
        term = ((tuple(rest), value // leading_value),)
        if value % leading_value or (product := times(term, divisor)) is None:
            return None
        quotient, dividend = plus(quotient, term), plus(dividend, product, -1)
    return quotient


def _order(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return len(term[0]), term[0]


@functools.cache
def seems_positive(polynomial: Polynomial) -> bool:
    """Guess the sign of a uniform polynomial, as that for large values of its symbols."""
    return max(polynomial, key=_order)[1] > 0


@functools.cache
def is_plainly_not_negative(polynomial: Polynomial) -> bool:
    """Unlike the geometry and the variables, an argument may be negative after all."""
    return all(
        value > 0 and not any(GEOMETRY_COUNT <= each < FIRST_VARIABLE for each in monomial)
        for monomial, value in polynomial
    )


def common_factor(polynomials: Iterable[Polynomial]) -> int:
    return math.gcd(*(value for polynomial in polynomials for _, value in polynomial))


@functools.cache
def last_variable(polynomial: Polynomial) -> int:
    """Return the highest variable, or 0 for a uniform polynomial."""
    last = max([monomial[-1] for monomial, _ in polynomial if monomial], default=0)
    return last if last >= FIRST_VARIABLE else 0


@functools.cache
def by_variable(polynomial: Polynomial) -> Mapping[int, Polynomial]:
    """Return the factor of each variable, and under 0 the uniform rest."""
    parts: dict[int, list[tuple[Monomial, int]]] = {0: []}
    for monomial, value in polynomial:
        if monomial and monomial[-1] >= FIRST_VARIABLE:
            parts.setdefault(monomial[-1], []).append((monomial[:-1], value))
        else:
            parts[0].append((monomial, value))
    return {variable: tuple(sorted(terms)) for variable, terms in parts.items()}


def forget_results() -> None:
    """Empty the caches, which are of use only while one module is analysed."""
    for function in (plus, times, exact_quotient, seems_positive, is_plainly_not_negative, last_variable, by_variable):
        function.cache_clear()
