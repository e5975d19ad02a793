"""The names of the C, C++ and CUDA libraries that nvcc gives to kernels."""

import cmath
import math
import re
import struct
from pathlib import Path

import numpy as np
import pytest

import cudrv
from cudrv.bindings import nvrtc
from cudrv.compiler import bundled, toolchain
from cudrv.compiler.source import library_names
from support import slow

MAIN = "int main() {}\n"
MODES = pytest.mark.parametrize("host", ["", MAIN], ids=["kernels", "program"])
STAND_INS = Path(bundled.STANDARD_HEADERS)
CXX_HEADERS = "algorithm array bit complex functional initializer_list limits new numeric optional tuple type_traits"
SAME = "template <class, class> constexpr bool same = false;\ntemplate <class T> constexpr bool same<T, T> = true;\n"


def includes(*headers):
    return "".join(f"#include <{header}>\n" for text in headers for header in text.split())


def evaluate(prelude, expressions, setup="", **arguments):
    """`i`, `f` and `d` are 2 as an int, a float and a double, which the compiler cannot fold."""
    lines = "".join(f"  out[{index}] = {text};\n" for index, text in enumerate(expressions))
    source = f"{prelude}\n__global__ void k(double* out, int i, float f, double d) {{\n{setup}\n{lines}}}"
    module = cudrv.compile(source, **arguments)
    assert module.log == ""
    out = cudrv.zeros(len(expressions), "f8")
    module.kernel("k")(out, 2, 2.0, 2.0, grid=1, block=1)
    return dict(zip(expressions, out.to_host().tolist(), strict=True))


def check(prelude, expected, setup="", rel=1e-12, **arguments):
    expected = {text: float(value) for text, value in expected.items()}
    assert evaluate(prelude, list(expected), setup, **arguments) == pytest.approx(expected, rel=rel, abs=0)


def needed(code):
    return library_names.headers_for(set(re.findall(r"\w+", code)), set(re.findall(r"\w+::\w+", code)))


@pytest.mark.parametrize("space", ["", "std::"])
def test_maths_takes_integers_and_mixed_arguments(space):
    names = "acosh asinh atan ceil cos cosh erf erfc exp expm1 fabs floor log log10 log1p log2 sin sinh sqrt"
    expected = {
        **{f"{name}(i)": getattr(math, name)(2) for name in (*names.split(), "tan", "tanh", "trunc")},
        **{"cbrt(i)": 2 ** (1 / 3), "exp2(i)": 4, "asin(i > 0)": math.pi / 2, "tgamma(i + 3)": 24, "logb(i * 9)": 4},
        **{"ilogb(i * 9)": 4, "lround(i)": 2, "llrint('a')": 97, "fdim(7, f)": 5, "remainder(7, d)": -1},
        **{"fma(f, f, 16777217)": 16777221, "ldexp(3, i)": 12, "scalbn(3u, i)": 12, "frexp(i * 3, &n)": 0.75},
        **{"remquo(7, f, &n)": -1, "nextafter(i, 3)": math.nextafter(2, 3), "hypot(i, 1.5f)": 2.5, "abs(-f)": 2},
        **{"isnan(i)": 0, "isfinite(i)": 1, "signbit(-i)": 1, "signbit(-d)": 1, "signbit(-f)": 1, "isnormal(i)": 1},
        **{"isnormal(f * 1e-40f)": 0, "fpclassify(f * 1e-40f) == FP_SUBNORMAL": 1, "fpclassify(d - 2) == FP_ZERO": 1},
        **{"fpclassify(d * 1e-40) == FP_NORMAL": 1, "fpclassify(f * INFINITY) == FP_INFINITE": 1},
        **{"isgreater(3, f)": 1, "islessequal(f, NAN)": 0, "isunordered(d, NAN)": 1, "islessgreater(f, d)": 0},
    }
    check(includes("cmath"), {space + text: value for text, value in expected.items()}, "int n;")


