"""The functions of cudrv.h, called without the GIL."""

import ctypes
import random
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_int, c_uint64, c_void_p

import numpy as np
import pytest

import cudrv
import guests
import natives
from cudrv import sim
from natives import INVALID, OK, Argument, Lease, Options, View, argument, tensor, tensor_of, uses
from support import SLOW_MS, MiB, in_threads, noise, python_frames, relative_error, without_waits

N = 64
VALUES = noise(N, "f4")
api = natives.table()


def check(status):
    assert status == OK, api.last_error()


def refused(status, cause, expected=INVALID):
    assert (status, cause in api.last_error().decode()) == (expected, True), api.last_error()


def allocate(nbytes, stream=None):
    check(api.allocate(nbytes, stream, byref(ptr := c_void_p())))
    return ptr.value


def handle_of(item):
    check(api.from_python(id(item), byref(handle := c_uint64())))
    return handle.value


def launch(kernel, *values, stream=None, **options):
    given = Options(
        **{
            name: (value,) if name in "threads grid block" and isinstance(value, int) else value
            for name, value in options.items()
        }
    )
    return api.launch(kernel, given, (Argument * len(values))(*map(argument, values)), len(values), stream)


@pytest.fixture(scope="module")
def kernels(common):
    handles = {name: handle_of(common.kernel(name)) for name in common.kernel_names}
    yield handles
    for handle in handles.values():
        check(api.release(handle))


@pytest.fixture(params=["borrowed", "kept"])
def streams(request, raw):
    made = raw.stream(), raw.stream()
    for stream in made if request.param == "kept" else ():
        check(api.keep_stream(stream))
    yield made
    for stream in made:
        check(api.drop_stream(stream))


def test_table_has_every_function_of_its_first_release():
    assert api.size >= ctypes.sizeof(natives.Table) == 19 * 8


def test_allocations_count_under_the_limit_and_are_freed_once(allocator, configure):
    configure(memory_limit=4 * MiB)
    ptr = allocate(3 * MiB)
    assert allocator.stats().live == 3 * MiB
    refused(api.allocate(2 * MiB, None, byref(c_void_p())), "4 MiB limit", natives.OUT_OF_MEMORY)
    refused(api.deallocate(ptr + 512, None), "not from allocate")
    check(api.deallocate(ptr, None))
    refused(api.deallocate(ptr, None), "has been freed")
    assert (allocator.stats().live, allocate(0), api.deallocate(None, None)) == (0, None, OK)


def test_block_that_is_freed_on_another_devices_stream_is_not_lost(allocator, second_device):
    ptr, other = allocate(8), cudrv.Stream(device=second_device)
    refused(api.deallocate(ptr, other.handle), "was not allocated on device 1")
    check(api.deallocate(ptr, None))


def reuse_after_the_hosts_slow_read(common, raw, streams):
    first, second = streams
    ptr, result = allocate(4 * N, first), cudrv.zeros(N, "f4")
    guests.call("cuMemsetD32Async", ptr, int(np.float32(5).view("u4")), N, first)
    cudrv.context().synchronize()
    guests.slow_copy(common, first, np.uint64(ptr), result, N, SLOW_MS)
    check(api.deallocate(ptr, first))
    assert allocate(4 * N, second) == ptr
    guests.call("cuMemsetD32Async", ptr, 0, N, second)
    check(api.deallocate(ptr, second))
    cudrv.context().synchronize()
    return result.to_host().tolist()


def chain_across_streams(kernels, raw, streams):
    source, middle, total = (tensor(raw.memory(each), N, "f4") for each in (VALUES, 0 * VALUES, 0 * VALUES))
    check(launch(kernels["slow_copy"], source, middle, N, SLOW_MS, threads=N, stream=streams[0]))
    check(launch(kernels["axpy"], 2.0, middle, total, N, threads=N, stream=streams[1]))
    return cudrv.from_pointer(total.data, N, "f4").to_host().tolist()


