"""Launches that are certain to run past an array. Those that are refused never run, so a GPU can try them too."""

import ctypes
import pickle
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import cudrv
import guests
from cudrv.compiler.binaries import ptx
from cudrv.compiler.binaries.binary import from_state, to_state
from cudrv.kernels._bounds import bounds_of
from support import KERNELS, python_frames


@pytest.fixture(scope="module")
def module():
    return cudrv.compile_file(KERNELS / "overruns.cu")


def refusal(kernel, *args, **options):
    with pytest.raises(cudrv.ArgumentError) as caught:
        kernel(*args, **options)
    return str(caught.value)


def floats(count, value=1):
    return cudrv.full(count, value, "f4")


def test_overrun_is_refused_before_anything_runs(module):
    x, y = floats(256), floats(128)
    assert refusal(module.kernel("axpy"), 2.0, x, y, 256, threads=256, block=256) == (
        "axpy, argument y: with n=256, thread 255 writes element 255 (overruns.cu:5), but the array has 128"
    )
    assert (y.to_host() == 1).all()


def test_each_change_to_a_launch_that_has_passed_is_checked(module):
    axpy, x, y = module.kernel("axpy"), floats(100), floats(100)
    axpy(1.0, x, y, 200, grid=1, block=100)
    axpy(1.0, x, y, 100, grid=2, block=100)
    assert "thread 0 of block 1 writes element 100" in refusal(axpy, 1.0, x, y, 101, grid=2, block=100)
    assert "thread 100 writes element 100" in refusal(axpy, 1.0, x, y, 200, grid=1, block=101)
    assert "argument x: with n=100, thread 99 reads" in refusal(axpy, 1.0, floats(99), y, 100, grid=1, block=100)
    assert "only elements -5 to 94" in refusal(axpy, 1.0, x, y[5:5], 100, grid=2, block=100)
    assert (y.to_host() == 3).all()


def test_launches_that_pass_run_no_python_whatever_their_sizes(module):
    fill, smooth, x, y = module.kernel("fill"), module.kernel("smooth"), cudrv.zeros(99, "i1"), floats(99)
    inner, out = y[1:-1], floats(99)

    def launches():
        for n in range(90, 98):
            fill(x, n, grid=1, block=32)
            smooth(inner, out, n, grid=1, block=128)

    fill(x, 1, grid=1, block=32), smooth(inner, out, 1, grid=1, block=128)
    assert python_frames(launches) == []


@pytest.mark.parametrize("make", [cudrv.empty, cudrv.pinned_empty], ids=["device", "pinned"])
def test_a_slice_may_reach_the_array_that_it_was_cut_from(module, make):
    smooth, whole, y = module.kernel("smooth"), make(10, "f4"), floats(10)
    cudrv.memcpy(whole, np.arange(10, dtype="f4"))
    smooth(whole[1:-1].reshape(2, 4), y, 8, threads=8)
    assert y.to_host()[:8].tolist() == list(range(2, 18, 2))
    assert refusal(smooth, whole[1:-1], y, 9, threads=9).endswith(
        "thread 8 reads element 9 (overruns.cu:10), but the array that it was cut from has only elements -1 to 8"
    )
    assert refusal(smooth, whole[:5], y, 4, threads=4).endswith(
        "thread 0 reads element -1 (overruns.cu:10), but the array starts at 0"
    )


def test_rows_and_vectors(module):
    assert refusal(module.kernel("paint"), floats(4 * 35 - 1), 7, 5, grid=(2, 2), block=(4, 4)) == (
        "paint, argument image: with width=7, height=5, thread (2, 0) of block (1, 1) writes element 34 "
        "(overruns.cu:15), but the array has 34"
    )


def test_the_end_of_a_long_loop_is_found_at_once(module):
    n = 2**40 + 77
    assert f"thread 76 of block 0 writes element {n - 1} " in refusal(
        module.kernel("fill"), cudrv.empty(1000, "i1"), n, grid=4, block=128
    )


def test_an_index_that_wraps_round_is_reported_as_it_is(module):
    assert f"writes element {2**32 - 1} " in refusal(module.kernel("last"), cudrv.empty(8, "u1"), 0, threads=1)


def kernel_of(source):
    return cudrv.compile(f"__global__ void k{source}").kernel("k")


