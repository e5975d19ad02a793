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
from cudrv.sim.model import Model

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
    "skip_spinning",
    "take_reports",
]


def install(
    devices: int = 1,
    memory: int | str = loader.DEFAULT_MEMORY,
    *,
    gpu: str = "h100",
    driver: int | None = None,
    pools: bool = True,
    peer_access: bool = False,
) -> None:
    """Give this process simulated GPUs. Child processes do not inherit them.

    Args:
        devices: The number of GPUs.
        memory: The memory of each, in bytes or as a size such as `"2GiB"`.
        gpu: The card whose architecture and limits they have: "v100", "t4", "a100", "h100", "b200" or "rtx5090".
        driver: A release of the driver, such as 525. It lacks the functions and refuses the PTX that came later.
        pools: False for cards with no memory pools.
        peer_access: True for cards that can reach each other's memory.

    Raises:
        ValueError: `devices` or `memory` is not positive, or the simulator has no such `gpu` or `driver`.
        RuntimeError: NVIDIA's driver or cuFFT is already loaded.
    """
    model = Model(gpu, driver, bool(pools), bool(peer_access)).checked()
    loader.install(loader.check_devices(devices), loader.parse_size(memory), model)


def installed() -> bool:
    """Return True if this process runs on the simulator, by `install()` or under `python -m cudrv.sim`."""
    return loader.current() is not None


def calls() -> Counter[str]:
    """Count the calls of each driver and cuFFT function so far.

    Returns:
        A copy of the counts, by C name without a version suffix.

    Raises:
        RuntimeError: The simulator is not installed.
    """
    with _simulator() as simulator:
        return simulator.calls.copy()


def live_handles() -> dict[str, int]:
    """Count the driver and cuFFT objects that exist, apart from primary contexts and default pools.

    Returns:
        The numbers of `streams`, `events`, `modules`, `allocations`, `host_allocations`, `pools`, `plans` and
        `contexts`. While any graph exists, `graphs` is listed too.

    Raises:
        RuntimeError: The simulator is not installed.
    """
    from cudrv.sim.api import count_handles

    with _simulator() as simulator:
        return count_handles(simulator.machine)


def fail_call(n: int = 1, *, name: str | None = None, status: int | None = None) -> Failure:
    """Make a later driver or cuFFT call fail without any effect. The error is never sticky.

    Args:
        n: Which call fails, where 1 is the next.
        name: Count only the calls of this C function.
        status: The status to return; by default `CUDA_ERROR_OPERATING_SYSTEM` or `CUFFT_SETUP_FAILED`.

    Returns:
        A `Failure`, which shows whether the call has failed and can cancel it.

    Raises:
        ValueError: `n` is below 1.
        RuntimeError: The simulator is not installed.
    """
    if n < 1:
        raise ValueError(f"n counts from 1, the next call; got {n}")
    failure = Failure(n, name, status)
    with _simulator() as simulator:
        simulator.failures.append(failure)
    return failure


def take_reports() -> list[str]:
    """Remove and return the reports of races and faults. Each was also printed to standard error.

    Returns:
        The reports since the last call.

    Raises:
        RuntimeError: The simulator is not installed.
    """
    with _simulator() as simulator:
        return simulator.machine.take_reports()


def clear_faults() -> None:
    """Clear every context's sticky error, so that a test can cause one without ending its process.

    Raises:
        RuntimeError: The simulator is not installed.
    """
    with _simulator() as simulator:
        simulator.machine.clear_faults()


def set_step_limit(steps: int) -> int:
    """Set the amount of work after which a kernel is reported as never ending.

    Args:
        steps: The new limit.

    Returns:
        The previous limit.

    Raises:
        ValueError: `steps` is not positive.
        RuntimeError: The simulator is not installed.
    """
    if steps < 1:
        raise ValueError(f"the step limit must be positive, not {steps}")
    with _simulator() as simulator:
        before, simulator.machine.step_limit = simulator.machine.step_limit, steps
    return before


def skip_spinning(skip: bool) -> None:
    """Choose whether a thread that spins on a query, as cudrv's waits do, moves the clock as a synchronize does.

    Args:
        skip: True makes waits for slow kernels take no real time. By default they take their full time.

    Raises:
        RuntimeError: The simulator is not installed.
    """
    with _simulator() as simulator:
        simulator.machine.skips_spinning = skip


@contextmanager
def _simulator() -> Iterator[Dispatcher]:
    simulator = loader.current()
    if simulator is None:
        raise RuntimeError("The simulator is not installed. Call cudrv.sim.install() first.")
    with simulator.lock:
        yield simulator
