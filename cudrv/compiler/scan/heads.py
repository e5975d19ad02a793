"""Reading what one declaration declares, from the code outside its braces."""

import dataclasses
import enum
import re

from cudrv.compiler.scan import lexer
from cudrv.compiler.scan.flat_text import Block, FlatText

TYPE_WORDS = frozenset(
    [
        "void",
        "bool",
        "char",
        "short",
        "int",
        "long",
        "float",
        "double",
        "signed",
        "unsigned",
        "auto",
        "wchar_t",
        "char16_t",
        "char32_t",
        "__int128",
    ]
)
SPECIFIERS = frozenset(
    [
        "const",
        "volatile",
        "static",
        "extern",
        "inline",
        "constexpr",
        "consteval",
        "constinit",
        "mutable",
        "register",
        "thread_local",
        "virtual",
        "explicit",
        "friend",
        "typedef",
        "typename",
        "struct",
        "class",
        "union",
        "enum",
        "__restrict__",
        "__restrict",
        "__inline__",
        "__inline",
        "__forceinline__",
        "__noinline__",
        "__host__",
        "__device__",
        "__global__",
        "__constant__",
        "__shared__",
        "__managed__",
        "__grid_constant__",
    ]
)
_ON_DEVICE = frozenset(("__device__", "__constant__", "__shared__", "__managed__"))
_ATTRIBUTES = frozenset(
    [
        "__attribute__",
        "__attribute",
        "__declspec",
        "alignas",
        "__align__",
        "__launch_bounds__",
        "__cluster_dims__",
        "__maxnreg__",
        "__block_size__",
        "__nv_pure__",
        "__builtin_align__",
        "_Pragma",
        "explicit",
    ]
)
_TYPE_OF = ("decltype", "typeof", "__typeof__")


class Kind(enum.Enum):
    FUNCTION = "function"
    VARIABLE = "variable"
    CLASS = "class"
    ALIAS = "type"
    """A typedef, an enum, a concept, or a `using` of one name."""
    USING_NAMESPACE = "using directive"
    ASSERTION = "static_assert"


@dataclasses.dataclass(eq=False)
class Declaration:
    start: int
    end: int
    scopes: tuple[str, ...]
    """How each namespace round it was opened, such as "inline namespace v1"."""
    owner: "Declaration | None"
    """The class that it is a member of."""
    kind: Kind = Kind.VARIABLE
    names: tuple[str, ...] = ()
    """Every operator is named "operator", and a destructor "~"."""
    qualifiers: tuple[str, ...] = ()
    """The A and B of a definition of A::B::name."""
    specifiers: frozenset[str] = frozenset()
    """The words that come before its name."""
    is_const: bool = False
    """Whether a variable is itself const, and not just what it points to."""
    template: list[str] | None = None
    """The tokens between the brackets of its last `template <...>`."""
    constraint: list[str] = dataclasses.field(default_factory=list)
    """The `requires` clause after those."""
    arguments: list[str] | None = None
    """Those between the brackets after its name, if it is a specialisation or an explicit instantiation."""
    parameters: list[str] = dataclasses.field(default_factory=list)
    suffix: list[str] = dataclasses.field(default_factory=list)
    """The tokens between a function's parameters and its body, or after the body of a class."""
    tokens: list[str] = dataclasses.field(default_factory=list)
    """All that are outside its braces."""
    after_template: int = 0
    """Where a specifier can be put."""
    body: int | None = None
    """Where the body of a function or a class opens."""

    @property
    def name(self) -> str:
        return self.names[0] if self.names else ""

    @property
    def is_kernel(self) -> bool:
        return "__global__" in self.specifiers and self.kind is Kind.FUNCTION

    @property
    def is_on_device(self) -> bool:
        return self.is_kernel or not _ON_DEVICE.isdisjoint(self.specifiers)

    @property
    def namespaces(self) -> list[str]:
        """The parts of the name of its namespace, without unnamed ones."""
        return [part for scope in self.scopes for part in scope.rpartition(" ")[2].split("::") if part]

    @property
    def qualified_name(self) -> str:
        return "::".join([*self.namespaces, *self.qualifiers, self.name])


