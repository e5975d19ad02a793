"""What `tune` returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cudrv.errors import ArgumentError
from cudrv.interop.operands import Operands
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.parameter_names import LAUNCH_OPTIONS
from cudrv.kernels.scalar import Scalar
from cudrv.ordering.capture_state import open_captures
from cudrv.sizes import format_seconds
from cudrv.streams.stream import AnyStream
from cudrv.text import table
from cudrv.tuning.arguments import leaves_of, sizes_of

# These name the arrays of one call, and so do not carry over to another.
_ARRAY_OPTIONS = ("reads", "writes")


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

    def __call__(self, *args: Any, **named: Any) -> None:
        """Launch the kernel.

        Args:
            *args: The kernel's arguments.
            **named: More of them by name, and launch options, which take the place of the candidate's.

        Raises:
            ArgumentError: A shape, an integer or `block` is not as it was for tuning, and neither `grid` nor `threads`
                is given. Or the candidate has `reads` or `writes`, and the call has neither.
        """
        own = {name: value for name, value in self.options.items() if name not in _ARRAY_OPTIONS}
        if len(own) < len(self.options) and named.keys().isdisjoint(_ARRAY_OPTIONS):
            raise ArgumentError(f"{self.kernel.name} was tuned with reads= or writes=. Give those for this call too.")
        packer = self.kernel._packer
        if "grid" in named or "threads" in named:
            own = {name: value for name, value in own.items() if name not in ("grid", "threads")}
        else:
            by_name = {name: value for name, value in named.items() if name not in LAUNCH_OPTIONS}
            given = packer.names.bind(packer.display_name, args, by_name) if by_name else args
            if open_captures and _records_integer_scalar(list(leaves_of(given)), named.get("stream")):
                raise ArgumentError(
                    f"{self.kernel.name}: a graph may replace an integer Scalar, and the tuned grid would not follow. "
                    "Give grid= or threads=."
                )
            sizes = sizes_of(given)
            if sizes != self._sizes or ("grid" in own and named.get("block", own.get("block")) != own.get("block")):
                raise ArgumentError(
                    f"{self.kernel.name} was tuned for {self._sizes} with {own}, and its grid may not suit this call's "
                    f"block or its {sizes}. Tune it for those, or give grid= or threads=."
                )
        self.kernel(*args, **own | named)

    def __repr__(self) -> str:
        return f"<cudrv.Tuned {self.kernel.name} {self.choice}>"


def _records_integer_scalar(values: list[Any], stream: AnyStream) -> bool:
    """Return True if a launch would put an integer `Scalar` into one of cudrv's graphs."""
    if not any(isinstance(each, Scalar) and sizes_of(each) is not None for each in values):
        return False
    capture = Operands(values, stream).stream()._timeline.capture()
    return capture is not None and not capture.foreign
