from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from cudrv.compiler.reach.stored import Reach

Candidate: TypeAlias = tuple[int, list[int], int, int]

class ReachCheck:
    def __init__(
        self,
        reach: Reach,
        nbytes: int,
        inputs: Sequence[tuple[int, int, bool]],
        pointers: Sequence[int],
        refuse: Callable[[bytes, tuple[int, ...], list[Candidate]], object],
    ) -> None: ...
    def check_packed(
        self,
        values: bytes,
        grid: Sequence[int],
        block: Sequence[int],
        shared: int,
        bounds: Mapping[int, tuple[int, int] | None],
    ) -> None: ...
