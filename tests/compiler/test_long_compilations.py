"""Precompiled headers, Ctrl-C and very many kernels."""

import os
import signal
import subprocess
import sys
import tempfile

import pytest

import cudrv
from cudrv.bindings import nvrtc
from cudrv.compiler import precompiled
from support import python

HEAVY = """#include <cuda/std/type_traits>
#include "a.h"
__global__ void k(int* p) { *p = cuda::std::integral_constant<int, VALUE + MORE>::value; }
"""


def flags_of(compilations):
    return [next((flag.partition("=")[0] for flag in run[2] if "-pch=" in flag), "") for run in compilations]


@pytest.fixture(autouse=True)
def _nothing_precompiled(tmp_path, monkeypatch):
    monkeypatch.setattr(precompiled, "_files", type(precompiled._files)())
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))


@pytest.mark.parametrize("host", ["", "int main() {}"], ids=["kernels", "program"])
def test_precompiled_headers_are_used_again_and_hide_no_edit(host, tmp_path, compilations):
    for value, more in ((100, 1), (200, 1), (200, 2)):
        (tmp_path / "a.h").write_text(f"#define VALUE {value}")
        module = cudrv.compile(HEAVY + host, include_dirs=[tmp_path], defines={"MORE": more}, arch="compute_90")
        assert (b" %d;" % (value + more) in module.image, module.log) == (True, "")
    expected = ["--create-pch", "--use-pch", "--use-pch"] if nvrtc.version() >= (12, 8) else [""] * 3
    assert flags_of(compilations) == expected
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.filterwarnings("error")
def test_precompiled_headers_that_make_room_are_closed_with_no_warning(tmp_path, empty_cache, monkeypatch):
    monkeypatch.setattr(precompiled, "_MOST_FILES", 1)
    (tmp_path / "a.h").touch()
    for standard in (17, 20):
        cudrv.compile(
            HEAVY, include_dirs=[tmp_path], defines={"VALUE": standard, "MORE": 0}, options=[f"-std=c++{standard}"]
        )
    opened = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
    assert sum(path.startswith(str(tmp_path / "temporary")) for path in opened) == (nvrtc.version() >= (12, 8))


def test_macro_that_configures_a_heavy_header_is_not_lost_to_an_earlier_compilation():
    source = "#include <cuda/std/cassert>\n__global__ void k(int n) { assert(n); }\nint main() {}"
    source = "#include <cassert>\n#include <cuda/std/type_traits>\n" + source.replace(
        "(n)", "(cuda::std::true_type() && n)"
    )
    images = [cudrv.compile(start + source, arch="compute_90").image for start in ("", "#define NDEBUG\n")]
    assert [b"__assertfail" in image for image in images] == [True, False]


def test_with_no_temporary_folder_it_only_takes_longer(tmp_path, compilations):
    (tmp_path / "temporary").rmdir()
    assert cudrv.compile(HEAVY, headers={"a.h": ""}, defines={"VALUE": 1, "MORE": 1}, arch="sm_90").kernel_names == (
        "k",
    )
    assert flags_of(compilations) == [""]


def test_ctrl_c_ends_a_compilation_that_would_never_end():
    # It is the process's first, in which NVRTC 13.0 takes over the signal.
    # NVRTC would expand this for years, in its front end, which asks nobody whether to stop.
    macros = "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(60)) + "#define M60\n"
    script = f"""
import threading, cudrv
from cudrv.bindings import nvrtc
def announced(*args, compile=nvrtc._compile):
    threading.Timer(0.3, print, ["compiling"], {{"flush": True}}).start()
    return compile(*args)
nvrtc._compile = announced
cudrv.compile({macros + "__global__ void k() { M0; }"!r}, arch="sm_90")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"compiling\n"
            os.kill(child.pid, signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()
    assert child.returncode == -signal.SIGINT


def test_compiling_goes_on_after_ctrl_c():
    def interrupt(number, frame):
        raise KeyboardInterrupt

    source = "".join(f"__global__ void k{n}(int* p) {{ *p = {n}; }}\n" for n in range(3000))
    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 1)
    try:
        with pytest.raises(KeyboardInterrupt):
            cudrv.compile(source, arch="sm_90")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert cudrv.compile("__global__ void after() {}", arch="sm_90").kernel_names == ("after",)


def test_many_kernels_take_one_compilation(compilations):
    module = cudrv.compile("".join(f"__global__ void k{n}(int* p) {{}}\n" for n in range(300)), arch="compute_90")
    assert {module.kernel(f"k{n}").signature for n in range(300)} == {"int*"}
    assert len(compilations) == 1


def test_damaged_source_that_nvrtc_never_finishes_is_a_compile_error():
    macros = "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(60)) + "#define M60\n"
    script = f"""
import os, cudrv
from cudrv.bindings import nvrtc
from cudrv.compiler import translation_unit
translation_unit._SECONDS_FOR_DAMAGED_SOURCE = 0.5
try:
    cudrv.compile({macros + "__global__ void k() { M0;"!r}, arch="sm_90")
except cudrv.CompileError as error:
    print(error, flush=True)
os._exit(0)
"""
    assert 'expected a "}" to close this "{"' in python("-c", script, gpu=False).stdout
