"""`Plan`: a cuFFT plan that the caller creates, holds and executes."""

from collections.abc import Iterable
from operator import index
from typing import get_args

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from cudrv.arrays._array import ArrayCore, checked_shape, may_overlap
from cudrv.arrays.device_array import DeviceArray
from cudrv.arrays.views import Dims, ShapeLike
from cudrv.copies import strided
from cudrv.copies.mirrored import Mirrored
from cudrv.errors import UnavailableError
from cudrv.fft.cufft.callbacks import Callback
from cudrv.fft.cufft.known_faults import HALF_REAL_OF_LENGTH_ONE
from cudrv.fft.cufft.layouts import cufft_layout, packed_key
from cudrv.fft.cufft.plan_cache import cache_of
from cudrv.fft.cufft.plans import CompiledCallback
from cudrv.fft.dtypes import FLOATS, DType, is_half, part_of
from cudrv.fft.operands import Kind, Operand, Stage, stage
from cudrv.fft.planning._route import INPUT, OUTPUT, SCRATCH_ALIGNMENT, Route
from cudrv.fft.planning.dispatch import check_arrays, on_the_device
from cudrv.fft.planning.planner import Planner, RouteArrays
from cudrv.fft.planning.stages import MAX_RANK, check_length
from cudrv.fft.transforms import Input, Out
from cudrv.interop.operands import Operands
from cudrv.streams._selection import StreamCore, stream_in
from cudrv.streams.context import Context, context
from cudrv.streams.stream import AnyStream

_DEVICE_ARRAY_OR_NONE = (ArrayCore, type(None))


