"""The fields. Their constants are also in `cudrv/field.cuh`."""

from typing import Any

import numpy as np

import cudrv
from cudrv.field import arithmetic
from cudrv.field.constants import FieldConstants
from cudrv.field.tensor import Tensor
from cudrv.interop.integers import element_at, integers


class Field(FieldConstants):
    """A prime field, or its extension by a root of `x**4 - nonresidue`.

    Use `KoalaBear`, `BabyBear`, `KoalaBear4` or `BabyBear4` to create tensors.
    """

    # Stored pickles name a field by this module and its own name.
    __module__ = "cudrv.field"

    base: "Field"
    """The prime field that an extension is built on. A prime field is its own base."""

    def tensor(self, values: Any) -> Tensor:
        """Create a tensor from integers.

        Args:
            values: Host or device integers in 0..p-1. For an extension, the last axis holds the 4 coefficients.

        Returns:
            A new tensor.

        Raises:
            TypeError: The values are not integers.
            ValueError: A value is out of range, or an extension's last axis is not 4.
        """
        array = integers(values, f"the values of a {self} tensor")
        self._check_last_axis(array.shape)
        if isinstance(array, np.ndarray) and array.dtype.kind == "O":
            bad = next(index for index, value in enumerate(array.flat) if not 0 <= value < self.p)
        else:
            on_device = array if isinstance(array, cudrv.DeviceArray) else cudrv.to_device(array)
            raw, bad = arithmetic.encode(self.base, on_device)
            if bad >= raw.size:
                return Tensor(self, raw)
        raise ValueError(f"{self} has the values 0 to {self.p - 1}, got {element_at(array, bad)}")

    def from_raw(self, device_array: Any) -> Tensor:
        """Wrap 32-bit words in Montgomery form as a tensor, without copying.

        Args:
            device_array: A `uint32` or `int32` device array, cudrv's or another library's. A word that is not below p
                stands for its remainder modulo p, except 0xffffdead, which marks an inverse of zero.

        Returns:
            A tensor that shares the array's memory. For a `Mirrored`, that is the memory of its `device()`.

        Raises:
            TypeError: The array is on the host, or has another dtype.
            ValueError: An extension's last axis is not 4.
        """
        if isinstance(device_array, np.ndarray | list | tuple):
            raise TypeError("from_raw takes a device array: upload words with cudrv.to_device, or values with tensor")
        raw = cudrv.asarray(device_array)
        if raw.dtype not in (np.uint32, np.int32):
            raise TypeError(f"{self}'s words are uint32, got {raw.dtype}")
        self._check_last_axis(raw.shape)
        return Tensor(self, raw if raw.dtype == np.uint32 else raw.view(np.uint32))

    def zeros(self, shape: int | tuple[int, ...]) -> Tensor:
        """Create a tensor of zeros.

        Args:
            shape: The shape in elements, without an extension's last axis.

        Returns:
            A new tensor.
        """
        extents = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        return Tensor(self, cudrv.zeros(extents + self._element_shape, np.uint32))

    def _check_last_axis(self, shape: tuple[int, ...]) -> None:
        if self.degree > 1 and shape[-1:] != self._element_shape:
            raise ValueError(f"{self} needs a last axis of {self.degree} coefficients, got shape {shape}")

    def __reduce__(self) -> str:
        return self.name


KoalaBear = Field("KoalaBear", p=0x7F000001, generator=3, two_adicity=24, root=0x6AC49F88)
"""The integers modulo 2^31 - 2^24 + 1."""
BabyBear = Field("BabyBear", p=0x78000001, generator=31, two_adicity=27, root=0x1A427A41)
"""The integers modulo 2^31 - 2^27 + 1."""
KoalaBear4 = KoalaBear._quartic(nonresidue=3)
"""KoalaBear's extension by x^4 = 3."""
BabyBear4 = BabyBear._quartic(nonresidue=11)
"""BabyBear's extension by x^4 = 11."""
