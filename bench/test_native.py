"""What a native host pays: calls through cudrv.h, wrapping raw handles, and opening a bundle."""

import ctypes
import os
import statistics
import subprocess
import sys
import sysconfig
import threading
import time
from pathlib import Path

import pytest

import cudrv
from cudrv import native
from cudrv.bindings import driver
from results import duration

HERE = Path(__file__).parent
N = 256
STREAMS = ["a kept stream", "the default stream", "a stream that may be destroyed"]


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    """The functions of table.c, with the table as their first argument."""
    path, compiler = tmp_path_factory.mktemp("table") / "table.so", sysconfig.get_config_var("CC").split()
    options = ["-O2", "-shared", "-fPIC", "-pthread", f"-I{cudrv.get_include()}"]
    subprocess.run([*compiler, *options, HERE / "table.c", "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    kind = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    api = kind(("PyCapsule_GetPointer", ctypes.pythonapi))(native.table, b"cudrv.native.table")

    def call(name, *arguments):
        assert getattr(library, name)(*map(ctypes.c_void_p, (api, *arguments))) == 0

    return call


@pytest.fixture
def streams(loops):
    """Two of the host's streams, of which it has promised to keep one."""
    kept, borrowed = (driver.query("cuStreamCreate", 1) for _ in range(2))
    loops("keep_stream", kept, 1)
    yield kept, borrowed
    loops("keep_stream", kept, 0)
    cudrv.context().synchronize()
    for stream in (kept, borrowed):
        driver.call("cuStreamDestroy", stream)


@pytest.fixture
def hosts_memory():
    """Gives the address of N floats that are not cudrv's."""
    made = []

    def allocate(value):
        made.append(driver.query("cuMemAlloc", 4 * N))
        cudrv.from_pointer(made[-1], N, "f4").fill(value)
        cudrv.context().synchronize()
        return made[-1]

    yield allocate
    cudrv.context().synchronize()
    for ptr in made:
        driver.call("cuMemFree", ptr)


@pytest.fixture(scope="module")
def axpy(loops):
    kernel, handle = cudrv.compile_file(HERE / "axpy.cu").kernel("axpy"), ctypes.c_uint64()
    loops("handle_of", id(kernel), ctypes.addressof(handle))
    return kernel, handle.value


def median_seconds(burst, calls, rounds):
    times = []
    for _ in range(rounds + 1):
        cudrv.context().synchronize()
        start = time.perf_counter()
        burst(calls)
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def handle_of(kind, streams):
    return streams[0] if "kept" in kind else 0 if "default" in kind else streams[1]


@pytest.mark.parametrize("stream", [*STREAMS, "a kept stream, from a native thread"])
def test_allocate_and_free(stream, report, loops, streams):
    name, calls = ("allocate_and_free_on_new_thread", 20_000) if "thread" in stream else ("allocate_and_free", 200)

    def measure():
        seconds = median_seconds(lambda count: loops(name, handle_of(stream, streams), count), calls, 101)
        return {"cudrv": duration(seconds)}, seconds <= 1e-6

    report(f"allocating and freeing through the table, on {stream}", "at most 1 µs for both", measure)


@pytest.mark.parametrize("stream", STREAMS)
def test_launch_through_the_table(stream, race, floor, loops, streams, hosts_memory, axpy):
    (kernel, handle), x, y, sink, launched = axpy, hosts_memory(1), hosts_memory(0), hosts_memory(0), []
    raw = handle_of(stream, streams)
    in_c_arguments = driver.function_address("cuLaunchKernel"), kernel.handle, raw, x, sink, N

    def by_table(calls):
        loops("launch_axpy", handle, raw, x, y, N, calls)
        launched.append(calls)

    def in_c(calls):
        assert floor.launch_axpy(*in_c_arguments, calls) == 0

    contenders = {"cudrv": by_table, "C loop": in_c, "C loop again": in_c}
    race(f"checked launch through the table, on {stream}", contenders, {"C loop": 1.25}, limit="C loop")
    assert (cudrv.from_pointer(y, N, "f4").to_host() == 2 * sum(launched)).all()


@pytest.mark.parametrize("libraries", ["in a host with no PyTorch or CuPy", "beside PyTorch and CuPy"])
def test_wrapping_anew(libraries, race, streams, hosts_memory, axpy, monkeypatch):
    """Beside those libraries, a pointer may be theirs, so each wrap also makes the launch wait for their streams."""
    for name in ("torch", "cupy") if "no PyTorch" in libraries else ():
        monkeypatch.delitem(sys.modules, name, raising=False)
    kernel, x, y, ptr, launched = axpy[0], cudrv.full(N, 1, "f4"), cudrv.zeros(N, "f4"), hosts_memory(0), []
    from_pointer, from_handle, handle = cudrv.from_pointer, cudrv.Stream.from_handle, streams[1]

    def anew(calls):
        for _ in range(calls):
            kernel(2.0, x, from_pointer(ptr, N, "f4"), N, threads=N, stream=from_handle(handle))
        launched.append(calls)

    def plain(calls):
        for _ in range(calls):
            kernel(2.0, x, y, N, threads=N)

    title = f"launch that wraps a pointer and a stream anew, {libraries}"
    race(title, {"cudrv": anew, "plain launch": plain}, {"plain launch": 2.0}, limit="plain launch")
    assert (from_pointer(ptr, N, "f4").to_host() == 2 * sum(launched)).all()


def test_beside_a_busy_python_thread(report, loops, streams, hosts_memory, axpy):
    x, y, usual, running = hosts_memory(1), hosts_memory(0), sys.getswitchinterval(), [True]

    def once(kernel):
        seconds = ctypes.c_double()
        loops("time_after_pause", kernel, streams[0], x, y, N, ctypes.addressof(seconds))
        return seconds.value

    def figures(case):
        kernels = {"allocate and free": 0, "launch": axpy[1]}
        times = {name: [once(kernel) for _ in range(51)] for name, kernel in kernels.items()}
        return {
            f"{name}, {case}": f"{duration(statistics.median(each))}, at most {duration(max(each[1:]))}"
            for name, each in times.items()
        }

    def spin():
        while running:
            pass

    def measure():
        amounts = figures("alone")
        (thread := threading.Thread(target=spin)).start()
        try:
            for interval in (usual, 1e-4):
                sys.setswitchinterval(interval)
                amounts |= figures(f"switch {duration(interval)}")
        finally:
            running.clear()
            thread.join()
            sys.setswitchinterval(usual)
        return amounts, None

    report("one call of the table beside a busy Python thread, by Python's switch interval", "", measure)


FIRST_CALL = """
import sys, time, cudrv
start = time.perf_counter()
module = getattr(cudrv, sys.argv[1])(sys.argv[2])
module.kernel(module.kernel_names[0])
print(time.perf_counter() - start, "libnvrtc" in open("/proc/self/maps").read())
"""


@pytest.mark.parametrize("source", ["axpy.cu", "struct.cu"])
def test_opening_a_bundle(source, report, tmp_path):
    # cudrv is read as bytecode, as it is once pip has installed it.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(tmp_path), "PYTHONDONTWRITEBYTECODE": ""}
    environment["CUDRV_CACHE_DIR"] = str(tmp_path / "cache")
    cudrv.compile_file(HERE / source).save(tmp_path / "k.cudrv", ("sm_80", "sm_90"))
    ways = {"bundle": ("load", tmp_path / "k.cudrv"), "cache hit": ("compile_file", HERE / source)}

    def once(way):
        command = [sys.executable, "-c", FIRST_CALL, *ways[way]]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.split()

    def measure():
        _, *rounds = ({way: once(way) for way in ways} for _ in range(12))
        assert {used_nvrtc for each in rounds for _, used_nvrtc in each.values()} == {"False"}
        seconds = {way: statistics.median(float(each[way][0]) for each in rounds) for way in ways}
        return {way: duration(each) for way, each in seconds.items()}, seconds["bundle"] <= seconds["cache hit"]

    report(f"a bundle of {source} to a kernel, as a new process's first call", "no slower than a cache hit", measure)
