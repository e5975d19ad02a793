"""Keeping a part of a storage from being the input of a compiled graph that launches a kernel on it.

A kernel may reach all of a tensor's storage, but a compiled graph may copy an input, and then copies only its elements.
PyTorch has no public way to ask for a graph's inputs, or to add a guard.
"""

# mypy: disable-error-code="import-not-found"

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import statically_known_true


def is_whole(tensor: Any) -> bool:
    """Return True if the tensor's storage is known to have nothing but its elements."""
    if type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.is_contiguous():
        return bool(tensor.nbytes == tensor.untyped_storage().nbytes())
    # This arithmetic is no part of the traced program.
    with disable_proxy_modes_tracing():
        return _fills(tensor, tensor.untyped_storage().nbytes())


def _fills(tensor: Any, nbytes: Any) -> bool:
    # Symbolic strides cannot be sorted. An axis that is expanded, or has one element, adds nothing.
    axes = [
        (size, stride)
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
        if not statically_known_true(size == 1) and not statically_known_true(stride == 0)
    ]
    # PyTorch makes strides of max(1, size), which stays so where a size depends on data.
    count = step = 1
    while following := [at for at, (_, stride) in enumerate(axes) if _equal(stride, count) or _equal(stride, step)]:
        size, _ = axes.pop(following[0])
        count, step = count * size, step * torch.sym_max(1, size)
    return _equal(nbytes, 0) or (not axes and _equal(count * tensor.element_size(), nbytes))


def _equal(one: Any, other: Any) -> bool:
    """Add a guard only if they are equal now, since False is always safe."""
    same = one == other
    return bool(statically_known_true(same) or (isinstance(same, torch.SymBool) and same.node.hint and same))


def part_refusal(kernel: str) -> NotImplementedError:
    """Return the error at which `torch.compile` runs a call between its graphs."""
    return NotImplementedError(
        f"{kernel} cannot be traced with a tensor that is only a part of its storage, and was not cut from a whole "
        "tensor of its dtype in the traced code: the kernel may reach the rest, which PyTorch's compilers would not "
        "keep. Pass its .clone(), or cut it in the traced code."
    )


def dynamo_graph() -> Any:
    """Return the graph that Dynamo is tracing or compiling in this thread, or None."""
    from torch._dynamo.symbolic_convert import tls

    tracer = getattr(tls, "current_tx", None)
    return tracer and tracer.output.root_tracer.graph


def guard_inputs(kernel: str, tensors: Iterable[Any]) -> None:
    """Have Dynamo use its graph only while the inputs that these fake tensors are views of are whole."""
    if (graph := dynamo_graph()) is None:
        return
    from torch._dynamo.guards import install_guard

    for given in (node.meta.get("grapharg") for node in graph.find_nodes(op="placeholder")):
        if given and given.fake_tensor is not None and any(share_storage(given.fake_tensor, each) for each in tensors):
            if not is_whole(given.example):
                raise part_refusal(kernel)
            install_guard(given.source.make_guard(_check_whole))


def share_storage(one: Any, other: Any) -> bool:
    return isinstance(one, torch.Tensor) and one.layout == torch.strided and torch._C._is_alias_of(one, other)


def _check_whole(builder: Any, guard: Any) -> None:
    code = [f"is_whole({builder.arg_ref(guard)})"]
    builder.add_python_lambda_leaf_guard_to_root(code, code, closure_vars={"is_whole": is_whole})
