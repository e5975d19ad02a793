// ifft(fft(x) * response) with cuFFTDx, in the shape that it suggests for the card. LENGTH and ARCH are macros.
#include <cufftdx.hpp>
using namespace cufftdx;

using Either = decltype(Block() + Size<LENGTH>() + Type<fft_type::c2c>() + Precision<float>() + SM<ARCH>());
constexpr unsigned ROWS = decltype(Either() + Direction<fft_direction::forward>())::suggested_ffts_per_block;
using Forward = decltype(Either() + Direction<fft_direction::forward>() + FFTsPerBlock<ROWS>());
using Inverse = decltype(Either() + Direction<fft_direction::inverse>() + FFTsPerBlock<ROWS>() +
                         ElementsPerThread<Forward::elements_per_thread>());

extern "C" __global__ void shape(int* out) {
  out[0] = Forward::block_dim.x, out[1] = ROWS, out[2] = max(Forward::shared_memory_size, Inverse::shared_memory_size);
}

extern "C" __global__ void __launch_bounds__(Forward::max_threads_per_block)
    filter(float2* out, const float2* in, const float2* response) {
  extern __shared__ __align__(16) Forward::value_type shared[];
  Forward::value_type v[Forward::storage_size];
  size_t first = ((size_t)blockIdx.x * ROWS + threadIdx.y) * LENGTH + threadIdx.x;
  for (unsigned j = 0; j < Forward::elements_per_thread; j++) {
    float2 z = in[first + j * Forward::stride];
    v[j] = {z.x, z.y};
  }
  Forward().execute(v, shared);
  for (unsigned j = 0; j < Forward::elements_per_thread; j++) {
    float2 w = response[threadIdx.x + j * Forward::stride];
    v[j] = {v[j].x * w.x - v[j].y * w.y, v[j].x * w.y + v[j].y * w.x};
  }
  Inverse().execute(v, shared);
  for (unsigned j = 0; j < Forward::elements_per_thread; j++) {
    out[first + j * Forward::stride] = {v[j].x * (1.f / LENGTH), v[j].y * (1.f / LENGTH)};
  }
}
