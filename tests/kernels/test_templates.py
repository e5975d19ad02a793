"""Instances on demand, deduction and overloads."""

import ctypes
import pickle

import numpy as np
import pytest

import cudrv
from support import in_threads, python, python_frames, slow

SCALE = """
template <class T> __global__ void scale(T* x, T factor, int n) { if (threadIdx.x < n) x[threadIdx.x] *= factor; }
template <int N, class T> __global__ void add(const T* __restrict__ x, T* y) { y[threadIdx.x] = x[threadIdx.x] + N; }
template <unsigned A, unsigned B = 8> __global__ void tile(int* out) { *out = 100 * A + B; }
"""
# It stores the size of each of its arguments, negated for those that are not whole numbers.
SIZES = """
template <class T> __device__ int code(T) { return T(0.5) ? -(int)sizeof(T) : sizeof(T); }
template <class A, class B> __global__ void two(int* out, A a, B b) { out[0] = code(a); out[1] = code(b); }
template <class A> __global__ void same(int* out, A a, A b) { out[0] = code(a); out[1] = code(b); }
template <class... A> __global__ void pack(int* out, A... a) { int i = 0; ((out[i++] = code(a)), ...); }
"""
OVERLOADS = """
__global__ void k(int* out, float* x) { *out = 1; }
__global__ void k(int* out, double* x) { *out = 2; }
__global__ void k(int* out, const double* x) { *out = 3; }
__global__ void k(int* out, int x) { *out = 4; }
__global__ void k(int* out, float x) { *out = 5; }
__global__ void k(int* out) { *out = 6; }
template <class T> __global__ void k(int* out, T* x) { *out = 7; }
template <class T> __global__ void k(int* out, T* x, T* y) { *out = 8; }
template <class T, class U> __global__ void k(int* out, T* x, U* y) { *out = 9; }
"""
HOSTS = pytest.mark.parametrize("host", ["", "\n#include <iostream>\nint main() {}"], ids=["kernels", "program"])


def stored(kernel, *args, count=1):
    out = cudrv.zeros(count, "i4")
    kernel(out, *args, grid=1, block=1)
    return out.to_host().tolist()


@HOSTS
def test_named_instance_is_made_once_and_cached(host, compilations):
    module = cudrv.compile(SCALE + host)
    assert module.kernel_names == ()
    assert stored(module.kernel("tile<64, 2>")) + stored(module.kernel("tile<3>")) == [6402, 308]
    assert module.kernel("tile<64,2>") is module.kernel("tile<64, 1 + 1>")
    assert module.kernel("scale<double>").signature == "double*, double, int"
    compilations.clear()
    assert stored(cudrv.compile(SCALE + host).kernel("tile<64, 2>")) == [6402]
    assert not compilations


@HOSTS
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", "c8", slow("c16")])
def test_type_is_deduced_from_the_array(dtype, host):
    expected = np.arange(4).astype(dtype)
    x = cudrv.to_device(expected)
    cudrv.compile(SCALE + host).kernel("scale")(x, 3, 4, grid=1, block=4)
    assert np.array_equal(x.to_host(), 3 * expected)


def test_each_call_deduces_anew_and_a_known_one_runs_no_python(compilations):
    add = cudrv.compile(SCALE).kernel("add<4>")
    arrays = [(cudrv.full(2, 1, dtype), cudrv.zeros(2, dtype)) for dtype in ("f4", "i4", "f8")]
    compilations.clear()
    for x, y in arrays * 2:
        add(x, y, grid=1, block=2)
    assert [y.to_host().tolist() for _, y in arrays] == [[5, 5]] * 3
    assert python_frames(lambda: add(*arrays[0], grid=1, block=2)) == []
    assert (len(compilations), add.resolve(*arrays[1]).name) == (3, "add<4, int>")
    with pytest.raises(TypeError, match="resolve"):
        assert add.handle


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("two", (1, 2.0), [4, -8]),
        ("two", (2**31, -(2**31)), [8, 4]),
        ("two", (np.float32(1), np.int16(1)), [-4, 2]),
        ("two<float>", (1, np.float64(1)), [-4, -8]),
        ("same", (np.float32(1), 2.0), [-4, -4]),
        ("same", (1, np.uint8(1)), [1, 1]),
        ("same", (1, 2.5), [-8, -8]),
        ("same", (1, 2**40), [8, 8]),
        ("pack", (1.0, np.int8(1)), [-8, 1]),
    ],
)
def test_numbers_take_the_type_that_others_settle_or_their_own(name, arguments, expected):
    assert stored(cudrv.compile(SIZES).kernel(name), *arguments, count=2) == expected


