"""What NVRTC's PTX shows: the symbols that it refers to, its use of variables and textures, and its debug sections."""

import collections
import enum
import re
from collections.abc import Iterator

from cudrv.compiler.binaries.binary import COMPILERS_CONSTANTS, MAP_STORE

_HEAD = re.compile(rb"(?m)^(?:\.(?:visible|weak) )?\.(?:entry|func)\s*(?:\([^)]*\)\s*)?([\w$]+)(?=[^;{]*\{)")
_INITIALISED = re.compile(rb"(?m)^(?:\.\w+ )?\.(?:global|const) [^=\n]*?([\w$]+)(?:\[\d*\])? = (.*)")
_UNDEFINED = re.compile(rb"(?m)^\.extern \.(?:func\s*(?:\([^)]*\)\s*)?|(?:global|const) [^;\n]*? )([\w$]+)\s*[\[(;]")
_SYMBOL = re.compile(rb"(?<![\w$%.])[A-Za-z_$][\w$]*")
_OPERAND = re.compile(rb"(?<![\w$.])[%A-Za-z_$][\w$]*")
# Comments, line numbers, labels, predicates and suffixes.
_NOT_AN_OPERAND = re.compile(rb"(?m)//.*|^\s*\.loc\b.*|[\w$]+:\s|@!?%?\w+|\.[\w:]+")
_BRACKETS = re.compile(rb"\[[^\]]*\]")
# Instructions that make an address from another, and those that do nothing with one but read.
_ARITHMETIC = {b"mov", b"cvta", b"cvt", b"add", b"sub", b"mad", b"selp", b"and", b"or"}
_READING = {b"ld", b"ldu", b"setp", b"prefetch", b"isspacep"}
_TEXTURE_READ = re.compile(rb"\b(?:tex|tld4)(?:\.\w+)??\.(\w*\dd\w*|a?cube)\.v\d\.(\w)\w+\.(\w)32\b[^;[]*\[([%\w]+)")
_MAP_STORE = re.compile(rb"\.bulk\.tensor\.\dd\.global\S*\s+\[\s*([%\w]+)")
_ADDRESS_STEP = re.compile(rb"\b(?:mov|cvta\.param|add)\.[bsu]64\s+([%\w]+), ([%\w$]+)(?:, (\d+))?;")
_PARAMETER_LOAD = re.compile(rb"\bld\.param\S*\.[ub]64\s+([%\w]+), \[([\w$]+_param_\d+)(?:\+(\d+))?\]")
_DEBUG_SECTION = re.compile(rb"(?m)^\s*\.section\s+\.(debug_\w+)\s*\{([^}]*)\}")
_WIDE_DATA = re.compile(rb"\.b(16|32|64) (.*)")
# The driver defines these.
_SYSTEM_CALLS = ("vprintf", "malloc", "free", "__assertfail", "cudaGraphSetConditional")


class _Use(enum.Enum):
    """The most that a function does with a variable's address."""

    READS = enum.auto()
    WRITES = enum.auto()
    GIVES_AWAY = enum.auto()


def function_spans(ptx: bytes) -> dict[bytes, tuple[int, int]]:
    """Return where each function's text is, from the end of its name to its closing brace."""
    found, end = {}, 0
    while head := _HEAD.search(ptx, end):
        end, depth = head.end(), 0
        # Inline assembly can have a closing brace at the start of a line too.
        while (brace := ptx.find(b"\n}", end)) >= 0:
            depth += ptx.count(b"{", end, brace) - ptx.count(b"}", end, brace + 2)
            end = brace + 2
            if depth <= 0:
                found[head[1]] = head.end(), end
                break
    return found


def functions(ptx: bytes) -> dict[bytes, bytes]:
    """Return each function's parameters and body, by its symbol."""
    return {name: ptx[start:end] for name, (start, end) in function_spans(ptx).items()}


def undefined(ptx: bytes) -> list[str]:
    """Return the symbols of the functions and variables that are used and not defined."""
    symbols = map(bytes.decode, _UNDEFINED.findall(ptx)) if b".extern" in ptx else ()
    return [symbol for symbol in symbols if symbol not in _SYSTEM_CALLS]


def used_by(ptx: bytes, kernels: list[str]) -> set[str]:
    """Return every symbol that the kernels refer to, themselves or through the functions that they call."""
    return set(map(bytes.decode, _reached(functions(ptx) | dict(_INITIALISED.findall(ptx)), kernels)))


def _reached(bodies: dict[bytes, bytes], kernels: list[str]) -> set[bytes]:
    found: set[bytes] = set()
    new = {kernel.encode() for kernel in kernels}
    while new:
        found |= new
        new = {symbol for name in new for symbol in _SYMBOL.findall(bodies.get(name, b""))} - found
    return found


def grid_waiters(ptx: bytes, kernels: list[str]) -> frozenset[str]:
    """Return the kernels that wait for the previous grid somewhere, as `overlap=True` needs."""
    if b"griddepcontrol.wait" not in ptx:
        return frozenset()
    code = functions(ptx)
    waiting = {name for name, body in code.items() if re.search(rb"(?m)^[^/\n]*griddepcontrol\.wait", body)}
    return frozenset(name for name in kernels if waiting & _reached(code, [name]))


