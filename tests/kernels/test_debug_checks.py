"""Debug mode's checks on the GPU. A stray access here stays inside the test's own memory, or is far from any."""

import ctypes
import pickle
import re

import numpy as np
import pytest

import cudrv
from cudrv.bindings import nvjitlink
from cudrv.compiler.binaries import checked_ptx, formats
from support import KERNELS, in_threads, needs_architecture

pytestmark = pytest.mark.filterwarnings("error:debug mode cannot check")


@pytest.fixture(autouse=True)
def debug(configure):
    configure(debug=True)


@pytest.fixture
def module(debug):
    return cudrv.compile_file(KERNELS / "stray.cu")


def ints(*values):
    return cudrv.to_device(np.array(values, "i4"))


def error_of(kernel, *args, **options):
    with pytest.raises(cudrv.ArgumentError) as caught:
        kernel(*args, **options)
    return str(caught.value)


def distance(start, end):
    """The index at which `start` has the first element of `end`."""
    index = (end.ptr - start.ptr) // 4
    if abs(index) >= 2**31:
        pytest.skip("the two arrays are too far apart")
    return index


def test_a_bad_write_is_skipped_and_named_and_the_context_lives_on(module):
    out, neighbour = cudrv.zeros(4, "i4"), cudrv.zeros(4, "i4")
    index = distance(out, neighbour)
    assert error_of(module.kernel("scatter"), ints(0, index, 3), out, grid=1, block=3) == (
        f"scatter, argument out: thread 1 writes 4 bytes at {neighbour.ptr:#x} (stray.cu:7), which is offset "
        f"{4 * index} of an array of 16 bytes. The access was skipped."
    )
    assert (out.to_host().tolist(), neighbour.to_host().tolist()) == ([5, 0, 0, 5], [0] * 4)
    module.kernel("scatter")(ints(1, 2), out, grid=1, block=2)
    assert out.to_host().tolist() == [5] * 4


def test_one_argument_is_not_reached_through_another(module):
    out, places = cudrv.zeros(4, "i4"), ints(0)
    places.fill(index := distance(out, places))
    assert "argument out: thread 0 writes" in error_of(module.kernel("scatter"), places, out, grid=1, block=1)
    assert places.to_host()[0] == index


@pytest.mark.parametrize("index", [-1, 2, 2**30])
def test_a_bad_read_gives_zero(module, index):
    out = cudrv.full(2, -1, "i4")
    message = error_of(module.kernel("gather"), ints(1, index), ints(*range(11)), out, grid=1, block=2)
    assert re.match(r"gather, argument from: thread 1 reads \d+ bytes at 0x\w+ \(stray.cu:11\)", message)
    assert out.to_host()[0] == 4 + 7
    assert out.to_host()[1] == 0 or index == 2


def test_a_slice_may_reach_its_whole_array(module):
    whole = cudrv.zeros(4, "i4")
    module.kernel("scatter")(ints(-1, 2), whole[1:2], grid=1, block=2)
    assert whole.to_host().tolist() == [5, 0, 0, 5]


def test_the_modules_variables(module):
    module.kernel("count")(ints(3, 3, 0), grid=1, block=3)
    assert "thread 0 writes 4 bytes" in error_of(module.kernel("count"), ints(1 << 28), grid=1, block=1)
    assert module.variable("counts").to_host().tolist() == [1, 0, 0, 2]


def kernel_of(source, before="", **options):
    return cudrv.compile(f"{before}\n__global__ void k{source}", **options).kernel("k")


def test_an_overrun_of_a_variable_names_it():
    kernel = kernel_of("(const int* at) { tab[*at] = 1; }", "__device__ float tab[4];")
    message = error_of(kernel, ints(4), grid=1, block=1)
    assert message.startswith("k, nearest to variable tab: ")
    assert "offset 16 of an array of 16 bytes" in message


