"""Writing a whole program without its host code. Every line that stays keeps its file and number."""

import bisect
import re
from collections.abc import Collection, Iterable, Iterator

from cudrv.compiler.scan import heads, lexer
from cudrv.compiler.scan.flat_text import DIRECTIVE
from cudrv.compiler.scan.heads import Declaration, Kind
from cudrv.compiler.scan.program import Role, ScannedProgram
from cudrv.compiler.scan.reachability import Reachable, is_virtual
from cudrv.compiler.source import gnu_forms, library_names

Edit = tuple[int, int, str]
"""Text to blank, from a start to an end, and what to put before it."""

_DIRECTIVES = re.compile(f"{DIRECTIVE}+")
_INITIALISERS = re.compile(r"\)\s*(?:noexcept\s*)?(?:try\s*)?(:)(?!:)")
_NOT_ON_A_DECLARATION = re.compile(r"\b(?:__host__|inline|__inline__|__inline|__forceinline__)\b")
_STORAGE = re.compile(r"\b(?:static|extern|thread_local)\b")
_NO_HOST_VARIABLE = ("typedef", "const", "constexpr")
_KNOWN_WORD = re.compile(
    r"size_t|ptrdiff_t|dim3|u?(char|short|int|long|longlong|float|double)[1-4]|cuda(Error|Stream|TextureObject)_t"
    r"|template|operator|noexcept|true|false|nullptr|NULL|decltype|sizeof|__attribute__|always_inline"
)