def read(
    flat: FlatText, start: int, end: int, blocks: list[int], scopes: tuple[str, ...], owner: Declaration | None
) -> Declaration:
    """Describe the declaration from `start` to `end`, whose blocks open at `blocks`."""
    found = Declaration(start, end, scopes, owner, after_template=start)
    tokens = found.tokens = _tokens(flat, start, end, blocks)
    prefix = _read_prefix(tokens, found)
    if prefix:
        found.after_template = _offset_after(flat, start, end, blocks, prefix)
    tokens = without_attributes(tokens[prefix:])
    if blocks and flat.code[flat.blocks[blocks[-1]][1] + 1 : end].strip() in ("", ";"):
        found.body = blocks[-1]
    if tokens[:1] in (["static_assert"], ["_Static_assert"]):
        found.kind = Kind.ASSERTION
    elif tokens[:2] == ["using", "namespace"]:
        found.kind, found.qualifiers = Kind.USING_NAMESPACE, tuple(filter(lexer.is_name, tokens[2:]))
    elif tokens[:1] in (["using"], ["namespace"], ["concept"]):
        words = [token for token in tokens if lexer.is_name(token)]
        name = "operator" if "operator" in words else words[1 if "=" in tokens and len(words) > 1 else -1]
        found.kind, found.names = Kind.ALIAS, (name,)
    elif not _read_type_definition(flat, tokens, blocks, found):
        _read_declarators(tokens, found)
    if "__global__" in tokens:
        # However oddly it is written, and even if a semicolon is missing before it, a kernel is never left out.
        found.kind, found.specifiers = Kind.FUNCTION, found.specifiers | {"__global__"}
        found.names = found.names or ("",)
        found.body = found.body or next(reversed(blocks), None)
        _name_auto_parameters(found)
    elif found.kind is Kind.VARIABLE and found.template is not None and tokens[:1] in (["struct"], ["class"]):
        # Nor is a specialisation, whose loss would silently select the primary template.
        found.kind, found.names = Kind.CLASS, tuple(tokens[1:2])
    return found


def _name_auto_parameters(kernel: Declaration) -> None:
    """Each `auto` among the parameters stands for one more template parameter."""
    while "auto" in kernel.parameters:
        index, name = kernel.parameters.index("auto"), f"auto_{len(lexer.split_list(kernel.template or [])) + 1}"
        start = max((at + 1 for at in range(index) if kernel.parameters[at] in (",", "const")), default=0)
        is_pack = "..." in lexer.split_list(kernel.parameters[index:])[0]
        declared = [*(kernel.parameters[start:index] or ["class"]), *["..."] * is_pack, name]
        kernel.template = [*kernel.template, ",", *declared] if kernel.template else declared
        kernel.parameters[start : index + 1] = [name]


def _tokens(flat: FlatText, position: int, end: int, blocks: list[int]) -> list[str]:
    """Return the tokens, with nothing between each pair of braces."""
    tokens = []
    for opening in blocks:
        tokens += lexer.TOKEN.findall(flat.code, position, opening + 1)
        position = flat.blocks[opening][1]
    return tokens + lexer.TOKEN.findall(flat.code, position, end)


def _offset_after(flat: FlatText, position: int, end: int, blocks: list[int], count: int) -> int:
    """Return where the first `count` of `_tokens` end."""
    for _ in range(count):
        if position - 1 in blocks:
            position = flat.blocks[position - 1][1]
        position = match.end() if (match := lexer.TOKEN.search(flat.code, position, end)) else end
    return position


def _read_prefix(tokens: list[str], found: Declaration) -> int:
    """Read `extern "C"`, `template <...> requires ...` and [[attributes]]. Return how many tokens they take."""
    index = 0
    while index + 1 < len(tokens):
        first, second = tokens[index : index + 2]
        if first == "extern" and (second.startswith('"') or second == "template"):
            found.specifiers |= {"extern"} if second == "template" else set()
            index += 1 + second.startswith('"')
        elif first == "template" and second == "<":
            end = lexer.after_group(tokens, index + 1)
            found.template, index = tokens[index + 2 : end - 1], end
        elif first == "requires":
            end = _after_constraint(tokens, index + 1)
            found.constraint, index = tokens[index:end], end
        elif first == "template":
            found.specifiers |= {"template"}
            index += 1
        elif first == second == "[":
            index = lexer.after_group(tokens, index)
        else:
            break
    return index


