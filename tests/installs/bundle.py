"""Installing a package that is one bundle, and running its kernel where no NVRTC is installed."""

import shutil

from installs.advice import WHEELS_ALONE
from installs.environments import Environment, expect
from pages import ROOT

PROJECT = """
[project]
name = "shipped"
version = "1"
dependencies = ["cudrv"]
[tool.setuptools.package-data]
shipped = ["*.cudrv"]
"""
PACKAGE = """
import importlib.resources, cudrv
scale = cudrv.load(importlib.resources.files(__name__).joinpath("k.cudrv").read_bytes()).kernel("scale")
"""
PROGRAM = """
import cudrv, shipped
shipped.scale(values := cudrv.full(2, 4, "f4"), 0.5, grid=1, block=2)
print(values.to_host().tolist(), "libnvrtc" in open("/proc/self/maps").read())
try:
    cudrv.compile("__global__ void k() {}")
except cudrv.UnavailableError:
    print("no NVRTC")
"""


def write_project(folder, bundle):
    (folder / "shipped").mkdir(parents=True)
    (folder / "pyproject.toml").write_text(PROJECT)
    (folder / "shipped/__init__.py").write_text(PACKAGE)
    shutil.copy(bundle, folder / "shipped/k.cudrv")
    return folder


def check(wheel, folder):
    environment = Environment(folder)
    environment.install(wheel, write_project(folder / "project", ROOT / "tests/stored/format1.cudrv"))
    (folder / "sitecustomize.py").write_text(WHEELS_ALONE)
    printed = environment.run("-m", "cudrv.sim", "-c", PROGRAM, PYTHONPATH=str(folder))
    expect(r"\A\[2.0, 2.0\] False\nno NVRTC\n\Z", printed)
    print("bundle: a package of one bundle runs its kernel with no NVRTC")
