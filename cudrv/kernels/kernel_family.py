"""Kernels that are chosen, or made, from the arguments of each call."""

import inspect
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

from cudrv.compiler.binaries.binary import Entry
from cudrv.compiler.request import Wanted
from cudrv.compiler.types import symbols
from cudrv.compiler.types.ctype import format_signature
from cudrv.errors import ArgumentError, CompileError
from cudrv.kernels._family import FamilyCore
from cudrv.kernels._launch import use_vectorcall
from cudrv.kernels.argument_types import ArgumentType, distance, type_of, types_of
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.parameter_names import ParameterNames, option_parameters
from cudrv.kernels.program import LOADED
from cudrv.streams._selection import ContextCore

if TYPE_CHECKING:
    from cudrv.kernels.kernel_lookup import KernelLookup


@use_vectorcall
class KernelFamily(FamilyCore, Kernel):
    """A kernel template or a set of overloads, from `Module.kernel`. Each call chooses one kernel by its arguments.

    It is called like a `Kernel`, and the first call with new argument types may compile. Arrays and NumPy scalars have
    their own types. A Python number takes the type that is deduced from the other arguments. Failing that, a float is
    `double`, and an int is `int` if it fits and otherwise `long long`.

    `handle`, `attributes` and `resident_blocks` raise `TypeError` on a family: use them on the result of `resolve`.
    """

    def __init__(self, name: str, lookup: "KernelLookup") -> None:
        self.name, self.signature = name, "..."
        self._lookup, self._program = lookup, lookup.program
        self._chosen: dict[tuple[ArgumentType, ...], Kernel] = {}
        self.__doc__ = "\n".join([*self._candidates(), "", "Each call chooses among these. See cudrv.KernelFamily."])

    def resolve(self, /, *args: object, **named: object) -> Kernel:
        """Choose the kernel that a call with these arguments launches, compiling it if need be.

        Args:
            *args: The kernel's arguments, without launch options.
            **named: More of them, by name.

        Returns:
            The kernel, which has a signature, attributes and a handle.

        Raises:
            ArgumentError: The arguments fit no candidate, or fit several equally.
            CompileError: The instance does not compile.
        """
        if named:
            return self._resolve_by_name(args, named)
        types = tuple(map(type_of, args))
        if (kernel := self._chosen.get(types)) is None:
            kernel = self._chosen.setdefault(types, self._choose(types))
        return kernel

    def _resolve_by_name(self, args: Sequence[object], named: Mapping[str, object]) -> Kernel:
        """Each candidate may put the arguments in another order."""
        found: dict[Kernel, None] = {}
        errors = []
        orders = self._parameter_names()
        for names in orders:
            try:
                ordered = ParameterNames(names, len(names)).bind(self.name, args, named)
                kernel = self.resolve(*ordered)
                # A specialisation may have names of its own.
                orders += {kernel._packer.names.in_cpp} - set(orders)
                if all(map(operator.is_, ordered, kernel._packer.names.bind(self.name, args, named))):
                    found[kernel] = None
            except (ArgumentError, CompileError) as error:
                errors.append(error)
        if len(found) == 1:
            return found.popitem()[0]
        if not found and len(errors) == 1:
            raise errors[0]
        problem = "fit several kernels equally" if found else "fit no kernel of that name"
        listed = "".join(f"\n  {candidate}" for candidate in self._candidates())
        raise ArgumentError(
            f"{self.name}: the arguments with {', '.join(named)} {problem}. The candidates are:{listed}"
        )

    def _parameter_names(self) -> list[tuple[str, ...]]:
        plain = [entry.names for entry in self._lookup.entries(self.name)]
        return list(dict.fromkeys(plain + [template.names for template in self._lookup.templates(self.name)]))

    def _call_signature(self) -> inspect.Signature:
        names, *others = self._parameter_names() or [()]
        if names and all(names) and not others:
            return ParameterNames(names, len(names)).signature([inspect.Parameter.empty] * len(names))
        args = inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)
        return inspect.Signature(
            [args, *option_parameters(), inspect.Parameter("named", inspect.Parameter.VAR_KEYWORD)]
        )

    def _candidates(self, tied: Sequence[Entry] = ()) -> list[str]:
        entries = tied or self._lookup.entries(self.name)
        name = symbols.split_arguments(symbols.canonical(self.name))[0]
        can_make = not tied and self._program.fixed_arch != LOADED
        templates = [each.declaration for each in self._program.first.templates if each.name == name and can_make]
        return [f"{entry.name}({format_signature(types_of(entry))})" for entry in entries] + templates

    def _function(self, context: ContextCore) -> NoReturn:
        raise TypeError(f"{self.name} is not one kernel yet. Its .resolve(*arguments) gives the one for a call.")

    def _choose(self, types: Sequence[ArgumentType]) -> Kernel:
        program, entries = self._program, self._lookup.entries(self.name)
        if self._lookup.templates(self.name):
            program = program.with_only(Wanted(self.name, tuple(each.cpp for each in types)))
            entries = list(program.first.entries)
        entries = list({entry.symbol: entry for entry in entries if len(types_of(entry)) == len(types)}.values())
        # A lone candidate is not ranked: its own argument checks give the clearer error.
        best = entries if len(entries) == 1 else _best(entries, types)
        if len(best) != 1:
            raise self._refusal(types, best)
        if saved := self._lookup.saved_templates(self.name):
            from cudrv.kernels.saved_instances import source_would_choose

            if not source_would_choose(best[0], saved, types):
                raise ArgumentError(
                    f"{self.name}: the arguments ({', '.join(map(str, types))}) may mean an instance that the bundle "
                    f'lacks. Save it with that one, or write "{best[0].name}" in Module.kernel.'
                )
        return self._lookup.instance(best[0], program)

    def _refusal(self, types: Sequence[ArgumentType], tied: Sequence[Entry]) -> ArgumentError:
        name, candidates = symbols.split_arguments(symbols.canonical(self.name))[0], self._candidates(tied)
        problem = "fit several kernels equally" if tied else "fit no kernel of that name"
        cure = (
            "Give numbers as NumPy scalars, or give signature="
            if tied
            else f'Give every argument, or write "{name}<...>"'
        )
        return ArgumentError(
            f"{self.name}: the {len(types)} arguments ({', '.join(map(str, types))}) {problem}. The candidates are:\n"
            + "".join(f"  {candidate}\n" for candidate in candidates)
            + f"{cure} in Module.kernel."
        )

    def __repr__(self) -> str:
        return f"<cudrv.KernelFamily {self.name}>"


def _best(entries: Sequence[Entry], types: Sequence[ArgumentType]) -> list[Entry]:
    """Return the best candidates. As in C++, a better one is no worse in any argument, and a template loses a tie."""
    ranks = {}
    for entry in entries:
        distances = [distance(each, parameter) for each, parameter in zip(types, types_of(entry), strict=True)]
        if None not in distances:
            ranks[entry] = [value for value in distances if value is not None]

    def beats(first: Entry, second: Entry) -> bool:
        if ranks[first] == ranks[second]:
            return "<" in second.name and "<" not in first.name
        return all(ours <= theirs for ours, theirs in zip(ranks[first], ranks[second], strict=True))

    return [entry for entry in ranks if not any(beats(other, entry) for other in ranks)]
