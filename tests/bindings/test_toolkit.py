"""Choosing among installed toolkits. Choosing loads nothing, so these are dummies; `make installs` has real ones."""

import os
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

import cudrv
from cudrv.bindings import installations, nvrtc, toolkit
from cudrv.bindings.toolkit import Machine
from support import TESTS, compile_library, python

V100, H100, B200 = (7, 0), (9, 0), (10, 0)
TORCHS = ("cuda_nvrtc", "nvjitlink", "cufft", "cuda_runtime")
EXTRAS = tomllib.loads((TESTS.parent / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def files(major, minor):
    """By the CUDA 12 wheel that has them."""
    return {
        "cuda_nvrtc": [f"lib/libnvrtc.so.{major}", f"lib/libnvrtc-builtins.so.{major}.{minor}"],
        "nvjitlink": [f"lib/libnvJitLink.so.{major}"],
        "cufft": [f"lib/libcufft.so.{major - 1}"],
        "cuda_runtime": ["include/cuda_runtime_api.h"],
        "cuda_cccl": ["include/cccl/cuda/std/version" if major == 13 else "include/cuda/std/version"],
        "cuda_nvcc": ["include/crt/host_config.h"],
    }


def install(root_of, major, minor, only=None):
    for wheel, names in files(major, minor).items():
        for name in names if only is None or wheel in only else ():
            (path := root_of(wheel) / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"#define CUDART_VERSION {1000 * major + 10 * minor}")


def install_wheels(site, major, minor, only=None):
    install(lambda wheel: site / "nvidia" / ("cu13" if major == 13 else wheel), major, minor, only)


class Host:
    def __init__(self, folder, monkeypatch):
        self.site, self.system, self._patch = folder / "site", folder / "cuda", monkeypatch
        monkeypatch.delenv("CUDRV_TOOLKIT", raising=False)
        monkeypatch.setattr(installations, "library_folders", lambda: [("the system", str(self.system / "lib"))])
        monkeypatch.setattr(toolkit, "_known_to_loader", list)

    def choose(self, driver=(13, 0), *cards):
        self._patch.setattr(toolkit, "machine", lambda: Machine(driver, frozenset(cards or [H100])))
        with self._patch.context() as patch:
            patch.setattr(sys, "path", [str(self.site)])
            return toolkit.choice.__wrapped__()


@pytest.fixture
def host(tmp_path, monkeypatch):
    nvrtc.version()
    return Host(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("driver", "cards", "version", "reason"),
    [
        ((13, 0), [H100], (13, 2), "CUDA 12.9 from NVIDIA's wheels is older"),
        (None, [], (13, 2), "is older"),
        ((12, 0), [H100], (12, 9), "CUDA 13.2 from NVIDIA's wheels is too new for this driver"),
        ((13, 0), [V100], (12, 9), "does not compile for compute capability 7.0"),
        ((13, 0), [V100, B200], (12, 9), "does not compile for compute capability 7.0"),
    ],
)
def test_with_both_extras_the_one_that_fits_is_used_whole(host, driver, cards, version, reason):
    install_wheels(host.site, 13, 2)
    install_wheels(host.site, 12, 9)
    choice = host.choose(driver, *cards)
    assert (choice.toolkit.version, choice.toolkit.missing, choice.depends_on_machine) == (version, (), True)
    assert {"/cu13/" in path for path in choice.toolkit.parts.values()} == {version[0] == 13}
    assert reason in choice.reason


@pytest.mark.parametrize(("ours", "torchs"), [((13, 5), (12, 8)), ((12, 9), (13, 0))])
def test_whole_extra_is_preferred_to_the_part_that_pytorch_brings(host, ours, torchs):
    install_wheels(host.site, *ours)
    install_wheels(host.site, *torchs, only=TORCHS)
    choice = host.choose()
    assert choice.toolkit.version == ours
    assert "lacks CCCL" in choice.reason


@pytest.mark.parametrize("only", [None, ("cuda_runtime", "cuda_cccl", "cuda_nvcc")], ids=["whole", "no libraries"])
def test_system_toolkit_fills_gaps_but_replaces_no_library_of_pytorchs(host, only):
    install_wheels(host.site, 12, 8, only=TORCHS)
    install(lambda wheel: host.system, 12, 9, only)
    parts = host.choose().toolkit.parts
    outside = {part for part, path in parts.items() if Path(path).is_relative_to(host.system)}
    assert outside == {"CCCL", "the compiler's headers"}


def test_headers_of_another_major_version_are_never_used(host):
    install_wheels(host.site, 12, 8, only=TORCHS)
    install(lambda wheel: host.system, 13, 0)
    assert host.choose().toolkit.origin == "the system"
    assert host.choose((12, 8)).toolkit.missing == ("CCCL", "the compiler's headers")


def test_wheels_come_before_the_system_unless_they_predate_the_card(host):
    install_wheels(host.site, 12, 4)
    install(lambda wheel: host.system, 13, 0)
    assert [host.choose((13, 0), card).toolkit.version for card in (H100, B200)] == [(12, 4), (13, 0)]


def test_nvrtc_that_is_too_old_is_passed_over_or_named(host):
    install_wheels(host.site, 12, 1)
    with pytest.raises(cudrv.UnavailableError, match=r"NVRTC 12\.1 is older than 12\.4\. .*cu12 extra"):
        host.choose((12, 2))
    install(lambda wheel: host.system, 12, 6)
    assert all(Path(path).is_relative_to(host.system) for path in host.choose().toolkit.parts.values())


def test_variable_overrides_the_choice(host, monkeypatch, tmp_path):
    install_wheels(host.site, 13, 2)
    install(lambda wheel: host.system, 12, 6)
    for value, version in (("12", (12, 6)), ("13", (13, 2)), (str(host.system), (12, 6))):
        monkeypatch.setenv("CUDRV_TOOLKIT", value)
        assert host.choose().toolkit.version == version
    shutil.rmtree(host.system)
    for value, error in (("11", "must be 12, 13 or"), (str(tmp_path), "names no NVRTC"), ("12", "nvrtc-cu12")):
        monkeypatch.setenv("CUDRV_TOOLKIT", value)
        with pytest.raises(cudrv.UnavailableError, match=error):
            host.choose()


@pytest.mark.parametrize(
    ("driver", "card", "extra"), [((12, 4), H100, "cu12"), ((13, 0), V100, "cu12"), ((13, 0), H100, "cu13")]
)
def test_advice_installs_the_extra_that_fits(host, monkeypatch, driver, card, extra):
    monkeypatch.setattr(toolkit.choice, "cache_info", lambda: type("Unused", (), {"currsize": 0}))
    with pytest.raises(cudrv.UnavailableError, match="NVRTC was not found") as caught:
        host.choose(driver, card)
    assert shlex.split(str(caught.value).partition(" extra: ")[2]) == ["pip", "install", *EXTRAS[extra]]


def test_info_gives_the_choice_for_each_machine_and_the_cache_follows_it(tmp_path, empty_cache):
    real = nvrtc.version()[0]
    install_wheels(tmp_path, *((12, 4, TORCHS) if real == 13 else (13, 0)))
    driver, other = ("580", "525") if real == 13 else ("525", "580")

    def run(driver, *arguments):
        path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
        environment = {"PYTHONPATH": path, "CUDRV_TOOLKIT": ""}
        return python("-m", "cudrv.sim", "--driver", driver, *arguments, gpu=False, env=environment, check=False)

    code = """import cudrv
print(cudrv.compile("__global__ void k() {}").from_cache, "libnvrtc" in open("/proc/self/maps").read())"""
    assert [run(driver, "-c", code).stdout for _ in range(2)] == ["False True\n", "True False\n"]
    assert "NVRTC could not be loaded" in run(other, "-c", code).stderr
    assert "because CUDA 13" in (shown := run("525", "-m", "cudrv", "info").stdout)
    assert "is too new for this driver, which supports CUDA 12.0" in shown


def test_copy_of_nvrtc_that_is_loaded_first_changes_nothing(tmp_path, empty_cache):
    (tmp_path / "other.c").write_text("int nvrtcVersion(int* major, int* minor) { *major = *minor = 1; return 0; }")
    for major in (12, 13):
        compile_library(tmp_path / "other.c", tmp_path / f"libnvrtc.so.{major}")
    code = f"""
import ctypes, cudrv
for major in (12, 13):
    ctypes.CDLL(f"{tmp_path}/libnvrtc.so.{{major}}", ctypes.RTLD_GLOBAL)
print(cudrv.compile("#include <cuda_fp16.h>\\n__global__ void k(__half*) {{}}", arch="sm_80").kernel("k").signature)
"""
    assert python("-c", code, gpu=False).stdout == "__half*\n"
