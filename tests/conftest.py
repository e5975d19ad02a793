"""One suite for a GPU and for the simulator, which it uses where there is no GPU."""

import atexit
import contextlib
import gc
import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

import cudrv
from cudrv import sim
from cudrv.bindings import nvrtc
from guests import Raw
from support import KERNELS, real_gpu_present

# JAX would take three quarters of the card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The tests, xdist's workers and their child processes share a cache that is not the user's.
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["CUDRV_CACHE_DIR"] = tempfile.mkdtemp(prefix="cudrv-tests-")
    atexit.register(shutil.rmtree, os.environ["CUDRV_CACHE_DIR"], ignore_errors=True)

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

if not real_gpu_present():
    sim.install(devices=2, memory="2GiB")
    sim.skip_spinning(True)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    simulated = "No GPU was found: the tests run on cudrv's simulated GPU."
    if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
        terminal.write_line(simulated if sim.installed() else f"GPU: {cudrv.Device(0).name}")


def pytest_configure(config):
    if config.getoption("no_exchange_table"):
        import torch

        torch.Tensor.__dlpack_c_exchange_api__ = None
        with contextlib.suppress(AttributeError):
            del torch.cuda.Stream.__cuda_stream__


def pytest_addoption(parser):
    parser.addoption("--no-exchange-table", action="store_true", help="treat PyTorch as if it were older than 2.10")
    parser.addoption("--slow", action="store_true", help="run the tests marked slow on the simulator too")


def pytest_collection_modifyitems(config, items):
    marker, missing = ("hardware", "a GPU") if sim.installed() else ("simulator", "the simulator")
    for item in items:
        if mark := item.get_closest_marker(marker):
            item.add_marker(pytest.mark.skip(f"needs {missing}: {mark.args[0]}"))
        if item.get_closest_marker("slow") and sim.installed() and not config.getoption("slow"):
            item.add_marker(pytest.mark.skip("slow on the simulator; run it on a GPU or with --slow"))
        # The other tests have stand-ins for these libraries, and cannot share a process with the real ones.
        if item.get_closest_marker("frameworks") and sim.installed() and config.getoption("markexpr") != "frameworks":
            item.add_marker(pytest.mark.skip("on the simulator, `make frameworks` runs it"))
        if item.get_closest_marker("alone") and not sim.installed() and "PYTEST_XDIST_WORKER" in os.environ:
            item.add_marker(pytest.mark.skip("other workers use the card; run `pytest -m alone` without -n"))


def drop_cached():
    cudrv.fft.clear_cache()
    cudrv.context()._tables.release_unreferenced()
    gc.collect()


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Hide what earlier files have left from the collector: the simulator's parsed kernels are millions of objects."""
    drop_cached()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_races():
    yield
    if sim.installed():
        assert sim.take_reports() == []


@pytest.fixture(scope="session")
def common():
    """The kernels of common.cu, loaded: loading waits for the whole device, and would hide a race."""
    module = cudrv.compile_file(KERNELS / "common.cu")
    for name in module.kernel_names:
        assert module.kernel(name).handle
    return module


@pytest.fixture
def configure():
    """`cudrv.configure`, undone after the test."""
    before = cudrv.configure()
    yield cudrv.configure
    cudrv.configure(**vars(before))


@pytest.fixture
def empty_cache(configure, tmp_path, monkeypatch):
    """A disk cache of the test's own, for its child processes too. The folder is not made yet."""
    monkeypatch.setenv("CUDRV_CACHE_DIR", str(tmp_path / "cache"))
    configure(cache_dir=tmp_path / "cache")
    return tmp_path / "cache"


@pytest.fixture
def compilations(empty_cache, monkeypatch):
    """Gains an item at each run of NVRTC."""
    runs, compile_once = [], nvrtc.compile
    monkeypatch.setattr(nvrtc, "compile", lambda *args: runs.append(args) or compile_once(*args))
    return runs


@pytest.fixture
def allocator():
    """The default context's allocator, with nothing live or cached."""
    allocator = cudrv.context().allocator
    drop_cached()
    allocator.trim()
    assert allocator.stats().reserved == 0
    return allocator


@pytest.fixture
def raw():
    with Raw() as made:
        yield made


@pytest.fixture
def second_device():
    if cudrv.device_count() < 2:
        pytest.skip("needs two devices")
    return cudrv.context(1)
