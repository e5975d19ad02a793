"""Adding a check before each access to global memory in a module's PTX, for debug mode.

The checks read one variable, which is all zeros except during a checked launch. A bad access is recorded there and
sent to spare bytes instead, so that the instruction itself needs no change and a load gives zero.
A thread that goes on making bad accesses is ended, since it may be in a loop that only a real one could finish.
"""

import math
import re
import struct
from typing import NamedTuple

from cudrv.compiler.binaries import pointer_origins, ptx, statements
from cudrv.compiler.binaries.global_accesses import LEAST_ROOM, REGISTERS, GlobalAccess, global_access
from cudrv.compiler.binaries.pointer_origins import Origin
from cudrv.compiler.binaries.statements import GENERIC, Statement

VARIABLE = "__cudrv_checks"
HEADER = struct.Struct("<QQ")
"""The variable starts with the address and the number of the forbidden ranges, each a start and an end, in order."""
RECORD = struct.Struct("<IIQ6IQ")
"""Then comes the first bad access: whether there is one, its site, address, thread's and block's index, and size."""
COUNTS = struct.Struct("<4096x")
"""Then come counts of the bad accesses. Threads share these 1024 words by a hash of their indices."""
RANGE = struct.Struct("<QQ")
"""Then, for each of `CheckedPtx.pointers`, the range of its array, or zeros if it has none.

An access whose pointer is not known has a range of its own there. It starts as zeros, and the first thread to search
the forbidden ranges sets it to the gap that it found, which saves most other threads the search.
"""

_COUNTS_AT = HEADER.size + RECORD.size
_RANGES_AT = _COUNTS_AT + COUNTS.size
_MOST_SKIPPED = 2048
_VARIABLES = re.compile(r"(?m)^(?:\.\w+ )?\.(global|const) [^=;\n]*?\.[bsuf](\d+)\s+([\w$]+)((?:\[\d+\])*)\s*[=;]")
_START = re.compile(r"(?m)^\s*\.address_size\s+64\b.*")
_OWN_LIMITS = re.compile(r"\.(?:maxntid|reqntid|maxnreg)\b|\b(?:wgmma|setmaxnreg)\.")
_SIGNATURE = """.func (.param .b64 __cudrv_result) __cudrv_checked(
    .param .b64 __cudrv_address, .param .b64 __cudrv_size, .param .b64 __cudrv_alignment, .param .b64 __cudrv_own_end,
    .param .b64 __cudrv_gap, .param .b32 __cudrv_site, .param .b32 __cudrv_writes, .param .b64 __cudrv_slack)"""
