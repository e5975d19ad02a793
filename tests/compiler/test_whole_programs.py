"""Files with host code: their kernels mean what they do under nvcc, or the place is named."""

import functools
import os
import re

import numpy as np
import pytest

import cudrv
from cudrv.compiler import toolchain
from support import needs_nvrtc

build = functools.partial(cudrv.compile, arch="sm_90")
HOST = "#include <iostream>\n#include <string>\n#include <vector>\n"
MAIN = '\nint main() { std::cout << "{" << std::endl; }\n'


DETECTS = """template <class T, class = void> struct Saves : std::false_type {};
template <class T> struct Saves<T, std::void_t<decltype(save(T{}))>> : std::true_type {};"""


def values(prelude, *expressions, **arguments):
    """Evaluate them in a kernel of a whole program."""
    lines = "".join(f"  out[{index}] = {text};\n" for index, text in enumerate(expressions))
    module = cudrv.compile(f"{HOST}{prelude}\n__global__ void k(double* out) {{\n{lines}}}{MAIN}", **arguments)
    out = cudrv.zeros(len(expressions), "f8")
    module.kernel("k")(out, grid=1, block=1)
    return out.to_host().tolist()


def test_program_with_its_own_headers_runs(tmp_path, compilations):
    (tmp_path / "util.h").write_text("""#pragma once
#include <cstdio>
#include <unistd.h>
#include <sys/time.h>
#include <cublas_v2.h>
#define CHECK(call) do { if ((call) != cudaSuccess) { fprintf(stderr, "%s", #call); exit(1); } } while (0)
static cublasHandle_t handle;
class Timer {
 public:
  Timer() : name_{"t"}, count_{0} { gettimeofday(&start_, nullptr); }
  ~Timer() noexcept { std::printf("}"); }
 private:
  timeval start_; std::string name_; int count_;
};
inline __host__ __device__ int squared(int x) { return x * x; }
""")
    (tmp_path / "main.cu").write_text(f"""{HOST}#include <thrust/device_vector.h>
#include <mpi.h>
#include <torch/extension.h>
#include "util.h"
using namespace std;
using namespace std::chrono;
using std::cout;
const int OFFSET = 1'000;
vector<int> out(3), n{{1, 2}};
const string factor = "two";
__constant__ uint factor_on_device = 2;
__global__ void fill(int* out, ushort n) {{
  register int i = threadIdx.x, factor = factor_on_device;
  if (i < n) out[i] = factor * squared(i) + OFFSET;
}}
void fill(torch::Tensor t) {{ fill<<<1, 4>>>(t.data_ptr<int>(), 4); }}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("fill", [](torch::Tensor t) {{ fill(t); }}); }}
int main(int argc, char** argv) try {{
  #pragma omp parallel for
  for (int i = 0; i < 2; ++i) CHECK(cudaDeviceSynchronize());
  cout << R"x(}}}})x" << '}}';
}} catch (...) {{ return 1; }}
""")
    module, out = cudrv.compile_file(tmp_path / "main.cu"), cudrv.zeros(4, "i4")
    module.kernel("fill")(out, 4, grid=1, block=4)
    assert out.to_host().tolist() == [2 * i * i + 1000 for i in range(4)]
    assert (module.kernel_names, module.log) == (("fill",), "")
    assert len(compilations) <= 2
    assert cudrv.compile_file(tmp_path / "main.cu").from_cache


