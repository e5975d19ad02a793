from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from cudrv.arrays._array import ArrayCore
from cudrv.arrays.device_array import DeviceArray
from cudrv.fft.cufft._plan import PlanTable
from cudrv.streams._selection import StreamCore
from cudrv.streams.stream import AnyStream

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
        nbytes: int,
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

class RouteCache:
    def __init__(self, on_miss: Callable[[tuple[Any, ...], Any, Any, Any, AnyStream], ArrayCore]) -> None: ...
    def transform(
        self, request: tuple[Any, ...], x: object, out: object, factor: object, stream: AnyStream
    ) -> DeviceArray: ...
    def remember(
        self,
        route: Route,
        table: PlanTable,
        request: tuple[Any, ...],
        x: ArrayCore,
        out: ArrayCore | None,
        factor: ArrayCore | None,
    ) -> None: ...
    def forget(self, context: object) -> None: ...
