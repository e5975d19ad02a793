"""Finding the C++ type behind a name: one of a module's types, or that of one of its variables."""

from cudrv.compiler.binaries.binary import Variable
from cudrv.compiler.types import library_types, symbols
from cudrv.compiler.types.ctype import CType, pointee
from cudrv.errors import CompileError
from cudrv.kernels.program import Program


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
        if not self._program.can_point_to(boxed := f"__cudrv_box<{name} >"):
            raise ValueError(
                f"{module} was loaded from a binary, which does not describe its types. A bundle has those that its "
                "kernels take, and those that Module.dtype was asked for before it was saved."
            )
        try:
            box = _parameter(self._program.pointing_to(boxed)).element
        except CompileError as error:
            raise ValueError(f"{module} has no complete type {name!r}:\n{error.log}") from None
        if not box.fields:
            raise ValueError(f"the layout of {name} in {module} could not be read")
        return box.fields[0].type

    def pointer_to(self, variable: Variable) -> CType | None:
        """Return the type of a pointer to a variable's elements, or None if C++ cannot name it in any source."""
        if variable.name not in self._of_variables:
            typed = self._program.typed_like(variable.name)
            self._of_variables[variable.name] = _parameter(typed) if typed else None
        return self._of_variables[variable.name]

    def is_const(self, variable: Variable) -> bool | None:
        """Return whether a variable is `const`, or None if its type is not known."""
        pointer = self.pointer_to(variable)
        return None if pointer is None else pointer.const


def _parameter(program: Program) -> CType:
    (entry,) = program.first.entries
    return (entry.parameters or ())[0]
