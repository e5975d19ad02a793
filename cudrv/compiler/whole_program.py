"""A source with host code, and what is learnt about it from one compilation to the next."""

import re
from collections.abc import Iterable, Iterator, Sequence

from cudrv.compiler import diagnostics, options, toolchain
from cudrv.compiler.diagnostics import Message
from cudrv.compiler.request import CompileRequest
from cudrv.compiler.scan import kernels, lexer, predefined
from cudrv.compiler.scan.heads import Declaration, Kind
from cudrv.compiler.scan.preprocessor import WRONG_GUESS
from cudrv.compiler.scan.program import Role, ScannedProgram
from cudrv.compiler.scan.reachability import HOST_NAMESPACES, Reachable, exported_functions
from cudrv.compiler.source import (
    doubtful_conditions,
    gnu_forms,
    header_kinds,
    library_names,
    missing_packing,
    prelude,
    unevaluated,
)
from cudrv.compiler.source.host_code import DeviceSource
from cudrv.errors import CompileError

_QUALIFIED = re.compile(r"(?<![\w:])(?:::\s*)?(std|thrust|cub)\s*::\s*(\w+)")
_DEVICE_RUNTIME = re.compile(
    r"(?<!operator)<<<|\b(cuda(?:Get[A-Z]|Peek|Stream|Event|Mem[cs]|Malloc|Free|Device|Launch|Occupancy|Func|Runtime"
    r"|Graph|GridDep|Trigger)\w*)\s*\("
)
_UNKNOWN_NAMESPACE = re.compile(r'name followed by "::"|namespace "\w+" has no member|qualified name is not allowed')
_START = "namespace std {}\nnamespace thrust {}\n"
# NVRTC only warns of an attribute that it ignores.
_IGNORED_ATTRIBUTE = 1866


