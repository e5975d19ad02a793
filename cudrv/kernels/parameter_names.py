"""The names of a kernel's parameters, by which a call may give its arguments."""

import inspect
import keyword
from collections.abc import Mapping, Sequence
from typing import Any

from cudrv.errors import ArgumentError

LAUNCH_OPTIONS = {
    "threads": None,
    "grid": None,
    "block": None,
    "stream": None,
    "shared": 0,
    "reads": None,
    "writes": None,
    "cluster": None,
    "cooperative": False,
    "overlap": False,
}
"""With their defaults, in the order of the enum in `_launch.pxd`."""


class ParameterNames:
    """A name that is a launch option or one of Python's keywords, such as `block` or `in`, gains an underscore."""

    def __init__(self, names: Sequence[str], count: int) -> None:
        self.in_cpp = tuple(names or [""] * count)
        """With "" for a parameter that has no name."""
        self._in_python = [self._for_python(name) for name in self.in_cpp]
        self._positions = {
            name: position for each in (self.in_cpp, self._in_python) for position, name in enumerate(each) if name
        }

    def _for_python(self, name: str) -> str:
        if name in LAUNCH_OPTIONS or keyword.iskeyword(name):
            while name in self.in_cpp:
                name += "_"
        return name

    def label(self, position: int) -> str:
        return self.in_cpp[position] or str(position + 1)

    def listed(self) -> str:
        return f" ({', '.join(map(self.label, range(len(self.in_cpp))))})" if any(self.in_cpp) else ""

    def bind(self, kernel: str, args: Sequence[object], named: Mapping[str, object]) -> list[object]:
        """Return all the arguments in order. `kernel` is for error messages."""
        given = dict(enumerate(args))
        for name, value in named.items():
            if (position := self._positions.get(name)) is None:
                known = ", ".join([*filter(None, self._in_python), *LAUNCH_OPTIONS])
                raise ArgumentError(f"{kernel}: a launch has no keyword {name!r}; it takes {known}")
            if position in given:
                raise ArgumentError(f"{kernel}: argument {self.label(position)} is given twice")
            given[position] = value
        for position, (in_cpp, in_python) in enumerate(zip(self.in_cpp, self._in_python, strict=True)):
            if position not in given:
                hint = f"; {in_cpp}= is the launch option, so give it as {in_python}=" * (in_cpp in LAUNCH_OPTIONS)
                raise ArgumentError(f"{kernel}: argument {self.label(position)} is missing{hint}")
        return [given[position] for position in range(len(given))]

    def signature(self, types: Sequence[object]) -> inspect.Signature:
        """Return what `inspect.signature` shows, with the C++ types as annotations."""
        unnamed = [position for position, name in enumerate(self._in_python) if not name.isidentifier()]
        parameters = []
        for position, (name, ctype) in enumerate(zip(self._in_python, types, strict=True)):
            name = name if name.isidentifier() else self._unused(f"arg{position + 1}")
            is_positional = position <= max(unnamed, default=-1)
            kind = inspect.Parameter.POSITIONAL_ONLY if is_positional else inspect.Parameter.POSITIONAL_OR_KEYWORD
            parameters.append(inspect.Parameter(name, kind, annotation=ctype))
        return inspect.Signature([*parameters, *option_parameters()])

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self._positions else name


def option_parameters() -> list[inspect.Parameter]:
    kind = inspect.Parameter.KEYWORD_ONLY
    return [inspect.Parameter(name, kind, default=default) for name, default in LAUNCH_OPTIONS.items()]


class SignatureOfInstance:
    """A `__signature__` from an instance's `_call_signature()`. A property would break `inspect.signature(cls)`."""

    def __get__(self, instance: Any, owner: type) -> Any:
        return None if instance is None else instance._call_signature()
