"""Refusing a struct that NVRTC lays out otherwise than nvcc, which follows GCC.

- NVRTC obeys an attribute that lowers an alignment, but only in the sizes and offsets that it reports, not in code.
- It packs a field whose class has a constructor or a base.
- Under `#pragma pack`, it moves a bit field that would cross the end of its type, and caps a field's `aligned`.
- It reports a packed bit field that is as wide as its type as if that began on a whole byte.
- It ignores the attributes `no_unique_address`, `vector_size` and `mode`.
"""

import re
from collections.abc import Iterable

from cudrv.compiler.scan.flat_text import DIRECTIVE
from cudrv.compiler.scan.heads import Declaration
from cudrv.compiler.scan.heads import Kind as Declared
from cudrv.compiler.scan.program import Role, ScannedProgram
from cudrv.compiler.scan.reachability import is_virtual
from cudrv.compiler.types import library_types
from cudrv.compiler.types.ctype import CType, Field, Kind
from cudrv.errors import CompileError

_PRAGMA = re.compile(r'(?:#pragma |_Pragma\s*\(\s*")\s*pack\s*\(([^)]*)\)')
_BIT_FIELD = re.compile(r"([\w$]*)\s*(?<!:):(?!:)([^,;={]+)")
_PACKED = frozenset(("packed", "__packed__"))
_LIBRARY_CLASS = re.compile(r"(?:__)?half2?|(?:__)?nv_bfloat162?|dim3|(?:[\w:]*::)?complex(?:<.*)?")
_NO_LIMIT = 1 << 30
_OVERLAPS = frozenset(("no_unique_address", "__no_unique_address__"))
_RESIZES = r"\b(?:__)?(vector_size|mode)(?:__)?\s*\("
_RESIZING_ATTRIBUTE = re.compile(rf"(?:__attribute__\s*\(\s*\(|\[\[)(?:[^()\[\]]|\([^()]*\))*?{_RESIZES}")


def may_resize(program: ScannedProgram) -> bool:
    text = program.flat.text
    return ("vector_size" in text or "mode" in text) and bool(re.search(_RESIZES, text))


def refuse_resized_types(program: ScannedProgram, declarations: Iterable[Declaration]) -> None:
    for each in sorted(declarations, key=lambda each: each.start):
        if found := _RESIZING_ATTRIBUTE.search(program.expanded(program.own_code(each), each.start, each.end)):
            message = (
                f"{program.flat.place(each.start)}: error: NVRTC would ignore the attribute {found[1]}, and give the "
                "type another size. Use a type that has the size, such as float4 or int64_t."
            )
            raise CompileError(message, message)