def test_the_message_tells_a_view_from_its_whole_array(module):
    scatter, x = module.kernel("scatter"), cudrv.zeros(8, "i4")
    assert "offset 28 of a view of 24 bytes, cut from offset 4 of an array of 32 bytes" in error_of(
        scatter, ints(7), x[1:-1], grid=1, block=1
    )
    assert "offset -4 of a view of 0 bytes" in error_of(scatter, ints(-1), x[:0], grid=1, block=1)
    for index in (-1, 0):
        message = error_of(module.kernel("gather"), ints(index), cudrv.empty(0, "i4"), x, grid=1, block=1)
        assert re.search(r"offset -?\d{1,2} of an array of 0 bytes", message)


@pytest.mark.parametrize("options", [[], ["-G"]], ids=["optimised", "-G"])
def test_a_loop_that_retries_a_skipped_atomic_ends(options):
    source = "(int* keys) { int h = threadIdx.x; while (atomicCAS(keys + h, -1, 7) != -1) h++; }"
    kernel, keys = kernel_of(source, options=options), ints(1, 2, 3, 4)
    assert "offset 16 of an array of 16 bytes" in error_of(kernel, keys, grid=1, block=1)
    keys[3:].fill(-1)
    kernel(keys, grid=1, block=1)
    assert keys.to_host().tolist() == [1, 2, 3, 7]


def test_many_threads_with_a_bad_access_each_all_run_to_their_end():
    kernel = kernel_of("(int* x, const int* at, int* done) { x[*at] = 1; atomicAdd(done, 1); }")
    done = ints(0)
    error_of(kernel, ints(0), ints(1), done, grid=128, block=256)
    assert done.to_host()[0] == 128 * 256


@pytest.mark.parametrize(
    "add",
    [
        "cuda::atomic_ref<short, cuda::thread_scope_device>(x[*at]).fetch_add(3)",
        "atomicAdd((int*)x + *at / 2, 3 << *at % 2 * 16)",
    ],
    ids=["atomic_ref", "by hand"],
)
def test_an_atomic_may_be_widened_to_the_word_at_an_arrays_end(add):
    kernel = kernel_of(f"(short* x, const int* at) {{ {add}; }}", "#include <cuda/atomic>")
    x = cudrv.zeros(5, "i2")
    kernel(x, ints(4), grid=1, block=1)
    assert x.to_host().tolist() == [0, 0, 0, 0, 3]
    assert "offset 12 of an array of 10 bytes" in error_of(kernel, x, ints(6), grid=1, block=1)
    assert "offset 8 of an array of 8 bytes" in error_of(kernel, cudrv.zeros(4, "i2"), ints(4), grid=1, block=1)


def test_a_store_is_not_widened(module):
    message = error_of(module.kernel("at_byte"), cudrv.zeros(6, "i1"), ints(4), grid=1, block=1)
    assert "offset 4 of an array of 6 bytes" in message


@pytest.mark.parametrize(
    "target",
    ["*(int*)((char*)(p + t) + ((char*)y - (char*)x))", "x[(y - x) + t]", "p[(y - x) + t]"],
)
def test_an_address_from_two_pointers_may_be_in_any_array_of_the_launch(target):
    kernel = kernel_of(f"(int* x, int* y, int* p) {{ int t = threadIdx.x; {target} = 1; }}")
    x, y = cudrv.zeros(4, "i4"), cudrv.zeros(4, "i4")
    kernel(x, y, x, grid=1, block=4)
    assert (x.to_host().tolist(), y.to_host().tolist()) == ([0] * 4, [1] * 4)
    assert "argument y: thread 4 writes" in error_of(kernel, x, y, x, grid=1, block=5)


def test_an_integer_of_eight_bytes_is_no_second_pointer():
    kernel, x, y = kernel_of("(int* x, int* y, long n) { x[n + *y] = 1; }"), ints(0), ints(0)
    assert "k, argument x: " in error_of(kernel, x, y, distance(x, y), grid=1, block=1)