# The sizes are those of the Itanium C++ ABI, which nvcc follows on Linux.
@pytest.mark.parametrize(
    ("classes", "size"),
    [
        ("struct A { int x; virtual void show(std::ostream& s) { s << x; } };", 16),
        ("struct A { int x; virtual ~A() { std::cout << x; } };", 16),
        ("struct B { virtual std::string name() const = 0; }; struct A : B { int x; std::string name() const; };", 16),
        ("struct B { int i; char c; }; struct A : B { char d; };", 12),
        ("struct B { int i; char c; B(std::string s) {} }; struct A : B { char d; };", 8),
        ("struct B { int i; char c; ~B() { std::cout << i; } }; struct A : B { char d; };", 8),
        ("struct B { int i; private: void f() {} char c; }; struct A : B { char d; };", 8),
        (
            "struct A { static std::vector<int> all; typedef std::string Name; union { int i; double d; }; char c; };",
            16,
        ),
        ("struct A { enum { no, yes } flag; struct { short s[3]; } inner; int (*call)(int); void f(); };", 24),
        ("#pragma pack(push, 1)\nvoid f() {}\nstruct A { char c; int i; };\n#pragma pack(pop)", 5),
        ('_Pragma("pack(push, 1)") void f() {} struct A { char c; int i; }; _Pragma("pack(pop)") void g() {}', 5),
        ("typedef struct { uint8_t tag; uint32_t v; } __attribute__((packed)) A;", 5),
        ("#define WIDE __align__(16)\nstruct A { struct { char c; } in; float y, z; } WIDE instance;", 16),
        ("template <class T> struct B { T c[3]; } __attribute__((aligned(8))); typedef B<char> A;", 8),
        ("enum A { only } __attribute__((packed));", 1),
        ("struct A { int x; friend std::ostream& operator<<(std::ostream& out, const A& a { return out; } };", 4),
        ("struct [[gnu::packed]] A { char a; int b; };", 5),
        ("struct [[__gnu__::__packed__]] A { char a; int b; };", 5),
        ("struct [[using gnu: packed, aligned(2)]] A { char a; int b; };", 6),
        ("struct [[nodiscard, gnu::packed]] A { char a; int b; };", 5),
        ("static struct A { FILE* file; cublasHandle_t handle; time_t start; } *all, one = {};", 24),
        ("struct __align__(32) A { int x; A() : x{1} {} friend std::ostream& operator<<(std::ostream&, A); };", 32),
    ],
)
def test_host_members_keep_a_classs_layout(classes, size):
    assert values(classes, "sizeof(A)") == [size]


