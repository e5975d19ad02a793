"""What the checks of a launch's bounds cost: at a launch, in a compilation, and in debug mode."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cudrv
from cudrv.bindings import driver
from cudrv.compiler import build
from programs import PROGRAMS
from results import duration

HERE = Path(__file__).parent
AXPY, OTHERS = ((HERE / name).read_text() for name in ("axpy.cu", "bounds.cu"))
N, CALLS = 256, 200
NUMBERS = itertools.count()
# It prints each kernel's median seconds. Each of its arrays has 512 MiB.
MEMORY_BOUND = """
import json, statistics, sys, time, cudrv
module, n, rounds = cudrv.compile(sys.argv[1]), 1 << 27, int(sys.argv[2])
x, z, y, places = cudrv.full(n, 1, "f4"), cudrv.full(n, 1, "f4"), cudrv.zeros(n, "f4"), cudrv.empty(n, "i4")
module.kernel("count_up")(places, n, threads=n, block=256)
seconds = {}
for name, args in {"axpy": (1.0, x, y), "gather": (places, x, y), "from_list": ([x, z], y)}.items():
    kernel, times = module.kernel(name), []
    assert (kernel._function(y.context).access_checks is not None) == cudrv.configure().debug
    for _ in range(rounds + 1):
        y.context.synchronize()
        start = time.perf_counter()
        kernel(*args, n, threads=n, block=256)
        y.context.synchronize()
        times.append(time.perf_counter() - start)
    seconds[name] = statistics.median(times[1:])
assert y[-1:].to_host()[0] == y[:1].to_host()[0] == 4 * (rounds + 1)
print("seconds:", json.dumps(seconds))
"""


@pytest.mark.parametrize("changes", [False, True], ids=["repeated", "changing"])
@pytest.mark.parametrize("name", ["axpy", "grid_stride"])
def test_checked_launch(race, floor, name, changes):
    kernel = cudrv.compile(AXPY + OTHERS).kernel(name)
    assert kernel.attributes["known_reach"] == ("x", "y")
    x, y, sink = cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    raw = driver.function_address("cuLaunchKernel"), kernel.handle, cudrv.current_stream().handle, x.ptr, sink.ptr, N
    # Far more sizes than a kernel remembers.
    sizes, bursts = list(range(N, N - CALLS, -1)) if changes else [N] * CALLS, []

    def ours(_):
        for n in sizes:
            kernel(2.0, x, y, n, threads=n)
        bursts.append(None)

    def in_c(calls):
        assert floor.launch_axpy(*raw, calls) == 0

    title = f"checked launch of {name}, with {'another size on every call' if changes else 'the same sizes'}"
    contenders = {"cudrv": ours, "C loop": in_c, "C loop again": in_c}
    race(title, contenders, {"C loop": 1.20 if changes else 1.12}, calls=CALLS, rounds=1001, limit="C loop")
    assert y.to_host()[0] == 2 * CALLS * len(bursts)


@pytest.mark.parametrize(
    ("title", "source"),
    [("axpy.cu", AXPY), ("bounds.cu", OTHERS), ("8 stencils", list(PROGRAMS.values())[-1].kernels)],
    ids=["axpy", "bounds", "stencils"],
)
def test_cold_growth(race, monkeypatch, tmp_path, title, source):
    def ours(_):
        return cudrv.compile(f"{source}\n// {next(NUMBERS)}")._program.first.reach

    def without(_):
        with monkeypatch.context() as patch:
            patch.setattr(build, "reach_of", lambda *_: {})
            assert not ours(1)

    before = cudrv.configure().cache_dir
    cudrv.configure(cache_dir=tmp_path / "cache")
    try:
        assert ours(1)
        contenders, targets = {"cudrv": ours, "without the analysis": without}, {"without the analysis": 1.20}
        race(f"cold compilation of {title}, with its reach", contenders, targets, calls=1, rounds=15)
    finally:
        cudrv.configure(cache_dir=before)


def memory_bound(rounds, *launcher, debug=False):
    """Return each kernel's seconds in a new process, or the process's output if it fails."""
    command = [*launcher, sys.executable, "-c", MEMORY_BOUND, AXPY + OTHERS, str(rounds)]
    environment = {**os.environ, "CUDRV_DEBUG": str(int(debug))}
    try:
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        return "no result in 60 s"
    lines = [line for line in result.stdout.splitlines() if line.startswith("seconds: ")]
    return json.loads(lines[0].partition(" ")[2]) if lines else (result.stdout + result.stderr)[-2000:]


def test_debug_checks(report):
    def measure():
        plain, checked = memory_bound(21), memory_bound(21, debug=True)
        assert isinstance(plain, dict), plain
        assert isinstance(checked, dict), checked
        ratios = {name: checked[name] / plain[name] for name in plain}
        amounts = {name: f"{ratio:.2f}x of {duration(plain[name])}" for name, ratio in ratios.items()}
        sanitized = memory_bound(3, tool) if (tool := shutil.which("compute-sanitizer")) else "not on the PATH"
        if isinstance(sanitized, dict):
            sanitized = ", ".join(f"{name} {sanitized[name] / plain[name]:.1f}x" for name in plain)
        return amounts | {"compute-sanitizer": " ".join(sanitized.split())[-200:]}, max(ratios.values()) <= 3

    report("memory-bound kernels with `debug=True`, over the same without", "each at most 3x", measure)
