"""Bad accesses, bad handles and what the simulator does not model: each is caught and named."""

import numpy as np
import pytest
from cuda.bindings import driver

import cudrv.sim
from cudrv.sim import take_reports
from sim.raw import StatusError, call, compile_ptx, primary_context, status_of

pytestmark = pytest.mark.simulator("on a GPU these are undefined, or end the process's use of CUDA")


@pytest.fixture
def fill(cuda):
    kernel = cuda.kernel("basic.cu", "fill")
    return lambda address, **shape: cuda.launch(kernel, address, np.int32(1), np.int32(1), **shape)


def fault(status):
    assert status_of("cuCtxSynchronize") == status
    (report,) = take_reports()
    return report


def test_write_one_past_the_end_names_kernel_block_and_thread(cuda, fill):
    fill(cuda.empty(4 * 95), grid=3, block=32)
    report = fault("ILLEGAL_ADDRESS")
    assert report.startswith("kernel fill: block (2, 0, 0), thread (31, 0, 0) writes 4 bytes")
    assert "offset 380 of the 380-byte" in report


def test_read_before_the_start_is_a_fault(cuda):
    cuda.launch(cuda.kernel("basic.cu", "copy"), cuda.empty(64), cuda.empty(64) - 4, block=4)
    assert "offset -4 " in fault("ILLEGAL_ADDRESS")


def test_fault_comes_to_light_at_a_wait_and_then_sticks_to_its_context(cuda, fill):
    stream = cuda.stream()
    fill(0, stream=stream)
    fill(cuda.empty(4), stream=stream)
    report = fault("ILLEGAL_ADDRESS")
    assert [status_of("cuMemAlloc", 8), status_of("cuStreamQuery", stream)] == ["ILLEGAL_ADDRESS"] * 2
    assert report in call("cuGetErrorString", driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS).decode()
    call("cuCtxPushCurrent", primary_context(1))
    assert status_of("cuCtxSynchronize") == "SUCCESS"
    call("cuCtxPopCurrent")


@pytest.mark.parametrize(
    ("allocate", "free"),
    [
        (("cuMemAlloc", 64), ("cuMemFree",)),
        (("cuMemAllocAsync", 64, 0), ("cuMemFreeAsync", 0)),
        (("cuMemHostAlloc", 64, 0), ("cuMemFreeHost",)),
    ],
    ids=["device", "pool", "pinned"],
)
def test_freed_memory_is_caught_even_after_a_like_allocation(cuda, fill, allocate, free):
    stale = int(call(*allocate))
    call(free[0], stale, *free[1:])
    fresh = int(call(*allocate))
    fill(stale)
    assert "was freed" in fault("ILLEGAL_ADDRESS")
    cudrv.sim.clear_faults()
    call(free[0], fresh, *free[1:])
    assert status_of(free[0], fresh, *free[1:]) == "INVALID_VALUE"
    assert "was freed" in take_reports()[0]


def test_pageable_memory_is_out_of_a_kernels_reach(cuda, fill):
    array = np.zeros(4, "i4")
    fill(array.ctypes.data)
    assert "outside every" in fault("ILLEGAL_ADDRESS")
    assert not array.any()


def test_memory_of_another_device_is_out_of_a_kernels_reach(cuda, fill):
    call("cuCtxPushCurrent", primary_context(1))
    elsewhere = cuda.empty(4)
    call("cuCtxPopCurrent")
    fill(elsewhere)
    assert "on device 1" in fault("ILLEGAL_ADDRESS")


def test_vector_load_must_be_aligned_to_its_whole_size(cuda):
    cuda.launch(cuda.kernel("language.cu", "vectors"), cuda.empty(64) + 8, cuda.empty(64), cuda.empty(64))
    assert "reads 16 bytes" in fault("MISALIGNED_ADDRESS")


def test_shared_memory_ends_where_the_launch_says(cuda):
    cuda.launch(cuda.kernel("mistakes.cu", "read_dynamic_shared"), cuda.empty(64), block=16, shared=60)
    assert "thread (15, 0, 0) reads 4 bytes out of bounds" in fault("ILLEGAL_ADDRESS")


def test_local_memory_ends_with_the_threads_frame(cuda):
    cuda.launch(cuda.kernel("mistakes.cu", "index_local"), cuda.empty(4), np.int32(8), block=2)
    assert "local memory" in fault("ILLEGAL_ADDRESS")


