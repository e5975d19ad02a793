"""Preprocessing the user's own files. NVRTC cannot be asked to, and host code must be found before NVRTC sees it.

NVIDIA's headers are not read, so a macro of theirs is unknown here. A condition on unknown names is guessed, and NVRTC
is given a check that stops it if the guess was wrong.
"""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cudrv.compiler import bundled, options
from cudrv.compiler.request import CompileRequest
from cudrv.compiler.scan import conditions, lexer, predefined
from cudrv.compiler.scan.flat_text import PRAGMA, FlatText, Place
from cudrv.compiler.scan.macros import Macro, Macros
from cudrv.compiler.source import encoding, gnu_forms, header_kinds, library_names
from cudrv.compiler.source.includes import HeaderSearch
from cudrv.compiler.toolchain import Toolchain
from cudrv.errors import CompileError

MOST_INCLUDE_DEPTH = 200
MOST_INCLUDES = 20_000
WRONG_GUESS = "__cudrv_wrong_guess_"
"""With the number of a condition, the message of the check that it failed."""

_DIRECTIVE = re.compile(r"(?am)^[ \t\f\v]*+(?:#|%:)[ \t]*(\w*)([^\n]*)\n")
_DEFINED = re.compile(rf"(?a)\bdefined\s*(?:\(\s*({lexer.NAME})\s*\)|({lexer.NAME}))")
_HEADER = r'<[^>\n]+>|"[^"\n]+"'
_HAS_INCLUDE = re.compile(rf"__has_include\s*\(\s*({_HEADER})\s*\)")
_GUARD = re.compile(r"(?a)\s*(?:#|%:)[ \t]*define[ \t]+(\w+)[ \t]*(1?)[ \t]*\n")
_TOO_LARGE_TO_READ = ("torch/", "ATen/", "c10/", "pybind11/", "opencv2/")
_WITH_FLOAT_H = ("cub/", "cuda/", "thrust/", "torch/", "ATen/")
_WITHOUT_STDINT_H = r"c?(assert|float|limits|math|stddef|stdio|stdlib|time)(\.h)?|(string|unistd|sys/time)\.h"
_DEVICE_PRAGMA = re.compile(r"\s*(unroll|nounroll|nv_(?!hdrstop|no_pch))")


class Include(NamedTuple):
    """An include that is not the user's own."""

    name: str
    position: int
    place: Place
    conditional: bool
    """Whether it is under an `#if` other than a header's guard."""
    written: str = ""
    """How to ask NVRTC for it, with its quotes or brackets."""


@dataclasses.dataclass
class Conditional:
    """An `#if` with all its branches."""

    place: Place
    start: int
    code_start: int
    unknown: set[str] = dataclasses.field(default_factory=set)
    """The names that it tests which the user's files do not define."""
    tested: set[str] = dataclasses.field(default_factory=set)
    is_guard: bool = False
    taken: bool = False
    active: bool = False
    end: int = 0
    code: str = ""
    """The masked text of all its branches."""
    errors: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    """Where its active #error lines are."""


