from collections.abc import Callable
from typing import Any, NoReturn

from cudrv._hot.array import ArrayCore
from cudrv._hot.native import Owned
from cudrv._hot.order import Record

def bind(address_of: Callable[[str], int], on_error: Callable[[str, int], NoReturn]) -> None: ...

class PlanCore:
    handle: int
    record: Record
    work_bytes: int
    exposed: bool
    arrays: tuple[ArrayCore, ...]
    def __init__(
        self, title: str, owned: Owned, record: Record, work_bytes: int, arrays: tuple[ArrayCore, ...]
    ) -> None: ...

class Entry:
    plan: Any
    last_use: int

class PlanTable:
    _hits: int
    def _use(self, entry: Entry | None) -> PlanCore | None: ...
    def _new_entry(self, plan: PlanCore) -> Entry: ...
