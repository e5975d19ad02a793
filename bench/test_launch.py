"""Host time of a launch with four arguments, on the default stream."""

from pathlib import Path

import numpy as np

import cudrv
from cudrv._api import driver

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
    if "cuda.core" in peers:
        contenders["cuda.core, all prebuilt"] = core_contender(peers["cuda.core"], x, sink)
    if "cupy" in peers:
        contenders["CuPy RawKernel, all prebuilt"] = cupy_contender(peers["cupy"])
    targets = {"C loop": 1.10, "cuda.core, all prebuilt": 1.0, "CuPy RawKernel, all prebuilt": 1 / 1.5}
    race("launch with 4 arguments", contenders, targets, rounds=1001)
    assert (y.to_host() == 2 * sum(launched)).all()
