"""The files that people have: their headers, their encodings and their mistakes."""

import codecs
import functools
import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import cudrv
from cudrv.bindings import installations, nvrtc
from cudrv.compiler import bundled, toolchain

build = functools.partial(cudrv.compile, arch="sm_90")
build_file = functools.partial(cudrv.compile_file, arch="sm_90")
C_HEADERS = ["stdint", "stddef", "math", "float", "limits", "stdio", "stdlib", "string", "assert"]
HABITS = "".join(
    f"#include <{name}>\n"
    for name in (
        *(spelling for name in C_HEADERS for spelling in (f"{name}.h", f"c{name}")),
        *("stdbool.h", "cuda_runtime.h", "cuda.h", "device_launch_parameters.h"),
    )
)
SAVED = {
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "bare-utf-16-le": lambda text: text.encode("utf-16-le"),
    "bare-utf-16-be": lambda text: text.encode("utf-16-be"),
    "latin-1": lambda text: text.encode("latin-1"),
    "ctrl-z": lambda text: text.encode() + b"\x1a",
}


def evaluate(prelude, expressions, **arguments):
    lines = "".join(f"  out[{index}] = {text};\n" for index, text in enumerate(expressions))
    module = cudrv.compile(f"{prelude}\n__global__ void k(double* out) {{\n{lines}}}", **arguments)
    assert module.log == ""
    out = cudrv.zeros(len(expressions), "f8")
    module.kernel("k")(out, grid=1, block=1)
    return dict(zip(expressions, out.to_host().tolist(), strict=True))


@pytest.mark.parametrize(
    ("prelude", "options"), [(HABITS, []), (HABITS, ["-std=c++14"]), ("", [])], ids=["c++17", "c++14", "no-includes"]
)
def test_standard_constants_have_their_values(prelude, options):
    single, double = np.finfo("f4"), np.finfo("f8")
    expected = {
        **{"M_PI": math.pi, "M_E": math.e, "M_SQRT2": math.sqrt(2), "M_LN2": math.log(2), "M_PI_4": math.pi / 4},
        **{"-INFINITY": -math.inf, "HUGE_VAL": math.inf, "isnan(NAN)": 1, "sizeof(INFINITY)": 4},
        **{"FLT_MAX": single.max, "FLT_MIN": single.tiny, "FLT_EPSILON": single.eps},
        **{"DBL_MAX": double.max, "DBL_MIN": double.tiny, "DBL_EPSILON": double.eps},
        **{"INT_MIN": -(2**31), "UINT_MAX": 2**32 - 1, "LLONG_MIN": -(2**63), "CHAR_BIT": 8, "SIZE_MAX": 2.0**64},
        **{"INT8_MIN": -128, "UINT16_MAX": 65535, "INT64_MAX": 2.0**63, "(uint8_t)-1": 255, "(int16_t)65535": -1},
        **{"sizeof(uintptr_t)": 8, "UINT64_C(1) << 40": 2**40, "offsetof(float4, z)": 8},
    }
    assert evaluate(prelude, list(expected), options=options) == expected


@pytest.mark.slow
def test_std_names_and_libcudacxx_agree_in_either_order():
    theirs = "#include <cuda/std/cmath>\n#include <cuda/std/cstdint>\n"
    ours = HABITS + "#include <limits>\n#include <type_traits>\n#include <utility>\n"
    expected = {
        "std::sqrt(6.25f) + std::abs(-2) + std::fmax(1.0, -INFINITY)": 5.5,
        "sqrt(9) + pow(2, 3.0f) + fmin(1.5f, 2.0) + log2(8u) + cuda::std::fmax(1.0, 2.0f)": 17.5,
        "sizeof(sqrt(2.0f)) + sizeof(std::pow(2.0f, 2.0f))": 8,
        "std::is_same<std::uint64_t, cuda::std::uint64_t>::value": 1,
        "std::numeric_limits<short>::max()": 32767,
    }
    for prelude in (ours + theirs, theirs + ours):
        assert evaluate(prelude, list(expected)) == expected


