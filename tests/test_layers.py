"""Imports run one way. Those inside functions, those for annotations, and `cimport` all count."""

import graphlib
import re
from pathlib import Path

import pytest

import cudrv

ROOT = Path(cudrv.__file__).parent
# A package imports only from the rows before its own.
LAYERS = [
    "_interrupted_with",
    "errors sizes text files interrupts",
    "settings",
    "bindings",
    "compiler devices",
    "ordering",
    "memory",
    "streams",
    "arrays",
    "interop",
    "kernels",
    "copies",
    "tables graphs descriptors profiling tuning",
    "fft",
    "runtime sim",
    "__init__",
    "field mersenne adapters native",
    "cli",
    "__main__",
]
RANKS = {package: rank for rank, row in enumerate(LAYERS) for package in row.split()}
# Classes that name each other in annotations. Nothing is imported for these when a program runs.
ANNOTATION_CIRCLES = {
    ("streams.stream", "streams.context"),
    ("streams._lease", "streams.context"),
    ("streams.context", "arrays.device_array"),
    ("arrays._array", "arrays.device_array"),
    ("kernels.kernel_family", "kernels.kernel_lookup"),
    ("field.tensor", "field.fields"),
    ("sim.capture", "sim.machine"),
    ("sim.ptx.threads", "sim.ptx.code"),
}
IMPORT = re.compile(r"(?m)^([ \t]*)(?:from (cudrv[\w.]*) c?import (\([^)]*\)|.*)|c?import (cudrv[\w.]*))")
FILES = [path for pattern in ("*.py", "*.pyi", "*.pyx", "*.pxd") for path in ROOT.rglob(pattern)]


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


MODULES = set(map(module_of, FILES))


def imports(path):
    """Give each module that the file imports, and whether that is only for annotations."""
    text = re.sub(r"(?m)  # .*", "", path.read_text())
    for match in IMPORT.finditer(text):
        base = (match[2] or match[4]).removeprefix("cudrv").lstrip(".")
        block = re.findall(r"(?m)^\S.*", text[: match.start()])[-1:]
        for name in re.findall(r"(\w+)(?: as \w+)?", match[3] or "__init__"):
            candidates = (
                each.lstrip(".") for each in (f"{base}.{name}", f"{base}.{name}.__init__", base, f"{base}.__init__")
            )
            target = next(each for each in candidates if each in MODULES)
            yield target, path.suffix == ".pyi" or (bool(match[1]) and block == ["if TYPE_CHECKING:"])


EDGES = {(module_of(path), *each) for path in FILES for each in imports(path) if each[0] != module_of(path)}
ONE_WAY = {
    (user, used) for user, used, only_typing in EDGES if not (only_typing and (user, used) in ANNOTATION_CIRCLES)
}


def package(module):
    return module.partition(".")[0]


def test_it_reads_every_kind_of_import():
    assert ("kernels._launch", "ordering._operation", False) in EDGES
    assert ("compiler.cached", "compiler.build", False) in EDGES
    assert {(*pair, True) for pair in ANNOTATION_CIRCLES} <= EDGES


def test_a_package_imports_only_those_below_it():
    between = {(user, used) for user, used in ONE_WAY if package(user) != package(used)}
    assert {(user, used) for user, used in between if RANKS[package(user)] <= RANKS[package(used)]} == set()


def test_no_files_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter()
    for user, used in ONE_WAY:
        order.add(user, used)
    try:
        order.prepare()
    except graphlib.CycleError as error:
        pytest.fail(" is imported by ".join(error.args[1]))


def test_the_simulator_shares_no_code_with_what_it_tests():
    crossing = {
        (package(user), package(used)) for user, used in ONE_WAY if (package(user) == "sim") != (package(used) == "sim")
    }
    assert crossing == {("cli", "sim")}


def test_only_the_wiring_installs_hooks():
    calls = r"\b(install_services|install_classifier|watch_for_captures|set_fault_explainer|settings\.watch)\("
    callers = {module_of(path) for path in FILES if re.search(rf"(?<!def ){calls}", path.read_text())}
    assert callers == {"runtime.wiring"}


def test_tests_mirror_the_packages():
    packages = {path.parent.name for path in ROOT.glob("*/__init__.py")} - {"kernels_cu"}
    assert {path.parent.name for path in Path(__file__).parent.glob("*/test_*.py")} == packages
