"""After a kernel faults, or a context is reset. Each case has a process of its own, since the context is then lost."""

import json

import pytest

import cudrv
from support import KERNELS, python

PRELUDE = f"""
import asyncio, ctypes, gc, json, os
import numpy as np
import cudrv

module, x, stream = cudrv.compile_file({str(KERNELS / "faults.cu")!r}), cudrv.zeros(1, "i4"), cudrv.Stream()
before, stray, after = kernels = [module.kernel(name) for name in ("before", "stray", "after")]
[kernel.handle for kernel in kernels]

def failure(call):
    try:
        call()
    except cudrv.DriverError as error:
        return [error.name, error.call, str(error), str(error.__cause__)]

def three_kernels():
    for kernel in kernels:
        kernel(x, threads=1)
    x.to_host()
"""


def outcome(script, **env):
    result = python("-c", PRELUDE + script, env=env, check=False)
    assert [line for line in result.stderr.splitlines() if not line.startswith("cudrv.sim: kernel")] == []
    return json.loads(result.stdout.splitlines()[-1])


def test_first_error_lists_the_launches_and_every_later_call_points_back():
    first, *later = outcome("""
signal, event, mirror = cudrv.zeros(8, "c8"), stream.record(), cudrv.Mirrored(np.zeros(1, "i4"))
live = [cudrv.empty(8, "f4") for _ in range(1000)], cudrv.fft.fft(signal), cudrv.pinned_empty(1, "u1")
cudrv.empty(1, "u1"), cudrv.pinned_empty(1, "u1"), cudrv.fft.fft(signal)
with cudrv.capture() as graph:
    before(x, threads=1)
graph.launch()

async def leased():
    async with cudrv.lease():
        pass

async def awaited():
    await event

calls = [
    three_kernels, x.to_host, stream.synchronize, graph.launch, x.context.synchronize, x.context.allocator.trim,
    cudrv.Stream, cudrv.capture().__enter__,
    lambda: before(x, threads=1), lambda: before(mirror, threads=1), lambda: cudrv.empty(1, "u1"),
    lambda: cudrv.pinned_empty(1, "u1"), lambda: cudrv.fft.fft(signal, out=signal), lambda: cudrv.fft.plan(12, "c8"),
    lambda: cudrv.run(lambda held: None), lambda: asyncio.run(leased()), lambda: asyncio.run(awaited()),
    lambda: cudrv.to_device(np.ones(1 << 20)), lambda: cudrv.compile("__global__ void k() {}").kernel("k").handle,
]
failures = [failure(call) for call in calls]
del live, graph
gc.collect()
assert x.context._limiter.active == 0
print(json.dumps(failures))
""")
    name, _, message, _ = first
    assert name == "CUDA_ERROR_ILLEGAL_ADDRESS"
    listed = [line.strip().removesuffix(" on the default stream") for line in message.splitlines()[1:-1]]
    # A GPU may refuse the third launch, if it has met the fault by then.
    assert listed[1:4] == ["a graph of before(int*)", "before(int*)", "stray(int*)"]
    assert listed[0] == "cuFFT, 1 transforms of 8 complex64 to complex64 on the default stream, 2 times"
    assert "CUDRV_DEBUG=1" in message
    assert [each and (each[0], "earlier fault" in each[2], message in each[2], each[3]) for each in later] == [
        (name, True, True, message)
    ] * len(later)


@pytest.mark.parametrize("revived", [False, True])
def test_every_call_says_that_other_code_has_reset_the_context(revived):
    """The driver crashes on some of the dead handles, and takes others for those of the next context."""
    failures = outcome(f"""
from cuda.bindings import driver
signal, exposed, mirror = cudrv.zeros(8, "c8"), cudrv.Stream(), cudrv.Mirrored(np.zeros(1, "i4"))
exposed.handle, cudrv.fft.fft(signal), cudrv.pinned_empty(1, "u1"), cudrv.run(lambda held: None), cudrv.zeros(1, "i4")
before(x, threads=1, stream=stream)
event, plan = stream.record(), cudrv.fft.plan(8, "c8")
with cudrv.capture() as graph:
    before(x, threads=1)
x.context.synchronize()
driver.cuDevicePrimaryCtxReset(0)
if {revived}:
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    driver.cuMemAlloc(1 << 20)
calls = [
    x.to_host, x.copy, event.done, event.synchronize, stream.synchronize, stream.record, exposed.done, graph.launch,
    x.context.synchronize, x.context.allocator.trim, cudrv.Stream, cudrv.capture().__enter__,
    lambda: before(x, threads=1), lambda: before(x, threads=1, stream=stream), lambda: before(mirror, threads=1),
    lambda: before(x, threads=1, stream=exposed), lambda: before(x, threads=1, shared=60000),
    lambda: stream.wait(event),
    lambda: before(x, threads=1, cooperative=True), lambda: cudrv.zeros(1, "i4"), lambda: cudrv.zeros(1 << 22, "i4"),
    lambda: cudrv.pinned_empty(1, "u1"), lambda: cudrv.fft.fft(signal), lambda: cudrv.fft.plan(12, "c8"),
    lambda: plan.execute(signal), lambda: cudrv.run(lambda held: None), lambda: cudrv.to_device(np.ones(1 << 20)),
    lambda: cudrv.compile("__global__ void k() {{}}").kernel("k").handle,
]
failures = [failure(call) for call in calls]
del graph, plan, event, stream, mirror
gc.collect()
print(json.dumps([*failures, failure(cudrv.fft.clear_cache)]))
""")
    assert [each and (each[0], "other code has reset" in each[2]) for each in failures] == [
        ("CUDA_ERROR_CONTEXT_IS_DESTROYED", True)
    ] * len(failures)


def test_debug_names_the_kernel():
    # The checks of debug mode let a raw address through.
    launches = "[kernel(ctypes.c_void_p(x.ptr), threads=1) for kernel in kernels]"
    name, call, message, _ = outcome(f"print(json.dumps(failure(lambda: {launches})))", CUDRV_DEBUG="1")
    assert (name, call) == ("CUDA_ERROR_ILLEGAL_ADDRESS", "stray(int*)")
    assert "after(" not in message


def test_leaving_a_lease_does_not_hide_the_first_error():
    _, _, message, _ = outcome("print(json.dumps(failure(lambda: cudrv.run(lambda held: three_kernels()))))")
    assert "stray(int*) on stream 0x" in message
    assert "earlier fault" not in message


def test_debug_waits_after_launches_and_compiles_with_line_information(common, configure):
    source = "__global__ void k(int* x) { *x = 1; }"
    assert b".loc\t" not in cudrv.compile(source, arch="compute_80").image
    configure(debug=True)
    assert b".loc\t" in cudrv.compile(source, arch="compute_80").image
    stream, x = cudrv.Stream(), cudrv.zeros(1, "i4")
    with cudrv.capture() as graph:
        cudrv.compile(source).kernel("k")(x, threads=1)
        common.kernel("spin")(50, threads=1)
    common.kernel("spin")(50, threads=1, stream=stream)
    assert stream.done()
    graph.launch(stream)
    assert stream.done()
    assert x.to_host()[0] == 1


def test_debug_takes_only_a_truth_value(configure):
    assert (configure(debug="on").debug, configure(debug=0).debug) == (True, False)
    with pytest.raises(ValueError, match="debug: expected True or False"):
        configure(debug="maybe")
