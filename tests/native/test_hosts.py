"""The programs of docs/examples/native, and the table as native threads use it."""

import os
import sys
from pathlib import Path

import pytest

import cudrv
import natives
from cudrv import sim
from cudrv.cli import main
from natives import build, run, with_driver, with_libpython, with_table
from pages import ROOT
from support import KERNELS, python, slow

EXAMPLES = ROOT / "docs/examples/native"


def test_extension_needs_only_the_header(tmp_path):
    build("-shared", "-fPIC", EXAMPLES / "extension.c", *with_table(), output=tmp_path / "extension.so")
    script = f"""
import sys; sys.path[:0] = [{str(tmp_path)!r}, {str(ROOT / "tests")!r}]
import numpy as np, cudrv, extension
from support import in_threads, noise, relative_error

def error(seed):
    signal, out = noise(100, "f4", seed), cudrv.empty(51, "f4")
    extension.power(cudrv.to_device(signal), out)
    return relative_error(out.to_host(), abs(np.fft.rfft(signal.astype("f8"))) ** 2)

print(max(in_threads(3, error)) < 1e-5)
for out in (cudrv.empty(51, "f8"), cudrv.context().constant(np.ones(51, "f4")), np.ones(51, "f4")):
    try:
        extension.power(cudrv.zeros(100, "f4"), out)
    except ValueError as refusal:
        print(refusal)
"""
    good, *refusals = python("-c", script).stdout.splitlines()
    assert good == "True"
    for refusal, cause in zip(refusals, ["float32 array, got float64", "read-only", "on a GPU"], strict=True):
        assert cause in refusal


@pytest.mark.alone
@pytest.mark.parametrize("static", [False, slow(True)])
def test_host_embeds_python_and_owns_its_context(static, tmp_path, monkeypatch):
    options = [*with_table(), *with_driver(tmp_path), *with_libpython(static)]
    host = build(EXAMPLES / "host.cpp", *options, output=tmp_path / "host", cpp=True)
    monkeypatch.setenv("PYTHONPATH", str(Path(cudrv.__file__).parent.parent), prepend=os.pathsep)
    assert run(host, sys.executable).stdout.splitlines() == [
        "100 101 102 103 104 105 106 107",
        "closing gave back 1 GiB",
        "a call after that gives CUDRV_SHUT_DOWN",
    ]


def test_c_program_with_a_generated_header_has_no_python(tmp_path):
    natives.needs_python_for_the_simulator()
    header = tmp_path / "kernels.h"
    assert main(["compile", str(EXAMPLES / "kernels.cu"), "--arch=sm_75,sm_80,sm_90", f"--header={header}"]) == 0
    program = build(EXAMPLES / "standalone.c", f"-I{tmp_path}", *with_driver(tmp_path), output=tmp_path / "standalone")
    assert b"libpython" not in program.read_bytes()
    assert run(program).stdout == "1 1 1 1.5 2 2.5 3 3\n"


@pytest.mark.parametrize("language", ["c", "c++"])
def test_header_takes_dlpacks_own_tensor(language, tmp_path):
    found = [path for folder in sys.path if folder for path in Path(folder).glob("cuda/core/**/dlpack.h")]
    found += [path for folder in sys.path if folder for path in Path(folder).glob("torch/include/ATen/dlpack.h")]
    source = tmp_path / "uses.c"
    source.write_text(f"""
#include "{found[0] if found else pytest.skip("no dlpack.h is installed")}"
#include <cudrv.h>
int main(void) {{
    DLTensor tensor = cudrv_make_tensor(NULL, 3, CUDRV_BFLOAT, 16, 0, NULL);
    return !(cudrv_array(&tensor).value.pointer == &tensor && tensor.device.device_type == kDLCUDA &&
             tensor.dtype.code == kDLBfloat && (int)CUDRV_COMPLEX == kDLComplex && (int)CUDRV_BOOL == kDLBool);
}}""")
    options = ["-x", language, "-Wextra", source, f"-I{cudrv.get_include()}"]
    assert os.system(build(*options, output=tmp_path / "uses", cpp=language == "c++")) == 0


def test_native_threads_come_and_go_and_outlive_python(tmp_path):
    build("-shared", "-fPIC", "-pthread", KERNELS / "threads.c", *with_table(), output=tmp_path / "threads.so")
    script = f"""
import ctypes, sys; sys.path.insert(0, {str(tmp_path)!r})
import cudrv, threads
cudrv.configure(max_leases=1)
for _ in range(10):
    assert threads.churn(4) == 0
print(threads.count_states() <= 5, cudrv.context().allocator.stats().live)
print(threads.keeps_exception())
threads.leave_running()
"""
    lines = python("-c", script).stdout.splitlines()
    assert lines == ["True 0", "True", "every thread saw CUDRV_SHUT_DOWN"]


@pytest.mark.simulator("it tests the simulator's library")
def test_simulator_reports_a_native_programs_race_and_what_it_lacks(tmp_path):
    natives.needs_python_for_the_simulator()
    source = tmp_path / "racy.c"
    source.write_text("""
#include <cuda.h>
#include <stdio.h>
int main(void) {
    CUcontext context; CUstream first, second; CUdeviceptr x;
    int failed = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuCtxSynchronize()
        || cuStreamCreate(&first, 1) || cuStreamCreate(&second, 1) || cuMemAlloc(&x, 4)
        || cuMemsetD8Async(x, 1, 4, first) || cuMemsetD8Async(x, 2, 4, second);
    printf("%d %d", failed, cuMemAllocManaged(&x, 4, 1) == CUDA_ERROR_NOT_SUPPORTED);
}""")
    result = run(build(source, *with_driver(tmp_path), output=tmp_path / "racy"), check=False)
    assert (result.returncode, result.stdout) == (1, "0 1")
    assert "race at byte 0" in result.stderr
    assert "cuMemAllocManaged" in result.stderr


@pytest.mark.simulator("it tests the simulator's library")
def test_simulator_serves_ctypes_by_symbol():
    import ctypes

    library, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    before = sim.calls()["cuDeviceGetCount"]
    assert (library.cuInit(0), library.cuDeviceGetCount(ctypes.byref(count)), count.value) == (0, 0, 2)
    assert sim.calls()["cuDeviceGetCount"] == before + 1
