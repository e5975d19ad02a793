"""The host's use of a pinned array waits for the queued work on those bytes, and only those."""

import copy
import ctypes
import io
import operator
import pickle
import sys

import numpy as np
import pytest

import cudrv
from cudrv.memory._host_memory import pinned_memory_of
from support import SLOW_MS, python

N = 16
VALUES = np.arange(N, 0, -1, dtype="f4")


@pytest.fixture
def busy(common):
    """A stream that is held up."""
    stream = cudrv.Stream()
    cudrv.zeros(4, "f4")[::2].copy().to_host()
    yield lambda: common.kernel("spin")(SLOW_MS, threads=1, stream=stream) or stream
    stream.synchronize()


def pinned(values):
    array = cudrv.pinned_empty(np.shape(values), "f4")
    array[...] = values
    return array


def through_a_file(array):
    file = io.BytesIO()
    file.write(array[...])
    return file.getvalue()


def through_ctypes(array):
    other, pointer = np.empty(N, "f4"), np.ctypeslib.ndpointer("f4")
    ctypes.CFUNCTYPE(None, pointer, pointer, ctypes.c_size_t)(("memcpy", ctypes.CDLL(None)))(other, array, 4 * N)
    return other


def assigned(array):
    other = np.empty(N, "f4")
    other[:] = array
    return other


READS = [
    *("a[3]", "a[[1, 2]]", "a[a > 3]", "list(a)", "a + 1", "2 * a", "a @ a", "np.sum(a)", "a.mean()", "a.tolist()"),
    *("a.copy()", "a.astype('i4')", "a.tobytes()", "np.concatenate([a, a])", "np.sort(a)", "np.fft.rfft(a)", "repr(a)"),
    *("a.reshape(4, 4).T.ravel()", "a.reshape(4, 4).T[1, 2]", "a.view('u4')[0]", "a.flat[2]", "a.real.max()", "3 in a"),
    *("np.dot(VALUES, a)", "np.where(VALUES > 3, a, 0)", "np.split(a, 2)[1][0]", "np.linalg.norm(a)", "a.item(1)"),
    *("through_a_file(a)", "assigned(a)", "pickle.loads(pickle.dumps(a))", "copy.deepcopy(a)", "np.from_dlpack(a)"),
    *(
        "a[True]",
        "a * np.eye(N).view(np.matrix)",
        "np.array(a)",
        "np.asarray(a)",
        "np.array([a, a.T], 'f8')",
        "bytes(a)",
    ),
    *(
        "np.ascontiguousarray(a.reshape(4, 4).T)",
        "VALUES.dot(a)",
        "np.sort(VALUES).searchsorted(a)",
        "list(reversed(a))",
    ),
    *("np.array(a.view(np.recarray))", "np.ma.array(a).sum()", "np.vectorize(float)(a)", "bytes(a.data)", "a ** 2 < 9"),
    *(
        "np.array(a.view([('x', 'u1'), ('y', 'u1'), ('', 'V2')]))['y']",
        "np.arange(2**16)[a.view('u2')]",
        "divmod(7, a)",
        "through_ctypes(a)",
    ),
]


@pytest.mark.parametrize("read", READS)
def test_read_follows_a_queued_write(busy, read):
    array, device = pinned(0 * VALUES), cudrv.to_device(VALUES)
    cudrv.memcpy_async(array, device, stream=busy())
    names = {**globals(), "copy": copy, "pickle": pickle}
    found, expected = eval(read, names, {"a": array}), eval(read, names, {"a": VALUES})
    assert type(found) is type(expected)
    np.testing.assert_array_equal(found, expected)


WRITES = [
    *("a[:] = 1", "a[2] = 1", "a[[1]] = 1", "a[a > 3] = 1", "a += 1", "a.fill(1)", "a.sort()", "np.copyto(a, 1)"),
    *("np.add(VALUES, 1, out=a)", "np.add.at(a, 1, 5)", "np.cumsum(VALUES, 0, None, a)", "a.flat = 1", "a.real = 1"),
    *("a.reshape(4, 4).T[0] = 1", "np.put(a, 1, 1)", "memoryview(a[...])[0] = 1", "np.split(a, 2)[0][0] = 1"),
    *("np.random.default_rng(0).random(dtype='f4', out=a[:])", "a.view('f4,f4')[0]['f1'] = 1"),
    *(
        "np.asarray(a)[0] = 1",
        "VALUES.cumsum(out=a[:])",
        "np.random.default_rng(0).shuffle(a.reshape(4, 4))",
        "a **= 2",
    ),
]


@pytest.mark.parametrize("write", WRITES)
def test_write_follows_a_queued_read(busy, write):
    array, expected, device = pinned(VALUES), VALUES.copy(), cudrv.zeros(N, "f4")
    cudrv.memcpy_async(device, array, stream=busy())
    for target in (array, expected):
        exec(write, globals(), {"a": target})
    assert (device.to_host().tolist(), array.tolist()) == (VALUES.tolist(), expected.tolist())