@pytest.mark.parametrize("offset", ["010", "0X8", "0b1000", "8U", "4+4", "12-4"])
def test_each_spelling_of_an_offset_is_read(offset):
    source = f'(int* x, const int* at) {{ asm volatile("st.u32 [%0+{offset}], 1;" :: "l"(x + *at) : "memory"); }}'
    kernel, x = kernel_of(source), cudrv.zeros(3, "i4")
    kernel(x, ints(0), grid=1, block=1)
    assert x.to_host().tolist() == [0, 0, 1]
    assert "offset 12 of" in error_of(kernel, x, ints(1), grid=1, block=1)


def test_arrays_in_a_list(module):
    rows = [cudrv.zeros(2, "i4"), cudrv.zeros(3, "i4")]
    message = error_of(module.kernel("rows"), rows, ints(1, 3), grid=1, block=2)
    assert message.startswith(
        f"rows, nearest to an array in a list, reads= or writes=: thread 1 writes 4 bytes at {rows[1].ptr + 12:#x}"
    )
    assert [row.to_host().tolist() for row in rows] == [[0, 6], [0, 0, 0]]


def test_a_range_that_one_thread_has_found_lets_no_stray_access_through():
    source = (
        "__global__ void k(int* const* rows, const int* n) { for (int i = 0; i < *n; i++) rows[i % 2][i / 2] = 1; }"
    )
    kernel, rows = cudrv.compile(source, options=["-G"]).kernel("k"), [cudrv.zeros(3, "i4"), cudrv.zeros(4, "i4")]
    kernel(rows, ints(6), grid=1, block=1)
    assert f"at {rows[0].ptr + 12:#x}" in error_of(kernel, rows, ints(8), grid=1, block=1)
    assert rows[1].to_host().tolist() == [1] * 4


def test_generic_addresses_in_a_function(module):
    x, out = ints(100, 200), cudrv.zeros(4, "i4")
    module.kernel("spaces")(x, out, 1, grid=1, block=4)
    assert out.to_host().tolist() == [200 + 10 + 2 + 2] * 4
    assert "nearest to argument x: thread" in error_of(module.kernel("spaces"), x, out, 2, grid=1, block=4)


def test_none_and_misaligned_addresses_do_not_lose_the_context(module):
    assert "argument out: thread 0 writes 4 bytes at 0x4 " in error_of(
        module.kernel("scatter"), ints(1), None, grid=1, block=1
    )
    data = cudrv.zeros(16, "i1")
    assert "no multiple of 4" in error_of(module.kernel("at_byte"), data, ints(2), grid=1, block=1)
    assert not data.to_host().any()


@pytest.mark.parametrize("as_pointer", [False, True])
def test_raw_addresses_are_let_through_unless_they_stray_into_another_array(module, raw, as_pointer):
    def write(address, index):
        if as_pointer:
            module.kernel("scatter")(ints(index), ctypes.c_void_p(address), grid=1, block=1)
        else:
            module.kernel("at_address")(address, ints(index), grid=1, block=1)

    foreign = cudrv.from_pointer(raw.memory(np.zeros(4, "i4")), 4, "i4")
    own, other = cudrv.zeros(4, "i4"), cudrv.zeros(4, "i4")
    write(foreign.ptr, 3), write(own.ptr, 3)
    assert foreign.to_host()[3] == own.to_host()[3] == (5 if as_pointer else 7)
    with pytest.raises(cudrv.ArgumentError, match=f"writes 4 bytes at {other.ptr:#x}"):
        write(own.ptr, distance(own, other))
    assert not other.to_host().any()


def test_the_maths_librarys_tables_and_inline_assembly_pass(module):
    x = cudrv.full(8, 1, "f2")
    module.kernel("waves")(x, grid=1, block=8)
    expected = 1 + np.sin((np.float32(1e9) * np.arange(8, dtype="f4")).astype("f8"))
    np.testing.assert_allclose(x.to_host(), expected, atol=2e-3)