class DeviceSource:
    """The text for NVRTC: what is reachable, and a declaration of each host function that could be chosen instead.

    Those declarations keep overloads and layouts as they are under nvcc. They have no body, so a kernel that calls one
    does not link, as it would not compile under nvcc.
    """

    def __init__(
        self,
        program: ScannedProgram,
        reachable: Reachable,
        dropped: Collection[int],
        blanked: Collection[tuple[int, int]],
    ) -> None:
        """`dropped` has the starts of declarations to omit, and `blanked` the spans of directives."""
        self._program, self._reachable, self._dropped = program, reachable, dropped
        self.stubs: list[Declaration] = []
        """The host functions that stay as declarations."""
        self.omitted: list[Declaration] = []
        """Those that do not, though their class or namespace stays."""
        self._moves = [(0, 0)]
        """Pairs of offsets, in the program and in `text`, from which the two go on alike."""
        self.text = self._edited(list(self._edit_members(None)), blanked)

    def _edited(self, edits: list[Edit], blanked: Collection[tuple[int, int]]) -> str:
        flat = self._program.flat
        text = flat.text
        for start, end in blanked:
            text = text[:start] + " " * (end - start) + text[end:]
        parts, position, length = [], 0, 0
        for start, end, before in edits:
            part, position = text[position:start] + before, start
            for directive in _DIRECTIVES.finditer(flat.code, start, end):
                part += "\n" * text.count("\n", position, directive.start()) + text[slice(*directive.span())]
                position = directive.end()
            parts.append(part + ("\n" * text.count("\n", position, end) or " "))
            position, length = end, length + len(parts[-1])
            self._moves.append((position, length))
        return "".join([*parts, text[position:]])

    def is_marked(self, declaration: Declaration, line: str, column: int) -> bool:
        """Whether a message that quotes this line of `text`, with its mark at `column`, may be about `declaration`."""
        start, end = (self._offset(each) for each in (declaration.start, declaration.end))
        found = self.text.find(line, self.text.rfind("\n", 0, start) + 1, end + len(line))
        return found < 0 or start <= found + column < end or self.text.find(line, found + 1, end) > 0

    def with_replaced(self, replacements: Iterable[tuple[int, int, str]]) -> str:
        """Return `text` with new text for some spans of the program, each of which is inside something that is kept."""
        text = self.text
        for start, end, new in sorted(replacements, reverse=True):
            text = text[: self._offset(start)] + new + text[self._offset(start) + end - start :]
        return text

    def _offset(self, offset: int) -> int:
        before, after = self._moves[bisect.bisect_right(self._moves, offset, key=lambda move: move[0]) - 1]
        return after + offset - before

    def _edit_members(self, owner: Declaration | None) -> Iterator[Edit]:
        for declaration in self._program.members.get(owner, ()):
            role = self._program.roles[declaration]
            if declaration not in self._reachable.kept:
                yield from self._host_function(declaration) if role is Role.HOST_FUNCTION else self._omit(declaration)
            elif declaration.kind is Kind.CLASS or (declaration.kind is Kind.ALIAS and declaration.suffix):
                yield from self._type_definition(declaration)
            elif role is Role.CONSTANT and self._is_real_constant(declaration):
                # nvcc lets one such constant be computed from another, and NVRTC only if they are constexpr.
                yield declaration.after_template, declaration.after_template, "constexpr"
            elif role is Role.DEVICE_FUNCTION and not declaration.is_on_device:
                yield from self._for_device(declaration, declaration.body or declaration.end, r"\b__host__\b")

    def _type_definition(self, definition: Declaration) -> Iterator[Edit]:
        """Edit a class's members, and take out any host variables that are declared with a class or an enum."""
        is_field = definition.owner and "static" not in definition.specifiers
        stays = is_field or definition.is_on_device or not definition.specifiers.isdisjoint(_NO_HOST_VARIABLE)
        if stays or not definition.suffix or definition.body is None:
            yield from self._edit_members(definition)
            return
        flat = self._program.flat
        for word in _STORAGE.finditer(flat.code, definition.start, definition.body):
            yield *word.span(), ""
        yield from self._edit_members(definition)
        yield gnu_forms.after_attributes(flat.code, flat.blocks[definition.body][1]), definition.end - 1, ""

    def _is_real_constant(self, constant: Declaration) -> bool:
        if "=" not in constant.tokens or not constant.specifiers.isdisjoint(("constexpr", "extern", "*", "&")):
            return False
        named = self._program.named
        words = constant.tokens[: constant.tokens.index("=")]
        words += [
            token for word in words for each in named.get(word, ()) if each.kind is Kind.ALIAS for token in each.tokens
        ]
        return ("float" in words or "double" in words) and "*" not in words and not constant.qualifiers

    def _omit(self, declaration: Declaration) -> Iterator[Edit]:
        hiding = ""
        if declaration.kind in (Kind.VARIABLE, Kind.ALIAS) and not declaration.qualifiers and not declaration.template:
            # Without it, a kernel's use of the name would silently find another thing of that name further out.
            hidden = [name for name in declaration.names if self._hides_another(declaration, name)]
            hiding = "".join(f"typedef struct __cudrv_host_code {name}; " for name in hidden)
        yield declaration.start, declaration.end, hiding

    def _hides_another(self, declaration: Declaration, name: str) -> bool:
        if name not in self._reachable.needed_names or name == "operator" or declaration.tokens[:1] == ["namespace"]:
            return False
        others = [each for each in self._program.named[name] if each in self._reachable.kept]
        places = {(each.scopes, each.owner) for each in others}
        is_inner = bool(declaration.scopes or declaration.owner)
        return is_inner and bool(others) and (declaration.scopes, declaration.owner) not in places

    def _for_device(self, function: Declaration, end: int, unwanted: str) -> Iterator[Edit]:
        """Add __device__, and take out the words that match `unwanted` before `end`."""
        if function.suffix[-1:] != ["default"]:
            yield function.after_template, function.after_template, " __device__"
        for word in re.compile(unwanted).finditer(self._program.flat.code, function.after_template, end):
            yield *word.span(), ""

    def _host_function(self, function: Declaration) -> Iterator[Edit]:
        owner, whole = function.owner, (function.start, function.end)
        is_constructor = owner is not None and function.name == owner.name
        self.omitted += [function] * (is_virtual(function) or not self._is_declared(function))
        if owner and function.name == "~" and (is_virtual(function) or self._is_empty(function)):
            yield *whole, f"__device__ {'virtual ' * is_virtual(function)}~{owner.name}() {{}}"
        elif is_virtual(function):
            # The class keeps its pointer to a table of virtual functions.
            yield *whole, f"__device__ virtual void __cudrv_virtual_{function.start}() {{}}"
        elif self._is_declared(function):
            self.stubs.append(function)
            yield from self._declaration_of(function, keeps_body=is_constructor and self._is_empty(function))
        elif owner and is_constructor:
            # A class with a constructor is no aggregate, and a class derived from it may use its padding.
            yield *whole, f"__device__ {owner.name}(struct __cudrv_constructor_{function.start}*);"
        else:
            yield *whole, ""

    def _is_empty(self, function: Declaration) -> bool:
        """nvcc runs an empty constructor or destructor for a __device__ variable, whatever it is marked."""
        if function.body is None or ":" in function.suffix or function.parameters not in ([], ["void"]):
            return False
        return not self._program.flat.code[function.body : function.end].strip("{}; \t\n")

    def _is_declared(self, function: Declaration) -> bool:
        if function.name not in self._reachable.names or function.start in self._dropped or function.name == "main":
            return False
        # A launcher often has the name of its kernel, and no call in device code could mean it.
        if any(each.is_kernel for each in self._program.named[function.name]):
            return False
        if (
            ")" not in function.tokens
            or function.qualifiers
            or "template" in function.specifiers
            or function.template == []
        ):
            return False
        # Device code cannot have arguments of a type that it does not know.
        own = {function.name, *map(heads.parameter_name, lexer.split_list(function.parameters))}
        declaration: Declaration | None = function
        while declaration:
            own.update(map(heads.parameter_name, lexer.split_list(declaration.template or [])))
            declaration = declaration.owner
        head = function.tokens[: len(function.tokens) - 1 - function.tokens[::-1].index(")")]
        head = head[: head.index(":")] if ":" in head else head
        return all(word in own or self._is_known(word) for word in filter(lexer.is_name, head))

    def _is_known(self, word: str) -> bool:
        if word in heads.TYPE_WORDS or word in heads.SPECIFIERS or _KNOWN_WORD.fullmatch(word):
            return True
        if declared := self._program.named.get(word):
            return any(each in self._reachable.kept for each in declared)
        return word in self._reachable.names and bool(library_names.headers_for({word}, set()))

    def _declaration_of(self, function: Declaration, keeps_body: bool) -> Iterator[Edit]:
        code, end = self._program.flat.code, function.body or function.end
        if initialisers := _INITIALISERS.search(code, function.after_template, end):
            end = initialisers.start(1)
        # A static function would have to be defined.
        unwanted = _NOT_ON_A_DECLARATION.pattern + r"|\bstatic\b" * (function.owner is None)
        yield from self._for_device(function, end, unwanted)
        if function.body is not None and not keeps_body:
            yield end, function.end, ";"
