"""Choosing the declarations that device code may use, by following names from the kernels.

Names are followed without regard to scope, so too much is kept rather than too little: all overloads of a function and
all specialisations of a template stay or go together.
"""

from collections.abc import Callable, Collection, Iterable

from cudrv.compiler.scan import lexer
from cudrv.compiler.scan.heads import Declaration, Kind
from cudrv.compiler.scan.program import Role, ScannedProgram

# C++ and NVIDIA's templates call these without the user's code naming them.
_CALLED_UNSEEN = ("begin", "end", "swap", "get", "operator", "~")
_DEVICE_NAMESPACES = ("cuda", "cub", "nvcuda", "cooperative_groups", "nv")
_NOT_EXPORTED = frozenset(("static", "inline", "__inline__", "__forceinline__", "constexpr"))
HOST_NAMESPACES = ("std", "thrust", "at", "c10", "torch")


def exported_functions(program: ScannedProgram) -> list[Declaration]:
    """Return the device functions that a kernel of another source could call, once the two are linked."""
    return [
        each
        for each in program.declarations
        if each.kind is Kind.FUNCTION
        and each.is_on_device
        and each.body is not None
        and not (each.is_kernel or each.owner or each.template or _NOT_EXPORTED.intersection(each.specifiers))
    ]


class Reachable:
    """What is `needed` by the kernels, and what is `kept` beyond that so that errors in all device code are seen."""

    def __init__(
        self,
        program: ScannedProgram,
        kernels: Iterable[Declaration],
        names: Iterable[str],
        spare: Callable[[Declaration], bool],
        dropped: Collection[int],
    ) -> None:
        """Start from `kernels` and `names`, then from what `spare` picks. Omit those that start at `dropped`."""
        self._program, self._dropped = program, dropped
        self.kept: dict[Declaration, str] = {}
        """Each with its code and that of the macros in it."""
        self.names: set[str] = set()
        self._queue: list[Declaration] = []
        self._waiting: list[Declaration] = []
        self._keeps_all_members = False
        top = program.members[None]
        self._out_of_line = {each for each in top if each.qualifiers and each.qualifiers[-1] in program.class_names}

        self._queue += [*kernels, *(each for each in top if program.roles[each] is Role.DEVICE_VARIABLE)]
        self._reach([*names, *_CALLED_UNSEEN])
        self._run()
        self.needed = set(self.kept)
        self.needed_names = set(self.names)

        self._keeps_all_members = True
        for declaration in self.needed:
            self._queue += self._members_to_keep(declaration)
        self._queue += (each for each in top if spare(each) and each not in self._out_of_line)
        self._waiting += filter(self._specialises_a_librarys, top)
        self._waiting += (each for each in top if each.kind is Kind.ASSERTION)
        self._queue += filter(self._is_usable_directive, top)
        self._run()

    def _run(self) -> None:
        while True:
            while self._queue:
                self._keep(self._queue.pop())
            if not (ready := set(filter(self._can_be_meant, self._waiting))):
                return
            self._queue += ready
            self._waiting = [each for each in self._waiting if each not in ready]

    def _keep(self, declaration: Declaration) -> None:
        program = self._program
        if declaration in self.kept or declaration.start in self._dropped or not self._can_run_on_device(declaration):
            return
        code = program.with_macros(program.own_code(declaration), declaration.start, declaration.end)
        self.kept[declaration] = code
        self._queue += self._members_to_keep(declaration)
        self._reach(lexer.WORD.findall(code))

    def _can_run_on_device(self, declaration: Declaration) -> bool:
        role = self._program.roles[declaration]
        # An explicit instantiation of a class would make its host members too.
        is_instantiation = "template" in declaration.specifiers and declaration.kind is Kind.CLASS
        return role not in (Role.HOST_FUNCTION, Role.HOST_VARIABLE) and not is_instantiation

    def _reach(self, words: Iterable[str]) -> None:
        new = set(words) - self.names
        self.names |= new
        for name in new & self._program.named.keys():
            for declaration in self._program.named[name]:
                if declaration.owner:
                    self._queue += [declaration] * (declaration.owner in self.kept)
                elif declaration in self._out_of_line or declaration.arguments is not None or name == "operator":
                    self._waiting.append(declaration)
                else:
                    self._queue.append(declaration)

    def _members_to_keep(self, declaration: Declaration) -> list[Declaration]:
        if declaration.kind is not Kind.CLASS:
            return []
        return list(filter(self._is_wanted_member, self._program.members.get(declaration, ())))

    def _is_wanted_member(self, member: Declaration) -> bool:
        if self._program.roles[member] is Role.FIELD or not self.names.isdisjoint(member.names):
            return True
        if member.kind is Kind.CLASS:
            # An unnamed union, or one with a variable's name after it, is part of the layout.
            return not member.name or bool(member.suffix) or "friend" in member.specifiers
        is_enum_field = member.kind is Kind.ALIAS and bool(member.suffix)
        return self._keeps_all_members or is_enum_field or is_virtual(member)

    def _can_be_meant(self, declaration: Declaration) -> bool:
        """Whether code that is kept could select this operator, specialisation or member that is defined outside."""
        program = self._program
        head = declaration.tokens
        if declaration.kind is Kind.ASSERTION:
            mentioned = program.named.keys() & head
            return bool(mentioned) and mentioned <= self.names and set(head).isdisjoint(HOST_NAMESPACES[1:])
        if declaration in self._out_of_line:
            return self._has_kept_member(declaration)
        if not self._keeps_all_members and declaration.name == "operator" and not set(head).isdisjoint(HOST_NAMESPACES):
            return False
        selecting = declaration.parameters + (declaration.arguments or [])
        return program.class_names.intersection(selecting) <= self.names

    def _has_kept_member(self, definition: Declaration) -> bool:
        owner = definition.qualifiers[-1]
        members = self._program.named.get(definition.name, ())
        return any(each.owner and each.owner.name == owner and each in self.kept for each in members)

    def _specialises_a_librarys(self, declaration: Declaration) -> bool:
        others = self._program.named.get(declaration.name, ())
        return declaration.arguments is not None and all(each.arguments is not None for each in others)

    def _is_usable_directive(self, declaration: Declaration) -> bool:
        if declaration.kind is not Kind.USING_NAMESPACE or not (path := declaration.qualifiers):
            return False
        own = {part for each in self._program.members[None] for part in each.namespaces}
        is_alias = path[0] in self._program.named
        return path in (("std",), ("thrust",)) or path[0] in _DEVICE_NAMESPACES or path[-1] in own or is_alias


def is_virtual(function: Declaration) -> bool:
    return "virtual" in function.specifiers or "override" in function.suffix or "final" in function.suffix
