"""Turning the cosine and sine transforms into FFTs.

Each is `y[k] = sum(weight[n] * x[n] * cos(pi * (n + a) * (k + b) / m))`, or the same with a sine. That is an FFT of
`2 * m` points between two products with tables, of whose result the real part is kept.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cudrv.fft.dtypes import DType, complex_of, is_complex, working_precision
from cudrv.fft.operands import After, Kind, Operand, Table, stage
from cudrv.fft.planning._route import FACTOR, Route
from cudrv.fft.planning.planner import Planner
from cudrv.fft.planning.stages import scale_of, scipy_axes

_INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}


class _Form(NamedTuple):
    a: float
    b: float
    more: int = 0
    """`m` less the number of points."""
    light_inputs: tuple[int, ...] = ()
    """The points whose weight is 1. The others have 2."""
    heavy_outputs: tuple[int, ...] = ()
    """The results that an orthogonal transform divides by the root of 2."""


_FORMS = {
    ("cos", 1): _Form(0, 0, -1, (0, -1), (0, -1)),
    ("cos", 2): _Form(0.5, 0, heavy_outputs=(0,)),
    ("cos", 3): _Form(0, 0.5, light_inputs=(0,)),
    ("cos", 4): _Form(0.5, 0.5),
    ("sin", 1): _Form(1, 1, 1),
    ("sin", 2): _Form(0.5, 1, heavy_outputs=(-1,)),
    ("sin", 3): _Form(1, 0.5, light_inputs=(-1,)),
    ("sin", 4): _Form(0.5, 0.5),
}


def build_cosines(
    planner: Planner,
    function: str,
    inverse: bool,
    number: int,
    s: tuple[int, ...] | None,
    axes: tuple[int, ...] | None,
    norm: object,
    orthogonalize: bool | None,
) -> Route:
    if number not in _INVERSE_TYPES:
        raise ValueError(f"type must be 1, 2, 3 or 4, got {number}")
    x, real = planner.current, working_precision(planner.current.dtype)
    lengths, form = scipy_axes(x.shape, s, axes), _FORMS[function, _INVERSE_TYPES[number] if inverse else number]
    if any(length + form.more < 1 for length in lengths.values()):
        raise ValueError("a cosine transform of type 1 needs at least two points")
    scale = scale_of(norm, math.prod(2 * (length + form.more) for length in lengths.values()), inverse)
    shape = tuple(lengths.get(axis, extent) for axis, extent in enumerate(x.shape))
    dtype = complex_of(real) if is_complex(x.dtype) else real
    planner.set_result(shape, dtype, real, scale)
    if is_complex(x.dtype):
        planner.split_complex()
    is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
    # An input with no elements is all padding, whose transform is zero too.
    for axis, length in lengths.items() if x.nbytes else ():
        _transform_axis(planner, _Sum(function, form, length, is_orthogonal), axis, real)
    return planner.finish(shape, dtype)


class _Sum(NamedTuple):
    function: str
    form: _Form
    length: int
    is_orthogonal: bool

    @property
    def m(self) -> int:
        return self.length + self.form.more

    @property
    def kind(self) -> Kind:
        """Where a cosine has no shift on one side, a real FFT serves."""
        return "c2c" if self.form.a and self.form.b else "c2r" if self.form.b else "r2c"


def _transform_axis(planner: Planner, total: _Sum, axis: int, real: DType) -> None:
    def along(length: int) -> tuple[int, ...]:
        return (*planner.current.shape[:axis], length, *planner.current.shape[axis + 1 :])

    def table(build: Any, length: int, dtype: DType) -> Operand:
        shape = (length, *[1] * (len(planner.current.shape) - axis - 1))
        return Operand.packed(FACTOR, shape, dtype)._replace(table=Table(build, (total, dtype)))

    kind, result = total.kind, along(total.length)
    planner.current = planner.current.cut(result)
    if total.form.b or total.form.light_inputs:
        planner.multiply(table(_before, planner.current.shape[axis], real if kind == "r2c" else complex_of(real)))
    factor = None if kind == "c2r" else table(_after, total.length, complex_of(real))
    planned = stage(kind, kind == "c2r", [axis], along(2 * total.m), real)
    planner.transform(planned, After(result=(result, real), factor=factor))


def _before(total: _Sum, dtype: DType) -> NDArray[Any]:
    """The weights are halved, since a real inverse FFT doubles them, and `_after` does so for the others."""
    weights = np.ones(total.length)
    if total.kind == "c2r":
        weights[0] = math.sqrt(2) if total.is_orthogonal else 1
    else:
        weights[list(total.form.light_inputs)] = math.sqrt(0.5) if total.is_orthogonal else 0.5
    turns = np.arange(total.length) * total.form.b / (2 * total.m)
    phases = np.exp(2j * np.pi * (turns if total.kind == "c2r" else -turns))
    table: NDArray[Any] = (weights * phases if is_complex(dtype) else weights).astype(dtype)
    return table


def _after(total: _Sum, dtype: DType) -> NDArray[Any]:
    weights = np.full(total.length, 2j if total.function == "sin" else 2 + 0j)
    weights[list(total.form.heavy_outputs)] /= math.sqrt(2) if total.is_orthogonal else 1
    turns = total.form.a * (np.arange(total.length) + total.form.b) / (2 * total.m)
    table: NDArray[Any] = (weights * np.exp(-2j * np.pi * turns)).astype(dtype)
    return table
