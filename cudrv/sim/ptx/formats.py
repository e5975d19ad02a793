"""Floating-point formats: exact widening to double, and rounding back in any direction."""

from collections.abc import Callable

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ptx.types import TYPES, Type

DIRECTIONS = ("rn", "rz", "rm", "rp")

TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}

# Bits of precision, and the exponent of the largest power of two.
_FORMATS = {"f16": (11, 15), "bf16": (8, 127), "tf32": (11, 127), "f32": (24, 127), "f64": (53, 1023)}
_NAN = {"f16": 0x7FFF, "bf16": 0x7FFF, "tf32": 0x7FFFE000, "f32": 0x7FFFFFFF, "f64": 0xFFF8 << 48}


def element(kind: Type) -> Type:
    return TYPES[kind.name.removesuffix("x2")]


def smallest_normal(kind: Type) -> float:
    return 2.0 ** (1 - _FORMATS[kind.name][1])


def largest(kind: Type) -> float:
    precision, top = _FORMATS[kind.name]
    return (2 - 2.0 ** (1 - precision)) * 2.0**top


def value_of(held: Array, kind: Type) -> Array:
    """As an array of one of NumPy's floating-point types."""
    if kind.name == "bf16":
        return (held.astype(np.uint32) << 16).view(np.float32)
    return held.view(np.float32) if kind.name == "tf32" else held


def rounded(exact: Array, kind: Type, direction: str = "rn") -> Array:
    """Round values of any floating-point type to `kind`, as a register holds it."""
    if direction != "rn" or kind.dtype.kind != "f":
        precision, top = _FORMATS[kind.name]
        exact = exact.astype(np.result_type(exact, np.float64))
        unit = np.maximum(np.frexp(exact)[1], 2 - top) - precision
        nearby = np.ldexp(TO_INTEGER[direction](np.ldexp(exact, -unit)), unit)
        # Rounding toward zero never gives an infinity.
        low = -largest(kind) if direction in ("rz", "rp") else -np.inf
        high = largest(kind) if direction in ("rz", "rm") else np.inf
        exact = np.where(np.isinf(exact), exact, np.clip(nearby, low, high))
    if kind.dtype.kind == "f":
        held = exact.astype(kind.dtype)
    else:
        held = (exact.astype(np.float32).view(np.uint32) >> (32 - kind.bits)).astype(kind.dtype)
    held.view(kind.unsigned.dtype)[np.isnan(exact)] = _NAN[kind.name]
    return held


def flushed(values: Array, kind: Type) -> Array:
    """With subnormal numbers made zero."""
    return np.where(np.abs(values) < smallest_normal(kind), np.copysign(np.zeros(1, values.dtype), values), values)


def saturated(values: Array) -> Array:
    """Clamped to 0..1, with zero for a NaN."""
    return np.where(values > 0, np.minimum(values, 1), 0)


def sum_to_odd(a: Array, b: Array) -> Array:
    """a + b in double, with an inexact sum made odd, so that rounding it again to fewer bits is right."""
    total = a + b
    part = total - a
    error = (a - (total - part)) + (b - part)
    inexact_and_even = (np.abs(error) > 0) & (total.view(np.uint64) & 1 == 0)
    return np.where(inexact_and_even, np.nextafter(total, np.copysign(np.inf, error)), total)


def halves(pairs: Array, kind: Type) -> tuple[Array, Array]:
    """The low and the high elements of packed pairs."""
    dtype = element(kind).dtype
    return pairs.astype(np.uint16).view(dtype), (pairs >> 16).astype(np.uint16).view(dtype)


def paired(low: Array, high: Array) -> Array:
    pairs: Array = low.view(np.uint16).astype(np.uint32) | high.view(np.uint16).astype(np.uint32) << 16
    return pairs
