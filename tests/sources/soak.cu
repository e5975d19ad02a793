// Kernels for the soak's typed arguments.
#include <cuda/std/mdspan>

struct Job { unsigned* target; const unsigned* const* sources; unsigned salt; int n; };
__global__ void mix_job(Job job) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < job.n) job.target[i] = job.target[i] * 31u + job.sources[1][i] + job.salt;
}

template <class T> __global__ void flip(cuda::std::mdspan<T, cuda::std::dextents<int, 1>, cuda::std::layout_stride> line) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < line.extent(0)) line(i) = ~line(i);
}

__global__ void count_down(int* left) { --*left; }

__global__ void fetch(cudaTextureObject_t line, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = tex1Dfetch<float>(line, i);
}
