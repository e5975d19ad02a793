"""Field arithmetic in Python integers and NumPy, from the published constants."""

from typing import NamedTuple

import numpy as np

from cudrv.field import BabyBear, BabyBear4, KoalaBear, KoalaBear4


class Published(NamedTuple):
    p: int
    generator: int
    two_adicity: int
    root: int
    nonresidue: int

    def root_for(self, length):
        return pow(self.root, (1 << self.two_adicity) // length, self.p)


_KOALA, _BABY = Published(0x7F000001, 3, 24, 0x6AC49F88, 3), Published(0x78000001, 31, 27, 0x1A427A41, 11)
PUBLISHED = {KoalaBear: _KOALA, KoalaBear4: _KOALA, BabyBear: _BABY, BabyBear4: _BABY}
BASES, EXTENSIONS = [KoalaBear, BabyBear], [KoalaBear4, BabyBear4]
FIELDS = [*BASES, *EXTENSIONS]


def element_shape(field):
    return (4,) if field in EXTENSIONS else ()


def values(field, shape, seed=0):
    """Random elements, a quarter of whose words are edge values, as they are or in Montgomery form."""
    p, rng = PUBLISHED[field].p, np.random.default_rng(seed)
    plain = [0, 1, 2, p - 1, p - 2, p // 2, p // 2 + 1]
    edges = plain + [value * pow(2, -32, p) % p for value in plain]
    shape = (*np.atleast_1d(shape).astype(int), *element_shape(field))
    return np.where(rng.random(shape) < 0.25, rng.choice(edges, shape), rng.integers(0, p, shape)).astype("u4")


def lifted(field, array):
    """Python integers with a last axis of 4, which for a base field is its embedding."""
    array = np.asarray(array).astype(object)
    return array if field in EXTENSIONS else np.stack([array, *[np.zeros_like(array)] * 3], -1)


def product(field, a, b):
    """Of lifted elements, by the schoolbook rule."""
    facts = PUBLISHED[field]
    result = np.zeros(np.broadcast_shapes(a.shape, b.shape), object)
    for i in range(4):
        for j in range(4):
            result[..., (i + j) % 4] += a[..., i] * b[..., j] * (facts.nonresidue if i + j >= 4 else 1)
    return result % facts.p


def power(field, a, exponent):
    result = lifted(KoalaBear, np.ones(a.shape[:-1], int))
    for bit in bin(exponent)[2:]:
        result = product(field, result, result)
        result = product(field, result, a) if bit == "1" else result
    return result


def powers(p, ratio, count):
    result = np.ones(1, "u8")
    while len(result) < count:
        result = np.concatenate([result, result * pow(ratio, len(result), p) % p])
    return result[:count]


def reversal(length):
    order = np.zeros(1, int)
    while len(order) < length:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order


def _along_rows(field, array, action):
    axis = -2 if field in EXTENSIONS else -1
    return np.moveaxis(action(np.moveaxis(np.asarray(array, "u8"), axis, -1)), -1, axis)


def reversed_rows(field, array):
    return _along_rows(field, array, lambda rows: rows[..., reversal(rows.shape[-1])])


def evaluations(field, coefficients, shift=1, blowup=1):
    """In natural order, by splitting into even and odd coefficients."""
    facts = PUBLISHED[field]
    p = facts.p

    def evaluate(rows):
        length = rows.shape[-1]
        if length == 1:
            return rows
        halves = evaluate(np.stack([rows[..., 0::2], rows[..., 1::2]]))
        even, odd = halves[0], halves[1] * powers(p, facts.root_for(length), length // 2) % p
        return np.concatenate([even + odd, even + p - odd], -1) % p

    def on_coset(rows):
        scaled = rows * powers(p, shift, rows.shape[-1]) % p
        return evaluate(np.concatenate([scaled, *[np.zeros_like(rows)] * (blowup - 1)], -1))

    return _along_rows(field, coefficients, on_coset)
