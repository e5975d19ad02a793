"""Precompiling NVIDIA's heavy headers, once in a process.

NVRTC does not notice an edit to a precompiled header. So only a source's prelude is precompiled, which has none of the
user's text, and each file serves only that very prelude with those very options.
"""

import collections
import contextlib
import os
import re
import weakref
from collections.abc import Callable, Sequence
from typing import BinaryIO

from cudrv.bindings import nvrtc
from cudrv.errors import CompileError
from cudrv.files import temporary_folder
from cudrv.interrupts import new_lock

STOP = "#pragma nv_hdrstop\n"
# CUB needs 300 MiB. Only the pages that are used take memory.
_HEAP_BYTES = 1 << 30
_MOST_FILES = 4
# A #line after the stop draws a warning, though the file is made.
_QUIET = ("--pch-messages=false", "--diag-suppress=20283")
_ABOUT_PRECOMPILING = re.compile(r"(?im)^\S.*(?:precompiled header|\bPCH\b|cudrv-headers-)")

_files: collections.OrderedDict[tuple[str, ...], BinaryIO] = collections.OrderedDict()
_seen: collections.deque[tuple[str, ...]] = collections.deque(maxlen=_MOST_FILES)
_lock = new_lock()


def compile(
    prelude: str, flags: Sequence[str], run: Callable[[Sequence[str]], nvrtc.Output], *, at_once: bool = True
) -> nvrtc.Output:
    """Return `run(flags)` for a source that starts with `prelude` and `STOP`, with more flags that save time.

    Precompiling adds a third to one compilation. Without `at_once`, it waits until the prelude comes a second time.
    """
    key = (prelude, *flags)
    with _lock:
        if file := _files.get(key):
            _files.move_to_end(key)
        if is_put_off := not (at_once or file or key in _seen):
            _seen.append(key)
    if is_put_off:
        return run([*flags, *_QUIET])
    try:
        output = (
            run([*flags, f"--use-pch=/proc/self/fd/{file.fileno()}", *_QUIET]) if file else _create(key, flags, run)
        )
        if not _ABOUT_PRECOMPILING.search(output.log):
            return output
    except CompileError as error:
        if not _ABOUT_PRECOMPILING.search(error.log):
            raise
    except OSError:
        pass
    # The temporary folder is full or cannot be written, or the file was refused.
    with _lock:
        _files.pop(key, None)
    return run(flags)


def _create(key: tuple[str, ...], flags: Sequence[str], run: Callable[[Sequence[str]], nvrtc.Output]) -> nvrtc.Output:
    nvrtc.reserve_precompiled_heap(_HEAP_BYTES)
    # NVRTC deletes the file that it is given and makes another, so a file with no name will not do.
    with temporary_folder("headers") as folder:
        path = os.path.join(folder, "prelude.pch")
        try:
            return run([*flags, f"--create-pch={path}", *_QUIET])
        finally:
            # An open file with no name leaves nothing behind, however the process ends. An error further on in the
            # source does not spoil it.
            with contextlib.suppress(FileNotFoundError), _lock:
                _files[key] = _open_until_dropped(path)
                if len(_files) > _MOST_FILES:
                    _files.popitem(last=False)


def _open_until_dropped(path: str) -> BinaryIO:
    """Open a file that closes with no `ResourceWarning` once it is dropped: another thread may be compiling with it."""
    file = open(os.open(path, os.O_RDONLY), "rb", closefd=False)  # noqa: SIM115
    weakref.finalize(file, os.close, file.fileno()).atexit = False
    return file
