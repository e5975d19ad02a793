"""Floating-point instructions, each with its meaning in exact arithmetic. One NaN counts as any other."""

import math
import operator
from functools import partial

from sim import exact
from sim.exact import TO_INTEGER, flush, nearest
from sim.integer_cases import INTEGERS, ORDERS, case, clamp
from sim.opcodes import Case

_OPERATIONS = {
    "add": (2, lambda a, b, **how: exact.fused(a, 1.0, b, **how)),
    "sub": (2, lambda a, b, **how: exact.fused(b, -1.0, a, **how)),
    "mul": (2, exact.product),
    "fma": (3, exact.fused),
    "div": (2, exact.quotient),
    "rcp": (1, partial(exact.quotient, 1.0)),
    "sqrt": (1, exact.square_root),
}


def _same(kind, arity):
    return " ".join([kind] * (arity + 1))


def _saturating(function):
    return lambda *operands: min(value, 1.0) if (value := function(*operands)) > 0 else 0.0


def _flushing(opcode, types, function, kind="f32"):
    def unflushed(*operands):
        return function(*(flush(operand, kind) for operand in operands))

    def is_specified(*operands):
        """PTX does not say whether a result that rounds up to the smallest normal number is flushed."""
        value = unflushed(*operands)
        return flush(value, kind) == 0 or flush(math.nextafter(value, 0), kind) != 0

    return case(opcode, types, lambda *operands: flush(unflushed(*operands), kind), domain=is_specified)


def _in_pairs(function):
    return lambda *pairs: tuple(map(function, *pairs))


def _extreme(choose, a, b):
    numbers = [x for x in (a, b) if not math.isnan(x)]
    return choose(numbers, key=lambda x: (x, math.copysign(1, x)), default=math.nan)


def _signs_and_extremes(kind):
    wrap, same = _in_pairs if kind.endswith("x2") else lambda function: function, partial(_same, kind)
    yield case(f"abs.{kind}", same(1), wrap(abs))
    yield case(f"neg.{kind}", same(1), wrap(operator.neg))
    yield case(f"min.{kind}", same(2), wrap(partial(_extreme, min)))
    yield case(f"max.{kind}", same(2), wrap(partial(_extreme, max)))


def _arithmetic(kind):
    for name, (arity, function) in _OPERATIONS.items():
        for direction in TO_INTEGER:
            yield case(
                f"{name}.{direction}.{kind}", _same(kind, arity), partial(function, name=kind, direction=direction)
            )
    yield from _signs_and_extremes(kind)
    yield case(f"copysign.{kind}", _same(kind, 2), lambda a, b: math.copysign(b, a), domain=lambda a, b: a == a)


def singles():
    yield from _arithmetic("f32")
    for name, (arity, function) in _OPERATIONS.items():
        to_nearest = partial(function, name="f32")
        yield _flushing(f"{name}.rn.ftz.f32", _same("f32", arity), to_nearest)
        if name in ("add", "sub", "mul", "fma"):
            yield case(f"{name}.rn.sat.f32", _same("f32", arity), _saturating(to_nearest))
    yield case("min.NaN.f32", "f32 f32 f32", lambda a, b: _extreme(min, a, b) if a == a and b == b else math.nan)
    yield _flushing("max.ftz.f32", "f32 f32 f32", partial(_extreme, max))
    yield case("neg.ftz.f32", "f32 f32", lambda a: -flush(a))
    yield Case("add.f32 d, a, 0f3FC00000", ("f32", "f32"), lambda a: exact.fused(a, 1.0, 1.5, "f32"))
    yield Case("mul.f32 d, a, -0.25", ("f32", "f32"), lambda a: exact.product(a, -0.25, "f32"))


def doubles():
    yield from _arithmetic("f64")


def halves():
    for kind in ("f16", "bf16"):
        for name in ("add", "sub", "mul", "fma"):
            arity, function = _OPERATIONS[name][0], partial(_OPERATIONS[name][1], name=kind)
            yield case(f"{name}.rn.{kind}", _same(kind, arity), function)
            yield case(f"{name}.rn.{kind}x2", _same(f"{kind}x2", arity), _in_pairs(function))
        yield from _signs_and_extremes(kind)
        yield from _signs_and_extremes(f"{kind}x2")
        yield case(f"fma.rn.relu.{kind}", _same(kind, 3))
    yield case("mul.rn.sat.f16", _same("f16", 2), _saturating(partial(exact.product, name="f16")))
    yield _flushing("mul.rn.ftz.f16", _same("f16", 2), partial(exact.product, name="f16"), "f16")


def _order(function, if_unordered, a, b):
    return if_unordered if math.isnan(a) or math.isnan(b) else function(a, b)


