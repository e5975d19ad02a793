"""Integer arithmetic, carry chains included."""

from collections.abc import Callable

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ptx.code import Step
from cudrv.sim.ptx.operands import Site, decodes
from cudrv.sim.ptx.syntax import Register
from cudrv.sim.ptx.threads import Group
from cudrv.sim.ptx.types import PRED, S32, TYPES, U32, Type

INTEGERS = ("u16", "u32", "u64", "s16", "s32", "s64")

_CARRY = Register(PRED, kept=True)
_LOW_WORD = 0xFFFFFFFF


def _high_product(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        wide = f"{a.dtype.kind}{2 * a.itemsize}"
        product: Array = a.astype(wide) * b.astype(wide)
        return (product >> 8 * a.itemsize).astype(a.dtype)
    x, y = a.view(np.uint64), b.view(np.uint64)
    x0, x1, y0, y1 = x & _LOW_WORD, x >> 32, y & _LOW_WORD, y >> 32
    middle = x1 * y0 + (x0 * y0 >> 32)
    high: Array = (x1 * y1 + (middle >> 32) + (x0 * y1 + (middle & _LOW_WORD) >> 32)).view(a.dtype)
    if a.dtype.kind == "i":
        high = high - (a >> 63 & b) - (b >> 63 & a)
    return high


def _product(site: Site, kind: Type) -> tuple[Callable[[Array, Array], Array], Type]:
    part = site.need("lo", "hi", "wide")
    if part != "wide":
        return np.multiply if part == "lo" else _high_product, kind
    if kind.size == 8:
        raise site.refuse()
    wide = kind.wide.dtype
    return lambda a, b: a.astype(wide) * b.astype(wide), kind.wide


def _saturated(exact: Array) -> Array:
    return np.clip(exact, -(1 << 31), (1 << 31) - 1)


def _chained(site: Site, kind: Type, terms: Callable[..., tuple[Array, Array]], first_carry: bool = False) -> Step:
    """The sum of two terms and a carry. As on hardware, a subtraction adds the complement: its carry is "no borrow"."""
    readers = [site.reader(text, kind) for text in site.operands[1:]]
    write, unsigned = site.writer(site.operands[0], kind.unsigned), kind.unsigned.dtype
    continues, sets_carry, first = site.name.endswith("c"), site.take("cc"), np.array([first_carry])

    def step(group: Group) -> None:
        a, b = (term.view(unsigned) for term in terms(*[read(group) for read in readers]))
        partial = a + b
        total = partial + (group[_CARRY] if continues else first)
        if sets_carry:
            group[_CARRY] = (partial < a) | (total < partial)
        write(group, total)

    return step


def _on_pairs(site: Site, operation: Callable[[Array, Array], Array]) -> Step | None:
    """The form of an instruction that works on two 16-bit integers in a word, if this is one."""
    packed = site.take("s16x2", "u16x2")
    if packed is None:
        return None
    half = TYPES[packed.removesuffix("x2")].dtype

    def apply(a: Array, b: Array) -> Array:
        return operation(a.view(half).reshape(-1, 2), b.view(half).reshape(-1, 2)).ravel().view(np.uint32)

    return site.pure(apply, U32, U32, U32)


@decodes("add", "sub", "addc", "subc")
def _add(site: Site) -> Step:
    if site.name == "add" and (step := _on_pairs(site, np.add)):
        return step
    kind, subtracts = site.take_type(*INTEGERS), site.name.startswith("sub")
    if site.name.endswith("c") or "cc" in site.modifiers:
        return _chained(site, kind, lambda a, b: (a, ~b if subtracts else b), first_carry=subtracts)
    operation = np.subtract if subtracts else np.add
    if kind is S32 and site.take("sat"):
        return site.pure(lambda a, b: _saturated(operation(a.astype(np.int64), b)), kind, kind, kind)
    return site.pure(operation, kind, kind, kind)


@decodes("mul")
def _multiply(site: Site) -> Step:
    kind = site.take_type(*INTEGERS)
    product, result = _product(site, kind)
    return site.pure(product, result, kind, kind)


@decodes("mad", "madc")
def _multiply_add(site: Site) -> Step:
    kind = site.take_type(*INTEGERS)
    product, result = _product(site, kind)
    if site.name == "madc" or "cc" in site.modifiers:
        return _chained(site, kind, lambda a, b, c: (product(a, b), c))
    if result is S32 and site.take("sat"):
        return site.pure(lambda a, b, c: _saturated(product(a, b).astype(np.int64) + c), result, kind, kind, result)
    return site.pure(lambda a, b, c: product(a, b) + c, result, kind, kind, result)


@decodes("mul24", "mad24")
def _multiply_24(site: Site) -> Step:
    kind, shift = site.take_type("u32", "s32"), 16 if site.need("lo", "hi") == "hi" else 0

    def product(a: Array, b: Array, c: Array | int = 0) -> Array:
        total: Array = ((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8) >> shift) + c
        return total

    return site.pure(product, kind, *[kind] * (2 if site.name == "mul24" else 3))


@decodes("div", "rem")
def _divide(site: Site) -> Step:
    kind, is_quotient = site.take_type(*INTEGERS), site.name == "div"
    unsigned = kind.unsigned.dtype

    def divide(a: Array, b: Array) -> Array:
        x, y = np.abs(a).view(unsigned), np.abs(b).view(unsigned)
        result: Array = (x // y if is_quotient else x % y).view(kind.dtype)
        if kind.signed:
            result = np.where((a ^ b if is_quotient else a) < 0, -result, result)
        # PTX leaves division by zero to the machine, which sets every bit.
        return result if b.all() else np.where(b == 0, ~np.zeros(1, kind.dtype), result)

    return site.pure(divide, kind, kind, kind)


@decodes("abs", "neg")
def _sign(site: Site) -> Step:
    kind = site.take_type("s16", "s32", "s64")
    return site.pure(np.abs if site.name == "abs" else np.negative, kind, kind)


@decodes("min", "max")
def _extreme(site: Site) -> Step:
    extreme = np.minimum if site.name == "min" else np.maximum
    choose = (lambda a, b: np.maximum(extreme(a, b), 0)) if site.take("relu") else extreme
    if step := _on_pairs(site, choose):
        return step
    kind = site.take_type(*INTEGERS)
    return site.pure(choose, kind, kind, kind)


@decodes("sad")
def _sum_of_differences(site: Site) -> Step:
    kind = site.take_type(*INTEGERS)
    return site.pure(lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c, kind, kind, kind, kind)


@decodes("dp4a", "dp2a")
def _dot_product(site: Site) -> Step:
    first_byte = 2 if site.name == "dp2a" and site.need("lo", "hi") == "hi" else 0
    left, right, count = site.take_type("u32", "s32"), site.take_type("u32", "s32"), int(site.name[2])

    def field(word: Array, index: int, bits: int) -> Array:
        value: Array = (word << (32 - bits * (index + 1)) >> (32 - bits)).astype(np.int64)
        return value

    def dot(a: Array, b: Array, c: Array) -> Array:
        return sum((field(a, i, 32 // count) * field(b, first_byte + i, 8) for i in range(count)), start=c)

    return site.pure(dot, U32, left, right, U32)
