"""The steps of soak.py for what is built on launches and copies. Each checks its own result against NumPy."""

import ctypes
import functools
import tempfile
import threading
from pathlib import Path

import numpy as np

import cudrv
import natives
from cudrv.bindings import driver
from cudrv.field import KoalaBear, ntt
from soak_steps import assert_equal, mixed
from support import KERNELS, relative_error

_TUNED = """__global__ void add(unsigned* x, int n) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) x[i] += 1;
}"""
_profiling = threading.Lock()


@functools.cache
def module():
    return cudrv.compile_file(KERNELS / "soak.cu", instances=["flip<unsigned>", "flip<unsigned char>"])


@functools.cache
def bundle():
    with tempfile.TemporaryDirectory() as folder:
        cudrv.compile_file(KERNELS / "common.cu").save(path := Path(folder, "common.cudrv"))
        return path.read_bytes()


def structs(state):
    """The only references to the sources are in a list in a struct."""
    host, source = state.words((2, state.length(4)))
    x = cudrv.to_device(host)
    job = {"target": x, "sources": [cudrv.empty(1, "u4"), cudrv.to_device(source)], "salt": 5, "n": len(host)}
    module().kernel("mix_job")(job, threads=len(host), stream=state.stream())
    del job
    assert_equal(x.to_host(), mixed(host, source, 5))


def templates(state):
    host = state.words(state.length(2)).view(state.rng.choice(["u1", "u4"]))
    x = cudrv.to_device(host)
    module().kernel("flip")(line=x[::3], threads=len(host[::3]), stream=state.stream())
    host[::3] = ~host[::3]
    assert_equal(x.to_host(), host)


def textures(state):
    host = state.signal(state.length(2), "f4")
    out, texture = cudrv.empty(host.shape, "f4"), cudrv.Texture(cudrv.to_device(host), copy=True)
    module().kernel("fetch")(texture, out, len(host), threads=len(host), stream=state.stream())
    del texture
    assert_equal(out.to_host(), host)


def overruns(state):
    host = state.words(state.length(2))
    x = cudrv.to_device(host)
    try:
        state.shared.mix(x, x, 0, len(host) + 1, threads=len(host) + 1, stream=state.stream())
    except cudrv.ArgumentError:
        return assert_equal(x.to_host(), host)
    raise AssertionError("a launch past an array was not refused")


def pinned_waits(state):
    host, source = state.words((2, state.length(4)))
    x, pinned = cudrv.to_device(host), cudrv.pinned_empty(host.shape, "u4")
    state.mix(x, cudrv.to_device(source), 6, state.stream())
    cudrv.memcpy_async(pinned, x, stream=state.stream())
    assert_equal(pinned ^ 1, mixed(host, source, 6) ^ 1)


def graph_inputs(state):
    host, source = state.words((2, state.length(8)))
    x, y, salt, left = cudrv.to_device(host), cudrv.to_device(source), cudrv.Scalar(0), cudrv.empty(1, "i4")
    count_down = module().kernel("count_down")
    with cudrv.capture(inputs=(x, y, salt)) as graph:
        left.fill(2)
        with graph.repeat_while(left):
            state.mix(x, y, salt)
            count_down(left, threads=1)
    for value in (8, 9):
        graph(x := x.copy(), cudrv.to_device(source ^ value), value, stream=state.stream())
        host = mixed(mixed(host, source ^ value, value), source ^ value, value)
    del graph
    assert_equal(x.to_host(), host)


def convolutions(state):
    signal, taps = state.signal(16 + state.length(16), "f4"), state.signal(9, "f4")
    found = cudrv.fft.convolve(cudrv.to_device(signal), taps, stream=state.stream()).to_host()
    assert relative_error(found, np.convolve(signal.astype("f8"), taps)) < 1e-5


def fields(state):
    a, b = state.words((2, 64)).astype("u8") % KoalaBear.p
    product = KoalaBear.tensor(a) * KoalaBear.tensor(b)
    # The transform's tables need more memory than a short run's limit.
    if state.shared.size > 1 << 16:
        product = ntt(ntt(product), inverse=True)
    assert_equal(product.to_host(), a * b % KoalaBear.p)


def bundles(state):
    """The module is dropped while its kernel may still run."""
    host, source = state.words((2, state.length(2)))
    x, count = cudrv.to_device(host), len(host)
    cudrv.load(bundle()).kernel("mix")(x, cudrv.to_device(source), 10, count, threads=count, stream=state.stream())
    assert_equal(x.to_host(), mixed(host, source, 10))


def native_launches(state):
    api, (host, source), handle = natives.table(), state.words((2, state.length(2))), ctypes.c_uint64()
    x, y = cudrv.to_device(host), cudrv.to_device(source)
    values = natives.tensor_of(x), natives.tensor_of(y), 11, len(host)
    arguments = (natives.Argument * len(values))(*map(natives.argument, values))
    assert api.from_python(id(state.shared.mix), ctypes.byref(handle)) == natives.OK
    options = natives.Options(threads=(len(host), 0, 0))
    status = api.launch(handle, options, arguments, len(values), state.streams[0].handle)
    cause = api.last_error().decode()
    api.release(handle)
    if status == natives.DRIVER_FAILED:
        raise cudrv.Error(cause)
    assert status == natives.OK, cause
    assert_equal(x.to_host(), mixed(host, source, 11))


def tuning(state):
    """Few lengths, so that most choices come from the disk."""
    host = state.words(state.rng.choice([5, 70]))
    x, space = cudrv.to_device(host), {"BLOCK": [32, 64]}
    best = cudrv.tune(_TUNED, "add", x, len(host), space=space, launch=lambda p: {"threads": 70, "block": p["BLOCK"]})
    best(x, len(host), stream=state.stream())
    assert_equal(x.to_host(), host + 1)


def profiles(state):
    """It times the other threads' work too."""
    with _profiling, cudrv.profile() as timings, cudrv.annotate("soak"):
        templates(state)
    assert any(operation.name.startswith("flip") for operation in timings.operations)


def available():
    steps = [structs, templates, textures, overruns, pinned_waits, convolutions, fields, bundles, native_launches]
    return [*steps, tuning, profiles] + [graph_inputs] * (driver.version() >= (12, 4))
