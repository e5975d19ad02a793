"""Arrays inside structs and lists: their checks, their order and their lifetimes."""

import contextlib
import ctypes
import gc
import struct

import numpy as np
import pytest

import cudrv
from cudrv import sim
from guests import Interfaced, Packer, Tensor, current
from support import KERNELS, SLOW_MS, python_frames, without_waits

N = 8


@pytest.fixture(scope="module")
def module():
    module = cudrv.compile_file(KERNELS / "structs.cu")
    assert all(module.kernel(name).handle for name in module.kernel_names)
    return module


WAYS = {
    "dict": lambda source, target: ("by_struct", {"source": source, "target": target, "n": N}),
    "tuple": lambda source, target: ("by_struct", (source, target, N)),
    "array": lambda source, target: ("by_array", {"copies": [(None, None, 0), [source, target, N]]}),
    "list of structs": lambda source, target: ("by_list", [(None, None, 0), (source, target, N)]),
    "tables": lambda source, target: ("by_tables", [None, source], (target,), N),
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def copy(module, way, source, target, ms=0, **options):
    name, *arguments = way(source, target)
    module.kernel(name)(*arguments, ms, threads=N, **options)


def refused(message):
    return pytest.raises(cudrv.ArgumentError, match=message)


@every_way
@pytest.mark.parametrize("waits", [True, False])
def test_they_are_ordered_by_their_const(module, way, waits):
    source, target, other = cudrv.full(N, 5, "f4"), cudrv.zeros(N, "f4"), cudrv.Stream()
    found = cudrv.zeros(N, "f4")
    copy(module, way, source, found)
    cudrv.context().synchronize()
    with contextlib.nullcontext() if waits else without_waits():
        copy(module, way, source, target, SLOW_MS, stream=cudrv.Stream())
        source.fill(9, stream=other)
        cudrv.memcpy_async(found, target, stream=other)
    cudrv.context().synchronize()
    raced = bool(sim.take_reports()) if sim.installed() else found.to_host().tolist() != [5] * N
    assert raced != waits


@every_way
def test_const_pointer_only_reads(module, way):
    table, target = cudrv.context().constant(np.full(N, 3, "f4")), cudrv.zeros(N, "f4")
    copy(module, way, table, target)
    assert target.to_host().tolist() == [3] * N
    with refused("target.*read-only"):
        copy(module, way, target, table)
    with refused("source.* expected a float32 array, got int32"):
        copy(module, way, cudrv.zeros(N, "i4"), target)
    with refused("source.* pageable memory"):
        copy(module, way, np.zeros(N, "f4"), target)


@every_way
def test_graph_keeps_and_orders_them(module, way):
    source, target = cudrv.full(N, 5, "f4"), cudrv.zeros(N, "f4")
    with cudrv.capture() as graph:
        copy(module, way, source, target, SLOW_MS)
    del source
    gc.collect()
    litter = [cudrv.full(size, 255, "u1") for size in (8, 16, 32, 48) * 4]
    pinned = [cudrv.pinned_empty(size, "u1") for size in (8, 16, 48)]
    for each in pinned:
        each[:] = 255
    assert target.to_host().tolist() == [0] * N
    graph.launch(cudrv.Stream())
    assert target.to_host(stream=cudrv.Stream()).tolist() == [5] * N
    assert all(each.to_host().min() == 255 for each in litter)


@every_way
def test_mirrored_and_pinned_arrays(module, way):
    pinned, mirror = cudrv.pinned_empty(N, "f4"), cudrv.Mirrored(np.zeros(N, "f4"))
    pinned[:] = 4
    copy(module, way, pinned, mirror, SLOW_MS, stream=cudrv.Stream())
    pinned[:] = 0
    assert mirror.host().tolist() == [4] * N
    copy(module, way, mirror, pinned, SLOW_MS)
    assert pinned.tolist() == [4] * N


@every_way
@pytest.mark.parametrize("kind", [Tensor, Packer, Interfaced])
def test_other_libraries_arrays(module, raw, way, kind):
    source, target, side = raw.array(kind, np.full(N, 6, "f4")), raw.array(kind, np.zeros(N, "f4")), raw.stream()
    with current(side):
        copy(module, way, source, target, SLOW_MS)
        assert cudrv.asarray(target).to_host().tolist() == [6] * N


@every_way
def test_array_on_another_device_is_refused(module, way, second_device):
    with second_device:
        elsewhere = cudrv.zeros(N, "f4")
    with refused("target.* on device 0, where the kernel runs, got one on device 1"):
        copy(module, way, cudrv.zeros(N, "f4"), elsewhere)


def test_bare_addresses_need_reads_or_writes(module):
    class Copy(ctypes.Structure):
        _fields_ = (("source", ctypes.POINTER(ctypes.c_float)), ("target", ctypes.c_void_p), ("n", ctypes.c_int))

    source, target = cudrv.full(N, 5, "f4"), cudrv.zeros(N, "f4")
    records = np.array([(0, 0, 0), (source.ptr, target.ptr, N)], module.dtype("Copy"))
    for name, *arguments in [
        ("by_struct", (source.ptr, target.ptr, N)),
        ("by_struct", records[1]),
        ("by_struct", records[["target", "n", "source"]][1]),
        ("by_struct", Copy(ctypes.cast(source.ptr, ctypes.POINTER(ctypes.c_float)), target.ptr, N)),
        ("by_struct", struct.pack("QQi4x", source.ptr, target.ptr, N)),
        ("by_array", (records,)),
        ("by_list", cudrv.to_device(records)),
        ("by_tables", [0, source.ptr], [target], N),
        ("by_tables", [None, source], cudrv.to_device(np.array([target.ptr], "u8")), N),
    ]:
        target.fill(0)
        for _ in range(2):
            with refused("expected arrays in place of addresses, .* reads="):
                module.kernel(name)(*arguments, 0, threads=N)
            module.kernel(name)(*arguments, SLOW_MS, threads=N, reads=[source], writes=target, stream=cudrv.Stream())
        assert target.to_host().tolist() == [5] * N


def test_explicit_addresses_and_nulls_need_nothing(module):
    source, target = cudrv.full(N, 5, "f4"), cudrv.zeros(N, "f4")
    for value in (bytes(24), (0, None, 0), (ctypes.c_void_p(source.ptr), target, N)):
        module.kernel("by_struct")(value, 0, threads=N)
    module.kernel("by_struct")((source.ptr, target.ptr, N), 0, threads=N, reads=())
    assert target.to_host().tolist() == [5] * N


def test_list_is_refused_where_the_kernels_writes_to_it_would_be_lost(module):
    with refused(r"\(a const pointer takes a list\), got a list"):
        module.kernel("writable_list")([(None, None, 0)], threads=1)


def test_linked_list(module):
    out, node = cudrv.zeros((), "f4"), None
    for value in (1, 20, 300):
        node = [{"next": node, "value": cudrv.full(1, value, "f4")}]
    module.kernel("sum_nodes")(node, out, grid=1, block=1)
    assert out.to_host() == 321
    node[0]["next"] = node
    with refused("nested more than 64 deep"):
        module.kernel("sum_nodes")(node, out, grid=1, block=1)


def test_struct_behind_an_inner_pointer_is_checked(module):
    bodies, out = cudrv.to_device(np.array([(1, 2), (3, 4.5)], module.dtype("Body"))), cudrv.zeros((), "f8")
    module.kernel("scene")((bodies, cudrv.zeros(1, "i2")), out, threads=1)
    assert out.to_host() == 4.5
    with refused(r"given\.bodies: expected an array of Body {mass"):
        module.kernel("scene")((cudrv.zeros(4, "f4,f8"), None), out, threads=1)


def test_long_list_and_deduction():
    source = """template <class T> __global__ void gather(T* out, const T* const* rows) {
      out[threadIdx.x] = *rows[threadIdx.x];
    }"""
    out, rows = cudrv.zeros(500, "i2"), list(cudrv.to_device(np.arange(500, dtype="i2").reshape(-1, 1)))
    cudrv.compile(source).kernel("gather")(out, rows[::-1], grid=1, block=500)
    assert out.to_host().tolist() == list(range(500))[::-1]


@pytest.mark.parametrize("way", [WAYS["dict"], WAYS["tuple"]], ids=["dict", "tuple"])
def test_dict_and_tuple_run_no_python(module, way):
    (_, value), kernel = way(cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")), module.kernel("by_struct")
    kernel(value, 0, threads=N)
    assert python_frames(lambda: kernel(value, 0, threads=N)) == []


@pytest.mark.hardware("PyTorch does not run on the simulator")
@every_way
def test_autograd_notices_a_write(module, way):
    torch = pytest.importorskip("torch")
    source, target = torch.full([N], 5.0, device="cuda"), torch.zeros(N, device="cuda")
    copy(module, way, source, target, SLOW_MS)
    assert (target.tolist(), source._version, target._version > 0) == ([5] * N, 0, True)
