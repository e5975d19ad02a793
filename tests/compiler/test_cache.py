"""The disk cache: never stale, and never in the way."""

import functools
import os
import pickle
import shutil
import stat
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import cudrv
from cudrv import sim
from cudrv.bindings import nvrtc
from cudrv.compiler import disk_cache, toolchain
from cudrv.compiler.binaries.binary import to_state
from support import KERNELS, in_threads, needs_nvrtc, python

KERNEL = "__global__ void k(int* x) { *x = VALUE; }\n"
PRINT_HIT = "import cudrv; print(cudrv.compile('__global__ void k() {}', arch='sm_90').from_cache)"

pytestmark = pytest.mark.usefixtures("empty_cache")


def stored(module):
    """The constant that `KERNEL` stores, as the PTX has it."""
    return int(module.image.split(b"mov.")[1].split(b";")[0].split(b",")[1])


def build(source, **arguments):
    return cudrv.compile(source, arch="compute_90", **arguments)


def entries(folder):
    return sorted(folder.glob("*.bin"))


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def edit_unnoticed(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_hit_is_the_same_module_and_compiles_nothing(compilations):
    source = (KERNELS / "variables.cu").read_text() + "\n__global__ void o(int) { int unused; } __global__ void o() {}"
    first = cudrv.compile(source, include_dirs=[KERNELS])
    compilations.clear()
    second = cudrv.compile(source, include_dirs=[KERNELS])
    assert (first.from_cache, second.from_cache, compilations) == (False, True, [])
    assert to_state(second._program.first) == to_state(first._program.first)
    assert "never referenced" in second.log


def test_constant_two_includes_deep_changes_with_size_and_time_kept(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "k.cu").write_text('#include "sub/a.cuh"\n' + KERNEL)
    (tmp_path / "sub" / "a.cuh").write_text('#include "b.cuh"')
    (tmp_path / "sub" / "b.cuh").write_text("#define VALUE 11")

    def run():
        module, x = cudrv.compile_file(tmp_path / "k.cu"), cudrv.zeros(1, "i4")
        module.kernel("k")(x, grid=1, block=1)
        return x.to_host()[0], module.from_cache

    assert [run(), run()] == [(11, False), (11, True)]
    edit_unnoticed(tmp_path / "sub" / "b.cuh", "#define VALUE 22")
    assert [run(), run()] == [(22, False), (22, True)]


@pytest.mark.parametrize(
    ("prelude", "options", "cached"),
    [
        ("#include <a.h>", ["-I", "."], True),
        ('  #  include"a.h" // note', [], True),
        ("#include <a.h>", ["--include-path=.", "-pch"], True),
        ("", ["--pre-include=a.h"], True),
        ("", ["-include", "a.h"], True),
        ('#include "memory.h"', [], True),
        ('#define NAME "a.h"\n#include NAME', [], False),
        ("#include NAME", ['-DNAME="a.h"'], False),
        ('/* note */ #include "a.h"', [], False),
        ('#/* note */include "a.h"', [], False),
        ('# /* a\n note */ include "a.h"', [], False),
        ('#include /* note */ "a.h"', [], False),
        ('#inc\\\nlude "a.h"', [], False),
        ('#include \\\n "a.h"', [], False),
        ('%:include "a.h"', [], False),
        ('??=include "a.h"', ["-std=c++14"], False),
        ("#include_next <a.h>", ["-I."], False),
        ('#include "a.h"\n__device__ char when[] = __TIME__;', [], False),
        ('#include "a.h"', ["--fdevice-time-trace=trace"], False),
    ],
)
def test_edit_is_seen_however_the_header_is_reached(prelude, options, cached, tmp_path, monkeypatch):
    if "trace" in str(options):
        needs_nvrtc((12, 8), "--fdevice-time-trace")
    monkeypatch.chdir(tmp_path)
    arguments = {"options": options, "headers": {"memory.h": '#include "a.h"'} if "memory" in prelude else {}}
    (tmp_path / "a.h").write_text("#define VALUE 11")
    assert stored(build(f"{prelude}\n{KERNEL}", **arguments)) == 11
    if "trace" not in str(options):
        assert build(f"{prelude}\n{KERNEL}", **arguments).from_cache == cached
        edit_unnoticed(tmp_path / "a.h", "#define VALUE 22")
        assert stored(build(f"{prelude}\n{KERNEL}", **arguments)) == 22
    assert bool(entries(tmp_path / "cache")) == cached


@pytest.mark.parametrize(
    ("prelude", "new"),
    [
        ("#include <a.h>", "first/a.h"),
        ('#include "a.h"', "a.h"),
        ("#include <cuda_fp16.h>", "first/cuda_fp16.h"),
        ("#include <stdint.h>", "second/stdint.h"),
        ("#include <cuda_fp16.h>", "first/cuda_fp16.hpp"),
        ("#include <stdint.h>", "first/cuda/std/cstdint"),
        ('#if __has_include("new.h")\n#define VALUE 22\n#endif', "new.h"),
    ],
)
def test_new_header_that_shadows_an_old_one_is_seen(prelude, new, tmp_path):
    for folder in ("first/cuda/std", "second"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "second" / "a.h").write_text("#define VALUE 11")
    source = f"{prelude}\n#ifndef VALUE\n#define VALUE 11\n#endif\n{KERNEL}"
    arguments = {"name": str(tmp_path / "k.cu"), "include_dirs": [tmp_path / "first", tmp_path / "second"]}
    assert stored(build(source, **arguments)) == 11
    assert build(source, **arguments).from_cache
    (tmp_path / new).write_text("#define VALUE 22")
    module = build(source, **arguments)
    # That one's includer finds the original beside itself.
    assert (stored(module), module.from_cache) == (11 if new.endswith(".hpp") else 22, False)


def test_header_that_changes_during_the_compilation_poisons_nothing(tmp_path, monkeypatch):
    source = '#include "a.h"\n#if __has_include("b.h")\n#undef VALUE\n#define VALUE 33\n#endif\n' + KERNEL
    compile_once = nvrtc.compile
    monkeypatch.chdir(tmp_path)
    for name in ("a.h", "b.h"):
        (tmp_path / "a.h").write_text("#define VALUE 11")
        with monkeypatch.context() as patch:
            edit = functools.partial((tmp_path / name).write_text, "#define VALUE 22")
            patch.setattr(nvrtc, "compile", lambda *args, edit=edit: edit() and compile_once(*args))
            build(source, defines={"ROUND": name})
        (tmp_path / "a.h").write_text("#define VALUE 11")
        (tmp_path / "b.h").unlink(missing_ok=True)
        assert stored(build(source, defines={"ROUND": name})) == 11


def test_module_keeps_the_headers_that_it_was_compiled_with(tmp_path):
    (tmp_path / "a.h").write_text("#define VALUE 11")
    module, x = build("#include <a.h>\n" + KERNEL, include_dirs=[tmp_path]), cudrv.zeros(1, "i4")
    program = module._program
    program.fixed_arch, program.binaries = None, {"sm_80": program.first}
    (tmp_path / "a.h").unlink()
    pickle.loads(pickle.dumps(module)).kernel("k")(x, grid=1, block=1)
    assert x.to_host()[0] == 11


def test_each_argument_and_the_compiler_are_in_the_key(monkeypatch):
    source = '#include "a.h"\ntemplate <int N> __global__ void t() {}\n' + KERNEL
    usual = {"headers": {"a.h": ""}, "defines": {"VALUE": 1}, "arch": "sm_90"}
    changes = [
        {},
        {"headers": {"a.h": " "}},
        {"defines": {"VALUE": 2}},
        {"arch": "sm_80"},
        {"options": ["--use_fast_math"]},
        {"instances": ["t<1>"]},
        {"name": "other.cu"},
        {"link": ["__device__ int a;"]},
        {"link": ["__device__ int b;"]},
    ]
    for expected in (False, True):
        assert {cudrv.compile(source, **{**usual, **change}).from_cache for change in changes} == {expected}
    other = toolchain.loaded()._replace(identity="another build")
    for name in ("loaded", "expected"):
        monkeypatch.setattr(toolchain, name, lambda: other)
    assert not cudrv.compile(source, **usual).from_cache


def test_second_process_has_a_hit_without_loading_nvrtc_or_the_driver():
    script = """
import sys, cudrv
source = "template <class T, int N> __global__ void k(T*) {}"
module = cudrv.compile(source, instances=["k<float, 2>"], arch=sys.argv[1] or None)
print(module.from_cache, module.kernel("k<float,2>").signature, "libnvrtc" in open("/proc/self/maps").read())
"""
    assert python("-c", script, "sm_80", gpu=False).stdout.split() == ["False", "float*", "True"]
    assert python("-c", script, "sm_80", gpu=False).stdout.split() == ["True", "float*", "False"]
    assert [python("-c", script, "").stdout.split()[-3] for _ in range(2)] == ["False", "True"]
    if not sim.installed():
        assert python("-c", script + "assert 'cuda.bindings' not in sys.modules", "").stdout.split()[2] == "False"


def test_new_process_notices_a_changed_installation(tmp_path):
    for folder in ("cudrv", "kernels_cu"):
        shutil.copytree(KERNELS.parent.parent / folder, tmp_path / "copy" / folder)

    def is_hit():
        return python("-P", "-c", PRINT_HIT, gpu=False, env={"PYTHONPATH": str(tmp_path / "copy")}).stdout.strip()

    assert [is_hit(), is_hit()] == ["False", "True"]
    with open(tmp_path / "copy" / "kernels_cu" / "std" / "math.h", "a") as file:
        file.write("\n")
    assert [is_hit(), is_hit()] == ["False", "True"]


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_threads_that_want_one_binary_compile_it_once(configure, monkeypatch, cache_bytes):
    runs, compile_once = [], nvrtc.compile
    configure(cache_bytes=cache_bytes)
    monkeypatch.setattr(nvrtc, "compile", lambda *args: runs.append(time.sleep(0.5)) or compile_once(*args))
    modules = in_threads(6, lambda index: cudrv.compile(KERNEL, defines={"VALUE": 7 + index % 2}, arch="compute_90"))
    assert ([stored(module) for module in modules], len(runs)) == ([7, 8] * 3, 2)


def test_twelve_processes_fill_one_entry_and_a_cut_one_is_rebuilt(empty_cache):
    in_threads(12, lambda _: python("-W", "error", "-c", PRINT_HIT, gpu=False))
    (entry,) = entries(empty_cache)
    whole = entry.read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    assert [python("-c", PRINT_HIT, gpu=False).stdout.strip() for _ in range(2)] == ["False", "True"]
    assert entry.read_bytes() == whole
    assert not list(empty_cache.glob("*.part"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path, other: path.write_bytes(b""),
        lambda path, other: path.write_bytes(path.read_bytes().replace(b"11;", b"12;")),
        lambda path, other: path.write_bytes(path.read_bytes().replace(b"cudrv cache ", b"cudrv cache 9")),
        lambda path, other: path.write_bytes(path.read_bytes() + b"\0"),
        lambda path, other: other.replace(path),
        lambda path, other: path.chmod(0o666),
        lambda path, other: path.unlink() or os.mkfifo(path),
    ],
    ids=["empty", "edited", "later-format", "longer", "another's", "world-writable", "pipe"],
)
def test_damaged_or_unknown_entry_is_a_miss(spoil, empty_cache):
    build(KERNEL, defines={"VALUE": 22})
    (other,) = entries(empty_cache)
    build(KERNEL, defines={"VALUE": 11})
    (path,) = set(entries(empty_cache)) - {other}
    spoil(path, other)
    modules = [build(KERNEL, defines={"VALUE": 11}) for _ in range(2)]
    assert [(stored(module), module.from_cache) for module in modules] == [(11, False), (11, True)]


def test_cache_is_private_and_in_the_users_cache_folder(tmp_path):
    for variables, folder in (({"XDG_CACHE_HOME": ""}, ".cache/cudrv"), ({"XDG_CACHE_HOME": str(tmp_path)}, "cudrv")):
        env = {"CUDRV_CACHE_DIR": "", "HOME": str(tmp_path), **variables}
        python("-c", "import os; os.umask(0); " + PRINT_HIT, gpu=False, env=env)
        assert len(entries(tmp_path / folder)) == 1
        assert stat.S_IMODE((tmp_path / folder).stat().st_mode) == 0o700
        assert {stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / folder).iterdir()} == {0o600}


