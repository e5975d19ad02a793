"""The driver's documented behaviour, which the simulator and a real GPU must share."""

import ctypes
import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver

from sim.cufft import Plan
from sim.raw import SLOW_NS, StatusError, call, compile_ptx, primary_context, status_of

FUNCTION, POINTER, POOL = driver.CUfunction_attribute, driver.CUpointer_attribute, driver.CUmemPool_attribute
MIB = 1 << 20


def in_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


@pytest.fixture
def slow(cuda):
    kernel = cuda.kernel("basic.cu", "slow")
    return lambda stream: cuda.launch(kernel, SLOW_NS, stream=stream)


def test_new_thread_has_no_current_context(cuda):
    assert int(in_new_thread(call, "cuCtxGetCurrent")) == 0
    assert in_new_thread(status_of, "cuMemAlloc", 16) == "INVALID_CONTEXT"
    assert in_new_thread(status_of, "cuStreamCreate", 0) == "INVALID_CONTEXT"


def test_contexts_form_a_stack_whose_top_can_be_replaced(cuda):
    primary = int(primary_context(0))

    def tops():
        call("cuCtxPushCurrent", primary)
        call("cuCtxPushCurrent", primary)
        call("cuCtxSetCurrent", primary)
        call("cuCtxSetCurrent", 0)
        return int(call("cuCtxPopCurrent")), int(call("cuCtxGetCurrent")), status_of("cuCtxPopCurrent")

    assert in_new_thread(tops) == (primary, 0, "INVALID_CONTEXT")


def test_created_context_is_current_until_it_is_destroyed(cuda):
    try:
        context = call("cuCtxCreate", None, 0, 0)
    except TypeError:  # the signature of cuda.bindings 12
        context = call("cuCtxCreate", 0, 0)
    owner = call("cuStreamGetCtx", call("cuStreamCreate", 0))
    identities = {int(call("cuCtxGetId", each)) for each in (context, primary_context(0))}
    call("cuCtxDestroy", context)
    assert (int(owner), len(identities)) == (int(context), 2)
    assert int(call("cuCtxGetCurrent")) == int(primary_context(0))


def test_stream_keeps_its_flags_and_a_priority_within_range(cuda):
    _, greatest = call("cuCtxGetStreamPriorityRange")
    stream = cuda.own(call("cuStreamCreateWithPriority", 1, -100), "cuStreamDestroy")
    assert (call("cuStreamGetPriority", stream), call("cuStreamGetFlags", stream)) == (greatest, 1)
    assert call("cuStreamIsCapturing", stream) == 0


def test_capture_mode_belongs_to_the_thread(cuda):
    def exchange(mode):
        return call("cuThreadExchangeStreamCaptureMode", driver.CUstreamCaptureMode(mode))

    assert in_new_thread(lambda: [exchange(2), in_new_thread(exchange, 0), exchange(0)]) == [0, 0, 2]


def test_slow_kernel_is_not_ready_until_polling_finds_it_done(cuda, slow):
    stream, idle = cuda.stream(), cuda.stream()
    slow(stream)
    event = cuda.event(stream)
    assert [status_of("cuStreamQuery", stream), status_of("cuEventQuery", event)] == ["NOT_READY"] * 2
    assert status_of("cuStreamQuery", idle) == "SUCCESS"
    while status_of("cuEventQuery", event) == "NOT_READY":
        time.sleep(0.01)
    assert status_of("cuStreamQuery", stream) == "SUCCESS"


def test_waiting_for_an_event_holds_a_stream_back(cuda, slow):
    first, second = cuda.stream(), cuda.stream()
    slow(first)
    call("cuStreamWaitEvent", second, cuda.event(first), 0)
    after = cuda.event(second)
    assert status_of("cuEventQuery", after) == "NOT_READY"
    call("cuEventSynchronize", after)
    assert status_of("cuStreamQuery", first) == "SUCCESS"


def test_legacy_stream_holds_back_a_blocking_stream(cuda, slow):
    blocking, data = cuda.stream(blocking=True), cuda.empty(4)
    slow(0)
    call("cuMemsetD8Async", data, 0, 4, blocking)
    assert status_of("cuStreamQuery", blocking) == "NOT_READY"


def test_events_measure_the_time_that_a_kernel_slept(cuda, slow):
    start = cuda.event(0)
    slow(0)
    end = cuda.event(0)
    assert status_of("cuEventElapsedTime", start, end) == "NOT_READY"
    call("cuEventSynchronize", end)
    assert call("cuEventElapsedTime", start, end) >= 199
    assert status_of("cuEventElapsedTime", start, cuda.event()) == "INVALID_HANDLE"


