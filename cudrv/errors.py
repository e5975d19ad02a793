"""The exceptions that cudrv raises."""

from typing import Any


class Error(Exception):
    """The base of cudrv's own exceptions."""


class UnavailableError(Error):
    """A driver, GPU, library or symbol is missing. The message says how to get it."""


class _StatusError(Error):
    def __init__(self, call: str, name: str, code: int, detail: str = "") -> None:
        super().__init__(f"{call} failed with {name} ({code})" + (f": {detail}" if detail else ""))
        self.call = call
        """The C function that failed."""
        self.name = name
        """The status, such as "CUDA_ERROR_INVALID_VALUE"."""
        self.code = code
        """The status as a number."""
        self._detail = detail

    def __reduce__(self) -> tuple[Any, ...]:
        # Worker processes pickle their exceptions, and the default would pass only the message to `__init__`.
        return type(self), (self.call, self.name, self.code, self._detail), self.__dict__


class DriverError(_StatusError):
    """A CUDA driver call failed. `call` names the function, and `name` and `code` give its `CUresult`."""


class CufftError(_StatusError):
    """A cuFFT call failed. `call` names the function, and `name` and `code` give its `cufftResult`."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation would pass `memory_limit` or `pinned_limit`, or the memory has run out."""


class CompileError(Error):
    """A source did not compile or link. `log` has the compiler's whole output."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
        """The compiler's whole output."""


class ArgumentError(Error, TypeError):
    """A launch does not match the kernel's C++ signature."""


class SkippedAccessError(ArgumentError):
    """Debug mode has skipped a bad access. Unlike other refusals, it comes after the rest of the work has run."""


class CaptureError(Error):
    """A call cannot be captured into a graph, or a capture has failed."""
