"""`cudrv compile` and `cudrv cache`."""

import json
import re

import pytest

import cudrv
from cudrv.cli import main
from support import needs_architecture, python

SOURCE = """
#include <size.cuh>
__global__ void tiled(const T* x, T* y) {
  __shared__ T tile[SIZE];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = tile[(int)x[0]];
}
__global__ void dynamic(int* x) { extern __shared__ int tile[]; *x = tile[*x]; }
__global__ void none() {}
"""

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "size.cuh").write_text("#define SIZE 300")
    (tmp_path / "k.cu").write_text(SOURCE)


def compile_command(*more):
    return main(["compile", "-Iinclude", "-D", "T=float", *more])


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90", "sm_90a", "sm_100", "sm_120"])
def test_figures_are_those_that_ptxas_reports(arch, capsys):
    needs_architecture(arch)
    assert compile_command("k.cu", "--arch", arch, "--json") == 0
    (report,) = json.loads(capsys.readouterr().out)
    log = cudrv.compile_file(
        "k.cu", include_dirs=["include"], defines={"T": "float"}, options=["-Xptxas=-v"], arch=arch
    ).log
    registers = dict(re.findall(r"(?s)entry function '(\w+)'.*?Used (\d+) registers", log))
    assert [(k["name"], k["signature"], k["shared_bytes"], k["registers"]) for k in report["kernels"]] == [
        ("tiled", "const float*, float*", 1200, int(registers["_Z5tiledPKfPf"])),
        ("dynamic", "int*", 0, int(registers["_Z7dynamicPi"])),
        ("none", "", 0, int(registers["_Z4nonev"])),
    ]


def test_needs_no_gpu_and_fills_the_cache():
    command = ["-m", "cudrv", "compile", "k.cu", "-I", "include", "-DT=float"]
    output = python(*command, gpu=False, env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert re.search(r"k.cu: sm_90\n  tiled\(const float\*, float\*\): \d+ registers, 1200 bytes of shared", output)
    assert cudrv.compile_file("k.cu", include_dirs=["include"], defines={"T": "float"}, arch="sm_90").from_cache


def test_output_for_this_gpu_loads_and_runs():
    assert compile_command("k.cu", "-o", "out/k.bin") == 0
    x, y = cudrv.full(4, 2, "f4"), cudrv.zeros(4, "f4")
    cudrv.load("out/k.bin").kernel("tiled", "const float*, float*")(x, y, grid=1, block=4)
    assert y.to_host().tolist() == [2] * 4


def test_bad_file_does_not_stop_the_others(tmp_path, capsys):
    (tmp_path / "bad.cu").write_text("\nint main() {}")
    assert compile_command("bad.cu", "absent.cu", "k.cu", "--arch=compute_90", "-o", "out", "--json") == 1
    output = capsys.readouterr()
    assert ["error" in report for report in json.loads(output.out)] == [True, True, False]
    assert re.search(r"(?s)bad\.cu has no kernel.*absent\.cu", output.err)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["k.ptx"]
    assert b"\0" not in (tmp_path / "out" / "k.ptx").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "k.cu"], "overwrite the source"),
        (["k.cu", "-o", "out"], "overwrite each other"),
        (["--arch=90"], "sm_90"),
    ],
)
def test_bad_arguments_lose_nothing(arguments, cause, tmp_path, capsys):
    assert compile_command("k.cu", *arguments) == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "k.cu").read_text() == SOURCE


def test_cache_is_shown_and_cleared(empty_cache, capsys):
    def show(*arguments):
        capsys.readouterr()
        assert main(["cache", *arguments]) == 0
        return capsys.readouterr().out

    assert "entries  0" in show("clear")
    compile_command("k.cu", "--arch=sm_90")
    (entry,) = empty_cache.glob("*.bin")
    report = json.loads(show("--json"))
    assert (report["folder"], report["entries"], report["limit"]) == (str(empty_cache), 1, 1 << 30)
    assert report["bytes"] >= entry.stat().st_size
    assert "entries  0\nsize     0 B of 1 GiB" in show("--clear")
    assert not entry.exists()


def test_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "k.cubin").write_bytes(b"old")
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); "
    command = limited + "from cudrv.cli import main; main(['compile', 'k.cu', '--arch=sm_90', '-o', 'k.cubin'])"
    result = python("-B", "-c", command, gpu=False, env={"CUDRV_CACHE_BYTES": "0"}, check=False)
    assert "File too large: 'k.cubin'" in result.stderr
    assert (tmp_path / "k.cubin").read_bytes() == b"old"
    assert not list(tmp_path.glob(".*part"))


def test_whole_program_with_nvccs_options(tmp_path, capsys):
    source = "template <class U> __global__ void k(U) {}\nint main() { k<short><<<1, 1>>>(1); }"
    (tmp_path / "main.cu").write_text(source)
    assert compile_command("main.cu", "--arch=sm_90", "--option=-O3") == 0
    assert re.search(r"(?s)k<short>\(short\).*template <class U> k\(U\)", capsys.readouterr().out)
