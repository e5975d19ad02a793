"""FFTs through cuFFT, with NumPy's arguments and a cache of plans."""

from cudrv.fft.cache import CacheStats, cache_stats, clear_cache
from cudrv.fft.transforms import fft, ifft, irfft, rfft

__all__ = ["CacheStats", "cache_stats", "clear_cache", "fft", "ifft", "irfft", "rfft"]
