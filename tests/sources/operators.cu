// Kernels for the frameworks' operators.
#include <cuda/std/mdspan>
#include <cuda_bf16.h>

__global__ void axpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * (x ? x[i] : 1);
}

template <class T> __global__ void scale(T* x, float by, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = T(float(x[i]) * by);
}

struct Affine { const float* from; float* to; float2 line; int n; };
__global__ void affine(Affine a) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < a.n) a.to[i] = a.from[i] * a.line.x + a.line.y;
}

template <class T> using Matrix = cuda::std::mdspan<T, cuda::std::dextents<int, 2>, cuda::std::layout_stride>;
__global__ void transpose(Matrix<const float> from, Matrix<float> to) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, column = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < from.extent(0) && column < from.extent(1)) to(column, row) = from(row, column);
}

__global__ void reverse(float* x, int* count) {
  extern __shared__ float tile[];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
  atomicAdd(count, 1);
}

__global__ void second(const float* const* list, float* out) { *out = *list[1]; }
__global__ void look(const float* x) {}
