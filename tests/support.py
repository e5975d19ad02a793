"""Helpers that several test files share."""

import contextlib
import ctypes
import gc
import os
import resource
import signal
import subprocess
import sys
import sysconfig
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

import cudrv
from cudrv import sim
from cudrv.bindings import _driver_table, driver, nvrtc

TESTS = Path(__file__).parent
KERNELS = TESTS / "sources"
SLOW_MS = 200
MiB = 1 << 20


def real_gpu_present():
    """Asked in a child, because the simulator cannot stand in for a driver that this process has loaded."""
    return python("-c", "import cudrv; print(cudrv.device_count())", gpu=False).stdout.strip() != "0"


def python(*args, gpu=True, env=None, check=True):
    """Run Python in a new process. With `gpu`, it has the GPU or the simulator, as this one does."""
    launcher = ["-m", "cudrv.sim"] if gpu and sim.installed() else []
    result = subprocess.run(
        [sys.executable, *launcher, *map(str, args)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def compile_library(source, library):
    """Build a shared library whose soname is its file's name."""
    compiler = sysconfig.get_config_var("CC").split()
    subprocess.run([*compiler, "-shared", "-fPIC", f"-Wl,-soname,{library.name}", source, "-o", library], check=True)


def needs_architecture(arch):
    """Skip the test if NVRTC is too old for `arch`."""
    if (number := arch.partition("_")[2].rstrip("af")) and int(number) not in nvrtc.architectures():
        pytest.skip(f"this NVRTC has no {arch}")


def needs_nvrtc(version, reason):
    if nvrtc.version() < version:
        pytest.skip(f"{reason} came with NVRTC {version[0]}.{version[1]}")


def examples(count):
    """How many random cases to draw: all on a GPU, and a quarter on the simulator."""
    return count // 4 if sim.installed() else count


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def in_threads(count, work):
    """`work(index)` on `count` threads that start together; returns their results."""
    barrier = threading.Barrier(count)

    def start(index):
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(start, range(count)))


@contextlib.contextmanager
def collecting_often():
    before = gc.get_threshold()
    gc.set_threshold(1, 1, 1)
    try:
        yield
    finally:
        gc.set_threshold(*before)
        gc.collect()


def interruptions(action, kept=None):
    """Yields 100 times, each after Ctrl-C has stopped a loop of `action()` at another moment.

    The list `kept` gets the exceptions. Like an interactive prompt, it then keeps their frames alive.
    """

    def interrupt(number, frame):
        # The simulator's own Python is no place for it, since a driver is never interrupted.
        if any("cudrv/sim/" in each.f_code.co_filename for each, _ in traceback.walk_stack(frame)):
            # Where setting the timer takes longer than its delay, the handler would otherwise recurse without end.
            signal.setitimer(signal.ITIMER_REAL, 1e-4 if frame.f_code is interrupt.__code__ else 1e-5, 1)
        else:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        for step in range(100):
            try:
                # It repeats, because Python drops an exception that comes inside a finalizer.
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + step * 7e-6, 1)
                while True:
                    action()
            except KeyboardInterrupt as error:
                signal.setitimer(signal.ITIMER_REAL, 0)
                if kept is not None:
                    kept.append(error)
            yield
    finally:
        signal.signal(signal.SIGALRM, before)


def host_bytes(*, shared=False):
    """What is resident, or with `shared` the part of it that is files and shared memory."""
    return int(Path("/proc/self/statm").read_text().split()[2 if shared else 1]) * resource.getpagesize()


def device_bytes():
    """What the driver reports as used, by all processes."""
    context = cudrv.context()
    with context._release_queue.relaxed_capture():
        return context.device.total_memory - driver.free_memory()


def noise(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return rng.integers(0, 2 if dtype.kind == "b" else 100, shape).astype(dtype)
    values = rng.normal(size=shape)
    return np.asarray(values + 1j * rng.normal(size=shape) if dtype.kind == "c" else values).astype(dtype)


class Layout(NamedTuple):
    """A way to view part of a packed array, on the host or on a device."""

    base_shape: tuple
    key: tuple
    order: tuple

    def view(self, base):
        part = base[(*self.key, ...)]
        if isinstance(part, np.ndarray):
            return part.transpose(self.order)
        return part._view(0, [part.shape[i] for i in self.order], [part.strides[i] for i in self.order], part.dtype)


@st.composite
def layouts(draw, shape):
    """Views of this shape, with any order of axes, and with offsets, gaps and reversals."""
    plain = tuple(range(len(shape)))
    order = tuple(draw(st.just(plain) | st.permutations(plain)))
    base_shape, key = [], []
    for extent in (shape[order.index(axis)] for axis in plain):
        step, before, after = draw(st.sampled_from([(1, 0, 0)] * 3 + [(1, 1, 0), (1, 2, 1), (2, 0, 1), (-1, 1, 0)]))
        span = extent * abs(step)
        base_shape.append(before + span + after)
        key.append(slice(before, before + span, step) if step > 0 else slice(before + span - 1, before - 1, step))
    return Layout(tuple(base_shape), tuple(key), order)


def widened(host):
    return host.astype("c16" if host.dtype.kind == "c" else "f8")


def relative_error(found, expected):
    return np.linalg.norm((found - expected).ravel()) / (np.linalg.norm(expected.ravel()) or 1)


def python_frames(action):
    """The names of the Python functions that `action` runs, other than itself and the simulator's."""
    names, inside_driver = [], []
    simulator = str(Path(sim.__file__).parent)

    def watch(frame, event, arg):
        if event == "call":
            if inside_driver or frame.f_code.co_filename.startswith(simulator):
                inside_driver.append(frame)
            elif frame.f_code is not action.__code__:
                names.append(frame.f_code.co_qualname)
        elif event == "return" and inside_driver:
            inside_driver.pop()

    sys.setprofile(watch)
    try:
        action()
    finally:
        sys.setprofile(None)
    return names


@contextlib.contextmanager
def driver_call_replaced(replaced, replacement, *parameters):
    """Have the compiled path call `replacement`, which takes these C types, where it would call the driver."""
    cudrv.context()
    function = ctypes.CFUNCTYPE(ctypes.c_int, *parameters)(replacement)
    address = ctypes.cast(function, ctypes.c_void_p).value
    _driver_table.bind(lambda name: address if name == replaced else driver.function_address(name), driver.raise_status)
    try:
        yield
    finally:
        _driver_table.bind(driver.function_address, driver.raise_status)
        cudrv.context().synchronize()


def stream_waits_replaced(replacement):
    """`replacement(stream, event, flags)` stands for cuStreamWaitEvent."""
    return driver_call_replaced("cuStreamWaitEvent", replacement, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint)


def without_waits():
    """Break cudrv's ordering, to show that a test can see a race."""
    return stream_waits_replaced(lambda stream, event, flags: 0)
