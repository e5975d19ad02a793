"""The layout of a C++ type as a NumPy dtype, and whether another dtype has that layout."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cudrv.arrays._dtype import dtype_info_of, mask_of
from cudrv.compiler.types.ctype import INTEGER_KINDS, CType, Field, Kind, parts
from cudrv.interop._dlpack import dtype_named
from cudrv.kernels.refusal import RefusalError

DType = np.dtype[Any]

_ANY = mask_of(None)
_MOST_SHOWN = 24
_BYTE_FLOATS = {"__nv_fp8_e4m3": "float8_e4m3fn", "__nv_fp8_e5m2": "float8_e5m2", "__nv_fp8_e8m0": "float8_e8m0fnu"}


def number_dtypes(ctype: CType) -> list[str]:
    """Return the names of the dtypes that can hold a number or a pointer, its own first. Other types have none."""
    signed, unsigned = f"int{8 * ctype.size}", f"uint{8 * ctype.size}"
    names = {
        Kind.BOOL: ["bool"],
        Kind.CHAR: ["int8", "uint8", "bytes8"],
        Kind.SIGNED: [signed],
        Kind.UNSIGNED: [unsigned],
        Kind.SIZE: [unsigned],
        Kind.ENUM: [signed, unsigned] if ctype.size == 4 else [unsigned, signed],
        Kind.REAL: [f"float{8 * ctype.size}"],
        # NumPy has bfloat16 only through an extension, so the raw bits serve too.
        Kind.BFLOAT: ["bfloat16", "uint16"],
        Kind.POINTER: [unsigned, signed],
    }
    return names.get(ctype.kind, []) if ctype.size <= 8 else []


def named_fields(struct: CType) -> Iterator[Field]:
    """Yield a struct's fields, with the members of an anonymous struct or union in its place."""
    for field in struct.fields or ():
        if field.name:
            yield field
        else:
            yield from (inner._replace(offset=field.offset + inner.offset) for inner in named_fields(field.type))


