"""The pool kind's own behaviour. What all kinds share is in test_allocator_kinds.py."""

import contextlib
import gc
import itertools
import random
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import cudrv
from cudrv import sim
from cudrv.memory.reclaimers import Stage
from cudrv.sizes import parse_size
from guests import RawGraph, call
from support import SLOW_MS, MiB, device_bytes, in_threads, interruptions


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


@pytest.mark.alone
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


@pytest.mark.alone
@pytest.mark.parametrize("excess", [-32 * MiB, 1024 * MiB, 2**60])
@pytest.mark.parametrize("recycling", [False, True])
def test_refused_request_leaves_the_device_to_others(allocator, excess, recycling):
    total = cudrv.context().device.total_memory
    free = total - device_bytes()
    if recycling:
        # The second size frees the first in the stream's order, and the next miss goes to the driver that way too.
        cudrv.empty(300 * MiB, "u1")
        cudrv.empty(280 * MiB, "u1")
    kept = cudrv.zeros(64 * MiB, "u1")
    with pytest.raises(cudrv.OutOfMemoryError) as refusal:
        cudrv.empty(total + excess, "u1")
    reported = parse_size(re.search("which has (.*) free of", str(refusal.value))[1], total)
    assert reported > free - 512 * MiB
    assert total - device_bytes() > free - 512 * MiB
    assert not kept.to_host().any()


