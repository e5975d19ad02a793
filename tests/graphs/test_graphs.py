"""`cudrv.capture`, and replays."""

import contextvars
import ctypes
import functools
import gc
import threading
import time

import numpy as np
import pytest
from cuda.bindings import driver

import cudrv
import guests
from cudrv import sim
from cudrv.bindings import cufft
from cudrv.fft.cufft import _plan
from cudrv.fft.cufft.plan_cache import cache_of
from cudrv.ordering import capture_state as captures
from cudrv.ordering import release_queue
from support import KERNELS, SLOW_MS, in_threads, interruptions, noise, python_frames, without_waits

N = 16
VALUES = noise(N, "f4")
SPECTRUM = np.fft.rfft(VALUES.astype("f8"))
DOUBLER = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }"


def test_work_runs_at_each_replay_and_not_before(common):
    counter = cudrv.zeros(1, "i4")
    with cudrv.capture() as graph:
        for _ in range(3):
            common.kernel("increment")(counter, threads=1)
    assert counter.to_host()[0] == 0
    for stream in (None, cudrv.Stream(), cudrv.Stream()):
        graph.launch(stream)
    with cudrv.lease():
        graph.launch()
    guests.call("cuGraphLaunch", graph.handle, 1)
    assert (counter.to_host()[0], type(graph)) == (15, cudrv.Graph)
    assert python_frames(lambda: graph.launch()) == []


