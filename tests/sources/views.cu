#include <cuda/std/mdspan>
#include <cuda/std/span>

using cuda::std::dextents, cuda::std::dynamic_extent, cuda::std::extents, cuda::std::mdspan, cuda::std::span;
using ColumnMajor = cuda::std::layout_left;
using Tile = extents<int, 2, 3>;
template <class T> using Strided = mdspan<T, dextents<int, 2>, cuda::std::layout_stride>;

// Writes the two extents, and then the elements row by row.
template <class View> __device__ void list(View view, float* out) {
  *out++ = view.extent(0), *out++ = view.extent(1);
  for (int i = 0; i < (int)view.extent(0); i++)
    for (int j = 0; j < (int)view.extent(1); j++) *out++ = view(i, j);
}

__global__ void right(mdspan<const float, dextents<size_t, 2>> view, float* out) { list(view, out); }
__global__ void left(mdspan<const float, dextents<int, 2>, ColumnMajor> view, float* out) { list(view, out); }
__global__ void strided(Strided<const float> view, float* out) { list(view, out); }
__global__ void fixed(mdspan<const float, Tile, ColumnMajor> view, float* out) { list(view, out); }
__global__ void narrow(mdspan<const float, extents<signed char, dynamic_extent, 3>, cuda::std::layout_stride> view,
                       float* out) {
  list(view, out);
}
__global__ void unused(mdspan<float, Tile, ColumnMajor>) {}
__global__ void fill(Strided<float> view, float value) { view(threadIdx.y, threadIdx.x) = value; }

struct Views { int before; mdspan<const float, Tile, ColumnMajor> tile; Strided<const short> idle; span<float> out; };
__global__ void nested(Views views) { list(views.tile, views.out.data()); }

struct Rgb { float r, g, b; };
__global__ void pixel(Strided<const Rgb> image, float* out) { *out = image(1, 1).b; }
__global__ void last(span<const float2> pairs, span<float, 2> out) { out[0] = pairs.size(), out[1] = pairs.back().y; }

template <class T> __global__ void twice(Strided<T> view, T more) { view(0, 1) = 2 * view(0, 1) + more; }
template <class T> __global__ void first(span<const T> values, T* out) { *out = values[0]; }
__global__ void rank(mdspan<float, dextents<int, 1>> view) { view(0) = 1; }
__global__ void rank(mdspan<float, dextents<int, 2>> view) { view(0, 0) = 2; }