def _after_constraint(tokens: list[str], index: int) -> int:
    """Return the index past the names and bracketed expressions, joined by && and ||, of a `requires` clause."""
    while index < len(tokens):
        while tokens[index : index + 1] in (["requires"], ["::"]):
            index += 1
        if tokens[index : index + 1] in (["("], ["{"]):
            index = lexer.after_group(tokens, index)
            index = lexer.after_group(tokens, index) if tokens[index : index + 1] == ["{"] else index
        else:
            index = _qualified_name(tokens, index)[2]
        if tokens[index : index + 1] not in (["&&"], ["||"]):
            break
        index += 1
    return index


def without_attributes(tokens: list[str]) -> list[str]:
    if "[" not in tokens and _ATTRIBUTES.isdisjoint(tokens):
        return tokens
    kept, index = [], 0
    while index < len(tokens):
        following = tokens[index + 1 : index + 2]
        if tokens[index] in _ATTRIBUTES and following == ["("]:
            index = lexer.after_group(tokens, index + 1)
        elif tokens[index] == "[" and following == ["["]:
            index = lexer.after_group(tokens, index)
        else:
            kept.append(tokens[index])
            index += 1
    return kept


def _read_type_definition(flat: FlatText, tokens: list[str], blocks: list[int], found: Declaration) -> bool:
    """Read the definition of a class or an enum, with any names after it, or a class's bare declaration."""
    index = next((at for at, token in enumerate(tokens) if token in ("struct", "class", "union", "enum")), None)
    if index is None or not SPECIFIERS.issuperset(tokens[:index]):
        return False
    is_enum = tokens[index] == "enum"
    opening = next((at for at in blocks if is_enum or flat.blocks[at][0] is Block.CLASS), None)
    rest = tokens[index + 1 + (is_enum and tokens[index + 1 : index + 2] in (["class"], ["struct"])) :]
    path, arguments, after = _qualified_name(rest)
    if rest[after : after + 1] not in ([";"], [":"], ["{"], ["final"]) or (opening is None and "{" in rest):
        return False
    found.kind, found.body = Kind.ALIAS if is_enum else Kind.CLASS, opening
    found.specifiers |= set(tokens[:index])
    found.qualifiers, found.arguments, names = tuple(path[:-1]), arguments, path[-1:]
    if opening is not None:
        declarators = rest[rest.index("{") + 2 :]
        found.suffix = declarators[:-1]
        names += [name for item in lexer.split_list(declarators) if (name := declared_name(item))]
        if is_enum:
            items = lexer.split_list(lexer.TOKEN.findall(flat.code, opening + 1, flat.blocks[opening][1]))
            names += [item[0] for item in items if item]
    found.names = tuple(names)
    return True


def _qualified_name(tokens: list[str], index: int = 0) -> tuple[list[str], list[str] | None, int]:
    """Read A<x>::B<y> at `index`. Return its parts, the arguments of the last one, and the index past it."""
    path: list[str] = []
    arguments = None
    while index < len(tokens) and lexer.is_name(tokens[index]) and tokens[index] != "operator":
        path.append(tokens[index])
        index, arguments = index + 1, None
        if tokens[index : index + 1] == ["<"]:
            end = lexer.after_group(tokens, index)
            index, arguments = end, tokens[index + 1 : end - 1]
        if tokens[index : index + 1] != ["::"]:
            break
        index += 1 + (tokens[index + 1 : index + 2] == ["template"])
    return path, arguments, index


