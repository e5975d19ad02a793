#include <cuda/std/mdspan>

template <class T> using Image = cuda::std::mdspan<T, cuda::std::dextents<int, 2>, cuda::std::layout_stride>;

__global__ void add(Image<const float> x, Image<float> y) {
  int row = threadIdx.x / x.extent(1), column = threadIdx.x % x.extent(1);
  y(row, column) += x(row, column);
}
