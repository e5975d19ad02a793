from typing import Any, Self

from cudrv.bindings._driver_table import OwnedHandle
from cudrv.graphs._inputs import Inputs
from cudrv.ordering._access_log import AccessLog
from cudrv.streams._selection import ContextCore, StreamCore
from cudrv.streams.stream import AnyStream

class GraphCore:
    context: Any
    _executable: OwnedHandle | None
    _guarded: bool
    _inputs: Inputs | None
    def __init__(self, context: ContextCore) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...
    def _ready(
        self, display_name: str, executable: OwnedHandle, written: dict[AccessLog, bool], inputs: Inputs | None
    ) -> None: ...
    def launch(self, stream: AnyStream = None) -> None:
        """Queue a replay with the captured inputs. It is ordered as one operation on the graph's arrays.

        Args:
            stream: The stream to replay on. Defaults to the current one.

        Raises:
            CaptureError: The graph's capture has not ended or has failed, or the stream's capture cannot take it.
        """
    def __call__(self, *inputs: Any, stream: AnyStream = None) -> None: ...
    def _enqueue(self, values: tuple[Any, ...], stream: StreamCore) -> None: ...
