"""What a profile records. Only the last test looks at times, which the simulator does not give."""

import asyncio
import collections
import json

import numpy as np
import pytest

import cudrv
from support import SLOW_MS, in_threads, python

N = 64


@pytest.fixture
def axpy(common):
    return lambda x, y, **options: common.kernel("axpy")(1.0, x, y, N, threads=N, **options)


def totals(timings):
    found = collections.defaultdict(list)
    for operation in timings.operations:
        found[operation.name].append(operation.nbytes)
    return found


def test_each_kind_of_work_is_counted_with_its_bytes(axpy):
    x, y, host = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4"), np.ones(N, "f4")
    cudrv.fft.rfft(x)
    with cudrv.profile() as timings:
        axpy(x, y)
        axpy(x, y)
        x.fill(0)
        cudrv.memcpy(x, host)
        cudrv.memcpy_async(x, y)
        cudrv.fft.rfft(x)
        assert y.to_host().tolist() == [2] * N
    axpy(x, y)
    found = totals(timings)
    (transform,) = [name for name in found if "FFT" in name]
    assert found == {
        "axpy(float, const float*, float*, int)": [8 * N] * 2,
        "fill": [4 * N],
        "copy from host to device": [4 * N],
        "copy from device to device": [4 * N],
        "copy from device to host": [4 * N],
        transform: [4 * N + 8 * (N // 2 + 1)],
    }
    lines = str(timings).splitlines()
    assert lines[0].split() == ["work", "calls", "GPU", "time", "bytes"]
    assert len(lines) == 7


def test_a_wait_names_its_array_and_the_trace_has_it(common, axpy, tmp_path):
    x, y, first, second = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4"), cudrv.Stream(), cudrv.Stream()
    z = cudrv.zeros(N, "f4")
    axpy(x, z)
    cudrv.context().synchronize()
    with cudrv.profile() as timings, cudrv.annotate("phase"):
        common.kernel("slow_copy")(x, y, N, SLOW_MS, grid=1, block=N, stream=first)
        axpy(y, z, stream=second)
    (wait,) = timings.waits
    assert (wait.stream, wait.awaited) == (second.handle, first.handle)
    assert wait.before.startswith("axpy")
    assert f"x: float32 ({N},) at {y.ptr:#x}" in wait.cause
    assert wait.cause in str(timings)
    timings.save(tmp_path / "trace.json")
    events = [each for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if each["ph"] in "Xb"]
    assert [each["name"][:4] for each in events] == ["slow", "axpy", "wait", "phas"]
    assert len({(each["pid"], each["tid"]) for each in events}) == 4


def test_a_replay_is_one_operation_and_a_capture_none(axpy):
    x, y = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4")
    with cudrv.profile() as timings:
        with cudrv.capture() as graph:
            axpy(x, y)
            axpy(x, y)
        graph.launch()
    (replay,) = timings.operations
    assert replay.name.startswith("a graph of axpy")
    assert y.to_host().tolist() == [2] * N


def test_all_threads_are_covered_and_refused_calls_are_not(common):
    counters = [cudrv.zeros(1, "i4") for _ in range(3)]

    def count(number):
        with cudrv.lease():
            for _ in range(200):
                common.kernel("increment")(counters[number], threads=1)
            with pytest.raises(cudrv.ArgumentError):
                common.kernel("increment")(1.5, threads=1)

    with cudrv.profile() as timings:
        in_threads(3, count)
    assert len(timings.operations) == 600
    assert [each.to_host()[0] for each in counters] == [200] * 3


def test_one_profile_is_open_at_a_time_and_an_error_closes_it():
    with pytest.raises(RuntimeError, match="open already"), cudrv.profile(), cudrv.profile():
        pass
    with cudrv.profile() as timings:
        pass
    assert (timings.operations, str(timings).count("\n")) == ([], 0)


def test_annotate_makes_a_range_and_decorates(monkeypatch):
    import nvtx

    calls = []
    monkeypatch.setattr(nvtx, "start_range", lambda name: calls.append(name) or 7)
    monkeypatch.setattr(nvtx, "end_range", calls.append)
    assert cudrv.annotate("phase")(lambda: calls.append("body") or 3)() == 3
    assert calls == ["phase", "body", 7]


def test_annotate_covers_a_coroutine_and_refuses_what_it_cannot_cover(tmp_path):
    @cudrv.annotate("nap")
    async def nap():
        await asyncio.sleep(0.01)
        return len(timings._recorder.spans)

    with cudrv.profile() as timings:
        assert asyncio.run(nap()) == 0
    assert [span.name for span in timings._recorder.spans] == ["nap"]
    for misuse in (lambda: cudrv.annotate(nap), lambda: cudrv.annotate("x")(lambda: (yield))):
        with pytest.raises(TypeError):
            misuse()


def test_strided_work_has_its_arrays_bytes():
    x = cudrv.zeros((8, 8), "f8")
    with cudrv.profile() as timings:
        x.fill(1.5)
        x[:, 0].fill(1)
        x.T.copy()
    assert [each.nbytes for each in timings.operations] == [512, 64, 1024]


@pytest.mark.parametrize("user", ["access", "graph"])
def test_waits_of_other_users_name_the_array(common, axpy, user):
    x, y, z, second = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4"), cudrv.Stream()
    with cudrv.capture() as graph:
        axpy(y, z)
    graph.launch()
    cudrv.context().synchronize()
    with cudrv.profile() as timings:
        common.kernel("slow_copy")(x, y, N, SLOW_MS, grid=1, block=N, stream=cudrv.Stream())
        with second.access(reads=[y] * (user == "access")):
            graph.launch(second)
    (wait,) = timings.waits
    assert len(timings.operations) == 2
    assert user in wait.before
    assert wait.cause == (f"float32 ({N},)" if user == "access" else f"the array at {y.ptr:#x}")


def test_importing_cudrv_does_not_import_what_these_need():
    script = "import sys, cudrv; print(*{'nvtx', 'tqdm', 'statistics'} & sys.modules.keys())"
    assert not python("-c", script).stdout.strip()


@pytest.mark.hardware("the simulator gives no times")
def test_time_goes_to_the_kernel_that_takes_it_and_to_the_wait_for_that(common, axpy):
    x, y = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4")
    axpy(y, x)
    with cudrv.profile() as timings:
        common.kernel("slow_copy")(x, y, N, 1000, grid=1, block=N, stream=cudrv.Stream())
        axpy(y, x, stream=cudrv.Stream())
    slow, quick = timings.operations
    assert slow.seconds > 0.9
    assert quick.start > slow.start + 0.9
    longest = max(timings.waits, key=lambda wait: wait.seconds)
    assert (longest.awaited, longest.seconds > quick.seconds) == (slow.stream, True)
