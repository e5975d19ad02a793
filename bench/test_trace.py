"""A seeded trace of allocations: each replaces a random live block, on a random one of four streams."""

import functools
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cuda.bindings import driver

import cudrv
from cudrv.sizes import format_size
from results import duration

STEPS, STREAMS, LIVE = 100_000, 4, 50
ROUNDS, BURST = 5, 1000
MODES = {
    "torch": "backend:native",
    "torch, expandable segments": "expandable_segments:True",
    "torch, cudaMallocAsync": "backend:cudaMallocAsync",
}


def trace(live, steps=STEPS):
    """(slot, bytes, stream) of each step. Sizes are log-uniform from 256 B to 1 GiB."""
    rng = random.Random(0)
    return [(rng.randrange(live), int(2 ** rng.uniform(8, 30)), rng.randrange(STREAMS)) for _ in range(steps)]


def cudrv_replay(steps, slots, streams, fill=False, empty=cudrv.empty):
    for slot, nbytes, stream in steps:
        slots[slot] = None
        slots[slot] = empty(nbytes, "u1", stream=streams[stream])
        if fill:
            slots[slot].fill(1, stream=streams[stream])


def torch_replay(torch, steps, slots, streams, fill=False):
    empty, select, dtype, device = torch.empty, torch.cuda.set_stream, torch.uint8, torch.device("cuda")
    for slot, nbytes, stream in steps:
        slots[slot] = None
        select(streams[stream])
        slots[slot] = empty(nbytes, dtype=dtype, device=device)
        if fill:
            slots[slot].fill_(1)
    select(torch.cuda.default_stream())


def pool_peak():
    """The most that the driver's pool has held since the last call: blocks, and whatever lies between them."""
    pool, attribute = cudrv.context().allocator._pool.pool, driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH
    peak = int(driver.cuMemPoolGetAttribute(pool, attribute)[1])
    driver.cuMemPoolSetAttribute(pool, attribute, driver.cuuint64_t(0))
    return peak


def in_pytorch(fill):
    """Return the peak reserved and the seconds. A process has one mode, from its environment."""
    import torch

    steps, streams = trace(LIVE), [torch.cuda.Stream() for _ in range(STREAMS)]
    torch.empty(1, dtype=torch.uint8, device="cuda").fill_(1)
    began = time.perf_counter()
    torch_replay(torch, steps, [None] * LIVE, streams, fill)
    torch.cuda.synchronize()
    return torch.cuda.max_memory_reserved(), time.perf_counter() - began


def in_mode(mode):
    """Run `in_pytorch` on the busy trace in a new process."""
    command = [sys.executable, "-c", "import test_trace; print(*test_trace.in_pytorch(True))"]
    environment = {**os.environ, "PYTORCH_CUDA_ALLOC_CONF": mode}
    peak, seconds = subprocess.check_output(command, cwd=Path(__file__).parent, env=environment).split()
    return int(peak), float(seconds)


def most_live(steps):
    sizes, live, most = [0] * LIVE, 0, 0
    for slot, nbytes, _ in steps:
        live, sizes[slot] = live + nbytes - sizes[slot], nbytes
        most = max(most, live)
    return most


@pytest.mark.parametrize("fill", [False, True], ids=["idle", "busy"])
def test_peak(report, peers, fill):
    def measure():
        steps, streams = trace(LIVE), [cudrv.Stream() for _ in range(STREAMS)]
        cudrv.empty(1, "u1").fill(1)
        pool_peak()
        began = time.perf_counter()
        cudrv_replay(steps, [None] * LIVE, streams, fill)
        cudrv.context().synchronize()
        seconds, peak, theirs = time.perf_counter() - began, pool_peak(), {}
        cudrv.context().allocator.trim()
        if torch := peers.get("torch"):
            torch.cuda.reset_peak_memory_stats()
            theirs = {name: in_mode(mode) for name, mode in MODES.items()} if fill else {"torch": in_pytorch(False)}
        found = {"cudrv": (peak, seconds), **theirs}
        amounts = {name: f"{format_size(size)} in {duration(taken)}" for name, (size, taken) in found.items()}
        amounts["live"] = format_size(most_live(steps))
        if not theirs:
            return amounts, None
        least, fastest = map(min, zip(*theirs.values(), strict=True))
        return amounts, peak <= 1.25 * least and seconds <= fastest if fill else peak <= least

    title = f"peak reserved over {STEPS:,} allocations, " + ("each filled on its stream" if fill else "with no work")
    target = "1.25x the lowest peak, and no slower than the fastest" if fill else "no higher than torch"
    report(title, target, measure, limit="live")


@pytest.mark.parametrize("kind", ["pool", "arena"])
def test_cost(report, peers, kind):
    traces = {live: trace(live) for live in (LIVE, 10 * LIVE)}

    def per_step(name, replay, streams, empty_cache):
        """The median and the mean over bursts of 1,000 steps. Host times drift, so the traces take turns."""
        times = {live: [] for live in traces}
        for live in [*traces] * ROUNDS:
            slots = [None] * live
            for start in range(0, STEPS, BURST):
                steps, began = traces[live][start : start + BURST], time.perf_counter()
                replay(steps, slots, streams)
                times[live].append((time.perf_counter() - began) / BURST)
            slots.clear()
            empty_cache()
        return {f"{name}, {live} live": (statistics.median(got), statistics.mean(got)) for live, got in times.items()}

    def measure():
        cudrv.configure(allocator=kind, arena_bytes="64GiB")
        try:
            streams = [cudrv.Stream() for _ in range(STREAMS)]
            costs = per_step("cudrv", cudrv_replay, streams, cudrv.context().allocator.trim)
        finally:
            cudrv.configure(allocator=None, arena_bytes=None)
        if kind == "pool" and (torch := peers.get("torch")):
            streams = [torch.cuda.Stream() for _ in range(STREAMS)]
            costs |= per_step("torch", functools.partial(torch_replay, torch), streams, torch.cuda.empty_cache)
        few, many = (costs[f"cudrv, {live} live"][0] for live in (LIVE, 10 * LIVE))
        amounts = {name: f"{median * 1e6:.3f} µs (mean {mean * 1e6:.3f})" for name, (median, mean) in costs.items()}
        return amounts, many <= 1.1 * few if kind == "pool" else None

    target = "at most 10% more with 10x the live blocks" if kind == "pool" else ""
    report(f"cost of a step of the trace, {kind}", target, measure)
