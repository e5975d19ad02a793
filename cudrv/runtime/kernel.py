"""Kernels."""

import functools

from cudrv._hot.arguments import Packer
from cudrv._hot.launch import Function, KernelCore, use_vectorcall
from cudrv._hot.selection import ContextCore, resolve_context
from cudrv.compiler.build import Entry
from cudrv.compiler.signature import Passing
from cudrv.errors import CompileError
from cudrv.runtime.parameters import rule_for
from cudrv.runtime.program import Program


@use_vectorcall
class Kernel(KernelCore):
    """A `__global__` function, from `Module.kernel`. Calling it checks the arguments and queues a launch.

    `kernel(*args, grid=None, block=None, threads=None, shared=0, stream=None, reads=(), writes=())`

    Give `grid` and `block`, or `threads`, which is rounded up to whole blocks. `shared` is dynamic shared memory in
    bytes. `reads` and `writes` name arrays that the kernel reaches by ways other than its pointer parameters.
    """

    name: str
    signature: str
    """The parameter types, such as "float, const float*, float*, int"."""

    def __init__(self, entry: Entry, program: Program) -> None:
        self._program = program
        self.name = entry.name
        self.signature = ", ".join(map(str, entry.parameters))
        title = f"{self.name}({self.signature})"
        if any(parameter.passing is Passing.REFERENCE for parameter in entry.parameters):
            raise CompileError(f"{title} cannot be launched: it takes a reference. Use a pointer or a value.")
        packer = Packer(title, [rule_for(parameter) for parameter in entry.parameters])
        super().__init__(packer, functools.partial(_load, entry.symbol, title, program))

    @property
    def handle(self) -> int:
        """The raw `CUfunction` in `cudrv.context()`. It lives as long as this object."""
        return self._function(resolve_context(None)).handle

    def __repr__(self) -> str:
        return f"<cudrv.Kernel {self.name}({self.signature})>"


def _load(symbol: str, title: str, program: Program, context: ContextCore) -> Function:
    image = program.image_in(context)
    handle = image.function(symbol)
    max_threads = image.attribute(handle, "max_threads_per_block")
    return Function(handle, context, image, max_threads, functools.partial(image.fit, handle, title))
