// Kernels that write every element of a strided array. An operation has a `Value` type, which the target holds, and
// makes one from the addresses of an element's source and factor.
#pragma once
#include "layout.cuh"

constexpr int BLOCK = 256, ITEMS = 4, TILE = 32, TILE_ROWS = 8;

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
// warp both read and write neighbours.
template <class Operation, int Capacity>
__global__ void __launch_bounds__(TILE * TILE_ROWS) transpose(void* target, const void* source, const void* factor,
                                                              const Layout<Capacity> layout, const Operation make) {
  typedef typename Operation::Value Value;
  __shared__ Value tile[TILE][TILE + 1];
  const Axis &across = layout.axes[0], &down = layout.axes[1];
  unsigned tiles_across = (across.extent + TILE - 1) / TILE, tiles_down = (down.extent + TILE - 1) / TILE;
  unsigned band = blockIdx.x / tiles_across;
  Index left = (Index)(blockIdx.x % tiles_across) * TILE, top = (Index)(band % tiles_down) * TILE;
  Place corner = locate<2>(layout, band / tiles_down);
#pragma unroll
  for (int step = 0; step < TILE; step += TILE_ROWS) {
    Place at = corner.moved(across, left + step + threadIdx.y).moved(down, top + threadIdx.x);
    tile[step + threadIdx.y][threadIdx.x] = value_at(at, source, factor, make);
  }
  __syncthreads();
#pragma unroll
  for (int step = 0; step < TILE; step += TILE_ROWS) {
    Index x = left + threadIdx.x, y = top + step + threadIdx.y;
    if (x < across.extent && y < down.extent) {
      *(Value*)((char*)target + corner.moved(across, x).moved(down, y).target) = tile[threadIdx.x][step + threadIdx.y];
    }
  }
}
