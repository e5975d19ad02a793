from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from cudrv._hot.array import ArrayCore
from cudrv._hot.fft_plan import PlanTable
from cudrv._hot.selection import StreamCore

INPUT: int
OUTPUT: int
FACTOR: int
TEMPORARY: int
SCRATCH_ALIGNMENT: int

class Pass:
    def __init__(self, action: Callable[..., None], target: int, source: int, factor: int | None = None) -> None: ...

class Execution:
    key: Any
    def __init__(
        self,
        key: Hashable,
        target: int,
        source: int,
        inverse: bool,
        destroys: bool,
        loop: tuple[int, int, int],
        refill: Pass | None,
    ) -> None: ...

class Route:
    def __init__(
        self, steps: Iterable[Pass | Execution], sizes: Iterable[int], shape: Sequence[int], dtype: DTypeLike
    ) -> None: ...
    def plans(self, table: PlanTable, stream: StreamCore) -> list[Any]: ...
    def scratch_bytes(self, plans: list[Any]) -> int: ...
    def run(
        self,
        plans: list[Any],
        x: ArrayCore,
        out: ArrayCore | None,
        factor: ArrayCore | None,
        scratch: ArrayCore | None,
        stream: StreamCore,
    ) -> Any: ...
