"""A program as one text, with its includes in place and its braces matched."""

import bisect
import enum
import itertools
import re
from typing import NamedTuple

import numpy as np

from cudrv.compiler.scan import lexer
from cudrv.compiler.scan.macros import Macro, Macros
from cudrv.errors import CompileError

MOST_BRACES, MOST_BRACKETS = 256, 10_000
DIRECTIVE, PRAGMA = "\f", "\v"
"""What masks a directive that must always reach NVRTC, and one that goes with the code round it."""

_OUTSIDE_BODIES = re.compile(rf"(?a)[{{}};]|(?<![\w$\x80-\xff]){lexer.NAME}")
_BRACE = re.compile(r"[{}]")
_CALL = re.compile(r"\s*\(")
_PARENTHESIS = re.compile(r"[()]")
_SCOPE = re.compile(r'(?:\bnamespace\b[^()=]*|\bextern\s*"\s*"\s*)$')
_CLASS = re.compile(
    r"(?<!enum )\b(?:struct|class|union)\b ?(?:[\w$]+ ?:: ?)*[\w$]*(?: ?<.*>)? ?(?:final ?)?(?::(?!:).*)?$"
)
_ATTRIBUTE = re.compile(
    r"\b(?:__\w+__|__attribute|alignas|__declspec)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[\[.*?\]\]"
)


class Block(enum.Enum):
    SCOPE = "a namespace or a linkage block"
    CLASS = "a class"
    BODY = "a function's body, an enum or an initialiser"


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}({self.line})"


