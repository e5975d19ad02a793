"""A request's binary, from the disk cache or the compiler. What only a miss needs is imported at the first miss."""

import os
import weakref
from typing import NamedTuple

from cudrv.compiler import disk_cache, options, toolchain
from cudrv.compiler.binaries import binary
from cudrv.compiler.binaries.binary import Binary
from cudrv.compiler.request import CompileRequest
from cudrv.compiler.source import probes
from cudrv.errors import CompileError
from cudrv.interrupts import new_lock


class Compiled(NamedTuple):
    request: CompileRequest
    """With the user's headers inside, so that it gives the same text later."""
    binary: Binary
    from_cache: bool


class _SharedBuild:
    """One binary that threads want at the same time. The first compiles it, and the others wait for that."""

    def __init__(self) -> None:
        self.lock = new_lock()
        self.binary: Binary | None = None


# By process too, since a forked child has the locks without the threads that hold them.
_shared_builds: "weakref.WeakValueDictionary[tuple[int, str], _SharedBuild]" = weakref.WeakValueDictionary()


def compile_cached(given: CompileRequest, arch: str) -> Compiled:
    expected = toolchain.expected()
    if (known := probes.recall(given, expected)) and (found := disk_cache.read(_name(known, arch, expected))):
        return Compiled(known, binary.from_bytes(found), True)

    from cudrv.compiler.source.includes import gather

    gathered = gather(given, expected.header_folders)
    request, name = gathered.request, None
    if gathered.cacheable:
        name = _name(request, arch, expected)
        probes.remember(given, expected, request, gathered.probes)
        if found := disk_cache.read(name):
            return Compiled(request, binary.from_bytes(found), True)
    if toolchain.loaded() != expected:
        return compile_cached(given, arch)

    from cudrv.compiler.build import build

    if name is None:
        return Compiled(request, build(request, arch, headers_in_memory=False), False)
    shared = _shared_builds.setdefault((os.getpid(), name), _SharedBuild())
    with shared.lock:
        if shared.binary is not None:
            return Compiled(request, shared.binary, False)
        try:
            built = build(request, arch, headers_in_memory=True)
        except CompileError as error:
            # One of NVIDIA's headers may ask for one of the user's, by a macro.
            if "open source file" not in error.log or not options.has(request.options, "include-path"):
                raise
            return Compiled(request, build(request, arch, headers_in_memory=False), False)
        # NVRTC would have read a header that appeared meanwhile.
        if probes.are_still_absent(gathered.probes):
            shared.binary = built
            disk_cache.write(name, binary.to_bytes(built))
    return Compiled(request, built, False)


def _name(request: CompileRequest, arch: str, compiler: toolchain.Toolchain) -> str:
    linker = ""
    if request.link_inputs:
        from cudrv.compiler.link import linker_identity

        linker = linker_identity()
    # Debug information has full paths.
    place = os.path.abspath(request.name) if options.has(request.options, *options.DEBUG, *options.LINE_INFO) else ""
    kernels = disk_cache.pack(request.instances), repr(request.wanted)
    return disk_cache.digest(compiler.identity, linker, arch, place, request.pack_files(), *kernels) + disk_cache.BINARY