def test_writers_that_are_killed_leave_nothing_that_loads_wrongly(empty_cache, configure):
    """32 processes keep replacing four entries in a folder with room for about three."""
    assert [stored(build(KERNEL, defines={"VALUE": value})) for value in range(1, 5)] == [1, 2, 3, 4]
    script = f"""
import itertools, os, pathlib, signal, time
from cudrv.compiler import disk_cache

files = [(path.name, path.read_bytes()) for path in pathlib.Path({str(empty_cache)!r}).glob("*.bin")]
children = []
for index in range(32):
    if not (child := os.fork()):
        signal.alarm(60)
        for name, data in itertools.cycle(files[index % 4 :] + files[: index % 4]):
            disk_cache.add(name, data)
    children.append(child)
for child in children:
    time.sleep(0.03)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
"""
    limit = 7 * entries(empty_cache)[0].stat().st_size // 2
    with ThreadPoolExecutor(1) as pool:
        writers = pool.submit(python, "-c", script, gpu=False, env={"CUDRV_CACHE_BYTES": str(limit)})
        while not writers.done():
            assert [stored(build(KERNEL, defines={"VALUE": value})) for value in range(1, 5)] == [1, 2, 3, 4]
        writers.result()
    assert [stored(build(KERNEL, defines={"VALUE": value})) for value in range(1, 5)] == [1, 2, 3, 4]
    assert build(KERNEL, defines={"VALUE": 4}).from_cache
    disk_cache.clear()
    assert not list(empty_cache.glob("*.part"))


