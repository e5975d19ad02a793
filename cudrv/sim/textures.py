"""Texture objects and CUDA arrays, as the driver keeps them and kernels read them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

# By CUarray_format.
FORMATS = {1: "u1", 2: "u2", 3: "u4", 8: "i1", 9: "i2", 10: "i4", 16: "f2", 32: "f4"}
WRAP, CLAMP, MIRROR, BORDER = range(4)


@dataclass(frozen=True)
class Texels:
    """Texels in device memory. The shape and the strides start with x."""

    address: int
    dtype: np.dtype[Any]
    channels: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(eq=False)
class CudaArray:
    context: object
    texels: Texels
    nbytes: int


@dataclass(eq=False)
class Texture:
    context: object
    texels: Texels
    is_for_fetch: bool
    """Whether it is over linear memory, which only tex1Dfetch reads."""
    address_modes: tuple[int, ...]
    interpolates: bool
    is_normalized: bool
    gives_integers: bool