@pytest.mark.parametrize(
    "body",
    [
        "o[threadIdx.x - 1] = 1;",
        "unsigned i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) o[i] = a[i - 1] + a[i + 1];",
        "(o + 2)[threadIdx.x - 1] = 1;",
        "o[n - 5] = 1;",
        "for (unsigned i = threadIdx.x; i < n; i += blockDim.x) o[i] = a[i - 1];",
    ],
)
def test_a_halo_does_not_help_an_unsigned_index_that_wraps_round(body):
    kernel = kernel_of(f"(float* o, const float* a, unsigned n) {{ {body} }}")
    assert " element 42949672" in refusal(kernel, floats(8)[1:-1], floats(8)[1:-1], 4, grid=1, block=4)


@pytest.mark.parametrize("index", ["(int)threadIdx.x - 1", "size_t(threadIdx.x) - 1", "threadIdx.x + n - 1 - 1L"])
def test_an_index_that_does_not_wrap_round_reaches_the_halo(index):
    x = floats(6, 0)
    kernel_of(f"(float* o, unsigned n) {{ o[{index}] = 1; }}")(x[1:], 1, grid=1, block=4)
    assert x.to_host().tolist() == [1] * 4 + [0] * 2


@pytest.mark.parametrize(
    ("index", "n", "last"), [("t & (n - 1)", 8, 7), ("t & ((1 << n) - 1)", 3, 7), ("t & 5", 0, 5), ("t & n", 15, 15)]
)
def test_masks_are_followed(index, n, last):
    kernel, x = kernel_of(f"(float* o, int n) {{ int t = threadIdx.x; o[{index}] = 1; }}"), floats(last + 1, 0)
    kernel(x, n, grid=1, block=32)
    assert x.to_host()[last] == 1
    assert f"writes element {last} " in refusal(kernel, floats(last), n, grid=1, block=32)


def test_a_loop_over_a_threads_share_is_followed():
    kernel = kernel_of(
        """(const float* x, float* y, int n) {
          int c = (n + 31) / 32, a = threadIdx.x * c, b = min(a + c, n);
          for (int j = a; j < b; j++) y[j] = x[j];
        }"""
    )
    y = floats(300, 0)
    kernel(floats(300), y, 300, grid=1, block=32)
    assert y.to_host().all()
    assert "reads element 299 " in refusal(kernel, floats(299), y, 300, grid=1, block=32)


def test_the_word_that_holds_an_arrays_last_bytes_may_be_read_and_updated_but_not_stored():
    def on_word(statement):
        return kernel_of(f"(char* x, int i, int* out) {{ int* word = (int*)x + i; {statement}; }}")

    x, out = cudrv.full(5, 1, "i1"), cudrv.zeros(1, "i4")
    for kernel in (on_word("atomicAdd(word, 2)"), on_word("*out = *(volatile int*)word & 255")):
        kernel(x, 1, out, threads=1, block=1)
        assert "element 11" in refusal(kernel, x, 2, out, threads=1, block=1)
        assert "element 7" in refusal(kernel, cudrv.zeros(4, "i1"), 1, out, threads=1, block=1)
    assert (x.to_host().tolist(), out.to_host()[0]) == ([1, 1, 1, 1, 3], 3)
    for statement in ("*word = 1", "atomicAdd(word, 2); *(volatile int*)word = 1"):
        assert "writes element 7" in refusal(on_word(statement), x, 1, out, threads=1, block=1)


def test_dynamic_shared_memory(module):
    reverse, x = module.kernel("reverse"), cudrv.to_device(np.arange(64, dtype="i4"))
    assert refusal(reverse, x, grid=1, block=64, shared=64) == (
        "reverse, dynamic shared memory: thread 63 writes 4 bytes at offset 252 (overruns.cu:24), "
        "but the launch has shared=64"
    )
    reverse(x, grid=1, block=64, shared=256)
    assert x.to_host().tolist() == list(range(63, -1, -1))


def test_pointers_in_a_struct(module):
    sides = [cudrv.zeros(9, "i4"), cudrv.zeros(8, "i4")]
    assert refusal(module.kernel("both"), {"n": 9, "sides": sides}, threads=9).startswith(
        "both, argument pair.sides[1]: with pair.n=9, thread 8 writes element 8"
    )
    module.kernel("both")({"n": -1, "sides": sides}, threads=9)
    assert not sides[0].to_host().any()


def test_a_view_is_checked_like_a_pointer():
    source = "#include <cuda/std/span>\n__global__ void k(cuda::std::span<int> x) { x.data()[threadIdx.x] = 1; }"
    kernel = cudrv.compile(source, options=["-lineinfo"]).kernel("k")
    assert refusal(kernel, cudrv.empty(3, "i4"), grid=1, block=4).startswith("k, argument x: thread 3 writes element 3")


