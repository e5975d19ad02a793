import gc
import itertools

import numpy as np
import pytest
from cuda.bindings import driver

import cudrv
from support import SLOW_MS, MiB, in_threads


def free_on_device():
    driver.cuCtxPushCurrent(cudrv.context().handle)
    free = driver.cuMemGetInfo()[1]
    driver.cuCtxPopCurrent()
    return free


def figures(allocator):
    stats = allocator.stats()
    return stats.live, stats.cached, stats.reserved


def test_figures_follow_an_array_and_its_views(allocator):
    array = cudrv.empty(MiB, "u1")
    ptr, view = array.ptr, array[5:]
    del array
    assert figures(allocator) == (MiB, 0, MiB)
    del view
    assert figures(allocator) == (0, MiB, MiB)
    assert cudrv.empty(MiB // 4 - 3, "f4").ptr == ptr
    allocator.trim()
    assert figures(allocator) == (0, 0, 0)
    assert allocator.stats().peak >= MiB
    assert allocator.stats().limit is None


def test_blocks_are_aligned_apart_and_not_much_larger_than_asked(allocator):
    arrays = []
    for size in [1, 511, 512, 513, 8191, 8193, 100_000, 3 * MiB + 1, 70 * MiB + 1]:
        before = allocator.stats().live
        arrays.append(cudrv.empty(size, "u1"))
        assert size <= allocator.stats().live - before < size + max(512, min(size // 8, 2 * MiB))
    spans = sorted((array.ptr, array.ptr + array.nbytes) for array in arrays)
    assert all(start % 256 == 0 for start, _ in spans)
    assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))


def test_cached_blocks_give_way_under_the_limit(allocator, configure):
    configure(memory_limit="256MiB")
    cudrv.empty(150 * MiB, "u1")
    kept = cudrv.empty(200 * MiB, "u1")
    with pytest.raises(cudrv.OutOfMemoryError) as caught:
        cudrv.empty(300 * MiB, "u1")
    assert str(caught.value) == (
        "300 MiB on device 0 would pass the 256 MiB limit (200 MiB live, 0 B cached). "
        "Raise memory_limit or free arrays."
    )
    with pytest.raises(MemoryError, match="58 MiB on device 0 would pass"):
        cudrv.empty(58 * MiB, "u1")
    assert cudrv.empty(56 * MiB, "u1").ptr != kept.ptr
    assert allocator.stats().reserved == allocator.stats().limit == 256 * MiB


def test_lower_limit_applies_at_once(allocator, configure):
    kept, dropped = cudrv.empty(4 * MiB, "u1"), cudrv.empty(MiB, "u1")
    cudrv.empty(8 * MiB, "u1")
    configure(memory_limit=2 * MiB)
    assert figures(allocator) == (5 * MiB, 0, 5 * MiB)
    del dropped
    with pytest.raises(cudrv.OutOfMemoryError):
        cudrv.empty(MiB, "u1")
    del kept
    configure(memory_limit="25%")
    assert allocator.stats().limit == cudrv.context().device.total_memory // 4


def test_full_device_gives_figures_and_stays_usable(allocator):
    total = cudrv.context().device.total_memory
    kept = cudrv.empty(64 * MiB, "u1")
    for size in (total - 32 * MiB, 2**60):
        with pytest.raises(
            cudrv.OutOfMemoryError, match=r"does not fit on device 0, which has .* free of .*64 MiB live"
        ):
            cudrv.empty(size, "u1")
    assert allocator.stats().peak < total - 32 * MiB
    assert figures(allocator) == (kept.nbytes, 0, kept.nbytes)
    assert cudrv.full(3, 1, "i4").to_host().tolist() == [1, 1, 1]


def test_trim_gives_memory_back_to_the_device(allocator):
    cudrv.empty(512 * MiB, "u1")
    before = free_on_device()
    allocator.trim()
    assert free_on_device() - before >= 480 * MiB


def test_trim_waits_for_the_last_use_of_a_block(allocator, common):
    source, target, stream = cudrv.full(256, 1, "f4"), cudrv.zeros(256, "f4"), cudrv.Stream()
    common.kernel("slow_copy")(source, target, 256, SLOW_MS, threads=256, stream=stream)
    del source
    allocator.trim()
    assert stream.done()
    assert (target.to_host() == 1).all()


def test_block_that_needs_no_wait_is_preferred(allocator, common):
    a, b = cudrv.Stream(), cudrv.Stream()
    busy, idle = cudrv.empty(256, "f4"), cudrv.empty(256, "f4")
    common.kernel("slow_copy")(busy, busy, 0, SLOW_MS, threads=1, stream=a)
    wanted = idle.ptr
    del busy, idle
    assert cudrv.zeros(256, "f4", stream=b).ptr == wanted
    b.synchronize()
    assert not a.done()


def test_pressure_collects_cycles_and_calls_back(allocator, configure):
    configure(memory_limit=2 * MiB)
    hoard = [cudrv.empty(MiB, "u1")]
    allocator.on_pressure(hoard.clear)
    gc.disable()
    try:
        cycle = [cudrv.empty(MiB, "u1")]
        cycle.append(cycle)
        del cycle
        assert cudrv.empty(2 * MiB, "u1").nbytes == allocator.stats().reserved
    finally:
        gc.enable()
    assert hoard == []


def test_threads_under_a_tight_limit_keep_their_data(allocator, configure):
    configure(memory_limit=8 * 64 << 10)

    def work(index):
        for size in np.random.default_rng(index).integers(1, 64 << 10, 15):
            with cudrv.lease():
                assert (cudrv.full(size, index, "u1").to_host() == index).all()
            assert allocator.stats().reserved <= allocator.stats().limit

    in_threads(8, work)
    assert allocator.stats().live == 0


def test_pinned_memory_is_counted_and_its_backlog_bounded(allocator):
    before = allocator.stats().pinned
    view = cudrv.pinned_empty((4, 8), "f8")[1:]
    allocator.trim()
    assert allocator.stats().pinned == before + 256
    del view
    for _ in range(200):
        cudrv.pinned_empty(1000, "u1")
    assert allocator.stats().pinned <= before + 65 * 1000
    allocator.trim()
    assert allocator.stats().pinned == before
