"""nvJitLink through ctypes. It links the inputs of a module, and cuFFT's callbacks."""

import ctypes
import functools
import os
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_uint, c_void_p

from cudrv.bindings import installations, libraries, toolkit
from cudrv.errors import CompileError, UnavailableError

_FIRST_WITH_CACHE = (12, 6)
_INPUT_TYPES = {"cubin": 1, "ptx": 2, "ltoir": 3, "fatbin": 4, "object": 5, "library": 6}


def path() -> str:
    """Load nvJitLink, which cuFFT might not find by itself, and return its path."""
    return toolkit.load(installations.NVJITLINK)


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(path())


@functools.cache
def version() -> tuple[int, int]:
    major, minor = c_uint(), c_uint()
    # nvJitLinkVersion came with 12.3. A library without it is too old for any NVRTC that cudrv accepts.
    if get_version := getattr(_library(), "nvJitLinkVersion", None):
        get_version(byref(major), byref(minor))
    return (major.value, minor.value) if major.value else (12, 0)


def require_at_least(compiler: tuple[int, int]) -> None:
    """Raise if nvJitLink is too old to link the output of NVRTC version `compiler`."""
    if version() < compiler:
        ours, theirs = map(libraries.dotted, (version(), compiler))
        raise UnavailableError(f"nvJitLink {ours} cannot link what NVRTC {theirs} makes. {toolkit.advice(newer=True)}")


def link(title: str, inputs: Sequence[tuple[str, str, bytes]], options: Sequence[str]) -> tuple[bytes, str]:
    """Link `inputs`, each a (name, kind, bytes). Return the image, which with `-ptx` is PTX, and the warnings."""
    library, handle = _library(), c_void_p()
    if version() < _FIRST_WITH_CACHE:
        options = [option for option in options if option != "-no-cache"]

    def call(name: str, *args: object) -> None:
        if status := getattr(library, name)(*args):
            log = _log(handle) if handle else ""
            raise CompileError(f"{title} did not link:\n{log or f'{name} failed with status {status}'}", log)

    try:
        call("nvJitLinkCreate", byref(handle), len(options), libraries.c_strings(list(map(os.fsencode, options))))
        for name, kind, data in inputs:
            call("nvJitLinkAddData", handle, _INPUT_TYPES[kind], data, c_size_t(len(data)), os.fsencode(name))
        call("nvJitLinkComplete", handle)
        if not (image := _read(handle, "LinkedPtx" if "-ptx" in options else "LinkedCubin")):
            raise CompileError(f"{title} did not link: nvJitLink gave no code.", _log(handle))
        return image, _log(handle)
    finally:
        if handle:
            library.nvJitLinkDestroy(byref(handle))


def _read(handle: c_void_p, what: str) -> bytes:
    """Return one of the linker's results, or nothing if it has none."""
    size = c_size_t()
    if getattr(_library(), f"nvJitLinkGet{what}Size")(handle, byref(size)) or not size.value:
        return b""
    buffer = ctypes.create_string_buffer(size.value)
    return b"" if getattr(_library(), f"nvJitLinkGet{what}")(handle, buffer) else buffer.raw


def _log(handle: c_void_p) -> str:
    text = b"".join(_read(handle, what).rstrip(b"\0") for what in ("ErrorLog", "InfoLog"))
    return text.decode(errors="replace").strip()
