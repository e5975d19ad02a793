"""Making cuFFT plans."""

from typing import Any, NamedTuple

import numpy as np

from cudrv._api import cufft
from cudrv._hot import fft as hot
from cudrv._hot.order import Record
from cudrv.errors import CufftError, OutOfMemoryError
from cudrv.runtime.context import Context

_ALLOC_FAILED = 2
# cuFFT also reports a full device as this.
_INTERNAL_ERROR = 5


class PlanKey(NamedTuple):
    source: np.dtype[Any]
    target: np.dtype[Any]
    length: int
    batch: int


def make_plan(context: Context, key: PlanKey) -> hot.PlanCore:
    """A new plan. Its tables need device memory of cuFFT's own, so room is made once if that fails."""
    hot.bind(cufft.function_address, cufft.raise_status)
    # Planning waits for the whole device, so the queued releases cost nothing more now.
    context._gate.drain()
    try:
        return _create(context, key)
    except CufftError as error:
        if error.code not in (_ALLOC_FAILED, _INTERNAL_ERROR):
            raise
    context.allocator._reclaim()
    try:
        return _create(context, key)
    except CufftError as error:
        if error.code != _ALLOC_FAILED:
            raise
        raise OutOfMemoryError(
            f"cuFFT found no memory on device {context.device.index} for a plan of {key.batch} x {key.length} "
            f"{key.source}. Free arrays, or other libraries' caches."
        ) from error


def _create(context: Context, key: PlanKey) -> hot.PlanCore:
    record = Record()
    with context._gate.passage():
        handle = cufft.create()
        try:
            work_bytes = cufft.make_plan(handle, [key.length], key.batch, key.source.name, key.target.name)
        except BaseException:
            cufft.destroy(handle)
            raise
        return hot.PlanCore(context._gate.own(handle, cufft.destroy, record), record, work_bytes)
