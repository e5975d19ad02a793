"""A program's kernels, and the instances of its templates that its own code spells out."""

import collections
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudrv.compiler.binaries.binary import Template
from cudrv.compiler.scan import conditions, heads, lexer
from cudrv.compiler.scan.heads import Declaration
from cudrv.compiler.scan.program import Role, ScannedProgram
from cudrv.compiler.source import library_names

_BUILT_IN = re.compile(
    r"true|false|sizeof|size_t|ptrdiff_t|dim3|cuda[A-Z]\w+|u?(char|short|int|long|longlong|float|double)[1-4]"
)
_LOCAL_CONSTANT = ("const", "constexpr")
_WIDE_INTEGERS = {"auto", "int", "unsigned", "long", "uint", "size_t", "int32_t", "uint32_t", "int64_t", "uint64_t"}
_MOST_INSTANCES = 1000


class Instance(NamedTuple):
    name: str
    is_certain: bool
    """False if it is written in a template, which may never be used."""


def definitions(program: ScannedProgram) -> dict[str, list[Declaration]]:
    """Return the plain kernels and the templates that have each qualified name."""
    found = collections.defaultdict(list)
    for kernel in program.kernels:
        if kernel.body is not None and not _is_instance(kernel):
            found[kernel.qualified_name].append(kernel)
    for kernel in program.kernels:
        # A template may have no body, and only specialisations.
        if kernel.template and kernel.qualified_name not in found:
            found[kernel.qualified_name].append(kernel)
    return {name: [_with_defaults(program, kernel) for kernel in kernels] for name, kernels in found.items()}


def _is_instance(kernel: Declaration) -> bool:
    return kernel.template == [] or "template" in kernel.specifiers


def _with_defaults(program: ScannedProgram, kernel: Declaration) -> Declaration:
    """A template's defaults may be on an earlier declaration of it."""
    if not kernel.template or "=" in kernel.template:
        return kernel
    earlier = (each for each in program.named[kernel.name] if each.is_kernel and "=" in (each.template or ()))
    return next((each for each in earlier if each.body is None and _shape(each) == _shape(kernel)), kernel)


def _shape(kernel: Declaration) -> list[list[int | str]]:
    """Return its parameters' types, with a number in place of each template parameter's name."""
    numbers = {heads.parameter_name(each): at for at, each in enumerate(lexer.split_list(kernel.template or []))}
    return [[len(numbers)], *([numbers.get(token, token) for token in each] for each in heads.parameter_types(kernel))]


def template_of(kernel: Declaration) -> Template:
    parameters = lexer.split_list(kernel.template or [])
    used = set(kernel.parameters)
    open_ones = [
        position
        for position, parameter in enumerate(parameters, 1)
        if heads.parameter_name(parameter) in used or ("=" not in parameter and "..." not in parameter)
    ]
    is_variadic = any("..." in heads.without_default(parameter) for parameter in parameters)
    listed = lexer.joined([token for token in kernel.parameters if not token.startswith("__restrict")])
    text = f"template <{lexer.joined(kernel.template or [])}> {kernel.qualified_name}({listed})"
    most = None if is_variadic else len(parameters)
    return Template(kernel.qualified_name, text, max(open_ones, default=0), most, tuple(fixed_names(kernel)))


def fixed_names(kernel: Declaration) -> list[str]:
    """Return the names of the parameters before any pack, whose items a call cannot name."""
    listed = [] if kernel.parameters == ["void"] else lexer.split_list(kernel.parameters)
    return [heads.parameter_name(each) for each in listed if "..." not in each]


def explicit_instances(program: ScannedProgram) -> list[Instance]:
    return instances(program, [kernel for kernel in program.kernels if _is_instance(kernel)])


