"""The calls for which no route is known: a first one, and one with arrays that are not cudrv's device arrays.

A request is `(build, fuse, *arguments)`, and `build(planner, *arguments)` checks it and gives its route.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from cudrv._hot import fft as hot
from cudrv._hot.any_stream import AnyStream
from cudrv._hot.array import ArrayCore
from cudrv._hot.fft import transform
from cudrv._hot.fft_route import Route
from cudrv._hot.selection import StreamCore, stream_in
from cudrv.errors import CufftError, UnavailableError
from cudrv.fft.cache import cache_of
from cudrv.fft.planner import Operands, Planner
from cudrv.runtime.array import DeviceArray
from cudrv.runtime.creation import to_device
from cudrv.runtime.imports import Imports
from cudrv.runtime.mirrored import Mirrored, device_side, first_context, on_device, stream_for

__all__ = ["check_arrays", "on_the_device", "transform"]


def check_arrays(stream: StreamCore, out: object, **others: object) -> None:
    if not isinstance(out, ArrayCore | Mirrored | None):
        raise TypeError(f"out must be a device array or a mirrored one, got {type(out).__name__}")
    if isinstance(out, ArrayCore) and out.readonly:
        raise ValueError("out is read-only")
    for name, array in {"out": out, **others}.items():
        if isinstance(array, ArrayCore) and array.context is not stream.context:
            raise ValueError(f"{name} is on {array.context._place}, the transform on {stream.context._place}")


def on_the_device(run: Callable[..., DeviceArray], out: Any, inputs: Sequence[Any], stream: StreamCore) -> DeviceArray:
    """`run(out, *inputs)`, with device arrays in the place of host and mirrored ones."""
    inputs = [item if isinstance(item, ArrayCore | Mirrored) else to_device(item, stream=stream) for item in inputs]
    with on_device(inputs, [out], stream):
        result = run(device_side(out), *map(device_side, inputs))
    if not isinstance(out, Mirrored):
        return result
    # A write to it would go unseen by the mirror.
    return result._read_only()


def _unusual(request: tuple[Any, ...], x: Any, out: Any, factor: Any, stream: AnyStream) -> ArrayCore:
    imports = Imports(stream)
    own_x, own_out, own_factor = imports.take(x), imports.take(out), imports.take(factor)
    if own_x is not x or own_out is not out or own_factor is not factor:
        return transform(request, own_x, own_out, own_factor, imports.stream)
    first = first_context((x, out, factor))
    chosen = stream_for((x, out, factor), stream) if first is None else stream_in(first, stream)
    check_arrays(chosen, out, **{"the response or window": factor})
    if isinstance(x, ArrayCore) and isinstance(out, ArrayCore | None) and isinstance(factor, ArrayCore | None):
        return _first(request, x, out, factor, chosen)

    def run(out: ArrayCore | None, x: ArrayCore, factor: ArrayCore | None = None) -> DeviceArray:
        return transform(request, x, out, factor, chosen)

    return on_the_device(run, out, [x] if factor is None else [x, factor], chosen)


def _first(
    request: tuple[Any, ...], x: ArrayCore, out: ArrayCore | None, factor: ArrayCore | None, stream: StreamCore
) -> ArrayCore:
    build, fuse, *arguments = request
    given, cache, plans = Operands.of(x, out, factor), cache_of(x.context), None
    route: Route
    if fuse:
        # Where cuFFT cannot fuse, passes give the same result.
        with contextlib.suppress(CufftError, UnavailableError):
            route = build(Planner(given, x.context.device, fuse=True), *arguments)
            plans = route.plans(cache, stream)
    if plans is None:
        route = build(Planner(given, x.context.device), *arguments)
        plans = route.plans(cache, stream)
    hot.remember(route, cache, request, x, out, factor)
    result: ArrayCore = route.run(plans, x, out, factor, None, stream)
    return result


hot.set_fallback(_unusual)
