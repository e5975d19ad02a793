"""What the threads of soak.py do. Each step checks its own result against NumPy."""

import gc
import importlib.util
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import cudrv
from cudrv import sim
from support import KERNELS, noise, relative_error, widened


class Shared:
    """What all threads use."""

    def __init__(self, size):
        module = cudrv.compile_file(KERNELS / "common.cu")
        self.mix, self.increment = module.kernel("mix"), module.kernel("slow_increment")
        self.counter, self.size = cudrv.zeros(1, "i4"), size
        # glibc keeps the most that NumPy's FFT has taken on each thread. On 32 of them that grows for minutes.
        self.checker = ThreadPoolExecutor(1)


class State:
    """One thread's own."""

    def __init__(self, shared, rng):
        self.shared, self.rng, self.streams = shared, rng, [cudrv.Stream(), cudrv.Stream()]
        self.torch_stream = None

    def length(self, share=1):
        """Log-uniform, so that both small and large ones are common."""
        return int((self.shared.size // share) ** self.rng.uniform(0.2, 1))

    def words(self, shape):
        return self.rng.integers(0, 2**32, shape, "u4")

    def signal(self, shape, dtype):
        return noise(shape, dtype, self.rng.integers(2**32))

    def stream(self):
        return [None, *self.streams][self.rng.integers(3)]

    def mix(self, target, source, salt, stream=None):
        self.shared.mix(target, source, salt, target.shape[0], threads=target.shape[0], stream=stream)


def mixed(target, source, salt):
    return target * np.uint32(31) + source + np.uint32(salt)


def assert_equal(found, expected):
    assert np.array_equal(found, expected), f"{np.count_nonzero(found != expected)} of {expected.size} are wrong"


def assert_transformed(found, name, signal):
    expected = getattr(np.fft, name)(widened(signal))
    assert (error := relative_error(found, expected)) < 1e-5, f"the relative error is {error}"


def launches(state):
    """A chain across streams, each link reading an array that is dropped at once."""
    expected = state.words(state.length())
    x = cudrv.to_device(expected)
    for salt in range(4):
        value = state.words(())
        state.mix(x, cudrv.full(x.shape, value, "u4", stream=state.stream()), salt, state.stream())
        expected = mixed(expected, value, salt)
    assert_equal(x.to_host(), expected)


def count(state):
    state.shared.increment(state.shared.counter, threads=1, stream=state.stream())


def copies(state):
    host = state.words((state.length(4), 4))
    transposed, pinned = cudrv.empty(host.shape[::-1], "u4"), cudrv.pinned_empty(host.shape, "u4")
    cudrv.memcpy_async(transposed.T, cudrv.to_device(host)[::-1], stream=state.stream())
    cudrv.memcpy_async(pinned, transposed.T, stream=state.stream()).synchronize()
    assert_equal(pinned, host[::-1])
    cudrv.memcpy_async(transposed.reshape(host.shape), pinned, stream=state.stream())
    del pinned
    assert_equal(transposed.to_host().reshape(host.shape), host[::-1])


def mirrors(state):
    """With a constant, which memory pressure drops again."""
    host, constant = state.words((2, state.length(4)))
    mirror = cudrv.Mirrored(host)
    state.mix(mirror, cudrv.context().constant(constant), 1, state.stream())
    with mirror.edit() as array:
        array ^= 5
    state.mix(mirror, cudrv.context().constant(constant), 2, state.stream())
    assert_equal(mirror.host(), mixed(mixed(host, constant, 1) ^ 5, constant, 2))


def transforms(state):
    """Half of the shapes are among a few that all threads share, and the rest are ever new."""
    rng = state.rng
    shape = (3, int(rng.choice([16, 30, 131]))) if rng.integers(2) else (int(rng.integers(2, 5)), 2 + state.length(16))
    name = rng.choice(["fft", "ifft", "rfft", "irfft", "fft2"])
    host = state.signal(shape, "f4" if name == "rfft" else "c8")
    found = getattr(cudrv.fft, name)(cudrv.to_device(host), stream=state.stream())
    state.shared.checker.submit(assert_transformed, found.to_host(), name, host).result()


def graphs(state):
    """The plan is held, since another thread may evict it before the capture."""
    (host, source), signal = state.words((2, state.length(4))), state.signal((2, 64), "c8")
    x, y, z, plan = *map(cudrv.to_device, (host, source, signal)), cudrv.fft.plan(signal.shape, "c8")
    with cudrv.capture() as graph:
        state.mix(x, y.copy(), 7)
        spectrum = plan.execute(z)
    del y, z, plan
    for _ in range(3):
        graph.launch(state.stream())
        host = mixed(host, source, 7)
    del graph
    assert_equal(x.to_host(), host)
    assert_transformed(spectrum.to_host(), "fft", signal)


def exports(state):
    host, source = state.words((2, state.length(2)))
    x = cudrv.to_device(host)
    state.mix(x, cudrv.asarray(cudrv.to_device(source).__dlpack__()), 3, state.stream())
    assert_equal(x.to_host(), mixed(host, source, 3))


def tensors(state):
    import torch

    state.torch_stream = state.torch_stream or torch.cuda.Stream()
    host, source = state.words((2, state.length(2)))
    with torch.cuda.stream(state.torch_stream if state.rng.integers(2) else None):
        x, y = (torch.from_numpy(words.view("i4")).cuda() for words in (host, source))
        x ^= 1
        state.mix(x.view(torch.uint32), (y ^ 2).view(torch.uint32), 4, state.stream())
        result = cudrv.empty(host.shape, "i4")
        cudrv.memcpy_async(result, x ^ 3, stream=state.stream())
        found = torch.from_dlpack(result) ^ 4
        del result
        assert_equal(found.cpu().numpy().view("u4"), mixed(host ^ 1, source ^ 2, 4) ^ 7)


def garbage(state):
    """Busy arrays and other handles in a cycle, for any thread's collection to find."""
    x = cudrv.zeros(state.length(), "u4")
    state.mix(x, x, 0, stream := cudrv.Stream())
    cycle = [x, stream, stream.record(), cudrv.pinned_empty(x.shape, "u1")]
    cycle.append(cycle)
    if state.rng.integers(4) == 0:
        gc.collect()


def available():
    steps = [launches, count, copies, mirrors, transforms, graphs, exports, garbage]
    if not sim.installed() and importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        if torch.cuda.is_available():
            steps.append(tensors)
    return steps
