"""Importing `cuda.bindings`, and finding which libraries the process has loaded."""

import ctypes
import functools
import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cudrv.errors import UnavailableError

_LINK_MAP = 2


def bindings(name: str) -> Any:
    """Import a module of `cuda.bindings`."""
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise UnavailableError("cuda.bindings could not be imported. Run: pip install cuda-bindings") from error


def dotted(version: Sequence[int]) -> str:
    return ".".join(map(str, version))


def c_strings(items: Sequence[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(items))(*items)


def loaded_path(*sonames: str) -> str:
    """Return the real path of the first of these libraries that the process has loaded, or "". Load nothing."""
    system = _system()
    for soname in sonames:
        if handle := system.dlopen(soname.encode(), os.RTLD_LAZY | os.RTLD_NOLOAD):
            # The second field of a `link_map` is the library's path.
            fields = ctypes.POINTER(ctypes.c_char_p)()
            failed = system.dlinfo(ctypes.c_void_p(handle), _LINK_MAP, ctypes.byref(fields))
            path = soname if failed else os.path.realpath(os.fsdecode(fields[1]))
            system.dlclose(ctypes.c_void_p(handle))
            return path
    return ""


def address_in_loaded(soname: str, symbol: str) -> int:
    """Return the address of a function in a loaded library. Raise OSError or AttributeError if either is absent."""
    return ctypes.cast(getattr(ctypes.CDLL(soname, os.RTLD_NOLOAD), symbol), ctypes.c_void_p).value or 0


@functools.cache
def _system() -> ctypes.CDLL:
    system = ctypes.CDLL(None)
    system.dlopen.restype = ctypes.c_void_p
    return system


def file_at(address: int) -> str | None:
    """Return the path of the file that is mapped at `address`, or None if the system does not say."""
    try:
        mappings = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    except OSError:
        return None
    for line in mappings:
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= address < end and "/" in line:
            return line[line.index("/") :]
    return None
