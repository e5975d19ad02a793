"""`TensorMap`."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

from cudrv.arrays._array import DescriptorCore, MirrorCore
from cudrv.arrays.device_array import DeviceArray
from cudrv.bindings import descriptors
from cudrv.bindings.descriptors import SWIZZLES, TENSOR_MAP_BYTES, TENSOR_TYPES
from cudrv.compiler.binaries.binary import MAP_STORE
from cudrv.errors import UnavailableError
from cudrv.interop.imports import asarray
from cudrv.kernels.refusal import RefusalError

_MOST_AXES, _MOST_BOX, _MOST_EXTENT, _MOST_STRIDE = 5, 256, 2**32, 2**40 - 16
_ALIGNMENT = 16
_FIRST_WITH_TMA = (9, 0)


class TensorMap(DescriptorCore):
    """A description of an array's tiles for the Tensor Memory Accelerator, for a kernel's `CUtensorMap`.

    It keeps the array alive, and a launch counts as a write of it. The instructions' coordinates start with the array's
    last axis.

    Args:
        array: A device array of one to five axes, cudrv's or another library's, whose elements have 1, 2, 4 or 8 bytes.
            Its last axis must be contiguous, and its address and other strides multiples of 16 bytes.
        box: The shape of a tile, in the array's order of axes. Each extent is at most 256, and the last makes a
            multiple of 16 bytes.
        swizzle: None, or 32, 64 or 128 for that swizzle of a tile in shared memory, which is also the most bytes that
            the box's last axis can have.
        fill: What a load gives outside the array: "zero", or for floats "nan".
        readonly: True if kernels only load through it, so that launches count as reads. A read-only array needs it.

    Raises:
        TypeError: The array is not on a GPU, or its elements have another size.
        ValueError: The array or the box breaks one of the rules above.
        UnavailableError: The device is older than compute capability 9.0.
    """

    box: tuple[int, ...]
    """The shape of a tile."""

    def __init__(
        self,
        array: Any,
        box: int | Sequence[int],
        swizzle: int | None = None,
        *,
        fill: str = "zero",
        readonly: bool = False,
    ) -> None:
        if isinstance(array, MirrorCore):
            raise TypeError("a Mirrored moves between buffers, so a tensor map cannot describe it; use a device array")
        given = asarray(array)
        self.box = tuple(map(operator.index, box if isinstance(box, Sequence) else [box]))
        dtype, strides = _tensor_type(given), _checked_strides(given)
        _check_box(given, self.box, swizzle)
        if fill != "zero" and (fill != "nan" or "float" not in dtype):
            raise ValueError(f'fill must be "zero", or for floats "nan", got {fill!r} for {given.dtype}')
        if given.readonly and not readonly:
            raise ValueError("kernels can store through a tensor map, so one of a read-only array needs readonly=True")
        if (capability := given.context.device.compute_capability) < _FIRST_WITH_TMA:
            raise UnavailableError(
                "tensor maps need compute capability 9.0, and the device has {}.{}".format(*capability)
            )
        with given.context._release_queue.relaxed_capture():
            self._bytes = descriptors.encode_tensor_map(
                given.ptr, dtype, given.shape[::-1], strides, self.box[::-1], swizzle, fill == "nan"
            )
        super().__init__(TENSOR_MAP_BYTES, given, not readonly, None)
        self._readonly = readonly

    def __bytes__(self) -> bytes:
        """Return the raw `CUtensorMap`."""
        return self._bytes

    def _bytes_for(self, reads: Sequence[str], are_its_own: bool) -> bytes:
        if self._readonly and MAP_STORE in reads:
            raise RefusalError("one with readonly=True", "a tensor map that the kernel can store through")
        return self._bytes

    def __reduce__(self) -> NoReturn:
        raise TypeError("a TensorMap cannot be pickled or copied; pickle its array, and make the map again")

    def __repr__(self) -> str:
        return f"<cudrv.TensorMap of {self.box} tiles over {self._array.shape} {self._array.dtype}>"


def _tensor_type(array: DeviceArray) -> str:
    """The type matters only to reductions and to the NaN fill, so any other is moved as unsigned integers."""
    name = "bfloat16" if array.dtype.names == ("bfloat16",) else array.dtype.name
    name = name if name in TENSOR_TYPES else f"uint{8 * array.itemsize}"
    if name not in TENSOR_TYPES:
        raise TypeError(f"a tensor map's elements have 1, 2, 4 or 8 bytes, got {array.dtype}; use a .view() of it")
    return name


def _checked_strides(array: DeviceArray) -> list[int]:
    """Return the strides but the last, innermost first."""
    if not 1 <= array.ndim <= _MOST_AXES or not array.size or max(array.shape) > _MOST_EXTENT:
        raise ValueError(f"a tensor map has 1 to {_MOST_AXES} axes of 1 to 2^32 elements, got shape {array.shape}")
    if array.ptr % _ALIGNMENT:
        raise ValueError(f"a tensor map's array must start at a multiple of {_ALIGNMENT} bytes; use its .copy()")
    if array.shape[-1] > 1 and array.strides[-1] != array.itemsize:
        raise ValueError(f"a tensor map's last axis must be contiguous, got strides {array.strides}; use its .copy()")
    # The stride of an axis with one element is never used.
    strides = [stride if extent > 1 else _ALIGNMENT for extent, stride in zip(array.shape, array.strides, strict=True)]
    if any(stride % _ALIGNMENT or not 0 < stride <= _MOST_STRIDE for stride in strides[:-1]):
        raise ValueError(
            f"a tensor map's strides must be positive multiples of {_ALIGNMENT} bytes, got {array.strides}. Allocate "
            "longer rows, and slice them."
        )
    return strides[-2::-1]


def _check_box(array: DeviceArray, box: tuple[int, ...], swizzle: int | None) -> None:
    if len(box) != array.ndim or not all(1 <= extent <= _MOST_BOX for extent in box):
        raise ValueError(f"box needs an extent from 1 to {_MOST_BOX} for each of the {array.ndim} axes, got {box}")
    if swizzle not in SWIZZLES:
        raise ValueError(f"swizzle must be one of {SWIZZLES}, got {swizzle!r}")
    row_bytes = box[-1] * array.itemsize
    if row_bytes % _ALIGNMENT:
        raise ValueError(f"the box's last axis has {row_bytes} bytes, which is not a multiple of {_ALIGNMENT}")
    if swizzle and row_bytes > swizzle:
        raise ValueError(f"the box's last axis has {row_bytes} bytes, which is more than swizzle={swizzle}")
    nbytes = math.prod(box) * array.itemsize
    if nbytes > (most := array.context.device.attribute("max_shared_memory_per_block_optin")):
        raise ValueError(f"a tile of {box} has {nbytes} bytes, and a block's shared memory at most {most}")
