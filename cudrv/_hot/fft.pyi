from collections.abc import Callable
from typing import Any

from cudrv._hot.any_stream import AnyStream
from cudrv._hot.array import ArrayCore
from cudrv._hot.fft_plan import PlanTable
from cudrv._hot.fft_route import Route
from cudrv._hot.selection import StreamCore
from cudrv.runtime.array import DeviceArray

def set_fallback(function: Callable[[tuple[Any, ...], Any, Any, Any, StreamCore | None], ArrayCore]) -> None: ...
def transform(request: tuple[Any, ...], x: object, out: object, factor: object, stream: AnyStream) -> DeviceArray: ...
def remember(
    route: Route,
    table: PlanTable,
    request: tuple[Any, ...],
    x: ArrayCore,
    out: ArrayCore | None,
    factor: ArrayCore | None,
) -> None: ...
def forget(context: object) -> None: ...
