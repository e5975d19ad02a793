"""The reach of each kernel in a module's PTX."""

import itertools
import re
from collections.abc import Iterable, Iterator

from cudrv.compiler.binaries import ptx, statements
from cudrv.compiler.binaries.binary import Entry
from cudrv.compiler.reach import operations as op
from cudrv.compiler.reach import polynomials, stored
from cudrv.compiler.reach.accesses import Access, certain_accesses
from cudrv.compiler.reach.assembly import assembled
from cudrv.compiler.reach.expressions import ON_SHARED, Expressions
from cudrv.compiler.reach.flow import ordered_blocks
from cudrv.compiler.reach.instructions import special_registers
from cudrv.compiler.reach.sites import Place, ends
from cudrv.compiler.reach.symbols import Symbols
from cudrv.compiler.types.ctype import pointer_offsets

_DYNAMIC_SHARED = re.compile(rb"(?m)^\.extern \.shared [^;\n]*?([\w$]+)\[\]")
_MAY_END_THREAD = re.compile(rb"\b(?:exit|trap|call)\b")
_RETURNING = ("vprintf", "malloc", "free")
# The budget of one kernel.
_MOST_BYTES, _MOST_ENDS = 1 << 19, 48


def reach_of(code: bytes, entries: Iterable[Entry]) -> dict[str, bytes]:
    """Return the stored reach of each kernel of which any is known, by its symbol."""
    functions, files, expressions = ptx.functions(code), statements.file_names(code), Expressions()
    returning = {*_RETURNING, *(name.decode() for name, body in functions.items() if not _MAY_END_THREAD.search(body))}
    names = special_registers(expressions)
    names |= dict.fromkeys(
        map(bytes.decode, _DYNAMIC_SHARED.findall(code)), expressions.leaf(op.SHARED, depends=ON_SHARED)
    )
    found: dict[str, bytes] = {}
    # A template's instances often differ only in what they compute.
    done: dict[object, bytes] = {}
    for entry in entries:
        if not 0 < len(text := functions.get(entry.symbol.encode(), b"")) <= _MOST_BYTES:
            continue
        head, _, body = text.decode("latin-1").partition("{")
        parameters = {
            name: expressions.leaf(op.PARAMETER, at) for at, name in enumerate(statements.parameter_names(head))
        }
        try:
            blocks = ordered_blocks(statements.statements(body[:-1]), returning)
            accesses = certain_accesses(expressions, blocks, names | parameters)
            pointers = None if entry.parameters is None else tuple(_pointers(entry))
            if (key := (*accesses, pointers)) not in done:
                done[key] = _stored(accesses, pointers, files)
        except (statements.UnreadableError, RecursionError):
            continue
        if done[key]:
            found[entry.symbol] = done[key]
    polynomials.forget_results()
    return found


def _pointers(entry: Entry) -> Iterator[Place]:
    for index, parameter in enumerate(entry.parameters or ()):
        yield from ((index, offset) for offset in pointer_offsets(parameter))


def _stored(accesses: list[Access], pointers: tuple[Place, ...] | None, files: dict[int, str]) -> bytes:
    symbols = Symbols()
    found = list(itertools.islice(ends(symbols, accesses, None if pointers is None else set(pointers)), _MOST_ENDS))
    return stored.to_bytes(assembled(symbols, found, files)) if found else b""
