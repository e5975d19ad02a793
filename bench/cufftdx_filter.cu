// ifft(fft(x) * response) with cuFFTDx, in the shape that it suggests for the card. ARCH is a macro.
#include <cufftdx.hpp>
using namespace cufftdx;

template <unsigned Length> struct Transforms {
  using Either = decltype(Block() + Size<Length>() + Type<fft_type::c2c>() + Precision<float>() + SM<ARCH>());
  static constexpr unsigned ROWS = decltype(Either() + Direction<fft_direction::forward>())::suggested_ffts_per_block;
  using Forward = decltype(Either() + Direction<fft_direction::forward>() + FFTsPerBlock<ROWS>());
  using Inverse = decltype(Either() + Direction<fft_direction::inverse>() + FFTsPerBlock<ROWS>() +
                           ElementsPerThread<Forward::elements_per_thread>());
};

template <unsigned Length> __device__ void filter(float2* out, const float2* in, const float2* response) {
  using Both = Transforms<Length>;
  using Forward = typename Both::Forward;
  using Value = typename Forward::value_type;
  extern __shared__ __align__(16) char shared[];
  Value v[Forward::storage_size];
  size_t first = ((size_t)blockIdx.x * Both::ROWS + threadIdx.y) * Length + threadIdx.x;
#pragma unroll
  for (unsigned j = 0; j < Forward::elements_per_thread; j++) {
    float2 z = in[first + j * Forward::stride];
    v[j] = Value(z.x, z.y);
  }
  Forward().execute(v, shared);
#pragma unroll
  for (unsigned j = 0; j < Forward::elements_per_thread; j++) {
    float2 w = response[threadIdx.x + j * Forward::stride];
    v[j] = Value(v[j].x * w.x - v[j].y * w.y, v[j].x * w.y + v[j].y * w.x);
  }
  typename Both::Inverse().execute(v, shared);
#pragma unroll
  for (unsigned j = 0; j < Forward::elements_per_thread; j++) {
    out[first + j * Forward::stride] = {v[j].x * (1.f / Length), v[j].y * (1.f / Length)};
  }
}

// `shape` has the threads of a row, the rows of a block and its bytes of shared memory.
#define FOR_LENGTH(n)                                                                                          \
  __device__ unsigned shape##n[] = {Transforms<n>::Forward::block_dim.x, Transforms<n>::ROWS,                  \
                                    Transforms<n>::Forward::shared_memory_size};                               \
  __global__ void __launch_bounds__(Transforms<n>::Forward::max_threads_per_block)                             \
      filter##n(float2* out, const float2* in, const float2* response) {                                       \
    filter<n>(out, in, response);                                                                              \
  }
FOR_LENGTH(256)
FOR_LENGTH(1024)
FOR_LENGTH(4096)
FOR_LENGTH(8192)
FOR_LENGTH(16384)
