"""The sources of `kernels_cu/`."""

import functools


@functools.cache
def shipped_source(name: str) -> bytes:
    # Here, since it would be a large part of the time that importing cudrv takes.
    import importlib.resources

    return importlib.resources.files("cudrv.kernels_cu").joinpath(name).read_bytes()
