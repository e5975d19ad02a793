// Transforms of whole rows in one pass over memory, with what comes before and after them done in registers.
// cudrv/fft/native/rows.py defines the macros, and describes them.
#include "fft_numbers.cuh"
#include "fft_stages.cuh"
#include "layout.cuh"

// A real row of even length is transformed as half as many complex points, and never shares them with another row.
constexpr bool PACKED = IS_REAL && LENGTH % 2 == 0;
constexpr int COUNT = PACKED ? LENGTH / 2 : LENGTH;
// If the FFT's SIZE is not COUNT, the transform is a convolution with a chirp (Bluestein's algorithm).
constexpr bool CHIRPED = SIZE != COUNT;
constexpr int THREADS = SIZE / POINTS, USED = (COUNT + THREADS - 1) / THREADS;
constexpr bool LOADS_SIGNAL = !INVERSE, STORES_SIGNAL = INVERSE || FILTERS;

struct Rows {
  long long given, kept;  // the source's and the target's elements along the axis
  long long first;        // with BLOCKS, the source's index at which the first block starts
  int skipped;            // with BLOCKS, the results at the start of each that are not stored
  float scale, power;
};

// The elements of a row from `low` up to `high` exist, and the others count as zeros.
template <class Element, int Step, bool Paired, bool Bounded> struct Row {
  char* start;
  int low, high;

  __device__ bool has(int i) const { return !Bounded || (unsigned)(i - low) < (unsigned)(high - low); }
  __device__ Element& operator[](int i) const { return *(Element*)(start + (long long)i * Step); }
  __device__ float2 get(int i) const {
    Complex<float> z = widen<float>(Element((*this)[i]));
    return {z.x, z.y};
  }
  __device__ float2 get_two(int i) const { return Paired ? *(float2*)&(*this)[i] : float2{get(i).x, get(i + 1).x}; }
  __device__ void put(int i, float2 z) const {
    Element value;
    narrow(value, Complex<float>{z.x, z.y});
    (*this)[i] = value;
  }
};

// Multiplies by element i of a factor, if there is one.
template <class Element, int Step, bool Paired> struct Factor : Row<Element, Step, Paired, false> {
  __device__ float2 times(float2 z, int i) const {
    float2 w = this->get(i);
    return is_complex<Element> ? z * w : z * w.x;
  }
  __device__ float2 times_two(float2 z, int i) const {
    float2 w = this->get_two(i);
    return {z.x * w.x, z.y * w.y};
  }
};
template <int Step, bool Paired> struct Factor<NoFactor, Step, Paired> : Row<float, 0, false, false> {
  __device__ float2 times(float2 z, int) const { return z; }
  __device__ float2 times_two(float2 z, int) const { return z; }
};

struct Transform {
  float2 v[POINTS];
  unsigned t;
  float2* shared;
  const float2* chirp;  // COUNT values of the chirp, and then the SIZE of its spectrum

  // Calls action(j, k) for each of the thread's points j that is point k of the row.
  template <class Action> __device__ __forceinline__ void each(Action action) {
#pragma unroll
    for (int j = 0; j < USED; j++) {
      if ((j + 1) * THREADS <= COUNT || t + j * THREADS < COUNT) action(j, (int)t + j * THREADS);
    }
  }

  __device__ __forceinline__ void forward() {
    if constexpr (CHIRPED) {
      float2 given[POINTS] = {};
      each([&](int j, int k) { given[j] = v[j] * chirp[k]; });
      stages<SIZE, POINTS, 1>(given, t, shared);
#pragma unroll
      for (int j = 0; j < POINTS; j++) v[j] = conjugate(given[j] * chirp[COUNT + t + j * THREADS]);
      __syncthreads();
    }
    stages<SIZE, POINTS, 1>(v, t, shared);
    if constexpr (CHIRPED) each([&](int j, int k) { v[j] = conjugate(v[j]) * chirp[k]; });
  }

  __device__ __forceinline__ void inverse() {
    each([&](int j, int) { v[j] = conjugate(v[j]); });
    forward();
    each([&](int j, int) { v[j] = conjugate(v[j]); });
  }

  // exp(-2 pi i k / LENGTH)
  __device__ __forceinline__ float2 root_of(int j) { return turned<USED, THREADS, LENGTH>(root(t * (1.f / LENGTH)), j); }

  // After a packed transform, calls action(j, k, twice bin k, twice the conjugate of bin COUNT - k).
  template <class Action> __device__ __forceinline__ void each_pair_of_bins(Action action) {
    __syncthreads();
    each([&](int j, int k) { shared[k] = v[j]; });
    if (t == 0) shared[COUNT] = v[0];
    __syncthreads();
    each([&](int j, int k) {
      float2 other = conjugate(shared[COUNT - k]), even = v[j] + other, odd = times_minus_i(v[j] - other) * root_of(j);
      action(j, k, even + odd, even - odd);
    });
  }

  // Before a packed inverse, takes bin k and the conjugate of bin COUNT - k.
  __device__ __forceinline__ void set_pair_of_bins(int j, float2 low, float2 high) {
    // A real signal has no imaginary part in its first and last bins.
    if (j == 0 && t == 0) low.y = high.y = 0;
    v[j] = low + high - times_minus_i((low - high) * conjugate(root_of(j)));
  }
};

