"""What each cell runs on the simulator. The arguments are patterns of NVIDIA's libraries to load first."""

import ctypes
import sys
import sysconfig
from pathlib import Path

for pattern in sys.argv[1:]:
    (path,) = Path(sysconfig.get_path("purelib"), "nvidia").glob(pattern)
    ctypes.CDLL(path, ctypes.RTLD_GLOBAL)

import numpy as np  # noqa: E402

import cudrv  # noqa: E402

SOURCE = """
#include <cuda_fp16.h>
#include <cuda/std/limits>
__device__ float offset();
__global__ void widen(const __half* x, float* y, int* version) {
  __half two = __float2half(cuda::std::numeric_limits<float>::radix);
  y[threadIdx.x] = __half2float(__hmul(x[threadIdx.x], two)) + offset();
  if (!threadIdx.x) *version = 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__;
}
"""
values = np.arange(64, dtype="f2") / 4
y, version = cudrv.empty(64, "f4"), cudrv.zeros(1, "i4")
module = cudrv.compile(SOURCE, link=[b"__device__ float offset() { return 1; }"])
module.kernel("widen")(cudrv.to_device(values), y, version, grid=1, block=64)
expected = 2 * values.astype("f8") + 1
np.testing.assert_allclose(cudrv.fft.rfft(y).to_host(), np.fft.rfft(expected), atol=1e-3)


class OnHost:
    """Asks for a versioned export to the CPU, which NumPy 2.0 cannot do itself."""

    def __dlpack__(self, **keywords):
        return y.__dlpack__(max_version=(1, 0), dl_device=(1, 0))

    def __dlpack_device__(self):
        return 1, 0


np.testing.assert_array_equal(np.from_dlpack(OnHost()), expected)
assert getattr(sys, "_is_gil_enabled", lambda: True)()
print("NVRTC {}.{}".format(*divmod(version.to_host()[0], 100)))
