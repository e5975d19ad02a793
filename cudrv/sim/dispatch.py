"""Takes each call from the C libraries to its handler, and turns the outcome into a status."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps these in slow conversions to enums
import ctypes
import gc
import os
import threading
import traceback
from collections import Counter

import numpy as np
from cuda.bindings import driver

from cudrv.sim import api  # noqa: F401 (registers the handlers)
from cudrv.sim.abi import ENTRIES, Entry, Int, Pointer, Size, load_text, serves, store, store_if_wanted
from cudrv.sim.capture import check_mode
from cudrv.sim.failure import Failure
from cudrv.sim.machine import Machine, Thread, say
from cudrv.sim.status import CallError, FftStatus, NotModelledError, Status, require

_SLOT_COUNT = 1024
_PER_THREAD_DEFAULT_STREAM = 2
_SYMBOL_NOT_FOUND = 1
# A library needs these to find functions and to describe a failure, so they are neither counted nor made to fail.
_UNCOUNTED = frozenset({"cuGetProcAddress", "cuGetErrorName", "cuGetErrorString"})
# The CUDA version of each symbol that stands for a later form of its function.
_SYMBOL_VERSIONS = {
    "cuCtxCreate_v3": 11040,
    "cuCtxCreate_v4": 12050,
    "cuCtxGetDevice_v2": 13000,
    "cuCtxSynchronize_v2": 13000,
    "cuGetProcAddress_v2": 12000,
    "cuStreamGetCaptureInfo_v2": 11030,
    "cuStreamGetCaptureInfo_v3": 12030,
    "cuStreamGetCtx_v2": 12050,
}


class _Call(ctypes.Structure):
    _fields_ = (
        ("arguments", ctypes.c_uint64 * 14),
        ("name", ctypes.c_char_p),
        ("slot", ctypes.c_uint64),
        ("status", ctypes.c_int32),
        ("started", ctypes.c_int16),
        ("interrupted", ctypes.c_int16),
    )


class _InterruptHeld:
    """Keeps Ctrl-C from leaving a call half done. A second one gets through, to stop a kernel that runs on."""

    def __init__(self, call: _Call) -> None:
        self._call, self._interrupted = call, False
        self._holds = (
            threading.get_ident() == threading.main_thread().ident
            and _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
        )

    def __enter__(self) -> None:
        if self._holds:
            _signal.signal(_signal.SIGINT, self._note)

    def __exit__(self, *exception: object) -> None:
        if self._holds:
            _signal.signal(_signal.SIGINT, _signal.default_int_handler)
        # Not set by `_note`, which another signal's exception can leave installed after the call's memory is gone.
        self._call.interrupted |= self._interrupted

    def _note(self, number: int, frame: object) -> None:
        if self._interrupted:
            _signal.signal(_signal.SIGINT, _signal.default_int_handler)
            raise KeyboardInterrupt
        self._interrupted = True


class Dispatcher:
    def __init__(self, machine: Machine, libcuda: ctypes.PyDLL) -> None:
        self.machine = machine
        self.lock = threading.RLock()
        self.calls: Counter[str] = Counter()
        self.failures: list[Failure] = []
        self.callback = self._serve  # the C libraries borrow this reference
        self._threads: dict[int, Thread] = {}
        self._thread_number = libcuda.cudrv_sim_thread
        self._addresses = (ctypes.c_uint64 * _SLOT_COUNT).in_dll(libcuda, "cudrv_sim_slots")
        self._slots: list[Entry | str] = []
        self._forked = False
        self._collecting_paused = False
        serves("cuGetProcAddress", needs_init=False)(self._get_proc_address_v1)
        serves("cuGetProcAddress", since=12000, needs_init=False)(self._get_proc_address)
        os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        self.lock = threading.RLock()
        self._forked = self.machine.initialized
        self.machine.take_reports()
        if self._collecting_paused:
            gc.enable()

    def _serve(self, address: int) -> None:
        call = _Call.from_address(address)
        with _InterruptHeld(call), self.lock:
            # A finalizer run from here could call back in, or wait for a lock whose holder waits for ours.
            paused = self._collecting_paused = gc.isenabled()
            gc.disable()
            try:
                call.started = 1
                call.status = self._status_of(call)
            finally:
                self._collecting_paused = False
                if paused:
                    gc.enable()

    def _status_of(self, call: _Call) -> int:
        entry = self._slots[call.slot] if call.name is None else _entry_of(call.name.decode())
        name = entry if isinstance(entry, str) else entry.name
        is_fft = name.startswith("cufft")
        try:
            if name not in _UNCOUNTED and not name.startswith("nvml"):
                require(not self._forked, Status.NOT_INITIALIZED)
                self.calls[name] += 1
                self._fail_if_due(name, FftStatus.SETUP_FAILED if is_fft else Status.OPERATING_SYSTEM)
            if isinstance(entry, str):
                raise NotModelledError("this function")
            require(self.machine.initialized or not entry.needs_init, Status.NOT_INITIALIZED)
            self._call(entry, call)
        except CallError as error:
            if error.reason:
                say(f"{name}: {error.reason}")
            return _fft_status(error.status) if is_fft and isinstance(error.status, Status) else error.status
        except Exception:
            self.machine.report(f"{name}: the simulator itself failed\n{traceback.format_exc()}")
            return FftStatus.INTERNAL_ERROR if is_fft else Status.UNKNOWN
        return 0

    def _call(self, entry: Entry, call: _Call) -> None:
        number = self._thread_number()
        thread = self._threads.get(number) or Thread(self.machine, number)
        self.machine.repeated_call, thread.call = thread.call == entry.name, entry.name
        try:
            check_mode(thread)
            with np.errstate(all="ignore"):
                entry.handler(thread, *entry.arguments.unpack_from(call))
        finally:
            # Nothing says when a thread ends, so only those with some state are remembered.
            if thread.stack or thread.capture_mode:
                self._threads[number] = thread
            else:
                self._threads.pop(number, None)

    def _fail_if_due(self, name: str, default_status: int) -> None:
        if not self.failures:
            return
        self.failures = [failure for failure in self.failures if failure.remaining]
        matching = [failure for failure in self.failures if failure.name in (None, name)]
        for failure in matching:
            failure.remaining -= 1
        due = [failure for failure in matching if not failure.remaining]
        for failure in due:
            failure.fired = name
        if due:
            raise CallError(int(due[0].status or default_status))

    def _get_proc_address_v1(self, thread: Thread, symbol: Pointer, out: Pointer, version: Int, flags: Size) -> None:
        self._get_proc_address(thread, symbol, out, version, flags, 0)

    def _get_proc_address(
        self, thread: Thread, symbol: Pointer, out: Pointer, version: Int, flags: Size, found: Pointer
    ) -> None:
        if flags == _PER_THREAD_DEFAULT_STREAM:
            raise NotModelledError("the per-thread stream as the default stream")
        name = load_text(symbol)
        is_known = name in ENTRIES or (name.startswith("cu") and hasattr(driver, name))
        # cuda.bindings asks for each function at the version that brought it.
        if not is_known or not self.machine.model.has_function(version):
            store("Q", out, 0)
            store_if_wanted("i", found, _SYMBOL_NOT_FOUND)
            return
        target = _newest(name, version)
        if target not in self._slots:
            self._slots.append(target)
        store("Q", out, self._addresses[self._slots.index(target)])
        store_if_wanted("i", found, 0)


def _newest(name: str, version: int) -> Entry | str:
    """Return the form that a function has in a version of CUDA, or its name if the simulator lacks it."""
    served = [entry for entry in ENTRIES.get(name, ()) if entry.since <= version]
    return max(served, key=lambda entry: entry.since) if served else name


def _entry_of(symbol: str) -> Entry | str:
    return _newest(symbol if symbol in ENTRIES else symbol.partition("_v")[0], _SYMBOL_VERSIONS.get(symbol, 0))


def _fft_status(status: Status) -> FftStatus:
    """What cuFFT makes of a driver error that it meets."""
    return {
        Status.INVALID_VALUE: FftStatus.INVALID_VALUE,
        Status.OUT_OF_MEMORY: FftStatus.ALLOC_FAILED,
        Status.NOT_SUPPORTED: FftStatus.NOT_SUPPORTED,
        Status.NOT_INITIALIZED: FftStatus.INTERNAL_ERROR,
    }.get(status, FftStatus.EXEC_FAILED)
