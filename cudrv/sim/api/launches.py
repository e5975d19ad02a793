"""Kernel launches and occupancy."""

import functools
import math
from collections.abc import Callable

import numpy as np
from cuda.bindings import driver

from cudrv.sim import specification
from cudrv.sim.abi import Int, Pointer, Size, UInt, enum_name, host_bytes, load, serves, store
from cudrv.sim.api.modules import Function, Module, function_of
from cudrv.sim.footprint import Array
from cudrv.sim.machine import Machine, Operation, Thread
from cudrv.sim.memory import Kind, round_up
from cudrv.sim.ptx.kernel import Kernel
from cudrv.sim.ptx.threads import WARP, Dim3, Launch
from cudrv.sim.status import CallError, FaultError, NotModelledError, Status, require

_END, _BUFFER_POINTER, _BUFFER_SIZE = 0, 1, 2
_ATTRIBUTE_BYTES = 72
_IGNORE, _COOPERATIVE, _CLUSTER_DIMENSION, _MAY_OVERLAP, _PRIORITY, _CARVEOUT = 0, 2, 4, 6, 8, 14


def _resident_blocks(function: Function, threads: int, dynamic_shared: int) -> int:
    """How many blocks fit on one multiprocessor."""
    if threads > function.max_threads or dynamic_shared > function.max_dynamic_shared:
        return 0
    card = function.card
    shared = function.kernel.static_shared_bytes + dynamic_shared + card.reserved_shared_bytes
    return min(card.blocks, card.threads // round_up(threads, WARP), card.shared_bytes // round_up(shared or 1, 128))


@serves("cuOccupancyMaxActiveBlocksPerMultiprocessor")
def _occupancy(thread: Thread, out: Pointer, handle: Pointer, threads: Int, dynamic_shared: Size) -> None:
    thread.context()
    require(threads > 0)
    store("i", out, _resident_blocks(function_of(thread, handle), threads, dynamic_shared))


@serves("cuOccupancyMaxPotentialBlockSize")
def _best_block_size(
    thread: Thread, grid: Pointer, block: Pointer, handle: Pointer, callback: Pointer, dynamic_shared: Size, limit: Int
) -> None:
    thread.context()
    function = function_of(thread, handle)
    require(limit >= 0)
    if callback:
        raise NotModelledError("shared memory that depends on the block size")
    largest = min(limit or function.max_threads, function.max_threads)
    sizes = [largest, *range(round_up(largest, WARP) - WARP, 0, -WARP)]
    best = max(sizes, key=lambda size: size * _resident_blocks(function, size, dynamic_shared))
    blocks = _resident_blocks(function, best, dynamic_shared)
    store("i", grid, blocks * specification.MULTIPROCESSORS)
    store("i", block, best if blocks else 0)


def _parameters(kernel: Kernel, pointers: int, extra: int) -> Array:
    packed = np.zeros(kernel.parameter_bytes, np.uint8)
    parameters = kernel.function.parameters
    require(not (pointers and extra))
    if extra:
        options = {}
        while (key := load("Q", extra)[0]) != _END:
            options[key], extra = load("Q", extra + 8)[0], extra + 16
        require(load("Q", options.get(_BUFFER_SIZE, 0))[0] >= len(packed), reason="the parameter buffer is too small")
        packed[:] = host_bytes(options.get(_BUFFER_POINTER, 0), len(packed))
    elif parameters:
        for parameter, address in zip(parameters, load(f"{len(parameters)}Q", pointers), strict=True):
            packed[parameter.offset : parameter.offset + parameter.size] = host_bytes(address, parameter.size)
    return packed


def _check_shape(function: Function, grid: Dim3, block: Dim3, shared: int, cooperative: bool) -> None:
    for what, shape, limits in (("grid", grid, specification.MAX_GRID), ("block", block, specification.MAX_BLOCK)):
        if not all(1 <= extent <= limit for extent, limit in zip(shape, limits, strict=True)):
            raise CallError(Status.INVALID_VALUE, f"the {what} {shape} is empty or passes the limit {limits}")
    threads, directives = math.prod(block), function.kernel.function.directives
    require(
        threads <= function.max_threads, reason=f"{threads} threads pass the kernel's limit of {function.max_threads}"
    )
    require((*directives.get("reqntid", block), 1, 1)[:3] == block, reason="the kernel requires another block shape")
    limit = function.max_dynamic_shared
    require(shared <= limit, reason=f"{shared} bytes of dynamic shared memory pass the kernel's limit of {limit}")
    if math.prod(directives.get("reqnctapercluster", ())) > 1:
        raise NotModelledError("clusters")
    if cooperative:
        resident = _resident_blocks(function, threads, shared) * specification.MULTIPROCESSORS
        require(math.prod(grid) <= resident, Status.COOPERATIVE_LAUNCH_TOO_LARGE)


def run_grid(
    machine: Machine,
    operation: Operation,
    module: Module,
    kernel: Kernel,
    grid: Dim3,
    block: Dim3,
    parameters: Array,
    shared: int = 0,
    cooperative: bool = False,
) -> None:
    context = module.context
    launch = Launch(
        grid,
        block,
        parameters,
        shared_bytes=kernel.scratch_bytes + kernel.static_shared_bytes + shared,
        dynamic_shared_bytes=shared,
        addresses={**module.addresses, **kernel.shared_addresses},
        memory=machine.memory,
        device=context.device.index,
        reaches=context.reaches,
        start_ns=int(operation.start * 1e9),
        step_limit=machine.step_limit,
        report=lambda text: machine.report(f"{operation.name}: {text}"),
        handles=machine.handles,
    )
    workspace = machine.memory.allocate(Kind.VARIABLE, 8, launch.device, context) if cooperative else None
    if workspace is not None:
        workspace.data[:] = 0
        launch.grid_workspace = workspace.base
    try:
        kernel.run(launch, kernel.decoded())
    finally:
        operation.seconds += launch.duration_ns * 1e-9
        operation.touched += [(place, use, footprint) for (place, use), footprint in launch.footprints.items()]
        if workspace is not None:
            machine.memory.free(workspace)


def _launch(
    thread: Thread,
    handle: int,
    shape: tuple[int, ...],
    stream_handle: int,
    pointers: int,
    extra: int,
    cooperative: bool = False,
) -> None:
    context, stream = thread.context(), thread.stream(stream_handle)
    require(stream.context is context, Status.INVALID_HANDLE, "the stream's context is not current")
    thread.machine.submit(stream, *kernel_work(thread, handle, shape, pointers, extra, cooperative))


def kernel_work(
    thread: Thread, handle: int, shape: tuple[int, ...], pointers: int, extra: int, cooperative: bool
) -> tuple[str, Callable[[Operation], None]]:
    """Check a launch, and give its name and work. `shape` is the grid, the block and the dynamic shared bytes."""
    machine, context, function = thread.machine, thread.context(), function_of(thread, handle)
    require(function.context is context, Status.INVALID_HANDLE, "the kernel's context is not current")
    grid, block, shared = (shape[0], shape[1], shape[2]), (shape[3], shape[4], shape[5]), shape[6]
    _check_shape(function, grid, block, shared, cooperative)
    kernel = function.kernel
    parameters = _parameters(kernel, pointers, extra)
    # A kernel that cannot be run is refused before it is queued.
    kernel.decoded()

    def work(operation: Operation, cooperative: bool) -> None:
        if handle not in machine.handles:
            raise FaultError(Status.INVALID_PC, "its module has been unloaded")
        run_grid(machine, operation, function.module, kernel, grid, block, parameters, shared, cooperative)

    return f"kernel {kernel.function.name}", functools.partial(work, cooperative=cooperative)


@serves("cuLaunchKernel", "cuLaunchCooperativeKernel")
def _launch_kernel(
    thread: Thread,
    handle: Pointer,
    grid_x: UInt,
    grid_y: UInt,
    grid_z: UInt,
    block_x: UInt,
    block_y: UInt,
    block_z: UInt,
    shared: UInt,
    stream: Pointer,
    pointers: Pointer,
    extra: Pointer,
) -> None:
    cooperative = thread.call == "cuLaunchCooperativeKernel"  # which has no `extra`
    shape = (grid_x, grid_y, grid_z, block_x, block_y, block_z, shared)
    _launch(thread, handle, shape, stream, pointers, 0 if cooperative else extra, cooperative)


@serves("cuLaunchKernelEx")
def _launch_configured(thread: Thread, config: Pointer, handle: Pointer, pointers: Pointer, extra: Pointer) -> None:
    *shape, stream, attributes, count = load("7IQQI", config)
    cooperative = False
    for index in range(count):
        attribute, *value = load("i4x3I", attributes + index * _ATTRIBUTE_BYTES)
        if attribute == _COOPERATIVE:
            cooperative = bool(value[0])
        elif attribute == _CLUSTER_DIMENSION:
            if value != [1, 1, 1]:
                raise NotModelledError("clusters")
        elif attribute not in (_IGNORE, _MAY_OVERLAP, _PRIORITY, _CARVEOUT):
            raise NotModelledError(enum_name(driver.CUlaunchAttributeID, attribute))
    _launch(thread, handle, tuple(shape), stream, pointers, extra, cooperative)