@pytest.mark.parametrize(
    ("prelude", "expression", "expected"),
    [
        ("double f(float); __device__ char f(double) { return 0; }", "sizeof(f(1.0f))", 8),
        ("void f(const std::string&) {} __device__ int f(int x) { return x + 1; }", "f(2)", 3),
        ("constexpr int f(int n) { return n < 2 ? 1 : n * f(n - 1); } constexpr int N = f(4);", "N + f(3)", 30),
        (
            "template <class T> struct S { enum { n = 1 }; }; template <> struct S<float> { enum { n = 2 }; };",
            "S<float>::n",
            2,
        ),
        (
            "template <class T> struct S { enum { n = 1 }; }; template <> struct S<at::Half> { enum { n = 2 }; };",
            "S<int>::n",
            1,
        ),
        ("template <class T> __device__ int f() { return 1; } template <> int f<char>() { return 2; }", "f<char>()", 2),
        ("struct V { __device__ int n(); int m(); }; int V::n() { return 7; } int V::m() { return 0; }", "V().n()", 7),
        ("struct V { static const int n; }; const int V::n = 5;", "V::n", 5),
        (
            "#define CALL(op) op##_impl(3)\n__host__ __device__ inline int add_impl(int x) { return x + 1; }",
            "CALL(add)",
            4,
        ),
        (
            "#define BOTH(n) __device__ int on_##n() { return n; } void off_##n() { std::cout << n; }\nBOTH(6)",
            "on_6()",
            6,
        ),
        ("#define OPEN namespace lib {\n#define SHUT }\nOPEN int seen; const int n = 9; SHUT", "lib::n", 9),
        ("#if 1\nvoid f(int) {\n#else\nvoid f() {\n#endif\n}\nconst int n = 3;", "n", 3),
        ("#if defined(__NVCC__) && __GNUC__ > 4 && __linux__\n#define N 1\n#else\n#define N 2\n#endif", "N", 1),
        ("#if CUDART_VERSION >= 11000 && __CUDA_ARCH__ >= 600\n#define N 1\n#else\n#define N 2\n#endif", "N", 1),
        ("#if INT_MAX > 40000 && -1 > 0u\n#define N 1\n#else\n#define N 2\n#endif", "N", 1),
        ("#ifndef M_PI\n#define M_PI 3\n#endif", "M_PI > 3.14", 1),
        ("#if __has_include(<vector>) && !__has_include(<absent.h>)\n#define N 1\n#endif", "N", 1),
        ('#define N 1\n#pragma push_macro("N")\n#undef N\n#define N 2\n#pragma pop_macro("N")', "N", 1),
        ("__device__ int f(long) { return 1; } __device__ int f(long long) { return 2; }", "f(int64_t(0))", 1),
        (
            "typedef float real; const real PI = 3.5f; static const double TWO = 2 * PI; const int N = TWO * 2;",
            "TWO + N",
            21,
        ),
        ("enum Mode { slow, fast } mode = slow;", "fast", 1),
        ("struct Config { static constexpr int tile = 16; std::string name; };", "Config::tile", 16),
        ("#ifndef FLT_EPSILON\n#define FLT_EPSILON 0.5f\n#endif", "FLT_EPSILON + (FLT_MAX > 1)", 1.5),
        ("#include <cfloat>\n#ifndef FLT_EPSILON\n#define FLT_EPSILON 0.5f\n#endif", "FLT_EPSILON", 2**-23),
        ("#if __BYTE_ORDER == __BIG_ENDIAN || defined(__USE_FAST_MATH__)\n#error\n#endif", "BYTE_ORDER + EOF", 1233),
        ("#include <sys/param.h>", "MAX(1, 2) + sizeof(NULL) + sizeof(std::isnan(1.0f)) + __builtin_popcount(7)", 14),
        ("struct P { int a, b; }; __device__ int f() { P p = {.a = 1, .b = 2}; return p.b; }", "f()", 2),
        (f"struct A {{}}; int save(A) {{ return 1; }}\n{DETECTS}", "Saves<A>::value", 1),
        ("struct A { int x; A() {} }; __device__ A a;", "a.x", 0),
    ],
)
def test_overloads_constants_and_conditions_are_nvccs(prelude, expression, expected):
    assert values(prelude, expression) == [expected]


