"""Every opcode case, by family, and the cases of atomics and warps."""

import operator
from functools import partial

from sim import exact, float_cases, integer_cases
from sim.opcodes import Case, width


def _atomic(opcode, kind, update, operands="b"):
    """The cell starts as `a`. One case reads what the operation left there, and one what it returned."""
    size, types = width(kind), (kind,) * (3 if operands == "b" else 4)
    start = f".reg .b{size} x; st.global.b{size} [out], a; atom.global.{opcode}.{kind}"
    yield Case(f"{start} x, [out], {operands}; ld.volatile.global.b{size} d, [out]", types, update)
    yield Case(f"{start} d, [out], {operands}", types, lambda a, *rest: a)


def _sum(kind, a, b):
    return exact.fused(a, 1.0, b, kind)


def atomics():
    for kind in ("u32", "s32", "u64", "s64"):
        yield from _atomic("min", kind, min)
        yield from _atomic("max", kind, max)
    for kind in ("u32", "s32", "u64"):
        yield from _atomic("add", kind, operator.add)
    for kind in ("b32", "b64"):
        for name, function in (("and", operator.and_), ("or", operator.or_), ("xor", operator.xor)):
            yield from _atomic(name, kind, function)
        yield from _atomic("exch", kind, lambda a, b: b)
        yield from _atomic("cas", kind, lambda a, b, c: c if a == b else a, "b, c")
    yield from _atomic("inc", "u32", lambda a, b: 0 if a >= b else a + 1)
    yield from _atomic("dec", "u32", lambda a, b: b if a == 0 or a > b else a - 1)
    yield from _atomic("add", "f32", lambda a, b: exact.flush(_sum("f32", exact.flush(a), exact.flush(b))))
    yield from _atomic("add", "f64", partial(_sum, "f64"))
    for kind in ("f16", "bf16"):
        add = partial(_sum, kind)
        yield from _atomic("add.noftz", kind, add)
        yield from _atomic("add.noftz", f"{kind}x2", lambda a, b, add=add: tuple(map(add, a, b)))


def warps():
    """A row knows nothing of its neighbours, so these have no reference. test_cooperation checks the intrinsics."""
    for mode in ("up", "down", "bfly", "idx"):
        for control in (0, 5, 0x1F, 0x1800, 0x181F, 0x1013):
            yield Case(f"shfl.sync.{mode}.b32 d, a, b, {control}, -1", ("b32", "b32", "count"))
            yield Case(f".reg .b32 x; shfl.sync.{mode}.b32 x|d, a, b, {control}, -1", ("pred", "b32", "count"))
    for mode in ("all", "any", "uni"):
        yield Case(f".reg .pred p; setp.ne.u32 p, a, 33; vote.sync.{mode}.pred d, p, -1", ("pred", "count"))
    yield Case("vote.sync.ballot.b32 d, !a, -1", ("b32", "pred"))
    yield Case("match.any.sync.b64 d, a, -1", ("b32", "b64"))
    for name in ("add.s32", "min.s32", "max.u32", "xor.b32"):
        yield Case(f"redux.sync.{name} d, a, -1", ("u32", "u32"))
    for name in ("laneid", "lanemask_eq", "lanemask_lt", "lanemask_le", "lanemask_gt", "lanemask_ge"):
        yield Case(f"mov.u32 d, %{name}", ("u32", "u32"))


FAMILIES = {
    "integer_arithmetic": integer_cases.arithmetic,
    "carry_chains": integer_cases.carries,
    "bits": integer_cases.bits,
    "integer_choices": integer_cases.choices,
    "integer_conversions": integer_cases.conversions,
    "singles": float_cases.singles,
    "doubles": float_cases.doubles,
    "halves": float_cases.halves,
    "float_comparisons": float_cases.comparisons,
    "to_integers": float_cases.to_integers,
    "to_floats": float_cases.to_floats,
    "approximations": float_cases.approximations,
    "atomics": atomics,
    "warps": warps,
}
