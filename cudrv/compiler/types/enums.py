"""The underlying types of a source's enums, which NVRTC leaves out of its debug information."""

import collections
import contextlib
import re

from cudrv.compiler.types.ctype import Kind
from cudrv.compiler.types.declared import parse_signature

_ENUM = re.compile(r"\benum\s+(class\s+|struct\s+)?(\w+)\s*(?::([^{;]*))?\{([^}]*)\}")


def kinds_of(code: str) -> dict[str, Kind]:
    """Return the kind of integer that each enum is, by its unqualified name, where the text leaves no doubt."""
    found = collections.defaultdict(set)
    for scoped, name, base, enumerators in _ENUM.findall(code):
        kind = Kind.SIGNED if not base and (scoped or re.search(r"=\s*-", enumerators)) else Kind.ENUM
        with contextlib.suppress(ValueError):
            (kind,) = [each.kind for each in parse_signature(base)]
        found[name].add(kind)
    return {name: kinds.pop() for name, kinds in found.items() if len(kinds) == 1}
