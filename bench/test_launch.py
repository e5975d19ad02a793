"""Host time of a launch with four arguments."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

import cudrv
from cudrv.bindings import driver
from tensor_peers import triton_burst, tvm_burst

SOURCE = Path(__file__).with_name("axpy.cu").read_text()
N = 256


def cupy_contender(cupy):
    kernel, x, y = cupy.RawKernel(SOURCE, "axpy"), cupy.ones(N, "f4"), cupy.zeros(N, "f4")
    grid, block, arguments = (1,), (N,), (np.float32(2), x, y, np.int32(N))

    def burst(calls):
        for _ in range(calls):
            kernel(grid, block, arguments)

    return burst


def core_contender(core, x, y):
    device = core.Device()
    device.set_current()
    kernel = (
        core.Program(SOURCE, "c++", core.ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("axpy")
    )
    launch, stream, config = core.launch, device.default_stream, core.LaunchConfig(grid=1, block=N)
    a, n, x_ptr, y_ptr = np.float32(2), np.int32(N), x.ptr, y.ptr

    def burst(calls):
        for _ in range(calls):
            launch(stream, config, kernel, a, x_ptr, y_ptr, n)

    return burst


def test_launch(race, peers, floor):
    axpy = cudrv.compile(SOURCE).kernel("axpy")
    x, y, sink = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    raw = (driver.function_address("cuLaunchKernel"), axpy.handle, cudrv.current_stream().handle, x.ptr, sink.ptr, N)
    launched = []

    def by_threads(calls):
        for _ in range(calls):
            axpy(2.0, x, y, N, threads=N)
        launched.append(calls)

    def by_grid(calls):
        for _ in range(calls):
            axpy(2.0, x, y, N, grid=1, block=N)
        launched.append(calls)

    def with_no_context(calls):
        driver.call("cuCtxSetCurrent", 0)
        by_threads(calls)
        driver.call("cuCtxSetCurrent", x.context.handle)

    def in_c(calls):
        assert floor.launch_axpy(*raw, calls) == 0

    contenders = {
        "cudrv": by_threads,
        "cudrv, grid= and block=": by_grid,
        "cudrv, thread has no CUDA context": with_no_context,
        "C loop": in_c,
        "C loop again": in_c,
    }
    if torch := peers.get("torch"):
        # As in a program that uses both.
        torch.cuda.init()
    if "cuda.core" in peers:
        contenders["cuda.core"] = core_contender(peers["cuda.core"], x, sink)
    if "cupy" in peers:
        contenders["CuPy RawKernel"] = cupy_contender(peers["cupy"])
    targets = {"C loop": 1.12, "cuda.core": 1.0, "CuPy RawKernel": 1 / 1.5}
    race("launch with 4 arguments", contenders, targets, rounds=1001, limit="C loop")
    assert (y.to_host() == 2 * sum(launched)).all()


def axpy_burst(axpy, x, y, launched):
    def burst(calls):
        for _ in range(calls):
            axpy(2.0, x, y, N, threads=N)
        launched.append(calls)

    return burst


def c_burst(floor, axpy, stream):
    x, y = cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    launch, function = driver.function_address("cuLaunchKernel"), axpy.handle

    def burst(calls):
        assert floor.launch_axpy(launch, function, stream, x.ptr, y.ptr, N, calls) == 0

    return burst


@pytest.mark.parametrize("stream", ["default", "side"])
def test_launch_with_tensors(race, peers, floor, stream):
    torch = peers.get("torch") or pytest.skip("PyTorch is not installed")
    axpy, launched = cudrv.compile(SOURCE).kernel("axpy"), []
    with torch.cuda.stream(torch.cuda.Stream() if stream == "side" else None):
        x, y, sink = torch.ones(N, device="cuda"), torch.zeros(N, device="cuda"), torch.zeros(N, device="cuda")

        def in_pytorch(calls):
            for _ in range(calls):
                sink.add_(x, alpha=2.0)

        contenders = {
            "cudrv": axpy_burst(axpy, x, y, launched),
            "C loop": c_burst(floor, axpy, torch.cuda.current_stream().cuda_stream),
            "PyTorch's own add_": in_pytorch,
        }
        if cupy := peers.get("cupy"):
            kernel, theirs = cupy.RawKernel(SOURCE, "axpy"), cupy.cuda.Stream.from_external(torch.cuda.current_stream())
            a, n = np.float32(2), np.int32(N)

            def by_dlpack(calls):
                with theirs:
                    for _ in range(calls):
                        kernel((1,), (N,), (a, cupy.from_dlpack(x), cupy.from_dlpack(sink), n))

            contenders["CuPy by DLPack"] = by_dlpack
        for name, package, burst in (("tvm-ffi", "tvm_ffi", tvm_burst), ("Triton", "triton", triton_burst)):
            if importlib.util.find_spec(package):
                contenders[name] = burst(x, sink, N)
        targets = {"C loop": 1.25, "tvm-ffi": 1.0, "Triton": 1.0}
        race(f"launch with two PyTorch tensors, on its {stream} stream", contenders, targets, limit="C loop")
        assert (y == 2 * sum(launched)).all()


def test_launch_with_cupy_arrays(race, peers):
    cupy = peers.get("cupy") or pytest.skip("CuPy is not installed")
    axpy, x, y, launched = cudrv.compile(SOURCE).kernel("axpy"), cupy.ones(N, "f4"), cupy.zeros(N, "f4"), []
    contenders = {"cudrv": axpy_burst(axpy, x, y, launched), "CuPy RawKernel": cupy_contender(cupy)}
    race("launch with two CuPy arrays", contenders, {"CuPy RawKernel": 1.0}, rounds=1001)
    assert (y == 2 * sum(launched)).all()


@pytest.mark.parametrize("wait", [False, True])
def test_graph(race, floor, wait):
    axpy, arrays = cudrv.compile(SOURCE).kernel("axpy"), [cudrv.full(N, 1, "f4") for _ in range(10)]

    def launches():
        for step in range(100):
            axpy(1.0, arrays[0], arrays[1 + step % 9], N, threads=N)

    with cudrv.capture() as graph:
        launches()
    raw, replayed = (driver.function_address("cuGraphLaunch"), graph.handle, cudrv.current_stream().handle), []

    def replays(calls):
        for _ in range(calls):
            graph.launch()
        replayed.append(calls)

    def in_c(calls):
        assert floor.launch_graph(*raw, calls) == 0
        replayed.append(calls)

    title = f"replay of 100 kernels over 10 arrays, {'until done' if wait else 'host time'}"
    contenders = {"cudrv": replays, "C loop": in_c, "C loop again": in_c}
    race(title, contenders, {"C loop": 1.05}, calls=20, wait=wait, limit="C loop")
    assert (arrays[9].to_host() == 1 + 11 * sum(replayed)).all()


@pytest.mark.parametrize("arrays", ["cudrv's arrays", "PyTorch tensors"])
def test_deduced_launch(race, peers, arrays):
    if arrays == "PyTorch tensors" and "torch" not in peers:
        pytest.skip("needs PyTorch")
    module = cudrv.compile("template <class T> " + SOURCE.replace('extern "C" ', "").replace("float", "T"))
    x, y = (cudrv.full(N, 1, "f4") if "cudrv" in arrays else peers["torch"].ones(N, device="cuda") for _ in range(2))

    def launches(axpy):
        def burst(calls):
            for _ in range(calls):
                axpy(2.0, x, y, N, threads=N)

        return burst

    contenders = {"cudrv": launches(module.kernel("axpy")), "named instance": launches(module.kernel("axpy<float>"))}
    title = f"launch that deduces its template's type from {arrays}"
    race(title, contenders, {"named instance": 1.10}, rounds=1001, limit="named instance")
