"""`Scalar`: a number that each call of a graph can replace."""

import numbers
from typing import Any

import numpy as np


class Scalar:
    """Stands for a number in the launches that it is given to, as an argument or as a struct's field.

    Among the `inputs` of a capture, each call of the graph gives it a new value. Anywhere else it is just its value.

    Args:
        value: A Python or NumPy number. A template deduces its types from this one.

    Raises:
        TypeError: `value` is not a number.
    """

    __slots__ = ("_value",)

    # It has no `__index__` or `__float__`, or a size or a fill could take today's value into a graph unnoticed.
    def __init__(self, value: complex | np.generic) -> None:
        if not isinstance(value, numbers.Number | np.bool_) and type(value).__name__ != "bfloat16":
            raise TypeError(f"a Scalar stands for a number, got {type(value).__name__}")
        self._value = value

    @property
    def value(self) -> Any:
        """The number that it was made with."""
        return self._value

    def __bool__(self) -> bool:
        raise TypeError("a Scalar is neither true nor false, since a graph's calls may change it. Test its .value.")

    def __repr__(self) -> str:
        return f"cudrv.Scalar({self._value!r})"