def test_half_bfloat_and_complex():
    prelude = "".join(f"#include <{name}.h>\n" for name in ("stdint", "math", "cuda_fp16", "cuda_bf16", "cuComplex"))
    expected = {
        "__half2float(__float2half(0.1f))": float(np.float16(0.1)),
        "__bfloat162float(__float2bfloat16(257.0f))": 256,
        "cuCimagf(cuCmulf(make_cuComplex(1, 2), make_cuComplex(3, 4)))": ((1 + 2j) * (3 + 4j)).imag,
    }
    assert evaluate(prelude, list(expected)) == expected


def test_tensor_core_header():
    if not any(Path(folder, "crt").is_dir() for folder in toolchain.loaded().header_folders):
        pytest.skip("needs the crt headers, which the extras bring")
    source = """#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(const half* x) {
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  load_matrix_sync(a, x, 16);
}"""
    assert build(source).kernel("k").signature == "const __half*"


def test_cub_by_its_usual_header():
    module = cudrv.compile(
        HABITS
        + """#include <cub/cub.cuh>
__global__ void total(const T* x, T* out) {
  __shared__ cub::BlockReduce<T, 64>::TempStorage storage;
  T sum = cub::BlockReduce<T, 64>(storage).Sum(x[threadIdx.x]);
  if (threadIdx.x == 0) *out = sum;
}""",
        defines={"T": "int"},
    )
    out = cudrv.zeros(1, "i4")
    module.kernel("total")(cudrv.to_device(np.arange(64, dtype="i4")), out, grid=1, block=64)
    assert (out.to_host()[0], module.kernel_names) == (63 * 32, ("total",))


def test_short_macro_and_the_libraries_that_use_its_name():
    source = """
#ifndef T
#define T double
#endif
#undef MINE
#define MINE 3
#include <stdint.h>
#include <cuda_fp16.h>
#include <cub/block/block_reduce.cuh>
#include <cooperative_groups.h>
__global__ void k(T* x) { *x = N + size; static_assert(MINE == 3); }
"""
    assert (
        build(source, defines={"T": "float", "N": 4, "size": 2, "MINE": 1, "BLOCK_THREADS": 64}).kernel("k").signature
        == "float*"
    )


def test_macros_that_configure_nvidias_headers_reach_them():
    source = "#include <cuda_fp16.h>\n__global__ void k(T* x) { *x = *x + *x; }"
    assert build(source, defines={"T": "__half"}).kernel("k").signature == "__half*"
    with pytest.raises(cudrv.CompileError, match="conversion"):
        build(source, defines={"T": "__half", "__CUDA_NO_HALF_OPERATORS__": 1})


def test_ndebug_turns_assert_off():
    source = "#include <assert.h>\n__global__ void k(int n) { assert(n); }"
    assert b"__assertfail" in build(source, arch="compute_90").image
    assert b"__assertfail" not in build(source, arch="compute_90", defines={"NDEBUG": None}).image


def test_users_own_standard_names_are_left_alone(tmp_path):
    (tmp_path / "stdint.h").write_text("typedef short int32_t;")
    source = "#include <stdint.h>\n__global__ void k(int32_t) {}"
    assert build(source, include_dirs=[tmp_path]).kernel("k").signature == "short"
    assert evaluate("#ifndef M_PI\n#define M_PI 3\n#endif\ntypedef long int64_t;", ["M_PI"]) == {"M_PI": 3}


def test_headers_are_those_of_the_loaded_nvrtc(tmp_path):
    major = nvrtc.version()[0]
    assert evaluate("#include <cuda_runtime.h>", ["CUDART_VERSION / 1000"]) == {"CUDART_VERSION / 1000": major}
    (tmp_path / "include").mkdir()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / f"libnvrtc.so.{major}").touch()
    for version in (major, major + 1):
        (tmp_path / "include" / "cuda_runtime_api.h").write_text(f"#define CUDART_VERSION  {version}010\n")
        (found,) = (each for each in installations.in_folder("a test", str(tmp_path / "lib")) if each.major == major)
        assert (str(tmp_path / "include") in found.parts.values()) == (version == major)
    assert bundled.STANDARD_HEADERS not in toolchain.loaded().header_folders


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_saved_forms_give_the_same_binary(save, tmp_path):
    files = {
        "k.cu": '// café\n#include "sub/a.cuh"\n#include "sub/a.cuh"\n__global__ void k(int* x) { *x = A; }\n',
        "sub/a.cuh": '#pragma once\n// é\n#include "../b.cuh"\n#define A \\\n  (B + 1)\n__global__ void a(B_t) {}\n',
        "b.cuh": "// é\nconstexpr int B = 4;\ntypedef short B_t;\n",
    }
    folder, images = tmp_path / "mes données", []
    (folder / "sub").mkdir(parents=True)
    for encode in (str.encode, save):
        for name, text in files.items():
            (folder / name).write_bytes(encode(text))
        module = build_file(folder / "k.cu")
        assert [module.kernel(name).signature for name in module.kernel_names] == ["int*", "short"]
        images.append(module.image)
    assert images[0] == images[1]