def test_maths_has_nvccs_result_types():
    types = {
        "double": "tanh(i); pow(f, i); std::pow(f, i); pow(i, i); fma(f, f, i); fdim(f, d); ldexp(i, i); fmax(f, i)",
        "float": "tanh(f); pow(f, f); std::pow(f, f); fma(f, f, f); ldexp(f, i); std::abs(f); std::hypot(f, f, f)",
        "long": "lround(i); lround(f); abs(1L)",
        "int": "abs(i); ilogb(i); fpclassify(f)",
        "bool": "isnan(i); isgreater(f, d)",
    }
    expected = {f"same<decltype({call}), {name}>": 1 for name, calls in types.items() for call in calls.split("; ")}
    expected["pow(f + 0.1f, i + 9)"] = float(np.float32(2.1)) ** 11
    check(MAIN + SAME, expected)


def test_users_own_names_win():
    prelude = """#include <math.h>
#include <stdlib.h>
typedef unsigned long long ulong;
typedef short uint;
typedef double float_t;
template <class T> __device__ T tanh(T x) { return x + 5; }
template <class T> __device__ T fdim(T x, T y) { return x * y; }
__device__ bool isnormal(float) { return false; }
"""
    check(prelude, {"tanh(i)": 7, "fdim(i, 4)": 8, "isnormal(f)": 0, "sizeof(uint)": 2})
    check("typedef short ulong;", {"M_PI": math.pi, "sizeof(ulong)": 2})


@MODES
@pytest.mark.parametrize("options", [[], ["-std=c++14"]], ids=["c++17", "c++14"])
def test_c_headers_inside_extern_c(host, options):
    check(f'{host}extern "C" {{\n{includes("stdint.h math.h stdio.h")}}}', {"(uint8_t)-1": 255}, options=options)
    names = [path.name for path in STAND_INS.glob("*.h") if not path.name.startswith(("cuda_", "__"))]
    expected = {
        **{"sizeof(uint) + sizeof(ushort) + sizeof(u_char)": 7, "(ulong)-1": 2.0**64, "(ssize_t)-1": -1, "tanh(0)": 0},
        **{"M_PIf": np.float32(math.pi), "RAND_MAX": 2**31 - 1, "EXIT_FAILURE": 1, "INTMAX_C(1) << 40": 2**40},
        **{"INT_LEAST8_MIN": -128, "sizeof(PRId64) > 2": 1, "LDBL_DIG": 15, "CU_TENSOR_MAP_SWIZZLE_128B": 3},
        **{"sizeof(CUtexObject) + sizeof(CUsurfObject)": 16, "CUFFT_Z2Z": 0x69, "alignof(cufftComplex)": 8},
        **{"sizeof(cufftCallbackLoadC)": 8, "sizeof(half) + sizeof(__nv_bfloat16)": 4},
    }
    check(f'{host}extern "C" {{\n{includes(*sorted(names), "sys/types.h")}}}', expected, options=options)


def test_programs_have_nvccs_integer_types_also_with_libcudacxx():
    prelude = includes("cstdint inttypes.h cuda/std/cstdint cuda/std/cmath cuda/std/limits") + SAME
    signed = "int64_t std::int64_t cuda::std::int64_t intptr_t intmax_t int_fast16_t int_fast32_t decltype(INT64_C(1))"
    expected = {
        **{f"same<{name}, long>": 1 for name in signed.split()},
        **{"same<cuda::std::uint64_t, size_t>": 1, "sizeof(PRId64)": 3, "INT_FAST16_MAX": 2.0**63},
        **{"cuda::std::numeric_limits<int64_t>::min() == INT64_MIN": 1, "-INFINITY": -math.inf, "isnan(NAN)": 1},
    }
    check(MAIN + prelude, expected)
    check(includes("stdint.h") + SAME, {"same<int64_t, long long>": 1})