def readers(ptx: bytes, kernels: list[str], variables: list[str]) -> frozenset[str]:
    """Return the kernels that certainly write none of the variables."""
    names = {variable.encode() for variable in variables if not variable.startswith(COMPILERS_CONSTANTS)}
    if not variables or not ptx:
        return frozenset()
    code, initialised = functions(ptx), dict(_INITIALISED.findall(ptx))
    uses = {name: _use_of(body, names) for name, body in code.items()}
    # Once an address is in memory or passed on, any kernel may come by it.
    if _Use.GIVES_AWAY in uses.values() or names.intersection(_SYMBOL.findall(b" ".join(initialised.values()))):
        return frozenset()
    writers = {name for name, use in uses.items() if use is _Use.WRITES}
    if writers - {kernel.encode() for kernel in kernels}:
        writers |= {name for name, body in code.items() if b".callprototype" in body}
    bodies = code | initialised
    return frozenset(name for name in kernels if name.encode() in code and not writers & _reached(bodies, [name]))


def _use_of(body: bytes, variables: set[bytes]) -> _Use:
    """Follow the variables' addresses through a function's registers, in any order of its instructions."""
    if variables.isdisjoint(_SYMBOL.findall(body)):
        return _Use.READS
    code = _NOT_AN_OPERAND.sub(b" ", body.partition(b"{")[2])
    # Each has its opcode and plain operands, and those in the brackets of an address.
    statements = [
        (words, set(_OPERAND.findall(b" ".join(_BRACKETS.findall(text)))))
        for text in code.split(b";")
        if (words := _OPERAND.findall(_BRACKETS.sub(b" ", text)))
    ]
    addresses, count, use = set(variables), 0, _Use.READS
    while len(addresses) > count:
        count = len(addresses)
        for (opcode, *operands), places in statements:
            if opcode not in _READING and not addresses.isdisjoint(places):
                use = _Use.WRITES
            if opcode in _READING or addresses.isdisjoint([opcode, *operands]):
                continue
            if opcode not in _ARITHMETIC or (opcode == b"mov" and len(operands) > 2):
                return _Use.GIVES_AWAY
            addresses.add(operands[0])
    return use


def texture_reads(ptx: bytes) -> dict[str, tuple[str, ...]]:
    """Return the ways in which each texture is read, such as "2d float" or "fetch int".

    A key is a kernel's parameter and an offset in it, such as "blur_param_0+8". Under a kernel's own symbol are the
    other reads that it can come to, whose textures are not known. A tensor map that it stores through has `MAP_STORE`.
    """
    code = functions(ptx) if b"tex." in ptx or b"tld4." in ptx else {}
    kernels = set(re.findall(rb"\.entry ([\w$]+)", ptx)) if code else set()
    found: dict[bytes, set[str]] = collections.defaultdict(set)
    unknown: dict[bytes, set[str]] = collections.defaultdict(set)
    for name, body in code.items():
        places = {register: b"%s+%s" % (at, offset or b"0") for register, at, offset in _PARAMETER_LOAD.findall(body)}
        for geometry, result, coordinate, register in _TEXTURE_READ.findall(body):
            way = f"{'fetch' if coordinate == b's' else geometry.decode()} {'float' if result == b'f' else 'int'}"
            (found[places[register]] if name in kernels and register in places else unknown[name]).add(way)
    bodies = code | dict(_INITIALISED.findall(ptx)) if unknown else {}
    for kernel in kernels if unknown else ():
        reached = _reached(bodies, [kernel.decode()])
        calls_by_pointer = any(b".callprototype" in code.get(name, b"") for name in reached)
        found[kernel].update(*(ways for name, ways in unknown.items() if calls_by_pointer or name in reached))
    found.update((place, {MAP_STORE}) for place in _stored_maps(ptx))
    return {place.decode(): tuple(sorted(ways)) for place, ways in found.items() if ways}


def _stored_maps(ptx: bytes) -> Iterator[bytes]:
    """Yield the places among the kernels' parameters of the tensor maps that they are seen to store through."""
    for name, body in functions(ptx).items() if _MAP_STORE.search(ptx) else ():
        places: dict[bytes, set[tuple[bytes, int]]] = collections.defaultdict(set)
        for register, source, offset in _ADDRESS_STEP.findall(body):
            known = {(source, 0)} if source.startswith(name + b"_param_") else places[source]
            places[register] |= {(parameter, at + int(offset or 0)) for parameter, at in known}
        for register in _MAP_STORE.findall(body):
            yield from (b"%s+%d" % place for place in places[register])


def debug_sections(ptx: bytes) -> dict[str, bytes]:
    """Assemble the DWARF of a `-G` compilation, with 0 for every address."""
    return {name.decode(): _assembled(text) for name, text in _DEBUG_SECTION.findall(ptx)}


def _assembled(text: bytes) -> bytes:
    def as_bytes(wide: re.Match[bytes]) -> bytes:
        size = int(wide[1]) // 8
        numbers = (int(item) if re.fullmatch(rb"\s*-?\d+\s*", item) else 0 for item in wide[2].split(b","))
        return b" ".join(b"%d" % (number >> 8 * at & 255) for number in numbers for at in range(size))

    listed = _WIDE_DATA.sub(as_bytes, re.sub(rb"//.*|[\w$]+:", b"", text))
    return bytes(map(int, listed.replace(b".b8", b" ").replace(b",", b" ").split()))
