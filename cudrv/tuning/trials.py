"""Running one candidate on the caller's arrays, which are put back before each run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cudrv.arrays._array import ArrayCore, empty
from cudrv.arrays.device_array import DeviceArray
from cudrv.copies.memcpy import memcpy, memcpy_async
from cudrv.interop.imports import import_array
from cudrv.kernels._array_arguments import Preparation
from cudrv.kernels._bounds import block_at, bounds_of
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.module import bundled_module
from cudrv.streams._selection import StreamCore
from cudrv.streams.event import Event
from cudrv.tuning.results import Result

# What the host may take to queue one timed run.
_MICROSECONDS_FOR_A_RUN = 100


class Trials:
    def __init__(self, args: Sequence[Any], stream: StreamCore) -> None:
        self._args, self._stream = list(args), stream
        self._saved: dict[int, tuple[Any, Any, DeviceArray]] = {}
        """By its id, each array that some candidate writes, all that a kernel may reach by it, and a copy of that."""
        self._cleared: set[int] = set()
        self._is_settled = False
        self.shows_nothing = False
        """Whether the first candidate has left the arrays as they were, so that any wrong one would agree with it."""

    def result(self, kernel: Kernel, options: Mapping[str, Any]) -> Result:
        """Run a candidate, and return what it has written. It raises what a launch raises."""
        written = self._save(kernel, options)
        self.restore()
        for key in self._cleared:
            array = import_array(self._saved[key][0])
            memcpy_async(array, np.zeros(array.shape, array.dtype), stream=self._stream)
        kernel(*self._args, **options, stream=self._stream)
        found = [self._values(self._saved[key][1]) for key in written]
        return found if self._is_settled else self._again_if_idle(kernel, options, written, found)

    def _again_if_idle(self, kernel: Kernel, options: Mapping[str, Any], written: list[int], found: Result) -> Result:
        """An array that has its result already would hide a candidate that writes too little, so it starts at 0."""
        self._is_settled = True
        idle = [
            key for key, new in zip(written, found, strict=True) if new.tobytes() == self._bytes(self._saved[key][2])
        ]
        for key in idle:
            self._cleared.add(key)
            self.result(kernel, options)
            # One that stays zero is an input, though it is not const.
            if not self._bytes(import_array(self._saved[key][0])).strip(b"\0"):
                self._cleared.remove(key)
        self.shows_nothing = len(idle) == len(written) > 0 and not self._cleared
        return self.result(kernel, options) if self._cleared else found

    def _bytes(self, array: Any) -> bytes:
        return self._values(array).tobytes()

    def _save(self, kernel: Kernel, options: Mapping[str, Any]) -> list[int]:
        preparation = Preparation()
        kernel._launch_prepared(self._args, dict(options), preparation)
        written = {id(array): array for array, writes in preparation.found if writes}
        if new := written.keys() - self._saved.keys():
            # It may overlap an array that an earlier candidate has written.
            self.restore()
        for key in new:
            whole = _whole(written[key])
            copy = empty(whole.shape, whole.dtype, stream=self._stream)
            memcpy_async(copy, whole, stream=self._stream)
            self._saved[key] = written[key], whole, copy
        return list(written)

    def _values(self, array: Any) -> NDArray[Any]:
        values = np.empty(array.shape, array.dtype)
        memcpy(values, array, stream=self._stream)
        return values

    def restore(self) -> None:
        for _, whole, copy in self._saved.values():
            memcpy_async(whole, copy, stream=self._stream)

    def times(self, kernel: Kernel, options: Mapping[str, Any], count: int) -> list[float]:
        """Return the GPU's seconds for each of some runs. It first pauses, so that it never waits for the host."""
        pause, runs = bundled_module("pause.cu").kernel("pause"), []
        pause(count * _MICROSECONDS_FOR_A_RUN, grid=1, block=1, stream=self._stream)
        for _ in range(count):
            self.restore()
            start = Event(self._stream, timing=True)
            kernel(*self._args, **options, stream=self._stream)
            runs.append((start, Event(self._stream, timing=True)))
        return [end.elapsed_ms(start) / 1000 for start, end in runs]


def _whole(given: Any) -> Any:
    """Return all of the array that a view was cut from, in the view's dtype, since a kernel may write a halo."""
    array = import_array(given)
    if isinstance(array, np.ndarray):
        while isinstance(array.base, np.ndarray):
            array = array.base
    if not isinstance(array, ArrayCore) or not array.ptr:
        return array
    if not (bounds := bounds_of(given, array.ptr) or block_at(array.ptr)):
        return array
    size = array.dtype.itemsize
    before, after = (array.ptr - bounds[0]) // size, (bounds[1] - array.ptr) // size
    return array._view(-before * size, (before + after,), (size,), array.dtype)
