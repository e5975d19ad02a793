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
    arrays: list[tuple[Any, ...]] | None
    """The fields of a `Given` for each array, if debug mode checks the launch."""
    declares: bool
    """Whether such a launch has `reads=` or `writes=`."""
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared: int
    attribute_count: int
    attributes: bytes
    """An array of `CUlaunchAttribute`."""
    def moved(self, function: Any, values: bytes) -> PreparedLaunch:
        """Return it with other packed arguments, for the kernel's `Function` in any context, and with no uses."""

    def enqueue(
        self, timeline: Timeline, uses: list[tuple[AccessLog, bool]], then: Callable[[], _T], table: int = 0
    ) -> _T:
        """Queue it as an operation on `uses`, and call `then` before anything else can be queued on the stream.

        `table` is the address of a `CheckedLaunch`'s table.
        """
