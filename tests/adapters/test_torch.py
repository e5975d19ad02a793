"""Kernels as PyTorch's operators. With no GPU, an operator's body copies host tensors to the simulator and back."""

import collections
import dataclasses
import gc
import io
import runpy

import numpy as np
import pytest

import cudrv
from cudrv import sim
from cudrv.interop._dlpack import dtype_named
from pages import ROOT
from support import KERNELS, python

pytestmark = pytest.mark.frameworks
on_gpu = pytest.mark.hardware("PyTorch's CUDA build does not run on the simulator")
EXAMPLE = ROOT / "docs/examples/train_torch.py"


def through_the_simulator(torch, body):
    def call(*arguments):
        pairs = {}

        def upload(value):
            if not isinstance(value, torch.Tensor):
                return [upload(item) for item in value] if isinstance(value, list) else value
            size, flat = value.element_size(), torch.empty(0, dtype=value.dtype).set_(value.untyped_storage())
            _, whole = pairs.setdefault(flat.data_ptr(), (flat, cudrv.to_device(flat.view(torch.uint8).numpy())))
            dtype, strides = dtype_named(str(value.dtype)[6:]), [size * step for step in value.stride()]
            return whole._view(size * value.storage_offset(), tuple(value.shape), strides, dtype)

        body(*map(upload, arguments))
        for flat, whole in pairs.values():
            cudrv.memcpy(flat.view(torch.uint8).numpy(), whole)

    return torch.compiler.disable(call)


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    from cudrv.adapters import torch_operators

    with pytest.MonkeyPatch.context() as patch, torch.device("cpu" if sim.installed() else "cuda"):
        if sim.installed():
            add = torch_operators._add_overload
            wrapped = lambda name, schema, body: add(name, schema, through_the_simulator(torch, body))  # noqa: E731
            patch.setattr(torch_operators, "_add_overload", wrapped)
        yield torch
    torch._dynamo.reset()
    gc.collect()


@pytest.fixture(scope="module")
def module():
    return cudrv.compile_file(KERNELS / "operators.cu")


@pytest.fixture(scope="module")
def ops(torch, module):
    from cudrv.adapters.torch import op

    names = ("axpy", "scale", "affine", "transpose", "reverse", "second", "look")
    return collections.namedtuple("Operators", names)(*(op(module.kernel(name)) for name in names))


@dataclasses.dataclass
class Affine:
    from_: object
    to: object
    line: tuple
    n: int


Line = collections.namedtuple("Line", "y x")


