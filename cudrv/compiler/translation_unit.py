"""One source's trips through NVRTC, and the signatures that they give.

A source is compiled as it is written if NVRTC takes it. Otherwise it is a whole program, whose host code is left out.
"""

import contextlib
import math
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from cudrv.bindings import nvrtc
from cudrv.compiler import bundled, diagnostics, options, precompiled, toolchain
from cudrv.compiler.binaries import ptx
from cudrv.compiler.binaries.binary import Entry, Template
from cudrv.compiler.request import CompileRequest
from cudrv.compiler.scan import kernels, lexer, predefined
from cudrv.compiler.scan.heads import Declaration
from cudrv.compiler.scan.parameter_names import ParameterNamer
from cudrv.compiler.scan.program import ScannedProgram
from cudrv.compiler.scan.reachability import Reachable, exported_functions
from cudrv.compiler.source import doubtful_conditions, macro_isolation, prelude
from cudrv.compiler.types import classes, host_layouts, queries, signature, symbols, type_spellings
from cudrv.compiler.types.ctype import CType, Kind, lacks_layout
from cudrv.compiler.types.queries import Query
from cudrv.compiler.types.resizing import may_resize, refuse_resized_types
from cudrv.compiler.whole_program import WholeProgram
from cudrv.errors import CompileError

_HELPER, _TRAILER, _IMPLICIT = "__cudrv_signature.cuh", "__cudrv_queries.cuh", "__cudrv_implicit.h"
# A source may include itself.
_INCLUDE_TRAILER = f'\n\n#if __INCLUDE_LEVEL__ == 0\n#include "{_TRAILER}"\n#endif\n'.encode()
_LAYOUTS = "__cudrv_layouts.cuh"
_HASTY = ("Ofc", "Ofast-compile")
_NOT_WITH_DEBUG = ("gpu-architecture", *options.LINK_TIME, "dopt", *_HASTY)
# Before this, -G fails on much of the standard library. As unused device functions, the kernels give no code.
_FIRST_WITH_SOUND_DEBUG = (12, 8)
_WITHOUT_KERNELS = "".join(
    f"#undef {name.partition('(')[0]}\n#define {name} {text}\n"
    for name, text in {
        "__global__": "__device__ __inline__",
        "__grid_constant__": "",
        **dict.fromkeys(("__launch_bounds__(...)", "__cluster_dims__(...)", "__maxnreg__(...)"), ""),
    }.items()
)
# In these releases one compilation with -G or -Ofc turns an optimisation off for the rest of the process. Every later
# kernel, another library's too, would copy its struct parameters to local memory, and could take twice as long.
_FORGETFUL, _KEEP_STRUCTS_IN_PLACE = ((12, 5), (13, 5)), ["-Xnvvm=-Xopt", "-Xnvvm=-lsa-opt=1"]
_MOST_ATTEMPTS = 60
_SECONDS_FOR_DAMAGED_SOURCE = 30


class _Debug(NamedTuple):
    """What a compilation to PTX with debug information adds to the source."""

    expressions: Sequence[str]
    reports: Sequence[classes.Replacement]
    without_kernels: bool


def nvrtc_options(given: Sequence[str], arch: str, headers_in_memory: bool) -> list[str]:
    """With `headers_in_memory`, NVRTC is not told of the user's folders."""
    pairs = [pair for pair in options.normalised(given) if not (headers_in_memory and pair[0] == options.FOLDER)]
    folders = bundled.header_folders(toolchain.loaded().header_folders)
    # With this option NVRTC takes NVIDIA's own cuda.h.
    if options.has(given, *options.DEFAULT_DEVICE):
        folders.append(folders.pop(0))
    # An older NVRTC leaves an anonymous struct out of its parent's layout, with only this warning.
    ours = ["--diag-error=64"] * (nvrtc.version() < diagnostics.FIRST_WITH_ANONYMOUS_STRUCTS)
    keeps = _FORGETFUL[0] <= nvrtc.version() <= _FORGETFUL[1] and not options.has(given, *options.DEBUG, *_HASTY)
    ours += _KEEP_STRUCTS_IN_PLACE * keeps
    # NVRTC's own cache starts the driver, which would leave a later fork unable to use CUDA.
    own = [f"{kind}={text}" if kind else text for kind, text in pairs]
    return [f"--gpu-architecture={arch}", "--no-cache", *own, *ours, *(f"-I{folder}" for folder in folders)]