def test_next_writer_removes_what_a_killed_one_left(empty_cache):
    disk_cache.write("0" * 40 + ".bin", b"first")
    killed = "import os; from cudrv.compiler import disk_cache; os.replace = lambda *_: os.kill(os.getpid(), 9); "
    python("-c", killed + "disk_cache.write('1' * 40 + '.bin', b'lost')", gpu=False, check=False)
    assert list(empty_cache.glob("*.part"))
    disk_cache.write("2" * 40 + ".bin", b"next")
    assert not list(empty_cache.glob("*.part"))


def test_huge_entry_is_a_miss(empty_cache):
    disk_cache.write(name := "0" * 40 + ".bin", b"small")
    os.truncate(empty_cache / name, 1 << 40)
    assert disk_cache.read(name) is None


def test_disk_that_fills_up_in_a_write_costs_a_warning_and_leaves_no_piece(empty_cache):
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); "
    result = python("-B", "-c", limited + PRINT_HIT, gpu=False)
    assert (result.stdout, result.stderr.count("cannot keep compiled kernels")) == ("False\n", 1)
    assert not [*entries(empty_cache), *empty_cache.glob("*.part")]
    assert [python("-c", PRINT_HIT, gpu=False).stdout.strip() for _ in range(2)] == ["False", "True"]


