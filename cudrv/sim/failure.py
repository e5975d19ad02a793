"""The handle on an injected failure."""

from dataclasses import dataclass


@dataclass
class Failure:
    """A call that is set to fail. As a context manager, it is cancelled on the way out."""

    remaining: int
    """The calls to go, with the one that fails; 0 once it has fired or been cancelled."""
    name: str | None
    """The only function whose calls count, if there is one."""
    status: int | None
    """What the call returns; None is the default of its library."""
    fired: str | None = None
    """The C name of the call that failed, once one has."""

    def cancel(self) -> None:
        """Let no call fail after all."""
        self.remaining = 0

    def __enter__(self) -> "Failure":
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()
