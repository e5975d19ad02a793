from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypeVar

from cudrv.kernels._arguments import Packer
from cudrv.kernels._array_arguments import Preparation
from cudrv.kernels._reach import ReachCheck
from cudrv.kernels.access_checks import AccessChecks
from cudrv.streams._selection import ContextCore
from cudrv.streams.stream import AnyStream

_Dims: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_K = TypeVar("_K", bound=KernelCore)

class Function:
    handle: int
    occupancy: Any
    parameters: object
    reach: ReachCheck | None
    access_checks: AccessChecks | None
    def __init__(self, context: ContextCore, occupancy: object, writes_variables: bool) -> None: ...

class KernelCore:
    _packer: Packer
    def __init__(self, packer: Packer, load: Callable[[ContextCore], Function]) -> None: ...
    def __call__(
        self,
        *args: object,
        grid: _Dims | None = None,
        block: _Dims | None = None,
        threads: _Dims | None = None,
        shared: SupportsIndex = 0,
        stream: AnyStream = None,
        cluster: _Dims | None = None,
        cooperative: bool = False,
        overlap: bool = False,
        reads: Iterable[object] | None = None,
        writes: Iterable[object] | None = None,
        **named: object,
    ) -> None:
        """Check the arguments against the kernel's signature, and queue a launch.

        Give either `threads`, with or without `block`, or both `grid` and `block`. Dimensions are an integer or a tuple
        of up to three.

        Args:
            *args: The kernel's arguments.
            grid: The number of blocks.
            block: The threads in a block. With `threads`, it defaults to a size with the best occupancy.
            threads: The total number of threads, which is rounded up to whole blocks and clusters.
            shared: The bytes of dynamic shared memory for each block.
            stream: The stream to launch on. Defaults to the current one.
            cluster: The blocks in a thread block cluster.
            cooperative: True for a cooperative launch, whose grid `resident_blocks` limits.
            overlap: True to let it start before the stream's previous kernel has ended, for which it must wait itself.
            reads: Arrays that the kernel reads by bare addresses, for cudrv to order.
            writes: The same, for arrays that it writes.
            **named: More of the kernel's arguments, by their C++ names.

        Raises:
            ArgumentError: The arguments do not match the signature, an array is on another device, or the kernel would
                run past an array or its shared memory.
            TypeError: An option has the wrong type, or the grid is not given in one of the two ways.
            ValueError: The options pass a limit of the kernel or the device.
        """
    def _function(self, context: ContextCore) -> Function: ...
    def _launch_prepared(self, args: list[Any], keywords: dict[str, Any], preparation: Preparation) -> None: ...

def use_vectorcall(subclass: type[_K]) -> type[_K]: ...
