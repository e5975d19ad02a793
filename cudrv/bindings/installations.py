"""Finding the installed copies of the CUDA toolkit, without loading any.

cuda-pathfinder finds each library on its own and takes no version, so it can pair the parts of different releases.
"""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MAJORS = (13, 12)
NVRTC, NVJITLINK, CUFFT = "NVRTC", "nvJitLink", "cuFFT"
CURAND = "cuRAND's headers"
# The header by which each group is recognised.
HEADERS = {
    "the runtime's headers": "cuda_runtime_api.h",
    "CCCL": "cuda/std/version",
    "the compiler's headers": "crt/host_config.h",
    CURAND: "curand_kernel.h",
}
_CUDA_12_WHEELS = ("cuda_nvrtc", "nvjitlink", "cufft", "cuda_runtime", "cuda_cccl", "cuda_nvcc", "curand")


class Installation(NamedTuple):
    """What one place has of one major version of CUDA."""

    origin: str
    major: int
    parts: dict[str, str]
    """The file of each library, and the folder of each group of `HEADERS`."""

    def nvrtc_version(self) -> tuple[int, int] | None:
        """Read the version from the name of NVRTC's builtins library. Return None if there is no whole NVRTC."""
        if NVRTC not in self.parts:
            return None
        names = os.listdir(os.path.dirname(self.parts[NVRTC]))
        found = (re.match(rf"libnvrtc-builtins\.so\.{self.major}\.(\d+)", name) for name in names)
        return max(((self.major, int(match[1])) for match in found if match), default=None)


def soname(library: str, major: int) -> str:
    # cuFFT's own version is one behind CUDA's.
    names = {NVRTC: f"nvrtc.so.{major}", NVJITLINK: f"nvJitLink.so.{major}", CUFFT: f"cufft.so.{major - 1}"}
    return f"lib{names[library]}"


def find() -> list[Installation]:
    """List the installations in the order of preference: the wheels, then conda's, then the system's."""
    found = [_from_wheels(major) for major in MAJORS]
    for origin, folder in library_folders():
        found += in_folder(origin, folder)
    return [each for each in found if each.parts]


def library_folders() -> Iterator[tuple[str, str]]:
    """Give the origin and path of each folder outside the wheels that may have the libraries."""
    for prefix in (sys.prefix, os.environ.get("CONDA_PREFIX")):
        if prefix:
            for folder in (*glob.glob(os.path.join(glob.escape(prefix), "targets/*/lib")), os.path.join(prefix, "lib")):
                yield "the conda environment", folder
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")):
        yield "LD_LIBRARY_PATH", folder
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if root := os.environ.get(variable):
            yield variable, os.path.join(root, "lib64")
    for root in ("/usr/local/cuda", *sorted(glob.glob("/usr/local/cuda-*"), reverse=True), "/opt/cuda"):
        yield root, os.path.join(root, "lib64")
    yield "the system's packages", f"/usr/lib/{os.uname().machine}-linux-gnu"


def in_folder(origin: str, folder: str) -> list[Installation]:
    """List the installations whose folder of libraries is `folder`."""
    found = []
    for major in MAJORS:
        if os.path.isfile(nvrtc := os.path.join(folder, soname(NVRTC, major))):
            real = os.path.dirname(os.path.realpath(nvrtc))
            root = os.path.dirname(real)
            # Debian's folder of libraries is one level deeper, and CUDA 12's wheels each have their own.
            roots = [root, os.path.dirname(root), *(os.path.join(os.path.dirname(root), n) for n in _CUDA_12_WHEELS)]
            found.append(_installation(origin, major, [real, folder, *_below(roots, "lib")], _below(roots, "include")))
        elif _major_of_headers(include := os.path.join(os.path.dirname(folder), "include")) == major:
            # A toolkit that was installed for nvcc alone has no NVRTC, and can still supply the other parts.
            found.append(_installation(origin, major, [folder], [include]))
    return found


def _from_wheels(major: int) -> Installation:
    tops = [top for entry in sys.path if os.path.isdir(top := os.path.join(os.path.abspath(entry), "nvidia"))]
    names = _CUDA_12_WHEELS if major == 12 else (f"cu{major}",)
    roots = [os.path.join(top, name) for top in tops for name in names]
    return _installation("NVIDIA's wheels", major, _below(roots, "lib"), _below(roots, "include"))


def _below(roots: Iterable[str], name: str) -> list[str]:
    return [os.path.join(root, name) for root in roots]


def _installation(origin: str, major: int, libraries: list[str], includes: list[str]) -> Installation:
    parts = {}
    for library in (NVRTC, NVJITLINK, CUFFT):
        if path := next(filter(os.path.isfile, _below(libraries, soname(library, major))), None):
            parts[library] = path
    suitable = [folder for folder in includes if _major_of_headers(folder) in (None, major)]
    # From CUDA 13 on, CCCL has a folder of its own.
    folders = [each for folder in suitable for each in (os.path.join(folder, "cccl"), folder)]
    for group, header in HEADERS.items():
        if folder := next((each for each in folders if os.path.isfile(os.path.join(each, header))), None):
            parts[group] = folder
    return Installation(origin, major, parts)


def _major_of_headers(folder: str) -> int | None:
    try:
        with open(os.path.join(folder, "cuda_runtime_api.h"), "rb") as file:
            match = re.search(rb"define CUDART_VERSION +(\d+)", file.read())
    except OSError:
        return None
    return int(match[1]) // 1000 if match else None
