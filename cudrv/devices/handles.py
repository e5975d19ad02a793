"""Checking the raw handles that users pass in."""

import ctypes
import operator
from typing import Any, NamedTuple, SupportsIndex, SupportsInt, cast

from cudrv.bindings import driver


class ContextHandle(NamedTuple):
    """A raw `CUcontext`, passed in place of a device to name a context that need not be primary."""

    handle: int


def checked_handle(given: object, what: str) -> int:
    """Return the address in an int, a `ctypes.c_void_p` or a handle of `cuda.bindings`. Errors call it `what`."""
    if isinstance(given, ctypes.c_void_p):
        return given.value or 0
    if type(given).__module__.startswith("cuda.bindings"):
        given = int(cast(SupportsInt, given))
    if isinstance(given, bool) or not isinstance(given, SupportsIndex):
        raise TypeError(f"{what} is an integer, got {type(given).__name__}")
    handle = operator.index(given)
    if not 0 <= handle < 2**64:
        raise ValueError(f"{what} cannot be {handle}")
    return handle


def checked_stream_handle(given: object) -> int:
    handle = checked_handle(given, "a stream's handle")
    if driver.PER_THREAD_STREAM < handle < driver.LOWEST_ADDRESS:
        raise ValueError(f"a stream's handle is 0, 1, 2 or an address, got {handle}")
    return handle


def is_stream_object(given: object) -> bool:
    """Return True if `given` has the `__cuda_stream__` protocol, or is a stream of a PyTorch from before it."""
    return hasattr(given, "__cuda_stream__") or hasattr(given, "cuda_stream")


def stream_handle_of(stream: Any) -> int:
    """Return the handle of an object for which `is_stream_object` is true."""
    if not hasattr(stream, "__cuda_stream__"):
        return checked_stream_handle(stream.cuda_stream)
    attribute = stream.__cuda_stream__
    version, handle = attribute() if callable(attribute) else attribute
    if version != 0:
        raise ValueError(f"cudrv reads version 0 of __cuda_stream__, and was given {version!r}")
    return checked_stream_handle(handle)
