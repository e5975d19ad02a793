"""Capture and its rules, through the raw driver. A GPU must agree, but for what the simulator alone reports."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver

import cudrv.sim
from sim.raw import call, primary_context, status_of

GLOBAL, THREAD_LOCAL, RELAXED = map(driver.CUstreamCaptureMode, range(3))


def begin(cuda, mode=GLOBAL, blocking=False):
    stream = cuda.stream(blocking)
    call("cuStreamBeginCapture", stream, mode)
    return stream


def finish(cuda, stream):
    graph = cuda.own(call("cuStreamEndCapture", stream), "cuGraphDestroy")
    return cuda.own(call("cuGraphInstantiate", graph, 0), "cuGraphExecDestroy")


def ending(stream):
    status, graph = driver.cuStreamEndCapture(stream)
    if not status:
        call("cuGraphDestroy", graph)
    assert not call("cuStreamIsCapturing", stream)
    return status.name.removeprefix("CUDA_").removeprefix("ERROR_")


def test_captured_work_runs_at_each_launch_with_the_memory_of_that_time(cuda):
    source, target = cuda.upload(np.zeros(4, "u4")), cuda.upload(np.zeros(4, "u4"))
    stream = begin(cuda)
    call("cuMemcpyDtoDAsync", target, source, 16, stream)
    call("cuMemsetD32Async", source, 9, 4, stream)
    executable = finish(cuda, stream)
    assert not cuda.download(source, 4, "u4").any()
    for expected in (0, 9):
        call("cuGraphLaunch", executable, stream)
        assert (cuda.download(target, 4, "u4") == expected).all()


@pytest.mark.parametrize("mode", [GLOBAL, RELAXED])
@pytest.mark.parametrize("name", ["cuStreamQuery", "cuStreamSynchronize", "cuStreamGetId", "cuStreamGetFlags"])
def test_asking_after_the_captured_stream_invalidates_it(cuda, mode, name):
    target = cuda.empty(4)
    stream = begin(cuda, mode)
    assert status_of(name, stream) == "STREAM_CAPTURE_UNSUPPORTED"
    assert status_of("cuMemsetD8Async", target, 0, 4, stream) == ending(stream) == "STREAM_CAPTURE_INVALIDATED"


def test_waiting_for_the_context_invalidates_even_a_relaxed_capture(cuda):
    stream = begin(cuda, RELAXED)
    assert status_of("cuCtxSynchronize") == "STREAM_CAPTURE_UNSUPPORTED"
    assert ending(stream) == "STREAM_CAPTURE_INVALIDATED"


@pytest.mark.parametrize(
    ("capture_mode", "thread_mode", "same_thread", "barred"),
    [
        (GLOBAL, GLOBAL, True, True),
        (GLOBAL, GLOBAL, False, True),
        (GLOBAL, THREAD_LOCAL, False, False),
        (GLOBAL, RELAXED, True, False),
        (THREAD_LOCAL, GLOBAL, True, True),
        (THREAD_LOCAL, GLOBAL, False, False),
        (RELAXED, GLOBAL, True, False),
    ],
)
def test_unsafe_call_is_barred_by_the_two_modes(cuda, capture_mode, thread_mode, same_thread, barred):
    def allocate():
        call("cuCtxSetCurrent", primary_context(0))
        before = call("cuThreadExchangeStreamCaptureMode", thread_mode)
        status, address = driver.cuMemAlloc(16)
        call("cuThreadExchangeStreamCaptureMode", before)
        return None if status else cuda.own(address, "cuMemFree")

    stream = begin(cuda, capture_mode)
    with ThreadPoolExecutor(1) as pool:
        address = allocate() if same_thread else pool.submit(allocate).result()
    assert (ending(stream), address is None) == ("STREAM_CAPTURE_INVALIDATED" if barred else "SUCCESS", barred)


def test_events_do_not_cross_the_edge_of_a_capture(cuda):
    outside = cuda.event(cuda.stream())
    stream = begin(cuda, RELAXED)
    assert status_of("cuStreamWaitEvent", stream, outside, 0) == "STREAM_CAPTURE_ISOLATION"
    assert ending(stream) == "STREAM_CAPTURE_INVALIDATED"
    stream = begin(cuda, RELAXED)
    assert status_of("cuEventQuery", cuda.event(stream)) == "CAPTURED_EVENT"
    ending(stream)


@pytest.mark.parametrize("joined", [False, True])
def test_fork_must_be_joined(cuda, joined):
    target, side = cuda.empty(4), cuda.stream()
    stream = begin(cuda)
    call("cuStreamWaitEvent", side, cuda.event(stream), 0)
    call("cuMemsetD8Async", target, 0, 4, side)
    assert call("cuStreamIsCapturing", side)
    if joined:
        call("cuStreamWaitEvent", stream, cuda.event(side), 0)
    assert ending(stream) == ("SUCCESS" if joined else "STREAM_CAPTURE_UNJOINED")


def test_legacy_stream_is_never_captured_and_is_barred_while_a_blocking_one_is(cuda):
    target = cuda.empty(4)
    assert status_of("cuStreamBeginCapture", 1, GLOBAL) == "STREAM_CAPTURE_UNSUPPORTED"
    for uses_it in (False, True):
        stream = begin(cuda, RELAXED, blocking=True)
        assert status_of("cuStreamIsCapturing", 1) == "STREAM_CAPTURE_IMPLICIT"
        assert not uses_it or status_of("cuMemsetD8Async", target, 0, 4, 1) == "STREAM_CAPTURE_IMPLICIT"
        assert ending(stream) == ("STREAM_CAPTURE_INVALIDATED" if uses_it else "SUCCESS")


def test_user_object_is_destroyed_after_the_graph_and_its_executable(cuda):
    destroyed = []
    destructor = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(destroyed.append)
    stream = begin(cuda)
    function = driver.CUhostFn(ctypes.cast(destructor, ctypes.c_void_p).value)
    user_object = call("cuUserObjectCreate", 42, function, 1, 1)
    call("cuGraphRetainUserObject", call("cuStreamGetCaptureInfo", stream)[2], user_object, 1, 1)
    graph = call("cuStreamEndCapture", stream)
    executable = call("cuGraphInstantiate", graph, 0)
    call("cuGraphDestroy", graph)
    call("cuCtxSynchronize")
    assert destroyed == []
    call("cuGraphExecDestroy", executable)
    for _ in range(500):
        time.sleep(0 if destroyed else 0.01)
    assert destroyed == [42]


@pytest.mark.simulator("it reports races")
def test_missing_edge_in_a_graph_is_a_race(cuda):
    target, side = cuda.empty(4), cuda.stream()
    stream = begin(cuda)
    call("cuStreamWaitEvent", side, cuda.event(stream), 0)
    for each in (stream, side):
        call("cuMemsetD8Async", target, 0, 4, each)
    call("cuStreamWaitEvent", stream, cuda.event(side), 0)
    call("cuGraphLaunch", finish(cuda, stream), stream)
    (report,) = cudrv.sim.take_reports()
    assert "race" in report
    assert "branch 2 of graph" in report


@pytest.mark.simulator("it reports faults")
def test_replay_after_its_memory_is_freed_is_a_fault(cuda):
    target = call("cuMemAlloc", 4)
    stream = begin(cuda)
    call("cuMemsetD8Async", target, 0, 4, stream)
    executable = finish(cuda, stream)
    call("cuMemFree", target)
    call("cuGraphLaunch", executable, stream)
    assert status_of("cuStreamSynchronize", stream) == "ILLEGAL_ADDRESS"
    cudrv.sim.clear_faults()
    assert "which was freed" in cudrv.sim.take_reports()[0]
