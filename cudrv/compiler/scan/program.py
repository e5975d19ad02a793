"""A source's declarations, and where each of them runs."""

import collections
import enum
from collections.abc import Iterable, Mapping

from cudrv.compiler.request import CompileRequest
from cudrv.compiler.scan import heads, lexer
from cudrv.compiler.scan.declarations import declarations
from cudrv.compiler.scan.heads import Declaration, Kind
from cudrv.compiler.scan.preprocessor import Preprocessed
from cudrv.compiler.source import gnu_forms
from cudrv.compiler.toolchain import Toolchain
from cudrv.errors import CompileError


class Role(enum.Enum):
    KERNEL = enum.auto()
    DEVICE_FUNCTION = enum.auto()
    """Also one that is constexpr, defaulted or deleted."""
    HOST_FUNCTION = enum.auto()
    DEVICE_VARIABLE = enum.auto()
    HOST_VARIABLE = enum.auto()
    CONSTANT = enum.auto()
    FIELD = enum.auto()
    OTHER = enum.auto()
    """A type, a using directive or an assertion."""


class ScannedProgram(Preprocessed):
    def __init__(
        self,
        request: CompileRequest,
        arch: str,
        compiler: Toolchain,
        known: Mapping[int, bool],
        has_host: bool = True,
        as_nvcc: bool = True,
    ) -> None:
        """Without `has_host`, functions and variables that do not say where they run are on the device."""
        super().__init__(request, arch, compiler, known, as_nvcc)
        self.has_host = has_host
        try:
            self.declarations = declarations(self.flat)
        except RecursionError:
            raise CompileError(f"{request.name} has a declaration that is nested too deeply") from None
        self.named: dict[str, list[Declaration]] = collections.defaultdict(list)
        self.members: dict[Declaration | None, list[Declaration]] = collections.defaultdict(list)
        self.roles: dict[Declaration, Role] = {}
        self._macro_words: dict[str, set[str]] = {}
        for declaration in self.declarations:
            self.roles[declaration] = self._role(declaration)
            self.members[declaration.owner].append(declaration)
            for name in declaration.names:
                self.named[name].append(declaration)
        self.named = dict(self.named)
        self.kernels = [each for each in self.members[None] if self.roles[each] is Role.KERNEL]
        self.class_names = {each.name for each in self.declarations if each.kind is Kind.CLASS and each.name}
        self.certainly_needs_host |= gnu_forms.changes_a_layout(self.flat.code) or any(
            map(self._is_certainly_host, self.members[None])
        )

    def _role(self, declaration: Declaration) -> Role:
        if declaration.kind is Kind.FUNCTION:
            if declaration.is_on_device or (declaration := self._first_declaration(declaration)).is_on_device:
                return Role.KERNEL if declaration.is_kernel else Role.DEVICE_FUNCTION
            is_constexpr = not declaration.specifiers.isdisjoint(("constexpr", "consteval"))
            is_implicit = declaration.suffix[-1:] in (["default"], ["delete"]) and not declaration.qualifiers
            return Role.DEVICE_FUNCTION if is_constexpr or is_implicit or not self.has_host else Role.HOST_FUNCTION
        if declaration.is_on_device:
            return Role.DEVICE_VARIABLE
        if declaration.kind is not Kind.VARIABLE:
            return Role.OTHER
        if declaration.owner and "static" not in declaration.specifiers:
            return Role.FIELD
        if declaration.is_const:
            return Role.CONSTANT
        return Role.HOST_VARIABLE if self.has_host else Role.DEVICE_VARIABLE

    def _first_declaration(self, function: Declaration) -> Declaration:
        """A definition, a specialisation or an instantiation may leave out the __device__ of its first declaration."""
        earlier = [each for each in self.named.get(function.name, ()) if each.kind is Kind.FUNCTION]
        if function.owner or not any(each.is_on_device for each in earlier):
            return function
        types = heads.parameter_types(function)
        is_instance = function.template == [] or "template" in function.specifiers
        owner = function.qualifiers[-1] if function.qualifiers else None
        alike = [
            each
            for each in earlier
            if (each.owner.name == owner if each.owner else True)
            and (each.body is None or is_instance)
            and len(heads.parameter_types(each)) == len(types)
        ]
        same = [each for each in alike if heads.parameter_types(each) == types]
        loose = [each for each in alike if each.owner or (is_instance and each.template)]
        return next(iter(same or sorted(loose, key=lambda each: not each.is_on_device)), function)

    def _is_certainly_host(self, declaration: Declaration) -> bool:
        """Whether NVRTC is sure to refuse it, so that compiling the source as it is written need not be tried."""
        if self.roles[declaration] is not Role.HOST_FUNCTION or declaration.body is None:
            return False
        if declaration.name != "main" and self.flat.code.find("<<<", declaration.body, declaration.end) < 0:
            return False
        return not any(
            group.start <= declaration.start < group.end for group in self.conditionals if not group.is_guard
        )

    def own_code(self, declaration: Declaration) -> str:
        """Return its masked text; for a class, without its members."""
        if declaration.kind is Kind.CLASS:
            return " ".join(declaration.tokens)
        return self.flat.code[declaration.start : declaration.end]

    def with_macros(self, code: str, start: int, end: int) -> str:
        """Return `code`, which is at `start`, followed by all that the macros in it could stand for."""
        found = self.macros_in(lexer.WORD.findall(code))
        bodies = [body for name in found for body in self.macros.bodies(name)]
        if any("##" in body for body in bodies):
            bodies.append(self.expanded(code, start, end))
        return " ".join([code, *map(lexer.masked, bodies)])

    def macros_in(self, words: Iterable[str]) -> set[str]:
        """Return the macros among `words`, and those that they use."""
        found: set[str] = set()
        while new := {word for word in words if word in self.macros.history} - found:
            found |= new
            words = set().union(*map(self._words_of_macro, new))
        return found

    def _words_of_macro(self, name: str) -> set[str]:
        if name not in self._macro_words:
            self._macro_words[name] = set(lexer.WORD.findall(" ".join(self.macros.bodies(name))))
        return self._macro_words[name]

    def expanded(self, code: str, start: int, end: int) -> str:
        """Expand code that is from `start` to `end`, with the macros that hold there."""
        table = self.macros.at(start)
        for name, changes in self.macros.history.items():
            for position, macro in changes:
                if macro and start <= position < end:
                    table[name] = macro
        return lexer.masked(self.macros.expand(code, table))
