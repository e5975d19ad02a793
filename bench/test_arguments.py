"""Host time of launches whose arguments are structs."""

import ctypes
import struct
from pathlib import Path

import pytest

import cudrv
from cudrv.bindings import driver

HERE = Path(__file__).parent
N = 256


def c_burst(floor, kernel, *arguments):
    buffers = [ctypes.create_string_buffer(argument) for argument in arguments]
    pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
    raw = driver.function_address("cuLaunchKernel"), kernel.handle, cudrv.current_stream().handle

    def burst(calls, buffers=buffers):
        assert floor.launch_packed(*raw, pointers, N, calls) == 0

    return burst


@pytest.mark.parametrize("form", ["dict", "tuple"])
def test_struct(race, floor, form):
    axpy, launched = cudrv.compile_file(HERE / "struct.cu").kernel("axpy"), []
    x, y, sink = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    fields = {"x": x, "y": y, "a": 1.0, "b": 1.0, "n": N, "step": 1}
    given = fields if form == "dict" else tuple(fields.values())

    def ours(calls):
        for _ in range(calls):
            axpy(given, threads=N)
        launched.append(calls)

    contenders = {"cudrv": ours, "C loop": c_burst(floor, axpy, struct.pack("QQffii", x.ptr, sink.ptr, 1, 1, N, 1))}
    title = f"launch with a struct of six fields, two of them arrays, as a {form}"
    race(title, contenders, {"C loop": 1.25}, rounds=501, limit="C loop")
    assert (y.to_host() == 2 * sum(launched)).all()


def test_mdspans(race, floor):
    add, launched = cudrv.compile_file(HERE / "views.cu").kernel("add"), []
    x, y, sink = cudrv.full((16, 32), 1, "f4")[:, ::2], cudrv.zeros((16, 16), "f4").T, cudrv.zeros(N, "f4")

    def ours(calls):
        for _ in range(calls):
            add(x, y, grid=1, block=N)
        launched.append(calls)

    packed = struct.pack("Q4i", x.ptr, 16, 16, 32, 2), struct.pack("Q4i", sink.ptr, 16, 16, 1, 16)
    contenders = {"cudrv": ours, "C loop": c_burst(floor, add, *packed)}
    race("launch with two strided mdspans", contenders, {"C loop": 1.20}, rounds=501, limit="C loop")
    assert (y.to_host() == sum(launched)).all()
