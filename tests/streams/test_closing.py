"""`Context.close` and `Context.limit`. Each closes or changes the context, and so runs in a process of its own."""

import pytest

import cudrv
from support import TESTS, python, slow

START = f"""
import ctypes, gc, sys, weakref; sys.path.insert(0, {str(TESTS)!r})
import numpy as np, cudrv, guests, natives
from cuda.bindings import driver
from cudrv import sim
from support import KERNELS, MiB, device_bytes, host_bytes

module, api = cudrv.compile_file(KERNELS / "common.cu"), natives.table()
axpy = module.kernel("axpy")

def work(rich=True):
    "Use every kind of resource, and return a use of each."
    x, y, stream = cudrv.full(8, 1, "f4"), cudrv.zeros(8, "f4"), cudrv.Stream()
    big, pinned, mirror = cudrv.empty(8 * MiB, "u1"), cudrv.pinned_empty(8, "f4"), cudrv.Mirrored(np.ones(8, "f4"))
    cudrv.empty(16 * MiB, "u1")
    with cudrv.lease():
        axpy(2.0, mirror, y, 8, threads=8)
    with cudrv.capture() as graph:
        axpy(1.0, x, y, 8, threads=8)
        made_inside = cudrv.zeros(8, "f4")
    graph.launch(stream)
    cudrv.memcpy_async(pinned, y)
    event, table, context = stream.record(), cudrv.context().constant(np.arange(4)), cudrv.context()
    assert pinned.tolist() == [3] * 8
    assert api.allocate(MiB, None, ctypes.byref(ctypes.c_void_p())) == 0
    uses = [
        x.to_host, big.copy, stream.synchronize, event.done, graph.launch, pinned.sum, mirror.host, table.to_host,
        context.synchronize, lambda: axpy(1.0, x, y, 8, threads=8), lambda: cudrv.empty(8, "f4", stream=stream),
        lambda: cudrv.Stream(device=context), lambda: context.limit("stack_size"), lambda: cudrv.fft.rfft(x),
        made_inside.to_host, lambda: graph(),
    ]
    if rich:
        plan, signal = cudrv.fft.plan(12, "c8"), cudrv.full(12, 1, "c8")
        assert cudrv.fft.rfft(y).to_host()[0] == 24 and cudrv.to_device(np.ones(MiB)).to_host().all()
        uses += [lambda: plan.execute(signal)]
    if rich and cudrv.configure().allocator != "arena":
        texture, shared = cudrv.Texture(cudrv.zeros((2, 2, 2), "f4"), copy=True), cudrv.shared_empty(8, "f4")
        uses += [lambda: (texture, shared.fill(1))]
    return uses

def count_alive(uses):
    alive = 0
    for use in uses:
        try:
            use()
            alive += 1
        except cudrv.DriverError as error:
            assert "has been closed" in str(error), error
    return alive

def handles():
    return sum(sim.live_handles().values()) if sim.installed() else 0
"""


def run(code, **environment):
    return python("-c", START + code, env=environment).stdout.splitlines()


@pytest.mark.parametrize("kind", ["pool", "arena", slow("direct")])
def test_old_objects_raise_and_work_starts_afresh(kind):
    code = """
for _ in range(2):
    old, uses = cudrv.context(), work()
    old.close()
    old.close()
    stats = old.allocator.stats()
    print(count_alive(uses), stats.live, stats.reserved, cudrv.context() is old)
del uses
gc.collect()
cudrv.context().close()
print(handles(), old.allocator.stats().reserved, old.allocator.stats().pinned)
"""
    assert run(code, CUDRV_ALLOCATOR=kind, CUDRV_ARENA_BYTES="64MiB") == ["0 0 0 False"] * 2 + ["0 0 0"]


