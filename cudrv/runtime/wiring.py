"""The one place where lower packages are given what they need from higher ones.

Everywhere else, a package imports and calls only those below it, and importing a module installs nothing.
"""

import functools
import os
import sys
from collections.abc import Callable

from cudrv import interrupts, settings
from cudrv.arrays.device_array import DeviceArray
from cudrv.bindings import _driver_table, _guards, driver
from cudrv.compiler import disk_cache
from cudrv.copies import strided
from cudrv.copies.memcpy import memcpy, memcpy_async
from cudrv.copies.staging import Stager
from cudrv.graphs._graph import GraphCore
from cudrv.interop import _foreign_array, exports, stream_access
from cudrv.interop.libraries import caches, capture_guards, classify, torch
from cudrv.memory import forked_copies
from cudrv.memory.reclaimers import Stage
from cudrv.ordering._profiling import Recording
from cudrv.runtime import pickles
from cudrv.streams import _lease, _selection, faults, fork
from cudrv.streams.context import Context, open_context
from cudrv.tables import Tables


class _Services:
    """See `cudrv.streams.services.Services`."""

    open_context = staticmethod(open_context)
    access = staticmethod(stream_access.access)
    packed_copy = staticmethod(strided.packed)
    fill = staticmethod(strided.fill)
    memcpy = staticmethod(memcpy)
    memcpy_async = staticmethod(memcpy_async)
    export_capsule = staticmethod(exports.capsule)
    export_interface = staticmethod(exports.interface)

    def __init__(self, on_new_context: Callable[[], None]) -> None:
        self._on_new_context = on_new_context

    def equip(self, context: Context) -> None:
        reclaimers = context.allocator._reclaimers
        context._array_type = DeviceArray
        context._stager = Stager(context, context.allocator._pinned, reclaimers)
        context._tables = Tables(context)
        context._release_queue.library_streams = functools.partial(classify.library_streams, context)
        reclaimers.add(Stage.EVERY_MISS, functools.partial(exports.release_finished_exports, context, everything=False))
        reclaimers.add(Stage.EXPORTS, functools.partial(exports.release_finished_exports, context, everything=True))
        reclaimers.add(Stage.TABLES, context._tables.trim)
        reclaimers.add(Stage.PRESSURE, context._tables.release_unreferenced)
        reclaimers.add(Stage.OTHER_LIBRARIES, functools.partial(caches.empty_caches, context))
        reclaimers.add(Stage.BEFORE_CLOSE, functools.partial(exports.refuse_close_while_shared, context))
        reclaimers.add(Stage.CLOSE, context._tables.release_unreferenced)
        for module in (_foreign_array, exports, capture_guards):
            reclaimers.add(Stage.CLOSE, functools.partial(module.forget_context, context))
        self._on_new_context()


def install(on_new_context: Callable[[], None]) -> None:
    """Join the packages. `import cudrv` calls this once; it loads no library and starts no driver."""
    # A free-threaded Python turns the GIL on for cudrv's compiled modules, unless it has been told not to.
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        raise ImportError("cudrv needs the GIL. Run Python without PYTHON_GIL=0 and -X gil=0.")
    interrupts.protect(_guards.Item, _guards.Guards, _guards.AllLocks, _driver_table.CurrentContext, Recording)
    interrupts.protect(_selection.ContextCore, _selection.StreamCore, _lease.Lease, GraphCore)
    _selection.install_services(_Services(on_new_context))
    _foreign_array.install_classifier(classify.classify_type)
    torch.watch_for_captures()
    driver.set_fault_explainer(faults.explain)
    os.register_at_fork(
        before=forked_copies.before_fork,
        after_in_parent=forked_copies.after_in_parent,
        after_in_child=forked_copies.after_in_child,
    )
    os.register_at_fork(after_in_child=fork.disown_in_child)
    settings.watch(disk_cache.follow_limit)
    pickles.register()