// Bin k of the whole spectrum of a real signal of odd length, given a function for the first half.
template <class Bins> __device__ __forceinline__ float2 whole_bin(int k, Bins half) {
  float2 z = half(2 * k < LENGTH ? k : LENGTH - k);
  return {z.x, k == 0 ? 0 : 2 * k < LENGTH ? z.y : -z.y};
}

__device__ inline int clamped(long long index) { return max(0ll, min(index, (long long)LENGTH + 1)); }

extern "C" __global__ void __launch_bounds__(THREADS * ROWS, RESIDENT_BLOCKS)
    transform_rows(void* target_start, const void* source_start, const void* before_start, const void* response_start,
                   const void* after_start, const float2* chirp, const Layout<CAPACITY> places, const Rows rows) {
  extern __shared__ float2 tile[];
  Index row = (Index)blockIdx.x * ROWS + threadIdx.x / THREADS;
  // Threads past the last row repeat it, since the barriers need them, and store nothing.
  bool stores = row < places.count;
  row = min(row, places.count - 1);
  long long target_index = BLOCKS ? (long long)peel(row, places.axes[0]) * (LENGTH - rows.skipped) - rows.skipped : 0;
  long long source_index = BLOCKS ? target_index + rows.skipped + rows.first : 0;
  Place at = locate<BLOCKS>(places, row);
  Row<SOURCE, SOURCE_STEP, SOURCE_PAIRED, PADS> source = {
      (char*)source_start + at.source + source_index * SOURCE_STEP, clamped(-source_index),
      max(clamped(-source_index), clamped(rows.given - source_index))};
  Row<TARGET, TARGET_STEP, TARGET_PAIRED, CUTS> target = {
      (char*)target_start + at.target + target_index * TARGET_STEP, BLOCKS ? rows.skipped : 0,
      clamped(rows.kept - target_index)};
  Factor<BEFORE, BEFORE_STEP, BEFORE_PAIRED> before = {{(char*)before_start}};
  Factor<RESPONSE, RESPONSE_STEP, false> response = {{(char*)response_start + at.factor}};
  Factor<AFTER, AFTER_STEP, false> after = {{(char*)after_start}};
  Transform fft = {{}, threadIdx.x % THREADS, tile + threadIdx.x / THREADS * (SIZE + SIZE / POINTS), chirp};
  float2* v = fft.v;

  auto load = [&](int i) {
    float2 z = source.has(i) ? before.times(source.get(i), i) : float2{};
    return CONJUGATES_SOURCE ? conjugate(z) : z;
  };
  fft.each([&](int j, int k) {
    if constexpr (!IS_REAL) v[j] = load(k);
    else if constexpr (!PACKED) v[j] = LOADS_SIGNAL ? float2{load(k).x, 0} : whole_bin(k, load);
    else if constexpr (!LOADS_SIGNAL) fft.set_pair_of_bins(j, load(k), conjugate(load(COUNT - k)));
    else if constexpr (!SOURCE_PAIRED) v[j] = {load(2 * k).x, load(2 * k + 1).x};
    else if (source.has(2 * k)) v[j] = before.times_two(source.get_two(2 * k), 2 * k);
  });

  if constexpr (!INVERSE) fft.forward();
  if constexpr (FILTERS && PACKED) {
    fft.each_pair_of_bins([&](int j, int k, float2 low, float2 high) {
      fft.set_pair_of_bins(j, response.times(low, k), conjugate(response.times(conjugate(high), COUNT - k)));
    });
  } else if constexpr (FILTERS) {
    auto half = [&](int k) { return response.get(k); };
    fft.each([&](int j, int k) { v[j] = IS_REAL ? v[j] * whole_bin(k, half) : response.times(v[j], k); });
  }
  if constexpr (FILTERS) __syncthreads();
  if constexpr (INVERSE || FILTERS) fft.inverse();

  float scale = PACKED && !INVERSE ? rows.scale / 2 : rows.scale;
  auto store = [&](int i, float2 z) {
    if (!stores || !target.has(i)) return;
    z = after.times(CONJUGATES_TARGET ? conjugate(z) : z, i) * scale;
    target.put(i, MAGNITUDES ? float2{magnitude<MAGNITUDES>(Complex<float>{z.x, z.y}, rows.power), 0} : z);
  };
  if constexpr (PACKED && !STORES_SIGNAL) {
    fft.each_pair_of_bins([&](int j, int k, float2 low, float2 high) {
      store(k, low);
      if (j == 0 && k == 0) store(COUNT, conjugate(high));
    });
  } else {
    fft.each([&](int j, int k) {
      if constexpr (!IS_REAL) store(k, v[j]);
      else if constexpr (!PACKED) store(k, {v[j].x, STORES_SIGNAL || k == 0 ? 0 : v[j].y});
      else if constexpr (!TARGET_PAIRED) store(2 * k, {v[j].x, 0}), store(2 * k + 1, {v[j].y, 0});
      else if (stores && target.has(2 * k)) *(float2*)&target[2 * k] = v[j] * scale;
    });
  }
}
