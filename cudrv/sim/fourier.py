"""The transforms of cuFFT, computed by NumPy: their layouts in memory and their quirks."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cudrv.sim.footprint import Array, Footprint
from cudrv.sim.memory import round_up

HALF, BFLOAT = np.dtype("f2"), np.dtype("u2")
"""NumPy has no bfloat16, so its bits stand for it."""


def pair_of(half: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("real", half), ("imag", half)])


def is_complex(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "cV"


def widened(data: Array) -> Array:
    """In double precision."""
    if data.dtype.names:
        return widened(data["real"]) + 1j * widened(data["imag"])
    if data.dtype == BFLOAT:
        data = (data.astype(np.uint32) << 16).view(np.float32)
    return data.astype(np.complex128 if is_complex(data.dtype) else np.float64)


def assign(target: Array, values: Array) -> None:
    if target.dtype.names:
        assign(target["real"], values.real)
        assign(target["imag"], values.imag)
    elif target.dtype == BFLOAT:
        target[...] = (values.astype(np.float32).view(np.uint32) + 0x8000) >> 16
    else:
        target[...] = values


class Embedding(NamedTuple):
    """cuFFT's advanced layout, in elements."""

    extents: tuple[int, ...]
    stride: int
    distance: int


class Layout(NamedTuple):
    """One side of a batch of transforms. Strides are in bytes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def span(self) -> int:
        return sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)) + self.dtype.itemsize

    def view(self, data: Array) -> Array:
        return as_strided(data.view(self.dtype), self.shape, self.strides)

    def footprint(self, start: int) -> Footprint:
        run, offsets = self.dtype.itemsize, np.array([start])
        for stride, n in sorted(zip(self.strides, self.shape, strict=True)):
            if stride <= run:
                run += (n - 1) * stride
            else:
                offsets = (np.arange(n)[:, None] * stride + offsets).ravel()
        return Footprint.of(offsets, run)


@dataclass(frozen=True)
class Transform:
    lengths: tuple[int, ...]
    batch: int
    types: tuple[np.dtype[Any], np.dtype[Any]]
    embeddings: tuple[Embedding, Embedding] | None

    @property
    def complex_bytes(self) -> int:
        return max(dtype.itemsize for dtype in self.types)

    @property
    def work_bytes(self) -> int:
        """As in cuFFT, only short powers of two need none."""
        if all(n & (n - 1) == 0 and n <= 4096 for n in self.lengths):
            return 0
        return round_up(self.batch * math.prod(self.lengths) * self.complex_bytes, 256)

    @property
    def table_bytes(self) -> int:
        """What the plan keeps for itself. A length with a prime factor above 127 needs Bluestein's tables."""
        smooth = math.factorial(127)
        is_odd_real = self.lengths[-1] % 2 and not all(map(is_complex, self.types))
        lengths = (*self.lengths, self.lengths[-1]) if is_odd_real else self.lengths
        return sum(4 * n * self.complex_bytes for n in lengths if pow(smooth, 64, n))

    def shape(self, side: int) -> tuple[int, ...]:
        """Of one transform's input (side 0) or output (side 1)."""
        is_half_spectrum = is_complex(self.types[side]) and not is_complex(self.types[1 - side])
        return (*self.lengths[:-1], self.lengths[-1] // 2 + 1) if is_half_spectrum else self.lengths

    def layout(self, side: int, in_place: bool) -> Layout:
        dtype, shape = self.types[side], self.shape(side)
        if self.embeddings is not None:
            extents, stride, distance = self.embeddings[side]
        else:
            padded = in_place and not is_complex(dtype)
            extents = (*shape[:-1], 2 * (shape[-1] // 2 + 1)) if padded else shape
            stride, distance = 1, math.prod(extents)
        steps = [distance, *(stride * math.prod(extents[axis + 1 :]) for axis in range(len(shape)))]
        return Layout(dtype, (self.batch, *shape), tuple(step * dtype.itemsize for step in steps))

    def compute(self, data: Array, inverse: bool) -> Array:
        """Unscaled, as cuFFT's are."""
        axes, data = tuple(range(1, data.ndim)), widened(data)
        if not is_complex(self.types[0]):
            return np.fft.rfftn(data, axes=axes)
        if is_complex(self.types[1]):
            return np.fft.ifftn(data, axes=axes, norm="forward") if inverse else np.fft.fftn(data, axes=axes)
        if len(axes) > 1:
            data = np.fft.ifftn(data, axes=axes[:-1], norm="forward")
        # NumPy drops the imaginary parts of bin 0 and the Nyquist bin. cuFFT lets them into the result at some
        # lengths, and so the simulator does at all.
        n = self.lengths[-1]
        for index in (0, n // 2) if n % 2 == 0 else (0,):
            data[..., index] += data[..., index].imag
        return np.fft.irfft(data, n, norm="forward")
