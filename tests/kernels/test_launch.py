import gc
import threading

import numpy as np
import pytest

import cudrv
from support import KERNELS, SLOW_MS, noise, python_frames


def test_opening_example():
    n = 5000
    axpy = cudrv.compile_file(KERNELS / "common.cu").kernel("axpy")
    host = noise(n, "f4")
    x, y = cudrv.to_device(host), cudrv.zeros(n, "f4")
    with cudrv.lease():
        axpy(2.0, x, y, n, threads=n)
        spectrum = cudrv.fft.rfft(y)
    np.testing.assert_allclose(spectrum.to_host(), np.fft.rfft(2.0 * host.astype("f8")), atol=1e-3)


def test_wrong_count_shows_the_signature_and_the_next_call_works(common):
    axpy, x, y = common.kernel("axpy"), cudrv.full(4, 3, "f4"), cudrv.zeros(4, "f4")
    for arguments in [(2.0, x, y), (2.0, x, y, 4, 4)]:
        message = (
            rf"axpy\(float, const float\*, float\*, int\): expected 4 arguments \(a, x, y, n\), got {len(arguments)}"
        )
        with pytest.raises(cudrv.ArgumentError, match=message):
            axpy(*arguments, threads=4)
    axpy(2.0, x, y, 4, threads=4)
    assert y.to_host().tolist() == [6] * 4


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"grid": 3, "block": 5}, [3, 1, 1, 5, 1, 1]),
        ({"grid": (2, 3, 4), "block": [5, np.int64(6)]}, [2, 3, 4, 5, 6, 1]),
        ({"threads": 65, "block": 32}, [3, 1, 1, 32, 1, 1]),
        ({"threads": (64, 9, 3), "block": (32, 4)}, [2, 3, 3, 32, 4, 1]),
        ({"threads": 33, "grid": None, "block": None, "stream": None}, [1, 1, 1, 64, 1, 1]),
    ],
)
def test_grid_and_block(common, keywords, expected):
    out = cudrv.zeros(6, "i4")
    common.kernel("geometry")(out, **keywords)
    assert out.to_host().tolist() == expected


@pytest.mark.parametrize("threads", [(1, 1, 1), (5000, 1, 1), (70, 50, 1), (1, 3000, 1), (1, 1, 200), (9, 10, 11)])
def test_threads_cover_every_point_once(common, threads):
    counts = cudrv.zeros(threads[::-1], "i4")
    common.kernel("visit")(counts, *threads, threads=threads)
    assert (counts.to_host() == 1).all()


def test_chosen_block_keeps_to_launch_bounds():
    kernel = cudrv.compile(
        "__global__ void __launch_bounds__(96) k(int* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = blockDim.x; }"
    ).kernel("k")
    out = cudrv.zeros(960, "i4")
    kernel(out, threads=960)
    assert 0 < out.to_host().max() <= 96
    with pytest.raises(ValueError, match="limit of 96 threads"):
        kernel(out, grid=1, block=97)


@pytest.mark.parametrize("keywords", [{"threads": 0}, {"threads": (4, 0)}, {"grid": (1, 1, 0), "block": 1}])
def test_empty_grid_launches_nothing(common, keywords):
    counter = cudrv.zeros(1, "i4")
    common.kernel("increment")(counter, **keywords)
    assert counter.to_host() == 0


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({}, TypeError, "give either threads"),
        ({"grid": 1}, TypeError, "both grid= and block="),
        ({"grid": 1, "block": 1, "threads": 1}, TypeError, "give either"),
        ({"thread": 1}, TypeError, "no keyword 'thread'"),
        ({"threads": 1.5}, TypeError, "threads takes an integer"),
        ({"threads": -1}, ValueError, "at least 0"),
        ({"threads": (1, 1, 1, 1)}, ValueError, "one to three"),
        ({"grid": 1, "block": 0}, ValueError, "block must be at least 1"),
        ({"grid": 1, "block": (33, 32)}, ValueError, "limit of 1024 threads"),
        ({"grid": 1, "block": (2**32, 2**32)}, ValueError, "limit of 1024 threads"),
        ({"grid": 2**32 + 1, "block": 1}, ValueError, "passes the limit"),
        ({"grid": (1, 65536), "block": 1}, ValueError, "65535"),
        ({"threads": 10**30}, ValueError, "passes the limit"),
        ({"threads": 1, "shared": -1}, ValueError, "negative"),
        ({"threads": 1, "shared": 2**32}, ValueError, "4 GiB of dynamic shared memory"),
        ({"threads": 1, "stream": 0}, TypeError, "cudrv.Stream"),
        ({"threads": 1, "reads": [np.ones(1)]}, cudrv.ArgumentError, "reads: expected device or pinned"),
    ],
)
def test_bad_launch_is_refused_before_the_gpu_sees_it(common, keywords, error, message):
    counter = cudrv.zeros(1, "i4")
    with pytest.raises(error, match=message):
        common.kernel("increment")(counter, **keywords)
    assert counter.to_host() == 0


