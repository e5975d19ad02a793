"""Number-theoretic transforms, against their definition, SymPy and a recursive transform in NumPy."""

import itertools

import numpy as np
import pytest
import sympy

import cudrv
from cudrv import sim
from cudrv.field import BabyBear, BabyBear4, KoalaBear, KoalaBear4, lde, ntt, passes, transforms
from fields import BASES, EXTENSIONS, FIELDS, PUBLISHED, evaluations, powers, reversed_rows, values
from support import slow

FORMS = list(itertools.product([False, True], [1, 1234567]))
SMALL = range(17)
hardware = pytest.mark.hardware("it is too slow on the simulator")


def check_both_ways(field, shape, bit_reversed, shift):
    host = values(field, shape)
    expected = evaluations(field, host, shift)
    expected = reversed_rows(field, expected) if bit_reversed else expected
    x, keywords = field.tensor(host), {"bit_reversed": bit_reversed, "shift": shift}
    y = ntt(x, **keywords)
    np.testing.assert_array_equal(y.to_host(), expected)
    np.testing.assert_array_equal(ntt(y, inverse=True, **keywords).raw.to_host(), x.raw.to_host())
    np.testing.assert_array_equal(x.to_host(), host)
    assert ntt(x, out=x, **keywords) is x
    np.testing.assert_array_equal(x.raw.to_host(), y.raw.to_host())
    np.testing.assert_array_equal(ntt(x, inverse=True, out=x, **keywords).to_host(), host)


def evaluated(p, coefficients, point):
    """One polynomial at one point, in pieces that fit the processor's cache."""
    rows = coefficients.reshape(-1, min(len(coefficients), 1 << 14))
    factors, step, total = powers(p, point, rows.shape[1]), pow(point, rows.shape[1], p), 0
    for row in rows[::-1]:
        terms = row * factors
        total = (total * step + (int((terms >> 32).sum()) << 32) + int((terms & 0xFFFFFFFF).sum())) % p
    return total


@pytest.mark.parametrize("field", BASES, ids=str)
def test_the_definition_in_python_integers(field):
    facts, host = PUBLISHED[field], values(field, 32)
    points = [7 * facts.root_for(32) ** k for k in range(32)]
    expected = [sum(int(value) * point**j for j, value in enumerate(host)) % facts.p for point in points]
    assert ntt(field.tensor(host), shift=7).to_host().tolist() == expected
    assert evaluations(field, host, 7).tolist() == expected
    assert evaluated(facts.p, host, points[3] % facts.p) == expected[3]


