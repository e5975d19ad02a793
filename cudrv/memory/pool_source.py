"""Device memory from a private driver pool."""

import threading

from cudrv._api import driver
from cudrv._hot.selection import ContextCore
from cudrv.driver.stream import Stream
from cudrv.errors import UnavailableError


class PoolSource:
    """Blocks whose release, unlike `cuMemFree`, does not wait for the whole device.

    It takes back idle blocks only, so its own stream never has anything to wait for. Call it inside the gate.
    """

    def __init__(self, context: ContextCore) -> None:
        self._context = context
        self._lock = threading.RLock()
        self._pool: int | None = None
        self._stream: Stream | None = None

    def _open(self) -> tuple[int, Stream]:
        with self._lock:
            if self._pool is None:
                device = self._context.device
                if not device.attribute("memory_pools_supported"):
                    raise UnavailableError(f"device {device.index} ({device.name}) has no stream-ordered memory pools")
                self._pool = driver.create_pool(device.handle)
            if self._stream is None:
                # Left at 0, the pool would unmap its spare memory at every synchronisation.
                driver.set_release_threshold(self._pool, 2**64 - 1)
                self._stream = Stream(device=self._context)
            return self._pool, self._stream

    def allocate(self, nbytes: int) -> int:
        pool, stream = self._open()
        ptr = driver.query("cuMemAllocFromPoolAsync", nbytes, pool, stream.handle)
        try:
            # From here on any stream may use the block.
            stream.synchronize()
        except BaseException:
            self.free(ptr, nbytes)
            raise
        return ptr

    def free(self, ptr: int, nbytes: int) -> None:
        driver.call("cuMemFreeAsync", ptr, self._open()[1].handle)

    def trim(self) -> None:
        """Give the pool's spare memory back to the device."""
        if self._pool is not None:
            # The pool keeps what the host has not seen freed.
            self._open()[1].synchronize()
            driver.call("cuMemPoolTrimTo", self._pool, 0)