def test_reuse_follows_the_hosts_own_work_on_the_stream_of_the_free(allocator, common, raw, streams):
    assert reuse_after_the_hosts_slow_read(common, raw, streams) == [5] * N
    allocator.trim()
    with without_waits():
        assert reuse_after_the_hosts_slow_read(common, raw, streams) != [5] * N or sim.take_reports()


def test_reuse_follows_another_threads_per_thread_stream(allocator, common):
    result, handle = cudrv.zeros(N, "f4"), cudrv.context().handle

    def use(work):
        guests.call("cuCtxSetCurrent", handle)
        work(ptr := allocate(4 * N, 2))
        check(api.deallocate(ptr, 2))
        return ptr

    def read_slowly(ptr):
        guests.call("cuMemsetD32Async", ptr, int(np.float32(5).view("u4")), N, 2)
        guests.slow_copy(common, 2, np.uint64(ptr), result, N, SLOW_MS)

    cudrv.context().synchronize()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        ptr = first.submit(use, read_slowly).result()
        assert second.submit(use, lambda ptr: guests.call("cuMemsetD32Async", ptr, 0, N, 2)).result() == ptr
        cudrv.context().synchronize()
    assert result.to_host().tolist() == [5] * N


def test_launches_on_the_hosts_memory_are_ordered_across_streams(kernels, raw, streams):
    assert chain_across_streams(kernels, raw, streams) == (2 * VALUES).tolist()
    with without_waits():
        assert chain_across_streams(kernels, raw, streams) != (2 * VALUES).tolist() or sim.take_reports()


def test_order_outlasts_the_cache_of_tensors(kernels, raw, streams):
    source, target, total = (tensor(raw.memory(each), N, "f4") for each in (VALUES, 0 * VALUES, 0 * VALUES))
    others = raw.memory(np.zeros(1500, "f4"))
    check(launch(kernels["slow_copy"], source, target, N, SLOW_MS, threads=N, stream=streams[0]))
    for index in range(0, 1500, 2):
        x, y = (tensor(others + 4 * (index + each), 1, "f4") for each in range(2))
        check(launch(kernels["axpy"], 1.0, x, y, 0, threads=0))
    check(launch(kernels["axpy"], 1.0, target, total, N, threads=N, stream=streams[1]))
    np.testing.assert_array_equal(cudrv.from_pointer(total.data, N, "f4").to_host(), VALUES)


def test_access_orders_native_work_with_pythons(common, streams):
    source, x, y = cudrv.to_device(VALUES), cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    common.kernel("slow_copy")(source, x, N, SLOW_MS, threads=N)
    check(api.begin_access(streams[0], uses([tensor_of(x)], [tensor_of(y)]), byref(access := c_uint64())))
    guests.slow_copy(common, streams[0], x, y, N, SLOW_MS)
    assert in_threads(1, lambda _: (api.release(access), b"thread that began" in api.last_error())) == [(INVALID, True)]
    check(api.release(access))
    np.testing.assert_array_equal(y.to_host(), VALUES)


@pytest.mark.simulator("it counts the driver's calls")
def test_repeated_calls_on_a_kept_stream_run_no_python_and_record_no_event(kernels, raw):
    check(api.keep_stream(stream := raw.stream()))
    x, ptr = tensor(raw.memory(VALUES), N, "f4"), c_void_p()
    y = tensor(allocate(4 * N, stream), N, "f4")
    options, arguments = Options(threads=(N,)), (Argument * 4)(*map(argument, (2.0, x, y, N)))

    def work():
        assert not api.launch(kernels["axpy"], options, arguments, 4, stream)
        assert not api.allocate(100, stream, byref(ptr)) | api.deallocate(ptr, stream)

    work()
    before = sim.calls()
    assert python_frames(work) == []
    assert {"cuEventRecord", "cuPointerGetAttributes"}.isdisjoint(sim.calls() - before)
    check(api.deallocate(y.data, stream) | api.drop_stream(stream))


