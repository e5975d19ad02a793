"""Where an allocator's blocks come from. Call a source inside `ReleaseQueue.relaxed_capture`."""

import operator
from typing import Protocol

from cudrv.bindings import driver
from cudrv.devices.device import Device
from cudrv.errors import DriverError
from cudrv.memory import _source_calls
from cudrv.memory._block import Block
from cudrv.memory._driver_pool import Recycler
from cudrv.memory.reclaimers import reclaiming
from cudrv.ordering._timeline import Timeline
from cudrv.ordering.release_queue import ReleaseQueue

# The alignment that the driver gives, and that cuFFT needs for a work area.
_ALIGNMENT = 256
# The peer is unavailable, invalid, unsupported or one too many, or the driver does not permit or support it. None of
# these keeps the pool from serving its own device.
_PEER_REFUSALS = (46, 101, 217, 711, 800, 801)


class Source(Protocol):
    """What `Allocator.set_source` takes. Both methods are called with the context current."""

    def allocate(self, nbytes: int, /) -> int:
        """Return the address of `nbytes` that any stream may use at once, or raise `MemoryError`."""

    def free(self, ptr: int, nbytes: int, /) -> object:
        """Take back a block, on which no work is left."""


class BlockSource(Protocol):
    """What the allocator itself calls. Whatever either method raises, `block.ptr` is 0 if the block has no memory."""

    def allocate(self, block: Block, /) -> None: ...

    def free(self, block: Block, /) -> None: ...


class PoolSource:
    """A private `CUmemoryPool`. Unlike `cuMemFree`, freeing a block to it does not synchronize the device."""

    def __init__(self, device: Device, release_queue: ReleaseQueue) -> None:
        self._device, self._release_queue = device, release_queue
        self.pool: int | None = None
        self.recycler: Recycler | None = None
        # This stream allocates and frees only idle blocks, so it never waits for other work.
        self._stream: Timeline | None = None

    def _open(self) -> tuple[int, Timeline]:
        if self.pool is not None and self._stream is not None:
            return self.pool, self._stream
        with reclaiming:
            if self.pool is None:
                self.pool = driver.create_pool(self._device.handle)
            if self._stream is None:
                # Left at 0, the pool would unmap its spare memory at every synchronisation.
                driver.set_release_threshold(self.pool, 2**64 - 1)
                self._open_to_peers(self.pool)
                self.recycler = Recycler(self.pool, self._device.total_memory, self._release_queue.new_timeline())
                self._stream = self._release_queue.new_timeline()
            return self.pool, self._stream

    def _open_to_peers(self, pool: int) -> None:
        """Let the devices that can reach this one use the pool. Enabling peer access covers only `cuMemAlloc`."""
        own = self._device.handle
        for peer in range(driver.query("cuDeviceGetCount")):
            if peer != own and driver.query("cuDeviceCanAccessPeer", peer, own):
                try:
                    driver.open_pool_to(pool, peer)
                except DriverError as error:
                    if error.code not in _PEER_REFUSALS:
                        raise

    def allocate(self, block: Block) -> None:
        pool, stream = self._open()
        try:
            _source_calls.allocate_pooled(block, pool, stream)
        except MemoryError:
            # The pool took all that the device had free before it gave up, and would keep that from other processes.
            driver.call("cuMemPoolTrimTo", pool, 0)
            raise

    def free(self, block: Block) -> None:
        _source_calls.free_pooled(block, self._open()[1])

    def abandon(self) -> int | None:
        """Forget the pool, and return its handle for the caller to destroy, if it has been created."""
        pool, self.pool, self.recycler, self._stream = self.pool, None, None, None
        return pool

    def trim(self) -> None:
        """Give the pool's spare memory back to the device."""
        if self.recycler is not None and self._stream is not None:
            # Ctrl-C ends this wait, and not the next.
            self.recycler.timeline.finish()
            # The pool releases only memory whose `cuMemFreeAsync` the driver has seen the host wait for.
            for stream in (self.recycler.timeline, self._stream):
                driver.call("cuStreamSynchronize", stream.handle)
            driver.call("cuMemPoolTrimTo", self.pool, 0)


class PlainSource:
    """Memory from `cuMemAlloc`, whose exact bounds memory checkers know."""

    allocate = staticmethod(_source_calls.allocate_plain)
    free = staticmethod(_source_calls.free_plain)


class PinnedSource:
    """Page-locked host memory that every device can reach, at its host address."""

    allocate = staticmethod(_source_calls.allocate_pinned)
    free = staticmethod(_source_calls.free_pinned)


class UserSource:
    """A user's source, with checks on the addresses that it returns."""

    def __init__(self, source: Source) -> None:
        if not all(callable(getattr(source, name, None)) for name in ("allocate", "free")):
            raise TypeError(f"a source has allocate(nbytes) and free(ptr, nbytes), got {type(source).__name__}")
        self.given = source

    def allocate(self, block: Block) -> None:
        given = self.given.allocate(block.size)
        try:
            ptr = operator.index(given)
        except TypeError:
            raise TypeError(f"a source's allocate must return an address as an int, got {given!r}") from None
        if not ptr:
            raise MemoryError("the source returned a null pointer")
        if ptr % _ALIGNMENT or not 0 < ptr < 2**64:
            self.given.free(ptr, block.size)
            raise ValueError(f"a source's addresses must be positive multiples of {_ALIGNMENT}, got {ptr:#x}")
        block.ptr = ptr

    def free(self, block: Block) -> None:
        # Ctrl-C may come after the user's code has freed it, and a lost block is better than a dangling one.
        ptr, block.ptr = block.ptr, 0
        try:
            self.given.free(ptr, block.size)
        except Exception:
            block.ptr = ptr
            raise