@pytest.fixture(scope="module")
def program(torch, ops):
    def program(x):
        n, y = x.numel(), x * 2
        ops.axpy(3.0, x, y, n, threads=n)
        ops.axpy(1.0, None, y, n, grid=(n + 31) // 32, block=32)
        ops.scale(y[1:], by=0.5, n=n - x.shape[1], threads=n)
        z, turned = torch.empty_like(x), x.new_empty(x.shape[::-1])
        ops.affine({"from": y, "to": z, "line": (2.0, 1), "n": n}, threads=n)
        ops.affine(Affine(z, y, Line(x=1.0, y=-1.0), n), threads=(n,), block=64)
        ops.transpose(y.t(), turned.t(), threads=(x.shape[1], x.shape[0]))
        return turned + 1

    return program


def expected(x):
    y = 5 * x + 1
    y[1:] *= 0.5
    return 2 * y.t() + 1


def test_eager_calls_of_every_form(torch, ops, program):
    x = torch.randn(5, 7)
    torch.testing.assert_close(program(x), expected(x))
    half, count, row = torch.ones(4, dtype=torch.bfloat16), torch.zeros((), dtype=torch.int32), x[0].clone()
    ops.scale(half, 3, 4, threads=4)
    ops.reverse(row, count, grid=1, block=7, shared=28)
    assert (half.tolist(), count.item(), row.tolist()) == ([3] * 4, 7, x[0].flip(0).tolist())
    ops.second([x, row], out := torch.zeros(1), threads=1)
    assert out.item() == row[0].item()


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_one_compilation_serves_all_shapes(torch, program, backend):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch._dynamo.reset()
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(program, fullgraph=True, dynamic=True, backend=counter)
    for shape in ((5, 7), (9, 4), (40, 3)):
        torch.testing.assert_close(compiled(x := torch.randn(shape)), expected(x))
    assert counter.frame_count == 1


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_is_saved_and_loaded(torch, program, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return program(x)

    shapes = [{0: torch.export.Dim("rows", min=3, max=1000)}]
    exported = torch.export.export(Model(), (torch.randn(5, 7),), dynamic_shapes=shapes, strict=strict)
    torch.export.save(exported, saved := io.BytesIO())
    saved.seek(0)
    for each in (torch.export.load(saved), exported.run_decompositions()):
        torch.testing.assert_close(each.module()(x := torch.randn(8, 7)), expected(x))


@pytest.mark.parametrize("how", ["export", "make_fx", "compile"])
def test_a_float_follows_the_size_that_it_is_made_of(torch, ops, how):
    from torch.fx.experimental.proxy_tensor import make_fx

    class Mean(torch.nn.Module):
        def forward(self, x):
            n, y = x.shape[0], torch.zeros_like(x)
            ops.axpy(1 / n, x, y, n, threads=n)
            ops.scale(y, 1 / n, n, threads=n)
            return y

    if how == "export":
        traced = torch.export.export(Mean(), (torch.ones(4),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]).module()
    elif how == "make_fx":
        traced = make_fx(Mean(), tracing_mode="symbolic")(torch.ones(4))
    else:
        traced = torch.compile(Mean(), fullgraph=True, dynamic=True)
    for n in (4, 8):
        assert traced(torch.ones(n)).tolist() == [1 / n**2] * n


def test_an_operator_takes_numpys_numbers(torch, ops):
    ops.axpy(np.float32(2), None, y := torch.ones(4), np.int32(4), threads=4)
    assert y.tolist() == [3] * 4


@pytest.mark.parametrize("fullgraph", [False, True])
def test_numpys_numbers_are_not_fixed_by_compiling(torch, ops, fullgraph):
    def step(a, y):
        ops.axpy(a, None, y, 4, threads=4)
        return y * 2

    torch._dynamo.reset()
    compiled = torch.compile(step, backend="aot_eager", fullgraph=fullgraph)
    assert [compiled(np.float32(a), torch.ones(4))[0].item() for a in (2, 3)] == [6, 8]


def test_an_operator_does_not_drop_a_gradient(torch, ops):
    x, y = torch.ones(4, requires_grad=True), torch.zeros(4)
    for call in (lambda: ops.axpy(2.0, x, y, 4, threads=4), lambda: ops.axpy(2.0, x, y, n=4, threads=4)):
        for each in (call, torch.compile(call, backend="aot_eager")):
            with pytest.raises(RuntimeError, match="requires a gradient"):
                each()
        with torch.no_grad():
            call()
    assert y.tolist() == [4] * 4


HALOS = """
__global__ void gather(const float* x, const int* steps, float* y, int n) {
  if (threadIdx.x < n) y[threadIdx.x] = x[(int)threadIdx.x + steps[threadIdx.x]];
}
__global__ void mark(float* x, const int* steps, int n) {
  if (threadIdx.x < n) x[(int)threadIdx.x + steps[threadIdx.x]] = -1;
}
__global__ void relay(float* x, const float* same) { x[0] = 7; x[1] = *(const volatile float*)same; }
"""


@pytest.fixture(scope="module")
def halos(torch):
    """Functions of a vector, whose kernels reach the two ends of it from a view that has neither."""
    from cudrv.adapters.torch import op

    module = cudrv.compile(HALOS)
    gather, mark, relay = (op(module.kernel(name)) for name in ("gather", "mark", "relay"))

    def outwards(view):
        at = torch.arange(view.shape[0], device=view.device)
        return (at == view.shape[0] - 1).int() - (at == 0).int()

    def read(view):
        gather(view, outwards(view), y := torch.empty_like(view), view.shape[0], grid=1, block=64)
        return y

    def write(view):
        mark(view, outwards(view), n=view.shape[0], threads=64)

    def written(x):
        write(x[1:-1])
        return x + 0

    return collections.namedtuple("Halos", "read write written mark relay")(read, write, written, mark, relay)


def read_by_numpy(x):
    return np.delete(x, [1, -2]).tolist()


def written_by_numpy(x):
    return np.where(np.isin(np.arange(len(x)), [1, len(x) - 2]), x, -1).tolist()


def compiled_by(torch, how, function, example, **options):
    class Model(torch.nn.Module):
        def forward(self, x):
            return function(x)

    torch._dynamo.reset()
    if how != "export":
        return torch.compile(function, backend=how, **{"fullgraph": True, "dynamic": True, **options})
    shapes = [{0: torch.export.Dim.DYNAMIC}]
    exported = torch.export.export(Model(), (example,), dynamic_shapes=shapes).run_decompositions()
    torch.export.save(exported, saved := io.BytesIO())
    saved.seek(0)
    return torch.export.load(saved).module()


@pytest.mark.parametrize("how", ["aot_eager", "inductor", "export"])
def test_a_compiled_kernel_reaches_the_halo_of_a_view(torch, halos, how):
    def function(x):
        halos.relay(y := x * 3, y.detach(), threads=1)
        return halos.read((x * 2)[1:-1]), halos.read(x[1:-1]), halos.written(x * 2), y[:2], halos.written(x)

    compiled = compiled_by(torch, how, function, torch.ones(8))
    for n in (8, 13):
        values = np.arange(n, dtype="f4") + 10
        x = torch.tensor(values)
        results = [each.tolist() for each in (*compiled(x), x)]
        reads = [read_by_numpy(values * 2), read_by_numpy(values)]
        assert results == [*reads, written_by_numpy(values * 2), [7, 7], *[written_by_numpy(values)] * 2]


def test_a_view_keeps_an_offset_that_depends_on_the_shape(torch, halos):
    compiled = compiled_by(torch, "inductor", lambda x: halos.read((x * 2)[2, 1:-1]), None)
    for shape in ((4, 7), (5, 9)):
        values = np.arange(np.prod(shape), dtype="f4").reshape(shape)
        assert compiled(torch.tensor(values)).tolist() == read_by_numpy(values[2] * 2)


def test_a_halo_is_kept_in_inference_mode_and_in_a_transposed_tensor(torch, halos):
    def function(x):
        return halos.read((x.t() * 2)[1:-1, 1]), halos.written(x[1] * 2)

    values = np.arange(24, dtype="f4").reshape(3, 8)
    with torch.inference_mode():
        results = compiled_by(torch, "inductor", function, None, dynamic=False)(torch.tensor(values))
    assert [each.tolist() for each in results] == [read_by_numpy(values[1] * 2), written_by_numpy(values[1] * 2)]


@pytest.mark.parametrize("how", ["aot_eager", "inductor", pytest.param("reduce-overhead", marks=on_gpu)])
def test_a_view_that_is_a_graphs_input_is_launched_between_graphs(torch, halos, how):
    options = {"mode": how} if how == "reduce-overhead" else {"backend": how}
    torch._dynamo.reset()
    values, compiled = np.arange(8, dtype="f4"), torch.compile(halos.write, **options)
    for _ in range(3):
        compiled((x := torch.tensor(values))[1:-1])
        assert x.tolist() == written_by_numpy(values)


def test_a_graph_for_whole_inputs_is_not_used_for_a_view(torch, halos):
    def function(x, step):
        halos.mark(x, step, 1, threads=1)

    for fullgraph in (False, True):
        compiled = compiled_by(torch, "aot_eager", function, None, fullgraph=fullgraph, dynamic=False)
        compiled(x := torch.zeros(4), torch.tensor([1], dtype=torch.int32))
        assert x.tolist() == [0, -1, 0, 0]
        x, back = torch.zeros(6), torch.tensor([-1], dtype=torch.int32)
        if fullgraph:
            with pytest.raises(RuntimeError, match="only a part of its storage"):
                compiled(x[1:5], back)
        else:
            compiled(x[1:5], back)
            assert x.tolist() == [-1, 0, 0, 0, 0, 0]


def test_a_view_whose_storage_a_compiler_would_lose_is_refused(torch, halos):
    exported = compiled_by(torch, "export", halos.written, torch.ones(8))
    detached = compiled_by(
        torch, "aot_eager", lambda x: halos.read((x * 2).view(torch.int32)[1:-1].view(x.dtype)), None
    )
    for call in (lambda: exported(torch.ones(10)[1:-1]), lambda: detached(torch.ones(8))):
        with pytest.raises(RuntimeError, match="only a part of its storage"):
            call()


def test_the_clone_of_a_view_needs_no_break_in_the_graph(torch, ops):
    def function(x):
        ops.axpy(2.0, x.clone(), y := torch.zeros_like(x), 4, threads=4)
        return y

    assert compiled_by(torch, "inductor", function, None)(torch.arange(8.0)[4:]).tolist() == [8, 10, 12, 14]


STATEFUL = """
__device__ int count;
__constant__ float gain = 1;
const __constant__ float table[2] = {3, 4};
__global__ void counted(float* y) { *y = ++count; }
template <class T> __global__ void gained(T* y) { *y = gain; }
__global__ void looked_up(float* y, int i) { *y = table[i] + sin(1e30 * i); }
"""


def test_a_kernel_with_variables_runs_between_compiled_graphs(torch):
    from cudrv.adapters.torch import op

    module = cudrv.compile(STATEFUL, instances=["gained<float>"])
    counted, gained = op(module.kernel("counted")), op(module.kernel("gained"))

    def function(x):
        counted(torch.empty_like(x), threads=1)
        counted(y := torch.empty_like(x), threads=1)
        gained(z := torch.empty_like(x), threads=1)
        return x + y * z

    compiled = compiled_by(torch, "aot_eager", function, None, fullgraph=False)
    for gain, result in ((5, 1 + 2 * 5), (7, 1 + 4 * 7)):
        module.variable("gain").fill(gain)
        assert compiled(torch.ones(1)).item() == result


@pytest.mark.parametrize("tracer", ["jit", "make_fx", "before dispatch", "fake", "aot_eager", "export"])
def test_a_tracer_refuses_only_the_kernels_that_use_a_changeable_variable(torch, tracer):
    from cudrv.adapters.torch import op

    module = cudrv.compile(STATEFUL)

    def traced(name, *more):
        launch = op(module.kernel(name))

        def function(x):
            launch(y := x.clone(), *more, threads=1)
            return y

        trace = tracers(torch).get(tracer, lambda *given: compiled_by(torch, tracer, *given))
        return trace(function, torch.ones(4))(torch.ones(4))

    for name, variable in (("counted", "count"), ("gained", "gain")):
        with pytest.raises(RuntimeError, match=f"may use the variable {variable}"):
            traced(name)
    assert traced("looked_up", 0).tolist() == [3, 1, 1, 1]


def test_opcheck(torch, ops):
    from cudrv.adapters.torch_forms import flatten

    x, y = torch.randn(9), torch.randn(9)
    form = flatten(((y, 2.0, 9), {"threads": 9}), [], [], [])
    for overload, arguments in [
        (ops.axpy.operator.default, (2.0, x, y, 9, 9)),
        (ops.axpy.operator.grid, (2.0, x, y, 9, 1, 32)),
        (ops.scale.operator.any, (form, [], [y], [9, 9], [2.0])),
    ]:
        assert set(torch.library.opcheck(overload, arguments).values()) == {"SUCCESS"}


def tracers(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    return {
        "jit": lambda function, x: torch.jit.trace(function, x, check_trace=False),
        "make_fx": lambda function, x: make_fx(function)(x),
        "before dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
        "fake": lambda function, x: make_fx(function, tracing_mode="fake")(x),
    }


@pytest.mark.parametrize("tracer", ["jit", "make_fx", "before dispatch", "fake"])
def test_a_tracer_records_an_operator_and_refuses_a_plain_call(torch, module, ops, tracer):
    def tripled(launch):
        def function(x):
            launch(y := x.clone())
            return y

        return tracers(torch)[tracer](function, torch.ones(4))

    assert tripled(lambda y: ops.axpy(2.0, None, y, 4, threads=4))(torch.ones(4)).tolist() == [3] * 4
    for plain in (lambda y: module.kernel("axpy")(2.0, None, y, 4, threads=4), cudrv.fft.fft, cudrv.asarray):
        with pytest.raises(TypeError, match=r"cudrv\.adapters\.torch\.op"):
            tripled(plain)


def test_a_meta_tensor_is_refused_in_one_line(torch, module):
    with pytest.raises(cudrv.ArgumentError, match="meta or fake tensor") as refusal:
        module.kernel("axpy")(2.0, None, torch.empty(4, device="meta"), 4, threads=4)
    assert "\n" not in str(refusal.value)


def test_what_an_operator_refuses(torch, ops):
    x = torch.ones(4)
    for call, message in [
        (lambda: ops.look(x, threads=1), "writes no tensor"),
        (lambda: ops.scale(x, 2.0, 4, threads=4, writes=[x]), "takes no writes="),
        (lambda: ops.scale(cudrv.zeros(4, "f4"), 2.0, 4, threads=4), "got a DeviceArray"),
        (lambda: ops.affine({"from": x, "to": x, "line": (1, 2), "n": 4.5}, threads=4), r"a\.n: expected an integer"),
        (lambda: ops.axpy(2.0, x.double(), x, 4, threads=4), "expected a float32 array"),
    ]:
        with pytest.raises(cudrv.ArgumentError, match=message):
            call()


def test_an_operators_name_is_the_same_in_another_process_and_not_for_another_source(torch):
    from cudrv.adapters.torch import op

    source = "__global__ void named(int* x) { *x = 1; }"
    script = (
        f"import cudrv.adapters.identity as i, cudrv; print(i.digest(cudrv.compile({source!r}).kernel('named')).hex())"
    )
    ours, other = (op(cudrv.compile(text).kernel("named")).operator for text in (source, source.replace("1", "2")))
    assert str(ours) == f"cudrv.named_{python('-c', script).stdout.strip()}" != str(other)


def test_the_manuals_model_has_pytorchs_gradients(torch):
    example = runpy.run_path(str(EXAMPLE))
    weights = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((1, 8), (8,), (8, 1))]
    x = torch.linspace(-1, 1, 9, dtype=torch.float64)[:, None]
    z = x @ weights[0] + weights[1]
    theirs = ((z + z.sin() ** 2) @ weights[2] - torch.sin(3 * x)).square().mean()
    compiled = torch.compile(example["loss"], fullgraph=True, backend="aot_eager" if sim.installed() else "inductor")
    torch.testing.assert_close(torch.autograd.grad(compiled(weights, x), weights), torch.autograd.grad(theirs, weights))


@on_gpu
def test_the_manuals_model_learns(torch):
    assert float(python(str(EXAMPLE)).stdout.split()[-1]) < 0.02


@on_gpu
@pytest.mark.parametrize("kind", ["op", "custom_op"])
def test_reduce_overhead(torch, module, program, kind):
    @torch.library.custom_op(f"cudrv_tests::{kind}_twice", mutates_args=["y"])
    def twice(y: torch.Tensor) -> None:
        module.kernel("scale")(y, 2.0, y.numel(), threads=y.numel())

    def by_custom_op(x):
        twice(y := x + 1)
        return y * 3

    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    compiled = torch.compile(program if kind == "op" else by_custom_op, fullgraph=True, mode="reduce-overhead")
    for _ in range(5):
        x = torch.randn(5, 7)
        torch.testing.assert_close(compiled(x), expected(x) if kind == "op" else 6 * x + 6)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


@on_gpu
def test_a_plain_launch_under_torch_compile_runs_between_its_graphs(torch, module):
    axpy = module.kernel("axpy")

    def function(x):
        axpy(2.0, x, y := x + 1, 4, threads=4)
        return y * 2

    compiled = torch.compile(function, backend="aot_eager")
    assert [compiled(torch.full((4,), value))[0].item() for value in (1.0, 2.0)] == [8, 14]


@on_gpu
def test_pytorchs_graph_reuses_the_memory_of_tensors_that_launches_have_had(torch, module):
    x, graph, n = torch.ones(1 << 20), torch.cuda.CUDAGraph(), 1 << 20
    module.kernel("affine")((x, x, (1, 0), n), threads=n)
    before = torch.cuda.memory_allocated()
    with torch.cuda.graph(graph):
        y = x
        for _ in range(50):
            module.kernel("affine")((y, y := torch.empty_like(x), (1, 1), n), threads=n)
    assert torch.cuda.memory_allocated() - before < 8 * n
    graph.replay()
    assert (y == 51).all()


@on_gpu
def test_autograd_notices_an_operators_write(torch, ops):
    x = torch.ones(4, requires_grad=True)
    y = x.exp()
    with torch.no_grad():
        ops.axpy(1.0, None, y, 4, threads=4)
    with pytest.raises(RuntimeError, match="inplace operation"):
        y.sum().backward()


@on_gpu
@pytest.mark.parametrize("side", [False, True])
def test_tensor_to_tensor_is_ordered_and_shares_memory(torch, side):
    from cudrv.adapters.torch import tensor

    source = torch.randn(8, 64)
    theirs = torch.fft.rfft(source * 2)
    cudrv.fft.rfft(source), torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if side else None):
        torch.cuda._sleep(10**8)
        results = [tensor(spectrum := cudrv.fft.rfft(source * 2)) + 0 for _ in range(4)]
        assert tensor(spectrum).data_ptr() == spectrum.ptr
        torch.testing.assert_close(results, [theirs] * 4, atol=1e-4, rtol=0)


@on_gpu
def test_a_graph_takes_tensors(torch, module):
    x, y = torch.ones(4), torch.zeros(4)
    with cudrv.capture(inputs=(x, y)) as graph:
        module.kernel("axpy")(2.0, x[:2], y[2:], 2, threads=2)
    graph(torch.arange(4.0) + 1, other := torch.ones(4))
    assert (other.tolist(), other._version, y.tolist()) == ([1, 1, 3, 5], 1, [0] * 4)


@pytest.mark.parametrize("dynamic", [False, True])
def test_inductor_keeps_the_offset_of_a_slice_that_is_cloned_and_written(torch, dynamic):
    from cudrv.adapters.torch import op

    twice = op(cudrv.compile("__global__ void twice(float* y) { y[threadIdx.x] *= 2; }").kernel("twice"))

    def function(x):
        copies = x.clone(), x[2:6].clone(), x[1:5].clone().view(2, 2).clone()
        for each in copies:
            twice(each, grid=1, block=4)
        return copies

    compiled = compiled_by(torch, "inductor", function, None, dynamic=dynamic)
    rows = torch.arange(24.0).view(3, 8)
    for row in (2, 1, 0):
        values = np.arange(8) + 8 * row
        expected = [[*2 * values[:4], *values[4:]], [*2 * values[2:6]], [*2 * values[1:5]]]
        assert [each.flatten().tolist() for each in compiled(rows[row])] == expected
