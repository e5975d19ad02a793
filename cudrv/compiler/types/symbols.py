"""C++ names, and the symbols that stand for them."""

import collections
import re
from collections.abc import Iterable

from cudrv.compiler.binaries.binary import Entry

_PRIVATE_NAMESPACE = r"(\d+)(?=_GLOBAL__N|_INTERNAL_)"
_STATIC_PREFIX = r"__nv_static_(\d+)_"
_MOST_NAME_LENGTH = 20_000


def from_symbol(symbol: str) -> str | None:
    """Return the qualified name that a symbol stands for; None for a template instance."""
    symbol = _without_static_prefix(symbol)
    if not symbol.startswith("_Z"):
        return symbol
    nested = symbol.startswith("_ZN")
    position = 3 if nested else 2
    parts: list[str] = []
    while (nested or not parts) and (length := re.compile(r"L?(\d+)").match(symbol, position)):
        position = length.end() + int(length[1])
        parts.append(symbol[length.end() : position])
    if not parts or symbol.startswith("I", position):
        return None
    return "::".join(part for part in parts if not part.startswith(("_GLOBAL__N", "_INTERNAL_")))


def _without_static_prefix(symbol: str) -> str:
    """In relocatable code, a static function's symbol starts with a name for its source."""
    if symbol.startswith("__nv_static_") and (prefix := re.match(_STATIC_PREFIX, symbol)):
        return symbol[prefix.end() + int(prefix[1]) + 1 :]
    return symbol


def stable(symbol: str) -> str:
    """Return `symbol` without the hashes that the compiler makes anew each time for unnamed namespaces and statics."""
    symbol = _without_static_prefix(symbol)
    while "_" in symbol[1:] and (length := re.search(_PRIVATE_NAMESPACE, symbol)):
        # The digits before the length may be the end of another name.
        digits = length[1][-3:] if int(length[1][-3:]) <= len(symbol) - length.end() else length[1][-2:]
        symbol = f"{symbol[: length.end() - len(digits)]}#{symbol[length.end() + int(digits) :]}"
    return symbol


def without_hidden_namespaces(name: str) -> str:
    """Inline and unnamed namespaces are not part of the name that the user wrote."""
    return re.sub(r"\(anonymous namespace\)::|<unnamed>::|_INTERNAL_\w+::|(?<=::)__\d+::|THRUST_\w+::", "", name)


def demangled(symbol: str) -> str:
    """Return what a C++ symbol stands for, and any other text as it is."""
    from cudrv.bindings.demangle import demangle

    return without_hidden_namespaces(demangle(symbol) or symbol) if symbol.startswith("_Z") else symbol


def with_parameters(symbol: str) -> str | None:
    """Return such text as "scale<float>(float*, int)" for a symbol; None if it is not one of C++."""
    symbol = _without_static_prefix(symbol)
    if (text := demangled(symbol)) == symbol:
        return None
    # The address of a function is written with its parameters.
    return re.sub(r"&\((?:[\w ]+ )?([\w:]+(?:<[^()]*>)?)\([^()]*\)\)", r"&\1", text.removeprefix("void "))


def class_of(symbol: str) -> str | None:
    """Return the class template instance that a function is a member of, unless the function is a template too."""
    match = re.match(r"[\w:]+<", text := demangled(symbol))
    end = _end_of_item(text, match.end(), ">") + 1 if match else 0
    return text[:end] if end and re.match(r"::(\w+|operator..)\(", text[end:]) else None


def split_list(text: str) -> list[str]:
    """Split a list of types at the commas that are outside brackets."""
    items, start = [], 0
    while start <= len(text):
        end = _end_of_item(text, start, ",")
        items.append(text[start:end])
        start = end + 1
    return items


def _end_of_item(text: str, start: int, ending: str) -> int:
    depth = 0
    for position in range(start, len(text)):
        if text[position] == ending and not depth:
            return position
        depth += (text[position] in "<(") - (text[position] in ">)")
    return len(text)


def instance_name(symbol: str) -> str:
    """Return the name of any kernel, with its template arguments."""
    return from_symbol(symbol) or split_parameters(with_parameters(symbol) or symbol)[0]


def untyped_entries(symbols: Iterable[str]) -> list[Entry]:
    """Name the kernels of a binary that cudrv did not compile. Overloads are listed by their symbols."""
    named = {symbol: instance_name(symbol) for symbol in symbols}
    counts = collections.Counter(named.values())
    return [
        Entry(name if counts[name] == 1 else symbol, symbol, None, canonical(name)) for symbol, name in named.items()
    ]


def split_parameters(name: str) -> tuple[str, str | None]:
    """Split "k<4>(float*, int)" into "k<4>" and "float*, int"."""
    depth = 0
    for position in reversed(range(len(name))) if name.endswith(")") else ():
        depth += {")": 1, "(": -1}.get(name[position], 0)
        if depth == 0 and position:
            return name[:position].rstrip(), name[position + 1 : -1]
    return name, None


def split_arguments(name: str) -> tuple[str, str | None]:
    """Split "k<float, 4>" into "k" and "float, 4"."""
    template, bracket, rest = name.partition("<")
    return (template.strip(), rest[:-1]) if bracket and rest.endswith(">") else (name, None)


def count_arguments(listed: str) -> int:
    """Count the items in the text between a template's brackets."""
    before = None
    while before != listed:
        before, listed = listed, re.sub(r"'(?:\\.|[^'])'|\([^()]*\)|\{[^{}]*\}|(?<=\w)\s*<[^<>()]*>", "x", listed)
    return listed.count(",") + 1 if listed.strip() else 0


def canonical(name: str) -> str:
    """Return `name` without the spaces that mean nothing, so that "k<int, 2>" and "k<int,2>" are one."""
    if name.isidentifier():
        return name
    return re.sub(r" (?!\w)|(?<!\w) ", "", " ".join(name.split())).removeprefix("::")


def checked_name(name: str, what: str = "kernel") -> str:
    """Return a kernel's or a type's name that goes into generated C++, where it must stay one name."""
    if name.isidentifier():
        return name
    code = re.sub(r"'(?:\\.|[^'\\\n])'", "0", name)
    whole = len(name) <= _MOST_NAME_LENGTH and not re.search(r"""[;#"'\\\0]|//|/\*|%:|\?\?""", code)
    before = None
    while whole and before != code:
        before, code = code, re.sub(r"\([^(){}]*\)|\{[^(){}]*\}", " ", code)
    if not whole or re.search(r"[(){}]", code) or not re.fullmatch(r"(?s)[\w$:\s]+(<.*>\s*(::[\w$:\s]+)?)?", code):
        example = "scale" if what == "kernel" else "Body"
        raise ValueError(
            f'{name[:200]!r} is not the name of a {what}, such as "{example}" or "lib::{example}<float, 4>"'
        )
    return name
