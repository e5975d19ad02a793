"""The slow path of a launch, for mirrored arrays, arrays that must be imported, lists of arrays, and graphs' inputs."""

import functools
from typing import Any

import numpy as np

from cudrv.arrays._array import ArrayCore, MirrorCore
from cudrv.compiler.bundled import MACRO
from cudrv.compiler.types.ctype_table import WORD_TYPES
from cudrv.interop.imports import ImportRefusedError
from cudrv.interop.operands import Operands, on_device
from cudrv.kernels._array_arguments import Preparation
from cudrv.kernels._launch import KernelCore
from cudrv.kernels.refusal import RefusalError
from cudrv.kernels.uploads import upload
from cudrv.memory._host_memory import pinned_memory_of
from cudrv.streams._selection import StreamCore


def launch_slowly(kernel: KernelCore, args: list[Any], options: dict[str, Any]) -> None:
    """Find the arrays in the arguments, and launch again with device arrays in their places."""
    preparation = Preparation()
    kernel._launch_prepared(args, options, preparation)
    given = [array for array, _ in preparation.found]
    try:
        operands = Operands(given, options.get("stream"), takes_pinned=True)
    except ImportRefusedError as error:
        refused = error.position, RefusalError(error.reason)
    else:
        stream = options["stream"] = operands.stream()
        refusals = ((at, _refusal(array, stream)) for at, array in enumerate(operands.arrays))
        if not (first := next(((at, refusal) for at, refusal in refusals if refusal), None)):
            written = [array for array, (_, writes) in zip(operands.arrays, preparation.found, strict=True) if writes]
            with on_device(operands.arrays, written, stream) as (prepared, _):
                capture = stream._timeline.capture()
                recorder = capture and capture.recorder
                preparation.replace(prepared, functools.partial(upload, stream), queues=recorder is None)
                kernel._launch_prepared(args, options, preparation)
                if recorder and preparation.launch:
                    recorder.launch(capture, preparation.launch, stream._timeline, _least_alignment(kernel))
                return None
        refused = first
    # Packing raises the refusal when it comes to that array, and so adds the path to it.
    preparation.replace([*[None] * refused[0], refused[1]], None)
    return kernel._launch_prepared(args, options, preparation)


def _least_alignment(kernel: Any) -> int:
    """cudrv chooses among its own kernels by the alignment of their arrays, which their types do not show."""
    return max(WORD_TYPES) if f"-D{MACRO}" in kernel._program.request.options else 1


def _refusal(array: object, stream: StreamCore) -> RefusalError | None:
    if isinstance(array, ArrayCore) and array.context is not stream.context:
        expected = f"an array on {stream.context._description}, where the kernel runs"
        return RefusalError(f"one on {array.context._description}", expected)
    if array is None or isinstance(array, ArrayCore | MirrorCore) or pinned_memory_of(array) is not None:
        return None
    name = "NumPy array" if isinstance(array, np.ndarray) else type(array).__name__
    return RefusalError(f"a {name} in pageable memory; use cudrv.to_device or cudrv.pinned_empty")
