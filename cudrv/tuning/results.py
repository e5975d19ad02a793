"""Sorting candidates by whether their results agree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Result = list[NDArray[Any]]
"""The values of each array that a kernel writes."""

# Each group keeps its arrays on the host, and results that all differ have no majority anyway.
_MOST_GROUPS = 8


class Groups:
    def __init__(self, tolerance: float | None) -> None:
        self._tolerance = tolerance
        self._groups: list[tuple[Result, list[int]]] = []

    def add(self, candidate: int, result: Result) -> None:
        for ours, members in self._groups:
            if len(ours) == len(result) and all(
                agree(a, b, self._tolerance) for a, b in zip(ours, result, strict=True)
            ):
                members.append(candidate)
                break
        else:
            self._groups[_MOST_GROUPS - 1 :] = [(result, [candidate])]
        self._groups.sort(key=lambda group: -len(group[1]))

    def majority(self) -> list[int]:
        """Return the largest group, or none if the next is as large."""
        leaders = [members for _, members in self._groups[:2]]
        return leaders[0] if leaders and all(len(other) < len(leaders[0]) for other in leaders[1:]) else []


def agree(first: NDArray[Any], second: NDArray[Any], tolerance: float | None) -> bool:
    """Return True if integers are equal, and floats within `tolerance` of the largest that differs.

    By default that is half the digits. Equal values set no scale, since one may be a mask such as -FLT_MAX.
    """
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if first.dtype.kind == "c":
        first, second = (np.stack([each.real, each.imag]) for each in (first, second))
    if first.dtype.names is not None:
        return all(agree(first[name], second[name], tolerance) for name in first.dtype.names)
    if np.array_equal(first, second):
        return True
    if first.dtype.kind in "biuS" or (first.dtype.kind == "V" and not first.dtype.name.startswith(("bfloat", "float"))):
        return False
    if tolerance is None:
        # NumPy does not know the precision of ml_dtypes' types.
        tolerance = float(np.finfo(first.dtype).eps if first.dtype.kind == "f" else 2**-7) ** 0.5
    first, second = (each.astype("f4") if each.itemsize < 4 else each for each in (first, second))
    largest = float(np.abs(first).max(initial=0, where=np.isfinite(first) & (first != second)))
    return bool(np.allclose(first, second, 0, tolerance * largest, equal_nan=True))
