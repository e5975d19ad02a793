"""Finding the classes whose layout is in doubt, and making each report itself in a `-G` compilation."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator

from cudrv.compiler.scan import local_classes
from cudrv.compiler.scan.flat_text import FlatText
from cudrv.compiler.scan.heads import Declaration, Kind
from cudrv.compiler.scan.program import ScannedProgram
from cudrv.compiler.source import gnu_forms
from cudrv.compiler.types import attributes, pack_pragmas
from cudrv.compiler.types.attributes import Attributes, Declarator
from cudrv.compiler.types.pack_pragmas import NO_LIMIT, Pragma
from cudrv.errors import CompileError

Replacement = tuple[int, int, str]

_ATTRIBUTE = re.compile(r"\b(?:_*packed_*|_*aligned_*|__(?:builtin_)?align__|__CUDA_ALIGN__|_*no_unique_address_*)\b")
MAY_DIFFER = re.compile(rf"{_ATTRIBUTE.pattern}|\bpack\s*\(|\bvector_size\b")
_ALIGNED_ALIAS = re.compile(r"\b(?:typedef|using)\b[^;{}]*(?:align__|aligned)[^;{}]*;|align\w*\s*\([^;{}]*\btypedef\b")
# The libraries' only types that may need more than 16 bytes.
_WIDELY_ALIGNED = re.compile(r"\bCUtensorMap|4_32a\b|\baligned_(?:storage|union)")


def has_attributes(program: ScannedProgram) -> bool:
    """Return False, quickly, for most programs that say nothing about packing."""
    text = program.flat.text
    is_mentioned = any(word in text for word in ("pack", "align", "ALIGN", "no_unique_address"))
    return is_mentioned and bool(_ATTRIBUTE.search(text) or pack_pragmas.PRAGMA.search(text))


@dataclasses.dataclass(eq=False)
class Class:
    """A class or a class template, as it is written."""

    declaration: Declaration
    flat: FlatText
    limit: int
    """The largest alignment that `#pragma pack` allows its fields."""
    attributes: Attributes
    fields: list[Declarator]
    anonymous: "list[Class]"
    """Its anonymous structs and unions. They can have no member function, so it reports for them."""
    is_in_packed_template: bool
    """Whether it is a packed template, or a class with no name inside one."""
    changes_limit: bool
    """Whether a `#pragma pack` inside its braces does."""

    def parts(self) -> "list[Class]":
        return [self, *(part for each in self.anonymous for part in each.parts())]

    def all_attributes(self) -> list[Attributes]:
        parts = self.parts()
        return [*(part.attributes for part in parts), *(each.attributes for part in parts for each in part.fields)]

    def questions(self) -> list[str]:
        """Return the constant expressions whose values decide its layout."""
        found = [value_of(text) for each in self.all_attributes() for text in each.aligned + each.alignas]
        for part in self.parts():
            names = [field.name for field in part.fields if not field.is_bit_field and not field.is_reference]
            found += [*map(alignment_of, names), *map(is_plain, names if part.attributes.is_packed else ())]
        return list(dict.fromkeys(found))

    def error(self, declaration: Declaration, text: str) -> CompileError:
        message = f"{self.flat.place(declaration.start)}: error: {text}"
        return CompileError(message, message)


class Classes:
    """The classes that device code needs, with those inside its functions."""

    def __init__(self, program: ScannedProgram, needed: Collection[Declaration], asked: str) -> None:
        """`asked` has the template arguments that come from outside the source."""
        self._program, in_order = program, sorted(needed, key=lambda each: each.start)
        self._bodies = list(local_classes.bodies(program, in_order))
        pragmas = pack_pragmas.find(program, program.flat)
        self.all = list(_classes(program.flat, in_order, pragmas))
        for body in self._bodies:
            _refuse_hidden_attributes(program, body)
            earlier = [each._replace(start=-1) for each in pragmas if each.start < body.start]
            self.all += _classes(body.flat, body.declarations, earlier + pack_pragmas.find(program, body.flat))
        texts = [program.with_macros(program.own_code(each), each.start, each.end) for each in in_order]
        self.code = ";".join([asked, *texts, *(body.flat.code for body in self._bodies), ""])
        pack_pragmas.refuse_packed_libraries(program, self.code)

        written = [each for found in self.all for each in found.all_attributes()]
        alignments = [text for each in written for text in each.aligned + each.alignas]
        most = max([16, *(int(text) if text.isdigit() else NO_LIMIT for text in alignments)])
        most = NO_LIMIT if _WIDELY_ALIGNED.search(self.code) else most
        has_alias = bool(_ALIGNED_ALIAS.search(self.code)) or any(map(_has_aligned_names, self.all))
        self.doubtful = [each for each in self.all if has_alias or _is_doubtful(each, most)]
        self.described = {*self.doubtful, *(each for each in self.all if any(map(any, each.all_attributes())))}
        """Those whose fields are placed again. One that is not in doubt may still raise the alignment of another."""

    def reports(self, of_all: bool) -> list[Replacement]:
        """Return the edits that make the classes with attributes report themselves, or with `of_all` every class."""
        added: dict[FlatText, list[tuple[int, str]]] = {}
        for number, each in enumerate(self.all):
            if _is_anonymous(each.declaration):
                if each in self.doubtful and any(map(any, each.all_attributes())):
                    raise each.error(each.declaration, "the layout of an anonymous union cannot be checked. Name it.")
            elif of_all or each in self.described:
                questions = each.questions() if each in self.described else []
                closing = each.flat.blocks[each.declaration.body or 0][1]
                added.setdefault(each.flat, []).append(
                    (closing, _report(number, questions, each.flat is not self._program.flat))
                )
        found = [(at, at, text) for at, text in added.get(self._program.flat, ())]
        for body in (body for body in self._bodies if body.flat in added):
            text = body.flat.text
            for at, report in sorted(added[body.flat], reverse=True):
                text = text[:at] + report + text[at:]
            found.append((body.start, body.end, text))
        return found

    def unchecked(self, log: str) -> CompileError:
        """Return the error for a compilation with reports that has failed."""
        first = self.doubtful[0]
        problem = "NVRTC may lay out this class otherwise than nvcc, and the compilation with -G that checks it fails"
        return first.error(first.declaration, f"{problem}. Use alignas, and no packing.\n{log}")


def value_of(argument: str) -> str:
    return f"alignas({argument})"


def alignment_of(field: str) -> str:
    return f"alignof(decltype({field}))"


def is_plain(field: str) -> str:
    return f"__cudrv_is_plain<decltype({field})>::__value"


def _refuse_hidden_attributes(program: ScannedProgram, body: local_classes.Body) -> None:
    """Attributes are moved to where NVRTC obeys them, but in a function only if they are written out."""
    found = gnu_forms.ignored_attributes(body.flat.code)
    if len(found) > len(gnu_forms.ignored_attributes(program.flat.code[body.start : body.end])):
        message = (
            f"{body.flat.place(found[0])}: error: NVRTC would ignore an attribute that a macro gives a class in this "
            "function. Put it straight after the word struct, as __attribute__((...)) or __align__(...)."
        )
        raise CompileError(message, message)


def _report(number: int, questions: list[str], is_local: bool) -> str:
    """Return the members to add. The argument of `alignas` may be a type or a pack, so a class is given it."""
    members, values = "", [str(number)]
    for at, question in enumerate(questions):
        if question.startswith("alignas"):
            members += f"struct {question} __cudrv_aligned_{at} {{}}; "
        values.append(f"alignof(__cudrv_aligned_{at})" if question.startswith("alignas") else question)
    result = f"typename __cudrv_report<decltype(this), {', '.join(values)}>::__type"
    if is_local:
        # There a declaration would be acted on before the class is complete. A body is compiled even if not called.
        return f" {members}__device__ void __cudrv_reporter() {{ {result} __cudrv_unused; }} "
    return f" {members}__device__ auto __cudrv_reporter() -> {result} {{ return {{}}; }} "


def _is_doubtful(whole: Class, most: int) -> bool:
    """`most` is the largest alignment in the program. NVRTC itself refuses an `alignas` that lowers one."""
    written = whole.all_attributes()
    may_lower = any(not text.isdigit() or int(text) < most for each in written for text in each.aligned)
    aligns_bits = any(each.is_bit_field and any(each.attributes) for part in whole.parts() for each in part.fields)
    is_limited = any(part.limit != NO_LIMIT or part.changes_limit for part in whole.parts())
    is_packed = whole.is_in_packed_template or any(each.is_packed or each.overlaps for each in written)
    return may_lower or aligns_bits or is_limited or is_packed


def _has_aligned_names(found: Class) -> bool:
    return bool(attributes.after_declarators(found.declaration).aligned)


def _is_template(scope: Declaration | None) -> bool:
    return scope is not None and (bool(scope.template) or _is_template(scope.owner))


def _is_anonymous(definition: Declaration) -> bool:
    return not definition.names


def _classes(flat: FlatText, declarations: Iterable[Declaration], pragmas: list[Pragma]) -> Iterator[Class]:
    """Yield each class but the anonymous members of others. `declarations` are in the order of the text."""
    found: dict[Declaration | None, Class] = {}
    for each in declarations:
        if owner := found.get(each.owner):
            owner.fields += attributes.declarators(each)
        if each.kind is Kind.CLASS and each.body is not None:
            pack_pragmas.refuse_macros(pragmas, closing := flat.blocks[each.body][1])
            limit = pack_pragmas.limit_at(pragmas, closing)
            changes_limit = limit != pack_pragmas.limit_at(pragmas, each.body)
            own = attributes.of_class(each)
            inherited = owner is not None and owner.is_in_packed_template
            in_template = own.is_packed and _is_template(each) if attributes.has_name(each) else inherited
            found[each] = Class(each, flat, limit, own, [], [], in_template, changes_limit)
            if owner and _is_anonymous(each):
                owner.anonymous.append(found[each])
            else:
                yield found[each]
