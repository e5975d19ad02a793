"""Declaring a kernel's C++ types in plain C, with the same layouts."""

import re

from cudrv.compiler.types.ctype import INTEGER_KINDS, CType, Field, Kind

# The keywords of C that C++ lacks, and the macros and types of the headers that the declarations are used with.
_RESERVED = frozenset(
    [
        "restrict",
        "typeof",
        "typeof_unqual",
        "bool",
        "complex",
        "imaginary",
        "I",
        "linux",
        "unix",
        "errno",
        "NULL",
        "size_t",
        "CUresult",
        "CUstream",
    ]
)
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def identifier(text: str) -> str:
    """Return the letters and digits of some text, with an underscore for each run of other characters."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", text))


def is_usable(name: str) -> bool:
    """Return True if a name from C++ is safe for a field or a parameter in C."""
    return bool(_IDENTIFIER.fullmatch(name)) and name not in _RESERVED and not re.fullmatch(r"u?int\d+_t", name)


def comment(text: str) -> str:
    """Return a C comment that no text can end early."""
    return "/* {} */".format(re.sub(r"[^ -~]|\\|(?<=\*)/|(?<=/)\*|(?<=\?)\?", " ", text))


class Names:
    """Gives out identifiers that start with a prefix, and are all different."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._taken: set[str] = set()

    def several(self, texts: list[str]) -> list[str]:
        """Name some texts, so that one that is an identifier already keeps it, and a suffix takes nobody's own name."""
        names: dict[int, str] = {}
        for at in sorted(range(len(texts)), key=lambda at: identifier(texts[at]) != texts[at]):
            if f"{self.prefix}_{identifier(texts[at])}" not in self._taken:
                names[at] = self.new(texts[at])
        return [names.get(at) or self.new(text) for at, text in enumerate(texts)]

    def new(self, text: str) -> str:
        name = stem = f"{self.prefix}_{identifier(text) or 'unnamed'}"
        count = 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name


class Declarations:
    """The structs that some declarations need. Pointers are typed, and hold device addresses."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._structs: dict[object, str] = {}
        self._pending: list[tuple[str, CType]] = []
        self._defined: dict[str, str] = {}

    def declare(self, ctype: CType, name: str, const: bool = False) -> str:
        """Return such text as "const float *x"."""
        qualifier = "const " * const
        if ctype.kind is Kind.POINTER:
            inner = f"*{qualifier}{name}"
            return self.declare(ctype.element, f"({inner})" if ctype.element.kind is Kind.ARRAY else inner, ctype.const)
        if ctype.kind is Kind.ARRAY:
            return self.declare(ctype.element, f"{name}[{ctype.extents[0]}]", const)
        return f"{qualifier}{_builtin(ctype) or self._struct(ctype)} {name}"

    def text(self) -> str:
        """Return the definitions of all the structs that `declare` has named."""
        while self._pending:
            self._define(*self._pending.pop(0))
        forward = [f"typedef struct {name} {name};\n" for name in self._structs.values()]
        return "\n".join(filter(None, ["".join(forward), *self._defined.values()]))

    def _struct(self, ctype: CType) -> str:
        # Unnamed structs, and template instances whose names were cut short, differ in their fields.
        fields = tuple((field.name, field.offset, str(field.type)) for field in ctype.fields or ())
        key = str(ctype), ctype.size, fields
        if key not in self._structs:
            self._structs[key] = self._names.new(str(ctype))
            self._pending.append((self._structs[key], ctype))
        return self._structs[key]

    def _define(self, name: str, ctype: CType) -> None:
        if name in self._defined:
            return
        lines, position, fields = [], 0, _plain_fields(ctype)
        for field in fields:
            # A struct that is held by value must be defined first.
            inner = field.type
            while inner.kind is Kind.ARRAY:
                inner = inner.element
            if inner.kind is not Kind.POINTER and not _builtin(inner):
                self._define(self._struct(inner), inner)
            lines += _padding(position, field.offset)
            lines.append(self.declare(field.type, field.name))
            position = field.offset + field.type.size
        lines += _padding(position, ctype.size) if fields else [f"unsigned char bytes[{ctype.size}]"]
        body = "".join(f"    {line};\n" for line in lines)
        layout = f"__attribute__((packed, aligned({ctype.alignment})))"
        self._defined[name] = f"{comment(str(ctype))}\nstruct {layout} {name} {{\n{body}}};\n"


def _builtin(ctype: CType) -> str | None:
    if ctype.kind is Kind.VOID or not ctype.size:
        return "void"
    if ctype.kind in (Kind.BOOL, Kind.CHAR) and ctype.size == 1:
        return ctype.kind.name.lower()
    if ctype.kind is Kind.REAL and ctype.size >= 4:
        return "float" if ctype.size == 4 else "double"
    if ctype.kind in INTEGER_KINDS and ctype.size <= 8:
        return f"{'u' * (ctype.kind in (Kind.UNSIGNED, Kind.SIZE))}int{8 * ctype.size}_t"
    return None


def _plain_fields(ctype: CType) -> list[Field]:
    """Return the fields in the order of their offsets. Return none if C cannot have them as they are."""
    fields = sorted((field for field in ctype.fields or () if field.type.size), key=lambda field: field.offset)
    ends = [0, *(field.offset + field.type.size for field in fields)]
    are_apart = all(end <= field.offset for end, field in zip(ends, fields, strict=False))
    are_named = len({field.name for field in fields if is_usable(field.name) and not field.bits}) == len(fields)
    return fields if are_apart and are_named else []


def _padding(start: int, end: int) -> list[str]:
    """An initialiser list skips unnamed bit fields, and would fill a named member."""
    return [f"unsigned char {', '.join([': 8'] * (end - start))}"] if start < end else []
