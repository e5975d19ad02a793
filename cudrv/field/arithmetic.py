"""Launching the kernels of `field_arithmetic.cu` on arrays of 32-bit words in Montgomery form."""

import functools
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import cudrv
from cudrv import DeviceArray
from cudrv.field.constants import FieldConstants
from cudrv.field.words import output, packed, readable
from cudrv.interop.integers import c_type
from cudrv.kernels.module import bundled_module
from cudrv.streams._selection import resolve_context

# These must match `field_arithmetic.cu`.
_BLOCK = 256
_COMBINED_WORDS, _INVERTED_WORDS = 8 * _BLOCK, 16 * _BLOCK
_NO_CONSTANT = bytes(16)
_WORD = np.dtype(np.uint32)
# This must match `cudrv/field.cuh`.
UNDEFINED_WORD = 0xFFFFDEAD
# A thread of `find_word` or `fill_rows` takes up to 2 to the power of this many words.
_SEARCHED_BITS, _FILLED_BITS = 4, 10
# The terms that one thread sums, and the fewest consecutive words that a warp should read.
_TERMS, _SECTOR = 64, 8


class Operand(NamedTuple):
    """Either `words` on the device or a `constant`. If `single`, its one element is broadcast."""

    type: str
    words: DeviceArray | None
    single: bool
    constant: bytes = b""


def constant(field: FieldConstants, words: Sequence[int]) -> Operand:
    return Operand(field.name, None, True, struct.pack(f"<{len(words)}I", *words).ljust(16, b"\0"))


def exponent(value: int) -> Operand:
    return Operand("Exponent", None, True, value.to_bytes(16, "little"))


@functools.cache
def _kernel(instance: str) -> cudrv.Kernel:
    return bundled_module("field_arithmetic.cu", instance).kernel(instance)


@functools.cache
def _combiner(operation: str, left: str, left_single: bool, right: str, right_single: bool) -> cudrv.Kernel:
    kinds = ("Each", "One")
    return _kernel(f"combine<{operation}, {kinds[left_single]}<{left}>, {kinds[right_single]}<{right}>>")


def combine(operation: str, left: Operand, right: Operand, out: DeviceArray, degree: int) -> None:
    """Queue `out = operation(left, right)` for elements of `degree` words. The arrays may overlap in any way."""
    if not out.size:
        return
    kernel = _combiner(operation, left.type, left.single, right.type, right.single)
    target = output(out)
    kernel(
        target,
        None if left.words is None else readable(left.words, target),
        None if right.words is None else readable(right.words, target),
        left.constant or right.constant or _NO_CONSTANT,
        out.size // degree,
        grid=-(-out.size // _COMBINED_WORDS),
        block=_BLOCK,
    )
    if target is not out:
        cudrv.memcpy_async(out, target)


@functools.cache
def _plain_combiner(operation: str, field: str) -> cudrv.Kernel:
    return _combiner(operation, field, False, field, False)


def combined(operation: str, field: FieldConstants, left: DeviceArray, right: DeviceArray) -> DeviceArray | None:
    """Do `combine` into a new array in half the host's time.

    Return None unless the two are contiguous, alike and in the current context.
    """
    shape, size = left.shape, left.size
    if not (size and left.contiguous and right.contiguous and right.shape == shape):
        return None
    if not left.context is right.context is resolve_context(None):
        return None
    out, kernel = cudrv.empty(shape, _WORD), _plain_combiner(operation, field.name)
    kernel(out, left, right, _NO_CONSTANT, size // field.degree, grid=-(-size // _COMBINED_WORDS), block=_BLOCK)
    return out


def inverse(
    field: FieldConstants, words: DeviceArray, *, or_zero: bool, found: DeviceArray | None = None
) -> DeviceArray:
    """Queue the inversion of each element. Zero gives zero or `UNDEFINED_WORD`, and the latter sets `found`."""
    out, grid = cudrv.empty(words.shape, np.uint32), -(-words.size // _INVERTED_WORDS)
    kernel = _kernel(f"invert<{field}, {str(or_zero).lower()}>")
    kernel(out, packed(words), found, words.size // field.degree, grid=grid, block=_BLOCK)
    return out


def has_undefined(words: DeviceArray) -> bool:
    """Wait for the words, and return True if any is `UNDEFINED_WORD`."""
    with words.context:
        found, threads = cudrv.zeros((), np.uint32), -(-words.size >> _SEARCHED_BITS)
        _kernel(f"find_word<{UNDEFINED_WORD}u>")(found, packed(words), words.size, threads=threads, block=_BLOCK)
        return bool(found.to_host())


def undefine_rows(words: DeviceArray, flags: DeviceArray, row_bits: int) -> None:
    """Queue a fill with `UNDEFINED_WORD` of each row, of `2**row_bits` contiguous words, whose flag is set."""
    lane_bits = max(row_bits - _FILLED_BITS, 0)
    kernel = _kernel(f"fill_rows<{UNDEFINED_WORD}u>")
    kernel(words, flags, flags.size, row_bits, lane_bits, threads=flags.size << lane_bits, block=_BLOCK)


def total(base: FieldConstants, words: DeviceArray, axes: range) -> DeviceArray:
    """Sum over a range of consecutive axes."""
    shape = words.shape[: axes.start] + words.shape[axes.stop :]
    if not words.size:
        return cudrv.zeros(shape, np.uint32)
    outer, inner = math.prod(words.shape[: axes.start]), math.prod(words.shape[axes.stop :])
    terms, words = words.size // (outer * inner), packed(words)
    while True:
        least = -(-_SECTOR // inner) if terms > 2 * _SECTOR else 1
        parts = max(-(-terms // _TERMS), least)
        out = cudrv.empty(shape if parts == 1 else outer * parts * inner, np.uint32)
        _kernel(f"add_up<{base}>")(out, words, terms * inner, parts * inner, out.size, threads=out.size, block=_BLOCK)
        if parts == 1:
            return out
        terms, words = parts, out


def encode(base: FieldConstants, values: DeviceArray) -> tuple[DeviceArray, int]:
    """Convert integers to Montgomery form.

    Also return the flat index of the first value outside 0..p-1, or the number of values if there is none.
    """
    with values.context:
        out, first_bad = cudrv.empty(values.shape, np.uint32), cudrv.full((), values.size, np.uint64)
        kernel = _kernel(f"encode<{base}, {c_type(values.dtype)}>")
        kernel(out, packed(values), first_bad, out.size, threads=out.size, block=_BLOCK)
        return out, int(first_bad.to_host())
