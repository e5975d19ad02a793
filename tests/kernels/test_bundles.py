"""`Module.save`, and `cudrv.load` of what it writes."""

import os
import pickle
import random
import shutil
import struct
import zlib

import numpy as np
import pytest

import cudrv
from cudrv import sim
from cudrv.cli import main
from cudrv.compiler import target
from cudrv.compiler.binaries import binary, bundle
from installs.bundle import PROGRAM, write_project
from support import TESTS, python

SOURCE, STORED = TESTS / "stored/bundled.cu", TESTS / "stored/format1.cudrv"
BODY = np.dtype({"names": ["position", "mass"], "formats": [("f4", 3), "f8"], "offsets": [0, 16]})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module, path = cudrv.compile_file(SOURCE), tmp_path_factory.mktemp("bundles") / "k.cudrv"
    module.kernel("scale<float>"), module.dtype("Unused"), module.dtype("Body")
    module.kernel("scale").resolve(cudrv.empty(1, "i4"), 1)
    module.save(path, archs=("sm_75", "sm_90"))
    return path


@pytest.mark.parametrize("way", ["path", "bytes", "stored", "saved again"])
def test_bundle_runs_with_all_its_checks_and_compiles_nothing(way, saved, compilations, tmp_path):
    if way == "saved again":
        cudrv.load(saved).save(saved := tmp_path / "again.cudrv")
    module = cudrv.load({"bytes": saved.read_bytes(), "stored": STORED}.get(way, saved))
    assert set(module.kernel_names) == {"scale<float>", "scale<int>", "move", "put"}
    for dtype, factor in (("f4", 0.5), ("i4", 3)):
        module.kernel("scale")(values := cudrv.full(2, 4, dtype), factor=factor, grid=1, block=2)
        assert values.to_host().tolist() == [4 * factor] * 2
    bodies, gain = cudrv.zeros(2, module.dtype("Body")), module.variable("gain")
    assert (gain.dtype, gain.to_host()[0], module.dtype("Unused").fields["weight"]) == ("f4", 2, (np.dtype("i8"), 8))
    gain.fill(3)
    module.kernel("move")({"bodies": bodies, "shift": 0.5}, grid=1, block=2)
    assert bodies.to_host().view(BODY)["position"].tolist() == [[0, 1.5, 0]] * 2
    for kernel, arguments, cause in [
        ("move", [{"bodies": values, "shift": 1}], r"step\.bodies"),
        ("put", [values, cudrv.context().constant(np.int32([1]))], "target.*read-only"),
        ("scale", [cudrv.zeros(1, "f8"), 1.0], r"(?s)fit no kernel.*scale<int>"),
    ]:
        with pytest.raises(cudrv.ArgumentError, match=cause):
            module.kernel(kernel)(*arguments, threads=1)
    with pytest.raises(ValueError, match="only the instances that were made before it was saved"):
        module.kernel("scale<double>")
    with pytest.raises(ValueError, match="before it was saved"):
        module.dtype("Absent")
    assert compilations == []


def test_bundle_knows_its_kernels_reach(saved, compilations):
    values = cudrv.full(2, 4, "f4")
    with pytest.raises(cudrv.ArgumentError, match="values"):
        cudrv.load(saved).kernel("scale")(values, 2.0, grid=1, block=3)
    assert (values.to_host().tolist(), compilations) == ([4, 4], [])


def test_bare_name_gives_the_sources_instance_or_is_refused(tmp_path):
    source = cudrv.compile("""
    template <class T> __global__ void put(double* out, T value) { *out = value; }
    template <class T, int N = 3> __global__ void other(T* out) { *out = N; }
    template <class T, unsigned N = 3> __global__ void usual(T* out, int more) { *out = N + more; }
    template <int N> __global__ void only(double* out) { *out = N; }
    template <class... T> __global__ void sum(double* out, T... values) { *out = (values + ...); }
    __global__ void mix(double* out, int value) { *out = 100 + value; }
    template <class T> __global__ void mix(double* out, T value) { *out = value; }""")
    for name in ("put<float>", "put<int>", "other<double, 5>", "usual<double>", "only<4>", "mix<float>"):
        source.kernel(name)
    out = cudrv.zeros(1, "f8")
    source.kernel("sum").resolve(out, 1, np.float32(1))
    source.save(tmp_path / "k.cudrv")
    module = cudrv.load(tmp_path / "k.cudrv")
    for name, arguments, expected in [
        ("put", [np.float32(0.5)], 0.5),
        ("put", [7], 7),
        ("usual", [np.int16(1)], 4),
        ("mix", [1], 101),
        ("mix", [np.float32(2)], 2),
        ("sum", [1, np.float32(2)], 3),
        ("other<double, 5>", [], 5),
    ]:
        module.kernel(name)(out, *arguments, threads=1)
        assert out.to_host()[0] == expected
    for name, *arguments in [("put", 0.1), ("other",), ("only",), ("mix", np.int64(3)), ("sum", 1, 0.1)]:
        with pytest.raises(cudrv.ArgumentError, match="an instance that the bundle lacks"):
            module.kernel(name)(out, *arguments, threads=1)


