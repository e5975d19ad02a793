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
        pairs = []

        def upload(value):
            if not isinstance(value, torch.Tensor):
                return [upload(item) for item in value] if isinstance(value, list) else value
            size, flat = value.element_size(), torch.empty(0, dtype=value.dtype).set_(value.untyped_storage())
            pairs.append((flat, whole := cudrv.to_device(flat.view(torch.uint8).numpy())))
            dtype, strides = dtype_named(str(value.dtype)[6:]), [size * step for step in value.stride()]
            return whole._view(size * value.storage_offset(), tuple(value.shape), strides, dtype)

        body(*map(upload, arguments))
        for flat, whole in pairs:
            cudrv.memcpy(flat.view(torch.uint8).numpy(), whole)

    return call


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
