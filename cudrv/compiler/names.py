"""C++ names, and the symbols that stand for them."""

import re


def from_symbol(symbol: str) -> str | None:
    """The qualified name that a symbol stands for; None for a template instance."""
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


def canonical(name: str) -> str:
    """`name` without the spaces that mean nothing, so that "k<int, 2>" and "k<int,2>" are one."""
    if name.isidentifier():
        return name
    return re.sub(r" (?!\w)|(?<!\w) ", "", " ".join(name.split())).removeprefix("::")