def test_constants_of_nvidias_headers_cost_no_compilations(tmp_path, compilations):
    module = cudrv.compile("#include <cuda/std/array>\n__global__ void k(int* x) { *x = 1; }", arch="sm_80")
    compilations.clear()
    module.save(tmp_path / "k.cudrv")
    assert len(compilations) < 5


def test_kernel_of_a_bundle_pickles(saved):
    values = cudrv.full(1, 4, "f4")
    pickle.loads(pickle.dumps(cudrv.load(saved).kernel("scale")))(values, 2.0, grid=1, block=1)
    assert values.to_host()[0] == 8


def test_pickle_of_a_bundle_has_its_types(tmp_path):
    module = cudrv.compile("struct P { double z; }; __device__ float sums[4]; __global__ void k() { sums[0] = 1; }")
    module.dtype("P")
    module.save(tmp_path / "a.cudrv")
    copied = pickle.loads(pickle.dumps(cudrv.load(tmp_path / "a.cudrv")))
    assert (copied.variable("sums").dtype, copied.dtype("P")) == ("f4", [("z", "f8")])


def test_bundle_has_every_field_of_each_binary_and_no_source(saved):
    opened = bundle.from_bytes(saved.read_bytes(), "k")
    assert list(opened.binaries) == ["sm_90", "sm_75", "compute_90"]
    for arch, found in opened.binaries.items():
        compiled = cudrv.compile_file(SOURCE, arch=arch, instances=["scale<float>", "scale<int>"])._program.first
        assert binary.to_state(found) == binary.to_state(compiled._replace(log=""))
    assert b"threadIdx" not in saved.read_bytes()
    assert os.fsencode(SOURCE.parent) not in saved.read_bytes()


def test_same_module_gives_the_same_bytes(tmp_path, empty_cache):
    for name in ("missed", "hit"):
        cudrv.compile("__global__ void k(float* x, float* y) {}", arch="sm_80").save(tmp_path / name)
    assert (tmp_path / "missed").read_bytes() == (tmp_path / "hit").read_bytes()


# NVIDIA's rules: a cubin runs on later minor versions, PTX on all later GPUs, and "a" forms on their own alone.
@pytest.mark.parametrize(
    ("capability", "expected"),
    [
        ((7, 5), []),
        ((8, 0), ["sm_80", "compute_80"]),
        ((8, 9), ["sm_86", "sm_80", "compute_80"]),
        ((9, 0), ["sm_90a", "sm_90", "compute_90", "compute_80"]),
        ((10, 3), ["sm_100f", "compute_90", "compute_80"]),
        ((12, 0), ["compute_90", "compute_80"]),
    ],
)
def test_device_gets_the_best_code_that_it_can_run(capability, expected):
    archs = ["compute_80", "sm_80", "sm_86", "sm_90", "sm_90a", "compute_90", "sm_100f"]
    assert target.runnable(archs, capability) == expected


def test_gpu_takes_its_own_cubin_or_else_the_ptx(tmp_path):
    module = cudrv.compile("__global__ void k(int* x) { *x = __CUDA_ARCH__; }")
    own = 90 if sim.installed() else int("{}{}".format(*cudrv.Device(0).compute_capability))
    for archs, expected in ((["sm_75"], 750), (["sm_75", f"sm_{own}"], 10 * own)):
        module.save(tmp_path / "k.cudrv", archs)
        cudrv.load(tmp_path / "k.cudrv").kernel("k")(x := cudrv.zeros(1, "i4"), threads=1)
        assert x.to_host()[0] == expected
    if own < 120 and 120 in cudrv.bindings.nvrtc.architectures():
        module.save(tmp_path / "k.cudrv", "sm_120")
        with pytest.raises(cudrv.UnavailableError, match=r"no code for compute capability.*sm_120, compute_120"):
            cudrv.load(tmp_path / "k.cudrv").kernel("k")(x, threads=1)