def test_each_launch_is_checked_though_the_address_is_the_same(kernels):
    x, y = cudrv.zeros(2 * N, "f4"), cudrv.zeros(N, "f4")
    good, host = tensor_of(y), np.zeros(N, "f4")
    for bad, cause in [
        (tensor(y.ptr, N, "i4"), "expected a float32 array, got int32"),
        (tensor(y.ptr, N // 2, "f4", [2]), "strided"),
        (tensor(y.ptr, 1 << 40, "f4"), "not device memory"),
        (tensor(y.ptr, -1, "f4"), "negative"),
        (tensor(y.ptr, (4, 4), "f4", [2**62, 2**62]), "argument 3"),
        (tensor(y.ptr, N, "f4", device=(1, 0)), "device type 1"),
        (tensor(y.ptr, N, "f4", device=(2, 5)), "names device 5"),
        (tensor(y.ptr, 1, "f4", byte_offset=2), "multiple of 4"),
        (tensor(host.ctypes.data, N, "f4"), "not device memory"),
        (tensor(y.ptr, [1] * 33, "f4"), "0 to 32 axes"),
        (Argument(5, 0, ctypes.addressof(good)), "read-only"),
        (Argument(0, 0, 0), "no argument is of kind 0"),
        (Argument(7, 1 << 40, 8), "more than the 32764"),
        (1.5, "expected a float32 array"),
    ]:
        check(launch(kernels["axpy"], 1.0, tensor_of(x), good, N, threads=N))
        refused(launch(kernels["axpy"], 1.0, tensor_of(x), bad, N, threads=N), cause)
    refused(launch(kernels["axpy"], 1.0, good, good, 2**31, threads=N), "an integer from")
    refused(launch(kernels["axpy"], 1.0, good, good, threads=N), "expected 4 arguments")


@pytest.mark.parametrize("kind", ["pool", "arena"])
def test_freed_memory_is_refused(kind, allocator, configure, kernels):
    configure(allocator=kind, arena_bytes=MiB)
    x = tensor(allocate(4096), 1024, "i4")
    check(launch(kernels["increment"], x, threads=1) | api.deallocate(x.data, None))
    refused(launch(kernels["increment"], x, threads=1), "has been dropped")
    smaller = allocate(512)
    refused(launch(kernels["increment"], x, threads=1), "only partly" if kind == "arena" else "has been dropped")
    check(api.deallocate(smaller, None))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"threads": 100, "block": 32}, [4, 1, 1, 32, 1, 1]),
        ({"axes": 3, "grid": (2, 3, 4), "block": (5, 6, 1)}, [2, 3, 4, 5, 6, 1]),
        ({"axes": 2, "threads": (9, 9), "block": (4, 2), "shared": 64}, [3, 5, 1, 4, 2, 1]),
        ({"grid": 2, "block": 3, "cooperative": 1}, [2, 1, 1, 3, 1, 1]),
        ({"axes": 2, "threads": (9, 0)}, [0] * 6),
        ({"block": 32}, [0] * 6),
        ({"threads": (9, 9)}, "only 1 of those count"),
        ({"axes": 4, "threads": 1}, "one to three axes"),
        ({"threads": -1}, "at least 0"),
        ({"grid": 1}, "both grid= and block="),
    ],
)
def test_options(options, expected, kernels):
    out = cudrv.zeros(6, "i4")
    status = launch(kernels["geometry"], tensor_of(out), **options)
    if isinstance(expected, str):
        refused(status, expected)
    else:
        assert (status, out.to_host().tolist()) == (OK, expected)


