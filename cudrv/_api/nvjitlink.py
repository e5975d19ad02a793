"""nvJitLink, with which cuFFT links callbacks."""

import ctypes
import functools

from cudrv._api import libraries


@functools.cache
def version() -> tuple[int, int]:
    """Load nvJitLink, which cuFFT might not find by itself, and return its version."""
    major, minor = ctypes.c_uint(), ctypes.c_uint()
    # It came with 12.3, and an older library is too old for any NVRTC that cudrv takes.
    if ask := getattr(ctypes.CDLL(libraries.load("nvJitLink")), "nvJitLinkVersion", None):
        ask(ctypes.byref(major), ctypes.byref(minor))
    return (major.value, minor.value) if major.value else (12, 0)