@MODES
def test_numeric_limits(host):
    expected = {}
    for name, dtype in {"signed char": "i1", "unsigned short": "u2", "int": "i4", "unsigned long": "u8"}.items():
        info = np.iinfo(dtype)
        expected |= {f"L<{name}>::lowest()": info.min, f"L<const {name}>::max()": info.max}
        expected[f"L<{name}>::digits10"] = len(str(info.max)) - 1
    for name, info in {"float": np.finfo("f4"), "double": np.finfo("f8")}.items():
        members = {"min()": info.tiny, "lowest()": info.min, "epsilon()": info.eps, "infinity()": math.inf}
        members |= {"denorm_min()": info.smallest_subnormal, "digits10": info.precision, "max_exponent": info.maxexp}
        members |= {"min_exponent": info.minexp + 1, "min_exponent10": math.ceil(math.log10(info.tiny))}
        expected |= {f"L<{name}>::{member}": value for member, value in members.items()}
    expected |= {"isnan(L<float>::quiet_NaN())": 1, "L<bool>::max()": 1, "L<float2>::is_specialized": 0}
    check(host + includes("limits") + "template <class T> using L = std::numeric_limits<T>;", expected)


@MODES
def test_cxx_library_under_using_namespace_std(host):
    prelude = includes(CXX_HEADERS, "utility") + (
        """
struct Mine { int a; template <size_t> __device__ int get() const { return a; } };
namespace std {
template <> struct numeric_limits<Mine> { static constexpr int digits = 5; };
template <> struct is_arithmetic<Mine> : true_type {};
template <> struct tuple_size<Mine> : integral_constant<size_t, 1> {};
template <> struct tuple_element<0, Mine> { typedef int type; };
template <> struct hash<Mine> { __device__ size_t operator()(Mine x) const { return x.a; } };
}
using namespace std;
__device__ optional<int> halved(int n) { if (n % 2) return nullopt; return n / 2; }
"""
    )
    setup = """
array<int, 4> a{3, i, 9, 5};
auto [p, q] = make_pair(i, 1.5);
const auto [r, s, t] = tuple_cat(make_tuple(f), pair(7, 'a'));
auto [own] = Mine{8};
int x = 1, y = 2, z = 0, sums[4];
swap(x, y);
tie(z, ignore) = make_tuple(i + 4, 0);
auto turned = a;
rotate(turned.begin(), turned.begin() + 1, turned.end());
partial_sum(begin(a), end(a), sums);
"""
    expected = {
        **{"min(i, 1) + max(f, 3.0f) + min(short(i), short(5))": 6, "std::max({1, i, 0})": 2, "clamp(i, 3, 5)": 3},
        **{"isnan(std::min(f * NAN, f))": 1, "min(f * NAN, f)": 2, "minmax(i, 1).second": 2, "x * 10 + y": 21},
        **{"a.at(2) + a.back() + get<1>(a) + size(a)": 20, "*a.rbegin()": 5, "a < turned": 0, "turned[3]": 3},
        **{"p + q + r + s + t + own + z": 123.5, "get<float>(tuple(i, f))": 2, "tuple(i, 1) < tuple(i, 2.5)": 1},
        **{"apply(multiplies<>(), tuple(i, 4))": 8, "invoke(&Mine::a, Mine{4})": 4, "hash<Mine>()({3})": 3},
        **{"accumulate(a.begin(), a.end(), 0)": 19, "sums[2]": 14, "lower_bound(sums, sums + 4, 6) - sums": 2},
        **{"*max_element(a.begin(), a.end(), greater<int>())": 2, "gcd(-6 * i, 18)": 6, "lcm(i * 2, 6)": 12},
        **{"midpoint(i + 3, 0)": 3, "count(a.begin(), a.end(), 9)": 1, "equal(sums, sums + 1, a.begin())": 1},
        **{"halved(i).value()": 1, "halved(3).value_or(-1)": -1, "halved(3) == nullopt": 1, "halved(3) < halved(i)": 1},
        **{"bit_cast<unsigned>(f)": struct.unpack("I", struct.pack("f", 2))[0], "popcount(0xF0u + i)": 5},
        **{
            "countl_zero(uint8_t(i))": 6,
            "countr_zero(0ull + i - 2)": 64,
            "bit_ceil(3u + i)": 8,
            "rotr(3u, i)": 3 << 30,
        },
        **{"integral_constant<int, bit_width(9u)>()": 4, "to_integer<int>(byte(i) << 2 | byte{1})": 9},
        **{"numeric_limits<Mine>::digits + is_arithmetic_v<Mine>": 6, "make_index_sequence<700>::size()": 700},
        **{"is_same_v<common_type_t<int, float&, char>, float>": 1, "is_same_v<decay_t<const int[2]>, const int*>": 1},
        **{"is_same_v<make_unsigned_t<const long>, const unsigned long>": 1, "is_invocable_v<plus<int>, int>": 0},
        **{"*launder(new (&x) int(i))": 2},
    }
    check(host + prelude + includes("math.h"), expected, setup)


