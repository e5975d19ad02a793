#include "pause.cuh"

// Each thread reads at its own row of `at`, which starts with x.
template <class T> __global__ void fetch(cudaTextureObject_t texture, const float3* at, T* out) {
  out[threadIdx.x] = tex1Dfetch<T>(texture, at[threadIdx.x].x);
}
template <class T> __global__ void line(cudaTextureObject_t texture, const float3* at, T* out) {
  out[threadIdx.x] = tex1D<T>(texture, at[threadIdx.x].x);
}
template <class T> __global__ void plane(cudaTextureObject_t texture, const float3* at, T* out) {
  out[threadIdx.x] = tex2D<T>(texture, at[threadIdx.x].x, at[threadIdx.x].y);
}
template <class T> __global__ void volume(cudaTextureObject_t texture, const float3* at, T* out) {
  out[threadIdx.x] = tex3D<T>(texture, at[threadIdx.x].x, at[threadIdx.x].y, at[threadIdx.x].z);
}

struct Layers { int ms; cudaTextureObject_t both[2]; };
__global__ void slow_sum(Layers layers, float* out) {
  pause(layers.ms);
  // The clock keeps the reads after the pause.
  int zero = now() == 0;
  *out = tex1Dfetch<float>(layers.both[0], zero) + tex1D<float>(layers.both[1], zero);
}

__global__ void count(size_t n) {}
