"""A binary as loaded into one context."""

import functools
import warnings
from typing import TYPE_CHECKING

import numpy as np

from cudrv import settings
from cudrv.bindings import driver
from cudrv.bindings._driver_table import CurrentContext
from cudrv.compiler.binaries.binary import COMPILERS_CONSTANTS, FATBIN_MAGIC, Binary
from cudrv.compiler.types import symbols
from cudrv.errors import DriverError, UnavailableError
from cudrv.interrupts import new_lock
from cudrv.kernels.variable_values import Change, applied, change_of
from cudrv.memory._regions import Region, publish
from cudrv.ordering._access_log import AccessLog
from cudrv.ordering._capturing import refuse_beside_capture
from cudrv.ordering._operation import queue_as_one
from cudrv.streams._selection import ContextCore

if TYPE_CHECKING:
    from cudrv.compiler.binaries.checked_ptx import CheckedPtx

_NO_BINARY_FOR_GPU, _INVALID_PTX, _UNSUPPORTED_PTX_VERSION, _NOT_FOUND = 209, 218, 222, 500
_LARGE_VARIABLE = 1 << 20


class LoadedModule:
    """A `CUmodule`. Launches are logged in `accesses`, so it is unloaded only after they are done."""

    checks: "CheckedPtx | None"
    """What debug mode has added to its code."""

    def __init__(self, context: ContextCore, binary: Binary, name: str) -> None:
        self.accesses = AccessLog()
        self.context, self.binary, self._name = context, binary, name
        self._regions: dict[str, Region] = {}
        # The bytes with which each variable that may have changed was loaded. None stands for zeros.
        self._initial: dict[str, bytes | None] = {}
        self.lock = new_lock()
        """Guards changes to its functions' attributes."""
        # Loading waits for the whole device, so the queued releases cost nothing more now.
        context._release_queue.prepare_to_stall()
        context._release_queue.drain()
        context._raw.prints |= b"vprintf" in binary.image or binary.image.startswith(FATBIN_MAGIC)
        with context._release_queue.relaxed_capture():
            with_checks = settings.configure().debug and _load_with_checks(
                binary, name, context.device.compute_capability
            )
            handle, self.checks = with_checks or (_load(binary.image, name, context.device.compute_capability), None)
            self._owned = context._release_queue.own(
                handle, functools.partial(driver.call, "cuModuleUnload"), self.accesses
            )
        if any(binary.may_write_variables(entry.symbol) for entry in binary.entries):
            for variable in binary.variables:
                if not variable.constant and not variable.symbol.startswith(COMPILERS_CONSTANTS):
                    self._remember_if_present(variable.symbol)

    def has_variables(self) -> bool:
        """Return True if it has variables beside the compiler's own constants."""
        return any(not variable.symbol.startswith(COMPILERS_CONSTANTS) for variable in self.binary.variables)

    def function(self, symbol: str) -> int:
        # Under lazy loading, this is the call that loads the kernel's code.
        with self.context._release_queue.relaxed_capture():
            return driver.query("cuModuleGetFunction", self._owned.handle, symbol.encode())

    def parameter_sizes(self, symbol: str) -> list[int]:
        """Return the size in bytes of each of a kernel's parameters."""
        function = self.function(symbol)
        try:
            with CurrentContext(self.context._raw):
                return driver.parameter_sizes(function)
        except UnavailableError:
            from cudrv.compiler.binaries import parameter_sizes

            return parameter_sizes.of_kernel(self.binary.image, symbol)

    def variable(self, symbol: str) -> tuple[int, int]:
        """Return the address and the size in bytes of a variable that the caller may write."""
        self._remember(symbol)
        address, nbytes = self.locate(symbol)
        if symbol not in self._regions:
            self._regions[symbol] = publish(self.accesses, self.context._raw, address, nbytes)
        return address, nbytes

    def changes(self) -> dict[str, Change]:
        """Wait for the launches that write variables, and return the variables that have changed, by symbol."""
        if not (initial := self._initial.copy()):
            return {}
        refuse_beside_capture()
        # Ctrl-C ends this wait, and not that of a copy.
        self.accesses.wait(False)
        values: dict[str, bytes] = {}
        stream = self.context._release_queue.side_stream
        queue_as_one(stream, self.accesses, False, lambda: values.update({each: self._read(each) for each in initial}))
        stream.synchronize()
        found = {
            symbol: change_of(symbols.from_symbol(symbol) or symbol, self.locate(symbol)[0], initial[symbol], data)
            for symbol, data in values.items()
        }
        return {symbol: change for symbol, change in found.items() if change}

    def apply(self, symbol: str, change: Change) -> None:
        """Set a variable, before anything has used the module."""
        address, nbytes = self.variable(symbol)
        if nbytes != len(change.values):
            raise ValueError(
                f"the variable {symbol} was pickled with {len(change.values)} bytes, and here has {nbytes}"
            )
        values = np.frombuffer(applied(change, self._initial[symbol]), np.uint8)
        self._copy(address, values.ctypes.data, nbytes)

    def locate(self, symbol: str) -> tuple[int, int]:
        """Return the address and the size in bytes of a variable."""
        with self.context._release_queue.relaxed_capture():
            return driver.module_variable(self._owned.handle, symbol)

    def _remember_if_present(self, symbol: str) -> None:
        """A fatbin may have a variable for other architectures only."""
        try:
            self._remember(symbol)
        except DriverError as error:
            if error.code != _NOT_FOUND:
                raise

    def _remember(self, symbol: str) -> None:
        with self.lock:
            if symbol not in self._initial:
                # A variable that is far larger than the image has next to nothing in it but zeros.
                is_large = self.locate(symbol)[1] > max(len(self.binary.image), _LARGE_VARIABLE)
                self._initial[symbol] = None if is_large else self._read(symbol)

    def _read(self, symbol: str) -> bytes:
        address, nbytes = self.locate(symbol)
        values = np.empty(nbytes, np.uint8)
        self._copy(values.ctypes.data, address, nbytes)
        return values.tobytes()

    def _copy(self, target: int, source: int, nbytes: int) -> None:
        """Copy now, on a stream of its own, which neither waits for other work nor joins a capture."""
        stream = self.context._release_queue.side_stream
        with self.context._release_queue.relaxed_capture():
            driver.call("cuMemcpyAsync", target, source, nbytes, stream.handle)
            driver.call("cuStreamSynchronize", stream.handle)


