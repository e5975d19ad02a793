import numpy as np
import pytest

import cudrv
from cudrv import fft
from cudrv._api import cufft
from support import SLOW_MS, in_threads, noise, relative_error


@pytest.fixture
def counts():
    """(creations, hits, evictions, plans) since the test began, with an empty cache."""
    fft.clear_cache()
    start = fft.cache_stats()

    def counts():
        now = fft.cache_stats()
        return now.creations - start.creations, now.hits - start.hits, now.evictions - start.evictions, now.plans

    return counts


@pytest.fixture
def handles(monkeypatch):
    """The live cuFFT handles that were made during the test."""
    fft.clear_cache()
    live, create, destroy = [], cufft.create, cufft.destroy
    monkeypatch.setattr(cufft, "create", lambda: live.append(create()) or live[-1])
    monkeypatch.setattr(cufft, "destroy", lambda handle: destroy(handle) or live.remove(handle))
    yield live
    fft.clear_cache()


def transform(*lengths):
    for length in lengths:
        fft.fft(cudrv.zeros(length, "c8"))


def test_least_recently_used_plan_goes_first(counts, configure):
    configure(plan_cache_size=2)
    transform(8, 16, 8, 32)
    assert counts() == (3, 1, 1, 2)
    transform(8)
    assert counts() == (3, 2, 1, 2)
    transform(16)
    assert counts() == (4, 2, 2, 2)
    configure(plan_cache_size=0)
    transform(8)
    assert counts() == (5, 2, 5, 0)


def test_sixteen_plans_by_default_and_dead_ones_do_not_pile_up(counts, handles):
    transform(*range(2, 22))
    assert counts() == (20, 0, 4, 16)
    assert len(handles) <= 17
    fft.clear_cache()
    assert handles == []


def test_both_directions_share_a_plan_and_other_kinds_do_not(counts):
    x = cudrv.zeros((2, 8), "c8")
    fft.ifft(fft.fft(x.reshape(1, 2, 8)))
    assert counts() == (1, 1, 0, 1)
    fft.irfft(fft.rfft(cudrv.zeros((2, 8), "f4")))
    fft.fft(x[0])
    fft.fft(cudrv.zeros((2, 8), "c16"))
    assert counts() == (5, 1, 0, 5)


def test_racing_threads_make_one_plan(counts):
    in_threads(8, lambda _: transform(48))
    assert counts() == (1, 7, 0, 1)


def test_evicted_plan_is_destroyed_only_after_its_work(common, configure, monkeypatch):
    fft.clear_cache()
    host, stream, destroy, done_when_destroyed = noise(1009, "c8"), cudrv.Stream(), cufft.destroy, []
    monkeypatch.setattr(cufft, "destroy", lambda handle: done_when_destroyed.append(stream.done()) or destroy(handle))
    x = cudrv.to_device(host)
    fft.fft(x)
    common.kernel("spin")(SLOW_MS, threads=1, stream=stream)
    result = fft.fft(x, stream=stream)
    configure(plan_cache_size=0)
    assert not stream.done()
    assert done_when_destroyed == []
    fft.clear_cache()
    assert done_when_destroyed == [True]
    assert relative_error(result.to_host(), np.fft.fft(host.astype("c16"))) < 1e-6


@pytest.mark.parametrize(
    ("status", "error"), [(8, cudrv.CufftError), (5, cudrv.CufftError), (2, cudrv.OutOfMemoryError)]
)
def test_failed_creation_leaks_no_handle(counts, handles, monkeypatch, status, error):
    with monkeypatch.context() as patch:
        patch.setattr(cufft, "make_plan", lambda *_: cufft.raise_status("cufftXtMakePlanMany", status))
        with pytest.raises(error):
            transform(8)
    assert (handles, counts()) == ([], (0, 0, 0, 0))
    transform(8)
    assert len(handles) == 1


def test_work_area_comes_from_the_allocator_for_each_execution(allocator, configure):
    # A large prime length needs a work area.
    x = cudrv.zeros(100_003, "c8")
    arrays = allocator.stats().live
    fft.fft(x, out=x)
    assert allocator.stats().live == arrays
    assert allocator.stats().cached > 0
    configure(memory_limit=arrays)
    with pytest.raises(cudrv.OutOfMemoryError, match="limit"):
        fft.fft(x, out=x)


def test_streams_share_a_cache_of_one_while_a_thread_evicts(configure):
    configure(plan_cache_size=1)

    def work(index):
        errors = []
        with cudrv.Stream():
            for repeat in range(12):
                host = noise((3, 1009) if index < 4 else 8 + repeat, "c8", seed=100 * index + repeat)
                errors.append(relative_error(fft.fft(host).to_host(), np.fft.fft(host.astype("c16"))))
        return max(errors)

    assert max(in_threads(5, work)) < 2e-6
