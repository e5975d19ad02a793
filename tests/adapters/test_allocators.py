"""CuPy, Numba and PyTorch on cudrv's allocator. Those libraries keep their allocator, so each gets its own process."""

import ctypes
import importlib.util

import numpy as np
import pytest

import cudrv
import guests
from cudrv import sim
from cudrv.adapters import _torch_hooks
from cudrv.interop.lending import lend_on_stream, lend_to_any_stream
from support import SLOW_MS, TESTS, MiB, in_threads, python, without_waits

N = 64


@pytest.mark.parametrize("user", ["default stream", "unknown stream", "any stream"])
def test_reuse_of_lent_memory_follows_the_librarys_work(user, allocator, common, raw):
    context, stream, ours = cudrv.context(), 0 if user == "default stream" else raw.stream(), cudrv.Stream()

    def read_then_reuse():
        result = cudrv.zeros(N, "f4")
        lent = lend_to_any_stream(4096, context) if user == "any stream" else lend_on_stream(4096, context, stream)
        guests.call("cuMemsetD32Async", ptr := lent.ptr, int(np.float32(5).view("u4")), N, stream)
        context.synchronize()
        guests.slow_copy(common, stream, lent, result, N, SLOW_MS)
        del lent
        allocator._release_kept()
        assert cudrv.zeros(1024, "f4", stream=ours).ptr == ptr
        context.synchronize()
        return result.to_host().tolist()

    assert read_then_reuse() == [5] * N
    with without_waits():
        assert read_then_reuse() != [5] * N or sim.take_reports()


@pytest.mark.parametrize("user", ["one stream", "any stream"])
def test_lent_memory_follows_the_work_of_its_last_owner(user, allocator, common, raw):
    context, stream, source, result = cudrv.context(), raw.stream(), cudrv.full(1024, 5, "f4"), cudrv.zeros(N, "f4")
    common.kernel("slow_copy")(source, result, N, SLOW_MS, threads=N, stream=cudrv.Stream())
    ptr = source.ptr
    del source
    lent = lend_to_any_stream(4096, context) if user == "any stream" else lend_on_stream(4096, context, stream)
    guests.call("cuMemsetD32Async", lent.ptr, 0, N, stream)
    assert (lent.ptr, result.to_host().tolist()) == (ptr, [5] * N)


def test_pytorchs_hooks_work_without_the_gil(allocator, configure):
    hooks = ctypes.CDLL(_torch_hooks.__file__)
    allocate, free = getattr(hooks, _torch_hooks.ALLOCATE), getattr(hooks, _torch_hooks.FREE)
    allocate.restype, allocate.argtypes = ctypes.c_void_p, [ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p]
    free.restype, free.argtypes = None, [ctypes.c_void_p, *allocate.argtypes]
    _torch_hooks.install(lambda nbytes, device, stream: lend_on_stream(nbytes, cudrv.context(device), stream))
    configure(memory_limit=4 * MiB)
    blocks = in_threads(2, lambda _: allocate(2 * MiB, 0, None))
    assert (len(set(blocks) - {None}), allocate(1, 0, None), allocator.stats().live) == (2, None, 4 * MiB)
    in_threads(2, lambda index: free(blocks[index], 2 * MiB, 0, None))
    assert allocator.stats().live == 0


START = f"""
import gc, sys; sys.path.insert(0, {str(TESTS)!r})
import numpy as np, pytest, cudrv, guests
from support import KERNELS, MiB, in_threads

allocator, common = cudrv.context().allocator, cudrv.compile_file(KERNELS / "common.cu")
axpy, slow_copy = common.kernel("axpy"), common.kernel("slow_copy")
assert slow_copy.handle and axpy.handle

def live():
    gc.collect()
    cudrv.context().synchronize()
    return allocator.stats().live

def overwrite_all_that_is_free(nbytes):
    "Take every block of this size that the allocator can find, and write to it on another stream at once."
    stream, taken = cudrv.Stream(), []
    with pytest.raises(MemoryError):
        while True:
            taken.append(cudrv.zeros(nbytes, "u1", stream=stream))
    return len(taken)
"""


def run(library, code):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    assert python("-c", START + code + "print('done')").stdout.split() == ["done"]


