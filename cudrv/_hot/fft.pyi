from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from cudrv._hot.array import ArrayCore
from cudrv._hot.native import Owned
from cudrv._hot.order import Record
from cudrv._hot.selection import StreamCore

_A = TypeVar("_A", bound=ArrayCore)

def bind(address_of: Callable[[str], int], on_error: Callable[[str, int], NoReturn]) -> None: ...
def set_cache_source(source: Callable[[Any], PlanTable]) -> None: ...

class PlanCore:
    def __init__(self, owned: Owned, record: Record, work_bytes: int) -> None: ...

class PlanTable:
    _plans: OrderedDict[tuple[Any, ...], PlanCore]
    _hits: int
    _evictions: int
    def _find(self, key: tuple[Any, ...]) -> PlanCore | None: ...
    def _add(self, key: tuple[Any, ...], plan: PlanCore) -> None: ...
    def _shrink(self, size: int) -> None: ...

def is_ready(array: ArrayCore, real: bool) -> bool: ...
def transform(x: _A, inverse: bool, real_length: int, out: _A | None, stream: StreamCore | None) -> _A: ...
