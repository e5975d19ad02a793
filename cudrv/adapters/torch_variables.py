"""Keeping a kernel that uses its module's variables out of traced programs.

PyTorch orders, merges and drops operators by their tensors alone, and a traced program records no change to a variable.
So even a kernel that only reads one could get the value of another moment.
"""

import contextlib
import functools

from cudrv.compiler.binaries import elf, ptx
from cudrv.compiler.binaries.binary import FATBIN_MAGIC, Variable
from cudrv.compiler.request import Wanted
from cudrv.compiler.types import symbols
from cudrv.errors import CompileError, UnavailableError
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.program import LOADED
from cudrv.kernels.type_lookup import TypeLookup
from cudrv.kernels.variables import is_nvidias


@functools.cache
def changeable_variable(kernel: Kernel) -> str:
    """Return words for a variable that the kernel may use and that can change, or "" if there is none."""
    types = TypeLookup(kernel._program)
    changeable = (each for each in _used_by(kernel) if not types.is_const(each))
    return next((f"the variable {symbols.demangled(each.name)}" for each in changeable), "")


def _used_by(kernel: Kernel) -> list[Variable]:
    program, image = kernel._program, kernel._program.first.image
    variables = [each for each in program.first.variables if not is_nvidias(each)]
    if variables and program.fixed_arch != LOADED:
        # Machine code does not show what it refers to, so the kernel is compiled once more, alone.
        with contextlib.suppress(CompileError, UnavailableError):
            alone = program.with_only(Wanted(symbols.with_parameters(kernel._symbol) or kernel.name)).first
            used = {symbols.stable(each.symbol) for each in alone.variables}
            return [each for each in variables if symbols.stable(each.symbol) in used or not alone.entries]
    if variables and not image.startswith((elf.MAGIC, FATBIN_MAGIC)):
        used = ptx.used_by(image, [kernel._symbol])
        if kernel._symbol.encode() in ptx.functions(image) and b".callprototype" not in image:
            return [each for each in variables if each.symbol in used]
    return variables


def refuse_variables(kernel: Kernel) -> None:
    """Raise if the kernel cannot be traced. At this error, `torch.compile` runs the call between its graphs."""
    if variable := changeable_variable(kernel):
        raise NotImplementedError(
            f"{kernel.name} cannot be traced: it may use {variable}, and PyTorch orders an operator only by its "
            "tensors. Pass the values as a tensor, or make the variable const."
        )
