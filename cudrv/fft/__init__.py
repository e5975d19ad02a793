"""NumPy's, SciPy's and ONNX's transforms, filters and spectrograms, and cuFFT's plans for embedders."""

from cudrv.fft.cache import CacheStats, cache_stats, clear_cache
from cudrv.fft.convolution import convolve, correlate
from cudrv.fft.cufft.callbacks import Callback
from cudrv.fft.filters import apply_filter
from cudrv.fft.hermitian import hfft, hfft2, hfftn, ihfft, ihfft2, ihfftn
from cudrv.fft.onnx_ops import dft, stft
from cudrv.fft.shifts import fftfreq, fftshift, ifftshift, rfftfreq
from cudrv.fft.spectrograms import istft, spectrogram
from cudrv.fft.transforms import fft, fft2, fftn, ifft, ifft2, ifftn, irfft, irfft2, irfftn, rfft, rfft2, rfftn
from cudrv.fft.trigonometric import dct, dctn, dst, dstn, idct, idctn, idst, idstn
from cudrv.fft.user_plan import Plan, plan

__all__ = [
    "CacheStats",
    "Callback",
    "Plan",
    "apply_filter",
    "cache_stats",
    "clear_cache",
    "convolve",
    "correlate",
    "dct",
    "dctn",
    "dft",
    "dst",
    "dstn",
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "idct",
    "idctn",
    "idst",
    "idstn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "istft",
    "plan",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
    "spectrogram",
    "stft",
]
