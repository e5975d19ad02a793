"""Field arithmetic against the device's own copy, and transforms against sppark's times on an H200."""

import functools
import operator

import numpy as np
import pytest

import cudrv
from cudrv.field import BabyBear, KoalaBear, KoalaBear4, lde, ntt

WORDS = 1 << 28
COPY, SPPARK = "device copy", "sppark"
# Columns, their length, the order, sppark's seconds for all of them, and the most that cudrv may take.
TRANSFORMS = [
    (8, 1 << 24, True, 8 * 221e-6, 8 * 147e-6),
    (128, 1 << 20, True, 2.96e-3, 1.2e-3),
    (8, 1 << 24, False, 8 * 264e-6, 8 * 264e-6 / 1.3),
    (128, 1 << 20, False, 3.72e-3, 3.72e-3 / 1.3),
]


@functools.lru_cache(1)
def host_words():
    """Elements of both fields, none of them zero."""
    return np.random.default_rng(0).integers(1, BabyBear.p, WORDS + 1, "u4")


def tensor(field, words, offset=0):
    raw = cudrv.to_device(host_words()[offset : offset + words])
    return field.from_raw(raw.reshape(-1, 4) if field.degree == 4 else raw)


def copy_of(nbytes):
    """A copy that reads and writes `nbytes` in all."""
    source = cudrv.empty(nbytes // 8, "u4")
    for start in range(0, source.size, WORDS):
        cudrv.memcpy(source[start : start + WORDS], host_words()[: min(WORDS, source.size - start)])
    return source.copy


def cupy_add(cupy):
    return cupy.ElementwiseKernel("uint32 a, uint32 b", "uint32 c", f"c = min(a + b, a + b - {KoalaBear.p}u)")


@pytest.fixture
def run(race, repeated):
    def run(title, actions, targets, recorded=None):
        contenders = {name: repeated(action) for name, action in actions.items()}
        race(title, contenders, targets, calls=20, rounds=15, wait=True, recorded=recorded, limit=COPY)

    return run


@pytest.mark.parametrize(
    ("left", "operation", "right"),
    [
        (KoalaBear, "add", KoalaBear),
        (KoalaBear, "iadd", KoalaBear),
        (KoalaBear, "mul", KoalaBear),
        (KoalaBear4, "add", KoalaBear4),
        (KoalaBear4, "add", KoalaBear),
        (KoalaBear, "add", KoalaBear4),
        (KoalaBear4, "mul", KoalaBear4),
    ],
    ids=str,
)
def test_arithmetic(run, peers, left, operation, right):
    count = WORDS // max(left.degree, right.degree)
    x, y = tensor(left, count * left.degree), tensor(right, count * right.degree, 1)
    actions = {
        "cudrv": lambda: getattr(operator, operation)(x, y),
        COPY: copy_of(x.raw.nbytes + y.raw.nbytes + 4 * WORDS),
    }
    if (cupy := peers.get("cupy")) and (left, operation, right) == (KoalaBear, "add", KoalaBear):
        add, a, b = cupy_add(cupy), cupy.asarray(x.raw.to_host()), cupy.asarray(y.raw.to_host())
        actions["cupy"] = lambda: add(a, b)
        assert np.array_equal(add(a, b).get(), (x + y).raw.to_host())
    run(f"{left} {operation} {right}, 2^{count.bit_length() - 1} elements", actions, {COPY: 1 / 0.9})


def test_host_time(race, repeated, peers):
    x, y = tensor(KoalaBear, 1024), tensor(KoalaBear, 1024, 1)
    actions = {"cudrv": lambda: x + y, "cudrv, ntt": lambda: ntt(x)}
    if cupy := peers.get("cupy"):
        add, a, b = cupy_add(cupy), cupy.asarray(x.raw.to_host()), cupy.asarray(y.raw.to_host())
        actions["cupy"] = lambda: add(a, b)
    contenders = {name: repeated(action) for name, action in actions.items()}
    race("KoalaBear add, 1024 elements, host time", contenders, {"cupy": 1 / 1.5})


@pytest.mark.parametrize(("method", "passes"), [("sum", 1), ("inverse", 2), ("inverse_or_zero", 2)])
def test_other_operations(run, method, passes):
    x = tensor(KoalaBear, WORDS)
    run(f"KoalaBear {method}, 2^28 elements", {"cudrv": getattr(x, method), COPY: copy_of(passes * 4 * WORDS)}, {})


@pytest.mark.parametrize(("columns", "length", "bit_reversed", "sppark", "most"), TRANSFORMS)
def test_transform(run, columns, length, bit_reversed, sppark, most):
    raw = tensor(BabyBear, columns * length).raw.reshape(columns, length)
    baby, spare = BabyBear.from_raw(raw), BabyBear.from_raw(raw.copy())
    forward = functools.partial(ntt, bit_reversed=bit_reversed)
    assert np.array_equal(forward(forward(baby), inverse=True).raw.to_host(), raw.to_host())
    title = f"ntt of {columns} x 2^{length.bit_length() - 1}, {'bit-reversed' if bit_reversed else 'natural'}"
    actions = {
        "cudrv": lambda: forward(baby),
        "cudrv, in place": lambda: forward(spare, out=spare),
        "cudrv, inverse": lambda: forward(baby, inverse=True),
        "cudrv, on a coset": lambda: forward(baby, shift=BabyBear.generator),
        "cudrv, lde of half": lambda: lde(half, 1, bit_reversed=bit_reversed),
        COPY: raw.copy,
    }
    half = baby[:, : length // 2].copy()
    run(f"BabyBear {title}", actions, {SPPARK: most / sppark}, {SPPARK: sppark})


@pytest.mark.parametrize(("columns", "length", "bit_reversed"), [case[:3] for case in TRANSFORMS])
def test_koalabear_keeps_up(run, columns, length, bit_reversed):
    raw = tensor(BabyBear, columns * length).raw.reshape(columns, length)
    actions = {
        name: functools.partial(ntt, field.from_raw(raw), bit_reversed=bit_reversed)
        for name, field in [("cudrv", KoalaBear), ("BabyBear", BabyBear)]
    }
    order = "bit-reversed" if bit_reversed else "natural"
    run(f"KoalaBear ntt of {columns} x 2^{length.bit_length() - 1}, {order}", actions, {"BabyBear": 1.05})