@pytest.mark.parametrize("n", [100, 14000])
def test_shared_memory_above_48_kib_is_opted_into(common, n):
    values = cudrv.to_device(np.arange(n, dtype="i4"))
    common.kernel("reverse_in_shared")(values, n, grid=1, block=256, shared=4 * n)
    assert values.to_host().tolist() == list(reversed(range(n)))


def test_keywords_made_at_run_time_and_explicit_call(common):
    counter = cudrv.zeros(1, "i4")
    common.kernel("increment").__call__(counter, **{"".join(["gr", "id"]): 1, "block": 1})
    assert counter.to_host() == 1


def test_kernel_writes_pinned_memory(common):
    pinned = cudrv.pinned_empty(8, "f4")
    pinned[:] = 1
    with cudrv.lease():
        common.kernel("axpy")(2.0, cudrv.full(8, 3, "f4"), pinned, 8, threads=8)
    assert pinned.tolist() == [7] * 8


def test_launch_empty_and_lease_run_no_python_bytecode(common):
    axpy, x, pinned = common.kernel("axpy"), cudrv.zeros(8, "f4"), cudrv.pinned_empty(8, "f4")
    other, a, n = cudrv.Stream(), np.float32(2), np.int32(8)
    pinned[:] = 0

    def work():
        axpy(2.0, pinned, x, 8, threads=8)
        axpy(a, pinned, x, n, grid=(1,), block=(8, 1), stream=other, reads=[x])
        cudrv.empty((3, 5), np.float32)
        with cudrv.lease():
            axpy(2, x, cudrv.empty(8, "f4"), 0, threads=8)

    work()
    cudrv.context().synchronize()
    assert python_frames(work) == []
    assert "zeros" in python_frames(lambda: cudrv.zeros(1, "f4"))


def test_dropped_module_finishes_its_launch():
    module = cudrv.compile_file(KERNELS / "common.cu")
    source, target, stream = cudrv.full(4, 5, "f4"), cudrv.zeros(4, "f4"), cudrv.Stream()
    module.kernel("slow_copy")(source, target, 4, SLOW_MS, threads=4, stream=stream)
    del module
    gc.collect()
    cudrv.context().allocator.trim()
    assert target.to_host().tolist() == [5] * 4


@pytest.mark.hardware("only a real launch queue fills up and blocks")
def test_launch_that_blocks_lets_other_threads_run(common):
    spin, stream, launched = common.kernel("spin"), cudrv.Stream(), []
    spin(1500, threads=1, stream=stream)

    def flood():
        for index in range(20000):
            spin(0, threads=1, stream=stream)
            launched.append(index)

    thread = threading.Thread(target=flood)
    thread.start()
    # This thread sees the other stand still, which it could not if that one held the GIL.
    counts = [thread.join(0.2) or len(launched) for _ in range(2)]
    thread.join()
    stream.synchronize()
    assert 0 < counts[0] == counts[1] < len(launched) == 20000


def test_kernel_follows_its_arrays_to_another_device(common, second_device):
    axpy, here = common.kernel("axpy"), cudrv.full(4, 1, "f4")
    with second_device:
        x, y = cudrv.full(4, 3, "f4"), cudrv.zeros(4, "f4")
        with pytest.raises(cudrv.ArgumentError, match=r"argument x: expected an array on device 1.*device 0"):
            axpy(1.0, here, here, 4, threads=4)
    axpy(2.0, x, y, 4, threads=4)
    assert y.to_host().tolist() == [6] * 4
    with pytest.raises(cudrv.ArgumentError, match=r"argument y: expected an array on device 1.*device 0"):
        axpy(1.0, x, here, 4, threads=4)
