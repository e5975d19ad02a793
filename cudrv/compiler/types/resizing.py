"""Refusing the attributes `vector_size` and `mode`, which NVRTC ignores."""

import re
from collections.abc import Iterable

from cudrv.compiler.scan.heads import Declaration
from cudrv.compiler.scan.program import ScannedProgram
from cudrv.errors import CompileError

_RESIZES = r"\b(?:__)?(vector_size|mode)(?:__)?\s*\("
_RESIZING_ATTRIBUTE = re.compile(rf"(?:__attribute(?:__)?\s*\(\s*\(|\[\[)(?:[^()\[\]]|\([^()]*\))*?{_RESIZES}")


def may_resize(program: ScannedProgram) -> bool:
    text = program.flat.text
    return ("vector_size" in text or "mode" in text) and bool(re.search(_RESIZES, text))


def refuse_resized_types(program: ScannedProgram, declarations: Iterable[Declaration]) -> None:
    for each in sorted(declarations, key=lambda each: each.start):
        if found := _RESIZING_ATTRIBUTE.search(program.expanded(program.own_code(each), each.start, each.end)):
            message = (
                f"{program.flat.place(each.start)}: error: NVRTC would ignore the attribute {found[1]}, and give the "
                "type another size. Use a type that has the size, such as float4 or int64_t."
            )
            raise CompileError(message, message)
