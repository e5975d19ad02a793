"""Compiling a module for each architecture of a bundle."""

import os
import warnings
from collections.abc import Iterable

from cudrv.compiler import target
from cudrv.compiler.binaries.binary import Binary
from cudrv.compiler.binaries.bundle import Bundle
from cudrv.compiler.cached import compile_cached
from cudrv.compiler.request import CompileRequest, strings
from cudrv.errors import CompileError
from cudrv.kernels.kernel_lookup import KernelLookup
from cudrv.kernels.program import LOADED, has_same_kernels
from cudrv.kernels.variables import is_nvidias


def bundle_of(lookup: KernelLookup, archs: Iterable[str] | None) -> Bundle:
    """Implement `Module.save`, up to the writing."""
    program = lookup.program
    name = os.path.basename(program.request.name)
    if program.fixed_arch == LOADED:
        if archs is not None:
            raise ValueError(f"{name} was loaded without its source, so it cannot be compiled for other architectures")
        return Bundle(name, program.binaries, {key: each.first for key, each in program.described_types().items()})
    wanted = list(program.binaries) if archs is None else [target.checked(arch) for arch in strings("archs", archs)]
    if not wanted:
        raise ValueError('archs is empty; give architectures such as ("sm_80", "sm_90")')
    request = program.request._replace(instances=(*program.request.instances, *lookup.later_instances()))
    binaries = {arch: _compiled(request, arch) for arch in target.best_first(set(wanted))}
    if (ptx := target.ptx_for_later(wanted)) and ptx not in binaries:
        try:
            binaries[ptx] = _compiled(request, ptx)
        except CompileError as error:
            warnings.warn(f"the bundle of {name} has no PTX for later GPUs: {error}", stacklevel=3)
    for variable in _common(binaries, f"{name} has other kernels or signatures").variables:
        # Each costs a compilation, and NVIDIA's headers define hundreds of constants.
        if not is_nvidias(variable):
            program.typed_like(variable.name)
    types = {}
    for key, typed in program.described_types().items():
        what = key.partition("<")[2].rpartition(">")[0].strip()
        types[key] = _common({arch: _compiled(typed.request, arch) for arch in binaries}, f"{what} is another type")
    return Bundle(name, binaries, types)


def _compiled(request: CompileRequest, arch: str) -> Binary:
    # The warnings name the files of the machine that compiled it.
    return compile_cached(request, arch).binary._replace(log="")


def _common(binaries: dict[str, Binary], difference: str) -> Binary:
    """Return the first binary, whose types the checks use, if `__CUDA_ARCH__` has given the others the same."""
    (first_arch, first), *others = binaries.items()
    for arch, binary in others:
        if not (has_same_kernels(first, binary) and has_same_kernels(binary, first)):
            raise CompileError(f"{difference} for {arch} than for {first_arch}. Save a bundle for each.")
    return first