def test_layouts_are_nvccs():
    """The Itanium ABI's, for the classes of libstdc++."""
    prelude = includes("complex tuple optional thrust/complex.h") + "struct Held { float a; std::complex<float> z; };"
    layouts = {
        **{"Held": (12, 4), "std::complex<double>": (16, 8), "thrust::complex<float>": (8, 8)},
        **{"std::tuple<char, double, int>": (24, 8), "std::tuple<char, char, int>": (8, 4), "std::tuple<>": (1, 1)},
        **{"std::tuple<int, std::true_type>": (4, 4), "std::optional<short>": (4, 2), "std::array<int, 0>": (1, 1)},
    }
    layouts["std::tuple<char, std::tuple<char, int>>"] = (12, 4)
    expected = {f"sizeof({name}) * 100 + alignof({name})": 100 * size + at for name, (size, at) in layouts.items()}
    expected["(char*)&std::get<0>(t) - (char*)&t"] = 16
    check(prelude, expected, "std::tuple<char, double, int> t;")


@pytest.mark.parametrize(("space", "real", "rel"), [("std", "double", 1e-12), ("thrust", "float", 3e-6)])
def test_complex_functions(space, real, rel):
    names = "exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
    z, w = 1 + 2j, -2 - 0.5j
    values = {
        f"{space}::{name}({text})": getattr(cmath, name)(x)
        for name in names.split()
        for text, x in zip("zw", (z, w), strict=True)
    }
    values |= {"z * Z(0, 1)": -2 + 1j, "z / w": z / w, "2 / z - 1": 2 / z - 1, "conj(z) + -w": z.conjugate() - w}
    values |= {"pow(z, w)": z**w, "pow(z, 3)": z**3, "pow(2, z)": 2**z, "(Z(z) *= w) += 1": z * w + 1}
    values |= {f"{space}::polar<{real}>(2, 1)": cmath.rect(2, 1), "sqrt(Z(-4, -0.0))": -2j, "pow(Z(), 2)": 0j}
    values |= {
        "Z(1e30, 1e30) / Z(2e30, 0)": 0.5 + 0.5j,
        "sqrt(w / 8)": cmath.sqrt(w / 8),
        "log(z / 2)": cmath.log(z / 2),
    }
    expected = {f"({text}).{part}()": getattr(x, part) for text, x in values.items() for part in ("real", "imag")}
    expected |= {"abs(z)": abs(z), "norm(z)": 5, "arg(w)": cmath.phase(w), "z == w": 0, "Z(2) == d": 1}
    setup = f"typedef {space}::complex<{real}> Z;\nconst Z z(1, i), w(-i, -0.5);"
    check(includes("thrust/complex.h"), expected, setup, rel)


@pytest.mark.parametrize("name", ["std::complex<float>", "thrust::complex<float>"])
def test_complex_parameters_take_numpys(name):
    source = includes("thrust/complex.h") + f"__global__ void k({name}* x, {name} by) {{ *x *= by; }}"
    kernel, x = cudrv.compile(source).kernel("k"), cudrv.to_device(np.array([1 + 2j], "c8"))
    kernel(x, 1j, grid=1, block=1)
    assert (kernel.signature, x.to_host()[0]) == (f"{name}*, {name}", -2 + 1j)


