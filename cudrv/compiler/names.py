"""Finding the C++ names of variables, and of kernels, which NVRTC must be told before it compiles."""

import re

# Compiled on first use, which keeps that out of the import.
_NOT_CODE = r"""(?xsm) //(?:\\\n|[^\n])* | /\*.*?\*/ | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])'
    | ^[ \t]*\#(?:\\\n|[^\n])*"""
_STATEMENT = r"([^;{}]*)([;{}]|\Z)"
_NAMESPACE = r"\bnamespace\s+([\w:]+)\s*$"
_CALLED = r"(?<![\w:])((?:\w+::)*\w+)\s*\("
_ATTRIBUTE = r"__\w+__"
_ENTRY = r"(?m)^\s*(?:\.\w+\s+)*\.entry\s+([\w$]+)"
_VARIABLE = (
    r"(?m)^(?:\.(?:visible|weak)\s+)?\.(global|const)\s+(?:\.attribute\(.*?\)\s+)?\.align\s+\d+\s+\.\w+\s+([\w$]+)"
)
_COMPONENT = re.compile(r"L?(\d+)")


def guess(source: bytes) -> list[str]:
    """The qualified names of the plain kernels that `source` seems to define. A wrong guess costs only time."""
    code = re.sub(_NOT_CODE, " ", source.decode("latin-1"))
    scopes: list[str] = []
    found = []
    for head, end in re.findall(_STATEMENT, code):
        if end == "}":
            del scopes[-1:]
        elif end == "{":
            if "__global__" in head and not re.search(r"\btemplate\b", head):
                called = [name for name in re.findall(_CALLED, head) if not re.fullmatch(_ATTRIBUTE, name)]
                found += ["::".join([*filter(None, scopes), name]) for name in called[:1]]
            namespace = re.search(_NAMESPACE, head)
            scopes.append(namespace[1] if namespace else "")
    return list(dict.fromkeys(found))


def entries(ptx: bytes) -> list[str]:
    """The symbols of the kernels that were compiled."""
    return list(dict.fromkeys(re.findall(_ENTRY, ptx.decode("latin-1"))))


def variables(ptx: bytes) -> dict[str, bool]:
    """The symbols of the variables that were compiled, and whether each is `__constant__`."""
    found = re.findall(_VARIABLE, ptx.decode("latin-1"))
    # The compiler's own, such as string literals and the signatures' tags, have reserved names.
    return {symbol: space == "const" for space, symbol in found if "$" not in symbol and "__cudrv" not in symbol}


def from_symbol(symbol: str) -> str | None:
    """The qualified name that a symbol stands for; None for a template instance."""
    if not symbol.startswith("_Z"):
        return symbol
    nested = symbol.startswith("_ZN")
    position = 3 if nested else 2
    parts: list[str] = []
    while (nested or not parts) and (length := _COMPONENT.match(symbol, position)):
        position = length.end() + int(length[1])
        parts.append(symbol[length.end() : position])
    if not parts or symbol.startswith("I", position):
        return None
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N"))


def canonical(name: str) -> str:
    """`name` without the spaces that mean nothing, so that "k<int, 2>" and "k<int,2>" are one."""
    return re.sub(r" (?!\w)|(?<!\w) ", "", " ".join(name.split())).removeprefix("::")