def test_a_grid_barrier_passes():
    source = """#include <cooperative_groups.h>
    __global__ void swap(int* x) {
      int other = x[1 - blockIdx.x];
      cooperative_groups::this_grid().sync();
      x[blockIdx.x] = other;
    }"""
    x = ints(3, 4)
    cudrv.compile(source).kernel("swap")(x, grid=2, block=1, cooperative=True)
    assert x.to_host().tolist() == [4, 3]


def test_a_checked_module_runs_in_graphs_and_once_debug_is_off(module, configure):
    scatter, out, places = module.kernel("scatter"), cudrv.zeros(4, "i4"), ints(1)
    scatter(ints(0), cudrv.zeros(1, "i4"), grid=1, block=1)
    with cudrv.capture() as graph:
        scatter(places, out, grid=1, block=1)
    graph.launch()
    configure(debug=False)
    scatter(ints(2), out, grid=1, block=1)
    assert out.to_host().tolist() == [0, 5, 5, 0]


def test_threads_are_each_checked_against_their_own_arrays(module):
    def work(index):
        with cudrv.lease():
            out = cudrv.zeros(4, "i4")
            for _ in range(5):
                module.kernel("scatter")(ints(index), out, grid=1, block=1)
                assert "offset 16 " in error_of(module.kernel("scatter"), ints(4), out, grid=1, block=1)
            return out.to_host().tolist()

    assert in_threads(4, work) == (5 * np.eye(4, dtype=int)).tolist()


def test_pickled_linked_and_loaded_modules_are_checked(module):
    source = "__device__ void set(int*); __global__ void scatter(const int* at, int* out) { set(out + *at); }"
    linked = cudrv.compile(source, link=["__device__ void set(int* x) {\n *x = 5; }"])
    loaded = cudrv.load(cudrv.compile_file(KERNELS / "stray.cu", arch="compute_75").image)
    for each in (pickle.loads(pickle.dumps(module)), linked, loaded):
        assert "offset 16 " in error_of(each.kernel("scatter"), ints(4), cudrv.zeros(4, "i4"), grid=1, block=1)


ASYNC_COPY = """#include <cuda_pipeline.h>
__global__ void stage(const int4* from, const int* places, int* out) {
  __shared__ int4 staged;
  __pipeline_memcpy_async(&staged, from + *places, 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  *out = staged.w;
}"""


@pytest.mark.hardware("it has no asynchronous copies")
def test_asynchronous_copies():
    stage, out = cudrv.compile(ASYNC_COPY).kernel("stage"), ints(0)
    stage(ints(*range(8)), ints(1), out, grid=1, block=1)
    assert out.to_host()[0] == 7
    assert "argument from: thread 0 reads" in error_of(stage, ints(*range(8)), ints(2), out, grid=1, block=1)


def test_machine_code_keeps_its_ptx_for_the_checks(configure):
    source, other = (
        "__device__ void set(int*); __global__ void k(int* x) { set(x); }",
        "__device__ void set(int* x) {\n *x = 5; }",
    )
    for module in (cudrv.compile(other + source, arch="sm_80"), cudrv.compile(source, link=[other], arch="sm_80")):
        assert formats.kind_of(module.image) == formats.CUBIN
        assert [site.writes for site in checked_ptx.with_checks(module._program.first.debug_ptx).sites] == [True]
    configure(debug=False)
    assert not cudrv.compile(other + source, arch="sm_80")._program.first.debug_ptx


@pytest.mark.parametrize(("arch", "options"), [("80", []), ("90", ["-G"]), ("100", [])])
def test_nvidias_assembler_takes_the_checks(arch, options):
    """The simulator would run PTX that is not valid."""
    needs_architecture(f"sm_{arch}")
    source = (KERNELS / "stray.cu").read_text() + ASYNC_COPY
    checked = checked_ptx.with_checks(cudrv.compile(source, arch=f"compute_{arch}", options=options).image)
    cubin, _ = nvjitlink.link("checked", [("checked", formats.PTX, checked.image)], [f"-arch=sm_{arch}"])
    assert len(formats.contents(cubin).kernels) == 9
    assert (16, False) in {(site.alignment, site.writes) for site in checked.sites}
