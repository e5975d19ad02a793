"""The types of CUDA and libcu++ that cudrv knows by name: vectors, halves, complex numbers and views."""

import dataclasses
import re
from collections.abc import Sequence

from cudrv.compiler.types.ctype import CType, Field, Kind, array_of

_COMPONENTS = {
    **{
        f"{prefix}{name}": CType(kind, size, size)
        for prefix, kind in (("", Kind.SIGNED), ("u", Kind.UNSIGNED))
        for name, size in (("char", 1), ("short", 2), ("int", 4), ("long", 8), ("longlong", 8))
    },
    "float": CType(Kind.REAL, 4, 4),
    "double": CType(Kind.REAL, 8, 8),
    "__half": CType(Kind.REAL, 2, 2, "__half"),
    "__nv_bfloat16": CType(Kind.BFLOAT, 2, 2, "__nv_bfloat16"),
}
_VECTOR = rf"({'|'.join(_COMPONENTS)})([1-4])(?:_(\d+)a)?"
_COMPLEX = r"(?:(?:cuda::)?std|thrust)::complex<(float|double)>"
_DYNAMIC_EXTENT = 2**64 - 1


def named(name: str) -> CType | None:
    """Return the type of this qualified name, if it is one of those known here."""
    if name in ("__half", "__nv_bfloat16"):
        return _COMPONENTS[name]
    if name in ("CUtensorMap", "CUtensorMap_st"):
        return CType(Kind.TENSOR_MAP, 128, 64, "CUtensorMap_st")
    if name == "dim3":
        return _vector(name, _COMPONENTS["uint"], "xyz")
    if match := re.fullmatch(_VECTOR, name):
        return _vector(name, _COMPONENTS[match[1]], "xyzw"[: int(match[2])], int(match[3] or 0))
    if match := re.fullmatch(_COMPLEX, name):
        return dataclasses.replace(_vector(name, _COMPONENTS[match[1]], ("real", "imag")), kind=Kind.COMPLEX)
    return None


def _vector(name: str, component: CType, names: Sequence[str], alignment: int = 0) -> CType:
    size = component.size * len(names)
    fields = tuple(Field(each, at * component.size, component) for at, each in enumerate(names))
    natural = component.size if len(names) == 3 else min(size, 16)
    return CType(Kind.STRUCT, size, alignment or natural, name, fields=fields)


def recognised(ctype: CType) -> CType:
    """Fill in a struct of which the compiler has given the qualified name, the size and the alignment."""
    known = named(ctype.name) if ctype.kind is Kind.STRUCT else None
    return dataclasses.replace(known, alignment=ctype.alignment) if known and known.size == ctype.size else ctype


def component_of(ctype: CType) -> CType | None:
    """Return the type of the components of one of CUDA's vectors or complex numbers; None for any other type."""
    if ctype.fields and (ctype.kind is Kind.COMPLEX or re.fullmatch(_VECTOR, ctype.name)):
        return ctype.fields[0].type
    return None


def view_form(spelling: str) -> tuple[str, tuple[int | None, ...]] | None:
    """Return the layout and the extents of a span or an mdspan, if its name shows a layout whose meaning is known."""
    listed = re.findall(r"\bextents<[^<>,]*((?:, ?\d+\w*)*)>", spelling)
    layouts = re.findall(r"\blayout_(?:right|left|stride)\b", spelling)
    if span := re.fullmatch(r"[\w:]*(?<!md)span<.*, ?(\d+)\w*>", spelling):
        listed, layouts = [span[1]], ["span"]
    if not listed or not layouts:
        return None
    numbers = map(int, re.findall(r"\d+", listed[-1]))
    return layouts[-1], tuple(None if number == _DYNAMIC_EXTENT else number for number in numbers)


def view(spelling: str, pointer: CType, indices: Sequence[Field], size: int) -> CType | None:
    """Describe a span or an mdspan that stores `indices`: its dynamic extents, and then any strides."""
    if (form := view_form(spelling)) is None:
        return None
    layout, extents = form
    dynamic, fields = extents.count(None), [Field("data", 0, pointer)]
    if len(indices) != dynamic + len(extents) * (layout == "layout_stride"):
        return None
    for name, stored in (("extents", indices[:dynamic]), ("strides", indices[dynamic:])):
        if any(each.offset != stored[0].offset + at * each.type.size for at, each in enumerate(stored)):
            return None
        fields += [Field(name, first.offset, array_of(first.type, len(stored))) for first in stored[:1]]
    return CType(Kind.VIEW, size, 8, spelling, fields=tuple(fields), extents=extents, layout=layout)
