"""What `tune` returns."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cudrv.errors import ArgumentError
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.struct_values import fields_of
from cudrv.sizes import format_seconds
from cudrv.text import table


class Trial(NamedTuple):
    """One candidate of `tune`."""

    choice: dict[str, Any]
    """Its value for each name in the space."""
    seconds: float | None
    """Its time on the GPU, or None if it could not run."""
    problem: str
    """Why it could not be chosen, or ""."""


class TrialList(list[Trial]):
    """It prints as a table."""

    def __str__(self) -> str:
        rows = [
            (*map(str, choice.values()), "" if seconds is None else format_seconds(seconds), problem)
            for choice, seconds, problem in self
        ]
        return table((*(self[0].choice if self else ()), "time", ""), rows)


class Tuned:
    """The fastest candidate of `tune`. Call it with the kernel's arguments, and it adds that candidate's options.

    Those were made for the shapes and integers that it was tuned with. With others, give the grid in the call too.
    """

    kernel: Kernel
    """The candidate's kernel."""
    choice: dict[str, Any]
    """Its value for each name in the space."""
    options: dict[str, Any]
    """Its launch options."""
    trials: list[Trial]
    """Every candidate that was tried, the fastest first. It prints as a table."""

    def __init__(self, kernel: Kernel, options: Mapping[str, Any], trials: TrialList, sizes: object) -> None:
        self.kernel, self.options, self.trials, self.choice = kernel, dict(options), trials, trials[0].choice
        self._sizes = sizes

    def __call__(self, *args: Any, **options: Any) -> None:
        """Launch the kernel.

        Args:
            *args: The kernel's arguments.
            **options: Launch options, which take the place of the candidate's.

        Raises:
            ArgumentError: A shape or an integer is not as it was for tuning, and neither `grid` nor `threads` is given.
        """
        own = self.options
        if "grid" in options or "threads" in options:
            own = {name: value for name, value in own.items() if name not in ("grid", "threads")}
        elif (sizes := sizes_of(args)) != self._sizes:
            raise ArgumentError(
                f"{self.kernel.name} was tuned for {self._sizes}, and its grid may not suit {sizes}. Tune it for "
                "those, or give grid= or threads=."
            )
        self.kernel(*args, **own | options)

    def __repr__(self) -> str:
        return f"<cudrv.Tuned {self.kernel.name} {self.choice}>"


def sizes_of(value: Any) -> object:
    """Return the shapes and integers in some arguments, with None for each other value."""
    if isinstance(value, numbers.Number):
        return int(value) if isinstance(value, numbers.Integral) else None
    if (shape := getattr(value, "shape", None)) is not None:
        return tuple(shape)
    if (fields := fields_of(value)) is not None:
        return {name: sizes_of(item) for name, item in fields.items()}
    return [sizes_of(item) for item in value] if isinstance(value, Sequence) and not isinstance(value, str) else None
