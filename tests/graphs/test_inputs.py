"""Graphs that are called with other arrays and numbers than they were captured with."""

import ctypes
import gc

import numpy as np
import pytest

import cudrv
from cudrv import fft
from guests import RawGraph, Tensor
from support import SLOW_MS, in_threads, noise

N = 16
SOURCE = """#include <cuda/std/mdspan>
struct Step { char tag; const float* from; float* to; short times; float gain; unsigned few : 3; };
__global__ void step(Step s) { s.to[threadIdx.x] = s.from[threadIdx.x] * s.gain * s.times + s.few; }
using Line = cuda::std::mdspan<float, cuda::std::dextents<int, 1>, cuda::std::layout_stride>;
__global__ void negate(Line line) { line(threadIdx.x) *= -1; }
__global__ void first(const float* const* list, float* out) { *out = *list[0]; }
__global__ void wide(float4* x) { x->x = 1; }
template <class T> __global__ void scale(T* x, T by) { x[threadIdx.x] *= by; }"""


@pytest.fixture(scope="module")
def module():
    return cudrv.compile(SOURCE)


@pytest.fixture
def axpy(common):
    return lambda a, x, y, **options: common.kernel("axpy")(a, x, y, x.size, threads=x.size, **options)


def pair(seed, shape=N, dtype="f4"):
    host = noise(shape, dtype, seed)
    return host, cudrv.to_device(host)


def close(array, expected):
    np.testing.assert_allclose(array.to_host(), expected, atol=2e-4)


def test_arrays_and_numbers_are_replaced_and_launch_has_the_captured_ones(axpy):
    (a, x), (b, y), rate = pair(0), pair(1), cudrv.Scalar(0.5)
    with cudrv.capture(inputs=(x, y, rate)) as graph:
        axpy(rate, x, y)
        axpy(rate, x[:4], y[4:8])
    calls = [(pair(seed), pair(seed + 10), seed / 4) for seed in range(2, 6)]
    for (_, x2), (_, y2), number in calls:
        graph(x2, y2, number)
    graph.launch()
    for (first, _), (second, result), number in [*calls, ((a, x), (b, y), 0.5)]:
        close(result, second + number * (first + np.r_[np.zeros(4), first[:4], np.zeros(8)]))


