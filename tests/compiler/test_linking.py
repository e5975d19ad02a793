"""Joining pieces with `link=`, and loading binaries that cudrv did not compile."""

import ctypes
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cudrv
from cudrv import sim
from cudrv.compiler.build import build_lto_ir
from cudrv.compiler.request import CompileRequest
from cudrv.compiler.types.ctype import are_compatible, pointee
from cudrv.compiler.types.declared import parse_signature
from support import KERNELS, SLOW_MS, TESTS, needs_architecture

MAIN = """
extern "C" __device__ float twice(float);
__global__ void apply(float* x) { x[threadIdx.x] = twice(x[threadIdx.x]); }
"""
TWICE = 'extern "C" __device__ float twice(float x) { return 2 * x; }\n'
FATBIN = TESTS / "stored" / "prebuilt.fatbin"
AXPY = "float, const float*, float*, int"


def applied(module):
    x = cudrv.to_device(np.array([1, 2, 3], "f4"))
    module.kernel("apply")(x, grid=1, block=3)
    return x.to_host().tolist()


def relocatable(arch):
    return cudrv.compile(TWICE, options=["-rdc=true"], arch=arch).image


def nvcc(*arguments):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    subprocess.run(["nvcc", "-arch=sm_{}{}".format(*cudrv.context().device.compute_capability), *arguments], check=True)


@pytest.fixture(scope="module")
def ptx():
    return cudrv.compile_file(KERNELS / "prebuilt.cu", arch="compute_80").image.rstrip(b"\0")


def test_sources_share_functions_variables_and_arguments(tmp_path):
    (tmp_path / "gain.cuh").write_text("#define GAIN (BASE + 1)")
    (tmp_path / "twice.cu").write_text("""
#include "gain.cuh"
extern __device__ float offset;
extern "C" __device__ float twice(float x) { return GAIN * x + offset; }
namespace other { __global__ void own(const short*) {} }
""")
    last = "__device__ float offset;\n#define N late\n__global__ void N(char) {}\n#undef N\n"
    module = cudrv.compile(MAIN, link=[tmp_path / "twice.cu", last], defines={"BASE": 1})
    signatures = {name: module.kernel(name).signature for name in module.kernel_names}
    assert signatures == {"apply": "float*", "other::own": "const short*", "late": "char"}
    module.variable("offset", "f4").fill(10)
    assert applied(module) == [12, 14, 16]
    (tmp_path / "gain.cuh").write_text("#define GAIN (BASE + 2)")
    again = cudrv.compile(MAIN, link=[str(tmp_path / "twice.cu"), last], defines={"BASE": 1})
    assert applied(pickle.loads(pickle.dumps(again))) == [3, 6, 9]


def test_linked_function_is_inlined_and_options_reach_the_linker():
    source = MAIN + "__global__ void divide(float* x) { x[0] /= x[1]; }"
    plain, fast = (
        cudrv.compile(source, link=TWICE, options=o, arch="compute_90").image for o in ([], ["--use_fast_math"])
    )
    assert b"call" not in plain
    assert (b"div.rn.f32" in plain, b"div.approx.ftz.f32" in fast) == (True, True)


def test_lto_ir():
    assert applied(
        cudrv.compile(MAIN, link=[build_lto_ir(CompileRequest("t.cu", TWICE.encode(), (), {}, ()), "sm_80")])
    ) == [
        2,
        4,
        6,
    ]


@pytest.mark.parametrize("options", [[], ["-G"], ["-lineinfo", "--maxrregcount=32", "-Xptxas=-O2"]], ids=str)
@pytest.mark.parametrize("form", ["compute_", "sm_"])
def test_ptx_and_cubins(form, options):
    number = "90" if sim.installed() else "{}{}".format(*cudrv.context().device.compute_capability)
    module = cudrv.compile(MAIN, link=[relocatable(form + number)], options=options, arch=f"sm_{number}")
    assert (module.kernel("apply").signature, module.image[:4]) == ("float*", b"\x7fELF")
    if not sim.installed():
        assert applied(module) == [2, 4, 6]


@pytest.mark.hardware("the simulator runs no machine code")
def test_kernel_of_a_linked_binary_takes_a_signature(ptx):
    module, x = cudrv.compile(MAIN, link=[TWICE, ptx]), cudrv.full(2, 3, "f4")
    module.kernel("axpy", AXPY)(2.0, x, x, 2, threads=2)
    assert (x.to_host().tolist(), applied(module)) == ([9, 9], [2, 4, 6])


