"""Choosing a lease's device, and `run`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from cudrv._hot import lease as hot
from cudrv._hot import selection
from cudrv.driver.device import Device, thread_device, visible_devices
from cudrv.driver.stream import Stream
from cudrv.driver.tasks import Wakeup
from cudrv.runtime.context import Context

if TYPE_CHECKING:
    # The compiled ones are used as they are, but their layer cannot name these types.
    class Lease(hot.Lease):
        """One of a device's `max_leases` slots and a pooled stream, held for a `with` block. See `cudrv.lease`."""

        context: Context
        """The context that is selected inside the block."""
        stream: Stream
        """The stream that is selected inside the block."""

    def lease(device: int | str | Device | None = None, *, timeout: float | None = None) -> Lease:
        """Borrow a pooled context and stream: `with` or `async with` selects both, and leaving waits for the work.

        Entering raises `TimeoutError` if no slot comes free in `timeout` seconds. "any" takes the least busy GPU.
        """

else:
    Lease, lease = hot.Lease, hot.lease


_P = ParamSpec("_P")
_T = TypeVar("_T")


def _least_busy() -> selection.ContextCore:
    while True:
        count = visible_devices()
        contexts = selection.open_contexts()
        loads = {index: context._limiter.active + context._limiter.waiting for index, context in contexts.items()}
        # Between idle devices, one that has a context already spares the memory of another.
        _, _, index = min((loads.get(index, 0), index not in loads, index) for index in range(count))
        if index in contexts:
            return contexts[index]
        # Opening is slow, and other threads take slots meanwhile, so the choice is made again.
        selection.resolve_context(index)


async def _open_aside(device: object) -> None:
    """Starting the driver or a context takes up to seconds, so a thread does that."""
    import asyncio

    if not selection.open_contexts():
        await asyncio.to_thread(visible_devices)
    if isinstance(device, str) and device == "any":
        if len(selection.open_contexts()) < visible_devices() and not _has_idle_context():
            await asyncio.to_thread(_least_busy)
        return
    if device is None and selection.selected_context() is None:
        device = thread_device()
    index = device.index if isinstance(device, Device) else device
    if isinstance(index, int) and index not in selection.open_contexts():
        await asyncio.to_thread(selection.resolve_context, index)


def _has_idle_context() -> bool:
    return any(not context._limiter.active for context in selection.open_contexts().values())


hot.set_helpers(_least_busy, _open_aside, Wakeup)


def run(action: Callable[Concatenate[Lease, _P], _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Call `action(lease, *args, **kwargs)` inside a lease, and return its result once its work is done."""
    with lease() as held:
        return action(held, *args, **kwargs)