def test_an_array_that_a_flag_leaves_unread_may_be_short(module):
    biased, y, bias = module.kernel("biased"), floats(4), floats(1)
    biased(y, bias, False, grid=1, block=4)
    assert y.to_host().tolist() == [7] * 4
    assert "argument bias: with has_bias=1, thread 3 reads" in refusal(biased, y, bias, True, grid=1, block=4)


def test_mirrors_variables_graphs_and_cooperative_launches_are_checked(module):
    axpy, x = module.kernel("axpy"), floats(9)
    variable = cudrv.compile("__device__ float values[8]; __global__ void k() { values[0] = 1; }").variable("values")
    for y in (cudrv.Mirrored(np.zeros(8, "f4")), variable):
        assert refusal(axpy, 1.0, x, y, 9, threads=9).endswith("the array has 8")
    assert refusal(axpy, 1.0, x, variable, 9, threads=9, cooperative=True).endswith("the array has 8")
    with cudrv.capture():
        assert refusal(axpy, 1.0, x, x, 10, threads=10).endswith("the array has 9")


@pytest.mark.hardware("it has no clusters")
def test_the_grid_is_checked_as_clusters_round_it():
    if cudrv.context().device.compute_capability < (9, 0):
        pytest.skip("needs clusters")
    kernel = cudrv.compile("__global__ void k(int* x) { x[blockIdx.x] = 1; }").kernel("k")
    assert "block 3 writes element 3" in refusal(kernel, cudrv.empty(3, "i4"), threads=96, block=32, cluster=2)


def test_memory_whose_whole_is_not_known_is_not_refused(module):
    whole, y = cudrv.to_device(np.arange(10, dtype="f4")), floats(8)
    inner = whole.ptr + 4
    for x in (
        ctypes.c_void_p(inner),
        cudrv.from_pointer(inner, 8, "f4"),
        guests.Packer(inner, (8,), "f4"),
        guests.Tensor(inner, (8,), "f4"),
    ):
        y.fill(0)
        module.kernel("smooth")(x, y, 8, threads=8)
        assert y.to_host().tolist() == list(range(2, 18, 2))


class PartOfStorage(guests.StoredTensor):
    """All but the ends of a storage, which counts how often its bounds are asked for."""

    __module__ = "torch"
    asked, is_resizable = 0, True

    def __init__(self, whole):
        super().__init__(whole.ptr + 4, (whole.size - 2,), "f4")
        self.whole = whole

    def untyped_storage(self):
        return SimpleNamespace(data_ptr=lambda: self.whole.ptr, nbytes=lambda: self.whole.nbytes, resizable=self.ask)

    def ask(self):
        self.asked += 1
        return self.is_resizable