@pytest.mark.hardware("the simulator runs no machine code")
@pytest.mark.parametrize("flags", [["-dc"], ["-lib", "-rdc=true"], ["-fatbin", "-rdc=true"]], ids=str)
def test_objects_and_libraries_of_nvcc(flags, tmp_path):
    (tmp_path / "twice.cu").write_text(TWICE)
    nvcc(*flags, tmp_path / "twice.cu", "-o", tmp_path / "twice.a")
    assert applied(cudrv.compile(MAIN, link=[tmp_path / "twice.a"])) == [2, 4, 6]


@pytest.mark.parametrize("arch", ["sm_90", "compute_90"])
@pytest.mark.parametrize(
    ("link", "error", "cause"),
    [
        (["__device__ int other;"], cudrv.CompileError, "(?s)did not link.*twice"),
        ([TWICE, TWICE], cudrv.CompileError, "did not link"),
        ([TWICE, "\nint x = ;"], cudrv.CompileError, r"link2\.cu\(2\): error"),
        (["absent.ptx"], FileNotFoundError, r"absent\.ptx"),
        ([3], TypeError, "got int"),
    ],
)
def test_what_cannot_link_says_why(link, error, cause, arch):
    with pytest.raises(error, match=cause):
        cudrv.compile(MAIN, link=link, arch=arch)


def test_truncated_pieces_are_refused():
    lto_ir = build_lto_ir(CompileRequest("t.cu", TWICE.encode(), (), {}, ()), "sm_90")
    for whole in (relocatable("sm_90"), relocatable("compute_90")[:-20], lto_ir):
        with pytest.raises((ValueError, cudrv.CompileError), match=r"truncated|did not link"):
            cudrv.compile(MAIN, link=[whole[: len(whole) - 40]], arch="sm_90")


def check_prebuilt(module):
    assert sorted(module.kernel_names) == ["axpy", "set<int, 7>", "tools::advance"]
    x, y, position, number = cudrv.full(3, 2, "f4"), cudrv.zeros(3, "f4"), cudrv.zeros(1, "f8"), cudrv.zeros(1, "i4")
    module.variable("bias", "f4", const=False).fill(1)
    module.kernel("axpy", signature=AXPY)(3, x, y, 3, threads=3)
    step = np.array((0.5, 3), np.dtype("f8,i1", align=True))[()]
    module.kernel("tools::advance", "double *x, struct Step step, short int")(position, step, -1, grid=1, block=1)
    module.kernel("set<int,7>")(number, grid=1, block=1)
    assert (y.to_host().tolist(), position.to_host()[0], number.to_host()[0]) == ([7, 7, 7], -1.5, 7)


def test_load_ptx_as_bytes_text_and_file(ptx, tmp_path):
    (tmp_path / "k.ptx").write_bytes(b"\xef\xbb\xbf" + ptx.replace(b"\n", b"\r\n"))
    for given in (ptx, ptx + b"\0", ptx.decode(), tmp_path / "k.ptx", str(tmp_path / "k.ptx")):
        check_prebuilt(cudrv.load(given))
    check_prebuilt(pickle.loads(pickle.dumps(cudrv.load(ptx))))


@pytest.mark.hardware("the simulator runs no machine code")
@pytest.mark.parametrize(
    "flags", [["-cubin"], ["-ptx"], ["-fatbin"], ["-fatbin", "-Xfatbin", "-compress-all"]], ids=str
)
def test_load_what_nvcc_makes(flags, tmp_path):
    nvcc(*flags, KERNELS / "prebuilt.cu", "-o", tmp_path / "binary")
    check_prebuilt(cudrv.load(tmp_path / "binary"))


@pytest.mark.hardware("the simulator runs no machine code")
def test_cubin_for_another_gpu_says_so():
    arch = "sm_75" if cudrv.context().device.compute_capability[0] != 7 else "sm_90"
    module = cudrv.load(cudrv.compile_file(KERNELS / "prebuilt.cu", arch=arch).image)
    with pytest.raises(cudrv.DriverError, match="has no code for compute capability"):
        module.kernel("axpy")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100", "sm_120", "fatbin"])
def test_cut_binary_is_refused(arch):
    needs_architecture(arch)
    whole = FATBIN.read_bytes() if arch == "fatbin" else cudrv.compile_file(KERNELS / "prebuilt.cu", arch=arch).image
    assert sorted(cudrv.load(whole).kernel_names) == ["axpy", "set<int, 7>", "tools::advance"]
    for size in (*range(1, 300), *range(300, len(whole), 37), *range(len(whole) - 300, len(whole))):
        with pytest.raises(ValueError, match="truncated"):
            cudrv.load(whole[:size])


