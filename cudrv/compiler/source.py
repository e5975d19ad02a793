"""Source text as NVRTC must have it. Given some encodings and line ends, it reports success and loses the kernels."""

import codecs
import re
from collections.abc import Mapping

from cudrv.errors import CompileError

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_MACRO_NAME = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", re.ASCII)


def clean(source: str | bytes, name: str) -> bytes:
    """`source` with no byte order mark, in an ASCII-compatible encoding, with plain line ends."""
    if not isinstance(source, str | bytes):
        raise TypeError(f"a source is str or bytes, got {type(source).__name__}; compile_file takes a path")
    if isinstance(source, bytes):
        encoding = next((encoding for mark, encoding in _MARKS if source.startswith(mark)), None)
        try:
            source = source.decode(encoding) if encoding else source
        except UnicodeDecodeError as error:
            raise CompileError(f"{name} starts as {encoding} text but is not: {error}") from None
    data = source.encode(errors="surrogateescape") if isinstance(source, str) else source
    if b"\0" in data:
        raise CompileError(
            f"{name} has a NUL byte at offset {data.index(0)}: it is binary, or UTF-16 with no byte order mark. "
            "Save it as UTF-8."
        )
    return re.sub(rb"\r\n?", b"\n", data.removeprefix(codecs.BOM_UTF8))


def define_lines(defines: Mapping[str, object]) -> bytes:
    """Macros as lines to put before a source. As -D options, short names such as T would break NVRTC's own header."""
    lines = []
    for name, value in defines.items():
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        if not _MACRO_NAME.fullmatch(name):
            raise ValueError(f"defines: {name!r} is not a macro name")
        if re.search(r"[\0\r\n]|\\\s*$", text):
            raise ValueError(f"defines: the value of {name} must be one line, got {text!r}")
        lines.append(f"#define {name} {text}\n")
    return "".join([*lines, "#line 1\n"] if lines else []).encode()
