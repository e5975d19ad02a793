"""CUDA's maths library, which NVRTC inlines as PTX, against Python's."""

import math

import numpy as np
import pytest

from sim import exact

# Each function with the range of its arguments' sizes, and whether they may be negative.
HUGE, MODERATE, UNIT, POSITIVE = (1e-20, 1e30, True), (1e-6, 30, True), (1e-6, 0.999, True), (1e-30, 1e30, False)
FUNCTIONS = {
    **{name: (getattr(math, name), HUGE) for name in ("sin", "cos", "tan", "atan", "asinh", "cbrt", "floor")},
    **{name: (getattr(math, name), MODERATE) for name in ("sinh", "cosh", "tanh", "exp", "exp2", "expm1", "erf")},
    **{name: (getattr(math, name), UNIT) for name in ("asin", "acos", "atanh", "log1p", "erfc")},
    **{name: (getattr(math, name), POSITIVE) for name in ("log", "log2", "log10", "sqrt")},
    "rsqrt": (lambda x: x**-0.5, POSITIVE),
    "tgamma": (math.gamma, (0.01, 20, False)),
    "lgamma": (math.lgamma, (4, 1e6, False)),
    "cospi": (lambda x: math.cos(math.pi * x), (1e-6, 0.4, True)),
    "round": (lambda x: math.copysign(math.floor(abs(x) + 0.5), x), MODERATE),
}
OF_TWO = {
    **{name: (getattr(math, name), HUGE) for name in ("hypot", "fmod", "remainder")},
    "atan2": (math.atan2, MODERATE),
    "pow": (math.pow, (0.01, 10, False)),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_functions_are_within_a_few_units_in_the_last_place(cuda, dtype):
    rng, errors = np.random.default_rng(8), {}
    for name, (function, (low, high, signed)) in (FUNCTIONS | OF_TWO).items():
        signs = rng.choice([-1, 1], (2, 128)) if signed else 1
        x, y = (signs * np.exp(rng.uniform(math.log(low), math.log(high), (2, 128)))).astype(dtype)
        expected = np.array(list(map(function, x.tolist(), *[y.tolist()] * (name in OF_TWO))), "f8")
        out = np.zeros(128, dtype)
        cuda.run(cuda.kernel("maths.cu", f"{name}_{dtype}"), x, y, out, block=128)
        errors[name] = np.max(np.abs(out - expected) / np.spacing(np.abs(expected).astype(dtype)))
    assert {name: error for name, error in errors.items() if not error <= 16} == {}


def run(cuda, name, dtype, threads=256):
    x, y = np.random.default_rng(9).uniform(-4, 4, (2, 256)).astype(dtype)
    out = np.zeros(256, dtype)
    cuda.run(cuda.kernel("maths.cu", name), x, y, out, block=threads)
    return x.astype("f8"), y.astype("f8"), out


def test_half_multiply_add_rounds_once(cuda):
    x, y, out = run(cuda, "half_polynomial", "f2")
    np.testing.assert_array_equal(out, (x * y - abs(x)).astype("f2"))


def test_pairs_of_halves(cuda):
    x, y, out = run(cuda, "half_pairs", "f2", threads=128)
    np.testing.assert_array_equal(out, np.maximum(x + y, x.reshape(-1, 2)[:, ::-1].ravel()).astype("f2"))


def test_half_division_and_exponential(cuda):
    x, y, quotients = run(cuda, "half_quotient", "f2")
    np.testing.assert_allclose(quotients, x / y, rtol=2**-10)
    np.testing.assert_allclose(run(cuda, "half_exponential", "f2")[2], np.exp(x), rtol=2**-10)


def test_bfloat16_product(cuda):
    x, y, out = run(cuda, "bfloat_product", "f4")
    short = np.vectorize(lambda value: exact.nearest(value, "bf16"))
    np.testing.assert_array_equal(out, short(short(x) * short(y)))
