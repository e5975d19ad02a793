"""Saying why a request for device memory failed."""

from cudrv._api import driver
from cudrv._hot.selection import ContextCore
from cudrv.errors import OutOfMemoryError
from cudrv.memory.sources import UserSource
from cudrv.memory.stock import Stock
from cudrv.sizes import format_size


def shortage(context: ContextCore, stock: Stock, nbytes: int) -> OutOfMemoryError:
    """The error for a request of `nbytes`, with the figures and the cure."""
    size, device = stock.lists.block_size(nbytes), context.device
    request = format_size(nbytes)
    if format_size(size) != request:
        request += f" (a block of {format_size(size)})"
    held = f"{format_size(stock.live)} live, {format_size(stock.lists.cached)} cached"
    if stock.limit is not None and stock.live + size > stock.limit:
        return OutOfMemoryError(
            f"{request} on device {device.index} would pass the {format_size(stock.limit)} limit ({held}). "
            "Raise memory_limit or free arrays."
        )
    if (largest := stock.lists.largest_free()) is not None:
        return OutOfMemoryError(
            f"{request} does not fit in the {format_size(stock.lists.reserved)} arena of device {device.index} "
            f"({format_size(stock.live)} live; the largest free range is {format_size(largest)}). "
            "Raise arena_bytes or free arrays."
        )
    if isinstance(stock.source, UserSource):
        return OutOfMemoryError(f"The source of device {device.index} could not give {request} (cudrv holds {held}).")
    with context._gate.passage():
        free = driver.free_memory()
    return OutOfMemoryError(
        f"{request} does not fit on device {device.index}, which has {format_size(free)} free of "
        f"{format_size(device.total_memory)} (cudrv holds {held}). Free arrays, or other libraries' caches."
    )