@HOSTS
@pytest.mark.parametrize(
    ("chosen", "dtype"),
    [
        ("template <class T> requires (sizeof(T) == 4) __global__ void k(int* out, T*)", "f4"),
        ("template <class T> requires requires (T t) { t % 2; } __global__ void k(int* out, T*)", "i2"),
        ("template <class T> __global__ void k(int* out, T*) requires (sizeof(T) > 2)", "f8"),
        ("template <> __global__ void k<long>(int* out, long*)", "i8"),
        ("template <> __global__ void k(int* out, long*)", "i8"),
        ("template <> __global__ void k(int* out, float2 *x)", "c8"),
        ("template <> __global__ void k<size_t>(int* out, size_t*)", "u8"),
        ("// not int64_t\ntemplate <> __global__ void k<long long>(int* out, long long*)", "i8"),
        ("template <> __global__ void k<char>(int* out, char*)", "i1"),
        ("template <> __global__ void k<float2>(int* out, float2*)", "c8"),
        ("__global__ void k(int* out, char*)", "i1"),
    ],
)
def test_the_more_special_kernel_is_chosen(chosen, dtype, host):
    source = f"template <class T> __global__ void k(int* out, T*) {{ *out = 1; }}\n{chosen} {{ *out = 2; }}{host}"
    kernel = cudrv.compile(source, options=["-std=c++20"]).kernel("k")
    assert stored(kernel, cudrv.zeros(1, dtype)) + stored(kernel, cudrv.zeros(1, "?")) == [2, 2 - (dtype != "i2")]


@pytest.mark.parametrize(
    "head",
    [
        "__global__ void k(int* out, void*) {}\n__global__ void k(int* out, const auto* x)",
        "template <bool> struct If;\ntemplate <> struct If<true> { using type = bool; };\n"
        "template <bool B> using if_t = typename If<B>::type;\n"
        "template <class T, if_t<sizeof(T) >= 4> = true> __global__ void k(int* out, T* x)",
        "template <class T, int N = 5> __global__ void k(int*, T*);\n"
        "template <class U, int M> __global__ void k(int* out, U* x)",
    ],
    ids=["auto", "sfinae", "default"],
)
def test_other_forms_of_template_are_deduced(head):
    kernel = cudrv.compile(head + " { *out = sizeof(*x); }", options=["-std=c++20"]).kernel("k")
    assert stored(kernel, cudrv.zeros(1, "f8")) == [8]


def test_parameters_that_deduce_nothing_take_what_they_always_do():
    source = """
#define WIDTH 3
namespace lib { namespace {
template <class T> struct Pair;
template <> struct Pair<float> { typedef float2 type; };
template <int N, class T>
__global__ void k(T* out, const float4* a, const typename Pair<T>::type* b, const T* none, size_t n = 0) {
  *out = N * a->w + b->y + (none == nullptr) + n;
}
} }
#define N 1000
"""
    out, a = cudrv.zeros(1, "f4"), cudrv.to_device(np.arange(4, dtype="f4"))
    cudrv.compile(source).kernel("lib::k<WIDTH>")(out, a, a, None, 20, grid=1, block=1)
    assert out.to_host()[0] == 3 * 3 + 1 + 1 + 20


def test_64_bit_arrays_are_the_type_that_the_source_specialises():
    source = """#include <cstdint>
template <class T> struct Code { enum { value = 1 }; };
template <> struct Code<int64_t> { enum { value = 2 }; };
template <class T> __global__ void k(int* out, T*) { *out = Code<T>::value; }"""
    for host in ("", "\nint main() {}"):
        assert stored(cudrv.compile(source + host).kernel("k"), cudrv.zeros(1, "i8")) == [2]


def test_mirrored_and_pinned_arrays_are_deduced_too():
    scale, mirror, pinned = (
        cudrv.compile(SCALE).kernel("scale"),
        cudrv.Mirrored(np.ones(2, "i2")),
        cudrv.pinned_empty(2, "f8"),
    )
    pinned[:] = 1
    for array in (mirror, pinned):
        scale(array, 4, 2, grid=1, block=2)
    cudrv.context().synchronize()
    assert mirror.host().tolist() + pinned.tolist() == [4] * 4


@pytest.mark.hardware("PyTorch and CuPy need a GPU")
def test_other_libraries_arrays_are_deduced():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    scale = cudrv.compile(SCALE).kernel("scale")
    dtypes = (torch.float32, torch.int32, torch.bfloat16, torch.float16)
    arrays = [*(torch.ones(2, dtype=dtype, device="cuda") for dtype in dtypes), cupy.ones(2, "f8"), cupy.ones(2, "i8")]
    for array in arrays * 2:
        scale(array, 3, 2, grid=1, block=2)
    assert [array.tolist() for array in arrays] == [[9, 9]] * 6


