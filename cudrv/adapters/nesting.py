"""Reaching the arrays inside a launch's structs and lists."""

import dataclasses
import keyword
from collections.abc import Callable, Mapping
from typing import Any


def fields_of(value: Any) -> dict[str, Any] | None:
    """Return the fields of a struct that is given by their names, and None for any other value."""
    if isinstance(value, Mapping):
        return {name: value[name] for name in value}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {_in_cpp(field.name): getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _in_cpp(name: str) -> str:
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Return a copy of nested containers, with `replace(item)` for each item that is none."""
    if (fields := fields_of(value)) is not None:
        return {name: replaced(item, replace) for name, item in fields.items()}
    if not isinstance(value, list | tuple):
        return replace(value)
    items = [replaced(item, replace) for item in value]
    return value._make(items) if hasattr(value, "_make") else tuple(items) if isinstance(value, tuple) else items
