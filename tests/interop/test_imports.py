"""Other libraries' arrays in cudrv's calls, by each protocol."""

import contextlib
import ctypes
import gc
import types
import weakref

import ml_dtypes
import numpy as np
import pytest

import cudrv
import guests
from cudrv import sim
from cudrv.interop.libraries import torch as torch_library
from guests import Interfaced, OldPacker, Packer, Tensor, current
from support import KERNELS, SLOW_MS, noise, python_frames, without_waits

N = 16
VALUES = noise(N, "f4")
ZEROS = np.zeros(N, "f4")
every_kind = pytest.mark.parametrize("kind", [Tensor, Packer, OldPacker, Interfaced])


@pytest.fixture(autouse=True)
def nothing_stays_lent():
    yield
    gc.collect()
    cudrv.context().synchronize()
    assert not guests.lent


@every_kind
def test_launch_reads_and_writes_them_in_place(common, raw, kind):
    x, y = raw.array(kind, VALUES), raw.array(kind, VALUES)
    common.kernel("axpy")(2.0, x, y, N, threads=N)
    np.testing.assert_allclose(y.values(), 3 * VALUES, rtol=1e-6)


def test_launch_mixes_libraries_mirrors_and_own_arrays(common, raw):
    axpy, mirror, own = common.kernel("axpy"), cudrv.Mirrored(VALUES), cudrv.zeros(N, "f4")
    tensor, packer = raw.array(Tensor, ZEROS), raw.array(Packer, ZEROS)
    for source, target in [(mirror, tensor), (tensor, packer), (packer, own), (tensor, own)]:
        axpy(1.0, source, target, N, threads=N)
    np.testing.assert_array_equal(own.to_host(), 2 * VALUES)