class Plan:
    """A reusable transform of C-contiguous arrays, created by `cudrv.fft.plan`.

    It stays valid when the plan cache evicts it.
    """

    def __init__(
        self, owner: Context, planned: Stage, load: CompiledCallback | None, store: CompiledCallback | None
    ) -> None:
        self.context = owner
        """The context that it runs in."""
        self._stage = planned
        self._input, self._output = _as_array(*planned.source), _as_array(*planned.target)
        directions = (False, True) if planned.kind == "c2c" else (planned.inverse,)
        self._routes = [self._route(planned._replace(inverse=inverse), load, store) for inverse in directions]
        self._plans = self._routes[0].plans(cache_of(owner), stream_in(owner, None))
        self.work_bytes = self._routes[0].scratch_bytes(self._plans)
        """The bytes of workspace that each execution needs, for cuFFT's work area and any temporaries."""

    def _route(self, planned: Stage, load: CompiledCallback | None, store: CompiledCallback | None) -> Route:
        # Avoid transposes where possible: the handle and a callback's offsets must describe the caller's own arrays.
        planner = Planner(RouteArrays(Operand.packed(INPUT, *planned.source)), direct=_is_one_execution(planned))
        planner.set_result(*planned.target, planned.real)
        planner.transform(planned, load=load, store=store)
        return planner.finish(*self._output)

    @property
    def handle(self) -> int:
        """The `cufftHandle`, which is valid while this object lives. Set its stream and work area before each use.

        Raises:
            UnavailableError: The installed cuFFT gets this transform wrong, so `execute` computes it in another way.
        """
        key = packed_key(self._stage)
        if HALF_REAL_OF_LENGTH_ONE.affects(key):
            raise UnavailableError(
                f"this plan has no cuFFT handle, and only execute() can run it: {HALF_REAL_OF_LENGTH_ONE.explain(key)}"
            )
        self._plans[0].exposed = True
        return int(self._plans[0].handle)

    def execute(
        self,
        x: Input,
        out: Out = None,
        *,
        inverse: bool = False,
        workspace: DeviceArray | None = None,
        stream: AnyStream = None,
    ) -> DeviceArray:
        """Queue the transform, unscaled as in cuFFT. With `out` and `workspace`, this allocates nothing.

        Args:
            x: The input, of the plan's shape and dtype. It is not changed unless it is also `out`.
            out: A device or mirrored array of exactly the result's shape and dtype.
            inverse: Run a `"c2c"` plan backwards. A `"c2r"` plan is always an inverse.
            workspace: A writable, contiguous device array of at least `work_bytes` bytes, aligned to 256. `x` and `out`
                must then be C-contiguous, aligned to a complex element, and either disjoint or the same array.
            stream: The stream to queue the work on; by default the selected one.

        Returns:
            `out`, or a new C-contiguous device array.

        Raises:
            TypeError: `x` or `out` has the wrong dtype.
            ValueError: An array has the wrong shape or device, the conditions for `workspace` are not met, or `inverse`
                is set for an `"r2c"` plan.
        """
        if (
            not isinstance(x, ArrayCore)
            or not isinstance(out, _DEVICE_ARRAY_OR_NONE)
            or not isinstance(workspace, _DEVICE_ARRAY_OR_NONE)
        ):
            operands = Operands((x, out, workspace), stream)
            x, out, workspace = operands.arrays
            check_arrays(stream_in(self.context, stream), out, x=x, workspace=workspace)
            stream = operands.named_stream
        stream = stream_in(self.context, stream)
        if inverse and self._stage.kind == "r2c":
            raise ValueError('an "r2c" plan has no inverse; make a "c2r" one')
        check_arrays(stream, out, x=x, workspace=workspace)
        route = self._routes[-1 if inverse else 0]
        if isinstance(x, ArrayCore) and not isinstance(out, Mirrored):
            return self._run(route, x, out, workspace, stream)
        return on_the_device(lambda out, x: self._run(route, x, out, workspace, stream), out, [x], stream)

    def _run(
        self, route: Route, x: ArrayCore, out: DeviceArray | None, workspace: DeviceArray | None, stream: StreamCore
    ) -> DeviceArray:
        _check_array("x", x, *self._input)
        if out is not None:
            _check_array("out", out, *self._output)
        in_place = out is not None and x.ptr == out.ptr and self._stage.kind == "c2c"
        x_ready = self._is_ready(x)
        out_ready = out is None or (self._is_ready(out) and (in_place or not x_ready or not may_overlap(x, out)))
        if workspace is not None:
            self._check_workspace(workspace, x, out)
            if not (x_ready and out_ready):
                raise ValueError(
                    "with a workspace, x and out must be C-contiguous, aligned to a complex element, and apart or the "
                    "same array: the copy that others need would have to be allocated"
                )
        source = x if x_ready else strided.packed(x, stream)
        result: DeviceArray = route.run(self._plans, source, out if out_ready else None, None, workspace, stream)
        if out is None or out_ready:
            return result
        strided.copy(out, result, stream)
        return out

    def _is_ready(self, array: ArrayCore) -> bool:
        return array.contiguous and array.ptr % (2 * self._stage.real.itemsize) == 0

    def _check_workspace(self, workspace: object, x: ArrayCore, out: ArrayCore | None) -> None:
        if not isinstance(workspace, ArrayCore):
            raise TypeError(f"workspace must be a device array, got {type(workspace).__name__}")
        if workspace.nbytes < self.work_bytes:
            raise ValueError(f"the plan needs a workspace of {self.work_bytes} bytes, got {workspace.nbytes}")
        if not workspace.contiguous or workspace.readonly or workspace.ptr % SCRATCH_ALIGNMENT:
            raise ValueError(f"workspace must be C-contiguous, writable and aligned to {SCRATCH_ALIGNMENT} bytes")
        if may_overlap(workspace, x) or (out is not None and may_overlap(workspace, out)):
            raise ValueError("workspace overlaps x or out")

    def __repr__(self) -> str:
        planned = self._stage
        return f"<cudrv.fft.Plan {planned.kind} of {planned.shape} over axes {planned.axes}, in {planned.real}>"


def _as_array(shape: Dims, dtype: DType) -> tuple[Dims, DType]:
    """Return the shape and dtype that the caller sees. NumPy has no complex halves, so they get a last axis of 2."""
    return (shape, dtype) if dtype.names is None else ((*shape, 2), part_of(dtype))


