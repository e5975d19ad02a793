// The axes of a pair of strided arrays, as cudrv/runtime/strided.py packs them.
#pragma once

typedef unsigned long long Index;

struct Axis {
  Index extent;
  long long target_stride, source_stride;  // in bytes
};

struct Layout {
  long long rank;  // at least 1
  Axis axes[33];   // an array's 32, and one for the words of an element
};

struct Offsets {
  long long target, source;
};

__device__ inline Offsets locate(const Layout& layout, Index index) {
  Offsets at = {0, 0};
  for (int axis = layout.rank - 1; axis > 0; axis--) {
    Index outer = index / layout.axes[axis].extent;
    long long position = index - outer * layout.axes[axis].extent;
    at.target += position * layout.axes[axis].target_stride;
    at.source += position * layout.axes[axis].source_stride;
    index = outer;
  }
  at.target += (long long)index * layout.axes[0].target_stride;
  at.source += (long long)index * layout.axes[0].source_stride;
  return at;
}

__device__ inline Index first_index() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline Index grid_size() { return (Index)gridDim.x * blockDim.x; }
