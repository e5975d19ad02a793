"""A context's stack, heap and printf sizes."""

import operator

from cudrv.bindings import driver
from cudrv.errors import DriverError, OutOfMemoryError
from cudrv.ordering.release_queue import ReleaseQueue

_INVALID_VALUE = 1
_WHY_REFUSED = {
    "stack_size": "a thread can have a little under 512 KiB",
    "malloc_heap_size": "it is fixed once a kernel that calls malloc has run",
    "printf_fifo_size": "it is fixed once a kernel that calls printf has run",
}


def exchange(release_queue: ReleaseQueue, name: str, value: int | None) -> int:
    """Implement `Context.limit`."""
    if name not in _WHY_REFUSED:
        raise ValueError(f"a limit is one of {', '.join(_WHY_REFUSED)}; got {name!r}")
    limit = driver.context_limit(name)
    if value is not None:
        if not 0 <= (nbytes := operator.index(value)) < 2**63:
            raise ValueError(f"{name} is a number of bytes, got {value}")
        with release_queue.between_captures("Setting a limit"):
            release_queue.prepare_to_stall()
            try:
                driver.call("cuCtxSetLimit", limit, nbytes)
            except OutOfMemoryError:
                raise OutOfMemoryError(f"the device has no room for a {name} of {nbytes} bytes") from None
            except DriverError as error:
                if error.code != _INVALID_VALUE:
                    raise
                raise ValueError(f"the driver refuses a {name} of {nbytes} bytes: {_WHY_REFUSED[name]}") from None
    with release_queue.relaxed_capture():
        return driver.query("cuCtxGetLimit", limit)
