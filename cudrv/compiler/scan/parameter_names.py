"""The names of a compiled kernel's parameters, from the declarations that it may have come from."""

import collections

from cudrv.compiler.scan import kernels, lexer
from cudrv.compiler.scan.heads import Declaration
from cudrv.compiler.scan.program import ScannedProgram
from cudrv.compiler.types import symbols


class ParameterNamer:
    def __init__(self, program: ScannedProgram) -> None:
        self._definitions = kernels.definitions(program)
        self._specialisations = collections.defaultdict(list)
        for kernel in program.kernels:
            if kernel.template == [] and kernel.body is not None:
                self._specialisations[kernel.qualified_name].append(kernel)

    def names(self, name: str, known: Declaration | None, count: int) -> tuple[str, ...]:
        """Return "" for each name that is in doubt. `known` is the kernel's declaration, or its template's."""
        template, arguments = symbols.split_arguments(symbols.canonical(symbols.split_parameters(name)[0]))
        special = self._specialisations[template] if arguments is not None else []
        exact = [each for each in special if symbols.canonical(lexer.joined(each.arguments or [])) == arguments]
        candidates = exact or ([known] if known else self._definitions.get(template, []))
        agreed = [names[0] if len(set(names)) == 1 else "" for names in zip(*_listed(candidates, count), strict=True)]
        # It may be a specialisation that is spelt in another way, and has these names in other places.
        for others in () if exact else _listed(special, count):
            agreed = ["" if each in others and others.index(each) != at else each for at, each in enumerate(agreed)]
        return tuple(agreed)


def _listed(candidates: list[Declaration], count: int) -> list[list[str]]:
    """Return the names of each of those kernels that can have `count` parameters."""
    named = ((kernels.fixed_names(kernel), "..." in kernel.parameters) for kernel in candidates)
    padded = (names + [""] * (count - len(names)) * has_pack for names, has_pack in named)
    return [names for names in padded if len(names) == count]
