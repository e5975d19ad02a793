"""A program that was written against a release keeps working in every later one."""

import functools
import importlib.util
import inspect
import pkgutil
import re
from pathlib import Path

import public_names

STORED = Path(__file__).parent / "stored" / "public_names.txt"


def test_names_and_signatures_are_the_listed_ones():
    """A line may be added, or gain an optional parameter. Any other change to the list is a break."""
    assert list(public_names.lines()) == STORED.read_text().splitlines()


def can_import(name):
    """Each adapter imports the library that it is named for."""
    return not name.startswith("cudrv.adapters.") or importlib.util.find_spec(name.split(".")[2]) is not None


def test_what_runs_is_what_an_editor_sees():
    for name, item in public_names.definitions().items():
        if item.is_function and can_import(name):
            found = pkgutil.resolve_name(name)
            # Python cannot list the parameters of a slot or a plain method of a compiled class.
            if not inspect.ismethoddescriptor(found) or hasattr(found, "__code__"):
                declared = [parameter.name for parameter in item.parameters if parameter.name != "cls"]
                assert list(inspect.signature(found).parameters) == declared, name
    for module in map(pkgutil.resolve_name, filter(can_import, public_names.MODULES)):
        assert all(hasattr(module, name) for name in module.__all__)


def test_every_name_has_a_docstring():
    special = functools.partial(re.search, r"\.__\w+__$")
    assert [name for name, item in public_names.definitions().items() if not (item.docstring or special(name))] == []