_DECLARATIONS = f"""
.visible .global .align 16 .b8 {VARIABLE}[{{nbytes}}];
.global .align 128 .b8 __cudrv_spare[{{spare}}];
{_SIGNATURE};
"""
# It returns the address to use. An access with an array of its own comes here only if it has missed that.
# The slack is how many of its bytes may lie outside an array, at either end.
_FUNCTION = f"""
{_SIGNATURE}
{{
    .reg .pred %p<3>;
    .reg .b32 %r<3>;
    .reg .b64 %address, %end, %table, %low, %high, %middle, %start, %stop, %word, %below, %above, %first;
    ld.param.b64 %address, [__cudrv_address];
    ld.global.v2.u64 {{%table, %high}}, [{VARIABLE}];
    setp.eq.u64 %p1, %table, 0;
    @%p1 bra DONE;
    ld.param.b64 %word, [__cudrv_size];
    setp.eq.u64 %p1, %word, 0;
    @%p1 bra DONE;
    add.s64 %end, %address, %word;
    setp.lt.u64 %p1, %end, %address;
    ld.param.b64 %word, [__cudrv_own_end];
    setp.ne.or.u64 %p1, %word, 0, %p1;
    ld.param.b64 %word, [__cudrv_alignment];
    sub.s64 %word, %word, 1;
    and.b64 %word, %word, %address;
    setp.ne.or.u64 %p1, %word, 0, %p1;
    @%p1 bra BAD;
    ld.param.b64 %word, [__cudrv_slack];
    add.s64 %first, %address, %word;
    sub.s64 %end, %end, %word;
    mov.u64 %low, 0;
    mov.u64 %below, 0;
    mov.u64 %above, -1;
SEARCH:
    setp.ge.u64 %p1, %low, %high;
    @%p1 bra ALLOWED;
    add.s64 %middle, %low, %high;
    shr.u64 %middle, %middle, 1;
    shl.b64 %word, %middle, 4;
    add.s64 %word, %word, %table;
    ld.global.v2.u64 {{%start, %stop}}, [%word];
    setp.le.u64 %p1, %end, %start;
    setp.ge.u64 %p2, %first, %stop;
    @%p1 mov.u64 %high, %middle;
    @%p1 mov.u64 %above, %start;
    @%p2 add.s64 %low, %middle, 1;
    @%p2 mov.u64 %below, %stop;
    or.pred %p1, %p1, %p2;
    @%p1 bra SEARCH;
VARIABLES
BAD:
    atom.global.exch.b32 %r1, [{VARIABLE}+{HEADER.size}], 1;
    setp.ne.u32 %p1, %r1, 0;
    @%p1 bra DIVERT;
    ld.param.b32 %r1, [__cudrv_site];
    st.global.u32 [{VARIABLE}+{HEADER.size + 4}], %r1;
    st.global.u64 [{VARIABLE}+{HEADER.size + 8}], %address;
    ld.param.b64 %word, [__cudrv_size];
    st.global.u64 [{VARIABLE}+{HEADER.size + 40}], %word;
INDICES
DIVERT:
COUNT
    ld.param.b32 %r1, [__cudrv_writes];
    mul.wide.u32 %word, %r1, ROOM;
    mov.u64 %address, __cudrv_spare;
    add.s64 %address, %address, %word;
    bra DONE;
ALLOWED:
    ld.param.b64 %word, [__cudrv_gap];
    setp.eq.u64 %p1, %word, 0;
    @%p1 bra DONE;
    mov.u64 %start, {VARIABLE};
    add.s64 %word, %word, %start;
    ld.global.u64 %stop, [%word+8];
    setp.eq.u64 %p1, %stop, 0;
    @%p1 st.global.v2.u64 [%word], {{%below, %above}};
DONE:
    st.param.b64 [__cudrv_result], %address;
    ret;
}}
"""
_IN_VARIABLE = """    mov.u64 %start, {symbol};
    cvta.{space}.u64 %start, %start;
    add.s64 %stop, %start, {nbytes};
    setp.ge.u64 %p1, %first, %start;
    setp.le.and.u64 %p1, %end, %stop, %p1;
    @%p1 bra DONE;
"""
_INDICES = "".join(
    f"    mov.u32 %r1, %{name};\n    st.global.u32 [{VARIABLE}+{HEADER.size + 16 + 4 * at}], %r1;\n"
    for at, name in enumerate(f"{kind}.{axis}" for kind in ("tid", "ctaid") for axis in "xyz")
)
_HASH = "".join(
    f"    mov.u32 %r2, %{name};\n    mad.lo.u32 %r1, %r2, {factor}, %r1;\n"
    for name, factor in {"tid.y": 33, "tid.z": 67, "ctaid.x": 257, "ctaid.y": 521, "ctaid.z": 769}.items()
)
_COUNT = f"""    mov.u32 %r1, %tid.x;
{_HASH}    and.b32 %r1, %r1, {COUNTS.size // 4 - 1};
    mul.wide.u32 %word, %r1, 4;
    mov.u64 %start, {VARIABLE};
    add.s64 %word, %word, %start;
    atom.global.add.u32 %r1, [%word+{_COUNTS_AT}], 1;
    setp.ge.u32 %p1, %r1, {_MOST_SKIPPED};
    @%p1 exit;
"""
_IF_GLOBAL = "isspacep.global %cudrv_ok, %cudrv_at;\n@!%cudrv_ok bra {label};\n"
# The generic address of a parameter lies inside the window of global memory, as that of a constant may.
_UNLESS_PARAMETER = "isspacep.param %cudrv_ok, %cudrv_at;\n@%cudrv_ok bra {label};\n"
_IN_RANGE = f"""ld.global.v2.u64 {{{{%cudrv_start, %cudrv_end}}}}, [{VARIABLE}+{{at}}];
{{bytes_inside}}setp.lt.and.u64 %cudrv_ok, %cudrv_at, %cudrv_end, %cudrv_ok;
and.b64 %cudrv_start, %cudrv_at, {{mask}};
setp.eq.and.u64 %cudrv_ok, %cudrv_start, 0, %cudrv_ok;
@%cudrv_ok bra {{label}};
"""
_ALL_BYTES = """setp.ge.u64 %cudrv_ok, %cudrv_at, %cudrv_start;
add.s64 %cudrv_start, %cudrv_at, %cudrv_size;
setp.le.and.u64 %cudrv_ok, %cudrv_start, %cudrv_end, %cudrv_ok;
"""
_ANY_BYTE = """add.s64 %cudrv_last, %cudrv_at, 3;
setp.ge.u64 %cudrv_ok, %cudrv_last, %cudrv_start;
"""
_CALL = """{{
.param .b64 cudrv_0;
.param .b64 cudrv_1;
.param .b64 cudrv_2;
.param .b64 cudrv_3;
.param .b64 cudrv_4;
.param .b32 cudrv_5;
.param .b32 cudrv_6;
.param .b64 cudrv_7;
.param .b64 cudrv_result;
st.param.b64 [cudrv_0], %cudrv_at;
st.param.b64 [cudrv_1], %cudrv_size;
st.param.b64 [cudrv_2], {alignment};
st.param.b64 [cudrv_3], {own_end};
st.param.b64 [cudrv_4], {gap};
st.param.b32 [cudrv_5], {site};
st.param.b32 [cudrv_6], {writes};
st.param.b64 [cudrv_7], {slack};
call (cudrv_result), __cudrv_checked, (cudrv_0, cudrv_1, cudrv_2, cudrv_3, cudrv_4, cudrv_5, cudrv_6, cudrv_7);
ld.param.b64 %cudrv_at, [cudrv_result];
}}
"""


