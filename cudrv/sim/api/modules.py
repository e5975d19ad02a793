"""Modules, their functions and their variables."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field

from cuda.bindings import driver

from cudrv.sim import specification
from cudrv.sim.abi import Int, Pointer, Size, enum_name, load_text, serves, store, store_if_wanted
from cudrv.sim.machine import Context, Machine, Thread
from cudrv.sim.memory import Allocation, Kind
from cudrv.sim.model import Card
from cudrv.sim.ptx import syntax
from cudrv.sim.ptx.kernel import Kernel, function_addresses, initialize, link
from cudrv.sim.status import CallError, NotModelledError, Status, require

_MACHINE_CODE = (b"\x7fELF", b"\x50\xed\x55\xba")
# There is no register allocation to ask. This many never limits occupancy.
_REGISTERS = 32


@dataclass(eq=False)
class Module:
    context: Context
    program: syntax.Program
    addresses: dict[syntax.Variable | syntax.Function, int]
    variables: dict[str, Allocation] = field(default_factory=dict)
    functions: dict[str, int] = field(default_factory=dict)

    def free_variables(self, machine: Machine) -> None:
        # Destroying the context has freed them already.
        for allocation in self.variables.values():
            if allocation.base in machine.memory.live:
                machine.memory.free(allocation)


@dataclass(eq=False)
class Function:
    context: Context
    module: Module
    kernel: Kernel
    card: Card
    max_dynamic_shared: int
    carveout: int = -1

    @property
    def max_threads(self) -> int:
        directives = self.kernel.function.directives
        bound = directives.get("maxntid") or directives.get("reqntid")
        return math.prod(bound) if bound else specification.MAX_THREADS_PER_BLOCK


def function_of(thread: Thread, handle: int) -> Function:
    function = thread.machine.lookup(handle, Function)
    function.context.check()
    return function


def _module(thread: Thread, handle: int) -> Module:
    module = thread.machine.lookup(handle, Module)
    module.context.check()
    return module


@serves("cuModuleLoadData")
def _load(thread: Thread, out: Pointer, image: Pointer) -> None:
    machine, context, text = thread.machine, thread.context(), load_text(image)
    require(out)
    is_ptx = text[:4].encode("latin-1") not in _MACHINE_CODE
    require(is_ptx, Status.NO_BINARY_FOR_GPU, "the simulator runs PTX, not a cubin or a fatbin")
    if version := re.search(r"(?m)^\s*\.version\s+(\d+)\.(\d+)", text):
        require(machine.model.reads_ptx((int(version[1]), int(version[2]))), Status.UNSUPPORTED_PTX_VERSION)
    store("Q", out, machine.register(load_module(machine, context, text)))


def load_module(machine: Machine, context: Context, text: str) -> Module:
    program = syntax.parse(text)
    major, minor = machine.model.card.capability
    require(program.target <= 10 * major + minor, Status.INVALID_PTX, f"PTX for sm_{program.target} is too new")
    machine.stall(context)
    module = Module(context, program, function_addresses(program))
    variables = [v for v in program.variables.values() if v.space in ("global", "const") and not v.external]
    for variable in variables:
        allocation = machine.memory.allocate(Kind.VARIABLE, variable.size, context.device.index, context)
        module.variables[variable.name], module.addresses[variable] = allocation, allocation.base
    by_name = {item.name: address for item, address in module.addresses.items()}
    try:
        for variable in variables:
            allocation = module.variables[variable.name]
            initialize(variable, allocation.bytes_at(allocation.base, allocation.size), by_name)
    except CallError:
        module.free_variables(machine)
        raise
    return module


@serves("cuModuleUnload")
def _unload(thread: Thread, handle: Pointer) -> None:
    machine, module = thread.machine, _module(thread, handle)
    require(thread.context() is module.context, Status.INVALID_CONTEXT, "the module's context is not current")
    machine.stall(module.context)
    module.free_variables(machine)
    for dead in (handle, *module.functions.values()):
        del machine.handles[dead]


@serves("cuModuleGetFunction")
def _get_function(thread: Thread, out: Pointer, handle: Pointer, symbol: Pointer) -> None:
    module, name = _module(thread, handle), load_text(symbol)
    require(name in module.program.functions and module.program.functions[name].is_kernel, Status.NOT_FOUND)
    if name not in module.functions:
        kernel = link(module.program, name)
        spare = specification.SHARED_PER_BLOCK - kernel.static_shared_bytes
        require(spare >= 0, Status.INVALID_PTX, f"{name} has more than 48 KiB of static shared memory")
        module.functions[name] = thread.machine.register(
            Function(module.context, module, kernel, thread.machine.model.card, spare)
        )
    store("Q", out, module.functions[name])


@serves("cuModuleGetFunctionCount")
def _count_functions(thread: Thread, out: Pointer, handle: Pointer) -> None:
    store("I", out, sum(function.is_kernel for function in _module(thread, handle).program.functions.values()))


@serves("cuModuleGetGlobal")
def _get_global(thread: Thread, address: Pointer, size: Pointer, handle: Pointer, symbol: Pointer) -> None:
    allocation = _module(thread, handle).variables.get(load_text(symbol))
    if allocation is None:
        raise CallError(Status.NOT_FOUND)
    store_if_wanted("Q", address, allocation.base)
    store_if_wanted("Q", size, allocation.size)


def _attribute_name(attribute: int) -> str:
    return enum_name(driver.CUfunction_attribute, attribute).removeprefix("CU_FUNC_ATTRIBUTE_")


@serves("cuFuncGetAttribute")
def _get_attribute(thread: Thread, out: Pointer, attribute: Int, handle: Pointer) -> None:
    function, name = function_of(thread, handle), _attribute_name(attribute)
    kernel, program = function.kernel, function.module.program
    cluster = [*kernel.function.directives.get("reqnctapercluster", (0, 0, 0)), 1, 1]
    values = {
        "MAX_THREADS_PER_BLOCK": function.max_threads,
        "SHARED_SIZE_BYTES": kernel.static_shared_bytes,
        "CONST_SIZE_BYTES": sum(variable.size for variable in program.variables.values() if variable.space == "const"),
        "LOCAL_SIZE_BYTES": kernel.local_bytes,
        "NUM_REGS": _REGISTERS,
        "PTX_VERSION": program.target,
        "BINARY_VERSION": program.target,
        "CACHE_MODE_CA": 0,
        "MAX_DYNAMIC_SHARED_SIZE_BYTES": function.max_dynamic_shared,
        "PREFERRED_SHARED_MEMORY_CARVEOUT": function.carveout,
        "CLUSTER_SIZE_MUST_BE_SET": int("explicitcluster" in kernel.function.directives),
        "REQUIRED_CLUSTER_WIDTH": cluster[0],
        "REQUIRED_CLUSTER_HEIGHT": cluster[1],
        "REQUIRED_CLUSTER_DEPTH": cluster[2],
    }
    if name not in values:
        raise NotModelledError(f"the function attribute {name}")
    store("i", out, values[name])


@serves("cuFuncSetAttribute")
def _set_attribute(thread: Thread, handle: Pointer, attribute: Int, value: Int) -> None:
    function, name = function_of(thread, handle), _attribute_name(attribute)
    if name == "MAX_DYNAMIC_SHARED_SIZE_BYTES":
        require(0 <= value <= thread.machine.model.shared_per_block - function.kernel.static_shared_bytes)
        function.max_dynamic_shared = value
    elif name == "PREFERRED_SHARED_MEMORY_CARVEOUT":
        require(-1 <= value <= 100)
        function.carveout = value
    else:
        raise NotModelledError(f"setting the function attribute {name}")


@serves("cuFuncGetParamInfo")
def _parameter_info(thread: Thread, handle: Pointer, index: Size, offset: Pointer, size: Pointer) -> None:
    parameters = function_of(thread, handle).kernel.function.parameters
    require(index < len(parameters))
    store("Q", offset, parameters[index].offset)
    store_if_wanted("Q", size, parameters[index].size)
