"""Which lengths the row kernel takes, and how it spreads a row over threads."""

import functools
import math
from typing import NamedTuple

from cudrv.devices.device import Device

_PRIMES = (2, 3, 5, 7)
_SHORTEST, _LONGEST = 8, 16384
# cuFFT has a chirp of its own only for larger prime factors, and then takes several passes.
_LARGEST_OF_CUFFT = 127
_LONGEST_CHIRP = 8192
_MOST_POINTS, _MOST_STAGES, _MOST_THREADS = 30, 4, 1024
_LEAST_BLOCK = 128
_POINT_BYTES = 8


class RowShape(NamedTuple):
    length: int
    """The complex points of a row."""
    size: int
    """Those of its FFT: `length`, or for a chirp a power of two that is at least twice that."""
    points: int
    """Those of each thread."""
    rows: int
    """The rows of a block."""

    @property
    def block(self) -> int:
        return self.size // self.points * self.rows

    @property
    def shared_bytes(self) -> int:
        return (self.size + self.size // self.points) * self.rows * _POINT_BYTES

    @property
    def resident_blocks(self) -> int:
        """What to ask of the compiler. Several blocks overlap their loads with their arithmetic, which one cannot."""
        return max(1, (768 if self.points <= 16 else 512) // self.block)


def row_shape(device: Device, length: int, is_real: bool) -> RowShape | None:
    """Return None if the kernel cannot transform this length on the device, or cuFFT is better at it."""
    shape = _shape(length // 2 if is_real and length % 2 == 0 else length)
    return shape if shape and shape.shared_bytes <= device.attribute("max_shared_memory_per_block_optin") else None


@functools.lru_cache(256)
def _shape(count: int) -> RowShape | None:
    if not _SHORTEST <= count <= _LONGEST:
        return None
    size = count
    if _without_factors(count, range(2, _LARGEST_OF_CUFFT + 1)) > 1:
        size = 1 << (2 * count - 2).bit_length()
        if size > _LONGEST_CHIRP:
            return None
    if not (points := _points(size)):
        return None
    threads = size // points
    # Of the blocks that are large enough, the one with the fewest idle threads in its last warp.
    fewest = math.ceil(_LEAST_BLOCK / threads)
    choices = range(fewest, max(fewest, 2 * _LEAST_BLOCK // threads) + 1)
    return RowShape(count, size, points, min(choices, key=lambda rows: -(threads * rows) % 32 / (threads * rows)))


def _points(size: int) -> int | None:
    if size.bit_count() == 1:
        # A short row is spread over enough threads for their accesses to fill sectors.
        return 32 if size >= 8192 else 16 if size >= 128 else 8 if size >= 32 else size // 4
    if _without_factors(size, _PRIMES) > 1:
        return None
    fitting = [each for each in range(2, _MOST_POINTS + 1) if size % each == 0 and 4 <= size // each <= _MOST_THREADS]
    fitting = [each for each in fitting if _stages(size, each) <= _MOST_STAGES]
    return min(fitting, key=lambda each: (_stages(size, each), abs(each - 16)), default=None)


def _stages(size: int, points: int) -> float:
    radix = math.gcd(size, points)
    return 0 if size == 1 else math.inf if radix == 1 else 1 + _stages(size // radix, points)


def _without_factors(number: int, factors: range | tuple[int, ...]) -> int:
    for factor in factors:
        while number % factor == 0:
            number //= factor
    return number