@pytest.mark.parametrize("include", ["#include NAME", '#include "sub\\a.cuh"', '#define B "sub/a.cuh"\n#include B'])
def test_header_is_cleaned_however_it_is_named(include, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "a.cuh").write_bytes(SAVED["cr"]("// a comment\n__global__ void a() {}\n"))
    (tmp_path / "k.cu").write_text(include)
    assert build_file(tmp_path / "k.cu", defines={"NAME": '"sub/a.cuh"'}).kernel_names == ("a",)


def test_one_header_by_several_paths_and_in_a_cycle(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "real" / "a.cuh").write_text('#pragma once\n#include "../link/a.cuh"\nstruct A { int a; };')
    source = '#include <real/a.cuh>\n#include "link/a.cuh"\n__global__ void k(A) {}'
    assert build(source, include_dirs=[tmp_path]).kernel("k").signature == "A"


def test_blanks_after_a_backslash_join_lines_as_under_nvcc():
    prelude = '#define SUM 1 + \\ \t\n 2\n//  /\\ \n// /  \\\n\n__device__ const char text[] = R"(\\ \n)";'
    assert list(evaluate(prelude, ["SUM", "sizeof(text)"]).values()) == [3, 4]
    with pytest.raises(cudrv.CompileError, match=r"k\.cu\(2\): this comment ends in a backslash"):
        build("__global__ void k(int* x) {\n  // see C:\\dir\\ \n  *x = 1;\n}", name="k.cu")


def test_slashes_in_strings_and_block_comments_start_no_comment():
    prelude = '#define URL "a://" \\ \n "b"\n#define TWO /* a://b */ \\ \n 2\n/* a://b \\ \n c */'
    assert list(evaluate(prelude, ["sizeof(URL)", "TWO"]).values()) == [6, 2]


def test_a_macro_is_popped_and_the_byte_order_is_little():
    pushed = '#define N 16\n#pragma push_macro("N")\n#undef N\n#define N 32\n#pragma pop_macro("N")'
    assert evaluate(pushed, ["N"]) == {"N": 16}
    order = "#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__\n#define BIG 1\n#else\n#define BIG 0\n#endif"
    assert evaluate(order, ["BIG"]) == {"BIG": 0}


def test_source_that_includes_itself(tmp_path):
    text = '#ifndef T\n#define T int\n#include "k.cu"\n#else\n__global__ void k(T) {}\n#endif\n'
    (tmp_path / "k.cu").write_text(text)
    assert build_file(tmp_path / "k.cu").kernel("k").signature == "int"


def test_include_inside_a_raw_string_is_only_text(tmp_path):
    (tmp_path / "a.cuh").write_bytes(codecs.BOM_UTF8)
    text = '\n#include "a.cuh"\n'
    assert evaluate(
        f'#include "a.cuh"\n#define SIZE sizeof(T)\nconstexpr char T[] = R"({text})";',
        ["SIZE"],
        include_dirs=[tmp_path],
    ) == {"SIZE": len(text) + 1}


