"""Everything that a compilation depends on, apart from the architecture."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from cudrv.compiler.source import clean, define_lines

StrPath = str | os.PathLike[str]


class Recipe(NamedTuple):
    name: str
    source: bytes
    options: tuple[str, ...]
    headers: dict[str, bytes]
    instances: tuple[str, ...]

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
    ) -> "Recipe":
        """Check and normalise the arguments of `cudrv.compile`."""
        options = _strings("options", options)
        for option in options:
            if re.match(r"-arch\b|--gpu-architecture\b", option):
                raise ValueError(f"give the architecture as arch=, not as the option {option!r}")
            # NVRTC would take the two for one long macro.
            if re.match(r"-D\S+\s+-[A-Za-z-]", option):
                raise ValueError(f"options takes one option per item, got {option!r}")
        folders = [Path(folder).absolute() for folder in _strings("include_dirs", include_dirs)]
        return cls(
            name,
            define_lines(defines) + clean(source, name),
            (*options, *(f"-I{folder}" for folder in folders)),
            {header: clean(text, header) for header, text in headers.items()},
            _strings("instances", instances),
        )


def _strings(argument: str, given: Iterable[StrPath]) -> tuple[str, ...]:
    # A lone string is one item, not a sequence of letters.
    items = (given,) if isinstance(given, str | os.PathLike) else tuple(given)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise TypeError(f"{argument} takes strings, got {given!r}")
    return tuple(os.fspath(item) for item in items)