@every_kind
def test_copies_and_transforms_take_them(raw, kind):
    signal, spectrum = raw.array(kind, ZEROS), raw.array(kind, np.zeros(N // 2 + 1, "c8"))
    cudrv.memcpy(signal, VALUES)
    expected = np.fft.rfft(VALUES.astype("f8"))
    assert cudrv.fft.rfft(signal, out=spectrum).ptr == spectrum.ptr
    np.testing.assert_allclose(spectrum.values(), expected, atol=1e-4)
    np.testing.assert_allclose(cudrv.fft.plan(N, "f4", kind="r2c").execute(signal).to_host(), expected, atol=1e-4)
    filtered = cudrv.fft.apply_filter(signal, spectrum).to_host()
    np.testing.assert_allclose(filtered, np.fft.irfft(expected**2), atol=1e-3)
    back = np.empty(N, "f4")
    cudrv.memcpy_async(back, signal).synchronize()
    np.testing.assert_array_equal(back, VALUES)
    np.testing.assert_array_equal(cudrv.context().constant(signal).to_host(), VALUES)


@every_kind
def test_asarray_shares_the_memory_and_keeps_the_layout(raw, kind):
    values = noise((3, 4), "c16")
    foreign = kind(raw.memory(values), (4, 3), "c16", strides=(1, 4), offset=32)
    array = cudrv.asarray(foreign)
    assert (array.ptr, array.shape, array.strides, array.dtype) == (foreign.ptr, (4, 3), (16, 64), np.dtype("c16"))
    np.testing.assert_array_equal(array.to_host(), values.T)
    assert cudrv.asarray(array) is array


@every_kind
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_scalars_and_empty_arrays_are_taken(raw, kind, shape):
    values = noise(shape, "i8")
    foreign = kind(raw.memory(values) if values.size else 0, shape, "i8")
    np.testing.assert_array_equal(cudrv.asarray(foreign).to_host(), values, strict=True)


@every_kind
@pytest.mark.parametrize(
    ("fields", "dtype", "got"),
    [({}, "f8", "got float64"), ({"strides": (2,)}, "f4", "got a strided view"), ({"ptr": 2}, "f4", "multiple of 4")],
)
def test_launch_checks_them_as_its_own(common, raw, kind, fields, dtype, got):
    wrong = kind(raw.memory(np.zeros(4 * N)) + fields.get("ptr", 0), (N,), dtype, strides=fields.get("strides"))
    with pytest.raises(cudrv.ArgumentError, match=f"argument y: expected a float32 array, .*{got}"):
        common.kernel("axpy")(1.0, cudrv.zeros(N, "f4"), wrong, N, threads=N)


@pytest.mark.parametrize("kind", [Packer, Interfaced, type("Array", (OldPacker,), {"__module__": "jax"})])
def test_read_only_ones_are_only_read(common, raw, kind):
    axpy, frozen, own = common.kernel("axpy"), raw.array(kind, VALUES), cudrv.zeros(N, "f4")
    frozen.readonly = kind.__module__ != "jax"
    axpy(1.0, frozen, own, N, threads=N)
    with pytest.raises(cudrv.ArgumentError, match=r"argument y: .* read-only"):
        axpy(1.0, own, frozen, N, threads=N)
    with pytest.raises(ValueError, match="read-only"):
        cudrv.memcpy(frozen, own)
    np.testing.assert_array_equal(own.to_host(), VALUES)


@pytest.mark.parametrize(("state", "cure"), [("conjugated", "resolve_conj"), ("negated", "resolve_neg")])
def test_lazy_views_are_refused_by_every_call(raw, state, cure):
    kernel = cudrv.compile("__global__ void k(int, const float2*) {}").kernel("k")
    lazy = raw.array(Tensor, noise(N, "c8"), **{state: True})
    with pytest.raises(cudrv.ArgumentError, match=f"argument 2: .*{cure}"):
        kernel(0, lazy, threads=1)
    for use in (cudrv.asarray, cudrv.fft.fft, lambda array: cudrv.memcpy(np.empty(N, "c8"), array)):
        with pytest.raises(TypeError, match=cure):
            use(lazy)


def test_array_on_another_device_is_refused(common, raw, second_device):
    with second_device, pytest.raises(cudrv.ArgumentError, match=r"argument counter: .* on device 1.* on device 0"):
        common.kernel("increment")(raw.array(Tensor, np.zeros(1, "i4")), threads=1)


@pytest.mark.parametrize("kind", [Tensor, Packer])
def test_host_arrays_are_copied_but_reach_a_kernel_only_when_pinned(common, raw, kind):
    axpy, own, pinned = common.kernel("axpy"), cudrv.zeros(N, "f4"), raw.pinned(VALUES)
    pageable = kind(VALUES.ctypes.data, (N,), "f4", device=(1, 0))
    cudrv.memcpy(own, pageable)
    with pytest.raises(cudrv.ArgumentError, match=r"argument x: .* pageable memory"):
        axpy(1.0, pageable, own, N, threads=N)
    with pytest.raises(TypeError, match="to_device copies a host array"):
        cudrv.asarray(pageable)
    axpy(1.0, kind(pinned.ctypes.data, (N,), "f4", device=(1, 0)), own, N, threads=N)
    axpy(1.0, pinned, own, N, threads=N)
    np.testing.assert_allclose(own.to_host(), 3 * VALUES, rtol=1e-6)


def test_bfloat16_arrives_as_itself(raw):
    values = VALUES.astype(ml_dtypes.bfloat16)
    source = "#include <cuda_bf16.h>\n__global__ void k(const __nv_bfloat16* x, float* y) { *y = x[3]; }"
    tensor, out = raw.array(Tensor, values, code=4), cudrv.zeros(1, "f4")
    cudrv.compile(source).kernel("k")(tensor, out, threads=1)
    assert out.to_host()[0] == values[3]
    np.testing.assert_array_equal(cudrv.asarray(tensor).to_host(), values, strict=True)


def test_records_come_by_the_array_interface(raw):
    records = np.array([(1, 2.5), (3, 4.5)], np.dtype([("a", "i2"), ("b", "f8")], align=True))
    back = cudrv.asarray(raw.array(Interfaced, records)).to_host()
    assert (back.tolist(), back.dtype.itemsize) == (records.tolist(), 16)


def test_interface_may_be_an_attribute_of_the_object(common, raw):
    counter = raw.array(Interfaced, np.zeros(1, "i4"))
    holder = types.SimpleNamespace(__cuda_array_interface__=counter.__cuda_array_interface__)
    common.kernel("increment")(holder, threads=1)
    assert counter.values()[0] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"stream": 0}, "stream 0"),
        ({"mask": object()}, "mask"),
        ({"typestr": ">f4"}, "byte order"),
        ({"strides": (4, 4)}, "strides"),
        ({"shape": (-1,)}, "negative"),
        ({"shape": (1 << 40,)}, "not device memory"),
        ({"data": (VALUES.ctypes.data, False)}, "not device memory"),
    ],
)
def test_bad_interface_is_named(raw, change, cause):
    interface = raw.array(Interfaced, VALUES).__cuda_array_interface__ | change
    with pytest.raises(TypeError, match=cause):
        cudrv.asarray(types.SimpleNamespace(__cuda_array_interface__=interface))


def test_newer_dlpack_is_refused_and_handed_back(raw):
    with pytest.raises(TypeError, match=r"was given 2\.0"):
        cudrv.asarray(raw.array(Packer, VALUES, major=2))


