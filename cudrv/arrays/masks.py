"""NumPy's masked arrays, whose masks a GPU cannot hold."""

import sys


def is_masked(value: object) -> bool:
    # NumPy imports `numpy.ma` on first use, which is slow.
    return "numpy.ma" in sys.modules and isinstance(value, getattr(sys.modules["numpy.ma"], "MaskedArray", ()))


def refuse_masked(value: object) -> None:
    if is_masked(value):
        raise TypeError("a masked array would lose its mask. Use its .filled(value), or its .data and .mask")
