"""The parts of the table's functions that need not be fast."""

import contextvars
import pathlib
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import cudrv
from cudrv.bindings._driver_table import OwnedHandle
from cudrv.ordering._timeline import Timeline
from cudrv.streams.context import all_contexts

# In the order of their numbers in cudrv.h.
_TRANSFORMS = ("fftn", "ifftn", "rfftn", "irfftn")


class HeldLease:
    """A lease that selects nothing for the thread that takes it, so that any thread can return it."""

    def __init__(self, device: Any, timeout: float | None) -> None:
        self._lease, self._variables = cudrv.lease(device, timeout=timeout), contextvars.copy_context()
        self.stream = self._variables.run(self._lease.__enter__).stream

    def end(self) -> None:
        self._variables.run(self._lease.__exit__, None, None, None)


class OpenAccess:
    """A `with stream.access(...)` block that native code is inside."""

    def __init__(self, stream: cudrv.Stream, reads: Sequence[object], writes: Sequence[object]) -> None:
        self._block, self._thread = stream.access(reads, writes), threading.get_ident()
        self._block.__enter__()

    def check_thread(self) -> None:
        if threading.get_ident() != self._thread:
            raise ValueError("an access must be released by the thread that began it, whose context it has changed")

    def end(self) -> None:
        self._block.__exit__(None, None, None)


class OpenView(NamedTuple):
    """An array that native code has as a tensor, and the memory of that tensor's shape and strides."""

    array: cudrv.DeviceArray
    dims: object


def lasting_stream(borrowed: cudrv.Stream) -> cudrv.Stream:
    """Return a stream with the same handle that cudrv treats as its own, except that it never destroys it."""
    timeline = Timeline(borrowed.context._release_queue, OwnedHandle(borrowed.handle, None, None))
    timeline.expose()
    return cudrv.Stream._wrap_timeline(borrowed.context, timeline)


def load_file(path: str) -> cudrv.Module:
    # A string with a line break would be taken for PTX.
    return cudrv.load(pathlib.Path(path))


def transform(
    number: int, x: cudrv.DeviceArray, out: cudrv.DeviceArray, axes: Sequence[int], norm: str | None, stream: object
) -> None:
    if not 0 <= number < len(_TRANSFORMS):
        raise ValueError(f"a transform is CUDRV_FFT, CUDRV_IFFT, CUDRV_RFFT or CUDRV_IRFFT, got {number}")
    lengths = None
    # Half a spectrum does not show whether its signal's length is odd, so the target says.
    if _TRANSFORMS[number] == "irfftn" and out.ndim == x.ndim and all(-x.ndim <= axis < x.ndim for axis in axes):
        *others, last = axes
        if out.shape[last] // 2 + 1 == x.shape[last]:
            lengths = (*(x.shape[axis] for axis in others), out.shape[last])
    getattr(cudrv.fft, _TRANSFORMS[number])(x, lengths, axes, norm, out, stream=stream)


def close_context(handle: int) -> None:
    """Close the thread's context, or the one with this handle. That may be destroyed, so the driver is not asked."""
    for context in [each for each in all_contexts() if each.handle == handle] if handle else [cudrv.context()]:
        context.close()
