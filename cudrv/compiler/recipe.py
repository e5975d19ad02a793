"""Everything that a compilation depends on, apart from the architecture and the compiler."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cudrv.compiler.source import clean, define_lines

StrPath = str | os.PathLike[str]
Piece = tuple[str, str, bytes]
"""Something to link: its name, its kind and its bytes."""
SOURCE = "source"
"""The kind of a piece that is compiled. `images.kind_of` gives the others."""

# With a precompiled header, NVRTC misses edits to the headers in it.
_DROPPED = ("-pch", "--pch")


class Recipe(NamedTuple):
    name: str
    source: bytes
    options: tuple[str, ...]
    headers: dict[str, bytes]
    instances: tuple[str, ...]
    pieces: tuple[Piece, ...] = ()

    @classmethod
    def of(
        cls,
        source: str | bytes,
        name: str,
        options: Iterable[str],
        defines: Mapping[str, object],
        include_dirs: Iterable[StrPath],
        headers: Mapping[str, str | bytes],
        instances: Iterable[str],
        link: Iterable[StrPath | bytes] = (),
    ) -> "Recipe":
        """Check and normalise the arguments of `cudrv.compile`."""
        options = _strings("options", options)
        for option in options:
            if option.startswith(("-arch", "--gpu-architecture")):
                raise ValueError(f"give the architecture as arch=, not as the option {option!r}")
            # NVRTC would take the two for one long macro.
            if len(option.split()) > 1 and re.match(r"-D\S+\s+-[A-Za-z-]", option):
                raise ValueError(f"options takes one option per item, got {option!r}")
        folders = [absolute(folder) for folder in _strings("include_dirs", include_dirs)]
        macros = define_lines(defines)
        pieces: tuple[Piece, ...] = ()
        if link:
            from cudrv.compiler.link import read_pieces

            pieces = read_pieces(link, macros)
        return cls(
            _strings("name", name)[0],
            macros + clean(source, name),
            (*(option for option in options if option not in _DROPPED), *(f"-I{folder}" for folder in folders)),
            {os.fsdecode(header): clean(text, header) for header, text in headers.items()},
            _strings("instances", instances),
            pieces,
        )

    def sources(self) -> list[tuple[str, bytes]]:
        """The name and text of each thing to compile."""
        return [(self.name, self.source), *((name, data) for name, kind, data in self.pieces if kind == SOURCE)]


def absolute(path: StrPath) -> str:
    """Unlike `os.path.abspath`, right where ".." follows a symbolic link."""
    path = os.fspath(path)
    if ".." not in path:
        return os.path.abspath(path)
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def _strings(argument: str, given: Iterable[StrPath]) -> tuple[str, ...]:
    # A lone string is one item, not a sequence of letters.
    items = (given,) if isinstance(given, str | os.PathLike) else tuple(given)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise TypeError(f"{argument} takes strings, got {given!r}")
    strings = tuple(os.fspath(item) for item in items)
    if any("\0" in string for string in strings):
        raise ValueError(f"{argument} cannot hold a NUL character, got {given!r}")
    return strings
