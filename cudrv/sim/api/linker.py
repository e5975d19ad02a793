"""NVRTC and nvJitLink for the simulated cuFFT, which like the real one takes the copies that are loaded."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p

from cuda import pathfinder

_LTO_IR = 3


class LinkError(Exception):
    pass


@functools.cache
def _libraries() -> tuple[ctypes.CDLL, ctypes.CDLL]:
    """Return NVRTC and nvJitLink. A newer linker reads an older compiler's output, so the newest pair serves all."""
    for major in (13, 12):
        with contextlib.suppress(OSError):
            compiler, linker = (ctypes.CDLL(f"lib{name}.so.{major}", os.RTLD_NOLOAD) for name in ("nvrtc", "nvJitLink"))
            return compiler, linker
    compiler, linker = (ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(n).abs_path) for n in ("nvrtc", "nvJitLink"))
    return compiler, linker


def _options(get_version: Callable[..., int], first_with_cache: tuple[int, int], *options: str) -> tuple[int, object]:
    """Return the count and the array of `options`, and of the one that turns the library's cache off.

    With its cache, the library would call the driver, which is this simulator.
    """
    major, minor = ctypes.c_int(), ctypes.c_int()
    get_version(byref(major), byref(minor))
    every = [*options, *["-no-cache"] * ((major.value, minor.value) >= first_with_cache)]
    return len(every), (c_char_p * len(every))(*map(str.encode, every))


def _read(library: ctypes.CDLL, getter: str, handle: c_void_p) -> bytes:
    size = c_size_t()
    getattr(library, f"{getter}Size")(handle, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(library, getter)(handle, buffer)
    return buffer.raw


def nearest_architecture(capability: tuple[int, int]) -> int:
    """Return the newest architecture, such as 90, that NVRTC knows and a device of this compute capability runs."""
    nvrtc, count = _libraries()[0], ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(byref(count))
    known = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(known)
    return int(max((arch for arch in known if divmod(arch, 10) <= capability), default=min(known)))


def compile_to_lto_ir(source: bytes, name: str, arch: int) -> bytes:
    nvrtc, program = _libraries()[0], c_void_p()
    nvrtc.nvrtcCreateProgram(byref(program), source, name.encode(), 0, None, None)
    try:
        options = _options(nvrtc.nvrtcVersion, (12, 9), f"--gpu-architecture=compute_{arch}", "-dlto")
        if nvrtc.nvrtcCompileProgram(program, *options):
            raise LinkError(_read(nvrtc, "nvrtcGetProgramLog", program).rstrip(b"\0").decode(errors="replace"))
        return _read(nvrtc, "nvrtcGetLTOIR", program)
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))


def link_to_ptx(codes: Sequence[bytes], arch: int) -> str:
    library, linker = _libraries()[1], c_void_p()
    options = _options(library.nvJitLinkVersion, (12, 6), f"-arch=sm_{arch}", "-lto", "-ptx")
    try:
        if (
            library.nvJitLinkCreate(byref(linker), *options)
            or any(library.nvJitLinkAddData(linker, _LTO_IR, code, c_size_t(len(code)), b"callback") for code in codes)
            or library.nvJitLinkComplete(linker)
        ):
            raise LinkError(_read(library, "nvJitLinkGetErrorLog", linker).rstrip(b"\0").decode(errors="replace"))
        return _read(library, "nvJitLinkGetLinkedPtx", linker).rstrip(b"\0").decode("latin-1")
    finally:
        library.nvJitLinkDestroy(byref(linker))
