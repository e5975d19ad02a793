"""The handle on an injected failure."""

from dataclasses import dataclass


@dataclass
class Failure:
    """A call that is set to fail. As a context manager, it is cancelled on the way out."""

    remaining: int
    name: str | None
    status: int | None
    fired: str | None = None
    """The C name of the call that failed, once one has."""

    def cancel(self) -> None:
        self.remaining = 0

    def __enter__(self) -> "Failure":
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()