def test_copies_and_fills_reach_exactly_their_ranges(cuda):
    stream, data, pinned = cuda.stream(), cuda.upload(np.zeros(32, "u1")), cuda.pinned(32, "u1")
    pinned[:] = range(32)
    call("cuMemcpyHtoDAsync", data + 1, pinned.ctypes.data + 5, 3, stream)
    call("cuMemsetD8Async", data + 5, 9, 2, stream)
    call("cuMemsetD16Async", data + 8, 0x0102, 2, stream)
    call("cuMemsetD32Async", data + 12, 0x01020304, 1, stream)
    call("cuMemcpyDtoDAsync", data + 17, data + 1, 15, stream)
    call("cuMemcpyAsync", pinned.ctypes.data, data, 32, stream)
    call("cuStreamSynchronize", stream)
    assert pinned.tolist() == [0, 5, 6, 7, 0, 9, 9, 0, 2, 1, 2, 1, 4, 3, 2, 1] * 2


def test_kernel_reaches_pinned_memory_at_its_host_address(cuda):
    source, target = cuda.pinned(64, "i4"), cuda.pinned(64, "i4")
    source[:] = range(64)
    cuda.launch(cuda.kernel("basic.cu", "copy"), target.ctypes.data, source.ctypes.data, block=64)
    call("cuCtxSynchronize")
    assert target.tolist() == list(range(64))


def test_pointer_attributes_tell_the_kinds_of_memory_apart(cuda):
    device, pinned, pageable = cuda.empty(100), cuda.pinned(4, "u1"), np.zeros(4)
    kind = POINTER.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    addresses = (pageable.ctypes.data, pinned.ctypes.data, device + 7)
    assert [call("cuPointerGetAttributes", 1, [kind], address)[0] for address in addresses] == [0, 1, 2]
    assert status_of("cuPointerGetAttribute", kind, pageable.ctypes.data) == "INVALID_VALUE"
    assert int(call("cuPointerGetAttribute", POINTER.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, device + 7)) == device


def test_allocation_larger_than_the_device_fails_and_leaves_it_usable(cuda):
    assert status_of("cuMemAlloc", call("cuMemGetInfo")[1] + 1) == "OUT_OF_MEMORY"
    assert status_of("cuMemAlloc", 0) == "INVALID_VALUE"
    assert cuda.download(cuda.upload([5]), 1, "i8") == [5]


@pytest.mark.simulator("it counts the simulator's own objects")
@pytest.mark.parametrize("flags", [0, 1])
def test_destroyed_streams_leave_nothing_behind(cuda, flags):
    def objects():
        gc.collect()
        return sum(type(item).__module__ == "cudrv.sim.machine" for item in gc.get_objects())

    data, before = cuda.empty(8), objects()
    for _ in range(100):
        stream = call("cuStreamCreate", flags)
        call("cuMemsetD8Async", data, 0, 8, stream)
        call("cuStreamSynchronize", stream)
        call("cuStreamDestroy", stream)
    assert objects() - before < 5


@pytest.fixture
def pool(cuda):
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    return cuda.own(call("cuMemPoolCreate", properties), "cuMemPoolDestroy")


def pool_bytes(pool, name):
    return int(call("cuMemPoolGetAttribute", pool, getattr(POOL, f"CU_MEMPOOL_ATTR_{name}_MEM_CURRENT")))


def test_pool_keeps_freed_memory_up_to_its_threshold_until_trimmed(cuda, pool):
    stream = cuda.stream()

    def use_and_free():
        block = call("cuMemAllocFromPoolAsync", 8 * MIB, pool, stream)
        assert pool_bytes(pool, "USED") == 8 * MIB
        call("cuMemFreeAsync", block, stream)
        call("cuStreamSynchronize", stream)
        return pool_bytes(pool, "RESERVED")

    assert use_and_free() == 0
    call("cuMemPoolSetAttribute", pool, POOL.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, driver.cuuint64_t(2**64 - 1))
    assert use_and_free() >= 8 * MIB
    call("cuMemPoolTrimTo", pool, 0)
    assert pool_bytes(pool, "RESERVED") == 0


