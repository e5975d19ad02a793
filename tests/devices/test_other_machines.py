"""Old drivers and other cards, as the simulator poses as them. Each test runs a process of its own."""

from pathlib import Path

import numpy as np
import pytest

import cudrv
from cudrv.bindings import driver, nvrtc
from cudrv.compiler import newer_ptx
from cudrv.compiler.binaries import elf, formats, parameter_sizes
from cudrv.compiler.bundled import FOLDER
from support import KERNELS, TESTS, compile_library, needs_architecture, python

START = f"""
import sys
sys.path.insert(0, {str(TESTS)!r})
import numpy as np, cudrv
from pathlib import Path
from support import KERNELS
"""
PREBUILT = {"axpy": [4, 8, 8, 4], "_ZN5tools7advanceEPd4Steps": [8, 16, 2], "_Z3setIiLi7EEvPT_": [8]}
# cudrv refuses to give a driver for CUDA 12 what NVRTC 13 compiles, so these use PTX that is loaded.
LOAD = 'module = cudrv.load(cudrv.compile_file(KERNELS / "prebuilt.cu", arch="compute_75").image)\n'


def posing(pose, code):
    return python("-m", "cudrv.sim", *pose.split(), "-c", START + code, gpu=False).stdout.splitlines()


@pytest.mark.parametrize("release", [525, 535])
def test_old_driver_loads_checks_times_captures_and_exports(release):
    code = """
import guests
x, y = cudrv.to_device(np.full(3, 2, "f4")), cudrv.zeros(3, "f4")
axpy = module.kernel("axpy", signature="float, const float*, float*, int")
print(module.kernel("tools::advance").signature)
try:
    module.kernel("axpy", signature="double, const float*, float*, int")
except ValueError as error:
    print(type(error).__name__)
with cudrv.capture() as graph:
    axpy(3, x, y, 3, threads=3)
start = cudrv.current_stream().record(timing=True)
graph.launch()
end = cudrv.current_stream().record(timing=True)
print(end.elapsed_ms(start) > 0)
with guests.Raw() as raw:
    with guests.RawGraph(side := raw.stream()) as theirs:
        axpy(1, x, y, 3, threads=3, stream=cudrv.Stream.from_handle(side))
    theirs.replay()
    guests.call("cuStreamSynchronize", side)
    print(guests.Consumed(y.__dlpack__(stream=(unknown := raw.stream()))).values(unknown))
    y.fill(0)
    cudrv.context().synchronize()
try:
    cudrv.Device(0).attribute("d3d12_cig_supported")
except cudrv.UnavailableError as error:
    print(error)
"""
    *results, error = posing(f"--gpu t4 --driver {release}", LOAD + code)
    assert results == ["double*, Step, short", "ValueError", "True", "[8. 8. 8.]"]
    assert "no device attribute d3d12_cig_supported. Update" in error


def test_driver_from_before_cuda_12_is_called_too_old(tmp_path):
    (tmp_path / "old.c").write_text(
        "int cuInit(unsigned flags) { return 0; } int cuDriverGetVersion(int* out) { *out = 11080; return 0; }"
    )
    compile_library(tmp_path / "old.c", old := tmp_path / "libcuda.so.1")
    result = python("-c", f"import ctypes, cudrv; ctypes.CDLL({str(old)!r}); cudrv.context()", gpu=False, check=False)
    assert "UnavailableError: The NVIDIA driver is too old: cudrv needs release 525" in result.stderr


@pytest.mark.parametrize("arch", ["compute_75", "sm_75", "sm_90", "sm_100", "sm_120", "fatbin"])
def test_parameter_sizes_are_read_from_the_image(arch):
    needs_architecture(arch)
    fatbin = (TESTS / "stored" / "prebuilt.fatbin").read_bytes()
    image = fatbin if arch == "fatbin" else cudrv.compile_file(KERNELS / "prebuilt.cu", arch=arch).image
    assert {symbol: parameter_sizes.of_kernel(image, symbol) for symbol in PREBUILT} == PREBUILT
    with pytest.raises(ValueError, match="does not describe"):
        parameter_sizes.of_kernel(image, "axp")


@pytest.mark.parametrize("arch", ["compute_80", "sm_80", "sm_120"])
def test_sizes_of_no_parameters_and_of_very_large_ones_are_read(arch):
    needs_architecture(arch)
    source = """struct Big { char bytes[20001]; };
extern "C" __global__ void none() {}
extern "C" __global__ void big(bool flag, Big big, float4 four, char* out) { *out = big.bytes[flag] + four.x; }"""
    image = cudrv.compile(source, arch=arch).image
    assert [parameter_sizes.of_kernel(image, name) for name in ("none", "big")] == [[], [1, 20001, 16, 8]]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100", "sm_120"])
@pytest.mark.parametrize("options", [[], ["-rdc=true"]], ids=["linked", "relocatable"])
def test_shared_memory_is_reported_exactly(arch, options):
    needs_architecture(arch)
    source = """extern "C" __global__ void k(float* x) {
  __shared__ float s[512]; s[threadIdx.x] = *x; __syncthreads(); *x = s[7];
}"""
    assert elf.Cubin(cudrv.compile(source, arch=arch, options=options).image).resources()["k"].shared_bytes == 2048


def test_module_for_a_v100_has_an_empty_log():
    needs_architecture("sm_70")
    assert cudrv.compile("__global__ void k() {}", arch="sm_70").log == ""


