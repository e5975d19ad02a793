import gc
import pickle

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


def test_an_instance_of_a_const_variable_template_is_read_only():
    module = cudrv.compile(
        "template <class T> const __constant__ T c[2] = {1, 2}; __global__ void k(int* o, int i) { *o = c<int>[i]; }"
    )
    assert module.variable("_Z1cIiE", "i4").readonly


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


LINKED = """
struct Body { float mass; int id; };
%s int table[2] = {1, 2};
__device__ Body body = {1.5f, 7};
namespace lib { static __constant__ double gain = 2; }
__global__ void k(int* o, int i) { *o = table[0] + table[i] + body.id * lib::gain; }
"""


@pytest.mark.parametrize("space", ["const __constant__", "extern const __device__"])
@pytest.mark.parametrize("way", ["compiled", "bundled"])
def test_a_linked_sources_variables_have_their_types_and_constness(space, way, tmp_path):
    # The main source has other things of two of these names.
    module = cudrv.compile("using table = float; enum { body };", link=["__device__ int other;", LINKED % space])
    if way == "bundled":
        module.save(tmp_path / "linked.cudrv")
        module = cudrv.load(tmp_path / "linked.cudrv")
    with pytest.raises(ValueError, match="read-only"):
        module.variable("table", "i4").fill(0)
    with pytest.raises(cudrv.ArgumentError, match="float32"):
        module.variable("lib::gain", "f4")
    assert module.variable("body").to_host().tolist() == [(1.5, 7)]
    module.variable("lib::gain").fill(10)
    module.kernel("k")(out := cudrv.zeros(1, "i4"), 1, threads=1)
    assert out.to_host()[0] == 1 + 2 + 7 * 10


def test_a_private_const_variable_does_not_hide_another_sources_variable():
    reader = "__global__ void %s(float* o, int i) { *o = t[i]; }"
    module = cudrv.compile(
        "const __device__ int t[2] = {1, 2};" + reader % "own", link=["__device__ float t[3];" + reader % "k"]
    )
    module.variable("t").fill(0.5)
    module.kernel("k")(out := cudrv.zeros(1, "f4"), 2, threads=1)
    assert out.to_host()[0] == 0.5


PARTLY_FOLDED = """const __constant__ int table[2] = {5, 6}; __constant__ int scale = 1; __device__ int count;
    extern "C" __global__ void k(int* o, int i) { *o = scale * (table[0] + table[i]) + count++; }"""


def test_a_loaded_variable_is_written_only_if_said_not_to_be_const():
    module, out = cudrv.load(cudrv.compile(PARTLY_FOLDED, arch="compute_75").image), cudrv.zeros(1, "i4")
    table, k = module.variable("table", "i4"), module.kernel("k", "int*, int")
    for write in (
        lambda: table[1:].fill(0),
        lambda: cudrv.memcpy(table, np.zeros(2, "i4")),
        lambda: k(table, 0, threads=1),
    ):
        with pytest.raises((ValueError, cudrv.ArgumentError), match=r"read-only.* table .*const=False"):
            write()
    k(out, 1, threads=1)
    assert (table.to_host().tolist(), module.variable("count", "i4").to_host()[0]) == ([5, 6], 1)
    module.variable("scale", "i4", const=False).fill(10)
    module.variable("count", "i4", const=False).fill(3)
    k(out, 1, threads=1)
    assert out.to_host()[0] == 10 * (5 + 6) + 3
    assert module.variable("count", "i4").readonly


def test_a_variable_that_is_known_to_be_const_cannot_be_declared_otherwise():
    module = cudrv.compile(PARTLY_FOLDED)
    with pytest.raises(ValueError, match="table is const"):
        module.variable("table", const=False)
    assert (module.variable("scale").readonly, module.variable("scale", const=True).readonly) == (False, True)


@pytest.mark.parametrize(
    ("declaration", "after"),
    [
        ("struct P { int a, b; }; const __constant__ P v = {1, 2};", ""),
        ("struct P { int a, b; }; constexpr __device__ P v = {1, 2};", ""),
        ("union P { int a[2]; float b; }; const __device__ P v = {{1, 2}};", ""),
        ("#include <array>\nconst __device__ std::array<int, 2> v = {1, 2};", ""),
        ("const __device__ int v[2] = {1, 2}; __device__ int other[2];", "\n#define v other"),
    ],
)
def test_a_const_variable_of_any_type_is_read_only(declaration, after):
    module = cudrv.compile(declaration + "__global__ void k(int* o, int i) { *o = ((const int*)&v)[i]; }" + after)
    assert (module.variable("v").readonly, module.variable("v").view("i4").to_host().tolist()) == (True, [1, 2])


def test_a_static_const_of_a_function_is_read_only():
    module = cudrv.compile("__global__ void k(int* o, int i) { static const int t[2] = {5, 6}; *o = t[0] + t[i]; }")
    table = module.variable("_ZZ1kPiiE1t", "i4")
    assert (table.readonly, table.to_host().tolist()) == (True, [5, 6])


OWN_COPY = "static __constant__ int v = 1; __device__ int other();\n"
COPIES = (
    OWN_COPY + "__global__ void k(int* o) { *o = 10 * v + other(); }",
    [OWN_COPY + "__device__ int other() { return v; }"],
)


def test_a_static_variable_of_several_sources_is_the_first_ones():
    module = cudrv.compile(COPIES[0], link=COPIES[1])
    module.variable("v").fill(7)
    module.kernel("k")(out := cudrv.zeros(1, "i4"), threads=1)
    assert out.to_host()[0] == 71


COUNTER = "static __device__ int z; __global__ void %s(int* o) { *o = z += %d; }"


def test_a_copy_has_the_static_variable_of_each_linked_source():
    module, out = cudrv.compile(COUNTER % ("one", 1), link=[COUNTER % ("ten", 10)]), cudrv.zeros(2, "i4")
    for each in (lambda: module, lambda: pickle.loads(pickle.dumps(module))):
        used = each()
        used.kernel("one")(out[:1], threads=1)
        used.kernel("ten")(out[1:], threads=1)
    assert out.to_host().tolist() == [2, 20]


@pytest.mark.hardware("the simulator links nothing with -G")
def test_a_pickle_refuses_variables_that_the_driver_cannot_tell_apart():
    module = cudrv.compile(COUNTER % ("one", 1), link=[COUNTER % ("ten", 10)], options=["-G"])
    module.kernel("ten")(cudrv.zeros(1, "i4"), threads=1)
    with pytest.raises(pickle.PicklingError, match="static variable z"):
        pickle.dumps(module)


def test_variables_that_the_driver_cannot_tell_apart_are_refused():
    with pytest.raises(ValueError, match=r"several sources .* static variable v"):
        cudrv.compile(COPIES[0], link=COPIES[1], options=["-G"], arch="sm_90").variable("v")