@pytest.mark.alone
def test_request_that_fits_at_the_second_try_leaves_the_rest_of_the_device(allocator, monkeypatch):
    cudrv.empty(300 * MiB, "u1")
    cudrv.empty(280 * MiB, "u1")
    free = cudrv.context().device.total_memory - device_bytes()
    hoard, bound_cache = [call("cuMemAlloc", free * 3 // 4)], allocator._bound_cache

    def free_hoard(nbytes):
        """Between the refusal in the stream's order and the second try."""
        assert cudrv.context().device.total_memory - device_bytes() < 64 * MiB
        call("cuMemFree", hoard.pop())
        bound_cache(nbytes)

    monkeypatch.setattr(allocator, "_bound_cache", free_hoard)
    kept = cudrv.empty(free // 2, "u1")
    assert not hoard
    assert cudrv.context().device.total_memory - device_bytes() > free - kept.nbytes - 64 * MiB


@pytest.mark.alone
def test_refused_request_does_not_lift_the_bound_on_the_cache(allocator):
    kept = cudrv.empty(64 * MiB, "u1")
    with pytest.raises(cudrv.OutOfMemoryError):
        cudrv.empty(cudrv.context().device.total_memory - 32 * MiB, "u1")
    del kept
    for size in range(100, 120, 2):
        cudrv.empty(size * MiB, "u1")
    assert allocator.stats().reserved <= (120 + 256) * MiB


@pytest.mark.simulator("it fills the device")
@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize("need", ["array", "arena", "plan"])
def test_another_librarys_cache_gives_way_only_to_a_full_device(allocator, configure, monkeypatch, library, need):
    hoard = [call("cuMemAlloc", cudrv.context().device.total_memory - device_bytes() - 8 * MiB)]

    def free():
        call("cuMemFree", hoard.pop())

    cuda, pool = SimpleNamespace(empty_cache=free), SimpleNamespace(free_all_blocks=free)
    monkeypatch.setitem(sys.modules, library, SimpleNamespace(cuda=cuda, get_default_memory_pool=lambda: pool))
    configure(memory_limit=MiB // 2)
    with pytest.raises(cudrv.OutOfMemoryError, match="would pass"):
        [cudrv.empty(MiB // 2, "u1") for _ in range(2)]
    configure(memory_limit=None)
    with cudrv.capture(), pytest.raises(cudrv.OutOfMemoryError, match="does not fit"):
        cudrv.empty(64 * MiB, "u1")
    assert hoard
    if need == "array":
        cudrv.empty(64 * MiB, "u1")
    elif need == "arena":
        configure(allocator="arena", arena_bytes=64 * MiB)
    else:
        cudrv.fft.plan(1_000_003, "c8")
    assert not hoard


@pytest.mark.alone
def test_trim_gives_memory_back_to_the_device(allocator):
    cudrv.empty(512 * MiB, "u1")
    before = device_bytes()
    allocator.trim()
    assert before - device_bytes() >= 480 * MiB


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


@pytest.mark.alone
def test_cache_is_bounded_by_what_was_live_and_the_host_does_not_wait(allocator, common):
    stream, out = cudrv.Stream(), cudrv.zeros(256, "f4")
    first = cudrv.empty(40 * MiB, "f4", stream=stream)[:256]
    first.fill(1, stream=stream)
    common.kernel("slow_copy")(first, out, 256, 5 * SLOW_MS, threads=256, stream=stream)
    del first
    for size in range(100, 160, 2):
        cudrv.empty(size * MiB, "u1", stream=stream)[:1024].view("f4").fill(9, stream=stream)
        assert allocator.stats().reserved <= (160 + 256 + 1) * MiB
    assert not stream.done()
    assert (out.to_host() == 1).all()
    before = device_bytes()
    allocator.trim()
    assert before - device_bytes() >= 150 * MiB


@pytest.mark.parametrize("asked", [MiB, 380 * MiB])
def test_memory_that_another_stream_still_uses_is_recycled_in_order(allocator, common, asked):
    a, b, out = cudrv.Stream(), cudrv.Stream(), cudrv.zeros(256, "f4")
    busy = cudrv.empty(100 * MiB, "f4", stream=a)[:256]
    busy.fill(1, stream=a)
    common.kernel("slow_copy")(busy, out, 256, 5 * SLOW_MS, threads=256, stream=a)
    del busy
    new = cudrv.empty(390 * MiB, "u1", stream=b)
    other = cudrv.empty(asked, "u1", stream=(c := cudrv.Stream()))
    new[:1024].fill(9, stream=b)
    other[:1024].fill(9, stream=c)
    assert not a.done()
    assert figures(allocator)[:2] == (new.nbytes + other.nbytes + out.nbytes, 0)
    c.synchronize()
    # A small block does not come from what was freed, and so does not wait for it.
    assert a.done() == (asked > MiB)
    assert (out.to_host() == 1).all()


def test_streams_do_not_wait_for_each_other_within_the_bound(allocator, common):
    a, b = cudrv.Stream(), cudrv.Stream()
    busy = cudrv.empty(25 * MiB, "f4", stream=a)
    common.kernel("slow_copy")(busy, busy, 0, 5 * SLOW_MS, threads=1, stream=a)
    del busy
    cudrv.empty(90 * MiB, "u1", stream=b)[:1024].fill(0, stream=b)
    b.synchronize()
    assert not a.done()
    assert figures(allocator) == (0, 190 * MiB, 190 * MiB)


def test_large_request_that_misses_recycles_the_large_blocks_of_a_full_cache(allocator):
    for size in (1, 2, 20, 30, 200, 280, 3):
        cudrv.empty(size * MiB, "u1")
    assert allocator.stats().cached == 536 * MiB
    cudrv.empty(100 * MiB, "u1")
    assert allocator.stats().cached == 106 * MiB


def test_small_blocks_go_only_past_the_bound(allocator):
    for size in (15, 14):
        arrays = [cudrv.empty(size * MiB, "u1") for _ in range(20)]
        arrays.clear()
    assert 300 + 256 - 15 < allocator.stats().cached // MiB <= 300 + 256


@pytest.mark.parametrize("asked", [390, 400])
@pytest.mark.parametrize("is_legacy", [False, True])
def test_block_whose_stream_a_capture_has_taken_stays_cached(allocator, asked, is_legacy):
    """A blocking stream's capture takes the legacy stream too."""
    a, b, blocking = cudrv.current_stream() if is_legacy else cudrv.Stream(), cudrv.Stream(), call("cuStreamCreate", 0)
    cudrv.empty(400 * MiB, "u1", stream=a)[:1].fill(0, stream=a)
    with RawGraph(blocking if is_legacy else a.handle) as graph:
        cudrv.empty(asked * MiB, "u1", stream=b)[:1].fill(0, stream=b)
    call("cuGraphExecDestroy", graph.executable)
    call("cuStreamDestroy", blocking)
    assert allocator.stats().cached == (400 + asked) * MiB


def test_allocation_in_a_raw_capture_leaves_ended_exports_for_later(allocator):
    unknown, stream = call("cuStreamCreate", 1), cudrv.Stream()
    cudrv.empty(300 * MiB, "u1").__dlpack__(stream=int(unknown))
    with RawGraph(stream.handle) as graph:
        made = cudrv.full(4, 7, "i4", stream=stream)
    graph.replay()
    assert made.to_host().tolist() == [7] * 4
    call("cuGraphExecDestroy", graph.executable)
    call("cuStreamDestroy", unknown)


@pytest.mark.simulator("it makes the calls fail")
def test_any_failed_call_in_recycling_leaves_the_counts_right(allocator):
    def churn():
        for size in (300, 290):
            cudrv.empty(size * MiB, "u1")[:1].fill(0)
        allocator.trim()

    churn()
    before = device_bytes()
    for n in itertools.count(1):
        failure = sim.fail_call(n)
        with contextlib.suppress(cudrv.DriverError):
            in_threads(1, lambda _: churn())
        failure.cancel()
        # The thread's exception is in a cycle with its array.
        gc.collect()
        churn()
        assert (allocator.stats().reserved, device_bytes()) == (0, before), failure.fired
        if not failure.fired:
            break
    assert n > 50


def test_a_pressure_function_that_needs_memory_is_not_called_again(allocator, configure, monkeypatch):
    calls = []
    configure(memory_limit=MiB)
    monkeypatch.setitem(allocator._reclaimers._functions, Stage.PRESSURE, [])
    allocator.on_pressure(lambda: calls.append(None) or cudrv.empty(MiB // 2, "u1"))
    held = cudrv.empty(MiB, "u1")
    with pytest.raises(cudrv.OutOfMemoryError):
        cudrv.empty(held.size // 2, "u1")
    assert len(calls) == 1


@pytest.mark.alone
def test_ctrl_c_in_trim_loses_no_block(allocator):
    cudrv.empty(1, "u1")
    allocator.trim()
    before, arrays = device_bytes(), [cudrv.empty(2 * MiB, "u1") for _ in range(200)]
    arrays.clear()
    for _ in interruptions(allocator.trim):
        pass
    allocator.trim()
    assert allocator.stats().reserved == 0
    assert device_bytes() - before < 2 * MiB


@pytest.mark.parametrize("kind", ["pool", "direct", "pinned"])
def test_ctrl_c_in_a_miss_loses_no_block(allocator, configure, kind):
    def miss():
        (cudrv.pinned_empty if kind == "pinned" else cudrv.empty)(8, "u1")
        allocator.trim()

    def holdings():
        gc.collect()
        allocator.trim()
        handles = sim.live_handles() if sim.installed() else {}
        return allocator.stats().reserved, allocator.stats().pinned, [n for k, n in handles.items() if "alloc" in k]

    configure(allocator="direct" if kind == "direct" else "pool")
    miss()
    before = holdings()
    for _ in interruptions(miss):
        pass
    assert holdings() == before


@pytest.mark.alone
@pytest.mark.hardware("the simulator's pools have no gaps")
def test_drivers_pool_stays_small_while_the_host_runs_far_ahead(allocator, common):
    # Drawn beforehand, since slow steps would let the GPU keep up.
    rng, streams = random.Random(0), [cudrv.Stream() for _ in range(4)]
    steps = [(rng.randrange(50), int(2 ** rng.uniform(8, 30)), rng.choice(streams)) for _ in range(40_000)]
    sizes, most_live = [0] * 50, 0
    for slot, nbytes, _ in steps:
        sizes[slot] = nbytes
        most_live = max(most_live, sum(sizes))
    spin, before, live = common.kernel("spin"), device_bytes(), [None] * 50
    for step, (slot, nbytes, stream) in enumerate(steps):
        if step % 2000 == 0:
            for each in streams:
                spin(25, threads=1, stream=each)
        live[slot] = None
        live[slot] = cudrv.empty(nbytes, "u1", stream=stream)
        live[slot].fill(1, stream=stream)
    assert device_bytes() - before < 1.6 * most_live
    live.clear()
    cudrv.context().synchronize()
    allocator.trim()
    assert device_bytes() - before < 256 * MiB


def test_random_sizes_on_several_streams_keep_their_data(allocator):
    rng, streams, live = np.random.default_rng(0), [cudrv.Stream() for _ in range(4)], {}
    for step in range(300):
        slot, stream = rng.integers(5), streams[rng.integers(4)]
        if slot in live:
            ends, value = live.pop(slot)
            assert ends.to_host(stream=stream).tolist() == [value] * 2
        size = int(2 ** rng.uniform(20, 27.5))
        ends = cudrv.empty(size, "u1", stream=stream)[:: size - 1]
        for end in (ends[:1], ends[1:]):
            end.fill(step % 256, stream=streams[rng.integers(4)])
        live[slot] = ends, step % 256