@pytest.mark.parametrize("faulty", ["k.cu", "a.cuh"])
def test_error_is_on_the_users_own_line(faulty, tmp_path):
    lines = {"k.cu": '#include "a.cuh"\n' + "\n" * 5, "a.cuh": "#include <stdint.h>\n" + "// é\n" * 5}

    def compile_with(value):
        for name, start in lines.items():
            last = f"__device__ int in_{name[0]} = {value if name == faulty else 1};\n"
            (tmp_path / name).write_bytes(SAVED["bom-crlf"](start + last + f"__global__ void {name[0]}() {{}}"))
        return build_file(tmp_path / "k.cu", defines={"T": "float"})

    with pytest.raises(cudrv.CompileError, match=re.escape(f"{tmp_path / faulty}(7): error")) as caught:
        compile_with("missing")
    assert f"__device__ int in_{faulty[0]} = missing;" in caught.value.log
    assert "__cudrv" not in str(caught.value)
    assert compile_with(2).kernel_names == ("k", "a")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("float helper(float x) { return x; }", "has no kernel"),
        ("#include <iostream>\nint main() {}", "has no kernel"),
        ('#include "mine.cuh"', "Give the folder of mine.cuh in include_dirs="),
        ("#include <cuda/absent>\n__global__ void k(cuda::absent) {}", "nvidia-cuda-cccl.*cu1[23] extra"),
        ("__global__ void k() {", r'expected a "\}"'),
        ("__global__ void k() {}\n/* open", "comment unclosed"),
        ("// 表\n__global__ void k() {}".encode("shift-jis"), r"source.cu\(1\).*hide the next line"),
        (b"\x7fELF\2\1\1" + bytes(100), "cudrv.load takes"),
        (bytes(range(1, 256)) * 4, "binary file"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_compile_says_why(source, cause):
    with pytest.raises(cudrv.CompileError, match=cause) as caught:
        build(source)
    assert "__cudrv" not in str(caught.value)


def test_host_code_under_a_guard_is_left_out():
    source = "__global__ void k() {}\n#ifndef __CUDACC_RTC__\n#include <vector>\nint main() { k<<<1, 1>>>(); }\n#endif"
    assert build(source).kernel_names == ("k",)


def test_huge_and_endless_files_are_refused_without_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setattr(nvrtc, "compile", None)
    with open(tmp_path / "huge.cu", "wb") as file:
        file.truncate(1 << 40)
    for attempt in (tmp_path / "huge.cu", "/dev/zero"):
        with pytest.raises(cudrv.CompileError, match="limit of 64 MiB"):
            build_file(attempt)
    with pytest.raises(cudrv.CompileError, match="limit of 64 MiB"):
        build(" " * ((64 << 20) + 1))


def test_bad_header_matters_only_where_it_is_included():
    source = f'#if WANTED\n#include "{sys.executable}"\n#endif\n__global__ void k() {{}}'
    assert build(source, defines={"WANTED": 0}).kernel_names == ("k",)
    with pytest.raises(cudrv.CompileError, match=f"{re.escape(sys.executable)} is not source text"):
        build(source, defines={"WANTED": 1})


def test_kernels_of_macros_headers_and_conditions_take_one_compilation(compilations):
    module = build(
        """
#include "more.cuh"
#define KERNEL extern "C" __global__
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define BOUNDS(n) __launch_bounds__(n)
#define MAKE(T, ...) KERNEL void JOIN(fill_, T)(T* x, __VA_ARGS__) {}
#define BEGIN namespace lib {
#define END }
MAKE(float, int, char)
BEGIN MAKE(short, bool) END
constexpr __device__ int twice(int n) { return 2 * n; }
KERNEL void BOUNDS(twice(32)) plain(int) {}
__global__ void NAME(double) {}
#ifdef ABSENT
namespace lib { __global__ void absent() {} }
__global__ void either(int) {}
#else
__global__ void either(char) {}
#endif
""",
        headers={"more.cuh": "__global__ void included(unsigned) {}", "unused.cuh": "__global__ void unused() {}"},
        defines={"NAME": "chosen"},
    )
    assert {name: module.kernel(name).signature for name in module.kernel_names} == {
        "fill_float": "float*, int, char",
        "lib::fill_short": "short*, bool",
        "plain": "int",
        "chosen": "double",
        "either": "char",
        "included": "unsigned int",
    }
    assert module.kernel("NAME") is module.kernel("chosen")
    assert (len(compilations), module.log) == (1, "")


def test_kernels_that_cannot_be_guessed_are_found_too():
    body = "__global__ void NAME(TYPE) {}\n#undef NAME\n#undef TYPE\n"
    source = "".join(f'#define NAME {n}\n#define TYPE {t}\n#include "body"\n' for n, t in (("a", "int"), ("b", "char")))
    source += 'namespace hidden {\n#include "c"\n}'
    module = build(source, headers={"body": body, "c": 'extern "C" __global__ void c(short) {}'})
    assert [module.kernel(name).signature for name in "ab"] == ["int", "char"]
    assert sorted(module.kernel_names) == ["a", "b", "hidden::c"]
