"""Reading a struct or a fixed array from the Python values that `_arguments` does not take as they are."""

import ctypes
import dataclasses
import keyword
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cudrv.arrays.masks import is_masked
from cudrv.compiler.types.ctype import BY_NAME, CType, Field, Kind, parts
from cudrv.kernels import layouts
from cudrv.kernels._rules import ABSENT
from cudrv.kernels.layouts import DType, named_fields
from cudrv.kernels.refusal import RefusalError, bare_address, describe

Unfolded = bytes | Sequence[object]

_CTYPES = (ctypes.Structure, ctypes.Union, ctypes.Array)


def unfolded(ctype: CType, value: Any, same_layouts: set[object], allows_addresses: bool) -> Unfolded:
    """Return the value's bytes, or a value for each field or element, with ABSENT for a union's other members.

    A record's dtype or a ctypes class whose bytes serve as they are is added to `same_layouts`.
    """
    if is_masked(value):
        raise RefusalError(describe(value))
    if isinstance(value, np.ndarray) and value.size == 1 and value.dtype.kind == "V" and ctype.kind is not Kind.ARRAY:
        value = value.reshape(())[()]
    if isinstance(value, (np.void, *_CTYPES)):
        dtype = value.dtype if isinstance(value, np.void) else _ctypes_dtype(type(value))
        if not _serves_as_bytes(ctype, dtype):
            return _from_other_layout(ctype, value, dtype)
        data = value.tobytes() if isinstance(value, np.void) else bytes(value)
        if len(data) == ctype.size:
            same_layouts.add(dtype if isinstance(value, np.void) else type(value))
        return _checked_bytes(ctype, data, "record" if isinstance(value, np.void) else "ctypes value", allows_addresses)
    if isinstance(value, str | bytes) and ctype.kind is Kind.ARRAY and ctype.element.kind is Kind.CHAR:
        return _c_string(value, ctype.size)
    if isinstance(value, bytes | bytearray):
        return _checked_bytes(ctype, bytes(value), type(value).__name__, allows_addresses)
    if ctype.fields is None and ctype.kind is not Kind.ARRAY:
        raise RefusalError(describe(value))
    if (by_name := _by_name(ctype, value)) is not None:
        return _from_mapping(ctype, by_name)
    return _from_sequence(ctype, value)


def _serves_as_bytes(ctype: CType, dtype: DType | None) -> bool:
    if ctype.fields is None and ctype.kind is not Kind.ARRAY:
        return dtype is None or (dtype.isnative and not dtype.hasobject)
    is_buffer = dtype is not None and bool(dtype.shape) and dtype.base.char in "BS" and dtype.itemsize == ctype.size
    return is_buffer or (dtype is not None and layouts.has_layout(ctype, dtype))


def _checked_bytes(ctype: CType, data: bytes, what: str, allows_addresses: bool) -> bytes:
    if len(data) != ctype.size:
        raise RefusalError(f"a {what} of {len(data)} bytes")
    for path, offset in () if allows_addresses else _pointers(ctype):
        if any(data[offset : offset + 8]):
            raise bare_address(f"an address inside a {what}", path)
    return data


def has_pointers(ctype: CType) -> bool:
    return next(_pointers(ctype), None) is not None


