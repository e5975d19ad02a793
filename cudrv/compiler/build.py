"""Compiling a recipe, with the signature of each kernel in it."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

from cudrv._api import libraries, nvrtc
from cudrv.compiler import names, signature
from cudrv.compiler.recipe import Recipe
from cudrv.compiler.shipped import shipped_source
from cudrv.errors import CompileError

_HELPER = "__cudrv_signature.cuh"


class Entry(NamedTuple):
    """One kernel of a binary."""

    name: str
    symbol: str
    parameters: tuple[signature.Parameter, ...]


class Variable(NamedTuple):
    """A `__constant__` or `__device__` variable of a binary."""

    name: str
    symbol: str
    constant: bool


class Binary(NamedTuple):
    """A cubin, or NUL-terminated PTX."""

    image: bytes
    log: str
    entries: tuple[Entry, ...]
    overloaded: frozenset[str]
    """Names that several kernels share, so that none of them has an entry."""
    variables: tuple[Variable, ...]


def build(recipe: Recipe, arch: str) -> Binary:
    """Compile once where the kernels' names can be read off the source, and again where they cannot."""
    guessed = names.guess(recipe.source)
    asked = guessed
    try:
        output = _compile(recipe, arch, asked)
    except CompileError as error:
        # That is where NVRTC logs bad name expressions. The source's own errors come again, without that noise.
        if not guessed or "__nv_name_map" not in error.log:
            raise
        asked = []
        output = _compile(recipe, arch, asked)

    described = {output.lowered[f"&{name}"] for name in (*asked, *recipe.instances)}
    symbols = [symbol for symbol in names.entries(output.ptx) if symbol not in described]
    missed = collections.Counter(name for symbol in symbols if (name := _name_of(symbol, guessed)))
    overloaded = frozenset(name for name, count in missed.items() if count > 1)
    if more := [name for name in missed if name not in overloaded]:
        asked = [*asked, *more]
        output = _compile(recipe, arch, asked)

    entries = tuple(
        Entry(name, output.lowered[f"&{name}"], signature.parse(output.lowered[signature.expression(name)]))
        for name in dict.fromkeys((*asked, *recipe.instances))
    )
    if arch.startswith("sm_") and not output.cubin:
        raise CompileError(f"{recipe.name} gave no machine code with the options {recipe.options}", output.log)
    variables = tuple(
        Variable(names.from_symbol(symbol) or symbol, symbol, constant)
        for symbol, constant in names.variables(output.ptx).items()
    )
    return Binary(output.cubin or output.ptx, output.log, entries, overloaded, variables)


def _name_of(symbol: str, guessed: Sequence[str]) -> str | None:
    name = names.from_symbol(symbol)
    if name == symbol and symbol not in guessed:
        # The symbol of an extern "C" kernel leaves out its namespace.
        return next((guess for guess in guessed if guess.endswith(f"::{symbol}")), symbol)
    return name


def build_lto_ir(recipe: Recipe, arch: str) -> bytes:
    """Compile device functions for a linker to inline."""
    options = ["--dlink-time-opt", "--relocatable-device-code=true", *_options(recipe, arch)]
    return nvrtc.compile(recipe.source, recipe.name, options, recipe.headers, ()).lto_ir


def _options(recipe: Recipe, arch: str) -> list[str]:
    return [
        f"--gpu-architecture={arch}",
        # NVRTC's own cache starts the driver, which would leave a later fork unable to use CUDA.
        "--no-cache",
        *recipe.options,
        *(f"-I{folder}" for folder in libraries.header_folders()),
    ]


def _compile(recipe: Recipe, arch: str, kernels: Sequence[str]) -> nvrtc.Output:
    options = [f"--pre-include={_HELPER}", *_options(recipe, arch)]
    headers = {**recipe.headers, _HELPER: shipped_source(signature.HEADER)}
    wanted = dict.fromkeys((*kernels, *recipe.instances))
    expressions = [text for name in wanted for text in (f"&{name}", signature.expression(name))]
    return nvrtc.compile(recipe.source, recipe.name, options, headers, expressions)
