// A complex FFT that a group of threads holds in registers, and exchanges through shared memory (Stockham's ordering).
// Of Length points, thread t has t + j * Length / Points for j below Points, both before and after.
#pragma once

__device__ inline float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ inline float2 operator-(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ inline float2 operator*(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
__device__ inline float2 operator*(float2 a, float b) { return {a.x * b, a.y * b}; }
__device__ inline float2 conjugate(float2 z) { return {z.x, -z.y}; }
__device__ inline float2 times_minus_i(float2 z) { return {z.y, -z.x}; }

__device__ constexpr int greatest_common_divisor(int a, int b) { return b ? greatest_common_divisor(b, a % b) : a; }
__device__ constexpr int least_factor(int n, int from = 2) { return n % from ? least_factor(n, from + 1) : from; }

// exp(-2 pi i k Part / Whole) for k below Count, summed as a power series by the compiler.
template <int Count, int Part, int Whole> struct Roots {
  float x[Count] = {}, y[Count] = {};
  __device__ constexpr Roots() {
    for (int k = 0; k < Count; k++) {
      double angle = -6.283185307179586476925 * (k * Part % Whole) / Whole, term = 1, sums[4] = {};
      for (int power = 0; power < 48; term *= angle / ++power) sums[power % 4] += term;
      x[k] = sums[0] - sums[2], y[k] = sums[1] - sums[3];
    }
  }
};

// z times exp(-2 pi i k Part / Whole). Once loops are unrolled k is a constant, and quarter turns cost nothing.
template <int Count, int Part, int Whole> __device__ __forceinline__ float2 turned(float2 z, int k) {
  constexpr Roots<Count, Part, Whole> roots;
  if (4 * k * Part % Whole) return z * float2{roots.x[k], roots.y[k]};
  int quarters = 4 * k * Part / Whole;
  if (quarters & 1) z = times_minus_i(z);
  return quarters & 2 ? float2{-z.x, -z.y} : z;
}

template <int Prime> __device__ __forceinline__ void prime_butterfly(float2* v) {
  if constexpr (Prime == 2) {
    float2 sum = v[0] + v[1];
    v[1] = v[0] - v[1], v[0] = sum;
  } else {
    constexpr Roots<Prime, 1, Prime> roots;
    float2 first = v[0], sums[Prime / 2 + 1], differences[Prime / 2 + 1];
#pragma unroll
    for (int j = 1; j <= Prime / 2; j++) {
      sums[j] = v[j] + v[Prime - j], differences[j] = v[j] - v[Prime - j];
      v[0] = v[0] + sums[j];
    }
#pragma unroll
    for (int k = 1; k <= Prime / 2; k++) {
      float2 even = first + sums[1] * roots.x[k], odd = differences[1] * roots.y[k];
#pragma unroll
      for (int j = 2; j <= Prime / 2; j++) {
        even = even + sums[j] * roots.x[j * k % Prime], odd = odd + differences[j] * roots.y[j * k % Prime];
      }
      v[k] = even - times_minus_i(odd), v[Prime - k] = even + times_minus_i(odd);
    }
  }
}

// The transform of Radix values that lie Step apart.
template <int Radix, int Step> __device__ __forceinline__ void butterfly(float2* v) {
  if constexpr (Radix > 1) {
    constexpr int Prime = least_factor(Radix), Rest = Radix / Prime;
    float2 groups[Rest][Prime];
#pragma unroll
    for (int q = 0; q < Prime; q++) {
      butterfly<Rest, Prime * Step>(v + q * Step);
#pragma unroll
      for (int k = 0; k < Rest; k++) groups[k][q] = turned<Radix, 1, Radix>(v[(k * Prime + q) * Step], k * q);
    }
#pragma unroll
    for (int k = 0; k < Rest; k++) {
      prime_butterfly<Prime>(groups[k]);
#pragma unroll
      for (int q = 0; q < Prime; q++) v[(k + q * Rest) * Step] = groups[k][q];
    }
  }
}

__device__ inline float2 root(float turns) {
  float2 w;
  sincospif(-2 * turns, &w.y, &w.x);
  return w;
}

// Multiplies value j by exp(-2 pi i j turns). Exact roots for 1, 4 and 16 keep every chain of products short.
template <int Radix, int Step> __device__ __forceinline__ void twiddle(float2* v, float turns) {
  float2 w[Radix];
#pragma unroll
  for (int j = 1; j < Radix; j++) {
    int part = j < 4 ? 1 : j % 4 ? j % 4 : j < 16 ? 4 : j % 16 ? j % 16 : 16;
    w[j] = j == part ? root(j * turns) : w[part] * w[j - part];
    v[j * Step] = v[j * Step] * w[j];
  }
}

// From transforms of Done points to one of Length. Every prime factor of Length must divide Points. The transform's part of
// shared memory has Length + Length / Points values, Width apart. All threads of the block must call this.
template <int Length, int Points, int Width, int Done = 1>
__device__ __forceinline__ void stages(float2* v, unsigned t, float2* shared) {
  constexpr int Radix = greatest_common_divisor(Points, Length / Done), Step = Points / Radix, Threads = Length / Points;
  constexpr bool IsLast = Done * Radix == Length;
#pragma unroll
  for (int b = 0; b < Step; b++) {
    if constexpr (Done > 1 && IsLast) {
      // The butterflies' twiddles differ by constants, so they share their roots.
      twiddle<Radix, Step>(v + b, t * (1.f / Length));
#pragma unroll
      for (int j = 1; j < Radix; j++) v[b + j * Step] = turned<Points, 1, Points>(v[b + j * Step], b * j);
    } else if constexpr (Done > 1) {
      twiddle<Radix, Step>(v + b, (t + b * Threads % Done) % Done * (1.f / (Done * Radix)));
    }
    butterfly<Radix, Step>(v + b);
  }
  if constexpr (!IsLast) {
    // A gap after every Points values spreads the first stage's stores over the banks.
    auto at = [](unsigned place) { return (place + (Points % 2 ? 0 : place / Points)) * Width; };
    if (Done > 1) __syncthreads();
#pragma unroll
    for (int b = 0; b < Step; b++) {
      unsigned index = t + b * Threads;
      float2* first = shared + at(index / Done * Done * Radix + index % Done);
#pragma unroll
      for (int j = 0; j < Radix; j++) first[at(j * Done)] = v[b + j * Step];
    }
    __syncthreads();
    constexpr bool GapsAdd = Threads % Points == 0 || Points % Threads == 0;
#pragma unroll
    for (int j = 0; j < Points; j++) v[j] = shared[GapsAdd ? at(t) + at(j * Threads) : at(t + j * Threads)];
    stages<Length, Points, Width, Done * Radix>(v, t, shared);
  }
}
