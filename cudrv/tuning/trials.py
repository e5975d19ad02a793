"""Running one candidate on the caller's arrays, which are put back before each run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cudrv.arrays._array import empty
from cudrv.arrays.device_array import DeviceArray
from cudrv.copies.memcpy import memcpy, memcpy_async
from cudrv.interop.imports import import_array
from cudrv.kernels._array_arguments import Preparation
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
        self._saved: dict[int, tuple[Any, DeviceArray]] = {}
        """Each array that some candidate writes, with a copy of its values, by the array's id."""
        self._cleared: set[int] = set()
        self._is_settled = False

    def result(self, kernel: Kernel, options: Mapping[str, Any]) -> Result:
        """Run a candidate, and return what it has written. It raises what a launch raises."""
        written = self._save(kernel, options)
        self.restore()
        for key in self._cleared:
            array, copy = self._saved[key]
            memcpy_async(array, np.zeros(copy.shape, copy.dtype), stream=self._stream)
        kernel(*self._args, **options, stream=self._stream)
        found = [self._values(self._saved[key][0], key) for key in written]
        return self._again_if_idle(kernel, options, written, found)

    def _again_if_idle(self, kernel: Kernel, options: Mapping[str, Any], written: list[int], found: Result) -> Result:
        """An array that has its result already would hide a candidate that writes too little, so it starts at 0."""
        if self._is_settled:
            return found
        self._is_settled = True
        for key, values in zip(written, found, strict=True):
            if values.tobytes() == self._values(self._saved[key][1], key).tobytes() and values.tobytes().strip(b"\0"):
                self._cleared.add(key)
        return self.result(kernel, options) if self._cleared else found

    def _save(self, kernel: Kernel, options: Mapping[str, Any]) -> list[int]:
        preparation = Preparation()
        kernel._launch_prepared(self._args, dict(options), preparation)
        written = {id(array): array for array, writes in preparation.found if writes}
        for key in written.keys() - self._saved.keys():
            array = import_array(written[key])
            copy = empty(array.shape, array.dtype, stream=self._stream)
            memcpy_async(copy, array, stream=self._stream)
            self._saved[key] = written[key], copy
        return list(written)

    def _values(self, array: Any, key: int) -> np.ndarray[Any, Any]:
        values = np.empty(self._saved[key][1].shape, self._saved[key][1].dtype)
        memcpy(values, array, stream=self._stream)
        return values

    def restore(self) -> None:
        for array, copy in self._saved.values():
            memcpy_async(array, copy, stream=self._stream)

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
