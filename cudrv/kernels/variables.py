"""A module's variables as arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from cudrv.arrays._array import WhyReadOnly, wrap
from cudrv.arrays._dtype import dtype_info_of
from cudrv.arrays.device_array import DeviceArray
from cudrv.compiler.binaries.binary import COMPILERS_CONSTANTS, Binary, Variable
from cudrv.compiler.types import symbols
from cudrv.compiler.types.ctype import Kind
from cudrv.kernels import layouts
from cudrv.kernels.loaded_module import LoadedModule
from cudrv.kernels.parameters import check_array
from cudrv.kernels.type_lookup import TypeLookup
from cudrv.streams._selection import StreamCore

_NVIDIAS = (*COMPILERS_CONSTANTS, "cuda::", "cub::", "thrust::", "cooperative_groups::", "nv::", "std::")


def is_nvidias(variable: Variable) -> bool:
    """Return True for the compiler's own constants, and those of NVIDIA's headers."""
    return symbols.demangled(variable.name.partition("$")[0]).startswith(_NVIDIAS)


def find_variable(module: str, binary: Binary, name: str) -> Variable:
    variables = binary.variables
    for variable in variables:
        if symbols.canonical(name) in (variable.name, variable.symbol):
            return variable
    known = ", ".join(variable.name for variable in variables) or "none"
    raise ValueError(f"{module} has no variable {name!r}; it has {known}. A static one may have been optimised away.")


def first_ambiguous(binary: Binary, variables: Sequence[Variable]) -> Variable | None:
    """Return one whose symbol several variables of a linked module have, so that the driver would give any of them."""
    from cudrv.compiler.binaries import elf

    if not variables or not binary.image.startswith(elf.MAGIC):
        return None
    cubin = elf.Cubin(binary.image)
    return next((variable for variable in variables if cubin.definitions(variable.symbol) > 1), None)


def variable_array(
    image: LoadedModule,
    variable: Variable,
    symbol: str,
    types: TypeLookup,
    dtype: DTypeLike | None,
    const: bool | None,
    stream: StreamCore,
) -> DeviceArray:
    """Return an array over the variable, which is `symbol` in this module.

    The array shares the access log of the module's launches, and keeps the module loaded.
    """
    pointer = types.pointer_to(variable)
    if pointer is not None and pointer.element.kind is Kind.OPAQUE:
        pointer = None
    if dtype is None:
        if pointer is None:
            raise ValueError(f"the type of the variable {variable.name} is not known; give its dtype")
        dtype = layouts.dtype_of(pointer.element).base
    checked = dtype_info_of(dtype).dtype
    ptr, nbytes = image.variable(symbol)
    count, rest = divmod(nbytes, checked.itemsize)
    if rest:
        raise ValueError(f"variable {variable.name} has {nbytes} bytes, which is no whole number of {checked}")
    array = wrap(ptr, (count,), (checked.itemsize,), checked, stream.context, image.accesses, image)
    array._set_whole(ptr, ptr + nbytes)
    if pointer is not None and checked != np.uint8:
        # The array is flat, but a struct of numbers is checked with those on a last axis.
        per_item = max(pointer.element.size // checked.itemsize, 1)
        items = array.reshape(-1, per_item) if count % per_item == 0 else array
        check_array(pointer, items, f"variable {variable.name}", allows_addresses=True)
    # The compiler folds a const variable's values into the code, where a write would not reach them.
    is_const = types.is_const(variable)
    if is_const and const is False:
        raise ValueError(f"the variable {variable.name} is const")
    if is_const or const:
        return array._read_only(owner=WhyReadOnly(image, f"the variable {variable.name} is const"))
    if is_const is None and const is None:
        reason = f"nothing shows whether the variable {variable.name} is const. If it is not, get it with const=False"
        return array._read_only(owner=WhyReadOnly(image, reason))
    return array
