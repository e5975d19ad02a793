"""Puts the stand-in libraries in place, in this process or in those that it starts."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import TYPE_CHECKING

from cudrv.sim.model import Model

if TYPE_CHECKING:
    from cudrv.sim.dispatch import Dispatcher

DEFAULT_MEMORY = "4GiB"

_VARIABLE = "CUDRV_SIM"
_LIBRARIES = ("libcuda", "libcufft", "libnvml")
_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("ib", 1024), ("b", 1000))
}

_lock = threading.RLock()
_dispatcher: Dispatcher | None = None


def parse_size(size: int | str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", str(size).lower())
    nbytes = int(float(match[1]) * _UNITS[match[2]]) if match and match[2] in _UNITS else 0
    if nbytes <= 0:
        raise ValueError(f"memory must be a positive number of bytes or a size such as '2GiB', not {size!r}")
    return nbytes


def check_devices(devices: int) -> int:
    if not isinstance(devices, int) or devices < 1:
        raise ValueError(f"devices must be a positive integer, not {devices!r}")
    return devices


def install(devices: int, memory: int, model: Model) -> Dispatcher:
    global _dispatcher
    with _lock:
        dispatcher = current()
        if dispatcher is None:
            dispatcher = _dispatcher = _attach(devices, memory, model)
        with dispatcher.lock:
            dispatcher.machine.configure(devices, memory, model)
        # Libraries that keep what they have learnt of the machine can tell from this that it has changed.
        os.environ[_VARIABLE] = _describe(devices, memory, model)
        return dispatcher


def current() -> Dispatcher | None:
    """The simulator of this process, started now if the process inherited one."""
    global _dispatcher
    with _lock:
        if _dispatcher is None and _VARIABLE in os.environ and _is_stand_in(_loaded("libcuda.so.1")):
            devices, memory, model = os.environ[_VARIABLE].split(",", 2)
            _dispatcher = _attach(int(devices), int(memory), Model.from_text(model))
            ctypes.CDLL(str(_library("libcuda"))).cudrv_sim_guard_exit()
        return _dispatcher


def environment(devices: int, memory: int, model: Model, base: Mapping[str, str]) -> dict[str, str]:
    """`base`, changed so that a process and its descendants find the simulator in place of any real driver."""
    paths = [_library(name) for name in _LIBRARIES]
    changes = {"LD_PRELOAD": ":".join(map(str, paths))}
    if " " in changes["LD_PRELOAD"]:  # it splits at spaces, which the search path does not
        changes = {"LD_PRELOAD": ":".join(path.name for path in paths), "LD_LIBRARY_PATH": str(paths[0].parent)}
    joined = {name: f"{value}:{base[name]}" if base.get(name) else value for name, value in changes.items()}
    return {**base, **joined, _VARIABLE: _describe(devices, memory, model)}


def python_for_native_programs() -> dict[str, str]:
    """The variables by which the stand-ins start this Python in a program that has none."""
    library = Path(sysconfig.get_config_var("LIBDIR"), f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0")
    root = Path(__file__).parents[2]
    return {"CUDRV_SIM_PYTHON": sys.executable, "CUDRV_SIM_LIBPYTHON": str(library), "CUDRV_SIM_ROOT": str(root)}


def write_stub(folder: Path) -> None:
    """Put a `libcuda.so` into a folder, for a linker's `-lcuda`. An existing one is never replaced."""
    folder.mkdir(parents=True, exist_ok=True)
    link = folder / "libcuda.so"
    if link.resolve() != _library("libcuda").resolve():
        link.symlink_to(_library("libcuda"))


def _describe(devices: int, memory: int, model: Model) -> str:
    return f"{devices},{memory},{model.to_text()}"


def _attach(devices: int, memory: int, model: Model) -> Dispatcher:
    from cudrv.sim.dispatch import Dispatcher
    from cudrv.sim.machine import Machine

    # CUDA 12's cuFFT has another soname, so it can stay loaded beside the stand-in, as PyTorch needs it to.
    for soname in ("libcuda.so.1", "libcufft.so.12"):
        library = _loaded(soname)
        if library is not None and not _is_stand_in(library):
            raise RuntimeError(
                f"NVIDIA's {soname} is already loaded, so the simulator cannot take its place. Call "
                "cudrv.sim.install() before anything uses CUDA, or start the program with `python -m cudrv.sim`."
            )
    libcuda, *others = (ctypes.PyDLL(str(_library(name))) for name in _LIBRARIES)
    unread = ctypes.c_int.in_dll(libcuda, "cudrv_sim_unread_reports")
    dispatcher = Dispatcher(Machine(devices, memory, model, lambda count: setattr(unread, "value", count)), libcuda)
    for library in (libcuda, *others):
        ctypes.c_void_p.in_dll(library, "cudrv_sim_serve").value = id(dispatcher.callback)
    return dispatcher


def _library(name: str) -> Path:
    for suffix in EXTENSION_SUFFIXES:
        path = Path(__file__).with_name(f"_{name}{suffix}")
        if path.exists():
            return path
    raise RuntimeError(f"The simulator's {name} is not built. Install cudrv with pip, which compiles it.")


def _loaded(soname: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(soname, mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def _is_stand_in(library: ctypes.CDLL | None) -> bool:
    return hasattr(library, "cudrv_sim_serve")
