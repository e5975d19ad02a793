"""The matrix of dependencies, CUDA versions and Pythons. Each cell runs `program.py` on the simulator."""

import sys
from pathlib import Path
from typing import NamedTuple

from installs.environments import PROJECT, Environment, expect, oldest

PROGRAM = Path(__file__).with_name("program.py")
_NEEDED, _EXTRAS = PROJECT["project"]["dependencies"], PROJECT["project"]["optional-dependencies"]
# What `import torch` loads.
_CUDA_12 = ("nvjitlink/lib/libnvJitLink.so.12", "cuda_nvrtc/lib/libnvrtc.so.12", "cufft/lib/libcufft.so.11")
_CUDA_13 = ("cu13/lib/libnvJitLink.so.13", "cu13/lib/libnvrtc.so.13")


def pins(nvrtc, runtime, cufft):
    versions = {"cuda-nvrtc": nvrtc, "nvjitlink": nvrtc, "cuda-runtime": runtime, "cufft": cufft}
    return [f"nvidia-{name}-cu12=={version}" for name, version in versions.items()]


TORCH_2_6, TORCH_2_9 = pins("12.4.127", "12.4.127", "11.2.1.3"), pins("12.8.93", "12.8.90", "11.3.3.83")


class Run(NamedTuple):
    nvrtc: str
    """A pattern for the version that must have compiled the kernel."""
    pose: str = ""
    loaded_first: tuple = ()


class Cell(NamedTuple):
    extras: str
    runs: list
    others: tuple = ()
    python: str | None = None
    """With another Python, or with `build_with`, cudrv is built from the sdist."""
    build_with: tuple = ()


CELLS = {
    "oldest-cu12": Cell("cu12", [Run(r"12\.4", "--gpu v100 --driver 525")], oldest(_NEEDED + _EXTRAS["cu12"])),
    "oldest-cu13": Cell(
        "cu13",
        [Run(r"13\.0", "--gpu t4 --driver 580")],
        [*oldest(_NEEDED[1:] + _EXTRAS["cu13"]), "cuda-bindings==13.0.0"],
        build_with=oldest(PROJECT["build-system"]["requires"]),
    ),
    "newest": Cell("cu13", [Run("13", "--gpu rtx5090 --driver 580"), Run("13", "--gpu b200 --no-pools")]),
    "cu12": Cell("cu12", [Run(r"12\.9", "--gpu a100 --driver 535"), Run(r"12\.9")], ["cuda-bindings==12.*"]),
    "cu13": Cell("cu13", [Run("13"), Run("13", "", _CUDA_12)], pins("12.9.*", "12.9.*", "11.4.*")),
    "both": Cell(
        "cu12,cu13",
        [Run("13"), Run("12", "--gpu v100"), Run("12", "--driver 535", _CUDA_13), Run("13", "", _CUDA_12)],
    ),
    "torch-2.6": Cell("cu12", [Run(r"12\.4", "--driver 550", _CUDA_12)], TORCH_2_6),
    "torch-2.9": Cell("cu12", [Run(r"12\.8", "--driver 570", _CUDA_12)], TORCH_2_9),
    "torch-2.9-cu13": Cell("cu13", [Run("13", "--driver 580", _CUDA_12)], TORCH_2_9),
    "python-3.12": Cell("cu13", [Run("13")], python="3.12"),
    "python-3.13": Cell("cu13", [Run("13")], python="3.13"),
    "python-3.14": Cell("cu13", [Run("13")], python="3.14+gil"),
    "python-3.14t": Cell("cu13", [Run("13")], python="3.14t"),
}


def check(name, sdist, wheel, folder):
    cell = CELLS[name]
    environment, options = Environment(folder, cell.python or sys.executable), []
    if cell.build_with:
        (folder / "build.txt").write_text("\n".join(cell.build_with))
        options = ["--build-constraints", "build.txt"]
    source = sdist if cell.python or cell.build_with else wheel
    environment.install(f"cudrv[{cell.extras}] @ {source.as_uri()}", *cell.others, *options)
    for nvrtc, pose, loaded_first in cell.runs:
        printed = environment.run("-m", "cudrv.sim", *pose.split(), PROGRAM, *loaded_first)
        expect(f"^NVRTC {nvrtc}", printed)
        print(f"{name}: {printed.strip()}", pose, "with other libraries loaded first" * bool(loaded_first))
    if cell.python and cell.python.endswith("t"):
        expect("ImportError: cudrv needs the GIL", environment.attempt("-c", "import cudrv", PYTHON_GIL="0").stderr)
