"""Integer instructions, each with its meaning in Python integers. Results are compared modulo their width."""

import operator
from functools import partial

from sim.opcodes import Case, decode, width

INTEGERS = ("u16", "s16", "u32", "s32", "u64", "s64")
ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def case(opcode, types, reference=None, **accuracy):
    types = tuple(types.split())
    return Case(f"{opcode} {', '.join('dabce'[: len(types)])}", types, reference, **accuracy)


def clamp(value, kind):
    low = -(1 << width(kind) - 1) if kind[0] == "s" else 0
    return min(max(value, low), low + (1 << width(kind)) - 1)


def _truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _arithmetic_of(t):
    n, same = width(t), f"{t} {t} {t}"
    yield case(f"add.{t}", same, operator.add)
    yield case(f"sub.{t}", same, operator.sub)
    yield case(f"min.{t}", same, min)
    yield case(f"max.{t}", same, max)
    yield case(f"mul.lo.{t}", same, operator.mul)
    yield case(f"mul.hi.{t}", same, lambda a, b: a * b >> n)
    yield case(f"mad.lo.{t}", f"{same} {t}", lambda a, b, c: a * b + c)
    yield case(f"mad.hi.{t}", f"{same} {t}", lambda a, b, c: (a * b >> n) + c)
    yield case(f"sad.{t}", f"{same} {t}", lambda a, b, c: abs(a - b) + c)
    yield case(f"div.{t}", same, lambda a, b: _truncated(a, b) if b else None)
    yield case(f"rem.{t}", same, lambda a, b: a - b * _truncated(a, b) if b else None)
    if n < 64:
        wide = f"{t[0]}{2 * n}"
        yield case(f"mul.wide.{t}", f"{wide} {t} {t}", operator.mul)
        yield case(f"mad.wide.{t}", f"{wide} {t} {t} {wide}", lambda a, b, c: a * b + c)
    if n == 32:
        short = partial(decode, kind=f"{t[0]}24")
        yield case(f"mul24.lo.{t}", same, lambda a, b: short(a) * short(b))
        yield case(f"mul24.hi.{t}", same, lambda a, b: short(a) * short(b) >> 16)
        yield case(f"mad24.lo.{t}", f"{same} {t}", lambda a, b, c: short(a) * short(b) + c)
    if t[0] == "s":
        yield case(f"abs.{t}", f"{t} {t}", abs)
        yield case(f"neg.{t}", f"{t} {t}", operator.neg)


