"""Ordinary CUDA C++, compiled by NVRTC, gives the results of Python and NumPy."""

import ctypes

import numpy as np
import pytest

from sim.raw import KERNELS, call, compile_ptx

MIXED = np.dtype([("tag", "i1"), ("scale", "f8"), ("table", "i2", 5)], align=True)


@pytest.fixture(params=[(), ("-G",)], ids=["optimised", "debug"])
def kernel(cuda, request):
    return lambda name: cuda.kernel("language.cu", name, *request.param)


@pytest.fixture
def mixed():
    return np.array([(-3, 0.25, [4, -8, 12, 16, -20])], MIXED)[0]


def test_axpy_on_a_million_elements(cuda):
    n = (1 << 20) - 5
    x, y = np.random.default_rng(1).integers(-1000, 1000, (2, 1 << 20)).astype("f4")
    expected = np.where(np.arange(1 << 20) < n, 2.5 * x + y, y)
    cuda.run(cuda.kernel("basic.cu", "axpy"), np.float32(2.5), x, y, np.int32(n), grid=4096, block=256)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(("grid", "block"), [((3, 2, 4), (5, 3, 2)), ((1, 7, 1), (32, 1, 3)), ((11, 9, 5), (8, 4, 4))])
def test_threads_know_their_place_in_three_dimensions(cuda, kernel, grid, block):
    expected = np.indices((*grid[::-1], *block[::-1])).reshape(6, -1).T
    out = np.zeros(expected.shape, "u4")
    cuda.run(kernel("coordinates"), out, grid=grid, block=block)
    np.testing.assert_array_equal(out, expected)


def test_struct_parameter_keeps_its_layout(cuda, kernel, mixed):
    out = np.zeros(5)
    cuda.run(kernel("by_value"), np.True_, mixed, out, block=5)
    np.testing.assert_array_equal(out, 3 - 0.25 * mixed["table"])


def test_parameter_can_be_passed_on_by_reference(cuda, kernel, mixed):
    out = np.zeros(5)
    cuda.run(kernel("by_reference"), mixed, out, block=5)
    np.testing.assert_array_equal(out, mixed["table"])


def test_vector_loads_and_stores(cuda, kernel):
    values = np.random.default_rng(2).integers(0, 256, (96, 4)).astype("f4")
    sums, reversed_bytes = np.zeros((96, 2)), np.zeros((96, 4), "u1")
    cuda.run(kernel("vectors"), values, sums, reversed_bytes, grid=2, block=48)
    np.testing.assert_array_equal(sums, values.reshape(96, 2, 2).sum(axis=2))
    np.testing.assert_array_equal(reversed_bytes, values[:, ::-1])


def test_long_division_truncates_toward_zero(cuda, kernel):
    rng = np.random.default_rng(3)
    a, b = rng.integers(-(2**63), 2**63, (2, 256)) >> rng.integers(0, 62, (2, 256)) | 1
    quotient, remainder = np.zeros((2, 256), "i8")
    cuda.run(kernel("divide"), a, b, quotient, remainder, block=256)
    np.testing.assert_array_equal(remainder, np.fmod(a, b))
    np.testing.assert_array_equal(quotient, (a - np.fmod(a, b)) // b)


def test_each_thread_leaves_a_loop_in_its_own_time(cuda, kernel):
    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    out = np.zeros(300, "i4")
    cuda.run(kernel("collatz"), out, grid=3, block=100)
    assert out.tolist() == [steps(n) for n in range(1, 301)]


def test_jump_table_sends_each_thread_its_own_way(cuda):
    module, out = cuda.load((KERNELS / "jump_table.ptx").read_bytes()), np.zeros(6, "i4")
    cuda.run(call("cuModuleGetFunction", module, b"jump_table"), out, block=6)
    assert out.tolist() == [11, 10, 0] * 2


def test_local_arrays_are_private_to_each_thread(cuda, kernel):
    rows = np.random.default_rng(4).integers(-99, 99, (80, 12), "i4")
    expected = np.sort(rows)
    cuda.run(kernel("sort_rows"), rows, grid=2, block=40)
    np.testing.assert_array_equal(rows, expected)


def test_module_variables_start_initialised_and_can_be_written(cuda):
    kernel, out = cuda.kernel("language.cu", "variables"), np.zeros(4, "f4")
    cuda.run(kernel, out, block=4)
    assert out.tolist() == [20, -20, 30, 0]
    address, size = call("cuModuleGetGlobal", cuda.load(compile_ptx("language.cu")), b"weights")
    call("cuMemcpyHtoD", address, np.ones(4, "f4"), size)
    cuda.run(kernel, out, block=4)
    assert out.tolist() == [30, 40, 50, 20]


def test_one_instruction_reaches_global_shared_and_local_memory(cuda, kernel):
    first, other, out = np.zeros((3, 64), "i4")
    cuda.run(kernel("generic"), first, other, out, block=64)
    t = np.arange(64)
    np.testing.assert_array_equal([first, other, out], [t * (t % 4 == 0), t * (t % 4 == 1), 5000 + t])


def test_recursion(cuda, kernel):
    out = np.zeros(8, "i4")
    cuda.run(kernel("recursion"), out, block=8)
    assert out.tolist() == [0, 1, 1, 2, 3, 5, 8, 13]


def test_calls_pass_structs_and_go_through_pointers(cuda, kernel, mixed):
    out = np.zeros(5, "i4")
    cuda.run(kernel("calls"), mixed, out, block=5)
    assert out.tolist() == [-8 + 8, 256 - 8, -24 + 12, 1024 + 16, 40 - 20]


def test_addresses_in_initialisers_serve_virtual_calls_and_packed_structs(cuda, kernel):
    data = np.array([0, 1, 1, 0], "i4")
    cuda.run(kernel("virtual_calls"), data, block=4)
    assert data.tolist() == [10, 14, 14, 10]


def test_carry_chain_in_inline_assembly(cuda, kernel):
    values = np.random.default_rng(5).integers(0, 2**64, (64, 3), "u8")
    values[0] = 2**64 - 1
    out = np.zeros((64, 2), "u8")
    cuda.run(kernel("wide_product"), values, out, block=64)
    assert [high << 64 | low for low, high in out.tolist()] == [a * b + c for a, b, c in values.tolist()]


def test_printf_formats_as_c_does(cuda, kernel, capfd):
    cuda.run(kernel("greet"), np.int64(-(2**40)), block=4)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "thread  -2|ff  |-1099511627776|2.50|z|100%\n"
