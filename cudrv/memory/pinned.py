"""Page-locked host memory."""

from cudrv._api import driver
from cudrv._hot.array import HostMemory
from cudrv._hot.order import Record
from cudrv._hot.selection import ContextCore
from cudrv.errors import OutOfMemoryError
from cudrv.sizes import format_size

_PORTABLE_AND_MAPPED = 1 | 2


class PinnedMemory:
    """The pinned memory taken through one context. Every device can reach it, at its host address."""

    def __init__(self, context: ContextCore) -> None:
        self._gate = context._gate
        self._sizes: dict[int, int] = {}

    @property
    def nbytes(self) -> int:
        return sum(self._sizes.copy().values())

    def allocate(self, nbytes: int) -> HostMemory:
        self._gate.drain_if_full()
        try:
            return self._pin(nbytes)
        except OutOfMemoryError:
            self._gate.drain()
            return self._pin(nbytes)

    def _pin(self, nbytes: int) -> HostMemory:
        with self._gate.passage():
            try:
                ptr = driver.query("cuMemHostAlloc", max(nbytes, 1), _PORTABLE_AND_MAPPED)
            except OutOfMemoryError:
                raise OutOfMemoryError(
                    f"{format_size(nbytes)} of host memory could not be pinned ({format_size(self.nbytes)} already is)"
                ) from None
            self._sizes[ptr] = nbytes
            record = Record()
            return HostMemory(self._gate.own(ptr, self._free, record, nbytes), nbytes, record)

    def _free(self, ptr: int) -> None:
        # Forgotten first: once it is freed, another thread may be given the same address.
        nbytes = self._sizes.pop(ptr)
        try:
            driver.call("cuMemFreeHost", ptr)
        except Exception:
            self._sizes[ptr] = nbytes
            raise
