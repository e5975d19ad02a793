"""Guessing kernels' names from the text, since NVRTC must be told them before it compiles.

A name too many costs nothing, and one too few costs a second compilation.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

_DEFINE = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(\([^)\n]*\))?(.*)")
_NOT_CODE = re.compile(r"""(?m)//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|^[ \t]*#(?!#).*""")
_STATEMENT = re.compile(r"([^;{}]*)([;{}]|\Z)")
_NAMESPACE = re.compile(r"\bnamespace\b\s*([\w:]*)\s*$")
_CALLED = re.compile(r"(?<![\w:])((?:\w+::)*[A-Za-z_]\w*)\s*\(")
_ATTRIBUTE = re.compile(r"\b__\w+__\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_MARKS = ("__global__", "namespace")
_MOST_EXPANDED = 1 << 20
_DEEPEST = 32


class _Macro(NamedTuple):
    parameters: list[str] | None
    body: str


def kernel_names(texts: Sequence[bytes]) -> dict[str, bool]:
    """The qualified names of the plain kernels in `texts`, and whether each is in an unnamed namespace."""
    if not any(b"__global__" in text for text in texts):
        return {}
    codes = [text.decode("latin-1").replace("\\\n", "") for text in texts]
    macros = _Macros(codes)
    found: dict[str, bool] = {}
    for code in codes:
        if any(word in code for word in ("__global__", *macros.makers)):
            found.update(_defined(macros.expand(_NOT_CODE.sub(" ", code), macros.structural), macros))
    return found


def _defined(code: str, macros: "_Macros") -> dict[str, bool]:
    scopes: list[str | None] = []
    found = {}
    for head, end in _STATEMENT.findall(code):
        if end == "}":
            del scopes[-1:]
        elif end == "{":
            if "__global__" in head and "template" not in _WORD.findall(head):
                declaration = macros.expand(head[head.rindex("__global__") :], macros.with_parameters)
                if called := _CALLED.search(_ATTRIBUTE.sub(" ", declaration)):
                    found["::".join([*filter(None, scopes), called[1]])] = "" in scopes
            namespace = "namespace" in head and _NAMESPACE.search(head)
            scopes.append(namespace[1] if namespace else None)
    return found


class _Macros:
    """Enough of a preprocessor for the usual ways of making kernels. It knows no `#if` and no order."""

    def __init__(self, codes: Sequence[str]) -> None:
        self._all: dict[str, _Macro] = {}
        for code in codes:
            for name, parameters, body in _DEFINE.findall(code) if "define" in code else ():
                if name not in _MARKS and not (name in self._all and "__global__" in self._all[name].body):
                    listed = _WORD.findall(parameters.replace("...", "__VA_ARGS__")) if parameters else None
                    self._all[name] = _Macro(listed, _NOT_CODE.sub(" ", body))
        self._uses = {name: set(_WORD.findall(macro.body)) for name, macro in self._all.items()}
        self.makers = self._leading_to({"__global__"})
        self.structural = self._leading_to(set(_MARKS)) | {n for n, macro in self._all.items() if "}" in macro.body}
        self.with_parameters = {name for name, macro in self._all.items() if macro.parameters is not None}
        self._left = _MOST_EXPANDED

    def _leading_to(self, words: set[str]) -> set[str]:
        found: set[str] = set()
        while words := {name for name, uses in self._uses.items() if uses & words} - found:
            found |= words
        return found

    def expand(self, code: str, names: Collection[str], active: tuple[str, ...] = ()) -> str:
        """`code` with the macros in `names` replaced, and all macros within those."""
        if not names or len(active) > _DEEPEST:
            return code
        parts, position = [], 0
        for word in _WORD.finditer(code):
            name = word[0]
            if name not in names or name in active or word.start() < position or self._left < 0:
                continue
            (parameters, body), end = self._all[name], word.end()
            if parameters is not None:
                arguments, end = _arguments(code, end)
                self._left -= end - word.end()
                if not arguments:
                    continue
                if "##" not in body:
                    arguments = [self.expand(argument, self._all, (*active, "")) for argument in arguments]
                body = _substituted(body, parameters, arguments)
            self._left -= len(body) + 1
            parts += [code[position : word.start()], self.expand(body, self._all, (*active, name))]
            position = end
        return "".join([*parts, code[position:]])


def _arguments(code: str, position: int) -> tuple[list[str], int]:
    """Those of a call that starts at `position`, and where it ends. None are found if there is no call."""
    if not (opening := re.compile(r"\s*\(").match(code, position)):
        return [], position
    arguments, start, depth = [], opening.end(), 1
    for mark in re.compile(r"[(),]").finditer(code, start):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if depth == 0 or (depth == 1 and mark[0] == ","):
            arguments.append(code[start : mark.start()].strip())
            start = mark.end()
        if depth == 0:
            return arguments, start
    return [], len(code)


def _substituted(body: str, parameters: list[str], arguments: list[str]) -> str:
    last = max(len(parameters) - 1, 0)
    values = dict(zip(parameters, [*arguments[:last], ",".join(arguments[last:])], strict=False))
    return "".join(part.strip() for part in _WORD.sub(lambda word: values.get(word[0], word[0]), body).split("##"))
