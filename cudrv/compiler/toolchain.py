"""Which compiler and headers this process has.

Finding and loading NVRTC takes far longer than a cache hit. So the answer is kept in the disk cache, and holds
while the same environment has the same files. If there were several toolkits to choose from, it holds for one machine.
"""

import functools
import os
import site
import sys
from collections.abc import Iterable
from typing import NamedTuple

from cudrv import text
from cudrv.bindings import libraries
from cudrv.compiler import bundled, disk_cache

_SEARCH_VARIABLES = ("CUDRV_TOOLKIT", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "PYTHONPATH")
_NVRTC_NAMES = ("libnvrtc.so.13", "libnvrtc.so.12")
_VERSION_HEADERS = ("cuda_runtime_api.h", "cuda/std/__cccl/version.h", "crt/host_config.h")


class Toolchain(NamedTuple):
    identity: str
    path: str
    version: tuple[int, ...]
    architectures: tuple[int, ...]
    header_folders: tuple[str, ...]


def expected() -> Toolchain:
    """What `loaded` would give, if possible without loading anything."""
    if loaded.cache_info().currsize:
        return loaded()
    return _recalled("") or _recalled(_circumstances()) or loaded()


@functools.cache
def loaded() -> Toolchain:
    from cudrv.bindings import installations, nvrtc, toolkit

    circumstances, choice = _circumstances(), toolkit.choice()
    path, version = os.path.realpath(nvrtc.path()), nvrtc.version()
    folders = choice.toolkit.header_folders
    files = [
        *_listed(os.path.dirname(path), "libnvrtc", "libnvJitLink", "libcudadevrt"),
        *(os.path.join(folder, header) for folder in folders for header in ("", *_VERSION_HEADERS)),
        *_under(bundled.STANDARD_HEADERS),
        *_under(bundled.PUBLIC_HEADERS),
        os.path.join(bundled.FOLDER, "signature.cuh"),
        *(file for file in _under(os.path.dirname(__file__)) if file.endswith(".py")),
        text.__file__,
    ]
    identity = disk_cache.digest(repr(version), *map(stamp, files))
    toolchain = Toolchain(identity, path, version, nvrtc.architectures(), folders)
    # An installation shows in the time of the folder that it went to.
    watched = [*files, *site.getsitepackages(), site.getusersitepackages(), "/etc/ld.so.cache", "/usr/local"]
    watched += [folder for _, folder in installations.library_folders()]
    numbers = bytes(version), bytes(toolchain.architectures)
    probe_result = disk_cache.pack(
        [identity, os.fsencode(path), *numbers, _paths(folders), _paths(watched), _state(watched)]
    )
    name = _probe_result_name(circumstances if choice.depends_on_machine else "")
    if disk_cache.read(name) != probe_result:
        disk_cache.write(name, probe_result)
    return toolchain


def machine_identity() -> str | None:
    """Return text that changes with the driver and the GPUs, without loading anything. None if Linux does not say."""
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb", 0) as file:
            machine = [file.read(), os.uname().nodename, *sorted(name for name in os.listdir("/dev") if "nvi" in name)]
    except OSError:
        return None
    # Another library may stand in for the driver, and the simulator's variable says what it poses as.
    stand_in = libraries.loaded_path("libcuda.so.1"), os.environ.get("CUDRV_SIM", "")
    return disk_cache.digest(*stand_in, *machine)


def _circumstances() -> str:
    """Return what a choice among several toolkits depends on, beside the installed files."""
    return f"{machine_identity() or os.getpid()} {libraries.loaded_path(*_NVRTC_NAMES)}"


@functools.cache
def _recalled(circumstances: str) -> Toolchain | None:
    if (probe_result := disk_cache.read(_probe_result_name(circumstances))) is None:
        return None
    identity, path, version, architectures, folders, watched, state = disk_cache.unpack(probe_result)
    if _state(disk_cache.unpack(watched)) != state:
        return None
    found = tuple(map(os.fsdecode, disk_cache.unpack(folders)))
    return Toolchain(identity.decode(), os.fsdecode(path), tuple(version), tuple(architectures), found)


def _probe_result_name(circumstances: str) -> str:
    search = (os.environ.get(variable, "") for variable in _SEARCH_VARIABLES)
    name = disk_cache.digest("toolchain", circumstances, __file__, sys.prefix, sys.version, *search)
    return name + disk_cache.PROBE_RESULT


def _listed(folder: str, *prefixes: str) -> list[str]:
    return sorted(os.path.join(folder, name) for name in os.listdir(folder) if name.startswith(prefixes))


def _under(folder: str) -> list[str]:
    return sorted(os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)


def _paths(paths: Iterable[str]) -> bytes:
    return disk_cache.pack(map(os.fsencode, paths))


def stamp(path: str) -> str:
    """Stands for an installed file in a key. It has whole seconds, which is all that a container's image keeps."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{path} {0 if path.endswith('/') else status.st_size} {int(status.st_mtime)}"


def _state(paths: Iterable[str | bytes]) -> bytes:
    """Changes with any change to one of `paths`."""
    states = []
    for path in paths:
        try:
            status = os.stat(path)
            states.append(b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:
            states.append(b"")
    return b",".join(states)
