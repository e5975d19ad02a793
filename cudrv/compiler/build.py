"""Compiling and linking a request, with the signature of each kernel in it."""

import collections
import contextlib
import re
from collections.abc import Sequence

from cudrv.bindings import nvrtc
from cudrv.compiler import bundled, diagnostics, options
from cudrv.compiler.binaries import formats, ptx
from cudrv.compiler.binaries.binary import Binary, Entry, Variable
from cudrv.compiler.reach.analysis import reach_of
from cudrv.compiler.request import CompileRequest, Wanted
from cudrv.compiler.scan.program import Role
from cudrv.compiler.source.link_inputs import LinkInput
from cudrv.compiler.translation_unit import TranslationUnit, nvrtc_options
from cudrv.compiler.types import symbols
from cudrv.errors import CompileError

_FIRST_WITH_SPECIFIC_FORM = 90
_OF_DEVICE_RUNTIME = re.compile(r"(__)?cuda[A-Z]")
_DEVICE_RUNTIMES_OWN = re.compile(
    r"(mem(cpy|set)_3d_device|cuda_device_runtime|__CNPRT|__cudaCDP|cudartError|_cpp1_ii_)"
)


def build(request: CompileRequest, arch: str, headers_in_memory: bool) -> Binary:
    """Compile for `arch`, or for its form with an "a", such as sm_90a, if the source needs that."""
    try:
        return _build(request, arch, headers_in_memory)
    except CompileError as error:
        has_specific_form = re.fullmatch(r"sm_\d+", arch) and int(arch[3:]) >= _FIRST_WITH_SPECIFIC_FORM
        if not has_specific_form or not diagnostics.needs_specific_architecture(error.log):
            raise
    return _build(request, f"{arch}a", headers_in_memory)


def _build(request: CompileRequest, arch: str, headers_in_memory: bool) -> Binary:
    if request.link_inputs and request.wanted and request.wanted.variable:
        return _variable_type(request, request.wanted, arch, headers_in_memory)
    units = [TranslationUnit(part, arch, headers_in_memory, bool(request.link_inputs)) for part in _parts(request)]
    for unit in units[1:]:
        if unit.whole and not any(each.is_on_device for each in unit.whole.program.declarations):
            raise _only_host_code(unit, "has no device code to link.")
    image, log, contents = _image(request, arch, units)
    if request.wanted:
        log = "\n".join(filter(None, [log, units[0].read_layouts()]))
        wanted = [entry for entry in units[0].entries() if entry.symbol in contents.kernels]
        variables = _changeable(units, wanted, contents.variables)
        binary = Binary(image, log, tuple(wanted), (), variables, texture_reads=_texture_reads(units))
        return _with_checks(binary, request, arch, units)

    # Kernels that were not read off the source take another compilation.
    described = {entry.symbol for unit in units for entry in unit.entries()}
    missed = collections.Counter(symbols.from_symbol(symbol) for symbol in contents.kernels if symbol not in described)
    if more := [name for name, count in missed.items() if name and count == 1]:
        for unit in units:
            if own := [name for name in more if len(units) == 1 or _may_declare(unit, name)]:
                unit.ask(own)
        image, log, contents = _image(request, arch, units)

    log = "\n".join(filter(None, [log, *(unit.read_layouts() for unit in units)]))
    defined = set(contents.kernels)
    entries = [entry for unit in units for entry in unit.entries() if entry.symbol in defined]
    entries = list({(entry.name, entry.symbol): entry for entry in entries}.values())
    names, described = {entry.name for entry in entries}, {entry.symbol for entry in entries}
    for symbol in contents.kernels:
        if symbol not in described and (name := symbols.from_symbol(symbol)):
            entries.append(Entry(symbol if name in names or missed[name] > 1 else name, symbol, None))
    templates = tuple(units[0].templates())
    if units[0].whole and not (contents.kernels or templates or contents.variables):
        raise _only_host_code(units[0], "has no kernel: it defines no __global__ function.")
    changeable = [variable.symbol for variable in contents.variables if not variable.constant]
    # Linked code may write a variable from another source.
    is_whole = image in (units[0].output.cubin, units[0].output.ptx)
    readers = ptx.readers(units[0].output.ptx if is_whole else b"", contents.kernels, changeable)
    binary = Binary(image, log, tuple(entries), templates, contents.variables, readers, _texture_reads(units))
    return _with_checks(binary, request, arch, units)


