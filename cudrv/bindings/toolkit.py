"""Choosing the one set of NVRTC, nvJitLink, cuFFT and headers that this process uses, and loading it."""

import contextlib
import ctypes
import functools
import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from cudrv.bindings import driver, installations, libraries, nvml
from cudrv.bindings.installations import CUFFT, CURAND, HEADERS, MAJORS, NVJITLINK, NVRTC, Installation
from cudrv.errors import UnavailableError

VARIABLE = "CUDRV_TOOLKIT"
OLDEST = (12, 4)
# The same as the extras in pyproject.toml.
REQUIREMENTS = {
    13: ["cuda-toolkit[nvrtc,cufft,nvjitlink,cudart,cccl,crt]==13.*"],
    12: [
        "nvidia-cuda-nvrtc-cu12>=12.4.127",
        "nvidia-cufft-cu12>=11.2.1.3",
        "nvidia-nvjitlink-cu12>=12.4.127",
        "nvidia-cuda-runtime-cu12>=12.4.127",
        "nvidia-cuda-cccl-cu12>=12.9.27",
        "nvidia-cuda-nvcc-cu12>=12.9.41",
    ],
}
_OLDEST_CAPABILITY = {12: (5, 0), 13: (7, 5)}
_BLACKWELL, _FIRST_FOR_BLACKWELL = (10, 0), (12, 8)
_NEEDED = (NVRTC, NVJITLINK, CUFFT, *(group for group in HEADERS if group != CURAND))


class Toolkit(NamedTuple):
    """The parts of one major version of CUDA. `version` and `origin` are NVRTC's."""

    version: tuple[int, int]
    origin: str
    parts: dict[str, str]
    borrowed: tuple[str, ...]
    """The parts that come from another installation than NVRTC."""

    @property
    def header_folders(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.parts[group] for group in HEADERS if group in self.parts))

    @property
    def missing(self) -> tuple[str, ...]:
        return tuple(part for part in _NEEDED if part not in self.parts)

    def __str__(self) -> str:
        return f"CUDA {libraries.dotted(self.version)} from {self.origin}"


class Machine(NamedTuple):
    driver_version: tuple[int, int] | None
    capabilities: frozenset[tuple[int, int]]

    def misfits(self, major: int) -> list[str]:
        """Say why the code from a major version of CUDA would not run here."""
        found = [
            f"does not compile for compute capability {libraries.dotted(capability)}"
            for capability in sorted(self.capabilities)
            if capability < _OLDEST_CAPABILITY[major]
        ]
        if self.driver_version and self.driver_version[0] < major:
            found.append(f"is too new for this driver, which supports CUDA {libraries.dotted(self.driver_version)}")
        return found

    def best_major(self) -> int:
        return min(MAJORS, key=lambda major: len(self.misfits(major)))


class Choice(NamedTuple):
    toolkit: Toolkit
    reason: str
    depends_on_machine: bool
    """False if the same files would give the same choice with any driver and GPU, and whatever is loaded."""


def machine() -> Machine:
    """Describe the driver and the GPUs. It starts the driver only where there is no NVML."""
    version, capabilities = driver.installed_version(), nvml.compute_capabilities()
    if version and not capabilities:
        with contextlib.suppress(UnavailableError):
            capabilities = driver.compute_capabilities()
    return Machine(version, capabilities)


@functools.cache
def choice() -> Choice:
    """Choose the toolkit. Raise `UnavailableError` if there is none."""
    if wanted := os.environ.get(VARIABLE, "").strip():
        return Choice(_named(wanted), f"{VARIABLE} asks for it", False)
    found = installations.find()
    listed = assemble(found)
    if not (toolkits := listed or assemble([*found, *_known_to_loader()])):
        raise _not_found(found)
    if len(toolkits) == 1:
        return Choice(toolkits[0], "it is the only major version that is installed", not listed)
    return Choice(*best(toolkits, machine()), True)


def assemble(found: Sequence[Installation]) -> list[Toolkit]:
    """Make a toolkit for each major version, around the first NVRTC of that version that is new enough.

    A later installation of the same major version only fills gaps. Its libraries have the same sonames as the first's,
    so loading them would put them under other libraries, such as PyTorch, that are built for the first's.
    """
    toolkits: dict[int, Toolkit] = {}
    for first in found:
        if first.major not in toolkits and (version := first.nvrtc_version()) and version >= OLDEST:
            others = [each for each in reversed(found) if each.major == first.major]
            parts = {name: path for each in (*others, first) for name, path in each.parts.items()}
            borrowed = tuple(part for part in _NEEDED if part in parts and part not in first.parts)
            toolkits[first.major] = Toolkit(version, first.origin, parts, borrowed)
    return list(toolkits.values())


