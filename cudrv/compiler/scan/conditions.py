"""Working out an `#if`. NVRTC checks every answer, so a wrong one costs only another compilation."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence

from cudrv.compiler import options
from cudrv.compiler.scan import lexer

_TOKEN = re.compile(r"(?a)[\w']+|<<|>>|[<>=!]=|&&|\|\||\S")
_OPERATORS: Sequence[Mapping[str, Callable[[int, int], int]]] = (
    {"||": lambda a, b: bool(a or b), "or": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b), "and": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << b % 64, ">>": lambda a, b: a >> b % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": lambda a, b: b and a // b, "%": lambda a, b: b and a % b},
)
_UNARY: Mapping[str, Callable[[int], int]] = {
    "!": operator.not_,
    "not": operator.not_,
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}
KEYWORDS = frozenset(("defined", "true", "false", "and", "or", "not"))


def nvrtcs_macros(given: Sequence[str], arch: str, version: Sequence[int]) -> dict[str, int]:
    """Return the likely values of the macros that NVRTC defines itself."""
    number = re.sub(r"\D", "", arch)
    standard = [value[-2:] for name, value in map(options.split, given) if name == "std"] or ["17"]
    ones = ["__CUDACC__", "__CUDACC_RTC__", "__LP64__", "__STDC__", "__EDG__", "NULL", "assert"]
    ones += ["__host__", "__device__", "__global__", "__forceinline__", "__align__", "__has_include", "__has_builtin"]
    ones.append("__has_cpp_attribute")
    if arch.endswith("a"):
        ones += [f"__CUDA_ARCH_FEAT_SM{number}_ALL", "__CUDA_ARCH_SPECIFIC__"]
    if options.is_relocatable(given):
        ones.append("__CUDACC_RDC__")
    return {
        **dict.fromkeys(ones, 1),
        "__CUDA_ARCH__": 10 * int(number),
        "__CUDACC_VER_MAJOR__": version[0],
        "__CUDACC_VER_MINOR__": version[1],
        "CUDART_VERSION": 1000 * version[0] + 10 * version[1],
        "__cplusplus": {"11": 201103, "14": 201402, "20": 202002}.get(standard[-1], 201703),
    }


def evaluate(expression: str, values: Mapping[str, int]) -> bool:
    """Evaluate an expanded condition. A name that `values` lacks is undefined, and what cannot be read is false."""
    try:
        return bool(_conditional(_TOKEN.findall(expression)[::-1], values))
    except (IndexError, ValueError, RecursionError):
        return False


def arithmetic(expression: str) -> int | None:
    """Return the value of arithmetic on small whole numbers, or None if it is anything else."""
    if not re.fullmatch(r"(?:\d{1,9}[uU]?\b|[+*/%() ]|<<)+", expression):
        return None
    try:
        return _conditional(_TOKEN.findall(expression)[::-1], {})
    except (IndexError, ValueError, RecursionError):
        return None


def _conditional(tokens: list[str], values: Mapping[str, int]) -> int:
    value = _binary(tokens, values, 0)
    if tokens[-1:] != ["?"]:
        return value
    tokens.pop()
    first = _conditional(tokens, values)
    tokens.pop()
    second = _conditional(tokens, values)
    return first if value else second


def _binary(tokens: list[str], values: Mapping[str, int], level: int) -> int:
    if level == len(_OPERATORS):
        return _operand(tokens, values)
    value = _binary(tokens, values, level + 1)
    while tokens and tokens[-1] in _OPERATORS[level]:
        value = _OPERATORS[level][tokens.pop()](value, _binary(tokens, values, level + 1))
    return value


def _operand(tokens: list[str], values: Mapping[str, int]) -> int:
    token = tokens.pop()
    if token in _UNARY:
        return _UNARY[token](_operand(tokens, values))
    if token == "(":
        value = _conditional(tokens, values)
        tokens.pop()
        return value
    if token == "defined":
        # The preprocessor writes the name in brackets.
        name, tokens[-3:] = tokens[-2], []
        return name in values
    if lexer.is_name(token):
        return values.get(token, token == "true")
    digits = token.replace("'", "").rstrip("uUlL")
    return int(digits, 8) if re.fullmatch(r"0\d+", digits) else int(digits, 0)
