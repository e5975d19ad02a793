// Complex FFTs of a power of two along a strided axis, in one pass over the data.
// A block takes neighbouring columns whole, and each of its threads holds 16 points of one.
#include "fft_stages.cuh"
#include "layout.cuh"

struct Sweep {
  long long target, source;  // bytes from one point of a column to the next
  float scale;
  float sign;   // -1 for the inverse, which is the forward transform between two conjugations
  float twist;  // with Twisted, bin k of a column is also turned by k * twist * the `factor` of its place
};

// A narrow tile shares its cache lines with the next blocks, so it fetches the whole of them.
__device__ inline float2 fetch(const char* address) {
  float2 z;
  asm volatile("ld.global.L2::128B.v2.f32 {%0, %1}, [%2];" : "=f"(z.x), "=f"(z.y) : "l"(address));
  return z;
}

// `columns` has the place of each column's first point.
template <int Length, int Width, bool Twisted, int Capacity>
__global__ void __launch_bounds__(Length / 16 * Width, 1024 / (Length / 16 * Width))
    transform_columns(void* target, const void* source, const Layout<Capacity> columns, const Sweep sweep) {
  extern __shared__ float2 tile[];
  constexpr int Threads = Length / 16;
  unsigned t = threadIdx.x / Width;
  Index column = (Index)blockIdx.x * Width + threadIdx.x % Width;
  bool inside = column < columns.count;
  Place at = locate<0>(columns, column);
  float2 v[16] = {};
  if (inside) {
#pragma unroll
    for (int j = 0; j < 16; j++) v[j] = fetch((const char*)source + at.source + (t + j * Threads) * sweep.source);
  }
#pragma unroll
  for (int j = 0; j < 16; j++) v[j].y *= sweep.sign;
  stages<Length, 16, Width>(v, t, tile + threadIdx.x % Width);
  if (!inside) return;
  if constexpr (Twisted) {
    float turns = (unsigned)at.factor * sweep.twist;
    float2 first = root(t * turns);
    twiddle<16, 1>(v, Threads * turns);
#pragma unroll
    for (int j = 0; j < 16; j++) v[j] = v[j] * first;
  }
#pragma unroll
  for (int j = 0; j < 16; j++) {
    *(float2*)((char*)target + at.target + (t + j * Threads) * sweep.target) =
        {v[j].x * sweep.scale, v[j].y * (sweep.scale * sweep.sign)};
  }
}