def test_structs_views_and_templates(module):
    (_, x), y, gain, times = pair(0), cudrv.zeros(N, "f4"), cudrv.Scalar(1.0), cudrv.Scalar(1)
    with cudrv.capture(inputs=[x, y, gain, times]) as graph:
        module.kernel("step")(
            {"tag": 0, "from": x, "to": y, "times": times, "gain": gain, "few": 5}, threads=N, block=N
        )
        module.kernel("negate")(y[1::2], threads=N // 2, block=N // 2)
        module.kernel("scale")(y, gain, threads=N, block=N)
    (a, x2), y2 = pair(1), cudrv.zeros(N, "f4")
    graph(x2, y2, np.float32(3), -2)
    close(y2, (a * -6 + 5) * np.tile([3, -3], N // 2))
    with pytest.raises(cudrv.ArgumentError, match=r"input 4: expected an integer from -32768 to 32767 for step"):
        graph(x, y, 7.0, 40000)
    graph(x2, y, 1.0, 1)
    close(y, (a + 5) * np.tile([1, -1], N // 2))


def test_a_scalar_outside_the_inputs_is_its_value_and_never_a_size(axpy):
    (a, x), y, rate = pair(0), cudrv.zeros(N, "f4"), cudrv.Scalar(3)
    axpy(rate, x, y)
    close(y, 3 * a)
    for use in (lambda: y.fill(rate), lambda: fft.fft(x, rate), lambda: axpy(1.0, x, y, shared=rate)):
        with pytest.raises(TypeError):
            use()


PROGRAMS = {
    "copy": (lambda x, y: cudrv.memcpy_async(y, x), lambda a, b: a),
    "reversed": (lambda x, y: cudrv.memcpy_async(y, x[::-1]), lambda a, b: a[::-1]),
    "rows": (lambda x, y: cudrv.memcpy_async(y[:, :4], x[:, 4:8]), lambda a, b: np.c_[a[:, 4:8], b[:, 4:]]),
    "by a temporary": (lambda x, y: cudrv.memcpy_async(y, x.copy()), lambda a, b: a),
    "fill": (lambda x, y: y.fill(0), lambda a, b: 0 * b),
    "fill of a part": (lambda x, y: y[1:].fill(2j), lambda a, b: np.r_[b[:1], 0 * b[1:] + 2j]),
    "fft": (lambda x, y: fft.fft(x, out=y), lambda a, b: np.fft.fft(a)),
    "fft in place": (lambda x, y: fft.fft(y, out=y), lambda a, b: np.fft.fft(b)),
    "ifft of columns": (lambda x, y: fft.ifft(x, axis=0, out=y), lambda a, b: np.fft.ifft(a, axis=0)),
    "fft of alternate rows": (
        lambda x, y: fft.fft(x[::2], out=y[1::2]),
        lambda a, b: np.stack([b[::2], np.fft.fft(a[::2])], 1).reshape(b.shape),
    ),
    "padded fft": (lambda x, y: fft.fft(x[:, :5], N, out=y), lambda a, b: np.fft.fft(a[:, :5], N)),
    "filter": (lambda x, y: fft.apply_filter(y, x[0], out=y), lambda a, b: np.fft.ifft(np.fft.fft(b) * a[0])),
    "irfft": (
        lambda x, y: fft.irfft(x, 2 * N, out=y.view("f4")),
        lambda a, b: np.fft.irfft(a, 2 * N).astype("f4").view("c8"),
    ),
}


@pytest.mark.parametrize(("program", "expected"), PROGRAMS.values(), ids=PROGRAMS)
def test_copies_fills_and_ffts_follow(program, expected):
    (_, x), (_, y), (a, x2), (b, y2) = (pair(seed, (4, N), "c8") for seed in range(4))
    program(x, y)
    before = y.to_host()
    with cudrv.capture(inputs=(x, y)) as graph:
        program(x, y)
    graph(x2, y2)
    close(y2, expected(a, b))
    np.testing.assert_array_equal(y.to_host(), before)
    np.testing.assert_array_equal(x2.to_host(), a)


def test_pinned_copies_and_results_made_inside():
    (_, x), (a, x2), host = pair(0), pair(1), cudrv.pinned_empty(N, "f4")
    fft.rfft(x)
    with cudrv.capture(inputs=x) as graph:
        cudrv.memcpy_async(host, x)
        spectrum = fft.rfft(x)
    graph(x2)
    np.testing.assert_array_equal(host, a)
    close(spectrum, np.fft.rfft(a))


def test_calls_are_ordered_and_a_dropped_input_outlives_them(common, axpy, allocator):
    (a, source), x, y = pair(0), cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    with cudrv.capture(inputs=(x, y)) as graph:
        common.kernel("slow_copy")(x, y, N, SLOW_MS, threads=N)
    live, x2, y2 = allocator.stats().live, cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    common.kernel("slow_copy")(source, x2, N, SLOW_MS, threads=N, stream=cudrv.Stream())
    graph(x2, y2, stream=cudrv.Stream())
    del x2
    newcomers = [cudrv.full(N, 7, "f4") for _ in range(4)]
    np.testing.assert_array_equal(y2.to_host(), a)
    del y2, newcomers
    gc.collect()
    assert allocator.stats().live == live


def test_threads_call_one_graph(axpy):
    x, y, rate = cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4"), cudrv.Scalar(0.0)
    with cudrv.capture(inputs=(x, y, rate)) as graph:
        axpy(rate, x, y)

    def work(index):
        ones, total, stream = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4"), cudrv.Stream()
        for _ in range(20):
            graph(ones, total, index, stream=stream)
        return total.to_host()[0]

    assert in_threads(4, work) == [0, 20, 40, 60]


def test_other_libraries_arrays_and_mirrors(common, raw):
    x, y = raw.array(Tensor, noise(N, "f4")), raw.array(Tensor, np.zeros(N, "f4"))
    with cudrv.capture(inputs=(x, y)) as graph:
        common.kernel("axpy")(2.0, x, y, N, threads=N)
    a, mirror = noise(N, "f4", 1), cudrv.Mirrored(np.ones(N, "f4"))
    graph(raw.array(Tensor, a), mirror)
    np.testing.assert_allclose(mirror.host(), 1 + 2 * a, atol=1e-6)
    assert not y.values().any()


def test_inputs_that_do_not_fit_are_refused(module, axpy):
    x, y, big = cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4"), cudrv.zeros(4 * N, "f4")
    with cudrv.capture(inputs=(x, y)) as graph:
        axpy(1.0, x, y)
        module.kernel("wide")(y, threads=1)
        result = y.copy()
    for inputs, message in [
        ((x,), "expected 2 inputs, got 1"),
        ((x, np.zeros(N, "f4")), "input 2: expected a device array"),
        ((1.0, y), "input 1: expected a device array"),
        ((cudrv.zeros(N, "i4"), y), "input 1: expected float32, got int32"),
        ((big, y), r"expected shape \(16,\), got \(64,\)"),
        ((big[::4], y), r"expected strides \(4,\), got \(16,\)"),
        ((x, y._read_only()), "read-only"),
        ((x, big[1 : N + 1]), "0 modulo 16, as when captured, got 4"),
        ((y, y), "inputs 1 and 2: they overlap"),
        ((big[4 : N + 4], big[:N]), "inputs 1 and 2: they overlap"),
        ((result, y), "input 1: it is in a buffer that the graph also uses"),
    ]:
        with pytest.raises(cudrv.ArgumentError, match=message):
            graph(*inputs)
    big.fill(2)
    graph(big[N + 1 : 2 * N + 1], big[:N])
    close(result, [1] + [4] * (N - 1))


def test_inputs_that_overlapped_must_again(axpy):
    ring = cudrv.full((3, N), 1, "f4")
    with cudrv.capture(inputs=(ring[0], ring[0, :4])) as graph:
        axpy(1.0, ring[2], ring[0])
    graph(ring[1], ring[1, :4])
    close(ring[:, 0], [1, 2, 1])
    with pytest.raises(cudrv.ArgumentError, match="must do so in the same way"):
        graph(ring[1], ring[0, :4])
    with pytest.raises(cudrv.ArgumentError, match="also uses by itself"):
        graph(ring[2], ring[2, :4])


def test_interleaved_columns_are_told_apart(module):
    (a, table), (b, other) = pair(0, (N, 2)), pair(1, (N, 2))
    with cudrv.capture(inputs=table[:, 0]) as graph:
        cudrv.memcpy_async(table[1:-1, 0], table[1:-1, 1])
    graph(other[:, 0])
    close(other[:, 0], np.r_[b[0, 0], a[1:-1, 1], b[-1, 0]])


def test_uses_that_could_not_follow_are_refused_and_the_capture_goes_on(common, module):
    (_, big), out, rate = pair(0, 2 * N), cudrv.zeros(N, "f4"), cudrv.Scalar(1)
    x, fields = big[:N], {"tag": 0, "from": out, "to": out, "times": 1, "gain": 1, "few": rate}
    with cudrv.capture() as plain:
        x.fill(1)
    with cudrv.capture(inputs=(x, rate)) as graph:
        for use, message in [
            (cudrv.current_stream().access(reads=[x]).__enter__, "stream.access"),
            (lambda: module.kernel("wide")(ctypes.c_void_p(x.ptr), threads=1, writes=[x]), "writes="),
            (lambda: module.kernel("first")([x], out, threads=1), "inside a list"),
            (lambda: module.kernel("step")(fields, grid=1, block=1), "bit field"),
            (big.copy, "only partly in input 1"),
            (lambda: big[::2].fill(1), "only partly in input 1"),
            (plain.launch, "of which it is no input"),
        ]:
            with pytest.raises(cudrv.CaptureError, match=message):
                use()
        cudrv.memcpy_async(out, x)
    a, x2 = pair(1)
    graph(x2, 0)
    close(out, a)


def test_what_cannot_be_an_input():
    rate = cudrv.Scalar(1)
    for inputs in ([1.0], np.zeros(3), [cudrv.Mirrored(np.zeros(3))]):
        with pytest.raises(TypeError, match="input 1 must be a device array or a cudrv"):
            cudrv.capture(inputs=inputs)
    with pytest.raises(ValueError, match="among the inputs already"):
        cudrv.capture(inputs=(rate, rate))
    with pytest.raises(TypeError, match="stands for a number"):
        cudrv.Scalar("1")


def test_forks_keep_their_order_on_an_input(common, axpy):
    (_, x), y, side = pair(0), cudrv.zeros(N, "f4"), cudrv.Stream()
    with cudrv.capture(inputs=(x, y)) as graph:
        side.wait(cudrv.current_stream())
        common.kernel("slow_copy")(x, y, N, SLOW_MS, threads=N, stream=side)
        axpy(1.0, x, y)
    (a, x2), y2 = pair(1), cudrv.zeros(N, "f4")
    graph(x2, y2)
    close(y2, 2 * a)


def test_graphs_inside_graphs(axpy):
    (a, x), y, rate, counter = pair(0), cudrv.zeros(N, "f4"), cudrv.Scalar(1.0), cudrv.zeros(N, "f4")
    with cudrv.capture() as plain:
        axpy(1.0, cudrv.full(N, 1, "f4"), counter)
    with cudrv.capture(inputs=(x, y, rate)) as inner:
        axpy(rate, x, y)
        plain.launch()
    (_, p), q, gain = pair(1, (2, N)), cudrv.zeros(N, "f4"), cudrv.Scalar(0.0)
    with cudrv.capture(inputs=(p, gain)) as middle:
        inner(p[1], q, gain)
        inner(x, q, 10.0)
    with cudrv.capture(inputs=p) as outer:
        middle(p, 2.0)
    b, p2 = pair(2, (2, N))
    middle(p2, 3.0)
    del plain, inner, middle
    gc.collect()
    cudrv.context().synchronize()
    c, p3 = pair(3, (2, N))
    outer(p3)
    close(q, 3 * b[1] + 2 * c[1] + 20 * a)
    close(counter, [4] * N)
    assert not y.to_host().any()


def test_a_graph_with_a_mirror_inside_another(common):
    mirror = cudrv.Mirrored(np.zeros(1, "i4"))
    with cudrv.capture() as inner:
        common.kernel("increment")(mirror, threads=1)
    with cudrv.capture() as outer:
        inner.launch()
        inner.launch()
    with mirror.edit() as values:
        values[0] = 5
    outer.launch()
    assert mirror.host()[0] == 7


def test_a_graph_inside_another_librarys_capture(axpy, raw):
    (_, x), (a, x2), y, side = pair(0), pair(1), cudrv.zeros(N, "f4"), raw.stream()
    with cudrv.capture(inputs=x) as graph:
        axpy(1.0, x, y)
    with RawGraph(side) as outer:
        graph(x2, stream=cudrv.Stream.from_handle(side))
    outer.replay()
    outer.replay()
    close(y, 2 * a)
    outer.destroy()


@pytest.mark.parametrize("is_nested", [False, True])
def test_new_inputs_that_a_kernel_would_run_past_are_refused(common, is_nested):
    big, total, n = cudrv.full(2 * N, 1, "f4"), cudrv.zeros(N + 4, "f4"), cudrv.Scalar(N + 2)
    with cudrv.capture(inputs=(big[:N], n)) as graph:
        common.kernel("axpy")(1.0, big[:N], total, n, threads=2 * N)
    if is_nested:
        inner = graph
        with cudrv.capture(inputs=(big[:N], n)) as graph:
            inner(big[:N], n)
    exact = cudrv.full(N, 1, "f4")
    for inputs, name in [
        ((exact, N + 2), "x"),
        ((exact, N + 2), "x"),
        ((big[:N], N + 5), "y"),
        ((big[N:], N + 1), "x"),
    ]:
        with pytest.raises(cudrv.ArgumentError, match=f"axpy, argument {name}: with n={inputs[1]}"):
            graph(*inputs)
    graph(exact, N)
    graph(big[4 : N + 4], N + 4)
    assert total.to_host().tolist() == [2] * N + [1] * 4


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("has_inputs", [False, True])
def test_a_scalar_that_an_inner_graph_has_fixed_cannot_be_an_input(axpy, depth, has_inputs):
    (a, x), (b, y), rate = pair(0), pair(1), cudrv.Scalar(0.5)
    with cudrv.capture(inputs=[y] * has_inputs) as inner:
        axpy(rate, x, y)
    for _ in range(depth - 1):
        with cudrv.capture() as middle:
            inner.launch()
        inner = middle
    with cudrv.capture(inputs=[rate]) as outer:
        with pytest.raises(cudrv.CaptureError, match="keep its first value"):
            inner.launch()
        axpy(rate, x, y)
    outer(3.0)
    close(y, b + 3 * a)


def test_a_scalar_has_no_truth():
    for use in (bool, cudrv.zeros(1, bool).fill):
        with pytest.raises(TypeError):
            use(cudrv.Scalar(0))
