"""A seeded trace of allocations: each replaces a random live block, on a random one of four streams."""

import functools
import random
import statistics
import time

import pytest
from cuda.bindings import driver

import cudrv
from cudrv.sizes import format_size

STEPS, STREAMS, LIVE = 100_000, 4, 50
ROUNDS, BURST = 5, 1000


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


@pytest.mark.parametrize("fill", [False, True], ids=["idle", "busy"])
def test_peak(report, peers, fill):
    def measure():
        steps = trace(LIVE)
        cudrv.empty(1, "u1")
        pool_peak()
        cudrv_replay(steps, [None] * LIVE, [cudrv.Stream() for _ in range(STREAMS)], fill)
        peaks = {"cudrv": pool_peak()}
        cudrv.context().allocator.trim()
        if torch := peers.get("torch"):
            torch.cuda.reset_peak_memory_stats()
            torch_replay(torch, steps, [None] * LIVE, [torch.cuda.Stream() for _ in range(STREAMS)], fill)
            torch.cuda.synchronize()
            peaks |= {"torch": torch.cuda.max_memory_reserved(), "live": torch.cuda.max_memory_allocated()}
        return {name: format_size(peak) for name, peak in peaks.items()}, torch and peaks["cudrv"] <= peaks["torch"]

    title = f"peak reserved over {STEPS:,} allocations, " + ("each filled on its stream" if fill else "with no work")
    report(title, "no higher than torch", measure, limit="live")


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