class FlatText:
    """The active code of a program. Outside function bodies its macros are expanded, so declarations can be read.

    `text` is what NVRTC could compile, and `code` is the same length with all but the code masked.
    """

    text = code = ""

    def __init__(self, macros: Macros, skips_bodies: bool = True) -> None:
        self.macros, self._skips_bodies = macros, skips_bodies
        self.length = 0
        self.blocks: dict[int, tuple[Block, int]] = {}
        """For each opening brace that is not inside a body: its kind, and where it is closed."""
        self._texts: list[str] = []
        self._codes: list[str] = []
        self._places: list[tuple[int, Place]] = []
        self._open: list[tuple[int, Block]] = []
        self._depth_in_body = 0
        self._head: list[str] = []
        """The code since the last brace or semicolon."""
        self._outer_head = ""
        """That code, while the open body is in the middle of it, like the braces of `struct A<T{}>`."""
        self._counter = itertools.count()

    def move_to(self, place: Place) -> None:
        """Say where the text that comes next was written."""
        file = place.file.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        self.add_directive(f'\n#line {place.line} "{file}"\n')
        self._places.append((self.length, place))

    def add_directive(self, text: str, mask: str = DIRECTIVE) -> None:
        self._append(text, mask * len(text))

    def add_lines(self, count: int) -> None:
        self._append("\n" * count, " " * count)

    def _append(self, text: str, code: str) -> None:
        self._texts.append(text)
        self._codes.append(code)
        self.length += len(text)

    def add_code(self, text: str, code: str, expands: bool = True) -> None:
        """Add text that has no directive in it. `code` is its masked form."""
        table = self.macros.current
        written = head = position = 0
        while True:
            skips = self._depth_in_body and not self.macros.unbalanced
            if not (match := (_BRACE if skips else _OUTSIDE_BODIES).search(code, position)):
                break
            token, (start, position) = match[0], match.span()
            if token in table and expands and (not self._depth_in_body or token in self.macros.unbalanced):
                if (end := _end_of_use(code, position, table[token])) is not None:
                    self._head.append(code[head:start])
                    self._append(text[written:start], code[written:start])
                    self._add_expansion(text[start:end])
                    written = head = position = end
            elif token in ("{", "}", ";"):
                if token != ";":
                    self._head.append("" if self._depth_in_body else code[head:start])
                    if problem := (self._opening if token == "{" else self._closing)(self.length + start - written):
                        self._append(text[written:start], code[written:start])
                        error = lexer.LimitError if token == "{" else CompileError
                        raise error(f"{self.place(self.length)}: error: {problem}")
                head, self._head = position, [self._outer_head] * (token == "}" and not self._depth_in_body)
                self._outer_head *= bool(self._depth_in_body)
        self._head.append(code[head:])
        self._append(text[written:], code[written:])

    def _add_expansion(self, use: str) -> None:
        text = self.macros.expand(lexer.without_comments(use))
        if "__LINE__" in text or "__COUNTER__" in text:
            # These may have been pasted into a name before their values were known.
            values = {"__COUNTER__": next(self._counter), "__LINE__": self.place(self.length).line}
            table = self.macros.current | {name: Macro(None, False, str(value)) for name, value in values.items()}
            text = self.macros.expand(lexer.without_comments(use), table)
        self.add_code(f" {text} ", f" {lexer.masked(text)} ", expands=False)
        self.add_lines(use.count("\n"))

    def _opening(self, offset: int) -> str | None:
        """Note a "{", and return what is wrong with it."""
        if len(self._open) + max(self._depth_in_body - 1, 0) >= MOST_BRACES:
            return f"braces are nested past the limit of {MOST_BRACES}"
        if self._depth_in_body:
            self._depth_in_body += 1
        else:
            head = "".join(self._head)
            self._outer_head = head if is_unfinished(head) else ""
            kind = Block.BODY if self._outer_head else _kind_of_block(head)
            self._open.append((offset, kind))
            self._depth_in_body = int(kind is Block.BODY and self._skips_bodies)
        return None

    def _closing(self, offset: int) -> str | None:
        """Note a "}", and return what is wrong with it."""
        if not self._open:
            return 'this "}" closes nothing'
        self._depth_in_body = max(self._depth_in_body - 1, 0)
        if not self._depth_in_body:
            start, kind = self._open.pop()
            self.blocks[start] = kind, offset
        return None

    def finish(self) -> None:
        self.text, self.code = "".join(self._texts), "".join(self._codes)
        self._texts, self._codes = [self.text], [self.code]
        if self.code.count("(") + self.code.count("[") > MOST_BRACKETS:
            self._check_brackets()
        if self._open:
            raise CompileError(f'{self.place(self._open[-1][0])}: error: expected a "}}" to close this "{{"')

    def _check_brackets(self) -> None:
        characters = np.frombuffer(self.code.encode("latin-1"), np.uint8)
        (offsets,) = np.isin(characters, list(b"()[]")).nonzero()
        depths = np.cumsum(np.where(np.isin(characters[offsets], list(b"([")), 1, -1))
        if (too_deep := offsets[depths > MOST_BRACKETS]).size:
            place = self.place(int(too_deep[0]))
            raise lexer.LimitError(f"{place}: error: brackets are nested past the limit of {MOST_BRACKETS:,}")

    def is_in_main_file(self, offset: int) -> bool:
        return self._last_move(offset)[1].file == self._places[-1][1].file

    def _last_move(self, offset: int) -> tuple[int, Place]:
        return self._places[bisect.bisect_right(self._places, offset, key=lambda each: each[0]) - 1]

    def place(self, offset: int) -> Place:
        """Return where the character at `offset` was written."""
        start, place = self._last_move(offset)
        if len(self._texts) > 1:
            self._texts = ["".join(self._texts)]
        return Place(place.file, place.line + self._texts[0].count("\n", start, offset))


def _end_of_use(code: str, position: int, macro: Macro) -> int | None:
    """Return the end of a macro's use, whose name ends at `position`. None if it lacks its arguments."""
    if not (call := _CALL.match(code, position)):
        return position if macro.parameters is None else None
    # One with no parameters may stand for one that has some, so brackets after it are taken too.
    depth = 0
    for match in _PARENTHESIS.finditer(code, call.end() - 1):
        depth += 1 if match[0] == "(" else -1
        if not depth:
            return match.end()
    return position if macro.parameters is None else None


def is_unfinished(head: str) -> bool:
    """Whether a declaration's code so far ends inside brackets, or inside a template's arguments."""
    if head.count("(") > head.count(")"):
        return True
    return "(" not in head and head.replace("<<", "").count("<") > head.count(">") and not head.rstrip().endswith(">")


def _kind_of_block(head: str) -> Block:
    if not any(word in head for word in ("struct", "class", "union", "namespace", "extern")):
        return Block.BODY
    head = " ".join(_ATTRIBUTE.sub(" ", head).split())
    if _SCOPE.search(head):
        return Block.SCOPE
    tokens = lexer.TOKEN.findall(head)
    while "template" in tokens and tokens[(start := tokens.index("template") + 1) : start + 1] == ["<"]:
        tokens = tokens[lexer.after_group(tokens, start) :]
    return Block.CLASS if _CLASS.search(" ".join(tokens)) else Block.BODY
