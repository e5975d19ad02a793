"""The idle memory in other libraries' caches, which a full device can have back."""

import contextlib
import sys

from cudrv._api import driver
from cudrv._hot.selection import ContextCore


def empty_caches(context: ContextCore) -> None:
    """Have PyTorch and CuPy, if they are imported, give the driver what they keep for reuse."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    # They wait for the whole device, which would end a capture.
    with context._gate.stall() as free, context._gate.passage():
        # One may be half imported, or in a capture of its own. The caller then reports the shortage.
        with contextlib.suppress(AttributeError, RuntimeError):
            if free and torch:
                torch.cuda.empty_cache()
        with contextlib.suppress(AttributeError, RuntimeError):
            if free and cupy:
                cupy.get_default_memory_pool().free_all_blocks()
        # PyTorch visits each device, and ends on a primary context.
        driver.call("cuCtxSetCurrent", context.handle)
