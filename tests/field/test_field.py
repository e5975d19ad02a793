"""Tensors of field elements, against Python integers."""

import copy
import operator
import pickle
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cudrv
from cudrv import sim
from cudrv.field import INCLUDE_DIR, BabyBear, BabyBear4, KoalaBear, KoalaBear4, lde, ntt
from fields import BASES, EXTENSIONS, FIELDS, PUBLISHED, evaluations, lifted, power, product, values
from support import KERNELS, SLOW_MS, TESTS, in_threads, layouts, python

OPERATIONS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
IN_PLACE = {"add": operator.iadd, "sub": operator.isub, "mul": operator.imul}
PAIRS = [(a, b) for extension in EXTENSIONS for a in (extension.base, extension) for b in (extension.base, extension)]


def expected(name, field, a, b):
    return product(field, a, b) if name == "mul" else OPERATIONS[name](a, b) % PUBLISHED[field].p


def assert_holds(tensor, field, elements):
    assert tensor.field is field
    assert tensor.shape == elements.shape[:-1]
    assert lifted(field, tensor.to_host()).tolist() == elements.tolist()
    assert (tensor.raw.to_host() < PUBLISHED[field].p).all()


@pytest.mark.parametrize(("field", "result"), [(KoalaBear, 0x54B46B81), (BabyBear, 0x1B5C8046)], ids=str)
def test_published_product(field, result):
    assert (field.tensor([0x34167C58]) * field.tensor([0x61F3207B])).to_host().tolist() == [result]


@pytest.mark.parametrize("field", FIELDS, ids=str)
def test_constants_and_memory_are_the_published_ones(field):
    facts, host = PUBLISHED[field], values(field, (3, 5))
    assert (field.p, field.generator, field.two_adicity, field.root_of_unity(facts.two_adicity)) == facts[:4]
    assert field.nonresidue == (facts.nonresidue if field in EXTENSIONS else None)
    tensor = field.tensor(host)
    assert (tensor.shape, tensor.ndim, tensor.size, len(tensor), tensor.raw.dtype) == ((3, 5), 2, 15, 3, np.uint32)
    assert tensor.raw.to_host().tolist() == (host.astype(object) * 2**32 % facts.p).tolist()
    again = field.from_raw(tensor.raw)
    assert again.raw.ptr == tensor.raw.ptr
    np.testing.assert_array_equal(again.to_host(), host, strict=True)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize(("left", "right"), PAIRS, ids=str)
def test_operations_by_the_operands_types(name, left, right):
    wider = max(left, right, key=lambda field: field.degree)
    a, b = values(left, 2051), values(right, 2051, 1)
    x, y, a, b = left.tensor(a), right.tensor(b), lifted(left, a), lifted(right, b)
    assert_holds(OPERATIONS[name](x, y), wider, expected(name, left, a, b))
    assert_holds(OPERATIONS[name](x[:9], y[7]), wider, expected(name, left, a[:9], b[7]))
    assert_holds(OPERATIONS[name](x[7], y[:9]), wider, expected(name, left, a[7], b[:9]))
    if left is wider:
        assert IN_PLACE[name](x, y) is x
        assert_holds(x, wider, expected(name, left, a, b))
    else:
        with pytest.raises(TypeError, match=f"{left} tensor .* cannot hold a {right} result"):
            IN_PLACE[name](x, y)
        assert_holds(x, left, a)