def comparisons():
    for kind in exact.FORMATS:
        types = f"pred {kind} {kind}"
        for name, function in ORDERS.items():
            yield case(f"setp.{name}.{kind}", types, partial(_order, function, False))
            yield case(f"setp.{name}u.{kind}", types, partial(_order, function, True))
        yield case(f"setp.num.{kind}", types, lambda a, b: a == a and b == b)
        yield case(f"setp.nan.{kind}", types, lambda a, b: a != a or b != b)
    for kind in ("f32", "f64"):
        yield case(f"testp.finite.{kind}", f"pred {kind}", math.isfinite)
        yield case(f"testp.infinite.{kind}", f"pred {kind}", math.isinf)
        yield case(f"testp.notanumber.{kind}", f"pred {kind}", math.isnan)
        yield case(f"testp.number.{kind}", f"pred {kind}", lambda a: a == a)
        yield case(f"testp.subnormal.{kind}", f"pred {kind}", lambda a, kind=kind: a != 0 and flush(a, kind) == 0)
        yield case(f"testp.normal.{kind}", f"pred {kind}")
    yield case("setp.eq.ftz.f32", "pred f32 f32", lambda a, b: flush(a) == flush(b))
    yield case("set.lt.f16.f16", "f16 f16 f16", lambda a, b: float(a < b))
    yield case("set.lt.f16x2.f16x2", "f16x2 f16x2 f16x2", _in_pairs(lambda a, b: float(a < b)))
    yield case("set.lt.u32.f16x2", "u32 f16x2 f16x2", lambda a, b: 0xFFFF * (a[0] < b[0]) + 0xFFFF0000 * (a[1] < b[1]))
    yield Case(".reg .pred x; setp.gt.f16x2 x|d, a, b", ("pred", "f16x2", "f16x2"), lambda a, b: a[1] > b[1])
    yield case("slct.u32.f32", "u32 u32 u32 f32", lambda a, b, c: a if c >= 0 else b)


def _whole(direction, a):
    return math.copysign(TO_INTEGER[direction](a), a) if math.isfinite(a) else a


def _to_integer(kind, direction, a):
    return None if math.isnan(a) else int(clamp(_whole(direction, a), kind))


def to_integers():
    for source in ("f16", "f32", "f64"):
        for direction in TO_INTEGER:
            yield case(f"cvt.{direction}i.{source}.{source}", _same(source, 1), partial(_whole, direction))
            for to in INTEGERS:
                yield case(f"cvt.{direction}i.{to}.{source}", f"{to} {source}", partial(_to_integer, to, direction))
    for to in ("u8", "s8"):
        yield case(f"cvt.rzi.{to}.f32", f"{to} f32", partial(_to_integer, to, "rz"))
    yield case("cvt.rni.s32.bf16", "s32 bf16", partial(_to_integer, "s32", "rn"))
    yield case("cvt.rpi.ftz.s32.f32", "s32 f32", lambda a: _to_integer("s32", "rp", flush(a)))


def to_floats():
    narrower = {"f64": (), "f32": ("f64",), "f16": ("f32", "f64"), "bf16": ("f32", "f64")}
    for to, floats in narrower.items():
        for source in (*floats, "s16", "u32", "s32", "u64", "s64"):
            for direction in TO_INTEGER:
                yield case(
                    f"cvt.{direction}.{to}.{source}", f"{to} {source}", partial(nearest, name=to, direction=direction)
                )
    for to, source in (("f32", "f16"), ("f32", "bf16"), ("f64", "f16"), ("f64", "f32")):
        yield case(f"cvt.{to}.{source}", f"{to} {source}", float)
    for to in ("f16", "bf16"):
        yield case(f"cvt.rn.{to}x2.f32", f"{to}x2 f32 f32", lambda a, b, to=to: (nearest(b, to), nearest(a, to)))
    yield case("cvt.sat.f32.f32", "f32 f32", _saturating(float))
    yield case("cvt.ftz.f64.f32", "f64 f32", flush)
    yield _flushing("cvt.rn.ftz.f32.f64", "f32 f64", partial(nearest, name="f32"))
    yield case("cvt.rn.satfinite.f16.f32", "f16 f32", lambda a: nearest(min(max(a, -65504.0), 65504.0), "f16"))
    yield case("cvt.rn.relu.f16.f32", "f16 f32")
    yield case("cvt.rna.tf32.f32", "f32 f32", domain=math.isfinite)


def approximations():
    """The bounds are a little wider than those that PTX states."""

    def moderate(*operands):
        return all(2.0**-60 < abs(operand) < 2.0**60 for operand in operands)

    def positive(a):
        return a > 0 and moderate(a)

    close = partial(case, tolerance=2.0**-20)
    for ftz in ("", ".ftz"):
        yield close(f"sin.approx{ftz}.f32", "f32 f32", math.sin, floor=2, domain=lambda a: abs(a) < math.pi)
        yield close(f"cos.approx{ftz}.f32", "f32 f32", math.cos, floor=2, domain=lambda a: abs(a) < math.pi)
        yield close(f"lg2.approx{ftz}.f32", "f32 f32", math.log2, floor=1, domain=positive)
        yield close(f"ex2.approx{ftz}.f32", "f32 f32", lambda a: 2.0**a, domain=lambda a: abs(a) < 100)
        yield close(f"rcp.approx{ftz}.f32", "f32 f32", lambda a: 1 / a, domain=moderate)
        yield close(f"sqrt.approx{ftz}.f32", "f32 f32", math.sqrt, domain=positive)
        yield close(f"rsqrt.approx{ftz}.f32", "f32 f32", lambda a: a**-0.5, domain=positive)
        yield close(f"div.approx{ftz}.f32", "f32 f32 f32", operator.truediv, domain=moderate)
        yield close(f"div.full{ftz}.f32", "f32 f32 f32", operator.truediv, domain=moderate)
    yield case("tanh.approx.f32", "f32 f32", math.tanh, tolerance=2.0**-10, domain=moderate)
    yield case("ex2.approx.f16", "f16 f16", lambda a: 2.0**a, tolerance=2.0**-8, domain=lambda a: abs(a) < 10)
    yield case("rcp.approx.ftz.f64", "f64 f64", lambda a: 1 / a, tolerance=2.0**-17, domain=moderate)
    yield case("rsqrt.approx.ftz.f64", "f64 f64", lambda a: a**-0.5, tolerance=2.0**-17, domain=positive)
    yield close("rsqrt.approx.f64", "f64 f64", lambda a: a**-0.5, domain=positive)
