"""The C++ type of a Python argument, and how well it fits a parameter, for templates and overloads."""

import ctypes
import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cudrv.arrays._array import ArrayCore, DescriptorCore, MirrorCore
from cudrv.arrays._dtype import mask_of
from cudrv.compiler.binaries.binary import Entry
from cudrv.compiler.types.ctype import INTEGER_KINDS, CType, Kind, pointer_of
from cudrv.compiler.types.ctype_table import CPP_TYPES, PYTHON_NUMBERS, UNTYPED
from cudrv.errors import ArgumentError
from cudrv.interop._foreign_array import is_foreign
from cudrv.interop.imports import ImportRefusedError, import_array
from cudrv.kernels import layouts
from cudrv.kernels.parameters import rule_for
from cudrv.kernels.scalar import Scalar

ARRAY, ARRAYS, SCALAR, ADDRESS = "array", "arrays in a list", "NumPy scalar", "address"
BYTES, FIELDS, TEXTURE, OTHER = "bytes", "fields", "texture", "other"


class ArgumentType(NamedTuple):
    kind: str
    """One of the constants above, or a key of `PYTHON_NUMBERS`."""
    dtype: str = ""
    """The dtype's name; or, for anything but an array or a number, the name of its Python type."""
    size: int = 0
    """The bytes of an array's element or of a raw struct; the number of a struct's fields."""
    readonly: bool = False
    ndim: int = 0
    contiguous: bool = True
    names: frozenset[object] = frozenset()
    """Those of a struct's fields, if it was given with any."""
    record: np.dtype[Any] | None = None

    @property
    def cpp(self) -> str:
        """The C++ type, spelt for template argument deduction."""
        if self.kind in PYTHON_NUMBERS:
            return self.kind
        if self.kind not in (ARRAY, ARRAYS, SCALAR) or self.dtype not in CPP_TYPES:
            return UNTYPED
        return f"{'const ' * self.readonly}{CPP_TYPES[self.dtype]}{'*' * (SCALAR, ARRAY, ARRAYS).index(self.kind)}"

    def __str__(self) -> str:
        if self.kind in (ARRAY, ARRAYS, SCALAR):
            return f"{'read-only ' * self.readonly}{self.dtype} {self.kind}"
        return self.dtype or self.kind


def type_of(value: Any) -> ArgumentType:
    if isinstance(value, Scalar):
        return type_of(value.value)
    if isinstance(value, np.generic) and not isinstance(value, np.void | np.bytes_ | np.str_):
        return ArgumentType(SCALAR, value.dtype.name)
    if isinstance(value, numbers.Number):
        return ArgumentType(_kind_of_number(value))
    if isinstance(value, np.void | bytes | bytearray | ctypes.Structure | ctypes.Union | ctypes.Array):
        size = value.dtype.itemsize if isinstance(value, np.void) else memoryview(value).nbytes
        return ArgumentType(
            BYTES, f"{type(value).__name__} of {size} bytes", size, record=getattr(value, "dtype", None)
        )
    if isinstance(value, DescriptorCore) or type(value).__name__.startswith("CUtensorMap"):
        name = type(value).__name__
        return ArgumentType(BYTES, name, 128) if "ensorMap" in name else ArgumentType(TEXTURE, name)
    if isinstance(value, list | tuple | Mapping) or dataclasses.is_dataclass(value):
        return _type_of_container(value)
    if value is None or isinstance(value, ctypes.c_void_p) or type(value).__name__ == "CUdeviceptr":
        return ArgumentType(ADDRESS, "None" if value is None else type(value).__name__)
    if not isinstance(value, ArrayCore | MirrorCore | np.ndarray) and is_foreign(value):
        try:
            value = import_array(value)
        except ImportRefusedError as error:
            raise ArgumentError(f"expected an array on a GPU, got {error.reason}") from None
    if not isinstance(dtype := getattr(value, "dtype", None), np.dtype):
        return ArgumentType(OTHER, type(value).__name__)
    name = "bfloat16" if dtype.names == ("bfloat16",) else "record" if dtype.names is not None else dtype.name
    readonly = not value.flags.writeable if isinstance(value, np.ndarray) else getattr(value, "readonly", False)
    contiguous = value.flags.c_contiguous if isinstance(value, np.ndarray) else getattr(value, "contiguous", True)
    return ArgumentType(
        ARRAY,
        name,
        dtype.itemsize,
        readonly,
        len(getattr(value, "shape", ())),
        contiguous,
        record=dtype if name == "record" else None,
    )


def _type_of_container(value: Any) -> ArgumentType:
    if not isinstance(value, list | tuple):
        names = frozenset(value if isinstance(value, Mapping) else (each.name for each in dataclasses.fields(value)))
        return ArgumentType(FIELDS, type(value).__name__, len(names), names=names)
    items = [type_of(item) for item in value if not isinstance(item, list | tuple | Mapping | None)]
    if isinstance(value, list) and items and all(item.kind == ARRAY for item in items):
        return ArgumentType(ARRAYS, items[0].dtype, items[0].size, any(item.readonly for item in items))
    return ArgumentType(FIELDS, type(value).__name__, len(value))


