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
