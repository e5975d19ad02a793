"""What PyTorch and CuPy can do to memory that they share with cudrv, and to its captures."""

import gc

import numpy as np
import pytest

import cudrv
import guests
from support import SLOW_MS, interruptions, python

pytestmark = pytest.mark.hardware("PyTorch and CuPy do not run on the simulator")

N = 128


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.cuda.init()
    yield torch
    gc.collect()
    cudrv.context().synchronize()


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def axpy(common):
    return lambda a, x, y, **options: common.kernel("axpy")(a, x, y, N, threads=N, **options)


def test_resized_tensor_is_noticed_and_its_old_memory_left_alone(torch, axpy):
    tensor, ones = torch.zeros(N, device="cuda"), cudrv.full(N, 1, "f4")
    array = cudrv.asarray(tensor)
    with cudrv.capture() as graph:
        axpy(5.0, ones, tensor)
    tensor.resize_(1 << 20)
    unrelated = torch.zeros(N, device="cuda")
    for use in (lambda: array.fill(5), graph.launch):
        with pytest.raises(ValueError, match="has been resized"):
            use()
    assert not unrelated.any()


@pytest.mark.parametrize("replace", [lambda t, new: t.set_(new), lambda t, new: setattr(t, "data", new)])
def test_storage_is_held_when_its_tensor_takes_another(torch, replace):
    tensor = torch.zeros(N, device="cuda")
    array = cudrv.asarray(tensor)
    replace(tensor, torch.zeros(N, device="cuda"))
    unrelated = [torch.zeros(N, device="cuda") for _ in range(50)]
    array.fill(5)
    assert not torch.stack([tensor, *unrelated]).any()


@pytest.mark.parametrize("nbytes", [0, 4 * N + 8])
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_view_of_a_storage_that_has_shrunk_is_refused(torch, axpy, nbytes, device):
    view, out = torch.ones(2 * N, device=device)[N:], cudrv.zeros(N, "f4")
    axpy(1.0, torch.ones(N, device="cuda"), out)
    view.untyped_storage().resize_(nbytes)
    for use in (lambda: axpy(1.0, view, out), lambda: cudrv.memcpy(out, view), lambda: cudrv.memcpy(view, out)):
        with pytest.raises(TypeError):
            use()
    assert out.to_host().tolist() == [1] * N


@pytest.mark.parametrize("how", ["launch", "another stream", "asarray", "memcpy", "host memcpy", "fft"])
def test_autograd_notices_a_write(torch, axpy, how):
    device, hundreds = "cpu" if how == "host memcpy" else "cuda", cudrv.full(N, 100, "f4")
    w, x = torch.ones(N, device=device, requires_grad=True), torch.full((N,), 3.0, device=device)
    loss = (w * x).sum()
    cudrv.memcpy(cudrv.empty(N, "f4"), x)
    if device == "cuda":
        axpy(0.0, x, hundreds)
    loss.backward(retain_graph=True)
    {
        "launch": lambda: axpy(1.0, hundreds, x),
        "another stream": lambda: axpy(1.0, hundreds, x, stream=cudrv.Stream()),
        "asarray": lambda: cudrv.asarray(x)[::2].fill(100),
        "fft": lambda: cudrv.fft.irfft(cudrv.fft.rfft(hundreds), out=x),
    }.get(how, lambda: cudrv.memcpy(x, hundreds))()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_tensors_have_no_version_and_can_be_written(torch, axpy):
    with torch.inference_mode():
        x = torch.zeros(N, device="cuda")
        axpy(2.0, torch.ones(N, device="cuda"), x)
        cudrv.asarray(x)[:1].fill(3)
    assert x[:2].tolist() == [3, 2]


def test_consumers_cannot_change_a_constant_or_a_mirror(torch, cupy):
    ones = np.ones(N, "f4")
    mirror = cudrv.Mirrored(ones)
    for get in (lambda: cudrv.context().constant(ones), mirror.device):
        for take in (torch.from_dlpack, cupy.from_dlpack, cupy.asarray):
            given = get()
            theirs = take(given)
            theirs *= 3
            assert (theirs.tolist(), get().to_host().tolist()) == ([3] * N, [1] * N)


def test_negative_stride_does_not_end_the_process():
    pytest.importorskip("torch")
    script = """
import torch, cudrv
for take in (torch.from_dlpack, lambda x: torch.as_tensor(x, device="cuda")):
    try:
        take(cudrv.zeros(8, "f4")[::-1])
    except Exception:
        print("refused")
"""
    assert python("-c", script).stdout.split() == ["refused"] * 2