@HOSTS
def test_overloads_are_chosen_as_in_cpp(host):
    module = cudrv.compile(OVERLOADS + host)
    f4, f8, i2 = (cudrv.zeros(1, dtype) for dtype in ("f4", "f8", "i2"))
    calls = [(f4,), (f8,), (f8._read_only(),), (1,), (1.0,), (), (i2,), (f4, f4), (f4, f8)]
    assert [stored(module.kernel("k"), *call)[0] for call in calls] == list(range(1, 10))
    assert stored(module.kernel("k", "int*, const double*"), f8) + stored(module.kernel("k<float>"), f4) == [3, 7]
    assert stored(module.kernel("k<float>(int*, float*, float*)"), f4, f4) == [8]
    assert stored(module.kernel("_Z1kIfEvPiPT_"), f4) == [7]
    assert module.kernel_names == ("k",)


def test_failed_deduction_shows_candidates_and_types():
    module, x = cudrv.compile(SCALE + OVERLOADS), cudrv.zeros(1, "f4")
    shown = (
        r"(?s)\(float32 array, float64 NumPy scalar, Python int\).*template <class T> scale\(T\* x, T factor, int n\)"
    )
    with pytest.raises(cudrv.ArgumentError, match=shown):
        module.kernel("scale")(x, np.float64(2), 1, threads=1)
    for name, arguments in [
        ("add", (x, x)),
        ("scale", (x,)),
        ("add<1>", (None, ctypes.c_void_p(0))),
        ("add<int>", (x, x)),
    ]:
        with pytest.raises(cudrv.ArgumentError, match="fit no kernel"):
            module.kernel(name)(*arguments, threads=1)
    with pytest.raises(cudrv.ArgumentError, match=r"(?s)several kernels equally.*k\(int\*, float\*\)"):
        stored(module.kernel("k"), None)
    with pytest.raises(cudrv.ArgumentError, match="argument factor: expected an integer"):
        module.kernel("scale")(cudrv.zeros(1, "i4"), 0.5, 1, threads=1)


@pytest.mark.parametrize(
    ("name", "error", "cause"),
    [
        ("absent<int>", ValueError, "no kernel 'absent<int>'; it has scale<...>"),
        ("scale<Absent>", cudrv.CompileError, '"Absent" is undefined'),
        ("tile<1, 2, 3>", cudrv.CompileError, "tile"),
        ("scale<float*>", cudrv.CompileError, r"source.cu\(2\): error"),
        ("scale<int>; } int x = scale<int>", ValueError, "not the name of a kernel"),
        ("add<1>(0); //>", ValueError, "kernel"),
    ],
)
def test_bad_names_say_why(name, error, cause):
    with pytest.raises(error, match=cause):
        cudrv.compile(SCALE, arch="sm_90").kernel(name)


def test_instances_that_the_program_spells_out_are_listed(compilations):
    source = f"""#include <cstdio>
{SCALE}
namespace lib {{ enum Mode {{ fast, slow }}; template <Mode M> __global__ void k() {{}}
void f() {{ k<slow><<<1, 1>>>(); }} }}
template __global__ void scale<char>(char*, char, int);
#define WIDTH 16
#define RUN(n) tile<n, WIDTH><<<1, 1>>>(p)
constexpr int A = 5;
template <int A> void in_template(int* p) {{ tile<A><<<1, 1>>>(p); tile<9><<<1, 1>>>(p); }}
int main() {{
  int* p;
  {{ const unsigned A = 32, B = A * 2; using Real = float; tile<A, B><<<1, 1>>>(p); scale<Real><<<1, 1>>>(0, 0, 0); }}
  tile<A><<<1, 1>>>(p);
  RUN(1); RUN(2);
  add<1><<<1, 1>>>(p, p);
}}"""
    module = cudrv.compile(source)
    listed = "lib::k<lib::slow>; scale<char>; tile<9>; tile<32, 64>; scale<float>; tile<A>; tile<1, 16>; tile<2, 16>"
    assert "; ".join(module.kernel_names) == listed
    assert stored(module.kernel("tile<32, 64>")) + stored(module.kernel("tile<A>")) == [3264, 508]
    assert len(compilations) == 1
    assert module.kernel("tile<5, 8>") is module.kernel("tile<A>")