@pytest.mark.parametrize("arch", ["sm_90", "compute_90"])
@pytest.mark.parametrize(
    ("prelude", "statement", "cause"),
    [
        (
            "float f(float x) { return x; }\n__device__ double f(double) { return 0; }",
            "*p = f(*p);",
            r"cu\(4\).*calls f\(float\).*host function",
        ),
        ("struct A {\n int get() { return 1; } };", "*p = A().get();", r"cu\(5\).*calls A::get\(\).*host function"),
        ("int count;", "*p = count;", r"cu\(6\): error.*count at source.cu\(4\) is a host variable"),
        ("const int n = 1; namespace in { const int n = std::rand();", "*p = n; } } void f() {", r"cu\(6\): error"),
        ("struct A {\n std::vector<int> v; int n; };", "*p = ((A*)p)->n;", r"cu\(5\): error.*field v .*layout"),
        (f"struct A {{}}; std::string save(A);\n{DETECTS}", "*p = Saves<A>::value;", r"cu\(6\).*save exists.*cu\(4\)"),
        ("__global__ void other() {} int x = 3", "", 'expected a ";"'),
        ("__global__ void other() {} using namespace std", "", 'expected a ";"'),
        ("", "*p = absent;", r'cu\(6\): error: identifier "absent"'),
        ("__device__ void unused() { absent(); }", "", r'cu\(4\): error: identifier "absent"'),
        (
            "static_assert(sizeof(float) == 4); struct A { int x; }; static_assert(sizeof(A) == 8);",
            "A a;",
            "static assertion",
        ),
        ('#include "mine.cuh"', "*p = mine(1);", "mine.cuh is missing.*include_dirs="),
        ("#include <torch/extension.h>", "at::Half h;", "torch/extension.h is missing"),
        ("#include <cutlass/half.h>", "cutlass::half_t h;", "package nvidia-cutlass"),
        (
            '#include "config.h"\n#ifdef WIDE\ntypedef double real;\n#else\ntypedef float real;\n#endif',
            "real r;",
            r"cu\(5\).*WIDE.*config.h",
        ),
        ("#include <config.h>\n#ifndef N\n#define N 4\n#endif", "*p = N;", r"cu\(5\).*N may be defined by config.h"),
        ("#include <cudnn.h>", "\n#if CUDNN_MAJOR > 7\n*p = 1;\n#endif\n", "CUDNN_MAJOR may be defined by cudnn.h"),
        (
            "#include <fcntl.h>\n#if O_DIRECT == 16384\n#define B\n#endif\n#ifdef B\n#define N 1\n#endif",
            "*p = N;",
            r"cu\(5\).*O_DIRECT",
        ),
        ('#include "config.h"\nstruct A { int a;\n#if MORE\nint b;\n#endif\n};', "*p = sizeof(A);", r"cu\(6\).*MORE"),
    ],
)
def test_what_would_differ_from_nvcc_is_an_error_at_its_place(prelude, statement, cause, arch):
    with pytest.raises(cudrv.CompileError, match=f"(?s){cause}") as caught:
        build(f"{HOST}{prelude}\n__global__ void k(float* p) {{\n{statement}\n}}{MAIN}", arch=arch)
    assert "__cudrv" not in str(caught.value)


def test_condition_on_a_missing_header_matters_only_to_kernels_and_can_be_settled():
    only_host = '#include "config.h"\n#if VERBOSE\nvoid log() {}\n#else\n#error no VERBOSE\n#endif'
    assert values(only_host, "1") == [1]
    default = '#include "config.h"\n#ifndef N\n#define N 4\n#endif'
    assert values(default, "N", defines={"N": 5}) + values(default, "N", options=["-UN"]) == [5, 4]
    assert values(default.replace('"config.h"', "<opencv2/core.hpp>"), "N") == [4]
    assert "config.h was not found" in build(f"{only_host}\n__global__ void k() {{}}").log


def test_curand_without_its_headers_names_the_package():
    compiler = toolchain.loaded()
    if any("curand_kernel.h" in os.listdir(folder) for folder in compiler.header_folders):
        pytest.skip("cuRAND's headers are installed")
    with pytest.raises(cudrv.CompileError, match=r"curand_kernel\.h is missing. Install the package nvidia-curand"):
        build("#include <curand_kernel.h>\n__global__ void k(curandState* state) {}")


def test_unused_device_code_that_needs_a_missing_header_is_left_out_with_a_warning():
    module = build('#include "lib.h"\n__device__ int unused(Thing t) { return 1; }\n__global__ void k() {}')
    assert re.search(r"source.cu\(2\): warning: unused is left out.*Thing", module.log)


def test_errors_in_headers_keep_their_file_and_line(tmp_path):
    (tmp_path / "a.cuh").write_text(
        "#define TWO \\\n 2 /* a\n b */\nvoid host() {\n}\n#if 0\n\n#endif\n__device__ int f = no;"
    )
    (tmp_path / "k.cu").write_text(f'{HOST}#include "a.cuh"\nvoid g(\n) {{}}\n#line 70\n__global__ void k() {{ nor; }}')
    with pytest.raises(cudrv.CompileError) as caught:
        cudrv.compile_file(tmp_path / "k.cu", defines={"A": 1}, arch="sm_90")
    assert re.findall(r"(\w+\.cuh?)\((\d+)\): error", caught.value.log) == [("a.cuh", "9"), ("k.cu", "70")]


def test_own_header_with_a_librarys_name_is_read(tmp_path):
    (tmp_path / "mpi.h").write_text("#define N 2")
    assert values("#include <mpi.h>\n#ifndef N\n#define N 1\n#endif", "N", include_dirs=[tmp_path]) == [2]