def test_copies_fills_transforms_and_temporaries_are_recorded():
    given, result = cudrv.pinned_empty(N, "f4"), cudrv.pinned_empty((2, N), "f4")
    response = cudrv.to_device(np.full(N // 2 + 1, 3, "c8"))
    cudrv.fft.apply_filter(cudrv.zeros(N, "f4"), response)
    with cudrv.capture() as graph:
        x, both = cudrv.empty(N, "f4"), cudrv.full((N, 2), 5, "f4")
        cudrv.memcpy_async(x, given)
        cudrv.memcpy_async(both[:, 0], cudrv.fft.apply_filter(x[::-1].copy(), response))
        cudrv.memcpy_async(result, both.T)
    for seed in range(2):
        given[:] = noise(N, "f4", seed)
        graph.launch()
        cudrv.current_stream().synchronize()
        np.testing.assert_allclose(result, [3 * given[::-1], np.full(N, 5)], atol=1e-5)


def test_graph_owns_its_arrays_module_and_plan_until_it_is_dropped(allocator):
    x, twice = cudrv.to_device(VALUES), cudrv.compile(DOUBLER).kernel("twice")
    cudrv.fft.rfft(x)
    with cudrv.capture() as graph:
        doubled = x.copy()
        twice(doubled, grid=1, block=N)
        spectrum = cudrv.fft.rfft(doubled)
    del x, doubled, twice
    gc.collect()
    cudrv.fft.clear_cache()
    allocator.trim()
    newcomers = [cudrv.full(N, 7, "f4") for _ in range(8)]
    cudrv.fft.fft(newcomers[0], 2 * N)
    graph.launch(cudrv.Stream())
    np.testing.assert_allclose(spectrum.to_host(), 2 * SPECTRUM, atol=1e-4)
    assert all((array.to_host() == 7).all() for array in newcomers)
    del graph, spectrum, newcomers
    assert allocator.stats().live == 0


@pytest.mark.simulator("it counts handles")
def test_dropped_and_failed_graphs_leak_nothing(common, allocator):
    counter = cudrv.zeros(1, "i4")
    before = sim.live_handles()
    for _ in range(200):
        with cudrv.capture() as graph:
            common.kernel("increment")(counter, threads=1)
        with pytest.raises(cudrv.CaptureError), cudrv.capture():
            counter.to_host()
    assert sim.live_handles()["graphs"] <= 66
    del graph
    cudrv.context().synchronize()
    assert sim.live_handles() == before


def test_dropped_results_of_transforms_share_their_blocks(allocator):
    x = cudrv.to_device(noise(1024, "c8"))
    cudrv.fft.ifft(cudrv.fft.fft(x))
    with cudrv.capture() as graph:
        y = x
        for _ in range(20):
            y = cudrv.fft.ifft(cudrv.fft.fft(y))
    assert allocator.stats().live <= 6 * x.nbytes
    graph.launch()
    np.testing.assert_allclose(y.to_host(), x.to_host(), atol=1e-4)


def test_array_made_inside_can_be_filled_before_a_replay(common):
    cudrv.fft.fft(cudrv.zeros(N // 2, "c8"))
    with cudrv.capture() as graph:
        given, out = cudrv.empty(N, "f4"), cudrv.zeros(N, "f4")
        cudrv.fft.fft(cudrv.zeros(N // 2, "c8"))
        common.kernel("axpy")(1.0, given, out, N, threads=N)
    cudrv.memcpy(given, VALUES)
    graph.launch()
    np.testing.assert_array_equal(out.to_host(), VALUES)


def replay_between_other_streams(common):
    source, x, y = cudrv.to_device(VALUES), cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    with cudrv.capture() as graph:
        common.kernel("slow_copy")(x, y, N, SLOW_MS // 4, threads=N)
    cudrv.context().synchronize()
    common.kernel("slow_copy")(source, x, N, SLOW_MS, threads=N)
    graph.launch(cudrv.Stream())
    return y.to_host(stream=cudrv.Stream())


def test_replay_is_ordered_as_one_operation(common):
    np.testing.assert_array_equal(replay_between_other_streams(common), VALUES)
    with without_waits():
        values = replay_between_other_streams(common)
    assert sim.take_reports() if sim.installed() else not np.array_equal(values, VALUES)


def test_variable_fetched_after_the_capture_follows_replays():
    source = '#include "pause.cuh"\n__device__ int count; __global__ void bump(int ms) { pause(ms); count += 1; }'
    module = cudrv.compile(source, include_dirs=[KERNELS])
    with cudrv.capture() as graph:
        module.kernel("bump")(SLOW_MS, threads=1)
    count = module.variable("count", "i4")
    graph.launch(cudrv.Stream())
    assert count.to_host()[0] == 1


def test_each_replay_refreshes_and_marks_mirrors(common):
    x, y, copy = cudrv.Mirrored(VALUES), cudrv.Mirrored(np.zeros(N, "f4")), cudrv.Mirrored(np.zeros(N, "f4"))
    with cudrv.capture() as graph:
        common.kernel("axpy")(1.0, x.device(), y, N, threads=N)
        cudrv.memcpy_async(copy, y)
    assert (x.location, y.location, copy.location) == ("host", "host", "host")
    graph.launch()
    assert (x.location, y.location) == ("both", "device")
    with x.edit() as values:
        values *= 2
    graph.launch(cudrv.Stream())
    np.testing.assert_allclose(copy.host(), 3 * VALUES, rtol=1e-6)


def test_replay_brings_a_mirror_back_from_another_device(common, second_device):
    counter = cudrv.Mirrored(np.zeros(1, "i4"))
    with cudrv.capture() as graph:
        common.kernel("increment")(counter, threads=1)
    with second_device:
        common.kernel("increment")(counter, threads=1)
    graph.launch()
    assert counter.host()[0] == 2


def test_other_libraries_arrays_are_kept_and_ordered(common, raw):
    side, source, y = raw.stream(), raw.array(guests.Tensor, VALUES), raw.array(guests.Packer, np.zeros(N, "f4"))
    x = raw.array(guests.Tensor, np.zeros(N, "f4"))
    with cudrv.capture() as graph:
        common.kernel("axpy")(1.0, x, y, N, threads=N)
    assert len(guests.lent) == 2
    with guests.current(side):
        guests.slow_copy(common, side, source, x, N, SLOW_MS)
        graph.launch(cudrv.Stream())
    np.testing.assert_array_equal(y.values(), VALUES)
    del graph
    cudrv.context().synchronize()
    assert not guests.lent


def test_native_calls_are_recorded(common):
    x, y = cudrv.to_device(VALUES), cudrv.zeros(N, "f4")
    with cudrv.capture() as graph, cudrv.current_stream().access(reads=[x], writes=[y]) as stream:
        guests.slow_copy(common, stream.handle, x, y, N, SLOW_MS)
    del x
    cudrv.full(N, 7, "f4")
    graph.launch(cudrv.Stream())
    np.testing.assert_array_equal(y.to_host(), VALUES)


WAITERS = {
    "to_host": lambda x, mirror: x.to_host(),
    "to_device": lambda x, mirror: cudrv.to_device(VALUES),
    "memcpy": lambda x, mirror: cudrv.memcpy(x, x.copy()),
    "first plan": lambda x, mirror: cudrv.fft.fft(x, 131),
    "held plan": lambda x, mirror: cudrv.fft.plan(137, "c8"),
    "host input": lambda x, mirror: cudrv.fft.rfft(VALUES),
    "first table": lambda x, mirror: x.context.table(object(), lambda: VALUES),
    "mirror": lambda x, mirror: mirror.host(),
}
REFUSED = {
    "pageable": (lambda x: cudrv.memcpy_async(x, VALUES), "pinned_empty"),
    "host to host": (lambda x: cudrv.memcpy_async(*[cudrv.pinned_empty(N, "f4")] * 2), "pinned_empty"),
    "stream": (lambda x: cudrv.current_stream().synchronize(), "while it is being captured"),
    "query": (lambda x: cudrv.current_stream().done(), "while it is being captured"),
    "event": (lambda x: cudrv.current_stream().record().synchronize(), "recorded in a capture"),
    "context": (lambda x: x.context.synchronize(), "inside a capture"),
    "capture": (lambda x: cudrv.capture().__enter__(), "inside another"),
    "another stream": (lambda x: x.fill(1, stream=cudrv.Stream()), "not being captured"),
    "copy on the default stream": (lambda x: x.copy(stream=x.context.default_stream), "not being captured"),
    "download on another stream": (lambda x: x.to_host(stream=cudrv.Stream()), "not being captured"),
    "native calls on another stream": (lambda x: cudrv.Stream().access(writes=x).__enter__(), "not being captured"),
    "chunks": (lambda x: next(cudrv.chunks(VALUES)), "not being captured"),
    "default stream": (lambda x: x.context.default_stream.wait(cudrv.current_stream()), "default stream"),
}


@pytest.mark.parametrize("name", [*WAITERS, *REFUSED])
def test_call_that_cannot_be_recorded_raises_and_the_capture_goes_on(common, name):
    x, mirror, counter = cudrv.to_device(VALUES), cudrv.Mirrored(VALUES), cudrv.zeros(1, "i4")
    mirror.device()
    call, cause = REFUSED.get(name) or (lambda x: WAITERS[name](x, mirror), "has to wait, which a graph cannot")
    with cudrv.capture() as graph:
        with pytest.raises(cudrv.CaptureError, match=cause):
            call(x)
        common.kernel("increment")(counter, threads=1)
    graph.launch()
    assert counter.to_host()[0] == 1


def test_known_tables_and_first_launches_are_fine_inside():
    cudrv.context().constant(VALUES)
    with cudrv.capture() as graph:
        x = cudrv.context().constant(VALUES).copy()
        cudrv.compile(DOUBLER).kernel("twice")(x, grid=1, block=N)
        big = cudrv.zeros(3 << 20, "u1")
    graph.launch()
    np.testing.assert_array_equal(x.to_host(), 2 * VALUES)
    assert not big.to_host().any()


def test_graph_is_launched_only_once_it_is_whole():
    with cudrv.capture() as empty:
        for use in (empty.launch, lambda: empty.handle):
            with pytest.raises(cudrv.CaptureError, match="has not ended"):
                use()
    empty.launch()
    with pytest.raises(cudrv.CaptureError, match="captured once"), empty:
        pass
    with cudrv.capture() as outer:
        empty.launch()
    outer.launch()


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_exception_ends_the_capture_cleanly(common, allocator, error):
    counter, default = cudrv.zeros(1, "i4"), cudrv.current_stream()
    with pytest.raises(error), cudrv.capture() as graph:  # noqa: PT012
        stream = cudrv.current_stream()
        common.kernel("increment")(counter.copy(), threads=1)
        cudrv.Stream().wait(stream)
        raise error
    with pytest.raises(cudrv.CaptureError, match="has failed"):
        graph.launch()
    common.kernel("increment")(counter, threads=1, stream=stream)
    cudrv.context().synchronize()
    assert (cudrv.current_stream(), counter.to_host()[0], allocator.stats().live) == (default, 1, 512)


def test_interrupt_at_any_moment_leaves_no_capture_open(common):
    counter, context = cudrv.zeros(1, "i4"), cudrv.context()

    def capture():
        with cudrv.capture():
            pass

    for _ in interruptions(capture):
        assert not context._release_queue.captures
        assert cudrv.current_stream() is context.default_stream
    context.synchronize()
    assert counter.to_host()[0] == 0


def test_capture_that_native_code_has_spoilt_says_so():
    with pytest.raises(cudrv.CaptureError, match="STREAM_CAPTURE_INVALIDATED"), cudrv.capture():
        driver.cuStreamSynchronize(cudrv.current_stream().handle)
    np.testing.assert_array_equal(cudrv.to_device(VALUES).to_host(), VALUES)


def test_lease_inside_a_capture_shares_its_stream(common, configure):
    configure(max_leases=1)
    counter = cudrv.zeros(1, "i4")
    with cudrv.lease(), cudrv.capture() as graph:
        cudrv.run(lambda held: common.kernel("increment")(counter, threads=1, stream=held.stream))
    graph.launch()
    graph.launch()
    assert counter.to_host()[0] == 2


def forked(common):
    side, source, x, y = cudrv.Stream(), cudrv.to_device(VALUES), cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    earlier = cudrv.zeros(N, "f4", stream=side)
    with cudrv.capture() as graph:
        side.wait(cudrv.current_stream())
        assert not in_threads(1, lambda _: earlier.to_host())[0].any()
        common.kernel("slow_copy")(source, x, N, SLOW_MS, threads=N)
        common.kernel("axpy")(1.0, x, y, N, threads=N, stream=side)
    graph.launch()
    return y.to_host(stream=side)


def test_streams_drawn_into_a_capture_keep_program_order_and_are_joined(common, monkeypatch):
    np.testing.assert_array_equal(forked(common), VALUES)
    monkeypatch.setattr(captures.Capture, "order", lambda *arguments: None)
    values = forked(common)
    assert sim.take_reports() if sim.installed() else not np.array_equal(values, VALUES)


def test_capture_may_wait_for_an_outside_event_but_not_the_reverse():
    outside = cudrv.Stream().record()
    with cudrv.capture():
        cudrv.current_stream().wait(outside)
        inside = cudrv.current_stream().record()
    with pytest.raises(cudrv.CaptureError, match="has ended"):
        cudrv.Stream().wait(inside)


def test_collection_and_other_threads_work_leave_a_capture_whole(common):
    counter, twice = cudrv.zeros(1, "i4"), cudrv.compile(DOUBLER).kernel("twice")
    garbage = [cudrv.zeros(N, "f4"), twice, cudrv.fft.plan(48, "c8"), cudrv.Stream()]
    twice(garbage[0], grid=1, block=N)
    garbage.append(garbage)
    cudrv.fft.rfft(VALUES)

    def busy(_):
        with cudrv.lease():
            spectrum = cudrv.fft.rfft(VALUES).to_host()
            cudrv.to_device(np.ones(1 << 18)).to_host()
        cudrv.context().synchronize()
        cudrv.context().allocator.trim()
        return spectrum

    with cudrv.capture() as graph:
        del garbage, twice
        gc.collect()
        np.testing.assert_allclose(in_threads(1, busy)[0], SPECTRUM, atol=1e-4)
        cudrv.fft.clear_cache()
        common.kernel("increment")(counter, threads=1)
    graph.launch()
    assert counter.to_host()[0] == 1


def test_another_threads_first_plan_waits_for_the_capture(common, monkeypatch):
    counter, x, results = cudrv.zeros(1, "i4"), cudrv.to_device(VALUES), []
    cudrv.fft.clear_cache()
    planner = threading.Thread(target=lambda: results.append(cudrv.fft.rfft(x, 139).to_host()))
    with cudrv.capture() as graph:
        planner.start()
        while not x.context._release_queue._capture_blockers and planner.is_alive():
            time.sleep(0.001)
        common.kernel("increment")(counter, threads=1)
    planner.join()
    graph.launch()
    assert counter.to_host()[0] == 1
    np.testing.assert_allclose(results[0], np.fft.rfft(VALUES, 139), atol=1e-4)
    monkeypatch.setattr(release_queue, "_PATIENCE_SECONDS", 0.01)
    with cudrv.capture(), pytest.raises(cudrv.CaptureError, match="would end a capture"):
        in_threads(1, lambda _: cudrv.fft.rfft(x, 149))


def test_threads_capture_replay_and_run_one_fused_plan_at_once():
    x = cudrv.to_device(VALUES)
    responses = [cudrv.full(N // 2 + 1, gain, "c8") for gain in range(1, 5)]
    cudrv.fft.apply_filter(x, responses[0], fuse=True)

    def work(index):
        for turn in range(6):
            if (index + turn) % 2:
                with cudrv.capture() as graph:
                    y = cudrv.fft.apply_filter(x, responses[index], fuse=True)
                cudrv.run(lambda held, graph=graph: graph.launch())
            else:
                y = cudrv.run(lambda held: cudrv.fft.apply_filter(x, responses[index], fuse=True))
            np.testing.assert_allclose(y.to_host(), (index + 1) * VALUES, atol=1e-4)

    in_threads(4, work)


def test_capture_and_another_thread_do_not_set_one_plans_stream_at_once():
    x, plan = cudrv.to_device(VALUES), cudrv.fft.plan(N, "f4", kind="r2c")
    kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
    set_stream = kind(cufft.function_address("cufftSetStream"))

    @kind
    def set_stream_and_linger(handle, stream):
        status = set_stream(handle, stream)
        time.sleep(0.1)
        return status

    def work(captures):
        out = cudrv.zeros(N // 2 + 1, "c8")
        with cudrv.capture() if captures else cudrv.lease() as graph:
            plan.execute(x, out)
        early = out.to_host()
        if captures:
            graph.launch()
        return early.any(), out.to_host()

    replaced = {"cufftSetStream": ctypes.cast(set_stream_and_linger, ctypes.c_void_p).value}
    _plan.bind(lambda name: replaced.get(name) or cufft.function_address(name), cufft.raise_status)
    try:
        ran_at_once, results = zip(*in_threads(2, work), strict=True)
    finally:
        _plan.bind(cufft.function_address, cufft.raise_status)
    assert ran_at_once == (True, False)
    np.testing.assert_allclose(results, [SPECTRUM] * 2, atol=1e-4)


def test_replay_keeps_out_of_a_fused_filter_that_has_filled_its_table():
    x, response = cudrv.to_device(noise(N, "c8")), cudrv.full(N, 2, "c8")
    cudrv.fft.clear_cache()
    cudrv.fft.apply_filter(x, response, fuse=True)
    (plan,) = (plan for _, plan in cache_of(x.context).plans() if plan.arrays)
    with cudrv.capture() as graph:
        y = cudrv.fft.apply_filter(x, response, fuse=True)
    replay = threading.Thread(target=graph.launch)
    with plan.table_lock:
        replay.start()
        replay.join(0.2)
        assert replay.is_alive()
    replay.join()
    np.testing.assert_allclose(y.to_host(), 2 * x.to_host(), atol=1e-4)


def test_launch_or_replay_on_another_stream_is_refused_inside_a_capture_and_not_in_another_task(common):
    counter, other = cudrv.zeros(1, "i4"), cudrv.Stream()
    increment = functools.partial(common.kernel("increment"), counter, threads=1)
    outside = contextvars.copy_context()
    with cudrv.capture() as earlier:
        increment()
    with cudrv.capture():
        for call in (increment, earlier.launch):
            with pytest.raises(cudrv.CaptureError, match="not being captured"):
                call(stream=other)
        with other, pytest.raises(cudrv.CaptureError, match="not being captured"):
            increment()
        outside.run(increment, stream=other)
    increment(stream=other)
    assert counter.to_host()[0] == 2
