"""Moves, loads, stores and address conversions."""

import numpy as np

from cudrv.sim.footprint import Array
from cudrv.sim.ptx import spaces
from cudrv.sim.ptx.code import Reader, Step
from cudrv.sim.ptx.operands import Site, decodes, parts
from cudrv.sim.ptx.spaces import WINDOW_SHIFT, WINDOWS
from cudrv.sim.ptx.threads import Group
from cudrv.sim.ptx.types import PRED, S64, TYPES, U64, Type

SCOPES = ("cta", "cluster", "gpu", "sys")

_SPACES = ("global", "const", "shared", "shared::cta", "local", "param", "param::entry", "param::func")
_CACHE_HINTS = ("ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "weak")


def _space(site: Site) -> str:
    return (site.take(*_SPACES) or "generic").partition("::")[0]


def addressed(site: Site, operand: str) -> tuple[str, Reader]:
    """The space and the addresses that a memory instruction uses."""
    space, (variable, _) = _space(site), site.variable(operand)
    read = site.address(operand)
    site.modifiers = [m for m in site.modifiers if m not in _CACHE_HINTS and not m.startswith(("L1::", "L2::"))]
    if space == "generic" and variable is not None:
        space = variable.space
    if space in ("param", "kernel"):
        # A kernel's parameters have generic addresses. Those of a call are in local memory.
        in_kernel = site.function.is_kernel if variable is None else variable.space == "kernel"
        space = "generic" if in_kernel else "local"
    return space, read


def _is_strong(site: Site) -> bool:
    """Whether the access is meant to be seen by other threads without a barrier."""
    site.take(*SCOPES)
    return site.take("volatile", "relaxed", "acquire", "release") is not None


@decodes("ld", "ldu")
def _load(site: Site) -> Step:
    site.take("v2", "v4")
    acquires = "acquire" in site.modifiers
    kind, strong = site.take_type(), _is_strong(site)
    space, read = addressed(site, site.operands[1])
    writers = [site.writer(name, kind) for name in parts(site.operands[0])]
    variable, offset = site.variable(site.operands[1])
    if variable is not None and variable.space == "kernel" and len(writers) == 1:
        place = slice(variable.offset + offset, variable.offset + offset + kind.size)
        if offset >= 0 and offset + kind.size <= variable.size:
            return lambda group: writers[0](group, group.batch.launch.parameters[place].view(kind.dtype))

    def step(group: Group) -> None:
        group.batch.polled |= strong
        values = spaces.load(group, space, read(group), kind.size, len(writers), atomic=strong)
        for write, value in zip(writers, values, strict=True):
            write(group, value.view(kind.dtype))
        if acquires:
            group.batch.races.acquired(group.lanes)

    return step


@decodes("st")
def _store(site: Site) -> Step:
    site.take("v2", "v4")
    kind, strong = site.take_type(), _is_strong(site)
    space, read = addressed(site, site.operands[0])
    readers = [site.reader(name, kind) for name in parts(site.operands[1])]
    return lambda group: spaces.store(group, space, read(group), [value(group) for value in readers], atomic=strong)


@decodes("mov")
def _move(site: Site) -> Step:
    kind = site.take_type()
    targets, sources = parts(site.operands[0]), parts(site.operands[1])
    if len(sources) > 1:
        return _pack(site, kind, sources)
    if len(targets) > 1:
        return _unpack(site, kind, targets)
    read, write = site.reader(sources[0], kind), site.writer(targets[0], kind)
    return lambda group: write(group, read(group))


def _pack(site: Site, kind: Type, sources: list[str]) -> Step:
    piece = TYPES[f"b{kind.bits // len(sources)}"]
    readers, write = [site.reader(name, piece) for name in sources], site.writer(site.operands[0], kind.unsigned)

    def step(group: Group) -> None:
        whole: Array = np.zeros(1, kind.unsigned.dtype)
        for index, read in enumerate(readers):
            whole = whole | read(group).astype(whole.dtype) << index * piece.bits
        write(group, whole)

    return step


def _unpack(site: Site, kind: Type, targets: list[str]) -> Step:
    piece = TYPES[f"b{kind.bits // len(targets)}"]
    read, writers = site.reader(site.operands[1], kind.unsigned), [site.writer(name, piece) for name in targets]

    def step(group: Group) -> None:
        whole = read(group)
        for index, write in enumerate(writers):
            write(group, whole >> index * piece.bits)

    return step


@decodes("cvta")
def _convert_address(site: Site) -> Step:
    to_space, space = site.take("to"), _space(site)
    site.take_type("u64")
    # Global addresses are generic already, and so are those of a kernel's parameters.
    window = 0 if space == "param" else WINDOWS[space]
    if not window:
        return site.pure(lambda address: address, U64, U64)
    return site.pure(lambda address: address - window if to_space else address + window, S64, S64)


@decodes("isspacep")
def _is_in_space(site: Site) -> Step:
    space = site.need("global", "shared", "shared::cta", "local", "param").partition("::")[0]
    window = WINDOWS["kernel" if space == "param" else space]
    return site.pure(lambda address: address >> WINDOW_SHIFT == window >> WINDOW_SHIFT, PRED, U64)


@decodes("membar", "fence")
def _fence(site: Site) -> Step:
    """Memory here is sequentially consistent, so a fence matters only to the search for races."""
    site.need("gl", *SCOPES)
    site.take("sc", "acq_rel", "acquire", "release")
    return lambda group: group.batch.races.acquired(group.lanes)


@decodes("prefetch", "prefetchu")
def _prefetch(site: Site) -> None:
    """There is no cache."""
    site.modifiers.clear()
