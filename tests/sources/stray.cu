#include <cuda_fp16.h>

__device__ int counts[4];
__constant__ int weights[4] = {1, 2, 3, 4};

__global__ void scatter(const int* places, int* out) {
  out[places[threadIdx.x]] = 5;
}

__global__ void gather(const int* places, const int4* from, int* out) {
  out[threadIdx.x] = from[places[threadIdx.x]].x + from[places[threadIdx.x]].w;
}

__global__ void count(const int* places) {
  atomicAdd(&counts[places[threadIdx.x]], 1);
}

__global__ void rows(int* const* rows, const int* places) {
  rows[threadIdx.x][places[threadIdx.x]] = 6;
}

__device__ __noinline__ int read(const int* from, int at) {
  return from[at];
}

// One function reads every kind of memory, through generic addresses.
__global__ void spaces(const int* x, int* out, int at) {
  __shared__ int staged[4];
  int own[4] = {at, 2 * at, 3 * at, 4 * at};
  staged[threadIdx.x] = 10;
  __syncthreads();
  out[threadIdx.x] = read(x, at) + read(staged, at % 4) + read(own, at % 4) + read(weights, at % 4) + read(counts, 0);
}

__global__ void at_address(unsigned long long address, const int* places) {
  ((int*)address)[places[0]] = 7;
}

__global__ void at_byte(char* bytes, const int* places) {
  *(int*)(bytes + places[0]) = 8;
}

__global__ void waves(__half* x) {
  x[threadIdx.x] = __hadd(x[threadIdx.x], __float2half(sinf(1e9f * threadIdx.x)));
}
