"""One suite for every kind of allocator, and for a source of the user's own."""

import ctypes
import gc
import itertools

import numpy as np
import pytest
from cuda.bindings import driver

import cudrv
from support import SLOW_MS, MiB, collecting_often, driver_call_replaced, in_threads, noise, relative_error

LIMIT = 256 * MiB


class CountingSource:
    def __init__(self):
        self.blocks = {}
        self.on_call = lambda: None

    def allocate(self, nbytes):
        self.on_call()
        status, ptr = driver.cuMemAlloc(nbytes)
        if status:
            raise MemoryError
        self.blocks[int(ptr)] = nbytes
        return int(ptr)

    def free(self, ptr, nbytes):
        self.on_call()
        assert self.blocks.pop(ptr) == nbytes
        assert driver.cuMemFree(ptr) == (0,)


@pytest.fixture
def source(allocator):
    source = CountingSource()
    allocator.set_source(source)
    yield source
    source.on_call = lambda: None
    allocator.set_source(None)
    assert source.blocks == {}


@pytest.fixture(params=["pool", "arena", "direct", "pool+source", "arena+source", "direct+source"])
def each(request, allocator, configure):
    kind, _, own = request.param.partition("+")
    if own:
        request.getfixturevalue("source")
    configure(allocator=kind, arena_bytes=LIMIT)
    return allocator


def test_arrays_are_aligned_apart_and_counted(each):
    arrays = [cudrv.full(size, index, "u1") for index, size in enumerate([1, 511, 513, 100_000, 3 * MiB + 1])]
    spans = sorted((array.ptr, array.ptr + array.nbytes) for array in arrays)
    assert all(start % 256 == 0 for start, _ in spans)
    assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))
    assert [np.unique(array.to_host()).tolist() for array in arrays] == [[0], [1], [2], [3], [4]]
    stats, asked = each.stats(), sum(array.nbytes for array in arrays)
    assert asked <= stats.live <= 1.125 * asked
    assert stats.live + stats.cached == stats.reserved <= stats.peak
    del arrays
    each.trim()
    assert each.stats().live == 0
    assert each.stats().reserved == (LIMIT if cudrv.configure().allocator == "arena" else 0)


def test_block_freed_on_one_stream_is_not_overwritten_from_another(each, common):
    a, b, old, out = cudrv.Stream(), cudrv.Stream(), cudrv.full(256, 1, "f4"), cudrv.zeros(256, "f4")
    common.kernel("slow_copy")(old, out, 256, SLOW_MS, threads=256, stream=b)
    del old
    new = cudrv.full(256, 9, "f4", stream=a)
    assert not b.done()
    assert (new.to_host() == 9).all()
    assert (out.to_host() == 1).all()


def test_limit_gives_the_figures_and_the_allocator_goes_on(each, configure):
    configure(memory_limit=LIMIT)
    cudrv.empty(150 * MiB, "u1")
    kept = cudrv.empty(200 * MiB, "u1")
    with pytest.raises(
        cudrv.OutOfMemoryError, match=r"300 MiB on device 0 would pass the 256 MiB limit \(200 MiB live"
    ):
        cudrv.empty(300 * MiB, "u1")
    assert cudrv.empty(56 * MiB, "u1").ptr != kept.ptr
    assert each.stats().reserved <= LIMIT


def test_pressure_collects_cycles_and_calls_back(each, configure):
    configure(memory_limit=2 * MiB)
    hoard = [cudrv.empty(MiB, "u1")]
    each.on_pressure(hoard.clear)
    gc.disable()
    try:
        cycle = [cudrv.empty(MiB, "u1")]
        cycle.append(cycle)
        del cycle
        assert cudrv.empty(2 * MiB, "u1").nbytes == each.stats().reserved
    finally:
        gc.enable()
    assert hoard == []


def test_threads_under_a_tight_limit_keep_their_data(each, configure):
    # Twice what they hold, since an arena can fragment.
    configure(memory_limit=16 * 64 << 10)

    def work(index):
        for size in np.random.default_rng(index).integers(1, 64 << 10, 15):
            with cudrv.lease():
                assert (cudrv.full(size, index, "u1").to_host() == index).all()
            assert each.stats().reserved <= each.stats().limit

    in_threads(8, work)
    assert each.stats().live == 0


