import gc
import itertools
import weakref

import numpy as np
import pytest

import cudrv
from support import SLOW_MS, noise

KINDS = ["pageable", "pinned", "device"]


def make(kind, values):
    if kind == "device":
        return cudrv.to_device(values)
    array = np.empty_like(values) if kind == "pageable" else cudrv.pinned_empty(values.shape, values.dtype)
    array[...] = values
    return array


def read(array):
    return array.to_host() if isinstance(array, cudrv.DeviceArray) else array


@pytest.mark.parametrize(("to", "of"), list(itertools.product(KINDS, KINDS)))
@pytest.mark.parametrize("key", [np.s_[...], np.s_[1:3], np.s_[::-2, 1:], np.s_[2, 3, ...], np.s_[:0]], ids=str)
def test_every_direction(to, of, key):
    values, expected = noise((5, 7), "f4"), np.zeros((5, 7), "f4")
    source, first, second = make(of, values), make(to, expected), make(to, expected)
    expected[key] = values[key]
    cudrv.memcpy(first[key], source[key])
    np.testing.assert_array_equal(read(first), expected)
    cudrv.memcpy_async(second[key], source[key], stream=cudrv.Stream()).synchronize()
    np.testing.assert_array_equal(read(second), expected)


@pytest.mark.parametrize(("to", "of"), [(np.s_[1:], np.s_[:-1]), (np.s_[:-3], np.s_[3:]), (np.s_[:], np.s_[::-1])])
def test_overlap_gives_numpys_result(to, of):
    host = np.arange(5000)
    device = cudrv.to_device(host)
    cudrv.memcpy(device[to], device[of])
    host[to] = host[of]
    np.testing.assert_array_equal(device.to_host(), host)


@pytest.mark.parametrize(
    "host",
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(6, dtype=">i4"),
        np.broadcast_to(7, (2, 3)),
        [[1, 2]],
        2.5,
        bytearray(b"ab"),
    ],
    ids=["fortran", "big-endian", "broadcast", "list", "scalar", "bytearray"],
)
def test_to_device_takes_host_arrays_as_they_come(host):
    device = cudrv.to_device(host)
    assert device.contiguous
    assert device.to_host().tolist() == np.asarray(host).tolist()


def test_to_device_is_done_with_its_source_on_return(common):
    source = make("pinned", np.ones(64, "f4"))
    common.kernel("spin")(SLOW_MS, threads=1)
    device = cudrv.to_device(source)
    source[:] = 0
    assert (device.to_host() == 1).all()


def test_to_host_fills_out():
    out = np.zeros(3, ">i4")
    assert cudrv.full(3, 258, "i4").to_host(out) is out
    assert out.tolist() == [258] * 3


def test_mismatch_raises_before_anything_is_written():
    device, frozen = cudrv.full(4, 7, "i4"), np.frombuffer(bytes(16), "i4")
    for dst, src, error, message in [
        (device, np.zeros(5, "i4"), ValueError, r"shape \(5,\) into shape \(4,\)"),
        (device, np.zeros((2, 2), "i4"), ValueError, "shape"),
        (device, np.zeros(4, "f4"), TypeError, "float32 into int32"),
        (device, [0, 0, 0, 0], TypeError, "src must be"),
        (frozen, device, ValueError, "read-only"),
    ]:
        with pytest.raises(error, match=message):
            cudrv.memcpy(dst, src)
    assert device.to_host().tolist() == [7] * 4


def test_async_copy_does_not_wait_and_outlives_its_dropped_source(common):
    stream, device, source = cudrv.Stream(), cudrv.zeros(64, "f4"), make("pinned", np.ones(64, "f4"))
    common.kernel("spin")(SLOW_MS, threads=1, stream=stream)
    event = cudrv.memcpy_async(device, source, stream=stream)
    del source
    assert not event.done()
    cudrv.context().allocator.trim()
    make("pinned", np.zeros(64, "f4"))
    assert (device.to_host() == 1).all()


def test_async_copy_holds_another_owners_host_array_until_it_is_done(common):
    stream, device, source = cudrv.Stream(), cudrv.zeros(64, "f4"), np.ones(64, "f4")
    alive = weakref.ref(source)
    common.kernel("spin")(SLOW_MS, threads=1, stream=stream)
    cudrv.memcpy_async(device, source, stream=stream)
    del source
    gc.collect()
    assert alive() is not None
    cudrv.context().synchronize()
    assert alive() is None


def test_host_side_of_a_copy_waits_for_the_gpus_write(common):
    pinned, out = make("pinned", np.zeros(64, "f4")), np.zeros(64, "f4")
    common.kernel("slow_copy")(cudrv.full(64, 1, "f4"), pinned, 64, SLOW_MS, threads=64, stream=cudrv.Stream())
    cudrv.memcpy(out, pinned)
    assert (out == 1).all()


def test_copies_run_on_the_arrays_own_device(second_device):
    here = cudrv.to_device(np.arange(4))
    with cudrv.lease(1) as held:
        there = cudrv.empty(4, int)
        cudrv.memcpy(there, here)
        assert here.to_host().tolist() == there.to_host().tolist() == [0, 1, 2, 3]
        with pytest.raises(ValueError, match="array is on device 0, but the stream is on device 1"):
            here.to_host(stream=held.stream)
