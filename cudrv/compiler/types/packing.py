"""Refusing a class that NVRTC lays out otherwise than nvcc, by placing its fields again by nvcc's rules.

- NVRTC obeys an attribute that lowers an alignment, but only in the sizes and offsets that it reports, not in code.
- It packs a field whose class is no aggregate, or has no standard layout.
- Under `#pragma pack`, it moves a bit field that would cross the end of its type, and caps a field's `aligned`.
- Under `#pragma pack`, it does not align a class for a bit field that has no name, or is `packed` too.
- It ignores the attribute `no_unique_address`.
"""

import re

from cudrv.compiler.types.attributes import Attributes, Declarator
from cudrv.compiler.types.classes import Class, Classes
from cudrv.compiler.types.dwarf import Layouts, Member, Record
from cudrv.compiler.types.pack_pragmas import NO_LIMIT
from cudrv.compiler.types.placement import Rules, is_filler, possible_ends, rounded
from cudrv.errors import CompileError

# A library's class does not report itself, so any that could hold one of the user's counts too.
_ASKS_ALIGNMENT = re.compile(
    r"\b_*align(?:of|ment_of)|\balignas\s*\(\s*[^\d\s]"
    r"|\b(?:std|cuda|cub|thrust)\s*::[\w:\s]*<|\b(?:pair|tuple|optional|variant|expected|KeyValuePair)\s*<"
)


def check(found: Classes, layouts: Layouts) -> bool:
    """Raise if a class that has reported itself differs.

    Return True if one differs only in its alignment. That does no harm unless it moves a field of another class.
    """
    checker, records = _Checker({name for each in found.all for name in each.declaration.names}), []
    for record, (alignment, number, *values) in layouts.reported():
        records.append(record)
        if (written := found.all[number]) in found.described:
            checker.describe(record, Rules(written, dict(zip(written.questions(), values, strict=True))), alignment)
    for record in records:
        checker.alignment(record)
    for record in layouts.records() if checker.understated else ():
        checker.alignment(record)
    if checker.understated and _ASKS_ALIGNMENT.search(found.code):
        raise next(iter(checker.understated.values()))
    return bool(checker.understated)


class _Checker:
    def __init__(self, own_names: set[str]) -> None:
        self._own_names = own_names
        self.understated: dict[Record, CompileError] = {}
        """The classes to which NVRTC gives too small an alignment, each with the error for when that matters."""
        self._described: dict[Record, tuple[Rules, int | None]] = {}
        self._alignments: dict[Record, int] = {}

    def describe(self, record: Record, rules: Rules, alignment: int | None) -> None:
        """Note how a class is written. `alignment` is NVRTC's, which is not known for an anonymous one."""
        self._described[record] = rules, alignment
        anonymous = [each.record for each in record.members if each.record and not each.name and not each.is_base]
        for inner, part in zip(anonymous, rules.written.anonymous, strict=False):
            self.describe(inner, rules._replace(written=part), None)

    def alignment(self, record: Record) -> int:
        """Check a class, and return its alignment under nvcc. For one with no attributes that is a lower bound."""
        if record not in self._alignments:
            described = self._described.get(record)
            self._alignments[record] = self._place(record, *described) if described else self._check_plain(record)
        return self._alignments[record]

    def _natural(self, member: Member) -> int:
        if member.record is None:
            return member.alignment
        # A class of the user's may have the name of one of CUDA's vectors.
        is_own = member.record.name.rpartition("::")[2] in self._own_names
        return max(1 if is_own else member.alignment, self.alignment(member.record))

    def _check_plain(self, record: Record) -> int:
        for member in record.members:
            alignment = self._natural(member)
            if member.record and (error := self.understated.get(member.record)):
                if (member.start or 0) // 8 % alignment or record.size % alignment:
                    raise error
                self.understated[record] = error
        return max((self._natural(each) for each in record.members if not is_filler(each)), default=1)

    def _place(self, record: Record, rules: Rules, reported: int | None) -> int:
        written = rules.written
        most = asked = rules.asked(written.attributes) or 1
        # Where the fields so far end, in bits. What follows a base may be inside its padding, so there may be several.
        ends = {0}
        widest = last = None
        for member, field in rules.members(record):
            own = field.attributes if field else Attributes()
            alignment = rules.alignment(member, own, self._natural(member), self._is_packed(member.record))
            if member.is_base or member.start is None:
                starts = {rounded(member.start or 0, 8 * alignment)}
                ends |= {(member.start or 0) + end for end in possible_ends(member.record)}
            else:
                starts = {rules.start(member, own, alignment, end) for end in ({0} if record.is_union else ends)}
                length = 8 * member.size if member.bits is None else member.bits
                after = {start + length for start in starts & {member.start} or starts}
                ends = {max(ends | after)} if record.is_union else after
            is_moved = member.start not in (None, *starts) and not is_filler(member)
            if is_moved or (own.overlaps and _has_room(member)):
                raise _error(written, member, field, last[0] if last else None)
            if alignment > most and rules.aligns_class(member, own):
                most, widest = alignment, (member, field)
            last = member, field
        if last is None:
            return most
        # Only a packed class can lower its alignment.
        most = asked if written.attributes.is_packed and rules.asked(written.attributes) else most
        # Virtual bases come last, at offsets that are not known.
        ends = {8 * record.size} if any(each.start is None for each in record.members) else ends
        error = _error(written, *(widest if widest and (record.size % most or (reported or 1) < most) else last))
        if record.size not in {rounded(max(end, 1), 8 * most) // 8 for end in ends} or (reported or 1) > most:
            raise error
        if (reported or 1) < most and (reported or any(written.attributes)):
            self.understated[record] = error
        return most

    def _is_packed(self, record: Record | None) -> bool:
        return record in self._described and self._described[record][0].written.attributes.is_packed


def _has_room(member: Member) -> bool:
    """Return True for a class that is empty or ends in padding, where `no_unique_address` may put another field."""
    return member.record is not None and min(possible_ends(member.record)) < 8 * member.record.size


def _error(written: Class, member: Member, field: Declarator | None, before: Member | None = None) -> CompileError:
    own = field.attributes if field else Attributes()
    is_packed, is_limited = written.attributes.is_packed, written.limit != NO_LIMIT
    if own.overlaps:
        cure = "It ignores no_unique_address. Remove that."
    elif written.changes_limit:
        cure = "Put the #pragma pack before the class, and not inside its braces."
    elif is_limited and (own.aligned or own.alignas):
        cure = "Under #pragma pack, give its alignment with alignas, and give at least its type's."
    elif is_packed and is_limited and member.bits:
        cure = "Use either #pragma pack or the packed attribute."
    elif is_packed and member.record and member.name:
        cure = "nvcc packs no field with a constructor, or with fields in a base too. Give it a plain type."
    elif is_limited and is_filler(member) and member.bits:
        cure = "Under #pragma pack, nvcc aligns a class for a bit field with no name too. Give it a name."
    elif written.is_in_packed_template and not is_packed:
        cure = "nvcc packs the bit fields of a class with no name in a packed template. Mark this class packed too."
    elif is_limited and (member.bits or (before and before.bits)):
        cure = "A bit field crosses the end of its type there. Declare it with a wider type."
    else:
        cure = "An attribute here or on its type lowers its alignment. Remove that attribute."
    what = "a base" if member.is_base else f"the field {member.name}" if member.name else "a field with no name"
    declaration = field.declaration if field else written.declaration
    return written.error(declaration, f"NVRTC would lay out {what} otherwise than nvcc. {cure}")
