"""Reading GIMPS's `worktodo.txt` files."""

import os
import re
from typing import NamedTuple

from cudrv.files import read_limited
from cudrv.mersenne import ranges
from cudrv.text import decode

_MOST_BYTES = 16 << 20

_COMMENT = re.compile(r"//|\\\\")
_NO_ASSIGNMENT = re.compile(r"|[#;].*|\[[^]]*\]")
_FACTOR_KEY = re.compile(r"factor\s*=", re.I)
_NUMBER = r"\s*+\+?([0-9]{1,20}+)"
# Commas tell whether there is an id, so the text after the last number may have one only in a comment.
_FACTOR = re.compile(rf"factor\s*=(?:([^,]*+),)?\s*+M?{_NUMBER}\s*,{_NUMBER}\s*,{_NUMBER}(\s*+[#;].*|[^,]*)", re.I)
# A bit_max that seems to go on, as in 61.5, 61-62, 6 1 or 6l. mfaktc would drop the rest, and search another range.
_BROKEN_NUMBER = re.compile(r"[0-9]++[-.:]?\d|[0-9](?:[^\W\d]|\s+\d)")
# The kinds are listed, so that a misspelt Factor= is not taken for one. GpuOwl puts bounds before a line.
_OTHER_WORK = re.compile(
    r"(?:B[12]=\d+[,;]\s*)*"
    r"(?:Test|DoubleCheck|PRP(?:DC)?|Pfactor|Pminus1|Pplus1|ECM(?:2|Stage2)?|Cert|Advanced(?:Test|Factor))\s*=",
    re.I,
)


class Assignment(NamedTuple):
    """A line `Factor=[id,]exponent,bit_min,bit_max`."""

    exponent: int
    """The p of 2^p - 1."""
    bit_min: int
    """Factors are wanted from 2^bit_min on."""
    bit_max: int
    """Factors are wanted below 2^bit_max."""
    id: str | None = None
    """The assignment's key, if the line has one."""


class Assignments(list[Assignment]):
    """The `Factor=` lines of a file."""

    skipped: int = 0
    """The number of lines for other kinds of work."""


def read_worktodo(path: str | os.PathLike[str]) -> Assignments:
    """Read the trial factoring assignments of a GIMPS `worktodo.txt`.

    Args:
        path: The file, of at most 16 MiB. Blank lines, comments and section headings are ignored.

    Returns:
        A list with one assignment for each `Factor=` line, in order. Its attribute `skipped` is the number of lines
            for other kinds of work, such as `Test=` or `PRP=`.

    Raises:
        ValueError: The file is too large or not text, or a line is invalid. The message gives the number of the first
            such line.
        OSError: The file cannot be read.
    """
    try:
        with open(os.fspath(path), "rb") as file:
            lines = decode(read_limited(file, _MOST_BYTES, "a worktodo file")).split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{os.fspath(path)} is not text, or is damaged: {error}") from None
    assignments = Assignments()
    for number, line in enumerate(lines, 1):
        text = _COMMENT.split(line, maxsplit=1)[0].strip()
        # A lost line end can join a Factor= line to the one before.
        if (other := _OTHER_WORK.match(text)) and not _FACTOR_KEY.search(text, other.end()):
            assignments.skipped += 1
        elif not _NO_ASSIGNMENT.fullmatch(text):
            try:
                assignments.append(_assignment(text))
            except ValueError as error:
                raise ValueError(f"{os.fspath(path)}, line {number}: {error}") from None
    return assignments


def _assignment(text: str) -> Assignment:
    match = _FACTOR.fullmatch(text)
    if (
        not match
        or _BROKEN_NUMBER.match(text, match.start(4))
        or _FACTOR_KEY.search(text, 1)
        or _OTHER_WORK.match(match[5])
    ):
        raise ValueError(f"expected Factor=[id,]exponent,bit_min,bit_max, got {text[:80]!r}")
    exponent, bit_min, bit_max = map(int, match.group(2, 3, 4))
    key = (match[1] or "").strip() or None
    return Assignment(ranges.checked_exponent(exponent), *ranges.checked_bits(bit_min, bit_max), key)
