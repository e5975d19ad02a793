"""Compiling a module for each architecture of a bundle."""

import os
import warnings
from collections.abc import Iterable

from cudrv.compiler import target
from cudrv.compiler.binaries.bundle import Bundle
from cudrv.compiler.cached import compile_cached
from cudrv.compiler.request import strings
from cudrv.errors import CompileError
from cudrv.kernels.kernel_lookup import KernelLookup
from cudrv.kernels.program import LOADED, has_same_kernels
from cudrv.kernels.type_lookup import TypeLookup


def bundle_of(lookup: KernelLookup, types: TypeLookup, archs: Iterable[str] | None) -> Bundle:
    """Implement `Module.save`, up to the writing."""
    program = lookup.program
    name = os.path.basename(program.request.name)
    if program.fixed_arch == LOADED:
        if archs is not None:
            raise ValueError(f"{name} was loaded without its source, so it cannot be compiled for other architectures")
        return Bundle(name, program.binaries, types.compiled())
    wanted = list(program.binaries) if archs is None else [target.checked(arch) for arch in strings("archs", archs)]
    if not wanted:
        raise ValueError('archs is empty; give architectures such as ("sm_80", "sm_90")')
    request = program.request._replace(instances=(*program.request.instances, *lookup.later_instances()))
    binaries = {arch: compile_cached(request, arch).binary for arch in target.best_first(set(wanted))}
    if (ptx := target.ptx_for_later(wanted)) and ptx not in binaries:
        try:
            binaries[ptx] = compile_cached(request, ptx).binary
        except CompileError as error:
            warnings.warn(f"the bundle of {name} has no PTX for later GPUs: {error}", stacklevel=3)
    (first_arch, first), *others = binaries.items()
    for arch, binary in others:
        if not (has_same_kernels(first, binary) and has_same_kernels(binary, first)):
            raise CompileError(
                f"{name} has other kernels or signatures for {arch} than for {first_arch}. Save a bundle for each."
            )
    for variable in first.variables:
        types.pointer_to(variable)
    # The warnings name the files of the machine that compiled it.
    return Bundle(name, {arch: binary._replace(log="") for arch, binary in binaries.items()}, types.compiled())
