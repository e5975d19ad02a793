"""A context that the host has made is used when it is current, and may be destroyed at any time."""

import asyncio
import gc
import weakref

import numpy as np
import pytest
from cuda.bindings import driver

import cudrv
from guests import own_context
from support import SLOW_MS, TESTS, noise, python

N = 64
VALUES = noise(N, "f4")


def test_first_call_of_a_process_lands_in_the_hosts_context_and_opens_no_other():
    script = f"""
import sys; sys.path.insert(0, {str(TESTS)!r})
import cudrv, guests
from cuda.bindings import driver
with guests.own_context() as handle:
    x = cudrv.zeros(8, "f4")
    tensor = cudrv.asarray(guests.Tensor(x.ptr, (8,), "f4"))
    print(x.context.handle == handle == tensor.context.handle, driver.cuDevicePrimaryCtxGetState(0)[2])
"""
    assert python("-c", script).stdout.split() == ["True", "0"]


def test_work_follows_the_hosts_on_its_default_stream(common):
    with own_context():
        x, fives = cudrv.zeros(N, "f4"), cudrv.full(N, 5, "f4")
        arguments = [np.array(value) for value in (np.uint64(fives.ptr), np.uint64(x.ptr), *np.int32([N, SLOW_MS]))]
        pointers = np.array([value.ctypes.data for value in arguments], "u8")
        driver.cuLaunchKernel(common.kernel("slow_copy").handle, 1, 1, 1, N, 1, 1, 0, 0, pointers.ctypes.data, 0)
        assert x.to_host().tolist() == [5] * N


def test_async_lease_is_in_the_hosts_context():
    async def leased():
        async with cudrv.lease() as held:
            return held.context.handle

    with own_context() as handle:
        assert asyncio.run(leased()) == handle


def test_an_owner_that_was_held_for_a_destroyed_contexts_work_is_released_by_later_imports():
    owner, x = np.zeros(1), cudrv.zeros(N, "f4")
    alive = weakref.ref(owner)
    with own_context():
        cudrv.from_pointer(int(driver.cuMemAlloc(4 * N)[1]), N, "f4", owner=owner).fill(1)
        del owner
        assert alive() is not None
    for _ in range(20):
        cudrv.from_pointer(x.ptr, N, "f4", owner=x)
    assert alive() is None


def test_everything_survives_contexts_that_are_destroyed_with_work_and_objects_left(common, configure):
    outer, mirror, dead = cudrv.pinned_empty(N, "f4"), cudrv.Mirrored(VALUES), []
    for turn in range(3):
        with own_context() as handle:
            x, stream, pinned = cudrv.to_device(VALUES), cudrv.Stream(), cudrv.pinned_empty(N, "f4")
            assert x.context.handle == handle
            for use in dead:
                with pytest.raises(cudrv.DriverError, match="destroyed"):
                    use()
            common.kernel("axpy")(turn, mirror, x, N, threads=N, stream=stream)
            np.testing.assert_allclose(cudrv.fft.rfft(x).to_host(), (turn + 1) * np.fft.rfft(VALUES), atol=1e-4)
            assert cudrv.to_device(np.ones(1 << 18)).to_host().all()
            with cudrv.capture() as graph:
                x.fill(turn)
            graph.launch()
            common.kernel("axpy")(1.0, x, cudrv.from_pointer(x.ptr, N, "f4", owner=object()), N, threads=N)
            cudrv.memcpy_async(outer, x, stream=stream)
            made_here, event = cudrv.Mirrored(VALUES), stream.record()
            made_here.device()
            driver.cuCtxSynchronize()
        dead = [x.to_host, stream.synchronize, event.done, graph.launch, pinned.sum, x.context.synchronize]
        assert (outer.tolist(), made_here.host().tolist()) == ([2 * turn] * N, VALUES.tolist())
        np.testing.assert_array_equal(made_here.device().to_host(), VALUES)
    del x, stream, pinned, graph, event, dead, use
    gc.collect()
    configure(memory_limit="1GiB")
    cudrv.context().allocator.trim()
    assert cudrv.full(1, 3, "i4").to_host()[0] == 3