def test_one_source_in_two_current_folders_gets_the_header_of_each(tmp_path, monkeypatch):
    for value in (11, 22, 11):
        (tmp_path / str(value)).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / str(value))
        (tmp_path / str(value) / "a.h").write_text(f"#define VALUE {value}")
        assert stored(build(f'#include "a.h"\n{KERNEL}')) == value


def test_unwritable_folder_costs_one_warning(tmp_path, configure):
    (tmp_path / "file").touch()
    configure(cache_dir=tmp_path / "file" / "cache")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [stored(build(KERNEL, defines={"VALUE": value})) for value in (1, 2, 1)] == [1, 2, 1]
    assert [str(tmp_path / "file") in str(warning.message) for warning in caught] == [True]


@pytest.mark.slow
def test_200_kernels_stay_under_the_limit_and_the_one_in_use_stays(empty_cache, configure):
    configure(cache_bytes="1MB")
    source = "__device__ char padding[4000] = {1};\n" + KERNEL
    for value in range(200):
        cudrv.compile(source, defines={"VALUE": value}, arch="sm_90", options=["-minimal"])
        assert cudrv.compile(source, defines={"VALUE": 0}, arch="sm_90", options=["-minimal"]).from_cache
        assert size_of(empty_cache) <= 1_000_000
    assert 50 < len(entries(empty_cache)) < 200