class CheckSite(NamedTuple):
    alignment: int
    writes: bool
    line: str
    origin: Origin | None
    """The kernel's pointer that its address is made from, if that is known."""


class CheckedPtx(NamedTuple):
    image: bytes
    sites: list[CheckSite]
    pointers: list[Origin | None]
    """What each range in the variable is for: a pointer of any of the kernels, or an access with no known pointer."""
    uses_drivers_memory: bool
    """Whether it calls `malloc`, or has a grid barrier, whose counter the driver allocates."""

    @property
    def nbytes(self) -> int:
        """The size of the variable."""
        return _RANGES_AT + RANGE.size * len(self.pointers)


def with_checks(code: bytes) -> CheckedPtx:
    """Raise `statements.UnreadableError` for PTX that cannot be given checks."""
    code = code.rstrip(b"\0")
    text, files = code.decode("latin-1"), statements.file_names(code)
    if (start := _START.search(text)) is None:
        raise statements.UnreadableError("no 64-bit addresses")
    checked = CheckedPtx(b"", [], [], bool(re.search(r"\.extern \.func[^;]*\bmalloc\b|%envreg", text)))
    kernels, passes_parameters = set(re.findall(rb"\.entry\s+([\w$]+)", code)), "cvta.param" in text
    # Without optimisation, the assembler cannot fit a function into its caller's limit on registers.
    is_optimised = not re.search(r"\.target\b.*\bdebug\b", text[: start.end()])
    parts, done, room = [], start.end(), LEAST_ROOM
    for name, (first, last) in ptx.function_spans(code).items():
        head, _, body = text[first : last - 1].partition("{")
        listed = list(statements.statements(body))
        origins = pointer_origins.of_registers(head, listed) if name in kernels else {}
        # The checks take registers, and must not lower the number of threads that a block may have.
        limit = ".maxnreg 64\n" * (name in kernels and is_optimised and not _OWN_LIMITS.search(text, first, last))
        parts += [text[done:first], head, limit, "{"]
        done = body_start = first + len(head) + 1
        declarations: list[str] = []
        for statement in listed:
            if statement.opcode == ".reg":
                declarations.append(statement.operands[0])
            elif (access := global_access(statement.opcode, statement.operands, declarations)) is not None:
                site, room = _Site(statement, access, checked, origins, files), max(room, access.room)
                parts += [text[done : body_start + statement.start], site.text(passes_parameters)]
                done = body_start + statement.end
    # Reads go to the first half of the spare bytes, which stays zeros, and writes to the second.
    before = text[: start.end()] + _DECLARATIONS.format(nbytes=checked.nbytes, spare=2 * room)
    function = _function(text, room)
    # Debug sections come last.
    rest, dot, sections = re.split(r"(?m)(^\s*\.(?=file\b|section\b)|\Z)", text[done:], maxsplit=1)
    after = function if ".entry" not in sections and ".func" not in sections else ""
    whole = "".join([before, *parts, rest, after, dot, sections, "" if after else function])
    return checked._replace(image=whole.encode("latin-1") + b"\0")


