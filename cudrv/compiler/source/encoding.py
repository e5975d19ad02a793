"""Source text as NVRTC must have it. Given some encodings and line ends, it reports success and loses the kernels."""

import re

from cudrv.errors import CompileError
from cudrv.files import TooLargeError, read_limited
from cudrv.text import decode

MOST_BYTES = 64 << 20

_BINARIES = {
    b"\x7fELF": "a compiled binary; cudrv.load takes cubins",
    b"\x50\xed\x55\xba": "a fatbin, which cudrv.load takes",
    b"\x1f\x8b": "compressed with gzip",
    b"PK\x03\x04": "a zip archive",
}
_BACKSLASH_AND_BLANKS = rb"\\[ \t]+\n"
# That, or a whole comment or literal, since "//" starts no comment inside those.
_LINE_END_OR_NOT_CODE = rb"""(?sx) R"(?P<raw>[^()\\\s]{0,16})\(.*?\)(?P=raw)" | /\*.*?\*/ | '\\?.'
    | "(?:[^"\\\n]|\\[ \t]+\n|\\.)*" | (?P<comment>//[^\n]*\\[ \t]+\n) | //[^\n]* | \\[ \t]+\n"""
_SAMPLE = 4096
_CONTROLS = bytes([*range(1, 7), *range(14, 26), *range(28, 32)])


def read(path: str) -> bytes:
    """Return a source file's bytes. A huge one is refused unread."""
    try:
        with open(path, "rb") as file:
            return read_limited(file, MOST_BYTES, "a source")
    except TooLargeError as error:
        raise CompileError(str(error)) from None


def as_bytes(source: str | bytes, name: str) -> bytes:
    """Check the type and size of a source, and return it as a file would hold it."""
    if not isinstance(source, str | bytes):
        raise TypeError(f"a source is str or bytes, got {type(source).__name__}; compile_file takes a path")
    if len(source) > MOST_BYTES:
        raise CompileError(f"{name} passes the limit of {MOST_BYTES >> 20} MiB for a source")
    return source.encode(errors="surrogateescape") if isinstance(source, str) else source


def normalised(data: bytes, name: str) -> bytes:
    """Return `data` with no byte order mark, in an encoding that keeps ASCII, and with plain line ends."""
    for magic, kind in _BINARIES.items():
        if data.startswith(magic):
            raise CompileError(f"{name} is not source text: it is {kind}")
    try:
        text = decode(data).encode(errors="surrogateescape")
    except UnicodeError as error:
        raise CompileError(f"{name} is not source text: it is a binary file, or damaged text ({error})") from None
    if b"\0" in text:
        raise CompileError(f"{name} has a NUL byte at offset {text.index(0)}: it is a binary file, or damaged text")
    sample = text[:_SAMPLE]
    if len(sample) - len(sample.translate(None, _CONTROLS)) > 2 + len(sample) // 50:
        raise CompileError(f"{name} is not source text: it is a binary file, full of control characters")
    if re.search(_BACKSLASH_AND_BLANKS, text):
        text = _without_blanks_after_backslashes(text, name)
    if b"\\\n" in text and not text.isascii():
        _check_line_ends(text.decode(errors="surrogateescape"), name)
    return text


def _without_blanks_after_backslashes(text: bytes, name: str) -> bytes:
    """nvcc joins the next line on even if blanks follow the backslash. NVRTC does not."""

    def joined(found: re.Match[bytes]) -> bytes:
        if found["raw"] is not None:
            return found[0]
        if found["comment"] and not re.compile(rb"[ \t]*(?://|(?:/\*.*\*/[ \t]*)?(?:\n|\Z))").match(text, found.end()):
            line = text.count(b"\n", 0, found.start()) + 1
            raise CompileError(
                f"{name}({line}): this comment ends in a backslash and a blank, so nvcc would hide the next line and "
                "NVRTC would not. Remove the backslash."
            )
        return re.sub(_BACKSLASH_AND_BLANKS, b"\\\\\n", found[0])

    return re.sub(_LINE_END_OR_NOT_CODE, joined, text)


def _check_line_ends(text: str, name: str) -> None:
    """In Shift-JIS, GBK and Big5, a character's second byte can be a backslash, which joins the next line on."""
    for comment in re.finditer(r"//[^\n]*[^\0-\x7f]\\\n", text):
        if re.search("[\udc80-\udcff]", comment[0]):
            line = text.count("\n", 0, comment.start()) + 1
            raise CompileError(
                f"{name}({line}): this comment is not UTF-8, and ends in the byte of a backslash, which would hide "
                "the next line. Save the file as UTF-8."
            )
