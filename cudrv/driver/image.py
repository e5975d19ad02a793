"""A binary as loaded into one context."""

import functools
import threading

from cudrv._api import driver
from cudrv._hot.native import Current
from cudrv._hot.order import ModuleRecord
from cudrv._hot.selection import ContextCore
from cudrv.sizes import format_size


class Image:
    """A loaded module. Launches stamp `record`, so it is unloaded only after they are done."""

    def __init__(self, context: ContextCore, binary: bytes) -> None:
        self.record = ModuleRecord()
        self._context = context
        self._lock = threading.RLock()
        # Loading waits for the whole device, so the queued releases cost nothing more now.
        context._gate.drain()
        with context._gate.passage():
            handle = driver.query("cuModuleLoadData", binary)
            self._owned = context._gate.own(handle, functools.partial(driver.call, "cuModuleUnload"), self.record)

    def function(self, symbol: str) -> int:
        # Under lazy loading, this is the call that loads the kernel's code.
        with self._context._gate.passage():
            return driver.query("cuModuleGetFunction", self._owned.handle, symbol.encode())

    def variable(self, symbol: str) -> tuple[int, int]:
        """A variable's address and bytes."""
        with self._context._gate.passage():
            return driver.module_variable(self._owned.handle, symbol)

    def attribute(self, function: int, name: str) -> int:
        with Current(self._context.handle):
            return driver.function_attribute(function, name)

    def fit(self, function: int, title: str, shared: int) -> int:
        """Let `function` use `shared` bytes of dynamic shared memory, and return its best block size with them."""
        # The ceiling is state that all threads share, so it is only ever raised.
        with self._lock, Current(self._context.handle):
            if shared and shared > self.attribute(function, "max_dynamic_shared_size_bytes"):
                static = self.attribute(function, "shared_size_bytes")
                most = self._context.device.attribute("max_shared_memory_per_block_optin")
                if shared + static > most:
                    raise ValueError(
                        f"{title}: {format_size(shared)} of dynamic shared memory and {format_size(static)} of "
                        f"static pass the device's limit of {format_size(most)} per block"
                    )
                driver.set_function_attribute(function, "max_dynamic_shared_size_bytes", shared)
            return max(1, driver.best_block_size(function, shared))
