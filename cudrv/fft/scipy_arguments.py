"""The arguments that SciPy's transforms have and NumPy's lack, or take in other forms."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

Integers = SupportsIndex | Iterable[SupportsIndex] | None


def as_integers(given: Any, name: str) -> tuple[int, ...] | None:
    """Return lengths or axes as a tuple. SciPy takes a lone integer too."""
    try:
        return None if given is None else tuple(map(operator.index, given if _has_items(given) else [given]))
    except TypeError:
        raise ValueError(f"{name} must be an integer or a sequence of integers, got {given!r}") from None


def _has_items(given: Any) -> bool:
    return isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0


def one_length(n: SupportsIndex | None) -> tuple[int] | None:
    """Return the `s` that means the same as `n`, where -1 is not allowed."""
    if n is not None and operator.index(n) < 1:
        raise ValueError(f"an FFT needs at least one point, got {n}")
    return None if n is None else (operator.index(n),)
