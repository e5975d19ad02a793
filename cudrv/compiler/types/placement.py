"""Where nvcc's device compiler puts a field. Its rules are GCC's, with exceptions that were found by experiment."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cudrv.compiler.types import attributes, classes
from cudrv.compiler.types.attributes import Attributes, Declarator
from cudrv.compiler.types.classes import Class
from cudrv.compiler.types.dwarf import Member, Record
from cudrv.compiler.types.pack_pragmas import NO_LIMIT


class Rules(NamedTuple):
    """The rules for one class, or one instance of a template."""

    written: Class
    answers: Mapping[str, int]
    """The values of its `questions`."""

    def members(self, record: Record) -> Iterator[tuple[Member, Declarator | None]]:
        """Pair each member with its declarator. Bit fields are matched by their order, as they may have no name."""
        bit_fields = (each for each in self.written.fields if each.is_bit_field)
        by_name = {each.name: each for each in self.written.fields if each.name}
        for member in record.members:
            field = by_name.get(member.name)
            if member.bits is None and not (field.is_bit_field if field else is_filler(member)):
                yield member, field
            else:
                # One that is as wide as its type is listed as an ordinary field.
                yield (
                    member._replace(bits=8 * member.size if member.bits is None else member.bits),
                    next(bit_fields, None),
                )

    def asked(self, given: Attributes) -> int:
        """Return the alignment that attributes ask for, or 0."""
        return max((self.answers[classes.value_of(text)] for text in given.aligned + given.alignas), default=0)

    def alignment(self, member: Member, own: Attributes, natural: int, has_packed_type: bool) -> int:
        """Return the alignment of a member whose type's alignment is at least `natural`."""
        written, limit = self.written, self.written.limit
        natural = max(natural, self.answers.get(classes.alignment_of(member.name), 1))
        is_plain = has_packed_type or self.answers.get(classes.is_plain(member.name), True)
        is_packed = own.is_packed or (written.attributes.is_packed and is_plain)
        if asked := self.asked(own):
            return asked if is_packed else max(asked, natural)
        if member.bits and written.is_in_packed_template:
            return 1
        if member.bits and limit != NO_LIMIT:
            return min(natural, limit)
        if written.attributes.is_packed and attributes.after_body(written.declaration).is_packed:
            # That cancels the pragma.
            limit = NO_LIMIT
        return 1 if is_packed else min(natural, limit)

    def start(self, member: Member, own: Attributes, alignment: int, end: int) -> int:
        """Return the bit at which a field starts, after one that ends at `end`."""
        written, aligned = self.written, rounded(end, 8 * alignment)
        if member.bits is None or self.asked(own):
            return aligned
        is_packed, is_limited = own.is_packed or written.attributes.is_packed, written.limit != NO_LIMIT
        if not member.bits:
            return end if is_packed and not is_limited and not written.is_in_packed_template else aligned
        crosses = end % (8 * member.size) + member.bits > 8 * member.size
        return aligned if crosses and not (is_packed or is_limited or written.is_in_packed_template) else end

    def aligns_class(self, member: Member, own: Attributes) -> bool:
        """Return True if a member's alignment counts towards that of its class."""
        return not is_filler(member) or bool(self.asked(own) or (member.bits and self.written.limit != NO_LIMIT))


def possible_ends(base: Record | None) -> set[int]:
    """Return where a base may end, in bits: after its padding, or after its data."""
    if base is None or not base.members:
        return {0, 8 * base.size if base else 0}
    ends = {8 * base.size}
    for each in base.members:
        inner = possible_ends(each.record) if each.is_base else {8 * each.size if each.bits is None else each.bits}
        ends |= {rounded((each.start or 0) + end, 8) for end in inner if each.is_base or each is base.members[-1]}
    return ends


def is_filler(member: Member) -> bool:
    """Return True for a bit field with no name."""
    return not member.name and member.record is None


def rounded(value: int, step: int) -> int:
    return -(-value // step) * step
