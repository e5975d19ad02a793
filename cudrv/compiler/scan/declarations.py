"""Splitting a preprocessed program into its declarations."""

import re
from collections.abc import Iterator

from cudrv.compiler.scan import heads
from cudrv.compiler.scan.flat_text import Block, FlatText
from cudrv.compiler.scan.heads import Declaration

_END = re.compile(r"[;{]")
_NEXT = re.compile(r"\S")
# These end with no semicolon.
_STANDS_ALONE = re.compile(r'(?:public|private|protected)\s*:(?!:)|_Pragma\s*\(\s*"\s*"\s*\)')
_NAMESPACE = re.compile(r"(\binline\s+)?\bnamespace\b\s*(?:\[\[.*?\]\])?([\w$:\s]*?)\s*(?:__attribute__.*)?$", re.S)
_GOES_ON = re.compile(r"\s*(?:[-+*/,;)({.=?>]|\[(?!\[))")
_REQUIRES = re.compile(r"(?:\brequires|&&|\|\|)\s*requires\s*(?:\([^{}]*\)\s*)?$")
_ENUM = re.compile(r"\benum\b[^()]*$")


def declarations(flat: FlatText) -> list[Declaration]:
    """Return all that are in a namespace or a class, in order. A class comes before its members."""
    return list(_within(flat, 0, len(flat.code), (), None))


def one_at(flat: FlatText, start: int) -> list[Declaration]:
    """Return the declaration that begins at `start`, and its members."""
    return list(_within(flat, start, _extent(flat, start, len(flat.code))[0], (), None))


def _within(
    flat: FlatText, position: int, limit: int, scopes: tuple[str, ...], owner: Declaration | None
) -> Iterator[Declaration]:
    code = flat.code
    while first := _NEXT.search(code, position, limit):
        start = first.start()
        if alone := _STANDS_ALONE.match(code, start, limit):
            position = alone.end()
            continue
        end, blocks = _extent(flat, start, limit)
        position = end
        if blocks and flat.blocks[blocks[-1]][0] is Block.SCOPE:
            named = _NAMESPACE.search(code, start, blocks[-1])
            opened = f"{'inline ' * bool(named[1])}namespace {''.join(named[2].split())}" if named else None
            yield from _within(flat, blocks[-1] + 1, end - 1, (*scopes, opened) if opened else scopes, owner)
        elif end > start + 1 or code[start] != ";":
            found = heads.read(flat, start, end, blocks, scopes, owner)
            yield found
            for opening in blocks:
                if flat.blocks[opening][0] is Block.CLASS:
                    yield from _within(flat, opening + 1, flat.blocks[opening][1], scopes, found)


def _extent(flat: FlatText, position: int, limit: int) -> tuple[int, list[int]]:
    """Return the end of the declaration that starts at `position`, and where each of its blocks opens."""
    code, start = flat.code, position
    blocks: list[int] = []
    while match := _END.search(code, position, limit):
        if match[0] == ";":
            return match.end(), blocks
        blocks.append(match.start())
        kind, closing = flat.blocks[match.start()]
        position = closing + 1
        if kind is Block.SCOPE:
            return position, blocks
        if _REQUIRES.search(code, start, match.start()) or code.count("(", start, position) > code.count(
            ")", start, position
        ):
            continue
        # A function ends with its body. After an enum come the names of its variables.
        if (
            kind is Block.BODY
            and not _GOES_ON.match(code, position, limit)
            and not _ENUM.search(code, start, blocks[0])
        ):
            return position, blocks
    return limit, blocks
