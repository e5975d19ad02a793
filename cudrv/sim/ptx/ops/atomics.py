"""Atomic operations. Threads that name the same address take turns in the order of their lanes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ordering import Use
from cudrv.sim.ptx import spaces
from cudrv.sim.ptx.code import Step
from cudrv.sim.ptx.formats import element, flushed, halves, paired, rounded, sum_to_odd, value_of
from cudrv.sim.ptx.operands import Site, decodes, parts
from cudrv.sim.ptx.ops.moves import SCOPES, addressed
from cudrv.sim.ptx.threads import Group
from cudrv.sim.ptx.types import F32, TYPES, Type

COMBINING: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_REPLACING: dict[str, Callable[..., int]] = {
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: new if old == expected else old,
    "inc": lambda old, top: 0 if old >= top else old + 1,
    "dec": lambda old, top: top if old == 0 or old > top else old - 1,
}
_TYPES = ("b16", "b32", "b64", "u32", "u64", "s32", "s64", "f16", "f16x2", "bf16", "bf16x2", "f32", "f64")
_CROWDED = 16


def _combine(operation: np.ufunc, cells: Array, index: Array, values: Array) -> Array:
    """Apply the updates, and return what each found."""
    order = np.argsort(index, kind="stable")
    index, values, found = index[order], values[order], np.empty(len(index), cells.dtype)
    starts = np.flatnonzero(np.append(True, index[1:] != index[:-1]))
    counts = np.diff(starts, append=len(index))
    # An address with many updates gets a scan of its own. All the others advance together, one turn at a time.
    crowded = counts > _CROWDED
    for start, stop in zip(starts[crowded].tolist(), (starts + counts)[crowded].tolist(), strict=True):
        running = operation.accumulate(np.append(cells[index[start]], values[start:stop]), dtype=cells.dtype)
        found[order[start:stop]], cells[index[start]] = running[:-1], running[-1]
    starts, counts = starts[~crowded], counts[~crowded]
    for turn in range(counts.max(initial=0)):
        now = starts[counts > turn] + turn
        found[order[now]] = old = cells[index[now]]
        cells[index[now]] = operation(old, values[now])
    return found


def _replace(rule: Callable[..., int], cells: Array, index: Array, *operands: Array) -> Array:
    current = dict(zip(index.tolist(), cells[index].tolist(), strict=True))
    found = []
    for place, *values in zip(index.tolist(), *(operand.tolist() for operand in operands), strict=True):
        found.append(current[place])
        current[place] = rule(current[place], *values)
    cells[list(current)] = np.array(list(current.values()), cells.dtype)
    return np.array(found, cells.dtype)


def _add_bfloat16(old: int, addend: int) -> int:
    kind = TYPES["bf16"]
    a, b = (value_of(np.array([bits], kind.dtype), kind).astype(np.float64) for bits in (old, addend))
    return int(rounded(sum_to_odd(a, b), kind)[0])


def _apply(update: Callable[..., Array], kind: Type, region: spaces.Region, place: int, operands: list[Array]) -> Array:
    """Update the element that is `place` values past each address, and return what was there."""
    single = element(kind)
    cells, index = spaces.elements(region, single.size)
    cells, index = cells.view(single.dtype), index + place * (kind.size // single.size)
    if single is not kind:
        low, high = halves(operands[0], kind)
        return paired(update(cells, index, low), update(cells, index + 1, high))
    if kind is not F32 or region.space != "global":
        return update(cells, index, *operands)
    # In global memory, adding floats flushes subnormal numbers.
    before = cells[index]
    cells[index] = start = flushed(before, kind)
    found = update(cells, index, flushed(operands[0], kind))
    cells[index] = flushed(cells[index], kind)
    return np.where(found == start, before, found)


@decodes("atom", "red")
def _atomic(site: Site) -> Step:
    for ignored in (SCOPES, ("relaxed", "release"), ("noftz",), ("v2", "v4")):
        site.take(*ignored)
    kind, acquires = site.take_type(*_TYPES), site.take("acquire", "acq_rel")
    name = site.need("add") if kind.is_float else site.need(*COMBINING, *_REPLACING)
    target, address, *sources = site.operands if site.name == "atom" else ["_", *site.operands]
    space, read = addressed(site, address)
    # For each element of a vector, its operands.
    readers = [[site.reader(text, kind) for text in texts] for texts in zip(*map(parts, sources), strict=True)]
    writers, size = [site.writer(text, kind) for text in parts(target)], kind.size * len(readers)
    rule = _add_bfloat16 if element(kind).name == "bf16" else _REPLACING.get(name)
    update = partial(_replace, rule) if rule else partial(_combine, COMBINING[name])

    def step(group: Group) -> None:
        group.batch.polled = True
        vector = [[group.spread(value(group)) for value in operands] for operands in readers]
        regions = spaces.locate(group, space, group.spread(read(group)), size, Use.ATOMIC)
        for region in regions:
            if region.space == "shared":
                spaces.watch_write(group, region, size, atomic=True)
        found = [
            [_apply(update, kind, region, place, list(map(region.pick, operands))) for region in regions]
            for place, operands in enumerate(vector)
        ]
        for write, pieces in zip(writers, found, strict=False):
            write(group, spaces.join(group, regions, pieces))
        if acquires:
            group.batch.races.acquired(group.lanes)

    return step
