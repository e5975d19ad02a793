"""Program order across streams. Each scenario is also run with the waits taken out, and must then go wrong."""

import functools
import struct
import sys

import pytest

import cudrv
from cudrv import sim
from support import KERNELS, SLOW_MS, in_threads, stream_waits_replaced, without_waits

N = 256


class Scene:
    """Two streams and two arrays, all made before the slow kernel starts."""

    def __init__(self, common):
        self.kernel = common.kernel
        self.a, self.b = cudrv.Stream(), cudrv.Stream()
        self.ones, self.out = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4")
        self.pinned = cudrv.pinned_empty(N, "f4")
        self.pinned[:] = 0
        cudrv.context().synchronize()

    @functools.cached_property
    def module(self):
        """A new one, so that no variable of it has been fetched."""
        module = cudrv.compile_file(KERNELS / "variables.cu")
        assert all(module.kernel(name).handle for name in module.kernel_names)
        return module

    def slow_copy(self, source, target, stream):
        self.kernel("slow_copy")(source, target, N, SLOW_MS, threads=N, stream=stream)

    def add(self, source, target, stream):
        self.kernel("axpy")(1.0, source, target, N, threads=N, stream=stream)


def settled(*arrays):
    cudrv.context().synchronize()
    return arrays[0] if len(arrays) == 1 else arrays


def write_then_read(s):
    x = settled(cudrv.zeros(N, "f4"))
    s.slow_copy(s.ones, x, s.a)
    s.add(x, s.out, s.b)
    return s.out, 1


def read_then_write(s):
    s.slow_copy(s.ones, s.out, s.a)
    s.ones.fill(9, stream=s.b)
    return s.out, 1


def write_then_write(s):
    s.slow_copy(s.ones, s.out, s.a)
    s.out.fill(9, stream=s.b)
    return s.out, 9


def free_then_reuse(s):
    s.slow_copy(s.ones, s.out, s.b)
    ptr, s.ones = s.ones.ptr, None
    assert cudrv.full(N, 9, "f4", stream=s.a).ptr == ptr
    return s.out, 1


def many_readers_then_write(s):
    others = [(cudrv.Stream(), cudrv.zeros(N, "f4")) for _ in range(6)]
    settled(others)
    s.slow_copy(s.ones, s.out, s.a)
    for stream, total in others:
        s.add(s.ones, total, stream)
    s.ones.fill(9, stream=s.b)
    return s.out, 1


def views_share_their_order(s):
    s.slow_copy(s.ones, s.out.reshape(16, 16), s.a)
    s.out[::-1][::-1].view("i4").fill(0, stream=s.b)
    return s.out, 0


def default_stream_follows_a_dropped_one(s):
    s.slow_copy(s.ones, s.out, s.a)
    s.a = None
    s.add(s.ones, s.out, None)
    return s.out, 2


def hidden_pointers_are_declared(s):
    pair = struct.pack("QQ", s.ones.ptr, s.out.ptr)
    s.kernel("slow_copy_hidden")(pair, N, SLOW_MS, threads=N, stream=s.a, reads=[s.ones], writes=[s.out])
    s.add(s.ones, s.out, s.b)
    s.ones.fill(9, stream=s.b)
    return s.out, 2


def pinned_memory_between_streams(s):
    s.slow_copy(s.ones, s.pinned, s.a)
    cudrv.memcpy_async(s.out, s.pinned, stream=s.b)
    return s.out, 1


def explicit_wait(s):
    pair = struct.pack("QQ", s.ones.ptr, s.out.ptr)
    s.kernel("slow_copy_hidden")(pair, N, SLOW_MS, threads=N, stream=s.a, reads=())
    s.b.wait(event_or_stream=s.a)
    s.add(s.ones, s.out, s.b)
    return s.out, 2


def write_then_fft(s):
    x = cudrv.zeros(N, "f4")
    spectrum = settled(cudrv.fft.rfft(x))
    s.slow_copy(s.ones, x, s.a)
    return cudrv.fft.rfft(x, out=spectrum, stream=s.b)[:1], N


def untracked_follows_tracked_work(s):
    s.slow_copy(s.ones, s.out, s.a)
    s.ones.untracked().fill(9, stream=s.b)
    return s.out, 1


def tracked_follows_every_untracked_write(s):
    x = settled(cudrv.zeros(2 * N, "f4"))
    s.slow_copy(s.ones, x.untracked()[:N], s.a)
    x.untracked()[N:].fill(5, stream=s.b)
    s.add(x[:N], s.out, s.b)
    return s.out, 1


def tracked_write_between_untracked_ones_is_followed(s):
    s.out.untracked().fill(5, stream=s.a)
    s.slow_copy(s.ones, s.out, s.a)
    s.out.untracked().fill(9, stream=s.b)
    return s.out, 9


