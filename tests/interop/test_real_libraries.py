"""PyTorch, CuPy and JAX themselves, with slow kernels in flight."""

import contextlib
import gc
import sys
import threading
import time

import numpy as np
import pytest

import cudrv
import guests
from cudrv.interop._foreign_array import library_of
from support import KERNELS, SLOW_MS, in_threads, noise, python, without_waits

pytestmark = pytest.mark.hardware("PyTorch, CuPy and JAX do not run on the simulator")

N = 16
VALUES = noise(N, "f4")
SPECTRUM = np.fft.rfft(VALUES.astype("f8"))


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    yield torch
    # A capture that fails leaves its stream current.
    torch.cuda.set_stream(torch.cuda.default_stream())
    gc.collect()
    cudrv.context().synchronize()
    torch.cuda.empty_cache()


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


class Torch:
    def __init__(self, torch):
        self.torch, self.from_dlpack = torch, torch.from_dlpack

    def side(self):
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    def stream(self):
        return self.torch.cuda.current_stream().cuda_stream

    def array(self, values):
        return self.torch.from_numpy(values).cuda()

    def from_interface(self, array):
        return self.torch.as_tensor(array, device="cuda")

    def ptr(self, array):
        return array.data_ptr()

    def values(self, array):
        return array.cpu().numpy()

    def assign(self, target, source):
        target.copy_(source)


