"""`tune`. The search itself is imported at its first call."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cudrv.compiler.request import CompileRequest
from cudrv.compiler.source import encoding
from cudrv.compiler.source.paths import StrPath, absolute
from cudrv.interop.operands import Operands
from cudrv.streams.stream import AnyStream, refuse_in_capture
from cudrv.tuning.tuned import Tuned


def tune(
    source: StrPath,
    name: str,
    /,
    *args: Any,
    space: Mapping[str, Iterable[object]],
    launch: Callable[[dict[str, Any]], Mapping[str, Any]],
    seconds: float = 60,
    tolerance: float | None = None,
    progress: bool | None = None,
    options: Iterable[str] = (),
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[StrPath] = (),
    stream: AnyStream = None,
) -> Tuned:
    """Compile a kernel's variants in parallel, time them on the GPU, and return the fastest whose result is right.

    The arrays are left as they were. The choice is remembered on disk, by the source, the card and the arguments'
    types, shapes and integers.

    Args:
        source: A file's path, or text that has `__global__` in it.
        name: The kernel's name, in which `{BM}` stands for a candidate's value of `BM`.
        *args: The kernel's arguments.
        space: The values to try for each name. A name that `name` lacks is defined as a macro.
        launch: Gives the launch options, such as `grid` and `block`, for a dict of one candidate's values.
        seconds: After this time no more candidates are begun.
        tolerance: How far floats may differ between candidates, as a share of the largest that does. By default it
            is the square root of the dtype's epsilon.
        progress: Whether to show a progress bar. By default it shows on a terminal.
        options: NVRTC's or nvcc's options.
        defines: Macros for all candidates.
        include_dirs: Folders to search for headers.
        stream: The stream to time on. Defaults to the current one.

    Returns:
        The fastest candidate, to be called with the kernel's arguments.

    Raises:
        ValueError: No candidate could run, or their results have no majority. The message has the table of trials.
        CaptureError: The stream is capturing.
    """
    from cudrv.tuning.search import Search
    from cudrv.tuning.tuner import Tuner

    search = Search(space)
    if not seconds > 0 or not (tolerance is None or tolerance >= 0):
        raise ValueError(f"seconds must be positive and tolerance not negative, got {seconds!r} and {tolerance!r}")
    if both := search.space.keys() & (defines or {}).keys():
        raise ValueError(f"{both.pop()} is in both space and defines")
    is_text = isinstance(source, str) and "__global__" in source
    file = "source.cu" if is_text else absolute(source)
    text = os.fspath(source) if is_text else encoding.read(file)
    request = CompileRequest.of(text, file, options, defines or {}, include_dirs, {}, ())
    chosen = Operands(args, stream).stream()
    refuse_in_capture(chosen, "Tuning", "Tune before the capture.")
    return Tuner(request, name, args, search, launch, chosen).run(seconds, tolerance, progress)