def test_failed_save_leaves_the_old_file(tmp_path, saved):
    (path := tmp_path / "k.cudrv").write_bytes(b"old")
    varying = cudrv.compile("#if __CUDA_ARCH__ < 800\n__global__ void old() {}\n#endif\n__global__ void k() {}")
    retyped = cudrv.compile("#if __CUDA_ARCH__ < 800\n#define int float\n#endif\n__device__ int v;")
    for module, archs, kind, cause in [
        (retyped, ["sm_75", "sm_90"], cudrv.CompileError, r"decltype\(::v\) is another type for sm_75"),
        (varying, ["sm_75", "sm_90"], cudrv.CompileError, "other kernels or signatures for sm_75"),
        (varying, ["90"], ValueError, "arch must be one of"),
        (varying, [], ValueError, "empty"),
        (cudrv.load(saved), ["sm_90"], ValueError, "without its source"),
    ]:
        with pytest.raises(kind, match=cause):
            module.save(path, archs)
    assert path.read_bytes() == b"old"
    with pytest.raises(cudrv.CompileError, match="a bundle, which cannot be linked"):
        cudrv.compile("__global__ void k() {}", link=[saved])


def test_damaged_bundle_never_loads():
    whole, draw = STORED.read_bytes(), random.Random(29)
    for turn in range(3000):
        # Half of the damage is in the header.
        data, at = bytearray(whole), draw.randrange(len(whole) if turn % 2 else 32)
        match draw.randrange(5):
            case 0:
                data[at] ^= 1 << draw.randrange(8)
            case 1:
                del data[at:]
            case 2:
                data[at:at] = draw.randbytes(draw.randint(1, 64))
            case 3:
                del data[at : at + draw.randint(1, 64)]
            case 4:
                data[at : at + 64] = bytes(byte ^ draw.randint(1, 255) for byte in data[at : at + 64])
        with pytest.raises(ValueError, match=r"damaged bundle|it is empty"):
            cudrv.load(data)
    for changed in (whole.replace(b"\r\n", b"\n"), whole + b"\0"):
        with pytest.raises(ValueError, match="damaged bundle"):
            cudrv.load(changed)


def sealed(contents, version=1):
    data = b"\x89cudrv\r\n" + struct.pack("<IQ", version, len(contents) + 24) + contents
    return data + struct.pack("<I", zlib.crc32(data))


def test_only_plain_data_of_a_known_format_is_read(tmp_path):
    contents = STORED.read_bytes()[20:-4]
    assert sealed(contents) == STORED.read_bytes()

    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for data, cause in [
        (sealed(contents, 2), "format 2.*Upgrade"),
        (sealed(pickle.dumps(MakesFolder())), "only plain data"),
        (sealed(pickle.dumps({"name": "k", "binaries": {}, "types": {}})), "no binary"),
        (sealed(contents[:-9]), "cannot read"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cudrv.load(data)
    assert not (tmp_path / "made").exists()


def test_huge_bundle_is_refused_unread(tmp_path):
    shutil.copy(STORED, path := tmp_path / "huge.cudrv")
    os.truncate(path, 1 << 40)
    with pytest.raises(ValueError, match="limit of 1024 MiB for a bundle"):
        cudrv.load(path)


def test_command_writes_a_bundle_for_several_architectures_or_by_its_suffix(tmp_path):
    common = ["compile", str(SOURCE), "--instance=scale<int>"]
    assert main([*common, "--arch=sm_75,sm_90", "-o", str(tmp_path)]) == 0
    assert main([*common, "--arch=sm_75", "-o", str(tmp_path / "one.cudrv")]) == 0
    found = {path.name: list(cudrv.load(path)._program.binaries) for path in tmp_path.iterdir()}
    assert found == {"bundled.cudrv": ["sm_90", "sm_75", "compute_90"], "one.cudrv": ["sm_75", "compute_75"]}


def test_package_of_one_bundle_runs_with_no_nvrtc(saved, tmp_path):
    """`tests/installs` does this in an environment into which no NVRTC has been installed."""
    project = write_project(tmp_path / "project", saved)
    (toolkit := tmp_path / "empty toolkit").mkdir()
    paths = os.pathsep.join([str(project), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = {"PYTHONPATH": paths, "CUDRV_TOOLKIT": str(toolkit), "CUDRV_CACHE_DIR": str(tmp_path / "cache")}
    assert python("-c", PROGRAM, env=environment).stdout.splitlines() == ["[2.0, 2.0] False", "no NVRTC"]
