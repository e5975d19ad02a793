"""Joining several inputs into one image."""

import os
from collections.abc import Sequence

from cudrv.bindings import nvjitlink, nvrtc, toolkit
from cudrv.compiler import diagnostics, options, toolchain
from cudrv.compiler.binaries import formats, ptx
from cudrv.compiler.request import CompileRequest
from cudrv.compiler.source.link_inputs import SOURCE, LinkInput, read_file
from cudrv.errors import CompileError, UnavailableError

# With link-time optimisation it is the linker that makes the code, so it needs these too.
_CODE_OPTIONS = ("maxrregcount", "ftz", "prec-div", "prec-sqrt", "fmad")
_FAST_MATH = {"ftz": "1", "prec-div": "0", "prec-sqrt": "0", "fma": "1"}
_DEVICE_RUNTIME = "libcudadevrt.a"


def linker_identity() -> str:
    return toolchain.stamp(os.path.realpath(nvjitlink.path()))


def optimises(request: CompileRequest) -> bool:
    """Whether sources go to the linker as LTO-IR, so that it can inline across them. Debug code cannot."""
    return not options.has(request.options, *options.DEBUG)


def device_runtime() -> LinkInput:
    """Return the library that a kernel needs to launch kernels. It is installed beside the runtime's headers."""
    for folder in toolchain.loaded().header_folders:
        for name in ("lib", "lib64", f"lib/{os.uname().machine}-linux-gnu"):
            if os.path.isfile(path := os.path.join(os.path.dirname(folder), name, _DEVICE_RUNTIME)):
                return _DEVICE_RUNTIME, formats.LIBRARY, read_file(path)
    raise UnavailableError(
        f"A kernel that calls the CUDA runtime needs {_DEVICE_RUNTIME}, which {toolkit.choice().toolkit} lacks. "
        f"{toolkit.advice(newer=True)}"
    )


def join(request: CompileRequest, arch: str, compiled: Sequence[LinkInput]) -> tuple[bytes, str]:
    """Return the image and the linker's warnings, from the request's `compiled` sources and its other inputs."""
    nvjitlink.require_at_least(nvrtc.version())
    inputs = [*compiled, *(each for each in request.link_inputs if each[1] != SOURCE)]
    flags = [f"-arch={arch.replace('compute_', 'sm_')}", "-no-cache", *_linker_options(request.options)]
    if any(kind == formats.LTO_IR for _, kind, _ in inputs):
        flags.append("-lto")
    others = [name for name, kind, _ in inputs if kind != formats.LTO_IR]
    if arch.startswith("compute_") and others and request.link_inputs:
        raise _not_for_ptx(request.name, arch, others[0])
    try:
        # PTX may refer to what nobody defines; only machine code shows that.
        linked = nvjitlink.link(request.name, inputs, flags)
    except CompileError as error:
        log = error.log if diagnostics.unresolved(error.log) else "\n".join([*_undefined(inputs), error.log])
        raise diagnostics.explained(request.name, log, verb="link") if log else error from None
    if not arch.startswith("compute_"):
        return linked
    if others:
        raise _not_for_ptx(request.name, arch, others[-1])
    image, log = nvjitlink.link(request.name, inputs, [*flags, "-ptx"])
    return image.rstrip(b"\0") + b"\0", log


def _undefined(inputs: Sequence[LinkInput]) -> list[str]:
    """Return a message for each symbol that no input defines. An old nvJitLink leaves those out of its log."""
    if any(kind != formats.PTX for _, kind, _ in inputs):
        return []
    lacks = [(code, ptx.undefined(code)) for _, _, code in inputs]
    return [
        f"Undefined reference to '{symbol}'"
        for symbol in dict.fromkeys(symbol for _, symbols in lacks for symbol in symbols)
        if all(symbol in symbols or symbol.encode() not in code for code, symbols in lacks)
    ]


def _not_for_ptx(name: str, arch: str, other: str) -> CompileError:
    return CompileError(
        f"{name} cannot be linked for {arch}: only LTO-IR, and sources without -G, can be linked into PTX, "
        f"and {other} is neither. Give an sm_ architecture."
    )


def _linker_options(given: Sequence[str]) -> list[str]:
    values = dict(_FAST_MATH) if options.has(given, "use_fast_math") else {}
    for name, value in map(options.split, given):
        if name in _CODE_OPTIONS and value:
            values[name.replace("fmad", "fma")] = {"true": "1", "false": "0"}.get(value, value)
        elif name in ("Xptxas", "ptxas-options") and value:
            values[f"Xptxas={value.partition('=')[0]}"] = value.partition("=")[2]
    flags = [f"-{name}={value}" if value else f"-{name}" for name, value in values.items()]
    flags += ["-lineinfo"] * options.has(given, *options.LINE_INFO)
    return flags + ["-g"] * options.has(given, *options.DEBUG)