def _function(text: str, room: int) -> str:
    tests = [
        _IN_VARIABLE.format(
            space=space, symbol=symbol, nbytes=int(bits) // 8 * math.prod(map(int, re.findall(r"\d+", extents)))
        )
        for space, bits, symbol, extents in _VARIABLES.findall(text)
        if "__cudrv_tag" not in symbol
    ]
    # A grid barrier or an mbarrier would wait for an ended thread for ever.
    function = _FUNCTION.replace("COUNT\n", "" if "%envreg" in text or "mbarrier." in text else _COUNT)
    return function.replace("ROOM", str(room)).replace("INDICES\n", _INDICES).replace("VARIABLES\n", "".join(tests))


class _Site:
    """One access, which this adds to `checked`."""

    def __init__(
        self,
        statement: Statement,
        access: GlobalAccess,
        checked: CheckedPtx,
        origins: dict[str, Origin],
        files: dict[int, str],
    ) -> None:
        self._statement, self._access, self._number = statement, access, len(checked.sites)
        kind = access.kind
        if (address := statements.split_address(statement.operands[kind.address])) is None:
            raise statements.UnreadableError(f"the address {statement.operands[kind.address]}")
        self._base, self._offset = address
        pointer = origins.get(self._base) if kind.space == "global" else None
        if pointer is None or pointer not in checked.pointers:
            checked.pointers.append(pointer)
        self._has_pointer = pointer is not None
        index = checked.pointers.index(pointer) if self._has_pointer else len(checked.pointers) - 1
        self._range_at = _RANGES_AT + RANGE.size * index
        checked.sites.append(CheckSite(kind.size, kind.writes, statements.source_line(statement.place, files), pointer))

    def text(self, passes_parameters: bool) -> str:
        """Return what takes the place of the statement."""
        (opcode, _, guard, *_), (kind, operands, measuring, _, diverting) = self._statement, self._access
        label, is_generic = f"$cudrv_{self._number}", kind.space == GENERIC
        own_end, gap = ("%cudrv_end", 0) if self._has_pointer else (0, self._range_at)
        bytes_inside, slack = (_ANY_BYTE, 3) if kind.may_be_widened else (_ALL_BYTES, 0)
        parts = [
            f"\n{{\n.reg .pred %cudrv_ok;\n.reg .b64 %cudrv_at, %cudrv_start, %cudrv_end, %cudrv_last;\n{REGISTERS}",
            f"mov.u64 %cudrv_at, {self._base};\nadd.s64 %cudrv_at, %cudrv_at, {self._offset};\n{measuring}",
            f"@{guard[1:] if guard.startswith('!') else f'!{guard}'} bra {label};\n" if guard else "",
            (_IF_GLOBAL + _UNLESS_PARAMETER * passes_parameters).format(label=label) if is_generic else "",
            _IN_RANGE.format(at=self._range_at, bytes_inside=bytes_inside, mask=kind.size - 1, label=label),
            "mov.u64 %cudrv_last, %cudrv_at;\n" if diverting else "",
            _CALL.format(
                alignment=kind.size, own_end=own_end, gap=gap, site=self._number, writes=int(kind.writes), slack=slack
            ),
            f"setp.ne.u64 %cudrv_ok, %cudrv_at, %cudrv_last;\n@%cudrv_ok {diverting}" if diverting else "",
        ]
        operands = [*operands[: kind.address], "[%cudrv_at]", *operands[kind.address + 1 :]]
        return f"{''.join(parts)}{label}:\n{f'@{guard} ' * bool(guard)}{opcode} {', '.join(operands)};\n}}"