def test_collection_may_run_anywhere_with_finalizers_that_allocate(each, configure):
    configure(memory_limit=4 * MiB)
    finalized = []

    class Garbage:
        def __init__(self, size):
            self.array, self.cycle = cudrv.empty(size, "u1"), self

        def __del__(self):
            cudrv.empty(3000, "u1")
            cudrv.pinned_empty(3000, "u1")
            each.trim()
            finalized.append(each.stats().live)

    def work(index):
        for size in np.random.default_rng(index).integers(1, 32 << 10, 20):
            Garbage(size)

    with collecting_often():
        in_threads(4, work)
    assert len(finalized) == 80
    assert each.stats().live == 0


def test_ffts_and_tables_work(each):
    host = noise(1009, "c8")
    table = cudrv.context().table("kinds", lambda: host)
    assert relative_error(cudrv.fft.fft(table).to_host(), np.fft.fft(host.astype("c16"))) < 1e-6


def test_change_with_live_arrays_is_refused_whole(each, configure):
    before, array = configure(), cudrv.full(4, 7, "i4")
    with pytest.raises(ValueError, match=r"cannot change while .* of arrays are live"):
        configure(allocator="direct" if before.allocator == "pool" else "pool", max_leases=3, memory_limit=LIMIT)
    with pytest.raises(ValueError, match="arrays are live"):
        each.set_source(CountingSource())
    assert (configure(), each.stats().limit) == (before, None)
    assert array.copy().to_host().tolist() == [7] * 4


def test_source_set_during_a_request_keeps_its_blocks_out_of_the_drivers_pool(allocator, source):
    allocator.set_source(None)
    cudrv.empty(300 * MiB, "u1")[:1].fill(0)
    changes = [source]

    def change_source(stream, status):
        """As another thread could, while the request asks whether the cached block can be freed."""
        if changes:
            allocator.set_source(changes.pop())
            cudrv.empty(300 * MiB, "u1")
        status[0] = 0
        return 0

    with driver_call_replaced("cuStreamIsCapturing", change_source, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int)):
        array = cudrv.empty(280 * MiB, "u1", stream=cudrv.Stream())
    assert not changes
    assert array.ptr in source.blocks
    assert sum(source.blocks.values()) == allocator.stats().reserved


@pytest.mark.parametrize("kind", ["pool", "direct"])
def test_source_gets_a_block_back_only_once_it_is_idle(allocator, source, configure, common, kind):
    configure(allocator=kind)
    stream, array, done = cudrv.Stream(), cudrv.zeros(256, "f4"), []
    common.kernel("slow_copy")(array, array, 256, SLOW_MS, threads=256, stream=stream)
    del array
    source.on_call = lambda: done.append(stream.done())
    allocator.trim()
    assert done == [True]


def test_source_is_not_hoarded(allocator, source):
    for size in range(100, 160, 2):
        cudrv.empty(size * MiB, "u1")
    assert sum(source.blocks.values()) == allocator.stats().reserved <= (160 + 256) * MiB


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (0, cudrv.OutOfMemoryError, "source of device 0 could not give 1 KiB"),
        (None, TypeError, "must return an address"),
        (4100, ValueError, "multiples of 256"),
    ],
)
def test_sources_bad_answer_is_named(allocator, source, monkeypatch, answer, error, message):
    freed = []
    with monkeypatch.context() as patch:
        patch.setattr(source, "allocate", lambda nbytes: answer)
        patch.setattr(source, "free", lambda ptr, nbytes: freed.append(ptr))
        with pytest.raises(error, match=message):
            cudrv.empty(1024, "u1")
    assert (allocator.stats().reserved, freed) == (0, [answer] if answer else [])
    with pytest.raises(TypeError, match=r"allocate\(nbytes\) and free"):
        allocator.set_source(object())


def test_direct_kind_asks_for_exact_sizes_and_keeps_nothing(allocator, source, configure):
    configure(allocator="direct")
    for _ in range(200):
        cudrv.empty(1001, "u1")
    assert set(source.blocks.values()) == {1001}
    assert len(source.blocks) <= 65
    cudrv.context().synchronize()
    assert source.blocks == {}