class WholeProgram:
    """`source` and `prelude` are for NVRTC. After an error, `recover` changes them if that could help."""

    def __init__(self, request: CompileRequest, arch: str, program: ScannedProgram, is_linked: bool) -> None:
        self._request, self._arch, self._is_linked = request, arch, is_linked
        self.program = program
        self._given_macros = dict(options.macros(request.options))
        self._corrected: dict[int, bool] = {}
        self._dropped: dict[int, Message] = {}
        """The error of each declaration that was left out because it does not compile, by where it starts."""
        self._render()

    def _render(self) -> None:
        program, request = self.program, self._request
        wanted = request.wanted
        self.instances = [] if wanted else kernels.instances(program, program.declarations)
        asked = [wanted.name, *(wanted.arguments or ())] if wanted else [*request.instances]
        code = program.with_macros(
            " ".join([*asked, *(each.name for each in self.instances)]), *[program.flat.length] * 2
        )
        roots = [] if wanted else [each for each in program.kernels if each.body or "template" in each.specifiers]
        roots += exported_functions(program) if self._is_linked and not wanted else []
        self.reachable = reachable = Reachable(program, roots, lexer.WORD.findall(code), self._is_spare, self._dropped)
        self._device = DeviceSource(program, reachable, self._dropped, doubtful_conditions.check(program, reachable))
        missing_packing.check(program, reachable)
        unevaluated.check(program, reachable, self._device.omitted)

        code = self.device_code = " ".join([code, *reachable.kept.values()])
        self.uses_device_runtime = any(name not in program.named for name in _DEVICE_RUNTIME.findall(code))
        names, qualified = self._library_names(code)
        headers = library_names.headers_for(names, qualified) + ["cuda_runtime.h"] * self.uses_device_runtime
        self.prelude = prelude.of_whole_program(program, reachable.names, headers)
        own = {name for name, changes in program.macros.history.items() if changes[-1][0] or name in self._given_macros}
        # These declarations would rename libcu++'s isnan and the like.
        lacking = names - program.named.keys() - own - set(re.findall(r"cuda\s*::\s*std\s*::\s*(\w+)", code))
        self._start = _START + gnu_forms.declarations(lacking, predefined.macros(request.options))
        self.source = self.source_with(())

    def source_with(self, replacements: Iterable[tuple[int, int, str]]) -> str:
        """Return `source` with new text for some spans of the program."""
        return self._start + gnu_forms.rewritten(self._device.with_replaced(replacements))

    def _is_spare(self, declaration: Declaration) -> bool:
        """Whether it is device code to compile even if no kernel uses it."""
        if self._request.wanted:
            return False
        if declaration.kind is Kind.CLASS:
            return any(map(self._is_spare, self.program.members.get(declaration, ())))
        return (
            declaration.is_on_device
            and not declaration.is_kernel
            and ("__host__" not in declaration.specifiers or self._is_linked)
        )

    def _library_names(self, code: str) -> tuple[set[str], set[str]]:
        """Return the names that kept code takes from libraries: the plain ones, and those in a library's namespace."""
        program, kept = self.program, self.reachable.kept
        own = {
            name
            for each in kept
            if each.kind is not Kind.FUNCTION and not each.owner and not each.scopes
            for name in each.names
            if each.tokens[0] != "using" or "=" in each.tokens
        }
        names = self.reachable.names - own - {kernel.name for kernel in program.kernels}
        names |= {name for group in program.conditionals for name in group.unknown if library_names.defines_macro(name)}
        qualified = {f"{space}::{name}" for space, name in _QUALIFIED.findall(code)}
        for space, *inner in (each.qualifiers for each in kept if each.kind is Kind.USING_NAMESPACE):
            qualified.update(f"{space}::{name}" for name in names if not inner and space in ("std", "thrust"))
        qualified.update(f"std::{each.name}" for each in kept if each.namespaces[:1] == ["std"])
        return names, qualified

    def recover(self, log: str) -> bool:
        """Correct a wrong guess, or leave out what failed and no kernel needs. Return whether anything changed."""
        if wrong := re.search(rf"{WRONG_GUESS}(\d+)", log):
            self._correct(int(wrong[1]))
        elif failed := dict(self._to_drop(diagnostics.errors(log))):
            self._dropped |= failed
        else:
            return False
        self._render()
        return True

    def _correct(self, number: int) -> None:
        guess, place = self.program.guesses[number]
        if number in self._corrected:
            raise CompileError(f"{place}: error: this #if depends on which of NVIDIA's headers are included before it")
        # The numbers of later conditions change with this one's answer.
        self._corrected = {each: answer for each, answer in self._corrected.items() if each < number}
        self._corrected[number] = not guess
        self._dropped = {}
        has_host = self.program.has_host
        self.program = ScannedProgram(self._request, self._arch, toolchain.loaded(), self._corrected, has_host)

    def _to_drop(self, errors: Sequence[Message]) -> Iterator[tuple[int, Message]]:
        lines = {each: self._lines(each) for each in (*self.reachable.kept, *self._device.stubs)}
        for error in errors:
            there = [each for each, (file, span) in lines.items() if error.line in span and error.file == file]
            there = [each for each in there if self._device.is_marked(each, *error.quote)]
            owners = {each.owner for each in there}
            for innermost in (each for each in there if each not in owners):
                declaration: Declaration | None = innermost
                while declaration and not self._may_drop(declaration, error):
                    declaration = declaration.owner
                if declaration:
                    yield declaration.start, error

    def _lines(self, declaration: Declaration) -> tuple[str, range]:
        first, last = self.program.flat.place(declaration.start), self.program.flat.place(declaration.end - 1)
        return diagnostics.as_logged(first.file), range(first.line, last.line + 1)

    def _may_drop(self, declaration: Declaration, error: Message) -> bool:
        """Whether leaving it out can at worst make a kernel fail to compile, and never change what it means."""
        role = self.program.roles[declaration]
        is_field = role is Role.FIELD or diagnostics.drops_anonymous_struct(f"error: {error.text}")
        if is_field and declaration.owner:
            return self._is_only_a_scope(declaration.owner)
        if role is Role.DEVICE_VARIABLE or "static assertion failed" in error.text:
            return False
        if (
            role is Role.HOST_FUNCTION
            or role is Role.CONSTANT
            or (role is Role.OTHER and declaration.kind is not Kind.CLASS)
        ):
            return not (declaration.owner and declaration.suffix and declaration.kind is Kind.ALIAS)
        if declaration not in self.reachable.needed:
            return (
                "__device__" not in declaration.specifiers
                or "__host__" in declaration.specifiers
                or self._excuses(error)
            )
        # No argument of a kernel's can have a type from a library that is not there.
        selecting = declaration.parameters + (declaration.arguments or [])
        is_in_head = error.line <= self.program.flat.place(declaration.body or declaration.end - 1).line
        is_unknown = not set(selecting).isdisjoint(HOST_NAMESPACES) and bool(_UNKNOWN_NAMESPACE.search(error.text))
        is_instance = declaration.arguments is not None or "template" in declaration.specifiers
        return is_in_head and is_unknown and (role is not Role.KERNEL or is_instance)

    def _is_only_a_scope(self, owner: Declaration) -> bool:
        """Whether device code names a class only to reach its constants and types, so that its layout cannot matter."""
        uses = (code for each, code in self.reachable.kept.items() if each is not owner)
        asked = " ".join(
            [
                *self._request.instances,
                *(each.name for each in self.instances),
                wanted.name if (wanted := self._request.wanted) else "",
            ]
        )
        as_a_type = re.compile(rf"\b{re.escape(owner.name)}\b(?!\s*::)")
        return len(owner.names) == 1 and not owner.suffix and not any(map(as_a_type.search, [asked, *uses]))

    def _excuses(self, error: Message) -> bool:
        """Whether an error in a __device__ function may come from what was left out, and not from a mistake in it."""
        dropped = (name for each in self.program.declarations if each.start in self._dropped for name in each.names)
        lacks_header = any(not header_kinds.is_standard(each.name) for each in self.program.left_out)
        is_unknown = bool(re.search(r"is undefined|not a template|not a type name", error.text))
        return (
            bool(_UNKNOWN_NAMESPACE.search(error.text))
            or (lacks_header and is_unknown)
            or any(f'"{name}"' in error.text for name in dropped)
        )

    def flags(self, given: Iterable[str]) -> list[str]:
        """Return NVRTC's options. The user's pre-included headers are in `source` already."""
        kept = [flag for flag in given if not flag.startswith(options.PRE_INCLUDE)]
        more = ["--device-int128"] * ("__int128" in self.source and not options.has(kept, "device-int128"))
        more += [options.RELOCATABLE] * (self.uses_device_runtime and not options.is_relocatable(kept))
        # GCC has designated initialisers under every standard.
        more += ["--std=c++20"] * bool(
            re.search(r"[{,]\s*\.[A-Za-z_]\w*\s*=", self.device_code) and not options.has(kept, "std")
        )
        return ["-D__CUDRV_PROGRAM__", f"--diag-error={_IGNORED_ATTRIBUTE}", *kept, *more]

    def warnings(self) -> list[str]:
        """Return what the user should know of what was left out."""
        unknown = [each for each in self.program.left_out if not diagnostics.is_known_header(each.name)]
        lines = [f"{each.place}: warning: {each.name} was not found, and is left out" for each in unknown]
        for declaration in self.program.declarations:
            if (error := self._dropped.get(declaration.start)) and declaration.is_on_device:
                why = error.text.partition("\n")[0]
                lines.append(f"{error.place}: warning: {declaration.name} is left out, as no kernel can use it: {why}")
        return lines

    def host_calls(self, symbols: Iterable[str]) -> list[str]:
        """Return an error for each host function among the symbols that device code calls and nothing defines."""
        found = []
        for called in map(diagnostics.readable, symbols):
            name = re.split(r"[<(]", called.replace("(anonymous namespace)", ""))[0].split("::")[-1].split()[-1:]
            for stub in self._device.stubs:
                if name and re.match(rf"{re.escape(stub.name)}(?:$|(?<=~)|(?<=operator)\W)", name[0]):
                    place = self.program.flat.place(stub.start)
                    found.append(f"{place}: error: device code calls {called}, which is a host function")
                    break
        return found

    def hints(self, log: str) -> list[str]:
        """Return what was left out that could explain the errors in `log`."""
        hints = self.host_calls(diagnostics.unresolved(log))
        errors = diagnostics.errors(log)
        for name in dict.fromkeys(name for error in errors[:5] for name in re.findall(r'"(\w+)"', error.first_line)):
            for each in self.program.named.get(name, ())[:1]:
                place = self.program.flat.place(each.start)
                if cause := self._dropped.get(each.start):
                    hints.append(
                        f"{name} at {place} was left out, because of this:\n{cause.place}: error: {cause.text}"
                    )
                elif self.program.roles[each] in (Role.HOST_FUNCTION, Role.HOST_VARIABLE):
                    hints.append(f"{name} at {place} is a host {each.kind.value}, which device code cannot use.")
        fields = [each for each in self.reachable.needed if self.program.roles[each] is Role.FIELD]
        for error in errors[:1]:
            for field in (each for each in fields if (error.file, error.line) in _each_line(*self._lines(each))):
                owner = field.owner.name if field.owner else ""
                hints.append(
                    f"A kernel uses {owner}, whose field {field.name} cannot be left out: it is part of the layout."
                )
        if not hints and any(diagnostics.lacks_a_name(error) for error in errors):
            hints += diagnostics.missing_headers([each.name for each in self.program.left_out], log)
        return hints


def _each_line(file: str, lines: range) -> list[tuple[str, int]]:
    return [(file, line) for line in lines]
