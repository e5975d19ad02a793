"""The kernels that run before and after cuFFT's own."""

import math
from collections.abc import Callable

from cudrv.arrays._array import ArrayCore, element_view_at
from cudrv.copies.elementwise import Axis, StridedLaunch, layout, simplified
from cudrv.copies.strided import WIDEST, mover
from cudrv.fft.dtypes import DType, c_type, part_of, working_precision
from cudrv.fft.operands import Operand, Stage
from cudrv.kernels.module import bundled_module
from cudrv.streams._selection import StreamCore

_FILE = "fft_passes.cu"


def is_addressable(operand: Operand) -> bool:
    """Return True if the operand is aligned enough for a kernel to load and store its real and imaginary parts."""
    return operand.element_alignment >= part_of(operand.dtype).itemsize


def conversion(
    target: Operand,
    source: Operand,
    real: DType,
    scale: float = 1,
    factor: Operand | None = None,
    conjugates: bool = False,
) -> Callable[..., None]:
    """Return a launcher that fills `target` from `source`: converted, multiplied, scaled, and zero-padded if short."""
    launch, table = _conversion(target, source, real, scale, factor, conjugates), factor and factor.table
    if not table and not source.offset:
        return launch

    def launch_with_rest(to: ArrayCore, of: ArrayCore, stream: StreamCore, *factors: ArrayCore) -> None:
        launch(to, element_view_at(of, source.offset), stream, *([table.array(stream)] if table else factors))

    return launch_with_rest


def _conversion(
    target: Operand, source: Operand, real: DType, scale: float, factor: Operand | None, conjugates: bool
) -> Callable[..., None]:
    alike = (target.shape, target.dtype) == (source.shape, source.dtype) and factor is None and not conjugates
    alignment = min(target.alignment, source.alignment)
    if alike and scale == 1:
        return mover(target.shape, target.strides, source.strides, target.dtype.itemsize, alignment)
    padding = (wanted - given for wanted, given in zip(target.shape, source.shape, strict=True))
    factors = factor.strides if factor else [0] * len(target.shape)
    axes = simplified(map(Axis, target.shape, target.strides, source.strides, factors, padding))
    real = working_precision(real)
    state, real_type = real.type(scale).tobytes(), c_type(real, WIDEST)

    row, *rows = axes
    width = row.extent * target.dtype.itemsize
    if alike and part_of(target.dtype) == real and row.target == row.source == target.dtype.itemsize:
        strides = (stride for axis in rows for stride in (axis.target, axis.source))
        if math.gcd(alignment, width, *strides) == WIDEST:
            return StridedLaunch(_FILE, f"Scale<{real_type}>", state, [Axis(width // WIDEST, WIDEST, WIDEST), *rows])
    types = (c_type(item.dtype, item.element_alignment) if item else "NoFactor" for item in (target, source, factor))
    state += real.type(-scale if conjugates else scale).tobytes()
    return StridedLaunch(_FILE, f"Convert<{real_type}, {', '.join(types)}>", state, axes)


def magnitude_form(power: float) -> str:
    return {2.0: "SQUARED", 1.0: "PLAIN"}.get(power, "ANY_POWER")


def magnitudes(target: Operand, source: Operand, power: float) -> Callable[..., None]:
    """Return a launcher that fills `target` with `abs(source) ** power`."""
    types = c_type(target.dtype, WIDEST), c_type(source.dtype, source.element_alignment), magnitude_form(power)
    axes = map(Axis, target.shape, target.strides, source.strides)
    return StridedLaunch(_FILE, f"Magnitude<{', '.join(types)}>", target.dtype.type(power).tobytes(), axes)


def symmetrizer(spectra: Operand, stage: Stage) -> Callable[..., None]:
    """Return a launcher that makes the half spectra of a complex-to-real `stage` Hermitian, in place."""
    *others, halved = stage.axes
    length = stage.shape[halved]
    batches = (axis for axis in range(len(stage.shape)) if axis not in stage.axes)
    axes = [
        *(Axis(spectra.shape[axis], spectra.strides[axis], source=1) for axis in reversed(others)),
        Axis(2 - length % 2, length // 2 * spectra.strides[halved]),
        *simplified(Axis(spectra.shape[axis], spectra.strides[axis]) for axis in batches),
    ]
    capacity, places = layout(axes)
    count = math.prod(axis.extent for axis in axes)
    types = c_type(working_precision(stage.real), WIDEST), c_type(spectra.dtype, spectra.element_alignment)
    instance = f"make_hermitian<{', '.join(types)}, {capacity}>"
    kernel = bundled_module(_FILE, instance).kernel(instance)

    def symmetrize(target: ArrayCore, source: ArrayCore, stream: StreamCore) -> None:
        kernel(target, places, threads=count, block=128, stream=stream)

    return symmetrize
