"""One least-recently-used cache of plans per context."""

import dataclasses
import threading
from typing import Any

from cudrv import settings
from cudrv._hot import fft as hot
from cudrv.driver.device import Device
from cudrv.fft.plans import PlanKey, make_plan
from cudrv.runtime.context import Context, context


@dataclasses.dataclass(frozen=True)
class CacheStats:
    """A plan cache's counts since its context was made, and the plans in it now."""

    creations: int
    hits: int
    evictions: int
    plans: int


class PlanCache(hot.PlanTable):
    """A plan that leaves the cache is destroyed at a later release point, once its work is done."""

    def __init__(self, owner: Context) -> None:
        self._context = owner
        self._creations = 0
        # Hits do not take it.
        self._making = threading.RLock()
        settings.follow(lambda current: self._shrink(current.plan_cache_size))
        owner.allocator.on_pressure(lambda: self._shrink(0))

    def _make(self, key: tuple[Any, ...]) -> hot.PlanCore:
        with self._making:
            plan = self._find(key)
            if plan is None:
                plan = make_plan(self._context, PlanKey(*key))
                self._add(key, plan)
                self._creations += 1
                self._shrink(settings.configure().plan_cache_size)
            return plan


_caches: dict[Context, PlanCache] = {}
_lock = threading.RLock()


def _cache_of(owner: Context) -> PlanCache:
    with _lock:
        if owner not in _caches:
            _caches[owner] = PlanCache(owner)
        return _caches[owner]


hot.set_cache_source(_cache_of)


def cache_stats(device: int | Device | None = None) -> CacheStats:
    """The figures of the plan cache of `cudrv.context(device)`."""
    cache = _cache_of(context(device))
    return CacheStats(cache._creations, cache._hits, cache._evictions, len(cache._plans))


def clear_cache(device: int | Device | None = None) -> None:
    """Evict the plans of `cudrv.context(device)`, and destroy them. It waits for their work."""
    owner = context(device)
    _cache_of(owner)._shrink(0)
    owner._gate.drain()
