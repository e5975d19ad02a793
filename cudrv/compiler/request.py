"""Everything that a compilation depends on, apart from the architecture and the compiler."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cudrv.compiler import options as option_lists
from cudrv.compiler.disk_cache import pack, unpack
from cudrv.compiler.source import encoding
from cudrv.compiler.source.defines import define_lines
from cudrv.compiler.source.link_inputs import SOURCE, LinkInput, read_link_inputs
from cudrv.compiler.source.paths import StrPath, absolute
from cudrv.compiler.types.symbols import checked_name

POINTER_TO = "__cudrv_pointer_to"
"""The kernel template in `signature.cuh` whose parameter shows a type."""


class Wanted(NamedTuple):
    """A template's instance that is asked for after its module was compiled."""

    name: str
    """Such as "scale<float>", or "scale" where the rest is deduced."""
    arguments: tuple[str, ...] | None = None
    """The types of a call's arguments, as `types.deduction` takes them. None if there is nothing to deduce."""

    @property
    def variable(self) -> str:
        """The variable whose type this instance shows, or ""."""
        before, _, rest = self.name.partition(f"{POINTER_TO}<decltype(::")
        return "" if before else rest.removesuffix(") >")


class CompileRequest(NamedTuple):
    """The texts are as they were saved until `source.includes.gather` has normalised them."""

    name: str
    source: bytes
    options: tuple[str, ...]
    headers: dict[str, bytes]
    instances: tuple[str, ...] = ()
    link_inputs: tuple[LinkInput, ...] = ()
    defines: bytes = b""
    """Lines that `gather` puts before each source."""
    wanted: Wanted | None = None
    """If given, the binary describes this kernel alone."""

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
    ) -> "CompileRequest":
        """Check the arguments of `cudrv.compile`, and translate nvcc's options."""
        folders = [f"-I{absolute(folder)}" for folder in strings("include_dirs", include_dirs)]
        return cls(
            strings("name", name)[0],
            encoding.as_bytes(source, name),
            (*option_lists.for_nvrtc(strings("options", options)), *folders),
            {os.fsdecode(header): encoding.as_bytes(text, header) for header, text in headers.items()},
            tuple(map(checked_name, strings("instances", instances))),
            read_link_inputs(link),
            define_lines(defines),
        )

    def sources(self) -> list[tuple[str, bytes]]:
        """Return the name and text of each thing to compile."""
        return [(self.name, self.source), *((name, data) for name, kind, data in self.link_inputs if kind == SOURCE)]

    def pack_files(self) -> bytes:
        """Return as bytes all but the instances, which have no bearing on the files that are read."""
        headers, link_inputs = map(pack, sorted(self.headers.items())), map(pack, self.link_inputs)
        return pack([self.name, self.source, self.defines, pack(self.options), pack(headers), pack(link_inputs)])

    def with_files(self, packed: bytes) -> "CompileRequest":
        """Return this request with what `pack_files` gave in place of its own."""
        _, source, defines, options, headers, link_inputs = unpack(packed)
        return self._replace(
            source=source,
            defines=defines,
            options=tuple(map(_text, unpack(options))),
            headers={_text(name): text for name, text in map(unpack, unpack(headers))},
            link_inputs=tuple(
                (_text(name), _text(kind), data) for name, kind, data in map(unpack, unpack(link_inputs))
            ),
        )


def _text(field: bytes) -> str:
    return field.decode(errors="surrogatepass")


def strings(argument: str, given: Iterable[StrPath]) -> tuple[str, ...]:
    """Check an argument that takes strings or paths."""
    # A lone string is one item, not a sequence of letters.
    items = (given,) if isinstance(given, str | os.PathLike) else tuple(given)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise TypeError(f"{argument} takes strings, got {given!r}")
    found = tuple(os.fspath(item) for item in items)
    if any("\0" in string for string in found):
        raise ValueError(f"{argument} cannot hold a NUL character, got {given!r}")
    return found