class Preprocessed:
    """A source with the user's headers in place, and the branches of its conditions chosen as nvcc would."""

    def __init__(
        self, request: CompileRequest, arch: str, compiler: Toolchain, known: Mapping[int, bool], as_nvcc: bool
    ) -> None:
        """`known` has the conditions that NVRTC has corrected, by their numbers.

        Without `as_nvcc`, the branches are those that NVRTC takes in the source as it is written.
        """
        self.macros = Macros()
        self.flat = FlatText(self.macros)
        self.device_includes: list[Include] = []
        """NVIDIA's and cudrv's."""
        self.left_out: list[Include] = []
        self.conditionals: list[Conditional] = []
        self.guesses: list[tuple[bool, Place]] = []
        self.macro_lines: list[tuple[int, str, str]] = []
        """The position, the macro's name and the text of each #define and #undef."""
        self.certainly_needs_host = False
        """Whether it includes a header that NVRTC lacks, under no condition."""
        self._known, self._as_nvcc = known, as_nvcc
        self._toolkit = compiler.header_folders
        self._search = HeaderSearch(request, self._toolkit)
        self._values = conditions.nvrtcs_macros(request.options, arch, compiler.version)
        self._open: list[Conditional] = []
        self._once: set[str] = set()
        self._files: dict[str, tuple[str, str]] = {}
        self._pushed: dict[str, list[Macro | None]] = {}
        self._include_count = 0
        hosts = predefined.macros(request.options)
        for name, value in [
            *(each for each in hosts.items() if as_nvcc or each[0] in predefined.BYTE_ORDER.split()),
            *dict.fromkeys(predefined.UNDEFINED).items(),
            *options.macros(request.options),
        ]:
            if value is None:
                self.macros.change(name, None, 0)
            else:
                self.macros.define(f"{name} {value}", 0)
        for kind, header in options.normalised(request.options):
            if kind == options.PRE_INCLUDE:
                self._include(f'"{header}"', "", Place(request.name, 1), 0)
        self._read(request.name, request.source, 0)
        self.flat.finish()

    def _read(self, name: str, data: bytes, depth: int) -> None:
        if name not in self._files:
            text = data.decode("latin-1") + "\n\n"
            self._files[name] = text, lexer.masked(text)
        text, code = self._files[name]
        outer, position = len(self._open), 0
        place = Place(os.fsencode(name).decode("latin-1"), 1)
        self.flat.move_to(place)
        for match in _DIRECTIVE.finditer(code):
            self._add(text[position : match.start()], code[position : match.start()])
            here = place._replace(line=place.line + text.count("\n", position, match.start()))
            place, position = here._replace(line=here.line + text.count("\n", *match.span())), match.end()
            kind, argument = match[1], lexer.without_comments(text[match.start(2) : match.end(2)]).strip()
            before = self.flat.length
            if kind in ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif"):
                if not kind.startswith("if") and len(self._open) == outer:
                    raise CompileError(f"{here}: error: this #{kind} has no #if")
                self._conditional(kind, argument, here, code, position)
            elif self._is_active() and (kind == "line" or kind.isdigit()):
                place = _renumbered(place, self.macros.expand(f"{kind.removeprefix('line')} {argument}"))
                self.flat.move_to(place)
            elif self._is_active():
                self._directive(kind, argument, name, here, depth)
            if self.flat.length == before:
                self.flat.add_lines(place.line - here.line)
            else:
                self.flat.move_to(place)
        self._add(text[position:], code[position:])
        if len(self._open) > outer:
            raise CompileError(f"{self._open[-1].place}: error: this #if has no #endif")

    def _is_active(self) -> bool:
        return not self._open or self._open[-1].active

    def _add(self, text: str, code: str) -> None:
        if self._is_active():
            self.flat.add_code(text, code)
        else:
            self.flat.add_lines(text.count("\n"))

    def _conditional(self, kind: str, argument: str, place: Place, code: str, position: int) -> None:
        if kind.startswith("if"):
            # Inside a branch that is not taken, no branch is.
            self._open.append(Conditional(place, self.flat.length, position, taken=not self._is_active()))
        group = self._open[-1]
        if kind == "endif":
            group.end, group.code = self.flat.length, code[group.code_start : position]
            if self._open.pop().tested:
                self.conditionals.append(group)
            return
        if kind.endswith("def"):
            argument = f"{'!' * kind.endswith('ndef')}defined({(lexer.WORD.findall(argument) or [''])[0]})"
        group.active = not group.taken and (kind == "else" or self._decide(argument, group, place))
        group.taken |= group.active
        if kind.startswith("if") and (guard := _GUARD.match(code, position)):
            is_own = re.fullmatch(rf"!\s*defined[\s(]*{guard[1]}[\s)]*", argument)
            group.is_guard = bool(is_own and (not guard[2] or re.search(r"_(CU)?H(PP)?_*$", guard[1])))

    def _decide(self, condition: str, group: Conditional, place: Place) -> bool:
        group.tested.update(lexer.WORD.findall(condition))

        def settled(match: re.Match[str]) -> str:
            name = match[1] or match[2]
            if name in self.macros.history:
                return str(int(name in self.macros.current))
            return f"defined({name})" if self._could_have(name) else "0"

        def has_include(match: re.Match[str]) -> str:
            return str(int(self._exists(match[1], os.fsdecode(place.file.encode("latin-1")))))

        condition = self.macros.expand(_HAS_INCLUDE.sub(has_include, condition))
        condition = _DEFINED.sub(settled, _HAS_INCLUDE.sub(has_include, condition))
        # NVRTC knows no attribute by the name of gnu, and no_unique_address only from C++20 on.
        are_known = self._as_nvcc or (self._values["__cplusplus"] >= 202002 and "gnu" not in condition)
        condition = gnu_forms.with_attribute_tests(condition, are_known)
        names = set(lexer.WORD.findall(lexer.masked(condition))) - conditions.KEYWORDS
        group.unknown |= names - self.macros.history.keys()
        values = {**{name: 1 for name in names if library_names.defines_macro(name)}, **self._values}
        if condition in ("0", "1", "!0", "!1"):
            return conditions.evaluate(condition, values)
        number = len(self.guesses)
        answer = self._known.get(number, conditions.evaluate(condition, values))
        self.guesses.append((answer, place))
        self.flat.add_directive(f"#if {'!' * answer}({condition})\n#error {WRONG_GUESS}{number}\n#endif")
        return answer

    def _could_have(self, macro: str) -> bool:
        """False for a standard macro whose header nvcc would not have read, so that the user's own default holds."""
        header = library_names.header_of_macro(macro)
        included = [each.name for each in (*self.left_out, *self.device_includes)]
        if header == "float.h":
            return any(name in (header, "cfloat") or name.startswith(_WITH_FLOAT_H) for name in included)
        if header in ("stdint.h", "inttypes.h"):
            return any(not re.fullmatch(_WITHOUT_STDINT_H, name) for name in included)
        return True

    def _directive(self, kind: str, argument: str, file: str, place: Place, depth: int) -> None:
        line = f"#{kind} {argument}"
        if kind in ("include", "include_next"):
            written = re.match(_HEADER, argument) or re.match(_HEADER, self.macros.expand(argument).strip())
            if not written:
                raise CompileError(f"{place}: error: expected a file name after #include")
            self._include(written[0], file, place, depth, after_own=kind == "include_next")
        elif kind == "pragma":
            self._pragma(argument, file)
        elif kind in ("define", "undef"):
            self._change_macro(kind, argument)
        elif kind:
            start = self.flat.length
            self.flat.add_directive(line)
            for group in self._open if kind == "error" else ():
                group.errors.append((start, self.flat.length))

    def _change_macro(self, kind: str, argument: str) -> None:
        position = self.flat.length
        if kind == "define":
            name = self.macros.define(argument, position)
        else:
            self.macros.change(name := argument.partition(" ")[0], None, position)
        self.macro_lines.append((position, name, f"#{kind} {argument}"))
        self.flat.add_directive(f"#{kind} {argument}\n")

    def _pragma(self, argument: str, file: str) -> None:
        if argument == "once":
            self._once.add(_identity(file))
        elif argument.startswith("pack"):
            self.flat.add_directive(f"#pragma {argument}")
        elif _DEVICE_PRAGMA.match(argument):
            self.flat.add_directive(f"#pragma {argument}", PRAGMA)
        # NVRTC does not have these two.
        elif stack := re.fullmatch(r'(push|pop)_macro\s*\(\s*"(\w+)"\s*\)', argument):
            name, saved = stack[2], self._pushed.setdefault(stack[2], [])
            if stack[1] == "push":
                saved.append(self.macros.current.get(name))
            elif saved:
                self.certainly_needs_host |= saved[-1] != self.macros.current.get(name)
                self._change_macro("undef", name)
                if macro := saved.pop():
                    self._change_macro("define", macro.definition(name))

    def _include(self, written: str, file: str, place: Place, depth: int, after_own: bool = False) -> None:
        name, path = self._find(written, file)
        include = Include(name, self.flat.length, place, not all(group.is_guard for group in self._open))
        if path and not (after_own and path == file):
            self._include_count += 1
            if depth >= MOST_INCLUDE_DEPTH:
                raise lexer.LimitError(f"{place}: error: includes are nested past the limit of {MOST_INCLUDE_DEPTH}")
            if self._include_count > MOST_INCLUDES or self.flat.length > 2 * encoding.MOST_BYTES:
                limits = f"{MOST_INCLUDES:,} includes or {2 * encoding.MOST_BYTES >> 20} MiB"
                raise lexer.LimitError(f"{place}: error: the source and its headers pass the limit of {limits}")
            if not self._once or _identity(path) not in self._once:
                self._read(path, self._search.headers[path], depth + 1)
        elif header_kinds.is_for_device(name) and (found := self.include_name(name)):
            self.device_includes.append(include._replace(written=found))
        elif name in ("assert.h", "cassert"):
            # It follows NDEBUG anew at each include.
            self.flat.add_directive(f"#include {bundled.include_name('assert.h')}")
        elif not header_kinds.is_built_in(name):
            self.left_out.append(include)
            for definition in predefined.OF_HEADERS.get(name, ()):
                self._change_macro("define", definition)
            if not include.conditional and (header_kinds.needs_whole_program(name) or not any(self._installed(name))):
                self.certainly_needs_host |= not self._search.find(*_parts(written, file))

    def _find(self, written: str, file: str) -> tuple[str, str | None]:
        """Return a header's name as users write it, and its name in the search's `headers` if it is the user's."""
        name, beside, quoted = _parts(written, file)
        path = self._search.find(name, beside, quoted)
        # `gather` has put full paths in place of the names of all that it found.
        for folder in (*self._search.folders, *self._toolkit) if path and os.path.isabs(path) else ():
            short = os.path.relpath(path or "", folder)
            if not short.startswith("..") and self._is_a_librarys(short, path or ""):
                return short, None
        return name, path

    def _is_a_librarys(self, name: str, path: str) -> bool:
        """Whether a header in one of the user's folders is NVIDIA's, or that of a framework for the host."""
        is_named_so = (
            header_kinds.is_for_device(name) or header_kinds.is_built_in(name) or header_kinds.host_library(name)
        )
        return name.startswith(_TOO_LARGE_TO_READ) or bool(is_named_so and header_kinds.is_nvidias_file(name, path))

    def include_name(self, name: str) -> str | None:
        """Return how to ask NVRTC for one of NVIDIA's or cudrv's headers. None if it is not installed."""
        if any(self._installed(name)):
            return bundled.include_name(name)
        path = self._search.find(name, "", False)
        return f'"{os.fsencode(path).decode("latin-1")}"' if path else None

    def _installed(self, name: str) -> Iterator[str]:
        paths = (os.path.join(folder, name) for folder in bundled.header_folders(self._toolkit))
        return filter(os.path.isfile, paths)

    def _exists(self, written: str, file: str) -> bool:
        name = written[1:-1]
        return (
            header_kinds.is_standard(name)
            or any(self._installed(name))
            or bool(self._search.find(*_parts(written, file)))
        )


def _parts(written: str, file: str) -> tuple[str, str, bool]:
    """Return the arguments of `HeaderSearch.find` for an include in `file`."""
    return os.fsdecode(written[1:-1].encode("latin-1")), os.path.dirname(file), written.startswith('"')


def _identity(name: str) -> str:
    return os.path.realpath(name) if os.path.isabs(name) else name


def _renumbered(place: Place, argument: str) -> Place:
    """Follow a #line directive."""
    if not (match := re.match(r'\s*(\d{1,10})(?:\s*"((?:[^"\\]|\\.)*)")?', argument)):
        return place
    return Place(re.sub(r"\\(.)", r"\1", match[2]) if match[2] else place.file, max(int(match[1]), 1))
