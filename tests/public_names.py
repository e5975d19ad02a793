"""cudrv's public names as an editor reads them, from the sources and stubs.

After adding one: python tests/public_names.py > tests/stored/public_names.txt
"""

import functools
import pkgutil
from pathlib import Path

import griffe

import cudrv

MODULES = [
    "cudrv",
    "cudrv.fft",
    "cudrv.field",
    "cudrv.mersenne",
    "cudrv.sim",
    *(f"cudrv.adapters.{name}" for name in ("cupy", "jax", "numba", "scipy", "torch")),
]
_UNLISTED = {"__init__", "__repr__", "__str__", "__slots__", "__hash__", "__reduce__", "__module__"}
# Their constructors take internal objects.
_MADE_BY_CUDRV = {
    f"cudrv.{name}"
    for name in ("Allocator", "Context", "Graph", "Kernel", "KernelFamily", "Module", "Plan", "fft.Plan", "sim.Failure")
}


def _is_public(name):
    return not name.startswith("_") or (name.endswith("__") and name not in _UNLISTED)


@functools.cache
def definitions():
    """Each name's definition, and those of the members of classes, inherited ones too."""
    loader = griffe.GriffeLoader(search_paths=[Path(cudrv.__file__).parent.parent], allow_inspection=False)
    loader.load("cudrv")
    found = {}
    for module in MODULES:
        for name in sorted(map(str, loader.modules_collection[module].exports)):
            item = loader.modules_collection[f"{module}.{name}"]
            item = item.final_target if item.is_alias else item
            is_new = all(item is not other for other in found.values())
            found[f"{module}.{name}"] = item
            if item.is_class and is_new:
                for member in sorted(filter(_is_public, item.all_members)):
                    each = item.all_members[member]
                    found[f"{module}.{name}.{member}"] = each.final_target if each.is_alias else each
    return found


def signature(item):
    """Without types, which may be corrected with no harm to a program."""
    kinds, parts = griffe.ParameterKind, []
    for parameter in item.parameters:
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kinds.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if parameter.name not in ("self", "cls"):
            default = "" if stars or parameter.default is None else f"={parameter.default}"
            parts.append(f"{stars}{parameter.name}{default}")
            if parameter.kind is kinds.positional_only:
                parts = [*(part for part in parts if part != "/"), "/"]
    return f"({', '.join(parts)})"


def lines():
    for name, item in definitions().items():
        line = name + (signature(item) if item.is_function or (item.is_class and name not in _MADE_BY_CUDRV) else "")
        if name.endswith("Error"):
            bases = [base.__name__ for base in pkgutil.resolve_name(name).__mro__[1:-2]]
            line += f": {', '.join(filter(_is_public, bases))}"
        yield line


if __name__ == "__main__":
    print(*lines(), sep="\n")
