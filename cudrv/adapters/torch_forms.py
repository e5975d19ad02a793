"""Passing any call of a kernel through an operator, whose arguments can only be tensors, numbers and text.

A call's *form* is the text of a Python literal that describes its containers and constants, and has a mark for each
tensor and number. `torch.compile` traces `flatten`, so that uses only plain Python.
"""

import ast
import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from cudrv.errors import ArgumentError
from cudrv.interop._dlpack import dtype_named
from cudrv.kernels._array_arguments import Preparation
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.parameter_names import LAUNCH_OPTIONS
from cudrv.kernels.scalar import Scalar
from cudrv.kernels.struct_values import fields_of

Take = Callable[..., Any]
"""Gives the next value for a mark, such as `take("int")`."""


def flatten(value: Any, tensors: list[Any], integers: list[Any], reals: list[Any]) -> str:
    """Return the form of `value`, and append what its marks stand for to the lists."""
    # Dynamo runs this, and from PyTorch 2.13 cannot make a union of types.
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return f"('tensor', '{value.dtype}', {value.dim()}, {bool(value.is_contiguous())})"
    if isinstance(value, torch.SymBool):
        value = bool(value)
    if value is None or isinstance(value, (bool, str, bytes)):
        return f"('constant', {value!r})"
    if isinstance(value, np.ndarray) and value.ndim == 0:
        # Dynamo makes these of NumPy's scalars, and can give their dtypes only as PyTorch's.
        number = torch.from_numpy(value)
        return f"('numpy', '{str(number.dtype)[len('torch.') :]}', {flatten(number.item(), tensors, integers, reals)})"
    if isinstance(value, (np.number, np.bool_)):
        return f"('numpy', '{value.dtype}', {flatten(value.item(), tensors, integers, reals)})"
    if isinstance(value, (int, torch.SymInt)):
        if type(value) is int and not torch.compiler.is_compiling() and not -(2**63) <= value < 2**63:
            return f"('constant', {value})"
        integers.append(value)
        return "('int',)"
    if isinstance(value, (float, torch.SymFloat)):
        reals.append(value)
        return "('float',)"
    if isinstance(value, complex):
        reals += [value.real, value.imag]
        return "('complex',)"
    if isinstance(value, Scalar):
        return flatten(value.value, tensors, integers, reals)
    if isinstance(value, (list, tuple)):
        items = "".join([flatten(item, tensors, integers, reals) + ", " for item in value])
        if type(value) not in (list, tuple) and hasattr(value, "_fields"):
            return f"('named', '{' '.join(type(value)._fields)}', {items})"
        return f"('{'list' if isinstance(value, list) else 'tuple'}', {items})"
    fields = fields_of(value)
    if fields is None:
        raise ArgumentError(
            f"an operator takes tensors, numbers and containers of those, got a {type(value).__name__}. "
            "cudrv.adapters.torch.tensor makes a tensor of a device array."
        )
    items = "".join([f"({name!r}, {flatten(item, tensors, integers, reals)}), " for name, item in fields.items()])
    return f"('dict', {items})"


def unflatten(form: str, integers: list[int], reals: list[float]) -> Any:
    """Return the value of a form that has no tensors."""
    values = {"int": iter(integers), "float": iter(reals)}
    return _build(_parsed(form), lambda kind: next(values[kind]))


_parsed = functools.cache(ast.literal_eval)


def _build(form: tuple[Any, ...], take: Take) -> Any:
    kind, *parts = form
    if kind == "constant":
        return parts[0]
    if kind == "numpy":
        return np.dtype(parts[0]).type(_build(parts[1], take))
    if kind == "complex":
        return complex(take("float"), take("float"))
    if kind == "dict":
        return {name: _build(item, take) for name, item in parts}
    if kind == "named":
        return _named_tuple(parts[0])(*[_build(item, take) for item in parts[1:]])
    if kind in ("list", "tuple"):
        items = [_build(item, take) for item in parts]
        return items if kind == "list" else tuple(items)
    return take(*form)


@functools.cache
def _named_tuple(fields: str) -> Any:
    return collections.namedtuple("Fields", fields)


class Plan:
    """The kernel that calls of one form launch, and which of their tensors it writes. The form is of (args, named)."""

    def __init__(self, kernel: Kernel, form: str) -> None:
        self._form = ast.literal_eval(form)
        stand_ins: list[Any] = []

        def stand_in(kind: str, dtype: str = "", ndim: int = 0, is_contiguous: bool = True) -> Any:
            if kind != "tensor":
                return 0 if kind == "int" else 0.0
            array = np.empty([*[1] * (ndim - 1), 4][:ndim], dtype_named(dtype.removeprefix("torch.")))
            stand_ins.append(array if is_contiguous else array[..., ::2])
            return stand_ins[-1]

        args, named = _build(self._form, stand_in)
        options = {name: named.pop(name) for name in LAUNCH_OPTIONS if name in named}
        if refused := [name for name in ("stream", "reads", "writes") if options.get(name) is not None]:
            raise ArgumentError(f"{kernel.name}: an operator takes no {refused[0]}=, since PyTorch orders its work")
        self.kernel = kernel.resolve(*args, **named)
        packer, preparation = self.kernel._packer, Preparation()
        args = packer.names.bind(packer.display_name, args, named) if named else list(args)
        self.kernel._launch_prepared(args, {}, preparation)
        found = {id(array): writes for array, writes in preparation.found}
        if any(id(array) not in found for array in stand_ins):
            raise ArgumentError(f"{packer.display_name}: a tensor is given where there is no pointer, span or mdspan")
        self.writes = tuple(found[id(array)] for array in stand_ins)
        if not any(self.writes):
            raise ArgumentError(f"{packer.display_name} writes no tensor, so PyTorch's compilers would drop the launch")

    def launch(self, read: list[Any], written: list[Any], integers: list[int], reals: list[float]) -> None:
        sides = iter(read), iter(written)
        values = {
            "tensor": (next(sides[writes]) for writes in self.writes),
            "int": iter(integers),
            "float": iter(reals),
        }
        args, named = _build(self._form, lambda kind, *details: next(values[kind]))
        self.kernel(*args, **named)