def test_limit_applies_at_once_and_spares_other_files(empty_cache, configure, monkeypatch):
    def write(thread):
        for index in range(50):
            disk_cache.write(disk_cache.digest(f"{thread} {index}") + disk_cache.BINARY, bytes(1000))

    # Writers that took no turns would now lose each other's counts.
    record = disk_cache._record
    monkeypatch.setattr(disk_cache, "_record", lambda *args: time.sleep(0.001) or record(*args))
    configure(cache_bytes=100_000)
    in_threads(4, write)
    assert 80_000 < size_of(empty_cache) <= 100_000
    (empty_cache / "notes.bin").write_bytes(b"mine")
    configure(cache_bytes=10_000)
    assert 0 < size_of(empty_cache) <= 10_000
    disk_cache.clear()
    assert entries(empty_cache) == [empty_cache / "notes.bin"]


def test_limit_of_zero_turns_it_off_and_loses_nothing(empty_cache, configure):
    build(KERNEL, defines={"VALUE": 1})
    configure(cache_bytes=0)
    assert [build(KERNEL, defines={"VALUE": value}).from_cache for value in (1, 2)] == [False, False]
    assert len(entries(empty_cache)) == 1


def test_key_covers_every_file_of_the_compiler(tmp_path):
    for folder in ("cudrv", "kernels_cu"):
        shutil.copytree(KERNELS.parent.parent / folder, tmp_path / folder)
    env = {"PYTHONPATH": str(tmp_path)}
    python("-P", "-c", PRINT_HIT, gpu=False, env=env)
    with open(tmp_path / "cudrv" / "compiler" / "scan" / "macros.py", "a") as file:
        file.write("\n")
    assert python("-P", "-c", PRINT_HIT, gpu=False, env=env).stdout.strip() == "False"


def test_hit_on_a_whole_program_neither_decodes_nor_scans(tmp_path):
    (tmp_path / "a.h").write_bytes("// é\n#define VALUE 1\nvoid host() {}".encode("utf-16"))
    (tmp_path / "k.cu").write_text(f'#include <vector>\n#include "a.h"\n{KERNEL}int main() {{}}')
    script = """
import sys, cudrv
print(cudrv.compile_file(sys.argv[1], arch="sm_90").from_cache)
print(any(name.startswith(("cudrv.compiler.source.includes", "cudrv.compiler.scan")) for name in sys.modules))
"""
    runs = [python("-c", script, tmp_path / "k.cu", gpu=False).stdout.split() for _ in range(2)]
    assert runs == [["False", "True"], ["True", "False"]]


@pytest.mark.parametrize("name", ["mine/a.h", "a.h", "cuda_mine.h", "cub/mine.cuh"])
def test_edit_to_a_header_of_ones_own_among_nvidias_is_seen(name, tmp_path, monkeypatch):
    compiler = toolchain.loaded()
    compiler = compiler._replace(header_folders=(*compiler.header_folders, str(tmp_path / "include")))
    for function in ("loaded", "expected"):
        monkeypatch.setattr(toolchain, function, lambda: compiler)
    header = tmp_path / "include" / name
    header.parent.mkdir(parents=True)
    for folders in ([], [tmp_path / "include"]):
        for value in (11, 22):
            header.write_text(f"#define VALUE {value}")
            assert stored(build(f"#include <{name}>\n{KERNEL}", include_dirs=folders)) == value


def test_edit_that_is_undone_is_a_hit_again(tmp_path):
    def after(value):
        (tmp_path / "a.h").write_text(f"#define VALUE {value}")
        module = build(f"#include <a.h>\n{KERNEL}", include_dirs=[tmp_path])
        return stored(module), module.from_cache

    assert [after(11), after(22), after(11)] == [(11, False), (22, False), (11, True)]