def test_cut_ptx_is_refused_unless_what_is_left_is_whole(ptx):
    for size in range(1, len(ptx)):
        cut = ptx[:size]
        if cut.count(b".entry") > cut.count(b"\n}"):
            with pytest.raises(ValueError, match="truncated"):
                cudrv.load(cut)


@pytest.mark.parametrize(
    ("given", "error", "cause"),
    [
        (b"", ValueError, "empty"),
        (KERNELS / "prebuilt.cu", ValueError, r"source text for cudrv\.compile"),
        (sys.executable, ValueError, "host object file"),
        ("absent.cubin", FileNotFoundError, "absent"),
        (3, TypeError, "got int"),
    ],
)
def test_what_is_no_binary_is_refused(given, error, cause):
    with pytest.raises(error, match=cause):
        cudrv.load(given)


@pytest.mark.parametrize(
    ("signature", "cause"),
    [
        (
            "float, const float*, float*",
            r"4 parameters \(4 bytes, 8 bytes, 8 bytes, 4 bytes\), and the signature has 3",
        ),
        ("double, const float*, float*, int", "parameter 1 has 4 bytes, but double has 8"),
        ("float, float, float*, int", "parameter 2 has 8 bytes, but float has 4"),
        ("float, const flaot*, float*, int", "'const flaot\\*' is not a type"),
        ("float, float&, float*, int", "not a type"),
        ("float, void, float*, int", "not a type"),
    ],
)
def test_wrong_signature_is_refused(ptx, signature, cause):
    with pytest.raises(ValueError, match=cause):
        cudrv.load(ptx).kernel("axpy", signature)


def test_signatures_are_read_as_the_compiler_reads_them():
    types = (
        "unsigned, long int n, unsigned long long, signed char, char c, uint16_t, size_t, bool, const double d, half, "
        "float const* __restrict__ x, float* const y, volatile int*, const void*, int**, const int* const*, float3, "
        "uchar4*, double2, cuComplex*, __nv_bfloat16*, short2, longlong2"
    )
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdint", "cuda_fp16", "cuda_bf16", "cuComplex"))
    module = cudrv.compile(f"{includes}__global__ void k({types}) {{}}", arch="sm_90")
    for parsed, real in zip(parse_signature(types), module._program.first.entries[0].parameters, strict=True):
        assert are_compatible(parsed, real)
        assert pointee(parsed).alignment == pointee(real).alignment
    assert module.kernel("k", types).signature == module.kernel("k").signature
    with pytest.raises(ValueError, match="was compiled with the signature"):
        module.kernel("k", "int")


def test_declared_kernel_is_checked_and_pickled_with_its_signature(ptx):
    kernel = pickle.loads(pickle.dumps(cudrv.load(ptx).kernel("axpy", AXPY)))
    with pytest.raises(cudrv.ArgumentError, match="argument 2: expected a float32 array, got float64"):
        kernel(1.0, cudrv.zeros(1, "f8"), cudrv.zeros(1, "f4"), 1, threads=1)


def test_untyped_kernel_takes_values_of_the_right_size(ptx):
    kernel, x, y = cudrv.load(ptx).kernel("axpy"), cudrv.full(2, 2, "f4"), cudrv.Mirrored(np.zeros(2, "f4"))
    kernel(np.float32(3), x, y, ctypes.c_int(2), threads=2)
    kernel(ctypes.c_float(1), ctypes.c_void_p(x.ptr), y, np.int32(1), threads=2)
    assert y.host().tolist() == [8, 6]
    for position, wrong, got in (
        (0, 3.0, "the float 3.0"),
        (0, np.float64(3), "a float64 of 8 bytes"),
        (0, x, "a device array"),
        (1, x.ptr, "the int"),
        (1, np.zeros(2, "f4"), "a NumPy array in pageable memory"),
        (3, 2, "the int 2"),
    ):
        arguments = [np.float32(3), x, y, np.int32(2)]
        arguments[position] = wrong
        with pytest.raises(cudrv.ArgumentError, match=f"argument {position + 1}: expected a NumPy.*got {got}"):
            kernel(*arguments, threads=2)


def test_untyped_kernels_arrays_count_as_written(common):
    kernel, x, y = cudrv.load(common.image).kernel("slow_copy"), cudrv.full(4, 5, "f4"), cudrv.zeros(4, "f4")
    kernel(x, y, np.int32(4), np.int32(SLOW_MS), threads=4, stream=cudrv.Stream())
    assert y.to_host(stream=cudrv.Stream()).tolist() == [5] * 4