def _pointers(ctype: CType) -> Iterator[tuple[str, int]]:
    """Yield the path and offset of each pointer in a type. The bytes of a union may be another member's."""
    if ctype.kind is Kind.POINTER:
        yield "", 0
    elif ctype.kind is Kind.ARRAY:
        inner, step = list(_pointers(ctype.element)), ctype.element.size
        for index in range(ctype.size // step if inner else 0):
            yield from ((f"[{index}]{path}", index * step + offset) for path, offset in inner)
    elif ctype.kind is not Kind.UNION or all(has_pointers(field.type) for field in ctype.fields or ()):
        for field in ctype.fields or ():
            step_in = f".{field.name}" if field.name else ""
            yield from ((step_in + path, field.offset + offset) for path, offset in _pointers(field.type))


def _c_string(text: str | bytes, size: int) -> bytes:
    data = text.encode() + b"\0" if isinstance(text, str) else text
    if len(data) > size:
        raise RefusalError(f"{len(data)} bytes of text" + ", with the NUL that ends it" * isinstance(text, str))
    return bytes(data).ljust(size, b"\0")


def _ctypes_fields(kind: type) -> list[tuple[Any, ...]]:
    return [field for base in reversed(kind.__mro__) for field in vars(base).get("_fields_", ())]


def _ctypes_dtype(kind: Any) -> DType | None:
    """Return the layout of a ctypes class, or None if it has bit fields. NumPy misses bases and refuses pointers."""
    if issubclass(kind, ctypes.Array):
        element = _ctypes_dtype(kind._type_)
        return None if element is None else np.dtype((element.base, (kind._length_, *element.shape)))
    if not issubclass(kind, _CTYPES):
        is_number = issubclass(kind, ctypes._SimpleCData) and kind._type_ not in "PzZuO"
        return np.dtype(kind if is_number else f"u{ctypes.sizeof(kind)}")
    fields = _ctypes_fields(kind)
    formats = [None if bits else _ctypes_dtype(inner) for _, inner, *bits in fields]
    names = [name for name, *_ in fields]
    if any(each is None for each in formats) or len(set(names)) < len(names):
        return None
    offsets = [getattr(kind, name).offset for name in names]
    spec: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": ctypes.sizeof(kind)}
    dtype: DType = np.dtype(spec)
    return dtype


def _from_other_layout(ctype: CType, value: Any, dtype: DType | None) -> Unfolded:
    """Read a record or a ctypes value field by field, if it has the struct's names."""
    if isinstance(value, ctypes.Array):
        return _from_sequence(ctype, [_plain(item) for item in value])
    if isinstance(value, np.void):
        items = {name: value[name] for name in value.dtype.names or ()}
    else:
        items = {name: _ctypes_field(value, name, kind) for name, kind, *_ in _ctypes_fields(type(value))}
    fields = {field.name: field.type for field in named_fields(ctype)}
    # Integers in place of a bfloat16 are its bits, and would be taken for its value.
    has_bits = any(each.kind is Kind.BFLOAT for each in parts(ctype))
    if items and items.keys() <= fields.keys() and not has_bits and not isinstance(value, ctypes.Union):
        return _from_mapping(ctype, items)
    if dtype is None and ctype.kind is Kind.STRUCT and _are_in_place(ctype, list(items)):
        return _from_sequence(ctype, list(items.values()))
    layout = "" if dtype is None else f" {layouts.describe_layout(dtype)}"
    what = "record" if isinstance(value, np.void) else type(value).__name__
    raise RefusalError(f"a {what}{layout}", layouts.describe_type(ctype))


def _ctypes_field(struct: Any, name: str, kind: Any) -> object:
    if issubclass(kind, ctypes.Array):
        # As an attribute, an array of characters would end at its first NUL.
        return kind.from_buffer_copy(struct, getattr(type(struct), name).offset)
    return _plain(getattr(struct, name))


def _plain(value: Any) -> object:
    is_pointer = isinstance(value, ctypes._Pointer | ctypes._CFuncPtr)  # type: ignore[attr-defined]
    return ctypes.cast(value, ctypes.c_void_p).value or 0 if is_pointer else value


def _are_in_place(struct: CType, names: Sequence[str]) -> bool:
    """Return True unless some of `names` are the struct's own, at other positions."""
    own = [field.name for field in struct.fields or ()]
    return all(own.index(name) == position for position, name in enumerate(names) if name in own)


def _by_name(ctype: CType, value: Any) -> Mapping[Any, object] | None:
    if ctype.kind is Kind.ARRAY:
        return None
    if isinstance(value, tuple) and (names := getattr(value, "_fields", None)):
        is_own = set(names) <= {field.name for field in named_fields(ctype)}
        return dict(zip(names, value, strict=True)) if is_own or not _are_in_place(ctype, names) else None
    return fields_of(value)


def fields_of(value: Any) -> Mapping[Any, object] | None:
    """Return the fields of a mapping or a dataclass by their C++ names, and None for any other value."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {_in_cpp(field.name): getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, Mapping) else None


def _in_cpp(attribute: str) -> str:
    return attribute[:-1] if attribute.endswith("_") and keyword.iskeyword(attribute[:-1]) else attribute


def _from_mapping(struct: CType, given: Mapping[Any, object]) -> Unfolded:
    names = [field.name for field in named_fields(struct)]
    if unknown := [key for key in given if key not in names]:
        raise RefusalError(f"the unknown field {unknown[0]!r}", f"the fields of {struct} ({', '.join(names)})")
    values = [_value_of(field, given) for field in struct.fields or ()]
    if struct.kind is Kind.UNION:
        if sum(value is not ABSENT for value in values) != 1:
            got = " and ".join(given) or "none"
            raise RefusalError(got, f"one member of the union ({', '.join(names)})")
        return values
    for field, value in zip(struct.fields or (), values, strict=True):
        if value is ABSENT and field.name:
            raise RefusalError("none", f"a value for every field of {struct}", f".{field.name}")
    # An anonymous member says for itself what it lacks.
    return [{} if value is ABSENT else value for value in values]


def _value_of(field: Field, given: Mapping[Any, object]) -> object:
    if field.name:
        # A defaultdict must not make up a value.
        return given[field.name] if field.name in given else ABSENT  # noqa: SIM401
    return {each.name: given[each.name] for each in named_fields(field.type) if each.name in given} or ABSENT


def _from_sequence(ctype: CType, value: Any) -> Unfolded:
    fields = ctype.fields or ()
    if ctype.kind is Kind.UNION:
        # As in C++, a value with no name is for the first member.
        first = fields[0].type
        is_wrapped = isinstance(value, tuple) and len(value) == 1 and first.kind is not Kind.ARRAY and not first.fields
        return [value[0] if is_wrapped else value, *[ABSENT] * (len(fields) - 1)]
    if ctype.layout == BY_NAME:
        raise RefusalError(
            describe(value), f"{ctype} with its fields' names, as virtual functions may reorder its bases"
        )
    if isinstance(value, np.ndarray) and value.ndim:
        value = list(value)
    if ctype.name == "dim3" and isinstance(value, numbers.Integral | tuple | list):
        extents = list(value) if isinstance(value, tuple | list) else [value]
        value = extents + [1] * (3 - len(extents)) if extents else extents
    if not isinstance(value, tuple | list | range):
        raise RefusalError(describe(value))
    count = ctype.size // ctype.element.size if ctype.kind is Kind.ARRAY else len(fields)
    if len(value) != count:
        names = f" ({', '.join(field.name or str(field.type) for field in fields)})" if fields else ""
        raise RefusalError(str(len(value)), f"{count} values for {ctype}{names}")
    return tuple(value)
