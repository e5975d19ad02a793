"""C code cannot use a pinned array that the GPU is using without a wait, and takes it again once that work is done."""

import asyncio
import io
import sys
import threading
import weakref

import numpy as np
import pytest

import cudrv
from support import SLOW_MS, python

N = 16
VALUES = np.arange(N, 0, -1, dtype="f4")


@pytest.fixture
def stream(common):
    """A stream that is held up."""
    # Loading a kernel would wait for the stream.
    cudrv.zeros(4, "f4")[::2].copy().to_host()
    cudrv.zeros((4, 4), "f4").T.copy().to_host()
    assert common.kernel("axpy").handle
    common.kernel("spin")(SLOW_MS, threads=1, stream=(stream := cudrv.Stream()))
    yield stream
    stream.synchronize()


@pytest.fixture
def pair(common):
    """A pinned array of zeros, and a device array of `VALUES`."""
    array = cudrv.pinned_empty(N, "f4")
    array[:] = 0
    return array, cudrv.to_device(VALUES)


def is_taken(array):
    """Return whether code that takes only a buffer takes the array."""
    try:
        memoryview(array)
    except TypeError:
        return False
    return True


@pytest.mark.parametrize(
    "use",
    [
        "io.BytesIO().write(a)",
        "io.BytesIO(VALUES).readinto(a)",
        "np.frombuffer(a)",
        "np.ndarray.sum(a)",
        "bytearray().extend(a)",
        "bytearray(a)",
    ],
)
def test_code_that_cannot_wait_refuses_and_says_what_it_takes(pair, stream, use):
    array, device = pair
    cudrv.memcpy_async(array, device, stream=stream)
    with pytest.raises(TypeError, match=r"in use by the GPU; pass array\[\.\.\.\]"):
        eval(use, {"io": io, "np": np, "VALUES": VALUES, "a": array})
    assert bytes(memoryview(array[...])) == VALUES.tobytes()


def test_a_generator_does_not_fill_an_array_that_is_being_uploaded(pair, stream):
    array, device = pair
    done = cudrv.memcpy_async(device, array, stream=stream)
    with pytest.raises(ValueError, match="writable"):
        np.random.default_rng(0).random(dtype="f4", out=array)
    done.synchronize()
    np.random.default_rng(0).random(dtype="f4", out=array)
    assert (device.to_host().any(), array.all()) == (False, True)