@pytest.mark.parametrize(
    ("code", "listed"),
    [
        ("void f() { constexpr int B{8}; k<B><<<1, 1>>>(); }", ("k<8>",)),
        ("void f() { constexpr size_t n = 8; k<sizeof(n)><<<1, 1>>>(); }", ()),
        ("void f() { constexpr unsigned M = -1; k<(M >> 28)><<<1, 1>>>(); }", ()),
        ("void f() { constexpr bool b = 4; k<b><<<1, 1>>>(); }", ()),
        ("void f() { enum { B = 8 }; k<B><<<1, 1>>>(); }", ()),
        ("struct X { static const int B = 8; void f() { k<B><<<1, 1>>>(); } };", ()),
        ("namespace a { constexpr int B = 8; } void f() { using a::B; k<B><<<1, 1>>>(); }", ()),
    ],
)
def test_launch_is_not_listed_with_another_value_than_it_has(code, listed):
    source = f"template <int N> __global__ void k() {{}}\nconstexpr int B = 4;\n{code}"
    assert cudrv.compile(source, arch="compute_90").kernel_names == listed


def test_launch_in_a_template_that_is_never_used_costs_no_error():
    source = """template <int N> __global__ void k() { static_assert(N > 0); }
template <class T> void never() { k<0><<<1, 1>>>(); }
int main() { k<1><<<1, 1>>>(); }"""
    assert cudrv.compile(source, arch="sm_90").kernel_names == ("k<1>",)


VARIABLES = """
__constant__ int gain = 1;
namespace { __device__ int total; }
__device__ constexpr int table[2] = {10, 20};
__device__ __noinline__ int through_a_call() { return gain; }
template <class T> __global__ void read(T* out) { *out = through_a_call(); }
template <class T> __global__ void count(T* out) { *out = ++total; }
template <class T> __global__ void look_up(T* out) { *out = table[*out]; }
"""


@HOSTS
def test_later_instances_share_the_modules_variables_or_are_refused(host):
    module = cudrv.compile(VARIABLES + host, instances=["count<float>"])
    first, read, count = (module.kernel(name) for name in ("count<float>", "read<int>", "count<int>"))
    module.variable("gain", "i4").fill(7)
    first(cudrv.zeros(1, "f4"), threads=1, block=1)
    assert stored(read) + stored(count) + stored(module.kernel("count")) == [7, 2, 3]
    assert stored(module.kernel("look_up")) == [10]
    for name in ("read", "count"):
        with pytest.raises(cudrv.CompileError, match=rf"uses the variable.*instances=\['{name}<double>'\]"):
            module.kernel(name)(cudrv.zeros(1, "f8"), threads=1)


def test_instances_families_and_overloads_pickle(tmp_path):
    module = cudrv.compile(SCALE + OVERLOADS + "int main() {}")
    things = [module.kernel("tile<7>"), module.kernel("k", "int*, float"), module.kernel("k"), module]
    (tmp_path / "kernels").write_bytes(pickle.dumps(things))
    script = """
import pickle, sys, cudrv
tile, overload, family, module = pickle.loads(open(sys.argv[1], "rb").read())
out = cudrv.zeros(1, "i4")
for kernel, arguments in (tile, ()), (overload, (1,)), (family, (out,)), (module.kernel("tile<1>"), ()):
    kernel(out, *arguments, grid=1, block=1)
    print(out.to_host()[0])
print(tile.name)
"""
    assert python("-c", script, tmp_path / "kernels").stdout.split() == ["708", "5", "7", "108", "tile<7>"]


@pytest.mark.parametrize(
    "variable", ["__constant__ const int c[1] = {1}", "__device__ const struct { mutable int x; } c[1] = {}"]
)
def test_const_variable_is_shared_too(variable):
    module = cudrv.compile(
        f"{variable};\ntemplate <int N> __global__ void k(const void** p) {{ *p = c; }}", instances=["k<1>"]
    )
    assert module.kernel("k<1>").handle
    with pytest.raises(cudrv.CompileError, match="uses the variable c"):
        module.kernel("k<2>")


def test_pickles_from_before_and_after_an_instance_have_their_own_variables():
    module = cudrv.compile(VARIABLES + "__global__ void plain(int* out) { *out = ++total; }")
    copies = [pickle.loads(pickle.dumps(module.kernel(name))) for name in ("plain", "count<int>", "plain")]
    assert [stored(kernel)[0] for kernel in copies] == [1, 1, 1]


def test_threads_that_ask_at_once_get_one_kernel():
    module, x = cudrv.compile(VARIABLES), cudrv.zeros(1, "i4")
    assert len(set(in_threads(4, lambda _: module.kernel("count").resolve(x)))) == 1
    assert module.kernel_names == ("count<int>",)