def test_copy_or_fill_past_the_end_is_refused_and_writes_nothing(cuda):
    data = cuda.upload(np.zeros(16, "u1"))
    assert status_of("cuMemsetD32Async", data + 4, 1, 4, 0) == "INVALID_VALUE"
    assert status_of("cuMemcpyHtoD", data, np.ones(17, "u1"), 17) == "INVALID_VALUE"
    assert ["past the end" in report for report in take_reports()] == [True, True]
    assert not cuda.download(data, 16, "u1").any()


@pytest.mark.parametrize("nbytes", [64, 1 << 30])
def test_new_device_memory_is_poisoned(cuda, nbytes):
    data = cuda.empty(nbytes)
    for dtype in ("f2", "f4", "f8"):
        assert np.isnan(cuda.download(data + nbytes - 64, 8, dtype)).all()


def test_new_shared_and_pinned_memory_are_poisoned(cuda):
    out = np.zeros(16, "f4")
    cuda.run(cuda.kernel("mistakes.cu", "read_dynamic_shared"), out, block=16, shared=64)
    assert np.isnan([out, cuda.pinned(16, "f4")]).all()


def test_failed_assertion_gives_its_text_and_thread(cuda):
    cuda.launch(cuda.kernel("mistakes.cu", "asserts"), np.int32(5), block=8)
    report = fault("ASSERT")
    assert "thread (5, 0, 0) fails the assertion `threadIdx.x < limit`" in report
    assert "mistakes.cu:" in report


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("traps", "LAUNCH_FAILED", "`trap`"),
        ("shuffle_against_barrier", "LAUNCH_TIMEOUT", "wait elsewhere"),
        ("two_barriers", "LAUNCH_TIMEOUT", "waits at barrier 1"),
        ("outside_own_mask", "ILLEGAL_INSTRUCTION", "thread (16, 0, 0) is not in the mask"),
    ],
)
def test_kernel_that_cannot_go_on_is_stopped(cuda, name, status, words):
    cuda.launch(cuda.kernel("mistakes.cu", name), cuda.empty(128), block=32)
    assert words in fault(status)


def test_endless_kernel_hits_the_step_limit(cuda):
    cuda.callback(cudrv.sim.set_step_limit, cudrv.sim.set_step_limit(5000))
    cuda.launch(cuda.kernel("basic.cu", "wait_for_flag"), cuda.upload([0]))
    assert "after 5000 steps" in fault("LAUNCH_TIMEOUT")


@pytest.mark.parametrize(
    ("kind", "name"),
    [("opcode", "pmevent"), ("modifier", "min.xorsign.abs.f32"), ("register", "%pm0"), ("function", "malloc")],
)
def test_kernel_that_is_not_modelled_is_refused_by_name_before_it_runs(cuda, capfd, kind, name):
    out = cuda.upload([0])
    with pytest.raises(StatusError, match="NOT_SUPPORTED"):
        cuda.launch(cuda.kernel("mistakes.cu", f"unmodelled_{kind}"), out)
    assert name in capfd.readouterr().err
    assert cuda.download(out, 1, "i8") == [0]


def test_driver_function_that_is_not_modelled_is_refused_by_name(cuda, capfd):
    assert status_of("cuMemAllocManaged", 16, 1) == "NOT_SUPPORTED"
    assert "cuMemAllocManaged" in capfd.readouterr().err


def test_machine_code_is_refused(cuda):
    assert status_of("cuModuleLoadData", b"\x7fELF" + bytes(60)) == "NO_BINARY_FOR_GPU"


def test_launch_and_record_need_objects_of_one_context(cuda, fill):
    data, event = cuda.empty(4), cuda.event()
    call("cuCtxPushCurrent", primary_context(1))
    other = cuda.stream()
    with pytest.raises(StatusError, match="INVALID_HANDLE"):
        fill(data)
    call("cuCtxPopCurrent")
    with pytest.raises(StatusError, match="INVALID_HANDLE"):
        fill(data, stream=other)
    assert status_of("cuEventRecord", event, other) == "INVALID_HANDLE"
    assert status_of("cuStreamWaitEvent", other, event, 0) == "SUCCESS"


def test_destroyed_handles_are_refused(cuda):
    stream, module = call("cuStreamCreate", 0), call("cuModuleLoadData", compile_ptx("basic.cu"))
    kernel = call("cuModuleGetFunction", module, b"count")
    call("cuStreamDestroy", stream)
    call("cuModuleUnload", module)
    assert [status_of("cuStreamQuery", stream), status_of("cuFuncGetParamInfo", kernel, 0)] == ["INVALID_HANDLE"] * 2
