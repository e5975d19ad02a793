"""A simulated GPU behind the C interfaces of the CUDA driver and cuFFT. It is stricter than hardware.

Run a program on it with `python -m cudrv.sim`, or call `install()` before anything uses CUDA.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cudrv.sim import loader
from cudrv.sim.failure import Failure

if TYPE_CHECKING:
    from cudrv.sim.dispatch import Dispatcher

__all__ = [
    "Failure",
    "calls",
    "clear_faults",
    "fail_call",
    "install",
    "installed",
    "live_handles",
    "set_step_limit",
    "take_reports",
]


def install(devices: int = 1, memory: int | str = loader.DEFAULT_MEMORY) -> None:
    """Give this process `devices` simulated GPUs of `memory` each. Child processes do not inherit them."""
    loader.install(loader.check_devices(devices), loader.parse_size(memory))


def installed() -> bool:
    """Whether this process runs on the simulator, by `install()` or under `python -m cudrv.sim`."""
    return loader.current() is not None


def calls() -> Counter[str]:
    """How often each driver and cuFFT function has been called, by its C name without a version suffix."""
    with _simulator() as simulator:
        return simulator.calls.copy()


def live_handles() -> dict[str, int]:
    """How many streams, events, modules, allocations, host_allocations, pools, plans and contexts exist.

    Primary contexts and default pools are not counted. While any graph exists, graphs are listed too.
    """
    from cudrv.sim.api import count_handles

    with _simulator() as simulator:
        return count_handles(simulator.machine)


def fail_call(n: int = 1, *, name: str | None = None, status: int | None = None) -> Failure:
    """Make the `n`th call from now fail with no effect, counting only calls of `name` if it is given.

    The status defaults to CUDA_ERROR_OPERATING_SYSTEM or CUFFT_SETUP_FAILED, and never sticks.
    """
    if n < 1:
        raise ValueError(f"n counts from 1, the next call; got {n}")
    failure = Failure(n, name, status)
    with _simulator() as simulator:
        simulator.failures.append(failure)
    return failure


def take_reports() -> list[str]:
    """The races and faults found since the last call. Each was also printed to standard error."""
    with _simulator() as simulator:
        return simulator.machine.take_reports()


def clear_faults() -> None:
    """Lift every context's sticky error, so that a test can cause one without ending its process."""
    with _simulator() as simulator:
        simulator.machine.clear_faults()


def set_step_limit(steps: int) -> int:
    """Set the work after which a kernel is taken never to end, and return the limit that held before."""
    if steps < 1:
        raise ValueError(f"the step limit must be positive, not {steps}")
    with _simulator() as simulator:
        before, simulator.machine.step_limit = simulator.machine.step_limit, steps
    return before


@contextmanager
def _simulator() -> Iterator[Dispatcher]:
    simulator = loader.current()
    if simulator is None:
        raise RuntimeError("The simulator is not installed. Call cudrv.sim.install() first.")
    with simulator.lock:
        yield simulator
