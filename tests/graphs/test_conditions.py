"""`when` and `repeat_while`, and the memory that a capture's temporaries share."""

import numpy as np
import pytest

import cudrv
from support import noise, python

MIB = 1 << 20
SOURCE = """
__global__ void collatz(long long* n, bool* odd, int* more) { *odd = *n % 2, *more = *n != 1; }
__global__ void affine(long long* n, int times, int plus, int over) { *n = (*n * times + plus) / over; }
__global__ void decrement(int* n) { --*n; }"""


@pytest.fixture(scope="module")
def module():
    return cudrv.compile(SOURCE)


@pytest.mark.parametrize(("dtype", "value"), [("?", True), ("i1", -1), ("u2", 256), ("i8", 1 << 40)])
def test_when_runs_its_block_if_any_bit_is_set(common, dtype, value):
    flag, counter = cudrv.zeros(1, dtype), cudrv.zeros(1, "i4")
    with cudrv.capture() as graph:
        with graph.when(flag):
            common.kernel("increment")(counter, threads=1)
        with graph.when(flag):
            pass
        after = counter.copy()
    for given, expected in [(0, 0), (value, 1), (0, 1), (value, 2)]:
        flag.fill(given)
        graph.launch()
        assert after.to_host()[0] == expected


@pytest.mark.parametrize(("start", "steps"), [(1, 0), (6, 6), (7, 11)])
def test_a_loop_with_a_condition_in_it_and_inputs(common, module, start, steps):
    n, odd, more, count = (cudrv.zeros(1, dtype) for dtype in ("i8", "?", "i4", "i4"))
    three = cudrv.Scalar(0)
    with cudrv.capture() as counting:
        common.kernel("increment")(count, threads=1)
    with cudrv.capture(inputs=(n, more, three)) as graph:
        module.kernel("collatz")(n, odd, more, threads=1, block=1)
        with graph.repeat_while(more):
            with graph.when(odd):
                module.kernel("affine")(n, three, 1, 1, threads=1, block=1)
            module.kernel("affine")(n, 1, 0, 2, threads=1, block=1)
            counting.launch()
            module.kernel("collatz")(n, odd, more, threads=1, block=1)
    given = cudrv.full(1, start, "i8")
    graph(given, cudrv.zeros(1, "i4"), 3)
    assert (given.to_host()[0], count.to_host()[0]) == (1, steps)


def test_ffts_and_forks_in_a_loop_and_an_outer_array_dropped_there(common, module):
    host, rounds, side = noise(8, "c8"), cudrv.full(1, 4, "i4"), cudrv.Stream()
    x, total = cudrv.to_device(host), cudrv.zeros(16, "f4")
    cudrv.fft.fft(x, out=x), cudrv.memcpy(x, host), cudrv.fft.fft(x)
    with cudrv.capture() as graph:
        ones = cudrv.full(16, 1, "f4")
        with graph.repeat_while(rounds):
            side.wait(cudrv.current_stream())
            common.kernel("axpy")(1.0, ones, total, 16, threads=16, stream=side)
            del ones
            cudrv.memcpy_async(x, cudrv.fft.fft(x))
            module.kernel("decrement")(rounds, threads=1, block=1)
    graph.launch()
    np.testing.assert_allclose(x.to_host(), 64 * host, atol=1e-3)
    assert total.to_host().tolist() == [4] * 16


def test_a_mirror_keeps_its_values_where_the_block_does_not_run():
    mirror, flag = cudrv.Mirrored(np.full(4, 3, "i4")), cudrv.zeros(1, "?")
    with cudrv.capture() as graph, graph.when(flag):
        cudrv.memcpy_async(mirror, cudrv.zeros(4, "i4"))
    graph.launch()
    assert mirror.host().tolist() == [3] * 4


def test_what_is_refused(common):
    flag, counter = cudrv.full(1, 1, "i4"), cudrv.zeros(1, "i4")
    with cudrv.capture() as graph:
        for given, error in [(1, TypeError), (cudrv.zeros(1, "f4"), TypeError), (cudrv.zeros(2, "i4"), ValueError)]:
            with pytest.raises(error, match="a flag"):
                graph.when(given)
        with graph.when(flag):
            common.kernel("increment")(counter, threads=1)
    with pytest.raises(cudrv.CaptureError, match="belong inside"):
        graph.when(flag)
    with cudrv.capture(), pytest.raises(cudrv.CaptureError, match="cannot copy a graph with when"):
        graph.launch()
    with pytest.raises(cudrv.CaptureError, match="never end"), cudrv.capture() as loop, loop.repeat_while(flag):
        common.kernel("increment")(counter, threads=1)

    def go_on_after_an_error():
        with cudrv.capture() as half, pytest.raises(KeyError), half.repeat_while(flag):
            raise KeyError

    with pytest.raises(cudrv.CaptureError, match="did not finish"):
        go_on_after_an_error()
    graph.launch()
    assert counter.to_host()[0] == 1


@pytest.mark.simulator("it poses as an old driver")
def test_an_old_driver_has_inputs_and_children_but_no_conditions():
    script = """import cudrv
kernel = cudrv.load(cudrv.compile("__global__ void k(int* x) { *x = 3; }", arch="compute_75").image).kernel("k")
x, y = cudrv.zeros(1, "i4"), cudrv.zeros(1, "i4")
with cudrv.capture(inputs=x) as inner:
    kernel(x, threads=1)
with cudrv.capture(inputs=x) as outer:
    inner(x)
    try:
        outer.when(y).__enter__()
    except cudrv.UnavailableError as error:
        print(error)
outer(y)
print(y.to_host()[0])"""
    lines = python("-m", "cudrv.sim", "--driver", "525", "-c", script, gpu=False).stdout.splitlines()
    assert lines == ["when and repeat_while need NVIDIA's driver 550 or later. Update the driver.", "3"]


@pytest.mark.parametrize("make", [cudrv.empty, cudrv.zeros])
def test_dropped_temporaries_share_memory(common, allocator, make):
    total, ones = cudrv.zeros(8, "f4"), cudrv.full(8, 1, "f4")
    with cudrv.capture() as graph:
        for step in range(100):
            temporary = make(MIB // 4, "f4")[:8]
            temporary.fill(step)
            common.kernel("axpy")(1.0, temporary, total, 8, threads=8)
            del temporary
    assert allocator.stats().live < 1.1 * MIB
    graph.launch()
    assert total.to_host().tolist() == [sum(range(100))] * 8
    del graph, ones, total
    cudrv.context().synchronize()
    assert allocator.stats().live == 0


def test_a_temporary_that_is_reached_by_its_address_is_not_shared():
    with cudrv.capture() as graph:
        first = cudrv.full(8, 1, "f4")
        alias = cudrv.from_pointer(first.ptr, 8, "f4", owner=None)
        del first
        cudrv.full(8, 2, "f4")
    graph.launch()
    assert alias.to_host().tolist() == [1] * 8


def test_starting_values_that_a_temporary_would_destroy_are_refused(common):
    with cudrv.capture() as graph:
        cudrv.full(1, 9, "i4")
        state = cudrv.empty(1, "i4")
        common.kernel("increment")(state, threads=1)
    with pytest.raises(cudrv.CaptureError, match="before the capture"):
        state.fill(0)
    graph.launch()
    state.fill(4)
    assert state.to_host()[0] == 4