class Packing:
    """What a program says about the packing of its classes."""

    def __init__(self, program: ScannedProgram) -> None:
        self._program = program
        self._limits = _limits(program)
        self._alignments: dict[CType, int] = {}

    def doubtful(self, declarations: Iterable[Declaration]) -> list[str]:
        """Return the names of the classes to check even if no kernel takes them, since bytes are cast to them."""
        found = []
        for each in declarations:
            if each.kind is not Declared.CLASS:
                continue
            tokens = [token for field in self._fields(each) for token in field.tokens]
            is_limited = self._limit(each) != _NO_LIMIT and (":" in tokens or bool(_alignments_in(tokens)))
            # No type of CUDA's needs more than 16 bytes.
            alignments = _alignments_in([*each.tokens, *tokens])
            may_lower = any(not (text.isdigit() and int(text) >= 16) for text in alignments)
            packs_a_class = bool(_PACKED & set(each.tokens)) and any(map(self._stays_aligned, set(tokens)))
            if may_lower or is_limited or packs_a_class or _OVERLAPS & set(tokens):
                while each.owner:
                    each = each.owner
                if each.name and each.template is None:
                    found.append(f"::{each.qualified_name}")
        return sorted(set(found))

    def check(self, ctype: CType) -> int:
        """Raise if a type, or one that it leads to, is not as under nvcc. Return a lower bound of its alignment."""
        if ctype not in self._alignments:
            # A struct may point to its own kind.
            self._alignments[ctype] = 1
            self._alignments[ctype] = self._check_once(ctype)
        return self._alignments[ctype]

    def _check_once(self, ctype: CType) -> int:
        if ctype.target is not None:
            inner = self.check(ctype.target)
            return inner if ctype.kind is Kind.ARRAY else ctype.alignment
        if ctype.fields is None or library_types.component_of(ctype):
            return ctype.alignment
        for field in ctype.fields:
            self.check(field.type)
        definition = self._definition(ctype)
        return self._check_struct(ctype, definition) if definition else 1

    def _check_struct(self, struct: CType, definition: Declaration) -> int:
        declared = {name: field for field in self._fields(definition) for name in field.names}
        own = [field for field in struct.fields or () if field.name in declared]
        limit, is_packed, most = self._limit(definition), bool(_PACKED & set(definition.tokens)), 1
        if (is_packed or limit != _NO_LIMIT) and struct.kind is not Kind.UNION:
            self._check_bit_fields(struct, definition, 1 if limit == _NO_LIMIT else limit)
        for field in own:
            self._check_attributes(struct, field, declared[field.name], limit)
            is_loose = is_packed and not self._stays_aligned(_innermost(field.type).name)
            if field.bits or is_loose or _PACKED & set(declared[field.name].tokens):
                continue
            alignment = min(self.check(field.type), limit)
            most = max(most, alignment)
            if field.offset % alignment or struct.size % alignment:
                cure = (
                    "nvcc packs no field with a constructor or a base. Give it a plain type, such as an integer."
                    if is_packed
                    else f"An attribute here or on its type lowers its alignment. Remove it, or give {alignment}."
                )
                raise self._error(declared[field.name], field, cure)
        return most

    def _check_attributes(self, struct: CType, field: Field, declaration: Declaration, limit: int) -> None:
        if _OVERLAPS & set(declaration.tokens) and _has_room(field.type):
            raise self._error(declaration, field, "It ignores no_unique_address. Remove that.")
        for asked in map(int, filter(str.isdigit, _alignments_in(declaration.tokens))):
            if asked > limit and (field.offset % asked or struct.size % asked):
                raise self._error(declaration, field, "Under #pragma pack, give its alignment with alignas.")

    def _check_bit_fields(self, struct: CType, definition: Declaration, limit: int) -> None:
        """In a packed struct GCC starts a bit field where the last field ends, and aligns the struct up to `limit`."""
        by_name = {field.name: field for field in struct.fields or ()}
        # In bits, or None where it is not known. A base or a virtual function comes before the first field.
        is_derived = ":" in definition.tokens or any(map(is_virtual, self._program.members[definition]))
        end, follows_bits = None if is_derived else 0, False
        for declaration in self._fields(definition):
            bit_fields = _BIT_FIELD.findall(self._program.own_code(declaration)) if ":" in declaration.tokens else []
            for name, width in bit_fields or [(name, "") for name in declaration.names or [""]]:
                if not name or name not in by_name:
                    is_known = end is not None and re.fullmatch(r"\s*[1-9]\d*\s*", width)
                    end, follows_bits = (end or 0) + int(width) if is_known else None, True
                    continue
                field = by_name[name]
                start, alignment = 8 * field.offset + field.shift, min(field.type.alignment, limit)
                most_padding = 0 if width else 8 * alignment - 1
                if end is not None and (width or follows_bits) and not 0 <= start - end <= most_padding:
                    cure = "A bit field crosses the end of its type there. Declare it with a wider type."
                    raise self._error(declaration, field, cure)
                if width and struct.size % alignment:
                    raise self._error(declaration, field, "Use either #pragma pack or the packed attribute.")
                end, follows_bits = start + (field.bits or 8 * field.type.size), False

    def _error(self, declaration: Declaration, field: Field, cure: str) -> CompileError:
        place = self._program.flat.place(declaration.start)
        message = f"{place}: error: NVRTC would lay out the field {field.name} otherwise than nvcc. {cure}"
        return CompileError(message, message)

    def _definition(self, struct: CType) -> Declaration | None:
        """Find a struct in the source by its name and its last field. Return None unless just one class fits."""
        name = _bare_name(struct.name)
        last = next((field.name for field in reversed(struct.fields or ()) if field.name), "")
        owners = {each.owner for each in self._program.named.get(last, ()) if self._program.roles[each] is Role.FIELD}
        fitting = [owner for owner in owners if owner and (not name or name in owner.names)]
        return fitting[0] if len(fitting) == 1 else None

    def _fields(self, definition: Declaration) -> list[Declaration]:
        return [each for each in self._program.members.get(definition, ()) if self._program.roles[each] is Role.FIELD]

    def _limit(self, definition: Declaration) -> int:
        return next((limit for start, limit in reversed(self._limits) if start < definition.start), _NO_LIMIT)

    def _stays_aligned(self, name: str) -> bool:
        """Return True for a type that GCC leaves aligned in a packed class."""
        short = _bare_name(name)
        for each in self._program.named.get(short, ()):
            is_constructor = each.kind is Declared.FUNCTION and each.owner is not None and each.owner.name == short
            if (is_constructor and "default" not in each.suffix) or (
                each.kind is Declared.CLASS and ":" in each.tokens
            ):
                return True
        return short not in self._program.class_names and bool(_LIBRARY_CLASS.fullmatch(name))


def _limits(program: ScannedProgram) -> list[tuple[int, int]]:
    """Return the offset of each `#pragma pack`, with the largest alignment that it allows from there on."""
    found: list[tuple[int, int]] = []
    limit, pushed = _NO_LIMIT, []
    for pragma in _PRAGMA.finditer(program.flat.text):
        # Anything else is in a comment or a string.
        if program.flat.code[pragma.start()] in (DIRECTIVE, "_"):
            words = re.findall(r"\w+", program.expanded(pragma[1], pragma.start(), pragma.start()))
            if "push" in words:
                pushed.append(limit)
            elif "pop" in words or not words:
                limit = pushed.pop() if words and pushed else _NO_LIMIT
            limit = next((int(word) or _NO_LIMIT for word in words if word.isdigit()), limit)
            found.append((pragma.start(), limit))
    return found


def _bare_name(name: str) -> str:
    """Return a type's name without its namespaces and template arguments."""
    return name.partition("<")[0].rpartition("::")[2]


def _alignments_in(tokens: Iterable[str]) -> list[str]:
    """Return the argument of each `aligned` and `__align__`."""
    return re.findall(r"align(?:ed)?_*\(([^)]*)", "".join(tokens))


def _has_room(ctype: CType) -> bool:
    """Return True for a class that is empty or ends in padding, where `no_unique_address` may put another field."""
    if ctype.fields is None:
        return False
    return max((field.offset + field.type.size for field in ctype.fields), default=0) < ctype.size


def _innermost(ctype: CType) -> CType:
    return _innermost(ctype.element) if ctype.kind is Kind.ARRAY else ctype
