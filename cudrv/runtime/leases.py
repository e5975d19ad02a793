"""Choosing a lease's device, and `run`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from cudrv._hot import lease as hot
from cudrv._hot import selection
from cudrv.driver.device import Device, visible_devices
from cudrv.driver.stream import Stream
from cudrv.runtime.context import Context

if TYPE_CHECKING:
    # The compiled ones are used as they are, but their layer cannot name these types.
    class Lease(hot.Lease):
        context: Context
        stream: Stream

    def lease(device: int | str | Device | None = None, *, timeout: float | None = None) -> Lease: ...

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


hot.set_device_chooser(_least_busy)


def run(action: Callable[Concatenate[Lease, _P], _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Call `action(lease, *args, **kwargs)` inside a lease, and return its result once its work is done."""
    with lease() as held:
        return action(held, *args, **kwargs)
