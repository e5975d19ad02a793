"""The simulator reports each race made through the raw driver, and nothing once the race is ordered."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cudrv.sim import take_reports
from sim.raw import call, primary_context, status_of

pytestmark = pytest.mark.simulator("only the simulator reports races")


@pytest.fixture
def uses(cuda):
    """Ways to use 128 bytes on a stream, by name."""
    fill, copy, count = (cuda.kernel("basic.cu", name) for name in ("fill", "copy", "count"))
    return {
        "kernel writes": lambda data, stream: cuda.launch(
            fill, data, np.int32(0), np.int32(1), block=32, stream=stream
        ),
        "kernel reads": lambda data, stream: cuda.launch(copy, cuda.empty(128), data, block=32, stream=stream),
        "kernel updates": lambda data, stream: cuda.launch(count, data, stream=stream),
        "fill writes": lambda data, stream: call("cuMemsetD8Async", data, 0, 128, stream),
        "copy writes": lambda data, stream: call("cuMemcpyHtoDAsync", data, np.zeros(128, "u1"), 128, stream),
        "copy reads": lambda data, stream: call("cuMemcpyDtoDAsync", cuda.empty(128), data, 128, stream),
    }


@pytest.fixture
def write(uses):
    return uses["kernel writes"]


def test_unordered_uses_race_unless_both_read_or_both_are_atomic(cuda, uses):
    for first in uses:
        for second in uses:
            # Every write stores the zeros that are there already, so no result shows the race.
            data = cuda.upload(np.zeros(128, "u1"))
            uses[first](data, cuda.stream())
            uses[second](data, cuda.stream())
            harmless = {first.split()[1], second.split()[1]} in ({"reads"}, {"updates"})
            assert len(take_reports()) == (0 if harmless else 1), (first, second)


def test_report_names_both_operations_and_their_streams(cuda, uses, capfd):
    data, first, second = cuda.empty(256), cuda.stream(), cuda.stream()
    uses["kernel writes"](data, first)
    uses["copy reads"](data + 100, second)
    (report,) = take_reports()
    assert f"byte 100 of the 256-byte device allocation at {data:#x}" in report
    assert f"kernel fill on stream {int(first):#x} writes" in report
    assert f"cuMemcpyDtoDAsync on stream {int(second):#x} reads" in report
    assert report in capfd.readouterr().err


def _through_a_third_stream(cuda, first, second):
    third = cuda.stream()
    call("cuStreamWaitEvent", third, cuda.event(first), 0)
    call("cuStreamWaitEvent", second, cuda.event(third), 0)


def _poll(cuda, first, second):
    while status_of("cuStreamQuery", first) != "SUCCESS":
        pass


ORDERINGS = {
    "event": lambda cuda, first, second: call("cuStreamWaitEvent", second, cuda.event(first), 0),
    "third stream": _through_a_third_stream,
    "stream sync": lambda cuda, first, second: call("cuStreamSynchronize", first),
    "event sync": lambda cuda, first, second: call("cuEventSynchronize", cuda.event(first)),
    "context sync": lambda cuda, first, second: call("cuCtxSynchronize"),
    "query": _poll,
}
FALSE_ORDERINGS = {
    "wait on the wrong stream": lambda cuda, first, second: call("cuStreamWaitEvent", first, cuda.event(second), 0),
    "event never recorded": lambda cuda, first, second: call("cuStreamWaitEvent", second, cuda.event(), 0),
    "sync of the wrong stream": lambda cuda, first, second: call("cuStreamSynchronize", second),
    "sync of the legacy stream": lambda cuda, first, second: call("cuStreamSynchronize", 0),
    "stall of a free": lambda cuda, first, second: call("cuMemFree", call("cuMemAlloc", 8)),
}


@pytest.mark.parametrize("name", [*ORDERINGS, *FALSE_ORDERINGS])
def test_only_a_real_wait_orders_two_streams(cuda, write, name):
    data, first, second = cuda.empty(128), cuda.stream(), cuda.stream()
    write(data, first)
    (ORDERINGS | FALSE_ORDERINGS)[name](cuda, first, second)
    write(data, second)
    assert len(take_reports()) == (name in FALSE_ORDERINGS)


def test_event_covers_only_what_came_before_its_record(cuda, write):
    data, first, second = cuda.empty(128), cuda.stream(), cuda.stream()
    event = cuda.event(first)
    write(data, first)
    call("cuStreamWaitEvent", second, event, 0)
    call("cuEventRecord", event, first)
    write(data, second)
    assert len(take_reports()) == 1


@pytest.mark.parametrize(("blocking", "races"), [(True, 0), (False, 2)])
def test_legacy_stream_is_ordered_with_blocking_streams_only(cuda, write, blocking, races):
    data, stream = cuda.empty(128), cuda.stream(blocking)
    for on in (stream, 0, stream):
        write(data, on)
    assert len(take_reports()) == races


def test_per_thread_streams_of_two_threads_are_not_ordered(cuda, write):
    data, per_thread = cuda.empty(128), 2
    write(data, per_thread)
    write(data, per_thread)
    with ThreadPoolExecutor(1, initializer=call, initargs=("cuCtxSetCurrent", primary_context(0))) as executor:
        executor.submit(write, data, per_thread).result()
    assert len(take_reports()) == 1


def test_two_blocking_streams_are_not_ordered_with_each_other(cuda, write):
    data = cuda.empty(128)
    write(data, cuda.stream(blocking=True))
    write(data, cuda.stream(blocking=True))
    assert len(take_reports()) == 1


@pytest.mark.parametrize("threads", [32, 40_960])
def test_interleaved_writes_race_only_on_bytes_that_they_share(cuda, threads):
    data, fill = cuda.empty(8 * threads), cuda.kernel("basic.cu", "fill")
    for offset in (0, 4):
        cuda.launch(fill, data + offset, np.int32(1), np.int32(2), grid=threads // 32, block=32, stream=cuda.stream())
    assert take_reports() == []
    call("cuMemsetD8Async", data + 8 * threads - 5, 0, 1, cuda.stream())
    (report,) = take_reports()
    assert f"byte {8 * threads - 5} " in report


def test_synchronous_copy_from_pageable_memory_may_still_be_in_flight(cuda, uses):
    data = cuda.empty(128)
    call("cuMemcpyHtoD", data, np.zeros(128, "u1"), 128)
    uses["kernel reads"](data, cuda.stream())
    assert len(take_reports()) == 1


def test_copy_between_devices_races_like_any_other(cuda, write):
    data = cuda.empty(128)
    write(data, cuda.stream())
    call("cuCtxPushCurrent", primary_context(1))
    call("cuMemcpyPeerAsync", cuda.empty(128), primary_context(1), data, primary_context(0), 128, cuda.stream())
    call("cuCtxSynchronize")
    call("cuCtxPopCurrent")
    assert len(take_reports()) == 1


def test_copy_onto_its_own_source_is_reported(cuda):
    data = cuda.empty(128)
    call("cuMemcpyDtoDAsync", data + 63, data, 64, 0)
    (report,) = take_reports()
    assert "overlap" in report


def test_pool_memory_must_be_used_after_its_allocation_and_before_its_free(cuda, write):
    owner, other = cuda.stream(), cuda.stream()
    data = int(call("cuMemAllocAsync", 128, owner))
    write(data, other)
    call("cuMemFreeAsync", data, owner)
    too_early, too_late = take_reports()
    assert "allocates" in too_early
    assert "frees" in too_late


def test_free_from_the_host_needs_the_work_to_be_known_done(cuda, write):
    data = int(call("cuMemAlloc", 128))
    write(data, cuda.stream())
    call("cuMemFree", data)
    (report,) = take_reports()
    assert "cuMemFree frees it while kernel fill" in report


def test_host_write_to_the_source_of_a_copy_in_flight_is_reported(cuda):
    pinned, stream = cuda.pinned(16, "i4"), cuda.stream()
    call("cuMemcpyHtoDAsync", cuda.empty(32), pinned.ctypes.data, 32, stream)
    pinned[8] = 1
    call("cuStreamSynchronize", stream)
    assert take_reports() == []
    call("cuMemcpyHtoDAsync", cuda.empty(32), pinned.ctypes.data, 32, stream)
    pinned[7] = 1
    call("cuStreamSynchronize", stream)
    (report,) = take_reports()
    assert "the host wrote" in report


def test_copy_to_pinned_memory_arrives_only_when_the_host_waits(cuda):
    pinned, stream = cuda.pinned(4, "f4"), cuda.stream()
    pinned[:] = 1
    call("cuMemcpyDtoHAsync", pinned.ctypes.data, cuda.upload(np.full(4, 2, "f4")), 16, stream)
    assert np.isnan(pinned).all()
    call("cuStreamSynchronize", stream)
    assert pinned.tolist() == [2] * 4


def test_later_work_on_the_stream_sees_a_copy_to_pinned_memory(cuda):
    pinned, stream, out = cuda.pinned(2, "i8"), cuda.stream(), cuda.empty(16)
    call("cuMemcpyDtoHAsync", pinned.ctypes.data, cuda.upload([3, 4]), 16, stream)
    call("cuMemcpyHtoDAsync", out, pinned.ctypes.data, 16, stream)
    assert cuda.download(out, 2, "i8").tolist() == [3, 4]


@pytest.mark.parametrize(
    "name",
    [
        "read_before_barrier",
        "overwrite_before_barrier",
        "write_together",
        "syncwarp_across_warps",
        "trust_lockstep",
        "fence_for_barrier",
        "count_before_clearing",
    ],
)
def test_missing_barrier_on_shared_memory_is_reported(cuda, name):
    cuda.launch(cuda.kernel("mistakes.cu", name), cuda.empty(256), grid=3, block=64)
    (report,) = take_reports()
    assert report.startswith(f"kernel {name}: race")
    assert "__syncthreads" in report
