"""Giving back all that a closed context holds: its handles, its device memory and its pinned memory."""

import contextlib

from cudrv.bindings import driver
from cudrv.bindings._driver_table import CurrentContext, RawContext
from cudrv.errors import DriverError
from cudrv.memory._all_blocks import abandon, arena_blocks, live_blocks
from cudrv.memory.allocator import Allocator
from cudrv.memory.block_cache import BlockCache
from cudrv.memory.reclaimers import Stage, reclaiming
from cudrv.ordering.release_queue import ReleaseQueue

# The pinned memory of closed contexts that NumPy arrays still view. A plain view checks nothing, so unmapping that
# memory could crash the process.
_still_viewed: list[BlockCache] = []


def wait_for_other_contexts(allocator: Allocator) -> None:
    """Wait for the work on a context's blocks that its own streams do not have, such as another device's copy."""
    lists, pinned = allocator._lists, allocator._pinned._cache.lists
    on_device = arena_blocks(lists) or live_blocks(lists) + lists.cached_blocks()
    for block in on_device + pinned.cached_blocks():
        # The work of a context that has faulted is over.
        with contextlib.suppress(DriverError):
            block.wait()


def give_back(allocator: Allocator, context: RawContext | None, was_reset: bool) -> None:
    """Release everything, even if one step fails. No work may be left.

    Args:
        allocator: The allocator of the closed context.
        context: Another `RawContext` for the same `CUcontext`, or None if that has been destroyed.
        was_reset: Whether the driver has already released all that belongs to the context and not to the device.
    """
    with reclaiming, contextlib.ExitStack() as releases:
        allocator._reclaimers.run(Stage.CLOSE)
        allocator._reclaimers.clear()
        handles, blocks = allocator._release_queue.abandon(was_reset), abandon(allocator._lists)
        pinned, source, pool = allocator._pinned._cache, allocator._cache.source, allocator._pool.abandon()
        if context is None or was_reset:
            abandon(pinned.lists)
        else:
            pinned._release_queue = ReleaseQueue(context)
            _still_viewed.append(pinned)
        # The stack runs these from the last to the first.
        # With no context, only shared memory is left. That belongs to the device, and is unmapped without one.
        if context is not None:
            releases.enter_context(CurrentContext(context, relaxed=True))
            releases.callback(release_unviewed)
        # Releasing a handle subtracts the memory that it held.
        releases.callback(abandon, allocator._lists)
        if pool is not None:
            releases.callback(driver.call, "cuMemPoolDestroy", pool)
        if source is allocator._pool:
            for block in blocks:
                releases.callback(driver.call, "cuMemFree", block.ptr)
        elif not was_reset:
            for block in blocks:
                releases.callback(source.free, block)
        for release in handles:
            releases.callback(release)


def release_unviewed() -> None:
    """Free the pinned memory of closed contexts whose arrays have been dropped."""
    with reclaiming:
        for pinned in _still_viewed.copy():
            context = pinned._release_queue.context
            if exists := context.exists():
                pinned.release_cached()
            if pinned in _still_viewed and not (exists and pinned.lists.reserved):
                _still_viewed.remove(pinned)
                abandon(pinned.lists)
                if exists and context.marker_address:
                    with CurrentContext(context, relaxed=True):
                        driver.call("cuMemFreeHost", context.marker_address)
