"""The result of a compilation, and its plain-data form for the disk cache and for pickles."""

import marshal
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from cudrv.compiler.types import stored
from cudrv.compiler.types.ctype import CType

COMPILERS_CONSTANTS = ("__cudart_", "__unnamed_")
"""How the symbols start of the maths functions' tables, and of the function names that `assert` prints."""
MAP_STORE = "store"
"""In `Binary.texture_reads`, this marks a tensor map that a kernel stores through."""
FATBIN_MAGIC = b"\x50\xed\x55\xba"
# Fixed, because several versions of Python may share one cache.
_MARSHAL_VERSION = 4


class Entry(NamedTuple):
    """One kernel of a binary."""

    name: str
    symbol: str
    parameters: tuple[CType, ...] | None
    """None where the C++ types are not known."""
    alias: str = ""
    """The name in the source, if that was a macro."""
    names: tuple[str, ...] = ()
    """The name of each parameter, or "" for one that has none. Empty where none are known."""


class Variable(NamedTuple):
    """A `__constant__` or `__device__` variable of a binary."""

    name: str
    symbol: str
    constant: bool


class Template(NamedTuple):
    """A kernel template of a binary's source."""

    name: str
    declaration: str
    """The declaration, for error messages."""
    settled_by: int
    """With this many template arguments, nothing is left to deduce."""
    most_arguments: int | None
    names: tuple[str, ...] = ()
    """The names of the kernel's parameters."""

    def takes(self, count: int) -> bool:
        return self.most_arguments is None or count <= self.most_arguments


class Binary(NamedTuple):
    """A compiled image (a cubin, a fatbin or NUL-terminated PTX), with its kernels, templates and variables."""

    image: bytes
    log: str
    entries: tuple[Entry, ...]
    """Overloads have the same name."""
    templates: tuple[Template, ...]
    variables: tuple[Variable, ...]
    """For a template instance that was compiled later, only the variables that it uses and that can change."""
    readers: frozenset[str] = frozenset()
    """The symbols of the kernels that are known to write no variable."""
    texture_reads: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """How its kernels read textures, as `ptx.texture_reads` gives that."""
    reach: Mapping[str, bytes] = MappingProxyType({})
    """How far its kernels reach through their pointers, by symbol, in the form of `reach/stored.py`."""
    debug_ptx: bytes = b""
    """What debug mode adds its checks to: PTX that was loaded, or that was compiled with line information."""
    grid_waiters: frozenset[str] = frozenset()
    """The symbols of the kernels that are known to wait for the previous grid."""

    def may_write_variables(self, symbol: str) -> bool:
        """Return True unless a kernel is known to write none."""
        return symbol not in self.readers and not all(each.constant for each in self.variables)


def to_state(binary: Binary) -> dict[str, Any]:
    """Convert a binary to builtin types. Released pickles hold this form, so `from_state` must go on reading it."""
    table = stored.Table()
    return {
        "image": binary.image,
        "log": binary.log,
        # A name may be the user's own subclass of str, which marshal cannot store.
        "kernels": [
            (str(name), symbol, None if types is None else tuple(map(table.index, types)), *rest)
            for name, symbol, types, *rest in binary.entries
        ],
        "types": table.rows(),
        "templates": [tuple(template) for template in binary.templates],
        "variables": [tuple(variable) for variable in binary.variables],
        "readers": sorted(binary.readers),
        "texture_reads": dict(binary.texture_reads),
        "reach": dict(binary.reach),
        "debug_ptx": binary.debug_ptx,
        "grid_waiters": sorted(binary.grid_waiters),
    }


def from_state(state: dict[str, Any]) -> Binary:
    read: Any = stored.from_rows(state["types"]).__getitem__ if "types" in state else stored.from_format_2
    entries = tuple(
        Entry(name, symbol, None if types is None else tuple(map(read, types)), *rest)
        for name, symbol, types, *rest in state["kernels"]
    )
    variables = tuple(Variable(*fields) for fields in state["variables"])
    templates = [Template(*fields) for fields in state.get("templates", ())]
    # Older pickles list overloads by name alone. They are compiled on demand, like a template's instances.
    templates += [Template(name, name, 1, 0) for name in state.get("overloaded", ())]
    readers, texture_reads = frozenset(state.get("readers", ())), state.get("texture_reads", {})
    binary = Binary(state["image"], state["log"], entries, tuple(templates), variables, readers, texture_reads)
    waiters = frozenset(state.get("grid_waiters", ()))
    return binary._replace(reach=state.get("reach", {}), debug_ptx=state.get("debug_ptx", b""), grid_waiters=waiters)


def to_bytes(binary: Binary) -> bytes:
    """Serialise a binary for the disk cache. Unlike json and pickle, marshal costs a cache hit no import time."""
    return marshal.dumps(to_state(binary), _MARSHAL_VERSION)


def from_bytes(data: bytes) -> Binary:
    """Restore a binary. marshal trusts its input, so `data` must have passed the checks of `disk_cache.read`."""
    return from_state(marshal.loads(data))
