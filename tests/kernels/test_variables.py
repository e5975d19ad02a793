import gc

import numpy as np
import pytest

import cudrv
from support import KERNELS, SLOW_MS


@pytest.fixture
def module():
    return cudrv.compile_file(KERNELS / "variables.cu")


def test_variables_are_read_and_written(module):
    primes, found = module.variable("primes", "i4"), cudrv.empty(4, "i4")
    assert primes.to_host().tolist() == [2, 3, 5, 7]
    cudrv.memcpy(primes[2:], np.array([11, 13], "i4"))
    for _ in range(3):
        module.kernel("look_up")(found, grid=1, block=4)
    assert found.to_host().tolist() == [2, 3, 11, 13]
    assert module.variable("counters::launches", "u8").to_host().tolist() == [3]


@pytest.mark.parametrize("space", ["const __constant__", "constexpr __constant__", "__device__ const"])
def test_a_const_variable_is_read_only(space):
    module = cudrv.compile(
        f"{space} int c[2] = {{1, 2}}; __device__ const int* p;"
        "__global__ void k(int* o, int i) { *o = c[0] + c[i] + (p != 0); }"
    )
    for dtype in (None, "u1"):
        with pytest.raises(ValueError, match="read-only"):
            module.variable("c", dtype).fill(0)
    assert module.variable("c").to_host().tolist() == [1, 2]
    assert not module.variable("p").readonly


def test_variable_keeps_its_module_loaded():
    primes = cudrv.compile_file(KERNELS / "variables.cu").variable("primes", "i4")
    gc.collect()
    cudrv.context().synchronize()
    assert primes.to_host().tolist() == [2, 3, 5, 7]


def test_unknown_name_and_unfit_dtype_are_named(module):
    with pytest.raises(ValueError, match=r"no variable 'gian'; it has gain, primes, stored, counters::launches\."):
        module.variable("gian", "f4")
    with pytest.raises(ValueError, match="gain has 4 bytes, which is no whole number of float64"):
        module.variable("gain", "f8")


def test_each_device_has_its_own(module, second_device):
    module.variable("gain", "f4").fill(1)
    with second_device:
        assert module.variable("gain", "f4").to_host().tolist() == [0]


STORES = """#include "pause.cuh"
__device__ int values[4];
%s
__global__ void slow_store(int ms, int index) { pause(ms); %s }
__global__ void load(int* out, int index) { *out = values[index]; }
__global__ void slow_load(int* out, int ms) { pause(ms); *out = *(volatile int*)&values[ms & 1]; }
"""


@pytest.mark.parametrize(
    ("helper", "store"),
    [
        ("", "values[index] = 5;"),
        ("", "atomicAdd(&values[1], 5);"),
        ("__device__ __noinline__ void set(int* place) { *place = 5; }", "set(values + index);"),
        ("__device__ __noinline__ void set() { values[1] = 5; }", "set();"),
        ("__device__ int* place = &values[1];", "*place = 5;"),
        ("__device__ int* place; __global__ void aim() { place = values + 1; }", "*place = 5;"),
    ],
)
@pytest.mark.parametrize("loaded", [False, True], ids=["compiled", "loaded"])
def test_variables_are_ordered_from_the_first_launch(helper, store, loaded):
    module, out = cudrv.compile(STORES % (helper, store), include_dirs=[KERNELS]), cudrv.zeros(1, "i4")
    module = cudrv.load(module.image) if loaded else module
    slow_store, load = module.kernel("slow_store", "int, int"), module.kernel("load", "int*, int")
    assert slow_store.handle != load.handle
    if "aim" in helper:
        module.kernel("aim", "")(grid=1, block=1)
    slow_store(SLOW_MS, 1, grid=1, block=1, stream=cudrv.Stream())
    load(out, 1, threads=1, stream=cudrv.Stream())
    assert out.to_host()[0] == 5


@pytest.mark.parametrize("options", [[], ["-lineinfo"]])
def test_kernels_that_only_read_variables_run_side_by_side(options):
    module = cudrv.compile(STORES % ("", "values[index] = 5;"), include_dirs=[KERNELS], options=options)
    outs, busy = [cudrv.zeros(1, "i4") for _ in range(2)], cudrv.Stream()
    module.variable("values", "i4").fill(3)
    assert module.kernel("load").handle
    module.kernel("slow_load")(outs[0], SLOW_MS, threads=1, stream=busy)
    module.kernel("load")(outs[1], 1, threads=1)
    assert (outs[1].to_host()[0], busy.done()) == (3, False)
    busy.synchronize()
