"""Text: decoding sources, headers and worktodo files alike, and printing tables."""

import re
from collections.abc import Iterable, Sequence


def decode(data: bytes) -> str:
    """Return the text, with plain line ends and no byte order mark. Raise `UnicodeDecodeError` for damaged UTF-16.

    Bytes that are not UTF-8, as in a Latin-1 file, come back as they were if it is encoded with "surrogateescape".
    """
    # It tells UTF-8, 16 and 32 apart, with or without a mark, by rule. A statistical detector takes some short UTF-8
    # sources for Chinese in UTF-16.
    from json import detect_encoding

    text = data.decode(detect_encoding(data), "surrogateescape").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end keep their marks, and DOS ends a file with Ctrl-Z.
    return re.sub("(?m)^\ufeff+|\x1a+$", "", text) if "\ufeff" in text or "\x1a" in text else text


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return lines whose columns are aligned."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
