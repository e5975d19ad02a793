"""The types of loaded kernels, of variables, and of a callback's data."""

import ctypes
import struct

import numpy as np
import pytest

import cudrv
from cudrv import fft
from support import SLOW_MS

SOURCE = """
struct Step { float dt; int n; };
struct Quad { float a, b, c, d; };
enum Mode { off, on };
__global__ void put(float* out, float value) { *out = value; }
template <class T> __global__ void pick(const T* const* rows, int2 at, T* out) { *out = rows[at.x][at.y]; }
template __global__ void pick(const short* const*, int2, short*);
__global__ void unknown(Step step, Mode mode, Step* out) { *out = {step.dt, step.n + mode}; }
__constant__ float gains[2][2] = {{1, 2}, {3, 4}};
__device__ Step steps[2] = {{0.5f, 7}};
__device__ Quad quad = {1, 2, 3, 4};
"""


@pytest.fixture(scope="module")
def module():
    return cudrv.compile(SOURCE)


def refused(message):
    return pytest.raises(cudrv.ArgumentError, match=message)


def test_loaded_kernel_has_the_types_of_its_symbol(module):
    loaded, out = cudrv.load(module.image), cudrv.zeros(1, "f4")
    for value, kernel in ((7, loaded.kernel("put")), (ctypes.c_float(8), loaded.kernel("put", "void* out, float v"))):
        kernel(out, value, threads=1)
        assert (kernel.signature, out.to_host()[0]) == ("float*, float", getattr(value, "value", value))
    loaded.kernel("put", "float* out, float v")(v=9, out=out, threads=1)
    assert out.to_host()[0] == 9
    with refused("argument 1: expected a float32 array, got int32"):
        loaded.kernel("put")(cudrv.zeros(1, "i4"), 1, threads=1)
    for signature, message in (("float*, int", "parameter 2 is float, not int"), ("int*, float", r"1 is float\*, not")):
        with pytest.raises(ValueError, match=message):
            loaded.kernel("put", signature)


def test_loaded_instance_and_unknown_names(module):
    loaded, out, step = cudrv.load(module.image), cudrv.zeros(1, "i2"), cudrv.zeros(1, "f4,i4")
    loaded.kernel("pick<short>")([None, cudrv.to_device(np.arange(5, dtype="i2"))], (1, 3), out, threads=1)
    assert out.to_host()[0] == 3
    for kernel, mode in (
        (loaded.kernel("unknown"), np.int32(1)),
        (loaded.kernel("unknown", "struct S, int, void*"), 1),
    ):
        kernel(struct.pack("fi", 0.5, 7), mode, step, threads=1)
        assert step.to_host().tolist() == [(0.5, 8)]


def test_loaded_overloads():
    source = "__global__ void k(int* p) { *p = 1; }\n__global__ void k(float* p) { *p = 2; }"
    loaded, ints, floats = cudrv.load(cudrv.compile(source).image), cudrv.zeros(1, "i4"), cudrv.zeros(1, "f4")
    loaded.kernel("k", "int*")(ints, threads=1)
    loaded.kernel("k")(floats, threads=1)
    assert (ints.to_host()[0], floats.to_host()[0]) == (1, 2)


def test_variables(module):
    assert (
        module.variable("gains").to_host().tolist() == module.variable("quad", "f4").to_host().tolist() == [1, 2, 3, 4]
    )
    assert module.variable("steps").to_host()["n"].tolist() == [7, 0]
    assert module.variable("steps", "f4,i4").shape == (2,)
    assert module.variable("gains", "u1").shape == (16,)
    for name, dtype, message in [
        ("gains", "f8", "variable gains: expected a float32 array, got float64"),
        ("gains", "i4", "got int32"),
        ("steps", "i4,f4", "expected an array of Step {dt: float32 at 0"),
        ("steps", "f4", "got float32"),
    ]:
        with refused(message):
            module.variable(name, dtype)
    loaded = cudrv.load(module.image)
    assert loaded.variable("gains", "i4").shape == (4,)
    with pytest.raises(ValueError, match="give its dtype"):
        loaded.variable("gains")


CALLBACKS = """
struct Gain { const volatile float* value; };
__device__ float2 plain(void*, size_t, const float* gain, void*) { return {*gain, 0}; }
__device__ float2 inner(void*, size_t, const Gain* gain, void*) { return {*gain->value, 0}; }
"""


def first_bin(callback):
    return fft.plan(16, "c8", load=callback).execute(np.zeros(16, "c8")).to_host()[0]


def test_callbacks_data_is_checked():
    assert first_bin(fft.Callback(CALLBACKS, "plain", np.array([4], "f4"))) == 64
    with refused("the data of plain: expected a float32 array, got float64"):
        first_bin(fft.Callback(CALLBACKS, "plain", np.array([4.0])))


def test_addresses_in_a_callbacks_data_need_reads_or_writes(common):
    gain = cudrv.zeros(1, "f4")
    data = np.array([(gain.ptr,)], [("value", "u8")])
    with refused("in place of addresses"):
        first_bin(fft.Callback(CALLBACKS, "inner", data))
    plan, x = fft.plan(16, "c8", load=fft.Callback(CALLBACKS, "inner", data, reads=[gain])), cudrv.zeros(16, "c8")
    common.kernel("slow_copy")(cudrv.full(1, 4, "f4"), gain, 1, SLOW_MS, threads=1, stream=cudrv.Stream())
    assert plan.execute(x).to_host()[0] == 64


def test_read_only_view_of_cuda_core_is_refused(common):
    utils = pytest.importorskip("cuda.core.utils")
    x = cudrv.zeros(4, "f4")
    interface = {**x.__cuda_array_interface__, "data": (x.ptr, True), "stream": None}
    holder = type("Holder", (), {"__cuda_array_interface__": interface})()
    view = utils.StridedMemoryView.from_cuda_array_interface(holder, stream_ptr=-1)
    assert view.readonly
    with refused("read-only"):
        common.kernel("axpy")(1, x, view, 4, threads=4)
    common.kernel("axpy")(1, view, cudrv.zeros(4, "f4"), 4, threads=4)