def instances(program: ScannedProgram, users: Sequence[Declaration]) -> list[Instance]:
    """Return the instances that launches, other host code and explicit instantiations among `users` spell out."""
    kernels = definitions(program)
    templates = {name: [template_of(each) for each in family if each.template] for name, family in kernels.items()}
    short_names = {name.rpartition("::")[2] for name, family in templates.items() if family}
    if not short_names:
        return []
    found: dict[str, bool] = {}
    for user, path, arguments in _uses(program, users, short_names):
        name = _look_up(path, user, [name for name, family in templates.items() if family])
        count = len(lexer.split_list(arguments))
        fitting = [template for template in templates.get(name, ()) if template.takes(count)]
        if len(fitting) == 1 and count >= fitting[0].settled_by and len(found) < _MOST_INSTANCES:
            text = f"{name}<{lexer.joined(arguments)}>"
            found[text] = found.get(text, False) or not _template_names(user)
    return [Instance(*each) for each in found.items()]


def _uses(
    program: ScannedProgram, users: Sequence[Declaration], names: set[str]
) -> Iterator[tuple[Declaration, list[str], list[str]]]:
    """Give each `name<arguments>` whose arguments mean the same at the end of the source, with the code that has it."""
    for user in users:
        if program.roles[user] is Role.KERNEL and _is_instance(user) and user.arguments is not None:
            if "extern" not in user.specifiers and (arguments := _resolved(program, user, user.arguments, {})):
                yield user, [*user.qualifiers, user.name], arguments
        elif program.roles[user] in (Role.HOST_FUNCTION, Role.HOST_VARIABLE):
            code = program.own_code(user)
            if not names.isdisjoint(lexer.WORD.findall(program.with_macros(code, user.start, user.end))):
                tokens = lexer.TOKEN.findall(program.expanded(code, user.start, user.end))
                yield from ((user, *use) for use in _uses_in(program, user, tokens, names))


def _uses_in(
    program: ScannedProgram, user: Declaration, tokens: list[str], names: set[str]
) -> Iterator[tuple[list[str], list[str]]]:
    # What each local name stands for in each open block: a constant's value, a type, or None if it is not known.
    members = [name for each in _members_in_scope(program, user) for name in each.names]
    blocks: collections.ChainMap[str, list[str] | None] = collections.ChainMap(
        dict.fromkeys([*_template_names(user), *members])
    )
    start = 0
    for index, token in enumerate(tokens):
        if token in names and tokens[index + 1 : index + 2] == ["<"]:
            written = tokens[index + 2 : lexer.after_group(tokens, index + 1) - 1]
            first = index
            while first > 1 and tokens[first - 1] == "::" and lexer.is_name(tokens[first - 2]):
                first -= 2
            if (arguments := _resolved(program, user, written, dict(blocks))) is not None:
                yield tokens[first : index + 1 : 2], arguments
        elif token in (";", "{"):
            statement = tokens[start : index if token == ";" else lexer.after_group(tokens, index)]
            for name, value in _local_definitions(statement if token == ";" or _declares(tokens[start:index]) else []):
                blocks[name] = value and _simplified(_resolved(program, user, value, dict(blocks)))
            blocks = blocks.new_child() if token == "{" else blocks
        elif token == "}" and len(blocks.maps) > 1:
            blocks = blocks.parents
        start = index + 1 if token in (";", "{", "}") else start


def _members_in_scope(program: ScannedProgram, user: Declaration) -> list[Declaration]:
    """In a method, any class's member could be meant, since it may be inherited."""
    is_method = user.owner or not program.class_names.isdisjoint(user.qualifiers)
    return [each for each in program.declarations if each.owner] if is_method else []


def _declares(head: list[str]) -> bool:
    """Whether the brace after `head` belongs to a declaration, and opens no block of statements."""
    return "(" not in head and not {"enum", "struct", "class", "union", *_LOCAL_CONSTANT}.isdisjoint(head)