def _read_declarators(tokens: list[str], found: Declaration) -> None:
    """Read a function, a list of variables or a typedef."""
    path: list[str] = []
    words, arguments, index = set(), None, 0
    while index < len(tokens) and (token := tokens[index]) not in ("(", "=", "[", "{", ";", ",", ":"):
        if token in ("operator", "~"):
            path = [*(path if tokens[index - 1] == "::" and index else []), token]
            # The name of operator() has brackets of its own.
            index += 3 if tokens[index + 1 : index + 3] == ["(", ")"] else 1
            index = tokens.index("(", index) if "(" in tokens[index:] else len(tokens)
        elif token in _TYPE_OF and tokens[index + 1 : index + 2] == ["("]:
            path, index = [], lexer.after_group(tokens, index + 1)
        elif token in SPECIFIERS or token in TYPE_WORDS or not lexer.is_name(token):
            words.add(token)
            found.is_const = token != "*" and (found.is_const or token == "const")
            path, index = [], index + 1
        else:
            path, arguments, index = _qualified_name(tokens, index)
    found.specifiers |= words
    found.is_const |= "constexpr" in words
    found.qualifiers, found.arguments = tuple(path[:-1]), arguments
    if path and tokens[index : index + 1] == ["("] and "typedef" not in words:
        end = lexer.after_group(tokens, index)
        inside, suffix = tokens[index + 1 : end - 1], tokens[end:]
        if inside[:1] not in (["*"], ["&"]) and not _is_initialiser(inside, suffix, found):
            found.kind, found.names, found.parameters = Kind.FUNCTION, (path[-1],), inside
            found.suffix = suffix[: min((suffix.index(mark) for mark in "{;" if mark in suffix), default=len(suffix))]
            found.specifiers |= _ON_DEVICE.intersection(found.suffix)
            return
        if inside[:1] not in (["*"], ["&"]):
            tokens = tokens[:index] + suffix
    found.kind = Kind.ALIAS if "typedef" in words else Kind.VARIABLE
    found.names = tuple(name for item in lexer.split_list(tokens) if (name := declared_name(item)))
    found.specifiers |= _ON_DEVICE.intersection(tokens[: tokens.index("=") if "=" in tokens else len(tokens)])


def _is_initialiser(inside: list[str], suffix: list[str], found: Declaration) -> bool:
    """Whether `T name(inside)` is a variable. Without knowing which names are types, that is a matter of likelihood."""
    if not inside or suffix[:1] not in ([";"], [","]) or found.owner or "__global__" in found.specifiers:
        return False
    if not lexer.is_name(inside[0]) and inside[0] not in ("::", "..."):
        return True
    declares = any(token in TYPE_WORDS or token in SPECIFIERS for token in inside) or re.search(
        r"[\w>*&] [A-Za-z_]", " ".join(inside)
    )
    return (found.is_const or "__constant__" in found.specifiers) and "&" not in found.specifiers and not declares


def declared_name(tokens: list[str]) -> str:
    """Return the name in one declarator, which may have its type before it."""
    name, index = "", 0
    while index < len(tokens) and (token := tokens[index]) not in ("=", "[", "{", ";", ":"):
        if token == "(" and tokens[index - 1] not in _TYPE_OF:
            inside = tokens[index + 1 : lexer.after_group(tokens, index) - 1]
            return declared_name(inside) if _points(inside) else name
        if token in ("<", "("):
            index = lexer.after_group(tokens, index)
            continue
        if lexer.is_name(token) and token not in SPECIFIERS and token not in TYPE_WORDS:
            name = token
        index += 1
    return name


def _points(inside: list[str]) -> bool:
    """Whether these tokens in brackets are the (*name) of a pointer to a function or an array."""
    return inside[:1] in (["*"], ["&"]) or inside[1:3] == ["::", "*"]


def without_default(parameter: list[str]) -> list[str]:
    return lexer.split_list(parameter, "=")[0] if "=" in parameter else parameter


def parameter_name(parameter: list[str]) -> str:
    """Return the name of a function's or a template's parameter, or "" if it has only a type."""
    tokens = without_default(parameter)
    name = declared_name(tokens)
    if not name:
        return ""
    before = tokens[: len(tokens) - 1 - tokens[::-1].index(name)]
    has_type = any(token not in SPECIFIERS or token in ("class", "typename") for token in before)
    return name if has_type and before[-1] != "::" else ""


def parameter_types(function: Declaration) -> list[list[str]]:
    """Return the tokens of each parameter, without its name and its default."""
    listed = [] if function.parameters == ["void"] else lexer.split_list(function.parameters)
    return [[token for token in without_default(each) if token != parameter_name(each)] for each in listed]