def _load_with_checks(binary: Binary, name: str, capability: tuple[int, int]) -> "tuple[int, CheckedPtx] | None":
    """Load a binary's PTX with debug mode's checks. Return None if it has no such PTX."""
    from cudrv.compiler.binaries import checked_ptx, statements

    if not binary.debug_ptx:
        return None
    try:
        checked = checked_ptx.with_checks(binary.debug_ptx)
        return _load(checked.image, name, capability), checked._replace(image=b"")
    except (statements.UnreadableError, DriverError) as error:
        if isinstance(error, DriverError) and error.code not in (_INVALID_PTX, _UNSUPPORTED_PTX_VERSION):
            raise
        warnings.warn(f"debug mode cannot check the accesses of {name}: {error}", RuntimeWarning, stacklevel=2)
    return None


def _load(image: bytes, name: str, capability: tuple[int, int]) -> int:
    try:
        return driver.query("cuModuleLoadData", image)
    except DriverError as error:
        if error.code == _NO_BINARY_FOR_GPU:
            detail = "{} has no code for compute capability {}.{}".format(name, *capability)
            raise DriverError(error.call, error.name, error.code, detail) from None
        if error.code != _UNSUPPORTED_PTX_VERSION:
            raise
        return _load_newer_ptx(image, name, capability, error)


def _load_newer_ptx(image: bytes, name: str, capability: tuple[int, int], refusal: DriverError) -> int:
    """Load PTX whose version the driver has refused.

    A compiler labels all PTX with its own version, and most uses nothing that an older driver lacks. For the rest,
    nvJitLink may be new enough to make machine code.
    """
    from cudrv.compiler import newer_ptx

    if not image.startswith(FATBIN_MAGIC):
        try:
            return driver.query("cuModuleLoadData", newer_ptx.relabelled(image))
        except DriverError as error:
            if error.code not in (_INVALID_PTX, _UNSUPPORTED_PTX_VERSION):
                raise
        if cubin := newer_ptx.assembled(image, name, capability):
            return driver.query("cuModuleLoadData", cubin)
    raise DriverError(refusal.call, refusal.name, refusal.code, newer_ptx.explain(image, name, capability)) from None
