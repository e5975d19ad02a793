"""Turning the arguments of NumPy's transforms into stages for the planner."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from numpy.lib.array_utils import normalize_axis_index

from cudrv.arrays.views import Dims
from cudrv.fft.dtypes import is_complex, working_precision
from cudrv.fft.operands import After, Kind, stage
from cudrv.fft.planning._route import Route
from cudrv.fft.planning.planner import Planner

MAX_RANK = 3
# Below this row length, cuFFT is faster on whole matrices than on their rows alone.
_LEAST_ROW = 128


class _Along(NamedTuple):
    axis: int
    length: int


def check_length(length: int) -> int:
    if length < 1:
        raise ValueError(f"an FFT needs at least one point, got {length}")
    return length


def build_1d(planner: Planner, kind: Kind, inverse: bool, n: int | None, axis: int, norm: object) -> Route:
    return build_nd(planner, kind, inverse, (None if n is None else check_length(n),), (axis,), norm)


def build_nd(
    planner: Planner,
    kind: Kind,
    inverse: bool,
    s: Sequence[int | None] | None,
    axes: Dims | None,
    norm: object,
    hermitian: bool = False,
) -> Route:
    """With `hermitian`, the complex side of a real transform is conjugated, which turns the direction round."""
    x = planner.current
    along, real = _along(x.shape, kind, s, axes), working_precision(x.dtype)
    scale = scale_of(norm, math.prod(item.length for item in along), inverse != hermitian)
    if kind == "r2c" and is_complex(x.dtype):
        raise TypeError(f"{'ihfft' if hermitian else 'rfft'} takes real values, got {x.dtype}")
    if not along and kind != "c2c":
        raise IndexError("a real transform needs at least one axis")

    groups = list(_groups(kind, along, 1 if _all_use_column_kernel(planner, kind, along, scale) else MAX_RANK))
    shape, dtype, stages = x.shape, x.dtype, []
    for group_kind, group in reversed(groups) if kind == "c2r" else groups:
        signal = tuple(dict(group).get(axis, extent) for axis, extent in enumerate(shape))
        stages.append(stage(group_kind, inverse, [item.axis for item in reversed(group)], signal, real))
        shape, dtype = stages[-1].target
    planner.set_result(shape, dtype, real, scale)
    if hermitian and kind == "c2r":
        planner.conjugate()
    for each in stages:
        planner.transform(each, After(conjugates=hermitian and kind == "r2c" and each is stages[-1]))
    return planner.finish()


def build_hermitian(planner: Planner, kind: Kind, s: Dims | None, axes: Dims | None, norm: object) -> Route:
    lengths = scipy_axes(planner.current.shape, s, axes)
    if not lengths:
        raise ValueError("a real transform needs at least one axis")
    given = None if s is None else list(lengths.values())
    return build_nd(planner, kind, kind == "c2r", given, tuple(lengths), norm, hermitian=True)


def scipy_axes(shape: Dims, s: Dims | None, axes: Dims | None) -> dict[int, int]:
    """Return the length for each axis that SciPy's `s` and `axes` name. Unlike NumPy, it lets no axis repeat."""
    along = _along(shape, "c2c", s, axes)
    if len(dict(along)) < len(along):
        raise ValueError(f"all axes must be unique, got {axes}")
    return dict(along)


def _along(shape: Dims, kind: Kind, s: Sequence[int | None] | None, axes: Dims | None) -> list[_Along]:
    if axes is None:
        axes = tuple(range(-len(shape if s is None else s), 0))
    if s is not None and len(s) != len(axes):
        raise ValueError(f"s and axes must have the same length, got {len(s)} and {len(axes)}")
    along = []
    for index, given in enumerate(axes):
        axis, length = normalize_axis_index(given, len(shape)), None if s is None else s[index]
        if length is None and kind == "c2r" and index == len(axes) - 1:
            length = 2 * (shape[axis] - 1)
        elif length is None or length == -1:
            length = shape[axis]
        along.append(_Along(axis, check_length(length)))
    return along


def scale_of(norm: object, points: int, inverse: bool) -> float:
    if norm is not None and not (isinstance(norm, str) and norm in ("backward", "ortho", "forward")):
        raise ValueError(f'norm must be "backward", "ortho" or "forward", got {norm!r}')
    if norm == "ortho":
        return 1 / math.sqrt(points)
    return 1 / points if inverse != (norm == "forward") else 1.0


def _all_use_column_kernel(planner: Planner, kind: Kind, along: Sequence[_Along], scale: float) -> bool:
    """Return True if cudrv's own kernel takes every axis but the array's last, so that no axes should share a plan."""
    x, lengths = planner.current, dict(along)
    last, real = len(x.shape) - 1, working_precision(x.dtype)
    if not x.contiguous or len(lengths) < len(along) or (kind != "c2c" and along[-1].axis != last):
        return False
    if kind == "c2c" and scale == 1 and lengths.get(last, _LEAST_ROW) < _LEAST_ROW:
        return False
    shape = [lengths.get(axis, extent) for axis, extent in enumerate(x.shape)]
    if kind != "c2c":
        shape[last] = x.shape[last] if kind == "c2r" else shape[last] // 2 + 1
    return all(
        length == x.shape[axis] and planner.uses_column_kernel(tuple(shape), real, axis)
        for axis, length in along
        if axis != last
    )


def _groups(kind: Kind, along: Sequence[_Along], max_rank: int) -> Iterator[tuple[Kind, list[_Along]]]:
    """Yield the groups of axes that share a plan, the last axis first, as in NumPy's forward transforms."""
    pending = list(reversed(along))
    # The order matters only where an axis repeats. Otherwise group the axes that are adjacent in memory.
    if len(dict(along)) == len(along):
        fixed = kind != "c2c"
        pending[fixed:] = sorted(pending[fixed:], reverse=True)
    while pending:
        group = [pending.pop(0)]
        # A real axis of length 1 gets its own plan, since cuFFT documents no such plan of higher rank.
        rank = 1 if kind != "c2c" and group[0].length == 1 else max_rank
        while pending and len(group) < rank and pending[0].axis not in dict(group):
            group.append(pending.pop(0))
        yield kind, group
        kind = "c2c"