def test_results_are_gathered_from_one_buffer(common, pair):
    (array, device), results, copies = pair, np.zeros((3, N), "f4"), []
    for step in range(3):
        for keep in (lambda: results.__setitem__(step, array), lambda: copies.append(np.array(array))):  # noqa: B023
            common.kernel("spin")(SLOW_MS // 4, threads=1)
            device.fill(len(copies) + 10 * results.any(1).sum() + 1)
            cudrv.memcpy_async(array, device)
            keep()
    assert (results[:, 0].tolist(), [each[0] for each in copies]) == ([1, 12, 23], [11, 22, 33])


def test_views_from_before_and_after_the_call_wait(pair, stream):
    array, device = pair
    earlier, other_half = array[4:12].reshape(2, 4).T, array[8:]
    cudrv.memcpy_async(array[:8], device[:8], stream=stream)
    later = array.reshape(4, 4).T
    assert [is_taken(each) for each in (array, earlier, later, other_half)] == [False, False, False, True]
    assert np.array(earlier)[:, 0].tolist() == VALUES[4:8].tolist()
    assert all(map(is_taken, (array, earlier, later)))


def test_a_slice_that_c_code_has_made_waits_for_all_that_it_was_cut_from(pair, stream):
    array, device = pair
    half = np.ndarray.__getitem__(array, slice(8, None))
    cudrv.memcpy_async(array[:8], device[:8], stream=stream)
    assert half.ctypes.data == array.ctypes.data + 32


def test_columns_that_the_gpu_does_not_use_stay_free(pair, stream):
    array, device = pair
    even, odd = array[::2], array[1::2]
    cudrv.memcpy_async(even, device[:8], stream=stream)
    assert (is_taken(even), is_taken(odd), np.array(odd).any(), stream.done()) == (False, True, False, False)


def after(event):
    """Return a stream that follows an event through another, so that cudrv has no record of the link."""
    between, last = cudrv.Stream(), cudrv.Stream()
    between.wait(event)
    last.wait(between.record())
    return last


def spin_until(is_done):
    while not is_done():
        pass


async def awaited(event):
    await event


@pytest.mark.parametrize(
    "wait",
    [
        lambda event: event.synchronize(),
        lambda event: cudrv.context().synchronize(),
        lambda event: asyncio.run(awaited(event)),
        lambda event: after(event).synchronize(),
        lambda event: after(event).record().synchronize(),
        lambda event: spin_until(after(event).done),
        lambda event: spin_until(after(event).record().done),
        lambda event: cudrv.zeros(1, "f4").to_host(stream=after(event)),
        lambda event: cudrv.Event.from_handle(event.handle).synchronize(),
    ],
)
def test_array_is_taken_again_after_any_wait_that_covers_its_work(pair, stream, wait):
    array, device = pair
    wait(cudrv.memcpy_async(array, device, stream=stream))
    assert (bytes(memoryview(array)), array.flags.writeable) == (VALUES.tobytes(), True)


def test_array_stays_busy_until_the_work_of_every_stream_is_done(pair, stream):
    (array, device), other = pair, cudrv.zeros(N, "f4")
    quick = cudrv.Stream()
    cudrv.memcpy_async(other, array, stream=stream)
    cudrv.memcpy_async(device, array, stream=quick).synchronize()
    assert not is_taken(array)


def test_describing_the_array_and_giving_it_to_cudrv_do_not_wait(common, pair, stream):
    array, device = pair
    cudrv.memcpy_async(array, device, stream=stream)
    described = array.shape, array.dtype, len(array), array.nbytes, array.flags.writeable, isinstance(array, np.ndarray)
    assert described == ((N,), "f4", N, 4 * N, True, True)
    assert array.view(np.ndarray).ctypes.data == array.reshape(4, 4).T.view(np.ndarray).ctypes.data
    common.kernel("axpy")(1.0, device, array, N, threads=N, stream=stream)
    cudrv.memcpy_async(device, array, stream=stream)
    cudrv.memcpy_async(device.reshape(4, 4), array.reshape(4, 4).T, stream=stream)
    with stream.access(reads=array, writes=[array]):
        pass
    assert not stream.done()
    assert device.to_host().tolist() == (2 * VALUES).reshape(4, 4).T.ravel().tolist()


def test_an_idle_array_is_taken_inside_an_access_block(pair):
    array, _ = pair
    with cudrv.Stream().access(writes=array):
        assert is_taken(array)
    assert not is_taken(array)


def test_changes_to_a_busy_array_itself_last(pair, stream):
    array, device = pair
    cudrv.memcpy_async(device, array, stream=stream)
    array.flags.writeable = False
    cudrv.memcpy_async(device, array, stream=stream)
    with pytest.raises(ValueError, match="read-only"):
        cudrv.memcpy_async(array, device, stream=stream)
    stream.synchronize()
    assert not array.flags.writeable


@pytest.mark.parametrize(
    ("take", "read"),
    [
        (lambda array: array.view("f4,f4")[0], lambda record: record["f0"]),
        (lambda array: array.view("f4,f4").view(np.recarray), lambda records: records.f0[0]),
        (lambda array: array.flat, next),
    ],
)
def test_a_call_waits_while_a_view_that_cannot_is_held(common, pair, stream, take, read):
    array, device = pair
    held = take(array)
    cudrv.memcpy_async(array, device, stream=stream)
    assert read(held) == VALUES[0]
    del held
    common.kernel("spin")(SLOW_MS, threads=1, stream=stream)
    assert not cudrv.memcpy_async(array, device, stream=stream).done()


def test_an_index_array_waits_only_for_the_row_that_it_is_in(pair, stream):
    rows = pair[0].reshape(2, 8)
    cudrv.memcpy_async(rows[0], pair[1][:8], stream=stream)
    rows[1, [0, 3]] = 1
    assert (rows[1].sum(), stream.done()) == (2, False)


def test_work_through_an_untracked_alias_is_waited_for(pair, stream):
    array, device = pair
    cudrv.memcpy_async(cudrv.from_pointer(array.ctypes.data, N, "f4", owner=array).untracked(), device, stream=stream)
    assert np.array(array).tolist() == VALUES.tolist()


def test_a_busy_array_with_no_axes_indexes_as_an_array():
    index, table = cudrv.pinned_empty((), "i8"), np.arange(4).reshape(2, 2)
    cudrv.memcpy_async(index, cudrv.full((), 1, "i8"))
    row = table[index]
    assert (row.tolist(), np.shares_memory(row, table)) == ([2, 3], False)


def test_a_slice_is_taken_though_its_work_was_known_done_only_through_other_work(pair):
    (array, device), streams = pair, [cudrv.Stream() for _ in range(2)]
    first, second = array[:8], array[8:]
    cudrv.memcpy_async(first, device[:8], stream=streams[0])
    done = cudrv.memcpy_async(second, device[8:], stream=streams[1])
    # This is how the allocator polls, which asks about no other stream.
    spin_until(lambda: done._sync_or_query(False))
    assert is_taken(array[:8])


def test_conversion_keeps_every_dtype():
    padded = np.dtype({"names": ["x", "y"], "formats": ["u1", "f8"], "offsets": [0, 8], "itemsize": 24})
    for dtype in (padded, np.dtype("V3"), np.dtype("f2"), np.dtype("?")):
        array = cudrv.pinned_empty(2, dtype)
        cudrv.memcpy_async(array, cudrv.zeros(2, dtype))
        assert np.asarray(array).dtype == dtype


def test_a_busy_array_is_freed_when_it_is_dropped(pair, stream):
    array, device = cudrv.pinned_empty(N, "f4"), pair[1]
    cudrv.memcpy_async(array, device, stream=stream)
    reference = weakref.ref(array)
    del array
    assert reference() is None


def test_records_of_dropped_views_do_not_pile_up(pair, stream):
    array, device = pair
    cudrv.memcpy_async(device, array, stream=stream)
    before = sys.getallocatedblocks()
    for _ in range(5000):
        array.reshape(4, 4)
    assert sys.getallocatedblocks() - before < 500


def test_threads_read_an_array_while_others_upload_it(pair):
    (array, _), results = pair, []
    array[:] = VALUES

    def upload():
        device, stream = cudrv.empty(N, "f4"), cudrv.Stream()
        for _ in range(300):
            cudrv.memcpy_async(device, array, stream=stream)
            stream.synchronize()

    threads, interval = [threading.Thread(target=upload) for _ in range(2)], sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            results += np.array(array).sum(), (array.reshape(4, 4).T + 0).sum(), array.view("f4").sum()
    finally:
        sys.setswitchinterval(interval)
    assert (set(results), is_taken(array), array.flags.writeable) == ({VALUES.sum()}, True, True)


def test_forked_child_takes_an_array_that_was_being_read_and_refuses_one_being_written():
    script = """
import os, cudrv, numpy as np
read, written, device = cudrv.pinned_empty(3, "u1"), cudrv.pinned_empty(3, "u1"), cudrv.zeros(3, "u1")
read[:] = 1
cudrv.memcpy_async(device, read)
cudrv.memcpy_async(written, device)
if not (child := os.fork()):
    try:
        print(memoryview(read)[0], memoryview(read[1:])[0], flush=True)
        np.array(written)
    except cudrv.UnavailableError:
        print("refused", flush=True)
    os._exit(0)
os.waitpid(child, 0)
"""
    assert python("-c", script).stdout.split() == ["1", "1", "refused"]
