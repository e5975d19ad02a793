"""What nvcc's host compiler accepts or predefines and NVRTC does not, rewritten into what NVRTC does."""

import re
from collections.abc import Mapping, Set

from cudrv.compiler.scan import lexer

_ATTRIBUTES = r"(?:\s*(?:__attribute(?:__)?|__align__)\s*\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\))+"
_TRAILING = re.compile(rf"\}}({_ATTRIBUTES})")
_LEADING = (
    rf"(?=__a)({_ATTRIBUTES})\s*(?:struct|class|union|enum(?:\s+class)?)\b(?:{_ATTRIBUTES})?"
    r"\s*\w+\s*(?:final\s*)?(?::(?!:)[^;{}=()]*)?\{"
)
_ATTRIBUTE_TEST = r"\b__has_cpp_attribute\s*\(\s*(?:_*gnu_*\s*::\s*_*(?:packed|aligned)_*|_*(no_unique_address)_*)\s*\)"
_TYPE_KEYWORD = re.compile(
    r"\b(?:enum\s+(?:class|struct)|struct|class|union|enum)\b(?=[^;{}]*$)(?![^<]*>[^:]*\b(?:struct|class|union)\b)"
)
_GNU_ATTRIBUTE = re.compile(r"\[\[(?=[^\]]*gnu)([^\]]*?\b(?:__)?(?:packed|aligned)(?:__)?\b[^\]]*)\]\]")
_GNU_NAMESPACE = re.compile(r"\busing\s+_*gnu_*\s*:|\b_*gnu_*\s*::")
_JOINED_TO_STRING = re.compile(r'"\s*"(?=PRI|SCN|__)')
_AS_BOOL = (
    "template <class _X> __device__ inline auto __cudrv_{0}(_X __x) -> decltype(!{0}(__x)) {{ return {0}(__x); }}\n"
    "namespace std {{ using ::__cudrv_{0}; }}\n#define {0} __cudrv_{0}"
)
_DECLARATIONS = {
    "register": "#define register",
    "__asm__": "#define __asm__ asm",
    "__volatile__": "#define __volatile__ volatile",
    "NULL": "#undef NULL\n#define NULL 0L",
    "__int128_t": "typedef __int128 __int128_t;",
    "__uint128_t": "typedef unsigned __int128 __uint128_t;",
    "time_t": "typedef long time_t;",
    "FILE": "typedef struct _IO_FILE FILE;",
    **{f"{name}_t": f"typedef struct {name}* {name}_t;" for name in ("cublasHandle", "cublasLtHandle", "cudnnHandle")},
    **{f"{name}_t": f"typedef struct {name}* {name}_t;" for name in ("curandGenerator", "cusparseHandle")},
    **{
        f"__{prefix}{bits}": f"typedef {'signed' if prefix == 's' else 'unsigned'} {base} __{prefix}{bits};"
        for bits, base in ((8, "char"), (16, "short"), (32, "int"), (64, "long long"))
        for prefix in ("s", "u", "le", "be", "sum")
    },
    **{name: _AS_BOOL.format(name) for name in ("isnan", "isinf", "isfinite", "signbit")},
    **{
        f"__builtin_{name}{suffix}": f"#define __builtin_{name}{suffix} __{ours}{'ll' * bool(suffix)}"
        for name, ours in (("popcount", "popc"), ("clz", "clz"), ("ffs", "ffs"))
        for suffix in ("", "l", "ll")
    },
}


def declarations(names: Set[str], macros: Mapping[str, str]) -> str:
    """Return lines that declare those of `names` that NVRTC lacks. `macros` has those that nvcc would predefine."""
    lines = [text for name, text in _DECLARATIONS.items() if name in names]
    lines += [f"#define {name} {value}" for name, value in macros.items() if name in names]
    return "".join(f"{line}\n" for line in lines)


def changes_a_layout(code: str) -> bool:
    """Whether masked code has an attribute that NVRTC would ignore, or asks for one."""
    if with_attribute_tests(code) != code:
        return True
    return ("__a" in code and bool(_TRAILING.search(code))) or ("gnu" in code and bool(_GNU_ATTRIBUTE.search(code)))


def with_attribute_tests(code: str, are_known: bool = True) -> str:
    """Return `code` with GCC's answer, or else 0, for each `__has_cpp_attribute` of one that decides a layout."""
    return re.sub(_ATTRIBUTE_TEST, _answer if are_known else "0", code) if "__has_cpp_attribute" in code else code


def _answer(test: re.Match[str]) -> str:
    return "201803" if test[1] else "1"


def ignored_attributes(code: str) -> list[int]:
    """Return the offset of each such attribute."""
    return sorted(found.start() for pattern in (_TRAILING, _GNU_ATTRIBUTE) for found in pattern.finditer(code))


def after_attributes(code: str, closing: int) -> int:
    """Return the offset past a closing brace and any attributes that follow it."""
    return found.end() if (found := _TRAILING.match(code, closing)) else closing + 1


def rewritten(text: str) -> str:
    """Return `text` with each type's attributes after its keyword, and a space between a string and a macro."""
    if not any(word in text for word in ("__align__", "_attribute", "gnu", '"PRI', '"SCN', '"__')):
        return text
    code = lexer.masked(text)
    edits = [(*found.span(), _as_gnu_attribute(found[1])) for found in _GNU_ATTRIBUTE.finditer(code)]
    edits += [(found.end(), found.end(), " ") for found in _JOINED_TO_STRING.finditer(code)]
    edits += [(*found.span(), _answer(found)) for found in re.finditer(_ATTRIBUTE_TEST, code)]
    # Before a named type with no declarator, an attribute applies to nothing. nvcc only warns of that.
    edits += [(*each.span(1), "") for each in re.finditer(_LEADING, code) if _ends_statement(code, each.end())]
    for found in _TRAILING.finditer(code):
        opening = _opening_of(code, found.start())
        if keyword := _TYPE_KEYWORD.search(code, max(code.rfind(mark, 0, opening) for mark in ";{}") + 1, opening):
            edits.append((keyword.end(), keyword.end(), f" {' '.join(found[1].split())} "))
            edits.append((*found.span(1), ""))
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + "\n" * text.count("\n", start, end) + text[end:]
    return text


def _as_gnu_attribute(listed: str) -> str:
    """Return what was listed in double brackets as one `__attribute__`, which takes the names with no namespace."""
    return f"__attribute__(({' '.join(_GNU_NAMESPACE.sub('', listed).split())}))"


def _ends_statement(code: str, inside: int) -> bool:
    """Whether a semicolon follows the braces that open just before `inside`, and their attributes."""
    depth = 1
    for brace in re.compile("[{}]").finditer(code, inside):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return bool(re.compile(r"\s*;").match(code, after_attributes(code, brace.start())))
    return False


def _opening_of(code: str, closing: int) -> int:
    depth, position = 1, closing
    while depth and position > 0:
        position = max(code.rfind("{", 0, position), code.rfind("}", 0, position), 0)
        depth += 1 if code[position] == "}" else -1
    return position
