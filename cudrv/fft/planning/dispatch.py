"""The slow path of a transform: a request with no cached route, or arrays that are not cudrv's device arrays.

A request is `(build, fuse, *arguments)`. `build(planner, *arguments)` checks the arguments and returns the route.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from cudrv.arrays._array import ArrayCore
from cudrv.arrays.device_array import DeviceArray
from cudrv.copies.creation import to_device
from cudrv.copies.mirrored import Mirrored
from cudrv.errors import CufftError, UnavailableError
from cudrv.fft.cufft.plan_cache import cache_of
from cudrv.fft.planning._route import Route, RouteCache
from cudrv.fft.planning.planner import Planner, RouteArrays
from cudrv.interop.operands import Operands, on_device
from cudrv.streams._selection import StreamCore, stream_in
from cudrv.streams.stream import AnyStream


def check_arrays(stream: StreamCore, out: object, **others: object) -> None:
    if not isinstance(out, ArrayCore | Mirrored | None):
        raise TypeError(f"out must be a device array or a mirrored one, got {type(out).__name__}")
    if isinstance(out, ArrayCore) and out.readonly:
        raise ValueError("out is read-only")
    for name, array in {"out": out, **others}.items():
        if isinstance(array, ArrayCore) and array.context is not stream.context:
            raise ValueError(
                f"{name} is on {array.context._description}, the transform on {stream.context._description}"
            )


def on_the_device(run: Callable[..., DeviceArray], out: Any, inputs: Sequence[Any], stream: StreamCore) -> DeviceArray:
    """Call `run(out, *inputs)` with device arrays in place of host and mirrored ones."""
    inputs = [item if isinstance(item, ArrayCore | Mirrored) else to_device(item, stream=stream) for item in inputs]
    with on_device(inputs, [out], stream) as (inputs, (target,)):
        result = run(target, *inputs)
        return out._give_out(result, stream) if isinstance(out, Mirrored) else result


def with_device_arrays(
    run: Callable[..., DeviceArray], out: Any, inputs: Sequence[Any], stream: AnyStream
) -> DeviceArray:
    """Call `run(stream, out, *inputs)` with device arrays, for a function that is more than one route."""
    operands = Operands((*inputs, out), stream)
    *inputs, out = operands.arrays
    chosen = operands.stream() if operands.context is None else stream_in(operands.context, operands.named_stream)
    check_arrays(chosen, out, **{f"input {position}": array for position, array in enumerate(inputs, 1)})
    return on_the_device(functools.partial(run, chosen), out, inputs, chosen)


def _on_miss(request: tuple[Any, ...], x: Any, out: Any, factor: Any, stream: AnyStream) -> ArrayCore:
    operands = Operands((x, out, factor), stream)
    if any(map(operator.is_not, operands.arrays, (x, out, factor))):
        x, out, factor = operands.arrays
        return transform(request, x, out, factor, operands.named_stream)
    chosen = operands.stream() if operands.context is None else stream_in(operands.context, stream)
    check_arrays(chosen, out, **{"the response or window": factor})
    if isinstance(x, ArrayCore) and isinstance(out, ArrayCore | None) and isinstance(factor, ArrayCore | None):
        return _plan_and_run(request, x, out, factor, chosen)

    def run(out: ArrayCore | None, x: ArrayCore, factor: ArrayCore | None = None) -> DeviceArray:
        return transform(request, x, out, factor, chosen)

    return on_the_device(run, out, [x] if factor is None else [x, factor], chosen)


def _plan_and_run(
    request: tuple[Any, ...], x: ArrayCore, out: ArrayCore | None, factor: ArrayCore | None, stream: StreamCore
) -> ArrayCore:
    build, fuse, *arguments = request
    given, cache, plans = RouteArrays.of(x, out, factor), cache_of(x.context), None
    route: Route
    if fuse:
        # Where cuFFT cannot fuse, separate kernels give the same result.
        with contextlib.suppress(CufftError, UnavailableError):
            route = build(Planner(given, x.context.device, fuse=True), *arguments)
            plans = route.plans(cache, stream)
    if plans is None:
        route = build(Planner(given, x.context.device), *arguments)
        plans = route.plans(cache, stream)
    routes.remember(route, cache, request, x, out, factor)
    result: ArrayCore = route.run(plans, x, out, factor, None, stream)
    return result


routes = RouteCache(_on_miss)
transform = routes.transform
