from collections.abc import Callable

from cudrv.interop._lifetimes import LentMemory

ALLOCATE: str
FREE: str

def install(function: Callable[[int, int, int], LentMemory]) -> None: ...
def drop_freed() -> None: ...
