"""The sources of `kernels_cu/`."""

import functools
import importlib.resources


@functools.cache
def shipped_source(name: str) -> bytes:
    return importlib.resources.files("cudrv.kernels_cu").joinpath(name).read_bytes()
