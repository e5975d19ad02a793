"""Identifying a compiled image's format, checking that it is complete, and listing its contents.

The driver takes an image with no length, so it would read past the end of a truncated one.
"""

import codecs
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from cudrv.compiler.binaries import elf
from cudrv.compiler.binaries.binary import FATBIN_MAGIC, Variable
from cudrv.compiler.types.symbols import from_symbol

CUBIN, PTX, FATBIN, LTO_IR, OBJECT, LIBRARY = "cubin", "ptx", "fatbin", "ltoir", "object", "library"

_MAGIC = {FATBIN_MAGIC: FATBIN, b"\xed\x43\x4e\x7f": LTO_IR, b"!<arch>\n": LIBRARY}
_PTX_START = rb"(?:\s|//[^\n]*+|/\*(?>[\s\S]*?\*/))*+\.version\s+\d"
_PTX_NOT_CODE = rb'//[^\n]*|/\*[\s\S]*?\*/|"[^"\n]*"'
_PTX_END = rb"(?:[;}]|\.file[^\n]*|\.address_size\s+64)\Z"
_ENTRY = rb"(?m)^[ \t]*(?:\.(?:visible|weak)\s+)?\.entry\s+([\w$]+)"
_VARIABLE = (
    rb"(?m)^(?:\.(?:visible|weak|common)\s+)?\.(global|const)\s+(?:\.attribute\(.*?\)\s+)?(?:\.align\s+\d+\s+)?"
    rb"\.\w+\s+([\w$]+)"
)
_FATBIN_HEADER = struct.Struct("<6xHQ")
# Its kind; the sizes of its header, its padded data and its compressed data; its flags; and its size when unpacked.
_FATBIN_MEMBER = struct.Struct("<H2xIQI20xQ8xQ")
# The kinds for PTX and a cubin. Only the linker can unpack LTO-IR.
_READABLE_KINDS = (1, 2)
_LZ4, _ZSTANDARD, _MOST_UNPACKED = 0x2000, 0x8000, 1 << 30
# String literals and signature tags have reserved names. The linker adds "$2" to a second source's private variable.
_GENERATED = r"__cudrv|^\$|\$(?!\d+$)"


class Contents(NamedTuple):
    kernels: list[str]
    """The kernels' symbols."""
    variables: tuple[Variable, ...]


def kind_of(data: bytes) -> str | None:
    """Return the format of `data`, or None if it is not a compiled image."""
    if data.startswith(elf.MAGIC):
        return CUBIN if elf.is_cubin(data) else OBJECT
    if kind := next((kind for magic, kind in _MAGIC.items() if data.startswith(magic)), None):
        return kind
    return PTX if re.match(_PTX_START, data.removeprefix(codecs.BOM_UTF8)) else None


def checked(data: bytes, kind: str, name: str) -> bytes:
    """Return `data` ready for the driver or the linker. Raise `ValueError` if it is truncated or damaged."""
    try:
        if kind == PTX:
            return _whole_ptx(data)
        if kind == CUBIN:
            elf.Cubin(data)
        elif kind == FATBIN:
            for member in readable_members(data):
                if member.startswith(elf.MAGIC):
                    elf.Cubin(member)
    except ValueError as error:
        raise ValueError(f"{name} is not a whole {'PTX file' if kind == PTX else kind}: {error}") from None
    return data


def _whole_ptx(data: bytes) -> bytes:
    text = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\0").replace(b"\r\n", b"\n")
    if b"\0" in text:
        raise ValueError(f"it has a NUL byte at offset {text.index(0)}")
    code = re.sub(_PTX_NOT_CODE, b"", text).rstrip()
    if code.count(b"{") != code.count(b"}") or not re.search(_PTX_END, code[-4096:]):
        raise ValueError("it is truncated, and ends inside a statement or a function")
    return text + b"\0"


def _members(fatbin: bytes) -> Iterator[bytes]:
    position, nbytes = _FATBIN_HEADER.unpack_from(fatbin) if len(fatbin) >= _FATBIN_HEADER.size else (16, 0)
    end = position + nbytes
    if len(fatbin) < end:
        raise ValueError(f"it is truncated, with {len(fatbin)} bytes of at least {end}")
    while position < end:
        if position + _FATBIN_MEMBER.size > end:
            raise ValueError("its tables are damaged")
        kind, head, nbytes, packed, flags, unpacked = _FATBIN_MEMBER.unpack_from(fatbin, position)
        start, position = position + head, position + head + nbytes
        if head < _FATBIN_MEMBER.size or position > end:
            raise ValueError("its tables are damaged")
        if kind in _READABLE_KINDS:
            is_packed = flags & (_LZ4 | _ZSTANDARD)
            yield _unpacked(fatbin[start : start + packed], flags, unpacked) if is_packed else fatbin[start:position]


def _unpacked(data: bytes, flags: int, nbytes: int) -> bytes:
    import cramjam

    if nbytes > _MOST_UNPACKED:
        raise ValueError(f"one of its images would unpack to more than {_MOST_UNPACKED >> 20} MiB")
    try:
        if flags & _LZ4:
            return bytes(cramjam.lz4.decompress_block(data, output_len=nbytes))
        # Given no buffer, Zstandard would unpack any amount.
        cramjam.zstd.decompress_into(data, image := bytearray(nbytes))
    except cramjam.DecompressionError as error:
        raise ValueError(f"one of its images cannot be unpacked: {error}") from None
    return bytes(image)


def contents(image: bytes) -> Contents:
    """List the kernels and variables of a cubin or PTX, or those that a fatbin has for any architecture."""
    if image.startswith(FATBIN_MAGIC):
        members = list(map(contents, readable_members(image)))
        variables = {variable.symbol: variable for member in members for variable in member.variables}
        return Contents(list({kernel: 0 for each in members for kernel in each.kernels}), tuple(variables.values()))
    if image.startswith(elf.MAGIC):
        cubin = elf.Cubin(image)
        kernels, constant = cubin.kernels(), cubin.variables()
    else:
        kernels = [symbol.decode() for symbol in dict.fromkeys(re.findall(_ENTRY, image))]
        constant = {symbol.decode(): space == b"const" for space, symbol in re.findall(_VARIABLE, image)}
    symbols = [symbol for symbol in constant if not re.search(_GENERATED, symbol)]
    return Contents(kernels, tuple(Variable(s if "$" in s else from_symbol(s) or s, s, constant[s]) for s in symbols))


def external_variables(ptx: bytes) -> set[str]:
    """Return the symbols of the variables that PTX defines with external linkage."""
    return {match[2].decode() for match in re.finditer(_VARIABLE, ptx) if not match[0].startswith(b"." + match[1])}


def readable_members(fatbin: bytes) -> Iterator[bytes]:
    """Give the cubins and PTX of a fatbin."""
    return (member for member in _members(fatbin) if kind_of(member) in (CUBIN, PTX))
