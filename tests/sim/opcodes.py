"""Runs single PTX instructions over edge values and random ones, on the driver that is present.

As a script it saves the results of every case, so that one driver's can be compared with another's.
"""

import functools
import math
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sim import exact
from sim.raw import KERNELS, Cuda, architecture, call

ROWS = 1024


@dataclass(frozen=True)
class Case:
    """`text` computes the register `d` from `a`, `b`, `c` and `e`. `types` are theirs, in that order.

    `reference` takes Python numbers. It is absent, or gives None, where PTX leaves the result to the machine.
    """

    text: str
    types: tuple[str, ...]
    reference: Callable | None = None
    tolerance: float = 0
    """For an approximate instruction: relative to the result, or to `floor` if that is larger."""
    floor: float = 0
    domain: Callable | None = None
    """The operands for which the tolerance holds."""


def width(kind):
    """Of a type's values. `count` is a u32 that is usually small."""
    return {"pred": 1, "count": 32, "f16x2": 32, "bf16x2": 32}.get(kind) or int(kind.lstrip("bfsu"))


def decode(bits, kind):
    bits %= 1 << width(kind)
    if kind.endswith("x2"):
        return decode(bits, kind[:-2]), decode(bits >> 16, kind[:-2])
    if kind in exact.FORMATS:
        return exact.decode(bits, kind)
    return bits - (bits >> width(kind) - 1 << width(kind)) if kind[0] == "s" else bits


