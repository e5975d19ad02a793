"""Parsing and formatting byte counts."""

import re

_BINARY = ("KiB", "MiB", "GiB", "TiB")
_UNITS: dict[str, int] = {
    "": 1,
    "b": 1,
    **{unit.lower(): 1024**power for power, unit in enumerate(_BINARY, 1)},
    **{f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)},
}
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*|%)\s*", re.IGNORECASE | re.ASCII)


def parse_size(text: str, total: int) -> int:
    """Return the bytes that "4096", "2GiB", "500 MB" or "50%" (of `total`) stand for."""
    match = _SIZE.fullmatch(text)
    if match:
        # As a ratio of integers, since a float would round.
        whole, _, decimals = match[1].partition(".")
        number, scale, unit = int(whole + decimals), int(10 ** len(decimals)), match[2].lower()
        if unit == "%" and number <= 100 * scale:
            return total * number // (100 * scale)
        if unit in _UNITS and (_UNITS[unit] > 1 or number % scale == 0):
            return number * _UNITS[unit] // scale
    raise ValueError(f"expected bytes, a size such as '2GiB' or a share up to '100%', got {text!r}")


def resolve_size(size: int | str | None, total: int) -> int | None:
    """Return a size setting in bytes. It may be a percentage of `total`."""
    return parse_size(size, total) if isinstance(size, str) else size


def format_size(nbytes: int) -> str:
    """Format a byte count in the largest binary unit that it reaches."""
    for power, unit in reversed(list(enumerate(_BINARY, 1))):
        if nbytes >= 1024**power:
            return f"{nbytes / 1024**power:.2f}".rstrip("0").rstrip(".") + f" {unit}"
    return f"{nbytes} B"


def format_seconds(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{seconds / scale:.{2 if seconds < 10 * scale else 1}f} {unit}"