@MODES
@pytest.mark.parametrize("step", [1, slow(-1)], ids=["ours-first", "nvidias-first"])
def test_nvidias_headers_before_and_after(host, step):
    ours = includes(
        CXX_HEADERS, "sys/types.h cstdint cmath cfloat cuda.h cufftXt.h thrust/complex.h thrust/swap.h thrust/extrema.h"
    )
    theirs = includes(
        "cub/cub.cuh cooperative_groups.h cooperative_groups/reduce.h cooperative_groups/scan.h cuda/pipeline",
        "cooperative_groups/memcpy_async.h cuda/barrier cuda_pipeline.h cuda_awbarrier.h cuda_fp8.h cuda/std/complex",
        "thrust/tuple.h thrust/pair.h thrust/functional.h",
    )
    setup = (
        "int x = 1;\nthrust::swap(x, i);\nconst auto [a, b] = std::tuple(1, 2);\nauto [c, e] = cuda::std::pair(3, 4);"
    )
    # Under an old NVRTC, Thrust warns of its own use of a deprecated class.
    quiet = ["--diag-suppress=1444"] * (nvrtc.version() < (12, 8))
    expected = {"thrust::max(x, i)": 2, "thrust::get<1>(thrust::make_tuple(a, b))": 2, "thrust::plus<int>()(c, e)": 7}
    check(host + "".join([ours, theirs][::step]), expected, setup, options=quiet)


def test_curand():
    if not any(Path(folder, "curand_kernel.h").is_file() for folder in toolchain.loaded().header_folders):
        pytest.skip("needs cuRAND's headers")
    setup = "curandStatePhilox4_32_10_t state;\ncurand_init(0, 0, 0, &state);"
    # Random123's known answer for a key and counter of zeros.
    check(includes("cmath curand_kernel.h curand_mtgp32_kernel.h"), {"curand(&state)": 0x6627E8D5}, setup)


@pytest.mark.parametrize(
    "expected",
    [
        {"std::min<uint32_t>(i, UINT_MAX) + (uint)FLT_DIG + offsetof(float2, y) + tanh(0) + std::abs(-i)": 14},
        {"std::numeric_limits<std::int8_t>::max() + std::is_same_v<std::size_t, ulong> + sizeof(std::byte)": 129},
        {"std::get<0>(std::make_tuple(std::lerp(0, 4, 0.5))) + std::pow(std::complex<double>(i), 2).real()": 6},
        {"__half2float(__hadd(half(f), half(1))) + (float)__nv_bfloat16(f) + sizeof(__nv_fp8x2_e4m3)": 7},
        {"cuCrealf(cufftComplex{f, 0}) + sizeof(CUtensorMap) + CUDA_R_16F + (CUDART_PI_F > 3)": 133},
    ],
    ids=["c", "traits", "containers", "halves", "cuda"],
)
def test_program_has_what_its_host_headers_would_bring(expected):
    check(includes("iostream cublas_v2.h") + MAIN, expected)


def test_headers_for_gives_no_more():
    assert needed("out[threadIdx.x] = sqrtf(x) + min(a, b) + __hiloint2double(c, d) + halfway + std_dev") == []
    assert needed("std::max(a, b)") == ["__cudrv/min_max.h"]
    assert needed("cub::BlockLoad<T, 4, 1, cub::BLOCK_LOAD_DIRECT>") == ["stdint.h", "cub/block/block_load.cuh"]
    assert needed("cub::BlockReduce cub::LaneId") == ["stdint.h", "cub/cub.cuh"]


def test_every_macro_of_the_c_headers_is_known():
    files = "limits.h float.h stdint.h inttypes.h stddef.h stdlib.h __cudrv/math_macros.h"
    macros = {
        name for file in files.split() for name in re.findall(r"#define ([^_]\w+)", (STAND_INS / file).read_text())
    }
    assert [name for name in macros if not library_names.defines_macro(name)] == []
    assert not any(map(library_names.defines_macro, ["PI", "MAX", "min", "uint", "UINT8_MIN", "M_TAU"]))
    lines = "".join(f"#ifndef {name}\n#error {name}\n#endif\n" for name in sorted(macros))
    check(MAIN + includes("cfloat cinttypes") + lines, {"INFINITY": math.inf})