def test_capsule_is_consumed_once(raw):
    capsule = raw.array(Packer, VALUES).__dlpack__(max_version=(1, 0))
    np.testing.assert_array_equal(cudrv.asarray(capsule).to_host(), VALUES)
    with pytest.raises(BufferError, match="has not been consumed"):
        cudrv.asarray(capsule)


def test_work_runs_on_the_librarys_current_stream(common, raw):
    side, source, x, y = raw.stream(), *(raw.array(Tensor, values) for values in (VALUES, ZEROS, ZEROS))
    with current(side), without_waits():
        guests.slow_copy(common, side, source, x, N, SLOW_MS)
        common.kernel("axpy")(1.0, x, y, N, threads=N)
        assert cudrv.context().default_stream.done()
        np.testing.assert_array_equal(y.values(side), VALUES)


@pytest.mark.simulator("it counts calls")
def test_launch_on_the_current_stream_needs_no_python_no_event_and_no_hold(common, raw):
    axpy, x, y = common.kernel("axpy"), raw.array(Tensor, VALUES), raw.array(Tensor, ZEROS)
    axpy(1.0, x, y, N, threads=N)
    before = sim.calls()
    frames = python_frames(lambda: axpy(1.0, x, y, N, threads=N))
    assert [name for name in sim.calls() - before if not name.startswith("cuCtx")] == ["cuLaunchKernel"]
    assert set(frames) <= {"_view", "Plain.tensor", "Tensor.is_neg", "_current_stream"}
    assert not guests.lent


@pytest.mark.simulator("it counts calls")
def test_launch_on_a_stream_that_lasts_needs_no_event_and_still_orders_its_module(raw, monkeypatch):
    source = """#include "pause.cuh"
    __constant__ volatile int setting;
    __global__ void k(int* seen, int ms) { pause(ms); *seen = setting; }"""
    module, side = cudrv.compile(source, include_dirs=[KERNELS]), raw.stream()
    seen, setting = raw.array(Tensor, np.ones(1, "i4")), module.variable("setting", "i4")
    monkeypatch.setattr(torch_library, "is_pooled", lambda context, handle: handle == side)
    before = sim.calls()
    with current(side):
        module.kernel("k")(seen, SLOW_MS, threads=1)
    assert "cuEventRecord" not in sim.calls() - before
    setting.fill(5)
    assert (seen.values(side)[0], setting.to_host()[0]) == (0, 5)
    with current(side):
        module.kernel("k")(seen, 0, threads=1)
        before = sim.calls()
        module.kernel("k")(seen, 0, threads=1)
    assert (sim.calls() - before)["cuStreamIsCapturing"] == 1
    assert seen.values(side)[0] == 5


def read_after_their_write(common, raw, kind):
    side, ours, seen = raw.stream(), cudrv.Stream(), cudrv.zeros(N, "f4")
    source, x = raw.array(kind, VALUES), raw.array(kind, ZEROS, stream=side)
    guests.slow_copy(common, side, source, x, N, SLOW_MS)
    with current(side):
        common.kernel("axpy")(1.0, x, seen, N, threads=N, stream=ours)
    return seen.to_host(stream=ours)


def they_read_after_our_write(common, raw, kind):
    side, source = raw.stream(), cudrv.to_device(VALUES)
    x = raw.array(kind, ZEROS, stream=side)
    with current(side), cudrv.Stream():
        common.kernel("slow_copy")(source, x, N, SLOW_MS, threads=N)
    return x.values(1 if kind is Packer else side)


def hidden_write_is_declared(common, raw, kind):
    side, source, x = raw.stream(), cudrv.to_device(VALUES), raw.array(kind, ZEROS)
    pair = np.array([source.ptr, x.ptr], "u8").tobytes()
    with current(side), cudrv.Stream():
        common.kernel("slow_copy_hidden")(pair, N, SLOW_MS, threads=N, reads=source, writes=x)
    return x.values(side)


def import_outlives_the_current_stream(common, raw, kind):
    side, source, x = raw.stream(), raw.array(kind, VALUES), raw.array(kind, ZEROS)
    with current(side):
        guests.slow_copy(common, side, source, x, N, SLOW_MS)
        array = cudrv.asarray(x)
    return array.copy().to_host()


def their_later_write_is_seen(common, raw, kind):
    side, source = raw.stream(), raw.array(kind, VALUES)
    x = raw.array(kind, ZEROS, stream=side)
    array = cudrv.asarray(x)
    with current(side):
        guests.slow_copy(common, side, source, x, N, SLOW_MS)
        return array.to_host()


RACES = [
    *((read_after_their_write, kind) for kind in (Tensor, Interfaced)),
    *((they_read_after_our_write, kind) for kind in (Tensor, Interfaced, Packer)),
    (hidden_write_is_declared, Tensor),
    (import_outlives_the_current_stream, Tensor),
    *((their_later_write_is_seen, kind) for kind in (Tensor, Interfaced)),
]