def _variable_type(request: CompileRequest, wanted: Wanted, arch: str, headers_in_memory: bool) -> Binary:
    """Describe a linked module's variable as the source that defines it does. The result has no image.

    Sources may use one name for different things. The linker leaves it to the definition with external linkage, or else
    to the first private one. A source that only declares the variable comes last.
    """
    found: dict[int, TranslationUnit] = {}
    for part in _parts(request):
        # LTO-IR does not show what it defines.
        flags = tuple(flag for flag in part.options if not options.has([flag], *options.LINK_TIME))
        try:
            unit = TranslationUnit(part._replace(options=flags, wanted=wanted), arch, headers_in_memory, True)
        except CompileError:
            continue
        code = unit.output.ptx
        defined = {each.symbol for each in formats.contents(code).variables if each.name == wanted.variable}
        if defined & formats.external_variables(code):
            found[0] = unit
            break
        found.setdefault(1 if defined else 2, unit)
    if not found:
        raise CompileError(f"no source of {request.name} declares {wanted.variable}")
    unit = found[min(found)]
    log = unit.read_layouts()
    return Binary(b"", log, tuple(unit.entries()), (), ())


def _with_checks(binary: Binary, request: CompileRequest, arch: str, units: Sequence[TranslationUnit]) -> Binary:
    """Add what the checks of a launch's accesses need. cudrv's own kernels have none."""
    if f"-D{bundled.MACRO}" in request.options:
        return binary
    is_cubin, has_lines = arch.startswith("sm_"), options.has(request.options, *options.DEBUG, *options.LINE_INFO)
    code = units[0].output.ptx if binary.image == units[0].output.cubin else b"" if is_cubin else binary.image
    if has_lines and not code:
        # Only some inputs can be linked into PTX.
        with contextlib.suppress(CompileError):
            code = _image(request, arch.replace("sm_", "compute_"), units)[0]
    waiters = ptx.grid_waiters(code or units[0].output.ptx, [entry.symbol for entry in binary.entries])
    return binary._replace(
        reach=reach_of(code, binary.entries), debug_ptx=code if has_lines else b"", grid_waiters=waiters
    )


def _texture_reads(units: Sequence[TranslationUnit]) -> dict[str, tuple[str, ...]]:
    """Of linked sources, one may read a texture that another passes on."""
    return ptx.texture_reads(units[0].output.ptx) if len(units) == 1 else {}


def _parts(request: CompileRequest) -> list[CompileRequest]:
    """Return a request for each source."""
    if not request.link_inputs:
        return [request]
    from cudrv.compiler import link

    flags = [options.RELOCATABLE] * (not options.is_relocatable(request.options))
    flags += [options.LINK_TIME_OPTIMISED] * link.optimises(request)
    main = request._replace(options=(*flags, *request.options))
    others = request.sources()[1:]
    return [main, *(main._replace(name=name, source=text, instances=(), wanted=None) for name, text in others)]


def _may_declare(unit: TranslationUnit, name: str) -> bool:
    return unit.program is None or name.rpartition("::")[2] in unit.program.flat.text


