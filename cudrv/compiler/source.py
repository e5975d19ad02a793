"""Source text as NVRTC must have it. Given some encodings and line ends, it reports success and loses the kernels."""

import codecs
import os
import re
from collections.abc import Mapping

from cudrv.errors import CompileError

MOST_BYTES = 64 << 20

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARIES = {
    b"\x7fELF": "a compiled binary; cudrv.load takes cubins",
    b"\x50\xed\x55\xba": "a fatbin, which cudrv.load takes",
    b"\x1f\x8b": "compressed with gzip",
    b"PK\x03\x04": "a zip archive",
}
_SAMPLE = 4096
_END_OF_FILE = b"\x1a"
_CONTROLS = bytes([*range(1, 7), *range(14, 26), *range(28, 32)])
_MACRO_NAME = r"(?a)[A-Za-z_]\w*(\([\w\s,.]*\))?"


def read(path: str) -> bytes:
    """A source file's bytes. A huge one is refused unread."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_size(size, path)
        # A pipe or a device has no size, and perhaps no end.
        return file.read(-1 if size else MOST_BYTES + 1)


def _check_size(size: int, name: str) -> None:
    if size > MOST_BYTES:
        raise CompileError(f"{name} passes the limit of {MOST_BYTES >> 20} MiB for a source")


def clean(source: str | bytes, name: str) -> bytes:
    """`source` with no byte order mark, in an ASCII-compatible encoding, with plain line ends."""
    if not isinstance(source, str | bytes):
        raise TypeError(f"a source is str or bytes, got {type(source).__name__}; compile_file takes a path")
    _check_size(len(source), name)
    if isinstance(source, bytes) and (encoding := _wide_encoding(source)):
        try:
            source = source.decode(encoding)
        except UnicodeDecodeError as error:
            raise CompileError(f"{name} starts as {encoding} text but is not: {error}") from None
    data = source.encode(errors="surrogateescape") if isinstance(source, str) else source
    data = data.removeprefix(codecs.BOM_UTF8).removesuffix(_END_OF_FILE)
    _check_text(data, name)
    # Files that were joined end to end keep their marks.
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n" + codecs.BOM_UTF8, b"\n")
    if b"\\\n" in data and not data.isascii():
        _check_line_ends(data, name)
    return data


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # With no mark, code in UTF-16 shows by a NUL beside nearly every character.
    even, odd = data[:_SAMPLE:2], data[1:_SAMPLE:2]
    for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if len(high) > 3 and high.count(0) > 0.6 * len(high) and low.count(0) < 0.1 * len(low):
            return encoding
    return None


def _check_text(data: bytes, name: str) -> None:
    for magic, kind in _BINARIES.items():
        if data.startswith(magic):
            raise CompileError(f"{name} is not source text: it is {kind}")
    if b"\0" in data:
        raise CompileError(f"{name} has a NUL byte at offset {data.index(0)}: it is a binary file, or damaged text")
    sample = data[:_SAMPLE]
    if len(sample) - len(sample.translate(None, _CONTROLS)) > 2 + len(sample) // 50:
        raise CompileError(f"{name} is not source text: it is a binary file, full of control characters")


def _check_line_ends(data: bytes, name: str) -> None:
    """In Shift-JIS, GBK and Big5, a character's second byte can be a backslash, which joins the next line on."""
    for match in re.finditer(rb"//[^\n]*[\x81-\xfe]\\\n", data):
        try:
            match[0].decode()
        except UnicodeDecodeError:
            line = data.count(b"\n", 0, match.start()) + 1
            raise CompileError(
                f"{name}({line}): this comment is not UTF-8, and ends in the byte of a backslash, which would hide "
                "the next line. Save the file as UTF-8."
            ) from None


def define_lines(defines: Mapping[str, object]) -> bytes:
    """Macros as lines to put before a source. As -D options, short names such as T would break NVRTC's own header."""
    lines = []
    for name, value in defines.items():
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        if not (name.isascii() and name.isidentifier()) and not re.fullmatch(_MACRO_NAME, name):
            raise ValueError(f"defines: {name!r} is not a macro name")
        if any(character in text for character in "\0\r\n") or text.rstrip().endswith("\\"):
            raise ValueError(f"defines: the value of {name} must be one line, got {text!r}")
        lines.append(f"#define {name} {text}\n")
    return "".join([*lines, "#line 1\n"] if lines else []).encode()
