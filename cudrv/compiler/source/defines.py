"""The `defines` of a compilation as lines of C++."""

import enum
import math
import os
import re
from collections.abc import Mapping

import numpy as np

_MACRO_NAME = r"(?a)[A-Za-z_]\w*(\([\w\s,.]*\))?"


def define_lines(defines: Mapping[str, object]) -> bytes:
    """Return lines to put before a source. As -D options, short names such as T would break NVRTC's own header."""
    lines = []
    for name, value in defines.items():
        if not isinstance(name, str) or not (
            (name.isascii() and name.isidentifier()) or re.fullmatch(_MACRO_NAME, name)
        ):
            raise ValueError(f"defines: {name!r} is not a macro name")
        text = as_cpp(name, value)
        if any(character in text for character in "\0\r\n") or text.rstrip().endswith("\\"):
            raise ValueError(f"defines: the value of {name} must be one line, got {text!r}")
        if "/*" in text and "/*" in re.sub(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|//.*', "", text):
            raise ValueError(f"defines: the value of {name} opens a comment that would hide the source, in {text!r}")
        lines.append(f"#define {name} {text}\n")
    return "".join([*lines, "#line 1\n"] if lines else []).encode(errors="surrogateescape")


def as_cpp(name: str, value: object) -> str:
    """Only values whose Python spelling means the same in C++ are taken: "1/2" is 0 there, and "(3, 4)" is 4."""
    if isinstance(value, enum.Enum) and isinstance(value, int | float | str):
        value = value.value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if value is None:
        return "1"
    if isinstance(value, str | os.PathLike):
        return str(value)
    if isinstance(value, int | np.integer | np.bool_):
        number = int(value)
        if not -(2**63) <= number < 2**64:
            raise ValueError(f"defines: the value of {name} does not fit in 64 bits")
        # C++ reads this one as the negative of an unsigned number.
        return f"({number + 1}LL - 1)" if number == -(2**63) else str(number)
    if isinstance(value, float | np.floating):
        if math.isfinite(value):
            return str(value)
        return "(double)NAN" if math.isnan(value) else f"{'-' * bool(value < 0)}HUGE_VAL"
    raise TypeError(
        f"defines: the value of {name} must be text, a bool, an integer, a float or None, got {value!r}. "
        "Write other values as C++ text."
    )
