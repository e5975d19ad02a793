#include <cub/block/block_reduce.cuh>

__global__ void total(const float* x, float* sums) {
  __shared__ cub::BlockReduce<float, 256>::TempStorage storage;
  float sum = cub::BlockReduce<float, 256>(storage).Sum(x[blockIdx.x * 256 + threadIdx.x]);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