def test_cupy_view_whose_stride_is_not_whole_elements(cupy):
    words = cupy.arange(12, dtype="f4")
    view = cupy.ndarray(4, "c8", words.data, (12,))
    assert cudrv.asarray(view).to_host().tolist() == [1j, 3 + 4j, 6 + 7j, 9 + 10j]
    with pytest.raises(cudrv.ArgumentError, match="strided"):
        cudrv.compile("__global__ void k(float2* x) {}").kernel("k")(view, threads=1)


@pytest.mark.alone
def test_loop_over_imports_of_a_quarter_of_the_card(cupy, common):
    stream, nbytes = cudrv.Stream(), cudrv.context().device.total_memory // 4
    for _ in range(8):
        array = cudrv.asarray(cupy.empty(nbytes, "u1"))
        common.kernel("spin")(SLOW_MS, threads=1, stream=stream)
        array.fill(1, stream=stream)
    assert array[-1].to_host() == 1
    del array
    cudrv.context().synchronize()
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.mark.parametrize("when", ["throughout", "at the export and the read", "only after the export"])
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_interface_export_is_ordered_with_the_consumers_stream(torch, cupy, common, name, when):
    x, fives, side = cudrv.zeros(N, "f4"), cudrv.full(N, 5, "f4"), cupy.cuda.Stream(non_blocking=True)
    take, read = cupy.asarray, lambda theirs: theirs.get().tolist()
    if name == "torch":
        side = torch.cuda.stream(torch.cuda.Stream())
        take, read = lambda x: torch.as_tensor(x, device="cuda"), torch.Tensor.tolist

    def write():
        common.kernel("slow_copy")(fives, x, N, SLOW_MS, threads=N, stream=cudrv.Stream())

    theirs = take(x) if when == "only after the export" else None
    with side:
        theirs = take(x) if theirs is None else theirs
        if when != "at the export and the read":
            write()
    if when == "at the export and the read":
        write()
    with side:
        assert read(theirs) == [5] * N


