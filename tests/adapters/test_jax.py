"""Kernels as JAX's functions. With no GPU, XLA's host buffers are copied to the simulator round the real handler."""

import ctypes
import math
import runpy
from ctypes import c_int32, c_uint64, c_void_p

import numpy as np
import pytest

import cudrv
from cudrv import sim
from pages import ROOT
from support import KERNELS, noise, python

pytestmark = pytest.mark.frameworks
EXAMPLE = ROOT / "docs/examples/train_jax.py"
Function = ctypes.CFUNCTYPE(c_void_p, c_void_p)
# By XLA's numbers for int32, float32, float64 and bfloat16.
SIZES = {4: 4, 11: 4, 12: 8, 16: 2}


def word(address):
    return c_uint64.from_address(address)


def buffers(frame, count_at):
    return [word(word(frame + count_at + 16).value + 8 * i).value for i in range(word(frame + count_at).value)]


def on_the_host(handler):
    """Wrap the handler for XLA's CPU, which has no stream to give and no device memory."""
    answer_zero = Function(lambda question: None)

    def call(frame):
        if word(frame + 8).value:
            return handler(frame)
        real_api, copies, changed = word(frame + 16).value, {}, []
        api = (c_uint64 * 24).from_buffer_copy(ctypes.string_at(real_api, 8 * 24))
        api[6 + 4] = api[6 + 17] = ctypes.cast(answer_zero, c_void_p).value
        for buffer in buffers(frame, 56) + buffers(frame, 96):
            data, dims = word(buffer + 24), word(buffer + 40).value
            count = math.prod(word(dims + 8 * axis).value for axis in range(word(buffer + 32).value))
            nbytes = count * SIZES[c_int32.from_address(buffer + 16).value]
            host = np.frombuffer((ctypes.c_char * nbytes).from_address(data.value or 1), "u1")
            changed.append((data, data.value))
            data.value = copies.setdefault(data.value, (host, cudrv.to_device(host)))[1].ptr
        word(frame + 16).value = ctypes.addressof(api)
        error = handler(frame)
        word(frame + 16).value = real_api
        for data, before in changed:
            data.value = before
        for host, array in copies.values():
            cudrv.memcpy(host, array)
        return error

    return Function(call)


@pytest.fixture(scope="module")
def jax():
    jax = pytest.importorskip("jax")
    from cudrv.adapters import _xla
    from cudrv.adapters import jax as adapter

    with pytest.MonkeyPatch.context() as patch:
        if sim.installed():
            with pytest.raises(cudrv.UnavailableError, match="JAX has no CUDA device"):
                adapter._devices()
            handlers = {
                target: on_the_host(Function(_xla.handler_address(adapter._interface_version(), is_checked)))
                for is_checked, target in adapter._TARGETS.items()
            }
            for target, handler in handlers.items():
                jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform="cpu")
            patch.setattr(adapter, "_devices", lambda: [cudrv.context(0)])
        yield jax


@pytest.fixture(scope="module")
def kernel(jax):
    from cudrv.adapters.jax import function

    module = cudrv.compile_file(KERNELS / "operators.cu")
    return lambda name: function(module.kernel(name))


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_it_gives_new_values_and_changes_no_array(jax, kernel):
    a, b = noise(9, "f4"), noise(9, "f4", 1)
    x, y, call = jax.numpy.array(a), jax.numpy.array(b), lambda x, y: kernel("axpy")(2.0, x, y, n=9, threads=9)
    for each in (call, jax.jit(call)):
        (result,) = each(x, y)
        close(result, b + 2 * a)
        close(each(x, x)[0], 3 * a)
    assert (x.tolist(), y.tolist()) == (a.tolist(), b.tolist())


def test_templates_structs_views_shared_memory_and_pure_outputs(jax, kernel):
    @jax.jit
    def program(x):
        (y,) = kernel("affine")(
            {"from": x, "to": jax.ShapeDtypeStruct(x.shape, x.dtype), "line": (2, 1), "n": 15}, threads=15
        )
        (turned,) = kernel("transpose")(y, jax.ShapeDtypeStruct((5, 3), x.dtype), threads=(3, 5))
        flipped, count = kernel("reverse")(turned, jax.numpy.ones((), "i4"), grid=1, block=15, shared=60)
        return flipped, count, *kernel("scale")(x.astype("bfloat16"), 4, 15, threads=15)

    a = np.arange(15, dtype="f4").reshape(3, 5)
    flipped, count, scaled = program(a)
    close(flipped, (2 * a + 1).T[::-1, ::-1])
    assert (count, scaled.dtype.name, scaled.astype("f4").tolist()) == (16, "bfloat16", (4 * a).tolist())


def test_vmap_and_scan(jax, kernel):
    rows, start = noise((4, 6), "f4"), jax.numpy.ones(6)

    def add(x, y):
        return kernel("axpy")(1.0, x, y, 6, threads=6)[0]

    close(jax.jit(jax.vmap(add, (0, None)))(rows, start), rows + 1)
    close(jax.vmap(add, (None, 1))(start, jax.numpy.array(rows.T)), rows + 1)
    close(jax.lax.scan(lambda total, row: (add(row, total),) * 2, start, rows)[1], rows.cumsum(0) + 1)


def test_an_empty_launch_changes_nothing(jax, kernel):
    assert kernel("axpy")(1.0, None, jax.numpy.ones(2), 0, threads=0)[0].tolist() == [1, 1]


