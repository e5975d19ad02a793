"""Descriptions of the arrays and the transforms that the planner works with."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple

from cudrv.arrays._array import ArrayCore
from cudrv.arrays.views import Dims, packed_strides
from cudrv.copies.strided import WIDEST
from cudrv.fft.dtypes import DType, complex_of
from cudrv.streams._selection import StreamCore

Kind = Literal["c2c", "r2c", "c2r"]


class Table(NamedTuple):
    """Constants that `Context.table` keeps, as `build(*arguments)` makes them."""

    build: Callable[..., Any]
    arguments: tuple[Hashable, ...]

    def array(self, stream: StreamCore) -> ArrayCore:
        array: ArrayCore = stream.context._tables.get(self, lambda: self.build(*self.arguments))
        return array


class Operand(NamedTuple):
    """An array's layout, without its memory.

    `slot` says which array of a route it is: the input, the output, the factor or a temporary. It starts at that
    array's address, which is a multiple of `alignment`.
    """

    slot: int
    shape: Dims
    strides: Dims
    dtype: DType
    alignment: int = WIDEST
    offset: int = 0
    """The bytes that `skip` has left out at the start. Only a conversion reads such an operand."""
    table: "Table | None" = None
    """In place of a slot's array, for a factor."""

    @classmethod
    def of(cls, slot: int, array: ArrayCore) -> "Operand":
        return cls(slot, array.shape, array.strides, array.dtype, math.gcd(WIDEST, array.ptr))

    @classmethod
    def packed(cls, slot: int, shape: Dims, dtype: DType, innermost: Sequence[int] = ()) -> "Operand":
        """Describe a packed array in C order, except that the `innermost` axes vary fastest."""
        order = [*(axis for axis in range(len(shape)) if axis not in innermost), *innermost]
        steps = packed_strides(tuple(shape[axis] for axis in order), dtype.itemsize)
        return cls(slot, shape, tuple(steps[order.index(axis)] for axis in range(len(shape))), dtype)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def steps(self) -> list[tuple[int, int]]:
        """(stride, extent) of each axis along which there is more than one element."""
        return [(stride, extent) for stride, extent in zip(self.strides, self.shape, strict=True) if extent > 1]

    @property
    def element_alignment(self) -> int:
        return math.gcd(self.alignment, *(stride for stride, _ in self.steps))

    @property
    def contiguous(self) -> bool:
        return self.steps == Operand.packed(self.slot, self.shape, self.dtype).steps

    @property
    def nested(self) -> bool:
        """Whether every stride is positive, a multiple of the item size, and steps past all the axes inside it."""
        reach = self.dtype.itemsize
        for stride, extent in sorted(self.steps):
            if stride < reach or stride % self.dtype.itemsize:
                return False
            reach += stride * (extent - 1)
        return True

    def cut(self, shape: Dims) -> "Operand":
        """Truncate each axis to at most its length in `shape`."""
        return self._replace(shape=tuple(map(min, self.shape, shape)))

    def skip(self, count: int) -> "Operand":
        """Leave out the first elements along the last axis."""
        offset, shape = count * self.strides[-1], (*self.shape[:-1], self.shape[-1] - count)
        return self._replace(shape=shape, offset=self.offset + offset, alignment=math.gcd(self.alignment, offset))

    def broadcast(self, shape: Dims) -> "Operand":
        strides = (0 if extent == 1 else stride for stride, extent in zip(self.strides, self.shape, strict=True))
        return self._replace(shape=shape, strides=(*[0] * (len(shape) - len(self.shape)), *strides))


class Stage(NamedTuple):
    """A transform that one cuFFT plan can do. `shape` is the signal's, and a real transform halves `axes[-1]`."""

    kind: Kind
    inverse: bool
    axes: Dims
    shape: Dims
    real: DType

    @property
    def source(self) -> tuple[Dims, DType]:
        return (self.shape, self.real) if self.kind == "r2c" else self._spectrum

    @property
    def target(self) -> tuple[Dims, DType]:
        return (self.shape, self.real) if self.kind == "c2r" else self._spectrum

    @property
    def _spectrum(self) -> tuple[Dims, DType]:
        halved = None if self.kind == "c2c" else self.axes[-1]
        return tuple(n // 2 + 1 if axis == halved else n for axis, n in enumerate(self.shape)), complex_of(self.real)


class After(NamedTuple):
    """What follows a stage, in this order. An engine that can do it in registers saves a pass for each."""

    response: Operand | None = None
    back: Stage | None = None
    """The spectrum is multiplied by `response`, and transformed back by this."""
    result: tuple[Dims, DType] | None = None
    """The shape to cut the data to, and the dtype to convert them to."""
    factor: Operand | None = None
    conjugates: bool = False
    power: float | None = None
    """The result is the magnitudes to this power."""


def stage(kind: Kind, inverse: bool, axes: Sequence[int], shape: Sequence[int], real: DType) -> Stage:
    """Create a `Stage`, leaving out axes of length 1, along which a transform changes nothing."""
    *others, last = axes
    kept = sorted(axis for axis in (axes if kind == "c2c" else others) if shape[axis] > 1)
    return Stage(kind, inverse, (*kept, last) if kind != "c2c" or not kept else tuple(kept), tuple(shape), real)
