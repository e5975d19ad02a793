"""A seeded stress run: threads mix all that cudrv does under a tight memory limit, and check every result.

    python tests/soak.py                      # two minutes on a GPU
    python -m cudrv.sim tests/soak.py --steps 10 --size 512

A seed fixes each thread's steps, but not how the threads interleave. The last line is a summary in JSON.
"""

import argparse
import collections
import contextlib
import ctypes
import faulthandler
import gc
import json
import os
import sys
import threading
import time
import traceback

import numpy as np

import cudrv
import soak_features
import soak_steps
from cudrv import sim
from support import MiB, device_bytes, host_bytes

HANG_SECONDS = 60
# The most that memory's peak may rise from the middle third of a timed run to its last.
GROWTH_BYTES = 32 * MiB
# With more, the steps would prove little.
MOST_REFUSED = 0.25


class Worker(threading.Thread):
    def __init__(self, shared, steps, seed, count, stop):
        super().__init__(daemon=True)
        self.steps, self.seed, self.count, self.stop = steps, seed, count, stop
        self.state = soak_steps.State(shared, np.random.default_rng(seed))
        self.done, self.refused, self.failure = collections.Counter(), 0, None
        self.last_step = time.monotonic()

    def run(self):
        for number in range(self.count):
            if self.stop.is_set():
                return
            # Each step draws from a generator of its own, so one that is cut short changes no later one.
            self.state.rng = rng = np.random.default_rng([*self.seed, number])
            step = self.steps[rng.integers(len(self.steps))]
            scope = [cudrv.lease, cudrv.lease, cudrv.Stream, contextlib.nullcontext][rng.integers(4)]
            try:
                with scope():
                    step(self.state)
                self.done[step.__name__] += 1
            except cudrv.OutOfMemoryError:
                self.refused += 1
            except BaseException:
                self.failure = f"{step.__name__}, seed {[*self.seed, number]}:\n{traceback.format_exc()}"
                self.stop.set()
            self.last_step = time.monotonic()


class MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t) for name in ("arena", "_1", "_2", "_3", "mapped", "_4", "_5", "in_use", "free", "_6")
    )


def host_parts():
    """Bytes that tell a leak from a cache that is filling. They do not add up to the whole."""
    parts = {
        "files_and_shared": host_bytes(shared=True),
        "pinned": cudrv.context().allocator.stats().pinned,
    }
    # Only glibc has it, from 2.33.
    if mallinfo := getattr(ctypes.CDLL(None), "mallinfo2", None):
        mallinfo.restype = MallocInfo
        heap = mallinfo()
        parts |= {"malloc_in_use": heap.in_use + heap.mapped, "malloc_free": heap.free}
    return parts


def watch(workers, stop, seconds):
    """Samples of host and device memory, until the workers end. A hang ends the process."""
    samples, start = [], time.monotonic()
    while running := [worker for worker in workers if worker.is_alive()]:
        # This one needs no GIL, which a deadlock might hold.
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        if time.monotonic() - min(worker.last_step for worker in running) > HANG_SECONDS:
            print(f"a step has taken over {HANG_SECONDS} s", file=sys.stderr, flush=True)
            faulthandler.dump_traceback()
            os._exit(1)
        if seconds and time.monotonic() - start >= seconds:
            stop.set()
        samples.append({"host": host_bytes(), "device": device_bytes(), **host_parts()})
        running[0].join(0.25)
    faulthandler.cancel_dump_traceback_later()
    return samples


def soak(threads, seconds, steps, size, seed):
    limit = threads * size * 6
    cudrv.configure(memory_limit=limit, plan_cache_size=8)
    shared, stop = soak_steps.Shared(size), threading.Event()
    kinds = soak_steps.available() + soak_features.available()
    # `functools.cache` would give racing threads a module each.
    soak_features.module(), soak_features.bundle()
    workers = [Worker(shared, kinds, (seed, index), steps or sys.maxsize, stop) for index in range(threads)]
    # A collection need not walk the imported libraries each time.
    gc.freeze()
    for worker in workers:
        worker.start()
    samples = watch(workers, stop, None if steps else seconds)

    problems = [worker.failure for worker in workers if worker.failure]
    done, refused = sum((worker.done for worker in workers), collections.Counter()), sum(w.refused for w in workers)
    problems += [f"no {kind.__name__} step ended" for kind in kinds if kind.__name__ not in done]
    if refused > MOST_REFUSED * done.total():
        problems.append(f"{refused} steps ran out of memory")
    if (counted := shared.counter.to_host()[0]) != done["count"]:
        problems.append(f"the shared counter is at {counted} after {done['count']} increments")
    thirds = np.array_split(samples, min(3, len(samples)))
    peaks = {name: [max(sample[name] for sample in third) for third in thirds] for name in samples[0]}
    for name in ("host", "device"):
        if not steps and peaks[name][-1] - peaks[name][-2] > GROWTH_BYTES:
            problems.append(f"{name} memory did not level off")

    del workers, worker, shared
    allocator = cudrv.context().allocator
    allocator._reclaim()
    allocator.trim()
    if (stats := allocator.stats()).live or stats.pinned or stats.peak > limit:
        problems.append(f"with everything dropped, the allocator has {stats}")
    if sim.installed():
        problems += sim.take_reports()
    return {
        "steps": dict(done),
        "out_of_memory": refused,
        "memory_limit": limit,
        "plans_made": cudrv.fft.cache_stats().creations,
        **{f"{name}_mib_by_third": [peak // MiB for peak in by_third] for name, by_third in peaks.items()},
        "problems": problems,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--steps", type=int, help="for each thread, in place of --seconds; memory need not level off")
    parser.add_argument("--size", type=int, default=1 << 18, help="the most elements in an array")
    parser.add_argument("--seed", type=int, default=0)
    summary = soak(**vars(parser.parse_args()))
    for problem in summary["problems"]:
        print(problem, file=sys.stderr)
    print(json.dumps(summary))
    return 1 if summary["problems"] else 0


if __name__ == "__main__":
    sys.exit(main())
