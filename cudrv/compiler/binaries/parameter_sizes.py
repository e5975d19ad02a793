"""Reading the sizes of a kernel's parameters from its image, for drivers that cannot be asked."""

import re

from cudrv.compiler.binaries import elf, formats

_PARAMETER = re.compile(rb"\.param\b[^,]*?\.[a-z]+(\d+)(?:x(\d))?\b[^,\[]*(?:\[\s*(\d+)\s*\])?")
_COMMENT = re.compile(rb"//[^\n]*|/\*[\s\S]*?\*/")


def of_kernel(image: bytes, symbol: str) -> list[int]:
    """Return the size in bytes of each parameter of a kernel that the image has."""
    for member in formats.readable_members(image) if formats.kind_of(image) == formats.FATBIN else [image]:
        if formats.kind_of(member) == formats.CUBIN:
            if symbol in (cubin := elf.Cubin(member)).kernels():
                return cubin.parameter_sizes(symbol)
        elif (sizes := _in_ptx(member, symbol)) is not None:
            return sizes
    raise ValueError(f"the image does not describe the kernel {symbol}")


def _in_ptx(ptx: bytes, symbol: str) -> list[int] | None:
    head = rb"\.entry\s+%s(?![\w$])\s*(?:\(([^)]*)\))?" % re.escape(symbol.encode())
    if not (found := re.search(head, _COMMENT.sub(b" ", ptx))):
        return None
    parameters = _PARAMETER.findall(found[1] or b"")
    return [int(bits) // 8 * int(lanes or 1) * int(count or 1) for bits, lanes, count in parameters]