def untracked_reuse_follows_untracked_work(s):
    s.slow_copy(s.ones.untracked(), s.out, s.b)
    ptr, s.ones = s.ones.ptr, None
    again = cudrv.empty(N, "f4", stream=s.b).untracked()
    assert again.ptr == ptr
    again.fill(9, stream=s.a)
    return s.out, 1


def constant_is_written_after_the_launch_that_reads_it(s):
    gain = s.module.variable("gain", "f4")
    gain.fill(3)
    s.module.kernel("slow_gain")(settled(s.out), N, SLOW_MS, threads=N, stream=s.a)
    gain.fill(9, stream=s.b)
    return s.out, 3


def variable_is_read_after_the_launch_that_writes_it(s):
    s.module.kernel("slow_store")(7.0, SLOW_MS, threads=1, stream=s.a)
    with s.b:
        cudrv.memcpy_async(s.out[:1], s.module.variable("stored", "f4"))
    return s.out[:1], 7


SCENARIOS = [
    write_then_read,
    read_then_write,
    write_then_write,
    free_then_reuse,
    many_readers_then_write,
    views_share_their_order,
    default_stream_follows_a_dropped_one,
    hidden_pointers_are_declared,
    pinned_memory_between_streams,
    explicit_wait,
    write_then_fft,
    untracked_follows_tracked_work,
    tracked_follows_every_untracked_write,
    tracked_write_between_untracked_ones_is_followed,
    untracked_reuse_follows_untracked_work,
    constant_is_written_after_the_launch_that_reads_it,
    variable_is_read_after_the_launch_that_writes_it,
]


@pytest.fixture
def scene(common, allocator):
    return Scene(common)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_result_is_that_of_program_order(scene, scenario):
    result, expected = scenario(scene)
    assert not all(stream.done() for stream in (scene.a or cudrv.current_stream(), scene.b)), "the host waited"
    assert (settled(result).to_host() == expected).all()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario_goes_wrong_without_the_waits(scene, scenario):
    with without_waits():
        result, expected = scenario(scene)
    assert sim.take_reports() if sim.installed() else (result.to_host() != expected).any()


def test_to_host_waits_for_a_write_on_another_stream(scene):
    scene.slow_copy(scene.ones, scene.out, scene.a)
    assert (scene.out.to_host() == 1).all()


def test_reads_do_not_wait_for_each_other(scene):
    total = settled(cudrv.zeros(N, "f4"))
    scene.slow_copy(scene.ones, scene.out, scene.a)
    scene.add(scene.ones, total, scene.b)
    assert (total.to_host(stream=scene.b) == 1).all()
    assert not scene.a.done()


def test_untracked_writes_do_not_wait_for_each_other(scene):
    x = settled(cudrv.zeros(2 * N, "f4"))
    scene.slow_copy(scene.ones, x[:N].untracked(), scene.a)
    second = x.untracked()[N:]
    second.fill(5, stream=scene.b)
    assert (second.to_host(stream=scene.b) == 5).all()
    assert not scene.a.done()
    assert x.to_host().tolist() == [1] * N + [5] * N


def test_copy_is_waited_for_without_the_work_queued_after_it(scene):
    scene.pinned[:] = 4
    cudrv.memcpy_async(scene.ones, scene.pinned, stream=scene.a)
    scene.kernel("spin")(SLOW_MS, threads=1, stream=scene.a)
    scene.add(scene.ones, scene.out, scene.b)
    assert (scene.out.to_host(stream=scene.b) == 4).all()
    assert not scene.a.done()


def test_only_a_new_dependency_costs_a_wait(scene):
    from cuda.bindings import driver

    waits = []

    def counted(stream, event, flags):
        waits.append(stream)
        return int(driver.cuStreamWaitEvent(stream, event, flags)[0])

    with stream_waits_replaced(counted):
        for _ in range(3):
            scene.ones.fill(2, stream=scene.a)
        assert waits == []
        for _ in range(3):
            scene.add(scene.ones, scene.out, scene.b)
        assert waits == [scene.b.handle]
        scene.b.synchronize()
        scene.ones.fill(3)
        assert waits == [scene.b.handle]


def lost_updates(common, own_streams):
    counter, increment = settled(cudrv.zeros(1, "i4")), common.kernel("slow_increment")
    rounds = 40 if sim.installed() else 500

    def work(index):
        stream = cudrv.Stream() if own_streams or index % 2 else None
        for _ in range(rounds):
            increment(counter, grid=1, block=1, stream=stream)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        in_threads(8, work)
    finally:
        sys.setswitchinterval(interval)
    return 8 * rounds - settled(counter).to_host()[0]


@pytest.mark.parametrize("own_streams", [True, False])
def test_threads_on_one_array_lose_no_update(common, own_streams):
    assert lost_updates(common, own_streams) == 0


def test_threads_lose_updates_without_the_waits(common):
    with without_waits():
        lost = lost_updates(common, True)
    assert sim.take_reports() if sim.installed() else lost > 0
