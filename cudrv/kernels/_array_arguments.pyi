from collections.abc import Callable
from typing import Any

from cudrv.arrays._array import ArrayCore
from cudrv.kernels._rules import Rule

def check_only(pointer: Rule, array: ArrayCore, allows_addresses: bool) -> None: ...

class Preparation:
    found: list[tuple[Any, bool]]
    launch: Any
    def replace(
        self, prepared: list[Any], upload: Callable[[bytes], ArrayCore] | None, queues: bool = True
    ) -> None: ...
