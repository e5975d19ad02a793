"""Finding the driver, NVRTC and cuFFT, and what is said when one is missing."""

import ctypes.util
import pickle
import re
from pathlib import Path

import pytest

import cudrv
from cudrv.bindings import cufft, driver
from support import compile_library, python

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_import_loads_no_cuda_library():
    code = "import sys, cudrv; print([name for name in sys.modules if name.startswith(('cuda.b', 'cudrv.sim'))])"
    maps = "; print(open('/proc/self/maps').read())"
    modules, loaded = python("-c", code + maps, gpu=False).stdout.split("\n", 1)
    assert modules == "[]"
    assert not re.search("libcuda|libnvrtc|libcufft", loaded)


def test_without_a_gpu_the_count_is_zero_and_use_names_the_cure():
    code = """
import cudrv
print(cudrv.device_count())
uses = [cudrv.context, cudrv.Stream, lambda: cudrv.zeros(1, "f4"), lambda: cudrv.run(print)]
for use in [*uses, lambda: cudrv.compile("")]:
    try:
        use()
    except cudrv.UnavailableError as error:
        print(error)
print(cudrv.compile("__global__ void k(int) {}", arch="sm_90").kernel("k").signature)
"""
    count, *errors, signature = python("-c", code, gpu=False, env=NO_GPU).stdout.splitlines()
    assert (count, signature, len(errors)) == ("0", "int", 5)
    assert all(re.search("Install it|Check `nvidia-smi`", error) for error in errors)
    assert "give arch=" in errors[-1]


@pytest.mark.parametrize(("status", "cure"), [(34, "stub"), (100, "No GPU is visible"), (803, "do not match")])
def test_driver_that_does_not_start_names_the_cure(tmp_path, status, cure):
    (tmp_path / "stub.c").write_text(f"""
#include <string.h>
static int init(unsigned flags) {{ return {status}; }}
int cuGetProcAddress_v2(const char* name, void** found, int version, unsigned long long flags, int* result) {{
  *found = strcmp(name, "cuInit") ? 0 : (void*)init;
  return 0;
}}
""")
    stub = tmp_path / "libcuda.so.1"
    compile_library(tmp_path / "stub.c", stub)
    code = f"import ctypes, cudrv; ctypes.CDLL({str(stub)!r}); print(cudrv.device_count()); cudrv.context()"
    result = python("-c", code, gpu=False, check=False)
    assert result.stdout == "0\n"
    assert re.search(f"UnavailableError: .*{cure}", result.stderr)


def test_missing_cufft_is_named_by_the_first_fft_alone(tmp_path):
    (tmp_path / "use.py").write_text("""
import cudrv
from cudrv.bindings import toolkit

del toolkit.choice().toolkit.parts["cuFFT"]
toolkit._loaded_cufft = str
x = cudrv.zeros(8, "f4")
cudrv.compile("__global__ void k(float* x) { *x = 7; }").kernel("k")(x, grid=1, block=1)
print(x.to_host()[0])
try:
    cudrv.fft.rfft(x)
except cudrv.UnavailableError as error:
    print(error)
""")
    value, error = python(tmp_path / "use.py").stdout.splitlines()[-2:]
    assert value == "7.0"
    assert re.search("has no cuFFT.*cu1[23] extra: pip install .*cufft", error)


@pytest.fixture(scope="module")
def real_cufft():
    code = """
from cudrv.bindings import cufft
functions = cufft.resolve(cufft.path())
print(cufft.path(), cufft.version()[0], sum(bool(function.argtypes) for function in functions.values()), sep="\\n")
"""
    path, major, typed = python("-c", code, gpu=False).stdout.splitlines()
    return Path(path), int(major), int(typed)


def test_every_symbol_resolves_in_the_real_cufft(real_cufft):
    path, major, typed = real_cufft
    assert path.name.startswith(f"libcufft.so.{major}")
    assert major in (11, 12)
    assert typed == len(cufft.SYMBOLS)


def test_status_names_agree_with_the_real_header(real_cufft):
    header = (real_cufft[0].parent.parent / "include" / "cufft.h").read_text()
    body = header[header.index("enum cufftResult_t") :].split("}")[0]
    declared = {int(value, 0): name for name, value in re.findall(r"(CUFFT_\w+)\s*=\s*(\w+)", body)}
    assert len(declared) >= 17
    assert declared.items() <= cufft.STATUS_NAMES.items()
    assert list(cufft.STATUS_NAMES) == list(range(21))


def test_callbacks_are_set_as_the_real_header_says(real_cufft):
    path, major, _ = real_cufft
    header = (path.parent.parent / "include" / "cufftXt.h").read_text()
    if "SetJITCallback" not in header:
        pytest.skip("this cuFFT has no LTO callbacks")
    declared = {name: int(value, 0) for name, value in re.findall(r"CUFFT_CB_(\w+)\s*=\s*(0x\w+)", header)}
    names = {"complex64": "COMPLEX", "complex128": "COMPLEX_DOUBLE", "float32": "REAL", "float64": "REAL_DOUBLE"}
    kinds = [declared[f"{verb}_{names[dtype]}"] for verb in ("LD", "ST") for dtype in cufft._CALLBACK_TYPES]
    assert kinds == list(range(8))
    code = "from cudrv.bindings import cufft; print(cufft.callback_setter(cufft.path()).__name__)"
    expected = "__cufftXtSetJITCallback_12_7" if major == 11 else "cufftXtSetJITCallback"
    assert python("-c", code, gpu=False).stdout.strip() == expected


def test_missing_symbols_are_named():
    with pytest.raises(cudrv.UnavailableError, match=r"has no .*cufftXtExec.*cu1[23] extra"):
        cufft.resolve(ctypes.util.find_library("m"))
    with pytest.raises(cudrv.UnavailableError, match=r"no cuNoSuchCall\. Update"):
        driver.function_address("cuNoSuchCall")


def test_sizes_that_ctypes_would_wrap_are_refused():
    with pytest.raises(ValueError, match="cannot plan"):
        cufft.request((2**64 + 8,), 1, "complex64", "complex64")


def test_failed_calls_carry_their_status_through_pickle():
    with pytest.raises(cudrv.DriverError) as from_driver:
        driver.call("cuDeviceGet", 999)
    with pytest.raises(cudrv.CufftError) as from_cufft:
        cufft.raise_status("cufftXtExec", 6)
    for caught, expected in [
        (from_driver, ("cuDeviceGet", "CUDA_ERROR_INVALID_DEVICE", 101)),
        (from_cufft, ("cufftXtExec", "CUFFT_EXEC_FAILED", 6)),
    ]:
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.call, error.name, error.code) == expected
        assert str(error) == str(caught.value)