@pytest.mark.alone
@pytest.mark.parametrize("rich", [False, slow(True)])
def test_hundred_rounds_leave_device_and_host_memory_level(rich):
    code = f"""
def level():
    if sim.installed():
        # It remembers the last 1024 allocations that were freed.
        sim.loader.current().machine.memory._freed.clear()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    gc.collect()
    return device_bytes(), host_bytes(), len(gc.get_objects()), sys.getallocatedblocks(), handles()

contexts = weakref.WeakSet()
for round in range(110):
    if round == 10:
        before = level()
    contexts.add(cudrv.context())
    uses = work({rich})
    cudrv.context().close()
print(*(after - first for first, after in zip(before, level())), len(contexts))
"""
    device, host, objects, blocks, handles, contexts = map(int, run(code)[0].split())
    # The last round's objects, and a kernel's table of contexts, may still refer to a closed one.
    assert (handles, contexts <= 2) == (0, True)
    # One of the driver's pages in each round would be 200 MiB.
    assert max(device, host) < 16 << 20
    assert objects < 100
    assert blocks < 500


@pytest.mark.alone
@pytest.mark.parametrize("revived", [False, slow(True)])
def test_work_starts_again_after_the_host_has_reset_the_context(revived):
    code = f"""
work()
cudrv.context().close()
gc.collect()
before = device_bytes()
uses, large = work(), cudrv.empty(1024 * MiB, "u1")
cudrv.context().synchronize()
driver.cuDevicePrimaryCtxReset(0)
if {revived}:
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    own = driver.cuMemAlloc(MiB)[1]
cudrv.context().close()
print(count_alive(uses), device_bytes() - before < 64 * MiB, len(work()) == len(uses))
print(not {revived} or not driver.cuMemFree(own)[0])
"""
    assert run(code) == ["0 True True", "True"]


def test_shared_arrays_of_a_destroyed_context_are_freed():
    code = """
import os
counts = []
for _ in range(6):
    with guests.own_context():
        cudrv.shared_empty(8, "f4").fill(1)
        cudrv.current_stream().synchronize()
    counts.append(len(os.listdir("/proc/self/fd")))
print(counts[-1] - counts[1])
"""
    assert run(code) == ["0"]


def test_old_objects_are_not_taken_beside_new_ones():
    code = """
old, mirror, event = cudrv.full(8, 1, "f4"), cudrv.Mirrored(np.zeros(8, "f4")), cudrv.Stream().record()
axpy(1.0, old, mirror, 8, threads=8)
texture = cudrv.Texture(old)
cudrv.context().close()
new = cudrv.zeros(8, "f4")
print(count_alive([
    lambda: cudrv.memcpy(new, old), lambda: cudrv.memcpy(old, new, stream=cudrv.Stream()), lambda: texture.handle,
    lambda: axpy(1.0, mirror, new, 8, threads=8), lambda: cudrv.Stream().wait(event),
]))

mirror = cudrv.Mirrored(np.ones(8, "f4"))
with guests.own_context():
    axpy(1.0, mirror, cudrv.zeros(8, "f4"), 8, threads=8)
    cudrv.context().close()
cudrv.memcpy(new, mirror)
print(new.to_host().sum())
"""
    assert run(code) == ["0", "8.0"]


