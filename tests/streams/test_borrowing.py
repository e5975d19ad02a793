"""Raw handles both ways, and the thread's own CUDA context."""

import contextlib
import gc
import pickle
import sys
import types

import numpy as np
import pytest
from cuda.bindings import driver

import cudrv
import guests
from cudrv import sim
from guests import own_context
from support import SLOW_MS, MiB, device_bytes, in_threads, noise, without_waits

N = 16
VALUES = noise(N, "f4")


def current_context():
    return int(driver.cuCtxGetCurrent()[1])


def offering(handle):
    return types.SimpleNamespace(__cuda_stream__=lambda: (0, handle))


def as_in_old_pytorch(handle):
    return types.SimpleNamespace(cuda_stream=handle)


@pytest.mark.parametrize("wrap", [int, driver.CUstream, offering, as_in_old_pytorch])
def test_borrowed_stream_runs_the_work_and_is_never_destroyed(common, raw, wrap):
    handle, x, y = raw.stream(), cudrv.to_device(VALUES), cudrv.zeros(N, "f4")
    stream = cudrv.Stream.from_handle(wrap(handle))
    assert (stream.handle, stream.__cuda_stream__(), stream.context) == (handle, (0, handle), cudrv.context())
    common.kernel("slow_copy")(x, y, N, SLOW_MS, threads=N, stream=stream)
    assert driver.cuStreamQuery(handle)[0] == driver.CUresult.CUDA_ERROR_NOT_READY
    del stream
    np.testing.assert_array_equal(y.to_host(), VALUES)
    cudrv.context().allocator.trim()
    guests.call("cuStreamSynchronize", handle)


@pytest.mark.parametrize("wrap", [offering, as_in_old_pytorch])
def test_every_call_takes_an_object_with_the_stream_protocol(common, raw, wrap):
    stream = wrap(raw.stream())
    x = cudrv.to_device(VALUES, stream=stream)
    y, back = cudrv.zeros(N, "f4", stream=stream), cudrv.Mirrored(np.zeros(N, "f4"))
    common.kernel("axpy")(1.0, x.copy(stream=stream), y, N, threads=N, stream=stream)
    cudrv.memcpy_async(back, cudrv.fft.irfft(cudrv.fft.rfft(y, stream=stream), stream=stream), stream=stream)
    np.testing.assert_allclose(back.host(), VALUES, atol=1e-5)


def test_default_and_own_streams_are_known_by_their_handles(common):
    default, own = cudrv.current_stream(), cudrv.Stream()
    assert cudrv.Stream.from_handle(0) is cudrv.Stream.from_handle(offering(1)) is default
    again, x, y = cudrv.Stream.from_handle(own.handle), cudrv.to_device(VALUES), cudrv.zeros(N, "f4")
    common.kernel("slow_copy")(x, y, N, SLOW_MS, threads=N, stream=own)
    del own
    cudrv.context().allocator.trim()
    np.testing.assert_array_equal(y.to_host(stream=again), VALUES)


def test_per_thread_stream_orders_the_work_of_all_threads(common):
    stream, counter = cudrv.Stream.from_handle(2), cudrv.zeros(1, "i4", stream=cudrv.Stream())
    in_threads(4, lambda _: [common.kernel("slow_increment")(counter, threads=1, stream=stream) for _ in range(10)])
    assert counter.to_host()[0] == 40


def test_thread_ends_only_once_its_own_default_stream_is_idle(common):
    stream, x, y = cudrv.Stream.from_handle(2), cudrv.to_device(VALUES), cudrv.zeros(N, "f4")

    def work(_):
        common.kernel("slow_copy")(x, y, N, SLOW_MS, threads=N, stream=stream)
        return stream.record()

    (event,) = in_threads(1, work)
    assert event.done()


def test_stream_may_be_destroyed_as_soon_as_a_call_returns(common):
    x, results = cudrv.to_device(VALUES), []
    for _ in range(4):
        # The driver gives the same handle out again.
        handle, y = guests.call("cuStreamCreate", 1), cudrv.zeros(N, "f4")
        common.kernel("slow_copy")(
            results[-1] if results else x, y, N, SLOW_MS // 4, threads=N, stream=offering(handle)
        )
        guests.call("cuStreamDestroy", handle)
        results.append(y)
    np.testing.assert_array_equal(results[-1].to_host(), VALUES)


