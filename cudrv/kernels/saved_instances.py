"""Telling whether a bundle's kernel is the one that its source would have chosen. A bundle has no compiler to ask."""

from collections.abc import Sequence

from cudrv.compiler.binaries.binary import Entry, Template
from cudrv.compiler.scan import heads, lexer
from cudrv.compiler.types import symbols
from cudrv.compiler.types.ctype import CType, Kind, pointee, pointer_of
from cudrv.compiler.types.ctype_table import CPP_TYPES
from cudrv.compiler.types.deduction import deducing_parameters
from cudrv.kernels import layouts
from cudrv.kernels.argument_types import ArgumentType, number_dtype, types_of


def source_would_choose(entry: Entry, templates: Sequence[Template], types: Sequence[ArgumentType]) -> bool:
    """Return True if a call of a template's bare name certainly means `entry`, and no instance that is missing."""
    arguments = symbols.split_arguments(symbols.canonical(entry.name))[1]
    verdicts = [_deduces(template, entry, arguments, types) for template in templates]
    # A plain overload loses to a template whose deduced types fit better.
    return False not in verdicts if arguments is None else True in verdicts


def _deduces(template: Template, entry: Entry, arguments: str | None, types: Sequence[ArgumentType]) -> bool | None:
    """Return whether the types that a template deduces are the entry's, or None if it cannot take the call."""
    head, _, rest = template.declaration.partition(f"> {template.name}(")
    own, listed = lexer.TOKEN.findall(head.removeprefix("template <")), lexer.TOKEN.findall(rest[:-1])
    kernel = heads.Declaration(0, 0, (), None, template=own, parameters=listed)
    if (deducing := deducing_parameters(kernel, 0, [each.cpp for each in types])) is None:
        return None
    deduced = set(lexer.TOKEN.findall(" ".join(deducing.parameters)))
    for at, parameter in enumerate(lexer.split_list(own)):
        if heads.parameter_name(parameter) not in deduced and "..." not in parameter:
            if not (default := parameter[len(heads.without_default(parameter)) + 1 :]):
                return None
            given = [] if arguments is None else symbols.split_list(arguments)[at : at + 1]
            if given and given[0].rstrip("ul") != symbols.canonical(lexer.joined(default)).rstrip("ul"):
                return False
    parameters = types_of(entry)
    return all(_is_of(parameters[at], text) for at, text in zip(deducing.positions, deducing.types, strict=True))


def _is_of(parameter: CType, text: str) -> bool:
    """Return True if a number, or what a pointer or a view holds, has the element type of some C++ text."""
    element = pointee(pointer_of(parameter) if parameter.kind is Kind.VIEW else parameter)
    spellings = map(CPP_TYPES.get, (number_dtype(element), *layouts.number_dtypes(element)))
    return text.removeprefix("const ").rstrip("*") in spellings
