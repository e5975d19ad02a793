// Kernels that write every element of a strided array. An operation has a `Value` type, which the target holds, and
// makes one from the addresses of an element's source and factor.
#pragma once
#include "layout.cuh"

constexpr int BLOCK = 256, ITEMS = 4;

template <class Operation>
__device__ typename Operation::Value value_at(Place at, const void* source, const void* factor, const Operation& make) {
  typename Operation::Value value = {};
  if (at.given) value = make((const char*)source + at.source, (const char*)factor + at.factor);
  return value;
}

// A thread loads all its items before it stores one: with a single load in flight it could not fill the bus.
template <class Operation, int Capacity>
__global__ void __launch_bounds__(BLOCK)
    walk(void* target, const void* source, const void* factor, const Layout<Capacity> layout, const Operation make) {
  typedef typename Operation::Value Value;
  Index first = (Index)blockIdx.x * (BLOCK * ITEMS) + threadIdx.x;
  Value values[ITEMS];
  long long offsets[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    Place at = locate<0>(layout, first + item * BLOCK);
    at.given &= first + item * BLOCK < layout.count;
    offsets[item] = at.target;
    values[item] = value_at(at, source, factor, make);
  }
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    if (first + item * BLOCK < layout.count) *(Value*)((char*)target + offsets[item]) = values[item];
  }
}

// For a target that is densest along axis 0 and a source that is densest along axis 1. A tile in shared memory lets a
// warp both read and write neighbours. It is `Across` wide, so that a short axis leaves few threads idle.
template <class Operation, int Capacity, int Across>
__global__ void __launch_bounds__(BLOCK)
    transpose(void* target, const void* source, const void* factor, const Layout<Capacity> layout, const Operation make) {
  typedef typename Operation::Value Value;
  constexpr unsigned DOWN = BLOCK * ITEMS / Across;
  __shared__ Value tile[Across][DOWN + 1];
  const Axis &across = layout.axes[0], &down = layout.axes[1];
  unsigned tiles_across = (across.extent + Across - 1) / Across, tiles_down = (down.extent + DOWN - 1) / DOWN;
  unsigned band = blockIdx.x / tiles_across;
  Index left = (Index)(blockIdx.x % tiles_across) * Across, top = (Index)(band % tiles_down) * DOWN;
  Place corner = locate<2>(layout, band / tiles_down);
  // An item's step is kept apart from its thread's place, so that the items share most of their arithmetic.
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    unsigned x = threadIdx.x / DOWN, y = threadIdx.x % DOWN, dx = item * BLOCK / DOWN, dy = item * BLOCK % DOWN;
    Place at = corner.moved(across, left + x + dx).moved(down, top + y + dy);
    tile[x + dx][y + dy] = value_at(at, source, factor, make);
  }
  __syncthreads();
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    unsigned x = threadIdx.x % Across, y = threadIdx.x / Across, dx = item * BLOCK % Across, dy = item * BLOCK / Across;
    Index column = left + x + dx, row = top + y + dy;
    if (column < across.extent && row < down.extent) {
      *(Value*)((char*)target + corner.moved(across, column).moved(down, row).target) = tile[x + dx][y + dy];
    }
  }
}
