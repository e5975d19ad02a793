"""Giving a kernel the whole storage of each view in a compiled program, as it has in eager mode.

PyTorch's compilers first rewrite a program so that nothing changes in place, and from then on keep only the elements
of an operator's own arguments. At that step a call with views becomes one of `cudrv::on_views`, which takes the tensors
that they were cut from, and cuts them again when it runs.
"""

# mypy: disable-error-code="import-not-found"

import functools
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from cudrv.adapters.torch_forms import flatten, unflatten
from cudrv.adapters.torch_inputs import dynamo_graph, is_whole, part_refusal, share_storage

ON_VIEWS = "str form, Tensor[] read, Tensor(a!)[] written, Tensor[] inputs, SymInt[] integers, Scalar[] reals"


def on_views(
    form: str, read: list[Any], written: list[Any], inputs: list[Any], integers: list[int], reals: list[float]
) -> None:
    kernel, packet, overload, arguments = unflatten(form, _inverted(integers), reals)
    if not all(map(is_whole, inputs)):
        raise part_refusal(kernel)
    bases = [*written, *read]

    def cut(value: Any) -> Any:
        if not isinstance(value, tuple):
            return list(map(cut, value)) if isinstance(value, list) else value
        index, offset, sizes, strides = value
        return bases[index].as_strided(sizes, strides, bases[index].storage_offset() + offset)

    getattr(getattr(torch.ops.cudrv, packet), overload)(*cut(arguments))


def keep_storages(kernel: str, overload: Any, library: Any) -> None:
    """Have PyTorch's compilers rewrite the calls of an overload."""
    torch.library.register_torch_dispatch(
        overload, FunctionalTensorMode, functools.partial(_rewrite, kernel), lib=library
    )


def tensors_in(values: Any) -> list[Any]:
    if isinstance(values, list | tuple):
        return [tensor for value in values for tensor in tensors_in(value)]
    return [values] * isinstance(values, torch.Tensor)


def _rewrite(kernel: str, mode: Any, overload: Any, types: Any, args: Any, named: Any) -> Any:
    tensors = tensors_in(args)
    changed = [value for value, each in zip(args, overload._schema.arguments, strict=True) if each.alias_info]
    written = {_memory(tensor): _base(kernel, tensor) for tensor in tensors_in(changed)}
    read = {_memory(tensor): _base(kernel, tensor) for tensor in tensors if _memory(tensor) not in written}
    inputs = _unguarded_inputs(list(written.values()))
    # A tensor that is given twice must still be one if the compiler copies it.
    if not inputs and len(read) + len(written) == len(tensors) and all(is_whole(_value(each)) for each in tensors):
        return mode.__torch_dispatch__(overload, types, args, named)
    order = [*written, *read]

    def placed(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return list(map(placed, value)) if isinstance(value, list | tuple) else value
        return order.index(_memory(value)), value.storage_offset(), list(value.shape), list(value.stride())

    integers: list[Any] = []
    reals: list[Any] = []
    form = flatten((kernel, *overload.__name__.split("."), placed(args)), [], integers, reals)
    # `torch.export.save` cannot store an empty list of scalars.
    values = form, list(read.values()), list(written.values()), inputs, _inverted(integers), reals or [0.0]
    return mode.__torch_dispatch__(torch.ops.cudrv.on_views.default, types, values, {})


def _inverted(integers: list[Any]) -> list[Any]:
    """Inductor takes a symbolic offset to be 0 where it does not store the view, but gets arithmetic on it right."""
    return [-1 - each for each in integers]


def _memory(tensor: Any) -> tuple[int, torch.dtype]:
    return tensor.untyped_storage()._cdata, tensor.dtype


def _value(tensor: Any) -> Any:
    return tensor.from_functional() if isinstance(tensor, FunctionalTensor) else tensor


def _base(kernel: str, tensor: Any) -> Any:
    """Return a tensor that has all of this one's storage."""
    # In inference mode only the compiler keeps track of views.
    for base in (tensor._base, getattr(tensor, "_inference_mode_base", None), tensor):
        if base is not None and base.dtype == tensor.dtype and is_whole(_value(base)):
            return base
    raise part_refusal(kernel)


def _unguarded_inputs(tensors: list[Any]) -> list[Any]:
    """Return those that are inputs of a program with no guards, such as an exported one, which must check them."""
    if dynamo_graph() is not None or (proxies := get_proxy_mode()) is None:
        return []
    inputs = [node.meta.get("val") for node in proxies.tracer.graph.find_nodes(op="placeholder")]
    return [tensor for tensor in tensors if any(share_storage(each, _value(tensor)) for each in inputs)]
