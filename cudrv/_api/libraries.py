"""Finding NVIDIA's libraries and headers."""

import functools
import importlib
from pathlib import Path
from typing import Any

from cudrv.errors import UnavailableError

INSTALL = "Install cudrv with its cu13 extra (cu12 for a CUDA 12 driver)"
_TITLES = {
    "nvrtc": ("NVRTC", "nvidia-cuda-nvrtc"),
    "cufft": ("cuFFT", "nvidia-cufft"),
    "nvJitLink": ("nvJitLink", "nvidia-nvjitlink"),
}


def bindings(name: str) -> Any:
    """The module "driver" or "nvrtc" of `cuda.bindings`."""
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise UnavailableError("cuda.bindings could not be imported. Install the cuda-python package.") from error


def load(name: str) -> str:
    """Load one of `_TITLES` and return its path. A copy that the process already has is the one used."""
    from cuda import pathfinder

    try:
        return str(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except (RuntimeError, OSError) as error:
        title, package = _TITLES[name]
        raise UnavailableError(f"{title} could not be loaded. {INSTALL}, which brings {package}.") from error


@functools.cache
def header_folders() -> tuple[str, ...]:
    """The folders of the CUDA runtime's and CCCL's headers, as far as they are installed."""
    from cuda import pathfinder

    found = (pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    return tuple(dict.fromkeys(str(folder) for folder in found if folder))


def file_at(address: int) -> str | None:
    """The file that is mapped at `address`, where the system tells."""
    try:
        mappings = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    except OSError:
        return None
    for line in mappings:
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= address < end and "/" in line:
            return line[line.index("/") :]
    return None
