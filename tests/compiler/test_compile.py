"""Compiling and signatures. With `arch`, none of it needs a GPU."""

import functools
import pickle

import pytest

import cudrv
from cudrv.compiler import target
from support import KERNELS

build = functools.partial(cudrv.compile, arch="sm_90")


def signatures(module):
    return {name: module.kernel(name).signature for name in module.kernel_names}


def test_signature_is_the_real_type_behind_typedefs_and_macros():
    module = build("""
typedef unsigned short Count;
#define REAL double
struct Point { float x, y; };
struct Hidden;
enum class Mode : char { a };
extern "C" __global__ void none() {}
extern "C" __global__ void scalars(bool, char, signed char, Count, long, size_t, const REAL, Mode, float4, Point) {}
__global__ void pointers(const float* __restrict__, void*, volatile int*, const Point*, Hidden*, int**,
                         const float (*)[3]) {}
""")
    assert signatures(module) == {
        "none": "",
        "scalars": "bool, char, signed char, unsigned short, long long, unsigned long long, double, "
        "Mode, float4, Point",
        "pointers": "const float*, void*, int*, const Point*, Hidden*, int**, const float*",
    }
    assert module.image.startswith(b"\x7fELF")
    assert module.log == ""


def test_kernels_are_found_however_they_are_written():
    module = build(
        """
#include "more.cuh"
// __global__ void commented() {}
const char* const text = "__global__ void quoted() {";
#if 0
__global__ void disabled(int) {}
#endif
#define MAKE(name, T) __global__ void name(T*) {}
MAKE(made, short)
namespace outer { namespace inner { __global__ void __launch_bounds__(64) nested(int) {} } }
namespace tidy { extern "C" __global__ void unmangled(double) {} }
namespace { __global__ void unnamed(bool) {} }
static __global__ void local(char) {}
__global__ void declared(float);
template <class T, int N> __global__ void generic(T*, T) {}
template __global__ void generic<char, 1>(char*, char);
""",
        headers={"more.cuh": "__global__ void included(unsigned) {}"},
        instances=["generic<float, 2>", "generic<unsigned int,3>"],
    )
    assert signatures(module) == {
        "included": "unsigned int",
        "made": "short*",
        "outer::inner::nested": "int",
        "tidy::unmangled": "double",
        "unnamed": "bool",
        "local": "char",
        "generic<char, 1>": "char*, char",
        "generic<float, 2>": "float*, float",
        "generic<unsigned int,3>": "unsigned int*, unsigned int",
    }
    assert module.kernel("generic< float,2 >") is module.kernel("generic<float, 2>")


def test_ordinary_source_is_compiled_once(compilations):
    assert "slow_gain" in cudrv.compile_file(KERNELS / "variables.cu", arch="sm_90").kernel_names
    assert len(compilations) == 1


def test_five_hundred_parameters():
    types = ", ".join(["int", "const float*"] * 250)
    assert build(f"__global__ void k({types}) {{}}").kernel("k").signature == types


def test_unknown_and_reference_kernels_are_explained():
    module = build("__global__ void twice(int) {} __global__ void twice(float) {} __global__ void ref(int&) {}")
    with pytest.raises(ValueError, match="no kernel 'other'; it has twice, ref"):
        module.kernel("other")
    with pytest.raises(cudrv.CompileError, match=r"ref\(int&\).*reference"):
        module.kernel("ref")


def test_defines_with_short_names_keep_line_numbers():
    source = "__global__ void k(T* x) {\n  *x = size;\n}"
    assert build(source, defines={"T": "float", "size": 3}).kernel("k").signature == "float*"
    with pytest.raises(cudrv.CompileError, match=r'mine\.cu\(2\): error: identifier "size"') as caught:
        build(source, name="mine.cu", defines={"T": "float"})
    assert "*x = size;" in pickle.loads(pickle.dumps(caught.value)).log
    assert "__cudrv" not in str(caught.value)


def test_error_in_a_kernels_own_parameters_is_shown_plainly():
    with pytest.raises(cudrv.CompileError, match='"Missing" is undefined') as caught:
        build("__global__ void k(Missing* x) {}")
    assert "__cudrv" not in str(caught.value)


def test_warnings_are_in_the_log():
    assert "never referenced" in build("__global__ void k() { int unused; }").log


def test_file_finds_headers_beside_it_and_in_include_dirs(tmp_path):
    source, other = tmp_path / "é dir", tmp_path / "other"
    source.mkdir()
    other.mkdir()
    (source / "near.cuh").write_text("typedef float Near;")
    (other / "near.cuh").write_text("typedef int Near;")
    (other / "far.cuh").write_text("typedef short Far;")
    (source / "k.cu").write_text('#include "near.cuh"\n#include <far.cuh>\n__global__ void k(Near, Far) {}')
    assert (
        cudrv.compile_file(source / "k.cu", include_dirs=[other], arch="sm_90").kernel("k").signature == "float, short"
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"source": b"int a;\0__global__ void k() {}"}, cudrv.CompileError, "NUL byte at offset 6"),
        ({"source": KERNELS}, TypeError, "compile_file takes a path"),
        ({"options": ["--no-such-option"]}, cudrv.CompileError, "no-such-option"),
        ({"options": ["-DA=1 -DB=2"]}, ValueError, "one option per item"),
        ({"options": ["-DA=1\t-DB=2"]}, ValueError, "one option per item"),
        ({"options": ["-arch=sm_80"]}, ValueError, "arch="),
        ({"defines": {"1x": 1}}, ValueError, "not a macro name"),
        ({"defines": {"X": "1\n2"}}, ValueError, "one line"),
        ({"instances": ["absent<int>"]}, cudrv.CompileError, "absent"),
        ({"arch": "sm_11"}, ValueError, "sm_90"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        build(**{"source": "", **arguments})


def test_gpu_with_no_machine_code_gets_ptx_for_the_nearest_older_one():
    assert target.for_capability(9, 0) == "sm_90"
    assert target.for_capability(9, 7) == "compute_90"
    assert b".target sm_90" in build("__global__ void k() {}", arch="compute_90").image
    with pytest.raises(cudrv.UnavailableError, match=r"compute capability 2\.0"):
        target.for_capability(2, 0)


def test_device_that_would_get_other_kernels_is_refused():
    source = "__global__ void k() {}\n#if __CUDA_ARCH__ != 750\n__global__ void more() {}\n#endif"
    module = build(source, arch="sm_75")
    module._program.fixed_arch = None
    if cudrv.context().device.compute_capability == (7, 5):
        pytest.skip("needs another device")
    with pytest.raises(cudrv.CompileError, match="other kernels or signatures"):
        module.kernel("k")(threads=1)
