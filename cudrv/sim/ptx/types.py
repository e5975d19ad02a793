"""PTX's types and literals."""

import re
from typing import Any, NamedTuple

import numpy as np

from cudrv.sim.footprint import Array


class Type(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    is_float: bool = False

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def unsigned(self) -> "Type":
        return TYPES[f"u{self.bits}"]

    @property
    def wide(self) -> "Type":
        return TYPES[f"{self.name[0]}{2 * self.bits}"]


TYPES = {
    f"{letter}{8 * size}": Type(f"{letter}{8 * size}", np.dtype(f"{code}{size}"))
    for letter, code in (("b", "u"), ("u", "u"), ("s", "i"))
    for size in (1, 2, 4, 8)
}
# Formats that NumPy lacks, and pairs, are held as their bits.
_FLOATS = {"f16": "f2", "f32": "f4", "f64": "f8", "bf16": "u2", "f16x2": "u4", "bf16x2": "u4", "tf32": "u4"}
TYPES |= {name: Type(name, np.dtype(code), is_float=True) for name, code in _FLOATS.items()}
TYPES["pred"] = Type("pred", np.dtype(bool))

PRED, U32, S32, U64, S64, F32, F64 = (TYPES[name] for name in ("pred", "u32", "s32", "u64", "s64", "f32", "f64"))

_INTEGER = re.compile(r"([-+]?)\s*(0[xX][0-9a-fA-F]+|0[bB][01]+|\d+)U?")
_FLOAT_BITS = re.compile(r"0(?:[fF][0-9a-fA-F]{8}|[dD][0-9a-fA-F]{16})")
_DECIMAL = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")


def integer(text: str) -> int | None:
    if text == "WARP_SZ":
        return 32
    match = _INTEGER.fullmatch(text)
    if not match:
        return None
    digits = match[2]
    value = int(digits, 8) if digits.isdigit() and digits[0] == "0" else int(digits, 0)
    return -value if match[1] == "-" else value


def constant(value: int, kind: Type) -> Array:
    """The low bits of `value`, in an array of one element, which stands for every thread."""
    if kind is PRED:
        return np.array([value != 0])
    return np.array([value % (1 << kind.bits)], f"u{kind.size}").view(kind.dtype)


def literal(text: str, kind: Type) -> Array | None:
    if _FLOAT_BITS.fullmatch(text):
        value = constant(int(text[2:], 16), F32 if text[1] in "fF" else F64)
        if kind.dtype.kind == "f":
            return value.astype(kind.dtype, copy=False)
        return value.view(kind.dtype) if value.itemsize == kind.size else None
    if (whole := integer(text)) is not None:
        return np.array([whole], kind.dtype) if kind.dtype.kind == "f" else constant(whole, kind)
    if kind.dtype.kind == "f" and _DECIMAL.fullmatch(text):
        return np.array([float(text)], kind.dtype)
    return None
