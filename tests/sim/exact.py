"""Floating-point formats in exact rational arithmetic: the reference for rounding."""

import math
from fractions import Fraction

# Bits of exponent and of fraction.
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
TO_INTEGER = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def decode(bits, name):
    """A Python float, which holds every value of every format."""
    exponent_bits, fraction_bits = FORMATS[name]
    sign = -1.0 if bits >> (exponent_bits + fraction_bits) & 1 else 1.0
    exponent, fraction = divmod(bits % (1 << exponent_bits + fraction_bits), 1 << fraction_bits)
    if exponent == (1 << exponent_bits) - 1:
        return math.nan if fraction else sign * math.inf
    bias = (1 << exponent_bits - 1) - 1
    return sign * math.ldexp(fraction + (bool(exponent) << fraction_bits), max(exponent, 1) - bias - fraction_bits)


def nearest(value, name, direction="rn"):
    """`value`, an int, float or Fraction, rounded to the format."""
    if value == 0 or (isinstance(value, float) and not math.isfinite(value)):
        return float(value)
    exponent_bits, fraction_bits = FORMATS[name]
    bias, value, two = (1 << exponent_bits - 1) - 1, Fraction(value), Fraction(2)
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < two**exponent
    unit = two ** (max(exponent, 1 - bias) - fraction_bits)
    size, largest = abs(TO_INTEGER[direction](value / unit) * unit), (2 - two**-fraction_bits) * two**bias
    if size > largest:
        size = math.inf if direction in ("rn", "rp" if value > 0 else "rm") else largest
    return float(size) if value > 0 else -float(size)


def flush(value, name="f32"):
    return math.copysign(0, value) if abs(value) < 2.0 ** (2 - (1 << FORMATS[name][0] - 1)) else value


def fused(a, b, c, name, direction="rn"):
    """a * b + c, rounded once."""
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    total = Fraction(a) * Fraction(b) + Fraction(c)
    if total:
        return nearest(total, name, direction)
    negative = [math.copysign(1, a) != math.copysign(1, b), math.copysign(1, c) < 0]
    return -0.0 if (any(negative) if direction == "rm" else all(negative)) else 0.0


def product(a, b, name, direction="rn"):
    ordinary = a and b and math.isfinite(a) and math.isfinite(b)
    return nearest(Fraction(a) * Fraction(b), name, direction) if ordinary else a * b


def quotient(a, b, name, direction="rn"):
    if b == 0:
        return a * math.copysign(math.inf, b)
    ordinary = a and math.isfinite(a) and math.isfinite(b)
    return nearest(Fraction(a) / Fraction(b), name, direction) if ordinary else a / b


def square_root(a, name, direction="rn"):
    if not 0 < a < math.inf:
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**700)
    root = math.isqrt(scaled)
    # Half a unit stands for any remainder, which is far below the last place.
    return nearest(Fraction(2 * root + (root * root != scaled), 2**701), name, direction)
