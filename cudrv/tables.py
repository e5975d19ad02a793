"""Read-only arrays that are built once per context."""

import dataclasses
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import ArrayLike

from cudrv.arrays._array import empty
from cudrv.arrays._dtype import dtype_info_of
from cudrv.arrays.device_array import DeviceArray
from cudrv.bindings._guards import Item
from cudrv.copies.creation import to_device
from cudrv.copies.endpoints import as_host, in_native_order
from cudrv.copies.memcpy import memcpy
from cudrv.interop.imports import import_array
from cudrv.interrupts import new_lock
from cudrv.streams._selection import ContextCore, stream_in
from cudrv.streams.stream import refuse_in_capture

_KEPT_BYTES = 1 << 20
_NOTHING = object()


@dataclasses.dataclass(frozen=True)
class _Content:
    """The key of a constant, which equals none that users choose."""

    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    digest: bytes


class Tables:
    """The cache behind `Context.table` and `Context.constant`. Each key is built by one thread at a time."""

    def __init__(self, context: ContextCore) -> None:
        self._context = context
        self._kept: dict[Hashable, DeviceArray] = {}
        # The private arrays behind the tables. Each lives while its table, or any view of that, does.
        # The callbacks of a WeakValueDictionary would swallow a Ctrl-C.
        self._storage: dict[Hashable, weakref.ref[DeviceArray]] = {}
        self._locks: dict[Hashable, threading.RLock] = {}
        self._builders: dict[Hashable, int] = {}
        self._awaited: dict[int, Hashable] = {}

    def get(self, key: Hashable, build: Callable[[], ArrayLike | DeviceArray]) -> DeviceArray:
        table = self._kept.get(key)
        if table is not None:
            return table
        if self._stored(key) is None:
            refuse_in_capture(stream_in(self._context, None), "The first use of a table or constant")
        lock = self._locks.setdefault(key, new_lock())
        thread = threading.get_ident()
        with Item(self._awaited, thread, key):
            if self._waits_for(thread, key):
                raise RuntimeError(f"building table {key!r} needs that table itself")
            with lock, Item(self._awaited, thread, _NOTHING), Item(self._builders, key, thread):
                table = self._kept.get(key)
                if table is None:
                    storage = self._stored(key)
                    if storage is None:
                        self._storage[key] = weakref.ref(storage := self._build(build))
                    table = self._kept[key] = storage._read_only(owner=storage)
                self._locks.pop(key, None)
                return table

    def _stored(self, key: Hashable) -> DeviceArray | None:
        return reference() if (reference := self._storage.get(key)) else None

    def constant(self, array: ArrayLike | DeviceArray) -> DeviceArray:
        # Imported here, since it would be a large part of the time that importing cudrv takes.
        import hashlib

        array = import_array(array)
        host = array.to_host() if isinstance(array, DeviceArray) else as_host(array)
        packed = np.asarray(host, dtype_info_of(in_native_order(host.dtype)).dtype, order="C")
        digest = hashlib.sha256(packed.reshape(-1).view(np.uint8).data).digest()
        return self.get(_Content(packed.dtype, packed.shape, digest), lambda: packed)

    def trim(self) -> None:
        """Do `release_unreferenced`, but keep the newest few small tables, which a capture could not build again."""
        tables = [item for item in reversed(self._kept.copy().items()) if not isinstance(item[0], _Content)]
        totals = itertools.accumulate(table.nbytes for _, table in tables)
        small = [item for item, total in zip(tables, totals, strict=True) if total < _KEPT_BYTES]
        del tables, totals
        self.release_unreferenced()
        self._kept.update(reversed(small))

    def release_unreferenced(self) -> None:
        """Drop the cache's references, which frees the tables that nobody else holds."""
        self._kept = {}
        for key in self._storage.copy():
            if self._stored(key) is None:
                self._storage.pop(key, None)

    def _waits_for(self, thread: int, key: Hashable) -> bool:
        """Return True if the builder of `key` is `thread`, or waits for `thread` through other tables."""
        builder = self._builders.get(key)
        for _ in range(len(self._awaited)):
            if builder is None or builder == thread:
                break
            builder = self._builders.get(self._awaited.get(builder, _NOTHING))
        return builder == thread

    def _build(self, build: Callable[[], ArrayLike | DeviceArray]) -> DeviceArray:
        with self._context:
            built = import_array(build())
            if built is None:
                raise TypeError("a table's build() must return a host or device array, got None")
            if not isinstance(built, DeviceArray):
                return to_device(built)
            # A copy, because the builder may still hold a writable view.
            storage = empty(built.shape, built.dtype)
            memcpy(storage, built)
            return storage