def test_one_buffer_is_refilled_behind_a_slow_kernel(busy):
    array, out, stream = pinned(VALUES), cudrv.zeros((3, N), "f4"), busy()
    for index in range(3):
        array[:] = index
        cudrv.memcpy_async(out[index], array, stream=stream)
    assert out.to_host()[:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("halves", [np.s_[0, 1], [np.s_[:, :8], np.s_[:, 8:]]], ids=["rows", "columns"])
def test_double_buffering_overlaps(busy, halves):
    array = pinned([VALUES, VALUES])
    first, second = (array[half] for half in halves)
    device, stream = cudrv.full(first.shape, 5, "f4"), cudrv.Stream()
    cudrv.memcpy_async(first, device, stream=stream).synchronize()
    stream = busy()
    cudrv.memcpy_async(second, device, stream=stream)
    array[halves[0]] += 1
    assert (first.max(), np.shape(second), stream.done()) == (6, second.shape, False)
    assert second.min() == 5


@pytest.mark.parametrize("how", ["copy", "launch", "replay"])
def test_wait_does_not_cover_later_work_on_the_stream(common, busy, how):
    rows, device = pinned(np.zeros((40, N))), cudrv.to_device(VALUES)
    with cudrv.capture() as graph:
        cudrv.memcpy_async(rows[0], device)
    stream = busy()
    for index, row in enumerate(list(rows)):
        if index == 1:
            busy()
        if how == "launch":
            common.kernel("axpy")(1.0, device, row, N, threads=N, stream=stream)
        elif how == "replay" and not index:
            graph.launch(stream)
        else:
            cudrv.memcpy_async(row, device, stream=stream)
    assert (rows[0].tolist(), stream.done()) == (VALUES.tolist(), False)
    assert (rows == VALUES).all()


def test_reads_and_plain_views_do_not_wait(busy):
    array, device = pinned(VALUES), cudrv.zeros(N, "f4")
    stream = busy()
    cudrv.memcpy_async(device, array, stream=stream)
    array.view(np.ndarray)[0] = VALUES[0]
    assert (array[0], array.sum(), np.max(array), stream.done()) == (N, VALUES.sum(), N, False)


def test_cudrvs_own_calls_wait_also_for_a_plain_view(busy):
    for use in (cudrv.to_device, cudrv.context().constant, lambda plain: cudrv.Mirrored(plain).device()):
        array, device = pinned(0 * VALUES), cudrv.to_device(VALUES)
        cudrv.memcpy_async(array, device, stream=busy())
        by_address = np.frombuffer((ctypes.c_float * N).from_address(array.view(np.ndarray).ctypes.data), "f4")
        assert use(by_address).to_host()[0] == N


def test_results_are_plain_and_out_is_returned():
    array = pinned(VALUES)
    assert isinstance(array, np.ndarray)
    assert operator.iadd(array, 1) is np.negative(array, out=array) is array
    assert {type(result) for result in (array + 1, np.zeros_like(array), array.copy(), array[[0]])} == {np.ndarray}


def test_forked_child_has_its_own_copy():
    script = """
import os, time, cudrv
pinned, mirror = cudrv.pinned_empty(5000, "u1"), cudrv.pinned_empty(3, "u1")
pinned[:], mirror[:] = 1, 1
if not (child := os.fork()):
    time.sleep(0.1)
    seen = mirror[0]
    pinned[:] = 2
    os._exit(int(seen + pinned[-1]))
mirror[:] = 7
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), pinned.max(), cudrv.to_device(mirror).to_host()[0])
"""
    assert python("-c", script).stdout.split() == ["3", "1", "7"]


def test_reset_of_the_context_makes_pinned_arrays_and_mirrors_raise():
    script = """
import cudrv, numpy as np
from cuda.bindings import driver
pinned, mirror = cudrv.pinned_empty(4, "u1"), cudrv.Mirrored(np.ones(4))
driver.cuDevicePrimaryCtxReset(0)
for use in (pinned.sum, lambda: pinned.fill(1), mirror.host):
    try:
        print(use())
    except cudrv.DriverError as error:
        print("reset" in str(error))
"""
    assert python("-c", script).stdout.split() == ["True"] * 3


def test_records_of_finished_work_do_not_pile_up():
    array, device = cudrv.pinned_empty(600, "f4"), cudrv.zeros(1, "f4")
    before = sys.getrefcount(pinned_memory_of(array).accesses)
    for index in range(600):
        cudrv.memcpy(device, array[index : index + 1])
    assert sys.getrefcount(pinned_memory_of(array).accesses) - before < 40
