"""The programs of docs/examples."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import cudrv
from support import SLOW_MS, in_threads, noise

EXAMPLES = Path(__file__).parent.parent / "docs" / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_overlap_save_serves_many_threads(capsys):
    example = run("overlap_save.py")
    assert capsys.readouterr().out == f"{list(range(16))}\n"
    taps, lengths = noise(13, "f4"), [1, 51, 52, 53, 400, 700, 1000, 1001, 2, 104, 105, 333]
    smooth = example["Filter"](taps)
    signals = [noise(length, "f4", seed) for seed, length in enumerate(lengths)]
    for signal, found in zip(signals, in_threads(len(signals), lambda index: smooth(signals[index])), strict=True):
        np.testing.assert_allclose(found, np.convolve(signal.astype("f8"), taps)[: len(signal)], atol=1e-4)
    assert smooth([]).shape == (0,)


def test_snake_kernels_match_the_formula():
    module = cudrv.compile_file(EXAMPLES / "snake.cu", instances=["snake<float>", "snake_backward<float>"])
    x, y, gradient = noise(9, "f4"), cudrv.empty(9, "f4"), cudrv.empty(9, "f4")
    module.kernel("snake<float>")(cudrv.to_device(x), y, 9, threads=9)
    module.kernel("snake_backward<float>")(cudrv.to_device(x), cudrv.full(9, 2, "f4"), gradient, 9, threads=9)
    np.testing.assert_allclose(y.to_host(), x + np.sin(x) ** 2, atol=1e-6)
    np.testing.assert_allclose(gradient.to_host(), 2 + 4 * np.sin(x) * np.cos(x), atol=1e-5)


@pytest.mark.hardware("PyTorch does not run on the simulator")
def test_autograd_function_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    snake = run("autograd.py")["Snake"].apply
    x = torch.randn(5, 7, device="cuda", dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(snake, x)
    with torch.cuda.stream(torch.cuda.Stream()):
        y = torch.randn(5, 7, device="cuda", requires_grad=True)
        torch.cuda._sleep(10**8)
        (found,) = torch.autograd.grad(snake(y.T * 2).sum(), y)
        (expected,) = torch.autograd.grad((y * 2 + (y * 2).sin() ** 2).sum(), y)
        torch.testing.assert_close(found, expected)


@pytest.mark.hardware("cuBLAS does not run on the simulator")
def test_cublas_is_in_order_with_cudrvs_work_and_can_be_captured(common):
    pathfinder = pytest.importorskip("cuda.pathfinder")
    try:
        pathfinder.load_nvidia_dynamic_lib("cublas")
    except RuntimeError:
        pytest.skip("cuBLAS is not installed")
    blas = run("cublas.py")["Blas"]()
    left, right = noise((5, 7), "f4"), noise((7, 3), "f4", 1)
    a, b, source = cudrv.zeros((5, 7), "f4"), cudrv.to_device(right), cudrv.to_device(left)
    blas.matmul(a, b)
    common.kernel("slow_copy")(source, a, a.size, SLOW_MS, threads=a.size)
    with cudrv.Stream():
        product = blas.matmul(a, b)
    np.testing.assert_allclose(product.to_host(), left.astype("f8") @ right, atol=1e-4)
    with cudrv.capture() as graph:
        product = blas.matmul(a, b)
    cudrv.memcpy(a, 2 * left)
    graph.launch()
    np.testing.assert_allclose(product.to_host(), 2 * left.astype("f8") @ right, atol=1e-4)