def _local_definitions(statement: list[str]) -> Iterator[tuple[str, list[str] | None]]:
    """Give each name that could be a template's argument, with what it stands for if that is sure to mean the same."""
    before_value = statement[: min((statement.index(mark) for mark in "={(" if mark in statement), default=None)]
    if statement[:1] == ["using"]:
        yield (statement[1], statement[3:]) if statement[2:3] == ["="] else (statement[-1], None)
    elif statement[:1] == ["typedef"] and lexer.is_name(statement[-1]):
        yield statement[-1], statement[1:-1]
    elif "enum" in before_value:
        yield from ((name, None) for name in filter(lexer.is_name, statement))
    elif statement[:1] in (["struct"], ["class"], ["union"], ["typedef"]):
        yield from ((name, None) for name in filter(lexer.is_name, before_value))
    elif any(word in before_value for word in _LOCAL_CONSTANT):
        kind = set(before_value[:-1]) - {"static", *_LOCAL_CONSTANT}
        for item in lexer.split_list(statement):
            if at := min((item.index(mark) for mark in "={(" if mark in item), default=0):
                value = item[at + 1 : None if item[at] == "=" else -1]
                keeps_value = value in (["true"], ["false"]) or (kind <= _WIDE_INTEGERS and not {"-", "~"} & {*value})
                yield item[at - 1], (value if len(value) == 1 else ["(", *value, ")"]) if keeps_value else None


def _simplified(tokens: list[str] | None) -> list[str] | None:
    value = conditions.arithmetic(" ".join(tokens)) if tokens and len(tokens) > 1 else None
    return tokens if value is None else [str(value)]


def _resolved(
    program: ScannedProgram, user: Declaration, tokens: list[str], local: dict[str, list[str] | None]
) -> list[str] | None:
    """Return `tokens` with values for local names and full names for the rest. None if a name is not known."""
    result: list[str] = []
    for before, token in zip(["", *tokens], tokens, strict=False):
        if token[0] in "\"'":
            return None
        if not lexer.is_name(token) or before in ("::", ".") or token in heads.TYPE_WORDS or token == "const":
            result.append(token)
        elif token in local:
            if not (value := local[token]) or len(result) > 200 or ("sizeof" in tokens and value[0][0].isdigit()):
                return None
            result += value
        elif declared := [each for each in program.named.get(token, ()) if _is_visible(program, each)]:
            spaces = ["::".join([*each.namespaces, token]) for each in declared]
            result += lexer.TOKEN.findall(_look_up([token], user, spaces) or token)
        elif _is_a_librarys(program, token):
            result.append(token)
        else:
            return None
    return result


def _is_visible(program: ScannedProgram, declaration: Declaration) -> bool:
    return not declaration.owner and program.roles[declaration] not in (Role.HOST_FUNCTION, Role.HOST_VARIABLE)


def _is_a_librarys(program: ScannedProgram, name: str) -> bool:
    is_namespace = name in ("std", "cuda", "cub") or any(name in each.namespaces for each in program.members[None])
    return is_namespace or bool(_BUILT_IN.fullmatch(name) or library_names.headers_for({name}, set()))


def _look_up(path: list[str], user: Declaration, candidates: list[str]) -> str:
    """Return the candidate that `path` names where `user` is: in the innermost namespace, or else the only one."""
    spaces = [*user.namespaces, *user.qualifiers]
    for depth in range(len(spaces), -1, -1):
        if (name := "::".join([*spaces[:depth], *path])) in candidates:
            return name
    ending = {name for name in candidates if name.endswith("::" + "::".join(path))}
    return ending.pop() if len(ending) == 1 else ""


def _template_names(declaration: Declaration | None) -> list[str]:
    """Return the names of the template parameters that are in scope in a declaration."""
    names: list[str] = []
    while declaration:
        tokens = declaration.tokens
        for index in (at + 1 for at, token in enumerate(tokens[:-1]) if token == "template" and tokens[at + 1] == "<"):
            names += map(
                heads.parameter_name, lexer.split_list(tokens[index + 1 : lexer.after_group(tokens, index) - 1])
            )
        declaration = declaration.owner
    return names
