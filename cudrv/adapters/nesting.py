"""Reaching the arrays inside a launch's structs and lists."""

from collections.abc import Callable
from typing import Any

from cudrv.kernels.struct_values import fields_of


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Return a copy of nested containers, with `replace(item)` for each item that is none."""
    if (fields := fields_of(value)) is not None:
        return {name: replaced(item, replace) for name, item in fields.items()}
    if not isinstance(value, list | tuple):
        return replace(value)
    items = [replaced(item, replace) for item in value]
    return value._make(items) if hasattr(value, "_make") else tuple(items) if isinstance(value, tuple) else items