def _check_array(name: str, array: ArrayCore, shape: Dims, dtype: DType) -> None:
    if array.dtype != dtype:
        raise TypeError(f"the plan's {name} has dtype {dtype}, got {array.dtype}")
    if array.shape != shape:
        raise ValueError(f"the plan's {name} has shape {shape}, got {array.shape}")


def plan(
    shape: ShapeLike,
    dtype: DTypeLike,
    *,
    axes: Iterable[int] | int = (-1,),
    kind: Kind = "c2c",
    load: Callback | None = None,
    store: Callback | None = None,
) -> Plan:
    """Create a plan in the selected context.

    Args:
        shape: The shape of the signals, not of their half spectra.
        dtype: A real or complex dtype, which sets only the precision. In half precision, lengths must be powers of two,
            and complex arrays have an extra last axis of 2.
        axes: One to three axes to transform. A real transform halves the last of them.
        kind: `"c2c"`, `"r2c"` or `"c2r"`.
        load: A callback that cuFFT calls to read each input element.
        store: A callback that cuFFT calls to write each output element.

    Returns:
        The plan, which is valid for as long as you hold it.

    Raises:
        TypeError: `dtype` is not a float or complex type of half, single or double precision.
        ValueError: `shape`, `axes` or `kind` is invalid, or there is a callback in half precision or on axes that one
            cuFFT execution cannot cover.
        CompileError: A callback does not compile, or has the wrong type.
        UnavailableError: The installed cuFFT or nvJitLink cannot run the callbacks correctly.
        CufftError: cuFFT cannot make the plan.
    """
    planned = _stage_of(checked_shape(shape), np.dtype(dtype), axes, kind)
    for name, callback in (("load", load), ("store", store)):
        if not isinstance(callback, Callback | None):
            raise TypeError(f"{name} must be a cudrv.fft.Callback, got {type(callback).__name__}")
    if load or store:
        _check_callbacks_apply(planned)
    owner = context()
    load_callback = load._compile(owner, planned.source[1], stores=False, private=False) if load else None
    store_callback = store._compile(owner, planned.target[1], stores=True, private=load is not None) if store else None
    return Plan(owner, planned, load_callback, store_callback)


def _stage_of(shape: Dims, dtype: DType, axes: Iterable[int] | int, kind: Kind) -> Stage:
    if kind not in get_args(Kind):
        raise ValueError(f'kind must be "c2c", "r2c" or "c2r", got {kind!r}')
    if dtype.name not in (*FLOATS, "complex64", "complex128") or not dtype.isnative:
        raise TypeError(f"a plan is made for floats of half, single or double precision, got {dtype}")
    chosen = normalize_axis_tuple(tuple(axes) if isinstance(axes, Iterable) else index(axes), len(shape), "axes")
    if not 1 <= len(chosen) <= MAX_RANK:
        raise ValueError(f"a plan has one to {MAX_RANK} axes, got {len(chosen)}; fftn takes any number")
    lengths = [check_length(shape[axis]) for axis in chosen]
    if 0 in shape:
        raise ValueError(f"cuFFT has no plan for an empty batch, as in shape {shape}")
    if is_half(dtype) and any(length & (length - 1) for length in lengths):
        raise ValueError(f"in half precision, cuFFT transforms only powers of two, got {tuple(lengths)}")
    return stage(kind, kind == "c2r", chosen, shape, part_of(dtype))


def _is_one_execution(planned: Stage) -> bool:
    direct = cufft_layout(planned, Operand.packed(INPUT, *planned.source), Operand.packed(OUTPUT, *planned.target))
    return direct is not None and direct.loop.extent == 1


def _check_callbacks_apply(planned: Stage) -> None:
    if is_half(planned.real):
        raise ValueError("cuFFT has no callbacks in half precision")
    if not _is_one_execution(planned):
        raise ValueError(
            f"one cuFFT execution cannot cover axes {planned.axes} of shape {planned.shape}, so a callback's offsets "
            "would not be those of the array; put the transformed axes first or last, in their order"
        )
