"""What a compilation gives, and its form in the disk cache."""

from typing import NamedTuple

from cudrv.compiler.cache import pack, unpack
from cudrv.compiler.signature import Kind, Parameter, Passing

FATBIN_MAGIC = b"\x50\xed\x55\xba"


class Entry(NamedTuple):
    """One kernel of a binary."""

    name: str
    symbol: str
    parameters: tuple[Parameter, ...] | None
    """None where the C++ types are not known."""
    alias: str = ""
    """The name in the source, if that was a macro."""


class Variable(NamedTuple):
    """A `__constant__` or `__device__` variable of a binary."""

    name: str
    symbol: str
    constant: bool


class Binary(NamedTuple):
    """A cubin, a fatbin or NUL-terminated PTX."""

    image: bytes
    log: str
    entries: tuple[Entry, ...]
    overloaded: frozenset[str]
    """Names that several kernels share, so that none of them has an entry."""
    variables: tuple[Variable, ...]


def to_bytes(binary: Binary) -> bytes:
    entries = [
        pack([entry.name, entry.symbol, entry.alias, _parameter_lines(entry.parameters)]) for entry in binary.entries
    ]
    variables = [pack([name, symbol, "const" * constant]) for name, symbol, constant in binary.variables]
    return pack([binary.image, binary.log, pack(entries), pack(sorted(binary.overloaded)), pack(variables)])


def from_bytes(data: bytes) -> Binary:
    image, log, entries, overloaded, variables = unpack(data)
    return Binary(
        image,
        log.decode(),
        tuple(
            Entry(name, symbol, _parameters(lines), alias)
            for name, symbol, alias, lines in map(_texts, unpack(entries))
        ),
        frozenset(_texts(overloaded)),
        tuple(Variable(name, symbol, bool(space)) for name, symbol, space in map(_texts, unpack(variables))),
    )


def _texts(data: bytes) -> list[str]:
    return [field.decode() for field in unpack(data)]


def _parameter_lines(parameters: tuple[Parameter, ...] | None) -> str:
    if parameters is None:
        return "?"
    return "\n".join(f"{p.passing:d} {p.const:d} {p.kind:d} {p.size} {p.alignment} {p.name}" for p in parameters)


def _parameters(lines: str) -> tuple[Parameter, ...] | None:
    if lines == "?":
        return None
    rows = (line.split(" ", 5) for line in lines.split("\n") if line)
    return tuple(
        Parameter(Passing(int(passing)), const == "1", Kind(int(kind)), int(size), int(alignment), name)
        for passing, const, kind, size, alignment, name in rows
    )
