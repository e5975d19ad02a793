"""A name for a kernel that is the same in every process, for the frameworks' caches and saved programs."""

import hashlib

from cudrv.kernels.kernel import Kernel
from cudrv.kernels.program import LOADED, Program

# Two modules of one source have variables of their own, so they are told apart by the order of their first uses.
_programs: dict[bytes, list[Program]] = {}


def digest(kernel: Kernel) -> bytes:
    """Return eight bytes that change with the kernel's source, headers and options. It keeps the module alive."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"expected a kernel from Module.kernel, got {type(kernel).__name__}")
    program = kernel._program
    source = _hash(program.first.image if program.fixed_arch == LOADED else program.request._replace(instances=()))
    if program not in (same := _programs.setdefault(source, [])):
        same.append(program)
    return _hash((source, same.index(program), kernel.name, kernel.signature))


def _hash(value: object) -> bytes:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8).digest()