def test_ptx_that_is_newer_than_the_driver_runs():
    code = """
import re
from cuda.bindings import driver
image = cudrv.compile("__global__ void k(int* x) { *x = 7; }", arch="compute_90").image
image = re.sub(rb"\\.version \\S+", b".version 9.5", image)
x = cudrv.zeros(1, "i4")
with cudrv.current_stream().access():
    print(driver.cuModuleLoadData(image)[0].value)
cudrv.load(image).kernel("k", signature="int*")(x, grid=1, block=1)
cudrv.compile("__global__ void k(int* x) { *x += 1; }", arch="compute_90").kernel("k")(x, grid=1, block=1)
print(x.to_host()[0])
"""
    assert posing("--driver 580", code) == ["222", "8"]


@pytest.fixture
def refusing_ptx(monkeypatch):
    """Have the driver refuse all PTX as too new. The result gains each other image that it is given."""
    query, images = driver.query, []

    def refuse(name, *arguments):
        if name == "cuModuleLoadData":
            if formats.kind_of(arguments[0]) == formats.PTX:
                driver.raise_status(name, 222)
            images.append(arguments[0])
        return query(name, *arguments)

    monkeypatch.setattr(driver, "query", refuse)
    return images


def test_ptx_is_assembled_with_all_its_kernels_and_variables(empty_cache):
    cudrv.context()
    ptx = cudrv.compile_file(KERNELS / "variables.cu", arch="compute_80").image
    kernels, variables = formats.contents(ptx)
    for _ in range(2):
        found = formats.contents(newer_ptx.assembled(ptx, "variables.cu", (9, 0)))
        assert (set(found.kernels), set(found.variables)) == (set(kernels), set(variables))


@pytest.mark.hardware("the simulator runs no machine code")
def test_ptx_that_the_driver_cannot_read_runs_as_machine_code(refusing_ptx):
    module = cudrv.compile_file(KERNELS / "prebuilt.cu", arch="compute_75")
    x, y = cudrv.to_device(np.full(3, 2, "f4")), cudrv.to_device(np.zeros(3, "f4"))
    module.variable("bias", "f4", const=False).fill(1)
    module.kernel("axpy")(3, x, y, 3, threads=3)
    assert (y.to_host().tolist(), list(map(formats.kind_of, refusing_ptx))) == ([7, 7, 7], [formats.CUBIN])


def test_ptx_that_nothing_can_read_says_what_to_do(refusing_ptx):
    module = cudrv.load(".version 99.1\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }\n")
    with pytest.raises(cudrv.DriverError, match=r"has PTX 99\.1, which is newer .* Update the driver, or compile it"):
        module.kernel("k")


def test_isa_version_of_this_cuda_is_the_one_that_nvrtc_writes():
    image = cudrv.compile("__global__ void k() {}", arch="compute_80").image
    assert b"\n.version %d.%d\n" % newer_ptx.newest_isa(nvrtc.version()) in image


def test_card_with_no_pools_allocates_reuses_and_keeps_its_limit():
    code = """
from cudrv import sim
cudrv.configure(memory_limit="8MiB")
x = cudrv.to_device(np.arange(8, dtype="f4"))
with cudrv.lease():
    print(cudrv.fft.rfft(x).to_host()[0].real)
before = sim.calls()["cuMemAlloc"]
for _ in range(10):
    cudrv.zeros(1 << 20, "u1")
print(sim.calls()["cuMemAlloc"] - before)
for mebibytes in range(1, 8):
    cudrv.zeros(mebibytes << 20, "u1")
del x
cudrv.fft.clear_cache()
cudrv.context().allocator.trim()
peak = cudrv.context().allocator.stats().peak
print(peak <= 8 << 20, sim.live_handles()["allocations"], sim.calls()["cuMemPoolCreate"])
"""
    assert posing("--no-pools", code) == ["28.0", "1", "True 0 0"]


@pytest.mark.parametrize("pose", ["", "--no-pools"])
def test_peer_that_can_reach_an_array_reads_it(pose):
    code = """
import ctypes
from cuda.bindings import driver
x = cudrv.to_device(np.array([41], "i4"))
cudrv.context().synchronize()
with cudrv.context(1), cudrv.current_stream().access():
    assert not driver.cuCtxEnablePeerAccess(cudrv.context(0).handle, 0)[0]
with cudrv.context(1):
    y = cudrv.zeros(1, "i4")
    read = cudrv.compile("__global__ void k(const int* x, int* y) { *y = *x + 1; }").kernel("k")
    read(ctypes.c_void_p(x.ptr), y, grid=1, block=1)
    print(y.to_host()[0])
"""
    assert posing(f"--devices 2 --peer-access {pose}", code) == ["42"]


def test_peer_that_refuses_does_not_stop_the_pool():
    code = """
from cudrv import sim
with sim.fail_call(name="cuMemPoolSetAccess", status=711) as failure:
    print(cudrv.full(1, 3, "i4").to_host()[0], failure.fired, sim.calls()["cuMemPoolSetAccess"])
"""
    assert posing("--devices 3 --peer-access", code) == ["3 cuMemPoolSetAccess 2"]


def test_sieve_fits_turing_twice():
    module = cudrv.compile_file(Path(FOLDER, "mersenne_search.cu"), defines={"BITS": 92}, arch="sm_75")
    (used,) = [each for symbol, each in elf.Cubin(module.image).resources().items() if "search_classes" in symbol]
    assert (used.shared_bytes, used.registers <= 64) == (64 * 1024 // 2, True)
    code = """
from cudrv.mersenne import trial
attributes = trial._general(92).kernel("search_classes").attributes
print(attributes["block_size"], attributes["blocks_per_multiprocessor"])
"""
    assert posing("--gpu t4", code) == ["512 2"]
