"""One least-recently-used cache of plans per context."""

from cudrv import settings
from cudrv.fft.cufft._plan import Entry, PlanCore, PlanTable
from cudrv.fft.cufft.plans import CufftPlan, PlanKey, make_plan
from cudrv.interrupts import new_lock
from cudrv.memory.reclaimers import Stage
from cudrv.sizes import resolve_size
from cudrv.streams._selection import StreamCore, stream_in
from cudrv.streams.context import Context
from cudrv.streams.stream import refuse_in_capture

_DEFAULT_BYTES = 1 << 30


class PlanCache(PlanTable):
    """A context's plans. An evicted plan is destroyed by the release queue, once it is idle and nobody holds it.

    Only creating a plan takes a lock. Hits must not wait for that, and evictions can run under the allocator's lock.
    """

    def __init__(self, owner: Context) -> None:
        self._context = owner
        self._entries: dict[PlanKey, Entry] = {}
        self._creations = self._evictions = 0
        self._creation_lock = new_lock()
        owner._raw.check()
        settings.follow(self._apply)
        owner.allocator._reclaimers.add(Stage.CLOSE, self._close)
        owner.allocator._reclaimers.add(Stage.CHEAP, self._evict_idle)
        owner.allocator.on_pressure(self.evict_all)

    def _apply(self, current: settings.Settings) -> None:
        self._shrink()

    def _close(self) -> None:
        settings.unfollow(self._apply)
        self.evict_all()
        _caches.pop(self._context, None)

    def _find(self, key: PlanKey, stream: StreamCore) -> tuple[Entry, PlanCore]:
        if found := self._hit(key):
            return found
        for each in (stream, stream_in(self._context, None)):
            refuse_in_capture(each, f"The first plan for {key}")
        with self._creation_lock:
            if found := self._hit(key):
                return found
            # Evict first, so that the old plans' memory is free for the new one.
            self._shrink(new_bytes=key.hidden_bytes)
            plan = make_plan(self._context, key)
            entry = self._entries[key] = self._new_entry(plan)
            self._creations += 1
            if not self._fits(plan.nbytes):
                self._evict(key)
            self._shrink()
            return entry, plan

    def _hit(self, key: PlanKey) -> tuple[Entry, PlanCore] | None:
        entry = self._entries.get(key)
        plan = self._use(entry)
        return (entry, plan) if entry and plan else None

    def plans(self) -> list[tuple[PlanKey, CufftPlan]]:
        """Return the cached plans, the least recently used first."""
        entries = sorted(self._entries.copy().items(), key=lambda item: item[1].last_use)
        return [(key, plan) for key, entry in entries if (plan := entry.plan)]

    def _byte_limit(self) -> int | None:
        return resolve_size(settings.configure().plan_cache_bytes, self._context.device.total_memory)

    def _fits(self, nbytes: int) -> bool:
        limit = self._byte_limit()
        return limit is None or nbytes <= limit

    def _shrink(self, new_bytes: int | None = None) -> None:
        """Evict down to the limits, leaving room for a new plan of `new_bytes` bytes if that fits the cache at all."""
        plans, limit = self.plans(), self._byte_limit()
        sizes = [plan.nbytes for _, plan in plans]
        if new_bytes is not None and self._fits(new_bytes):
            sizes.append(new_bytes)
        count, total = len(sizes), sum(sizes)
        most_bytes = max([_DEFAULT_BYTES, *sizes[-1:]]) if limit is None else limit
        for key, plan in plans:
            if count <= settings.configure().plan_cache_size and total <= most_bytes:
                return
            self._evict(key)
            count, total = count - 1, total - plan.nbytes

    def _evict(self, key: PlanKey) -> None:
        if entry := self._entries.pop(key, None):
            entry.plan = None
            self._evictions += 1

    def _evict_idle(self) -> None:
        for key, plan in self.plans():
            if plan.accesses.is_idle():
                self._evict(key)

    def evict_all(self) -> None:
        for key in self._entries.copy():
            self._evict(key)


_caches: dict[Context, PlanCache] = {}
_lock = new_lock()


def cache_of(owner: Context) -> PlanCache:
    if owner not in _caches:
        with _lock:
            if owner not in _caches:
                _caches[owner] = PlanCache(owner)
    return _caches[owner]