class CuPy:
    def __init__(self, cupy):
        self.cupy, self.from_dlpack, self.from_interface = cupy, cupy.from_dlpack, cupy.asarray

    def side(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def stream(self):
        return self.cupy.cuda.get_current_stream().ptr

    def array(self, values):
        return self.cupy.array(values, blocking=True)

    def ptr(self, array):
        return array.data.ptr

    def values(self, array):
        return array.get()

    def assign(self, target, source):
        self.cupy.copyto(target, source)


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    return {"torch": Torch, "cupy": CuPy}[request.param](request.getfixturevalue(request.param))


@pytest.fixture(params=["default stream", "side stream"])
def slowly(request, library, common):
    """Make the stream current. The result holds it up, and then copies one of the library's arrays to another."""

    def slowly(target, source):
        guests.launch(common.kernel("spin"), library.stream(), np.int32(SLOW_MS))
        library.assign(target, source)

    with library.side() if request.param == "side stream" else contextlib.nullcontext():
        # Its first run loads a kernel, which would hide a race.
        library.assign(library.array(VALUES), library.array(VALUES))
        yield slowly


def round_trip(library, slowly, common, ours):
    source, x, y = (library.array(values) for values in (VALUES, 0 * VALUES, 0 * VALUES))
    slowly(x, source)
    with ours:
        common.kernel("slow_copy")(x, y, N, SLOW_MS // 2, threads=N)
    return library.values(y)


@pytest.mark.parametrize("ours", [contextlib.nullcontext, cudrv.Stream, cudrv.lease])
def test_launch_follows_their_work_and_they_follow_it(library, slowly, common, ours):
    np.testing.assert_array_equal(round_trip(library, slowly, common, ours()), VALUES)


def test_that_launch_races_without_the_waits(library, slowly, common):
    with without_waits():
        assert not np.array_equal(round_trip(library, slowly, common, cudrv.Stream()), VALUES)


@pytest.mark.parametrize("ours", [contextlib.nullcontext, cudrv.Stream])
def test_transform_goes_there_and_back_with_no_copy(library, slowly, ours):
    source, x = library.array(VALUES), library.array(0 * VALUES)
    cudrv.fft.rfft(x)
    slowly(x, source)
    with ours():
        spectrum = cudrv.fft.rfft(x)
    theirs = library.from_dlpack(spectrum)
    assert library.ptr(theirs) == spectrum.ptr == cudrv.asarray(theirs).ptr
    del spectrum
    np.testing.assert_allclose(library.values(theirs), SPECTRUM, atol=1e-4)


def test_export_is_ordered_both_ways(library, slowly, common):
    ours, source = cudrv.Stream(), cudrv.to_device(VALUES)
    array, doubled = cudrv.zeros(N, "f4"), library.array(2 * VALUES)
    common.kernel("slow_copy")(source, array, N, SLOW_MS, threads=N, stream=ours)
    theirs = library.from_dlpack(array)
    np.testing.assert_array_equal(library.values(theirs), VALUES)
    slowly(theirs, doubled)
    np.testing.assert_array_equal(array.copy(stream=ours).to_host(), 2 * VALUES)


def test_exported_block_is_not_reused_under_their_queued_read(library, slowly, allocator):
    ours, seen = cudrv.Stream(), library.array(0 * VALUES)
    theirs = library.from_dlpack(cudrv.to_device(VALUES))
    ptr = library.ptr(theirs)
    slowly(seen, theirs)
    del theirs
    assert ptr in [array.ptr for array in [cudrv.full(N, 7, "f4", stream=ours) for _ in range(3)]]
    np.testing.assert_array_equal(library.values(seen), VALUES)


def test_array_interface_is_ordered_on_the_default_stream(library, common):
    array, source = cudrv.zeros((4, 4), "f4"), cudrv.to_device(VALUES)
    common.kernel("slow_copy")(source, array, N, SLOW_MS, threads=N, stream=cudrv.Stream())
    theirs = library.from_interface(array.T)
    assert library.ptr(theirs) == array.ptr
    np.testing.assert_array_equal(library.values(theirs), VALUES.reshape(4, 4).T)


def test_temporary_dropped_after_the_launch_survives_their_allocator(library, slowly, common):
    seen = cudrv.zeros(N, "f4")
    common.kernel("slow_copy")(library.array(VALUES), seen, N, SLOW_MS, threads=N, stream=cudrv.Stream())
    with library.side():
        churn = [library.array(0 * VALUES) for _ in range(8)]
    churn += [library.array(0 * VALUES) for _ in range(8)]
    np.testing.assert_array_equal(seen.to_host(), VALUES)


def test_launch_checks_their_arrays(library, common):
    good = library.array(VALUES)
    for bad, got in [(library.array(VALUES.astype("f8")), "float64"), (good[::2], "strided")]:
        with pytest.raises(cudrv.ArgumentError, match=f"argument x: .*{got}"):
            common.kernel("axpy")(1.0, bad, good, 1, threads=1)
    common.kernel("axpy")(1.0, good[:0], good[3:], 0, threads=1)
    np.testing.assert_array_equal(cudrv.asarray(good.reshape(4, 4).T[1:]).to_host(), VALUES.reshape(4, 4).T[1:])


def test_import_on_a_side_stream_gives_final_values_and_flat_memory(torch):
    side, ours, total = torch.cuda.Stream(), cudrv.Stream(), cudrv.zeros(1, "f4")
    with torch.cuda.stream(side):
        tensor = torch.zeros(N, device="cuda") + 1
        torch.cuda._sleep(4 * 10**8)
        array = cudrv.asarray(tensor + 1)
    assert (array.copy().to_host() == 2).all()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    for step in range(2000):
        with torch.cuda.stream(side):
            array = cudrv.asarray(torch.full((1 << 18,), step, dtype=torch.float32, device="cuda"))
        cudrv.memcpy_async(total, array[-1:], stream=ours)
        # What is in flight has to be held, and a GPU that is shared falls behind.
        if step % 16 == 0:
            side.synchronize()
    assert total.to_host()[0] == 1999
    assert torch.cuda.max_memory_allocated() - before < 64 << 20


@pytest.mark.parametrize("table", [True, False])
def test_tensors_that_require_grad_are_taken_and_lazy_ones_refused(torch, common, table):
    kind = torch.Tensor if table else type("Old", (torch.Tensor,), {"__dlpack_c_exchange_api__": None})
    weights = torch.nn.Parameter(torch.from_numpy(VALUES).cuda())
    out = torch.zeros(N, device="cuda").as_subclass(kind)
    common.kernel("axpy")(2.0, (weights * 1).as_subclass(kind), out, N, threads=N)
    common.kernel("axpy")(1.0, weights, out, N, threads=N)
    np.testing.assert_allclose(cudrv.asarray(out).to_host(), 3 * VALUES, rtol=1e-6)
    anything = cudrv.compile("__global__ void k(const void*) {}").kernel("k")
    numbers = torch.randn(N, dtype=torch.complex64, device="cuda")
    for lazy, cure in [(numbers.conj(), "resolve_conj"), (torch._neg_view(out), "resolve_neg")]:
        with pytest.raises(cudrv.ArgumentError, match=cure):
            anything(lazy.as_subclass(kind), threads=1)
        with pytest.raises(TypeError, match=cure):
            cudrv.fft.fft(lazy.as_subclass(kind))


def test_lazy_flags_are_read_from_every_kind_of_tensor(torch):
    anything = cudrv.compile("__global__ void k(const void*) {}").kernel("k")
    plain = torch.ones(N, dtype=torch.complex64, device="cuda")
    with torch.inference_mode():
        inferred = plain * 2
    for tensor in (plain, torch.nn.Parameter(plain), inferred, plain.reshape([1] * 7 + [N])):
        anything(tensor, threads=1)
        anything(tensor.conj().conj(), threads=1)
        for lazy in (tensor.conj(), torch._neg_view(tensor), tensor.reshape(-1)[:1].conj().imag):
            with pytest.raises(cudrv.ArgumentError, match="lazily"):
                anything(lazy, threads=1)
    assert library_of(plain).lazy_flags.bit_count() == 2


def test_module_dropped_after_a_launch_on_their_stream_outlives_it_and_a_capture(torch):
    source = '#include "pause.cuh"\n__global__ void k(float* x, int ms) { pause(ms); *x += 1; }'
    kernel, graph = cudrv.compile(source, include_dirs=[KERNELS]).kernel("k"), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1, device="cuda")
        kernel(x, SLOW_MS, threads=1)
        del kernel
        graph.capture_begin()
        cudrv.context().allocator.trim()
        x += 1
        graph.capture_end()
        graph.replay()
        cudrv.context().allocator.trim()
        assert x.item() == 2


def test_tensors_without_plain_memory_are_refused(torch):
    anything = cudrv.compile("__global__ void k(const void*) {}").kernel("k")
    for tensor in (torch.eye(3, device="cuda").to_sparse(), torch.empty(3, device="meta"), torch.zeros(3)):
        with pytest.raises(cudrv.ArgumentError, match="argument 1"):
            anything(tensor, threads=1)


def test_host_tensors_are_copied_and_pinned_ones_launched_on(torch, common):
    array, back = cudrv.to_device(torch.from_numpy(VALUES)), torch.empty(N).pin_memory()
    cudrv.memcpy(back, array)
    common.kernel("axpy")(1.0, back, array, N, threads=N)
    np.testing.assert_array_equal(array.to_host(), 2 * VALUES)
    np.testing.assert_allclose(cudrv.fft.rfft(back).to_host(), SPECTRUM, atol=1e-4)


@pytest.mark.parametrize("name", ["bfloat16", "float16", "bool", "uint8", "int64", "complex128", "float8_e4m3fn"])
def test_dtypes_make_the_round_trip(torch, name):
    tensor = torch.arange(6, device="cuda").to(getattr(torch, name))
    back = torch.from_dlpack(cudrv.asarray(tensor).copy())
    assert (back.dtype, back.cpu().tolist()) == (tensor.dtype, tensor.cpu().tolist())


def test_cupy_records_and_pinned_arrays_are_taken(cupy, common):
    records = np.array([(1, 2.5), (3, 4.5)], [("a", "i4"), ("b", "f4")])
    theirs = cupy.asarray(records.view("u8")).view(records.dtype)
    assert cudrv.asarray(theirs).to_host().tolist() == records.tolist()
    pinned, out = pytest.importorskip("cupyx").empty_pinned(N, "f4"), cudrv.zeros(N, "f4")
    pinned[:] = VALUES
    common.kernel("axpy")(1.0, pinned, out, N, threads=N)
    np.testing.assert_array_equal(out.to_host(), VALUES)


def test_streams_cross_both_ways(torch, cupy, common):
    ours, x, y = cudrv.Stream(), cudrv.to_device(VALUES), torch.zeros(N, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.ExternalStream(ours.handle)), without_waits():
        common.kernel("slow_copy")(x, y, N, SLOW_MS, threads=N, stream=ours)
        np.testing.assert_array_equal(y.cpu().numpy(), VALUES)
    assert cupy.cuda.Stream.from_external(ours).ptr == ours.handle
    of_torch, of_cupy = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    for theirs, handle in ((of_torch, of_torch.cuda_stream), (of_cupy, of_cupy.ptr)):
        assert cudrv.Stream.from_handle(theirs).handle == handle
        np.testing.assert_array_equal(x.copy(stream=theirs).to_host(), VALUES)


@pytest.mark.parametrize("ours", [contextlib.nullcontext, cudrv.Stream])
def test_jax_arrays_go_there_and_back_with_no_copy(jax, common, ours):
    @jax.jit
    def slow(values, matrix):
        return values + 0 * jax.lax.fori_loop(0, 200, lambda _, m: jax.numpy.tanh(m @ m), matrix)[0, :N]

    matrix, out = jax.numpy.ones((4096, 4096), "f4"), cudrv.zeros(N, "f4")
    slow(0 * VALUES, matrix).block_until_ready()
    x = slow(VALUES, matrix)
    with ours():
        common.kernel("slow_copy")(x, out, N, SLOW_MS, threads=N)
        theirs = jax.numpy.from_dlpack(out)
    assert (theirs.unsafe_buffer_pointer(), cudrv.asarray(x).ptr) == (out.ptr, x.unsafe_buffer_pointer())
    np.testing.assert_array_equal(np.asarray(theirs + 0), VALUES)
    np.testing.assert_allclose(cudrv.fft.rfft(slow(VALUES, matrix)).to_host(), SPECTRUM, atol=1e-4)
    with pytest.raises(cudrv.ArgumentError, match="read-only"):
        common.kernel("axpy")(1.0, out, x, N, threads=N)
    result = slow(theirs, matrix)
    out.fill(7)
    np.testing.assert_array_equal(np.asarray(result), VALUES)


def test_jax_bfloat16_and_host_arrays_are_taken(jax):
    halves = jax.numpy.asarray(VALUES, "bfloat16")
    np.testing.assert_array_equal(np.asarray(jax.numpy.from_dlpack(cudrv.asarray(halves).copy())), np.asarray(halves))
    on_host = jax.device_put(VALUES, jax.devices("cpu")[0])
    np.testing.assert_allclose(cudrv.fft.rfft(on_host).to_host(), SPECTRUM, atol=1e-4)


@pytest.mark.parametrize("ours", [contextlib.nullcontext, cudrv.lease])
def test_calls_inside_a_pytorch_graph_are_replayed_and_kept(torch, common, allocator, ours):
    x, graph, offset = torch.zeros(N, device="cuda"), torch.cuda.CUDAGraph(), cudrv.full(N, 1, "f4")
    twice = cudrv.compile("__global__ void k(float* x) { x[threadIdx.x] *= 2; }").kernel("k")
    cudrv.fft.irfft(cudrv.fft.rfft(x))
    with ours(), torch.cuda.graph(graph):
        back = cudrv.fft.irfft(cudrv.fft.rfft(x * 3))
        twice(back, grid=1, block=N)
        y = torch.from_dlpack(back) + 0
        common.kernel("axpy")(1.0, offset, y, N, threads=N)
        with pytest.raises(cudrv.CaptureError):
            back.to_host()
    del back, twice, offset
    gc.collect()
    cudrv.fft.clear_cache()
    allocator.trim()
    newcomers = [cudrv.full(N, 7, "f4") for _ in range(8)]
    x.copy_(torch.from_numpy(VALUES))
    graph.replay()
    np.testing.assert_allclose(y.cpu().numpy(), 6 * VALUES + 1, atol=1e-4)
    assert all((array.to_host() == 7).all() for array in newcomers)
    del graph, newcomers
    for _ in range(500):
        cudrv.context().synchronize()
        if not allocator.stats().live:
            break
        time.sleep(0.01)
    assert allocator.stats().live == 0


def test_calls_with_no_tensor_join_the_first_pytorch_graph_of_a_process(torch):
    script = f"""
import cudrv, torch

increment, counter = cudrv.compile_file({str(KERNELS / "common.cu")!r}).kernel("increment"), cudrv.zeros(1, "i4")
torch.zeros(1, device="cuda")
increment(counter, threads=1)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=torch.cuda.Stream()):
    increment(counter, threads=1)
for _ in range(3):
    graph.replay()
print(counter.to_host()[0])
"""
    assert python("-c", script).stdout == "4\n"


def test_pytorchs_capture_survives_collection_and_another_threads_work(torch, raw, request):
    if "jax" in sys.modules:
        # Beside JAX, a native thread queries its streams every 5 s, which ends any capture in global mode.
        assert "1 passed" in python("-m", "pytest", "-q", f"{__file__}::{request.node.name}").stdout
        return
    kernel, graph, x = cudrv.compile("__global__ void k() {}").kernel("k"), torch.cuda.CUDAGraph(), torch.ones(1).cuda()
    kernel(threads=1)
    garbage = [cudrv.zeros(N, "f4"), kernel, cudrv.fft.plan(48, "c8")]
    # Taking this one back needs a barrier across the context.
    garbage.append(cudrv.zeros(N, "f4").__dlpack__(stream=raw.stream()))
    planner = threading.Thread(target=cudrv.fft.plan, args=(1009, "c8"))
    cudrv.fft.rfft(VALUES)

    def is_intact():
        status = guests.call("cuStreamIsCapturing", torch.cuda.graph.default_capture_stream.cuda_stream)
        return status.name == "CU_STREAM_CAPTURE_STATUS_ACTIVE"

    def busy(_):
        spectrum = cudrv.run(lambda held: cudrv.fft.rfft(VALUES).to_host())
        assert is_intact()
        for step in (cudrv.fft.clear_cache, cudrv.context().allocator.trim, cudrv.context().synchronize):
            step()
            assert is_intact(), step
        return spectrum

    with torch.cuda.graph(graph):
        garbage.append(garbage)
        del garbage, kernel
        gc.collect()
        assert is_intact()
        (spectrum,) = in_threads(1, busy)
        planner.start()
        planner.join(0.5)
        assert is_intact()
        x += 1
    planner.join()
    graph.replay()
    assert x.item() == 2
    np.testing.assert_allclose(spectrum, SPECTRUM, atol=1e-4)


@pytest.mark.parametrize("non_blocking", [False, True])
def test_calls_inside_a_cupy_capture_are_replayed(cupy, common, non_blocking):
    x, y = cudrv.to_device(VALUES), cupy.zeros(N, "f4")
    offset = cudrv.full(N, 1, "f4")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        for source in (x, offset):
            common.kernel("axpy")(1.0, source, y, N, threads=N)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        np.testing.assert_allclose(y.get(), 2 * VALUES + 2, atol=1e-5)


def test_tensors_and_pytorchs_kernels_can_be_in_a_cudrv_graph(torch, common):
    x, y = torch.ones(N, device="cuda"), torch.zeros(N, device="cuda")
    y.mul_(2)
    with cudrv.capture() as graph, torch.cuda.stream(torch.cuda.ExternalStream(cudrv.current_stream().handle)):
        common.kernel("axpy")(1.0, x, y, N, threads=N)
        y.mul_(2)
    del x
    churn = torch.full((N,), 7.0, device="cuda")
    graph.launch(cudrv.Stream())
    graph.launch()
    assert (y.tolist(), churn.tolist()) == ([6] * N, [7] * N)


@pytest.mark.alone
def test_torch_source_shares_pytorchs_cache(torch, allocator):
    torch.cuda.empty_cache()
    before = torch.cuda.memory_allocated()
    allocator.set_source(cudrv.TorchSource())
    try:
        ours, tensor = cudrv.Stream(), torch.ones(1 << 22, device="cuda")
        total = tensor.sum()
        torch.cuda._sleep(4 * 10**8)
        total, ptr, reserved = tensor.sum(), tensor.data_ptr(), torch.cuda.memory_reserved()
        del tensor
        array = cudrv.zeros(1 << 22, "f4", stream=ours)
        assert (array.ptr, torch.cuda.memory_reserved(), total.item()) == (ptr, reserved, 1 << 22)
        with pytest.raises(cudrv.OutOfMemoryError, match="could not give"):
            cudrv.empty(cudrv.context().device.total_memory - (1 << 22), "u1")
        del array, total
        allocator.trim()
        assert torch.cuda.memory_allocated() == before
    finally:
        allocator.set_source(None)


@pytest.mark.alone
def test_their_caches_give_way_when_the_device_is_full(torch, cupy, allocator):
    size = torch.cuda.mem_get_info()[0] * 3 // 5
    for hoard in (lambda: torch.empty(size, dtype=torch.uint8, device="cuda"), lambda: cupy.empty(size, "u1")):
        hoard()
        assert torch.cuda.mem_get_info()[0] < size
        assert cudrv.full(size, 7, "u1")[-1].to_host() == 7
        allocator.trim()


def test_exit_with_exports_in_their_hands_is_silent(torch, cupy):
    script = f"""
import cudrv, cupy, torch

spin, arrays = cudrv.compile_file({str(KERNELS / "common.cu")!r}).kernel("spin"), [cudrv.zeros(9, "f4") for _ in "abc"]
with torch.cuda.stream(torch.cuda.Stream()):
    kept = [torch.from_dlpack(arrays[0]), cupy.from_dlpack(arrays[1]), arrays[2].__dlpack__()]
    kept += [cudrv.asarray(torch.ones(3, device="cuda")), cudrv.asarray(cupy.ones(3)), kept]
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    spin(100, threads=1)
graph.replay()
"""
    assert python("-c", script).stderr == ""