@pytest.mark.parametrize(
    ("given", "error", "cause"),
    [
        ("1", TypeError, "got str"),
        (True, TypeError, "got bool"),
        (-1, ValueError, "cannot be -1"),
        (7, ValueError, "0, 1, 2 or an address"),
        (types.SimpleNamespace(__cuda_stream__=lambda: (1, 0)), ValueError, "version 0"),
    ],
)
def test_what_is_no_stream_is_refused(given, error, cause):
    with pytest.raises(error, match=cause):
        cudrv.Stream.from_handle(given)


def native_copy(common, fail):
    stream, source, x, y = cudrv.Stream(), cudrv.to_device(VALUES), cudrv.zeros(N, "f4"), cudrv.zeros(N, "f4")
    cudrv.context().synchronize()
    common.kernel("slow_copy")(source, x, N, SLOW_MS, threads=N)
    with contextlib.suppress(KeyError), stream.access(reads=[x], writes=y):
        assert current_context() == stream.context.handle
        guests.slow_copy(common, stream.handle, x, y, N, SLOW_MS // 4)
        if fail:
            raise KeyError
    return y.to_host(stream=cudrv.Stream())


@pytest.mark.parametrize("fail", [False, True])
def test_access_orders_native_work_even_after_an_error(common, fail):
    before = current_context()
    np.testing.assert_array_equal(native_copy(common, fail), VALUES)
    assert current_context() == before
    with without_waits():
        values = native_copy(common, fail)
    assert sim.take_reports() if sim.installed() else not np.array_equal(values, VALUES)


def test_access_holds_no_lock_and_takes_every_kind_of_array(common, raw):
    stream, mirror, pinned = cudrv.Stream(), cudrv.Mirrored(VALUES), cudrv.pinned_empty(N, "f4")
    tensor = raw.array(guests.Tensor, np.zeros(N, "f4"))
    source = mirror.device()
    with stream.access(reads=[mirror, pinned], writes=[tensor]):
        in_threads(1, lambda _: common.kernel("axpy")(1.0, mirror, cudrv.zeros(N, "f4"), N, threads=N, stream=stream))
        guests.slow_copy(common, stream.handle, source, tensor, N, SLOW_MS)
    np.testing.assert_array_equal(tensor.values(), VALUES)
    with stream.access(writes=[mirror]):
        assert mirror.location == "device"


def test_access_refuses_what_it_cannot_order():
    stream = cudrv.Stream()
    with pytest.raises(TypeError, match="reads takes device"), stream.access(reads=[VALUES]):
        pass
    with pytest.raises(ValueError, match="read-only"), stream.access(writes=[cudrv.context().constant(VALUES)]):
        pass


def test_primary_context_is_known_by_its_handle():
    assert cudrv.Context.from_handle(cudrv.context().handle) is cudrv.context()
    for index in (0, 1):
        with pytest.raises(ValueError, match=f"cannot be {index}"):
            cudrv.Context.from_handle(index)


def test_borrowed_context_runs_everything_and_may_then_be_destroyed(common, configure):
    primary, outsider = cudrv.context(), cudrv.zeros(N, "f4")
    for _ in range(2):
        with own_context() as handle:
            assert cudrv.context(0) is primary
            borrowed = cudrv.Context.from_handle(handle)
            assert (borrowed.handle, borrowed.device.index) == (handle, 0)
            assert cudrv.context() is borrowed is cudrv.Context.from_handle(driver.CUcontext(handle))
            with cudrv.lease() as held:
                x, y = cudrv.to_device(VALUES), cudrv.zeros(N, "f4")
                common.kernel("axpy")(2.0, x, y, N, threads=N)
                spectrum = cudrv.fft.rfft(y).to_host()
                with pytest.raises(cudrv.ArgumentError, match=f"context {handle:#x}"):
                    common.kernel("axpy")(2.0, outsider, y, N, threads=N)
            np.testing.assert_allclose(spectrum, np.fft.rfft(2 * VALUES), atol=1e-4)
            assert held.context is cudrv.from_pointer(x.ptr, N, "f4").context is borrowed
            assert cudrv.Stream.from_handle(held.stream.handle).context is borrowed
            cudrv.fft.clear_cache()
            del x, y
            borrowed.allocator.trim()
            borrowed.synchronize()
        del borrowed, held
        gc.collect()
        configure(memory_limit="1GiB", pinned_limit=0)
        configure(memory_limit=None, pinned_limit=None)
        primary.synchronize()


def first_acts(common, raw):
    """Each public call, on objects that exist already."""
    x, stream, plan = cudrv.to_device(VALUES), cudrv.Stream(), cudrv.fft.plan(N, "f4", kind="r2c")
    event, mirror, handle = stream.record(timing=True), cudrv.Mirrored(VALUES), raw.stream()
    tensor, interfaced = raw.array(guests.Tensor, VALUES), raw.array(guests.Interfaced, VALUES, stream=handle)
    with cudrv.capture() as graph:
        x.fill(1)

    def capture():
        with cudrv.capture(0):
            x.copy()

    def access():
        with stream.access(writes=[x]):
            pass

    def on_their_stream():
        with guests.current(handle):
            common.kernel("axpy")(1.0, tensor, x, N, threads=N)

    def refused(call):
        def act():
            with pytest.raises((ValueError, cudrv.Error)):
                call()

        return act

    return [
        *(cudrv.device_count, cudrv.context, cudrv.current_stream, cudrv.Stream, cudrv.fft.cache_stats),
        *(x.to_host, x.T.copy, x.__dlpack__, stream.record, stream.synchronize, stream.done, event.synchronize),
        *(event.done, mirror.device, mirror.host, graph.launch, capture, access, on_their_stream),
        *(x.context.synchronize, x.context.allocator.trim, cudrv.fft.clear_cache),
        lambda: cudrv.zeros(1 << 20, "f4"),
        lambda: cudrv.to_device(np.ones(1 << 18)),
        lambda: cudrv.pinned_empty(N, "f4"),
        lambda: cudrv.memcpy_async(x, VALUES),
        lambda: cudrv.run(lambda held: None),
        lambda: list(cudrv.chunks(VALUES, 8)),
        lambda: cudrv.compile("__device__ int v; __global__ void k() { v = 1; }").variable("v", "i4"),
        lambda: common.kernel("axpy")(1.0, x, x, N, threads=N),
        lambda: common.kernel("axpy").handle,
        lambda: cudrv.fft.fft(x, 24),
        lambda: plan.execute(x),
        lambda: x.context.constant(VALUES[:5]),
        lambda: stream.wait(event),
        lambda: event.elapsed_ms(event),
        lambda: cudrv.asarray(interfaced).to_host(),
        lambda: cudrv.from_pointer(tensor.ptr, N, "f4"),
        lambda: cudrv.Stream.from_handle(handle).synchronize(),
        lambda: cudrv.Context.from_handle(x.context.handle),
        lambda: x.__cuda_array_interface__,
        lambda: x.__dlpack__(stream=handle),
        lambda: pickle.loads(pickle.dumps(x)),
        refused(lambda: cudrv.empty(1 << 50, "u1")),
        refused(lambda: common.kernel("axpy")(1.0, x, x, N, threads=N, shared=1 << 30)),
        refused(lambda: cudrv.compile("nonsense")),
        refused(lambda: cudrv.from_pointer(8, N, "f4")),
    ]


@pytest.mark.parametrize("kind", ["none", "primary", "foreign"])
def test_each_call_as_a_threads_first_act_leaves_its_context_as_it_was(common, raw, kind):
    acts = first_acts(common, raw)

    def first_act(act, handle):
        driver.cuCtxSetCurrent(handle)
        act()
        found = current_context()
        # What lies under it shows a push that was never popped.
        driver.cuCtxPopCurrent()
        return found, current_context()

    with own_context() as foreign:
        handle = {"none": 0, "primary": cudrv.context(0).handle, "foreign": foreign}[kind]
        for act in acts:
            assert in_threads(1, lambda _, act=act: first_act(act, handle)) == [(handle, 0)], act


@pytest.mark.simulator("it fills the device")
def test_library_that_empties_its_cache_leaves_the_threads_context_alone(monkeypatch):
    primary = cudrv.context()
    with own_context() as handle:
        borrowed = cudrv.Context.from_handle(handle)
        hoard = guests.call("cuMemAlloc", borrowed.device.total_memory - device_bytes() - 8 * MiB)

        def empty_cache():
            guests.call("cuMemFree", hoard)
            # As cudaSetDevice does.
            driver.cuCtxSetCurrent(primary.handle)

        monkeypatch.setitem(
            sys.modules, "torch", types.SimpleNamespace(cuda=types.SimpleNamespace(empty_cache=empty_cache))
        )
        assert cudrv.empty(64 * MiB, "u1").context is borrowed
        assert current_context() == handle
        borrowed.allocator.trim()
        borrowed.synchronize()


def test_borrowed_stream_follows_any_number_of_readers(common, raw):
    x, streams = cudrv.to_device(VALUES), [cudrv.Stream() for _ in range(150)]
    seen = [cudrv.zeros(N, "f4") for _ in streams]
    for stream, target in zip(streams, seen, strict=True):
        common.kernel("axpy")(1.0, x, target, N, threads=N, stream=stream)
    x.fill(7, stream=offering(raw.stream()))
    np.testing.assert_array_equal([target.to_host() for target in seen], [VALUES] * len(seen))


@pytest.mark.parametrize("waiter", ["stream", "host"])
def test_borrowed_event_stands_for_its_latest_record_and_is_never_destroyed(waiter, common, raw):
    theirs, ours, handle = raw.stream(), cudrv.Stream(), guests.call("cuEventCreate", 0)
    event, x = cudrv.Event.from_handle(handle), cudrv.zeros(N, "f4")
    assert (event.handle, event.done()) == (int(handle), True)
    for turn in (1, 2):
        source = cudrv.full(N, turn, "f4")
        cudrv.context().synchronize()
        guests.slow_copy(common, theirs, source, x, N, SLOW_MS)
        guests.call("cuEventRecord", handle, theirs)
        assert not event.done()
        ours.wait(event) if waiter == "stream" else event.synchronize()
        assert x.to_host(stream=ours).tolist() == [turn] * N
    assert ours.record(timing=True).elapsed_ms(event) >= 0
    del event
    cudrv.context().synchronize()
    guests.call("cuEventDestroy", handle)


@pytest.mark.parametrize(("handle", "kind"), [(0, ValueError), (7, ValueError), (-1, ValueError), ("1", TypeError)])
def test_bad_event_handle_is_refused(handle, kind):
    with pytest.raises(kind, match="an event's handle"):
        cudrv.Event.from_handle(handle)


@pytest.mark.parametrize("key", [np.s_[::2, 1:], np.s_[::-1, ::-2], np.s_[2:2]])
@pytest.mark.parametrize("place", ["memory", "pinned"])
def test_borrowed_memory_has_numpys_strides(key, place, raw):
    values = VALUES.reshape(4, 4)
    base = raw.memory(values) if place == "memory" else raw.pinned(VALUES).ctypes.data
    view = values[key].T
    array = cudrv.from_pointer(base + view.ctypes.data - values.ctypes.data, view.shape, "f4", strides=view.strides)
    np.testing.assert_array_equal(array.to_host(), view)


def test_borrowed_memory_can_be_read_only(common, raw):
    x, y = cudrv.from_pointer(raw.memory(VALUES), N, "f4", readonly=True), cudrv.zeros(N, "f4")
    common.kernel("axpy")(1.0, x, y, N, threads=N)
    with pytest.raises(cudrv.ArgumentError, match="read-only"):
        common.kernel("axpy")(1.0, y, x[:], N, threads=N)
    np.testing.assert_array_equal(y.to_host(), VALUES)


@pytest.mark.parametrize(
    ("strides", "kind", "cause"),
    [
        ((4,), ValueError, "needs 2 strides"),
        (4, TypeError, "sequence of integers"),
        ((4.0, 4), TypeError, "sequence of integers"),
        ((1 << 40, 4), ValueError, "not device memory"),
        ((-(1 << 40), 4), ValueError, "not device memory"),
        ((-(1 << 60), 4), ValueError, "not device memory"),
        ((1 << 62, 1 << 62), ValueError, "too large"),
        ((1 << 70, 4), ValueError, "cannot fit"),
    ],
)
def test_strides_that_leave_the_memory_are_refused(strides, kind, cause, raw):
    with pytest.raises(kind, match=cause):
        cudrv.from_pointer(raw.memory(VALUES), (4, 4), "f4", strides=strides)


def test_pointers_and_streams_wrapped_anew_for_each_launch_stay_in_order(common, raw):
    counter, streams = raw.memory(np.zeros(1, "i4")), [raw.stream(), raw.stream()]

    def count():
        for turn in range(20):
            stream = cudrv.Stream.from_handle(streams[turn % 2])
            common.kernel("slow_increment")(cudrv.from_pointer(counter, 1, "i4"), grid=1, block=1, stream=stream)
        cudrv.context().synchronize()
        return cudrv.from_pointer(counter, 1, "i4").to_host()[0]

    assert count() == 20
    with without_waits():
        assert count() != 40 or sim.take_reports()