def _dot(kinds, first, a, b, c):
    size = width(kinds[0])
    return c + sum(decode(a >> size * i, kinds[0]) * decode(b >> 8 * (first + i), kinds[1]) for i in range(32 // size))


def _on_pairs(function, t, a, b):
    return sum(function(decode(a >> shift, t), decode(b >> shift, t)) % 65536 << shift for shift in (0, 16))


def arithmetic():
    for t in INTEGERS:
        yield from _arithmetic_of(t)
    yield case("add.sat.s32", "s32 s32 s32", lambda a, b: clamp(a + b, "s32"))
    yield case("sub.sat.s32", "s32 s32 s32", lambda a, b: clamp(a - b, "s32"))
    yield case("mad.hi.sat.s32", "s32 s32 s32 s32", lambda a, b, c: clamp((a * b >> 32) + c, "s32"))
    yield case("max.relu.s32", "s32 s32 s32", lambda a, b: max(a, b, 0))
    for t in ("s16", "u16"):
        for name, function in (("add", operator.add), ("min", min), ("max", max)):
            yield case(f"{name}.{t}x2", "b32 b32 b32", partial(_on_pairs, function, t))
    for x, y in ("uu", "us", "su", "ss"):
        yield case(f"dp4a.{x}32.{y}32", "u32 u32 u32 u32", partial(_dot, (f"{x}8", f"{y}8"), 0))
        yield case(f"dp2a.lo.{x}32.{y}32", "u32 u32 u32 u32", partial(_dot, (f"{x}16", f"{y}8"), 0))
        yield case(f"dp2a.hi.{x}32.{y}32", "u32 u32 u32 u32", partial(_dot, (f"{x}16", f"{y}8"), 2))


def _carries_of(t):
    n = width(t)

    def chain(text, reference=None):
        return Case(f".reg .{t} x; {text}".replace("T", t), (t,) * 5, reference)

    yield chain("add.cc.T d, a, b", lambda a, b, c, e: a + b)
    yield chain("sub.cc.T d, a, b", lambda a, b, c, e: a - b)
    yield chain("add.cc.T x, a, b; addc.T d, c, e", lambda a, b, c, e: c + e + (a + b >> n))
    yield chain("sub.cc.T x, a, b; subc.T d, c, e", lambda a, b, c, e: c - e - (a < b))
    yield chain("add.cc.T x, c, e; addc.cc.T x, a, b; addc.T d, 0, 0", lambda a, b, c, e: a + b + (c + e >> n) >> n)
    yield chain("sub.cc.T x, c, e; subc.cc.T x, a, b; subc.T d, 0, 0", lambda a, b, c, e: -(a - b - (c < e) < 0))
    yield chain("mad.lo.cc.T x, a, b, c; madc.hi.T d, a, b, e", lambda a, b, c, e: (a * b + c >> n) + e)
    yield chain("mad.hi.cc.T x, a, b, c; madc.lo.T d, a, b, e", lambda a, b, c, e: a * b + e + ((a * b >> n) + c >> n))
    yield chain(
        "add.cc.T x, c, e; madc.hi.cc.T x, a, b, c; addc.T d, 0, 0",
        lambda a, b, c, e: (a * b >> n) + c + (c + e >> n) >> n,
    )
    # These show how the machine holds a borrow.
    yield chain("sub.cc.T x, a, b; addc.T d, c, e")
    yield chain("add.cc.T x, a, b; subc.T d, c, e")


def carries():
    yield from _carries_of("u32")
    yield from _carries_of("u64")


def _bit_list(value, n):
    return [value >> i & 1 for i in range(n)]


def _number(bits):
    return sum(bit << i for i, bit in enumerate(bits))


def _extract(t, a, start, length):
    n = width(t)
    if max(start, length) > 255:
        return None
    field = _bit_list(a, n)[start : start + length]
    top = _bit_list(a, n)[min(start + length, n) - 1] if t[0] == "s" and length else 0
    return _number(field + [top] * n)


def _insert(n, a, b, start, length):
    if max(start, length) > 255:
        return None
    return _number([a >> i - start & 1 if start <= i < start + length else b >> i & 1 for i in range(n)])


def _permute(a, b, selectors):
    source = (b << 32 | a).to_bytes(8, "little")
    picks = [selectors >> 4 * i & 15 for i in range(4)]
    return int.from_bytes(bytes(255 * (source[p - 8] > 127) if p > 7 else source[p] for p in picks), "little")


def _bits_of(n):
    b, u, s = f"b{n}", f"u{n}", f"s{n}"
    for name, function in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)):
        yield case(f"{name}.{b}", f"{b} {b} {b}", function)
    yield case(f"not.{b}", f"{b} {b}", operator.invert)
    yield case(f"cnot.{b}", f"{b} {b}", operator.not_)
    yield case(f"shl.{b}", f"{b} {b} count", lambda a, count: a << min(count, n))
    yield case(f"shr.{u}", f"{u} {u} count", operator.rshift)
    yield case(f"shr.{s}", f"{s} {s} count", operator.rshift)
    if n == 16:
        return
    yield case(f"popc.{b}", f"u32 {b}", int.bit_count)
    yield case(f"clz.{b}", f"u32 {b}", lambda a: n - a.bit_length())
    yield case(f"brev.{b}", f"{b} {b}", lambda a: _number(_bit_list(a, n)[::-1]))
    yield case(f"bfi.{b}", f"{b} {b} {b} count count", partial(_insert, n))
    for t in (u, s):
        yield case(f"bfind.{t}", f"u32 {t}", lambda a: max(a, ~a).bit_length() - 1)
        yield case(f"bfind.shiftamt.{t}", f"u32 {t}", lambda a: n - max(a, ~a).bit_length() if max(a, ~a) else -1)
        yield case(f"bfe.{t}", f"{t} {t} count count", partial(_extract, t))
    half = f"b{n // 2}"
    yield Case(f"mov.{b} d, {{a, b}}", (b, half, half), lambda low, high: high << n // 2 | low)
    yield Case(f".reg .{half} x; mov.{b} {{x, d}}, a", (half, b), lambda a: a >> n // 2)


def _windows(mode, limit):
    yield case(f"shf.l.{mode}.b32", "b32 b32 b32 count", lambda a, b, count: (b << 32 | a) << limit(count) >> 32)
    yield case(f"shf.r.{mode}.b32", "b32 b32 b32 count", lambda a, b, count: (b << 32 | a) >> limit(count))
    yield case(f"bmsk.{mode}.b32", "b32 count count", lambda start, length: (1 << limit(length)) - 1 << limit(start))
    yield case(f"szext.{mode}.u32", "u32 u32 count", lambda a, count: a % (1 << limit(count)))
    yield case(f"szext.{mode}.s32", "s32 s32 count", lambda a, count: limit(count) and decode(a, f"s{limit(count)}"))


def _nth_set_bit(mask, base, offset):
    places = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
    return [*(place for place in places if mask >> place & 1), *[-1] * 8][max(abs(offset) - 1, 0)]


def bits():
    for n in (16, 32, 64):
        yield from _bits_of(n)
    yield from _windows("wrap", lambda count: count % 32)
    yield from _windows("clamp", lambda count: min(count, 32))
    yield Case(
        "and.b32 b, b, 31; rem.s32 c, c, 8; fns.b32 d, a, b, c",
        ("u32", "b32", "u32", "s32"),
        lambda a, b, c: _nth_set_bit(a, b % 32, c - 8 * _truncated(c, 8)),
    )
    yield case("prmt.b32", "b32 b32 b32 b32", _permute)
    for mode in ("f4e", "b4e", "rc8", "ecl", "ecr", "rc16"):
        yield case(f"prmt.b32.{mode}", "b32 b32 b32 b32")
    yield Case("lop3.b32 d, a, b, c, 0xCA", ("b32",) * 4, lambda a, b, c: a & b | ~a & c)
    yield Case("lop3.b32 d, a, b, c, 0x69", ("b32",) * 4, lambda a, b, c: ~(a ^ b ^ c))


def choices():
    for t in INTEGERS:
        for name, function in ORDERS.items():
            yield case(f"setp.{name}.{t}", f"pred {t} {t}", function)
    for name, order in (("lo", "lt"), ("ls", "le"), ("hi", "gt"), ("hs", "ge")):
        yield case(f"setp.{name}.u32", "pred u32 u32", ORDERS[order])
    three = ("pred", "s32", "s32", "pred")
    yield Case("setp.lt.and.s32 d, a, b, !c", three, lambda a, b, c: a < b and not c)
    yield Case(".reg .pred x; setp.lt.or.s32 x|d, a, b, c", three, lambda a, b, c: a >= b or c)
    yield case("xor.pred", "pred pred pred", operator.xor)
    yield case("not.pred", "pred pred", operator.not_)
    yield case("set.le.u32.s64", "u32 s64 s64", lambda a, b: -(a <= b))
    yield case("set.gt.f32.u32", "f32 u32 u32", lambda a, b: float(a > b))
    yield case("selp.b64", "b64 b64 b64 pred", lambda a, b, c: a if c else b)
    yield case("slct.u32.s32", "u32 u32 u32 s32", lambda a, b, c: a if c >= 0 else b)
    yield Case("mov.u32 d, a; @!c add.u32 d, d, b", ("u32", "u32", "u32", "pred"), lambda a, b, c: a if c else a + b)


def conversions():
    kinds = ("u8", "s8", *INTEGERS)
    for to in kinds:
        for source in (source for source in kinds if source != to):
            yield case(f"cvt.{to}.{source}", f"{to} {source}", int)
            if any(clamp(limit, to) != limit for limit in (clamp(-(2**64), source), clamp(2**64, source))):
                yield case(f"cvt.sat.{to}.{source}", f"{to} {source}", partial(clamp, kind=to))
    # Registers that are wider than the instruction's types.
    yield case("cvt.s32.s8", "s32 u32", partial(decode, kind="s8"))
    yield case("cvt.s16.u32", "s64 u32", partial(decode, kind="s16"))
    for kind in ("s8", "u8", "s16", "u16", "s32", "u32"):
        yield Case(f"ld.global.{kind} d, [row]", ("s64", "u64"), partial(decode, kind=kind))
