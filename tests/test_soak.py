"""Short runs of the stress program, and the shipped kernels under a memory checker."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cudrv import sim
from cudrv.compiler.bundled import FOLDER
from support import python, slow

HERE = Path(__file__).parent
SHORT = ["--steps", "10", "--size", "512"] if sim.installed() else ["--steps", "30"]
# Only the simulator's cuFFT launches that one.
NOT_IN_THE_PRODUCT = {"visit", "__cudrv_layouts", "__cudrv_pointer_to"}


@pytest.mark.parametrize("kind", ["pool", slow("arena"), slow("direct")])
def test_soak(kind):
    summary = json.loads(python(HERE / "soak.py", *SHORT, env={"CUDRV_ALLOCATOR": kind}).stdout)
    assert summary["problems"] == []
    assert sum(summary["steps"].values()) + summary["out_of_memory"] == 32 * int(SHORT[1])


@pytest.mark.simulator("a GPU may give the right values by luck")
def test_soak_fails_without_the_waits():
    script = f"""
import sys
sys.path.insert(0, {str(HERE)!r})
import soak, support
with support.without_waits():
    sys.exit(soak.main())
"""
    result = python("-c", script, *SHORT, check=False)
    assert result.returncode == 1
    assert any("race" in problem for problem in json.loads(result.stdout)["problems"])


def assert_every_kernel_ran(output):
    sources = "".join(path.read_text() for path in Path(FOLDER).glob("*.cu*"))
    shipped = set(re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", sources))
    assert set(re.search("ran: (.*)", output)[1].split()) == shipped - NOT_IN_THE_PRODUCT


@pytest.mark.simulator("it is the checker here")
def test_shipped_kernels_on_the_simulator():
    assert_every_kernel_ran(python(HERE / "shipped_kernels.py", env={"CUDRV_ALLOCATOR": "direct"}).stdout)


@pytest.mark.hardware("compute-sanitizer needs one")
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="compute-sanitizer is not installed")
@pytest.mark.parametrize(("tool", "verdict"), [("memcheck", "SUMMARY: 0 errors"), ("racecheck", "SUMMARY: 0 hazards")])
def test_shipped_kernels_under_compute_sanitizer(tool, verdict):
    command = ["compute-sanitizer", "--tool", tool, sys.executable, HERE / "shipped_kernels.py"]
    result = subprocess.run(command, env={**os.environ, "CUDRV_ALLOCATOR": "direct"}, capture_output=True, text=True)
    if "Device not supported" in result.stdout:
        pytest.skip("compute-sanitizer does not support this device")
    assert verdict in result.stdout, result.stdout + result.stderr
    assert_every_kernel_ran(result.stdout)
