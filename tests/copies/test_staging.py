"""Large copies of pageable memory."""

import _thread
import ctypes
import os
import threading
import time

import numpy as np
import pytest
from cuda.bindings import driver

import cudrv
from cudrv import sim
from cudrv.bindings._driver_table import CurrentContext
from cudrv.copies.staging import usable_cpus
from support import SLOW_MS, MiB, in_threads


def counting(nbytes):
    return np.arange(-(-nbytes // 4), dtype="u4").view("u1")[:nbytes]


@pytest.mark.parametrize("threads", [1, 3, 100])
@pytest.mark.parametrize("nbytes", [MiB + 1, 5 * MiB - 3, 70 * MiB + 17])
def test_round_trip(configure, threads, nbytes):
    configure(copy_threads=threads)
    host, back = counting(nbytes + 1)[1:], np.zeros(nbytes + 7, "u1")
    device = cudrv.to_device(host)
    # The way back differs, so that two errors cannot cancel.
    pinned = device.to_host(cudrv.pinned_empty(nbytes, "u1"))
    assert np.array_equal(pinned, host)
    device.to_host(back[3:-4])
    assert np.array_equal(back[3:-4], host)
    assert back[[0, 1, 2, -4, -3, -2, -1]].tolist() == [0] * 7


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "S3"])
@pytest.mark.parametrize("key", [np.s_[:, :, ::-1], np.s_[::-1, 1:, 5:], np.s_[:, ::2, ::3], np.s_[::2]], ids=str)
def test_strided_host_arrays(dtype, key):
    base = counting(7 * 301 * 1500 * np.dtype(dtype).itemsize).view(dtype).reshape(7, 301, 1500)
    device = cudrv.to_device(base[key])
    assert device.to_host().tobytes() == base[key].tobytes()
    back, expected = np.zeros_like(base), np.zeros_like(base)
    expected[key] = base[key]
    device.to_host(back[key])
    assert back.tobytes() == expected.tobytes()


def test_buffers_are_bounded_and_small_copies_need_little(allocator, configure):
    configure(copy_threads=2)
    cudrv.to_device(counting(4096)).to_host()
    assert allocator.stats().pinned == 64 << 10
    for size in (2, 40, 9):
        cudrv.to_device(counting(size * MiB)).to_host()
    assert 0 < allocator.stats().pinned <= 17 * MiB


def test_copy_works_with_no_pinned_memory(allocator, configure):
    configure(pinned_limit=0)
    host = counting(8 * MiB)[::-1]
    assert np.array_equal(cudrv.to_device(host).to_host(), host)
    assert allocator.stats().pinned == 0


def test_memory_that_another_library_pinned_is_copied_directly(allocator, common):
    stream, device = cudrv.Stream(), cudrv.empty(4 * MiB, "u1")
    with CurrentContext(cudrv.context()._raw):
        address = driver.cuMemHostAlloc(4 * MiB, 0)[1]
        host = np.frombuffer((ctypes.c_char * (4 * MiB)).from_address(address), "u1")
        host[:] = 5
        common.kernel("spin")(SLOW_MS, threads=1, stream=stream)
        cudrv.memcpy(device, host, stream=stream)
        driver.cuMemFreeHost(address)
    assert allocator.stats().pinned == 0
    assert (device.to_host() == 5).all()


def test_staged_copies_follow_other_streams(common):
    device, out, stream = cudrv.full(MiB, 1, "f4"), cudrv.zeros(256, "f4"), cudrv.Stream()
    common.kernel("slow_copy")(device[:256], out, 256, SLOW_MS, threads=256, stream=stream)
    cudrv.memcpy(device, np.full(MiB, 2, "f4"))
    common.kernel("slow_copy")(out, device[:256], 256, SLOW_MS, threads=256, stream=stream)
    assert np.array_equal(device.to_host(), np.repeat([1, 2], [256, MiB - 256]))


def test_threads_see_whole_copies_while_the_buffers_are_trimmed(allocator):
    shared = cudrv.zeros(3 * MiB, "u1")

    def work(index):
        for _ in range(5):
            with cudrv.lease():
                cudrv.memcpy(shared, np.full(3 * MiB, index, "u1"))
                shared.fill(index + 10)
                seen = shared.to_host()
                assert seen.min() == seen.max()
            allocator.trim()

    in_threads(4, work)


@pytest.mark.parametrize("upload", [True, False])
def test_ctrl_c_stops_a_copy_and_leaves_all_usable(configure, upload):
    configure(copy_threads=2)
    size = 600 * MiB
    host, device = np.full(size, 1, "u1"), cudrv.empty(size, "u1")
    device[:1].fill(2)
    device[-1:].fill(2)
    dst, src = (device, host) if upload else (host, device)
    watcher = threading.Thread(target=lambda: interrupt_once_staging(cudrv.context()._stager))
    cudrv.to_device(host[: 2 * MiB])
    watcher.start()
    with pytest.raises(KeyboardInterrupt):
        cudrv.memcpy(dst, src)
    watcher.join()
    assert (host[-1], device[-1].to_host()) == (1, 2), "the copy ran to its end"
    values = counting(8 * MiB)
    cudrv.memcpy(device[-len(values) :], values)
    assert np.array_equal(device[-len(values) :].to_host(), values)


def interrupt_once_staging(stager):
    while stager._timeline.issued == stager._timeline.submitted:
        time.sleep(0)
    _thread.interrupt_main()


@pytest.mark.simulator("it fails calls on demand")
@pytest.mark.parametrize("call", ["cuMemcpyAsync", "cuEventRecord", "cuEventSynchronize"])
@pytest.mark.parametrize("upload", [True, False])
def test_failure_in_a_lane_raises_and_leaves_all_usable(configure, call, upload):
    configure(copy_threads=2)
    host = counting(8 * MiB)
    device = cudrv.to_device(host)
    with sim.fail_call(2, name=call), pytest.raises(cudrv.DriverError, match=call):
        cudrv.memcpy(device, host) if upload else device.to_host()
    assert np.array_equal(device.to_host(), host)


@pytest.mark.simulator("it fails calls on demand")
@pytest.mark.parametrize("call", ["cuMemcpyAsync", "cuEventRecord", "cuEventSynchronize"])
def test_failure_in_a_download_of_one_transfer_raises(call):
    host = counting(MiB)
    device = cudrv.to_device(host)
    with sim.fail_call(name=call), pytest.raises(cudrv.DriverError, match=call):
        device.to_host()
    assert np.array_equal(device.to_host(), host)


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({}, None),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_threads_go_by_the_containers_quota(tmp_path, files, most):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert usable_cpus(tmp_path) == (most or len(os.sched_getaffinity(0)))
