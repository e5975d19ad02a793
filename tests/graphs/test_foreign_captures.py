"""cudrv's calls inside, and beside, a capture that another library has begun."""

import gc
from pathlib import Path

import numpy as np
import pytest

import cudrv
import guests
from guests import RawGraph, Tensor, current, released
from support import KERNELS, SLOW_MS, in_threads, noise, python

N = 16
VALUES = noise(N, "f4")
SPECTRUM = np.fft.rfft(VALUES.astype("f8"))


@pytest.mark.parametrize("mode", [guests.GLOBAL, guests.THREAD_LOCAL, guests.RELAXED])
def test_all_that_was_used_is_kept_until_that_graph_is_destroyed(raw, allocator, mode):
    side, out = raw.stream(), raw.array(Tensor, np.zeros(N // 2 + 1, "c8"))
    x, twice = (
        cudrv.to_device(VALUES),
        cudrv.compile("__global__ void k(float* x) { x[threadIdx.x] *= 2; }").kernel("k"),
    )
    cudrv.fft.rfft(x)
    with RawGraph(side, mode) as graph, cudrv.Stream.from_handle(side):
        doubled = x.copy()
        twice(doubled, grid=1, block=N)
        cudrv.memcpy_async(out, cudrv.fft.rfft(doubled))
    del x, doubled, twice
    gc.collect()
    cudrv.fft.clear_cache()
    allocator.trim()
    newcomers = [cudrv.full(N, 7, "f4") for _ in range(8)]
    cudrv.context().synchronize()
    graph.replay()
    np.testing.assert_allclose(out.values(), 2 * SPECTRUM, atol=1e-4)
    assert all((array.to_host() == 7).all() for array in newcomers)
    del newcomers
    assert guests.lent
    graph.destroy()
    assert released(allocator)


@pytest.mark.parametrize("writer", ["own", "default", "the captured one"])
def test_earlier_work_is_done_before_any_replay(common, raw, allocator, writer):
    side, source, x = raw.stream(), cudrv.to_device(VALUES), cudrv.zeros(N, "f4")
    y = raw.array(Tensor, np.zeros(N, "f4"))
    stream = {"own": cudrv.Stream(), "default": None}.get(writer, cudrv.Stream.from_handle(side))
    common.kernel("slow_copy")(source, x, N, SLOW_MS, threads=N, stream=stream)
    with current(side), RawGraph(side) as graph:
        common.kernel("axpy")(1.0, x, y, N, threads=N)
    graph.replay()
    np.testing.assert_array_equal(y.values(side), VALUES)
    graph.destroy()
    del source, x
    assert released(allocator)


def test_capture_of_a_blocking_stream_survives_work_on_the_default_one(common, raw, allocator):
    side = raw.stream(blocking=True)
    counter = cudrv.zeros(1, "i4")
    with RawGraph(side) as graph:
        common.kernel("increment")(counter, threads=1, stream=cudrv.Stream.from_handle(side))
    graph.replay()
    assert counter.to_host()[0] == 1
    graph.destroy()
    del counter
    assert released(allocator)


def test_own_stream_may_be_captured_by_its_handle(common, allocator):
    stream = cudrv.Stream()
    counter = cudrv.zeros(1, "i4", stream=stream)
    with RawGraph(stream.handle) as graph:
        common.kernel("increment")(counter, threads=1, stream=stream)
        with pytest.raises(cudrv.CaptureError, match="now being captured"):
            counter.copy()
    graph.replay()
    graph.replay()
    assert counter.to_host()[0] == 2
    graph.destroy()
    del counter
    assert released(allocator)


def test_what_cannot_be_recorded_is_refused_and_the_capture_survives(common, raw):
    side, mirror, x = raw.stream(), cudrv.Mirrored(VALUES), raw.array(Tensor, VALUES)
    with current(side), RawGraph(side) as graph:
        with pytest.raises(cudrv.CaptureError, match="replays cudrv does not see"):
            common.kernel("axpy")(1.0, mirror, x, N, threads=N)
        with pytest.raises(cudrv.CaptureError, match="first plan"):
            cudrv.fft.fft(x, 151)
        with pytest.raises(cudrv.CaptureError, match="has to wait"):
            cudrv.memcpy(np.empty(N, "f4"), x)
        with pytest.raises(cudrv.CaptureError, match="now being captured"):
            common.kernel("axpy")(1.0, x, x, N, threads=N, stream=cudrv.Stream())
    graph.destroy()


@pytest.mark.parametrize("on_another_thread", [False, True])
def test_global_capture_survives_collection_and_unrelated_work(raw, on_another_thread):
    kernel = cudrv.compile("__global__ void k() {}").kernel("k")
    kernel(threads=1)
    garbage = [cudrv.zeros(N, "f4"), kernel, cudrv.fft.plan(48, "c8"), cudrv.Stream(), cudrv.pinned_empty(N, "f4")]
    garbage.append(garbage)
    cudrv.fft.rfft(VALUES)

    def busy(_):
        gc.collect()
        with cudrv.lease() as held:
            spectrum = cudrv.fft.rfft(VALUES).to_host()
            cudrv.to_device(np.ones(1 << 19)).to_host()
            cudrv.compile("__global__ void other() {}").kernel("other")(threads=1)
            held.stream.record().done()
        cudrv.fft.clear_cache()
        cudrv.context().allocator.trim()
        return spectrum

    with RawGraph(raw.stream()) as graph:
        del garbage, kernel
        spectrum = in_threads(1, busy)[0] if on_another_thread else busy(0)
    graph.destroy()
    np.testing.assert_allclose(spectrum, SPECTRUM, atol=1e-4)


@pytest.mark.parametrize(
    ("tensor", "call_before_the_graph"), [("Tensor", False), ("Tensor", True), ("TensorWithNoTable", False)]
)
def test_calls_with_no_tensor_join_the_capture_of_a_pytorch_that_is_imported_later(tensor, call_before_the_graph):
    script = f"""
import sys
import cudrv, guests

increment, counter = cudrv.compile_file({str(KERNELS / "common.cu")!r}).kernel("increment"), cudrv.zeros(1, "i4")
increment(counter, threads=1)
sys.modules["torch"] = guests.torch_with(guests.{tensor})
with guests.Raw() as raw, guests.current(side := raw.stream()):
    if {call_before_the_graph}:
        cudrv.current_stream()
    graph = guests.RawGraph(side)
    print(cudrv.current_stream().handle)
    with graph:
        increment(counter, threads=1)
        with cudrv.lease():
            increment(counter, threads=1)
        increment(guests.{tensor}(counter.ptr, [1], "i4"), threads=1)
        copy = cudrv.asarray(guests.{tensor}(counter.ptr, [1], "i4")).copy()
    for _ in range(3):
        graph.replay()
    print(copy.to_host()[0])
"""
    result = python("-c", f"import sys; sys.path.insert(0, {str(Path(guests.__file__).parent)!r})" + script)
    assert result.stdout.split()[-2:] == ["1", "10"]
