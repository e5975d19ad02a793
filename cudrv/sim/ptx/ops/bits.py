"""Logic, shifts and bit fields. NumPy, like PTX, shifts everything out when a count passes the width."""

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ptx.code import Step
from cudrv.sim.ptx.operands import Site, decodes
from cudrv.sim.ptx.ops.integers import INTEGERS
from cudrv.sim.ptx.types import S32, U32, Type, integer

BITS = ("b16", "b32", "b64")

_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
# The byte selectors that each mode of prmt stands for, by the low two bits of its third operand.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _bit_length(value: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        value = value | value >> shift
    length: Array = np.bitwise_count(value).astype(np.uint32)
    return length


def _low_mask(count: Array, like: Array) -> Array:
    mask: Array = ~(~np.zeros(1, like.dtype) << count.astype(like.dtype))
    return mask


def _position(operand: Array, kind: Type) -> Array:
    """The start or the length of a bit field. Hardware takes its low byte only in the 32-bit forms."""
    return operand & 255 if kind.size == 4 else operand


def _joined(low: Array, high: Array) -> Array:
    both: Array = high.astype(np.uint64) << 32 | low
    return both


@decodes("and", "or", "xor")
def _logic(site: Site) -> Step:
    kind = site.take_type("pred", *BITS)
    return site.pure(getattr(np, f"bitwise_{site.name}"), kind, kind, kind)


@decodes("not", "cnot")
def _not(site: Site) -> Step:
    kind = site.take_type("pred", *BITS)
    return site.pure(np.invert if site.name == "not" else np.logical_not, kind, kind)


@decodes("lop3")
def _truth_table(site: Site) -> Step:
    kind, table = site.take_type("b32"), integer(site.operands[-1])
    if table is None:
        raise site.refuse(f"the table {site.operands[-1]}")

    def apply(a: Array, b: Array, c: Array, _: Array) -> Array:
        result = np.zeros(1, np.uint32)
        for row in (row for row in range(8) if table >> row & 1):
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return site.pure(apply, kind, kind, kind, kind, kind)


@decodes("shl", "shr")
def _shift(site: Site) -> Step:
    kind, shift = site.take_type(*BITS, *INTEGERS), np.left_shift if site.name == "shl" else np.right_shift
    return site.pure(lambda a, count: shift(a, np.minimum(count, kind.bits).astype(kind.dtype)), kind, kind, U32)


@decodes("shf")
def _funnel_shift(site: Site) -> Step:
    left, wraps, kind = site.need("l", "r") == "l", site.need("wrap", "clamp") == "wrap", site.take_type("b32")

    def shift(low: Array, high: Array, count: Array) -> Array:
        count = count & 31 if wraps else np.minimum(count, 32)
        shifted: Array = _joined(low, high) >> (32 - count if left else count)
        return shifted

    return site.pure(shift, kind, kind, kind, U32)


@decodes("popc")
def _population(site: Site) -> Step:
    return site.pure(np.bitwise_count, U32, site.take_type("b32", "b64"))


@decodes("clz")
def _leading_zeros(site: Site) -> Step:
    kind = site.take_type("b32", "b64")
    return site.pure(lambda a: kind.bits - _bit_length(a), U32, kind)


@decodes("bfind")
def _find_top_bit(site: Site) -> Step:
    kind, as_shift = site.take_type("u32", "u64", "s32", "s64"), site.take("shiftamt")

    def find(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a).view(kind.unsigned.dtype))
        return np.where(length == 0, 0xFFFFFFFF, kind.bits - length if as_shift else length - 1)

    return site.pure(find, U32, kind)


@decodes("fns")
def _find_nth_set_bit(site: Site) -> Step:
    def find(mask: Array, base: Array, offset: Array) -> Array:
        found: Array = np.full(1, -1)
        wanted, seen = np.maximum(np.abs(offset), 1), np.zeros(1, np.int64)
        for distance in range(32):
            position = base + distance * np.sign(offset)
            is_set = (position >= 0) & (mask >> np.clip(position, 0, 32) & 1 == 1)
            seen = seen + is_set
            found = np.where(is_set & (seen == wanted), position, found)
        return found

    return site.pure(find, U32, site.take_type("b32"), S32, S32)


@decodes("brev")
def _reverse(site: Site) -> Step:
    kind = site.take_type("b32", "b64")
    return site.pure(lambda a: _REVERSED_BYTES[a.byteswap().view(np.uint8)].view(kind.dtype), kind, kind)


@decodes("bfe")
def _extract(site: Site) -> Step:
    kind = site.take_type("u32", "u64", "s32", "s64")

    def extract(a: Array, start: Array, length: Array) -> Array:
        start, length = _position(start, kind), _position(length, kind)
        mask = _low_mask(length, a)
        field: Array = a >> np.minimum(start, kind.bits).astype(kind.dtype) & mask
        return np.where((field & ~(mask >> 1)) != 0, field | ~mask, field) if kind.signed else field

    return site.pure(extract, kind, kind, U32, U32)


@decodes("bfi")
def _insert(site: Site) -> Step:
    kind = site.take_type("b32", "b64")

    def insert(field: Array, base: Array, start: Array, length: Array) -> Array:
        start = _position(start, kind).astype(kind.dtype)
        mask = _low_mask(_position(length, kind), base) << start
        result: Array = base & ~mask | field << start & mask
        return result

    return site.pure(insert, kind, kind, kind, U32, U32)


@decodes("bmsk")
def _mask(site: Site) -> Step:
    keep, kind = 31 if site.need("wrap", "clamp") == "wrap" else 0xFFFFFFFF, site.take_type("b32")
    return site.pure(lambda start, length: _low_mask(length & keep, length) << (start & keep), kind, kind, kind)


@decodes("szext")
def _extend(site: Site) -> Step:
    wraps, kind = site.need("wrap", "clamp") == "wrap", site.take_type("u32", "s32")

    def extend(a: Array, bits: Array) -> Array:
        spare = (32 - (bits & 31 if wraps else np.minimum(bits, 32))).astype(kind.dtype)
        extended: Array = a << spare >> spare
        return extended

    return site.pure(extend, kind, kind, U32)


@decodes("prmt")
def _permute(site: Site) -> Step:
    kind, mode = site.take_type("b32"), site.take(*_PERMUTATIONS)

    def permute(low: Array, high: Array, selectors: Array) -> Array:
        if mode:
            selectors = np.array(_PERMUTATIONS[mode], np.uint32)[selectors & 3]
        source = _joined(low, high)
        result: Array = np.zeros(1, np.uint64)
        for place in range(4):
            selector = selectors >> 4 * place
            byte = source >> 8 * (selector & 7) & 255
            result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * place
        return result

    return site.pure(permute, kind, kind, kind, kind)