def test_struct_with_addresses_needs_its_arrays_listed(kernels):
    source, target = cudrv.to_device(VALUES), cudrv.zeros(N, "f4")
    pair, listed = np.uint64([source.ptr, target.ptr]).tobytes(), uses([tensor_of(source)], [tensor_of(target)])
    refused(launch(kernels["slow_copy_hidden"], pair, N, SLOW_MS, threads=N), "reads=")
    stream = cudrv.Stream()
    options = {"threads": N, "uses": ctypes.pointer(listed), "stream": stream.handle}
    check(launch(kernels["slow_copy_hidden"], pair, N, SLOW_MS, **options))
    np.testing.assert_array_equal(target.to_host(), VALUES)


def test_pinned_memory_and_bare_addresses(kernels):
    pinned, counter = cudrv.pinned_empty(1, "i4"), cudrv.zeros(1, "i4")
    pinned[0] = 41
    check(launch(kernels["increment"], tensor(pinned.ctypes.data, 1, "i4", device=(3, 0)), threads=1))
    check(launch(kernels["increment"], Argument(6, 0, counter.ptr), threads=1))
    assert (pinned[0], counter.to_host()[0]) == (42, 1)


def test_compiles_loads_and_reports(tmp_path):
    source, options = (
        b"__global__ void put(long long* x, unsigned long long v) { *x = v / D; }",
        (c_char_p * 1)(b"-DD=4"),
    )
    modules, kernel = [c_uint64() for _ in range(3)], c_uint64()
    refused(api.compile(source, b"put.cu", None, 0, modules[0]), '"D" is undefined', natives.COMPILE_FAILED)
    check(api.compile(source, None, options, 1, modules[0]))
    cudrv.compile(source, defines={"D": 4}).save(path := tmp_path / "put\n.cudrv")
    check(api.load_file(bytes(path), modules[1]) | api.load(path.read_bytes(), path.stat().st_size, modules[2]))
    for module in modules:
        x = cudrv.zeros(1, "i8")
        refused(api.kernel(module, b"absent", None, kernel), "has no kernel 'absent'")
        check(api.kernel(module, b"put", None, kernel) | api.release(module))
        check(launch(kernel, tensor_of(x), Argument(2, 0, 2**64 - 1), threads=1) | api.release(kernel))
        assert x.to_host()[0] == (2**64 - 1) // 4
    refused(launch(kernel, threads=1), "has been released")
    refused(api.load_file(bytes(tmp_path / "absent"), kernel), "No such file", natives.FAILED)
    refused(api.load(b"x", 1 << 40, kernel), "passes the limit")


@pytest.mark.parametrize(
    ("number", "name", "source", "target", "axes"),
    [
        (0, "fftn", ((3, 8), "c8"), ((3, 8), "c8"), None),
        (1, "ifftn", ((6, 4), "c16"), ((6, 4), "c16"), (0, 1)),
        (2, "rfftn", ((10, 2), "f4"), ((6, 2), "c8"), (0,)),
        (3, "irfftn", ((2, 5), "c8"), ((2, 9), "f4"), None),
    ],
)
def test_transforms_are_numpys(number, name, source, target, axes):
    values, out = noise(*source), cudrv.empty(*target)
    x, listed = cudrv.to_device(values), axes and (c_int * len(axes))(*axes)
    check(api.fft(number, tensor_of(x), tensor_of(out), listed, len(axes or "1"), b"ortho", None))
    expected = getattr(np.fft, name)(values, (9,) if number == 3 else None, axes or (-1,), "ortho")
    assert relative_error(out.to_host(), expected) < 1e-5
    refused(api.fft(number, tensor_of(x), tensor_of(out[:, :1]), listed, len(axes or "1"), None, None), "shape")
    refused(api.fft(4, tensor_of(x), tensor_of(out), None, 1, None, None), "CUDRV_FFT")


def test_lease_is_returned_by_any_thread_and_selects_nothing(configure):
    configure(max_leases=1)
    check(api.lease(-1, -1, lease := Lease()))
    assert (lease.context, lease.device, cudrv.current_stream().handle) == (cudrv.context().handle, 0, 1)
    refused(api.lease(0, 0.01, Lease()), "no lease on device 0", natives.TIMED_OUT)
    assert in_threads(1, lambda _: api.release(lease.handle)) == [OK]
    refused(api.release(lease.handle), "has been released")
    with cudrv.lease(timeout=0) as held:
        assert held.stream.handle == lease.stream
    refused(api.lease(99, 0, Lease()), "no device 99")


