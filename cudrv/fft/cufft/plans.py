"""Creating cuFFT plans, and the keys that identify them."""

import dataclasses
import functools
import math
import threading
from typing import NamedTuple

from cudrv.arrays._array import ArrayCore, empty
from cudrv.bindings import cufft, nvjitlink, nvrtc, toolkit
from cudrv.errors import CufftError, OutOfMemoryError, UnavailableError
from cudrv.fft.cufft import _plan, _plan_creation, known_faults
from cudrv.interop.libraries.caches import empty_caches
from cudrv.ordering._access_log import AccessLog
from cudrv.streams._selection import stream_in
from cudrv.streams.context import Context

_ALLOC_FAILED = 2
# cuFFT also reports a full device as this.
_INTERNAL_ERROR = 5
_LARGEST_RADIX = 127
_TWIDDLE_BYTES = 1 << 20
_ITEMSIZES = {"complex128": 16, "complex64": 8}


@dataclasses.dataclass(frozen=True)
class CompiledCallback:
    """A callback's LTO-IR. Its `callerInfo` is `address`, or a plan-owned table if `table_bytes` is set."""

    code: bytes = dataclasses.field(repr=False)
    symbol: str
    dtype: str
    stores: bool
    address: int = 0
    table_bytes: int = 0
    arrays: tuple[ArrayCore, ...] = dataclasses.field(default=(), compare=False)
    """Those that it uses. A read-only one counts as read, and any other as written."""
    uses: tuple[tuple[AccessLog, bool], ...] = ()
    """Their access logs and read-only flags, in which two views of one address can differ."""


class PlanKey(NamedTuple):
    """Everything that distinguishes two plans of one context."""

    source: str
    target: str
    lengths: tuple[int, ...]
    batch: int
    sides: tuple[cufft.Side, cufft.Side] | None = None
    """The layouts of the input and the output, or None if both are packed."""
    load: CompiledCallback | None = None
    store: CompiledCallback | None = None

    @property
    def callbacks(self) -> list[CompiledCallback]:
        return [compiled for compiled in (self.load, self.store) if compiled]

    @property
    def hidden_bytes(self) -> int:
        """An estimate of the device memory that the plan keeps. cuFFT does not report it."""
        itemsize = _ITEMSIZES.get(self.source) or _ITEMSIZES.get(self.target, 4)
        tables = sum(compiled.table_bytes for compiled in self.callbacks)
        # A real transform of an odd length keeps twice as much.
        doubled = self.lengths[-1:] if self.source != self.target and self.lengths[-1] % 2 else ()
        return tables + sum(_table_bytes(length, itemsize) for length in (*self.lengths, *doubled))

    def __str__(self) -> str:
        return f"{self.batch} transforms of {' x '.join(map(str, self.lengths))} {self.source} to {self.target}"


def _table_bytes(length: int, itemsize: int) -> int:
    if not has_large_factor(length):
        return min(length * itemsize, _TWIDDLE_BYTES)
    # Bluestein's algorithm keeps a chirp and its spectrum, padded to twice the length and a little more.
    return math.ceil(2 * 2.1 * length) * itemsize


def has_large_factor(length: int) -> bool:
    """Return True if cuFFT needs Bluestein's algorithm for this length."""
    for radix in range(2, _LARGEST_RADIX + 1):
        while length % radix == 0:
            length //= radix
    return length > 1


class CufftPlan(_plan.PlanCore):
    nbytes: int
    kept: list[object]
    """Objects that must stay alive because cuFFT holds pointers into them."""
    table_lock: threading.Lock


def _check_callbacks() -> None:
    """Raise if the installed libraries cannot link callbacks."""
    version = cufft.version()
    installed = f"cuFFT {'.'.join(map(str, version))}"
    if version < (11, 3):
        raise UnavailableError(
            f"{installed} has no LTO callbacks: they need 11.3 or later. {toolkit.advice(newer=True)}"
        )
    nvjitlink.require_at_least(nvrtc.version())


@functools.cache
def _bind() -> None:
    for module in (_plan_creation, _plan):
        module.bind(cufft.function_address, cufft.raise_status)


def make_plan(context: Context, key: PlanKey) -> CufftPlan:
    """Create a plan. cuFFT allocates its own tables, so if memory is short, free cached memory and retry once."""
    _bind()
    if key.callbacks:
        _check_callbacks()
    known_faults.refuse(key)
    # Planning waits for the whole device, so draining the release queue now adds no wait.
    context._release_queue.drain()
    try:
        return _create(context, key)
    except CufftError as error:
        # cuFFT has no status for an earlier kernel's fault. If there was one, this query raises it.
        context.default_stream.done()
        if error.code not in (_ALLOC_FAILED, _INTERNAL_ERROR):
            raise _explained(error, key) from None
    context.allocator._reclaim()
    empty_caches(context)
    try:
        return _create(context, key)
    except CufftError as error:
        if error.code != _ALLOC_FAILED:
            raise _explained(error, key) from None
        raise OutOfMemoryError(
            f"cuFFT found no memory on device {context.device.index} to plan {key}. "
            "Free arrays, or other libraries' caches."
        ) from error


def _explained(error: CufftError, key: PlanKey) -> CufftError:
    with_callback = " with a callback" if key.callbacks else ""
    return CufftError(error.call, error.name, error.code, f"cuFFT could not plan {key}{with_callback}")


def _create(context: Context, key: PlanKey) -> CufftPlan:
    request = cufft.request(key.lengths, key.batch, key.source, key.target, key.sides)
    stream, accesses = stream_in(context, None), AccessLog()
    arrays: list[ArrayCore] = []
    addresses = []
    for compiled in key.callbacks:
        arrays += [empty(compiled.table_bytes, "u1", stream=stream)] if compiled.table_bytes else compiled.arrays
        addresses.append(arrays[-1].ptr if compiled.table_bytes else compiled.address)
    with context._release_queue.between_captures("Making an FFT plan"):
        context._release_queue.prepare_to_stall()
        handle = cufft.create()
        try:
            kept = [
                cufft.set_callback(handle, compiled.code, compiled.symbol, compiled.dtype, compiled.stores, address)
                for compiled, address in zip(key.callbacks, addresses, strict=True)
            ]
            cufft.forgo_work_area(handle)
            work_bytes = _plan_creation.make(context.handle, handle, request)
            # cuFFT queues the upload of a table's address on this stream. Until it runs, other streams would read null.
            context.default_stream.synchronize()
        except BaseException:
            cufft.destroy(handle)
            raise
        owned = context._release_queue.own(handle, cufft.destroy, accesses)
    plan = CufftPlan(f"cuFFT, {key}", owned, accesses, work_bytes, tuple(arrays))
    plan.nbytes, plan.kept, plan.table_lock = key.hidden_bytes, kept, threading.Lock()
    return plan
