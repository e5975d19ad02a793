"""Barriers, warp operations and atomics. On the simulator, none of these correct kernels may cause a report."""

import numpy as np
import pytest

from sim.raw import KERNELS, call


@pytest.fixture
def kernel(cuda):
    return lambda name: cuda.kernel("cooperation.cu", name)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def test_transpose_through_shared_memory(cuda, kernel, rng):
    matrix, out = rng.random((48, 48), "f4"), np.zeros((48, 48), "f4")
    cuda.run(kernel("transpose"), matrix, out, np.int32(48), grid=(3, 3), block=(16, 16))
    np.testing.assert_array_equal(out, matrix.T)


def test_ntt_in_dynamic_shared_memory(cuda, kernel, rng):
    p, n = 65537, 256
    powers = np.array([pow(3, (p - 1) // n * i, p) for i in range(n)], "u4")
    data = rng.integers(0, p, (3, n), "u4")
    expected = data.astype("u8") @ powers[np.outer(range(n), range(n)) % n] % p
    cuda.run(kernel("ntt"), data, powers, grid=3, block=n // 2, shared=4 * n)
    np.testing.assert_array_equal(data[:, [int(f"{i:08b}"[::-1], 2) for i in range(n)]], expected)


def test_barrier_does_not_wait_for_threads_that_have_exited(cuda, kernel):
    out = np.zeros(45, "i4")
    cuda.run(kernel("early_exit"), out, np.int32(45), block=128)
    np.testing.assert_array_equal(out, np.arange(45)[::-1])


def test_barrier_waits_for_a_thread_in_a_block_after_ret(cuda):
    module, out = cuda.load((KERNELS / "cold_block.ptx").read_bytes()), np.zeros(64, "i4")
    cuda.run(call("cuModuleGetFunction", module, b"cold_block"), out, block=64)
    assert set(out) == {42}


def test_barriers_count_votes_by_block(cuda, kernel):
    out = np.zeros((3, 70, 3), "i4")
    cuda.run(kernel("counting_barriers"), out, grid=3, block=70)
    assert (out == np.array([[0, 0, 0], [10, 0, 1], [20, 1, 1]])[:, None]).all()


@pytest.mark.parametrize("width", [8, 32])
def test_shuffles_stay_within_their_segment(cuda, kernel, rng, width):
    values, out = rng.random((128 // width, width)), np.zeros((128 // width, width, 4))
    cuda.run(kernel("shuffles"), values, out, np.int32(width), grid=2, block=64)
    lane = np.arange(width)
    up, down = np.where(lane >= 3, lane - 3, lane), np.where(lane + 2 < width, lane + 2, lane)
    np.testing.assert_array_equal(out, values[:, np.transpose([3 * lane % width, up, down, lane ^ 5])])


def test_votes_matches_and_reductions(cuda, kernel, rng):
    warps = np.array([rng.integers(0, 4, 32), rng.integers(0, 2, 32), np.full(32, 2)], "i4")
    out, bits = np.zeros((3, 32, 6), "u4"), 1 << np.arange(32)
    cuda.run(kernel("votes"), warps, out, block=96)
    for warp, rows in zip(warps, out, strict=True):
        alike = 0xFFFFFFFF * (len(set(warp)) == 1)
        common = [bits[warp > 1].sum(), all(warp > 0), any(warp > 1)]
        assert rows.tolist() == [[*common, bits[warp == value].sum(), alike, warp.sum()] for value in warp]


def test_shuffle_waits_only_for_the_lanes_in_its_mask(cuda, kernel, rng):
    data = rng.integers(0, 99, (2, 2, 16), "i4")
    expected = np.stack([data[:, 1], data[:, 0].sum(axis=1, keepdims=True).repeat(16, axis=1)], axis=1)
    cuda.run(kernel("half_warp"), data, block=64)
    np.testing.assert_array_equal(data, expected)


def test_syncwarp_orders_shared_memory_within_a_warp(cuda, kernel, rng):
    data = rng.integers(0, 99, (2, 32), "i4")
    expected = data.sum(axis=1).repeat(32)
    cuda.run(kernel("exchange_in_warp"), data, block=64)
    np.testing.assert_array_equal(data.ravel(), expected)


def test_neighbouring_bytes_and_equal_stores_do_not_race(cuda, kernel, rng):
    data, out = rng.integers(0, 256, 64, "u1"), np.zeros(16, "u4")
    cuda.run(kernel("bytes_and_flag"), data, out, block=64)
    np.testing.assert_array_equal(out, data.view("u4"))


def test_histogram_by_shared_and_global_atomics(cuda, kernel, rng):
    data, counts = rng.geometric(0.1, 10_000).astype("u1"), np.zeros(256, "u4")
    cuda.run(kernel("histogram"), data, np.int32(len(data)), counts, grid=5, block=256)
    np.testing.assert_array_equal(counts, np.bincount(data, minlength=256))


def test_each_atomic_sees_a_different_old_value(cuda, kernel, rng):
    queues, out = rng.geometric(0.05, 2048).astype("i4"), np.zeros(2048, "i4")
    cuda.run(kernel("tickets"), queues, np.zeros(queues.max() + 1, "i4"), out, grid=8, block=256)
    for queue in set(queues):
        assert sorted(out[queues == queue]) == list(range(np.count_nonzero(queues == queue)))


def test_atomic_add_of_a_vector(cuda, kernel):
    total = np.zeros(2, "f4")
    cuda.run(kernel("vector_sum"), total, block=100)
    assert total.tolist() == [100, sum(range(100))]


def test_spinning_threads_let_the_holder_of_a_lock_run(cuda, kernel):
    total = np.zeros(1, "i4")
    cuda.run(kernel("locked_sum"), np.zeros(1, "i4"), total, grid=2, block=48)
    assert total[0] == sum(range(96))


@pytest.mark.parametrize("dtype", ["i4", "f4", "i8", "f8"])
def test_cub_block_reduce(cuda, rng, dtype):
    values, sums = rng.integers(-999, 999, (5, 96)).astype(dtype), np.zeros((5, 2), dtype)
    cuda.run(cuda.kernel("libraries.cu", f"sum_{dtype}"), values, sums, np.int32(41), grid=5, block=96)
    np.testing.assert_array_equal(sums.T, [values.sum(axis=1), values[:, :41].sum(axis=1)])


def test_cub_block_scan(cuda, rng):
    data = rng.integers(-99, 99, (3, 128), "i4")
    expected = data.cumsum(axis=1)
    cuda.run(cuda.kernel("libraries.cu", "scan"), data, grid=3, block=128)
    np.testing.assert_array_equal(data, expected)


def test_cub_radix_sort(cuda, rng):
    data = rng.integers(-(2**31), 2**31, (2, 256), "i4")
    expected = np.sort(data)
    cuda.run(cuda.kernel("libraries.cu", "sort"), data, grid=2, block=64)
    np.testing.assert_array_equal(data, expected)


@pytest.mark.parametrize(("name", "size"), [("tile_sums", 8), ("wide_tile_sums", 64)])
def test_tiles_of_cooperative_groups(cuda, rng, name, size):
    data = rng.integers(0, 99, 256, "i4")
    expected = data.reshape(-1, size).sum(axis=1).repeat(size)
    cuda.run(cuda.kernel("libraries.cu", name), data, grid=2, block=128)
    np.testing.assert_array_equal(data, expected)


def test_cooperative_launch_has_a_barrier_for_the_whole_grid(cuda):
    data = np.arange(6 * 96, dtype="i4")
    cuda.run(cuda.kernel("libraries.cu", "reverse_grid"), data, grid=6, block=96, cooperative=True)
    np.testing.assert_array_equal(data, np.arange(6 * 96)[::-1])
