"""Reading the fields of structs from the debug information of a `-G` compilation, with pyelftools."""

import dataclasses
import functools
import inspect
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

from cudrv.compiler.binaries import ptx
from cudrv.compiler.types import enums, library_types, symbols
from cudrv.compiler.types.ctype import (
    BY_NAME,
    INTEGER_KINDS,
    CType,
    Field,
    Kind,
    array_of,
    lacks_layout,
    parts,
    pointee,
)

_Entry = Any
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")
_STRUCTS = {"structure_type": Kind.STRUCT, "class_type": Kind.STRUCT, "union_type": Kind.UNION}
_ENCODINGS = {2: Kind.BOOL, 4: Kind.REAL, 5: Kind.SIGNED, 6: Kind.SIGNED, 7: Kind.UNSIGNED, 8: Kind.UNSIGNED}
_BY_NAME = {"char": Kind.CHAR, "unsigned long": Kind.SIZE}
# A user sees each of these as the one value that it holds.
_WRAPPERS = r"(?:[\w:]*::)?(?:atomic|array)<.*"


def expression(pointer: str) -> str:
    """Return a name expression for a kernel whose one parameter has the type of the kernel at `pointer`."""
    return f"&__cudrv_layouts<decltype({pointer})>"


class Member(NamedTuple):
    """A base or a field, as NVRTC has placed it. Unlike `Field`, it may be a bit field with no name."""

    name: str
    start: int | None
    """In bits. None for a virtual base."""
    bits: int | None
    """None unless it is a bit field."""
    size: int
    alignment: int
    """That of a number, a pointer or one of CUDA's vectors, or of an array of them. Otherwise 1."""
    record: "Record | None"
    """Its class, or that of its elements."""
    is_base: bool


@dataclasses.dataclass(eq=False)
class Record:
    """A class, as NVRTC has laid it out."""

    name: str
    size: int
    is_union: bool
    members: list[Member]


def _tag(entry: _Entry) -> str:
    return str(entry.tag).removeprefix("DW_TAG_")


def _value(entry: _Entry, name: str, default: Any = None) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    value = default if found is None else found.value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _children(entry: _Entry, *tags: str) -> list[_Entry]:
    return [child for child in entry.iter_children() if _tag(child) in tags]


def _type_of(entry: _Entry, *skipped: str) -> tuple[_Entry, bool]:
    """Return an entry's type without typedefs, qualifiers and `skipped`, and whether it is const. None means void."""
    const = False
    while "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        const |= _tag(entry) == "const_type"
        if _tag(entry) not in (*_TRANSPARENT, *skipped):
            return entry, const
    return None, const


def _is_base(member: _Entry) -> bool:
    """In CUDA 13.0 and before, a base is a member with a made-up name."""
    return _tag(member) == "inheritance" or bool(re.match(r"__b_[\dN]", _value(member, "name", "")))


def _bases(struct: _Entry) -> list[_Entry]:
    return list(filter(_is_base, _children(struct, "inheritance", "member")))


def _offset(member: _Entry) -> int | None:
    """Return None for a virtual base, whose offset is looked up when the code runs."""
    if re.match(r"__v_[\dN]", _value(member, "name", "")):
        return None
    location = _value(member, "data_member_location", 0)
    if isinstance(location, int):
        return location
    first, *others = DWARFExprParser(member.cu.structs).parse_expr(location)
    return None if others else int(first.args[0])


def _first_bit(member: _Entry, offset: int, bits: int) -> int:
    """Return where a bit field starts in its struct. Only code for Blackwell says that outright."""
    if (given := _value(member, "data_bit_offset")) is not None:
        return int(given)
    # It is counted from the top of its storage, and is below zero where a packed field sticks out.
    from_top = (_value(member, "bit_offset") + 2**63) % 2**64 - 2**63
    return int(8 * (offset + _value(member, "byte_size")) - from_top - bits)


def _placed(struct: _Entry) -> Iterator[tuple[_Entry, int | None, int | None]]:
    """Yield each base and field, the bit at which it starts, and its width if it is a bit field."""
    end = 0
    for entry in _children(struct, "inheritance", "member"):
        if _value(entry, "declaration"):
            continue
        offset, bits = _offset(entry), _value(entry, "bit_size")
        start = None if offset is None else 8 * offset if bits is None else _first_bit(entry, offset, bits)
        if start is not None and bits is None and start < end:
            # A packed bit field that is as wide as its type is listed as an ordinary field, at the byte before it.
            start, bits = end, 8 * _value(_type_of(entry)[0], "byte_size", 0)
        if bits != 0 and _tag(struct) != "union_type":
            end = (start or 0) + bits if bits else 0
        yield entry, start, bits


