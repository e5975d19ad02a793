"""Mending a fault of Inductor's, which would give a kernel the wrong elements of `x[2:6].clone()`.

Inductor drops a clone that seems needless, so that an operator writes a view of `x`. It then makes a copy for the
operator to write, but that copy loses the view's offset. The pass here puts the clone back between those two steps.
"""

# mypy: disable-error-code="import-not-found"

import functools
import operator
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes


@functools.cache
def keep_clones() -> None:
    """Add the pass. Inductor takes seconds to import, so this is left until an operator is traced."""
    with _disable_current_modes():
        from torch._inductor.fx_passes.post_grad import pass_patterns
        from torch._inductor.pattern_matcher import CallFunctionVarArgs, register_graph_pattern

    for call in (torch.ops.higher_order.auto_functionalized, torch.ops.higher_order.auto_functionalized_v2):
        register_graph_pattern(CallFunctionVarArgs(call), _is_ours, pass_dict=pass_patterns[0])(_restore_clones)


def _is_ours(match: Any) -> bool:
    return getattr(match.output_node().args[0], "namespace", "") == "cudrv"


def _restore_clones(match: Any, *args: Any, **named: Any) -> None:
    """`torch_views` has made every written tensor whole, so one with an offset is what a dropped clone has left."""
    call = match.output_node()

    def restored(node: Any) -> Any:
        if not _has_offset(node):
            return node
        with call.graph.inserting_before(call):
            clone = call.graph.call_function(torch.ops.aten.clone.default, (node,))
        with node.meta["val"].fake_mode:
            clone.meta["val"] = node.meta["val"].clone()
        return clone

    for name in ("_all_bases", *(each.name for each in call.args[0]._schema.arguments if each.alias_info)):
        if name in call.kwargs:
            call.update_kwarg(name, torch.fx.map_arg(call.kwargs[name], restored))


def _has_offset(node: Any) -> bool:
    """What is known of a view may date from before a clone was dropped, so its sources are asked too."""
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor) and not statically_known_true(value.storage_offset() == 0):
        return True
    is_view = node.target is operator.getitem or getattr(node.target, "is_view", False)
    return bool(is_view) and _has_offset(node.args[0])
