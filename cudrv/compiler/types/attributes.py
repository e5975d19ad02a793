"""Reading the attributes that decide how a class and its fields are laid out."""

from collections.abc import Iterator
from typing import NamedTuple

from cudrv.compiler.scan import heads, lexer
from cudrv.compiler.scan.heads import Declaration, Kind

_ALIGNS = ("__align__", "__builtin_align__", "__CUDA_ALIGN__")
_GNU = ("__attribute__", "__attribute")
_KEYWORDS = ("struct", "class", "union", "enum")


class Attributes(NamedTuple):
    is_packed: bool = False
    overlaps: bool = False
    """Whether it has `no_unique_address`."""
    aligned: tuple[str, ...] = ()
    """The argument of each `aligned` and `__align__`."""
    alignas: tuple[str, ...] = ()


class Declarator(NamedTuple):
    """One field, as it is written."""

    name: str
    attributes: Attributes
    is_bit_field: bool
    is_reference: bool
    declaration: Declaration


def of_class(definition: Declaration) -> Attributes:
    """Return those between the keyword and the body, and those straight after the body."""
    _, head, after = _parts(definition)
    return read(head + after[: _after_attributes(after)])


def after_body(definition: Declaration) -> Attributes:
    """Return only those straight after a class's body."""
    after = _parts(definition)[2]
    return read(after[: _after_attributes(after)])


def after_declarators(definition: Declaration) -> Attributes:
    """Return those of the names that follow a class's body."""
    after = _parts(definition)[2]
    return read(after[_after_attributes(after) :])


def has_name(definition: Declaration) -> bool:
    """Return False for a class with no name of its own, even if a typedef or a variable follows it."""
    return any(map(lexer.is_name, heads.without_attributes(_parts(definition)[1])[1:2]))


def declarators(member: Declaration) -> Iterator[Declarator]:
    """Yield the fields that a member of a class declares."""
    if member.template is not None or not member.specifiers.isdisjoint(("static", "typedef", "friend")):
        return
    if member.kind is Kind.VARIABLE:
        items = lexer.split_list(member.tokens[:-1])
        name = _name(items[0]) if items else ""
        common = items[0][: _last_index(items[0], name)] if name else []
    elif member.suffix and member.kind is not Kind.FUNCTION:
        common, _, after = _parts(member)
        items = lexer.split_list(after[_after_attributes(after) : -1])
    else:
        return
    for item in items:
        declared = heads.without_default(item)
        is_bit_field = len(lexer.split_list(heads.without_attributes(declared), ":")) > 1
        is_reference = not {"&", "&&"}.isdisjoint(declared)
        if (name := _name(item)) or is_bit_field:
            yield Declarator(name, read(common + declared), is_bit_field, is_reference, member)


def read(tokens: list[str]) -> Attributes:
    """Collect all the attributes among `tokens`."""
    names: set[str] = set()
    aligned, alignas = [], []
    for start in range(len(tokens)):
        if not (end := _after_attribute(tokens, start)):
            continue
        if tokens[start] == "alignas":
            alignas.append(_text(tokens[start + 2 : end - 1]))
        elif tokens[start] in _ALIGNS:
            aligned.append(_text(tokens[start + 2 : end - 1]))
        else:
            for item in lexer.split_list(tokens[start + 2 + (tokens[start] != "[") : end - 2]):
                opening = item.index("(") if "(" in item else len(item)
                names.add(name := "".join(item[opening - 1 : opening]).strip("_"))
                aligned += [_text(item[opening + 1 : -1]) or "16"] * (name == "aligned")
    return Attributes("packed" in names, "no_unique_address" in names, tuple(aligned), tuple(alignas))


def _text(tokens: list[str]) -> str:
    """Return tokens as code. The lexer has split each >> in two."""
    return " ".join(tokens).replace("> >", ">>")


def _name(item: list[str]) -> str:
    return heads.declared_name(heads.without_attributes(item))


def _last_index(item: list[str], name: str) -> int:
    return max(at for at, token in enumerate(heads.without_default(item)) if token == name)


def _parts(definition: Declaration) -> tuple[list[str], list[str], list[str]]:
    """Return the tokens before a type's keyword, from there to its body, and after its body."""
    tokens, start = definition.tokens, 0
    while tokens[start : start + 2] == ["template", "<"]:
        start = lexer.after_group(tokens, start + 1)
    keyword = next((at for at in range(start, len(tokens)) if tokens[at] in _KEYWORDS), start)
    closing = next((at for at in range(keyword, len(tokens)) if _closes_body(tokens, keyword, at)), len(tokens))
    return tokens[start:keyword], tokens[keyword:closing], tokens[closing + 1 :]


def _closes_body(tokens: list[str], start: int, index: int) -> bool:
    is_outside_brackets = tokens[start:index].count("(") == tokens[start:index].count(")")
    return tokens[index] == "}" and is_outside_brackets and tokens[index + 1 : index + 2] not in ([">"], [","])


def _after_attribute(tokens: list[str], start: int) -> int:
    """Return the index past the attribute at `start`, or 0 if there is none."""
    if tokens[start : start + 2] == ["[", "["]:
        return lexer.after_group(tokens, start)
    is_call = tokens[start + 1 : start + 2] == ["("] and tokens[start] in (*_GNU, "alignas", *_ALIGNS)
    return lexer.after_group(tokens, start + 1) if is_call else 0


def _after_attributes(tokens: list[str]) -> int:
    index = 0
    while end := _after_attribute(tokens, index):
        index = end
    return index
