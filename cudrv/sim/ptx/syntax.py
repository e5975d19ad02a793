"""Reads the text of a PTX module into variables, functions and statements."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from cudrv.sim.memory import round_up
from cudrv.sim.ptx.types import TYPES, Type
from cudrv.sim.status import CallError, NotModelledError, Status, require

NAME = r"[A-Za-z_$%][\w$]*"

_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.S)
_IGNORED = re.compile(r"^\s*\.(?:version|target|address_size|file|loc)\b[^\n]*|\.section\b[^{]*\{[^}]*\}", re.M)
_HEAD = re.compile(r"[^;{=]*(?:=[^;]*)?([;{])")
_BRACE = re.compile(r"[{}]")
_SIGNATURE = re.compile(rf"\.(entry|func)\s*(?:\(([^)]*)\))?\s*({NAME})\s*(?:\(([^)]*)\))?(.*)", re.S)
_DECLARATION = re.compile(rf"((?:\.\w+(?:\([^)]*\))?\s*(?:\d+\s+)?)+)({NAME})\s*((?:\[\d*\])*)\s*(?:=(.*))?", re.S)
_STATEMENT = re.compile(rf"\s*(?:([{{}}])|({NAME})\s*:(?!:)|([^;]*);)")
_INSTRUCTION = re.compile(rf"(?:@\s*(!?\s*{NAME})\s+)?([a-z][\w.:]*)(.*)", re.S)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,])+")
_SPACES = ("global", "const", "shared", "local", "param")


def invalid(text: str) -> CallError:
    return CallError(Status.INVALID_PTX, f"cannot read this PTX: {text.strip()[:80]!r}")


def split_operands(text: str) -> list[str]:
    return [operand for match in _OPERAND.findall(text) if (operand := "".join(match.split()))]


@dataclass(eq=False)
class Variable:
    name: str
    space: str
    type: Type
    size: int
    align: int
    initializer: list[str]
    external: bool
    offset: int = 0
    """Its place among a kernel's parameters, or in its function's frame of local memory."""


@dataclass(eq=False)
class Register:
    type: Type
    kept: bool = False
    """Whether a value can outlive the basic block that wrote it."""


@dataclass(eq=False)
class Label:
    targets: list[str] = field(default_factory=list)
    """The labels of a `.branchtargets` table."""


@dataclass
class Scope:
    parent: Scope | None
    names: dict[str, Register | Variable | Label] = field(default_factory=dict)
    families: dict[str, Type] = field(default_factory=dict)

    def find(self, name: str) -> Register | Variable | Label | None:
        if name not in self.names and name[-1:].isdigit() and (kind := self.families.get(name.rstrip("0123456789"))):
            self.names[name] = Register(kind)
        return self.names.get(name) or (self.parent.find(name) if self.parent else None)


@dataclass
class Instruction:
    guard: str | None
    opcode: str
    operands: list[str]
    scope: Scope


@dataclass
class Body:
    statements: list[Instruction | Label]
    shared: list[Variable]
    frame_bytes: int


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    parameters: list[Variable]
    results: list[Variable]
    directives: dict[str, list[int]]
    text: str
    globals: Scope

    @cached_property
    def body(self) -> Body:
        return _read_body(self)

    @cached_property
    def mentions(self) -> frozenset[str]:
        return frozenset(re.findall(NAME, self.text))


@dataclass(eq=False)
class Program:
    target: int
    variables: dict[str, Variable]
    functions: dict[str, Function]


@lru_cache(maxsize=256)
def parse(text: str) -> Program:
    """Function bodies are read on first use."""
    text = _COMMENT.sub(lambda match: '""' if match[0][0] == '"' else " ", text)
    target = re.search(r"\.target\s+sm_(\d+)", text)
    if target is None or not text.lstrip().startswith(".version"):
        raise CallError(Status.INVALID_IMAGE, "the image is not PTX")
    text = _IGNORED.sub("", text).rstrip()
    program, scope, position = Program(int(target[1]), {}, {}), Scope(None), 0
    while position < len(text):
        head = _HEAD.match(text, position)
        if head is None:
            raise invalid(text[position:])
        statement, position = head[0][:-1].strip(), head.end()
        if head[1] == "{":
            end = _closing_brace(text, position)
            function = _read_function(statement, text[position:end], scope)
            program.functions[function.name], position = function, end + 1
        elif statement and not re.search(r"\.(func|entry|pragma)\b", statement):
            variable = _read_variable(statement)
            program.variables[variable.name] = scope.names[variable.name] = variable
    return program


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    raise invalid(text[start:])


def _read_variable(text: str) -> Variable:
    match = _DECLARATION.fullmatch(text.strip())
    if match is None:
        raise invalid(text)
    # What follows `.ptr` describes the pointee.
    qualifiers = match[1].partition(".ptr")[0]
    words = re.findall(r"\.(\w+)", qualifiers)
    space = next((word for word in words if word in _SPACES), None)
    kind = next((TYPES[word] for word in words if word in TYPES), None)
    if space is None or kind is None or "attribute" in words:
        raise NotModelledError(f"the declaration `{' '.join(text.split())[:80]}`")
    element = kind.size * next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
    align = re.search(r"\.align\s+(\d+)", qualifiers)
    initializer = split_operands(re.sub("[{}]", "", match[4] or ""))
    count = math.prod(int(extent or len(initializer)) for extent in re.findall(r"\[(\d*)\]", match[3]))
    return Variable(
        match[2], space, kind, element * count, int(align[1]) if align else element, initializer, "extern" in words
    )


def _read_function(head: str, text: str, scope: Scope) -> Function:
    match = _SIGNATURE.search(head)
    if match is None:
        raise invalid(head)
    results, parameters = ([_read_variable(p) for p in (match[i] or "").split(",") if p.strip()] for i in (2, 4))
    place([*parameters, *results], 0)
    directives = {
        name: [int(number) for number in re.findall(r"\d+", numbers)]
        for name, numbers in re.findall(r"\.(\w+)([\s\d,]*)", match[5])
    }
    if match[1] == "entry":
        for parameter in parameters:
            parameter.space = "kernel"
    return Function(match[3], match[1] == "entry", parameters, results, directives, text, scope)


def place(variables: list[Variable], end: int) -> int:
    """Lay variables out from `end`, and return the new end."""
    for variable in variables:
        variable.offset = round_up(end, variable.align)
        end = variable.offset + variable.size
    return end


def _read_body(function: Function) -> Body:
    signature = [*function.parameters, *function.results]
    scope = Scope(function.globals, {variable.name: variable for variable in signature})
    # A call's parameters live in a scope of their own, so that later calls can use the same bytes.
    ends = [0 if function.is_kernel else place(signature, 0)]
    body = Body([], [], ends[0])
    text, position, label = function.text.rstrip(), 0, Label()
    while position < len(text):
        match = _STATEMENT.match(text, position)
        if match is None:
            raise invalid(text[position:])
        position, statement = match.end(), (match[3] or "").strip()
        if match[1] == "{":
            scope = Scope(scope)
            ends.append(ends[-1])
        elif match[1] == "}":
            scope = scope.parent or scope
            ends.pop()
        elif match[2]:
            label = scope.names[match[2]] = Label()
            body.statements.append(label)
        elif statement.startswith(".reg"):
            _declare_registers(statement, scope)
        elif statement.startswith(".branchtargets"):
            label.targets = split_operands(statement.removeprefix(".branchtargets"))
        elif statement.startswith((".local", ".param", ".shared")):
            variable = _read_variable(statement)
            scope.names[variable.name] = variable
            if variable.space == "shared":
                body.shared.append(variable)
            else:
                ends[-1] = place([variable], ends[-1])
                body.frame_bytes = max(body.frame_bytes, ends[-1])
        elif statement and not statement.startswith((".pragma", ".callprototype", ".calltargets")):
            parts = _INSTRUCTION.fullmatch(statement)
            if parts is None:
                raise invalid(statement)
            guard = parts[1] and parts[1].replace(" ", "")
            body.statements.append(Instruction(guard, parts[2], split_operands(parts[3]), scope))
    return body


def _declare_registers(statement: str, scope: Scope) -> None:
    match = re.fullmatch(r"\.reg\s*\.(\w+)\s+([^.]*)", statement)
    if match is None or match[1] not in TYPES:
        raise NotModelledError(f"the registers of `{statement}`")
    for name in split_operands(match[2]):
        prefix, family, _ = name.partition("<")
        require(prefix, Status.INVALID_PTX)
        if family:
            scope.families[prefix] = TYPES[match[1]]
        else:
            scope.names[name] = Register(TYPES[match[1]])