def dtype_of(ctype: CType) -> DType:
    """Return the dtype with a type's layout. NumPy has no bit fields, so those that share bytes become one integer."""
    if ctype.kind is Kind.ARRAY:
        element = dtype_of(ctype.element)
        return np.dtype((element.base, (ctype.size // element.itemsize, *element.shape)))
    if ctype.kind is Kind.COMPLEX:
        return np.dtype(f"c{ctype.size}")
    if ctype.name in _BYTE_FLOATS:
        return dtype_named(_BYTE_FLOATS[ctype.name])
    if ctype.fields is None:
        name, *_ = number_dtypes(ctype) or [f"V{ctype.size}"]
        return dtype_named("bfloat16") if ctype.kind is Kind.BFLOAT else np.dtype(name)
    names: list[str] = []
    offsets: list[int] = []
    formats: list[DType] = []
    end_of_bits = 0
    for field in named_fields(ctype):
        name, offset = field.name, field.offset
        if field.bits:
            name = f"{name}:{field.bits}"
            if offset < end_of_bits:
                name, offset, _ = f"{names.pop()},{name}", offsets.pop(), formats.pop()
            end_of_bits = max(end_of_bits, field.offset + (field.shift + field.bits + 7) // 8)
            size = end_of_bits - offset
            formats.append(np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"({size},)u1"))
        else:
            end_of_bits = 0
            formats.append(dtype_of(field.type))
        names.append(name)
        offsets.append(offset)
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": ctype.size})


def has_layout(ctype: CType, dtype: DType) -> bool:
    """Return True if `dtype` has the right number at each offset, and uses none of the type's names for another."""
    if dtype.itemsize != ctype.size or dtype.hasobject:
        return False
    if dtype == dtype_of(ctype):
        return True
    wanted = _wanted_masks(ctype)
    return bool(np.all((wanted == 0) | (wanted & _given_masks(dtype) != 0))) and _has_names_in_place(ctype, dtype)


def _wanted_masks(ctype: CType) -> NDArray[np.uint32]:
    """Return for each byte the mask of the dtypes that may start there, or 0 where anything may be."""
    if ctype.kind is Kind.ARRAY:
        return np.tile(_wanted_masks(ctype.element), ctype.size // ctype.element.size)
    masks = np.zeros(ctype.size, np.uint32)
    # Bools and enums are often kept as integers of either sign.
    has_any_sign = ctype.kind is Kind.BOOL or (ctype.kind in INTEGER_KINDS and bool(ctype.name) and ctype.size <= 8)
    masks[0] = mask_of(number_dtypes(ctype) + [f"int{8 * ctype.size}", f"uint{8 * ctype.size}"] * has_any_sign)
    for field in () if ctype.kind is Kind.UNION else ctype.fields or ():
        if not field.bits:
            # A field may lie in the padding at the end of a base.
            masks[field.offset : field.offset + field.type.size] |= _wanted_masks(field.type)
    return masks


def _given_masks(dtype: DType) -> NDArray[np.uint32]:
    """Return for each byte the mask of the dtypes that start there."""
    masks = np.zeros(dtype.itemsize, np.uint32)
    if dtype.shape:
        return np.tile(_given_masks(dtype.base), math.prod(dtype.shape))
    if dtype.names is not None and dtype.names != ("bfloat16",):
        for _, offset, inner in _record_fields(dtype):
            masks[offset : offset + inner.itemsize] |= _given_masks(inner)
    elif dtype.kind == "S" or (dtype.name.startswith("void") and dtype.names is None):
        masks[:] = mask_of(["bytes8"]) if dtype.kind == "S" else _ANY
    elif dtype.kind == "c" and dtype.isnative:
        masks[:: dtype.itemsize // 2] = dtype_info_of(f"f{dtype.itemsize // 2}").bit
    elif dtype.isnative and dtype.itemsize:
        masks[0] = dtype_info_of(dtype).bit
    return masks


def _record_fields(dtype: DType) -> list[tuple[str, int, DType]]:
    return [(name, dtype.fields[name][1], dtype[name]) for name in dtype.names or ()] if dtype.fields else []


def _has_names_in_place(ctype: CType, dtype: DType) -> bool:
    while ctype.kind is Kind.ARRAY:
        ctype = ctype.element
    fields = {field.name: field for field in named_fields(ctype)}
    for name, offset, inner in _record_fields(dtype.base):
        if name in fields and not _is_field(fields[name], offset, inner):
            return False
        # `dtype_of` names bit fields as in "low:4,high:4".
        has_own_bits = ":" in name and any(part.partition(":")[0] in fields for part in name.split(","))
        if has_own_bits and (name, offset) not in [each[:2] for each in _record_fields(dtype_of(ctype))]:
            return False
        there = [each.type for each in fields.values() if (each.offset, each.type.size) == (offset, inner.itemsize)]
        if there and not any(_has_names_in_place(each, inner) for each in there):
            return False
    return True


def _is_field(field: Field, offset: int, dtype: DType) -> bool:
    """Return True if a record's field of the same name can stand for `field`."""
    if field.offset != offset or field.bits:
        return False
    shape = dtype_of(field.type).shape
    is_transposed = len(shape) == len(dtype.shape) > 1 and shape != dtype.shape
    return field.type.size != dtype.itemsize or (has_layout(field.type, dtype) and not is_transposed)


def component_mask(ctype: CType) -> int:
    """Return the mask of the dtypes that every number in a type has."""
    if any(field.bits for each in parts(ctype) for field in each.fields or ()):
        return 0
    numbers = (each for each in parts(ctype) if not each.fields and each.kind is not Kind.ARRAY)
    mask = functools.reduce(operator.and_, (mask_of(number_dtypes(each)) for each in numbers))
    for real, pair in (("float32", "complex64"), ("float64", "complex128")):
        if mask == mask_of([real]) and ctype.size % np.dtype(pair).itemsize == 0:
            mask |= mask_of([pair])
    return mask


def check_elements(ctype: CType, dtype: DType) -> None:
    """Refuse an array's dtype unless it has the struct's layout, or is that of all its numbers."""
    # Without ml_dtypes, an 8-bit float is a record with one field of that name.
    if ctype.name in _BYTE_FLOATS and (name := (dtype.names or [dtype.name])[0]).startswith("float8"):
        if name != _BYTE_FLOATS[ctype.name]:
            raise RefusalError(name, f"a {_BYTE_FLOATS[ctype.name]} array")
        return
    is_component = dtype_info_of(dtype).bit & component_mask(ctype) and ctype.size % dtype.itemsize == 0
    if not is_component and not has_layout(ctype, dtype):
        raise RefusalError(
            f"{describe_layout(dtype)}. Module.dtype gives the right dtype", f"an array of {describe_type(ctype)}"
        )


def describe_type(ctype: CType) -> str:
    return str(ctype) if ctype.kind is Kind.COMPLEX else f"{ctype} {describe_layout(dtype_of(ctype))}"


def describe_layout(dtype: DType) -> str:
    """Return such text as "{mass: float32 at 0, x: float64 at 8} of 16 bytes"."""
    return str(dtype) if dtype.names is None else f"{_shown(dtype)} of {dtype.itemsize} bytes"


def _shown(dtype: DType) -> str:
    if dtype.shape:
        return _shown(dtype.base) + "".join(f"[{length}]" for length in dtype.shape)
    if dtype.names is None:
        return str(dtype)
    fields = [f"{name}: {_shown(inner)} at {offset}" for name, offset, inner in _record_fields(dtype)]
    return f"{{{', '.join(fields[:_MOST_SHOWN])}{', ...' * (len(fields) > _MOST_SHOWN)}}}"
