"""`Kernel`: its signature and attributes. The launch itself is in `_launch`."""

import functools
import inspect
import math
import operator
from collections.abc import Sequence
from typing import Self

from cudrv.compiler.binaries.binary import Binary, Entry
from cudrv.compiler.types.ctype import Kind
from cudrv.errors import CompileError
from cudrv.kernels._arguments import Packer
from cudrv.kernels._launch import Function, KernelCore, use_vectorcall
from cudrv.kernels.occupancy import Attributes, KernelOccupancy
from cudrv.kernels.packed_parameters import PackedParameters
from cudrv.kernels.parameter_names import ParameterNames, SignatureOfInstance
from cudrv.kernels.parameters import rule_for
from cudrv.kernels.program import Program
from cudrv.kernels.slow_launch import launch_slowly
from cudrv.streams._selection import ContextCore, resolve_context


@use_vectorcall
class Kernel(KernelCore):
    """A `__global__` function, from `Module.kernel`. Calling it checks the arguments and queues a launch.

    A call takes the kernel's arguments by position or by their C++ names, and these launch options by keyword. Give
    either `threads`, with or without `block`, or both `grid` and `block`. Dimensions are an integer or a tuple of up to
    three.

    | option | meaning |
    |---|---|
    | `threads` | The total number of threads, which is rounded up to whole blocks and clusters. |
    | `grid` | The number of blocks. |
    | `block` | The threads in a block. With `threads`, it defaults to a size with the best occupancy. |
    | `shared` | The bytes of dynamic shared memory for each block. Defaults to 0. |
    | `stream` | The stream to launch on. Defaults to the current one. |
    | `cluster` | The blocks in a thread block cluster. |
    | `cooperative` | True for a cooperative launch, whose grid `resident_blocks` limits. |
    | `overlap` | True to let it start before the stream's previous kernel has ended, for which it must wait itself. |
    | `reads`, `writes` | Arrays that the kernel reaches by bare addresses, for cudrv to order. |

    A call raises `ArgumentError` if the arguments do not match the signature or the kernel is certain to run past an
    array, and `ValueError` if the options pass a limit of the kernel or the device.
    """

    name: str
    """Its C++ name, with any namespace and template arguments."""
    signature: str
    """The parameter types, such as "float, const float*, float*, int"; or their sizes, where only those are known."""

    _launch_slowly = launch_slowly
    __signature__ = SignatureOfInstance()

    def __init__(self, entry: Entry, program: Program, declared: str | None = None) -> None:
        self._program, self._symbol, self._declared = program, entry.symbol, declared
        self.name = entry.name
        parameters, names = entry.parameters, entry.names
        if parameters is None or declared is not None:
            from cudrv.kernels import loaded_types

            parameters, names = loaded_types.parameters_of(entry, program, declared)
        self._types = [str(parameter) for parameter in parameters]
        self.signature = ", ".join(self._types)
        display_name = f"{self.name}({self.signature})"
        if any(parameter.kind is Kind.REFERENCE for parameter in parameters):
            raise CompileError(f"{display_name} cannot be launched: it takes a reference. Use a pointer or a value.")
        rules, known = [rule_for(parameter) for parameter in parameters], ParameterNames(names, len(parameters))
        packer = Packer(display_name, rules, known, _texture_reads(program.first, entry.symbol))
        self._parameters = PackedParameters(self.name, parameters, known, packer.offsets)
        super().__init__(packer, functools.partial(_load, entry.symbol, display_name, program, self._parameters))
        listed = ", ".join(f"{ctype} {name}".strip() for ctype, name in zip(self._types, known.in_cpp, strict=True))
        self.__doc__ = f"{self.name}({listed})\n\nCall it with these arguments, and the options of cudrv.Kernel."

    def _call_signature(self) -> inspect.Signature:
        return self._packer.names.signature(self._types)

    def resolve(self, /, *args: object, **named: object) -> "Kernel":
        """Return the kernel that a call with these arguments launches: this one, unless it is a `KernelFamily`.

        Args:
            *args: The kernel's arguments, without launch options.
            **named: More of them, by name.
        """
        return self

    @property
    def handle(self) -> int:
        """The raw `CUfunction` in `cudrv.context()`. It lives as long as this object."""
        return self._function(resolve_context(None)).handle

    @property
    def attributes(self) -> Attributes:
        """The kernel's use of registers and memory, its occupancy and its known reach, in `cudrv.context()`."""
        from cudrv.kernels.overruns import known_pointers

        occupancy: KernelOccupancy = self._function(resolve_context(None)).occupancy
        return occupancy.attributes(known_pointers(occupancy.image.binary, occupancy.symbol, self._parameters))

    def resident_blocks(self, block: int | Sequence[int], shared: int = 0) -> int:
        """Count the blocks that the device can run at once, which is the largest grid of a cooperative launch.

        Args:
            block: The threads in a block, as an integer or one for each axis.
            shared: The bytes of dynamic shared memory for each block.

        Returns:
            The number of blocks, or 0 if the block is too large for this kernel.

        Raises:
            ValueError: `block` is less than 1, or `shared` is negative or passes the device's limit.
        """
        extents = [operator.index(extent) for extent in (block if isinstance(block, Sequence) else [block])]
        occupancy: KernelOccupancy = self._function(resolve_context(None)).occupancy
        if min(extents, default=0) < 1 or operator.index(shared) < 0:
            raise ValueError(f"block must be at least 1 and shared at least 0, got {block!r} and {shared!r}")
        if math.prod(extents) > occupancy.max_threads:
            return 0
        return occupancy.resident_blocks(math.prod(extents), shared)

    def __copy__(self) -> Self:
        """Return a copy with variables of its own, as `copy.deepcopy` and pickling do."""
        import copy

        return copy.deepcopy(self)

    def __repr__(self) -> str:
        return f"<cudrv.Kernel {self.name}({self.signature})>"


def _load(
    symbol: str, display_name: str, program: Program, parameters: PackedParameters, context: ContextCore
) -> Function:
    from cudrv.kernels.overruns import reach_check

    image, symbol = program.image_in(context), program.symbol_in(context, symbol)
    function = Function(context, KernelOccupancy(image, symbol, display_name), image.binary.may_write_variables(symbol))
    function.reach = reach_check(program, image.binary, symbol, parameters)
    function.parameters = parameters
    if image.checks is not None:
        from cudrv.kernels.access_checks import AccessChecks

        function.access_checks = AccessChecks(image, image.checks, parameters)
    return function


def _texture_reads(binary: Binary, symbol: str) -> dict[tuple[int, int] | None, tuple[str, ...]]:
    """Return a kernel's part of `Binary.texture_reads`, as `Packer` takes it."""
    found: dict[tuple[int, int] | None, tuple[str, ...]] = {None: binary.texture_reads.get(symbol, ())}
    for place, ways in binary.texture_reads.items():
        if place.startswith(f"{symbol}_param_"):
            index, offset = place.rpartition("_")[2].split("+")
            found[int(index), int(offset)] = ways
    return found