def _image(request: CompileRequest, arch: str, units: Sequence[TranslationUnit]) -> tuple[bytes, str, formats.Contents]:
    output = units[0].output
    undefined = [symbol for unit in units for symbol in ptx.undefined(unit.output.ptx)]
    uses_runtime = any(map(_OF_DEVICE_RUNTIME.match, undefined)) or any(map(_calls_runtime, units))
    if not request.link_inputs:
        if not (output.cubin if arch.startswith("sm_") else output.ptx):
            raise CompileError(f"{request.name} gave no machine code with the options {request.options}", output.log)
        contents = formats.contents(output.ptx)
        # Relocatable code with no kernel is an input for another module's link.
        is_relocatable = uses_runtime or options.is_relocatable(request.options)
        if not (undefined and is_relocatable and contents.kernels):
            return output.cubin or output.ptx, output.log, contents

    from cudrv.compiler import link

    inputs = [*map(_link_input, units), *([link.device_runtime()] if uses_runtime else [])]
    try:
        image, log = link.join(request, arch, inputs)
    except CompileError as error:
        calls = [
            call for unit in units if unit.whole for call in unit.whole.host_calls(diagnostics.unresolved(error.log))
        ]
        raise diagnostics.explained(request.name, "\n".join(calls)) if calls else error from None
    kernels, variables = formats.contents(image)
    if uses_runtime:
        kernels = [symbol for symbol in kernels if not _DEVICE_RUNTIMES_OWN.search(symbol)]
        variables = tuple(variable for variable in variables if not _DEVICE_RUNTIMES_OWN.search(variable.symbol))
    log = "\n".join(filter(None, [*(unit.output.log for unit in units), log]))
    return image, log, formats.Contents(kernels, variables)


def _calls_runtime(unit: TranslationUnit) -> bool:
    """LTO-IR does not show what it calls."""
    if unit.whole:
        return unit.whole.uses_device_runtime
    return bool(unit.output.lto_ir) and unit.program is not None and "<<<" in unit.program.flat.code


def _link_input(unit: TranslationUnit) -> LinkInput:
    output = unit.output
    return unit.name, *((formats.LTO_IR, output.lto_ir) if output.lto_ir else (formats.PTX, output.ptx))


def _changeable(
    units: Sequence[TranslationUnit], kernels: Sequence[Entry], variables: Sequence[Variable]
) -> tuple[Variable, ...]:
    """Return the variables that `kernels` use, but for constants and the tables in NVIDIA's headers."""
    if len(units) == 1 and (code := units[0].output.ptx):
        used = ptx.used_by(code, [entry.symbol for entry in kernels])
        variables = [variable for variable in variables if variable.symbol in used]
    return tuple(variable for variable in variables if any(_can_change(unit, variable) for unit in units))


def _can_change(unit: TranslationUnit, variable: Variable) -> bool:
    if (program := unit.program) is None:
        return True
    readable = diagnostics.readable(variable.symbol.partition("$")[0])
    name = re.sub(r"<.*", "", readable.rpartition(")::")[2]).rpartition("::")[2]
    if variable.symbol.startswith("_ZZ"):
        statics = re.findall(rf"\b((?:\w+\s+)*static\b[^;=(]*?)\b{re.escape(name)}\b", program.flat.text)
        return not all(re.search(r"\bconst(expr)?\b[^*]*$", words) for words in statics)
    declared = [each for each in program.named.get(name, ()) if program.roles[each] is Role.DEVICE_VARIABLE]
    # `Module.variable` can write one that is only const, and such a struct may have a mutable field.
    return any("constexpr" not in each.specifiers for each in declared)


def _only_host_code(unit: TranslationUnit, problem: str) -> CompileError:
    """A mistake can make device code look like host code, so NVRTC's words for that are shown too."""
    headers = [each.name for each in unit.program.left_out] if unit.program else []
    hints = [diagnostics.missing_header(name) for name in headers if not diagnostics.is_known_header(name)]
    errors = [each for each in unit.errors_as_written if not diagnostics.mentions_host_code(each.text)]
    log = "\n".join(f"{each.place}: error: {each.text}" for each in errors[:3])
    return CompileError("\n\n".join(filter(None, [f"{unit.name} {problem}", *hints[:5], log])), log)


def build_lto_ir(request: CompileRequest, arch: str) -> bytes:
    """Compile device functions for a linker to inline."""
    flags = [options.LINK_TIME_OPTIMISED, options.RELOCATABLE, *nvrtc_options(request.options, arch, False)]
    return nvrtc.compile(request.source, request.name, flags, request.headers, ()).lto_ir
