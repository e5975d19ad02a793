"""Compiling a recipe, with the signature of each kernel in it."""

import collections
from collections.abc import Sequence

from cudrv._api import nvrtc
from cudrv.compiler import images, names
from cudrv.compiler.binary import Binary, Entry
from cudrv.compiler.recipe import Recipe
from cudrv.compiler.shield import shielded
from cudrv.compiler.unit import Unit, nvrtc_options
from cudrv.errors import CompileError

_RELOCATABLE, _LTO = "--relocatable-device-code=true", "--dlink-time-opt"


def build(recipe: Recipe, arch: str, sealed: bool) -> Binary:
    """Compile once where the kernels' names can be read off the source, and again where they cannot."""
    flags = [*_link_flags(recipe), *nvrtc_options(recipe.options, arch, sealed)]
    parts = [recipe, *(recipe._replace(name=name, source=text, instances=()) for name, text in recipe.sources()[1:])]
    units = [Unit(shielded(part) if sealed else part, flags) for part in parts]
    image, log, contents = _image(recipe, arch, units)

    described = {entry.symbol for unit in units for entry in unit.entries()}
    guessed = [name for unit in units for name in unit.guessed]
    left = (symbol for symbol in contents.kernels if symbol not in described)
    missed = collections.Counter(name for symbol in left if (name := _name_of(symbol, guessed)))
    overloaded = frozenset(name for name, count in missed.items() if count > 1)
    if more := [name for name in missed if name not in overloaded]:
        for unit in units:
            unit.ask(more, may_be_absent=bool(recipe.pieces))
        image, log, contents = _image(recipe, arch, units)

    entries = {entry.name: entry for unit in units for entry in unit.entries() if entry.symbol in contents.kernels}
    described = {entry.symbol for entry in entries.values()}
    for symbol in contents.kernels:
        if symbol not in described and (name := _name_of(symbol, guessed)) and name not in overloaded:
            name = symbol if name in entries else name
            entries[name] = Entry(name, symbol, None)
    return Binary(image, log, tuple(entries.values()), overloaded, contents.variables)


def _link_flags(recipe: Recipe) -> list[str]:
    if not recipe.pieces:
        return []
    from cudrv.compiler import link

    return [_RELOCATABLE, _LTO] if link.optimises(recipe) else [_RELOCATABLE]


def _image(recipe: Recipe, arch: str, units: Sequence[Unit]) -> tuple[bytes, str, images.Contents]:
    if recipe.pieces:
        from cudrv.compiler import link

        outputs = [(unit.name, unit.output) for unit in units]
        pieces = [
            (name, *((images.LTO_IR, out.lto_ir) if out.lto_ir else (images.PTX, out.ptx))) for name, out in outputs
        ]
        image, log = link.join(recipe, arch, pieces)
        return image, "\n".join(filter(None, [*(out.log for _, out in outputs), log])), images.contents(image)
    output = units[0].output
    if not (output.cubin if arch.startswith("sm_") else output.ptx):
        raise CompileError(f"{recipe.name} gave no machine code with the options {recipe.options}", output.log)
    return output.cubin or output.ptx, output.log, images.contents(output.ptx)


def _name_of(symbol: str, guessed: Sequence[str]) -> str | None:
    name = names.from_symbol(symbol)
    if name == symbol and symbol not in guessed:
        # The symbol of an extern "C" kernel leaves out its namespace.
        return next((guess for guess in guessed if guess.endswith(f"::{symbol}")), symbol)
    return name


def build_lto_ir(recipe: Recipe, arch: str) -> bytes:
    """Compile device functions for a linker to inline."""
    flags = [_LTO, _RELOCATABLE, *nvrtc_options(recipe.options, arch, sealed=False)]
    return nvrtc.compile(recipe.source, recipe.name, flags, recipe.headers, ()).lto_ir