@pytest.mark.parametrize(("scenario", "kind"), [*RACES, (read_after_their_write, Packer)])
def test_streams_are_ordered_both_ways(common, raw, scenario, kind):
    np.testing.assert_array_equal(scenario(common, raw, kind), VALUES)


@pytest.mark.parametrize(("scenario", "kind"), RACES)
def test_those_scenarios_race_without_the_waits(common, raw, scenario, kind):
    with without_waits():
        values = scenario(common, raw, kind)
    assert sim.take_reports() if sim.installed() else not np.array_equal(values, VALUES)


@every_kind
def test_array_is_held_until_the_work_on_another_stream_is_done(common, raw, kind):
    ours, seen, x = cudrv.Stream(), cudrv.zeros(N, "f4"), raw.array(kind, VALUES)
    common.kernel("slow_copy")(x, seen, N, SLOW_MS, threads=N, stream=ours)
    alive = weakref.ref(x)
    del x
    assert alive() is not None
    ours.synchronize()
    assert alive() is None


@pytest.mark.parametrize("selected", [contextlib.nullcontext, cudrv.Stream])
def test_many_imports_and_drops_leave_few_held(common, raw, selected):
    ptr, most = raw.memory(np.zeros(1, "i4")), 0
    with current(raw.stream()), selected():
        for step in range(2000):
            # Behind cudrv's back, so that it has to find out for itself.
            if step % 50 == 0:
                guests.call("cuCtxSynchronize")
            common.kernel("increment")(cudrv.asarray(Tensor(ptr, (1,), "i4")), threads=1)
            most = max(most, len(guests.lent))
        assert cudrv.asarray(Tensor(ptr, (1,), "i4")).to_host()[0] == 2000
    assert most < 200


@pytest.mark.parametrize(("share", "most"), [(64, 6), (8, 1)])
def test_arrays_held_for_queued_work_are_bounded_in_bytes(common, raw, share, most):
    # Nothing touches them, so made-up addresses stand in for large arrays.
    nbytes, held = cudrv.context().device.total_memory // share, []
    with cudrv.Stream():
        for index in range(20):
            common.kernel("spin")(SLOW_MS // 10, threads=1, reads=Tensor((1 << 55) + index * nbytes, (nbytes,), "u1"))
            held.append(len(guests.lent))
    assert most - 1 <= max(held) <= most


def test_one_large_array_can_be_queued_many_times(common):
    tensor, stream = Tensor(1 << 55, (cudrv.context().device.total_memory // 8,), "u1"), cudrv.Stream()
    common.kernel("spin")(SLOW_MS, threads=1, stream=stream)
    for _ in range(10):
        common.kernel("spin")(0, threads=1, reads=tensor, stream=stream)
    assert not stream.done()
    stream.synchronize()


def test_from_pointer_keeps_its_owner_until_its_work_is_done(common, raw):
    owner, seen = raw.array(guests.Plain, VALUES), cudrv.zeros(N, "f4")
    view = cudrv.from_pointer(ctypes.c_void_p(owner.ptr), (2, N // 2), "f4", owner=owner)[1]
    alive = weakref.ref(owner)
    common.kernel("slow_copy")(view, seen, N // 2, SLOW_MS, threads=N)
    del owner, view
    assert alive() is not None
    np.testing.assert_array_equal(seen.to_host()[: N // 2], VALUES[N // 2 :])
    assert alive() is None


def test_from_pointer_finds_the_device(second_device):
    with second_device:
        there = cudrv.to_device(VALUES)
    array = cudrv.from_pointer(there.ptr, N, "f4", owner=there)
    assert array.context is second_device
    np.testing.assert_array_equal(array.to_host(), VALUES)


@pytest.mark.parametrize(
    ("ptr", "error", "cause"),
    [
        (0, ValueError, "not device memory"),
        (VALUES.ctypes.data, ValueError, "not device memory"),
        (-8, ValueError, "cannot be -8"),
        (1.0, TypeError, "got float"),
    ],
    ids=["null", "pageable", "negative", "float"],
)
def test_from_pointer_refuses_what_is_no_device_address(ptr, error, cause):
    with pytest.raises(error, match=cause):
        cudrv.from_pointer(ptr, N, "f4")


def test_array_that_cannot_name_its_device_is_still_read_by_numpy():
    class Spread(Packer):
        def __dlpack_device__(self):
            raise TypeError("it is on several devices")

        def __array__(self, dtype=None, copy=None):
            return VALUES

    np.testing.assert_allclose(cudrv.fft.rfft(Spread(0, (N,), "f4")).to_host(), np.fft.rfft(VALUES), atol=1e-4)
