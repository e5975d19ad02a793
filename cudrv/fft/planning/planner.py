"""Choosing the steps of a route, with as few passes over the data as possible."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cudrv.arrays._array import ArrayCore, may_overlap
from cudrv.arrays.views import Dims, broadcast_shapes
from cudrv.devices.device import Device
from cudrv.fft.cufft import fusion, known_faults
from cudrv.fft.cufft.layouts import CufftLayout, cufft_layout, packed_key
from cudrv.fft.cufft.plans import CompiledCallback
from cudrv.fft.dtypes import DType, is_complex, part_of
from cudrv.fft.native import columns, passes, rows
from cudrv.fft.native.row_shapes import RowShape, row_shape
from cudrv.fft.operands import After, Operand, Stage
from cudrv.fft.operands import stage as make_stage
from cudrv.fft.planning._route import FACTOR, INPUT, OUTPUT, TEMPORARY, Execution, Pass, Route

# The data alternates between two temporaries. A third holds a copy of a factor that cannot be read in place.
_FACTOR_COPY = TEMPORARY + 2
_NOTHING = After()


class RouteArrays(NamedTuple):
    """The arrays of a call, and how they overlap."""

    x: Operand
    out: Operand | None = None
    factor: Operand | None = None
    out_overlaps_x: bool = False
    out_starts_at_x: bool = False
    out_overlaps_factor: bool = False

    @classmethod
    def of(cls, x: ArrayCore, out: ArrayCore | None, factor: ArrayCore | None) -> "RouteArrays":
        given = cls(Operand.of(INPUT, x), factor=None if factor is None else Operand.of(FACTOR, factor))
        if out is None:
            return given
        return given._replace(
            out=Operand.of(OUTPUT, out),
            out_overlaps_x=may_overlap(x, out),
            out_starts_at_x=x.ptr == out.ptr,
            out_overlaps_factor=factor is not None and may_overlap(factor, out),
        )


class _Run(NamedTuple):
    stage: Stage
    source: Operand
    target: Operand
    layout: CufftLayout
    load: CompiledCallback | None = None
    store: CompiledCallback | None = None
    refill: Pass | None = None

    def step(self) -> Execution:
        (key, loop, _), stage = self.layout, self.stage
        key = key._replace(load=self.load, store=self.store)
        repeats = loop.extent, loop.source, loop.target
        slots, nbytes = (self.target.slot, self.source.slot), self.source.nbytes + self.target.nbytes
        return Execution(key, *slots, stage.inverse, stage.kind == "c2r", repeats, self.refill, nbytes)


def _slot_of(factor: Operand | None) -> int | None:
    return None if factor is None or factor.table else factor.slot


class Planner:
    """A builder of one route: call `set_result`, then `multiply` and `transform` as needed, then `finish`.

    Each stage goes to the first engine that takes it: the row kernel, the column kernel, or cuFFT. A scale, a factor or
    a conjugation is folded into the next kernel that is needed anyway. If there is none it gets its own kernel, or with
    `fuse` a store callback on the preceding cuFFT execution. With `direct`, no transposes are added for speed alone.
    With no `device`, nothing is fused and cuFFT does every transform.
    """

    def __init__(
        self, given: RouteArrays, device: Device | None = None, *, fuse: bool = False, direct: bool = False
    ) -> None:
        self.given = given
        self.current = given.x
        """The data after the steps so far."""
        self._device = device
        self._fuse_on = device if fuse else None
        self._direct = direct
        self._steps: list[Pass | _Run] = []
        self._sizes: dict[int, int] = {}
        self._scale = 1.0
        self._factor: Operand | None = None
        self._conjugates = False
        self.factor = given.factor
        # Copy the factor now, before anything is written to `out`.
        if self.factor and (given.out_overlaps_factor or not passes.is_addressable(self.factor)):
            self.factor = self._copy(self.factor, _FACTOR_COPY)

    def set_result(self, shape: Dims, dtype: DType, real: DType, scale: float = 1) -> None:
        """Set the result's shape and dtype, the working precision, and the scale to apply."""
        out = self.given.out
        if out is not None and out.dtype != dtype:
            raise TypeError(f"out must have the result's dtype, {dtype}, got {out.dtype}")
        if out is not None and out.shape != shape:
            raise ValueError(f"out must have the result's shape, {shape}, got {out.shape}")
        if (
            out is not None
            and out.nbytes
            and any(n > 1 and not step for n, step in zip(shape, out.strides, strict=True))
        ):
            raise ValueError(f"out has the strides {out.strides}, so several of its elements are the same memory")
        self._target, self._real, self._scale = out or Operand.packed(OUTPUT, shape, dtype), real, scale
        if self._target.nbytes >= 1 << 62:
            raise ValueError(f"shape {shape} is too large for any array")

    def pack(self) -> None:
        """Copy the data into a C-contiguous temporary."""
        self.current = self._copy(self.current, self._free_slot(self.current))

    def multiply(self, factor: Operand) -> None:
        """Multiply the data by `factor` before the next transform. The two are broadcast."""
        if not self._target.nbytes:
            return
        shape = broadcast_shapes(self.current.shape, factor.shape)
        self.current, self._factor = self.current.broadcast(shape), factor.broadcast(shape)

    def conjugate(self) -> None:
        """Conjugate the data, after any product, before the next transform."""
        self._conjugates = True

    def split_complex(self) -> None:
        """From here on, see the data and the result as real, with a further last axis for the two parts."""
        self.current, self._target = (
            each._replace(
                shape=(*each.shape, 2), strides=(*each.strides, each.dtype.itemsize // 2), dtype=part_of(each.dtype)
            )
            for each in (self.current, self._target)
        )

    def uses_column_kernel(self, shape: Dims, real: DType, axis: int) -> bool:
        """Return True if cudrv's own kernel should transform this axis of C-ordered complex data."""
        if self._device is None or not columns.is_preferred(self._device, shape, real, axis):
            return False
        # cuFFT writes any other layout of the result directly, where the kernel would need a copy.
        out = self.given.out
        return out is None or not is_complex(out.dtype) or out.shape != shape or columns.can_access(out)

    def transform(
        self,
        stage: Stage,
        after: After = _NOTHING,
        load: CompiledCallback | None = None,
        store: CompiledCallback | None = None,
    ) -> None:
        """Cut or pad the data to the stage's input, transform it, and do what comes `after`."""
        if not self._target.nbytes:
            return
        if known_faults.HALF_REAL_OF_LENGTH_ONE.affects(packed_key(stage)):
            # A real axis of length 1 is its own spectrum, so this is a complex transform of the other axes. The
            # conversion before it adds the imaginary parts, or the one after it drops them.
            stage = make_stage("c2c", stage.inverse, stage.axes, stage.shape, stage.real)
        self.current = self.current.cut(stage.source[0])
        if not passes.is_addressable(self.current):
            self.pack()
        if self._by_rows(stage, after):
            return
        if not self._by_columns(stage):
            self._by_cufft(stage, load, store)
        self._follow(after)

    def filter_in_blocks(self, stage: Stage, after: After, blocks: rows.Blocks) -> None:
        """Filter the last axis by overlap-save, with a length that `rows.block_length` has chosen."""
        assert self._device
        shape, target = row_shape(self._device, stage.shape[-1], stage.kind != "c2c"), self._target
        assert shape
        if not rows.can_access(self.current, -1):
            self.pack()
        # A block reads samples that its neighbour writes the results for.
        if not rows.can_access(target, -1) or (self.current.slot == INPUT and self.given.out_overlaps_x):
            target = Operand.packed(self._free_slot(self.current), target.shape, target.dtype)
        self._add_rows(stage, after, target, shape, blocks)

    def write_result(self, action: Callable[..., None]) -> None:
        """Add a kernel of the caller's that fills a new result from the data, which it gets packed, and the factor."""
        if self._target.nbytes:
            if not self.current.contiguous:
                self.pack()
            self._steps.append(Pass(action, OUTPUT, self.current.slot, self.factor and self.factor.slot))
            self._advance(self._target)

    def _fits(self, stage: Stage) -> bool:
        return (self.current.shape, self.current.dtype) == stage.source and not self._conjugates

    def _by_rows(self, stage: Stage, after: After) -> bool:
        shape, dtype = after.result or (after.back or stage).target
        nbytes = max(self.current.nbytes, math.prod(shape) * dtype.itemsize)
        row = self._device and rows.shape_for(self._device, stage, nbytes)
        axis = stage.axes[0] - len(stage.shape)
        if (
            not row
            or not rows.can_access(self.current, axis)
            or (self._factor and not rows.is_shared(self._factor, axis))
        ):
            return False
        has_more = self._scale != 1 or self._factor or after not in (_NOTHING, After(result=stage.target))
        # cuFFT needs one pass too for a plain transform, unless it is a real inverse or takes a chirp.
        is_plain = not has_more and self._fits(stage) and stage.kind != "c2r" and row.size == row.length
        if is_plain and next(self._runs(stage, self.current), None):
            return False
        places = self._places_for(shape, dtype, may_be_in_place=stage.kind == "c2c")
        if not (target := next((place for place in places if rows.can_access(place, axis)), None)):
            return False
        self._add_rows(stage, after, target, row)
        return True

    def _add_rows(
        self, stage: Stage, after: After, target: Operand, shape: RowShape, blocks: rows.Blocks | None = None
    ) -> None:
        def in_full(operand: Operand) -> Operand:
            """Broadcast over the rows, but not along them."""
            axis = stage.axes[0] - len(stage.shape)
            extents = list(target.shape)
            extents[axis] = operand.shape[axis]
            return operand.broadcast(tuple(extents))

        before, response, factor = (each and in_full(each) for each in (self._factor, after.response, after.factor))
        after, source = after._replace(response=response, factor=factor), in_full(self.current)
        work = rows.RowWork(stage, target, source, before, self._conjugates, after, self._scale, blocks)
        self._steps.append(Pass(rows.launcher(work, shape), target.slot, source.slot, _slot_of(before or response)))
        self._scale, self._factor, self._conjugates = 1, None, False
        self._advance(target)

    def _follow(self, after: After) -> None:
        """Do by passes what the row kernel would have done in registers."""
        if after.response and after.back:
            self.multiply(after.response)
            self.transform(after.back, after._replace(response=None, back=None))
            return
        self._conjugates = after.conjugates
        if after.result is None or (after.result == (self.current.shape, self.current.dtype) and not after.factor):
            return
        self.current = self.current.cut(after.result[0])
        target = self._places_for(*after.result, may_be_in_place=False)[0]
        if after.power is not None:
            self._steps.append(
                Pass(passes.magnitudes(target, self.current, after.power), target.slot, self.current.slot)
            )
            self._advance(target)
            return
        if after.factor:
            self.multiply(after.factor)
        self._convert(target)

    def _places_for(self, shape: Dims, dtype: DType, *, may_be_in_place: bool) -> list[Operand]:
        """List where a kernel could write data that it makes from the current data, the best first."""
        places = [self._target, *[self.current] * (may_be_in_place and self.current.slot != INPUT)]
        places = [place for place in places if (place.shape, place.dtype) == (shape, dtype)]
        places = [place for place in places if passes.is_addressable(place) and not self._clashes(self.current, place)]
        return [*places, Operand.packed(self._free_slot(self.current), shape, dtype)]

    def _by_columns(self, stage: Stage) -> bool:
        if (
            stage.kind != "c2c"
            or len(stage.axes) != 1
            or not self.uses_column_kernel(stage.shape, stage.real, *stage.axes)
        ):
            return False
        if not self._fits(stage) or self._factor:
            self._convert(next(filter(columns.can_access, self._places(stage))))
        if columns.can_access(self.current):
            self._transform_columns(stage)
            return True
        return False

    def _by_cufft(self, stage: Stage, load: CompiledCallback | None, store: CompiledCallback | None) -> None:
        # cuFFT destroys the input of a complex-to-real transform.
        readable = self._fits(stage) and (stage.kind != "c2r" or self.current.slot >= TEMPORARY)
        run = next(self._runs(stage, self.current), None) if readable else None
        if run is None or (self._factor and not self._fuse()):
            run = next(run for place in self._places(stage) for run in self._runs(stage, place))
            self._convert(run.source)
        # Make the spectrum Hermitian, unless a load callback gives the input its own meaning.
        if stage.kind == "c2r" and load is None:
            self._steps.append(Pass(passes.symmetrizer(run.source, stage), run.source.slot, run.source.slot))
        self._steps.append(run._replace(load=load, store=store))
        self._advance(run.target)

    def finish(self, shape: Dims | None = None, dtype: DType | None = None) -> Route:
        """Write the data to the result, and return the route. `shape` and `dtype` override those of a new result."""
        target = self._target
        if self.given.out_starts_at_x and self.current == target._replace(slot=INPUT):
            # The driver does not copy an array onto itself.
            self.current = target
        if not target.nbytes:
            self._steps, self._sizes = [], {}
        elif self.current != target or self._conjugates or (self._scale != 1 and not self._fuse()):
            self.current = self.current.cut(target.shape)
            if self._clashes(self.current, target) or not passes.is_addressable(target):
                self._convert(Operand.packed(self._free_slot(self.current), target.shape, target.dtype))
            self._convert(target)
        steps = (step.step() if isinstance(step, _Run) else step for step in self._steps)
        sizes = [self._sizes.get(slot, 0) for slot in range(TEMPORARY, max(self._sizes, default=0) + 1)]
        return Route(steps, sizes, target.shape if shape is None else shape, target.dtype if dtype is None else dtype)

    def _places(self, stage: Stage) -> Iterator[Operand]:
        """Yield layouts into which the stage's input could be copied, the best first. cuFFT can read the last."""
        shape, dtype = stage.source
        for place in (self._target, self.current):
            writable = place.slot >= TEMPORARY or (place.slot == OUTPUT and stage.kind == "c2c")
            if writable and (place.shape, place.dtype) == stage.source and not self._clashes(self.current, place):
                yield place
        yield Operand.packed(self._free_slot(self.current), shape, dtype)
        yield Operand.packed(self._free_slot(self.current), shape, dtype, stage.axes)

    def _targets(self, stage: Stage, source: Operand) -> list[Operand]:
        """List the layouts that could take the stage's output from `source`, the best first."""
        shape, dtype = stage.target
        targets = [self._target] if (self._target.shape, self._target.dtype) == stage.target else []
        if stage.kind == "c2c" and source.slot != INPUT:
            targets.append(source)
        targets += [Operand.packed(self._free_slot(source), shape, dtype, axes) for axes in ((), stage.axes)]
        return [target for target in targets if not self._clashes(source, target)]

    def _runs(self, stage: Stage, source: Operand) -> Iterator[_Run]:
        """Yield the cuFFT executions that could read `source`, the best first."""
        for target in self._targets(stage, source):
            layout = cufft_layout(stage, source, target)
            if layout and (layout.beats_transposing or self._direct):
                yield _Run(stage, source, target, layout)

    def _transform_columns(self, stage: Stage) -> None:
        source = self.current
        target = next(filter(columns.can_access, self._targets(stage, source)))
        if columns.fits_one_pass(stage, target):
            action = columns.column_pass(stage, target, source, self._scale)
        else:
            between = source if source.slot >= TEMPORARY else Operand.packed(TEMPORARY, *stage.source)
            self._steps.append(Pass(columns.first_pass(stage, between, source), between.slot, source.slot))
            self._advance(between)
            source = between
            target = next(
                place
                for place in self._targets(stage, source)
                if place.slot != source.slot and columns.can_access(place)
            )
            action = columns.second_pass(stage, target, source, self._scale)
        self._steps.append(Pass(action, target.slot, source.slot))
        self._scale = 1
        self._advance(target)

    def _clashes(self, source: Operand, target: Operand) -> bool:
        """Return True if `target` overlaps `source` other than element for element."""
        alike = (source.shape, source.dtype, source.steps) == (target.shape, target.dtype, target.steps)
        alike = alike and not source.offset
        if (source.slot, target.slot) == (INPUT, OUTPUT):
            return self.given.out_overlaps_x and not (alike and self.given.out_starts_at_x)
        return source.slot == target.slot and not alike

    def _free_slot(self, busy: Operand) -> int:
        return TEMPORARY + (busy.slot == TEMPORARY)

    def _copy(self, source: Operand, slot: int) -> Operand:
        target = Operand.packed(slot, source.shape, source.dtype)
        if target.nbytes:
            self._steps.append(Pass(passes.conversion(target, source, np.dtype(np.float64)), slot, source.slot))
        self._reserve(target)
        return target

    def _convert(self, target: Operand) -> None:
        source, factor = self.current, self._factor
        action = passes.conversion(target, source, self._real, self._scale, factor, self._conjugates)
        self._steps.append(Pass(action, target.slot, source.slot, _slot_of(factor)))
        self._scale, self._factor, self._conjugates = 1, None, False
        self._advance(target)

    def _advance(self, target: Operand) -> None:
        self._reserve(target)
        self.current = target

    def _reserve(self, operand: Operand) -> None:
        if operand.slot >= TEMPORARY:
            self._sizes[operand.slot] = max(operand.nbytes, self._sizes.get(operand.slot, 0))

    def _fuse(self) -> bool:
        """Move the pending scale and factor into a store callback of the last execution. Return True if that works."""
        last, factor = self._steps[-1] if self._steps else None, self._factor
        if self._fuse_on is None or not isinstance(last, _Run) or not is_complex(last.target.dtype):
            return False
        if not known_faults.may_fuse(last.layout.key):
            return False
        if factor is None:
            self._steps[-1] = last._replace(store=fusion.scaling(self._fuse_on, self._real, self._scale))
        else:
            # The callback finds a value's bin from its offset, in a table of one row.
            one_row = not any(factor.strides[:-1]) and last.target.shape == factor.shape
            if not (one_row and last.target.contiguous and last.layout.loop.extent == 1):
                return False
            row = factor._replace(shape=factor.shape[-1:], strides=factor.strides[-1:])
            table = Operand.packed(TEMPORARY, row.shape, last.target.dtype)
            refill = Pass(passes.conversion(table, row, self._real, self._scale), table.slot, row.slot)
            compiled = fusion.product(self._fuse_on, self._real, row.shape[0])
            self._steps[-1] = last._replace(store=compiled, refill=refill)
        self._scale, self._factor = 1, None
        return True
