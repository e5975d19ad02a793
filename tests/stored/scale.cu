#include "step.cuh"

__constant__ float offset;

template <class T>
__global__ void scale(T* x, Step step) {
  x[threadIdx.x] = x[threadIdx.x] * step.factor * GAIN + offset;
}
