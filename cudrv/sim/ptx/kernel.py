"""A kernel with all that it can reach, and the running of its grid."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from cudrv.sim.footprint import Array
from cudrv.sim.memory import round_up
from cudrv.sim.ptx.code import Code
from cudrv.sim.ptx.decode import decode
from cudrv.sim.ptx.scheduler import Scheduler
from cudrv.sim.ptx.spaces import WINDOWS
from cudrv.sim.ptx.special import SCRATCH_REGISTER
from cudrv.sim.ptx.syntax import NAME, Function, Program, Variable
from cudrv.sim.ptx.threads import SHARED_START, WARP, Batch, Launch
from cudrv.sim.ptx.types import constant, literal
from cudrv.sim.specification import SCRATCH_BYTES
from cudrv.sim.status import NotModelledError

# Enough threads to hide NumPy's cost per call, and few enough for their registers to stay in the processor's cache.
_BATCH_LANES = 1 << 15
_BATCH_BYTES = 1 << 22

_ADDRESS = re.compile(rf"(?:(0[xX][0-9A-Fa-f]+)\()?(?:generic\()?({NAME})\)?(?:\+(\d+))?\)?")


class Kernel:
    def __init__(self, program: Program, function: Function) -> None:
        self.program, self.function = program, function
        self._reachable, variables = _reachable(program, function)
        shared = [variable for variable in variables if variable.space == "shared"]
        shared += [variable for callee in self._reachable for variable in callee.body.shared]
        self.shared_addresses: dict[Variable | Function, int] = {}
        self.static_shared_bytes = 0
        uses_scratch = any(SCRATCH_REGISTER in callee.mentions for callee in self._reachable)
        self.scratch_bytes = SCRATCH_BYTES if uses_scratch else 0
        base = SHARED_START + self.scratch_bytes
        for variable in (variable for variable in shared if not variable.external):
            start = round_up(self.static_shared_bytes, variable.align)
            self.shared_addresses[variable], self.static_shared_bytes = base + start, start + variable.size
        dynamic = [variable for variable in shared if variable.external]
        if dynamic:
            self.static_shared_bytes = round_up(self.static_shared_bytes, max(variable.align for variable in dynamic))
        self.shared_addresses |= dict.fromkeys(dynamic, base + self.static_shared_bytes)
        self.local_bytes = sum(callee.body.frame_bytes for callee in self._reachable)
        self.parameter_bytes = max((parameter.offset + parameter.size for parameter in function.parameters), default=0)

    def decoded(self) -> dict[Function, Code]:
        """Raises NotModelledError if any instruction, reached or not, cannot be run."""
        return {function: decode(self.program, function) for function in self._reachable}

    def run(self, launch: Launch, codes: dict[Function, Code]) -> None:
        blocks, lanes = math.prod(launch.grid), round_up(math.prod(launch.block), WARP)
        block_bytes = launch.shared_bytes + lanes * self.local_bytes
        together = max(1, min(_BATCH_LANES // lanes, _BATCH_BYTES // max(block_bytes, 1)))
        if launch.grid_workspace:
            together = blocks
        for first in range(0, blocks, together):
            Scheduler(Batch(launch, first, min(together, blocks - first)), codes).run(self.function)


@lru_cache(maxsize=1024)
def link(program: Program, name: str) -> Kernel:
    return Kernel(program, program.functions[name])


def _reachable(program: Program, kernel: Function) -> tuple[list[Function], list[Variable]]:
    """All that the kernel names, directly or not. An indirect call may reach any function whose address is taken."""
    functions, names = [kernel], set[str]()
    for function in functions:
        names |= function.mentions
        if function.mentions & {"callprototype", "calltargets"}:
            names |= _addresses_taken(program) & program.functions.keys()
        functions += [
            other
            for other in program.functions.values()
            if not other.is_kernel and other.name in names and other not in functions
        ]
    return functions, [variable for variable in program.variables.values() if variable.name in names]


def _addresses_taken(program: Program) -> set[str]:
    initializers = " ".join(text for variable in program.variables.values() for text in variable.initializer)
    code = " ".join(function.text for function in program.functions.values())
    return {*re.findall(NAME, initializers), *re.findall(rf"mov\.[bu]64[^,;]*,\s*({NAME})", code)}


def function_addresses(program: Program) -> dict[Variable | Function, int]:
    return {function: WINDOWS["code"] + 16 * index for index, function in enumerate(program.functions.values())}


def initialize(variable: Variable, data: Array, addresses: Mapping[str, int]) -> None:
    """Write a module variable's first value to `data`."""
    data[:] = 0
    elements = data.view(variable.type.dtype)
    for index, text in enumerate(variable.initializer):
        value = literal(text, variable.type)
        if value is None:
            match = _ADDRESS.fullmatch(text)
            if match is None or match[2] not in addresses:
                raise NotModelledError(f"the initializer `{text}` of {variable.name}")
            address = addresses[match[2]] + int(match[3] or 0)
            # In a packed struct a pointer is spelled byte by byte, each under a mask.
            mask = int(match[1], 16) if match[1] else -1
            value = constant((address & mask) // (mask & -mask), variable.type)
        elements[index] = value[0]
