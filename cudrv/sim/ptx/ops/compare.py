"""Comparison and selection."""

from collections.abc import Callable

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ptx.code import Step
from cudrv.sim.ptx.formats import element, flushed, halves, paired, rounded, value_of
from cudrv.sim.ptx.operands import Site, decodes
from cudrv.sim.ptx.threads import Group
from cudrv.sim.ptx.types import PRED, Type, constant

Binary = Callable[[Array, Array], Array]

_COMPARISONS: dict[str, Binary] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_OF_INTEGERS = _COMPARISONS | {"lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal}
_OF_FLOATS: dict[str, Binary] = _COMPARISONS | {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}


def _comparison(site: Site, kind: Type) -> Binary:
    if not kind.is_float:
        return _OF_INTEGERS[site.need(*_OF_INTEGERS)]
    compare, single = _OF_FLOATS[site.need(*_OF_FLOATS)], element(kind)
    if site.take("ftz"):
        return lambda a, b: compare(flushed(value_of(a, single), single), flushed(value_of(b, single), single))
    return lambda a, b: compare(value_of(a, single), value_of(b, single))


def _outcomes(site: Site, kind: Type, compare: Binary) -> Callable[[Group], list[Array]]:
    """The two results of a comparison: one for each half of a pair, or else the outcome and its opposite."""
    read_a, read_b = (site.reader(text, kind) for text in site.operands[1:3])
    logic = site.take("and", "or", "xor")
    read_c = site.reader(site.operands[3], PRED) if logic else None

    def outcomes(group: Group) -> list[Array]:
        a, b = read_a(group), read_b(group)
        if element(kind) is kind:
            results = [outcome := compare(a, b), ~outcome]
        else:
            results = list(map(compare, halves(a, kind), halves(b, kind)))
        if read_c is None:
            return results
        return [getattr(np, f"logical_{logic}")(result, read_c(group)) for result in results]

    return outcomes


@decodes("setp")
def _set_predicate(site: Site) -> Step:
    kind = site.take_type()
    compare = _comparison(site, kind)
    if len(site.operands) == 3 and "|" not in site.operands[0] and element(kind) is kind:
        return site.pure(compare, PRED, kind, kind)
    outcomes = _outcomes(site, kind, compare)
    writers = [site.writer(name, PRED) for name in site.operands[0].split("|")]

    def step(group: Group) -> None:
        for write, outcome in zip(writers, outcomes(group), strict=False):
            write(group, outcome)

    return step


@decodes("set")
def _set(site: Site) -> Step:
    result, kind = site.take_type(), site.take_type()
    outcomes, write = _outcomes(site, kind, _comparison(site, kind)), site.writer(site.operands[0], result)
    true = rounded(np.ones(1), element(result)) if result.is_float else constant(-1, result)
    if element(kind) is kind:
        return lambda group: write(group, np.where(outcomes(group)[0], true, 0))
    half = true.view(np.uint16)[:1]
    return lambda group: write(group, paired(*(np.where(outcome, half, 0) for outcome in outcomes(group))))


def _choose(a: Array, b: Array, choice: Array) -> Array:
    return np.where(choice, a, b)


@decodes("selp")
def _select(site: Site) -> Step:
    kind = site.take_type()
    return site.pure(_choose, kind, kind, kind, PRED)


@decodes("slct")
def _select_by_sign(site: Site) -> Step:
    kind, selector, flushes = site.take_type(), site.take_type("s32", "f32"), site.take("ftz")
    return site.pure(
        lambda a, b, c: _choose(a, b, (flushed(c, selector) if flushes else c) >= 0), kind, kind, kind, selector
    )
