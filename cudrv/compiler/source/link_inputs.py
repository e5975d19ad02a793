"""Reading the items of `link=`."""

import os
from collections.abc import Iterable

from cudrv.compiler.source import encoding
from cudrv.compiler.source.paths import StrPath, absolute
from cudrv.errors import CompileError
from cudrv.files import TooLargeError, read_limited

LinkInput = tuple[str, str, bytes]
"""Something to link: its name, its kind and its bytes."""
SOURCE = "source"
"""The kind of an input that is compiled. `binaries.formats.kind_of` gives the others."""

MOST_IMAGE_BYTES = 2 << 30
# Enough to get past the comments at the top of a PTX file.
_START_BYTES = 1 << 20


def read_link_inputs(given: Iterable[StrPath | bytes]) -> tuple[LinkInput, ...]:
    """A string is a path, unless it has a line break, a brace or a semicolon."""
    items = (given,) if isinstance(given, str | bytes | os.PathLike) else given
    return tuple(_read(item, number) for number, item in enumerate(items, 1))


def _read(item: StrPath | bytes, number: int) -> LinkInput:
    from cudrv.compiler.binaries import bundle, formats

    path = None
    if isinstance(item, bytes | bytearray | memoryview):
        data = bytes(item)
    elif isinstance(item, str) and any(mark in item for mark in "\n{;"):
        data = item.encode(errors="surrogateescape")
    elif isinstance(item, str | os.PathLike):
        try:
            data = read_file(path := absolute(item))
        except TooLargeError as error:
            raise CompileError(str(error)) from None
    else:
        raise TypeError(f"link takes paths, source text and bytes, got {type(item).__name__}")
    if data.startswith(bundle.MAGIC):
        raise CompileError(f"{path or f'item {number} of link'} is a bundle, which cannot be linked; give its source")
    kind = formats.kind_of(data)
    name = path or f"link{number}.{kind or 'cu'}"
    return (name, kind, formats.checked(data, kind, name)) if kind else (name, SOURCE, encoding.as_bytes(data, name))


def read_file(path: str) -> bytes:
    """Read a source, a bundle or a compiled image. Raise `TooLargeError` if it passes the limit for its kind."""
    from cudrv.compiler.binaries import bundle

    with open(path, "rb") as file:
        start = file.read(len(bundle.MAGIC))
        if start == bundle.MAGIC:
            return read_limited(file, bundle.MOST_BYTES, "a bundle", start)
        # Importing this takes longer than opening a bundle.
        from cudrv.compiler.binaries import formats

        start += file.read(_START_BYTES)
        if formats.kind_of(start):
            return read_limited(file, MOST_IMAGE_BYTES, "a compiled image", start)
        return read_limited(file, encoding.MOST_BYTES, "a file that is not a compiled image", start)
