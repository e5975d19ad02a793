"""Programmatic dependent launch."""

import pickle

import pytest

import cudrv
from support import needs_architecture

SOURCE = """__device__ __noinline__ void wait() { cudaGridDependencySynchronize(); }
__global__ void produce(int* x) {
  cudaTriggerProgrammaticLaunchCompletion();
  __nanosleep(100000);
  *x += 1;
}
__global__ void consume(const int* x, int* total) { wait(); *total += *x; }"""


@pytest.fixture(scope="module")
def module():
    needs_architecture("sm_90")
    return cudrv.compile(SOURCE)


def test_a_kernel_that_waits_may_start_early(module):
    x, total = cudrv.zeros(1, "i4"), cudrv.zeros(1, "i4")
    for each in (module, pickle.loads(pickle.dumps(module))):
        for _ in range(5):
            each.kernel("produce")(x, threads=1)
            each.kernel("consume")(x, total, threads=1, overlap=True)
    assert total.to_host()[0] == sum(range(11))


def test_one_that_never_waits_is_refused(module):
    x = cudrv.zeros(1, "i4")
    with pytest.raises(ValueError, match="would race with the previous kernel"):
        module.kernel("produce")(x, threads=1, overlap=True)
    with pytest.raises(TypeError, match="True or False"):
        module.kernel("produce")(x, threads=1, overlap="no")
    module.kernel("produce")(x, threads=1, overlap=False)
    assert x.to_host()[0] == 1
