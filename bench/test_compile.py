"""Cache hits, and compilations against bare NVRTC."""

import itertools
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cuda.bindings import nvrtc

import cudrv
from cudrv.compiler import precompiled, toolchain
from programs import PROGRAMS, numbered
from results import duration

HERE = Path(__file__).parent
SMALL, CUB = HERE / "axpy.cu", HERE / "reduce.cu"
NUMBERS = itertools.count()
FIRST_CALL = """
import sys, time, cudrv
start = time.perf_counter()
module = cudrv.compile_file(sys.argv[1])
module.kernel(module.kernel_names[0])
print(time.perf_counter() - start, module.from_cache, "libnvrtc" in open("/proc/self/maps").read())
"""


@pytest.mark.parametrize(
    ("path", "most_ms"), [(SMALL, 5), (HERE / "struct.cu", 5), (CUB, 50)], ids=["small", "struct", "cub"]
)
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


@pytest.fixture
def fresh_cache(tmp_path):
    before = cudrv.configure().cache_dir
    cudrv.configure(cache_dir=tmp_path / "cache")
    yield
    cudrv.configure(cache_dir=before)


def unique(source):
    return f"{source}\n// {next(NUMBERS)}"


def with_cudrv(source, headers=None):
    module = cudrv.compile(unique(source), headers=headers)
    assert module.kernel(module.kernel_names[0]).signature
    assert not module.from_cache


def with_nvrtc(source, headers=None):
    arch = "sm_{}{}".format(*cudrv.context().device.compute_capability)
    options = [f"-arch={arch}", "--no-cache", *(f"-I{folder}" for folder in toolchain.loaded().header_folders)]
    names, bodies = [name.encode() for name in headers or ()], [body.encode() for body in (headers or {}).values()]
    _, program = nvrtc.nvrtcCreateProgram(unique(source).encode(), b"source.cu", len(names), bodies, names)
    assert nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])[0] == 0
    nvrtc.nvrtcGetCUBIN(program, bytearray(nvrtc.nvrtcGetCUBINSize(program)[1]))
    nvrtc.nvrtcDestroyProgram(program)


@pytest.mark.usefixtures("fresh_cache")
@pytest.mark.parametrize(
    ("title", "source", "headers", "rounds", "most"),
    [
        (SMALL.name, SMALL.read_text(), {}, 41, 1.3),
        ("20 kernels from a macro in a header", *from_a_header(), 15, 1.3),
        (CUB.name, CUB.read_text(), {}, 3, 1.3),
        ("a kernel that takes a struct", (HERE / "struct.cu").read_text(), {}, 41, 2.2),
        ("a kernel that takes mdspans", (HERE / "views.cu").read_text(), {}, 3, 2.2),
        ("3,000 kernels", numbered("__global__ void k@(float* x) { x[threadIdx.x] += @; }\n", 3000), {}, 1, 1.5),
    ],
    ids=["small", "many", "cub", "struct", "mdspan", "3000"],
)
def test_cold(race, title, source, headers, rounds, most):
    def ours(_):
        # Cold includes precompiling the headers, but not deleting those of the round before.
        earlier.extend(precompiled._files.values())
        precompiled._files.clear()
        precompiled._seen.clear()
        with_cudrv(source, headers)

    earlier = []

    contenders = {"cudrv": ours, "bare NVRTC": lambda _: with_nvrtc(source, headers)}
    title = f"cold compilation of {title}, into the cache"
    race(title, contenders, {"bare NVRTC": most}, calls=1, rounds=rounds, limit="bare NVRTC")


def seconds_of(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


@pytest.mark.usefixtures("fresh_cache")
def test_second_with_cub(report):
    def first_and_second():
        precompiled._files.clear()
        return [seconds_of(with_cudrv, CUB.read_text().replace("256", threads)) for threads in ("256", "128")]

    def measure():
        first, second = map(statistics.median, zip(*(first_and_second() for _ in range(3)), strict=True))
        amounts = {"first": duration(first), "second": f"{duration(second)}, {second / first:.2f}x"}
        return amounts, second <= 0.35 * first

    report("two different sources with CUB in one process", "the second at most 0.35x the first", measure)


def median_ratios(ours, theirs, rounds):
    """For each program, the ratio of the two actions' median times. They take turns."""
    ratios = {}
    for title, program in PROGRAMS.items():
        times = [(seconds_of(ours, program), seconds_of(theirs, program)) for _ in range(rounds + 1)][1:]
        first, second = map(statistics.median, zip(*times, strict=True))
        ratios[title] = first / second
    return ratios


@pytest.mark.usefixtures("fresh_cache")
def test_leaving_host_code_out(report):
    def measure():
        ratios = median_ratios(
            lambda program: with_cudrv(program.source, {"helpers.h": program.helpers}),
            lambda program: with_nvrtc(program.kernels),
            rounds=11,
        )
        return {title: f"{ratio:.2f}x" for title, ratio in ratios.items()}, statistics.median(ratios.values()) <= 1.3

    report("a whole program, over bare NVRTC on its kernels alone", "the median at most 1.30x", measure)


@pytest.mark.usefixtures("fresh_cache")
def test_hit_of_a_whole_program(report):
    def hit(source, program):
        cudrv.compile(source, headers={"helpers.h": program.helpers})

    def guarded(program):
        """The same text, with its host code left out by hand."""
        host = program.source.replace(program.kernels, "")
        return f"{program.kernels}#ifndef __CUDACC_RTC__\n{host}#endif\n"

    def measure():
        ratios = median_ratios(lambda each: hit(each.source, each), lambda each: hit(guarded(each), each), rounds=301)
        median = statistics.median(ratios.values())
        return {"median of the five": f"{median:.2f}x"}, median <= 1.05

    report("cache hit of a whole program, over that with `#ifndef` guards", "no more, within 5%", measure)
