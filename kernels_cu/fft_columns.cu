// Complex FFTs of a power of two along a strided axis, in one pass over the data.
// A block takes neighbouring columns whole, and each of its threads holds 16 points of one (Stockham's ordering).
#include "layout.cuh"

struct Sweep {
  long long target, source;  // bytes from one point of a column to the next
  float scale;
  float sign;   // -1 for the inverse, which is the forward transform between two conjugations
  float twist;  // with Twisted, bin k of a column is also turned by k * twist * the `factor` of its place
};

__device__ inline float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ inline float2 operator-(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ inline float2 operator*(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }

// z times exp(-2 pi i k / 16), for k below 8.
__device__ __forceinline__ float2 turned(float2 z, int k) {
  constexpr float cosines[] = {1, 0.92387953251128674f, 0.70710678118654752f, 0.38268343236508977f};
  if (k >= 4) z = {z.y, -z.x};
  return k % 4 ? z * float2{cosines[k % 4], -cosines[4 - k % 4]} : z;
}

// The transform of Radix values that lie Step apart.
template <int Radix, int Step> __device__ __forceinline__ void butterfly(float2* v) {
  if constexpr (Radix > 1) {
    butterfly<Radix / 2, 2 * Step>(v);
    butterfly<Radix / 2, 2 * Step>(v + Step);
    float2 even[Radix / 2], odd[Radix / 2];
#pragma unroll
    for (int k = 0; k < Radix / 2; k++) {
      even[k] = v[2 * k * Step];
      odd[k] = turned(v[(2 * k + 1) * Step], 16 / Radix * k);
    }
#pragma unroll
    for (int k = 0; k < Radix / 2; k++) {
      v[k * Step] = even[k] + odd[k];
      v[(k + Radix / 2) * Step] = even[k] - odd[k];
    }
  }
}

__device__ inline float2 root(float turns) {
  float2 w;
  sincospif(-2 * turns, &w.y, &w.x);
  return w;
}

// Multiplies value j by exp(-2 pi i j turns). Two exact roots keep every chain of products short.
template <int Radix, int Step> __device__ __forceinline__ void twiddle(float2* v, float turns) {
  float2 w[Radix];
#pragma unroll
  for (int j = 1; j < Radix; j++) {
    int part = j < 4 ? 1 : j % 4 ? j % 4 : 4;
    w[j] = j == part ? root(j * turns) : w[part] * w[j - part];
    v[j * Step] = v[j * Step] * w[j];
  }
}

// From transforms of Done points to those of Length. Thread t has the points t + j * Length / 16, before and after.
template <int Length, int Width, int Done>
__device__ __forceinline__ void stages(float2* v, unsigned t, float2* column) {
  constexpr int Radix = Length / Done < 16 ? Length / Done : 16, Step = 16 / Radix, Threads = Length / 16;
#pragma unroll
  for (int b = 0; b < Step; b++) {
    if (Done > 1) twiddle<Radix, Step>(v + b, (t + b * Threads) % Done * (1.f / (Done * Radix)));
    butterfly<Radix, Step>(v + b);
  }
  if constexpr (Done * Radix < Length) {
    // A gap after every 16 rows spreads the first stage's stores over the banks.
    auto at = [](unsigned row) { return (row + row / 16) * Width; };
    if (Done > 1) __syncthreads();
    float2* first = column + at(t / Done * Done * 16 + t % Done);
#pragma unroll
    for (int j = 0; j < 16; j++) first[at(j * Done)] = v[j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < 16; j++) v[j] = column[at(t) + at(j * Threads)];
    stages<Length, Width, Done * 16>(v, t, column);
  }
}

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
  stages<Length, Width, 1>(v, t, tile + threadIdx.x % Width);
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
