"""`CType`, the one description of a C++ type."""

import dataclasses
import enum
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Kind(enum.IntEnum):
    """The category of a type. The values up to OPAQUE must match the enum in `signature.cuh`."""

    VOID = 0
    BOOL = 1
    CHAR = 2
    SIGNED = 3
    UNSIGNED = 4
    SIZE = 5
    """An `unsigned long`, such as size_t. A texture object is an `unsigned long long`, and so never this."""
    REAL = 6
    POINTER = 7
    REFERENCE = 8
    STRUCT = 9
    OPAQUE = 10
    """A type of which only the name is known."""
    ENUM = 11
    """An enum whose sign is not known. Any other is an integer with a name."""
    BFLOAT = 12
    COMPLEX = 13
    ARRAY = 14
    UNION = 15
    VIEW = 16
    """A `span` or an `mdspan`."""
    TENSOR_MAP = 17


class Field(NamedTuple):
    name: str
    """Empty for an anonymous struct or union."""
    offset: int
    type: "CType"
    bits: int = 0
    """The width of a bit field, which starts `shift` bits after `offset`."""
    shift: int = 0


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class CType:
    """Types refer to each other, in a circle where a struct points to its own kind."""

    kind: Kind
    size: int
    alignment: int
    name: str = ""
    """Empty for built-in types."""
    target: "CType | None" = None
    """What a pointer or a reference refers to, or an array's element."""
    const: bool = False
    """Whether a pointer's target is const."""
    fields: tuple[Field, ...] | None = None
    """With those of its bases first, or None if they are not known. A view has "data", "extents" and "strides"."""
    extents: tuple[int | None, ...] = ()
    """An array's length, or a view's extents, with None for each dynamic one."""
    layout: str = ""
    """A view's: "span", "layout_right", "layout_left" or "layout_stride". For a struct, BY_NAME or empty."""

    @property
    def element(self) -> "CType":
        """The target, for a type that has one."""
        assert self.target is not None
        return self.target

    def __str__(self) -> str:
        if self.kind is Kind.VIEW:
            return _view_name(self)
        if self.name or self.kind in (Kind.STRUCT, Kind.UNION):
            return self.name or self.kind.name.lower()
        if self.kind in (Kind.POINTER, Kind.REFERENCE):
            return _qualified_target(self) + "*&"[self.kind is Kind.REFERENCE]
        if self.kind is Kind.ARRAY:
            element, bracket, inner = str(self.element).partition("[")
            return f"{element}[{self.extents[0]}]{bracket}{inner}"
        if self.kind is Kind.REAL:
            return "float" if self.size == 4 else "double"
        if self.kind is Kind.SIGNED:
            return "signed char" if self.size == 1 else _INTEGERS[self.size]
        if self.kind in (Kind.UNSIGNED, Kind.SIZE):
            return f"unsigned {_INTEGERS[self.size]}"
        return self.kind.name.lower()


BY_NAME = "by name"
"""For a struct whose fields may not be in the order of their declarations."""
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long", 16: "__int128"}
INTEGER_KINDS = (Kind.CHAR, Kind.SIGNED, Kind.UNSIGNED, Kind.SIZE, Kind.ENUM)


def _qualified_target(pointer: CType) -> str:
    if not pointer.const:
        return str(pointer.target)
    return f"{pointer.target} const" if pointer.element.kind is Kind.POINTER else f"const {pointer.target}"


def _view_name(view: CType) -> str:
    element = _qualified_target(pointer_of(view))
    extents = ["dynamic_extent" if extent is None else str(extent) for extent in view.extents]
    if view.layout == "span":
        return f"span<{element}>" if None in view.extents else f"span<{element}, {extents[0]}>"
    index = next((str(field.type.element) for field in (view.fields or ())[1:]), "int")
    is_dynamic = set(view.extents) == {None}
    listed = f"dextents<{index}, {len(extents)}>" if is_dynamic else f"extents<{', '.join([index, *extents])}>"
    return f"mdspan<{element}, {listed}, {view.layout}>".replace(", layout_right", "")


def pointer_to(target: CType, const: bool = False) -> CType:
    return CType(Kind.POINTER, 8, 8, target=target, const=const)


def array_of(element: CType, length: int) -> CType:
    return CType(Kind.ARRAY, length * element.size, element.alignment, target=element, extents=(length,))


def pointer_of(view: CType) -> CType:
    return (view.fields or ())[0].type


def pointee(ctype: CType) -> CType:
    """Return what is left of a type without its stars."""
    while ctype.kind is Kind.POINTER:
        ctype = ctype.element
    return ctype


def lacks_layout(ctype: CType) -> bool:
    """Return True for a struct whose fields are not known, and for a pointer to one."""
    return (inner := pointee(ctype)).kind is Kind.STRUCT and inner.fields is None


def parts(ctype: CType) -> Iterator[CType]:
    """Yield a type, and those that it contains by value."""
    yield ctype
    for inner in [ctype.element] if ctype.kind is Kind.ARRAY else [field.type for field in ctype.fields or ()]:
        yield from parts(inner)


def pointer_offsets(ctype: CType) -> Iterator[int]:
    """Yield the offset of each pointer that a type contains by value."""
    if ctype.kind is Kind.POINTER:
        yield 0
    elif ctype.kind is Kind.ARRAY and (inner := list(pointer_offsets(ctype.element))):
        yield from (start + offset for start in range(0, ctype.size, ctype.element.size) for offset in inner)
    for field in ctype.fields or ():
        yield from (field.offset + offset for offset in pointer_offsets(field.type))


def format_signature(parameters: Iterable[CType]) -> str:
    return ", ".join(map(str, parameters))


def are_compatible(first: CType, second: CType, _assumed: set[tuple[int, int]] | None = None) -> bool:
    """Return True if two types agree in all that is known of both."""
    assumed = set() if _assumed is None else _assumed
    if (id(first), id(second)) in assumed or Kind.OPAQUE in (first.kind, second.kind):
        return True
    assumed.add((id(first), id(second)))
    if any(each.kind is Kind.STRUCT and each.fields is None for each in (first, second)):
        both_named = all(each.name for each in (first, second))
        return both_named and (first.size == second.size or not (first.size and second.size))
    kinds = {Kind.UNSIGNED if each.kind is Kind.SIZE else each.kind for each in (first, second)}
    if len(kinds) > 1 or _facts(first) != _facts(second):
        return False
    inner = [(ours.type, theirs.type) for ours, theirs in zip(first.fields or (), second.fields or (), strict=True)]
    inner += [(first.element, second.element)] if first.target else []
    return all(are_compatible(*pair, assumed) for pair in inner)


def _facts(ctype: CType) -> tuple[object, ...]:
    fields = [(field.name, field.offset, field.bits, field.shift) for field in ctype.fields or ()]
    return ctype.size, ctype.const, ctype.extents, ctype.layout, fields
