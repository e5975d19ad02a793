"""Races between cudrv, the peers that are installed and C. Host times drift, so contenders take turns."""

import ctypes
import dataclasses
import gc
import importlib
import os
import platform
import random
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

import cudrv
from cudrv import sim
from cudrv.bindings import cufft, driver, nvrtc
from cudrv.bindings._driver_table import CurrentContext
from results import Figures, Race, Result

Burst = Callable[[int], object]
PEERS = ("cupy", "torch", "cuda.core")

_results: list[Result] = []


def _peer(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def pytest_sessionstart() -> None:
    if sim.installed() or not cudrv.device_count():
        pytest.exit("The benchmarks need a real GPU.", 1)


def _versions() -> list[str]:
    libraries = {"a driver for CUDA": driver.version(), "NVRTC": nvrtc.version(), "cuFFT": cufft.version()[:2]}
    return [
        f"{len(os.sched_getaffinity(0))} CPU cores",
        *(f"{name} {'.'.join(map(str, version))}" for name, version in libraries.items()),
        f"Python {platform.python_version()}",
        *(f"{name} {module.__version__}" for name in PEERS if (module := _peer(name))),
    ]


def pytest_benchmark_update_machine_info(machine_info: dict[str, object]) -> None:
    machine_info["cudrv"] = {"gpu": cudrv.Device(0).name, "versions": _versions()}


def _keep(benchmark: Any, result: Result) -> None:
    benchmark.extra_info.update(dataclasses.asdict(result))
    _results.append(result)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    terminalreporter.section("time per call: medians of interleaved bursts")
    terminalreporter.line(", ".join([cudrv.Device(0).name, *_versions()]))
    for result in _results:
        terminalreporter.line("\n" + "\n".join(result.lines()))


@pytest.fixture(scope="session")
def peers() -> dict[str, ModuleType]:
    found = {name: module for name in PEERS if (module := _peer(name))}
    if "torch" in found and not found["torch"].cuda.is_available():
        del found["torch"]
    return found


@pytest.fixture(scope="session", autouse=True)
def current_context() -> Iterator[None]:
    """The C loops and the peers need the context current."""
    with CurrentContext(cudrv.context()._raw):
        yield


@pytest.fixture(scope="session")
def floor(tmp_path_factory: pytest.TempPathFactory) -> ctypes.CDLL:
    path = tmp_path_factory.mktemp("floor") / "floor.so"
    compiler = sysconfig.get_config_var("CC").split()
    subprocess.run([*compiler, "-O2", "-shared", "-fPIC", Path(__file__).with_name("floor.c"), "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    library.launch_axpy.argtypes = [*[ctypes.c_void_p] * 5, ctypes.c_int, ctypes.c_int]
    library.launch_packed.argtypes = [*[ctypes.c_void_p] * 4, ctypes.c_int, ctypes.c_int]
    library.execute_forward.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
    library.copy_and_wait.argtypes = [*[ctypes.c_void_p] * 4, ctypes.c_size_t, ctypes.c_int]
    library.launch_graph.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_int]
    return library


@pytest.fixture(autouse=True)
def empty_caches(peers: dict[str, ModuleType]) -> Iterator[None]:
    """Leave the card to the next benchmark."""
    yield
    gc.collect()
    cudrv.fft.clear_cache()
    cudrv.context().allocator.trim()
    if torch := peers.get("torch"):
        torch.backends.cuda.cufft_plan_cache.clear()
        torch.cuda.empty_cache()
    if cupy := peers.get("cupy"):
        cupy.fft.config.clear_plan_cache()
        cupy.get_default_memory_pool().free_all_blocks()


@pytest.fixture(scope="session")
def repeated() -> Callable[[Callable[[], object]], Burst]:
    """Makes a burst of an action, for work that is long beside a Python call."""

    def repeated(action: Callable[[], object]) -> Burst:
        def burst(calls: int) -> None:
            for _ in range(calls):
                action()

        return burst

    return repeated


@pytest.fixture
def report(benchmark: Any) -> Callable[..., None]:
    """Run `measure()` once. It returns the amounts by name, and whether they meet `target`."""

    def report(
        title: str, target: str, measure: Callable[[], tuple[Mapping[str, str], bool | None]], limit: str | None = None
    ) -> None:
        amounts, met = benchmark.pedantic(measure)
        _keep(benchmark, Figures(title, amounts, target, met, limit))

    return report


@pytest.fixture
def race(benchmark: Any) -> Callable[..., None]:
    """Time `burst(calls)` of each contender, in a new order each round. With `wait`, the GPU's time is included.

    `recorded` has the seconds of programs that cannot run here. They were taken on an H200, and count only there.
    """

    def race(
        title: str,
        contenders: Mapping[str, Burst],
        targets: Mapping[str, float],
        *,
        calls: int = 200,
        rounds: int = 301,
        wait: bool = False,
        recorded: Mapping[str, float] | None = None,
        limit: str | None = None,
    ) -> None:
        synchronize = cudrv.context().synchronize
        times: dict[str, list[float]] = {name: [] for name in contenders}
        shuffler = random.Random(0)

        def one_round() -> None:
            for name in shuffler.sample(list(contenders), len(contenders)):
                synchronize()
                start = time.perf_counter()
                contenders[name](calls)
                if wait:
                    synchronize()
                times[name].append((time.perf_counter() - start) / calls)

        for burst in contenders.values():
            burst(calls)
        gc.collect()
        benchmark.pedantic(one_round, rounds=rounds)
        seconds = {name: statistics.median(samples) for name, samples in times.items()}
        if recorded and "H200" in cudrv.Device(0).name:
            seconds |= recorded
        _keep(benchmark, Race(title, seconds, targets, limit))

    return race
