"""`shared_empty`, and arrays that `multiprocessing` passes."""

import copy
import os
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import cudrv
from cudrv import sim
from support import KERNELS, SLOW_MS, MiB, noise, python

N = 64
VALUES = noise(N, "f4")

PROGRAM = f"""
import multiprocessing, numpy as np, cudrv

def worker(given, pipe, queue):
    common = cudrv.compile_file({str(KERNELS / "common.cu")!r})
    # A view that came as an argument, written in place.
    given.fill(7)
    given.context.synchronize()
    pipe.send(given.shape)

    # This process makes one, and sends it while a kernel is still to write it.
    made = cudrv.shared_empty(4, "f4")
    values = cudrv.to_device(np.float32([1, 2, 3, 4]))
    common.kernel("slow_copy")(values, made, 4, 200, threads=4, stream=cudrv.Stream())
    queue.put({{"made": made, "plain": cudrv.full(2, 5, "i4")}})
    del made
    pipe.recv()
    pipe.send(cudrv.shared_empty(1, "f4"))

if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    (ours, theirs), queue, matrix = spawn.Pipe(), spawn.Queue(), cudrv.shared_empty((2, 4), "i4")
    matrix.fill(0)
    process = spawn.Process(target=worker, args=(matrix[1:, ::2], theirs, queue))
    process.start()
    theirs.close()
    print(ours.recv(), matrix.to_host().tolist())
    received = queue.get(timeout=100)
    print(received["made"].to_host().tolist(), received["plain"].to_host().tolist())
    ours.send(None)
    process.join()
    received["made"][:2].fill(9)
    print(process.exitcode, received["made"].to_host().tolist())
    try:
        ours.recv()
    except cudrv.UnavailableError as error:
        print("sender has exited" in str(error))
"""


def test_processes_share_memory_that_outlives_its_maker(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    assert python(tmp_path / "program.py").stdout.splitlines() == [
        "(1, 2) [[0, 0, 0, 0], [7, 0, 7, 0]]",
        "[1.0, 2.0, 3.0, 4.0] [5, 5]",
        "0 [9.0, 9.0, 3.0, 4.0]",
        "True",
    ]


def sent(array):
    return pickle.loads(ForkingPickler.dumps(array))


def test_sending_waits_for_queued_work_and_the_maker_gets_its_own_array_back(common):
    shared, stream = cudrv.shared_empty(N, "f4"), cudrv.Stream()
    common.kernel("slow_copy")(cudrv.to_device(VALUES), shared, N, SLOW_MS, threads=N, stream=stream)
    assert not stream.done()
    back = sent(shared[::-2]._read_only())
    assert stream.done()
    assert (back.ptr, back.strides, back.readonly) == (shared.ptr + 4 * (N - 1), (-8,), True)
    np.testing.assert_array_equal(back.to_host(), VALUES[::-2])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda array: pickle.loads(pickle.dumps(array))])
def test_any_other_pickle_is_a_copy(duplicate):
    shared = cudrv.shared_empty(N, "f4")
    cudrv.memcpy(shared, VALUES)
    other = duplicate(shared)
    shared.fill(0)
    np.testing.assert_array_equal(other.to_host(), VALUES)


def test_memory_counts_under_the_limit_and_comes_back_after_the_sender_drops_it(allocator, configure):
    sent(cudrv.shared_empty(1, "u1"))
    allocator.trim()
    configure(memory_limit=5 * MiB)
    descriptors, shared = len(os.listdir("/proc/self/fd")), cudrv.shared_empty(3 * MiB, "u1")
    assert allocator.stats().live == 4 * MiB
    with pytest.raises(cudrv.OutOfMemoryError, match="5 MiB limit"):
        cudrv.shared_empty(1, "u1")
    shared.fill(3)
    in_transit = ForkingPickler.dumps(shared[-2:])
    del shared
    allocator.trim()
    assert allocator.stats().reserved == 0
    received = pickle.loads(in_transit)
    assert (received.to_host().tolist(), allocator.stats().live) == ([3, 3], 4 * MiB)
    del received
    for _ in range(5):
        cudrv.shared_empty(3 * MiB, "u1")
    allocator.trim()
    assert allocator.stats().reserved == 0
    # The driver may keep a few of its own.
    assert len(os.listdir("/proc/self/fd")) < descriptors + 5


def test_empty_and_impossible_arrays(allocator, configure):
    assert sent(cudrv.shared_empty((0, 3), "f4")).shape == (0, 3)
    with pytest.raises(ValueError, match="too large"):
        cudrv.shared_empty((2**40, 2**40), "f4")
    with pytest.raises(cudrv.OutOfMemoryError):
        cudrv.shared_empty(2**50, "u1")
    configure(allocator="arena", arena_bytes=MiB)
    with pytest.raises(ValueError, match="a shared array cannot be part of an arena"):
        cudrv.shared_empty(1, "f4")


@pytest.mark.simulator("it makes the driver fail")
@pytest.mark.parametrize("call", ["cuMemExportToShareableHandle", "cuMemAddressReserve", "cuMemMap", "cuMemSetAccess"])
def test_failure_halfway_leaks_nothing(call, allocator):
    def held():
        machine = sim.loader.current().machine
        return machine.devices[0].used, machine.memory.reserved.copy(), sorted(os.listdir("/proc/self/fd"))

    before = held()
    with sim.fail_call(name=call), pytest.raises(cudrv.DriverError, match=call):
        cudrv.shared_empty(1, "f4")
    assert (held(), allocator.stats().reserved) == (before, 0)


def test_launch_that_would_run_past_a_received_array_is_refused(common):
    received = pickle.loads(ForkingPickler.dumps(cudrv.shared_empty(N, "f4")[1:]))
    with pytest.raises(cudrv.ArgumentError, match=f"element {N - 1}"):
        common.kernel("axpy")(1.0, cudrv.zeros(N, "f4"), received, N, threads=N)
