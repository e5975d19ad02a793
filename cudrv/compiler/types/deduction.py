"""Which of a call's arguments settle a template's parameters.

An argument's type is C++ text for an array or a NumPy scalar, such as "float*", or a word from `ctype_table`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cudrv.compiler.scan import heads, lexer
from cudrv.compiler.scan.heads import Declaration
from cudrv.compiler.types.ctype_table import PYTHON_NUMBERS, UNTYPED


class Deducing(NamedTuple):
    parameters: list[str]
    """The kernel's parameters that take part, as C++."""
    types: list[str]
    """The type of the argument for each."""
    positions: list[int]
    """Those arguments' positions."""


def deducing_parameters(kernel: Declaration, given: int, arguments: Sequence[str]) -> Deducing | None:
    """`given` template arguments are explicit. Return None if the number of arguments does not fit."""
    template = lexer.split_list(kernel.template or [])
    unsettled = {heads.parameter_name(each) for at, each in enumerate(template) if at >= given or "..." in each}
    listed = [] if kernel.parameters == ["void"] else lexer.split_list(kernel.parameters)
    parameters = [[token for token in heads.without_default(each) if token != "__grid_constant__"] for each in listed]
    has_pack = bool(parameters) and "..." in parameters[-1]
    fixed = parameters[: len(parameters) - has_pack]
    if len(arguments) < len(fixed) or (len(arguments) > len(fixed) and not has_pack):
        return None

    types = {heads.parameter_name(each) for each in template if each[0] in ("class", "typename")}
    fixed = [_as_deduced(each, argument, types & unsettled) for each, argument in zip(fixed, arguments, strict=False)]
    uses = [_deduced_by(parameter, unsettled) for parameter in fixed]
    pairs = list(zip(fixed, uses, arguments, strict=False))
    settled = {name for _, names, each in pairs if each != UNTYPED and each not in PYTHON_NUMBERS for name in names}
    result = Deducing([], [], [])
    for position, (parameter, names, argument) in enumerate(pairs):
        if argument in PYTHON_NUMBERS and names - settled:
            # Python numbers that share a type take the widest among them.
            sharing = {each for _, others, each in pairs if others & names}
            argument = [PYTHON_NUMBERS[kind] for kind in PYTHON_NUMBERS if kind in sharing][-1]
        if names and argument != UNTYPED and argument not in PYTHON_NUMBERS:
            result.parameters.append(lexer.joined(parameter))
            result.types.append(argument)
            result.positions.append(position)
    if has_pack and unsettled.intersection(parameters[-1]):
        if UNTYPED in (rest := arguments[len(fixed) :]):
            return None
        result.parameters.append(lexer.joined(parameters[-1]))
        result.types.extend(PYTHON_NUMBERS.get(argument, argument) for argument in rest)
        result.positions.extend(range(len(fixed), len(arguments)))
    return result


def _as_deduced(parameter: list[str], argument: str, types: set[str]) -> list[str]:
    """Return a pointer to its element in place of a span or an mdspan that is given an array."""
    if not argument.endswith("*") or "<" not in parameter or ">" not in parameter:
        return parameter
    opening, closing = parameter.index("<"), len(parameter) - 1 - parameter[::-1].index(">")
    if not {"*", "[", "::"}.isdisjoint(parameter[closing:]):
        return parameter
    listed = lexer.split_list(parameter[opening + 1 : closing])
    if parameter[opening - 1] in ("span", "mdspan"):
        return [*listed[0], "*"]
    # An alias of one, most likely. The instance's own checks have the last word.
    element = next((each for each in listed if types.intersection(each)), None)
    return parameter if element is None else [*(token for token in element if token != "const"), "const", "*"]


def _deduced_by(parameter: list[str], unsettled: set[str]) -> set[str]:
    """Return the template parameters that C++ can deduce from a parameter's type."""
    # It deduces none from `typename Traits<T>::type`, nor from an alias such as `conditional_t<...>`.
    if re.search(r"\btypename\b|\bdecltype\b|> ::|_t <", " ".join(parameter)):
        return set()
    return unsettled.intersection(parameter) - {heads.parameter_name(parameter), ""}
