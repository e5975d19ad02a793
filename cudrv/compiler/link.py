"""Joining several pieces into one image."""

import os
from collections.abc import Iterable, Sequence

from cudrv._api import nvjitlink
from cudrv.compiler import images, options, source, toolchain
from cudrv.compiler.recipe import SOURCE, Piece, Recipe, StrPath, absolute
from cudrv.errors import CompileError

# With link-time optimisation it is the linker that makes the code, so it needs these too.
_CODE_OPTIONS = ("maxrregcount", "ftz", "prec-div", "prec-sqrt", "fmad")
_FAST_MATH = {"ftz": "1", "prec-div": "0", "prec-sqrt": "0", "fma": "1"}


def read_pieces(given: Iterable[StrPath | bytes], macros: bytes) -> tuple[Piece, ...]:
    """The items of `link=`. A string is a path, unless it has a line break, a brace or a semicolon."""
    pieces = []
    for number, item in enumerate((given,) if isinstance(given, str | bytes | os.PathLike) else given, 1):
        name = f"link{number}.cu"
        if isinstance(item, bytes | bytearray | memoryview):
            data = bytes(item)
        elif isinstance(item, str) and any(mark in item for mark in "\n{;"):
            data = item.encode(errors="surrogateescape")
        elif isinstance(item, str | os.PathLike):
            name = absolute(item)
            data = read_file(name)
        else:
            raise TypeError(f"link takes paths, source text and bytes, got {type(item).__name__}")
        if kind := images.kind_of(data):
            name = f"link{number}.{kind}" if name == f"link{number}.cu" else name
            pieces.append((name, kind, images.checked(data, kind, name)))
        else:
            pieces.append((name, SOURCE, macros + source.clean(data, name)))
    return tuple(pieces)


def read_file(path: str) -> bytes:
    """Only a compiled image may be larger than a source."""
    with open(path, "rb") as file:
        start = file.read(source.MOST_BYTES + 1)
        return start + file.read() if images.kind_of(start) else start


def linker_identity() -> str:
    return toolchain.stamp(os.path.realpath(nvjitlink.path()))


def optimises(recipe: Recipe) -> bool:
    """Whether sources go to the linker as LTO-IR, so that it can inline across them. Debug code cannot."""
    return not options.has(recipe.options, *options.DEBUG)


def join(recipe: Recipe, arch: str, compiled: Sequence[Piece]) -> tuple[bytes, str]:
    """The image and the linker's warnings, from the recipe's `compiled` sources and its other pieces."""
    nvjitlink.check_version("what")
    pieces = [*compiled, *(piece for piece in recipe.pieces if piece[1] != SOURCE)]
    flags = [f"-arch={arch.replace('compute_', 'sm_')}", "-no-cache", *_linker_options(recipe.options)]
    if any(kind == images.LTO_IR for _, kind, _ in pieces):
        flags.append("-lto")
    if not arch.startswith("compute_"):
        return nvjitlink.link(recipe.name, pieces, flags)
    if others := [name for name, kind, _ in pieces if kind != images.LTO_IR]:
        raise CompileError(
            f"{recipe.name} cannot be linked for {arch}: only LTO-IR, and sources without -G, can be linked into PTX, "
            f"and {others[0]} is neither. Give an sm_ architecture."
        )
    # PTX may refer to what nobody defines; only machine code shows that.
    nvjitlink.link(recipe.name, pieces, flags)
    image, log = nvjitlink.link(recipe.name, pieces, [*flags, "-ptx"])
    return image.rstrip(b"\0") + b"\0", log


def _linker_options(given: Sequence[str]) -> list[str]:
    values = dict(_FAST_MATH) if options.has(given, "use_fast_math") else {}
    for name, value in map(options.split, given):
        if name in _CODE_OPTIONS and value:
            values[name.replace("fmad", "fma")] = {"true": "1", "false": "0"}.get(value, value)
        elif name in ("Xptxas", "ptxas-options") and value:
            values[f"Xptxas={value.partition('=')[0]}"] = value.partition("=")[2]
    flags = [f"-{name}={value}" if value else f"-{name}" for name, value in values.items()]
    flags += ["-lineinfo"] * options.has(given, *options.LINE_INFO)
    return flags + ["-g"] * options.has(given, *options.DEBUG)
