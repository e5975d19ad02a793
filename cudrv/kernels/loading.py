"""Programs from bundles, and from binaries that cudrv did not compile."""

import os

from cudrv.compiler.binaries import bundle
from cudrv.compiler.binaries.binary import Binary
from cudrv.compiler.request import Wanted
from cudrv.compiler.source.link_inputs import read_file
from cudrv.compiler.source.paths import StrPath
from cudrv.compiler.types.symbols import untyped_entries
from cudrv.kernels.program import LOADED, Program

# Loading is otherwise far quicker than the analysis of a kernel's reach.
_MOST_ANALYSED = 1 << 20


def program_of(given: StrPath | bytes) -> Program:
    if isinstance(given, bytes | bytearray | memoryview):
        name, data = "the image", bytes(given)
    elif isinstance(given, str) and "\n" in given:
        name, data = "the image", given.encode()
    elif isinstance(given, str | os.PathLike):
        name = os.fspath(given)
        data = read_file(name)
    else:
        raise TypeError(f"load takes a path or bytes, got {type(given).__name__}")
    return _of_bundle(bundle.from_bytes(data, name)) if data.startswith(bundle.MAGIC) else _of_image(data, name)


def _of_bundle(opened: bundle.Bundle) -> Program:
    program = Program.loaded(opened.name, opened.binaries)
    for name, binary in opened.types.items():
        program.later[Wanted(name)] = Program.loaded(name, {LOADED: binary})
    return program


def _of_image(data: bytes, name: str) -> Program:
    # Importing these takes longer than opening a bundle.
    from cudrv.compiler.binaries import formats, ptx

    kind = formats.kind_of(data)
    if kind is None:
        what = "it is truncated, a damaged bundle, or source text for cudrv.compile" if data else "it is empty"
        raise ValueError(f"{name} is not a cubin, PTX or a fatbin: {what}")
    if kind not in (formats.CUBIN, formats.PTX, formats.FATBIN):
        what = "LTO-IR" if kind == formats.LTO_IR else f"a host {kind} file"
        raise ValueError(f"{name} is not a cubin, PTX or a fatbin: it is {what}, which goes in link= of cudrv.compile")
    data = formats.checked(data, kind, name)
    kernels, variables = formats.contents(data)
    if kind == formats.FATBIN and not kernels and not any(formats.readable_members(data)):
        raise ValueError(f"{name} has no cubin or PTX. A fatbin of LTO-IR goes in link= of cudrv.compile")
    changeable = [variable.symbol for variable in variables if not variable.constant]
    code = data if kind == formats.PTX else b""
    readers = ptx.readers(code, kernels, changeable)
    if not changeable:
        readers = frozenset(kernels)
    entries = tuple(untyped_entries(kernels))
    binary = Binary(data, "", entries, (), variables, readers, ptx.texture_reads(code), debug_ptx=code)
    binary = binary._replace(grid_waiters=ptx.grid_waiters(code, kernels))
    if 0 < len(code) <= _MOST_ANALYSED:
        from cudrv.compiler.reach.analysis import reach_of

        binary = binary._replace(reach=reach_of(code, entries))
    return Program.loaded(name, {LOADED: binary})
