"""The parameters of a kernel that cudrv did not compile: from its symbol, from `signature=`, and from their sizes."""

import dataclasses

from cudrv.compiler.binaries.binary import Entry
from cudrv.compiler.types import declared
from cudrv.compiler.types.ctype import INTEGER_KINDS, CType, Kind, are_compatible, format_signature, pointee
from cudrv.kernels.occupancy import KernelOccupancy
from cudrv.kernels.program import Program
from cudrv.streams._selection import resolve_context


def parameters_of(entry: Entry, program: Program, signature: str | None) -> tuple[tuple[CType, ...], tuple[str, ...]]:
    """Return a kernel's types and names. A value of which only the size is known is opaque."""
    given = None if signature is None else declared.parse_signature(signature)
    if entry.parameters is not None:
        if given is not None and (real := format_signature(entry.parameters)) != format_signature(given):
            raise ValueError(f"{entry.name} was compiled with the signature ({real}), not ({signature})")
        return entry.parameters, entry.names
    sizes, spelt = _sizes(entry, program), declared.of_symbol(entry.symbol)
    if spelt is None or len(spelt) != len(sizes):
        spelt = (CType(Kind.OPAQUE, 0, 1),) * len(sizes)
    if given is None or signature is None:
        return tuple(map(_sized, spelt, sizes)), ()
    if len(given) != len(sizes):
        listed = ", ".join(map(_format_size, sizes))
        raise ValueError(f"{entry.name} has {len(sizes)} parameters ({listed}), and the signature has {len(given)}")
    parameters = []
    for position, (ours, its, size) in enumerate(zip(given, spelt, sizes, strict=True), 1):
        if ours.size not in (0, size):
            raise ValueError(f"{entry.name}: parameter {position} has {size} bytes, but {ours} has {ours.size}")
        if not _agrees_with_symbol(ours, its):
            raise ValueError(f"{entry.name}: its C++ symbol says that parameter {position} is {its}, not {ours}")
        parameters.append(_sized(_merged(ours, its), size))
    return tuple(parameters), declared.parameter_names(signature)


def _agrees_with_symbol(ours: CType, its: CType) -> bool:
    """A signature may differ from the symbol in `const`, and may say what a `void*` or an unknown name stands for."""
    if ours.kind is its.kind is Kind.POINTER:
        return Kind.VOID in (ours.element.kind, its.element.kind) or _agrees_with_symbol(ours.element, its.element)
    if ours.kind is Kind.STRUCT and ours.fields is None:
        return bool(its.name) or its.kind is Kind.OPAQUE
    are_bytes = all(each.kind in INTEGER_KINDS and each.size == 1 for each in (ours, its))
    return are_compatible(ours, its) or (are_bytes and Kind.CHAR in (ours.kind, its.kind))


def _merged(ours: CType, its: CType) -> CType:
    """Return whichever says more. Only the symbol can be trusted to say that a kernel does not write."""
    if ours.kind is its.kind is Kind.POINTER:
        return dataclasses.replace(its, target=_merged(ours.element, its.element))
    return ours if its.kind in (Kind.OPAQUE, Kind.VOID) else its


def _sized(ctype: CType, size: int) -> CType:
    if (inner := pointee(ctype)).kind is Kind.STRUCT and not inner.size:
        inner.size = size if inner is ctype else 1
    if ctype.size == size:
        return ctype
    return CType(Kind.OPAQUE, size, 1, ctype.name or _format_size(size))


def _sizes(entry: Entry, program: Program) -> list[int]:
    context = resolve_context(None)
    image, symbol = program.image_in(context), program.symbol_in(context, entry.symbol)
    return KernelOccupancy(image, symbol, entry.name).parameter_sizes()


def _format_size(size: int) -> str:
    return f"{size} bytes" if size != 1 else "1 byte"
