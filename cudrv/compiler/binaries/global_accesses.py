"""The bytes of global memory that an instruction may touch, as PTX that works them out for debug mode's checks.

Reads through a texture or a tensor map are not here, since the hardware keeps them inside their array.
"""

import functools
import re
from typing import NamedTuple

from cudrv.compiler.binaries import statements
from cudrv.compiler.binaries.statements import GENERIC, AccessKind

REGISTERS = ".reg .b64 %cudrv_size;\n.reg .b32 %cudrv_count;\n"
LEAST_ROOM = 128

# No block has this much shared memory.
_LARGEST_BULK_COPY = 256 << 10
_BULK_ALIGNMENT = 16
_TILE = re.compile(r"m(\d+)n(\d+)k(\d+)")
_DECLARED = re.compile(r"[\s,]([%\w$]+<?)")
_BITS = re.compile(r"(?:[bsuf]|[bt]f)(\d+)")


class GlobalAccess(NamedTuple):
    kind: AccessKind
    """Its `size` is what the address must be a multiple of."""
    operands: list[str]
    measuring: str
    """The code that sets %cudrv_size to the number of bytes, and any register that `operands` has gained."""
    room: int = LEAST_ROOM
    """The spare bytes that it needs if it is sent there."""
    diverting: str = ""
    """An instruction that fits it into those."""


def global_access(opcode: str, operands: list[str], declarations: list[str]) -> GlobalAccess | None:
    """Return None for an instruction that touches no global memory. `declarations` are those of the registers."""
    if (kind := _plain_kind(opcode)) is not None:
        return GlobalAccess(kind, operands, f"mov.u64 %cudrv_size, {kind.size};\n")
    if not opcode.startswith(("cp.", "wmma.load", "wmma.store", "discard.", "tensormap.")):
        return None
    name, *suffixes = opcode.split(".")
    spaces = [each for each in suffixes if each.startswith(("global", "shared"))]
    if name == "wmma":
        return _tile(suffixes, operands, spaces[0] if spaces else GENERIC) if spaces in ([], ["global"]) else None
    if "global" not in spaces or "tensor" in suffixes or "prefetch" in suffixes:
        return None
    if name != "cp":
        return GlobalAccess(AccessKind("global", 64, True, 0), operands, "mov.u64 %cudrv_size, 128;\n")
    if "bulk" in suffixes:
        return _bulk_copy(suffixes, operands, spaces.index("global"))
    return _small_copy(operands, operands[3 : len(operands) - ("cache_hint" in opcode)], declarations)


@functools.cache
def _plain_kind(opcode: str) -> AccessKind | None:
    kind = statements.access_kind(opcode.replace(".async", "") if ".global" in opcode else opcode)
    return kind if kind is not None and kind.space in ("global", GENERIC) else None


def _counted(count: str) -> str:
    return f"mov.u32 %cudrv_count, {count};\ncvt.u64.u32 %cudrv_size, %cudrv_count;\n"


def _small_copy(operands: list[str], fewer: list[str], declarations: list[str]) -> GlobalAccess:
    """`fewer` may have the number of bytes that it reads, or a predicate that says to read none."""
    size = statements.integer(operands[2])
    if fewer and _is_predicate(predicate := fewer[0].removeprefix("!"), declarations):
        sizes = (0, size) if predicate == fewer[0] else (size, 0)
        measuring = "selp.u64 %cudrv_size, {}, {}, {};\n".format(*sizes, predicate)
    else:
        measuring = _counted(fewer[0] if fewer else str(size))
    return GlobalAccess(AccessKind("global", size, False, 1), operands, measuring)


def _is_predicate(register: str, declarations: list[str]) -> bool:
    """The last declaration of the name counts, which may be of a series such as `%p<9>`."""
    names = register, register.rstrip("0123456789") + "<"
    fitting = (each for each in reversed(declarations) if any(name in names for name in _DECLARED.findall(each)))
    return next(fitting, "").startswith(".pred")


def _bulk_copy(suffixes: list[str], operands: list[str], address: int) -> GlobalAccess:
    measuring = _counted(operands[2])
    if "cp_mask" in suffixes or "ignore_oob" in suffixes:
        # These may leave out all but one byte of the last chunk.
        measuring += f"sub.s64 %cudrv_size, %cudrv_size, {_BULK_ALIGNMENT - 1};\nmax.s64 %cudrv_size, %cudrv_size, 0;\n"
    return GlobalAccess(
        AccessKind("global", _BULK_ALIGNMENT, address == 0, address), operands, measuring, _LARGEST_BULK_COPY
    )


def _tile(suffixes: list[str], operands: list[str], space: str) -> GlobalAccess:
    """A matrix fragment's lines, which are its rows or its columns, start a stride of elements apart."""
    m, n, k = next(map(int, found.groups()) for found in map(_TILE.fullmatch, suffixes) if found)
    bits = next(int(found[1]) for found in map(_BITS.fullmatch, suffixes) if found)
    rows, columns = (m, k) if "a" in suffixes else (k, n) if "b" in suffixes else (m, n)
    lines, length = (rows, columns) if "row" in suffixes else (columns, rows)
    measuring = (
        f"mov.u32 %cudrv_count, {operands[2] if len(operands) > 2 else length};\n"
        f"mul.wide.u32 %cudrv_size, %cudrv_count, {(lines - 1) * bits};\n"
        f"add.s64 %cudrv_size, %cudrv_size, {length * bits};\nshr.u64 %cudrv_size, %cudrv_size, 3;\n"
    )
    writes = suffixes[0] == "store"
    kind = AccessKind(space, max(bits // 8, 4), writes, int(not writes))
    room, diverting = lines * length * bits // 8, f"mov.u32 %cudrv_count, {length};\n"
    return GlobalAccess(kind, [*operands[:2], "%cudrv_count"], measuring, room, diverting)
