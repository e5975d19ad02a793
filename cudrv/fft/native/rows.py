"""Transforms of whole rows by cudrv's own kernel, which does in registers what would be passes round cuFFT's."""

import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cudrv.arrays._array import ArrayCore
from cudrv.copies.elementwise import Axis, layout, simplified
from cudrv.devices.device import Device
from cudrv.fft.dtypes import DType, c_type
from cudrv.fft.native.passes import is_addressable, magnitude_form
from cudrv.fft.native.row_shapes import RowShape, row_shape
from cudrv.fft.operands import After, Operand, Stage, Table
from cudrv.kernels.module import bundled_module
from cudrv.streams._selection import StreamCore

# Below this a pass costs the GPU about what a launch costs the host, and is not worth a compilation.
_LEAST_BYTES = 4 << 20
_PAIR = 8
# Overlap-save wastes as much of each block as there are taps, and a longer block costs more for each point.
_BLOCKS_PER_TAP, _SHORTEST_BLOCK, _BEST_POINTS, _LONGEST_BLOCK = 8, 1024, 4096, 16384


class Blocks(NamedTuple):
    """Overlap-save: a row is filtered in blocks that overlap by `skipped`, the first from the index `first` on."""

    first: int
    skipped: int


class RowWork(NamedTuple):
    """What one launch does. All the operands have the target's rank."""

    stage: Stage
    target: Operand
    source: Operand
    before: Operand | None
    conjugates: bool
    after: After
    scale: float
    blocks: Blocks | None = None

    @property
    def axis(self) -> int:
        return len(self.target.shape) - len(self.stage.shape) + self.stage.axes[0]


def shape_for(device: Device, stage: Stage, nbytes: int) -> RowShape | None:
    """Return how the kernel would do a stage that moves `nbytes`, or None if it should not."""
    if len(stage.axes) != 1 or stage.real != np.float32 or nbytes < _LEAST_BYTES:
        return None
    return row_shape(device, stage.shape[stage.axes[0]], stage.kind != "c2c")


def can_access(operand: Operand, axis: int) -> bool:
    """Return True if a row's elements are close enough for neighbouring threads to share sectors."""
    return abs(operand.strides[axis]) <= 2 * operand.dtype.itemsize and is_addressable(operand) and not operand.offset


def is_shared(factor: Operand, axis: int) -> bool:
    """Return True if all rows have the same factor."""
    others = (each for each in range(len(factor.shape)) if each != axis % len(factor.shape))
    return all(factor.shape[other] == 1 or not factor.strides[other] for other in others)


def block_length(device: Device, real: DType, is_real: bool, taps: int, count: int, nbytes: int) -> int | None:
    """Return the length of the blocks for `count` results of a convolution, or None if the kernel should not do it."""
    best = max(_SHORTEST_BLOCK, min(_BLOCKS_PER_TAP * taps, _BEST_POINTS << is_real), 2 * taps - 2)
    length = max(32, 1 << (min(best, count + taps - 1) - 1).bit_length())
    fits = real == np.float32 and nbytes >= _LEAST_BYTES and length <= _LONGEST_BLOCK
    return length if fits and row_shape(device, length, is_real) else None


def launcher(work: RowWork, shape: RowShape) -> Callable[..., None]:
    """Return `launch(target, source, stream)`, which also takes the array of a factor that is no table."""
    axis, target, source, blocks = work.axis, work.target, work.source, work.blocks
    factors = work.before, work.after.response, work.after.factor
    response_strides = work.after.response.strides if work.after.response else [0] * len(target.shape)
    axes = list(map(Axis, target.shape, target.strides, source.strides, response_strides))
    places = simplified(axes[:axis] + axes[axis + 1 :])
    if blocks:
        places.insert(0, Axis(math.ceil(target.shape[axis] / (work.stage.shape[-1] - blocks.skipped)), 0))
    capacity, packed_places = layout(places)
    kernel = bundled_module("fft_rows.cu", CAPACITY=capacity, **_macros(work, shape)).kernel("transform_rows")
    sizes = source.shape[axis], target.shape[axis], *(blocks or Blocks(0, 0))
    packed_rows = struct.pack("<3qi2f4x", *sizes, work.scale, work.after.power or 0)
    grid = -(-math.prod(each.extent for each in places) // shape.rows)
    tables = [factor and factor.table for factor in factors]
    tables.append(Table(_chirp, (shape.length, shape.size)) if shape.size != shape.length else None)

    def launch(target: ArrayCore, source: ArrayCore, stream: StreamCore, factor: ArrayCore | None = None) -> None:
        # The kernel reads only the factors that it was compiled for.
        others = [table.array(stream) if table else factor for table in tables[:-1]]
        chirp = tables[-1] and tables[-1].array(stream)
        arguments = target, source, *others, chirp, packed_places, packed_rows
        kernel(*arguments, grid=grid, block=shape.block, shared=shape.shared_bytes, stream=stream)

    return launch


def _macros(work: RowWork, shape: RowShape) -> dict[str, object]:
    stage, after, axis = work.stage, work.after, work.axis
    length = stage.shape[stage.axes[0]]
    # The kernel has the whole spectrum of a real row of odd length.
    results = length // 2 + 1 if stage.kind == "r2c" and not after.back and length % 2 == 0 else length
    macros: dict[str, object] = {
        "LENGTH": length,
        "SIZE": shape.size,
        "POINTS": shape.points,
        "ROWS": shape.rows,
        "RESIDENT_BLOCKS": shape.resident_blocks,
        "IS_REAL": stage.kind != "c2c",
        "INVERSE": stage.inverse,
        # Whether the spectrum is multiplied by RESPONSE and transformed back.
        "FILTERS": after.back is not None,
        "BLOCKS": work.blocks is not None,
        # Whether the source's rows are short, and whether the target's are.
        "PADS": work.blocks is not None or work.source.shape[axis] < stage.source[0][stage.axes[0]],
        "CUTS": work.blocks is not None or work.target.shape[axis] < results,
        "CONJUGATES_SOURCE": work.conjugates,
        "CONJUGATES_TARGET": after.conjugates,
        "MAGNITUDES": 0 if after.power is None else magnitude_form(after.power),
    }
    operands = {"SOURCE": work.source, "TARGET": work.target, "BEFORE": work.before, "RESPONSE": after.response}
    for name, operand in (operands | {"AFTER": after.factor}).items():
        macros[name] = c_type(operand.dtype, operand.element_alignment) if operand else "NoFactor"
        macros[f"{name}_STEP"] = operand.strides[axis] if operand else 0
        macros[f"{name}_PAIRED"] = operand is not None and not work.blocks and _has_pairs(operand, axis)
    return macros


def _has_pairs(operand: Operand, axis: int) -> bool:
    """Return True if a row of floats can be moved two at a time."""
    others = (stride for other, stride in enumerate(operand.strides) if other != axis and operand.shape[other] > 1)
    is_packed = operand.dtype == np.float32 and operand.strides[axis] == operand.dtype.itemsize
    return is_packed and operand.shape[axis] % 2 == 0 and math.gcd(_PAIR, operand.alignment, *others) == _PAIR


def _chirp(count: int, size: int) -> NDArray[Any]:
    """Return the chirp of Bluestein's algorithm, and then the spectrum of its conjugate over `size`."""
    chirp = np.exp(-1j * np.pi * (np.arange(count) ** 2 % (2 * count)) / count)
    wrapped = np.concatenate([chirp, np.zeros(size - 2 * count + 1), chirp[:0:-1]])
    return np.concatenate([chirp, np.fft.fft(wrapped.conj()) / size]).astype(np.complex64)