@pytest.mark.parametrize("field", BASES, ids=str)
def test_sympy_agrees_once_its_root_is_allowed_for(field):
    facts, length = PUBLISHED[field], 256
    host = values(field, length)
    theirs = pow(sympy.primitive_root(facts.p), (facts.p - 1) // length, facts.p)
    step = powers(facts.p, theirs, length).tolist().index(facts.root_for(length))
    order = np.arange(length) * step % length
    spectrum = np.array(sympy.ntt(host.tolist(), facts.p))
    assert ntt(field.tensor(host)).to_host().tolist() == spectrum[order].tolist()
    assert ntt(field.tensor(host[order]), inverse=True).to_host().tolist() == sympy.intt(host.tolist(), facts.p)


@pytest.mark.parametrize("log_length", [n if n < 5 or n % 3 == 2 else slow(n) for n in SMALL])
@pytest.mark.parametrize("extension", [False, True], ids=["base", "extension"])
def test_every_small_length(extension, log_length):
    field = (EXTENSIONS if extension else BASES)[log_length // 4 % 2]
    # Each form is a kernel of its own, so the simulator takes turns with them.
    for bit_reversed, shift in [FORMS[(log_length + 2 * extension) % 4]] if sim.installed() else FORMS:
        check_both_ways(field, (3 if log_length < 14 else 1, 1 << log_length), bit_reversed, shift)


@pytest.mark.parametrize(
    ("field", "shape"), [(BabyBear, (5, 7, 256)), (KoalaBear4, (1500, 2)), (BabyBear, (2, 1 << 15))]
)
@pytest.mark.parametrize("bit_reversed", [False, True])
def test_batches_that_span_tiles(field, shape, bit_reversed):
    check_both_ways(field, shape, bit_reversed, 1)


@pytest.mark.parametrize("bit_reversed", [False, slow(True)])
def test_three_passes_on_a_device_with_little_shared_memory(bit_reversed, monkeypatch):
    def plan(transform, limit):
        planned = passes.plan(transform, 20 << 10)
        assert len(planned) == 3 - bit_reversed
        return planned

    monkeypatch.setattr(transforms, "plan", plan)
    monkeypatch.setattr(transforms, "_launches", transforms._launches.__wrapped__)
    check_both_ways(KoalaBear, 1 << 17, bit_reversed, 3)


def test_every_transform_has_a_plan_within_48_kib():
    for log_length, log_degree, inverse, bit_reversed in itertools.product(range(1, 28), (0, 2), (0, 1), (0, 1)):
        planned = passes.plan(passes.Transform(log_length, log_degree, inverse, bit_reversed, False), 48 << 10)
        assert len(planned) <= 3
        assert max(one.shared_bytes for one in planned) <= 48 << 10


@hardware
@pytest.mark.parametrize(
    ("field", "log_length"),
    [(field, bits) for field in FIELDS for bits in range(len(SMALL), PUBLISHED[field].two_adicity + 1)],
    ids=str,
)
def test_every_large_length_by_points_and_the_round_trip(field, log_length):
    facts, length, rng = PUBLISHED[field], 1 << log_length, np.random.default_rng(log_length)
    host = rng.integers(0, facts.p, (length, *field._element_shape), "u4")
    x = field.tensor(host)
    for bit_reversed in (False, True):
        shift = facts.generator if (log_length + bit_reversed) % 2 else 1
        y = ntt(x, bit_reversed=bit_reversed, shift=shift)
        for part, k in enumerate([length - 1, *map(int, rng.integers(0, length, 3))]):
            place = int(f"{k:0{log_length}b}"[::-1], 2) if bit_reversed else k
            column, found = host.reshape(length, -1)[:, part % field.degree], y[place].to_host().reshape(-1)
            point = shift * pow(facts.root_for(length), k, facts.p) % facts.p
            assert found[part % field.degree] == evaluated(facts.p, column, point)
        ntt(y, inverse=True, bit_reversed=bit_reversed, shift=shift, out=y)
        assert np.array_equal(y.to_host(), host)


@hardware
@pytest.mark.parametrize("bit_reversed", [False, True])
def test_every_value_of_a_batch_of_2_to_the_21(bit_reversed):
    check_both_ways(BabyBear, (2, 1 << 21), bit_reversed, 31)


@pytest.mark.alone
@hardware
@pytest.mark.parametrize("length", [8, 1 << 16])
def test_a_batch_of_more_than_2_to_the_32_words(length, allocator):
    if cudrv.context().device.total_memory < 40 << 30:
        pytest.skip("needs a larger card")
    x, host = BabyBear.zeros((2**32 // length + 3, length)), values(BabyBear, (5, length))
    x[-5:] = BabyBear.tensor(host)
    y = ntt(x)
    np.testing.assert_array_equal(y[-5:].to_host(), evaluations(BabyBear, host))
    assert not y[:5].to_host().any()
    del x, y
    allocator.trim()


@pytest.mark.parametrize(
    ("field", "shape", "log_blowup", "shift", "bit_reversed"),
    [
        (BabyBear, (3, 8), 1, None, False),
        (KoalaBear, (3, 8), 2, None, True),
        (BabyBear, (700, 4), 1, 1, False),
        (KoalaBear4, (2, 64), 3, 99, False),
        (BabyBear, (2, 16), 0, None, False),
        (BabyBear4, (3, 1), 2, None, True),
        (KoalaBear, (1,), 0, None, False),
        (KoalaBear, (2, 1 << 14), 1, None, True),
        (BabyBear, (2, 2), 14, None, False),
        pytest.param(BabyBear, (3, 1 << 18), 3, None, False, marks=hardware),
        pytest.param(KoalaBear4, (1 << 18,), 1, None, True, marks=hardware),
    ],
    ids=str,
)
def test_low_degree_extension(field, shape, log_blowup, shift, bit_reversed):
    coefficients = values(field, shape)
    expected = evaluations(field, coefficients, shift or PUBLISHED[field].generator, 1 << log_blowup)
    found = lde(field.tensor(evaluations(field, coefficients)), log_blowup, shift=shift, bit_reversed=bit_reversed)
    np.testing.assert_array_equal(found.to_host(), reversed_rows(field, expected) if bit_reversed else expected)


def test_strided_unaligned_and_overlapping_arrays():
    host = values(BabyBear, (256, 7))
    whole = BabyBear.tensor(host)
    columns = BabyBear.from_raw(whole.raw.T[1::2])
    ntt(columns, out=columns)
    host[:, 1::2] = evaluations(BabyBear, host.T[1::2]).T
    np.testing.assert_array_equal(whole.to_host(), host)

    # More than runs at once, or every thread would load before any stores.
    host = values(BabyBear, 9 + (1 << 20 if sim.installed() else 1 << 23) + (1 << 14))
    whole = BabyBear.tensor(host)
    ntt(whole[1:-8].reshape(-1, 2), out=whole[6:-3].reshape(-1, 2))
    host[6:-3] = evaluations(BabyBear, host[1:-8].reshape(-1, 2)).ravel()
    np.testing.assert_array_equal(whole.to_host(), host)


def test_no_rows():
    assert ntt(BabyBear.zeros((0, 8))).shape == (0, 8)
    assert lde(KoalaBear4.zeros((3, 0, 8)), 2).shape == (3, 0, 32)


def test_twiddles_are_one_table_for_each_direction(allocator):
    for shape, shift in [((5, 7, 256), 1), ((2, 32), 7), ((2, 32), 8)]:
        ntt(BabyBear.zeros(shape), shift=shift)
    ntt(BabyBear4.zeros((3, 4)))
    assert len(cudrv.context()._tables._kept) == 1
    assert allocator.stats().live <= 256 << 10


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("ntt(x[:3])", ValueError, "power of two, got 3"),
        ("ntt(x[:0])", ValueError, "power of two, got 0"),
        ("ntt(x[0])", ValueError, "0-d"),
        ("ntt(KoalaBear.zeros((0, 1 << 25)))", ValueError, r"KoalaBear's longest transform is 2\^24, got 2\^25"),
        ("ntt(x.raw)", TypeError, "must be a tensor.* got DeviceArray"),
        ("ntt(x, shift=0, out=x)", ValueError, "shift cannot be 0"),
        ("ntt(x, shift=BabyBear.p, out=x)", ValueError, "shift in BabyBear must be from 0 to"),
        ("ntt(x, shift=2.0, out=x)", TypeError, "shift in BabyBear must be an integer, got float"),
        ("ntt(x[:2], out=x)", ValueError, r"out must have shape \(2,\), got \(4,\)"),
        ("ntt(KoalaBear.zeros(4), out=x)", TypeError, "out must be a KoalaBear tensor, got a BabyBear one"),
        ("ntt(x, out=x.raw)", TypeError, "out must be a BabyBear tensor, got DeviceArray"),
        ("ntt(x, out=BabyBear.from_raw(cudrv.context().constant(x.raw)))", ValueError, "read-only"),
        ("lde(x, 26)", ValueError, r"from 0 to 25 .* longest transform is 2\^27; got 26"),
        ("lde(x, -1)", ValueError, "from 0 to 25 .* got -1"),
        ("lde(x, 1.0)", TypeError, "log_blowup must be an integer"),
        ("lde(x, 1, shift=0)", ValueError, "shift cannot be 0"),
        ("lde(x[:3], 1)", ValueError, "power of two, got 3"),
    ],
)
def test_mistakes_name_their_cause_and_change_nothing(source, error, message):
    x = BabyBear.tensor([1, 2, 3, 4])
    with pytest.raises(error, match=message):
        eval(source, globals(), {"x": x})
    assert x.to_host().tolist() == [1, 2, 3, 4]
