"""Initialisation, error names and device properties."""

import ctypes
from functools import cache

from cuda.bindings import driver

from cudrv.sim import specification
from cudrv.sim.abi import Int, Pointer, UInt, enum_name, serves, store
from cudrv.sim.machine import Thread
from cudrv.sim.status import require

# The number of the first device attribute that came with a CUDA version.
_FIRST_ATTRIBUTES = {130: 12020, 135: 12060, 136: 12080}


@serves("cuInit", needs_init=False)
def _init(thread: Thread, flags: UInt) -> None:
    require(flags == 0)
    thread.machine.initialized = True


@serves("cuDriverGetVersion", needs_init=False)
def _driver_version(thread: Thread, out: Pointer) -> None:
    store("i", out, thread.machine.model.cuda_version)


@cache
def _lasting(text: str) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(text.encode())


@serves("cuGetErrorName", "cuGetErrorString", needs_init=False)
def _error_text(thread: Thread, status: Int, out: Pointer) -> None:
    store("Q", out, 0)
    text = enum_name(driver.CUresult, status)
    if thread.call == "cuGetErrorString":
        faults = [c.fault_text for c in thread.machine.contexts() if c.fault == status]
        words = text.removeprefix("CUDA_ERROR_").replace("_", " ").lower() if status else "no error"
        text = f"{words} ({faults[0]})" if faults else words
    store("Q", out, ctypes.addressof(_lasting(text)))


@serves("cuDeviceGetCount")
def _count(thread: Thread, out: Pointer) -> None:
    store("i", out, len(thread.machine.devices))


@serves("cuDeviceGet")
def _get(thread: Thread, out: Pointer, ordinal: Int) -> None:
    store("i", out, thread.machine.device(ordinal).index)


@serves("cuDeviceGetName")
def _name(thread: Thread, out: Pointer, capacity: Int, device: Int) -> None:
    require(capacity > 0)
    name = f"cudrv simulated GPU {thread.machine.device(device).index}".encode()[: capacity - 1]
    store(f"{len(name) + 1}s", out, name)


@serves("cuDeviceGetUuid")
def _uuid(thread: Thread, out: Pointer, device: Int) -> None:
    store("12si", out, b"cudrv.sim", thread.machine.device(device).index)


@serves("cuDeviceTotalMem")
def _total_memory(thread: Thread, out: Pointer, device: Int) -> None:
    store("Q", out, thread.machine.device(device).total)


@serves("cuDeviceGetAttribute")
def _attribute(thread: Thread, out: Pointer, attribute: Int, device: Int) -> None:
    index = thread.machine.device(device).index
    name = enum_name(driver.CUdevice_attribute, attribute).removeprefix("CU_DEVICE_ATTRIBUTE_")
    model = thread.machine.model
    require(all(model.has_function(since) for first, since in _FIRST_ATTRIBUTES.items() if attribute >= first))
    store("i", out, {**specification.ATTRIBUTES, **model.attributes(), "PCI_BUS_ID": index + 1}.get(name, 0))


@serves("cuDeviceCanAccessPeer")
def _can_access_peer(thread: Thread, out: Pointer, device: Int, peer: Int) -> None:
    """Without it, kernels cannot reach another device's memory. Copies always can."""
    machine = thread.machine
    store("i", out, machine.device(device) is not machine.device(peer) and machine.model.peer_access)