def _edges(kind):
    size = width(kind)
    if kind == "count":
        return [0, 1, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 259, 1 << 16, 1 << 31, (1 << 32) - 1]
    if kind not in exact.FORMATS:
        top = 1 << size - 1
        return [
            0,
            1,
            2,
            7,
            255,
            256,
            257,
            2049,
            (1 << 24) + 1,
            (1 << 62) + (1 << 38) + 1,
            top - 1,
            top,
            top + 1,
            -2,
            -1,
        ]
    exponent_bits, fraction_bits = exact.FORMATS[kind]
    step, bias = 1 << fraction_bits, (1 << exponent_bits - 1) - 1
    one, infinity = bias * step, ((1 << exponent_bits) - 1) * step
    # Zero, subnormals, 0.5, numbers next to 1, 1.5, 2.5, the limits of the integer types and of the format.
    sizes = [0, 1, step - 1, step, one - step, one - 1, one, one + 1, one + step // 2, one + step + step // 4]
    sizes += [one + power * step for power in (15, 31, 32, 63, 64) if power <= bias] + [infinity - 1, infinity]
    return [*sizes, *(bits | 1 << size - 1 for bits in sizes), infinity + step // 2]


def _random(kind, rng):
    if kind.endswith("x2"):
        return sum(_random(kind[:-2], rng) << shift for shift in (0, 16))
    if rng.random() < 0.3:
        return rng.choice(_edges(kind)) % (1 << width(kind))
    if kind == "count":
        return rng.randrange(70)
    if kind not in exact.FORMATS or rng.random() < 0.3:
        return rng.getrandbits(width(kind)) >> rng.choice([0, 0, rng.randrange(width(kind))])
    # Moderate sizes and short fractions make cancellations and ties likely.
    exponent_bits, fraction_bits = exact.FORMATS[kind]
    exponent, zeros = (1 << exponent_bits - 1) + rng.randint(-12, 12), rng.choice([0, rng.randrange(fraction_bits)])
    return (rng.getrandbits(1) << exponent_bits | exponent) << fraction_bits | rng.getrandbits(
        fraction_bits
    ) >> zeros << zeros


@functools.cache
def operands(kinds):
    """ROWS rows of four 64-bit words: all pairs of edge values that fit in half of them, then random ones."""
    rng = random.Random(" ".join(kinds))
    rows = [[_random(kind, rng) for kind in kinds] for _ in range(ROWS)]
    if not kinds[0].endswith("x2"):
        pairs = [[a, b][: len(kinds)] for a in _edges(kinds[0]) for b in (_edges(kinds[1]) if kinds[1:] else [0])]
        rng.shuffle(pairs)
        for row, pair in zip(rows[::2], pairs, strict=False):
            row[: len(pair)] = [bits % (1 << width(kind)) for bits, kind in zip(pair, kinds, strict=False)]
    return np.array([row + [0] * (4 - len(kinds)) for row in rows], "u8")


def _kernel(name, case):
    result, *sources = case.types
    lines = [
        f".reg .pred {register};" if kind == "pred" else f".reg .b{max(width(kind), 16)} {register};"
        for register, kind in zip("dabce", case.types, strict=False)
    ]
    for index, (register, kind) in enumerate(zip("abce", sources, strict=False)):
        if kind == "pred":
            lines.append(f"ld.global.u32 word, [row+{8 * index}]; setp.ne.u32 {register}, word, 0;")
        else:
            lines.append(f"ld.global.b{max(width(kind), 16)} {register}, [row+{8 * index}];")
    lines.append(f"{{ {case.text}; }}")
    if result == "pred":
        lines.append("selp.u32 word, 1, 0, d; st.global.u32 [out], word;")
    else:
        lines.append(f"st.global.b{width(result)} [out], d;")
    return _template().replace("NAME", name).replace("BODY", "\n    ".join(lines))


@functools.cache
def _template():
    return (KERNELS / "opcode.ptx").read_text()


def module_text(cases, target):
    kernels = (_kernel(f"case_{index}", case) for index, case in enumerate(cases))
    return "\n".join([".version 8.1", f".target sm_{target}", ".address_size 64", *kernels])


def run(cuda, cases):
    """The bits of `d`, for each case and row."""
    module, out = (
        cuda.load(module_text(cases, architecture()).encode()),
        cuda.upload(np.zeros((len(cases), ROWS), "u8")),
    )
    uploaded = functools.cache(lambda kinds: cuda.upload(operands(kinds)))
    for index, case in enumerate(cases):
        kernel = call("cuModuleGetFunction", module, f"case_{index}".encode())
        cuda.launch(kernel, uploaded(case.types[1:]), out + index * ROWS * 8, grid=ROWS // 128, block=128)
    return cuda.download(out, (len(cases), ROWS), "u8")


@functools.cache
def _decoded(kinds):
    return [[decode(bits, kind) for bits, kind in zip(row, kinds, strict=False)] for row in operands(kinds).tolist()]


def _agree(case, actual, expected):
    if isinstance(actual, tuple):
        return all(_agree(case, *pair) for pair in zip(actual, expected, strict=True))
    if not isinstance(actual, float):
        return (actual - expected) % (1 << width(case.types[0])) == 0
    if math.isnan(actual) or math.isnan(expected):
        return math.isnan(actual) and math.isnan(expected)
    if case.tolerance and math.isfinite(expected):
        return abs(actual - expected) <= case.tolerance * max(abs(expected), case.floor)
    return actual == expected and math.copysign(1, actual) == math.copysign(1, expected)


def mismatches(case, results, others=None):
    """A line about any rows where `results` differ from `others`, or else from the reference."""
    kind, rows, wrong, compared = case.types[0], _decoded(case.types[1:]), [], 0
    for index, (row, bits) in enumerate(zip(rows, results.tolist(), strict=True)):
        if case.domain and not case.domain(*row):
            continue
        expected = case.reference(*row) if others is None else decode(int(others[index]), kind)
        compared += expected is not None
        if expected is not None and not _agree(case, decode(bits, kind), expected):
            wrong.append(f"{row} gave {decode(bits, kind)!r}, not {expected!r}")
    assert compared > ROWS // 20, f"{case.text} is hardly tested"
    return f"{case.text}: {len(wrong)} of {compared} rows; {'; '.join(wrong[:4])}" if wrong else None


if __name__ == "__main__":
    from sim.opcode_cases import FAMILIES

    with Cuda() as session:
        np.savez(sys.argv[1], **{name: run(session, list(cases())) for name, cases in FAMILIES.items()})
