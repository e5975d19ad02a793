// Copies and fills of strided arrays, in words of `width` bytes. The width is an argument so that one compilation
// serves every dtype; all threads take the same branch.
#include "layout.cuh"

__device__ inline void store(char* place, uint4 word, int width) {
  if (width == 16) *(uint4*)place = word;
  else if (width == 8) *(uint2*)place = make_uint2(word.x, word.y);
  else if (width == 4) *(unsigned*)place = word.x;
  else if (width == 2) *(unsigned short*)place = word.x;
  else *(unsigned char*)place = word.x;
}

__device__ inline uint4 load(const char* place, int width) {
  if (width == 16) return *(const uint4*)place;
  if (width == 8) {
    uint2 pair = *(const uint2*)place;
    return make_uint4(pair.x, pair.y, 0, 0);
  }
  if (width == 4) return make_uint4(*(const unsigned*)place, 0, 0, 0);
  if (width == 2) return make_uint4(*(const unsigned short*)place, 0, 0, 0);
  return make_uint4(*(const unsigned char*)place, 0, 0, 0);
}

__global__ void strided_copy(char* target, const char* source, const Layout layout, Index count, int width) {
  for (Index i = first_index(); i < count; i += grid_size()) {
    Offsets at = locate(layout, i);
    store(target + at.target, load(source + at.source, width), width);
  }
}

__global__ void strided_fill(char* target, uint4 word, const Layout layout, Index count, int width) {
  for (Index i = first_index(); i < count; i += grid_size()) store(target + locate(layout, i).target, word, width);
}