def _may_be_reordered(struct: _Entry) -> bool:
    """Bases are listed in the order of memory, in which the first one with virtual functions goes before the others."""
    bases = [_type_of(entry)[0] for entry in _bases(struct)]
    return any(map(_may_be_reordered, bases)) or (len(bases) > 1 and _is_polymorphic(bases[0]))


def _is_polymorphic(struct: _Entry) -> bool:
    if any(_value(entry, "name", "").startswith("__vptr") for entry in _children(struct, "member")):
        return True
    return any(_is_polymorphic(_type_of(entry)[0]) for entry in _bases(struct))


def _functions(scope: _Entry) -> Iterator[_Entry]:
    for entry in _children(scope, "subprogram", "namespace"):
        yield from _functions(entry) if _tag(entry) == "namespace" else [entry]


def _symbol(function: _Entry) -> str:
    return str(_value(function, "MIPS_linkage_name") or _value(function, "linkage_name", ""))


class Layouts:
    """The types in one compilation's PTX."""

    def __init__(self, code: bytes, source: str) -> None:
        """`source` is the preprocessed text that gave the PTX `code`."""
        self._enums = enums.kinds_of(source)
        # Each release of pyelftools takes other sections, all of which may be None.
        sections: dict[str, Any] = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
        sections["config"] = DwarfConfig(little_endian=True, machine_arch="x64", default_address_size=8)
        for name, data in ptx.debug_sections(code).items():
            if f"{name}_sec" in sections:
                sections[f"{name}_sec"] = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
        self._units = units = list(DWARFInfo(**sections).iter_CUs())
        self._functions = {_symbol(each): each for unit in units for each in _functions(unit.get_top_DIE())}
        self._types: dict[int, CType] = {}
        self._unresolved: list[tuple[CType, _Entry]] = []
        self._records: dict[int, Record] = {}

    def reported(self) -> Iterator[tuple[Record, list[int]]]:
        """Yield each class that has a `__cudrv_report` as a member, with the numbers in that."""
        for symbol, function in self._functions.items():
            if found := re.search(r"__cudrv_reportedI\d+__cudrv_numbersIJ((?:Lm\d+E)+)", symbol):
                (pointer,) = _children(function, "formal_parameter")
                yield self._record(_type_of(pointer, "pointer_type")[0]), list(map(int, re.findall(r"\d+", found[1])))

    def records(self) -> Iterator[Record]:
        """Return every class that the code has needed, a library's too."""
        structs = (each for unit in self._units for each in unit.iter_DIEs() if _tag(each) in _STRUCTS)
        return map(self._record, structs)

    def _record(self, struct: _Entry) -> Record:
        if struct.offset not in self._records:
            members = [self._member(*each) for each in _placed(struct)]
            name, size = symbols.demangled(_value(struct, "name", "")), _value(struct, "byte_size", 0)
            self._records[struct.offset] = Record(name, size, _tag(struct) == "union_type", members)
        return self._records[struct.offset]

    def _member(self, entry: _Entry, start: int | None, bits: int | None) -> Member:
        element = _type_of(entry, "array_type")[0]
        record, known = self._record(element) if _tag(element) in _STRUCTS else None, self._read(element)
        is_vector = known.kind is Kind.STRUCT and library_types.component_of(known)
        alignment = known.alignment if record is None or is_vector else 1
        size = self._read(_type_of(entry)[0]).size
        return Member(_value(entry, "name", ""), start, bits, size, alignment, record, _is_base(entry))

    def parameters(self, symbol: str) -> list[CType]:
        """Return the types of a kernel's parameters. `symbol` is the lowered name of its `expression`."""
        (kernel,) = _children(self._functions[symbol], "formal_parameter")
        listed = _children(_type_of(kernel, "pointer_type")[0], "formal_parameter")
        found = [self._read(_type_of(entry)[0]) for entry in listed]
        # Targets are read last, so that a struct is whole before any field of it leads back to it.
        while self._unresolved:
            pointer, entry = self._unresolved.pop()
            pointer.target = self._read(entry)
        return found

    def completed(self, symbol: str, parameters: tuple[CType, ...]) -> tuple[CType, ...]:
        """Give `parameters` their fields. `symbol` is the lowered name of their kernel's `expression`."""
        found = self.parameters(symbol)
        # CUDA 12.4 lists a struct with a copy constructor as a pointer to it.
        found = [
            read.element if read.kind is Kind.POINTER and given.kind is Kind.STRUCT else read
            for given, read in zip(parameters, found, strict=True)
        ]
        for given, read in zip(map(pointee, parameters), map(pointee, found), strict=True):
            if lacks_layout(given) and given.size == read.size:
                # DWARF has no alignments, and names without their namespaces.
                read.name, read.alignment = given.name, given.alignment
        # DWARF drops the const of a template's argument.
        found = [
            dataclasses.replace(read, const=given.const) if read.kind is Kind.POINTER else read
            for given, read in zip(parameters, found, strict=True)
        ]
        return tuple(
            read if lacks_layout(given) and pointee(given).size == pointee(read).size else given
            for given, read in zip(parameters, found, strict=True)
        )

    def _read(self, entry: _Entry) -> CType:
        if entry is None or _tag(entry) == "unspecified_type":
            return CType(Kind.VOID, 0, 1)
        if entry.offset not in self._types:
            self._types[entry.offset] = self._new(entry)
        return self._types[entry.offset]

    def _new(self, entry: _Entry) -> CType:
        tag, size, name = _tag(entry), _value(entry, "byte_size", 0), _value(entry, "name", "")
        # CUDA 12 gives most names mangled. Types with no name have one that the compiler made up.
        name = "" if re.fullmatch(r"__C\d+|_Z.*Ut\d*_E", name) else symbols.demangled(name)
        if tag in _POINTERS:
            target, const = _type_of(entry, "array_type")
            if target is not None and _tag(target) == "subroutine_type":
                return CType(Kind.SIZE, 8, 8, "function pointer")
            self._unresolved.append((pointer := CType(Kind.POINTER, 8, 8, const=const), target))
            return pointer
        if tag == "array_type":
            lengths = [
                _value(axis, "count", _value(axis, "upper_bound", -1) + 1) for axis in _children(entry, "subrange_type")
            ]
            return functools.reduce(array_of, reversed(lengths), self._read(_type_of(entry)[0]))
        if tag == "enumeration_type":
            return CType(self._enums.get(name.rpartition("::")[2], Kind.ENUM), size, size, name or "enum")
        kind = _BY_NAME.get(name) or _ENCODINGS.get(_value(entry, "encoding"))
        if tag == "base_type" and kind and not (kind is Kind.REAL and size > 8):
            return CType(kind, size, size)
        if tag in _STRUCTS and size and (fields := self._fields(entry)) is not None:
            order = BY_NAME if _may_be_reordered(entry) else ""
            return self._struct(entry, CType(_STRUCTS[tag], size, 1, name, fields=fields, layout=order))
        # The compiler leaves out a struct that its code only points to.
        return CType(Kind.STRUCT if size else Kind.OPAQUE, size, 1, name)

    def _fields(self, struct: _Entry) -> tuple[Field, ...] | None:
        """Return None where the offsets cannot be known."""
        fields: list[Field] = []
        for entry, start, bits in _placed(struct):
            name, ctype = _value(entry, "name", ""), self._read(base := _type_of(entry)[0])
            # NVRTC's front end gives a long double 16 bytes, and its code 8.
            if start is None or any(each.name == "double" for each in parts(ctype)):
                return None
            offset, shift = divmod(start, 8)
            if _is_base(entry):
                if (inherited := self._fields(base)) is None:
                    return None
                fields += [each._replace(offset=offset + each.offset) for each in inherited]
            elif bits and name:
                fields.append(Field(name, offset, ctype, bits, shift))
            elif (name or ctype.fields) and not name.startswith("__vptr"):
                fields.append(Field(name, offset, ctype))
        return _with_distinct_names(fields, set())

    def _tuple_elements(self, struct: _Entry, start: int) -> Iterator[Field]:
        """Each is in a class of its own, whose first template argument is its index."""
        index = re.search(r"(?:__slot|__tuple_leaf)<(\d+)", symbols.demangled(_value(struct, "name", "")))
        for entry in _children(struct, "inheritance", "member"):
            inner, offset = _type_of(entry)[0], start + (_offset(entry) or 0)
            if index and not _is_base(entry):
                yield Field(f"f{index[1]}", offset, self._read(inner))
            elif not index:
                yield from self._tuple_elements(inner, offset)

    def _struct(self, entry: _Entry, struct: CType) -> CType:
        fields = struct.fields or ()
        struct.alignment = max((field.type.alignment for field in fields), default=1)
        # In a packed struct, something is not where its alignment would have put it.
        if struct.size % struct.alignment or any(each.offset % each.type.alignment for each in fields if not each.bits):
            struct.alignment = 1
        is_reserved = bool(fields) and all(field.name.startswith("_") for field in fields)
        name = struct.name
        if is_reserved and name.startswith("complex<") and fields[0].type.kind is Kind.REAL:
            name = f"std::complex<{fields[0].type}>"
        known = library_types.named(name)
        if (
            known
            and known.size == struct.size
            and (known.kind is not Kind.STRUCT or _members(known) == _members(struct))
        ):
            return dataclasses.replace(known)
        if is_reserved and re.match(r"(?:[\w:]*::)?(?:md)?span<", name):
            return self._view(entry, struct) or CType(Kind.STRUCT, struct.size, 8, name)
        if is_reserved and re.match(r"(?:[\w:]*::)?tuple<", name):
            elements = sorted(self._tuple_elements(entry, 0), key=lambda field: int(field.name[1:]))
            return dataclasses.replace(struct, fields=tuple(elements) or None)
        if is_reserved and re.fullmatch(_WRAPPERS, name):
            inner = struct
            while inner.fields and len(inner.fields) == 1 and inner.fields[0].name.startswith("_"):
                inner = inner.fields[0].type
            return dataclasses.replace(inner, name=name) if inner.size == struct.size else struct
        return struct

    def _view(self, entry: _Entry, struct: CType) -> CType | None:
        pointer, *indices = _numbers(struct, 0) or [Field("", 0, struct)]
        if (
            pointer.offset
            or pointer.type.kind is not Kind.POINTER
            or any(each.type.kind not in INTEGER_KINDS for each in indices)
        ):
            return None
        # CUDA 13 names template arguments by the typedefs that they were written with.
        extents = [each.name for each in parts(struct) if each.name.startswith("extents<")]
        spelling = self._full_name(entry) or " ".join([struct.name, *extents])
        return library_types.view(spelling, pointer.type, indices, struct.size)

    def _full_name(self, struct: _Entry) -> str | None:
        """Return a class's name from the symbol of a member function, if the code calls any."""
        for symbol, function in self._functions.items():
            for first in _children(function, "formal_parameter")[:1] if "span" in symbol else ():
                owner = _type_of(first, "pointer_type")[0] if _value(first, "name") == "this" else None
                if owner is not None and owner.offset == struct.offset and (name := symbols.class_of(symbol)):
                    return name
        return None


def _members(struct: CType) -> list[tuple[str, int, Kind]]:
    return [(field.name, field.offset, field.type.kind) for field in struct.fields or ()]


def _numbers(ctype: CType, offset: int) -> list[Field]:
    """Return the pointers and numbers in a struct, with their offsets in it."""
    if ctype.kind is Kind.ARRAY:
        return [
            each for at in range(0, ctype.size, ctype.element.size) for each in _numbers(ctype.element, offset + at)
        ]
    if ctype.fields is None:
        return [Field("", offset, ctype)]
    return [each for field in ctype.fields for each in _numbers(field.type, offset + field.offset)]


def _with_distinct_names(fields: Sequence[Field], taken: set[str]) -> tuple[Field, ...]:
    """A base's field that a later one hides gets an underscore, or more."""
    renamed = []
    for field in reversed(fields):
        if not field.name:
            members = _with_distinct_names(field.type.fields or (), taken)
            field = field._replace(type=dataclasses.replace(field.type, fields=members))
        while field.name and field.name in taken:
            field = field._replace(name=f"{field.name}_")
        taken.add(field.name)
        renamed.append(field)
    return tuple(reversed(renamed))
