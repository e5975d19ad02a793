"""The part of NVML that tells what to compile for."""

from cudrv.sim.abi import Pointer, UInt, serves, store
from cudrv.sim.machine import Thread


@serves("nvmlInit_v2", "nvmlShutdown", needs_init=False)
def _start_or_stop(thread: Thread) -> None:
    """It has no state, and does not start the driver."""


@serves("nvmlDeviceGetCount_v2", needs_init=False)
def _count(thread: Thread, out: Pointer) -> None:
    store("I", out, len(thread.machine.devices))


@serves("nvmlDeviceGetHandleByIndex_v2", needs_init=False)
def _handle(thread: Thread, index: UInt, out: Pointer) -> None:
    store("Q", out, thread.machine.device(index).index + 1)


@serves("nvmlDeviceGetCudaComputeCapability", needs_init=False)
def _capability(thread: Thread, handle: Pointer, major: Pointer, minor: Pointer) -> None:
    thread.machine.device(handle - 1)
    for out, part in zip((major, minor), thread.machine.model.card.capability, strict=True):
        store("i", out, part)