def test_what_is_refused(jax, kernel):
    x = jax.numpy.ones(4)
    for call, message in [
        (lambda: jax.jit(lambda a: kernel("axpy")(a, x, x, 4, threads=4))(2.0), "a number is fixed when traced"),
        (lambda: kernel("axpy")(2.0, x.astype("i4"), x, 4, threads=4), "argument x: expected a float32 array"),
        (lambda: kernel("axpy")(2.0, cudrv.zeros(4, "f4"), x, 4, threads=4), "only JAX's arrays"),
        (lambda: kernel("second")([x, x], x, threads=1), "no list"),
        (lambda: kernel("axpy")(2.0, jax.ShapeDtypeStruct([4], "f4"), x, 4, threads=4), "is an output"),
        (lambda: kernel("axpy")(2.0, x, x, 4, threads=4, stream=cudrv.Stream()), "no stream="),
        (lambda: kernel("axpy")(2.0, x, x, 5, threads=5), r"element 4 \(.*\), but the array has 4"),
        (lambda: kernel("axpy")(2.0, jax.random.key(0), x, 4, threads=4), "key_data"),
        (lambda: kernel("look")(x, threads=1), "writes no array"),
    ]:
        with pytest.raises(cudrv.ArgumentError, match=message):
            call()


@pytest.mark.simulator("it makes the call fail")
def test_a_failed_launch_is_an_error_of_jaxs(jax, kernel):
    x = jax.numpy.ones(4)
    sim.fail_call(name="cuLaunchKernelEx", status=701)
    with pytest.raises(Exception, match="cudrv: the launch failed with CUDA error 701"):
        jax.block_until_ready(kernel("axpy")(2.0, x, x, 4, threads=4))


def test_a_modules_constant_is_seen(jax):
    from cudrv.adapters.jax import function

    module = cudrv.compile("__constant__ float c; __global__ void k(float* x) { *x = c; }")
    read = jax.jit(lambda: function(module.kernel("k"))(jax.ShapeDtypeStruct((), "f4"), threads=1)[0])
    for value in (3, 4):
        module.variable("c").fill(value)
        assert read() == value


def test_an_unknown_interface_is_an_error_of_cudrvs(jax, tmp_path, monkeypatch):
    from cudrv.adapters.jax import _interface_version

    (header := tmp_path / "xla/ffi/api/c_api.h").parent.mkdir(parents=True)
    header.write_text("#define XLA_FFI_API_MAJOR 1\n#define XLA_FFI_API_MINOR 2\nXLA_FFI_DeviceOrdinal_Get")
    monkeypatch.setattr(jax.ffi, "include_dir", lambda: tmp_path)
    with pytest.raises(cudrv.UnavailableError, match="does not know the foreign function interface"):
        _interface_version()


def test_the_manuals_model_has_jaxs_gradients(jax):
    def theirs(weights, x):
        z = x @ weights[0] + weights[1]
        return (((z + jax.numpy.sin(z) ** 2) @ weights[2] - jax.numpy.sin(3 * x)) ** 2).mean()

    weights, x = [noise(shape, "f4", 2) for shape in ((1, 8), 8, (8, 1))], noise((9, 1), "f4")
    with jax.default_matmul_precision("highest"):
        ours = jax.jit(jax.grad(runpy.run_path(str(EXAMPLE))["loss"]))(weights, x)
        for found, expected in zip(ours, jax.grad(theirs)(weights, x), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.hardware("JAX's CUDA build does not run on the simulator")
def test_the_manuals_model_learns_and_a_second_process_takes_it_from_the_persistent_cache(jax, tmp_path):
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    steps = []
    for _ in range(2):
        assert float(python(str(EXAMPLE), env=settings).stdout.split()[-1]) < 0.05
        steps.append(sorted(tmp_path.glob("jit_step-*-cache")))
    assert len(steps[0]) == 1
    assert steps[0] == steps[1]


def test_debug_mode_checks_each_access(jax, configure):
    from cudrv.adapters.jax import function

    configure(debug=True)
    source = "__global__ void scatter(const int* places, int* out) { out[places[threadIdx.x]] = 5; }"
    scatter = function(cudrv.compile(source).kernel("scatter"))
    step = jax.jit(lambda places, out: scatter(places, out, grid=1, block=2)[0])
    places = jax.numpy.array([1, 4], "i4")
    with pytest.raises(Exception, match=r"scatter, argument out: thread 1 writes .*offset 16 of an array of 16 bytes"):
        jax.block_until_ready(step(places, jax.numpy.zeros(4, "i4")))
    assert step(places, jax.numpy.zeros(5, "i4")).tolist() == [0, 5, 0, 0, 5]


def test_a_kernel_that_writes_a_variable_is_refused(jax):
    from cudrv.adapters.jax import function

    module = cudrv.compile("__device__ int calls; __global__ void k(int* x) { *x = calls++; }")
    with pytest.raises(cudrv.ArgumentError, match="k may write a variable"):
        function(module.kernel("k"))(jax.ShapeDtypeStruct((), "i4"), threads=1)
    asserting = cudrv.compile("__global__ void k(float* x) { assert(*x > 0); *x = sinf(*x); }").kernel("k")
    close(function(asserting)(jax.numpy.ones(()), threads=1)[0], math.sin(1))


@pytest.mark.hardware("XLA's CPU runs programs later, on a thread of its own")
def test_a_variable_is_not_changed_under_a_call_that_is_still_running(jax):
    from cudrv.adapters.jax import function

    module = cudrv.compile("__constant__ float c; __global__ void k(float* x) { *x = c; }")
    read = function(module.kernel("k"))

    @jax.jit
    def late(x):
        x = jax.lax.while_loop(lambda x: x[0, 0] < 40, lambda x: x + 1 + 0 * jax.numpy.sin(x @ x), x)
        return read(x, threads=1)[0][0, 0]

    results, start = [], jax.numpy.zeros((2048, 2048))
    for value in range(4):
        module.variable("c").fill(value)
        results.append(late(start))
    assert [float(each) for each in results] == [0, 1, 2, 3]
