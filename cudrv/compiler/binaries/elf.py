"""Reading cubins, which are 64-bit ELF files, with pyelftools."""

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF"

_HEADER_BYTES = 64
_MACHINE, _EM_CUDA = slice(18, 20), 190
# Symbols are not left to pyelftools, which drops the bit of `st_other` that marks a kernel.
_SYMBOL = struct.Struct("<IBBH16x")
_STT_OBJECT, _STT_FUNC, _STT_CUDA_OBJECT, _STO_CUDA_ENTRY = 1, 2, 13, 0x10
_EIATTR_REGCOUNT, _EIFMT_SVAL = 0x2F, 4
# EIATTR_KPARAM_INFO, and its second form for long parameter lists, with the shift and the mask of the size in each.
_PARAMETER_RECORDS = ((0x17, 18, 0x3FFF), (0x45, 0, 0xFFFF))
# Sections with these names or types have a size, but no bytes in the file.
_EMPTY_NAMES = (".nv.shared", ".nv.local", ".nv.merc.nv.shared", ".nv.merc.nv.local")
_EMPTY_TYPES = ("SHT_NOBITS", 0x70000007)
_RESERVED_SHARED = 1024
# From this version of the format on, the architecture is the second byte of the flags.
_ABI_OF_BLACKWELL = 8


class _Symbol(NamedTuple):
    name: str
    kind: int
    other: int
    section: int


class Resources(NamedTuple):
    """A kernel's registers per thread and static shared memory per block."""

    registers: int
    shared_bytes: int


def is_cubin(data: bytes) -> bool:
    """Return True if an ELF file is for a GPU, or is too short to tell."""
    return len(data) < _HEADER_BYTES or int.from_bytes(data[_MACHINE], "little") == _EM_CUDA


class Cubin:
    """A cubin's sections and symbols. Raises `ValueError` if `data` is truncated or its tables are damaged."""

    def __init__(self, data: bytes) -> None:
        # Imported here because it is slow to import, and a disk-cache hit never needs it.
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile

        self._data = data
        self._require(_HEADER_BYTES)
        try:
            file = ELFFile(io.BytesIO(data))
            if file.elfclass != 64 or not file.little_endian:
                raise ELFError
            segments_end = file["e_phoff"] + file["e_phentsize"] * file["e_phnum"]
            self._require(max(segments_end, file["e_shoff"] + file["e_shentsize"] * file["e_shnum"]))
            self._is_linked = file["e_type"] != "ET_REL"
            shift = 8 if file["e_ident"]["EI_ABIVERSION"] >= _ABI_OF_BLACKWELL else 0
            self._architecture = file["e_flags"] >> shift & 0xFF
            self._sections = list(file.iter_sections())
            names_bytes = self._sections[file.get_shstrndx()]["sh_size"]
            self._symbols: list[_Symbol] = []
            for section in self._sections:
                if section["sh_name"] >= names_bytes:
                    raise ELFError
                if section["sh_type"] not in _EMPTY_TYPES and not section.name.startswith(_EMPTY_NAMES):
                    self._require(section["sh_offset"] + section["sh_size"])
            for index, section in enumerate(self._sections):
                if section["sh_type"] == "SHT_SYMTAB":
                    self._symbols += _symbols(self._bytes(index), self._bytes(section["sh_link"]))
        except (ELFError, IndexError, OverflowError, TypeError, struct.error):
            raise ValueError("its tables are damaged") from None

    def _require(self, nbytes: int) -> None:
        if len(self._data) < nbytes:
            raise ValueError(f"it is truncated, with {len(self._data)} bytes of at least {nbytes}")

    def _bytes(self, index: int) -> bytes:
        section = self._sections[index]
        return self._data[section["sh_offset"] : section["sh_offset"] + section["sh_size"]]

    def kernels(self) -> list[str]:
        """Return the symbols of the kernels that are defined here."""
        return [s.name for s in self._symbols if s.kind == _STT_FUNC and s.other & _STO_CUDA_ENTRY and s.section]

    def variables(self) -> dict[str, bool]:
        """Map the symbol of each global variable to whether it is `__constant__`."""
        names = {index: section.name for index, section in enumerate(self._sections)}
        return {
            symbol.name: "constant" in names[symbol.section]
            for symbol in self._symbols
            if symbol.kind in (_STT_OBJECT, _STT_CUDA_OBJECT)
            and names.get(symbol.section, "").startswith((".nv.global", ".nv.constant3"))
        }

    def definitions(self, name: str) -> int:
        """Count the symbols with a name. A link without optimisation keeps those of private variables as they are."""
        return sum(symbol.name == name for symbol in self._symbols)

    def resources(self) -> dict[str, Resources]:
        """Map the symbol of each kernel to the resources that it uses."""
        counts = (struct.unpack("<II", value) for value in self._attributes(".nv.info", _EIATTR_REGCOUNT))
        registers = {self._symbols[symbol].name: count for symbol, count in counts}
        # From sm_90 on, a kernel's shared-memory section includes the part that CUDA reserves for itself. In
        # relocatable code it does not, since the linker adds that.
        reserved = _RESERVED_SHARED if self._is_linked and self._architecture >= 90 else 0
        shared = {section.name: section["sh_size"] - reserved for section in self._sections}
        return {
            kernel: Resources(registers.get(kernel, 0), max(shared.get(f".nv.shared.{kernel}", 0), 0))
            for kernel in self.kernels()
        }

    def parameter_sizes(self, kernel: str) -> list[int]:
        """Return the size in bytes of each of a kernel's parameters."""
        sizes = {}
        for attribute, shift, mask in _PARAMETER_RECORDS:
            for value in self._attributes(f".nv.info.{kernel}", attribute):
                ordinal, fields = struct.unpack("<4xH2xI", value)
                sizes[ordinal] = fields >> shift & mask
        return [size for _, size in sorted(sizes.items())]

    def _attributes(self, section_name: str, wanted: int) -> Iterator[bytes]:
        """Give the value of each record of one attribute in an `.nv.info` section."""
        index = next((index for index, section in enumerate(self._sections) if section.name == section_name), None)
        info, position = b"" if index is None else self._bytes(index), 0
        while position < len(info):
            form, attribute, size = struct.unpack_from("<BBH", info, position)
            start, position = position + 4, position + 4 + (size if form == _EIFMT_SVAL else 0)
            if attribute == wanted:
                yield info[start:position]


def _symbols(table: bytes, names: bytes) -> list[_Symbol]:
    symbols = []
    for start, info, other, section in _SYMBOL.iter_unpack(table):
        if (end := names.find(0, start)) < 0:
            raise IndexError(start)
        symbols.append(_Symbol(names[start:end].decode("latin-1"), info & 15, other, section))
    return symbols
