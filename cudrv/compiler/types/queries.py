"""The C++ by which NVRTC is asked for kernels' symbols and signatures."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cudrv.compiler.request import Wanted
from cudrv.compiler.scan import heads, kernels, lexer
from cudrv.compiler.scan.heads import Declaration
from cudrv.compiler.scan.program import ScannedProgram
from cudrv.compiler.types import deduction, symbols


class Query(NamedTuple):
    name: str
    """What the kernel is to be listed as, or "" to take that from its symbol."""
    pointer: str
    """A constant expression for its address."""
    is_required: bool = False
    """Whether the user asked for it. The others come from reading the source, and may be wrong."""
    is_certain: bool = True
    """False if even an error inside the kernel may be no fault of the source."""
    declarations: str = ""
    """What `pointer` needs after the source."""
    kernel: Declaration | None = None
    """Its declaration, where that is certain."""


def of_name(name: str) -> Query:
    """Ask for a kernel by the user's words, which may end in parameter types that choose among overloads."""
    kernel, parameters = symbols.split_parameters(name)
    pointer = f"&{kernel}" if parameters is None else f"static_cast<void (*)({parameters})>(&{kernel})"
    return Query(name, pointer, is_required=True)


def of_plain_kernels(program: ScannedProgram) -> list[Query]:
    """Ask for the kernels that are no templates: those of the source itself, then those of its headers."""
    plain = [each for family in kernels.definitions(program).values() for each in family if not each.template]
    plain.sort(key=lambda kernel: not program.flat.is_in_main_file(kernel.start))
    return [_of_overload(program, each) if _is_overloaded(program, each) else _of_sole(each) for each in plain]


def _of_sole(kernel: Declaration) -> Query:
    return Query(kernel.qualified_name, f"&::{kernel.qualified_name}", kernel=kernel)


def _is_overloaded(program: ScannedProgram, kernel: Declaration) -> bool:
    others = (each for each in program.named[kernel.name] if each is not kernel and not each.owner)
    return any(each.is_on_device and (each.body is not None or each.parameters != kernel.parameters) for each in others)


def of_instances(instances: Iterable[kernels.Instance]) -> list[Query]:
    return [Query(name, f"&::{name}", is_certain=is_certain) for name, is_certain in instances]


def of_wanted(program: ScannedProgram | None, wanted: Wanted) -> list[Query]:
    """Ask for an instance, or for each kernel that a call with the wanted arguments could mean."""
    if wanted.arguments is None:
        # A macro that is defined after a variable may have its name.
        undefined = "".join(f"\n#undef {word}\n" for word in re.findall(r"\w+", wanted.variable.partition("<")[0]))
        return [of_name(wanted.name)._replace(name=symbols.split_parameters(wanted.name)[0], declarations=undefined)]
    name, given = symbols.split_arguments(wanted.name)
    found = []
    for kernel in kernels.definitions(program).get(name, ()) if program else ():
        if program and kernel.template:
            found += _of_deduction(program, kernel, given, wanted.arguments)
        elif program and given is None:
            found.append(_of_overload(program, kernel))
    return found


def _of_overload(program: ScannedProgram, kernel: Declaration) -> Query:
    alias = f"__cudrv_type_{kernel.start}"
    declaration = _beside(program, kernel, f"using {alias} = void (*)({_parameters(kernel)});")
    pointer = f"static_cast<{_qualified(kernel, alias)}>(&::{kernel.qualified_name})"
    return Query(kernel.qualified_name, pointer, declarations=declaration, kernel=kernel)


def _of_deduction(
    program: ScannedProgram, kernel: Declaration, given: str | None, arguments: Sequence[str]
) -> list[Query]:
    """Have C++ deduce the template's arguments, in a function that takes only the parameters that they depend on.

    The other parameters take what a launch takes, such as an array of floats for a float4*, which C++ would refuse.
    """
    count = len(lexer.split_list(lexer.TOKEN.findall(given or "")))
    if (deducing := deduction.deducing_parameters(kernel, count, arguments)) is None:
        return []
    shadow, pick = f"__cudrv_deduce_{kernel.start}", f"__cudrv_pick_{kernel.start}"
    template = f"template <{lexer.joined(kernel.template or [])}> {_constraint(kernel)}"
    parameters = "".join(f", {parameter}" for parameter in deducing.parameters)
    declared = f"{template} __device__ auto {shadow}(int{parameters}) -> void (*)({_parameters(kernel)});"
    explicit = "" if given is None else f"<{given}>"
    values = ", ".join(f"__cudrv_value_of<_Late, {each}>()" for each in ("int", *deducing.types))
    function = f"template <class _Late = void> __device__ constexpr auto {pick}"
    picks = (
        f"{function}(int) -> decltype({_qualified(kernel, shadow)}{explicit}({values})) "
        f"{{ return &::{kernel.qualified_name}{explicit}; }}\n"
        f"{function}(long) -> char* {{ return &__cudrv_tag<void>; }}\n"
    )
    declarations = _beside(program, kernel, declared) + picks
    return [Query("", f"{pick}(0)", is_required=True, declarations=declarations, kernel=kernel)]


def _constraint(kernel: Declaration) -> str:
    """Return its `requires` clause, unless that has braces, whose insides are not among its tokens."""
    tokens = (
        kernel.constraint
        or kernel.suffix[kernel.suffix.index("requires") if "requires" in kernel.suffix else len(kernel.suffix) :]
    )
    names = set(map(heads.parameter_name, lexer.split_list(kernel.parameters)))
    return (
        lexer.joined(tokens) if "{" not in tokens and tokens.count("requires") == 1 and names.isdisjoint(tokens) else ""
    )


def _parameters(kernel: Declaration) -> str:
    listed = map(heads.without_default, lexer.split_list(kernel.parameters))
    return ", ".join(lexer.joined([token for token in each if token != "__grid_constant__"]) for each in listed)


def _qualified(kernel: Declaration, name: str) -> str:
    return "::".join(["", *kernel.namespaces, *kernel.qualifiers, name])


def _beside(program: ScannedProgram, kernel: Declaration, code: str) -> str:
    """Return `code` in the kernel's namespace, hidden from macros that were defined after the kernel."""
    scopes = [*kernel.scopes, *(f"namespace {name}" for name in kernel.qualifiers)]
    words = dict.fromkeys(re.findall(r"\w+", code))
    later = {name: program.macros.current[name] for name in words if name in program.macros.current}
    lines = [f"#undef {name}" for name in later]
    lines.append("".join(f"{scope} {{ " for scope in scopes) + code + " }" * len(scopes))
    lines += [f"#define {macro.definition(name)}" for name, macro in later.items()]
    return "".join(f"{line}\n" for line in lines)
