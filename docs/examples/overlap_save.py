"""An overlap-save FIR filter that any number of threads may call at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike, NDArray

import cudrv


class Filter:
    """`Filter(taps)(signal)` is `numpy.convolve(signal, taps)[: len(signal)]`, in float32."""

    def __init__(self, taps: ArrayLike) -> None:
        self._taps = np.array(taps, "f4")
        self._overlap = len(self._taps) - 1
        self._length = 4 << self._overlap.bit_length()
        self._step = self._length - self._overlap

    def __call__(self, signal: ArrayLike) -> NDArray[np.float32]:
        samples = np.asarray(signal, "f4")
        needed = -(-len(samples) // self._step)
        # Each number of frames has its own plans, so powers of two keep those few.
        frames = 1 << max(needed - 1, 0).bit_length()
        with cudrv.lease("any") as held:
            # Made once on each GPU, whichever thread comes first.
            response = held.context.table(self, lambda: cudrv.fft.rfft(self._taps, self._length))
            padded = cudrv.zeros(self._overlap + frames * self._step, "f4")
            cudrv.memcpy(padded[self._overlap : self._overlap + len(samples)], samples)
            filtered = cudrv.fft.apply_filter(padded.frames(self._length, self._step), response)
            # The start of each frame has wrapped round.
            return filtered[:needed, self._overlap :].to_host().reshape(-1)[: len(samples)]


if __name__ == "__main__":
    smooth = Filter(np.full(8, 1 / 8))
    with ThreadPoolExecutor(16) as pool:
        print([round(float(out[-1])) for out in pool.map(smooth, [np.full(1000, level) for level in range(16)])])
