"""Finding the C++ type behind a name: one of a module's types, or that of one of its variables."""

from cudrv.compiler.binaries.binary import Binary, Variable
from cudrv.compiler.request import Wanted
from cudrv.compiler.types import library_types, symbols
from cudrv.compiler.types.ctype import CType, Kind, pointee
from cudrv.errors import CompileError, UnavailableError
from cudrv.kernels.program import LOADED, Program

_KERNEL = "__cudrv_pointer_to"


class TypeLookup:
    """A type that no kernel takes is compiled as the parameter of a kernel in `signature.cuh`, and cached like one."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._of_variables: dict[str, CType | None] = {}

    def named(self, name: str) -> CType:
        if not isinstance(name, str):
            raise TypeError(f"a type's name is a string, got {type(name).__name__}")
        name, module = symbols.checked_name(name.strip(), "type"), self._program.request.name
        taken = (pointee(each) for entry in self._program.first.entries for each in entry.parameters or ())
        # A template's name may have been cut short.
        whole = (each for each in taken if each.name == name and each.fields is not None and "<" not in name)
        if found := next(whole, None) or library_types.named(name):
            return found
        if not self._can_describe(boxed := f"__cudrv_box<{name} >"):
            raise ValueError(
                f"{module} was loaded from a binary, which does not describe its types. A bundle has those that its "
                "kernels take, and those that Module.dtype was asked for before it was saved."
            )
        try:
            box = self._parameter(boxed).element
        except CompileError as error:
            raise ValueError(f"{module} has no complete type {name!r}:\n{error.log}") from None
        if not box.fields:
            raise ValueError(f"the layout of {name} in {module} could not be read")
        return box.fields[0].type

    def pointer_to(self, variable: Variable) -> CType | None:
        """Return the type of a pointer to a variable's elements, or None if C++ cannot name it in the main source."""
        if variable.name not in self._of_variables:
            found, target = None, f"decltype(::{variable.name})"
            if self._can_describe(target) and variable.name.replace("::", "").isidentifier():
                try:
                    found = self._parameter(target)
                except (CompileError, UnavailableError):
                    # A pickled module runs without NVRTC.
                    found = None
            self._of_variables[variable.name] = found if found and found.element.kind is not Kind.OPAQUE else None
        return self._of_variables[variable.name]

    def compiled(self) -> dict[str, Binary]:
        """Return all that has been compiled to describe a type, by the name that it was asked for by."""
        later = self._program.later.copy().items()
        return {wanted.name: each.first._replace(log="") for wanted, each in later if wanted.name.startswith(_KERNEL)}

    def _can_describe(self, target: str) -> bool:
        return self._program.fixed_arch != LOADED or Wanted(f"{_KERNEL}<{target} >") in self._program.later

    def _parameter(self, target: str) -> CType:
        (entry,) = self._program.with_only(Wanted(f"{_KERNEL}<{target} >")).first.entries
        return (entry.parameters or ())[0]
