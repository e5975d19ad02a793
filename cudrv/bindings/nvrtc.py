"""NVRTC through ctypes. `cuda.bindings` would use whichever copy the process has loaded first."""

import contextlib
import ctypes
import functools
import itertools
import math
import os
import re
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

from cudrv.bindings import installations, interruptible, libraries, toolkit
from cudrv.errors import CompileError

_compilations = itertools.count()
_FIRST_TO_PRECOMPILE = (12, 8)
_FIRST_WITH_CACHE = (12, 9)
# NVRTC 12.8 and 12.9 say this of every source for a V100, and have no option against it.
_ABOUT_OLD_GPUS = r"nvrtc: warning: Architectures prior to .* are deprecated.*"


class Output(NamedTuple):
    """The results of one compilation. `cubin` is empty for a `compute_` target; with `-dlto` there is only `lto_ir`."""

    ptx: bytes
    cubin: bytes
    log: str
    lowered: dict[str, str]
    lto_ir: bytes


def path() -> str:
    """Load NVRTC and return its path."""
    return toolkit.load(installations.NVRTC)


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(path())
    library.nvrtcGetErrorString.restype = c_char_p
    return library


def _status_name(status: int) -> str:
    return str(_library().nvrtcGetErrorString(status).decode())


def _call(name: str, *args: Any) -> None:
    if status := getattr(_library(), name)(*args):
        raise CompileError(f"{name} failed with {_status_name(status)}")


def _read(program: c_void_p, what: str) -> bytes:
    size = c_size_t()
    _call(f"nvrtcGet{what}Size", program, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    if size.value:
        _call(f"nvrtcGet{what}", program, buffer)
    return buffer.raw


@functools.cache
def version() -> tuple[int, int]:
    major, minor = c_int(), c_int()
    _call("nvrtcVersion", byref(major), byref(minor))
    return major.value, minor.value


@functools.cache
def architectures() -> tuple[int, ...]:
    """Return the compute capabilities that NVRTC can generate machine code for, as 75, 80, ..."""
    count = c_int()
    _call("nvrtcGetNumSupportedArchs", byref(count))
    found = (c_int * count.value)()
    _call("nvrtcGetSupportedArchs", found)
    return tuple(found)


def can_precompile() -> bool:
    return version() >= _FIRST_TO_PRECOMPILE


@functools.cache
def reserve_precompiled_heap(nbytes: int) -> None:
    """Grow the heap for precompiled headers. That invalidates the existing ones, so it is done only once."""
    size = c_size_t()
    _call("nvrtcGetPCHHeapSize", byref(size))
    if size.value < nbytes:
        _call("nvrtcSetPCHHeapSize", c_size_t(nbytes))


def compile(
    source: bytes,
    name: str,
    options: Sequence[str],
    headers: Mapping[str, bytes],
    expressions: Sequence[str],
    seconds: float = math.inf,
) -> Output:
    """Compile one program, and look up each name expression's lowered name. After `seconds`, raise TimeoutError."""
    if version() < _FIRST_WITH_CACHE:
        options = [option for option in options if option not in ("--no-cache", "-no-cache")]
    cancelled = ctypes.create_string_buffer(2)
    work = functools.partial(_compile, source, name, options, headers, expressions, cancelled)
    try:
        # NVRTC 13.0's first compilation installs signal handlers that end the process.
        with contextlib.nullcontext() if next(_compilations) else interruptible.keeping_handlers():
            return interruptible.call(work, seconds)
    except BaseException:
        cancelled.value = b"1"
        raise


def _compile(
    source: bytes,
    name: str,
    options: Sequence[str],
    headers: Mapping[str, bytes],
    expressions: Sequence[str],
    cancelled: "ctypes.Array[ctypes.c_char]",
) -> Output:
    program, names = c_void_p(), libraries.c_strings(list(map(os.fsencode, headers)))
    texts = libraries.c_strings(list(headers.values()))
    _call("nvrtcCreateProgram", byref(program), source, os.fsencode(name), len(headers), texts, names)
    try:
        # NVRTC asks its callback, thousands of times a second, whether to stop. C's strlen gives 0 while `cancelled`
        # is empty and 1 afterwards, and unlike a Python function needs no GIL. Before 12.8, NVRTC runs to the end.
        if set_callback := getattr(_library(), "nvrtcSetFlowCallback", None):
            set_callback(program, _library().strlen, cancelled)
        for expression in expressions:
            _call("nvrtcAddNameExpression", program, expression.encode(errors="replace"))
        flags = libraries.c_strings(list(map(os.fsencode, options)))
        status = _library().nvrtcCompileProgram(program, len(options), flags)
        # The log echoes source lines in whatever encoding they have.
        log = _read(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        log = re.sub(_ABOUT_OLD_GPUS, "", log).strip()
        if status:
            raise CompileError(f"{name} did not compile:\n{log or _status_name(status)}", log)
        lowered = {text: _lowered(program, text) for text in expressions}
        return Output(_read(program, "PTX"), _read(program, "CUBIN"), log, lowered, _read(program, "LTOIR"))
    finally:
        _call("nvrtcDestroyProgram", byref(program))


def _lowered(program: c_void_p, expression: str) -> str:
    name = c_char_p()
    _call("nvrtcGetLoweredName", program, expression.encode(errors="replace"), byref(name))
    return (name.value or b"").decode()
