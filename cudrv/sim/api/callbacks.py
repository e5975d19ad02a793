"""cuFFT's LTO callbacks. Each is linked to PTX with a kernel that calls it for every element."""

import functools
import importlib.resources
import struct
from typing import NamedTuple

import numpy as np

from cudrv.sim.abi import host_bytes, load_text
from cudrv.sim.api import linker
from cudrv.sim.api.launches import run_grid
from cudrv.sim.api.modules import Module, load_module
from cudrv.sim.footprint import Array
from cudrv.sim.fourier import Layout
from cudrv.sim.machine import Context, Machine, Operation
from cudrv.sim.memory import Kind
from cudrv.sim.ptx.kernel import link
from cudrv.sim.status import CallError, FftStatus

# By cufftXtCallbackType, which has these for loads and then for stores.
VALUES = {"float2": np.dtype("c8"), "double2": np.dtype("c16"), "float": np.dtype("f4"), "double": np.dtype("f8")}
_BLOCK = 256


class Request(NamedTuple):
    """What `cufftXtSetJITCallback` was given. As in cuFFT, the name and the code are read when the plan is made."""

    name: int
    code: int
    size: int
    value: str
    stores: bool
    caller_info: int


class Callback(NamedTuple):
    module: Module
    caller_info: int

    def visit(self, machine: Machine, operation: Operation, address: int, layout: Layout, values: Array) -> Array:
        """Call it for each element of `layout`: it stores `values`, or loads what this returns."""
        context, count = self.module.context, values.size
        offsets = sum(index * stride for index, stride in zip(np.indices(layout.shape), layout.strides, strict=True))
        tables = [np.asarray(offsets // layout.dtype.itemsize, np.uint64), np.ascontiguousarray(values, layout.dtype)]
        places = [
            machine.memory.allocate(Kind.VARIABLE, table.nbytes, context.device.index, context) for table in tables
        ]
        try:
            for place, table in zip(places, tables, strict=True):
                place.bytes_at(place.base, place.size)[:] = table.reshape(-1).view(np.uint8)
            packed = struct.pack("5Q", address, self.caller_info, *(place.base for place in places), count)
            shape = (-(-count // _BLOCK), 1, 1), (_BLOCK, 1, 1)
            kernel = link(self.module.program, "visit")
            run_grid(machine, operation, self.module, kernel, *shape, np.frombuffer(packed, np.uint8).copy())
            return places[1].data[: places[1].size].view(layout.dtype).reshape(layout.shape).copy()
        finally:
            operation.touched = [touch for touch in operation.touched if touch[0] not in places]
            for place in places:
                machine.memory.free(place)


def link_callbacks(machine: Machine, context: Context, requests: list[Request]) -> list[Callback]:
    """Each sees the code of all, so that names defined twice fail as they may in cuFFT."""
    codes = tuple(host_bytes(request.code, request.size).tobytes() for request in requests)
    capability = machine.model.card.capability
    texts = [_linked(codes, load_text(each.name), each.value, each.stores, capability) for each in requests]
    return [
        Callback(load_module(machine, context, text), request.caller_info)
        for text, request in zip(texts, requests, strict=True)
    ]


@functools.lru_cache(64)
def _linked(codes: tuple[bytes, ...], name: str, value: str, stores: bool, capability: tuple[int, int]) -> str:
    arch = linker.nearest_architecture(capability)
    visitor = _visitor(name, value, stores, arch)
    try:
        return linker.link_to_ptx([*codes, visitor], arch)
    except linker.LinkError as error:
        raise CallError(FftStatus.NVJITLINK_FAILURE, f"the callback {name} did not link: {error}") from None


@functools.lru_cache(64)
def _visitor(name: str, value: str, stores: bool, arch: int) -> bytes:
    source = importlib.resources.files("cudrv.kernels_cu").joinpath("sim_callbacks.cu").read_bytes()
    macros = f"#define CALLBACK {name}\n#define VALUE {value}\n#define STORES {stores:d}\n".encode()
    try:
        return linker.compile_to_lto_ir(macros + source, "sim_callbacks.cu", arch)
    except linker.LinkError:
        raise CallError(FftStatus.NVRTC_FAILURE, f"{name!r} is not a function's name") from None