def test_a_tensors_storage_is_read_only_if_its_own_bytes_are_too_few(module, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", guests.TORCH)
    axpy, x, y = module.kernel("axpy"), PartOfStorage(floats(10)), floats(16)
    axpy(1.0, x, y, 8, threads=16)
    assert x.asked == 0
    axpy(1.0, x, y, 9, threads=16)
    assert y.to_host().tolist() == [3] * 8 + [2] + [1] * 7
    for given in (x, cudrv.asarray(x)):
        assert refusal(axpy, 1.0, given, y, 10, threads=16).endswith("has only elements -1 to 8")
    x.is_resizable = False
    assert bounds_of(x, x.whole.ptr + 4) is None


@pytest.mark.hardware("PyTorch and CuPy do not run on the simulator")
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_real_libraries_arrays_reach_their_whole_storage(module, name):
    library, smooth = pytest.importorskip(name), module.kernel("smooth")
    # CuPy rounds an allocation up to 512 bytes.
    whole = library.arange(128, dtype=library.float32, **({"device": "cuda"} if name == "torch" else {}))
    y = library.zeros_like(whole)
    for x in (whole[1:-1], whole[1:-1], cudrv.asarray(whole[1:-1])):
        smooth(x, y, 126, threads=128)
        assert y[:126].tolist() == list(range(2, 254, 2))
        assert refusal(smooth, x, y, 127, threads=128).endswith("has only elements -1 to 126")
    # The library has only wrapped this one, and does not know what is round it.
    smooth(library.from_dlpack(cudrv.to_device(np.ones(128, "f4"))[1:-1]), y, 126, threads=128)
    assert y[:126].tolist() == [2] * 126


def test_attributes_name_the_pointers_whose_reach_is_known(module):
    known = {name: module.kernel(name).attributes["known_reach"] for name in ("axpy", "scatter", "both", "reverse")}
    assert known == {
        "axpy": ("x", "y"),
        "scatter": ("places",),
        "both": ("pair.sides[0]", "pair.sides[1]"),
        "reverse": ("x", "shared="),
    }


def test_what_follows_a_failed_assertion_is_not_reached(module):
    kernel, x = module.kernel("asserted"), cudrv.empty(4, "i4")
    check = kernel._function(cudrv.context()).reach.check_packed
    bounds = {0: bounds_of(x, x.ptr)}
    check(struct.pack("Qqq", x.ptr, 8, 4), (1, 1, 1), (8, 1, 1), 0, bounds)
    with pytest.raises(cudrv.ArgumentError, match="with n=8, size=8, thread 7 writes element 7"):
        check(struct.pack("Qqq", x.ptr, 8, 8), (1, 1, 1), (8, 1, 1), 0, bounds)


def test_the_reach_comes_with_cache_hits_pickles_instances_and_loaded_ptx(empty_cache):
    source = (
        "__global__ void k(int* x) { x[threadIdx.x] = 1; }\ntemplate <class T> __global__ void t(T* x) { x[3] = 1; }"
    )
    cudrv.compile(source)
    hit, loaded = cudrv.compile(source), cudrv.load(cudrv.compile(source, arch="compute_75").image)
    assert hit.from_cache
    for kernel in (hit.kernel("k"), pickle.loads(pickle.dumps(hit)).kernel("k"), hit.kernel("t"), loaded.kernel("k")):
        assert "writes element 3" in refusal(kernel, cudrv.empty(3, "i4"), grid=1, block=4)


def test_a_binary_that_was_stored_without_its_reach_still_opens():
    state = to_state(cudrv.compile("__global__ void k(int* x) { *x = 1; }")._program.first)
    assert state.pop("reach")
    del state["debug_ptx"]
    assert from_state(state).reach == {}


HEAD = """.version 7.0
.target sm_75
.address_size 64
.visible .entry k(.param .u64 p)
{
.reg .b64 %rd<3>;
.reg .pred %p<3>;
ld.param.u64 %rd1, [p];
"""
STORE = "st.global.u32 [%rd1+64], 1;\n"


@pytest.mark.parametrize(
    ("body", "is_known"),
    [
        (STORE, True),
        ("{\nA: bra B;\nB:\n}\n{\nA: bra B;\nB:\n}\n" + STORE, True),
        ("add.s64 %rd2, %rd1;\n" + STORE, False),
        ("exit;\n" + STORE, False),
        ("A: bra A;\n" + STORE, False),
        ("ld.global.u64 %rd1, [%rd2];\n" + STORE, False),
        ("{\n.reg .b64 %rd1;\n" + STORE + "}\n", False),
        ("@%p1 bra B;\nA: @%p2 bra C;\nB: bra A;\nC:\n" + STORE, False),
    ],
    ids=["plain", "scopes", "damaged", "exit", "endless", "overwritten", "hidden register", "loop with two ways in"],
)
def test_unusual_ptx_is_followed_or_left_alone(body, is_known):
    assert bool(cudrv.load(f"{HEAD}{body}ret;\n}}\n")._program.first.reach) == is_known


def test_a_function_does_not_end_at_a_brace_of_inline_assembly():
    source = r"""__device__ int count;
    __global__ void k(int* x) { asm volatile("{\n.reg .b32 t;\n}\n" ::: "memory"); count = *x; }"""
    binary = cudrv.compile(source, arch="compute_75")._program.first
    assert b"ret;" in ptx.functions(binary.image)[binary.entries[0].symbol.encode()]
    assert binary.may_write_variables(binary.entries[0].symbol)


def test_the_analysis_keeps_to_its_budget():
    clamps = "".join(f"i = min(max(i * 3 + {at}, a), b); if (i & {at + 1}) x[i] = {at}; " for at in range(150))
    kernel = cudrv.compile(f"__global__ void k(int* x, int a, int b) {{ int i = threadIdx.x; x[i] = 0; {clamps} }}")
    (reach,) = kernel._program.first.reach.values()
    assert len(reach) < 100_000
    assert "writes element" in refusal(kernel.kernel("k"), cudrv.empty(4, "i4"), 0, 0, grid=1, block=5)
