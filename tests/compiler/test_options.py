"""nvcc's options, and the values of `defines`."""

import enum
import fractions
import functools
import math
import re

import numpy as np
import pytest

import cudrv
from cudrv.compiler import target

build = functools.partial(cudrv.compile, arch="compute_90")
DIVIDE = "__global__ void k(float* p) { p[0] = p[1] / p[2] + N; }"


@pytest.mark.parametrize(
    "options",
    [
        "-O3 --expt-relaxed-constexpr --extended-lambda -g -m64 -lcublas -L/opt/lib -Wno-deprecated-gpu-targets",
        "-Xcompiler -fPIC,-O2 -Xcompiler=-Wall -ccbin g++ -o out -x cu --threads 4 -t0 -c",
        "-Werror cross-execution-space-call",
        "-std gnu++17 -Xptxas -O3 --default-stream per-thread -gencode arch=compute_90,code=sm_90 -O 2",
    ],
)
def test_options_for_the_host_change_nothing(options):
    assert build(DIVIDE, options=[*options.split(), "-D", "N=1"]).image == build(DIVIDE, options=["-DN=1"]).image


@pytest.mark.parametrize(
    "options", [["-DM=2,N=1"], ["-Xcompiler", "-fPIC,-DN=1"], ["-std=c++11", "-D", "N=1"]], ids=str
)
def test_macros_reach_device_code_in_each_of_nvccs_ways(options):
    assert build(DIVIDE, options=options).image == build(DIVIDE, options=["-DN=1"]).image


@pytest.mark.parametrize("option", ["-Xcompiler=-mavx2", "-Xcompiler=-O3,-march=native"])
@pytest.mark.parametrize("host", ["", "\n#include <iostream>\nint main() { std::cout << N; }"])
def test_kernel_that_depends_on_the_hosts_cpu_is_refused_until_that_is_settled(option, host):
    width = "#ifdef __AVX2__\n#define N 8\n#else\n#define N 4\n#endif\n"
    with pytest.raises(cudrv.CompileError, match=r"cu\(1\): error: .*__AVX2__ may be defined by the -m options"):
        build(width + DIVIDE + host, options=[option])
    # 8.0 and 4.0 in PTX.
    for settled, added in (("-D__AVX2__", b"0f41000000"), ("-U__AVX2__", b"0f40800000")):
        assert added in build(width + DIVIDE + host, options=[option, settled]).image
    assert build(width + "__global__ void k(int* p) { *p = 1; }" + host, options=[option]).kernel_names == ("k",)


def test_options_for_the_device_have_their_effect(tmp_path):
    (tmp_path / "n.h").write_text("#define N 1")
    options = ["--use-fast-math", "-isystem", tmp_path, "-include", "n.h", "-lineinfo"]
    for host in ("", "\nint main() {}"):
        assert re.search(rb"(?s)\.loc.*div\.approx", build(DIVIDE + host, options=options).image)
    assert "registers" in build(DIVIDE, options=["-DN=1", "-Xptxas", "-v,-O2"], arch="sm_90").log
    with pytest.raises(ValueError, match="-ccbin needs a value"):
        build(DIVIDE, options=["-ccbin"])


def test_architecture_options_choose_as_a_program_from_nvcc_would():
    listed = ["compute_35", "sm_35", "compute_75", "sm_75", "compute_80", "compute_90a", "sm_90a"]
    chosen = {own: target.among(listed, own) for own in ("sm_75", "sm_86", "sm_90", "sm_100", None)}
    assert chosen == {"sm_75": "sm_75", "sm_86": "compute_80", "sm_90": "sm_90a", "sm_100": "compute_80", None: "sm_75"}
    out = cudrv.zeros(1, "i4")
    source = "__global__ void k(int* p) { *p = __CUDA_ARCH__; }"
    cudrv.compile(source, options=["-arch", "sm_75"]).kernel("k")(out, grid=1, block=1)
    assert out.to_host()[0] == 750


class Mode(enum.IntEnum):
    FAST = 3


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *[(np.True_, 1), (np.False_, 0), (np.array(True), 1), (Mode.FAST, 3), (np.int8(-4), -4), (None, 1)],
        *[(-(2**63), -(2.0**63)), (np.float32(0.5), 0.5), (1e-300, 1e-300), (-math.inf, -math.inf), ("1.0 / 2", 0.5)],
    ],
    ids=repr,
)
def test_define_has_its_python_value(value, expected):
    condition = "1" if isinstance(value, float | np.floating | str) else f"V == {expected:.0f} || V < -9"
    out = cudrv.zeros(1, "f8")
    source = f"#if {condition}\n__global__ void k(double* p) {{ *p = V; }}\n#endif"
    cudrv.compile(source, defines={"V": value}).kernel("k")(out, grid=1, block=1)
    assert out.to_host()[0] == expected


@pytest.mark.parametrize(
    "value", [fractions.Fraction(1, 2), (3, 4), [1], 1j, b"1", np.ones(2), float, 2**64, "1 /*"], ids=repr
)
def test_define_that_would_mean_something_else_is_refused(value):
    with pytest.raises((TypeError, ValueError), match="the value of V"):
        build("", defines={"V": value})
