"""The exceptions that cudrv raises."""

from typing import Any


class Error(Exception):
    """The base of cudrv's own exceptions."""


class UnavailableError(Error):
    """A driver, GPU, library or symbol is missing. The message names the cure."""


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
        # Workers send their exceptions home by pickle, which would otherwise pass the message alone.
        return type(self), (self.call, self.name, self.code, self._detail), self.__dict__


class DriverError(_StatusError):
    """A CUDA driver call failed."""


class CufftError(_StatusError):
    """A cuFFT call failed."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation passed `memory_limit`, or the device is full."""


class CompileError(Error):
    """A source did not compile or link."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log
        """The compiler's whole output."""


class ArgumentError(Error, TypeError):
    """A launch does not match the kernel's C++ signature."""


class CaptureError(Error):
    """A call cannot be recorded into a graph, or a capture has failed."""
