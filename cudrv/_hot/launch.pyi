from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypeVar

from cudrv._hot.arguments import Packer
from cudrv._hot.order import Record
from cudrv._hot.selection import ContextCore, StreamCore

_Dims: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_K = TypeVar("_K", bound=KernelCore)

def set_mirror_launcher(launcher: Callable[[KernelCore, list[object], list[bool], dict[str, Any]], None]) -> None: ...

class ModuleRecord(Record):
    launches_write: bool

class Function:
    handle: int
    def __init__(
        self, handle: int, context: ContextCore, image: object, max_threads: int, fit: Callable[[int], int]
    ) -> None: ...

class KernelCore:
    def __init__(self, packer: Packer, load: Callable[[ContextCore], Function]) -> None: ...
    def __call__(
        self,
        *args: object,
        grid: _Dims | None = None,
        block: _Dims | None = None,
        threads: _Dims | None = None,
        shared: SupportsIndex = 0,
        stream: StreamCore | None = None,
        reads: Iterable[object] = (),
        writes: Iterable[object] = (),
    ) -> None: ...
    def _function(self, context: ContextCore) -> Function: ...

def use_vectorcall(subclass: type[_K]) -> type[_K]: ...