@pytest.mark.parametrize("field", FIELDS, ids=str)
def test_every_pair_of_edge_values(field):
    p = PUBLISHED[field].p
    plain = np.array([0, 1, 2, p // 2, p // 2 + 1, p - 2, p - 1], object)
    edges = np.concatenate([plain, plain * pow(2, -32, p) % p]).astype("u4")
    a, b = (np.stack([side] * 4, -1) if field in EXTENSIONS else side for side in np.meshgrid(edges, edges))
    for name, operation in OPERATIONS.items():
        found = operation(field.tensor(a), field.tensor(b))
        assert_holds(found, field, expected(name, field, lifted(field, a), lifted(field, b)))


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("field", FIELDS, ids=str)
def test_scalars_on_either_side_and_in_place(name, field):
    host, p = values(field, 7), PUBLISHED[field].p
    scalars = [0, 1, p - 1, np.uint32(12345), np.array(77)]
    if field in EXTENSIONS:
        scalars += [(1, 2, 3, p - 1), [0, 1, 0, 0], np.array([5, 6, 7, 8])]
    for scalar in scalars:
        x, a, b = field.tensor(host), lifted(field, host), lifted(field if np.ndim(scalar) else field.base, scalar)
        assert_holds(OPERATIONS[name](x, scalar), field, expected(name, field, a, b))
        assert_holds(OPERATIONS[name](scalar, x), field, expected(name, field, b, a))
        assert IN_PLACE[name](x, scalar) is x
        assert_holds(x, field, expected(name, field, a, b))


@pytest.mark.parametrize("field", FIELDS, ids=str)
def test_negation_and_inverse_with_zeros_among_the_elements(field):
    host, p = values(field, 4099), PUBLISHED[field].p
    host[::5] = host[256] = 0
    x, a = field.tensor(host), lifted(field, host)
    assert_holds(-x, field, -a % p)
    inverse, zero = lifted(field, x.inverse_or_zero().to_host()), (a == 0).all(-1)
    assert product(field, a, inverse).tolist() == lifted(field.base, ~zero * 1).tolist()
    assert not inverse[zero].any()


@pytest.mark.parametrize("field", FIELDS, ids=str)
def test_powers(field):
    host, units = values(field, 5), PUBLISHED[field].p ** field.degree - 1
    host[host == 0] = 1
    host[0] = 0
    x, a = field.tensor(host), lifted(field, host)
    for exponent in (0, 1, 2, 7, np.int64(1000), 2**32, 2**64, 2**64 + 5, units - 1, units, units + 1, 3**100):
        assert_holds(x**exponent, field, power(field, a, int(exponent)))
    for exponent in (1, 3, units):
        assert_holds(x[1:] ** -exponent, field, power(field, a[1:], exponent * (units - 1)))
    view = x[...]
    view **= 2
    assert_holds(x, field, product(field, a, a))


@pytest.mark.parametrize("field", [KoalaBear, BabyBear4], ids=str)
@pytest.mark.parametrize("shape", [(1,), (17,), (9001,), (3, 130), (130, 3), (5, 70, 9), (0,), (4, 0), (0, 4)], ids=str)
def test_sums(field, shape):
    host, p = values(field, shape), PUBLISHED[field].p
    x, a, rank = field.tensor(host), lifted(field, host), len(shape)
    assert_holds(x.sum(), field, a.sum(tuple(range(rank))) % p)
    for axis in range(-rank, rank):
        assert_holds(x.sum(axis), field, a.sum(axis % rank) % p)
    if rank == 3:
        for axes in [(0, 2), (2, 1), ()]:
            assert_holds(x.sum(axis=axes), field, a.sum(axes) % p)


def test_sum_of_the_largest_words():
    x = KoalaBear.from_raw(cudrv.full(5000, KoalaBear.p - 1, "u4"))
    assert x.sum().raw.to_host() == KoalaBear.p - 5000


@pytest.mark.parametrize("field", [BabyBear, KoalaBear4], ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (3,)], ids=str)
def test_empty_and_tiny_tensors(field, shape):
    host, p = values(field, shape), PUBLISHED[field].p
    x, a = field.tensor(host), lifted(field, host)
    x += field.zeros(shape)
    assert_holds(x * x - x, field, (product(field, a, a) - a) % p)
    assert_holds((x**1).inverse_or_zero().inverse_or_zero(), field, a)


@pytest.mark.parametrize("field", [BabyBear, BabyBear4], ids=str)
def test_slices_at_every_alignment_leave_their_neighbours(field):
    words, p = values(BabyBear, 60), BabyBear.p
    shape = (-1, 4) if field in EXTENSIONS else (-1,)
    count = 44 if field in EXTENSIONS else 43
    for first in range(4):
        for second in range(4):
            whole, other = BabyBear.tensor(words), BabyBear.tensor(words[::-1])
            x = field.from_raw(whole.raw[first : first + count].reshape(shape))
            x += field.from_raw(other.raw[second : second + count].reshape(shape))
            result = words.astype(object)
            result[first : first + count] += words[::-1][second : second + count]
            assert whole.to_host().tolist() == (result % p).tolist()


@settings(max_examples=25)
@given(st.data())
def test_strided_operands_and_targets(data):
    field = data.draw(st.sampled_from([KoalaBear, KoalaBear4]))
    first, second = (data.draw(layouts((3, 4))) for _ in range(2))
    a, b = values(KoalaBear, first.base_shape), values(KoalaBear, second.base_shape, 1)
    whole = KoalaBear.tensor(a)
    x, y = field.from_raw(first.view(whole.raw)), field.from_raw(second.view(KoalaBear.tensor(b).raw))
    assert_holds(y.sum(0), field, lifted(field, second.view(b)).sum(0) % field.p)
    assert_holds(y.inverse_or_zero().inverse_or_zero(), field, lifted(field, second.view(b)))
    x -= y
    first.view(a)[...] = (first.view(a).astype(int) - second.view(b)) % field.p
    np.testing.assert_array_equal(whole.to_host(), a)


def test_overlapping_operands_give_their_old_values():
    # More than runs at once, or every thread would load before any stores.
    count = 300_000 if sim.installed() else 1 << 23
    host, p = values(BabyBear, count).astype("u8"), BabyBear.p
    x = BabyBear.tensor(host)
    x[4:] += x[:-4]
    host[4:] = (host[4:] + host[:-4]) % p
    x *= x[5]
    host = host * host[5] % p
    x += x[::-1]
    host = (host + host[::-1]) % p
    x *= x
    host = host * host % p
    extension = BabyBear4.from_raw(x.raw.reshape(-1, 4))
    extension *= x[: count // 4]
    np.testing.assert_array_equal(extension.to_host(), host.reshape(-1, 4) * host[: count // 4, None] % p)


def test_views_count_elements():
    host = values(KoalaBear4, (4, 6))
    x = KoalaBear4.tensor(host)
    np.testing.assert_array_equal(x[..., 1].to_host(), host[:, 1])
    np.testing.assert_array_equal(x[1:, None, ::2].to_host(), host[1:, None, ::2])
    np.testing.assert_array_equal(x.reshape(-1, 2).to_host(), host.reshape(12, 2, 4))
    np.testing.assert_array_equal([row.to_host() for row in x], host)
    kept = x.copy()
    x[0] = x[3]
    np.testing.assert_array_equal(x.to_host(), host[[3, 1, 2, 3]])
    np.testing.assert_array_equal(kept.to_host(), host)
    with pytest.raises(IndexError, match=r"too many indices .* \(4, 6\)"):
        x[0, 0, 0]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i4", object], ids=str)
def test_values_of_every_integer_type(dtype):
    host = np.arange(100).astype(dtype).reshape(10, 10).T
    assert BabyBear.tensor(host).to_host().tolist() == host.tolist()
    if np.dtype(dtype).kind == "i":
        host[3, 4] = -1
        with pytest.raises(ValueError, match=r"got -1 at index \(3, 4\)"):
            BabyBear.tensor(host)


def test_values_from_the_device_and_from_lists():
    host = values(BabyBear, (3, 5))
    np.testing.assert_array_equal(BabyBear.tensor(cudrv.to_device(host).T).to_host(), host.T)
    np.testing.assert_array_equal(BabyBear.tensor(cudrv.Mirrored(host)).to_host(), host)
    assert BabyBear.tensor([]).shape == (0,)
    assert BabyBear.tensor(range(3)).to_host().tolist() == [0, 1, 2]
    assert BabyBear4.tensor([1, 2, 3, 4]).shape == ()


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("BabyBear.tensor([0, BabyBear.p, 2**31])", ValueError, "0 to 2013265920, got 2013265921 at index 1"),
        ("BabyBear.tensor([2**32 + 1])", ValueError, "got 4294967297"),
        ("BabyBear.tensor([1, 2**63])", ValueError, f"got {2**63} at index 1"),
        ("BabyBear.tensor([[1, 2], [2**100, 3]])", ValueError, rf"got {2**100} at index \(1, 0\)"),
        ("BabyBear.tensor([1, -1, 2**63])", ValueError, "got -1 at index 1"),
        ("BabyBear.tensor(cudrv.full(3, 2**31, 'u4'))", ValueError, "got 2147483648 at index 0"),
        ("BabyBear.tensor([1, 2.0])", TypeError, "integers, got the float 2.0"),
        ("BabyBear.tensor(np.ones(2))", TypeError, "integers, got float64"),
        ("BabyBear.tensor(['1'])", TypeError, "integers"),
        ("BabyBear.tensor(None)", TypeError, "integers, got the NoneType"),
        ("BabyBear4.tensor([1, 2, 3])", ValueError, r"last axis of 4 coefficients, got shape \(3,\)"),
        ("BabyBear4.from_raw(x.raw)", ValueError, "last axis of 4"),
        ("BabyBear.from_raw(x.raw.view('f4'))", TypeError, "uint32, got float32"),
        ("BabyBear.from_raw(np.ones(3, 'u4'))", TypeError, "takes a device array"),
        ("x + KoalaBear.tensor([1, 2, 3])", TypeError, "mix the fields BabyBear and KoalaBear"),
        ("KoalaBear4.zeros(3) * x", TypeError, "mix the fields KoalaBear4 and BabyBear"),
        ("x + x[:1]", ValueError, r"equal, got \(3,\) and \(1,\)"),
        ("x - x[None]", ValueError, r"equal, got \(3,\) and \(1, 3\)"),
        ("operator.iadd(x[0], x)", ValueError, r"shape \(\) cannot hold"),
        ("operator.imul(x, 2.0)", TypeError, "must be an integer, got float"),
        ("np.float32(2) * x", TypeError, "must be an integer, got float32"),
        ("operator.iadd(x, -1)", ValueError, "from 0 to 2013265920, got -1"),
        ("x * BabyBear.p", ValueError, "from 0 to 2013265920, got 2013265921"),
        ("x + np.arange(3)", TypeError, "no scalar of BabyBear"),
        ("x + x.raw", TypeError, "got DeviceArray"),
        ("BabyBear4.zeros(3) + (1, 2, 3)", TypeError, "no scalar of BabyBear4"),
        ("BabyBear4.zeros(3) + (1, 2, 3, 0.5)", TypeError, "coefficient .* got float"),
        ("x ** 0.5", TypeError, "exponent must be an integer"),
        ("x.sum(1)", ValueError, "axis 1 is out of bounds"),
        ("BabyBear4.zeros(3).sum(1)", ValueError, "axis 1 is out of bounds"),
        ("operator.iadd(BabyBear.from_raw(cudrv.context().constant(x.raw)), 1)", ValueError, "read-only"),
        ("operator.setitem(x, 0, 5)", TypeError, "must be a BabyBear tensor, got int"),
        ("np.asarray(x)", TypeError, "to_host"),
        ("bool(x)", TypeError, "no truth value"),
        ("x == x.copy()", TypeError, "to_host"),
    ],
)
def test_mistakes_name_their_cause_and_change_nothing(source, error, message):
    x = BabyBear.tensor([1, 2, 3])
    with pytest.raises(error, match=message):
        eval(source, globals(), {"x": x})
    assert x.to_host().tolist() == [1, 2, 3]


def work(x, y):
    z = x * y + 3
    z -= y
    return lde(ntt(z.inverse_or_zero().inverse_or_zero() ** 1, shift=5), 1).sum(0)


def worked(a, b):
    z = (a.astype(object) * b + 3 - b) % KoalaBear.p
    return evaluations(KoalaBear, z, 5 * KoalaBear.generator, 2).sum(0) % KoalaBear.p


def test_under_leases_on_many_threads():
    def one(seed):
        a, b = values(KoalaBear, (3, 16), seed), values(KoalaBear, (3, 16), seed + 10)
        with cudrv.lease():
            found = work(KoalaBear.tensor(a), KoalaBear.tensor(b))
        np.testing.assert_array_equal(found.to_host(), worked(a, b))

    in_threads(4, one)


def test_work_follows_a_slow_writer_on_another_stream(common):
    a, b = values(KoalaBear, (3, 16)), values(KoalaBear, (3, 16), 1)
    x, y, source = KoalaBear.zeros((3, 16)), KoalaBear.tensor(b), KoalaBear.tensor(a)
    work(x, y).to_host()
    with cudrv.Stream():
        common.kernel("slow_copy")(source.raw.view("f4"), x.raw.view("f4"), 48, SLOW_MS, threads=48)
    with cudrv.Stream():
        found = work(x, y)
    np.testing.assert_array_equal(found.to_host(), worked(a, b))


def test_in_a_graph_that_outlives_the_tables(allocator):
    b = values(KoalaBear, (3, 16))
    x, y = KoalaBear.zeros((3, 16)), KoalaBear.tensor(b)
    with pytest.raises(cudrv.CaptureError, match="first use of a table"), cudrv.capture():
        work(x, y)
    work(x, y)
    with cudrv.capture() as graph:
        x[:, ::2] *= 1
        found = work(x, y)
    cudrv.context()._tables.release_unreferenced()
    allocator.trim()
    for seed in (1, 2):
        a = values(KoalaBear, (3, 16), seed)
        x[...] = KoalaBear.tensor(a)
        graph.launch()
        np.testing.assert_array_equal(found.to_host(), worked(a, b))


def test_from_the_arena(allocator, configure):
    configure(allocator="arena", arena_bytes="8MiB")
    a, b = values(KoalaBear, (3, 16)), values(KoalaBear, (3, 16), 1)
    np.testing.assert_array_equal(work(KoalaBear.tensor(a), KoalaBear.tensor(b)).to_host(), worked(a, b))
    assert allocator.stats().reserved == 8 << 20


def test_work_runs_on_the_tensors_device(second_device):
    a, b = values(KoalaBear, (3, 16)), values(KoalaBear, (3, 16), 1)
    with second_device:
        x, y = KoalaBear.tensor(a), KoalaBear.tensor(b)
    with cudrv.lease(0):
        found = work(x, y)
    assert found.raw.context is second_device
    np.testing.assert_array_equal(found.to_host(), worked(a, b))
    with pytest.raises(ValueError, match="on one device"):
        x + KoalaBear.tensor(b)


@pytest.mark.hardware("PyTorch does not run on the simulator")
def test_a_pytorch_buffer_is_used_in_place():
    torch = pytest.importorskip("torch")
    words = torch.tensor([5, BabyBear.p - 1], dtype=torch.int32, device="cuda")
    x = BabyBear.from_raw(words)
    x += x
    assert words.tolist() == [10, BabyBear.p - 2]
    assert BabyBear.tensor(words.long()).to_host().tolist() == [10, BabyBear.p - 2]


@pytest.mark.alone
@pytest.mark.hardware("it needs 33 GiB")
@pytest.mark.parametrize("field", [BabyBear, BabyBear4], ids=str)
def test_more_than_2_to_the_32_words(field, allocator):
    if cudrv.context().device.total_memory < 40 << 30:
        pytest.skip("needs a larger card")
    count, p, host = 2**32 // field.degree + 17, field.p, values(field, 40)
    x, a = field.zeros(count), lifted(field, host)
    x[-40:] = field.tensor(host)
    x += 2
    a[..., 0] += 2
    assert_holds((x * x)[-40:], field, product(field, a, a))
    assert_holds(x.inverse_or_zero()[-40:] * x[-40:], field, lifted(field.base, (a % p).any(-1) * 1))
    assert_holds(x.sum(), field, (a.sum(0) + lifted(field.base, 2 * (count - 40))) % p)
    del x
    allocator.trim()


@pytest.mark.parametrize("field", EXTENSIONS, ids=str)
def test_users_kernels_include_the_header(field):
    instance, facts = f"blend<{field}>", PUBLISHED[field]
    a, b = values(field, 9), values(field.base, 9, 1)
    y, x = field.tensor(a), field.base.tensor(b)
    cudrv.compile_file(KERNELS / "fields.cu", instances=[instance]).kernel(instance)(y.raw, x.raw, 9, threads=9)
    rest = lifted(field.base, 2**32 - 1 - b.astype(object) * facts.root_for(16))
    assert_holds(y, field, (power(field, lifted(field, a), 3) * facts.generator + rest) % facts.p)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_takes_the_header(tmp_path):
    subprocess.run(["nvcc", "-I", INCLUDE_DIR, "-c", KERNELS / "fields.cu", "-o", tmp_path / "fields.o"], check=True)
    assert (tmp_path / "fields.o").stat().st_size


def test_pickles_keep_the_field_and_the_values():
    assert [pickle.loads(pickle.dumps(field)) for field in FIELDS] == FIELDS
    for field in (*BASES, BabyBear4):
        host = values(field, 6)
        assert_holds(pickle.loads(pickle.dumps(field.tensor(host)[::2])), field, lifted(field, host[::2]))
    stored = pickle.loads((TESTS / "stored" / "tensor.pickle").read_bytes())
    assert_holds(stored, KoalaBear4, np.arange(8).reshape(2, 4))


def test_a_shallow_copy_has_its_own_values():
    copied = copy.copy(x := BabyBear.tensor([1, 2]))
    copied += 1
    assert (x.to_host().tolist(), copied.to_host().tolist()) == ([1, 2], [2, 3])


def test_importing_starts_nothing():
    code = "import cudrv.field; print('libcuda' in open('/proc/self/maps').read())"
    assert python("-c", code, gpu=False).stdout == "False\n"
