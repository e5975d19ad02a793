from typing import Any, Self

from cudrv._hot.any_stream import AnyStream
from cudrv._hot.native import Owned
from cudrv._hot.order import Record
from cudrv._hot.selection import ContextCore, StreamCore

class GraphCore:
    context: Any
    _executable: Owned | None
    def __init__(self, context: ContextCore) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...
    def _ready(self, title: str, executable: Owned, written: dict[Record, bool], guarded: bool) -> None: ...
    def launch(self, stream: AnyStream = None) -> None:
        """Queue a replay. It is ordered against other work on its arrays as one operation."""
    def _enqueue(self, stream: StreamCore) -> None: ...
