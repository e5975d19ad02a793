"""The search's arithmetic and sieve, each on its own: a fault in either would only lose a rare factor."""

import random
from pathlib import Path

import numpy as np
import pytest
import sympy

import cudrv
from cudrv.compiler.bundled import FOLDER, bundled_headers, bundled_source
from cudrv.mersenne import trial
from mersennes import KNOWN
from support import KERNELS, needs_architecture, slow

WIDTHS = [28, 31, 60, 63, 92, 95]


def limbs(numbers):
    return cudrv.to_device(np.array([[n >> shift & 0xFFFFFFFF for shift in (0, 32, 64)] for n in numbers], "u4"))


def kernel(name, bits):
    return cudrv.compile_file(KERNELS / "montgomery.cu", instances=[f"{name}<{bits}>"]).kernel(f"{name}<{bits}>")


@pytest.mark.parametrize("bits", WIDTHS)
def test_squares_are_right_and_in_bounds_at_each_widths_limit(bits):
    rng, radix, slack = random.Random(bits), 2 ** (bits // 32 * 32 + 32), 4 if bits % 32 == 28 else 1

    def rugged(below):
        """Limbs of all ones and all zeros make every carry happen."""
        parts = (rng.choice([0, 1, 2**31, 2**32 - 1, 2**32 - 2, rng.getrandbits(32)]) << shift for shift in (0, 32, 64))
        return sum(parts) % below

    moduli = [7, 2**bits - 1, *(max(7, rugged(2**bits) | 1) for _ in range(2000))]
    pairs = [(q, x) for q in moduli for x in (slack * q - 1, rugged(slack * q), rng.randrange(slack * q))]
    words = limbs(x for _, x in pairs)
    kernel("square_and_double", bits)(words, limbs(q for q, _ in pairs), len(pairs), threads=len(pairs))
    for (q, x), found in zip(pairs, words.to_host().astype(object) @ [1, 2**32, 2**64], strict=True):
        assert found < slack * q
        assert (found * radix - 2 * x * x) % q == 0


@pytest.mark.parametrize("bits", WIDTHS)
def test_divisibility_for_exponents_of_every_length(bits):
    odd = [*range(3, 420, 2), *(2**size + step for size in range(9, 32) for step in (-191, -97, -1, 1)), 2**32 - 1]
    pairs = [(p, 2**size - 1) for p in odd for size in range(3, bits + 1, 2)]
    pairs += [(p + step, q) for p, q, _ in KNOWN if q < 2**bits for step in (0, 2)]
    out, exponents = cudrv.empty(len(pairs), bool), cudrv.to_device(np.array([p for p, _ in pairs], "u4"))
    kernel("divides", bits)(out, exponents, limbs(q for _, q in pairs), len(pairs), threads=len(pairs))
    expected = [pow(2, p, q) == 1 for p, q in pairs]
    assert out.to_host().tolist() == expected
    assert sum(expected) > 100


@pytest.fixture(params=[None, "compute_75"], ids=["own", "Turing"])
def survivors(request, monkeypatch):
    """`trial.divisors` with a test that everything passes. Turing's sieve hands out its words in another way."""
    headers = bundled_headers("mersenne_search.cu")
    source = headers["mersenne_divides.cuh"]
    headers["mersenne_divides.cuh"] = source.replace(b"return !difference;", b"return true;")
    assert headers["mersenne_divides.cuh"] != source
    module = cudrv.compile(
        bundled_source("mersenne_search.cu"), headers=headers, defines={"BITS": 95}, arch=request.param
    )
    monkeypatch.setattr(trial, "_general", lambda width: module)
    return lambda p, ks: sorted(trial.divisors(p, ks, False))


def sieved(first, step, count, last_prime):
    """The terms that are 1 or 7 modulo 8, and no proper multiple of an odd prime up to `last_prime`."""
    kept = np.isin((first % 8 + step % 8 * np.arange(count)) % 8, [1, 7])
    for prime in sympy.sieve.primerange(3, last_prime + 1):
        if step % prime:
            start = -first * pow(step, -1, prime) % prime
            kept[start + prime * (first + step * start == prime) :: prime] = False
    return [first + step * index for index in np.flatnonzero(kept).tolist()]


@pytest.mark.parametrize(
    ("p", "first", "count"),
    [slow(66362159, 2**45, 2**18 + 40_001), (3, 2**91, 33_000), (17, 2**30, 40_000), (4294967291, 2**31 - 9, 70_001)],
)
def test_the_sieve_of_consecutive_k_removes_exactly_the_multiples(survivors, p, first, count):
    assert survivors(p, range(first, first + count)) == sieved(2 * p * first + 1, 2 * p, count, sympy.prime(2049))


@pytest.mark.parametrize(("p", "first"), [(3, 1), (11, 1), (11, 4), (5, 100), (23, 1000), (1103, 1)])
def test_the_sieve_keeps_candidates_that_are_its_own_primes(survivors, p, first):
    primes = [
        q for q in range(2 * p * first + 1, 2 * p * (first + 5000), 2 * p) if sympy.isprime(q) and q % 8 in (1, 7)
    ]
    assert [q for q in survivors(p, range(first, first + 5000)) if sympy.isprime(q)] == primes


@pytest.mark.parametrize(
    ("p", "first", "c"),
    [
        slow(100003, 2**77, 4619),
        slow(66362159, 2**45, 0),
    ],
)
def test_the_sieve_of_a_class_removes_exactly_the_multiples(survivors, monkeypatch, p, first, c):
    while not trial._possible()[(start := 2 * p * (first + c) + 1) % 9240]:
        first += 1
    monkeypatch.setattr(trial, "_possible", lambda: np.arange(9240) == start % 9240)
    rows = 2 * trial.SEGMENT + 1001
    expected = sieved(start, 9240 * p, rows, sympy.sieve[5 + trial._SIEVE_PRIMES])
    # The range ends just after a survivor, and then just before it.
    last = (expected[-1] - 1) // (2 * p)
    assert survivors(p, range(first, last + 1)) == expected
    assert survivors(p, range(first, last)) == expected[:-1]


def test_the_classes_hold_every_prime_that_can_divide():
    possible = {q % 9240 for q in sympy.sieve.primerange(13, 500_000) if q % 8 in (1, 7)}
    assert set(np.flatnonzero(trial._possible())) == possible


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_120"])
def test_the_search_compiles_cleanly_for_other_chips(arch):
    needs_architecture(arch)
    module = cudrv.compile_file(Path(FOLDER, "mersenne_search.cu"), defines={"BITS": 92}, arch=arch)
    assert (module.log, len(module.kernel_names)) == ("", 3)