@pytest.mark.hardware("CuPy does not run on the simulator")
def test_cupy():
    run(
        "cupy",
        """
import cupy
from cudrv.adapters.cupy import use_allocator
use_allocator()
cudrv.configure(memory_limit=64 * MiB)

x = cupy.ones(4 * MiB, "f4")
assert (live(), cupy.get_default_memory_pool().total_bytes(), cupy.empty(0).size) == (16 * MiB, 0, 0)
axpy(2.0, x, y := cupy.arange(8, dtype="f4"), 8, threads=8)
assert y.get().tolist() == list(range(2, 10)) and float(x.sum()) == 4 * MiB
for kind in (cupy.cuda.memory.OutOfMemoryError, cudrv.OutOfMemoryError):
    with pytest.raises(kind, match="64 MiB limit"):
        cupy.empty(64 * MiB, "u1")
with pytest.raises(RuntimeError, match="other libraries hold"):
    cudrv.context().close()
del x, y
assert live() == 0

for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
    with stream:
        result, source = cupy.zeros(8, "f4"), cupy.full(8 * MiB, 5, "f4")
        guests.slow_copy(common, stream.ptr, source.data, result.data, 8, 300)
        del source
        assert overwrite_all_that_is_free(32 * MiB) == 1
        assert result.get().tolist() == [5] * 8

def total(index):
    with cupy.cuda.Stream(non_blocking=True):
        return [int((cupy.full(1000, index, "i8") + turn).sum()) for turn in range(50)]

assert in_threads(4, total) == [[1000 * (index + turn) for turn in range(50)] for index in range(4)]
del result
assert live() == 0
kept_at_exit = cupy.ones(8)
""",
    )


def test_numba():
    run(
        "numba_cuda",
        """
from numba import cuda
from cudrv.adapters.numba import use_allocator
use_allocator()
cudrv.configure(memory_limit=64 * MiB)

x = cuda.to_device(np.ones(4 * MiB, "f4"))
use_allocator()
assert (live(), tuple(cuda.current_context().get_memory_info())) == (16 * MiB, (48 * MiB, 64 * MiB))
y = cuda.to_device(np.arange(10, dtype="f4"))[2:]
gc.collect()
axpy(2.0, x, y, 8, threads=8)
assert y.copy_to_host().tolist() == list(range(4, 12))
assert cuda.device_array(0).size == 0 and cuda.pinned_array(8).size == 8
with pytest.raises(cudrv.OutOfMemoryError, match="64 MiB limit"):
    cuda.device_array(64 * MiB, "u1")
del x, y
assert live() == 0

stream, result, source = cuda.stream(), cudrv.zeros(8, "f4"), cuda.to_device(np.full(8 * MiB, 5, "f4"))
cudrv.context().synchronize()
guests.slow_copy(common, int(stream.handle), np.uint64(source.__cuda_array_interface__["data"][0]), result, 8, 300)
del source
gc.collect()
assert overwrite_all_that_is_free(32 * MiB) == 1
stream.synchronize()
assert result.to_host().tolist() == [5] * 8
kept_at_exit = cuda.device_array(8)
""",
    )


def test_numba_that_has_chosen_its_allocator_is_refused():
    run(
        "numba_cuda",
        """
from numba import cuda
from cudrv.adapters.numba import use_allocator
cuda.device_array(8)
with pytest.raises(RuntimeError, match="before it first uses a GPU"):
    use_allocator()
""",
    )


@pytest.mark.hardware("PyTorch does not run on the simulator")
def test_pytorch():
    run(
        "torch",
        """
import torch
from cudrv.adapters.torch import mem_pool
pool = mem_pool()
assert torch.cuda.memory._snapshot()["allocator_settings"]["release_lock_on_cudamalloc"]
cudrv.configure(memory_limit=256 * MiB)

def allocate(make):
    with torch.cuda.use_mem_pool(pool):
        return make()

x = allocate(lambda: torch.ones(16 * MiB, device="cuda"))
assert live() == 64 * MiB
axpy(2.0, x, y := allocate(lambda: torch.arange(8.0, device="cuda")), 8, threads=8)
assert y.tolist() == list(range(2, 10))
with pytest.raises(torch.OutOfMemoryError):
    allocate(lambda: torch.empty(512 * MiB, dtype=torch.uint8, device="cuda"))
del x, y
gc.collect()
del pool
gc.collect()
torch.cuda.empty_cache()
assert live() == 0

for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
    with torch.cuda.stream(stream):
        pool, result = mem_pool(), torch.zeros(8, device="cuda")
        source = allocate(lambda: torch.full((32 * MiB,), 5.0, device="cuda"))
        guests.slow_copy(common, stream.cuda_stream, np.uint64(source.data_ptr()), np.uint64(result.data_ptr()), 8, 300)
        del source, pool
        torch.cuda.empty_cache()
        assert overwrite_all_that_is_free(128 * MiB) == 2
        assert result.tolist() == [5] * 8

# Threads that have the GIL ask for the allocator's lock, while another is inside cudrv's hook.
def work(index):
    if index:
        return all(torch.cuda.memory_stats() for _ in range(500))
    with torch.cuda.use_mem_pool(pools[0]):
        return len([torch.empty(10 * MiB, dtype=torch.uint8, device="cuda") for _ in range(20)]) == 20

pools = [mem_pool()]
assert in_threads(3, work) == [True] * 3
assert live() == 200 * MiB
""",
    )
