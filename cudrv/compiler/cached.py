"""A recipe's binary, from the disk cache or the compiler."""

import os

from cudrv.compiler import binary, cache, includes, options, toolchain
from cudrv.compiler.binary import Binary
from cudrv.compiler.recipe import Recipe
from cudrv.errors import CompileError


def obtain(given: Recipe, arch: str) -> tuple[Recipe, Binary, bool]:
    """The recipe with its headers inside, its binary, and whether that came from the cache."""
    expected = toolchain.expected()
    recipe, sure = includes.gather(given, expected.header_folders)
    name = _name(recipe, arch, expected) if sure else None
    if name and (found := cache.read(name)) is not None:
        return recipe, binary.from_bytes(found), True
    if toolchain.loaded() != expected:
        return obtain(given, arch)

    from cudrv.compiler.build import build

    try:
        built = build(recipe, arch, sealed=sure)
    except CompileError as error:
        # A toolkit's header may ask for one of the user's, by a macro.
        if not sure or "open source file" not in error.log or not options.has(recipe.options, "include-path"):
            raise
        return recipe, build(recipe, arch, sealed=False), False
    # NVRTC would have read a header that appeared meanwhile.
    if name and includes.gather(recipe, expected.header_folders) == (recipe, True):
        cache.write(name, binary.to_bytes(built))
    return recipe, built, False


def _name(recipe: Recipe, arch: str, compiler: toolchain.Toolchain) -> str:
    linker = ""
    if recipe.pieces:
        from cudrv.compiler.link import linker_identity

        linker = linker_identity()
    # Debug information has full paths.
    place = os.path.abspath(recipe.name) if options.has(recipe.options, *options.DEBUG, *options.LINE_INFO) else ""
    headers = map(cache.pack, sorted(recipe.headers.items()))
    pieces = map(cache.pack, recipe.pieces)
    lists = cache.pack(recipe.options), cache.pack(recipe.instances), cache.pack(headers), cache.pack(pieces)
    return cache.digest(compiler.identity, linker, arch, recipe.name, place, recipe.source, *lists) + cache.BINARY
