"""Ctrl-C ends any wait, and at no moment leaves anything held."""

import _thread
import itertools
import os
import signal
import sys
import threading

import numpy as np
import pytest
from cuda.bindings import driver

import cudrv
import guests
from cudrv import sim
from cudrv.bindings._guards import Guards
from cudrv.interrupts import new_lock
from support import KERNELS, in_threads, interruptions, python

N = 64
LONG_MS = 3000


def leave_a_lease(x, pinned):
    with cudrv.lease():
        x.fill(1)


WAITS = {
    "small download": lambda x, pinned: x[:N].to_host(),
    "download": lambda x, pinned: x[: 1 << 15].to_host(),
    "staged download": lambda x, pinned: x.to_host(),
    "upload": lambda x, pinned: cudrv.memcpy(x[: 1 << 15], np.ones(1 << 15, "f4")),
    "pinned array": lambda x, pinned: pinned[0],
    "stream": lambda x, pinned: cudrv.current_stream().synchronize(),
    "event": lambda x, pinned: cudrv.current_stream().record().synchronize(),
    "context": lambda x, pinned: x.context.synchronize(),
    "lease": leave_a_lease,
    "mirror": lambda x, pinned: cudrv.Mirrored(pinned),
    "module": lambda x, pinned: cudrv.compile_file(KERNELS / "common.cu").kernel("spin").handle,
    "plan": lambda x, pinned: cudrv.fft.plan(next(LENGTHS), "c8"),
    "trim": lambda x, pinned: x.context.allocator.trim(),
}
LENGTHS = itertools.count(3001)


def test_ctrl_c_ends_each_wait(common):
    """One slow kernel holds them all up, so a wait that goes on to its end lets the later ones return."""
    x, pinned = cudrv.zeros(1 << 18, "f4"), cudrv.pinned_empty(N, "f4")
    for wait in WAITS.values():
        wait(x, pinned)
    cudrv.pinned_empty(1, "u1")
    common.kernel("spin")(LONG_MS, threads=1, writes=[x, pinned])
    interrupted = []
    try:
        if sim.installed():
            sim.skip_spinning(False)
        for name, wait in WAITS.items():
            timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
            try:
                timer.start()
                wait(x, pinned)
                timer.cancel()
            except KeyboardInterrupt:
                interrupted.append(name)
    finally:
        if sim.installed():
            sim.skip_spinning(True)
    assert interrupted == list(WAITS)
    x.fill(2)
    assert x.to_host().min() == 2


def test_wait_ends_though_another_thread_keeps_the_stream_busy(common):
    stream, stop = cudrv.Stream(), threading.Event()

    def feed():
        while not stop.wait(0.002):
            guests.launch(common.kernel("spin"), stream.handle, np.int32(4))

    common.kernel("spin")(20, threads=1, stream=stream)
    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        stream.synchronize()
    finally:
        stop.set()
        feeder.join()
    stream.synchronize()
    assert stream.done()


def actions(common):
    mirror, x, stream, keys = cudrv.Mirrored(np.ones(N, "f4")), cudrv.zeros(N, "f4"), cudrv.Stream(), itertools.count()
    with cudrv.capture() as graph:
        common.kernel("axpy")(0.0, x, mirror, N, threads=N)

    def edit():
        with mirror.edit() as values:
            values[: N // 2] += 1
            values[N // 2 :] += 1

    def access():
        with stream.access(writes=[mirror]):
            pass

    return mirror, {
        "launch": lambda: common.kernel("axpy")(0.0, x, mirror, N, threads=N),
        "copy": lambda: cudrv.memcpy(mirror, mirror.device()),
        "replay": graph.launch,
        "edit": edit,
        "access": access,
        "table": lambda: cudrv.context().table(next(keys) % 3, lambda: [1]) is cudrv.context().allocator.trim(),
        "synchronize": cudrv.context().synchronize,
    }


@pytest.mark.parametrize("name", ["launch", "copy", "replay", "edit", "access", "table", "synchronize"])
def test_ctrl_c_at_any_moment_leaves_nothing_held(common, name):
    mirror, action = actions(common)

    def from_another_thread():
        with cudrv.capture():
            pass
        action[name]()
        done.append(len(set(mirror.host().tolist())))

    action[name]()
    context, kept = int(driver.cuCtxGetCurrent()[1]), []
    for _ in interruptions(action[name], kept):
        done = []
        thread = threading.Thread(target=from_another_thread, daemon=True)
        thread.start()
        thread.join(20)
        assert (done, int(driver.cuCtxGetCurrent()[1])) == ([1], context)
        kept.clear()


def compiled_context_managers():
    modules = [module for name, module in sys.modules.items() if name.startswith("cudrv.")]
    compiled = [module for module in modules if (module.__file__ or "").endswith(".so")]
    kinds = {kind for module in compiled for kind in vars(module).values() if isinstance(kind, type)}
    return {kind for kind in kinds if kind.__module__.startswith("cudrv.") and "__enter__" in vars(kind)}


def test_every_compiled_context_manager_is_protected():
    code = """
from cudrv import interrupts
from cudrv.runtime import wiring
interrupts.protect = lambda *kinds: print(*kinds, sep="\\n")
wiring.install(int)
"""
    protected = python("-c", code, gpu=False).stdout.splitlines()
    assert sorted(protected) == sorted(map(str, compiled_context_managers()))


def test_ctrl_c_just_after_a_compiled_enter_still_leaves():
    """`interrupt_main` is compiled too, so the signal is first seen when `__enter__` has returned."""
    lock, left = new_lock(), []
    with pytest.raises(KeyboardInterrupt) as kept, Guards([lock], _thread.interrupt_main, left.append):
        threading.Event().wait(30)
    assert [type(error) for error in left] == [kept.type]
    assert in_threads(1, lambda _: lock.acquire(blocking=False)) == [True]


def test_ctrl_c_leaves_no_lock_held():
    lock = new_lock()

    def hold():
        with lock:
            pass

    for _ in interruptions(hold, []):
        assert not lock._is_owned()
