"""A cache hit in a new process, and a cold compilation against bare NVRTC."""

import itertools
import os
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from cuda.bindings import nvrtc

import cudrv
from cudrv.compiler import toolchain

HERE = Path(__file__).parent
SMALL, CUB = HERE / "axpy.cu", HERE / "reduce.cu"
FIRST_CALL = """
import sys, time, cudrv
start = time.perf_counter()
module = cudrv.compile_file(sys.argv[1])
module.kernel(module.kernel_names[0])
print(time.perf_counter() - start, module.from_cache, "libnvrtc" in open("/proc/self/maps").read())
"""


@pytest.mark.parametrize(("path", "most_ms"), [(SMALL, 5), (CUB, 50)], ids=["small", "cub"])
def test_hit(report, tmp_path, path, most_ms):
    # cudrv is read as bytecode, as it is once pip has installed it.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(tmp_path), "PYTHONDONTWRITEBYTECODE": ""}
    environment["CUDRV_CACHE_DIR"] = str(tmp_path / "cache")

    def once(hit):
        command = [sys.executable, "-c", FIRST_CALL, path]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        seconds, *facts = result.stdout.split()
        assert facts == [str(hit), str(not hit)]
        return 1000 * float(seconds)

    def measure():
        miss, hit = once(False), statistics.median(once(True) for _ in range(11))
        return {"miss": f"{miss:.0f} ms", "hit": f"{hit:.2f} ms"}, hit < most_ms

    report(f"{path.name} to a kernel, as a new process's first call", f"a hit under {most_ms} ms", measure)


def from_a_header():
    """Twenty kernels that a macro makes in a header, beside one that is switched off."""
    lines = [SMALL.read_text().replace("axpy", "axpy_##id").replace("\n", " \\\n")]
    header = "#define MAKE(id) " + "\n".join([*lines, *(f"MAKE({n})" for n in range(20))])
    return '#include "made.cuh"\n#if 0\n__global__ void off() {}\n#endif\n', {"made.cuh": header}


@pytest.mark.parametrize(
    ("title", "source", "headers", "rounds"),
    [
        (SMALL.name, SMALL.read_text(), {}, 41),
        ("20 kernels from a macro in a header", *from_a_header(), 15),
        (CUB.name, CUB.read_text(), {}, 3),
    ],
    ids=["small", "many", "cub"],
)
def test_cold(race, tmp_path, title, source, headers, rounds):
    arch = "sm_{}{}".format(*cudrv.context().device.compute_capability)
    options = [f"-arch={arch}", "--no-cache", *(f"-I{folder}" for folder in toolchain.loaded().header_folders)]
    texts = (f"{source}\n// {number}" for number in itertools.count())

    def ours(_):
        module = cudrv.compile(next(texts), headers=headers)
        assert module.kernel(module.kernel_names[0]).signature
        assert not module.from_cache

    def bare(_):
        names, bodies = [name.encode() for name in headers], [body.encode() for body in headers.values()]
        _, program = nvrtc.nvrtcCreateProgram(next(texts).encode(), b"source.cu", len(names), bodies, names)
        assert nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])[0] == 0
        nvrtc.nvrtcGetCUBIN(program, bytearray(nvrtc.nvrtcGetCUBINSize(program)[1]))
        nvrtc.nvrtcDestroyProgram(program)

    before = cudrv.configure().cache_dir
    cudrv.configure(cache_dir=tmp_path)
    try:
        contenders = {"cudrv": ours, "bare NVRTC": bare}
        title = f"cold compilation of {title}, into the cache"
        race(title, contenders, {"bare NVRTC": 1.3}, calls=1, rounds=rounds, limit="bare NVRTC")
    finally:
        cudrv.configure(cache_dir=before)