def test_close_waits_refuses_while_memory_is_in_use_and_loses_nothing():
    code = """
def refusal():
    try:
        cudrv.context().close()
    except (RuntimeError, cudrv.CaptureError) as error:
        return error

x, pinned = cudrv.full(8, 7, "f4"), cudrv.pinned_empty(8, "f4")
with cudrv.lease():
    print(refusal())
with cudrv.capture():
    print(refusal())
assert api.view(id(x), view := natives.View()) == 0
assert "releases its views" in str(refusal())
assert api.release(view.handle) == 0
consumer = x.__dlpack__()
print(refusal(), x.to_host()[0])
cycle = [consumer]
cycle.append(cycle)
del consumer, cycle
module.kernel("slow_copy")(x, pinned, 8, 200, threads=8, stream=cudrv.Stream())
plain = np.asarray(pinned)
print(refusal(), plain.tolist() == [7] * 8)

counter = cudrv.compile("__device__ int count = 5; __global__ void k() { count++; }")
counter.kernel("k")(threads=1, block=1)
tensor = guests.Tensor(int(guests.call("cuMemAlloc", 32)), (8,), "f4")
axpy(0.0, tensor, tensor, 8, threads=8)
ptr = ctypes.c_void_p()
print(api.allocate(8, None, ctypes.byref(ptr)), api.close_context(None), api.deallocate(ptr, None))
axpy(0.0, tensor, tensor, 8, threads=8)
print(counter.variable("count").to_host()[0], cudrv.asarray(tensor).context is cudrv.context())

with guests.own_context():
    uses = work(False)
    cudrv.context().close()
    # A mirror's host side is not in the host's context.
    print(count_alive(use for use in uses if use.__name__ != "host"), len(work(False)) == len(uses))
"""
    lease, capture, export, *rest = run(code)
    assert "while leases are held" in lease
    assert "while a capture is open" in capture
    assert "other libraries hold 1 of its allocations" in export
    assert export.endswith(" 7.0")
    assert rest == ["None True", "0 0 1", "5 True", "0 True"]


@pytest.mark.simulator("it makes the driver fail")
def test_failed_release_is_raised_and_the_rest_is_still_released():
    code = """
uses = work(False)
with sim.fail_call(name="cuModuleUnload"):
    try:
        cudrv.context().close()
    except cudrv.DriverError as error:
        print(error.call, {name: count for name, count in sim.live_handles().items() if count and "host" not in name})
print(count_alive(uses), len(work(False)) == len(uses))
"""
    assert run(code) == ["cuModuleUnload {'modules': 1}", "0 True"]


def test_limits_are_the_drivers():
    code = """
context = cudrv.context()
for name, value in [("stack_size", 4096), ("malloc_heap_size", 64 * MiB), ("printf_fifo_size", 32 * MiB)]:
    print(context.limit(name, value) == context.limit(name) == value)
    print(guests.call("cuCtxGetLimit", getattr(driver.CUlimit, "CU_LIMIT_" + name.upper())) == value)
if not sim.installed():
    source = "__global__ void k(int* ok) { auto p = (volatile int*)malloc(16 << 20); if (p) *p = 1, *ok = 1; }"
    cudrv.compile(source).kernel("k")(ok := cudrv.zeros(1, "i4"), grid=1, block=1)
    assert ok.to_host()[0]
"""
    assert run(code) == ["True"] * 6


@pytest.mark.parametrize(
    ("name", "value", "kind", "cause"),
    [
        ("heap", None, ValueError, "one of stack_size, malloc_heap_size, printf_fifo_size"),
        ("stack_size", -1, ValueError, "number of bytes"),
        ("stack_size", 1.5, TypeError, "float"),
        ("stack_size", 1 << 30, (ValueError, MemoryError), "stack_size of 1073741824 bytes"),
    ],
)
def test_bad_limit_changes_nothing(name, value, kind, cause):
    before = cudrv.context().limit("stack_size")
    with pytest.raises(kind, match=cause):
        cudrv.context().limit(name, value)
    assert cudrv.context().limit("stack_size") == before


@pytest.mark.simulator("it has two devices, and reports the race")
@pytest.mark.parametrize("kind", ["pool", "arena"])
def test_close_waits_for_another_devices_copy(kind):
    code = """
import cudrv
from cudrv import sim
sim.install(devices=2)
with cudrv.context(1):
    target = cudrv.zeros(16, "i4")
cudrv.memcpy_async(target, cudrv.full(16, 7, "i4"))
cudrv.context(0).close()
print(sim.take_reports(), target.to_host()[0])
"""
    assert python("-c", code, env={"CUDRV_ALLOCATOR": kind, "CUDRV_ARENA_BYTES": "1MiB"}).stdout.split() == ["[]", "7"]