def test_launch_on_an_exported_tensor_and_on_a_pointer_to_a_tensor(torch, common):
    x, fives, tensor = cudrv.zeros(N, "f4"), cudrv.full(N, 5, "f4"), torch.zeros(N, device="cuda")
    exported = torch.from_dlpack(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        common.kernel("slow_copy")(fives, exported, N, SLOW_MS, threads=N)
    assert x.to_host(stream=cudrv.Stream()).tolist() == [5] * N
    with torch.cuda.stream(torch.cuda.Stream()):
        common.kernel("slow_copy")(fives, tensor, N, SLOW_MS, threads=N)
        view = cudrv.from_pointer(tensor.data_ptr(), N, "f4")
    assert view.to_host(stream=cudrv.Stream()).tolist() == [5] * N


def test_host_waits_for_a_launch_on_a_pinned_tensor(torch, common):
    pinned = torch.zeros(N).pin_memory()
    common.kernel("slow_copy")(cudrv.full(N, 5, "f4"), pinned, N, SLOW_MS, threads=N, stream=cudrv.Stream())
    assert pinned.tolist() == [5] * N


@pytest.mark.parametrize("take", ["from_numpy", "as_tensor", "asarray", "tensor"])
@pytest.mark.parametrize("shape", [(N,), (2, N // 2)])
def test_pytorch_takes_a_busy_pinned_array_as_it_would_an_idle_one_or_refuses_it(torch, common, take, shape):
    pinned, device = cudrv.pinned_empty(shape, "i4"), cudrv.full(shape, 5, "i4")
    pinned[:] = 0
    common.kernel("spin")(SLOW_MS, threads=1)
    cudrv.memcpy_async(pinned, device)
    try:
        tensor = getattr(torch, take)(pinned)
    except (TypeError, RuntimeError):
        # Which calls refuse it depends on PyTorch's version.
        tensor = getattr(torch, take)(pinned[...])
    assert (tensor.dtype, tensor.tolist()) == (torch.int32, np.full(shape, 5).tolist())
    assert np.shares_memory(tensor.numpy(), pinned) == (take != "tensor")
    cudrv.memcpy_async(pinned, device)
    assert (torch.full(shape, 5, dtype=torch.int32) == pinned).all()


@pytest.mark.parametrize("library", ["cupy", "pandas", "scipy.fft", "torch"])
def test_other_libraries_convert_a_pinned_array_after_its_work(common, library):
    module, values = pytest.importorskip(library), np.arange(N, dtype="f4")
    name = {"pandas": "Series", "scipy.fft": "dct", "torch": "from_dlpack"}.get(library, "asarray")
    expected, pinned, device = (
        getattr(module, name)(values).tolist(),
        cudrv.pinned_empty(N, "f4"),
        cudrv.to_device(values),
    )
    pinned[:] = -1
    common.kernel("spin")(SLOW_MS, threads=1, stream=(stream := cudrv.Stream()))
    cudrv.memcpy_async(pinned, device, stream=stream)
    assert getattr(module, name)(pinned).tolist() == expected


def test_jax_refuses_a_busy_pinned_array_and_takes_its_slice():
    jnp, pinned = pytest.importorskip("jax.numpy"), cudrv.pinned_empty(N, "i4")
    cudrv.memcpy_async(pinned, cudrv.full(N, 5, "i4"))
    with pytest.raises(TypeError, match="PinnedArray"):
        jnp.asarray(pinned)
    assert jnp.asarray(pinned[...]).tolist() == [5] * N


def test_cupy_array_is_used_in_the_context_that_cupy_leaves_current():
    pytest.importorskip("cupy")
    script = f"""
import sys; sys.path.insert(0, {guests.__file__.rpartition("/")[0]!r})
import cudrv, cupy, guests, support
from cuda.bindings import driver
with guests.own_context():
    slow_copy = cudrv.compile_file(support.KERNELS / "common.cu").kernel("slow_copy")
    x, y = cupy.full(8, 5, "f4"), cupy.zeros(8, "f4")
    slow_copy(x, y, 8, 200, threads=8)
    print(y.get()[0], cudrv.asarray(y).context.handle == int(driver.cuCtxGetCurrent()[1]), flush=True)
    __import__("os")._exit(0)
"""
    assert python("-c", script).stdout.split() == ["5.0", "True"]


def test_pytorchs_operations_inside_a_capture_are_refused_and_its_views_are_not(torch, axpy):
    x, stream = torch.ones(N, device="cuda"), torch.cuda.current_stream()
    with cudrv.capture() as graph:
        y = torch.empty(2 * N, device="cuda")[N:].view(1, N).detach()
        cudrv.asarray(y).fill(0)
        axpy(2.0, x, y)
        for operation in (lambda: y.mul_(2), y.sum, lambda: torch.zeros(1, device="cuda"), y.cpu):
            with pytest.raises(cudrv.CaptureError, match="cannot record PyTorch's"):
                operation()
        with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(cudrv.CaptureError):
            y.mul_(2)
        assert torch.ones(2).sum() == 2
        result = torch.from_dlpack(cudrv.asarray(y).copy())
    assert torch.cuda.current_stream() == stream
    x.mul_(3)
    graph.launch()
    assert result.tolist() == [[6] * N]


def test_work_on_a_librarys_stream_inside_a_capture_fails_it_and_does_not_run(torch, cupy, common):
    ours, theirs = cudrv.zeros(1, "i4"), cupy.zeros(1, "i4")
    theirs += 0
    for name, work in {
        "CuPy": lambda: theirs.__iadd__(1),
        "PyTorch": lambda: guests.launch(common.kernel("increment"), torch.cuda.current_stream().cuda_stream, ours),
    }.items():
        with pytest.raises(cudrv.CaptureError, match=f"queued on {name}'s current stream"), cudrv.capture():
            work()
    with cudrv.capture() as graph:
        common.kernel("increment")(theirs, threads=1)
        exported = cupy.from_dlpack(ours), cupy.asarray(ours)
    graph.launch()
    assert (theirs.item(), exported[0].item(), cupy.cuda.get_current_stream().ptr) == (1, 0, 0)


def test_ctrl_c_in_a_capture_leaves_the_libraries_as_they_were(torch, cupy):
    def capture():
        with cudrv.capture():
            pass

    capture()
    for _ in interruptions(capture):
        assert (torch.cuda.current_stream().cuda_stream, cupy.cuda.get_current_stream().ptr) == (0, 0)
        assert torch._C._len_torch_dispatch_stack() == 0


def test_named_stream_is_refused_inside_pytorchs_capture(torch, axpy):
    x, y, other, graph = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4"), cudrv.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        axpy(1.0, x, y)
        with pytest.raises(cudrv.CaptureError, match="PyTorch is capturing"):
            axpy(1.0, x, y, stream=other)
    graph.replay()
    assert y.to_host().tolist() == [1] * N


def test_work_follows_a_replay_of_pytorchs_graph(torch, common):
    x, fives, graph = cudrv.zeros(N, "f4"), cudrv.full(N, 5, "f4"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        common.kernel("slow_copy")(fives, x, N, SLOW_MS, threads=N)
    graph.replay()
    assert x.to_host(stream=cudrv.Stream()).tolist() == [5] * N
