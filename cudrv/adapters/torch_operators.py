"""A kernel's `torch.library` operator."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from cudrv.adapters import identity
from cudrv.adapters._direct_call import DirectCall
from cudrv.adapters.torch_clones import keep_clones
from cudrv.adapters.torch_forms import Plan, flatten
from cudrv.adapters.torch_inputs import guard_inputs
from cudrv.adapters.torch_variables import changeable_variable, refuse_variables
from cudrv.adapters.torch_views import ON_VIEWS, keep_storages, on_views, tensors_in
from cudrv.errors import Error
from cudrv.interop.libraries.torch_tracers import is_tracing
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.kernel_family import KernelFamily
from cudrv.kernels.scalar import Scalar

# Inductor must hand a kernel the strides that it had in eager mode. The first tag came with PyTorch 2.8.
_STRIDES = getattr(torch.Tag, "needs_exact_strides", None) or torch.Tag.needs_fixed_stride_order
_SCHEMA_TYPES = {"POINTER": "Tensor", "VIEW": "Tensor", "REAL": "Scalar", "BFLOAT": "Scalar"}
_SCHEMA_TYPES |= dict.fromkeys(("SIGNED", "UNSIGNED"), "SymInt")
_ANY_CALL = "str form, Tensor[] read, Tensor(a!)[] written, SymInt[] integers, Scalar[] reals"

_library = torch.library.Library("cudrv", "FRAGMENT")
_kernels: dict[str, Kernel] = {}
_functions: dict[str, Callable[..., None]] = {}


def op(kernel: Kernel) -> Callable[..., None]:
    """Make a kernel a PyTorch operator, for `torch.compile`, `torch.export` and other tracers.

    The result is called like the kernel, with tensors for its arrays and no `stream`, `reads` or `writes`. It changes
    in place the tensors whose pointers are not `const`. It has no gradient, and refuses a tensor that needs one: use it
    in a `torch.autograd.Function`. Call `op` outside compiled code, and before loading an exported program that has
    the operator. A kernel that may use a variable that is not `const` cannot be traced.

    Args:
        kernel: A kernel, a template or a set of overloads.

    Returns:
        A function that calls the operator. Its attribute `operator` is that operator, in `torch.ops.cudrv`.
    """
    digest = identity.digest(kernel)
    name = f"{_identifier(kernel.name, 'kernel')}_{digest.hex()}"
    if name not in _functions:
        _kernels[name] = kernel
        _functions[name] = _define(name, kernel)
    return _functions[name]


def _identifier(text: str, default: str) -> str:
    return "_".join(re.findall(r"[A-Za-z][A-Za-z0-9]*", text)) or default


def _add_overload(name: str, parameters: str, body: Callable[..., None]) -> Any:
    packet, _, overload = name.partition(".")
    kernel = _kernels.get(packet)
    subject = kernel.name if kernel else "a kernel"

    def fake(*arguments: Any) -> None:
        if kernel:
            refuse_variables(_plan(packet, arguments[0]).kernel if parameters == _ANY_CALL else kernel)
        guard_inputs(subject, tensors_in(arguments))
        keep_clones()

    _library.define(f"{name}({parameters}) -> ()", tags=(_STRIDES,))
    # For every device, so that a host tensor gets the launch's own error.
    _library.impl(name, body, "CompositeExplicitAutograd")
    # It has no result, so autograd has nothing to record.
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"cudrv::{name}", fake, lib=_library)
    added = getattr(getattr(torch.ops.cudrv, packet), overload or "default")
    keep_storages(subject, added, _library)
    return added


_add_overload("on_views", ON_VIEWS, on_views)


def _plain_parameters(kernel: Kernel) -> list[str] | None:
    """Return the schema of a kernel that takes only arrays and numbers, and writes an array."""
    rules = () if isinstance(kernel, KernelFamily) else kernel._packer.rules
    if not any(rule.writes for rule in rules) or not all(rule.form in _SCHEMA_TYPES for rule in rules):
        return None
    parameters = []
    for index, (rule, name) in enumerate(zip(rules, kernel._packer.names.in_cpp, strict=True)):
        kind = _SCHEMA_TYPES[rule.form]
        parameters.append(
            f"{kind}{f'(a{index}!)' * rule.writes}{'?' * (kind == 'Tensor')} {_identifier(name, 'a')}_{index}"
        )
    return parameters


@functools.cache
def _plan(name: str, form: str) -> Plan:
    return Plan(_kernels[name], form)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _writes(name: str, form: str) -> tuple[bool, ...]:
    plan = _plan(name, form)
    # A tracer of real tensors does not run the fake implementation, which refuses for the others.
    if changeable_variable(plan.kernel) and is_tracing():
        refuse_variables(plan.kernel)
    return plan.writes


def _refuse_gradients(kernel: Kernel, values: Iterable[Any]) -> None:
    if torch.is_grad_enabled() and any(isinstance(value, torch.Tensor) and value.requires_grad for value in values):
        raise RuntimeError(
            f"{kernel.name} is given a tensor that requires a gradient, which an operator would silently leave out. "
            "Call it in a torch.autograd.Function or under torch.no_grad(), or pass the tensor's .detach()."
        )


def _define(name: str, kernel: Kernel) -> Callable[..., None]:
    """Each argument costs the dispatcher time, so the usual calls of a plain kernel have overloads of their own."""
    # Between compiled graphs, Dynamo would trace the body too.
    body = torch.compiler.disable(lambda form, *values: _plan(name, form).launch(*values))
    any_call = _add_overload(f"{name}.any", _ANY_CALL, body)

    def call_any(*args: Any, **named: Any) -> None:
        tensors: list[Any] = []
        integers: list[Any] = []
        reals: list[Any] = []
        form = flatten((args, named), tensors, integers, reals)
        _refuse_gradients(kernel, tensors)
        writes = _writes(name, form)
        read = [tensor for tensor, is_written in zip(tensors, writes, strict=True) if not is_written]
        written = [tensor for tensor, is_written in zip(tensors, writes, strict=True) if is_written]
        # `torch.export.save` cannot store an empty list of scalars.
        any_call(form, read, written, integers, reals or [0.0])

    call = call_any
    if parameters := _plain_parameters(kernel):
        by_threads = _add_overload(name, ", ".join([*parameters, "SymInt threads"]), DirectCall(kernel, "threads"))
        listed = ", ".join([*parameters, "SymInt grid", "SymInt block"])
        by_grid = _add_overload(f"{name}.grid", listed, DirectCall(kernel, "grid", "block"))
        call = _with_shortcuts(kernel, call_any, by_threads, by_grid, len(parameters))
        if changeable_variable(kernel):
            call = _unless_traced(call, call_any)
    call.__doc__ = kernel.__doc__
    call.operator = getattr(torch.ops.cudrv, name)  # type: ignore[attr-defined]
    return call


def _unless_traced(shortcuts: Callable[..., None], call_any: Callable[..., None]) -> Callable[..., None]:
    def call(*args: Any, **named: Any) -> None:
        (call_any if torch.compiler.is_dynamo_compiling() or is_tracing() else shortcuts)(*args, **named)

    return call


def _with_shortcuts(
    kernel: Kernel, call_any: Callable[..., None], by_threads: Any, by_grid: Any, count: int
) -> Callable[..., None]:
    integer, is_compiling = (int, torch.SymInt), torch.compiler.is_dynamo_compiling
    # This saves the overload's own Python frame, but Dynamo knows only the overload.
    eager = getattr(by_threads, "_op", by_threads)
    # PyTorch 2.6 lacks this quick test.
    any_requires_grad = getattr(torch._C, "_any_requires_grad", lambda *args: True)

    def call(*args: Any, threads: Any = None, **named: Any) -> None:
        is_traced = is_compiling()
        # Dynamo makes arrays of NumPy's scalars, which only `call_any` takes.
        if len(args) == count and not (is_traced and any(isinstance(each, np.ndarray) for each in args)):
            if is_traced or any_requires_grad(*args):
                _refuse_gradients(kernel, args)
            try:
                if not named and isinstance(threads, integer):
                    return (by_threads if is_traced else eager)(*args, threads)  # type: ignore[no-any-return]
                grid, block = named.get("grid"), named.get("block")
                if threads is None and len(named) == 2 and isinstance(grid, integer) and isinstance(block, integer):
                    return by_grid(*args, grid, block)  # type: ignore[no-any-return]
            except RuntimeError as error:
                # The dispatcher takes only Python's own numbers.
                if isinstance(error, Error) or not any(isinstance(each, (np.generic, Scalar)) for each in args):
                    raise
        return call_any(*args, threads=threads, **named)

    return call