@pytest.mark.alone
@pytest.mark.parametrize(("excess", "need"), [(-32 * MIB, "block"), (1024 * MIB, "block"), (-32 * MIB, "plan")])
def test_pool_keeps_what_it_gathered_for_a_refused_request_until_a_plain_one_needs_it(cuda, pool, excess, need):
    cuda.own(call("cuMemAlloc", 64 * MIB), "cuMemFree")
    call("cuMemPoolSetAttribute", pool, POOL.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, driver.cuuint64_t(2**64 - 1))
    stream, (free, total) = cuda.stream(), call("cuMemGetInfo")
    assert status_of("cuMemAllocFromPoolAsync", total + excess, pool, stream) == "OUT_OF_MEMORY"
    call("cuStreamSynchronize", stream)
    assert pool_bytes(pool, "RESERVED") > free - 64 * MIB
    if need == "plan":
        Plan(cuda, [2**22 + 1], "c8", "c8", work_area=False)
    else:
        call("cuMemFree", call("cuMemAlloc", free // 2))
    assert pool_bytes(pool, "RESERVED") == 0


def test_parameters_have_the_offsets_and_sizes_of_c(cuda):
    kernel = cuda.kernel("language.cu", "by_value")
    assert [call("cuFuncGetParamInfo", kernel, index) for index in range(3)] == [(0, 1), (8, 32), (40, 8)]
    assert status_of("cuFuncGetParamInfo", kernel, 3) == "INVALID_VALUE"


def test_unknown_kernel_and_unreadable_image_are_refused(cuda):
    assert status_of("cuModuleGetFunction", cuda.load(compile_ptx("basic.cu")), b"absent") == "NOT_FOUND"
    assert status_of("cuModuleLoadData", b"not an image\0") in ("INVALID_IMAGE", "INVALID_PTX")


@pytest.mark.parametrize("shape", [{"block": 65}, {"grid": 0}, {"grid": (1, 65536)}, {"shared": 49 * 1024}])
def test_launch_past_a_limit_is_refused(cuda, shape):
    with pytest.raises(StatusError, match=r"INVALID_VALUE|OUT_OF_RESOURCES"):
        cuda.launch(cuda.kernel("basic.cu", "bounded"), cuda.empty(512), **shape)


def test_occupancy_follows_launch_bounds_and_shared_memory(cuda):
    kernel = cuda.kernel("basic.cu", "bounded")
    assert call("cuFuncGetAttribute", FUNCTION.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel) == 64
    assert call("cuOccupancyMaxPotentialBlockSize", kernel, 0, 0, 0)[1] == 64
    few, many = (call("cuOccupancyMaxActiveBlocksPerMultiprocessor", kernel, 64, shared) for shared in (48 * 1024, 0))
    assert 0 < few < many


def test_configured_launch_takes_large_shared_memory_after_opting_in(cuda):
    kernel, out = cuda.kernel("basic.cu", "bounded"), cuda.upload(np.zeros(4, "i4"))
    call("cuFuncSetAttribute", kernel, FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60_000)
    config = driver.CUlaunchConfig()
    config.gridDimX = config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
    config.blockDimX, config.sharedMemBytes = 3, 60_000
    call("cuLaunchKernelEx", config, kernel, ((out,), (ctypes.c_void_p,)), 0)
    assert cuda.download(out, 4, "i4").tolist() == [1, 1, 1, 0]


def test_launch_takes_its_parameters_packed_in_one_buffer(cuda):
    out = cuda.upload(np.zeros(4, "i4"))
    packed, size = np.array([(out, 7, 2)], "u8,i4,i4"), np.array(16, "u8")
    extra = np.array([1, packed.ctypes.data, 2, size.ctypes.data, 0], "u8")  # BUFFER_POINTER, BUFFER_SIZE, END
    call("cuLaunchKernel", cuda.kernel("basic.cu", "fill"), 1, 1, 1, 2, 1, 1, 0, 0, 0, extra.ctypes.data)
    assert cuda.download(out, 4, "i4").tolist() == [7, 0, 7, 0]


@pytest.mark.parametrize("prototype", [ctypes.CFUNCTYPE, ctypes.PYFUNCTYPE], ids=["without the GIL", "with the GIL"])
def test_function_pointers_serve_many_threads_at_once(cuda, prototype):
    def function(name, *types):
        return prototype(ctypes.c_int, *types)(int(call("cuGetProcAddress", name, 12000, 0)[0]))

    word, data = ctypes.c_uint64, cuda.empty(8 * 4 * 50)
    select, fill = function(b"cuCtxSetCurrent", word), function(b"cuMemsetD32Async", word, ctypes.c_uint, word, word)

    def work(row, stream):
        selected = select(int(primary_context(0)))
        return [selected] + [fill(data + 4 * i, i, 1, stream) for i in range(50 * row, 50 * row + 50)]

    with ThreadPoolExecutor(8) as executor:
        assert not np.any(list(executor.map(work, range(8), [int(cuda.stream()) for _ in range(8)])))
    assert cuda.download(data, 400, "i4").tolist() == list(range(400))