def test_view_keeps_its_array_and_describes_it(allocator):
    array = cudrv.zeros((4, 6), "i2")[1:, ::2]
    check(api.view(id(array), view := View()))
    found, ptr = view.tensor, array.ptr
    del array
    assert (found.data, found.shape[:2], found.strides[:2], found.code, found.bits) == (ptr, [3, 3], [6, 2], 0, 16)
    assert allocator.stats().live > 0
    check(api.release(view.handle))
    assert allocator.stats().live == 0


def test_a_constant_is_not_changed_through_its_view():
    constant = cudrv.context().constant(np.arange(4, dtype="i4"))
    check(api.view(id(constant), view := View()))
    seen = cudrv.from_pointer(view.tensor.data, 4, "i4")
    assert (view.readonly, seen.to_host().tolist()) == (1, [0, 1, 2, 3])
    seen.fill(9)
    del seen
    check(api.release(view.handle))
    assert constant.to_host().tolist() == [0, 1, 2, 3]


def test_null_pointers_and_wrong_handles_give_a_status(kernels):
    draw, outcomes = random.Random(29), set()
    for name, parameters in natives._FUNCTIONS.items():
        for _ in range(0 if name == "close_context" else 5):
            numbers = {c_uint64: draw.choice([0, 2**40, 2**63]), ctypes.c_double: 0.0, c_int: draw.randrange(-3, 5)}
            outcomes.add((name, getattr(api, name)(*map(numbers.get, parameters))))
    assert {name for name, status in outcomes if status != INVALID} == {
        "deallocate",
        "keep_stream",
        "drop_stream",
        "synchronize",
    }
    refused(api.launch(kernels["spin"], None, None, 1, None), "NULL")
    refused(api.synchronize(7), "0, 1, 2 or an address")
    refused(api.kernel(kernels["spin"], b"spin", None, c_uint64()), "not the handle of a module")


@pytest.mark.parametrize("capturer", ["cudrv", "the host"])
def test_graph_keeps_what_was_allocated_and_freed_while_it_was_captured(capturer, allocator, kernels, streams):
    source, result = cudrv.to_device(VALUES), cudrv.zeros(N, "f4")
    with cudrv.capture() if capturer == "cudrv" else guests.RawGraph(streams[0]) as graph:
        stream = cudrv.current_stream().handle if capturer == "cudrv" else streams[0]
        scratch = tensor(allocate(4 * N, stream), N, "f4")
        check(launch(kernels["slow_copy"], tensor_of(source), scratch, N, 0, threads=N, stream=stream))
        check(launch(kernels["axpy"], 1.0, scratch, tensor_of(result), N, threads=N, stream=stream))
        check(api.deallocate(scratch.data, stream))
    assert cudrv.empty(N, "f4").ptr != scratch.data
    assert not result.to_host().any()
    for _ in range(2):
        graph.launch() if capturer == "cudrv" else graph.replay()
    np.testing.assert_array_equal(result.to_host(), 2 * VALUES)
    if capturer == "the host":
        guests.call("cuGraphExecDestroy", graph.executable)


def test_launch_that_would_run_past_its_allocation_is_refused(kernels):
    x, y = tensor_of(source := cudrv.full(512, 1, "f4")), tensor(allocate(1024), 128, "f4")
    check(launch(kernels["slow_copy"], x, y, 256, 0, threads=256))
    refused(launch(kernels["axpy"], 1.0, x, y, 257, threads=257), "writes element 256")
    assert cudrv.from_pointer(y.data, 256, "f4").to_host().tolist() == source[:256].to_host().tolist()
    check(api.deallocate(y.data, None))
