from collections.abc import Callable
from typing import Any, TypeVar

from cudrv.kernels._arguments import Packer
from cudrv.kernels._rules import Place
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._timeline import Timeline

_T = TypeVar("_T")

class PreparedLaunch:
    function: Any
    """Its `Function`."""
    packer: Packer
    values: bytes
    """The packed arguments."""
    offsets: list[int]
    """Where each parameter starts in `values`."""
    places: list[Place]
    uses: list[tuple[AccessLog, bool]]
    """All that it is ordered by, each with whether it writes."""
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int
    attribute_count: int
    attributes: bytes
    """An array of `CUlaunchAttribute`."""
    def enqueue(self, timeline: Timeline, uses: list[tuple[AccessLog, bool]], then: Callable[[], _T]) -> _T:
        """Queue it as an operation on `uses`, and call `then` before anything else can be queued on the stream."""