def types_of(entry: Entry) -> tuple[CType, ...]:
    """Return a kernel's parameters, as far as the compiler or its symbol has given them."""
    if entry.parameters is not None:
        return entry.parameters
    from cudrv.compiler.types.declared import of_symbol

    return of_symbol(entry.symbol) or ()


def _kind_of_number(value: numbers.Number) -> str:
    if isinstance(value, bool):
        return "Python bool"
    if isinstance(value, numbers.Integral):
        return "Python int" if -(2**31) <= int(value) < 2**31 else "large Python int"
    return "Python float" if isinstance(value, numbers.Real) else "Python complex"


def distance(argument: ArgumentType, parameter: CType) -> int | None:
    """Rank how well an argument fits a parameter: 0 for the same type, more for a worse fit, and None for no fit."""
    if parameter.kind is Kind.POINTER:
        return _pointer_distance(argument, parameter)
    if parameter.kind is Kind.VIEW:
        return _view_distance(argument, parameter)
    if argument.kind in (BYTES, FIELDS, ARRAYS) or argument.dtype == "record":
        return _struct_distance(argument, parameter)
    if argument.kind == TEXTURE:
        return 0 if (parameter.kind, parameter.size) == (Kind.UNSIGNED, 8) else None
    is_integer, is_real = parameter.kind in (Kind.BOOL, *INTEGER_KINDS), parameter.kind in (Kind.REAL, Kind.BFLOAT)
    own = number_dtype(parameter)
    dtype = _PYTHON_DTYPES.get(argument.kind, argument.dtype if argument.kind == SCALAR else "")
    if not own:
        return None
    if dtype == own:
        return 0
    if dtype.startswith(("bool", "int", "uint")):
        is_narrow = parameter.kind is Kind.BOOL or (argument.kind == "large Python int" and parameter.size < 8)
        is_promoted = own == "int32" and dtype.endswith(("bool", "8", "16"))
        return 2 - is_promoted + is_narrow if is_integer else 4 if is_real else 5
    if dtype.startswith(("float", "bfloat")):
        return None if is_integer else 1 if is_real else 2
    return 1 if dtype.startswith("complex") and own.startswith("complex") else None


_PYTHON_DTYPES = dict(zip(PYTHON_NUMBERS, ("bool", "int32", "int64", "float64", "complex128"), strict=True))


def _struct_distance(argument: ArgumentType, parameter: CType) -> int | None:
    if parameter.kind not in (Kind.STRUCT, Kind.UNION, Kind.COMPLEX, Kind.ARRAY, Kind.TENSOR_MAP):
        return None
    if argument.kind not in (FIELDS, ARRAYS):
        return _record_distance(argument, parameter) if argument.size == parameter.size else None
    if not argument.names <= {field.name for field in layouts.named_fields(parameter)}:
        return None
    return int(argument.size != (parameter.extents[0] if parameter.extents else len(parameter.fields or ())))


def _record_distance(argument: ArgumentType, struct: CType) -> int:
    if argument.record is None or struct.fields is None:
        return 0
    return (argument.record != layouts.dtype_of(struct)) + (not layouts.has_layout(struct, argument.record))


def _view_distance(argument: ArgumentType, view: CType) -> int | None:
    pointer = pointer_of(view)
    likeness = _pointer_distance(argument, pointer) if argument.kind == ARRAY else None
    rank = argument.ndim - (argument.size < pointer.element.size)
    if likeness is None or (view.layout != "span" and rank != len(view.extents)):
        return None
    if not argument.contiguous and view.layout in ("span", "layout_right"):
        return None
    is_for_strides = view.layout == "layout_stride" or (view.layout == "layout_left" and rank > 1)
    return likeness + (rank != len(view.extents)) + (is_for_strides and argument.contiguous)


def _pointer_distance(argument: ArgumentType, pointer: CType) -> int | None:
    target = pointer.element
    if argument.kind == ADDRESS:
        return 0
    if argument.kind == ARRAYS:
        return _pointer_distance(argument._replace(kind=ARRAY), target) if target.kind is Kind.POINTER else None
    is_known = argument.dtype in CPP_TYPES or argument.dtype == "record"
    mask = rule_for(pointer).mask
    if target.fields is not None:
        mask |= layouts.component_mask(target) | mask_of(["record"] * (argument.size == target.size))
    if argument.kind != ARRAY or not mask & mask_of([argument.dtype if is_known else "other"]):
        return None
    if argument.readonly and not pointer.const:
        return None
    is_exact = argument.dtype == number_dtype(target) or (argument.dtype == "record" and argument.size == target.size)
    likeness = (
        0 if is_exact and target.kind is not Kind.POINTER else 4 if target.kind in (Kind.VOID, Kind.OPAQUE) else 2
    )
    likeness += _record_distance(argument, target) if is_exact else 0
    return likeness + (pointer.const and not argument.readonly)


def number_dtype(ctype: CType) -> str:
    """Return the one dtype that is the same type, or "" if there is none."""
    if ctype.kind is Kind.COMPLEX or ctype.name in ("float2", "double2"):
        return f"complex{8 * ctype.size}"
    return (
        f"int{8 * ctype.size}"
        if ctype.size > 8 and ctype.kind in INTEGER_KINDS
        else "".join(layouts.number_dtypes(ctype)[:1])
    )