class TranslationUnit:
    """A request's main source, compiled with the kernels that it seems to have."""

    output: nvrtc.Output

    def __init__(self, request: CompileRequest, arch: str, headers_in_memory: bool, is_linked: bool) -> None:
        self.name = request.name
        self._request, self._arch, self._headers_in_memory = request, arch, headers_in_memory
        self._flags = nvrtc_options(request.options, arch, headers_in_memory)
        self._refused: set[str] = set()
        """Pointers that NVRTC has no kernel for."""
        self._more: list[Query] = []
        self._with_layouts: dict[str, tuple[CType, ...]] = {}
        """The parameters that `read_layouts` has completed, by their kernel's pointer."""
        self._has_implicit_names, self._is_linked = False, is_linked
        self._seconds = math.inf
        self._scanned: ScannedProgram | None = None
        self.whole: WholeProgram | None = None
        self.errors_as_written: list[diagnostics.Message] = []
        try:
            self._scanned = ScannedProgram(request, arch, toolchain.loaded(), {})
        except lexer.LimitError as error:
            raise CompileError(f"{self.name} did not compile:\n{error}", str(error)) from None
        except CompileError as error:
            self._compile_unscanned(error)
            return
        # Relocatable code with no kernel is an input for another module's link.
        self._is_linked |= options.is_relocatable(request.options) and not self._scanned.kernels
        needs_host = self._scanned.certainly_needs_host or doubtful_conditions.asks_cpu(self._scanned)
        needs_host = needs_host or host_layouts.differ(request, arch, self._scanned)
        if not needs_host or options.has(request.options, *options.DEFAULT_DEVICE):
            try:
                self._compile()
                return
            except CompileError as error:
                # Then it got past the front end, or did not get that far.
                if not diagnostics.errors(error.log) and "At end of source" not in error.log:
                    raise self._explained(error) from None
                self._refused.clear()
                self.errors_as_written = diagnostics.errors(error.log)
        self.whole = WholeProgram(request, arch, self._scanned, self._is_linked)
        self._compile_whole(self.whole)

    def _compile_unscanned(self, problem: CompileError) -> None:
        """Let NVRTC judge a source that seems damaged, but not for long: some damage sends it into an endless loop."""
        self._seconds = _SECONDS_FOR_DAMAGED_SOURCE
        try:
            self._compile()
        except TimeoutError:
            raise diagnostics.explained(self.name, str(problem)) from None
        except CompileError as error:
            # NVRTC has the better words for damage, unless it stops at host code first.
            if diagnostics.mentions_host_code(error.log):
                raise diagnostics.explained(self.name, str(problem)) from None
            raise self._explained(error) from None
        texts = (self._request.source, *self._request.headers.values())
        if any(classes.MAY_DIFFER.search(text.decode("latin-1")) for text in texts):
            reason = "It packs or aligns a class, which cudrv can check only in a source that it can read."
            raise diagnostics.explained(self.name, f"{problem}\n{reason}")

    def _compile_whole(self, whole: WholeProgram) -> None:
        try:
            self._compile()
        except CompileError as error:
            raise self._explained(error) from None
        if calls := whole.host_calls(ptx.undefined(self.output.ptx)):
            raise diagnostics.explained(self.name, "\n".join(calls))
        warnings = [*whole.warnings(), diagnostics.without_ours(self.output.log)]
        self.output = self.output._replace(log="\n".join(filter(None, warnings)))

    @property
    def program(self) -> ScannedProgram | None:
        """None if the source could not be read, though NVRTC took it."""
        return self.whole.program if self.whole else self._scanned

    def _explained(self, error: CompileError) -> CompileError:
        if not error.log:
            return error
        return diagnostics.explained(self.name, error.log, self.whole.hints(error.log) if self.whole else ())

    def ask(self, names: Sequence[str]) -> None:
        """Compile again for the signatures of more kernels. Those that C++ cannot name are left without."""
        self._more += [Query(name, f"&::{name}") for name in names]
        log = self.output.log
        self._compile()
        self.output = self.output._replace(log=log)

    def _compile(self) -> None:
        for attempt in range(_MOST_ATTEMPTS, 0, -1):
            self._queries = [query for query in self._all_queries() if query.pointer not in self._refused]
            try:
                self.output = self._run(self.whole)
                return
            except CompileError as error:
                if attempt == 1 or not self._recover(error.log):
                    raise

    def _recover(self, log: str) -> bool:
        """Change what could have caused the errors in `log`, and return whether there was anything to change."""
        if self.whole and self.whole.recover(log):
            return True
        if not self.whole and not self._has_implicit_names and diagnostics.lacks_implicit_names(log):
            self._has_implicit_names = True
            return True
        guessed = [query for query in self._queries if not query.is_required]
        if not diagnostics.errors(log) and (about_names := diagnostics.about_names(log)):
            blamed = [
                query for query in self._queries if re.search(rf"{re.escape(query.pointer)}(?![\w<])", about_names)
            ]
            refused = [query for query in blamed or guessed if not query.is_required]
        else:
            refused = [query for query in guessed if not query.is_certain]
        self._refused.update(query.pointer for query in refused)
        return bool(refused)

    def _all_queries(self) -> list[Query]:
        request, program = self._request, self.program
        if request.wanted:
            return queries.of_wanted(program, request.wanted)
        found = queries.of_plain_kernels(program) if program else []
        found += [*self._more, *map(queries.of_name, request.instances)]
        # In a source that is compiled as it is written, only explicit instantiations have instances.
        spelt_out = self.whole.instances if self.whole else kernels.explicit_instances(program) if program else []
        return found + queries.of_instances(spelt_out)

    def read_layouts(self) -> str:
        """Find the fields of the kernels' structs, if they take any. That takes one more compilation, with -G.

        Return a warning if that fails, and otherwise "". Raise if a struct's layout is not nvcc's.
        """
        if f"-D{bundled.MACRO}" in self._request.options:
            return ""
        lacking = {
            query.pointer: parameters
            for query in self._queries
            if any(map(lacks_layout, parameters := self._parameters(query.pointer)))
            and not any(each.kind is Kind.REFERENCE for each in parameters)
        }
        program = self.program
        if program and may_resize(program):
            refuse_resized_types(program, self._needed(program))
        if program and classes.has_attributes(program):
            self._check_classes(program)
        if not lacking:
            return ""
        from cudrv.compiler.types import dwarf

        try:
            output = self._run_for_layouts(list(map(dwarf.expression, lacking)), self.whole)
        except CompileError as error:
            return f"{self.name}: warning: only the sizes of its structs are checked, as it fails with -G:\n{error.log}"
        layouts = dwarf.Layouts(output.ptx, program.flat.code if program else "")
        for pointer, parameters in lacking.items():
            self._with_layouts[pointer] = layouts.completed(output.lowered[dwarf.expression(pointer)], parameters)
        return ""

    def _check_classes(self, program: ScannedProgram) -> None:
        """Raise if NVRTC lays out a class of the device code otherwise than nvcc, or if that cannot be found out."""
        whole = self.whole
        if not whole and options.has(self._request.options, *options.DEFAULT_DEVICE):
            program = ScannedProgram(self._request, self._arch, toolchain.loaded(), {}, has_host=False)
        if not classes.Classes(program, self._needed(program), self._asked()).doubtful:
            return
        from cudrv.compiler.types import dwarf, packing

        # Only a whole program's text can be edited, since a class may be in a header or come from a macro.
        whole, reports_all = whole or WholeProgram(self._request, self._arch, program, self._is_linked), False
        while (found := classes.Classes(whole.program, whole.reachable.needed, self._asked())).doubtful:
            try:
                # These instantiate the classes that the parameters only point to.
                signatures = [signature.expression(query.pointer) for query in self._queries]
                output = self._run_for_layouts(signatures, whole, found.reports(reports_all))
            except CompileError as error:
                if self.whole or not whole.recover(error.log):
                    raise found.unchecked(error.log) from None
                continue
            if not packing.check(found, dwarf.Layouts(output.ptx, "")) or reports_all:
                return
            reports_all = True

    def _run_for_layouts(
        self, expressions: Sequence[str], whole: WholeProgram | None, reports: Sequence[classes.Replacement] = ()
    ) -> nvrtc.Output:
        if nvrtc.version() < _FIRST_WITH_SOUND_DEBUG:
            # That fails on explicit instantiations, and on kernels that launch kernels.
            with contextlib.suppress(CompileError):
                return self._run(whole, _Debug(expressions, reports, without_kernels=True))
        return self._run(whole, _Debug(expressions, reports, without_kernels=False))

    def _asked(self) -> str:
        """Return the text of the instances that the user has asked for."""
        wanted = self._request.wanted
        return " ".join([*self._request.instances, *((wanted.name, *(wanted.arguments or ())) if wanted else ())])

    def _needed(self, program: ScannedProgram) -> set[Declaration]:
        if self.whole:
            return self.whole.reachable.needed
        names = lexer.WORD.findall(program.with_macros(self._asked(), *[program.flat.length] * 2))
        roots = [*program.kernels, *(exported_functions(program) if self._is_linked else ())]
        return Reachable(program, roots, names, lambda _: False, ()).needed

    def _parameters(self, pointer: str) -> tuple[CType, ...]:
        return self._with_layouts.get(pointer) or signature.parse(self.output.lowered[signature.expression(pointer)])

    def _run(self, whole: WholeProgram | None, debug: _Debug | None = None) -> nvrtc.Output:
        request = self._request
        if whole:
            text = whole.source_with(debug.reports) if debug and debug.reports else whole.source
            start, source, flags = whole.prelude, text.encode("latin-1"), whole.flags(self._flags)
        else:
            request = macro_isolation.isolated(request) if self._headers_in_memory else request
            start, source, flags = self._prelude(), b"#line 1\n" + request.source, self._flags
        headers = {**request.headers, _HELPER: bundled.bundled_source(signature.HEADER)}
        if trailer := type_spellings.declarations(request, self._code()) + "".join(
            q.declarations for q in self._queries
        ):
            source, headers[_TRAILER] = source + _INCLUDE_TRAILER, trailer.encode("latin-1")
        pointers = dict.fromkeys(query.pointer for query in self._queries)
        expressions = [*pointers, *(debug.expressions if debug else map(signature.expression, pointers))]
        helpers = f'#include "{_HELPER}"\n'
        if debug:
            # The macro of -G could change a layout.
            start = "#undef __CUDACC_DEBUG__\n" * (not options.has(flags, *options.DEBUG)) + start
            flags = [flag for flag in flags if not options.has([flag], *_NOT_WITH_DEBUG, *options.DEBUG)]
            flags += [f"--gpu-architecture={self._arch.replace('sm_', 'compute_')}", "-G"]
            flags += ["--disable-warnings"] * bool(debug.reports)
            helpers, headers[_LAYOUTS] = f'{helpers}#include "{_LAYOUTS}"\n', bundled.bundled_source("layouts.cuh")
            if debug.without_kernels:
                helpers, expressions = helpers + _WITHOUT_KERNELS, list(debug.expressions)
                # The classes in a kernel template report themselves only if something uses the instance.
                uses = "".join(f"(void){pointer};" for pointer in pointers if debug.reports)
                source += f"\n__device__ inline void __cudrv_use() {{ {uses} }}\n".encode() * bool(uses)
        precompiles = prelude.is_heavy(start) and self._may_precompile(whole)
        source = f"{start}{precompiled.STOP * precompiles}{helpers}".encode("latin-1") + source

        def run(flags: Sequence[str]) -> nvrtc.Output:
            return nvrtc.compile(source, request.name, flags, headers, expressions, self._seconds)

        return precompiled.compile(start, flags, run, at_once=not debug) if precompiles else run(flags)

    def _code(self) -> str:
        return self.whole.device_code if self.whole else self.program.flat.code if self.program else ""

    def _prelude(self) -> str:
        heavy = prelude.of_device_source(self.program) if self.program and self._may_precompile(None) else ""
        # Left undefined, these are all 0, so that the byte order would equal the big-endian one.
        tests_order = self.program and any("__BYTE_ORDER__" in group.tested for group in self.program.conditionals)
        order = predefined.BYTE_ORDER if tests_order else ""
        return f"#include <{_IMPLICIT}>\n" * self._has_implicit_names + heavy + order

    def _may_precompile(self, whole: WholeProgram | None) -> bool:
        """Whether nothing of the user's can get into the prelude, by an option or in place of a header of NVIDIA's."""
        folders = bundled.header_folders(toolchain.loaded().header_folders)
        names = [name for name in self._request.headers if not os.path.isabs(name)]
        shadows = any(os.path.isfile(os.path.join(folder, name)) for folder in folders for name in names)
        pre_includes = not whole and any(flag.startswith(options.PRE_INCLUDE) for flag in self._flags)
        has_paths = whole is not None and any(f'"{name}"' in whole.prelude for name in self._request.headers)
        return nvrtc.can_precompile() and self._headers_in_memory and not (shadows or pre_includes or has_paths)

    def entries(self) -> list[Entry]:
        """Return all that was asked for, whether or not it is defined here."""
        lowered = self.output.lowered
        found: dict[tuple[str, str], Entry] = {}
        aliases = self.program.macros.current.items() if self.program else ()
        alias_of = {macro.body: name for name, macro in aliases if macro.parameters is None}
        namer = self.program and ParameterNamer(self.program)
        for query in self._queries:
            symbol = lowered[query.pointer]
            name = query.name or symbols.instance_name(symbol)
            parameters = self._parameters(query.pointer)
            names = namer.names(name, query.kernel, len(parameters)) if namer else ()
            entry = Entry(name, symbol, parameters, alias_of.get(name, ""), names)
            found.setdefault((symbols.canonical(name), symbol), entry)
        return list(found.values())

    def templates(self) -> list[Template]:
        families = kernels.definitions(self.program).values() if self.program else ()
        return [kernels.template_of(kernel) for family in families for kernel in family if kernel.template]
