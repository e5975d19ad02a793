"""cvt: conversions between integer and floating-point types."""

from collections.abc import Callable

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ptx.code import Step
from cudrv.sim.ptx.formats import (
    DIRECTIONS,
    TO_INTEGER,
    element,
    flushed,
    largest,
    paired,
    rounded,
    saturated,
    value_of,
)
from cudrv.sim.ptx.operands import Site, decodes
from cudrv.sim.ptx.types import F32, F64, Type, constant

Conversion = Callable[[Array], Array]

_TO_WHOLE = tuple(f"{direction}i" for direction in DIRECTIONS)


@decodes("cvt")
def _convert(site: Site) -> Step:
    result, source = site.take_type(), site.take_type()
    if element(source) is not source:
        raise site.refuse()
    if not result.is_float:
        to_integer = _float_to_integer if source.is_float else _integer_to_integer
        return site.pure(to_integer(site, result, source), result, source)
    convert = _to_float(site, element(result), source)
    if element(result) is result:
        return site.pure(convert, result, source)
    return site.pure(lambda high, low: paired(convert(low), convert(high)), result, source, source)


def _integer_to_integer(site: Site, result: Type, source: Type) -> Conversion:
    if not site.take("sat"):
        return lambda a: a
    wanted, given = np.iinfo(result.dtype), np.iinfo(source.dtype)
    return lambda a: np.clip(a, max(wanted.min, given.min), min(wanted.max, given.max))


def _float_to_integer(site: Site, result: Type, source: Type) -> Conversion:
    to_whole, flushes = TO_INTEGER[site.need(*_TO_WHOLE)[:2]], site.take("ftz") and source is F32
    site.take("sat")  # it saturates in any case
    limits = np.iinfo(result.dtype)
    for_nan = constant(1 << (result.bits - 1) if source is F64 or result.bits == 64 else 0, result)

    def convert(held: Array) -> Array:
        whole = to_whole(value_of(flushed(held, source) if flushes else held, source).astype(np.float64))
        too_large = whole >= float(limits.max + 1)
        inside = np.where(too_large, 0, np.fmax(whole, limits.min)).astype(result.dtype)
        return np.where(np.isnan(whole), for_nan, np.where(too_large, constant(limits.max, result), inside))

    return convert


def _to_float(site: Site, result: Type, source: Type) -> Conversion:
    direction, to_whole = site.take("rna", *DIRECTIONS) or "rn", site.take(*_TO_WHOLE)
    flushes, clamps, rectifies, stays_finite = (site.take(name) for name in ("ftz", "sat", "relu", "satfinite"))
    # A long double holds any 64-bit integer, so that it is rounded only once.
    exact_type = np.longdouble if source.bits == 64 and not source.is_float else np.float64

    def convert(held: Array) -> Array:
        held = flushed(held, source) if flushes and source is F32 else held
        exact: Array = value_of(held, source).astype(exact_type)
        if to_whole:
            exact = TO_INTEGER[to_whole[:2]](exact)
        if clamps:
            exact = saturated(exact)
        if rectifies:
            exact = np.where(exact <= 0, 0, exact)
        if stays_finite:
            exact = np.clip(exact, -largest(result), largest(result))
        converted = rounded(exact, result, direction)
        return flushed(converted, result) if flushes and result is F32 else converted

    return convert
