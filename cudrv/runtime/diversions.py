"""The launches that compiled code hands back: those with mirrored arrays, or with arrays to import."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from cudrv._hot import launch
from cudrv._hot.array import ArrayCore, MirrorCore, pinned_memory_of
from cudrv._hot.foreign import is_foreign
from cudrv.errors import ArgumentError
from cudrv.runtime.imports import ImportRefusedError, Imports
from cudrv.runtime.mirrored import device_side, first_context, on_device, stream_for

_Keywords = dict[str, Any]


def _launch_mirrored(
    kernel: launch.KernelCore, args: list[Any], written: list[bool | None], keywords: _Keywords
) -> None:
    reads, writes = keywords.pop("reads"), keywords.pop("writes")
    operands = [*args, *reads, *writes]
    stream = keywords["stream"] = stream_for(operands, keywords.get("stream"))
    with on_device(
        operands, [*(arg for arg, is_written in zip(args, written, strict=True) if is_written), *writes], stream
    ):
        kernel(*map(device_side, args), reads=map(device_side, reads), writes=map(device_side, writes), **keywords)


def _launch_imported(
    kernel: launch.KernelCore, args: list[Any], written: list[bool | None], keywords: _Keywords
) -> None:
    reads, writes = keywords.pop("reads"), keywords.pop("writes")
    operands, imports = [*args, *reads, *writes], Imports(keywords.pop("stream", None))
    places = [
        place
        for place, operand in enumerate(operands)
        if (place >= len(args) or written[place] is not None) and _is_strange(operand)
    ]

    def refuse(place: int, got: str) -> NoReturn:
        if place < len(args):
            kernel._packer.refuse(place, got)
        keyword = "reads" if place < len(args) + len(reads) else "writes"
        raise ArgumentError(f"{kernel._packer.title}, {keyword}: expected device or pinned arrays, got {got}")

    def replace(take: Callable[[Any], Any]) -> None:
        for place in places:
            try:
                operands[place] = take(operands[place])
            except ImportRefusedError as error:
                refuse(place, error.reason)

    replace(imports.take)
    first = first_context(operands)
    replace(lambda operand: imports.take_pinned(operand, first))
    for place in places:
        if not isinstance(operand := operands[place], ArrayCore):
            name = "NumPy array" if isinstance(operand, np.ndarray) else type(operand).__name__
            refuse(place, f"a {name} in pageable memory; use cudrv.to_device or cudrv.pinned_empty")
    split = len(args) + len(reads)
    keywords.update(reads=operands[len(args) : split], writes=operands[split:], stream=imports.stream)
    kernel(*operands[: len(args)], **keywords)


def _is_strange(operand: object) -> bool:
    if isinstance(operand, np.ndarray):
        return pinned_memory_of(operand) is None
    return not isinstance(operand, ArrayCore | MirrorCore) and is_foreign(operand)


launch.set_launchers(_launch_mirrored, _launch_imported)
