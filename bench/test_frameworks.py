"""Kernels inside PyTorch, and graphs that are given new arrays."""

import gc
from pathlib import Path

import pytest

import cudrv
from cudrv.bindings import driver
from tensor_peers import triton_burst

SOURCE = Path(__file__).with_name("axpy.cu").read_text()
N = 256


@pytest.fixture
def torch(peers):
    return peers.get("torch") or pytest.skip("PyTorch is not installed")


@pytest.fixture
def axpy():
    return cudrv.compile(SOURCE).kernel("axpy")


def launches(launch, x, y):
    def burst(calls):
        for _ in range(calls):
            launch(2.0, x, y, N, threads=N)

    return burst


def test_operator(race, torch, floor, axpy):
    from cudrv.adapters.torch import op

    x, y, sink = torch.ones(N, device="cuda"), torch.zeros(N, device="cuda"), torch.zeros(N, device="cuda")
    raw = driver.function_address("cuLaunchKernel"), axpy.handle, 0, x.data_ptr(), sink.data_ptr(), N
    overload = op(axpy).operator.default
    template = op(
        cudrv.compile("template <class T> " + SOURCE.replace('extern "C" ', "").replace("float", "T")).kernel("axpy")
    )

    @torch.library.custom_op("bench::axpy", mutates_args=["y"])
    def custom(a: float, x: torch.Tensor, y: torch.Tensor, n: int, threads: int) -> None:
        axpy(a, x, y, n, threads=threads)

    def as_compiled(calls):
        for _ in range(calls):
            overload(2.0, x, sink, N, N)

    contenders = {
        "cudrv": launches(op(axpy), x, y),
        "cudrv, as compiled code calls it": as_compiled,
        "cudrv, a template": launches(template, x, sink),
        "C loop": lambda calls: floor.launch_axpy(*raw, calls),
        "torch's custom_op round a launch": launches(custom, x, sink),
        "Triton": triton_burst(x, sink, N),
    }
    race("launch as a PyTorch operator", contenders, {"C loop": 2.1}, limit="C loop")
    assert (y == 2 * 200 * 302).all()


def test_memory_of_a_pytorch_graph(report, torch):
    step = cudrv.compile(
        "__global__ void k(const float* x, float* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] = x[i] + 1; }"
    ).kernel("k")
    x = torch.zeros(1 << 24, device="cuda")

    def by_cudrv(x):
        step(x, y := torch.empty_like(x), grid=len(x) // 256, block=256)
        return y

    def reserved(add_one):
        add_one(x)
        gc.collect()
        torch.cuda.empty_cache()
        graph, before, y = torch.cuda.CUDAGraph(), torch.cuda.memory_reserved(), x
        with torch.cuda.graph(graph):
            for _ in range(50):
                y = add_one(y)
        graph.replay()
        taken = torch.cuda.memory_reserved() - before
        assert (y == 50).all()
        return taken

    def measure():
        # The first capture of a process also makes the state of the random numbers.
        _, theirs, ours = reserved(lambda x: x + 1), reserved(lambda x: x + 1), reserved(by_cudrv)
        return {"cudrv": f"{ours >> 20} MiB", "torch's own operators": f"{theirs >> 20} MiB"}, ours <= 1.1 * theirs

    report("memory of 50 chained launches of 64 MiB in a PyTorch graph", "at most 1.1x PyTorch's", measure)


def test_rfft_from_tensor_to_tensor(race, repeated, torch):
    from cudrv.adapters.torch import tensor

    x = torch.randn(8, 4096, device="cuda")
    actions = {
        "cudrv": lambda: tensor(cudrv.fft.rfft(x)),
        "cudrv, by torch.from_dlpack": lambda: torch.from_dlpack(cudrv.fft.rfft(x)),
        "torch.fft.rfft": lambda: torch.fft.rfft(x),
    }
    torch.testing.assert_close(actions["cudrv"](), torch.fft.rfft(x), atol=1e-3, rtol=0)
    contenders = {name: repeated(action) for name, action in actions.items()}
    race("rfft of 8 x 4096 from tensor to tensor, host time", contenders, {"torch.fft.rfft": 1.25})


def hundred(axpy, arrays):
    for step in range(100):
        axpy(1.0, arrays[0], arrays[1 + step % 9], N, threads=N)


def test_graph_with_new_arrays(race, axpy):
    sets, rounds = [[cudrv.full(N, 1, "f4") for _ in range(10)] for _ in range(3)], []
    with cudrv.capture(inputs=sets[0]) as graph:
        hundred(axpy, sets[0])

    def calls_of_graph(calls):
        for call in range(calls):
            graph(*sets[call % 2])
        rounds.append(calls // 2)

    contenders = {"cudrv": calls_of_graph, "100 launches": lambda calls: [hundred(axpy, sets[2]) for _ in range(calls)]}
    title = "graph of 100 kernels with new arrays for all, until done"
    race(title, contenders, {"100 launches": 1 / 3}, calls=20, rounds=101, wait=True)
    assert all((arrays[9].to_host() == 1 + 11 * sum(rounds)).all() for arrays in sets[:2])


def test_graph_with_the_same_arrays(race, repeated, axpy):
    arrays = [cudrv.full(N, 1, "f4") for _ in range(10)]
    with cudrv.capture(inputs=arrays) as graph:
        hundred(axpy, arrays)
    with cudrv.capture() as plain:
        hundred(axpy, arrays)
    contenders = {"cudrv": repeated(lambda: graph(*arrays)), "graph with no inputs": repeated(lambda: plain.launch())}
    title = "graph of 100 kernels with unchanged inputs, until done"
    race(
        title, contenders, {"graph with no inputs": 1.05}, calls=20, rounds=101, wait=True, limit="graph with no inputs"
    )