def best(toolkits: Sequence[Toolkit], here: Machine) -> tuple[Toolkit, str]:
    """Return the toolkit with the least serious drawbacks, the earlier of equals, and the reason."""

    def drawbacks(toolkit: Toolkit) -> list[list[str]]:
        predates = toolkit.version < _FIRST_FOR_BLACKWELL and any(each >= _BLACKWELL for each in here.capabilities)
        return [
            here.misfits(toolkit.version[0]),
            [f"lacks {part}" for part in toolkit.missing],
            ["has no machine code for Blackwell"] * predates,
            [f"takes {part} from another installation" for part in toolkit.borrowed],
        ]

    chosen, *others = sorted(toolkits, key=lambda toolkit: list(map(len, drawbacks(toolkit))))
    reasons = []
    for other in others:
        worse = (theirs for ours, theirs in zip(drawbacks(chosen), drawbacks(other), strict=True) if theirs != ours)
        tie = "is older" if other.origin == chosen.origin else "comes later in the search"
        reasons.append(f"{other} {' and '.join(next(worse, [tie]))}")
    return chosen, "; ".join(reasons)


def _named(wanted: str) -> Toolkit:
    if wanted in map(str, MAJORS):
        found = [each for each in installations.find() if each.major == int(wanted)]
    elif os.path.isdir(wanted):
        folders = (os.path.join(os.path.abspath(wanted), name) for name in ("lib64", "lib"))
        found = [each for folder in folders for each in installations.in_folder(wanted, folder)]
    else:
        raise UnavailableError(f"{VARIABLE} must be 12, 13 or the folder of a CUDA toolkit, got {wanted!r}.")
    if toolkits := assemble(found):
        return toolkits[0]
    cure = f"Unset it, or run: {_command(int(wanted))}" if wanted.isdigit() else "Unset it, or name another folder."
    raise UnavailableError(f"{VARIABLE}={wanted} names no NVRTC {libraries.dotted(OLDEST)} or later. {cure}")


def _known_to_loader() -> list[Installation]:
    """Return the installations of an NVRTC that is loaded already, or else of one that the dynamic loader finds."""
    paths = [path for major in MAJORS if (path := libraries.loaded_path(installations.soname(NVRTC, major)))]
    if not paths:
        from cuda import pathfinder

        with contextlib.suppress(RuntimeError, OSError):
            paths = [str(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)]
    return [each for folder in map(os.path.dirname, paths) for each in installations.in_folder(folder, folder)]


def _not_found(found: Sequence[Installation]) -> UnavailableError:
    problem = "was not found"
    if version := max(filter(None, (each.nvrtc_version() for each in found)), default=None):
        problem = f"{libraries.dotted(version)} is older than {libraries.dotted(OLDEST)}"
    return UnavailableError(f"NVRTC {problem}. {advice()}")


def advice(*, major: int | None = None, newer: bool = False) -> str:
    """Return a sentence that ends in the command which brings a whole toolkit that fits this machine.

    By default that completes the chosen toolkit. With `newer`, it brings the newest.
    """
    here, in_use = machine(), choice().toolkit.version[0] if choice.cache_info().currsize else None
    if major is None:
        major = in_use if in_use and not newer and not here.misfits(in_use) else here.best_major()
    is_overridden = os.environ.get(VARIABLE, "").strip() not in ("", str(major))
    start = f"Unset {VARIABLE}, and install" if is_overridden else "Install"
    what = "the newest packages" if newer and major == in_use else "the packages"
    return f"{start} {what} of cudrv's cu{major} extra: {_command(major, newer and major == in_use)}"


def _command(major: int, upgrade: bool = False) -> str:
    return shlex.join(["pip", "install", *["--upgrade"] * upgrade, *REQUIREMENTS[major]])


@functools.cache
def load(library: str) -> str:
    """Load NVRTC, nvJitLink or cuFFT from the chosen toolkit, and return its path.

    Loading by path and with no global symbols keeps it apart from any other copy in the process.
    """
    if library == CUFFT and (present := _loaded_cufft()):
        return present
    toolkit = choice().toolkit
    if not (path := toolkit.parts.get(library)):
        raise UnavailableError(f"{toolkit} has no {library}. {advice()}")
    # Some releases of NVRTC do not look in their own folder for their builtins.
    builtins = os.path.join(os.path.dirname(path), f"libnvrtc-builtins.so.{libraries.dotted(toolkit.version)}")
    try:
        for each in [builtins] * (library == NVRTC) + [path]:
            ctypes.CDLL(each)
    except OSError as error:
        raise UnavailableError(f"{library} could not be loaded: {error}. Reinstall it in {toolkit}.") from error
    return path


def _loaded_cufft() -> str:
    """Return the path of a loaded cuFFT that must be used instead of the toolkit's, or "" if there is none."""
    loaded = {major: libraries.loaded_path(installations.soname(CUFFT, major)) for major in MAJORS}
    # A library of another name that has taken the soname, such as the simulator's, is there to stand in for cuFFT.
    if stand_ins := [path for path in loaded.values() if path and not os.path.basename(path).startswith("libcufft")]:
        return stand_ins[0]
    # cuFFT calls itself through the global symbols, so a second copy of one major version would call into the first.
    return loaded[choice().toolkit.version[0]]
