"""A refused value, on its way out of the structs and lists that it was found in."""

import numbers

import numpy as np

from cudrv.arrays._array import ArrayCore
from cudrv.arrays.masks import is_masked


class RefusalError(Exception):
    """`Packer` turns it into an `ArgumentError` that names the kernel and the parameter."""

    def __init__(self, got: str, expected: str = "", path: str = "") -> None:
        self.got, self.expected = got, expected
        self.path = path
        """The way from the parameter to the value, such as ".gravity.z"."""


def describe(value: object) -> str:
    if isinstance(value, ArrayCore):
        return f"a device array of {value.dtype}"
    if is_masked(value):
        return "a masked array, whose mask a kernel cannot see"
    if isinstance(value, np.ndarray):
        return f"a NumPy array of {value.dtype}"
    if value is None:
        return "None"
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"
    if isinstance(value, numbers.Number | np.bool_):
        return f"the {type(value).__name__} {value}"
    return f"a {type(value).__name__}"


def bare_address(got: str, path: str = "") -> RefusalError:
    return RefusalError(
        f"{got}, whose work cudrv could not order. If it must be so, name the arrays that it points to in reads= and "
        "writes=, or give reads=() if there are none",
        "arrays in place of addresses",
        path,
    )