def test_attribute_after_a_struct_holds_with_no_host_code_too():
    source = 'struct A { char a; int b; } __attribute__((packed));\nextern "C"__global__ void k(char (*)[sizeof(A)]) {'
    assert build(source + "static_assert(sizeof(A) == 5); }").log == ""


def test_linked_sources_may_be_programs_too():
    library = f"{HOST}__host__ __device__ float twice(float x) {{ return 2 * x; }}\nvoid log(std::string) {{}}"
    assert values("__device__ float twice(float);", "twice(4)", link=[library]) == [8]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("__global__ void k() " + "{" * 257 + "}" * 257, "braces are nested past the limit of 256"),
        ("__global__ void k() { " + "(" * 10_001 + "1" + ")" * 10_001 + "; }", "brackets are nested past"),
        ('#include "self"', "includes are nested past the limit of 200"),
        ('#include "0"', "limit of 20,000 includes"),
    ],
    ids=["braces", "brackets", "depth", "count"],
)
def test_limits_refuse_without_the_compiler(source, cause, compilations):
    headers = {"self": '#include "self"', **{str(n): f'#include "{n + 1}"\n' * 2 for n in range(40)}, "40": ""}
    with pytest.raises(cudrv.CompileError, match=cause):
        build(source, headers=headers)
    assert not compilations


CHILD = "__global__ void child(int* p) { *p = 7; }\n__global__ void parent(int* p) { child<<<1, 1>>>(p); }\n"
LAUNCHING = pytest.mark.parametrize(
    "arguments",
    [
        {"source": CHILD},
        {"source": HOST + CHILD + MAIN},
        {"source": "#include <cuda_runtime.h>\n" + CHILD, "options": ["-rdc=true"]},
        {"source": CHILD, "link": ["__device__ int other() { return 1; }"]},
    ],
    ids=["bare", "program", "rdc", "linked"],
)


@LAUNCHING
def test_kernel_that_launches_kernels_is_linked_with_the_device_runtime(arguments):
    needs_nvrtc((12, 9), "the wheel with libcudadevrt.a")
    module = build(**arguments)
    assert (sorted(module.kernel_names), module._program.first.variables) == (["child", "parent"], ())


@LAUNCHING
@pytest.mark.hardware("the simulator has no device runtime")
def test_kernel_launches_a_kernel(arguments):
    needs_nvrtc((12, 9), "the wheel with libcudadevrt.a")
    out = cudrv.zeros(1, "i4")
    cudrv.compile(**arguments).kernel("parent")(out, grid=1, block=1)
    assert out.to_host()[0] == 7


@pytest.mark.parametrize("options", [[], ["-rdc=true"]], ids=str)
def test_function_with_no_body_is_named(options):
    with pytest.raises(cudrv.CompileError, match=r"lib::absent\(int\) is declared but not defined"):
        build(
            "namespace lib { __device__ int absent(int); }\n__global__ void k(int* p) { *p = lib::absent(1); }",
            options=options,
        )


WGMMA = '__global__ void k(int* p) { asm volatile("wgmma.fence.sync.aligned;"); *p = __CUDA_ARCH_FEAT_SM90_ALL; }'


def test_source_that_needs_sm_90a_gets_it():
    assert build(WGMMA).kernel_names == ("k",)
    assert build(WGMMA.replace("__CUDA_ARCH_FEAT_SM90_ALL", "1") + MAIN).kernel_names == ("k",)


@pytest.mark.hardware("the simulator has no wgmma")
def test_wgmma_runs_with_no_arch():
    if cudrv.context().device.compute_capability != (9, 0):
        pytest.skip("needs Hopper")
    out = cudrv.to_device(np.zeros(1, "i4"))
    cudrv.compile(WGMMA).kernel("k")(out, grid=1, block=128)
    assert out.to_host()[0] == 1
