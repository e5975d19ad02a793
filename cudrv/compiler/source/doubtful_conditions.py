"""Refusing an `#if` whose answer could depend on a header or an option that was left out, if a kernel needs it."""

import re
from collections.abc import Sequence

from cudrv.compiler import options
from cudrv.compiler.scan import lexer
from cudrv.compiler.scan.heads import Kind
from cudrv.compiler.scan.preprocessor import Conditional, Include
from cudrv.compiler.scan.program import ScannedProgram
from cudrv.compiler.scan.reachability import Reachable
from cudrv.compiler.source import header_kinds, library_names
from cudrv.errors import CompileError

# Only a compiler or a command line defines these.
_NEVER_FROM_A_HEADER = (
    r"__(?!LITTLE_ENDIAN_BITFIELD)\w+|_(WIN(32|64)|MSC_\w+|M_\w+|DEBUG|OPENMP)|WIN(32|64)|N?DEBUG|APPLE|MACOSX|linux"
    r"|unix|CUDART_VERSION"
)
_OF_THE_CPU = r"__(S?SSE\d|AVX|AMX|FMA|F16C|BMI|POPCNT|LZCNT|AES|PCLMUL|SHA|GFNI|VAES|ARM_|BIGGEST_ALIGNMENT)\w*"
_CHANGED_MACRO = re.compile(r"#\s*(?:define|undef)\s+(\w+)")
_FOR_DEVICE = re.compile(
    r'\b__(?:device|global|constant|shared)__\b|\btemplate\s*<\s*>|#\s*pragma\s+pack|#\s*include\s*"'
)


def check(program: ScannedProgram, reachable: Reachable) -> list[tuple[int, int]]:
    """Raise if such a condition matters. Otherwise return the spans of the #error lines under them, to be ignored."""
    doubted: dict[str, str] = {}
    headers = [(header, _macros_of(header.name)) for header in program.left_out]
    errors = []
    for group in sorted(program.conditionals, key=lambda each: each.start) if headers or asks_cpu(program) else ():
        inherited = [doubted[name] for name in program.macros_in(group.tested) | group.tested if name in doubted]
        if doubt := _header_doubt(group, headers) or _cpu_doubt(program, group) or next(iter(inherited), None):
            changed = _CHANGED_MACRO.findall(group.code)
            if not reachable.needed_names.isdisjoint(changed) or _has_device_code(program, reachable, group):
                raise CompileError(doubt)
            doubted.update(dict.fromkeys(changed, doubt))
            errors += group.errors
    return errors


def asks_cpu(program: ScannedProgram) -> bool:
    """Whether some `#if` tests a macro that the options for the host's CPU may define."""
    return any(_cpu_doubt(program, group) for group in program.conditionals)


def _message(group: Conditional, name: str, origin: str, cure: str) -> str:
    return f"{group.place}: error: a kernel depends on this #if, and {name} may be defined by {origin}. {cure}."


def _cpu_doubt(program: ScannedProgram, group: Conditional) -> str | None:
    for name in sorted(group.unknown) if options.CHOOSES_CPU in program.macros.history else ():
        if re.fullmatch(_OF_THE_CPU, name):
            return _message(group, name, "the -m options of -Xcompiler", f'Settle it by defines= or by "-U{name}"')
    return None


def _header_doubt(group: Conditional, headers: Sequence[tuple[Include, str]]) -> str | None:
    for name in sorted(group.unknown) if not group.is_guard else ():
        if not library_names.defines_macro(name):
            is_standard = header_kinds.is_system_macro(name)
            for header, macros in headers:
                if header.position <= group.end and (is_standard or (macros and re.fullmatch(macros, name))):
                    origin = f"{header.name}, which {header.place} includes. cudrv has not read that header"
                    cure = f'Give its folder in include_dirs=, or settle {name} by defines= or by the option "-U{name}"'
                    return _message(group, name, origin, f"Give {name} its value in defines=" if is_standard else cure)
    return None


def _macros_of(header: str) -> str:
    """Return a pattern for the macros that a header may define, beyond the standard ones."""
    if header_kinds.is_standard(header):
        return "__LITTLE_ENDIAN_BITFIELD" if header.startswith(("linux/", "asm/")) else ""
    if library := header_kinds.host_library(header):
        return library.macros
    return r"(CU|CCCL)\w*" if header_kinds.is_for_device(header) else rf"(?!(?:{_NEVER_FROM_A_HEADER})$).*"


def _has_device_code(program: ScannedProgram, reachable: Reachable, group: Conditional) -> bool:
    """Whether a branch has, or is part of, something that a kernel needs."""
    if any(
        each.start < group.end and group.start < each.end for each in reachable.needed if each.kind is not Kind.CLASS
    ):
        return True
    around = [each for each in program.declarations if each.start < group.start and group.end < each.end]
    if any(each not in reachable.needed for each in around):
        return False
    code = re.sub(r"(?m)^\s*#\s*(?!pragma|include).*", "", group.code)
    if around and code.strip():
        # In a class, it may be a field.
        return True
    declared = {name for each in reachable.needed for name in each.names}
    is_macro_use = bool(program.macros_in(lexer.WORD.findall(code))) and bool(
        _FOR_DEVICE.search(program.with_macros(code, group.start, group.end))
    )
    declares_type = re.findall(
        r"\b(?:struct|class|using|namespace)\s+(\w+)|\b(?:typedef|const(?:expr)?)\b[^;=(]*?(\w+)\s*[;=]", code
    )
    return (
        bool(_FOR_DEVICE.search(code)) or is_macro_use or any(a in declared or b in declared for a, b in declares_type)
    )
